"""Detecting a target that is a sum or difference of a few columns, which is target leakage.

A robust regression on a sample shows whether the columns determine the target, and which matter.
Its coefficients are not unique if columns are collinear, so the signed sums of those that matter
are then enumerated, and the best is verified row by row.
"""

from collections.abc import Iterable
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray, IntArray, subsample_rows
from vartree.data.dataset import Dataset
from vartree.data.quality_checks import MIN_CHECK_ROWS

MAX_TERMS = 5
MIN_MATCH_FRACTION = 0.9  # of the complete rows; the others may have typos
MAX_RELATIVE_ERROR = 0.1  # the rounding error that is allowed, relative to the target's spread
MAX_DECIMALS = 6
MAX_ABS_VALUE = 1e50  # keeps the squares of ratios finite
FLOAT_TOLERANCE = 2 * float(np.finfo(np.float32).eps)

SAMPLE_ROWS = 2000
REGRESSION_ROWS = 300
MAX_REGRESSION_COLUMNS = 48
MIN_ROWS_PER_COLUMN = 3
MAX_PAIRED_COLUMNS = 2048  # bounds the time and memory of a Gram matrix
SCREENING_ROUNDS = 4
MAX_REWEIGHTINGS = 12
MAX_ERROR_RATIO = 0.8  # of consecutive reweightings; above it, the fit has converged
RIDGE_PENALTY = 1e-12  # relative; it only makes collinear columns solvable
MAX_REGRESSION_ERROR = 0.015  # the median, relative to the target's spread
RANKED_COLUMNS = 7
ENUMERATED_COLUMNS = 11
ENUMERATION_ROWS = 64
MIN_TERM_GAIN = 0.05  # in mean log error


class _RobustFit(NamedTuple):
    design: FloatArray
    """The intercept and the predictors, with shape (row_count, 1 + predictor_count)."""
    row_scales: FloatArray
    """The square root of each row's weight, with shape (row_count, 1)."""
    median_error: float


def find_target_sum(dataset: Dataset) -> dict[int, int]:
    """Return the sign of each of 2 to `MAX_TERMS` columns that sum to the target, by index.

    The result is empty if there are no such columns.
    """
    indices = [
        index
        for index, column in enumerate(dataset.table.columns)
        if column.kind in ("number", "boolean") and not column.date_part
    ]
    rows = subsample_rows(dataset.active_rows, SAMPLE_ROWS)
    # Rows of zeros satisfy every equation.
    nonzero_rows = subsample_rows(rows[dataset.y[rows] != 0], REGRESSION_ROWS)
    if len(indices) < 2 or len(nonzero_rows) < MIN_CHECK_ROWS:
        return {}
    X, y = _read_sample(dataset, indices, nonzero_rows)
    X[np.isnan(X)] = 0  # A sum may have skipped missing values. Otherwise the row is an outlier.
    terms = _propose_terms(X, y)
    signs = {indices[position]: sign for position, sign in sorted(terms.items())}
    if len(signs) < 2:
        return {}
    is_verified = all(_is_target_sum(dataset, signs, sample) for sample in (nonzero_rows, rows))
    return signs if is_verified else {}


def _read_sample(
    dataset: Dataset, column_indices: Iterable[int], rows: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return X, with shape (len(rows), column_count), and y. An unusable cell of X is NaN."""
    rows = rows.astype(np.intp)
    X = np.array([dataset.table.values[index][rows] for index in column_indices], np.float64).T
    y, weights = dataset.take_targets_and_weights(rows)
    if dataset.exposure_name:  # `y` holds rates
        y *= weights
    X[np.abs(X) > MAX_ABS_VALUE] = np.nan
    return X, y.clip(-MAX_ABS_VALUE, MAX_ABS_VALUE)


def _propose_terms(X: FloatArray, y: FloatArray) -> dict[int, int]:
    """Return the signs of the columns of `X` whose sum is nearest `y`, or {} if none is near."""
    table = np.column_stack([X, y])
    deviations = table - np.sort(table, axis=0)[len(y) // 2]
    spreads = _compute_spreads(deviations)
    is_varying = spreads > 1 / MAX_ABS_VALUE
    if not is_varying[-1] or is_varying.sum() < 3:
        return {}
    scaled = deviations[:, is_varying] / spreads[is_varying]
    selected = _screen_columns(scaled)
    fit = _fit_robust_regression(scaled[:, selected], scaled[:, -1])
    if fit.median_error > MAX_REGRESSION_ERROR:
        return {}
    rows = subsample_rows(np.arange(len(y)), ENUMERATION_ROWS)
    ranked = selected[_rank_predictors(fit, scaled[:, -1])]
    positions = np.flatnonzero(is_varying)[_add_proportional_columns(scaled[rows, :-1], ranked)]
    min_error = 4 * fit.median_error * spreads[-1] + FLOAT_TOLERANCE * np.median(np.abs(y))
    signs = _enumerate_sums(X[np.ix_(rows, positions)], y[rows], min_error)
    return {int(positions[index]): sign for index, sign in signs.items()}


def _compute_spreads(deviations: FloatArray) -> FloatArray:
    """Return each column's third quartile of the nonzero absolute `deviations`, or 0."""
    ranks = len(deviations) - 1 - np.count_nonzero(deviations, axis=0) // 4
    spreads: FloatArray = np.sort(np.abs(deviations), axis=0)[ranks, np.arange(len(ranks))]
    return spreads


def _screen_columns(scaled: FloatArray) -> IntArray:
    """Select few enough columns for a regression. The last column of `scaled` is the target."""
    X, y = scaled[:, :-1], scaled[:, -1]
    max_count = min(MAX_REGRESSION_COLUMNS, len(y) // MIN_ROWS_PER_COLUMN)
    if X.shape[1] <= max_count:
        return np.arange(X.shape[1])
    row_scales = 1 / np.abs(scaled).max(axis=1, keepdims=True).clip(min=1)
    selected = _find_best_pair(_normalize_residuals(scaled * row_scales, row_scales))
    for _ in range(SCREENING_ROUNDS):
        fit = _fit_robust_regression(X[:, selected], y)
        scales = np.minimum(fit.row_scales, row_scales)
        residuals = _normalize_residuals(scaled * scales, fit.design * scales)
        correlations = np.abs(residuals[:, -1] @ residuals[:, :-1])
        correlations[selected] = -1
        batch = np.argsort(-correlations)[: (max_count - 2) // SCREENING_ROUNDS]
        selected = np.concatenate([selected, batch])
    return selected


def _normalize_residuals(table: FloatArray, predictors: FloatArray) -> FloatArray:
    """Regress each column of `table` on `predictors`, and scale its residuals to unit norm."""
    basis = np.linalg.qr(predictors).Q
    residuals = table - basis @ (basis.T @ table)
    normalized: FloatArray = residuals / np.sqrt((residuals**2).sum(axis=0) + RIDGE_PENALTY)
    return normalized


def _find_best_pair(normalized: FloatArray) -> IntArray:
    """Return the two columns that best predict the last. Neither need correlate with it alone."""
    X, y = normalized[:, :-1][:, :MAX_PAIRED_COLUMNS], normalized[:, -1]
    gram, correlations = X.T @ X, y @ X
    second_gains = (correlations - gram * correlations[:, np.newaxis]) ** 2
    second_gains /= (1 - gram**2).clip(min=RIDGE_PENALTY)
    np.fill_diagonal(second_gains, -1)
    first = np.argmax(correlations**2 + second_gains.max(axis=1))
    return np.array([first, second_gains[first].argmax()])


def _fit_robust_regression(X: FloatArray, y: FloatArray) -> _RobustFit:
    """Fit by iteratively reweighted least squares, in which a typo has bounded influence."""
    table = np.column_stack([np.ones(len(y)), X, y])
    design = table[:, :-1]
    leverage_scales = 1 / np.abs(table).max(axis=1, keepdims=True)
    row_scales = leverage_scales
    previous_error = np.inf
    for _ in range(MAX_REWEIGHTINGS):
        weighted = table * row_scales
        gram = weighted.T @ weighted
        gram.flat[:: len(gram) + 1] *= 1 + RIDGE_PENALTY
        errors = np.abs(y - design @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1]))
        median_error = np.sort(errors)[len(errors) // 2] + RIDGE_PENALTY
        row_scales = leverage_scales / (errors[:, np.newaxis] / median_error).clip(min=1)
        if median_error > MAX_ERROR_RATIO * previous_error:
            break
        previous_error = median_error
    return _RobustFit(design, row_scales, median_error)


def _rank_predictors(fit: _RobustFit, y: FloatArray) -> IntArray:
    """Return the `RANKED_COLUMNS` predictors with the largest |t statistic|."""
    weighted = fit.design * fit.row_scales
    inverse = np.linalg.pinv(weighted / np.linalg.norm(weighted, axis=0), rtol=1e-10)[1:]
    t_statistics = inverse @ (y * fit.row_scales[:, 0]) / np.linalg.norm(inverse, axis=1)
    return np.argsort(-np.abs(t_statistics))[:RANKED_COLUMNS]


def _add_proportional_columns(scaled: FloatArray, columns: IntArray) -> IntArray:
    """Extend `columns` with those most nearly proportional to one, since the regression may have
    used a term's copy in other units."""
    magnitudes = np.abs(scaled.T)
    distances = np.abs(magnitudes - magnitudes[columns, np.newaxis]).clip(max=1).mean(axis=2)
    return np.argsort(distances.min(axis=0), kind="stable")[:ENUMERATED_COLUMNS]


def _enumerate_sums(X: FloatArray, y: FloatArray, min_error: float) -> dict[int, int]:
    """Return the signs of the columns whose sum has the least mean log error, which typos barely
    affect. Errors below `min_error` are all equally good."""
    best_loss, best_signs = np.inf, {}
    for term_count in range(1, min(MAX_TERMS, X.shape[1]) + 1):
        subsets = np.array(list(combinations(range(X.shape[1]), term_count)))
        signs = np.array(list(product((1, -1), repeat=term_count)))
        losses = np.log((np.abs(signs @ X.T[subsets] - y) / min_error).clip(min=1)).mean(axis=2)
        if losses.min() < best_loss - MIN_TERM_GAIN:
            best_loss = losses.min()
            subset_index, sign_index = np.unravel_index(losses.argmin(), losses.shape)
            best_signs = dict(
                zip(subsets[subset_index].tolist(), signs[sign_index].tolist(), strict=True)
            )
    return best_signs


def _is_target_sum(dataset: Dataset, signs: dict[int, int], rows: IntArray) -> bool:
    """Return whether the equation holds on nearly all `rows`, apart from rounding."""
    X, y = _read_sample(dataset, signs, rows)
    is_complete = ~np.isnan(X).any(axis=1)
    if is_complete.sum() < max(MIN_CHECK_ROWS, len(rows) / 2):
        return False
    terms = np.column_stack([X * list(signs.values()), -y])[is_complete]
    rounding_error = sum(_infer_rounding_step(values) / 2 for values in terms.T)
    distinct_targets = np.unique(y)
    spread = np.median(np.abs(distinct_targets - np.median(distinct_targets)))
    tolerance = min(rounding_error, MAX_RELATIVE_ERROR * spread)
    float_errors = FLOAT_TOLERANCE * np.abs(terms).sum(axis=1)
    is_match = np.abs(terms.sum(axis=1)) <= tolerance + float_errors
    return bool(is_match.mean() >= MIN_MATCH_FRACTION)


def _infer_rounding_step(values: FloatArray) -> float:
    """Return the largest of 1, 0.1, 0.01 and so on that divides nearly all `values`, or 0."""
    for decimals in range(MAX_DECIMALS + 1):
        is_multiple = np.abs(values - values.round(decimals)) <= FLOAT_TOLERANCE * np.abs(values)
        if is_multiple.mean() >= MIN_MATCH_FRACTION:
            return 10.0**-decimals
    return 0.0
