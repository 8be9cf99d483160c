"""Formatting values as categories, and matching new values to a model's categories."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from vartree.data.column_values import ScalarValue, to_scalar
from vartree.data.schema import BOOLEAN_CATEGORIES, Column, TimezoneKind
from vartree.data.timezones import classify_datetime
from vartree.errors import InputError

_BOOLEAN_SYNONYMS = (("false", "0"), ("true", "1"), ("0", "false"), ("1", "true"))


def format_category(value: ScalarValue) -> str | None:
    """Return the canonical text of `value`, whatever its type: 3 and 3.0 are both "3"."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return BOOLEAN_CATEGORIES[value]
    if isinstance(value, np.datetime64):
        return str(value).removesuffix(".000000").removesuffix("T00:00:00")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def try_parse_number(text: str) -> int | float | str:
    """Parse `text` as a number, or return it unchanged."""
    for parse in (int, float):
        with suppress(ValueError):
            return parse(text)
    return text


def parse_iso_datetime(text: str) -> dt.datetime | None:
    """Parse `text` as ISO 8601, or return None."""
    with suppress(ValueError):
        return dt.datetime.fromisoformat(text)
    return None


def sort_categories(categories: set[str], numeric: bool) -> tuple[str, ...]:
    return tuple(sorted(categories, key=try_parse_number) if numeric else sorted(categories))


def _parse_category(text: str) -> ScalarValue:
    """Parse `text` as a boolean, number or date, or return it unchanged."""
    if text.lower() in BOOLEAN_CATEGORIES:
        return text.lower() == "true"
    number = try_parse_number(text)
    if isinstance(number, str):
        timestamp = parse_iso_datetime(text)
        return to_scalar(timestamp or text)
    is_nan = number != number
    return text if is_nan else number  # "nan" is a category, not a missing value


def build_category_aliases(column: Column) -> dict[str, str]:
    """Map each canonical text to the category that has the same value, such as "7" to "07".

    A canonical text that several categories share maps to itself.
    """
    matches: dict[str, list[str]] = defaultdict(list)
    for category in column.categories:
        value = _parse_category(category)
        if not isinstance(value, str):
            matches[str(format_category(value))].append(category)
    for canonical, synonym in _BOOLEAN_SYNONYMS:
        if canonical not in matches and synonym in matches:
            matches[canonical] = matches[synonym]
    return {
        canonical: categories[0] if len(categories) == 1 else canonical
        for canonical, categories in matches.items()
    }


def match_categories(column: Column, values: list[ScalarValue]) -> list[str | None]:
    """Return the category for each of `values`; an unmatched value keeps its canonical text.

    A string must equal a category exactly, unless the categories were numbers or dates in
    training. A value of any other type matches the category that parses to it.
    """
    if column.has_numeric_categories or column.timezone_kind:
        values = [_parse_category(value) if isinstance(value, str) else value for value in values]
    categories = [format_category(value) for value in values]
    unmatched_indices = [
        index
        for index, value in enumerate(values)
        if not isinstance(value, str | None) and categories[index] not in column.category_codes
    ]
    if unmatched_indices:
        aliases = build_category_aliases(column)
        for index in unmatched_indices:
            categories[index] = aliases.get(str(categories[index]), categories[index])
    return categories


def infer_category_types(column: Column) -> tuple[str, ...]:
    """Return those of "date" and "number" that any category parses as. Booleans are numbers."""
    values = map(_parse_category, column.categories)
    return tuple(sorted({_classify_value(value) for value in values if not isinstance(value, str)}))


def _classify_value(value: ScalarValue) -> str:
    return "date" if isinstance(value, np.datetime64) else "number"


def infer_timezone_kinds(values: Iterable[ScalarValue]) -> set[TimezoneKind]:
    """Return the time zone kinds of the ISO 8601 strings among `values`."""
    timestamps = (parse_iso_datetime(value) for value in values if isinstance(value, str))
    return {classify_datetime(timestamp) for timestamp in timestamps if timestamp}


def infer_category_timezone_kind(column: Column) -> TimezoneKind | None:
    """Return the recorded time zone kind, or else the one that all ISO 8601 categories share."""
    if column.timezone_kind:
        return column.timezone_kind
    timezone_kinds = infer_timezone_kinds(column.categories)
    return timezone_kinds.pop() if len(timezone_kinds) == 1 else None


def check_category_type(column: Column, example: ScalarValue) -> None:
    """Raise `InputError` if no category of `column` parses to the type of `example`.

    Call this for input that contains neither a string nor a known category.
    """
    if not column.categories or _classify_value(example) in infer_category_types(column):
        return
    if isinstance(example, np.datetime64):
        type_name = "dates"
    elif isinstance(example, bool):
        type_name = "booleans"
    else:
        type_name = "numbers"
    raise InputError(
        f"It holds {type_name} such as {format_category(example)}, but the tree was fitted on "
        f"categories such as {column.categories[0]!r}. Give it the type that it had in training."
    )
