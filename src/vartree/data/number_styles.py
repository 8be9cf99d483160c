"""Detecting numeric columns that are not displayed as quantities: years and 0/1 indicators."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from msgspec import structs

from vartree.data.arrays import Array, IntArray
from vartree.data.dataset import FeatureTable, get_column_pointer, read_value
from vartree.data.schema import Column, NumberStyle
from vartree.jit import compile_kernel

MIN_YEAR, MAX_YEAR = 1700, 2100
YEAR_STYLE, ZERO_ONE_STYLE = range(2)  # indices into the values of `NumberStyle`
_NO_STYLE = -1
_YEAR_SAMPLE_ROWS = 200
_MIN_YEAR_COUNT = 5  # the tail of any column may have one or two values that look like years
MIN_YEAR_FRACTION = 0.9  # below 1, to tolerate typos


def are_years(numbers: Sequence[float]) -> bool:
    return bool(numbers) and min(numbers) >= MIN_YEAR and max(numbers) <= MAX_YEAR


def infer_number_styles(
    columns: tuple[Column, ...], table: FeatureTable, rows: IntArray
) -> tuple[Column, ...]:
    """Return `columns` with `style` set. They correspond to the leading columns of `table`."""
    style_codes = np.full(len(columns), _NO_STYLE)
    _detect_styles(table.layout, rows, style_codes)
    styled_columns = list(columns)
    for index in np.flatnonzero(style_codes != _NO_STYLE).tolist():
        column = columns[index]
        if column.kind == "number" and not column.time_kind:
            style = get_args(NumberStyle)[style_codes[index]]
            styled_columns[index] = structs.replace(column, style=style)
    return tuple(styled_columns)


@compile_kernel
def _detect_styles(layout: Array, rows: IntArray, style_codes: IntArray) -> None:
    for column in range(len(style_codes)):
        pointer = get_column_pointer(layout, column)

        large_count = 0
        year_count = 0
        for index in range(0, len(rows), 1 + len(rows) // _YEAR_SAMPLE_ROWS):
            value = read_value(pointer, rows[index])
            # Smaller values, such as 0 for "never", have no thousands separator in either style.
            large_count += value >= 1000
            year_count += MIN_YEAR <= value <= MAX_YEAR
        min_year_count = min(_MIN_YEAR_COUNT, len(rows) - 1)
        if year_count > MIN_YEAR_FRACTION * large_count and year_count >= min_year_count:
            style_codes[column] = YEAR_STYLE

        zero_count = 0
        one_count = 0
        for row in rows:
            value = read_value(pointer, row)
            if not (value == 0 or value == 1 or np.isnan(value)):
                break
            zero_count += value == 0
            one_count += value == 1
        else:
            if zero_count and one_count:
                style_codes[column] = ZERO_ONE_STYLE
