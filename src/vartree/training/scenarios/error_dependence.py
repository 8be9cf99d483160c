"""How strongly the held-out errors of one group or one period are correlated."""

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray, IntArray
from vartree.model.scenarios import ErrorCorrelation
from vartree.training.selection.folds import DEFAULT_FOLD_COUNT
from vartree.training.selection.held_out import HeldOutPredictions

RELATIVE_WINDOW_DURATIONS = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1.0)
"""As fractions of the longest horizon."""


def measure_group_correlation(
    held_out: HeldOutPredictions, group_ids: IntArray
) -> tuple[ErrorCorrelation, ...]:
    """Return an entry for groups and one for folds, or none if no group has two rows.

    `group_ids` covers the whole dataset.
    """
    entries = _measure_clusters(held_out, group_ids[held_out.rows], duration=0.0)
    return entries and entries + _measure_clusters(held_out, held_out.fold_indices, duration=0.0)


def measure_time_correlations(
    held_out: HeldOutPredictions, horizons: FloatArray
) -> tuple[ErrorCorrelation, ...]:
    """Return an entry for each window duration. `horizons` has shape (row_count,)."""
    max_horizon = float(horizons[np.isfinite(horizons)].max())
    entries: tuple[ErrorCorrelation, ...] = ()
    for fraction in RELATIVE_WINDOW_DURATIONS:
        windows = np.ceil(np.fmin(horizons / max_horizon, 1.0) / fraction).astype(np.int64)
        clusters = windows * (held_out.fold_indices.max() + 1) + held_out.fold_indices
        entries += tuple(
            structs.replace(entry, log_loss_sd=_compute_log_loss_sd(held_out, windows))
            for entry in _measure_clusters(held_out, clusters, fraction * max_horizon)
        )
    return entries


def _compute_log_loss_sd(held_out: HeldOutPredictions, windows: IntArray) -> float | None:
    """Return `ErrorCorrelation.log_loss_sd`, pooled over the windows that enough folds have."""
    folds, weights = held_out.fold_indices, held_out.weights
    sums = np.zeros((2, windows.max() + 1, folds.max() + 1))
    np.add.at(sums[0], (windows, folds), weights)
    np.add.at(sums[1], (windows, folds), weights * held_out.selected_losses)
    weight_sums, loss_sums = sums[:, (sums[1] > 0).all(axis=1)]
    if not len(weight_sums) or weight_sums.shape[1] < DEFAULT_FOLD_COUNT:
        return None
    variances = np.log(loss_sums / weight_sums).var(axis=1, ddof=1)
    return round(float(np.sqrt(variances.mean())), 4)


def _measure_clusters(
    held_out: HeldOutPredictions, cluster_ids: IntArray, duration: float
) -> tuple[ErrorCorrelation, ...]:
    # Repeated cross-validation holds a row out several times, which is not dependence.
    _, indices = np.unique(held_out.rows, return_index=True)
    _, clusters = np.unique(cluster_ids[indices], return_inverse=True)
    weights = held_out.weights[indices] / held_out.weights[indices].sum()
    cluster_weights = np.bincount(clusters, weights)
    pair_weight = cluster_weights @ cluster_weights - weights @ weights
    if pair_weight <= 1e-9 * (weights @ weights):
        return ()

    def compute_correlation(values: FloatArray) -> float:
        weighted_values = weights * values
        sums = np.bincount(clusters, weighted_values)
        covariance = (sums @ sums - weighted_values @ weighted_values) / pair_weight
        return round(float(np.clip(covariance / (weighted_values @ values or 1.0), 0.0, 1.0)), 4)

    errors = (held_out.y - held_out.selected_predictions)[indices]
    errors /= abs(errors).max() or 1.0
    if held_out.objective.is_quantile:  # the gradient of the loss, whose expected value is 0
        quantile = held_out.objective.quantile
        scores = quantile * (errors > 0) - (1 - quantile) * (errors < 0)
    else:
        scores = errors
    entry = ErrorCorrelation(
        signed=compute_correlation(scores),
        absolute=compute_correlation(abs(errors) - weights @ abs(errors)),
        cluster_count=max(round(1 / float(cluster_weights @ cluster_weights), 1), 1.0),
        duration=duration,
    )
    return (entry,)
