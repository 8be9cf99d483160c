"""Reading a file batch by batch, with the column kinds and formats of a fitted model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import NamedTuple, Protocol

import pyarrow as pa

from vartree.atomic import StrPath
from vartree.data.parsing.category_parsing import make_category_parser
from vartree.data.parsing.format_inference import FormatResolver
from vartree.data.parsing.name_matching import format_name_list, match_name, require_name
from vartree.data.parsing.raw_table import RawBatch, RawTable, is_text, to_plain_text
from vartree.data.parsing.read_options import ReadOptions
from vartree.data.parsing.type_inference import ColumnParser
from vartree.data.schema import Column, DecimalMark, ParseFormat
from vartree.errors import InputError, prefix_errors_with_path, suggest_closest_name
from vartree.io.format_detection import open_raw_table
from vartree.io.parquet_directories import list_data_files


class InputSchema(Protocol):
    """The members of a `Model` that describe its input."""

    @property
    def columns(self) -> tuple[Column, ...]: ...

    @property
    def has_column_names(self) -> bool: ...

    @property
    def required_indices(self) -> list[int]: ...


class StreamedBatch(NamedTuple):
    cells: pa.Table
    """All columns, as the file stores them."""
    parsed: pa.Table
    """The same rows with the columns that were requested, parsed and under the requested names."""
    resolve_decimal_mark: Callable[[], DecimalMark]
    """Returns the decimal mark of the file, which may take a pass over it."""


class OptionalColumns(NamedTuple):
    """Columns to parse because a file has them, although a prediction does not need them."""

    indices: Sequence[int] = ()
    """Into `InputSchema.columns`."""
    numeric_columns: Mapping[str, ParseFormat | None] = {}
    """As in `stream_batches`."""
    ignored_names: Sequence[str] = ()
    """The file's columns that do not count when features match by position."""


def stream_batches(
    path: StrPath,
    options: ReadOptions,
    schema: InputSchema,
    numeric_columns: Mapping[str, ParseFormat | None] = MappingProxyType({}),
    notify: Callable[[str], None] | None = None,
    select_optional: Callable[[list[str]], OptionalColumns] = lambda _: OptionalColumns(),
) -> Iterator[StreamedBatch]:
    """Yield at least one batch. No row is dropped, not even a totals row or an empty one.

    `numeric_columns` maps further columns to parse, such as the target, to their format in
    training, or to None if that is unknown. `notify` receives the notice of a detected encoding.
    `select_optional` is called once, with the column names of the first file.
    """
    selections: list[OptionalColumns] = []

    def select_once(names: list[str]) -> OptionalColumns:
        if not selections:
            selections.append(select_optional(names))
        return selections[0]

    first_file, *other_files = list_data_files(path)
    for batch in _stream_file(first_file, options, schema, numeric_columns, notify, select_once):
        yield batch
    first_file_schema = batch.cells.schema
    for file in other_files:
        with prefix_errors_with_path(file):
            for batch in _stream_file(file, options, schema, numeric_columns, notify, select_once):
                yield batch._replace(cells=_cast_to_schema(batch.cells, first_file_schema))


def _cast_to_schema(cells: pa.Table, schema: pa.Schema) -> pa.Table:
    if set(cells.column_names) == set(schema.names):
        with suppress(pa.ArrowException, ValueError):
            return cells.select(schema.names).cast(schema)
    raise InputError("Its columns differ from the first file's. Predict for each file in turn.")


def _stream_file(
    path: StrPath,
    options: ReadOptions,
    schema: InputSchema,
    numeric_columns: Mapping[str, ParseFormat | None],
    notify: Callable[[str], None] | None,
    select_optional: Callable[[list[str]], OptionalColumns],
) -> Iterator[StreamedBatch]:
    required_columns = [schema.columns[index] for index in schema.required_indices]
    expected_names = []
    if schema.has_column_names:
        expected_names = [*(column.name for column in required_columns), *numeric_columns]
    with open_raw_table(path, options, expected_names) as raw_table:
        retained_names = raw_table.find_retained_columns(raw_table.iter_batches())
        optional = select_optional(raw_table.names)
        numeric_columns = {**numeric_columns, **optional.numeric_columns}
        indices = sorted({*schema.required_indices, *optional.indices})
        columns = [schema.columns[index] for index in indices]
        numeric_sources = {name: require_name(name, raw_table.names) for name in numeric_columns}
        if schema.has_column_names:
            feature_sources = _match_by_name(schema, indices, raw_table.names)
        else:
            other_names = {*numeric_sources.values(), *optional.ignored_names}
            feature_names = [name for name in retained_names if name not in other_names]
            feature_sources = _match_by_position(schema, feature_names)
        if raw_table.encoding_notice and notify:
            notify(raw_table.encoding_notice)

        trained_formats = {feature_sources[column.name]: column.parse_format for column in columns}
        for name, parse_format in numeric_columns.items():
            if parse_format:
                trained_formats[numeric_sources[name]] = parse_format
        resolver = FormatResolver(raw_table, raw_table.iter_batches, options, trained_formats)
        parser = _BatchParser(
            raw_table, resolver, schema, columns, feature_sources, numeric_sources
        )
        for batch in raw_table.iter_batches():
            parsed = parser.parse_batch(batch)
            cells = batch.cells.select(retained_names)
            yield StreamedBatch(cells, parsed, resolver.resolve_table_decimal_mark)


class _BatchParser:
    """Parses the batches of one file."""

    def __init__(
        self,
        raw_table: RawTable,
        resolver: FormatResolver,
        schema: InputSchema,
        columns: list[Column],
        feature_sources: Mapping[str, str],
        numeric_sources: Mapping[str, str],
    ) -> None:
        """Both mappings go from the name of a parsed column to its name in the file."""
        self._raw_table = raw_table
        self._resolver = resolver
        self._feature_sources = feature_sources
        self._numeric_sources = numeric_sources
        self._columns = columns
        self._category_parsers = {
            column.name: make_category_parser(
                column, resolver.get_missing_codes(feature_sources[column.name])
            )
            for column in self._columns
            if column.kind == "category" and not column.has_numeric_categories
        }
        # Columns of nulls. Matching by position needs every column, and a tree without splits
        # needs at least one for the row count.
        self._placeholder_names = []
        if not schema.has_column_names:
            self._placeholder_names = [column.name for column in schema.columns]
        elif not columns:
            self._placeholder_names = [""]

    def parse_batch(self, batch: RawBatch) -> pa.Table:
        locate_row = self._raw_table.make_row_locator(batch)
        parsed = dict.fromkeys(self._placeholder_names, pa.nulls(len(batch.line_numbers)))
        for column in self._columns:
            source = self._feature_sources[column.name]
            cells = to_plain_text(batch.cells[source])
            if column.name in self._category_parsers and is_text(cells):
                parsed[column.name] = self._category_parsers[column.name](cells)
                continue
            kind = "number" if column.has_numeric_categories else column.kind
            allows_times = bool(column.time_kind)
            parser = ColumnParser(source, self._resolver, locate_row, kind, allows_times)
            parsed[column.name] = _parse_or_raise(parser, cells)
        for name, source in self._numeric_sources.items():
            parser = ColumnParser(source, self._resolver, locate_row, "number")
            parsed[name] = _parse_or_raise(parser, to_plain_text(batch.cells[source]))
        return pa.table(parsed)


def _parse_or_raise(parser: ColumnParser, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    column = parser.parse_cells(cells)
    if column.failure:
        raise InputError(column.failure.message)
    return column.values


def _match_by_position(schema: InputSchema, names: list[str]) -> dict[str, str]:
    """Map the name of each column of `schema` to the member of `names` at the same index."""
    if len(names) != len(schema.columns):
        raise InputError(
            f"The file has {len(names)} columns, but the model expects {len(schema.columns)}. "
            "It was fitted without names, so columns match by position."
        )
    return {column.name: name for column, name in zip(schema.columns, names, strict=True)}


def match_model_columns(
    schema: InputSchema, names: list[str], indices: Iterable[int]
) -> dict[int, str]:
    """Map each of the `indices` of `schema.columns` to the one of `names` that matches, if any."""
    other_names = _list_inexact_names(schema, names)
    exact_names = set(names).difference(other_names)
    sources = {}
    for index in indices:
        name = schema.columns[index].name
        source = name if name in exact_names else match_name(name, other_names)
        if source is not None:
            sources[index] = source
    return sources


def _list_inexact_names(schema: InputSchema, names: list[str]) -> list[str]:
    """A name that matches one column exactly must not also match another, as x could match X."""
    schema_names = {column.name for column in schema.columns}
    return [name for name in names if name not in schema_names]


def _match_by_name(schema: InputSchema, indices: list[int], names: list[str]) -> dict[str, str]:
    """Map the name of the column at each of `indices` to the member of `names` that matches it."""
    sources = match_model_columns(schema, names, indices)
    if missing_names := [schema.columns[index].name for index in indices if index not in sources]:
        noun = "columns" if len(missing_names) > 1 else "the column"
        raise InputError(
            f"The table lacks {noun} {format_name_list(missing_names)}, which the tree uses."
            f"{suggest_closest_name(missing_names[0], _list_inexact_names(schema, names))}"
        )
    return {schema.columns[index].name: source for index, source in sources.items()}
