"""Calibrating prediction intervals on held-out residuals."""

from typing import NamedTuple

import numpy as np
from msgspec import structs

from vartree.data.arrays import BoolArray, FloatArray, IntArray, subsample_rows
from vartree.data.dataset import Dataset
from vartree.data.quality_checks import has_count_values
from vartree.model.calibration import (
    CALIBRATION_PROBABILITIES,
    TAIL_PROBABILITIES,
    IntervalCalibration,
)
from vartree.model.error_scales import PredictedRows, ScaleFunction
from vartree.model.tree import Tree
from vartree.training.selection.held_out import HeldOutPredictions

MIN_ERROR_SCALE = 1e-100
"""The lower bound of an error scale that is used as a divisor."""
MAX_SCALE_SELECTION_ROWS = 4_000
MAX_SMALLER_TREE_ROWS = 4_000
"""The sizes that only a later pruning would use are calibrated on this many rows, to save time."""

# The candidates for the parameters of a `ScaleFunction`.
SCALE_POWERS = (0.0, 0.5, 1.0)
EXPOSURE_FRACTIONS = (0.1, 0.3, 0.6, 0.9, 0.99, 1.0)
RELATIVE_DOUBLING_HORIZONS = (3.0, 1.0, 0.5, 0.2, 0.1, 0.03, 0.01)

MAX_BAND_COUNT = 10
MIN_BAND_ROWS = 60
MISCALIBRATION_Z_SCORE = 3.0
"""Bands get their own quantiles if one misses its share of a tail by this many standard errors."""
MIN_COUNT_DISPERSION = 0.7
"""Ratings from 1 to 5 are integers too, but have far less than the Poisson variance."""

_PROBABILITIES = np.array(CALIBRATION_PROBABILITIES)


def compute_mean_exposure(dataset: Dataset) -> float | None:
    if dataset.exposure is None:
        return None
    return float(dataset.exposure[dataset.active_rows].mean())


def calibrate_intervals(
    held_out: HeldOutPredictions,
    tree: Tree,
    mean_exposure: float | None,
    group_count: int | None = None,
    horizons: FloatArray | None = None,
    inflation: float = 1.0,
) -> tuple[IntervalCalibration, ...]:
    """Calibrate each size of `held_out`. `tree` has the selected size.

    If whole groups were held out, `group_count` is the number of independent observations.
    `horizons`, shape (row_count,), is given for forecasts. `inflation` multiplies the residuals.
    """
    calibrator = _Calibrator(held_out, tree, mean_exposure, group_count, horizons, inflation)
    *smaller_sizes, selected_size = held_out.leaf_counts
    all_indices = np.arange(len(held_out.rows))
    selected = calibrator.calibrate_size(selected_size, all_indices)
    indices = subsample_rows(all_indices, MAX_SMALLER_TREE_ROWS)
    smaller = [calibrator.calibrate_size(size, indices, selected.scale) for size in smaller_sizes]
    return *smaller, selected


class _Calibrator:
    def __init__(
        self,
        held_out: HeldOutPredictions,
        tree: Tree,
        mean_exposure: float | None,
        group_count: int | None,
        horizons: FloatArray | None,
        inflation: float,
    ) -> None:
        self._held_out = held_out
        self._tree = tree
        self._group_count = group_count
        self._horizons = horizons
        self._inflation = inflation
        self._weights = held_out.weights
        exposures = self._relative_exposures = None
        if held_out.dataset.exposure is not None and mean_exposure:
            exposures = held_out.dataset.exposure[held_out.rows]
            self._relative_exposures = exposures / mean_exposure
            self._weights = self._weights / self._relative_exposures  # coverage counts rows
        self._is_count = _is_poisson_like(held_out, exposures)
        self._has_zeros = held_out.y.min() == 0
        # For independent rows, the spread of a mean leaf's own training rows is the best scale.
        has_more_factors = horizons is not None or exposures is not None
        self._searches_scale = bool(tree.is_linear or group_count or has_more_factors)

    def calibrate_size(
        self, size: int, indices: IntArray, selected_scale: ScaleFunction | None = None
    ) -> IntervalCalibration:
        """Calibrate on the held-out rows at `indices`. `selected_scale` is that of the selected
        size, whose exposure and horizon factors a smaller size reuses."""
        held_out, tree = self._held_out, self._tree
        # A tree that has memorized its groups says nothing about a new one. Its errors there also
        # share an offset that no fold shows, if all new identifiers lie past the training range.
        is_worse_than_baseline = held_out.errors[size].loss > held_out.baseline.loss
        is_centered_on_root = bool(self._group_count) and is_worse_than_baseline
        sample = self._take_sample(size, indices, is_centered_on_root)
        scale = ScaleFunction()
        if self._searches_scale:
            scale = _select_scale_function(tree, sample, held_out.target_scale, selected_scale)
        residuals = sample.residuals / _compute_scales(
            scale, tree, sample.rows, held_out.target_scale
        )
        independent_count = min(self._group_count or held_out.distinct_count, len(residuals))
        if self._horizons is not None:
            edges: tuple[float, ...] = ()
            quantiles = _compute_forecast_quantiles(residuals, sample, independent_count)
        else:
            edges, quantiles = _compute_band_quantiles(residuals, sample, independent_count)
        return IntervalCalibration(
            leaf_count=held_out.leaf_counts[size],
            quantiles=tuple(
                tuple(float(f"{value:.5g}") for value in row) for row in quantiles.tolist()
            ),
            scale=scale,
            band_edges=edges,
            zero_limits=_find_zero_limits(sample) if self._has_zeros else (),
            is_count=self._is_count,
            is_centered_on_root=is_centered_on_root,
        )

    def _take_sample(
        self, size: int, indices: IntArray, is_centered_on_root: bool
    ) -> _ResidualSample:
        target_scale = self._held_out.target_scale
        inflation = self._inflation
        if is_centered_on_root and self._group_count:
            # The root's value comes from these very groups, but is used for others.
            inflation *= ((self._group_count + 1) / max(self._group_count - 1, 1)) ** 0.5
            predictions = np.full(len(indices), self._tree.value[0] / target_scale)
            leaf_scales = np.ones(len(indices))
        else:
            predictions, leaf_scales = self._held_out.predict(size, indices)
        rows = PredictedRows(
            predictions * target_scale,
            leaf_scales * target_scale,
            None if self._relative_exposures is None else self._relative_exposures[indices],
            None if self._horizons is None else self._horizons[indices],
        )
        y = self._held_out.y[indices]
        return _ResidualSample(rows, (y - predictions) * inflation, self._weights[indices], y == 0)


class _ResidualSample(NamedTuple):
    """Each array has shape (row_count,)."""

    rows: PredictedRows
    residuals: FloatArray
    """Divided by the target scale."""
    weights: FloatArray
    is_zero: BoolArray
    """Whether each target is 0."""

    def limit_rows(self, max_row_count: int) -> _ResidualSample:
        if len(self.residuals) <= max_row_count:
            return self
        indices = subsample_rows(np.arange(len(self.residuals)), max_row_count)
        return _ResidualSample(
            self.rows.take_rows(indices),
            self.residuals[indices],
            self.weights[indices],
            self.is_zero[indices],
        )


def _compute_scales(
    scale: ScaleFunction, tree: Tree, rows: PredictedRows, target_scale: float
) -> FloatArray:
    return np.maximum(scale.compute_scales(tree, rows) / target_scale, MIN_ERROR_SCALE)


def _select_scale_function(
    tree: Tree, sample: _ResidualSample, target_scale: float, start: ScaleFunction | None
) -> ScaleFunction:
    """Maximize the Laplace likelihood of the residuals, one factor at a time.

    Given a `start`, only its power of the prediction is selected again.
    """
    rows, residuals, weights, _ = sample.limit_rows(MAX_SCALE_SELECTION_ROWS)
    fractions = weights / weights.sum()
    weighted_errors = fractions * abs(residuals)

    def compute_cost(scale: ScaleFunction) -> float:
        """Return the exponential of the mean negative log-likelihood, up to a constant factor."""
        scales = _compute_scales(scale, tree, rows, target_scale)
        return float((weighted_errors / scales).sum() * np.exp(fractions @ np.log(scales)))

    best = start or ScaleFunction(power=0.0)
    if rows.relative_exposures is not None and not start:
        candidates = [
            structs.replace(best, exposure_fraction=value) for value in EXPOSURE_FRACTIONS
        ]
        best = min([best, *candidates], key=compute_cost)
    if rows.horizons is not None and not start:
        max_horizon = float(rows.horizons.max())
        candidates = [
            structs.replace(best, doubling_horizon=ratio * max_horizon, horizon_power=power)
            for power in (1, 2)
            for ratio in RELATIVE_DOUBLING_HORIZONS
        ]
        best = min([best, *candidates], key=compute_cost)
    powers: list[float | None] = [0.0]
    if rows.predictions.min() >= 0 or rows.predictions.max() <= 0:
        powers = list(SCALE_POWERS)
    if not tree.is_linear and np.ptp(rows.leaf_scales):
        powers.append(None)
    return min((structs.replace(best, power=power) for power in powers), key=compute_cost)


def _compute_forecast_quantiles(
    residuals: FloatArray, sample: _ResidualSample, independent_count: int
) -> FloatArray:
    """Return symmetric quantiles, shape (1, probability_count). A few periods cannot show in which
    direction the next one will depart."""
    mirrored = np.concatenate([residuals, -residuals])
    return _compute_quantiles(mirrored, np.tile(sample.weights, 2), 2 * independent_count)[None]


def _compute_band_quantiles(
    residuals: FloatArray, sample: _ResidualSample, independent_count: int
) -> tuple[tuple[float, ...], FloatArray]:
    """Return the band edges, and the quantiles with shape (band_count, probability_count).

    There is one band if the same quantiles hold across the range of predictions.
    """
    weights, amounts = sample.weights, sample.rows.expected_amounts
    pooled = _compute_quantiles(residuals, weights, independent_count)
    band_count = min(MAX_BAND_COUNT, independent_count // MIN_BAND_ROWS)
    if band_count < 2:
        return (), pooled[None]
    edges = _find_band_edges(amounts, band_count)
    if not len(edges):
        return (), pooled[None]
    # Counting the edges below each amount is several times faster than a binary search.
    bands = (amounts > edges[:, None]).sum(axis=0, dtype=np.uint8)
    # The weights are scaled to sum to the effective sample size.
    counts = weights * (weights.sum() / (weights @ weights) * independent_count / len(weights))
    band_counts = np.bincount(bands, counts)
    tail = 0.05
    low, high = np.interp([tail, 1 - tail], CALIBRATION_PROBABILITIES, pooled)
    max_miss_counts = tail * band_counts + MISCALIBRATION_Z_SCORE * np.sqrt(tail * band_counts)
    if all(
        (np.bincount(bands[mask], counts[mask], len(band_counts)) <= max_miss_counts).all()
        for mask in (residuals < low, residuals > high)
    ):
        return (), pooled[None]

    probabilities = _PROBABILITIES
    quantiles = np.empty((len(band_counts), len(probabilities)))
    for band, count in enumerate(band_counts.tolist()):
        is_member = bands == band
        row = _compute_quantiles(residuals[is_member], weights[is_member], count)
        # A band has too few rows for its outermost quantiles.
        row = np.where(probabilities * (count + 1) < 1, np.minimum(row, pooled), row)
        quantiles[band] = np.where(
            (1 - probabilities) * (count + 1) < 1, np.maximum(row, pooled), row
        )
    return tuple(edges.tolist()), np.sort(quantiles)


def _find_band_edges(amounts: FloatArray, band_count: int) -> FloatArray:
    """Return fewer than `band_count` edges between distinct `amounts`, near their quantiles."""
    sorted_amounts = np.sort(amounts)
    row_count = len(amounts)
    ranks = row_count * np.arange(1, band_count) // band_count
    # Each rank moves to the nearer end of its run of equal amounts.
    starts = sorted_amounts.searchsorted(sorted_amounts[ranks], "left")
    ends = sorted_amounts.searchsorted(sorted_amounts[ranks], "right")
    min_rows = row_count // band_count // 2
    edges = []
    previous_rank = 0
    for rank in np.where(ranks - starts <= ends - ranks, starts, ends).tolist():
        if previous_rank + min_rows <= rank <= row_count - min_rows:
            below, above = sorted_amounts[rank - 1 : rank + 1].tolist()
            midpoint = below / 2 + above / 2
            edges.append(midpoint if below <= midpoint < above else below)
            previous_rank = rank
    return np.array(edges)


def _compute_quantiles(
    residuals: FloatArray, weights: FloatArray, independent_count: float
) -> FloatArray:
    """Return the quantiles at `CALIBRATION_PROBABILITIES`. The arrays have shape (row_count,)."""
    # A new residual is equally likely to fall in each of the n + 1 intervals around n residuals.
    fractions = (_PROBABILITIES * (independent_count + 1) - 0.5) / independent_count
    if weights.min() == weights.max():
        residuals = np.sort(residuals)
        midpoints = (np.arange(len(residuals)) + 0.5) / len(residuals)
    else:
        order = residuals.argsort()
        residuals, weights = residuals[order], weights[order]
        midpoints = (np.cumsum(weights) - weights / 2) / weights.sum()
    quantiles: FloatArray = np.interp(fractions, midpoints, residuals)
    return quantiles


def _find_zero_limits(sample: _ResidualSample) -> tuple[float, ...]:
    """Return `IntervalCalibration.zero_limits`, by isotonic regression of the zeros on the amount.

    Such a regression exceeds a probability up to where the cumulative excess over it is largest.
    """
    rows, _, weights, is_zero = sample
    amounts, levels = np.unique(rows.expected_amounts, return_inverse=True)
    zero_weights = np.bincount(levels, weights * is_zero).cumsum()
    total_weights = np.bincount(levels, weights).cumsum()
    excess = zero_weights - np.array(TAIL_PROBABILITIES)[:, None] * total_weights
    # The final tree's predictions differ a little from those of the folds.
    upper_edges = np.append(amounts[:-1] / 2 + amounts[1:] / 2, 2 * abs(amounts[-1]))
    limits = upper_edges[excess.argmax(axis=1)]
    return tuple(limits[excess.max(axis=1) > 0].tolist())


def _is_poisson_like(held_out: HeldOutPredictions, exposures: FloatArray | None) -> bool:
    if held_out.objective.is_quantile:  # the Poisson distribution needs a predicted mean
        return False
    exposure = 1.0 if exposures is None else exposures
    with np.errstate(over="ignore", invalid="ignore"):
        counts = held_out.dataset.y[held_out.rows] * exposure
        if not (counts.max() < 2**53 and has_count_values(counts)):
            return False
    expected_counts = held_out.selected_predictions * held_out.target_scale * exposure
    return bool(np.mean((counts - expected_counts) ** 2) > MIN_COUNT_DISPERSION * counts.mean())
