"""Finding the groups of a panel that has too few groups or rows for a test of the residuals.

Residuals cannot tell a few firms from a few product types, but the layout can: in a panel, each
group has one row on every occasion.
"""

import math
from functools import cache

import numpy as np

from vartree.data.arrays import Array, FloatArray
from vartree.data.dataset import Dataset
from vartree.data.time_columns import find_time_columns

MIN_GROUP_COUNT = 5  # 4 could be quarters
MAX_GROUP_COUNT = 40
MIN_COMPLETENESS = 0.8
MAX_SMALL_TABLE_ROWS = 5_000
"""Up to this row count, any numeric column may number the occasions, with any number of groups."""
CYCLE_LENGTHS = (24, 31, 48, 52, 53)
MIN_VON_NEUMANN_RATIO = 1.0
"""The ratio is about 2 for values in random order, and near 0 for a smooth sequence."""


def find_small_panel_key(dataset: Dataset) -> int | None:
    """Return the index of a column whose values each occur once on every occasion."""
    table, rows = dataset.table, dataset.active_rows
    input_indices = [index for index, column in enumerate(table.columns) if not column.date_part]
    time_units = {
        time.column_index: time.unit for time in find_time_columns(dataset, input_indices)
    }
    occasion_indices = [
        index
        for index in input_indices
        if index in time_units
        or not (time_units or table.columns[index].is_nominal or len(rows) > MAX_SMALL_TABLE_ROWS)
    ]

    @cache
    def count_values(index: int) -> int:
        return _count_distinct(table.values[index][rows])

    # A name identifies a group better than a number that is constant within it.
    key_indices = sorted(input_indices, key=lambda index: not table.columns[index].is_nominal)
    max_group_count = math.inf if len(rows) <= MAX_SMALL_TABLE_ROWS else MAX_GROUP_COUNT
    # Where either of two columns could be the key, it is the one with more values.
    for occasion_index in sorted(occasion_indices, key=count_values):
        rows_per_occasion = len(rows) / count_values(occasion_index)
        if not MIN_GROUP_COUNT <= rows_per_occasion < min(max_group_count, len(rows)):
            continue
        unit = time_units.get(occasion_index)
        for index in key_indices:
            key_count = count_values(index)
            is_complete = MIN_COMPLETENESS * key_count <= rows_per_occasion <= key_count
            if not is_complete or (unit == "year" and key_count == 12):  # 12 may be months
                continue
            keys = table.values[index][rows]
            if _has_repeated_pair(table.values[occasion_index][rows], keys):
                continue
            if is_calendar_cycle(keys, dataset.y[rows]):
                continue
            # Without a date, two numeric columns may also be the coordinates of a grid.
            if unit or table.columns[index].is_nominal or _is_arbitrary(keys, dataset.y[rows]):
                return index
    return None


def is_calendar_cycle(keys: Array, y: FloatArray) -> bool:
    """Return whether `keys` look like hours, days or weeks, of which no new one can come."""
    value_count = _count_distinct(keys)
    is_consecutive = keys.min() in (0, 1) and keys.max() - keys.min() + 1 == value_count
    return bool(is_consecutive) and value_count in CYCLE_LENGTHS and not _is_arbitrary(keys, y)


def _count_distinct(values: Array) -> int:
    sorted_values = np.sort(values)
    return 1 + int(np.count_nonzero(sorted_values[1:] > sorted_values[:-1]))


def _has_repeated_pair(occasions: Array, keys: Array) -> bool:
    occasion_levels = np.unique(occasions, return_inverse=True)[1]
    key_levels = np.unique(keys, return_inverse=True)[1]
    return _count_distinct(occasion_levels * len(keys) + key_levels) < len(keys)


def _is_arbitrary(keys: Array, y: FloatArray) -> bool:
    """Return whether the order of `keys` says nothing about `y`, as with identifiers."""
    _, levels, counts = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.bincount(levels, y / (abs(y).max() or 1.0)) / counts
    return bool(np.mean(np.diff(means) ** 2) > MIN_VON_NEUMANN_RATIO * means.var())
