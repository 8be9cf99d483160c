"""Streaming sums from which evaluation metrics are computed, in constant memory."""

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.dataset import Dataset
from vartree.data.feature_ranges import MISSING_COUNT, OUT_OF_RANGE_COUNT, scan_columns
from vartree.data.unseen_values import UnseenValues
from vartree.errors import InputError
from vartree.inspection.group_sums import BUCKET_COUNT, GroupSums
from vartree.inspection.leaf_intervals import CachingIntervalPredictor
from vartree.inspection.row_sums import METRIC_SUMS_DTYPE, PredictedBatch, accumulate_rows
from vartree.inspection.stated_errors import StatedErrorAccumulator
from vartree.model.model import Model
from vartree.model.prediction import gather_leaf_values, predict_at_nodes
from vartree.model.row_context import RowContext
from vartree.objectives import get_objective
from vartree.workers import WorkerPool

EVALUATION_COVERAGE = 0.9
# Leaf quantiles cannot be computed from sums, so up to this many rows are retained for them.
MAX_RETAINED_ROWS = 200_000


class MetricAccumulator:
    """Accumulates the errors of `model` on batches of labeled rows."""

    def __init__(self, model: Model, n_jobs: int | None = 1) -> None:
        self.model = model
        self.objective = get_objective(model.settings)
        self._interval_predictor = _make_interval_predictor(model)
        self.has_intervals = self._interval_predictor is not None
        self.training_ranges = _get_training_ranges(model)
        self.node_sums = np.zeros(model.tree.node_count, METRIC_SUMS_DTYPE)
        """Shape (node_count,). Only leaves receive rows."""
        self.baseline_sums = np.zeros(1, METRIC_SUMS_DTYPE)
        """The error and loss sums of predicting the root's value for every row."""
        self.unseen_values = UnseenValues(model.missing_fractions, n_jobs)
        self.column_counts = np.zeros((len(model.required_indices), 2))
        """The missing count and the out-of-range count of each required column."""
        self.retained_rows = np.empty((3, 0))
        """Shape (3, retained_count): the leaves, targets and weights of evenly spaced rows."""
        self.stated_errors = StatedErrorAccumulator(model)
        self.group_sums: list[GroupSums] = []
        """Of the error, the loss and whether a row is covered. Empty without groups."""
        self._n_jobs = n_jobs
        self._weight_scale = 0.0
        self._exposure_scale = 0.0
        self._retention_stride = 1

    def add_batch(self, dataset: Dataset, context: RowContext, group_ids: IntArray | None) -> None:
        """Add the active rows of `dataset`, which must be in the model's encoding.

        `group_ids`, shape (row_count,), must identify each group in the same way in all batches.
        """
        rows = dataset.active_rows
        if not len(rows):
            return
        batch = self._predict_batch(dataset, context)
        tree = self.model.tree

        def sum_range(row_range: tuple[int, int]) -> tuple[Array, ...]:
            range_rows = rows[slice(*row_range)]
            node_sums = np.zeros_like(self.node_sums)
            baseline_sums = np.zeros_like(self.baseline_sums)
            accumulate_rows(
                self.objective,
                batch,
                range_rows,
                tree.value[0],
                tree.target_scale,
                node_sums,
                baseline_sums,
            )
            counts = scan_columns(
                dataset.table, self.model.required_indices, range_rows, self.training_ranges
            )
            return node_sums, baseline_sums, counts[:, [MISSING_COUNT, OUT_OF_RANGE_COUNT]]

        totals = (self.node_sums, self.baseline_sums, self.column_counts)
        with WorkerPool(self._n_jobs, len(rows)) as workers:
            for subtotals in workers.map(sum_range, workers.split_range(len(rows), len(rows))):
                for total, subtotal in zip(totals, subtotals, strict=True):
                    total.view(np.float64)[:] += subtotal.view(np.float64)
        has_all_rows = len(rows) == len(batch.y)
        weights = batch.weights[rows] if len(batch.weights) else np.ones(len(rows))
        self.stated_errors.add_rows(context if has_all_rows else context.take_rows(rows), weights)
        if group_ids is not None:
            self._add_group_sums(batch, rows, weights, group_ids[rows] % BUCKET_COUNT)
        if self.objective.is_quantile:
            self._retain_rows(batch, rows[:: self._retention_stride])

    def compute_totals(self) -> dict[str, float]:
        """Return the sum of each field of `node_sums` over all leaves."""
        return {name: float(self.node_sums[name].sum()) for name in METRIC_SUMS_DTYPE.names or ()}

    def compute_exposure_ratio(self) -> float:
        """Return the mean exposure in training divided by that of the new rows, but at least 1.

        The variance of an observed rate can grow by this factor.
        """
        validation = self.model.validation
        if not (validation and validation.mean_exposure):
            return 1.0
        totals = self.compute_totals()
        mean_exposure = totals["weight"] / totals["sample_weight"] * self._exposure_scale
        return max(validation.mean_exposure / mean_exposure, 1.0)

    def _add_group_sums(
        self, batch: PredictedBatch, rows: IntArray, weights: FloatArray, buckets: IntArray
    ) -> None:
        """`weights` and `buckets` have shape (len(rows),)."""
        self.group_sums = self.group_sums or [GroupSums(), GroupSums(), GroupSums()]
        error_sums, loss_sums, coverage_sums = self.group_sums
        y, intervals = batch.y[rows], batch.intervals[rows]
        is_covered = (intervals[:, 0] <= y) & (y <= intervals[:, 1])
        sample_weights = batch.sample_weights[rows] if len(batch.weights) else weights
        coverage_sums.add_rows(buckets, sample_weights, is_covered.astype(np.float64))
        scale = self.model.tree.target_scale
        y, predictions = y / scale, batch.predictions[rows] / scale
        errors = np.sign(y - predictions) if self.objective.is_quantile else y - predictions
        error_sums.add_rows(buckets, weights, errors)
        loss_sums.add_rows(buckets, weights, self.objective.compute_losses(y, predictions))

    def _predict_batch(self, dataset: Dataset, context: RowContext) -> PredictedBatch:
        tree = self.model.tree
        weights = sample_weights = np.empty(0)
        if dataset.weights is not None:
            # All batches share the first one's scale, which keeps squared weights in range.
            self._weight_scale = self._weight_scale or float(dataset.weights.max())
            weights = sample_weights = dataset.weights / self._weight_scale
        if dataset.exposure is not None:
            # The sample weights need a scale of their own, since the exposure can have any unit.
            self._exposure_scale = self._exposure_scale or float(dataset.exposure.max())
            exposure = dataset.exposure / self._exposure_scale
            sample_weights = weights / np.where(exposure > 0, exposure, 1.0)

        leaves, missing_mask = gather_leaf_values(tree, dataset.table, None, self._n_jobs)
        predictions = predict_at_nodes(tree, dataset.table, leaves)
        if self._interval_predictor:
            intervals = self._interval_predictor.compute_cached_bounds(
                dataset.table, leaves, missing_mask, predictions, context
            )
        else:
            intervals = np.full((len(leaves), 2), np.nan)
        return PredictedBatch(dataset.y, weights, sample_weights, leaves, predictions, intervals)

    def _retain_rows(self, batch: PredictedBatch, rows: IntArray) -> None:
        weights = batch.weights[rows] if len(batch.weights) else np.ones(len(rows))
        new_rows = [batch.leaves[rows], batch.y[rows], weights]
        self.retained_rows = np.hstack([self.retained_rows, new_rows])
        while self.retained_rows.shape[1] > MAX_RETAINED_ROWS:
            self.retained_rows = self.retained_rows[:, ::2]
            self._retention_stride *= 2


def _make_interval_predictor(model: Model) -> CachingIntervalPredictor | None:
    try:
        return CachingIntervalPredictor(model, EVALUATION_COVERAGE)
    except InputError:  # the model has no intervals of this coverage
        return None


def _get_training_ranges(model: Model) -> FloatArray:
    """Return each required column's minimum and maximum, or NaN, with shape (column_count, 2)."""
    ranges = {entry.column: (entry.low, entry.high) for entry in model.feature_ranges}
    names = [model.columns[index].name for index in model.required_indices]
    return np.array([ranges.get(name, (None, None)) for name in names], np.float64).reshape(-1, 2)
