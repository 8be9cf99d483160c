"""Columns that order rows in time: dates, years, and the `times` of a fit."""

import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from vartree.data.arrays import Array, subsample_rows
from vartree.data.column_encoding import fit_encode_column
from vartree.data.column_values import read_column_values
from vartree.data.dataset import Dataset
from vartree.data.number_styles import MAX_YEAR, MIN_YEAR, MIN_YEAR_FRACTION
from vartree.data.parsing.text_columns import infer_datetime
from vartree.data.timezones import SECONDS_PER_DAY
from vartree.errors import InputError, format_row_number

TimeUnit = Literal["date", "year", "number"]
"""What times are. Dates are microseconds since 1970."""

MICROSECONDS_PER_YEAR = 365.25 * SECONDS_PER_DAY * 1e6
YEAR_SAMPLE_ROWS = 200
MAX_OUTLIER_FRACTION = 0.02


class TimeColumn(NamedTuple):
    name: str
    unit: TimeUnit
    values: Array
    """Shape (row_count,)."""
    column_index: int | None
    """The index of the dataset's column that has these values, if one does."""

    def compute_median_year(self) -> float:
        rows = subsample_rows(np.flatnonzero(np.isfinite(self.values)), YEAR_SAMPLE_ROWS)
        median = float(np.median(self.values[rows]))
        return 1970 + median / MICROSECONDS_PER_YEAR if self.unit == "date" else median


def find_last_time(times: Array) -> float:
    """Return the last of the finite `times` that is not an outlier, such as 9999-12-31.

    One mistyped year would otherwise make every real later row count as within the training period.
    """
    finite_times = np.sort(times[np.isfinite(times)].astype(np.float64))
    trim_count = min(math.ceil(MAX_OUTLIER_FRACTION * len(finite_times)), len(finite_times) // 10)
    low, high = float(finite_times[trim_count]), float(finite_times[-1 - trim_count])
    limit = high + (high - low) / 2 if high > low else math.inf
    return float(finite_times[finite_times <= limit][-1])


def find_time_columns(dataset: Dataset, column_indices: Iterable[int]) -> list[TimeColumn]:
    """Return those of the columns that hold dates or years."""
    sample_rows = subsample_rows(dataset.active_rows, YEAR_SAMPLE_ROWS)
    time_columns = []
    for index in column_indices:
        column, values = dataset.table.columns[index], dataset.table.values[index]
        if column.kind == "date" and np.isfinite(values[dataset.active_rows]).any():
            time_columns.append(TimeColumn(column.name, "date", values, index))
        elif (
            column.kind == "number"
            and not column.time_kind
            and _is_in_year_range(values[sample_rows])
            and _is_regular(values[dataset.active_rows])
        ):
            time_columns.append(TimeColumn(column.name, "year", values, index))
    return time_columns


def read_times(
    times: Any, dataset: Dataset, name: str | None = None, parameter: str = "times"
) -> TimeColumn:
    """Read a number or date for each row of `dataset`.

    `name` defaults to that of `times`. Error messages name the `parameter` or flag.
    """
    name = name or getattr(times, "name", None)
    name = name if isinstance(name, str) else "times"
    cells = infer_datetime(read_column_values(times))
    column, values = fit_encode_column(name, cells, categorical=False)
    if column.is_categorical:
        raise InputError(
            f"Column {name!r} must hold numbers or dates for {parameter}, such as 2024-03-31."
        )
    if len(values) != len(dataset.y):
        raise InputError(f"times must have {len(dataset.y):,} values, not {len(values):,}.")
    if not (is_finite := np.isfinite(values)).all():
        row = int(is_finite.argmin())
        raise InputError(
            f"Column {name!r} has a missing or infinite value in {format_row_number(row)}, and "
            f"{parameter} needs a finite value in every row. Fill it in or remove the row.",
            row,
        )
    unit: TimeUnit = "year" if _is_in_year_range(values) and not column.time_kind else "number"
    unit = "date" if column.kind == "date" else unit
    for index, feature in enumerate(dataset.table.columns):
        is_comparable = feature.kind == column.kind and not feature.date_part
        if is_comparable and np.array_equal(dataset.table.values[index], values):
            return TimeColumn(feature.name, unit, values, index)
    return TimeColumn(name, unit, values, None)


def _is_in_year_range(values: Array) -> bool:
    year_count = np.count_nonzero((values >= MIN_YEAR) & (values <= MAX_YEAR))
    return bool(year_count and year_count > MIN_YEAR_FRACTION * np.isfinite(values).sum())


def _is_regular(values: Array) -> bool:
    """Return whether `values` are integers or evenly spaced, as months in decimal years are."""
    distinct = np.unique(values[np.isfinite(values)])
    if (distinct == np.floor(distinct)).all():
        return True
    steps = np.diff(distinct)
    return len(steps) > 1 and bool(np.mean(abs(steps / np.median(steps) - 1) < 0.2) > 0.9)
