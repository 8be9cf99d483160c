"""Inference of each column's decimal mark, unit, date order and century, once per file."""

import datetime as dt
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

import pyarrow as pa

from vartree.data.pandas_periods import get_frequency
from vartree.data.parsing import date_parsing, number_parsing
from vartree.data.parsing.arrow_helpers import count_true, is_majority
from vartree.data.parsing.date_text import DEFAULT_WINDOW_START, parse_date_candidates
from vartree.data.parsing.missing_values import nullify_missing_text
from vartree.data.parsing.raw_table import RawBatch, RawTable, is_text
from vartree.data.parsing.read_options import ReadOptions
from vartree.data.schema import DateOrder, DecimalMark, ParseFormat


class FormatResolver:
    """Resolves the parse format of each column of a table on demand.

    It scans `iter_batches` only when a cell is ambiguous, and it never revises a decision.
    `trained_formats` holds the formats that a model recorded, by the table's column names.
    """

    def __init__(
        self,
        raw_table: RawTable,
        iter_batches: Callable[[], Iterable[RawBatch]],
        options: ReadOptions,
        trained_formats: Mapping[str, ParseFormat],
    ) -> None:
        self._raw_table = raw_table
        self._iter_batches = iter_batches
        self._options = options
        self._trained_formats = trained_formats
        self.decimal_marks: dict[str, DecimalMark] = {}
        self.date_orders: dict[str, DateOrder] = {}
        self.units = {name: trained.unit for name, trained in trained_formats.items()}
        self.window_starts: dict[str, int | None] = {}
        """Has an entry for each column with dates that are not in ISO 8601 format."""
        self.compact_date_columns: set[str] = set()
        """The columns whose numbers were inferred to be dates."""
        self.hours_minutes_columns: set[str] = set()
        """The columns with two-part times such as 59:10, which are read as hours and minutes."""
        self._percent_flags = {
            name: trained.is_percent for name, trained in trained_formats.items()
        }

    @classmethod
    def from_column(
        cls, text: pa.ChunkedArray, trained_format: ParseFormat | None
    ) -> FormatResolver:
        """Return a resolver for one in-memory column, whose name is the empty string."""
        raw_table = RawTable.from_cells(pa.table({"": text}))
        trained_formats = {"": trained_format} if trained_format else {}
        return cls(raw_table, raw_table.iter_batches, ReadOptions(), trained_formats)

    @property
    def has_typed_cells(self) -> bool:
        return self._raw_table.has_typed_cells

    @property
    def has_model(self) -> bool:
        return bool(self._trained_formats)

    def adopt_parse_formats(self, parse_formats: Mapping[str, ParseFormat]) -> None:
        """Adopt the units, percent flags and centuries that were inferred from several files."""
        for name, parse_format in parse_formats.items():
            self.units[name] = parse_format.unit
            self._percent_flags.setdefault(name, parse_format.is_percent)
            if not parse_format.is_iso:
                self.window_starts[name] = parse_format.window_start

    def get_parse_format(self, name: str) -> ParseFormat:
        """Return the format as resolved so far, without its `decimal` and `na` fields."""
        return ParseFormat(
            date_order=self.date_orders.get(name),
            unit=self.units.get(name),
            is_iso=name not in self.window_starts,
            window_start=self.window_starts.get(name),
            is_compact=name in self.compact_date_columns,
            is_percent=self._percent_flags.get(name),
            is_hours_minutes=name in self.hours_minutes_columns,
        )

    def can_infer_kind(self, name: str) -> bool:
        """Return False if a model or the file's schema determines the kind of a numeric column."""
        return not self.has_model and not self._raw_table.has_declared_type(name)

    def is_unitless(self, name: str) -> bool:
        """Return whether the column is already known to have no unit."""
        return name in self.units and self.units[name] is None

    def get_period_frequency(self, name: str) -> str | None:
        return get_frequency(self._schema.field(name)) if self._raw_table.has_schema else None

    def get_missing_codes(self, name: str) -> tuple[str, ...]:
        return self._options.na + self._get_trained_format(name).na

    def get_missing_datetimes(self, name: str) -> list[dt.datetime]:
        """Return the missing-value codes that are dates, such as 9999-12-31."""
        date_order = self.date_orders.get(name, self._options.date_order)
        datetimes = []
        for code in self.get_missing_codes(name):
            readings = parse_date_candidates(code)
            if all(readings):
                value = readings.select_by_order(date_order)
            else:
                value = readings.day_first or readings.month_first
            if value:
                datetimes.append(value)
        return datetimes

    def resolve_percent(self, name: str, infer_percent: Callable[[], bool | None]) -> bool | None:
        """Return `ParseFormat.is_percent`. It is not inferred from new rows for a model that did
        not record it."""
        if name not in self._percent_flags and not self.has_model:
            self._percent_flags[name] = infer_percent()
        return self._percent_flags.get(name)

    def resolve_decimal_mark(
        self, name: str, text: pa.ChunkedArray, is_plain: bool
    ) -> DecimalMark | None:
        """Return the decimal mark, or None if no cell depends on it or nothing determines it.

        `is_plain` means that no cell of `text` has a comma.
        """
        if name not in self.decimal_marks and (
            mark := self._infer_decimal_mark(name, text, is_plain)
        ):
            self.decimal_marks[name] = mark
        return self.decimal_marks.get(name)

    def resolve_table_decimal_mark(self) -> DecimalMark:
        """Return the decimal mark for numbers that are added to the table.

        It is that of the columns parsed so far. If they show none and semicolons separate the
        cells, it is that of the other columns, and by default a comma.
        """
        raw_table = self._raw_table
        if raw_table.has_schema or raw_table.has_typed_cells:
            return "point"
        marks = set(self.decimal_marks.values())
        if not marks and raw_table.uses_semicolons:
            marks = set(self._marks_by_column.values()) or {self._options.decimal or "comma"}
        return "comma" if marks == {"comma"} else "point"

    def resolve_date_order(self, name: str) -> DateOrder | None:
        if name not in self.date_orders and (date_order := self._infer_date_order(name)):
            self.date_orders[name] = date_order
        return self.date_orders.get(name)

    def resolve_unit(self, name: str, text: pa.ChunkedArray) -> str | None:
        if name not in self.units:
            self.units[name] = number_parsing.infer_common_unit(text)
        return self.units[name]

    def resolve_window_start(self, name: str) -> int:
        """Return the first year of the 100-year window for two-digit years."""
        if name not in self.window_starts:
            trained_start = self._get_trained_format(name).window_start
            self.window_starts[name] = trained_start or self._infer_window_start(name)
        return self.window_starts[name] or DEFAULT_WINDOW_START

    def _infer_window_start(self, name: str) -> int | None:
        years: set[int] = set()
        for batch in self._iter_batches():
            years.update(date_parsing.find_two_digit_years(self._read_text(batch, name)))
        # A model without a window was trained on POSIX centuries or on four-digit years.
        if name in self._trained_formats and min(years, default=0) >= 2000:
            return None
        return date_parsing.infer_window_start(years)

    def _infer_date_order(self, name: str) -> DateOrder | None:
        if self._options.date_order:
            return self._options.date_order
        votes: Counter[DateOrder] = Counter()
        for batch in self._iter_batches():
            distinct_cells = self._read_text(batch, name).drop_null().unique().to_pylist()
            votes.update(date_parsing.count_date_order_votes(distinct_cells))
            if votes.total():
                break
        return _select_most_voted(votes) or self._get_trained_format(name).date_order

    def _infer_decimal_mark(
        self, name: str, text: pa.ChunkedArray, is_plain: bool
    ) -> DecimalMark | None:
        # No plain number is evidence for a decimal comma, so the first cells may suffice.
        if is_plain and number_parsing.has_unambiguous_point(text):
            return "point"
        if mark := _select_most_voted(number_parsing.count_decimal_mark_votes(text)):
            return mark
        if count_true(number_parsing.find_ambiguous_numbers(text)):
            return self._infer_mark_from_context(name, is_plain)
        return None

    def _infer_mark_from_context(self, name: str, is_plain: bool) -> DecimalMark | None:
        """Consult, in order, the other batches, the options, the other columns and the model."""
        if mark := self._marks_by_column.get(name) or self._options.decimal:
            return mark
        distinct_marks = set(self._marks_by_column.values())
        if len(distinct_marks) == 1:
            return distinct_marks.pop()
        if mark := self._get_trained_format(name).decimal:
            return mark
        return "point" if is_plain and not self._raw_table.uses_semicolons else None

    @cached_property
    def _marks_by_column(self) -> dict[str, DecimalMark]:
        """The decimal mark of each numeric column that has an unambiguous cell in any batch."""
        marks = dict(self.decimal_marks)
        for batch in self._iter_batches():
            for name in self._raw_table.names:
                if name in marks or not is_text(batch.cells[name]):
                    continue
                text = self._read_text(batch, name).drop_null()
                if not is_majority(number_parsing.match_any_number_format(text), text):
                    continue
                if mark := _select_most_voted(number_parsing.count_decimal_mark_votes(text)):
                    marks[name] = mark
        return marks

    @cached_property
    def _schema(self) -> pa.Schema:
        return next(iter(self._iter_batches())).cells.schema

    def _get_trained_format(self, name: str) -> ParseFormat:
        return self._trained_formats.get(name, ParseFormat())

    def _read_text(self, batch: RawBatch, name: str) -> pa.ChunkedArray:
        """Return a column of `batch` as trimmed text, with null for missing values."""
        cells = batch.cells[name]
        text = cells if is_text(cells) else cells.cast(pa.string())
        return nullify_missing_text(text, self.get_missing_codes(name))


def _select_most_voted[Choice](votes: Mapping[Choice, int]) -> Choice | None:
    """Return None if there are no votes. Cells that contradict the result fail to parse later."""
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None
