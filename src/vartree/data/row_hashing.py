"""Hashing and comparing rows, and estimating how many rows would match one by chance.

The *expected matches* of some of a row's values are the row count × the product of the values'
frequencies: the number of rows that would have them all if the columns were independent.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.dataset import (
    TILE_ROWS,
    Dataset,
    build_column_layout,
    get_column_pointer,
    read_value,
)
from vartree.jit import compile_inline, compile_kernel, to_unsigned

# Values are counted in hash buckets, so that the counts of partitions can be summed.
MIN_BUCKETS = 16
MAX_BUCKETS = 2**16
MAX_TOTAL_BUCKETS = 2**22  # over all columns; with more columns, each needs less precision
BUCKETS_PER_ROW = 8


class RowComparison(NamedTuple):
    """The result of comparing pairs of rows in every field but the target."""

    distances: IntArray
    """Each pair's number of unequal fields."""
    expected_matches: FloatArray
    """For each pair's equal fields."""
    agreement_counts: IntArray
    """Each field's number of pairs that are equal in it."""


class RowHasher:
    """Hashes, counts and compares the values of a dataset's target and of the given columns.

    A *field* is an index into `column_indices`, or `target_field`. `rows` have the dtype of
    `active_rows`, and `counts` is the result of `count_values`, summed over any partitions.
    """

    def __init__(self, dataset: Dataset, column_indices: Sequence[int]) -> None:
        self._dataset = dataset  # keeps the addresses in the layout valid
        feature_layout = dataset.table.layout[list(column_indices)]
        self._layout = np.append(feature_layout, build_column_layout([dataset.y]))
        self.target_field = len(column_indices)

    def hash_rows(self, rows: IntArray, fields: IntArray | None = None) -> Array:
        """Return a uint64 hash of `fields`, by default all, for each of `rows`."""
        hashes = np.zeros(len(rows), np.uint64)
        _hash_rows(self._layout if fields is None else self._layout[fields], rows, hashes)
        return hashes

    def count_values(self, rows: IntArray, total_row_count: int) -> IntArray:
        """Count `rows` per bucket, with shape (field_count, bucket_count).

        `total_row_count` is that of all partitions, so that their results have the same shape.
        """
        field_count = len(self._layout)
        bucket_budget = max(MAX_TOTAL_BUCKETS // field_count, MIN_BUCKETS)
        max_bucket_count = min(bucket_budget, MAX_BUCKETS, BUCKETS_PER_ROW * total_row_count)
        bucket_count = 1 << (max_bucket_count.bit_length() - 1)  # a power of two
        counts = np.zeros((field_count, bucket_count), np.int32)
        _count_values(self._layout, rows, counts)
        return counts

    def hash_prefixes(
        self, rows: IntArray, counts: IntArray, field_orders: IntArray, max_matches: float
    ) -> tuple[Array, FloatArray]:
        """Hash each row's shortest prefix of fields with fewer than `max_matches` expected matches.

        `field_orders` has shape (order_count, length). Return the hashes and the expected matches,
        both with shape (order_count, len(rows)). A row with no such prefix uses the whole order.
        """
        total_row_count = int(counts[0].sum())
        hashes = np.zeros((len(field_orders), len(rows)), np.uint64)
        matches = np.full(hashes.shape, float(total_row_count))
        _hash_prefixes(
            self._layout, rows, counts, total_row_count, field_orders, max_matches, hashes, matches
        )
        return hashes, matches

    def compare_rows(
        self, first_rows: IntArray, second_rows: IntArray, counts: IntArray
    ) -> RowComparison:
        total_row_count = int(counts[0].sum())
        comparison = RowComparison(
            distances=np.zeros(len(first_rows), np.intp),
            expected_matches=np.full(len(first_rows), float(total_row_count)),
            agreement_counts=np.zeros(self.target_field, np.intp),
        )
        layout = self._layout[:-1]
        _compare_rows(layout, first_rows, second_rows, counts, total_row_count, *comparison)
        return comparison


def shuffle_rows_by_hash(dataset: Dataset, column_indices: Sequence[int]) -> IntArray:
    """Return the active rows in a random order that is independent of the input order."""
    rows = dataset.active_rows
    hashes = RowHasher(dataset, column_indices).hash_rows(rows)
    if dataset.weights is None:
        order = hashes.argsort()
    else:
        order = np.lexsort((dataset.weights[rows], hashes))
    return rows[shuffle_hash_order(order)]


def shuffle_hash_order(hash_order: IntArray) -> IntArray:
    """Apply a fixed permutation to `hash_order`, in which equal rows are adjacent."""
    return hash_order[np.random.default_rng(0).permutation(len(hash_order))]


@compile_inline
def _mix_bits(bits: int) -> int:
    """Apply the finalizer of SplitMix64."""
    bits = (bits ^ bits >> to_unsigned(30)) * to_unsigned(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> to_unsigned(27)) * to_unsigned(0x94D049BB133111EB)
    return bits ^ bits >> to_unsigned(31)


@compile_inline
def _extend_hash(prefix_hash: int, bits: int) -> int:
    return _mix_bits(prefix_hash + bits + to_unsigned(1))


@compile_inline
def _to_canonical_bits(value: float) -> int:
    """Return the bits of `value`, with one pattern for 0.0 and -0.0 and one for every NaN."""
    return to_unsigned(np.float64(math.nan if np.isnan(value) else value + 0.0).view(np.uint64))


@compile_kernel
def mix_hashes(keys: Array) -> None:
    """Replace each of the uint64 `keys` with its hash, in place."""
    for index in range(len(keys)):
        keys[index] = _mix_bits(keys[index])


@compile_kernel
def _hash_rows(layout: Array, rows: IntArray, hashes: Array) -> None:
    for tile_start in range(0, len(rows), TILE_ROWS):
        tile_end = min(tile_start + TILE_ROWS, len(rows))
        for column in range(len(layout)):
            pointer = get_column_pointer(layout, column)
            for index in range(to_unsigned(tile_start), to_unsigned(tile_end)):
                bits = _to_canonical_bits(read_value(pointer, rows[index]))
                hashes[index] = _extend_hash(hashes[index], bits)


@compile_kernel
def _count_values(layout: Array, rows: IntArray, counts: IntArray) -> None:
    bucket_mask = to_unsigned(counts.shape[1] - 1)
    for tile_start in range(0, len(rows), TILE_ROWS):
        for column in range(len(layout)):
            pointer = get_column_pointer(layout, column)
            for row in rows[tile_start : tile_start + TILE_ROWS]:
                bucket = _mix_bits(_to_canonical_bits(read_value(pointer, row))) & bucket_mask
                counts[column, bucket] += 1


@compile_kernel
def _hash_prefixes(
    layout: Array,
    rows: IntArray,
    counts: IntArray,
    total_row_count: int,
    field_orders: IntArray,
    max_matches: float,
    hashes: Array,
    matches: FloatArray,
) -> None:
    bucket_mask = to_unsigned(counts.shape[1] - 1)
    inverse_row_count = 1 / total_row_count
    for tile_start in range(0, len(rows), TILE_ROWS):
        tile_end = min(tile_start + TILE_ROWS, len(rows))
        for order in range(len(field_orders)):
            for position in range(field_orders.shape[1]):
                field = field_orders[order, position]
                pointer = get_column_pointer(layout, field)
                is_tile_complete = True
                for index in range(to_unsigned(tile_start), to_unsigned(tile_end)):
                    if matches[order, index] >= max_matches:
                        is_tile_complete = False
                        bits = _to_canonical_bits(read_value(pointer, rows[index]))
                        count = counts[field, _mix_bits(bits) & bucket_mask]
                        matches[order, index] *= count * inverse_row_count
                        hashes[order, index] = _extend_hash(hashes[order, index], bits)
                if is_tile_complete:
                    break


@compile_kernel
def _compare_rows(
    layout: Array,
    first_rows: IntArray,
    second_rows: IntArray,
    counts: IntArray,
    total_row_count: int,
    distances: IntArray,
    matches: FloatArray,
    agreement_counts: IntArray,
) -> None:
    bucket_mask = to_unsigned(counts.shape[1] - 1)
    inverse_row_count = 1 / total_row_count
    for tile_start in range(0, len(first_rows), TILE_ROWS):
        tile_end = min(tile_start + TILE_ROWS, len(first_rows))
        for field in range(len(layout)):
            pointer = get_column_pointer(layout, field)
            for index in range(to_unsigned(tile_start), to_unsigned(tile_end)):
                bits = _to_canonical_bits(read_value(pointer, first_rows[index]))
                if bits == _to_canonical_bits(read_value(pointer, second_rows[index])):
                    count = counts[field, _mix_bits(bits) & bucket_mask]
                    matches[index] *= count * inverse_row_count
                    agreement_counts[field] += 1
                else:
                    distances[index] += 1
