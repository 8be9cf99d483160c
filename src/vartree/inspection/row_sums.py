"""The kernel that sums the errors of rows by leaf."""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.jit import compile_kernel, to_unsigned
from vartree.objectives.base import Objective

METRIC_SUMS_DTYPE = np.dtype(
    [
        ("row_count", np.float64),
        ("weight", np.float64),
        ("prediction", np.float64),
        ("error", np.float64),
        ("absolute_error", np.float64),
        ("squared_error", np.float64),
        ("loss", np.float64),
        ("weight_below_prediction", np.float64),
        ("weight_above_prediction", np.float64),
        ("squared_weight", np.float64),
        ("error_by_squared_weight", np.float64),
        ("squared_weighted_error", np.float64),
        ("loss_by_squared_weight", np.float64),
        ("squared_weighted_loss", np.float64),
        ("sample_weight", np.float64),
        ("squared_sample_weight", np.float64),
        ("sample_weight_in_interval", np.float64),
    ]
)
"""Sums over rows, where an error is the target minus the prediction. All are weighted, except
`row_count`. Targets and predictions are divided by `Tree.target_scale`."""


class PredictedBatch(NamedTuple):
    """One batch with its predictions. The first five arrays have shape (row_count,)."""

    y: FloatArray
    weights: FloatArray
    """The sample weights times the exposure. Empty if there are neither."""
    sample_weights: FloatArray
    """Empty if `weights` is."""
    leaves: IntArray
    predictions: FloatArray
    intervals: FloatArray
    """Shape (row_count, 2). NaN if the model has no intervals."""


@compile_kernel
def accumulate_rows(
    objective: Objective,
    batch: PredictedBatch,
    rows: IntArray,
    root_value: float,
    target_scale: float,
    node_sums: Array,
    baseline_sums: Array,
) -> None:
    """Add `rows` of `batch` to `node_sums`, of shape (node_count,), and to `baseline_sums[0]`."""
    baseline = baseline_sums[0]
    for i in range(len(rows)):
        row = to_unsigned(rows[i])
        sums = node_sums[to_unsigned(batch.leaves[row])]
        weight = batch.weights[row] if len(batch.weights) else 1.0
        sample_weight = batch.sample_weights[row] if len(batch.weights) else 1.0
        is_covered = batch.intervals[row, 0] <= batch.y[row] <= batch.intervals[row, 1]
        y = batch.y[row] / target_scale
        prediction = batch.predictions[row] / target_scale
        error = y - prediction
        weighted_loss = weight * objective.compute_loss(y, prediction)
        baseline_error = y - root_value / target_scale
        sums["row_count"] += 1
        sums["weight"] += weight
        sums["prediction"] += weight * prediction
        sums["error"] += weight * error
        sums["absolute_error"] += weight * abs(error)
        sums["squared_error"] += weight * error * error
        sums["loss"] += weighted_loss
        sums["weight_below_prediction"] += weight * (error < 0)
        sums["weight_above_prediction"] += weight * (error > 0)
        sums["squared_weight"] += weight * weight
        sums["error_by_squared_weight"] += weight * weight * error
        sums["squared_weighted_error"] += (weight * error) ** 2
        sums["loss_by_squared_weight"] += weight * weighted_loss
        sums["squared_weighted_loss"] += weighted_loss * weighted_loss
        sums["sample_weight"] += sample_weight
        sums["squared_sample_weight"] += sample_weight * sample_weight
        sums["sample_weight_in_interval"] += sample_weight * is_covered
        baseline["error"] += weight * baseline_error
        baseline["absolute_error"] += weight * abs(baseline_error)
        baseline["squared_error"] += weight * baseline_error * baseline_error
        baseline["loss"] += weight * objective.compute_loss(y, root_value / target_scale)
