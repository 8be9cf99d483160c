"""A training table whose partitions stay on Dask workers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.data.dataset import Dataset, FeatureTable
from vartree.data.schema import Column
from vartree.tree.distributed.cluster import (
    DelayedValue,
    delay_call,
    delay_value,
)
from vartree.tree.histogram.binning import BinMapping


class EncodedPartition(NamedTuple):
    """A partition as plain arrays with shape (row_count,), which Dask can measure and spill."""

    values: list[Array]
    """One array for each column."""
    y: FloatArray
    weights: FloatArray | None
    holdout_mask: BoolArray | None = None
    groups: IntArray | None = None
    exposure: FloatArray | None = None


class PartitionSource(NamedTuple):
    """A partition that has not been read or encoded yet."""

    name: str
    """Identifies the partition in messages."""
    data: DelayedValue
    """Evaluates to (X, y, weights, groups). The last two may be None."""
    metadata: DelayedValue = None
    """Any further result that the caller needs from the first read."""
    byte_count: float = math.inf
    """The partition's size, if it is known before the partition is read."""


class PartitionInfo(NamedTuple):
    """What the first read of a partition returns to the client."""

    subsample: Dataset
    """Rows from throughout the partition, under its own schema and without weights."""
    extreme_rows: EncodedPartition
    """The targets and weights of the rows that `find_extreme_target_rows` selects."""
    is_all_missing: list[bool]
    """For each column, whether all values are missing, which leaves its type undetermined."""
    date_samples: dict[str, list[str]]
    """For each text column of dates, the values that determine its format."""
    row_count: int
    positive_weight_count: int
    total_weight: float
    byte_count: int
    has_groups: bool


@dataclass(frozen=True)
class PartitionedDataset:
    """A training table whose rows stay on the workers."""

    subsample: Dataset
    """A few rows under the merged schema. Their category codes and date parts are not valid."""
    partitions: list[DelayedValue]
    """Each evaluates to an `EncodedPartition`."""
    is_persisted: bool
    """Whether the workers keep `partitions` in memory, instead of reading them in each pass."""
    partition_names: list[str]
    partition_infos: list[PartitionInfo]
    bins: BinMapping

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.subsample.table.columns

    @property
    def row_count(self) -> int:
        """The number of rows with a positive weight."""
        return sum(info.positive_weight_count for info in self.partition_infos)

    @property
    def has_groups(self) -> bool:
        return self.partition_infos[0].has_groups

    @property
    def total_weight(self) -> float:
        return sum(info.total_weight for info in self.partition_infos)

    @property
    def bytes_per_row(self) -> float:
        byte_count = sum(info.byte_count for info in self.partition_infos)
        return byte_count / sum(info.row_count for info in self.partition_infos)

    @property
    def extreme_rows(self) -> EncodedPartition:
        return concatenate_partitions(*(info.extreme_rows for info in self.partition_infos))

    def apply_to_partitions(
        self, function: Callable[..., Any], *arguments: Any
    ) -> list[DelayedValue]:
        """Return a task for each partition that calls `function(partition, arguments)`.

        `arguments` is passed as one tuple, so that the task graph holds a single copy of it.
        """
        delayed_arguments = delay_value(arguments)
        return [delay_call(function, partition, delayed_arguments) for partition in self.partitions]


def to_dataset(partition: EncodedPartition, columns: tuple[Column, ...]) -> Dataset:
    table = FeatureTable(columns, partition.values)
    return Dataset(table, partition.y, partition.weights, exposure=partition.exposure)


def extract_partition(dataset: Dataset, rows: IntArray) -> EncodedPartition:
    """Copy the rows of `dataset` at the indices `rows`."""
    subset = dataset.take_rows(rows)
    values = list(subset.table.values)
    return EncodedPartition(values, subset.y, subset.weights, exposure=subset.exposure)


def concatenate_partitions(*partitions: EncodedPartition) -> EncodedPartition:
    """Concatenate the rows of `partitions`. The result has no `holdout_mask`."""
    values, y, weights, _, groups, exposure = zip(*partitions, strict=True)
    return EncodedPartition(
        values=[np.concatenate(column_values) for column_values in zip(*values, strict=True)],
        y=np.concatenate(y),
        weights=_concatenate_optional(weights),
        groups=_concatenate_optional(groups),
        exposure=_concatenate_optional(exposure),
    )


def _concatenate_optional(arrays: Sequence[Any]) -> Array | None:
    return None if arrays[0] is None else np.concatenate(arrays)
