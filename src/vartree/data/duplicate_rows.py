"""Grouping duplicate rows, so that validation holds them out together."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from vartree.data.arrays import BoolArray, IntArray
from vartree.data.dataset import Dataset
from vartree.data.duplicate_search import MAX_EXPECTED_MATCHES, DuplicateSearch, RowPairs
from vartree.data.quality_checks import find_row_id_columns
from vartree.data.row_hashing import RowHasher

MAX_GROUP_SIZE = 20  # a larger group is a chain or an entity, unless its rows are fully equal
MIN_SAMPLE_ROWS = 2048
SAMPLE_SIZE_FACTOR = 24
MIN_DUPLICATE_FRACTION = 0.01  # of a sampled table; fewer duplicates barely bias the validation


def select_comparison_columns(
    dataset: Dataset, row_count: int, ignored_names: Collection[str]
) -> list[int]:
    """Return the indices of the input columns on which rows are compared.

    Row numbers and identifiers are excluded, since a duplicate may have been given a new one.
    """
    candidates = [
        index
        for index, column in enumerate(dataset.table.columns)
        if column.name not in ignored_names
        and not column.date_part
        and 2 * len(column.categories) <= row_count
    ]
    return sorted(set(candidates).difference(find_row_id_columns(dataset, candidates, row_count)))


def compute_sample_size(row_count: int) -> int:
    """Return the size of a random sample that has pairs of duplicates if the table has many.

    If a fraction f of the rows are duplicates, c × sqrt(`row_count`) rows have c² × f such pairs.
    """
    return min(max(MIN_SAMPLE_ROWS, SAMPLE_SIZE_FACTOR * math.isqrt(row_count)), row_count)


def find_first_occurrences(dataset: Dataset, column_indices: Sequence[int]) -> IntArray | None:
    """Return, for each active row, the index in `active_rows` of its first occurrence.

    A row that is no duplicate gets its own index. The result is None if there are no duplicates,
    or if a sample of a large table shows fewer than `MIN_DUPLICATE_FRACTION`.
    """
    rows = dataset.active_rows
    if not len(column_indices) or not _may_have_duplicates(dataset, column_indices):
        return None
    search = DuplicateSearch(dataset, column_indices, rows, len(rows))
    pairs = search.find_duplicate_pairs()
    # An oversized group loses its most distant pairs, until its parts are small enough.
    while len(pairs.distances):
        roots = _find_component_roots(pairs, len(dataset.y))
        is_oversized = np.bincount(roots)[roots[pairs.first_rows]] > MAX_GROUP_SIZE
        max_distance = pairs.distances[is_oversized].max(initial=0)
        if max_distance == 0:
            key_indices = [column_indices[field] for field in search.find_key_fields(pairs)]
            return _group_common_rows(dataset, key_indices, np.searchsorted(rows, roots[rows]))
        pairs = pairs.select_pairs(~is_oversized | (pairs.distances < max_distance))
    return None


def _group_common_rows(
    dataset: Dataset, key_indices: Sequence[int], first_occurrences: IntArray
) -> IntArray:
    """Extend `first_occurrences` to the rows whose values are too common to prove anything.

    If the rare rows are repeated k times, so are the others. Equal rows are interchangeable, so any
    k of them can stand for one row and its duplicates.
    """
    rows = dataset.active_rows
    hasher = RowHasher(dataset, key_indices)
    is_rare = find_rare_rows(hasher, rows, hasher.count_values(rows, len(rows)))
    rare_group_count = len(np.unique(first_occurrences[is_rare]))
    repeat_count = round(np.count_nonzero(is_rare) / max(rare_group_count, 1))
    if repeat_count < 2:
        return first_occurrences
    is_single = np.bincount(first_occurrences)[first_occurrences] == 1
    indices = np.flatnonzero(is_single)
    hashes = hasher.hash_rows(rows[indices])
    order = hashes.argsort(kind="stable")
    indices, hashes = indices[order], hashes[order]
    positions = np.arange(len(indices))
    offsets = (positions - hashes.searchsorted(hashes)) % repeat_count
    first_occurrences[indices] = indices[positions - offsets]
    return first_occurrences


def _may_have_duplicates(dataset: Dataset, column_indices: Sequence[int]) -> bool:
    rows = dataset.active_rows
    sample_size = compute_sample_size(len(rows))
    sample = np.sort(np.random.default_rng(0).choice(rows, sample_size, replace=False))
    if np.diff(np.sort(dataset.y[sample] / 2)).all():  # Halving prevents overflow.
        return False
    if sample_size == len(rows):
        return True
    search = DuplicateSearch(dataset, column_indices, sample, len(rows))
    # A sample of a repeated table has keys of varying frequency, so it looks like a lookup table.
    pair_count = len(search.find_duplicate_pairs(rejects_lookups=False).distances)
    return pair_count >= MIN_DUPLICATE_FRACTION * sample_size**2 / len(rows)


def select_key_columns(sample: Dataset, column_indices: Sequence[int], row_count: int) -> list[int]:
    """Return the `column_indices` in which most duplicates agree, or else all of them.

    `sample` is a random sample of a table of `row_count` rows.
    """
    if not len(column_indices) or not len(sample.active_rows):
        return list(column_indices)
    search = DuplicateSearch(sample, column_indices, sample.active_rows, row_count)
    key_fields = search.find_key_fields(search.find_duplicate_pairs())
    return [column_indices[field] for field in key_fields] or list(column_indices)


def find_rare_rows(hasher: RowHasher, rows: IntArray, counts: IntArray) -> BoolArray:
    """Return whether each of `rows` is rare in all fields together."""
    field_orders = np.arange(hasher.target_field + 1)[np.newaxis]
    _, expected_matches = hasher.hash_prefixes(rows, counts, field_orders, MAX_EXPECTED_MATCHES)
    return np.asarray(expected_matches[0] < MAX_EXPECTED_MATCHES)


def _find_component_roots(pairs: RowPairs, row_count: int) -> IntArray:
    """Return the lowest row that `pairs` connect to each row, with shape (row_count,)."""
    roots = np.arange(row_count)
    while True:
        first_roots, second_roots = roots[pairs.first_rows], roots[pairs.second_rows]
        if np.array_equal(first_roots, second_roots):
            return roots
        lower_roots = np.minimum(first_roots, second_roots)
        np.minimum.at(roots, np.maximum(first_roots, second_roots), lower_roots)
        while not np.array_equal(parent_roots := roots[roots], roots):
            roots = parent_roots
