"""Error scales: how the size of a prediction's error varies from row to row."""

from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from vartree.data.arrays import FloatArray, IntArray
from vartree.jit import compile_kernel
from vartree.model.tree import Tree

# A small leaf's own SD is unreliable and too low, so its parent counts as this many more rows.
PARENT_PRIOR_ROWS = 10
MIN_RELATIVE_PREDICTION = 0.05  # of the mean; a prediction of zero is not free of error


class PredictedRows(NamedTuple):
    """What the errors of rows depend on. Each array has shape (row_count,)."""

    predictions: FloatArray
    leaf_scales: FloatArray
    """`Objective.compute_error_scales` of each row's leaf."""
    relative_exposures: FloatArray | None = None
    """Each row's exposure divided by the mean exposure in training."""
    horizons: FloatArray | None = None
    """Each row's time minus the last time in training."""

    def take_rows(self, rows: IntArray) -> PredictedRows:
        predictions, leaf_scales, exposures, horizons = self
        return PredictedRows(
            predictions[rows],
            leaf_scales[rows],
            None if exposures is None else exposures[rows],
            None if horizons is None else horizons[rows],
        )

    @property
    def expected_amounts(self) -> FloatArray:
        """The predictions times the relative exposures, which determine the errors' skewness."""
        if self.relative_exposures is None:
            return self.predictions
        return self.predictions * self.relative_exposures


class ScaleFunction(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A product of three factors: for the prediction, the exposure and the forecast horizon."""

    power: Annotated[float, Meta(ge=0, le=1)] | None = None
    """If set, the first factor is this power of the prediction; otherwise it is the leaf scale."""
    exposure_fraction: Annotated[float, Meta(ge=0, le=1)] | None = None
    """The fraction of the variance, at the mean exposure, that is proportional to 1 / exposure."""
    doubling_horizon: Annotated[float, Meta(gt=0)] | None = None
    """The horizon at which the variance is twice that at the last time in training."""
    horizon_power: Annotated[int, Meta(ge=1, le=2)] = 1
    """The variance grows with this power of the horizon: 1 for a random walk, 2 for a trend."""

    def compute_scales(self, tree: Tree, rows: PredictedRows) -> FloatArray:
        """Return the error scales in the units of the target, shape (row_count,)."""
        scales = rows.leaf_scales
        if self.power is not None:
            relative_predictions = abs(rows.predictions / (tree.mean[0] or 1.0))
            scales = (relative_predictions + MIN_RELATIVE_PREDICTION) ** self.power * tree.sd[0]
        if self.exposure_fraction and rows.relative_exposures is not None:
            fraction = self.exposure_fraction
            scales = scales * np.sqrt(1 - fraction + fraction / rows.relative_exposures)
        if self.doubling_horizon and rows.horizons is not None:
            growth = (rows.horizons / self.doubling_horizon) ** self.horizon_power
            scales = scales * np.sqrt(1 + growth)
        return scales


def compute_smoothed_errors(tree: Tree, errors: FloatArray) -> FloatArray:
    """Return `errors` (node_count,), each shrunk toward its parent's."""
    scales = errors.copy()
    _shrink_toward_parents(tree.parent, tree.row_count, scales)
    return scales


@compile_kernel
def _shrink_toward_parents(parent: IntArray, row_count: IntArray, scales: FloatArray) -> None:
    for node in range(1, len(parent)):
        node_weight = max(row_count[node] - 1, 0) / (row_count[node] - 1 + PARENT_PRIOR_ROWS)
        scales[node] = node_weight * scales[node] + (1 - node_weight) * scales[parent[node]]
