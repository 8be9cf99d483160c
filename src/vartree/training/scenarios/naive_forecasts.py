"""The baselines of a forecast: the last value, and the value one season earlier."""

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.data.dataset import Dataset
from vartree.data.time_columns import MICROSECONDS_PER_YEAR, TimeColumn, TimeUnit
from vartree.model.formulas import MICROSECONDS_PER_DAY
from vartree.model.scenarios import BaselineMethod, HeldOutErrors
from vartree.training.selection.held_out import HeldOutPredictions, compute_errors

SEASON_LENGTHS: dict[TimeUnit, list[tuple[BaselineMethod, float]]] = {
    "date": [
        ("day", MICROSECONDS_PER_DAY),
        ("week", 7 * MICROSECONDS_PER_DAY),
        ("year", MICROSECONDS_PER_YEAR),
        ("year", 364 * MICROSECONDS_PER_DAY),  # keeps the weekday
    ],
    "year": [("year", 1.0)],
    "number": [],
}


def select_forecast_baseline(
    history: Dataset,
    time: TimeColumn,
    held_out: HeldOutPredictions,
    origins: FloatArray,
    horizons: FloatArray,
) -> tuple[BaselineMethod, HeldOutErrors]:
    """Return the baseline with the lowest loss on the held-out rows.

    `origins` has the last training time for each held-out row, and `horizons` the time since then.
    """
    rows = history.active_rows[np.isfinite(time.values[history.active_rows])]
    times, levels = np.unique(time.values[rows].astype(np.float64), return_inverse=True)
    weights = history.compute_relative_weights(rows)
    y = history.y[rows] / held_out.target_scale
    means = np.bincount(levels, weights * y) / np.maximum(np.bincount(levels, weights), 1e-300)
    midpoints = times[:-1] / 2 + times[1:] / 2
    step = float(np.median(np.diff(times)))

    def evaluate_forecast(source_times: FloatArray) -> HeldOutErrors:
        nearest = midpoints.searchsorted(np.minimum(source_times, origins))
        return compute_errors(held_out.objective, held_out.y, means[nearest], held_out.weights)

    baselines: list[tuple[BaselineMethod, HeldOutErrors]] = [
        ("constant", held_out.baseline),
        ("last value", evaluate_forecast(origins)),
    ]
    for method, length in SEASON_LENGTHS[time.unit]:
        if 1.5 * step < length <= origins.max() - times[0] + step:
            season_counts = np.maximum(np.ceil((horizons - step / 2) / length), 1)
            baselines.append(
                (method, evaluate_forecast(origins + horizons - season_counts * length))
            )
    return min(baselines, key=lambda baseline: baseline[1].loss)
