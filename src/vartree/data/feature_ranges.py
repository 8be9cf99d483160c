"""Each column's range and missing fraction, recorded in training to detect drift in new rows."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from vartree.data.arrays import Array, FloatArray, IntArray, subsample_rows
from vartree.data.dataset import TILE_ROWS, Dataset, FeatureTable, get_column_pointer, read_value
from vartree.jit import compile_kernel, to_unsigned

RANGE_SAMPLE_ROWS = 50_000  # a new row falls outside their range with probability 1 / 25,000
# The indices into the last axis of the result of `scan_columns`.
MISSING_COUNT, OUT_OF_RANGE_COUNT, MIN_VALUE, MAX_VALUE = range(4)


class FeatureRange(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The training statistics of one column.

    `low` and `high` are rounded outward, so that the model file discloses no row's value.
    """

    column: str
    missing_fraction: Annotated[float, Meta(ge=0, le=1)] = msgspec.field(name="gaps")
    low: float | None = None
    high: float | None = None


def select_range_rows(dataset: Dataset) -> IntArray:
    return subsample_rows(dataset.active_rows, RANGE_SAMPLE_ROWS)


def compute_feature_ranges(
    table: FeatureTable, rows: IntArray, column_indices: Sequence[int]
) -> tuple[FeatureRange, ...]:
    unused_bounds = np.zeros((len(column_indices), 2))
    statistics = scan_columns(table, column_indices, rows, unused_bounds).tolist()
    ranges = []
    for index, (missing_count, _, low, high) in zip(column_indices, statistics, strict=True):
        column = table.columns[index]
        # A positive fraction must not round to 0, which means that no value was missing.
        fraction = max(round(missing_count / len(rows), 4), 0.0001) if missing_count else 0.0
        if column.is_categorical or low > high:
            ranges.append(FeatureRange(column.name, fraction))
        else:
            ranges.append(FeatureRange(column.name, fraction, *round_outward(low, high)))
    return tuple(ranges)


def round_outward(low: float, high: float) -> tuple[float, float]:
    """Widen the range to multiples of the largest power of ten within 1% of its width."""
    resolution = high / 100 - low / 100
    if not 1e-290 < resolution < 1e290:
        return low, high
    digits = -math.floor(math.log10(resolution))
    margin = 0.499 / 10**digits
    rounded_low = round(low - margin, digits) + 0.0  # adding 0.0 converts -0.0 to 0.0
    rounded_high = round(high + margin, digits) + 0.0
    return min(rounded_low, low), max(rounded_high, high)


def scan_columns(
    table: FeatureTable, column_indices: Sequence[int], rows: IntArray, bounds: FloatArray
) -> FloatArray:
    """Return each column's missing count, count outside `bounds`, and finite minimum and maximum.

    `bounds` has shape (len(column_indices), 2), and the result (len(column_indices), 4).
    """
    statistics = np.empty((len(column_indices), 4))
    statistics[:] = 0, 0, np.inf, -np.inf
    _accumulate_statistics(table.layout[list(column_indices)], rows, bounds, statistics)
    return statistics


@compile_kernel
def _accumulate_statistics(
    layout: Array, rows: IntArray, bounds: FloatArray, statistics: FloatArray
) -> None:
    for tile_start in range(0, len(rows), TILE_ROWS):
        for column in range(len(layout)):
            pointer = get_column_pointer(layout, column)
            lower_bound, upper_bound = bounds[column, 0], bounds[column, 1]
            minimum, maximum = statistics[column, MIN_VALUE], statistics[column, MAX_VALUE]
            missing_count = 0
            out_of_range_count = 0
            for index in range(tile_start, min(tile_start + TILE_ROWS, len(rows))):
                value = read_value(pointer, rows[to_unsigned(index)])
                if not minimum <= value <= maximum:  # seldom true after the first rows
                    missing_count += np.isnan(value)
                    if np.isfinite(value):
                        minimum, maximum = min(minimum, value), max(maximum, value)
                out_of_range_count += (value < lower_bound) | (value > upper_bound)
            statistics[column, MISSING_COUNT] += missing_count
            statistics[column, OUT_OF_RANGE_COUNT] += out_of_range_count
            statistics[column, MIN_VALUE], statistics[column, MAX_VALUE] = minimum, maximum
