"""Merging the schemas of a table's partitions, which may be files or Dask partitions."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from vartree.data.category_matching import sort_categories
from vartree.data.schema import Column
from vartree.data.timezones import merge_timezone_kinds, merge_timezones
from vartree.errors import InputError


class _PartitionColumn(NamedTuple):
    partition_name: str
    column: Column


def merge_schemas(
    partition_names: list[str],
    schemas: Sequence[Sequence[Column]],
    is_all_missing: list[list[bool]],
) -> tuple[Column, ...]:
    """Return the first schema's columns, each with its kind and categories from all partitions.

    `is_all_missing` has a flag for each column of each partition. A flagged column has no values
    there, so its kind is ignored. Raise `InputError` if the partitions are incompatible.
    """
    occurrences: dict[str, list[_PartitionColumn]] = {column.name: [] for column in schemas[0]}
    for partition_name, schema, flags in zip(partition_names, schemas, is_all_missing, strict=True):
        if unshared_names := {column.name for column in schema}.symmetric_difference(occurrences):
            name = min(unshared_names)
            verb = "lacks" if name in occurrences else "has"
            raise InputError(
                f"{partition_name} {verb} the column {name!r}, unlike {partition_names[0]}. "
                "Give every file the same columns, or drop this one."
            )
        for column, has_no_values in zip(schema, flags, strict=True):
            if not has_no_values:
                occurrences[column.name].append(_PartitionColumn(partition_name, column))
    return tuple(
        _merge_column(occurrences[column.name]) if occurrences[column.name] else column
        for column in schemas[0]
    )


def _merge_column(occurrences: list[_PartitionColumn]) -> Column:
    """Merge one column's occurrences into the first of those with the most ordered levels."""
    reference = max(occurrences, key=_count_ordered_levels)
    timezone_kind = reference.column.timezone_kind
    for occurrence in occurrences:
        _check_compatibility(occurrence, reference)
        partition_name, column = occurrence
        try:
            timezone_kind = merge_timezone_kinds(
                filter(None, (timezone_kind, column.timezone_kind))
            )
        except InputError as error:
            raise InputError(
                f"In {reference.partition_name} and {partition_name}, "
                f"column {column.name!r}: {error}"
            ) from None

    columns = [occurrence.column for occurrence in occurrences]
    categories = reference.column.categories
    if not reference.column.ordered:
        all_categories = {category for column in columns for category in column.categories}
        categories = sort_categories(all_categories, reference.column.has_numeric_categories)
    has_durations = any(column.time_kind == "duration" for column in columns)
    return structs.replace(
        reference.column,
        categories=categories,
        timezone_kind=timezone_kind,
        timezone=merge_timezones(column.timezone for column in columns),
        utc_offsets=tuple(sorted({offset for column in columns for offset in column.utc_offsets})),
        time_kind="duration" if has_durations else reference.column.time_kind,
    )


def _count_ordered_levels(occurrence: _PartitionColumn) -> int:
    return len(occurrence.column.categories) if occurrence.column.ordered else 0


def _check_compatibility(occurrence: _PartitionColumn, reference: _PartitionColumn) -> None:
    """Require equal kinds, and ordered levels that are a subsequence of those of `reference`."""
    partition_name, column = occurrence
    actual_kind = _describe_kind(column)
    expected_kind = _describe_kind(reference.column)
    if actual_kind != expected_kind:
        raise InputError(
            f"In {partition_name}, column {column.name!r} holds {actual_kind}, but in "
            f"{reference.partition_name} {expected_kind}. Save it with one type throughout."
        )
    if not reference.column.ordered:
        return
    ranks = [reference.column.category_codes.get(level, -1) for level in column.categories]
    if -1 in ranks or ranks != sorted(ranks):
        raise InputError(
            f"In {partition_name}, column {column.name!r} has other levels or another order than "
            f"in {reference.partition_name}. Give it the same levels throughout."
        )


def _describe_kind(column: Column) -> str:
    if column.kind != "category":
        return "times" if column.time_kind else f"{column.kind}s"
    description = "numeric categories" if column.has_numeric_categories else "text"
    return f"ordered {description}" if column.ordered else description
