"""Metrics of a model on new labeled rows: overall, by leaf and by column."""

import math
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.errors import InputError
from vartree.inspection.degradation import has_excess_loss, has_low_coverage
from vartree.inspection.dependence import estimate_dependence
from vartree.inspection.drift import DriftResult, detect_drift
from vartree.inspection.metrics import MetricAccumulator
from vartree.inspection.scores import rescale_loss
from vartree.model.formulas import group_rows_by_node
from vartree.model.model import Model
from vartree.objectives import get_objective
from vartree.tree.quantile.node_statistics import compute_weighted_quantile


class ErrorMetrics(NamedTuple):
    rmse: float
    mae: float
    objective_error: float
    """The error that `Objective.loss_name` names."""


class LeafMetrics(NamedTuple):
    """Each array has shape (leaf_count,), in the order of `Tree.leaves`."""

    row_counts: IntArray
    predicted: FloatArray
    """The leaf's value, or with linear leaves the mean prediction, which is NaN without rows."""
    actual: FloatArray
    """The mean or quantile of the new targets. NaN for a leaf without rows."""
    weight_fractions: FloatArray
    training_weight_fractions: FloatArray


class ColumnMetrics(NamedTuple):
    name: str
    missing_count: int
    training_missing_fraction: float | None
    """None if the model does not record it."""
    unseen_count: int | None
    """None for a column that cannot have unseen values."""
    out_of_range_count: int | None
    """None for a column without a training range."""
    unseen_examples: str


class EvaluationMetrics(NamedTuple):
    row_count: int
    errors: ErrorMetrics
    baseline_errors: ErrorMetrics
    """The errors of predicting the root's value for every row."""
    stated_errors: ErrorMetrics
    """The cross-validated errors of the rows' scenarios. NaN where the model states none."""
    scenario_fractions: dict[str, float]
    """The fraction of the weight that has each scenario's stated error."""
    r2: float | None
    """None if the new targets are constant."""
    bias: float
    """The mean of the prediction minus the target."""
    coverage: float | None
    """The fraction of rows, by sample weight, inside their interval. None without intervals."""
    leaves: LeafMetrics
    columns: list[ColumnMetrics]
    """One entry per required column."""
    has_excess_loss: bool
    has_low_coverage: bool
    drift: DriftResult


def compute_evaluation_metrics(accumulator: MetricAccumulator) -> EvaluationMetrics:
    """Compute the metrics of all batches added to `accumulator`. Means are weighted."""
    model = accumulator.model
    row_count = int(accumulator.node_sums["row_count"].sum())
    if not row_count:
        raise InputError(
            "No row has both a target and a weight above zero, so there is nothing to check."
        )
    total_weight = float(accumulator.node_sums["weight"].sum())
    means = _compute_means(accumulator.node_sums, total_weight)
    baseline_means = _compute_means(accumulator.baseline_sums, total_weight)

    target_variance = baseline_means["squared_error"] - baseline_means["error"] ** 2
    r2 = None
    if target_variance > 1e-12 * baseline_means["squared_error"]:
        r2 = 1 - means["squared_error"] / target_variance
    coverage = means["sample_weight_in_interval"] / means["sample_weight"]
    dependence = estimate_dependence(accumulator)
    return EvaluationMetrics(
        row_count=row_count,
        errors=_compute_errors(model, means, model.tree.target_scale),
        baseline_errors=_compute_errors(model, baseline_means, model.tree.target_scale),
        stated_errors=_compute_errors(
            model, accumulator.stated_errors.means._asdict(), float(model.tree.sd[0])
        ),
        scenario_fractions=accumulator.stated_errors.scenario_fractions,
        r2=r2,
        bias=0.0 - means["error"] * model.tree.target_scale,  # negation could give -0.0
        coverage=coverage if accumulator.has_intervals else None,
        leaves=_compute_leaf_metrics(accumulator),
        columns=_compute_column_metrics(accumulator),
        has_excess_loss=has_excess_loss(accumulator, dependence),
        has_low_coverage=has_low_coverage(accumulator, dependence),
        drift=detect_drift(accumulator, dependence),
    )


def _compute_means(sums: Array, total_weight: float) -> dict[str, float]:
    """Return the total of each field of the records `sums`, divided by `total_weight`."""
    return {name: float(sums[name].sum()) / total_weight for name in sums.dtype.names or ()}


def _compute_errors(model: Model, means: dict[str, float], target_scale: float) -> ErrorMetrics:
    return ErrorMetrics(
        rmse=math.sqrt(means["squared_error"]) * target_scale,
        mae=means["absolute_error"] * target_scale,
        objective_error=rescale_loss(get_objective(model.settings), means["loss"], target_scale),
    )


def _compute_leaf_metrics(accumulator: MetricAccumulator) -> LeafMetrics:
    tree = accumulator.model.tree
    sums = accumulator.node_sums
    weights = np.where(sums["row_count"], sums["weight"], np.nan)
    predicted = sums["prediction"] / weights * tree.target_scale if tree.is_linear else tree.value
    actual = (sums["prediction"] + sums["error"]) / weights * tree.target_scale

    # Rows are retained only for a quantile objective.
    retained_leaves, retained_targets, retained_weights = accumulator.retained_rows
    for leaf, rows in group_rows_by_node(retained_leaves.astype(np.int64)):
        actual[leaf] = compute_weighted_quantile(
            retained_targets[rows], retained_weights[rows], accumulator.objective.quantile
        )
    return LeafMetrics(
        row_counts=sums["row_count"][tree.leaves].astype(np.int64),
        predicted=predicted[tree.leaves],
        actual=actual[tree.leaves],
        weight_fractions=sums["weight"][tree.leaves] / sums["weight"].sum(),
        training_weight_fractions=tree.weight[tree.leaves] / tree.weight[0],
    )


def _compute_column_metrics(accumulator: MetricAccumulator) -> list[ColumnMetrics]:
    model = accumulator.model
    unseen_values = accumulator.unseen_values
    missing_fractions = {entry.column: entry.missing_fraction for entry in model.feature_ranges}
    metrics = []
    for position, column_index in enumerate(model.required_indices):
        column = model.columns[column_index]
        missing_count, out_of_range_count = map(int, accumulator.column_counts[position])
        unseen_count = unseen_values.get_count(column.name)
        if column.ordered:
            # An unseen category has no rank, so it was encoded as NaN and counted as missing.
            missing_count = max(missing_count - unseen_count, 0)
        has_range = not np.isnan(accumulator.training_ranges[position]).any()
        metrics.append(
            ColumnMetrics(
                name=column.name,
                missing_count=missing_count,
                training_missing_fraction=missing_fractions.get(column.name),
                unseen_count=unseen_count
                if column.kind == "category" or column.utc_offsets
                else None,
                out_of_range_count=out_of_range_count if has_range else None,
                unseen_examples=unseen_values.format_examples(column.name) if unseen_count else "",
            )
        )
    return metrics
