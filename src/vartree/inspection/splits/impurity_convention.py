"""Textbook conventions for reporting impurity: variance, SD or SSE, with divisor n or n − 1."""

from typing import Any, Literal, NamedTuple, cast, get_args

import numpy as np

from vartree.errors import InputError
from vartree.model.dataset_matching import TrainingData
from vartree.model.model import Model
from vartree.objectives import get_objective

ImpurityMeasure = Literal["variance", "sd", "sse"]


class ImpurityConvention(NamedTuple):
    """An impurity measure and its delta degrees of freedom.

    The methods accept scalars or arrays. Their variance arguments have the divisor n.
    """

    measure: ImpurityMeasure
    ddof: int = 0

    def adjust_variance(self, weight: Any, variance: Any) -> Any:
        """Return `variance` with the divisor n − ddof. As in textbooks, one row gives 0."""
        if not self.ddof:
            return variance
        divisor = np.where(weight > 1, np.maximum(weight - 1, 1.0), np.inf)
        return variance * weight / divisor

    def compute_impurity(self, weight: Any, variance: Any) -> Any:
        if self.measure == "sse":
            return weight * variance
        adjusted_variance = self.adjust_variance(weight, variance)
        return adjusted_variance**0.5 if self.measure == "sd" else adjusted_variance

    def combine_impurities(self, weights: Any, variances: Any) -> Any:
        """Sum the branches' SSEs, or take the weighted mean of another measure.

        Both arguments have shape (branch_count, ...).
        """
        impurities = self.compute_impurity(weights, variances)
        if self.measure == "sse":
            return impurities.sum(axis=0)
        return (weights / weights.sum(axis=0) * impurities).sum(axis=0)


def resolve_convention(
    model: Model, training: TrainingData, measure: str | None, ddof: int
) -> ImpurityConvention | None:
    """Validate `measure` and `ddof`. Return None if they describe the model's own objective."""
    if measure not in (None, *get_args(ImpurityMeasure)):
        raise InputError(f"measure must be 'variance', 'sd' or 'sse', not {measure!r}.")
    if ddof not in (0, 1):
        raise InputError(f"ddof must be 0 to divide by n, or 1 for n − 1, not {ddof!r}.")
    if measure is None and not ddof:
        return None

    tree = model.tree
    objective = get_objective(model.settings)
    if not objective.is_moment_based or len(tree.value_override) or tree.is_linear:
        raise InputError(
            "measure and ddof are for trees of means, by variance or SDR and without monotonic "
            "constraints. Omit them."
        )
    default_measure = objective.default_measure
    if measure == default_measure and not ddof:
        return None
    weights = training.dataset.weights
    if ddof and weights is not None and (weights % 1).any():
        raise InputError("ddof=1 counts rows, so it needs integer weights. Omit it.")
    return ImpurityConvention(cast(ImpurityMeasure, measure or default_measure), int(ddof))
