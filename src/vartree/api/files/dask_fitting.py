"""Fitting a model on files that Dask workers read."""

from pathlib import Path
from typing import Any, NamedTuple

from vartree.api.callbacks import NoticeCallback
from vartree.api.files.column_request import ColumnRequest
from vartree.api.files.column_roles import assign_roles, select_input_columns
from vartree.api.files.fitting import (
    FileFitResult,
    attach_parse_formats,
    describe_two_digit_years,
    resolve_column_parameters,
)
from vartree.api.files.labeled_input import (
    describe_missing_targets,
    describe_two_part_times,
    drop_missing_targets,
)
from vartree.api.fitting import attach_group_name, check_dask_parameters, fit_partition_sources
from vartree.data.parsing.name_matching import match_name
from vartree.data.parsing.read_options import ReadOptions
from vartree.data.schema import ParseFormat
from vartree.errors import InputError, prefix_errors_with_path
from vartree.io.file_reader import SharedSchema, read_file
from vartree.io.partitioning import FilePartition
from vartree.io.schema_sampling import (
    SchemaSample,
    compute_sampling_stride,
    infer_shared_schema,
    read_schema_sample,
)
from vartree.training.parameters import FitParameters
from vartree.tree.distributed.cluster import compute_delayed, delay_call, delay_value
from vartree.tree.distributed.partitioned_dataset import PartitionSource
from vartree.workers import ProgressCallback


class _PartitionLocation(NamedTuple):
    partition: FilePartition
    """Its `file` is the path as the user typed it, for messages."""
    absolute_path: Path
    """The path to open, since workers have another working directory."""


class _ReadRequest(NamedTuple):
    """The arguments that the reads of all partitions share."""

    columns: ColumnRequest
    options: ReadOptions
    schema: SharedSchema


class _ReadSummary(NamedTuple):
    """What a worker returns to the client after reading one partition."""

    parse_formats: dict[str, ParseFormat]
    notices: list[str]
    row_count: int
    missing_target_count: int


def check_dask_request(
    partitions: list[FilePartition], request: ColumnRequest, parameters: FitParameters
) -> None:
    """Raise `InputError` if the fit cannot run on Dask. It needs no cluster."""
    check_dask_parameters(parameters, {"--time": request.time})
    if any(str(partition.file) == "-" for partition in partitions):
        raise InputError("Workers cannot read standard input. Save it as a file first.")


def fit_file_partitions(
    partitions: list[FilePartition],
    request: ColumnRequest,
    options: ReadOptions,
    parameters: FitParameters,
    *,
    notify: NoticeCallback,
    progress: ProgressCallback | None,
) -> FileFitResult:
    """Fit on the current Dask scheduler. The arguments must have passed `check_dask_request`."""
    summaries: list[_ReadSummary] = []

    def collect_summaries(partition_summaries: list[_ReadSummary]) -> None:
        summaries.extend(partition_summaries)
        _report_summaries(summaries, request.target, notify)

    sources, column_names = _make_sources(partitions, request, options)
    model = fit_partition_sources(
        sources,
        resolve_column_parameters(parameters, request, column_names),
        progress=progress,
        on_metadata=collect_summaries,
        keep_index_columns=bool(request.features),
    )
    if request.group is not None:
        model = attach_group_name(model, match_name(request.group, column_names))
    return FileFitResult(attach_parse_formats(model, summaries[0].parse_formats), dataset=None)


def _report_summaries(summaries: list[_ReadSummary], target: str, notify: NoticeCallback) -> None:
    for notice in dict.fromkeys(notice for summary in summaries for notice in summary.notices):
        notify(notice)
    if missing_count := sum(summary.missing_target_count for summary in summaries):
        row_count = sum(summary.row_count for summary in summaries)
        notify(describe_missing_targets(missing_count, row_count, target))


def _make_sources(
    partitions: list[FilePartition], request: ColumnRequest, options: ReadOptions
) -> tuple[list[PartitionSource], list[str]]:
    """Infer one schema for all files, and return the delayed reads and the column names."""
    locations = {
        partition: delay_value(_PartitionLocation(partition, partition.file.absolute()))
        for partition in partitions
    }
    untyped_bytes = sum(
        partition.byte_count for partition in partitions if partition.row_groups is None
    )
    stride = compute_sampling_stride(untyped_bytes)
    location_by_file = {partition.file: location for partition, location in locations.items()}
    delayed_options = delay_value(options)
    samples = compute_delayed(
        [
            delay_call(_sample_schema, location, delayed_options, stride)
            for location in location_by_file.values()
        ]
    )
    schema = infer_shared_schema(samples, options)
    read_request = delay_value(_ReadRequest(request, options, schema))
    sources = []
    for partition, location in locations.items():
        result = delay_call(_read_partition, location, read_request)
        name = _format_partition_name(partition)
        sources.append(PartitionSource(name, result[0], result[1], partition.byte_count))
    column_names = dict.fromkeys(name for sample in samples for name in sample.names)
    return sources, list(column_names)


def _format_partition_name(partition: FilePartition) -> str:
    if partition.row_groups and partition.row_groups[0] > 0:
        return f"{partition.file} (from row group {partition.row_groups[0] + 1})"
    return str(partition.file)


def _sample_schema(location: _PartitionLocation, options: ReadOptions, stride: int) -> SchemaSample:
    with prefix_errors_with_path(location.partition.file):
        return read_schema_sample(location.absolute_path, options, stride)


def _read_partition(
    location: _PartitionLocation, request: _ReadRequest
) -> tuple[tuple[Any, ...], _ReadSummary]:
    """Return the `data` and the `metadata` of a `PartitionSource`."""
    file = location.partition.file
    options = location.partition.restrict_options(request.options)
    kinds, selector = select_input_columns(request.columns, model_kinds={})
    with prefix_errors_with_path(file):
        parsed = read_file(location.absolute_path, options, kinds, selector, request.schema)
        roles = assign_roles(parsed.table.column_names, request.columns)
    table = drop_missing_targets(parsed, roles.target).table
    notices = [notice.prefix_with_path(file).text for notice in parsed.notices]
    notices += [*describe_two_digit_years(parsed), *describe_two_part_times(parsed, roles)]
    summary = _ReadSummary(
        parse_formats=parsed.parse_formats,
        notices=notices,
        row_count=len(parsed.table),
        missing_target_count=len(parsed.table) - len(table),
    )
    groups = None if roles.group is None else table[roles.group]
    return (*roles.split_table(table), groups), summary
