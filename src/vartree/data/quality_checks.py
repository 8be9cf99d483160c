"""Checks on training data: mistyped columns, row IDs, target leakage, outliers and skew."""

import math
from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray, subsample_rows
from vartree.data.category_matching import try_parse_number
from vartree.data.dataset import Dataset
from vartree.data.parsing.date_text import is_date_like, parse_timedelta
from vartree.data.schema import Column, TargetShape

MIN_CHECK_ROWS = 20  # with fewer rows, any of these patterns can arise by chance
MAX_NON_NUMERIC_LEVELS = 3
MIN_NUMERIC_LEVELS = 5  # fewer are more likely to be ordinal levels, such as 1, 2, 3, 4+
LEAKAGE_CORRELATION = 0.995  # with the target; legitimate features seldom reach 0.98
MAX_INVERSION_RATE = 0.05  # among adjacent rows; two levels that fully overlap give 0.25
CORRELATION_SAMPLE_ROWS = 1000
MAX_OUTLIERS = 10  # the number that a message can list
SHAPE_SAMPLE_ROWS = 20_000
HEAVY_SKEW = 1.5  # an exponential distribution has skewness 2, and house prices somewhat less


def find_non_numeric_levels(
    columns: Iterable[Column], declared_categoricals: Collection[str]
) -> dict[str, str]:
    """Find the columns that would be numbers, dates or times except for a few levels.

    The result maps the name of each to the first such level.
    """
    examples = {}
    for column in columns:
        if column.ordered or column.date_part or column.name in declared_categoricals:
            continue
        max_count = min(MAX_NON_NUMERIC_LEVELS, len(column.categories) - MIN_NUMERIC_LEVELS)
        if max_count <= 0:
            continue
        non_numeric = (category for category in column.categories if not _is_quantity(category))
        levels = list(islice(non_numeric, MAX_NON_NUMERIC_LEVELS + 1))
        if 0 < len(levels) <= max_count and not any(map(_is_padded_code, levels)):
            examples[column.name] = levels[0]
    return examples


def _is_quantity(category: str) -> bool:
    """Return whether `category` is a number, date or time, and not a code such as 007."""
    if isinstance(try_parse_number(category), str):
        return is_date_like(category) or parse_timedelta(category) is not None
    return not _is_padded_code(category)


def _is_padded_code(category: str) -> bool:
    """Return whether `category` has a leading zero, like the postal code 05408."""
    return category.startswith("0") and category[1:].isdigit()


def find_row_id_columns(
    dataset: Dataset, column_indices: Iterable[int], row_count: int
) -> list[int]:
    """Return the `column_indices` whose values are distinct, nearly consecutive integers.

    `row_count` is that of the whole table, of which `dataset` may be a sample. The values may be
    in any order, since the table may have been shuffled or filtered after it was numbered.
    """
    table, rows = dataset.table, dataset.active_rows
    if len(rows) < MIN_CHECK_ROWS:
        return []
    # n random values from a span of s are all distinct with probability exp(-n² / 2s).
    max_span = row_count + min(2 * row_count, row_count * row_count // 20)

    def are_row_ids(values: Array) -> bool:
        for prefix_length in (64, 8192, len(rows)):  # most columns fail on a short prefix
            ids = np.sort(values[rows[:prefix_length]]).astype(np.float64)
            if not (ids[-1] < ids[0] + max_span and (ids[1:] > ids[:-1]).all()):
                return False
        return bool((ids == np.floor(ids)).all())

    return [
        index
        for index in column_indices
        if table.columns[index].kind == "number"
        and not table.columns[index].time_kind
        and float(table.values[index][rows[0]]).is_integer()
        and are_row_ids(table.values[index])
    ]


def find_leaking_columns(dataset: Dataset, column_indices: Iterable[int]) -> list[int]:
    """Return the `column_indices` that are almost perfectly correlated with the target."""
    rows = subsample_rows(dataset.active_rows, CORRELATION_SAMPLE_ROWS)
    y = dataset.y[rows] / (np.abs(dataset.y[rows]).max() or 1.0)
    y_ranks = _compute_ranks(y)
    leaking_indices = []
    for index in column_indices:
        x = dataset.table.values[index][rows].astype(np.float64)
        is_finite = np.isfinite(x)
        if is_finite.sum() < max(MIN_CHECK_ROWS, len(rows) / 2):
            continue
        column = dataset.table.columns[index]
        if _leaks_target(column, x[is_finite], y[is_finite], y_ranks[is_finite]):
            leaking_indices.append(index)
    return leaking_indices


def _leaks_target(column: Column, x: FloatArray, y: FloatArray, y_ranks: FloatArray) -> bool:
    is_temporal = column.kind == "date" or column.date_part is not None
    is_category = column.is_categorical and not is_temporal
    if is_category:
        _, levels, level_counts = np.unique(x, return_inverse=True, return_counts=True)
        if 4 * len(level_counts) > len(x):  # with few rows per level, the means fit any target
            return False
        x = (np.bincount(levels, y) / level_counts)[levels]
    correlates_by_value = _compute_abs_correlation(x, y) >= LEAKAGE_CORRELATION
    correlates_by_rank = _compute_abs_correlation(_compute_ranks(x), y_ranks) >= LEAKAGE_CORRELATION
    if is_temporal:  # a trend correlates with time without being computed from it
        return (correlates_by_value or correlates_by_rank) and _is_monotonic(x, y)
    if is_category:  # a large step between two groups of levels also correlates by value
        return correlates_by_rank or (correlates_by_value and _is_monotonic(x, y))
    return correlates_by_value or correlates_by_rank


def _is_monotonic(x: FloatArray, y: FloatArray) -> bool:
    """Return whether `x` is a nearly monotonic function of `y`, as a binned copy of `y` is."""
    inversion_rates = ((np.diff(signed[np.lexsort((signed, y))]) < 0).mean() for signed in (x, -x))
    return any(rate <= MAX_INVERSION_RATE for rate in inversion_rates)


def _compute_ranks(values: FloatArray) -> FloatArray:
    """Return the rank of each value. Ties get their average rank."""
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: FloatArray = (counts.cumsum() - counts / 2)[levels]
    return ranks


def _compute_abs_correlation(x: FloatArray, y: FloatArray) -> float:
    """Return the absolute Pearson correlation, or 0 if either array is constant."""
    x = x / (np.abs(x).max() or 1.0)
    x, y = x - x.mean(), y - y.mean()
    return float(abs(x @ y) / (np.sqrt((x @ x) * (y @ y)) or np.inf))


def find_extreme_target_rows(dataset: Dataset) -> IntArray:
    """Return the rows with the minimum and maximum target, and the `MAX_OUTLIERS` rows with the
    most influence on the mean in each direction."""
    rows = dataset.active_rows
    if len(rows) <= 2 * MAX_OUTLIERS:
        return rows
    y = dataset.y[rows]
    influence = y
    if dataset.weights is not None:
        influence = (y / 2 - np.median(y / 2)) * np.sqrt(dataset.compute_relative_weights(rows))
    order = influence.argpartition([MAX_OUTLIERS, -MAX_OUTLIERS])
    extremes = (order[:MAX_OUTLIERS], order[-MAX_OUTLIERS:], [y.argmin(), y.argmax()])
    return np.unique(rows[np.concatenate(extremes)])


def classify_target_shape(dataset: Dataset, outlier_count: int) -> TargetShape | None:
    """Classify the target as a count or as heavily skewed, or return None.

    If the shape disappears without the `outlier_count` largest values, it does not describe the
    other rows, so the result is the generic "skew".
    """
    rows = subsample_rows(dataset.active_rows, SHAPE_SAMPLE_ROWS)
    y, weights = dataset.take_targets_and_weights(rows)
    # With an exposure, `y` holds rates, and multiplying by the weights restores the amounts.
    if dataset.exposure_name and has_count_values(y * weights):
        return "count"
    y.sort()
    shape = _classify_distribution(y)
    if shape and outlier_count and not _classify_distribution(y[:-outlier_count]):
        return "skew"
    return shape


def has_count_values(values: FloatArray) -> bool:
    """Return whether `values` are integers that start at 0 or 1 and are mostly consecutive up to
    their positive median. Prices and costs can be integers too, but are sparse in that range."""
    integers = values.round()
    if not (0 <= integers.min() <= 1 and np.allclose(values, integers, rtol=1e-12, atol=0)):
        return False
    distinct = np.unique(integers)
    if len(distinct) < 2:
        return False
    median_index = int(np.searchsorted(distinct, np.median(integers[integers > 0])))
    return bool(np.median(np.diff(distinct[: median_index + 2])) < 2)


def _classify_distribution(y: FloatArray) -> TargetShape | None:
    minimum, maximum = y.min(), y.max()
    # A binary target is not reported as skewed.
    if len(y) < MIN_CHECK_ROWS or ((y == minimum) | (y == maximum)).all():
        return None
    centered = y / max(-minimum, maximum)
    centered -= centered.mean()
    squares = centered * centered
    skewness = (squares @ centered) / len(y) / (squares.mean() ** 1.5 or np.inf)
    # Counts have about the Poisson variance or more, whereas ratings from 1 to 5 have far less.
    is_count = maximum < 2**53 and skewness > 0 and has_count_values(y)
    if is_count and y.var() > 0.7 * y.mean() and skewness * math.sqrt(y.mean()) > 0.5:
        return "count"
    if abs(skewness) < HEAVY_SKEW:
        return None
    if minimum < 0 or skewness < 0:
        return "skew"
    return "positive skew" if minimum > 0 else "skew with zeros"
