"""Reading a whole file into memory and parsing its columns, as for training."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import structs

from vartree.atomic import StrPath
from vartree.data.arrow_metadata import (
    CATEGORICAL_METADATA,
    find_index_columns,
    make_index_metadata,
)
from vartree.data.parsing.category_parsing import apply_level_order
from vartree.data.parsing.format_inference import FormatResolver
from vartree.data.parsing.name_matching import match_name, quote_truncated, require_name
from vartree.data.parsing.number_parsing import extract_unit
from vartree.data.parsing.raw_table import RawBatch, RawTable, is_datetime_type, is_text
from vartree.data.parsing.read_options import ReadOptions
from vartree.data.parsing.type_inference import ColumnParser, ParsedColumn
from vartree.data.parsing.typed_values import to_cell_text
from vartree.data.schema import ColumnKind, DateOrder, DecimalMark, ParseFormat
from vartree.errors import InputError
from vartree.io.format_detection import append_notice_to_errors, open_raw_table
from vartree.io.non_data_rows import (
    ReadNotice,
    apply_totals_option,
    describe_note_rows,
    drop_empty_rows,
)

ColumnSelector = Callable[[list[str]], Collection[str]] | None
"""Given a file's column names, returns those to parse. None selects all columns."""

MIN_PARALLEL_ROWS = 2000  # With fewer rows, parsing mostly holds the GIL, so threads do not help.


class ParsedTable(NamedTuple):
    table: pa.Table
    """Every column of the file. Those that were not selected are left unparsed."""
    parse_formats: dict[str, ParseFormat]
    """The format of each selected column."""
    locate_row: Callable[[int], str]
    """Maps a row index to a location such as "line 12" or "row 12"."""
    notices: list[ReadNotice]


class SharedSchema(NamedTuple):
    """The column kinds and formats that all files of a table are parsed with."""

    kinds: Mapping[str, ColumnKind] = {}
    decimal_marks: Mapping[str, DecimalMark] = {}
    date_orders: Mapping[str, DateOrder] = {}
    parse_formats: Mapping[str, ParseFormat] = {}
    trained_formats: Mapping[str, ParseFormat] = {}
    """The formats that a saved model recorded, by the model's column names."""


EMPTY_SCHEMA = SharedSchema()


def read_file(
    path: StrPath,
    options: ReadOptions,
    kinds: Mapping[str, ColumnKind] = MappingProxyType({}),
    select_columns: ColumnSelector = None,
    shared_schema: SharedSchema = EMPTY_SCHEMA,
) -> ParsedTable:
    """Parse the columns that `select_columns` returns, inferring each kind that `kinds` omits."""
    return parse_raw_table(
        *load_raw_table(path, options), options, kinds, select_columns, shared_schema
    )


def load_raw_table(path: StrPath, options: ReadOptions) -> tuple[RawTable, RawBatch]:
    """Load a file as one batch, without the columns that have neither a name nor a value."""
    with open_raw_table(path, options) as raw_table:
        tables, line_numbers = zip(*raw_table.iter_batches(), strict=True)
    batch = RawBatch(pa.concat_tables(tables), np.concatenate(line_numbers))
    names = raw_table.find_retained_columns([batch])
    batch = batch._replace(cells=batch.cells.select(names))
    return dataclasses.replace(raw_table, names=names), batch


def parse_raw_table(
    raw_table: RawTable,
    batch: RawBatch,
    options: ReadOptions,
    kinds: Mapping[str, ColumnKind],
    select_columns: ColumnSelector,
    shared_schema: SharedSchema,
) -> ParsedTable:
    """Parse the result of `load_raw_table`. The other parameters are those of `read_file`."""
    names = raw_table.names
    with append_notice_to_errors(raw_table.encoding_notice):
        categorical_names = {require_name(name, names) for name in options.categorical_names}
        explicit_kinds: dict[str, ColumnKind] = dict.fromkeys(categorical_names, "category")
        explicit_kinds |= {require_name(name, names): kind for name, kind in kinds.items()}
        selected_names = set(names if select_columns is None else select_columns(list(names)))
    # A type that this file declares takes precedence over what the other files contain.
    shared_kinds = {
        name: kind
        for name, kind in shared_schema.kinds.items()
        if not raw_table.has_declared_type(name)
    }
    declared_kinds: dict[str, ColumnKind] = dict.fromkeys(raw_table.string_columns, "category")
    known_kinds = shared_kinds | declared_kinds | explicit_kinds
    selected_kinds = {name: known_kinds.get(name) for name in names if name in selected_names}

    notices = [ReadNotice(text) for text in raw_table.notices]
    if raw_table.encoding_notice:
        notices.append(ReadNotice(raw_table.encoding_notice, is_warning=True))
    if not raw_table.has_schema:
        batch = drop_empty_rows(batch, notices)
    parsed, resolver = parse_columns(raw_table, batch, options, selected_kinds, shared_schema)
    revised_batch = apply_totals_option(raw_table, batch, parsed, options.totals, notices)
    if revised_batch is not None:
        batch = revised_batch
        parsed, resolver = parse_columns(raw_table, batch, options, selected_kinds, shared_schema)

    index_names = find_index_columns(names).union(raw_table.index_columns)
    index_names = index_names.difference(explicit_kinds)
    notices += _describe_mixed_units(parsed, exempt_names={*explicit_kinds, *declared_kinds})
    parsed = _resolve_failures(raw_table, batch, parsed, index_names, options)

    parse_formats = collect_parse_formats(raw_table, parsed, resolver, options)
    for name in shared_kinds:
        if name in parsed and name not in explicit_kinds:
            parse_formats[name] = shared_schema.parse_formats[name]
    locate_row = raw_table.make_row_locator(batch)
    columns = _assemble_columns(names, batch, parsed, options, locate_row)
    table = _build_table(columns, index_names, categorical_names)
    return ParsedTable(table, parse_formats, locate_row, notices)


def parse_columns(
    raw_table: RawTable,
    batch: RawBatch,
    options: ReadOptions,
    kinds: Mapping[str, ColumnKind | None],
    shared_schema: SharedSchema = EMPTY_SCHEMA,
) -> tuple[dict[str, ParsedColumn], FormatResolver]:
    """Parse each column in `kinds`, inferring its kind where that is None.

    Failures are returned in the columns, not raised. The resolver holds the inferred formats.
    """
    trained_formats = {
        match_name(name, kinds) or name: parse_format
        for name, parse_format in shared_schema.trained_formats.items()
    }
    resolver = FormatResolver(raw_table, lambda: [batch], options, trained_formats)
    resolver.decimal_marks.update(shared_schema.decimal_marks)
    resolver.date_orders.update(shared_schema.date_orders)
    resolver.adopt_parse_formats(shared_schema.parse_formats)
    locate_row = raw_table.make_row_locator(batch)

    def parse_column(name: str) -> ParsedColumn:
        parser = ColumnParser(name, resolver, locate_row, kinds[name])
        parsed = parser.parse_cells(batch.cells[name])
        holds_categories = is_text(parsed.values) or pa.types.is_dictionary(parsed.values.type)
        if kinds[name] != "category" or holds_categories:
            return parsed
        categories = [_format_typed_category(value) for value in parsed.values.to_pylist()]
        return ParsedColumn(pa.chunked_array([categories], pa.string()))

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        map_columns = pool.map if len(batch.line_numbers) > MIN_PARALLEL_ROWS else map
        return dict(zip(kinds, map_columns(parse_column, kinds), strict=True)), resolver


def _format_typed_category(value: object) -> str | None:
    """Format a typed value as the category that a CSV file would contain."""
    if isinstance(value, float):
        return None if np.isnan(value) else str(value).removesuffix(".0")
    return None if value is None else to_cell_text(value)


def collect_parse_formats(
    raw_table: RawTable,
    parsed: dict[str, ParsedColumn],
    resolver: FormatResolver,
    options: ReadOptions,
) -> dict[str, ParseFormat]:
    """Return the format that a model records for each of the `parsed` columns."""
    # Plain numbers do not call for recording a decimal mark, unless semicolons separate them.
    recorded_marks = {
        name: mark
        for name, mark in resolver.decimal_marks.items()
        if name in parsed and (raw_table.uses_semicolons or not parsed[name].is_plain_numeric)
    }
    distinct_marks = set(recorded_marks.values())
    default_mark = options.decimal
    if default_mark is None and len(distinct_marks) == 1:
        [default_mark] = distinct_marks
    marks = resolver.decimal_marks if default_mark else recorded_marks

    parse_formats = {}
    for name, column in parsed.items():
        parse_format = resolver.get_parse_format(name)
        if column.has_mixed_offsets or is_datetime_type(column.values.type):
            # Only the file reader parses every date format, so date codes are also kept as ISO.
            iso_codes = map(str, resolver.get_missing_datetimes(name))
            parse_formats[name] = structs.replace(
                parse_format,
                date_order=resolver.date_orders.get(name, options.date_order),
                na=(*options.na, *iso_codes),
            )
        elif is_text(column.values):
            parse_formats[name] = ParseFormat(na=options.na)
        else:
            is_number = column.values.type in (pa.int64(), pa.float64())
            parse_formats[name] = structs.replace(
                parse_format,
                date_order=None,
                decimal=marks.get(name, default_mark) if is_number else None,
                na=options.na,
            )
    return parse_formats


def _resolve_failures(
    raw_table: RawTable,
    batch: RawBatch,
    parsed: dict[str, ParsedColumn],
    index_names: Collection[str],
    options: ReadOptions,
) -> dict[str, ParsedColumn]:
    """Raise `InputError` for the first failure, except that a failed index column stays unparsed.

    An index may look like malformed numbers: R names repeated rows 1, 1.1, 2 and so on.
    """
    resolved = dict(parsed)
    for name, column in parsed.items():
        if not column.failure:
            continue
        if name not in index_names or pa.types.is_temporal(column.values.type):
            note_message = describe_note_rows(raw_table, batch, resolved, column.failure, options)
            raise InputError(note_message or column.failure.message)
        resolved[name] = ParsedColumn(batch.cells[name])
    return resolved


def _describe_mixed_units(
    parsed: dict[str, ParsedColumn], exempt_names: Collection[str]
) -> list[ReadNotice]:
    return [
        ReadNotice(
            f"Column {quote_truncated(name)} is read as categories, since its numbers have several "
            "units. Give them all one to split it by size."
        )
        for name, column in parsed.items()
        if not column.failure and name not in exempt_names and _has_mixed_units(column.values)
    ]


def _has_mixed_units(values: pa.ChunkedArray) -> bool:
    """Return whether a column that remained text consists almost entirely of numbers with units."""
    if not is_text(values):
        return False
    distinct_cells = values[:1000].unique().drop_null().to_pylist()
    if len(distinct_cells) <= 10:
        return False
    return sum(1 for cell in distinct_cells if extract_unit(cell)) > 0.9 * len(distinct_cells)


def _assemble_columns(
    names: list[str],
    batch: RawBatch,
    parsed: dict[str, ParsedColumn],
    options: ReadOptions,
    locate_row: Callable[[int], str],
) -> dict[str, pa.ChunkedArray]:
    """Return the parsed and unparsed columns in file order, with `options.ordered` applied."""
    columns = {name: parsed[name].values if name in parsed else batch.cells[name] for name in names}
    for ordered_name, levels in options.ordered:
        name = require_name(ordered_name, names)
        if name in parsed:
            columns[name] = apply_level_order(name, columns[name], levels, locate_row)
    return columns


def _build_table(
    columns: dict[str, pa.ChunkedArray],
    index_names: Collection[str],
    categorical_names: Collection[str],
) -> pa.Table:
    """Return a table whose field metadata marks the index columns and the categorical columns."""
    metadata = {name: make_index_metadata(name) for name in index_names}
    metadata |= dict.fromkeys(categorical_names, CATEGORICAL_METADATA)
    fields = [
        pa.field(name, column.type, metadata=metadata.get(name)) for name, column in columns.items()
    ]
    return pa.table(columns, pa.schema(fields))
