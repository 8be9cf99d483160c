"""Encoded values as the numbers in cells, and number formats for them.

A cell counts dates and times in days, and resolves them to a millisecond.
"""

from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.data.schema import Column
from vartree.model.tree import Tree
from vartree.render.text import formatting

MILLISECONDS_PER_DAY = 86_400_000
MAX_CELL_NUMBER = 1e307
_EPOCH_DAY = 25_569  # 1970-01-01
_DATE_RANGE = (61, 2_958_466)  # applications disagree on dates before March 1900
_MAX_DECIMAL_PLACES = 9
_MAX_FIXED_POINT = 1e12
_SCIENTIFIC_FORMAT = "0.00000E+00"


def get_units_per_day(column: Column) -> float | None:
    """Return the encoded length of a day, or None unless `column` holds dates or times."""
    if column.kind == "date":
        return MILLISECONDS_PER_DAY * 1e3
    return MILLISECONDS_PER_DAY / 1e3 if column.time_kind else None


def get_valid_range(column: Column) -> tuple[int, int] | None:
    """Return the inclusive range of the numbers that stand for a date or a time of day."""
    if column.kind == "date":
        return _DATE_RANGE
    return (0, 1) if column.time_kind == "time" else None


def truncate_values(column: Column, values: FloatArray) -> FloatArray:
    """Return the encoded `values` as a cell holds them: finite, and in whole milliseconds."""
    if column.kind == "date":
        values = values // 1e3 * 1e3
    elif column.time_kind:
        milliseconds = np.rint(values * 1e3)
        values = (milliseconds - (milliseconds / 1e3 > values)) / 1e3
    return values.clip(-MAX_CELL_NUMBER, MAX_CELL_NUMBER)


def to_cell_numbers(column: Column, values: FloatArray) -> FloatArray:
    """Convert the encoded `values` to days, if they are dates or times."""
    if column.kind == "date":
        return (values / 1e3 + _EPOCH_DAY * MILLISECONDS_PER_DAY) / MILLISECONDS_PER_DAY
    return (values * 1e3).round(3) / MILLISECONDS_PER_DAY if column.time_kind else values


def to_cell_number(column: Column, value: float) -> float:
    return float(to_cell_numbers(column, np.array([value]))[0])


def to_cell_threshold(column: Column, threshold: float) -> float:
    """Return a number that separates the values of cells as `threshold` does."""
    if get_units_per_day(column) is None:
        return threshold
    return to_cell_number(column, truncate_values(column, np.array([threshold]))[0])


def make_feature_format(column: Column, numbers: FloatArray) -> str:
    """Return a format for cell `numbers` of `column`, in which NaN is a missing value."""
    numbers = numbers[~np.isnan(numbers)]
    if column.kind == "date":
        if column.timezone_kind == "zoned":
            return 'yyyy-mm-dd hh:mm:ss "UTC"'
        return "yyyy-mm-dd hh:mm:ss" if (numbers % 1).any() else "yyyy-mm-dd"
    return "[hh]:mm:ss" if column.time_kind else "General"


def make_exact_format(values: Iterable[float]) -> str:
    """Return a format that shows every digit of `values`, unless they have too many."""
    numbers = list(values)
    exponents = (Decimal(repr(number)).normalize().as_tuple().exponent for number in numbers)
    return _make_format(max((-int(exponent) for exponent in exponents), default=0), numbers)


def make_rounded_format(magnitude: float, digits: int) -> str:
    """Return a format that shows `digits` significant digits of a number of this `magnitude`."""
    return _make_format(digits - 1 - Decimal(magnitude or 1).adjusted(), [magnitude])


def make_target_format(tree: Tree) -> str:
    """Return a format that distinguishes the predictions of `tree`."""
    resolution = formatting.compute_target_resolution(tree) or abs(float(tree.value[0])) / 1e4
    return _make_format(-Decimal(resolution or 1).adjusted() + 1, [float(abs(tree.value).max())])


def _make_format(decimal_places: int, values: list[float]) -> str:
    max_magnitude = max(map(abs, values), default=0.0)
    if decimal_places > _MAX_DECIMAL_PLACES or max_magnitude >= _MAX_FIXED_POINT:
        return _SCIENTIFIC_FORMAT
    return f"#,##{0:.{max(decimal_places, 0)}f}"
