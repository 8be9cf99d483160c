"""Reading the partitions of a table, and encoding them under one schema."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from vartree.data.arrays import Array, FloatArray, IntArray, subsample_rows
from vartree.data.column_values import read_column_values
from vartree.data.dataset import Dataset, FeatureTable
from vartree.data.date_parts import (
    DateRanges,
    compute_date_ranges,
    make_date_part_columns,
    select_candidate_features,
)
from vartree.data.encoding import MAX_ROWS, EncodingOptions, prepare_dataset
from vartree.data.frame_adapters import adapt_frame
from vartree.data.parsing.text_columns import infer_shared_format, sample_decisive_dates
from vartree.data.prediction_encoding import encode_features
from vartree.data.quality_checks import find_extreme_target_rows
from vartree.data.schema import Column
from vartree.data.schema_merging import merge_schemas
from vartree.data.target_matching import TargetMatch, check_features_remain
from vartree.data.target_vectors import RateTarget, read_groups, read_targets
from vartree.errors import InputError
from vartree.tree.distributed.cluster import (
    ClusterCapacity,
    compute_delayed,
    delay_call,
    delay_value,
    persist_delayed,
    reduce_delayed,
)
from vartree.tree.distributed.partitioned_dataset import (
    EncodedPartition,
    PartitionedDataset,
    PartitionInfo,
    PartitionSource,
    extract_partition,
    to_dataset,
)
from vartree.tree.histogram.binning import fit_bin_mapping

MAX_DASK_CATEGORIES = 1_000_000  # every worker holds all categories of each column
# A table that is smaller than this fraction of the cluster's memory is persisted.
PERSIST_MEMORY_FRACTION = 0.35
_TARGET_AND_WEIGHT_BYTES = 16  # per row
_LAST_SECOND_OF_DAY = 86_399


def load_partitions(
    sources: list[PartitionSource],
    categorical_features: Any,
    options: EncodingOptions,
    capacity: ClusterCapacity,
    subsample_size: int,
    on_metadata: Callable[[list[Any]], None] | None,
) -> PartitionedDataset:
    """Infer one schema from all `sources`, and encode those that have weighted rows under it.

    `on_metadata` is called after the first read, with the `metadata` of each source. The bins are
    fitted on at most `subsample_size` rows.
    """
    max_persisted_bytes = (
        PERSIST_MEMORY_FRACTION * capacity.thread_count * capacity.memory_per_thread
    )
    # Persisted sources and their encoded partitions may be in memory at the same time.
    if sum(source.byte_count for source in sources) < max_persisted_bytes / 2:
        sources = _persist_sources(sources)
    sources, infos = _inspect_sources(
        sources, categorical_features, options, subsample_size, on_metadata
    )
    _check_table_size(infos)

    names = [source.name for source in sources]
    input_columns, target_match = _merge_input_columns(names, infos)
    columns = (*input_columns, *make_date_part_columns(input_columns, options.date_parts))
    schema = delay_value((columns, infos[0].subsample.table.has_names))
    partitions = [delay_call(_encode_partition, source.data, schema) for source in sources]
    is_persisted = sum(info.byte_count for info in infos) < max_persisted_bytes
    if is_persisted:
        partitions = persist_delayed(partitions)

    if columns[-1].date_part and options.require_repeating_parts:
        date_ranges = reduce_delayed(
            [
                delay_call(_compute_partition_date_ranges, partition, schema[0])
                for partition in partitions
            ],
            _merge_date_ranges,
        )
        row_count = sum(info.positive_weight_count for info in infos)
        column_indices = select_candidate_features(columns, date_ranges, row_count)
        columns = tuple(columns[index] for index in column_indices)
        partitions = [
            delay_call(_select_columns, partition, column_indices) for partition in partitions
        ]

    subsample = _merge_subsamples(infos, columns, len(input_columns), target_match)
    return PartitionedDataset(
        subsample=subsample,
        partitions=partitions,
        is_persisted=is_persisted,
        partition_names=names,
        partition_infos=infos,
        bins=fit_bin_mapping(subsample.table.search_table, subsample.active_rows, subsample_size),
    )


def _persist_sources(sources: list[PartitionSource]) -> list[PartitionSource]:
    persisted = persist_delayed([(source.data, source.metadata) for source in sources])
    return [
        source._replace(data=data, metadata=metadata)
        for source, (data, metadata) in zip(sources, persisted, strict=True)
    ]


def _inspect_sources(
    sources: list[PartitionSource],
    categorical_features: Any,
    options: EncodingOptions,
    subsample_size: int,
    on_metadata: Callable[[list[Any]], None] | None,
) -> tuple[list[PartitionSource], list[PartitionInfo]]:
    """Read each source once. Return those that have a row with positive weight, and their infos."""
    arguments = delay_value((categorical_features, options._replace(date_parts=())))
    rows_per_source = subsample_size * 2 // len(sources) + 16
    tasks = [
        delay_call(_inspect_partition, source.name, source.data, arguments, rows_per_source)
        for source in sources
    ]
    infos, metadata = compute_delayed([tasks, [source.metadata for source in sources]])
    if on_metadata:
        on_metadata(metadata)
    nonempty_sources = [source for source, info in zip(sources, infos, strict=True) if info]
    return nonempty_sources, [info for info in infos if info]


def _inspect_partition(
    name: str,
    data: tuple[Any, ...],
    arguments: tuple[Any, EncodingOptions],
    subsample_size: int,
) -> PartitionInfo | None:
    """Encode a partition under its own schema. Return None if no row has a positive weight."""
    X, y, sample_weight, groups = data
    categorical_features, options = arguments
    if not len(X) and not len(y.amounts if isinstance(y, RateTarget) else y):
        return None
    is_partition = True
    try:
        dataset = prepare_dataset(X, y, sample_weight, categorical_features, is_partition, options)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    table, active_rows = dataset.table, dataset.active_rows
    if not len(active_rows):
        return None
    _check_category_counts(table.columns)

    rows = subsample_rows(active_rows, subsample_size)
    extreme_rows = extract_partition(dataset, find_extreme_target_rows(dataset))
    is_all_missing = [
        column.parse_format.is_iso and _is_all_missing(values, active_rows)
        for column, values in zip(table.columns, table.values, strict=True)
    ]
    feature_bytes = sum(values.nbytes for values in table.values)
    return PartitionInfo(
        subsample=replace(dataset, table=table.take_rows(rows), y=dataset.y[rows], weights=None),
        extreme_rows=extreme_rows._replace(values=[]),
        is_all_missing=is_all_missing,
        date_samples=_sample_date_strings(X, table.columns),
        row_count=table.row_count,
        positive_weight_count=len(active_rows),
        total_weight=len(active_rows) if dataset.weights is None else float(dataset.weights.sum()),
        byte_count=feature_bytes + _TARGET_AND_WEIGHT_BYTES * table.row_count,
        has_groups=groups is not None,
    )


def _is_all_missing(values: Array, rows: IntArray) -> bool:
    # Testing the first row avoids a full scan for most columns.
    return bool(np.isnan(values[rows[0]]) and np.isnan(values[rows]).all())


def _sample_date_strings(X: Any, columns: tuple[Column, ...]) -> dict[str, list[str]]:
    """Return `PartitionInfo.date_samples` for the columns whose dates are not in ISO format."""
    frame = adapt_frame(X)
    names = frame.names or [column.name for column in columns]
    indices_by_name = {name: index for index, name in enumerate(names)}
    date_samples = {}
    for column in columns:
        if not column.parse_format.is_iso:
            values = read_column_values(frame.get_column(indices_by_name[column.name]))
            date_samples[column.name] = sample_decisive_dates(values)
    return date_samples


def _check_table_size(infos: list[PartitionInfo]) -> None:
    total_weight = sum(info.total_weight for info in infos)
    if not total_weight or not np.isfinite(total_weight):
        raise InputError(
            "The table needs at least one row, and weights with a positive, finite sum."
        )
    row_count = sum(info.row_count for info in infos)
    if row_count > MAX_ROWS:
        raise InputError(f"The table has {row_count:,} rows, and the limit is {MAX_ROWS:,}.")


def _check_category_counts(columns: tuple[Column, ...]) -> None:
    for column in columns:
        if len(column.categories) > MAX_DASK_CATEGORIES:
            raise InputError(
                f"Column {column.name!r} has more than {MAX_DASK_CATEGORIES:,} categories, the "
                "limit on Dask. If it is an identifier, exclude it."
            )


def _merge_input_columns(
    partition_names: list[str], infos: list[PartitionInfo]
) -> tuple[tuple[Column, ...], TargetMatch | None]:
    """Return the merged schema without date parts, and how one of its columns matched the target.

    That column is removed only if it matches the target in every partition.
    """
    schemas = [info.subsample.table.columns for info in infos]
    merged = merge_schemas(partition_names, schemas, [info.is_all_missing for info in infos])
    columns = tuple(_resolve_date_format(column, infos) for column in merged)
    matches = {info.subsample.target_match for info in infos}
    target_match: TargetMatch | None = None
    if None not in matches:
        target_match = "transformed" if "transformed" in matches else "identical"
        target_name = infos[0].subsample.target_name
        check_features_remain(target_name, len(columns))
        columns = tuple(column for column in columns if column.name != target_name)
    _check_category_counts(columns)
    return columns, target_match


def _resolve_date_format(column: Column, infos: list[PartitionInfo]) -> Column:
    """Return `column` with the date format that fits the samples of all partitions."""
    dates = [date for info in infos for date in info.date_samples.get(column.name, ())]
    if not dates:
        return column
    return structs.replace(column, parse_format=infer_shared_format(dates))


def _encode_partition(
    data: tuple[Any, ...], schema: tuple[tuple[Column, ...], bool]
) -> EncodedPartition:
    X, y, sample_weight, groups = data
    columns, has_names = schema
    table = encode_features(X, columns, has_names, list(range(len(columns))))
    targets = read_targets(y, sample_weight, table.row_count)
    group_codes = None if groups is None else read_groups(groups, table.row_count)
    return EncodedPartition(
        list(table.values),
        targets.y,
        targets.weights,
        groups=group_codes,
        exposure=targets.exposure,
    )


def _compute_partition_date_ranges(
    partition: EncodedPartition, columns: tuple[Column, ...]
) -> DateRanges:
    active_rows = to_dataset(partition, columns).active_rows
    return compute_date_ranges(columns, partition.values, active_rows)


def _merge_date_ranges(*partition_ranges: DateRanges) -> DateRanges:
    merged = {}
    for name in partition_ranges[0]:
        minima, maxima = np.array([ranges[name] for ranges in partition_ranges]).T
        merged[name] = (np.fmin.reduce(minima), np.fmax.reduce(maxima))
    return merged


def _select_columns(partition: EncodedPartition, column_indices: list[int]) -> EncodedPartition:
    return partition._replace(values=[partition.values[index] for index in column_indices])


def _merge_subsamples(
    infos: list[PartitionInfo],
    columns: tuple[Column, ...],
    input_count: int,
    target_match: TargetMatch | None,
) -> Dataset:
    """Concatenate the partitions' subsamples. `columns[input_count:]` are the date parts."""
    y = np.concatenate([info.subsample.y for info in infos])
    input_values = np.concatenate(
        [_stack_columns(info.subsample.table, columns[:input_count]) for info in infos], axis=1
    )
    date_part_values = [_make_date_part_values(column, len(y)) for column in columns[input_count:]]
    first = infos[0].subsample
    table = FeatureTable(
        columns, np.vstack([input_values, *date_part_values]), first.table.has_names
    )
    return replace(first, table=table, y=y, target_match=target_match)


def _stack_columns(table: FeatureTable, columns: tuple[Column, ...]) -> FloatArray:
    """Return the values of `columns`, matched by name, with shape (len(columns), row_count)."""
    indices_by_name = {column.name: index for index, column in enumerate(table.columns)}
    return np.array([table.values[indices_by_name[column.name]] for column in columns], np.float64)


def _make_date_part_values(column: Column, row_count: int) -> Array:
    """Return synthetic values that span the range of a date part, which is all that bins need."""
    if column.is_categorical:
        return np.arange(row_count) % len(column.categories)
    return np.linspace(0, _LAST_SECOND_OF_DAY, row_count).round()
