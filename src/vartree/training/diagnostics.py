"""Detecting problems in the training data: leakage, row numbers, outliers and misparsed columns."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray
from vartree.data.dataset import Dataset
from vartree.data.quality_checks import (
    MAX_OUTLIERS,
    MIN_CHECK_ROWS,
    classify_target_shape,
    find_leaking_columns,
    find_non_numeric_levels,
    find_row_id_columns,
)
from vartree.data.sum_leakage import find_target_sum
from vartree.linear.state import OUTLIER_BUFFER_SIZE
from vartree.linear.term_evaluation import find_largest_inlier
from vartree.model.diagnostics import Diagnostics, Outlier, PoorFit
from vartree.model.model import Model
from vartree.model.prediction import predict_rows
from vartree.model.tree import Tree
from vartree.objectives import get_objective

MIN_ROWS_PER_OUTLIER = 50
"""In a small dataset, the few most extreme rows always account for much of the variance."""
MIN_OUTLIER_VARIANCE_FRACTION = 0.5
# A row fits poorly if its loss exceeds these multiples of `find_largest_inlier` and of the mean.
POOR_FIT_INLIER_RATIO = 2.0
POOR_FIT_MEAN_RATIO = 16.0
MIN_POOR_LOSS = 1e-6  # for a target of unit variance; a smaller one is rounding error


class ExtremeTargets(NamedTuple):
    """The rows that `find_extreme_target_rows` selects, which include every possible outlier."""

    y: FloatArray
    """Shape (extreme_row_count,)."""
    weights: FloatArray
    """The same shape as `y`, or empty for an unweighted dataset."""
    locate_row: Callable[[int], str]
    """Describes the row at an index of `y` in the user's terms."""


def compute_diagnostics(
    model: Model,
    dataset: Dataset,
    duplicate_count: int = 0,
    extreme_targets: ExtremeTargets | None = None,
) -> tuple[Diagnostics, tuple[Outlier, ...]]:
    """Check `dataset`, which is the training table of `model` or a subsample of it.

    The distribution of the target is checked only if `extreme_targets` is given.
    """
    tree, features = model.tree, model.features
    row_id_indices = find_row_id_columns(dataset, tree.used_columns, int(tree.row_count[0]))
    # An unvalidated fit skips the leakage check, which would take much of a small fit's time.
    checks_leakage = model.validation is not None and len(features) > 1
    leaking_indices = find_leaking_columns(dataset, tree.used_columns) if checks_leakage else []
    diagnostics = Diagnostics(
        has_target_name_conflict=dataset.target_match == "transformed",
        non_numeric_values=find_non_numeric_levels(features, dataset.declared_categoricals),
        row_index_columns=tuple(features[index].name for index in row_id_indices),
        leakage_columns=tuple(features[index].name for index in leaking_indices),
        target_sum=_find_target_sum(model, dataset) if checks_leakage else {},
        duplicate_count=duplicate_count,
    )
    # Other losses do not depend on the variance, so outliers do not dominate them.
    if extreme_targets is None or not get_objective(model.settings).is_moment_based:
        return diagnostics, ()
    outliers, variance_fraction = _find_outliers(tree, extreme_targets)
    diagnostics = structs.replace(
        diagnostics,
        outlier_count=len(outliers),
        outlier_variance_fraction=variance_fraction,
        target_distribution=classify_target_shape(dataset, len(outliers)),
    )
    return diagnostics, outliers


def find_worst_rows(
    model: Model, dataset: Dataset, locate_row: Callable[[int], str]
) -> tuple[PoorFit, ...]:
    """Return the few training rows whose losses stand out from all others, the largest first."""
    tree = model.tree
    predictions = predict_rows(tree, dataset.table)
    losses = get_objective(model.settings).compute_losses(
        dataset.y / tree.target_scale, predictions / tree.target_scale
    )[dataset.active_rows] * dataset.compute_relative_weights(dataset.active_rows)
    largest_inlier = find_largest_inlier(losses, np.empty(OUTLIER_BUFFER_SIZE))
    min_loss = max(
        POOR_FIT_INLIER_RATIO * largest_inlier, POOR_FIT_MEAN_RATIO * losses.mean(), MIN_POOR_LOSS
    )
    indices = np.flatnonzero(losses > min_loss)
    indices = indices[np.argsort(-losses[indices])]
    return tuple(
        PoorFit(locate_row(row), float(dataset.y[row]), float(predictions[row]))
        for row in dataset.active_rows[indices].tolist()
    )


def _find_target_sum(model: Model, dataset: Dataset) -> dict[str, Literal[-1, 1]]:
    """Return the signs of the columns that sum to the target, if the tree uses any of them."""
    signs = find_target_sum(dataset)
    if signs.keys().isdisjoint(model.tree.used_columns):
        return {}
    return {model.features[index].name: 1 if sign > 0 else -1 for index, sign in signs.items()}


def _find_outliers(
    tree: Tree, extreme_targets: ExtremeTargets
) -> tuple[tuple[Outlier, ...], float]:
    """Return the few rows that account for most of the variance, if any, and their fraction."""
    y, weights, locate_row = extreme_targets
    mean, sd, row_count = tree.mean[0], tree.sd[0], tree.row_count[0]
    is_constant = sd <= np.spacing(abs(mean))  # The SD is only rounding error.
    min_count = 1 if row_count >= MIN_CHECK_ROWS else 0
    max_count = min(MAX_OUTLIERS, max(row_count // MIN_ROWS_PER_OUTLIER, min_count))
    if is_constant or not max_count:
        return (), 0.0

    z_scores = (y / 2 - mean / 2) / sd * 2  # Halving prevents overflow.
    weight_fractions = (weights if len(weights) else 1.0) / tree.weight[0]
    variance_fractions = (z_scores * np.sqrt(weight_fractions)) ** 2
    top_indices = np.argsort(-variance_fractions, kind="stable")[:max_count]
    cumulative_fractions = variance_fractions[top_indices].cumsum()
    if cumulative_fractions[-1] <= MIN_OUTLIER_VARIANCE_FRACTION:
        return (), 0.0
    # After the threshold is reached, include any row that exceeds all later rows combined.
    threshold_rank = int(np.argmax(cumulative_fractions > MIN_OUTLIER_VARIANCE_FRACTION))
    dominant_ranks = np.flatnonzero(variance_fractions[top_indices] > 1 - cumulative_fractions)
    last_rank = max(threshold_rank, int(dominant_ranks.max(initial=0)))
    outliers = tuple(
        Outlier(locate_row(index), float(y[index]))
        for index in top_indices[: last_rank + 1].tolist()
    )
    return outliers, min(float(cumulative_fractions[last_rank]), 1.0)
