"""Inference of a column's kind, and conversion of its cells to that kind."""

import shlex
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vartree.data.column_values import read_column_values
from vartree.data.pandas_periods import convert_to_timestamps
from vartree.data.parsing import date_parsing, number_parsing, percentages
from vartree.data.parsing.arrow_helpers import count_true, find_first_true, is_majority, match_regex
from vartree.data.parsing.category_parsing import drop_missing_levels, parse_categories
from vartree.data.parsing.compact_dates import are_compact_dates
from vartree.data.parsing.date_text import parse_date_candidates, parse_timedelta
from vartree.data.parsing.format_inference import FormatResolver
from vartree.data.parsing.missing_values import (
    MISSING_TOKENS,
    nullify_missing_datetimes,
    nullify_missing_numbers,
    nullify_missing_text,
)
from vartree.data.parsing.name_matching import quote_truncated
from vartree.data.parsing.raw_table import is_datetime_type, is_text, to_plain_text
from vartree.data.schema import ColumnKind, DateOrder
from vartree.data.timezones import format_utc_offset

# More distinct invalid values than this are unlikely to be missing-value codes.
MAX_SUGGESTED_NA_CODES = 5

_NON_CATEGORY_WORDS = MISSING_TOKENS | {"true", "false", "inf", "infinity"}
_MICROSECONDS_PER_DAY = 86_400_000_000
_TIME_LIKE_PATTERN = r"(?i)^-?(?:\d+ days?,? ?\+?)?\d+:\d\d"
_WHOLE_DAYS_PATTERN = r"^-?\d+ days?$"
_TWO_PART_TIME_PATTERN = r"^-?\d+:\d\d$"
_EXAMPLE_CELLS = {"number": "12.5", "time": "14:30", "date": "2024-03-31", "boolean": "true"}

FailureCause = Literal[
    "invalid_value", "decimal_mark", "date_order", "timezone", "duration_format", "percent"
]
"""Every cause but "invalid_value" names a part of the format that is ambiguous or inconsistent."""


class ParseFailure(NamedTuple):
    cause: FailureCause
    row: int
    message: str


class ParsedColumn(NamedTuple):
    values: pa.ChunkedArray
    failure: ParseFailure | None = None
    """Why the column is unusable. It is not raised at once, since a totals row may be the cause."""
    is_plain_numeric: bool = False
    """The cells were unformatted numbers, as a program writes them."""
    has_mixed_offsets: bool = False
    """The values are timestamps with several UTC offsets, stored as ISO 8601 text."""


class ColumnParser(NamedTuple):
    """Parses one column of one batch.

    The `_parse_` methods that may return None do so if the cells are not of their kind.
    """

    name: str
    format_resolver: FormatResolver
    locate_row: Callable[[int], str]
    kind: ColumnKind | None
    """The required kind, or None to infer the kind from the majority of the cells."""
    allows_times: bool = True
    """Whether a numeric column may contain times of day or durations."""
    is_partition: bool = False
    """Whether the cells are one partition of a column whose kind is yet to be inferred."""

    def parse_cells(self, cells: pa.ChunkedArray) -> ParsedColumn:
        parsed = self._parse_text(cells) if is_text(cells) else self._parse_typed_cells(cells)
        if not number_parsing.is_numeric(parsed.values):
            return parsed
        is_unformatted = parsed.is_plain_numeric or not is_text(cells)
        if is_unformatted and (dates := self._parse_compact_dates(parsed.values)):
            return dates
        failure = self._find_percent_mismatch(to_plain_text(cells), parsed)
        return parsed._replace(failure=failure) if failure else parsed

    @property
    def _missing_codes(self) -> tuple[str, ...]:
        return self.format_resolver.get_missing_codes(self.name)

    def _parse_text(self, cells: pa.ChunkedArray) -> ParsedColumn:
        missing_codes = self._missing_codes
        if self.kind == "category":
            return ParsedColumn(parse_categories(cells, missing_codes))
        if self.kind is None and not missing_codes and _is_short_word_column(cells):
            return ParsedColumn(parse_categories(cells, missing_codes))
        if self.kind in (None, "number") and (parsed := self._parse_plain_numbers(cells)):
            return parsed
        text = nullify_missing_text(cells, missing_codes)
        if self.kind is None and text.null_count == len(text):
            # Several distinct missing-value tokens and nothing else are taken for categories.
            categories = parse_categories(cells, missing_codes)
            has_several_categories = len(categories.unique().drop_null()) > 1
            return ParsedColumn(categories if has_several_categories else text.cast(pa.float64()))
        parsers = {
            "number": self._parse_numbers,
            "date": self._parse_dates,
            "boolean": self._parse_booleans,
        }
        for kind, parse_kind in parsers.items():
            if self.kind in (None, kind) and (parsed := parse_kind(text)):
                return parsed
        return ParsedColumn(parse_categories(cells, missing_codes))

    def _parse_typed_cells(self, cells: pa.ChunkedArray) -> ParsedColumn:
        """Parse a column that the file stores with a type other than plain text."""
        if pa.types.is_dictionary(cells.type) and cells.type.ordered:
            return ParsedColumn(drop_missing_levels(cells, self._missing_codes))
        if is_text(text := to_plain_text(cells)):
            return self._replace(kind=self.kind or "category")._parse_text(text)
        if frequency := self.format_resolver.get_period_frequency(self.name):
            cells = cells.cast(pa.int64())
            if self.kind in (None, "date"):  # A model of another kind was trained on the ordinals.
                cells = convert_to_timestamps(cells, frequency)
        if is_datetime_type(cells.type):
            cells = self._nullify_missing_datetimes(cells)
        if number_parsing.is_numeric(cells):
            cells = nullify_missing_numbers(cells, self._missing_codes)
        return ParsedColumn(cells)

    def _parse_plain_numbers(self, text: pa.ChunkedArray) -> ParsedColumn | None:
        values = number_parsing.parse_plain_numbers(text)
        if values is None:
            return None
        if values.type == pa.int64():
            if self.kind is None and number_parsing.is_code_column(text):
                return None
        elif self.format_resolver.resolve_decimal_mark(self.name, text, is_plain=True) != "point":
            return None
        values = nullify_missing_numbers(values, self._missing_codes)
        return ParsedColumn(values, is_plain_numeric=True)

    def _parse_numbers(self, text: pa.ChunkedArray) -> ParsedColumn | None:
        if self.allows_times and (parsed := self._parse_times(text)):
            return parsed
        if unit := self.format_resolver.resolve_unit(self.name, text):
            text = nullify_missing_text(number_parsing.strip_unit(text, unit), self._missing_codes)
        if parsed := self._parse_plain_numbers(text):
            return parsed
        if self.kind is None and not unit and not _is_number_column(text):
            return None
        has_commas = count_true(pc.match_substring(text, ",")) > 0
        mark = self.format_resolver.resolve_decimal_mark(self.name, text, is_plain=not has_commas)
        values = number_parsing.parse_numbers(text, mark or "point")
        failure = self._find_invalid_cell(text, values, "number")
        if mark is None:
            failure = self._find_ambiguous_number(text) or failure
        return ParsedColumn(nullify_missing_numbers(values, self._missing_codes), failure)

    def _find_ambiguous_number(self, text: pa.ChunkedArray) -> ParseFailure | None:
        return self._report_first_cell(
            "decimal_mark",
            text,
            number_parsing.find_ambiguous_numbers(text),
            "and nothing in the file shows whether that mark is for decimals or thousands. "
            "Give --decimal point or --decimal comma.",
        )

    def _find_percent_mismatch(
        self, cells: pa.ChunkedArray, parsed: ParsedColumn
    ) -> ParseFailure | None:
        """Report the first cell that is written 5 in a column of percentages, or the reverse."""
        resolver = self.format_resolver
        infer_percent = partial(self._infer_percent, cells, parsed)
        is_percent = resolver.resolve_percent(self.name, infer_percent)
        if is_percent is None or not is_text(cells):
            return None
        if is_percent and resolver.has_typed_cells:  # Bare numbers in such a file are fractions.
            return None
        if not is_percent and not _has_percentages(cells, parsed):
            return None
        text = nullify_missing_text(cells, self._missing_codes)
        if is_percent:
            is_mismatch = percentages.find_bare_numbers(text)
        else:
            is_mismatch = percentages.find_percentages(text)
        if not parsed.failure:  # A null value then comes from a missing-value code such as -200.0.
            is_mismatch = pc.and_(is_mismatch, parsed.values.is_valid())
        subject = "its training values" if resolver.has_model else "its other values"
        hint = percentages.PERCENT_MISMATCH_HINTS[is_percent]
        return self._report_first_cell("percent", text, is_mismatch, f"but {subject} {hint}.")

    def _infer_percent(self, cells: pa.ChunkedArray, parsed: ParsedColumn) -> bool | None:
        has_percentages = _has_percentages(cells, parsed)
        if not is_text(cells) or self.format_resolver.has_typed_cells:
            head = parsed.values[: percentages.SAMPLE_SIZE].cast(pa.float64(), safe=False)
            values = read_column_values(head.drop_null()).values
            return has_percentages or percentages.infer_percent_from_values(values)
        if not has_percentages:
            return False if percentages.has_nonzero(parsed.values) else None
        return percentages.infer_percent_from_text(nullify_missing_text(cells, self._missing_codes))

    def _parse_times(self, text: pa.ChunkedArray) -> ParsedColumn | None:
        """Parse the cells as times of day if all could be, and otherwise as durations."""
        pattern = _TIME_LIKE_PATTERN
        if self.format_resolver.is_unitless(self.name):  # Otherwise "days" in "5 days" is a unit.
            pattern += f"|{_WHOLE_DAYS_PATTERN}"
        if not is_majority(match_regex(text, pattern), text):
            return None
        distinct_cells = text.unique().drop_null()
        distinct_values = pa.array(
            map(parse_timedelta, distinct_cells.to_pylist()), pa.duration("us")
        )
        values = pc.take(distinct_values, pc.index_in(text, distinct_cells))
        if not is_majority(values.is_valid(), text):
            return None
        failure = self._find_invalid_cell(text, values, "time")
        if count_true(match_regex(text, _TWO_PART_TIME_PATTERN)):
            self.format_resolver.hours_minutes_columns.add(self.name)
        if _are_times_of_day(distinct_cells, distinct_values):
            return ParsedColumn(values.cast(pa.int64()).cast(pa.time64("us")), failure)
        return ParsedColumn(values, failure or self._find_ambiguous_duration(text))

    def _find_ambiguous_duration(self, text: pa.ChunkedArray) -> ParseFailure | None:
        """Report the first two-part duration in a column that also has three-part durations."""
        colon_counts = pc.count_substring(text, ":")
        if not count_true(pc.equal(colon_counts, 2)):
            return None
        return self._report_first_cell(
            "duration_format",
            text,
            pc.equal(colon_counts, 1),
            "which among the others could be hours and minutes, or minutes and seconds. "
            "Write every duration like 0:59:10.",
        )

    def _parse_compact_dates(self, values: pa.ChunkedArray) -> ParsedColumn | None:
        if self.kind is None and self.format_resolver.can_infer_kind(self.name):
            if not are_compact_dates(values, self.name, self.is_partition):
                return None
            self.format_resolver.compact_date_columns.add(self.name)
        elif self.kind != "date":
            return None
        text = nullify_missing_text(values.cast(pa.string()), ())
        return self._replace(kind="date")._parse_dates(text)

    def _parse_dates(self, text: pa.ChunkedArray) -> ParsedColumn | None:
        if (values := date_parsing.parse_iso_dates(text)) is not None:
            values = self._nullify_missing_datetimes(values)
            if values.type.tz is None:
                return ParsedColumn(values)
            return self._attach_timezone(text, values, failure=None)
        if self.kind is None and not date_parsing.may_be_date_column(text):
            return None
        return self._parse_non_iso_dates(text)

    def _parse_non_iso_dates(self, text: pa.ChunkedArray) -> ParsedColumn | None:
        distinct_cells = text.unique().drop_null()
        indices = pc.index_in(text, distinct_cells)
        window_start = self.format_resolver.resolve_window_start(self.name)
        readings = [
            parse_date_candidates(cell, window_start) for cell in distinct_cells.to_pylist()
        ]
        is_valid = pc.take(pa.array(map(any, readings), pa.bool_()), indices)
        if self.kind is None and not pc.all(is_valid).as_py():
            is_unambiguous = match_regex(text, date_parsing.UNAMBIGUOUS_DATE_PATTERN)
            if not is_majority(pc.and_(is_valid, is_unambiguous), text):
                return None

        depends_on_order = [day_first != month_first for day_first, month_first in readings]
        requires_order = any(depends_on_order)
        date_order = self.format_resolver.resolve_date_order(self.name) if requires_order else None
        distinct_values = [reading.select_by_order(date_order) for reading in readings]
        values = pc.take(pa.array(distinct_values, pa.timestamp("us")), indices)
        if requires_order and date_order is None:
            failure = self._report_first_cell(
                "date_order",
                text,
                pc.take(pa.array(depends_on_order), indices),
                "and nothing in the column shows whether the day or the month comes first. "
                "Give --date-order day-first or --date-order month-first.",
            )
            return ParsedColumn(values, failure)
        failure = self._find_invalid_cell(text, values, "date", date_order)
        return self._attach_timezone(text, self._nullify_missing_datetimes(values), failure)

    def _nullify_missing_datetimes(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        missing_datetimes = self.format_resolver.get_missing_datetimes(self.name)
        return nullify_missing_datetimes(values, missing_datetimes)

    def _attach_timezone(
        self, text: pa.ChunkedArray, values: pa.ChunkedArray, failure: ParseFailure | None
    ) -> ParsedColumn:
        """Record the UTC offsets of `text` in the type of `values`, which are already in UTC."""
        if not count_true(date_parsing.find_zoned_cells(text)):
            return ParsedColumn(values, failure)
        offsets = date_parsing.parse_utc_offsets(text)
        distinct_offsets = offsets.unique().drop_null().to_pylist()
        if distinct_offsets == [0]:
            return ParsedColumn(values.cast(pa.timestamp("us", "UTC")), failure)
        failure = failure or self._report_first_cell(
            "timezone",
            text,
            pc.and_(values.is_valid(), offsets.is_null()),
            "which has no time zone, though other cells have one. Give all or none a zone.",
        )
        if len(distinct_offsets) > 1:
            iso_text = date_parsing.format_with_offsets(values, offsets.fill_null(0))
            return ParsedColumn(iso_text, failure, has_mixed_offsets=True)
        timezone = format_utc_offset(distinct_offsets[0])
        return ParsedColumn(values.cast(pa.timestamp("us", timezone)), failure)

    def _parse_booleans(self, text: pa.ChunkedArray) -> ParsedColumn | None:
        tokens = ["false", "true"]  # The tokens at odd indices mean true.
        if self.kind is not None:
            tokens += ["0", "1", "0.0", "1.0"]
        token_indices = pc.index_in(pc.utf8_lower(text), pa.array(tokens, text.type))
        values = pc.bit_wise_and(token_indices, 1).cast(pa.bool_())
        failure = self._find_invalid_cell(text, values, "boolean")
        return None if failure and self.kind is None else ParsedColumn(values, failure)

    def _find_invalid_cell(
        self,
        text: pa.ChunkedArray,
        values: pa.ChunkedArray,
        type_name: str,
        date_order: DateOrder | None = None,
    ) -> ParseFailure | None:
        """Report the first cell that is not null in `text` but is null in the parsed `values`."""
        is_invalid = pc.and_(text.is_valid(), values.is_null())
        row = find_first_true(is_invalid)
        if row is None:
            return None
        verb = "holds" if self.kind is None else "must hold"
        expected = f"{date_order} {type_name}s" if date_order else f"{type_name}s"
        actual = f"{self.locate_row(row)} has {quote_truncated(text[row].as_py())}"
        if (invalid_count := count_true(is_invalid)) > 1:
            actual += f" (one of {invalid_count:,} such cells)"
        advice = _suggest_correction(text, values, is_invalid, type_name)
        message = f"Column {quote_truncated(self.name)} {verb} {expected}, but {actual}. {advice}."
        if self.kind is None:
            message += " To read the column as categories, name it with --categorical-features."
        return ParseFailure("invalid_value", row, message)

    def _report_first_cell(
        self, cause: FailureCause, text: pa.ChunkedArray, mask: pa.ChunkedArray, explanation: str
    ) -> ParseFailure | None:
        """Return a failure for the first cell that `mask` selects, or None if it selects none."""
        row = find_first_true(mask)
        if row is None:
            return None
        message = (
            f"Column {quote_truncated(self.name)} has {quote_truncated(text[row].as_py())} "
            f"in {self.locate_row(row)}, {explanation}"
        )
        return ParseFailure(cause, row, message)


def _suggest_correction(
    text: pa.ChunkedArray, values: pa.ChunkedArray, is_invalid: pa.ChunkedArray, type_name: str
) -> str:
    example = _EXAMPLE_CELLS[type_name]
    if values.null_count < len(values):
        example = quote_truncated(text.filter(values.is_valid())[0].as_py())
    if is_majority(is_invalid, text):  # Treating these cells as missing would leave few values.
        return (
            f"Most of its cells are not {type_name}s. "
            f"Write them like {example}, or use another column"
        )
    advice = f"Write it like {example}"
    invalid_cells = text.filter(is_invalid).unique().to_pylist()
    if len(invalid_cells) <= MAX_SUGGESTED_NA_CODES and max(map(len, invalid_cells)) < 100:
        flags = " ".join(f"--na {shlex.quote(cell)}" for cell in invalid_cells)
        advice += f", or give {flags} if that stands for a missing value"
    return advice


def _is_short_word_column(cells: pa.ChunkedArray) -> bool:
    """Return whether there are at most 100 cells, most of which can only be categories.

    This is a fast path for the many short columns of a wide table.
    """
    if len(cells) > 100:
        return False
    words = (cell.lower() for cell in cells.to_pylist() if cell and cell.isalpha())
    return 2 * sum(word not in _NON_CATEGORY_WORDS for word in words) > len(cells)


def _is_number_column(text: pa.ChunkedArray) -> bool:
    is_mostly_numbers = is_majority(number_parsing.match_any_number_format(text), text)
    return is_mostly_numbers and not number_parsing.is_code_column(text)


def _has_percentages(cells: pa.ChunkedArray, parsed: ParsedColumn) -> bool:
    return is_text(cells) and not parsed.is_plain_numeric and percentages.has_percent_sign(cells)


def _are_times_of_day(cells: pa.Array, durations: pa.Array) -> bool:
    """Return whether all `durations` are within one day and none of their `cells` counts days."""
    minimum, maximum = pc.min_max(durations.cast(pa.int64())).as_py().values()
    if minimum < 0 or maximum >= _MICROSECONDS_PER_DAY:
        return False
    return not count_true(pc.match_substring(cells, "d", ignore_case=True))
