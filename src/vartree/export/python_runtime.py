"""The functions with which exported Python reads a row. Their source is copied into the export.

They convert one value, with only the standard library, as `vartree.data` converts a column. They
must run on Python 3.11, and may use only the imports and functions that `python.py` emits.
"""

import contextlib
import datetime as dt
import decimal
import numbers
import zoneinfo
from collections.abc import Callable
from typing import Any

from vartree.data.parsing.date_text import parse_date_candidates


def read_feature(
    row: dict[str, Any],
    name: str,
    convert: Callable[..., Any],
    missing_values: tuple[Any, ...] = (),
    parse: Callable[[str], Any] | None = None,
    extract_part: Callable[[Any], str | int] | None = None,
    parses_numbers: bool = False,
    **convert_options: Any,
) -> Any:
    """Return row[name] as the tree compares it; None if it is null or in `missing_values`.

    `parse` is applied to text, and with `parses_numbers` also to a number such as 20241231.
    `extract_part` returns a calendar part of a date.
    """
    if name not in row:
        raise ValueError(f"The row lacks the column {name!r}. Give None for a missing value.")
    try:
        value = to_builtin(row[name])
        if value is None or (missing_values and to_canonical_text(value) in missing_values):
            return None
        if parses_numbers and isinstance(value, int | float):
            value = to_canonical_text(value)
        if parse and isinstance(value, str) and (value := parse(value)) is None:
            return None
        if (converted := convert(value, **convert_options)) in missing_values:
            return None
        return extract_part(value) if extract_part else converted
    except (ValueError, OverflowError) as error:
        raise ValueError(f"Column {name!r}: {error}") from None


def to_builtin(value: Any) -> Any:
    """Convert a scalar of any library to None, bool, int, float, str or datetime."""
    if type(value).__name__ in ("NoneType", "NAType", "MaskedConstant") or value != value:
        return None
    if type(value).__module__ == "numpy":
        kind = value.dtype.kind
        value = (value.astype(f"{kind}8[us]") if kind in "mM" else value).item()
    if isinstance(value, numbers.Integral):
        return value if isinstance(value, bool) else int(value)
    if isinstance(value, numbers.Real | decimal.Decimal):
        return float(value)
    if isinstance(value, dt.datetime):
        zone = None if (offset := value.utcoffset()) is None else dt.timezone(offset)
        return dt.datetime.combine(value.date(), value.time(), zone)
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    if isinstance(value, dt.timedelta):
        return value.total_seconds()
    if isinstance(value, dt.time):
        return (dt.datetime.combine(dt.date.min, value, None) - dt.datetime.min).total_seconds()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def to_canonical_text(value: Any) -> str:
    """Return the same text for equal values of different types: 3 and 3.0 both give "3"."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dt.datetime):
        naive_utc = value.replace(tzinfo=None) - (value.utcoffset() or dt.timedelta())
        return naive_utc.isoformat().removesuffix("T00:00:00")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def convert_number(value: Any) -> float:
    if not isinstance(value, int | float):
        raise ValueError(f"Expected a number, but found {value!r}.")
    return float(value)


def convert_date(value: Any, timezone_kind: str | None = None) -> float:
    """Return microseconds since 1970. `timezone_kind` is that of the training values."""
    if not isinstance(value, dt.datetime):
        raise ValueError(f"Expected a date such as 2024-12-31, but found {value!r}.")
    if timezone_kind == "naive" and value.utcoffset():
        raise ValueError(f"The times in training had no zone, unlike {value}.")
    if timezone_kind == "zoned" and not value.tzinfo:
        raise ValueError(f"The times in training had a zone, unlike {value}.")
    value = value.replace(tzinfo=value.tzinfo or dt.UTC)
    return float((value - dt.datetime(1970, 1, 1, tzinfo=dt.UTC)) / dt.datetime.resolution)


def convert_boolean(value: Any) -> bool:
    text = to_canonical_text(value).lower()
    if text not in ("true", "1", "false", "0"):
        raise ValueError(f"Expected true or false, but found {value!r}.")
    return text in ("true", "1")


def convert_category(
    value: Any,
    value_types: tuple[str, ...] = (),
    aliases: dict[str, str] | None = None,
    timezone_kind: str | None = None,
) -> str:
    """Return the category for text, or for a value of one of the `value_types`.

    `aliases` maps the canonical text of such a value to its category, as from "7" to "07".
    """
    if isinstance(value, str):
        return value
    if ("date" if isinstance(value, dt.datetime) else "number") not in value_types:
        raise ValueError(f"Expected a category like those in training, but found {value!r}.")
    if isinstance(value, dt.datetime):
        convert_date(value, timezone_kind)  # raises if the time zone does not match
    text = to_canonical_text(value)
    return (aliases or {}).get(text, text)


def convert_coded_category(value: Any, value_types: tuple[str, ...] = (), **options: Any) -> str:
    """Return the category in a column of numbers or dates. Text is parsed as one of those first."""
    if isinstance(value, str):
        value_types = ("date", "number")
        if value.lower() in ("true", "false"):
            value = value.lower() == "true"
        parsers: tuple[Callable[[str], Any], ...] = (int, float, dt.datetime.fromisoformat)
        for parse in parsers:
            with contextlib.suppress(ValueError):
                value = parse(value) if isinstance(value, str) else value
    return convert_category(value, value_types, **options)


def make_text_parser(
    parse_cell: Callable[[str], Any], missing_tokens: tuple[str, ...], unit: str = ""
) -> Callable[[str], Any]:
    """Wrap `parse_cell` to strip `unit`, return None for `missing_tokens`, and raise on failure."""

    def parse_text(text: str) -> Any:
        text = text.strip().removesuffix(unit).strip()
        if text.lower() in missing_tokens:
            return None
        if (value := parse_cell(text)) is None:
            raise ValueError(f"Expected text like that in training, but found {text!r}.")
        return to_builtin(value)

    return parse_text


def parse_date(cell: str, window_start: int, date_order: str | None) -> dt.datetime | None:
    """Parse a date. Without a `date_order`, return None if the order of its fields is ambiguous."""
    candidates = parse_date_candidates(cell, window_start)
    if not any(candidates):
        return dt.datetime.fromisoformat(cell)
    if date_order is None and not all(candidates):
        return candidates.day_first or candidates.month_first
    return candidates.select_by_order(date_order)


def parse_number(cell: str, has_decimal_comma: bool) -> float:
    """Parse a number that may have thousands separators."""
    digits = cell.replace("." if has_decimal_comma else ",", "")
    return float("".join(digits.split()).replace(",", ".").replace("−", "-").replace("'", ""))


def parse_percentage(cell: str, has_decimal_comma: bool) -> float:
    """Parse 5% as 0.05, and (5%) as -0.05. Only zero may omit the percent sign."""
    text = "-" + cell[1:-1] if cell[0] + cell[-1] == "()" else cell
    value = parse_number(text.removesuffix("%"), has_decimal_comma)
    if value and not text.endswith("%"):
        raise ValueError(f"Expected a percentage such as 12.5%, as in training, but got {cell!r}.")
    return float(decimal.Decimal(repr(value)).scaleb(-2))  # value / 100 can be one ulp off


def make_date_part_extractor(
    part: str, categories: tuple[str, ...], zone: str | int | None
) -> Callable[[Any], str | int]:
    """Return a function from a datetime to one of `categories`, or to seconds since midnight.

    `zone` is a time zone name, a UTC offset in seconds, or None to keep each value's own offset.
    """

    def extract_part(value: dt.datetime) -> str | int:
        if value.tzinfo and isinstance(zone, int):
            value = value.astimezone(dt.timezone(dt.timedelta(seconds=zone)))
        elif value.tzinfo and isinstance(zone, str):
            value = value.astimezone(zoneinfo.ZoneInfo(zone))
        if part == "time":
            return (value.hour * 60 + value.minute) * 60 + value.second
        indices = {"weekday": value.weekday(), "month": value.month - 1, "day": value.day - 1}
        return categories[indices.get(part, value.hour)]

    return extract_part


def clip_input(value: float | None, low: float, high: float, fill_value: float) -> float:
    """Clip a formula's input to `low` and `high`, or return `fill_value` if it is missing."""
    return fill_value if value is None else min(max(value, low), high)
