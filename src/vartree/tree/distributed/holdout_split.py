"""Selecting held-out rows of a partitioned table by row hash, by group or by date.

Each rule depends on a row's contents and not on its position, so duplicate rows and groups stay on
one side of the split without moving between partitions.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.data.dataset import Dataset
from vartree.data.duplicate_rows import compute_sample_size, find_rare_rows, select_key_columns
from vartree.data.row_hashing import RowHasher, mix_hashes
from vartree.data.schema import Column
from vartree.errors import InputError
from vartree.tree.distributed.cluster import (
    DelayedValue,
    delay_call,
    delay_value,
    persist_delayed,
    reduce_delayed,
)
from vartree.tree.distributed.partitioned_dataset import (
    EncodedPartition,
    PartitionedDataset,
    concatenate_partitions,
    extract_partition,
    to_dataset,
)

# Groups are counted in hash buckets, so that no list of all groups is needed. This is a prime.
GROUP_BUCKET_COUNT = 65_521


class DistributedHoldout(NamedTuple):
    data: PartitionedDataset
    """The same table, with a `holdout_mask` in each partition."""
    validation_set: Dataset
    """The held-out rows, or a subsample of them, gathered on the client."""
    duplicate_count: int
    """The number of rows of `validation_set` that duplicate another."""


class _HashHoldoutRule(NamedTuple):
    columns: tuple[Column, ...]
    compared_columns: list[int]
    value_counts: IntArray
    """The sum of `RowHasher.count_values` over all partitions."""
    fraction: float
    seed: int


def make_hash_holdout(
    dataset: PartitionedDataset, compared_columns: list[int], fraction: float, seed: int
) -> DistributedHoldout:
    """Hold out about `fraction` of the rows, by a hash of the target and `compared_columns`.

    The hash omits the columns in which the duplicates in a sample of the rows differ.
    """
    compared_columns = select_key_columns(
        _gather_random_sample(dataset), compared_columns, dataset.row_count
    )
    value_counts = reduce_delayed(
        dataset.apply_to_partitions(
            _count_values, dataset.columns, compared_columns, dataset.row_count
        ),
        _sum_counts,
    )
    rule = _HashHoldoutRule(dataset.columns, compared_columns, value_counts, fraction, seed)
    delayed_rule = delay_value(rule)
    marked_partitions = [
        delay_call(_mark_by_hash, partition, index, delayed_rule)
        for index, partition in enumerate(dataset.partitions)
    ]
    dataset = _replace_partitions(dataset, marked_partitions)
    validation_set = _gather_holdout(dataset, stride=1)

    hasher = RowHasher(validation_set, compared_columns)
    rows = validation_set.active_rows
    rare_hashes = hasher.hash_rows(rows[find_rare_rows(hasher, rows, value_counts)])
    duplicate_count = len(rare_hashes) - len(np.unique(rare_hashes))
    return DistributedHoldout(dataset, validation_set, duplicate_count)


def make_group_holdout(
    dataset: PartitionedDataset, fraction: float, seed: int
) -> DistributedHoldout:
    """Hold out whole groups that together have about `fraction` of the rows.

    If one large group makes the holdout a multiple of that size, only a subsample is gathered.
    """
    bucket_sizes = reduce_delayed(dataset.apply_to_partitions(_count_bucket_rows), _sum_counts)
    buckets = np.random.default_rng(seed).permutation(np.flatnonzero(bucket_sizes))
    if len(buckets) < 2:
        raise InputError("Every row is in the same group, so no group can be held out.")
    requested_size = fraction * dataset.row_count
    cumulative_sizes = bucket_sizes[buckets[:-1]].cumsum()  # one bucket is always left to train on
    last_index = int(abs(cumulative_sizes - requested_size).argmin())
    bucket_mask = np.isin(np.arange(GROUP_BUCKET_COUNT), buckets[: last_index + 1])
    dataset = _replace_partitions(dataset, dataset.apply_to_partitions(_mark_by_group, bucket_mask))
    stride = max(int(cumulative_sizes[last_index] / requested_size), 1)
    return DistributedHoldout(dataset, _gather_holdout(dataset, stride), duplicate_count=0)


def make_temporal_holdout(
    dataset: PartitionedDataset, date_column: int, cutoff_date: float, stride: int
) -> DistributedHoldout:
    """Hold out the rows from `cutoff_date` on, and gather one in every `stride` of them."""
    marked_partitions = dataset.apply_to_partitions(_mark_by_date, date_column, cutoff_date)
    dataset = replace(dataset, partitions=marked_partitions)
    return DistributedHoldout(dataset, _gather_holdout(dataset, stride), duplicate_count=0)


def _replace_partitions(
    dataset: PartitionedDataset, partitions: list[DelayedValue]
) -> PartitionedDataset:
    """Return `dataset` with new `partitions`, which are persisted if the old ones were."""
    if dataset.is_persisted:
        partitions = persist_delayed(partitions)
    return replace(dataset, partitions=partitions)


def _gather_random_sample(dataset: PartitionedDataset) -> Dataset:
    """Sample rows independently. The evenly spaced `subsample` never has adjacent duplicates."""
    fraction = compute_sample_size(dataset.row_count) / dataset.row_count
    delayed_columns = delay_value(dataset.columns)
    samples = [
        delay_call(_extract_random_sample, partition, index, delayed_columns, fraction)
        for index, partition in enumerate(dataset.partitions)
    ]
    return to_dataset(reduce_delayed(samples, concatenate_partitions), dataset.columns)


def _extract_random_sample(
    partition: EncodedPartition, partition_index: int, columns: tuple[Column, ...], fraction: float
) -> EncodedPartition:
    dataset = to_dataset(partition, columns)
    rows = dataset.active_rows
    is_selected = np.random.default_rng(partition_index).random(len(rows)) < fraction
    return extract_partition(dataset, rows[is_selected])


def _gather_holdout(dataset: PartitionedDataset, stride: int) -> Dataset:
    """Transfer one in every `stride` held-out rows of each partition to the client."""
    partitions = dataset.apply_to_partitions(_extract_holdout, dataset.columns, stride)
    return to_dataset(reduce_delayed(partitions, concatenate_partitions), dataset.columns)


def _extract_holdout(
    partition: EncodedPartition, arguments: tuple[tuple[Column, ...], int]
) -> EncodedPartition:
    columns, stride = arguments
    assert partition.holdout_mask is not None
    rows = np.flatnonzero(partition.holdout_mask)[::stride]
    return extract_partition(to_dataset(partition, columns), rows)


def _sum_counts(*counts: IntArray) -> IntArray:
    total: IntArray = np.sum(counts, axis=0, dtype=np.int32)
    return total


def _count_values(
    partition: EncodedPartition, arguments: tuple[tuple[Column, ...], list[int], int]
) -> IntArray:
    columns, compared_columns, total_row_count = arguments
    dataset = to_dataset(partition, columns)
    return RowHasher(dataset, compared_columns).count_values(dataset.active_rows, total_row_count)


def _mark_by_hash(
    partition: EncodedPartition, partition_index: int, rule: _HashHoldoutRule
) -> EncodedPartition:
    """Set `holdout_mask` regardless of row order, which a shuffle changes on each run."""
    dataset = to_dataset(partition, rule.columns)
    hasher = RowHasher(dataset, rule.compared_columns)
    rows = dataset.active_rows
    hashes = hasher.hash_rows(rows)
    # Common rows are equal by chance and are not duplicates, so each gets an independent hash.
    common = np.flatnonzero(~find_rare_rows(hasher, rows, rule.value_counts))
    ranks = _rank_equal_hashes(hashes[common], dataset.compute_relative_weights(rows[common]))
    hashes[common] += ranks + np.uint64(partition_index << 32)
    hashes += np.uint64(rule.seed)
    mix_hashes(hashes)
    holdout_mask = np.zeros(len(partition.y), np.bool_)
    holdout_mask[rows] = hashes < rule.fraction * 2.0**64
    return partition._replace(holdout_mask=holdout_mask)


def _rank_equal_hashes(hashes: Array, weights: FloatArray) -> Array:
    """Return the rank of each row among those with the same hash, by ascending weight."""
    order = np.lexsort((weights, hashes))
    sorted_hashes = hashes[order]
    ranks = np.empty(len(hashes), np.uint64)
    ranks[order] = np.arange(len(hashes)) - np.searchsorted(sorted_hashes, sorted_hashes)
    return ranks


def _count_bucket_rows(partition: EncodedPartition, _arguments: tuple[()]) -> IntArray:
    """Return the number of rows with positive weight, with shape (GROUP_BUCKET_COUNT,)."""
    buckets = _compute_group_buckets(partition)[_compute_active_mask(partition)]
    return np.bincount(buckets, minlength=GROUP_BUCKET_COUNT)


def _mark_by_group(partition: EncodedPartition, arguments: tuple[BoolArray]) -> EncodedPartition:
    (bucket_mask,) = arguments
    is_selected = bucket_mask[_compute_group_buckets(partition)]
    return partition._replace(holdout_mask=is_selected & _compute_active_mask(partition))


def _mark_by_date(partition: EncodedPartition, arguments: tuple[int, float]) -> EncodedPartition:
    date_column, cutoff_date = arguments
    times = partition.values[date_column]
    is_selected = (times >= cutoff_date) & np.isfinite(times)  # an infinite year has no horizon
    return partition._replace(holdout_mask=is_selected & _compute_active_mask(partition))


def _compute_group_buckets(partition: EncodedPartition) -> IntArray:
    assert partition.groups is not None
    return partition.groups % GROUP_BUCKET_COUNT


def _compute_active_mask(partition: EncodedPartition) -> BoolArray:
    """Return whether each row has a positive weight."""
    if partition.weights is None:
        return np.ones(len(partition.y), np.bool_)
    return partition.weights > 0
