"""Encoding one column's values as the floats that `Column` describes.

The encoded arrays have shape (row_count,).
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import structs

from vartree.data.arrays import Array, BoolArray, IntArray
from vartree.data.category_matching import (
    check_category_type,
    format_category,
    infer_category_timezone_kind,
    infer_timezone_kinds,
    match_categories,
    sort_categories,
    try_parse_number,
)
from vartree.data.column_values import ColumnValues, ScalarValue, factorize_values
from vartree.data.dataset import STORAGE_DTYPES
from vartree.data.date_parts import compute_date_part_codes
from vartree.data.parsing.text_columns import parse_as_column
from vartree.data.schema import BOOLEAN_CATEGORIES, MIXED_OFFSETS, UNSEEN_LEVEL, Column, ColumnKind
from vartree.data.timezones import (
    check_timezone_kind,
    compute_utc_offsets,
    get_fixed_offset,
    merge_timezone_kinds,
)
from vartree.data.unseen_values import UnseenValues
from vartree.errors import InputError, format_row_number

_BOOLEAN_CODES = {"false": 0.0, "0": 0.0, "true": 1.0, "1": 1.0}
_MAX_FLOAT32_CODE = 2**24  # float32 represents every integer up to this


def fit_encode_column(
    name: str, cells: ColumnValues, categorical: bool, active_rows: IntArray | None = None
) -> tuple[Column, Array]:
    """Infer the schema of a training column, and encode its values.

    Only the `active_rows` contribute categories; None means all rows.
    """
    if cells.kind == "boolean":
        column = Column(name, "boolean", BOOLEAN_CATEGORIES)
    elif cells.kind == "category" or categorical:
        return _fit_encode_categories(name, cells, active_rows)
    else:
        column = Column(
            name,
            cells.kind,
            parse_format=cells.parse_format,
            timezone_kind=merge_timezone_kinds(cells.timezone_kinds),
            time_kind=cells.time_kind,
            timezone=cells.timezone,
        )
    values = encode_values(column.kind, cells)
    # A named time zone defines the offset of every instant, so no offset can be unseen.
    is_named_timezone = (
        column.timezone != MIXED_OFFSETS and get_fixed_offset(column.timezone) is None
    )
    if column.timezone_kind in ("utc", "zoned") and not is_named_timezone:
        offsets = np.unique(read_utc_offsets(cells, values))
        column = structs.replace(column, utc_offsets=tuple(offsets.tolist()))
    return column, values


def apply_parse_format(column: Column, cells: ColumnValues) -> ColumnValues:
    """Parse new `cells` with the format that `column` had in training."""
    if column.parse_format.na:
        cells = _replace_missing_tokens(column, cells)
    return parse_as_column(column, cells)


def encode_column(
    column: Column, cells: ColumnValues, unseen_values: UnseenValues | None = None
) -> Array:
    """Encode the result of `apply_parse_format`. New categories are added to `unseen_values`."""
    if column.kind == "category":
        return _encode_categories(column, cells, unseen_values)
    values = encode_values(column.kind, cells)
    if column.timezone_kind and not np.isnan(values).all():
        check_timezone_kind(column.timezone_kind, cells.timezone_kinds)
    for sentinel in column.missing_sentinels:
        values = np.where(values == np.float64(sentinel), np.nan, values)
    return values


def encode_date_parts(
    parts: Sequence[Column], source: Column, cells: ColumnValues, dates: Array
) -> list[Array]:
    """Encode each of the date `parts` of `source`. `dates` is the encoding of `cells`."""
    is_missing = np.isnan(dates)
    if not parts or is_missing.all():
        return [np.full(len(dates), np.nan, np.float32)] * len(parts)
    seconds = _read_epoch_seconds(cells, is_missing)
    if source.timezone != MIXED_OFFSETS:
        seconds += compute_utc_offsets(source.timezone, seconds)
    elif cells.utc_offsets is None:
        seconds += compute_utc_offsets(cells.timezone, seconds)
    else:
        seconds += cells.utc_offsets
    return [
        compute_date_part_codes(part.date_part, seconds, is_missing)
        for part in parts
        if part.date_part
    ]


def read_utc_offsets(cells: ColumnValues, dates: Array) -> IntArray:
    """Return the UTC offset, in seconds, of each of the encoded `dates` that is not missing."""
    is_missing = np.isnan(dates)
    if is_missing.all():
        return np.empty(0, np.int64)
    offsets = cells.utc_offsets
    if offsets is None:
        seconds = _read_epoch_seconds(cells, is_missing)
        offsets = np.broadcast_to(compute_utc_offsets(cells.timezone, seconds), len(dates))
    return offsets[~is_missing].astype(np.int64)


def _read_epoch_seconds(cells: ColumnValues, is_missing: BoolArray) -> IntArray:
    """Return seconds since 1970. Missing rows get the first non-missing row's value."""
    # The encoded dates are too coarse: the last microsecond of 9999 rounds into the next year.
    timestamps = cells.values
    if cells.dictionary is not None:
        dictionary, codes = factorize_values(cells)
        dates = [value if isinstance(value, np.datetime64) else None for value in dictionary]
        timestamps = np.array(dates, "M8[us]").take(codes)
    seconds = timestamps.astype("M8[s]").view(np.int64)
    seconds[is_missing] = seconds[is_missing.argmin()]
    return seconds


def encode_values(kind: ColumnKind, cells: ColumnValues) -> Array:
    """Encode numbers, dates or booleans in one of the `STORAGE_DTYPES`.

    A value that is not of the given `kind` raises `InputError`.
    """
    is_compatible = cells.kind == kind or (cells.kind, kind) == ("boolean", "number")
    if cells.dictionary is not None or not is_compatible:
        return _encode_scalars(kind, cells)
    values = _to_microseconds(cells.values) if kind == "date" else to_storage_dtype(cells.values)
    return values if cells.missing_mask is None else np.where(cells.missing_mask, np.nan, values)


def to_storage_dtype(values: Array) -> Array:
    """Return `values` if kernels can read their dtype, or else a float32 or float64 copy."""
    if values.dtype in STORAGE_DTYPES:
        return values
    return values.astype(np.float32 if np.can_cast(values.dtype, np.float32) else np.float64)


def _to_microseconds(dates: Array) -> Array:
    if np.can_cast(dates.dtype, "M8[ms]"):  # scaled as floats, since distant dates overflow int64
        microseconds = dates.astype("M8[ms]").view(np.int64) * 1000.0
    elif dates.dtype == "M8[ns]":  # NumPy's cast overflows near the minimum value
        microseconds = (dates.view(np.int64) // 1000).astype(np.float64)
    else:
        microseconds = dates.astype("M8[us]").view(np.int64).astype(np.float64)
    microseconds[np.isnat(dates)] = np.nan
    return microseconds


def _fit_encode_categories(
    name: str, cells: ColumnValues, active_rows: IntArray | None
) -> tuple[Column, Array]:
    dictionary, codes = factorize_values(cells)
    texts = [format_category(value) for value in dictionary]
    is_used = np.zeros(len(dictionary), np.bool_)
    is_used[codes if active_rows is None else codes[active_rows]] = True
    used_codes = [code for code in np.flatnonzero(is_used).tolist() if texts[code] is not None]
    value_types = {type(dictionary[code]) for code in used_codes}
    if value_types == {bool}:
        column = Column(name, "boolean", BOOLEAN_CATEGORIES)
    else:
        is_numeric = bool(used_codes) and value_types <= {int, float}
        is_ordered = cells.categorical_type == "ordered"
        if is_ordered:  # an unused level keeps its rank
            categories = tuple(dict.fromkeys(text for text in texts if text is not None))
        else:
            categories = sort_categories({str(texts[code]) for code in used_codes}, is_numeric)
        is_date = value_types == {np.datetime64}
        column = Column(
            name,
            "category",
            categories,
            has_numeric_categories=is_numeric,
            timezone_kind=merge_timezone_kinds(cells.timezone_kinds) if is_date else None,
            ordered=is_ordered,
        )
    return column, _look_up_codes(column, texts).take(codes)


def _encode_categories(
    column: Column, cells: ColumnValues, unseen_values: UnseenValues | None
) -> Array:
    dictionary, codes = factorize_values(cells)
    if column.timezone_kind:
        timezone_kinds = cells.timezone_kinds | infer_timezone_kinds(dictionary)
        check_timezone_kind(column.timezone_kind, timezone_kinds)
    elif cells.timezone_kinds:
        check_timezone_kind(infer_category_timezone_kind(column), cells.timezone_kinds)
    categories = match_categories(column, dictionary)
    model_codes = _look_up_codes(column, categories)
    is_unlisted = model_codes == len(column.categories)
    if not is_unlisted.any():
        return model_codes.take(codes)

    row_counts = np.bincount(codes.astype(np.intp), minlength=len(dictionary))
    unseen_codes = [
        code
        for code in np.flatnonzero(is_unlisted & (row_counts > 0)).tolist()
        if not column.is_known_category(str(categories[code]))
    ]
    if unseen_count := int(row_counts[unseen_codes].sum()):
        are_all_unseen = unseen_count == row_counts[~np.isnan(model_codes)].sum()
        if are_all_unseen and not any(isinstance(dictionary[code], str) for code in unseen_codes):
            check_category_type(column, dictionary[unseen_codes[0]])
        if unseen_values:
            unseen_codes.sort(key=lambda code: -row_counts[code])
            examples = (str(categories[code]) for code in unseen_codes)
            unseen_values.add_values(column, unseen_count, examples)
    if column.ordered:
        model_codes = np.where(is_unlisted, np.float64(UNSEEN_LEVEL), model_codes)
    return model_codes.take(codes)


def _look_up_codes(column: Column, categories: list[str | None]) -> Array:
    """Return one code per category: NaN for None, and `len(column.categories)` if unlisted."""
    category_codes = column.category_codes
    unlisted_code = len(column.categories)
    codes = [
        math.nan if category is None else category_codes.get(category, unlisted_code)
        for category in categories
    ]
    return np.array(codes, np.float32 if unlisted_code <= _MAX_FLOAT32_CODE else np.float64)


def _replace_missing_tokens(column: Column, cells: ColumnValues) -> ColumnValues:
    """Replace `column.missing_tokens` with None, in text or in any input to a categorical column.

    Typed numbers and dates are compared with `column.missing_sentinels` after encoding instead.
    """
    if cells.dictionary is None and not column.is_categorical:
        return cells
    dictionary, codes = factorize_values(cells)
    dictionary = [
        None if format_category(value) in column.missing_tokens else value for value in dictionary
    ]
    return cells._replace(values=codes, missing_mask=None, dictionary=dictionary)


def _encode_number(value: ScalarValue) -> float | None:
    try:
        return float(value) if isinstance(value, int | float) else None
    except OverflowError:
        return None


def _encode_date(value: ScalarValue) -> float | None:
    return float(value.astype(np.int64)) if isinstance(value, np.datetime64) else None


def _encode_boolean(value: ScalarValue) -> float | None:
    return _BOOLEAN_CODES.get(str(format_category(value)).lower())


# For each kind: an encoder that returns None for an invalid value, and a description of valid ones.
_SCALAR_ENCODERS: dict[ColumnKind, tuple[Callable[[ScalarValue], float | None], str]] = {
    "number": (_encode_number, "a number"),
    "date": (_encode_date, "a date such as 2024-12-31"),
    "boolean": (_encode_boolean, "true or false"),
}


def _encode_scalars(kind: ColumnKind, cells: ColumnValues) -> Array:
    """Encode the dictionary of `cells` one value at a time."""
    encode_scalar, expected = _SCALAR_ENCODERS[kind]
    dictionary, codes = factorize_values(cells)
    encoded = [math.nan if value is None else encode_scalar(value) for value in dictionary]
    is_invalid = np.array([value is None for value in encoded], np.bool_)
    invalid_rows = np.flatnonzero(is_invalid.take(codes))
    if not len(invalid_rows):
        return np.array(encoded, np.float64).take(codes)
    # One non-numeric value turns a whole numeric column into strings, so report that value.
    non_numeric_rows = (
        row
        for row in invalid_rows
        if isinstance(try_parse_number(str(dictionary[codes[row]])), str)
    )
    row = int(next(non_numeric_rows, invalid_rows[0]))
    value = dictionary[codes[row]]
    actual = f"the text {value!r}" if isinstance(value, str) else format_category(value)
    raise InputError(
        f"Expected {expected} in {format_row_number(row)}, but found {actual}. "
        "Correct the value or convert the column.",
        row,
    )
