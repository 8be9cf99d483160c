"""Reading whole files that have a target column, for training or for a fitted model."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from vartree.api.callbacks import NoticeCallback
from vartree.api.files.column_request import ColumnRequest
from vartree.api.files.column_roles import ColumnRoles, assign_roles, select_input_columns
from vartree.api.files.row_locations import translate_error_rows
from vartree.api.labeled_data import LabeledData
from vartree.data.parsing.read_options import ReadOptions
from vartree.data.schema import ColumnKind, ParseFormat
from vartree.data.target_vectors import describe_hours_minutes
from vartree.errors import InputError, prefix_errors_with_path
from vartree.io.file_reader import ParsedTable, SharedSchema, load_raw_table, parse_raw_table
from vartree.io.multi_file import read_files
from vartree.io.parquet_directories import list_data_files
from vartree.model.model import Model


class ModelColumnSelection(NamedTuple):
    indices: list[int]
    """Into `Model.columns`."""
    group: str | None = None
    """The group column, by the model's name if it is among `indices` and else by the file's."""


@contextmanager
def open_labeled_files(
    files: list[Path],
    request: ColumnRequest,
    options: ReadOptions,
    notify: NoticeCallback,
) -> Iterator[tuple[ParsedTable, ColumnRoles]]:
    """Yield the rows that have a target. An `InputError` in the block gets the file and line."""
    parsed = read_files(files, options, *select_input_columns(request, {}))
    with _open_labeled_table(files, parsed, request, notify, {}) as result:
        yield result


@contextmanager
def _open_labeled_table(
    files: list[Path],
    parsed: ParsedTable,
    request: ColumnRequest,
    notify: NoticeCallback,
    model_kinds: Mapping[str, ColumnKind],
) -> Iterator[tuple[ParsedTable, ColumnRoles]]:
    """If `model_kinds` has the columns of a fitted model, they are the only features."""
    with prefix_errors_with_path(summarize_paths(files)):
        for notice in parsed.notices:
            notify(notice.text)
        if len(files) > 1 or len(list_data_files(files[0])) > 1:
            request = replace(request, drop=())  # concatenation has removed these columns already
        roles = assign_roles(parsed.table.column_names, request, model_kinds)
        row_count = len(parsed.table)
        parsed = drop_missing_targets(parsed, roles.target)
        if not len(parsed.table):
            raise InputError(
                f"No row has a value for {roles.target!r}, so there is nothing to learn from."
            )
        if missing_count := row_count - len(parsed.table):
            notify(describe_missing_targets(missing_count, row_count, roles.target))
        for message in describe_two_part_times(parsed, roles):
            notify(message)
        with translate_error_rows(parsed.locate_row):
            yield parsed, roles


@contextmanager
def open_file_for_model(
    model: Model,
    file: Path,
    request: ColumnRequest,
    options: ReadOptions,
    column_indices: Iterable[int],
    notify: NoticeCallback,
) -> Iterator[LabeledData]:
    """Yield the model's columns at `column_indices`, parsed as they were in training."""
    selection = ModelColumnSelection(list(column_indices))
    with open_grouped_file(model, file, request, options, lambda _: selection, notify) as (data, _):
        yield data


@contextmanager
def open_grouped_file(
    model: Model,
    file: Path,
    request: ColumnRequest,
    options: ReadOptions,
    select_columns: Callable[[list[str]], ModelColumnSelection],
    notify: NoticeCallback,
) -> Iterator[tuple[LabeledData, pa.ChunkedArray | None]]:
    """Like `open_file_for_model`, but `select_columns` is given the file's column names.

    Also yield the group column, if one is selected.
    """
    options = _apply_training_options(options, model)
    first_file, *other_files = list_data_files(file)
    with prefix_errors_with_path(first_file):
        raw_table, batch = load_raw_table(first_file, options)  # a pipe can be read only once
        column_indices, group = select_columns(raw_table.names)
    kinds: dict[str, ColumnKind] = {}
    if model.has_column_names:
        for index in column_indices:
            column = model.columns[index]
            kinds[column.name] = "number" if column.has_numeric_categories else column.kind
    if request.target in kinds:
        raise InputError(
            f"The tree predicts {model.target!r} from {request.target!r}. Check --target."
        )
    formats = {
        column.name: column.parse_format
        for column in model.columns
        if column.name in kinds or not model.has_column_names
    }
    vector_formats = get_vector_formats(model, request)
    formats |= {name: recorded for name, recorded in vector_formats.items() if recorded}
    request = replace(request, group=None if group in kinds else group)
    input_columns = select_input_columns(request, kinds)
    if other_files:
        parsed = read_files([file], options, *input_columns, formats)
    else:
        with prefix_errors_with_path(first_file):
            schema = SharedSchema(trained_formats=formats)
            parsed = parse_raw_table(raw_table, batch, options, *input_columns, schema)
    del raw_table, batch  # frees the unparsed cells
    with _open_labeled_table([file], parsed, request, notify, kinds) as (parsed, roles):
        data = roles.split_table(parsed.table)
        if kinds:  # the file's names can differ from the model's in case
            data = data._replace(X=data.X.rename_columns(list(kinds)))
        group_table = data.X if group in kinds else parsed.table
        yield data, None if group is None else group_table[group]


def get_vector_formats(model: Model, request: ColumnRequest) -> dict[str, ParseFormat | None]:
    """Map the requested weight, exposure and target to their format in training, if recorded."""
    formats = (
        (request.weight, None),
        (request.exposure, model.exposure_format),
        (request.target, model.target_format),
    )
    return {name: parse_format for name, parse_format in formats if name is not None}


def _apply_training_options(options: ReadOptions, model: Model) -> ReadOptions:
    """Complete `options` with the missing codes, date order and decimal mark of training."""
    formats = [column.parse_format for column in model.columns]
    missing_codes = (code for parse_format in formats for code in parse_format.na)
    date_order = _get_unique_value(parse_format.date_order for parse_format in formats)
    decimal_mark = _get_unique_value(parse_format.decimal for parse_format in formats)
    return replace(
        options,
        ordered=(),
        na=tuple({*options.na, *missing_codes}),
        date_order=options.date_order or date_order,
        decimal=options.decimal or decimal_mark,
    )


def _get_unique_value[Value](values: Iterable[Value | None]) -> Value | None:
    """Return the only distinct value other than None, or None if there is not exactly one."""
    distinct_values = set(values) - {None}
    return distinct_values.pop() if len(distinct_values) == 1 else None


def drop_missing_targets(parsed: ParsedTable, target: str) -> ParsedTable:
    """Return the rows that have a `target`. They keep their locations in the file."""
    is_missing = pc.is_null(parsed.table[target], nan_is_null=True)
    if not pc.any(is_missing, min_count=0).as_py():
        return parsed
    rows = pc.indices_nonzero(pc.invert(is_missing))
    locate_row = parsed.locate_row  # the closure must not keep the unfiltered table alive
    return parsed._replace(
        table=parsed.table.take(rows), locate_row=lambda row: locate_row(rows[row].as_py())
    )


def describe_missing_targets(missing_count: int, row_count: int, target: str) -> str:
    return f"Dropped {missing_count:,} of {row_count:,} rows, which have no {target!r}."


def describe_two_part_times(parsed: ParsedTable, roles: ColumnRoles) -> Iterator[str]:
    """Yield a notice for a target or exposure such as 59:10, which may be minutes and seconds."""
    for role, name in (("target", roles.target), ("exposure", roles.exposure)):
        if name is not None and parsed.parse_formats[name].is_hours_minutes:
            yield describe_hours_minutes(role, name)


def summarize_paths(files: list[Path]) -> Path:
    """Return the prefix for errors that concern all `files`."""
    return files[0] if len(files) == 1 else Path(f"{files[0]} and {len(files) - 1} more")
