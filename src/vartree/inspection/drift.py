"""Significance tests for drift between the training rows and new rows.

Each leaf has one test for its value and one for its fraction of the rows, and one more test covers
the overall value. Every test accounts for the sampling error of both sets of rows, and for their
`Dependence`. A Bonferroni correction divides `FAMILYWISE_ERROR_RATE` among the tests.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray
from vartree.inspection.dependence import Dependence, compute_variance_inflation, uses_group_key
from vartree.inspection.metrics import MetricAccumulator
from vartree.model.error_scales import PARENT_PRIOR_ROWS, compute_smoothed_errors
from vartree.model.model import Model
from vartree.model.monotonic import compute_value_bounds, get_monotonic_directions
from vartree.model.tree import Tree

# With the tests of the loss and the coverage, the total stays below 5%.
FAMILYWISE_ERROR_RATE = 0.025
# The split search favors children that differ by chance. This selection bias multiplies the
# variance of a leaf's training value by about this factor.
SELECTION_VARIANCE_FACTOR = 3.0
# The value of a smaller leaf may be determined by one outlier, so it is not tested.
MIN_TRAINING_ROWS = 5

# The error rates of the per-leaf value tests (and likewise the fraction tests) and of the overall
# test. They add up to FAMILYWISE_ERROR_RATE.
_LEAF_ERROR_RATE = FAMILYWISE_ERROR_RATE * 0.4
_OVERALL_ERROR_RATE = FAMILYWISE_ERROR_RATE * 0.2
# The variance of one row on the arcsine scale is 0.25 in a large leaf, and higher in a small one.
_QUANTILE_ROW_VARIANCE = 0.4
_MIN_DIVISOR = 1e-300
_MIN_FRACTION = 1e-100


class DriftResult(NamedTuple):
    """The masks have shape (leaf_count,), in the order of `Tree.leaves`."""

    value_drift_mask: BoolArray
    fraction_drift_mask: BoolArray
    has_overall_drift: bool


class _LeafSamples(NamedTuple):
    """The new rows in each leaf. Arrays have shape (leaf_count,)."""

    sums: Array
    """Records of `METRIC_SUMS_DTYPE`."""
    has_rows: BoolArray
    weights: FloatArray
    """The total weight, or 1 for an empty leaf, so that it can be a divisor."""
    weight_fractions: FloatArray
    effective_counts: FloatArray
    """Kish's effective sample size, which unequal weights make smaller than the row count."""
    weight_efficiency: float
    """The overall effective sample size divided by the row count. The training weights are assumed
    to have the same efficiency."""


def detect_drift(accumulator: MetricAccumulator, dependence: Dependence) -> DriftResult:
    tree = accumulator.model.tree
    samples = _summarize_leaves(accumulator.node_sums[tree.leaves])
    overfit_fractions, misrouted_fractions = _compute_cardinality_allowances(tree)
    critical_value = _compute_critical_value(_LEAF_ERROR_RATE / len(tree.leaves))

    if accumulator.objective.is_quantile:
        shifts = _compute_quantile_shifts(
            accumulator.model, samples, accumulator.objective.quantile
        )
        row_variances = training_variances = np.full(len(shifts), _QUANTILE_ROW_VARIANCE)
    else:
        shifts = _compute_mean_shifts(tree, samples)
        row_variances, training_variances = _estimate_row_variances(
            tree, samples, accumulator.compute_exposure_ratio()
        )
    excess_shifts = abs(shifts) - np.sqrt(row_variances * overfit_fractions) - 1e-9
    shifts = np.sign(shifts) * np.maximum(excess_shifts, 0.0)

    training_counts = tree.row_count[tree.leaves]
    effective_training_counts = np.maximum(
        training_counts * samples.weight_efficiency, _MIN_DIVISOR
    )
    shift_variances = (
        row_variances / samples.effective_counts
        + SELECTION_VARIANCE_FACTOR * training_variances / effective_training_counts
    )
    group_variances = row_variances * _compute_group_variance_ratios(tree, samples, dependence)
    bias_variances = _compute_bias_variances(accumulator, dependence, row_variances)
    # Groups can span leaves, and a bias can be common to all of them.
    fractions = samples.weight_fractions
    overall_variance = (
        fractions**2 @ ((shift_variances + group_variances) * samples.has_rows)
        + (fractions @ np.sqrt(bias_variances)) ** 2
    )
    overall_limit = _compute_critical_value(_OVERALL_ERROR_RATE) * np.sqrt(overall_variance)
    leaf_limits = critical_value * np.sqrt(shift_variances + group_variances + bias_variances)
    is_testable = samples.has_rows & (training_counts >= MIN_TRAINING_ROWS)
    tolerances = misrouted_fractions + _compute_incomparable_fraction(accumulator)
    return DriftResult(
        value_drift_mask=is_testable & (abs(shifts) > leaf_limits),
        fraction_drift_mask=_detect_fraction_drift(
            tree, samples, dependence, tolerances, critical_value
        ),
        has_overall_drift=bool(abs(fractions @ shifts) > overall_limit),
    )


def _summarize_leaves(sums: Array) -> _LeafSamples:
    has_rows = sums["row_count"] > 0
    weights = np.where(has_rows, sums["weight"], 1.0)
    total_weight = sums["weight"].sum()
    effective_counts = weights**2 / np.maximum(sums["squared_weight"], _MIN_DIVISOR)
    return _LeafSamples(
        sums=sums,
        has_rows=has_rows,
        weights=weights,
        weight_fractions=sums["weight"] / total_weight,
        effective_counts=np.where(has_rows, effective_counts, _MIN_DIVISOR),
        weight_efficiency=total_weight**2 / sums["squared_weight"].sum() / sums["row_count"].sum(),
    )


def _compute_critical_value(error_rate: float) -> float:
    """Return the critical value of a two-sided z-test."""
    return -NormalDist().inv_cdf(error_rate / 2)


def _compute_group_variance_ratios(
    tree: Tree, samples: _LeafSamples, dependence: Dependence
) -> FloatArray:
    """Return the variance that groups add to each leaf's shift, divided by that of one row.

    The leaves are assumed to partition the groups. The result has shape (leaf_count,).
    """
    effect = dependence.group
    training_fractions = tree.weight[tree.leaves] / tree.weight[0]
    new_ratios = 1 / effect.new_count / np.maximum(samples.weight_fractions, _MIN_FRACTION)
    training_ratios = 1 / effect.stated_count / np.maximum(training_fractions, _MIN_FRACTION)
    ratios: FloatArray = new_ratios + SELECTION_VARIANCE_FACTOR * training_ratios
    return effect.signed * ratios


def _compute_bias_variances(
    accumulator: MetricAccumulator, dependence: Dependence, row_variances: FloatArray
) -> FloatArray:
    """Return the variance of each leaf's bias that the stated error includes; (leaf_count,).

    More rows do not reduce it. It is the part of the stated error that persists in time, or by
    which the error for later rows and new groups exceeds that for other rows.
    """
    stated, common = accumulator.stated_errors, dependence.common
    means = stated.means
    fraction = common.signed * compute_variance_inflation(common.stated_count)
    if np.isnan(means.loss):  # a refit keeps the scenarios, but not their errors
        fraction = max(fraction, stated.later_fraction, stated.new_group_fraction)
    elif means.loss > stated.base_loss:
        exponent = 2 if accumulator.objective.is_quantile else 1
        fraction = max(fraction, 1 - (stated.base_loss / means.loss) ** exponent)
    if not accumulator.objective.is_quantile:
        row_variances = np.fmax(row_variances, means.squared_error)
    return fraction * row_variances


def _compute_incomparable_fraction(accumulator: MetricAccumulator) -> float:
    """Return the fraction of the rows that are not expected to reach leaves as training rows did.

    Any feature can vary with time, and a split on a group key is arbitrary for a new group.
    """
    model, stated = accumulator.model, accumulator.stated_errors
    if any(model.columns[index].kind == "date" for index in model.required_indices):
        return 1.0
    return stated.later_fraction + (stated.new_group_fraction if uses_group_key(model) else 0.0)


def _detect_fraction_drift(
    tree: Tree,
    samples: _LeafSamples,
    dependence: Dependence,
    tolerances: FloatArray,
    critical_value: float,
) -> BoolArray:
    """Test each leaf's fraction of the weight. Arrays have shape (leaf_count,)."""
    training_fractions = tree.weight[tree.leaves] / tree.weight[0]
    nearest_expected = samples.weight_fractions.clip(
        training_fractions - tolerances, training_fractions + tolerances
    )
    # The arcsine transform makes the variance of a proportion independent of its value.
    observed, expected = np.arcsin(
        np.sqrt(np.clip([samples.weight_fractions, nearest_expected], 0, 1))
    )
    # All rows of a group can have the same features.
    groups = dependence.group
    row_count = samples.sums["row_count"].sum() * samples.weight_efficiency
    new_count = min(row_count, groups.new_count)
    training_count = min(tree.row_count[0] * samples.weight_efficiency, groups.stated_count)
    standard_error = np.sqrt((1 / new_count + SELECTION_VARIANCE_FACTOR / training_count) / 4)
    is_small = samples.effective_counts * new_count / row_count < PARENT_PRIOR_ROWS
    continuity_correction = np.where(is_small, np.sqrt(0.5 / new_count), 0.0)
    drift_mask: BoolArray = (
        abs(observed - expected) > critical_value * standard_error + continuity_correction
    )
    return drift_mask


def _compute_cardinality_allowances(tree: Tree) -> tuple[FloatArray, FloatArray]:
    """Return two tolerances of shape (leaf_count,) for high-cardinality splits above each leaf.

    A split on many categories with few rows each overfits, and will receive unseen categories. The
    first array is the fraction of a row's variance that overfitting may have added to the leaf's
    value. The second is the fraction of all rows that may reach a different leaf.
    """
    categories_per_row = np.maximum(tree.route_count - 2, 0) / np.maximum(tree.row_count, 1)
    overfit_fractions = np.zeros(tree.node_count)
    misrouted_fractions = np.zeros(tree.node_count)
    for depth in range(1, int(tree.depth[-1]) + 1):
        nodes = np.arange(*tree.depth.searchsorted([depth, depth + 1]))
        parents = tree.parent[nodes]
        increments = categories_per_row[parents]
        parent_fractions = tree.weight[parents] / tree.weight[0]
        overfit_fractions[nodes] = overfit_fractions[parents] + increments
        misrouted_fractions[nodes] = misrouted_fractions[parents] + increments * parent_fractions
    return overfit_fractions[tree.leaves], misrouted_fractions[tree.leaves]


def _compute_mean_shifts(tree: Tree, samples: _LeafSamples) -> FloatArray:
    """Return each leaf's mean error minus its mean training error, with shape (leaf_count,)."""
    shifts: FloatArray = samples.sums["error"] / samples.weights
    if not tree.is_linear:
        # The training error is not 0 where a monotonic constraint clips the value.
        shifts -= (tree.mean - tree.value)[tree.leaves] / tree.target_scale
    return shifts


def _estimate_row_variances(
    tree: Tree, samples: _LeafSamples, exposure_ratio: float
) -> tuple[FloatArray, FloatArray]:
    """Return the error variances of one new row and of one training row; shape (leaf_count,)."""
    sums = samples.sums
    mean_errors = sums["error"] / samples.weights
    squared_deviations = (
        sums["squared_weighted_error"]
        - 2 * mean_errors * sums["error_by_squared_weight"]
        + mean_errors**2 * sums["squared_weight"]
    )
    variances = samples.effective_counts * np.maximum(squared_deviations, 0) / samples.weights**2
    sums_of_squares = variances * sums["row_count"]
    degrees_of_freedom = np.maximum(sums["row_count"] - 1, 0)
    pooled_variance = 1.0
    if degrees_of_freedom.any():
        pooled_variance = sums_of_squares.sum() / degrees_of_freedom.sum()

    # A small sample can miss a long tail, so use the larger of two smoothed estimates.
    new_variances = (sums_of_squares + PARENT_PRIOR_ROWS * pooled_variance) / (
        degrees_of_freedom + PARENT_PRIOR_ROWS
    )
    training_errors = np.maximum(compute_smoothed_errors(tree, tree.node_error), tree.node_error)
    training_variances = (training_errors[tree.leaves] / tree.target_scale) ** 2
    return (
        np.maximum(new_variances, training_variances),
        np.maximum(new_variances / exposure_ratio, training_variances),
    )


def _compute_quantile_shifts(model: Model, samples: _LeafSamples, quantile: float) -> FloatArray:
    """Return `quantile` minus the fraction of targets below each leaf's value.

    The result is on the arcsine scale and has shape (leaf_count,). Ties count for whichever side
    gives the smaller shift.
    """
    tree = model.tree
    # A training quantile is one of the leaf's targets, so its rank has this granularity.
    rank_step = 1 / (tree.row_count[tree.leaves] + 1)
    min_fraction = samples.sums["weight_below_prediction"] / samples.weights - rank_step
    max_fraction = 1 - samples.sums["weight_above_prediction"] / samples.weights + rank_step
    nearest_fraction = np.clip(quantile, min_fraction, max_fraction).clip(0, 1)
    shifts: FloatArray = np.arcsin(quantile**0.5) - np.arcsin(nearest_fraction**0.5)

    directions = get_monotonic_directions(model.features)
    if directions is not None:
        # A value that a monotonic constraint clips is not a quantile, so it is not tested.
        is_clipped = (compute_value_bounds(tree, directions) == tree.value[:, None]).any(axis=1)
        shifts[is_clipped[tree.leaves]] = 0.0
    return shifts
