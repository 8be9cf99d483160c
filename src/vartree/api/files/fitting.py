"""Fitting a model on files that fit in memory."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import structs

from vartree.api.callbacks import NoticeCallback
from vartree.api.files.column_request import ColumnRequest, resolve_column, resolve_columns
from vartree.api.files.labeled_input import open_labeled_files, summarize_paths
from vartree.api.fitting import fit_dataset, prepare_training_dataset
from vartree.data.arrays import Array
from vartree.data.column_encoding import fit_encode_column
from vartree.data.column_values import read_column_values
from vartree.data.dataset import Dataset
from vartree.data.parsing.date_parsing import FAR_FUTURE_YEAR, compute_window_start
from vartree.data.parsing.date_text import DEFAULT_WINDOW_START
from vartree.data.parsing.name_matching import match_name
from vartree.data.parsing.raw_table import is_datetime_type
from vartree.data.parsing.read_options import ReadOptions
from vartree.data.schema import Column, ParseFormat
from vartree.data.target_vectors import GroupColumn, read_groups
from vartree.data.time_columns import TimeColumn, read_times
from vartree.errors import InputError, format_row_number, prefix_errors_with_path
from vartree.io.file_reader import ParsedTable
from vartree.model.dataset_matching import TrainingData
from vartree.model.model import Model
from vartree.training.parameters import FitParameters
from vartree.workers import ProgressCallback


class TrainingJob(NamedTuple):
    """Encoded files that are ready to fit. It does not hold the parsed table, to save memory."""

    files: list[Path]
    dataset: Dataset
    parameters: FitParameters
    """With column names as they are in the files."""
    groups: GroupColumn | None
    time: TimeColumn | None
    parse_formats: Mapping[str, ParseFormat]
    locate_row: Callable[[int], str]


class FileFitResult(NamedTuple):
    model: Model
    dataset: Dataset | None
    """None after a fit on Dask, which does not bring the rows to this process."""

    def build_training_data(self) -> TrainingData | None:
        """Assign the training rows to the nodes of the tree."""
        return None if self.dataset is None else TrainingData(self.model, self.dataset)


def load_training_job(
    files: list[Path],
    request: ColumnRequest,
    options: ReadOptions,
    parameters: FitParameters,
    notify: NoticeCallback,
) -> TrainingJob:
    """Read and encode `files` as one table."""
    with open_labeled_files(files, request, options, notify) as (parsed, roles):
        table = parsed.table
        parameters = resolve_column_parameters(parameters, request, roles.features)
        dataset = prepare_training_dataset(roles.split_table(table), parameters)
        if time_kind := read_column_values(table[roles.target][:1]).time_kind:
            notify(f"{roles.target!r} is a {time_kind}, so it is predicted in seconds.")
        for message in describe_two_digit_years(parsed):
            notify(message)
        # A column that the user named is not excluded as a row index.
        index_columns = () if request.features else dataset.index_columns
        index_columns = tuple(name for name in index_columns if name != roles.time)
        return TrainingJob(
            files=files,
            dataset=dataclasses.replace(dataset, index_columns=index_columns),
            parameters=parameters,
            groups=None if roles.group is None else _read_group_column(table, roles.group),
            time=None if roles.time is None else _read_time_column(table, roles.time, dataset),
            parse_formats=parsed.parse_formats,
            locate_row=parsed.locate_row,
        )


def run_training_job(job: TrainingJob, progress: ProgressCallback | None) -> FileFitResult:
    with prefix_errors_with_path(summarize_paths(job.files)):
        model = fit_dataset(
            job.dataset,
            job.parameters,
            groups=job.groups,
            time=job.time,
            progress=progress,
            locate_row=job.locate_row,
        )
    return FileFitResult(attach_parse_formats(model, job.parse_formats), job.dataset)


def resolve_column_parameters(
    parameters: FitParameters, request: ColumnRequest, column_names: list[str]
) -> FitParameters:
    """Add the monotonic constraints of `request`, and match all names to `column_names`."""
    round_to = {
        resolve_column(name, column_names, "--round-to"): step
        for name, step in (parameters.round_to or {}).items()
    }
    increasing = resolve_columns(request.increasing, column_names, "--increasing")
    decreasing = resolve_columns(request.decreasing, column_names, "--decreasing")
    if conflicts := set(increasing).intersection(decreasing):
        raise InputError(
            f"{min(conflicts)!r} is given to --increasing and --decreasing. Choose one."
        )
    constraints = dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)
    first_split = parameters.first_split
    if first_split and isinstance(first_split, str):
        # A name that does not match can be a date part, so it is validated in training.
        first_split = match_name(first_split, column_names) or first_split
    required_features = resolve_columns(
        parameters.required_features or (), column_names, "--required-features"
    )
    return dataclasses.replace(
        parameters,
        required_features=required_features or None,
        first_split=first_split,
        round_to=round_to,
        monotonic_cst=constraints,
    )


def describe_two_digit_years(parsed: ParsedTable) -> Iterator[str]:
    """Yield a notice for each column whose two-digit years may be in another century."""
    for name, parse_format in parsed.parse_formats.items():
        if not parse_format.window_start or not is_datetime_type(parsed.table[name].type):
            continue
        min_year, max_year = pc.min_max(pc.year(parsed.table[name])).as_py().values()
        if min_year and (min_year < DEFAULT_WINDOW_START or max_year >= FAR_FUTURE_YEAR):
            yield (
                f"Column {name!r} has two-digit years, and is read as {min_year} to {max_year}. "
                "If that is the wrong century, write the years with four digits."
            )


def attach_parse_formats(model: Model, parse_formats: Mapping[str, ParseFormat]) -> Model:
    """Record the training file's formats in the model, so that later files are parsed alike."""
    value_ranges = {
        feature_range.column: (feature_range.low, feature_range.high)
        for feature_range in model.feature_ranges
        if feature_range.low is not None
    }

    def attach_format(column: Column) -> Column:
        parse_format = parse_formats[column.name]
        if not column.parse_format.is_iso:
            # The file declares this column as text, so its dates were parsed during encoding.
            parse_format = structs.replace(column.parse_format, na=parse_format.na)
        needs_window = column.kind == "date" and parse_format.window_start is None
        if needs_window and column.name in value_ranges:
            # A later file may have two-digit years, as when a spreadsheet saves it.
            dates = np.array(value_ranges[column.name]).astype("M8[us]")
            years = dates.astype("M8[Y]").astype(int) + 1970
            window_start = compute_window_start(*years.tolist())
            parse_format = structs.replace(parse_format, window_start=window_start)
        return structs.replace(column, parse_format=parse_format)

    return dataclasses.replace(
        model,
        columns=tuple(map(attach_format, model.columns)),
        target_format=parse_formats.get(model.target),
        exposure_format=None if model.exposure is None else parse_formats.get(model.exposure),
    )


def _read_group_column(table: pa.Table, name: str) -> GroupColumn:
    try:
        return GroupColumn(name, read_groups(table[name], len(table)))
    except InputError:  # its message has neither the column nor the row
        _, codes = fit_encode_column(name, read_column_values(table[name]), categorical=True)
        _check_no_missing_values(codes, name, "--group")
        raise


def _read_time_column(table: pa.Table, name: str, dataset: Dataset) -> TimeColumn:
    return read_times(table[name], dataset, name, parameter="--time")


def _check_no_missing_values(values: Array, name: str, flag: str) -> None:
    if (is_missing := np.isnan(values)).any():
        row = int(is_missing.argmax())
        raise InputError(
            f"Column {name!r} has a missing value in {format_row_number(row)}, and {flag} needs a "
            "value in every row. Fill it in or remove the row.",
            row,
        )
