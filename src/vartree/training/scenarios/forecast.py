"""The error on later rows, from time-ordered folds.

Shuffled folds train on the days around each held-out day, so they understate a forecast's error.
"""

from typing import Any

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.data.dataset import Dataset
from vartree.data.date_parts import find_source_indices
from vartree.data.time_columns import TimeColumn, find_last_time, find_time_columns
from vartree.model.scenarios import FutureScenario, HorizonErrors
from vartree.model.tree import Tree
from vartree.training.scenarios.error_dependence import measure_time_correlations
from vartree.training.scenarios.naive_forecasts import select_forecast_baseline
from vartree.training.selection.calibration import calibrate_intervals
from vartree.training.selection.driver import SelectedTree, SelectionBackend, select_on_curve
from vartree.training.selection.folds import DEFAULT_FOLD_COUNT, FoldSet, make_time_ordered_folds
from vartree.training.selection.held_out import HeldOutPredictions, compute_errors

MAX_LOSS_RATIO = 0.8
"""A forecast is clearly better if its loss is at most this fraction of the other's."""
NEAR_HORIZON_FRACTION = 1 / 60
"""A month, if the longest horizon is five years."""
MIN_NEAR_ROWS = 100
PERSISTENCE_INFLATION = 0.55
"""Errors that persist through a period are few independent observations, and the next period is
often worse. If all errors persist, the intervals are wider by this fraction."""


def select_time_column(dataset: Dataset, trees: list[Tree]) -> TimeColumn | None:
    """Return the time of observation, if one of `trees` uses a column of dates or years.

    Of several such columns it is the latest; the others are like a date of birth. A year is so
    often one of those that the columns which they do not use are then candidates too.
    """
    columns = dataset.table.columns
    source_indices = find_source_indices(columns)
    used_indices = sorted({source_indices[index] for tree in trees for index in tree.used_columns})
    candidates = find_time_columns(dataset, used_indices)
    if candidates and all(time.unit == "year" for time in candidates):
        other_columns = find_time_columns(dataset, sorted({*source_indices} - {*used_indices}))
        candidates += [
            time for time in other_columns if np.nanmin(time.values) < np.nanmax(time.values)
        ]
    return max(candidates, key=TimeColumn.compute_median_year, default=None)


def select_forecaster(
    selected: SelectedTree, time_backend: SelectionBackend[Any], may_reselect: bool
) -> tuple[SelectedTree, HeldOutPredictions]:
    """Return `selected` or a clearly better forecaster, with its predictions of later rows.

    `may_reselect` allows a tree that is selected on the time-ordered folds of `time_backend`.
    """
    held_out = selected.predict_held_out(time_backend)
    # No tree forecasts much better than the best one predicts random rows.
    is_shuffled = selected.backend.scheme == "shuffled"
    if is_shuffled and selected.cv_error >= MAX_LOSS_RATIO * held_out.selected_loss:
        return selected, held_out

    # Trends that level off suit a random walk.
    if backend := selected.backend.without_trends(selected.selection.selected_tree):
        candidate = select_on_curve(backend, selected.curve, "auto")
        candidate_held_out = candidate.predict_held_out(time_backend)
        if candidate_held_out.selected_loss < MAX_LOSS_RATIO * held_out.selected_loss:
            selected, held_out = candidate, candidate_held_out

    if may_reselect:
        curve = time_backend.adapt_hyperparameters(selected.curve)
        candidate = select_on_curve(time_backend, curve, "auto")
        candidate_held_out = candidate.predict_held_out(time_backend)
        if _is_better_in_every_fold(candidate_held_out, held_out):
            selected, held_out = candidate, candidate_held_out
    return selected, held_out


def _is_better_in_every_fold(candidate: HeldOutPredictions, reference: HeldOutPredictions) -> bool:
    """Require a clearly lower loss too. On a random walk, any tree wins some periods by chance."""
    gains = reference.selected_losses - candidate.selected_losses
    fold_gains = np.bincount(candidate.fold_indices, candidate.weights * gains)
    has_lower_loss = candidate.selected_loss < MAX_LOSS_RATIO * reference.selected_loss
    return bool(has_lower_loss and (fold_gains > 0).all())


def forecasts_clearly_better(candidate: SelectedTree, reference: SelectedTree) -> bool:
    """Compare two trees on time-ordered folds. Return False if `candidate` uses no time column."""
    dataset = candidate.backend.dataset
    time = select_time_column(dataset, [candidate.selection.selected_tree])
    if time is None:
        return False
    fold_set = make_time_ordered_folds(dataset, time, DEFAULT_FOLD_COUNT)
    if not fold_set.folds:
        return False
    candidate_loss, reference_loss = (
        selected.predict_held_out(selected.backend.with_folds(fold_set)).selected_loss
        for selected in (candidate, reference)
    )
    return candidate_loss < MAX_LOSS_RATIO * reference_loss


def build_future_scenario(
    held_out: HeldOutPredictions,
    tree: Tree,
    dataset: Dataset,
    time: TimeColumn,
    fold_set: FoldSet,
    mean_exposure: float | None,
) -> FutureScenario:
    """`time` and `fold_set` belong to `dataset`. On Dask, `held_out` has other rows."""
    times = time.values[dataset.active_rows].astype(np.float64)
    times = times[np.isfinite(times)]
    fold_origins = np.array([times[times < start].max() for start in fold_set.start_times])
    origins = fold_origins[held_out.fold_indices]
    held_out_times = time.values
    if time.column_index is not None:
        held_out_times = held_out.dataset.table.values[time.column_index]
    last_time = find_last_time(times)
    horizons = np.minimum(held_out_times[held_out.rows], last_time) - origins

    inflation = 1 + PERSISTENCE_INFLATION * _compute_persistence(held_out)
    baseline_method, baseline = select_forecast_baseline(dataset, time, held_out, origins, horizons)
    return FutureScenario(
        held_out_count=held_out.distinct_count,
        errors=held_out.errors,
        baseline=baseline,
        baseline_method=baseline_method,
        calibrations=calibrate_intervals(
            held_out, tree, mean_exposure, horizons=horizons, inflation=inflation
        ),
        column=time.name,
        correlations=measure_time_correlations(held_out, horizons),
        time_unit=time.unit,
        time_index=time.column_index,
        last_time=last_time,
        max_horizon=float(horizons.max()),
        horizon_errors=_compute_horizon_errors(held_out, horizons),
    )


def _compute_persistence(held_out: HeldOutPredictions) -> float:
    """Return the fraction of the RMSE that is a bias common to all rows of a fold."""
    residuals = held_out.y - held_out.selected_predictions
    folds, weights = held_out.fold_indices, held_out.weights
    fold_weights = np.maximum(np.bincount(folds, weights), 1e-300)
    bias_squares = (np.bincount(folds, weights * residuals) ** 2 / fold_weights).sum()
    return float(np.sqrt(bias_squares / (weights @ residuals**2 or 1.0)))


def _compute_horizon_errors(
    held_out: HeldOutPredictions, horizons: FloatArray
) -> tuple[HorizonErrors, ...]:
    """Return the errors at the nearest horizons, and in the farther half if there is one."""
    sorted_horizons = np.sort(horizons)
    max_horizon = float(sorted_horizons[-1])
    near_rank = max(
        min(MIN_NEAR_ROWS, len(horizons) // 4),
        int(sorted_horizons.searchsorted(NEAR_HORIZON_FRACTION * max_horizon, "right")) - 1,
    )
    near_end = float(sorted_horizons[near_rank])
    ranges = [(0.0, near_end)]
    if near_end < max_horizon:
        ranges.append((max(max_horizon / 2, near_end), max_horizon))
    horizon_errors = []
    for start, end in ranges:
        mask = (horizons > start) & (horizons <= end)
        y, predictions = held_out.y[mask], held_out.selected_predictions[mask]
        errors = compute_errors(held_out.objective, y, predictions, held_out.weights[mask])
        horizon_errors.append(HorizonErrors(start, end, errors))
    return tuple(horizon_errors)
