"""Distinguishing duplicate rows from rows that agree by chance or by the table's structure.

A duplicate in another fold rewards a tree for overfitting, but holding out ordinary rows together
hides true effects. Two rows are a *match* if they have the same target and the values in which
they agree are *rare*: they have few expected matches, as `row_hashing` defines them. The other
columns may hold anything.

Real columns are not independent, so one match proves little. The matches at each *distance*, the
number of unequal columns, are therefore accepted or rejected together, by testing three other
explanations: chance, shared attributes, and a target that is a function of a few columns.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.data.dataset import Dataset
from vartree.data.row_hashing import RowHasher, shuffle_hash_order

MAX_EXPECTED_MATCHES = 0.01  # values with fewer expected matches are rare
MAX_FALSE_DISCOVERY_RATE = 0.2
MAX_RELATIVE_MISMATCH = 0.25  # the rate of unequal targets, relative to that of random pairs
MIN_TABLE_WIDE_FRACTION = 2 / 3  # of the rows; matches in so many are stronger evidence
MAX_ENTROPY = 500  # keeps its exponential finite
MIN_KEY_AGREEMENT = 0.75  # the fraction of matches that agree in a key column
MAX_ROWS_PER_TARGET = 500
MAX_ROWS_PER_KEY = 5  # the mean above which keys of varying frequency are entities

# Rows are compared only if they are near each other in a block of rows with an equal prefix.
MAX_FIELD_ORDERS = 8
BLOCK_EXPECTED_MATCHES = 1.0
BLOCK_WINDOW = 3


class RowPairs(NamedTuple):
    """Arrays of shape (pair_count,)."""

    first_rows: IntArray
    second_rows: IntArray
    distances: IntArray
    expected_matches: FloatArray
    """For the columns in which the pair agrees."""

    def select_pairs(self, mask: BoolArray) -> RowPairs:
        return RowPairs(*(array[mask] for array in self))  # type: ignore[arg-type]


class DuplicateSearch:
    """Searches `rows`, which are all or a random sample of a table's `total_row_count` rows."""

    def __init__(
        self, dataset: Dataset, column_indices: Sequence[int], rows: IntArray, total_row_count: int
    ) -> None:
        self._sampling_fraction = len(rows) / total_row_count
        self._max_expected_matches = MAX_EXPECTED_MATCHES * self._sampling_fraction
        self._hasher = RowHasher(dataset, column_indices)
        self._column_count = len(column_indices)
        self._rows = rows
        self._counts = self._hasher.count_values(rows, len(rows))
        # A level is the rank of a target among the distinct targets.
        _, levels, counts = np.unique(dataset.y[rows], return_inverse=True, return_counts=True)
        self._target_levels = np.zeros(len(dataset.y), np.int32)
        self._target_levels[rows] = levels
        self._has_repeated_target = counts[levels] > 1
        self._level_frequencies = counts / len(rows)
        self._random_match_rate = float(self._level_frequencies @ self._level_frequencies)

    def find_duplicate_pairs(self, rejects_lookups: bool = True) -> RowPairs:
        """Return enough pairs to connect each group of duplicates."""
        matches = self._find_matches()
        is_accepted = np.zeros(len(matches.distances), np.bool_)
        distances = np.flatnonzero(np.bincount(matches.distances)).tolist()
        for distance in distances:
            mask = matches.distances == distance
            pairs = matches.select_pairs(mask)
            if self._are_duplicates(pairs, distance, is_nearest=distance == distances[0]):
                is_accepted[mask] = not (rejects_lookups and self._is_lookup_target(pairs))
        return matches.select_pairs(is_accepted)

    def find_key_fields(self, pairs: RowPairs) -> IntArray:
        """Return the fields, other than the target, in which most of `pairs` agree."""
        return np.flatnonzero(self._compute_agreement_rates(pairs) >= MIN_KEY_AGREEMENT)

    def _compute_agreement_rates(self, pairs: RowPairs) -> FloatArray:
        comparison = self._hasher.compare_rows(pairs.first_rows, pairs.second_rows, self._counts)
        return comparison.agreement_counts / max(len(pairs.distances), 1)

    def _find_matches(self) -> RowPairs:
        """Return the matches, with the target included in their `expected_matches`."""
        pairs = self._find_candidate_pairs(self._rows[self._has_repeated_target], by_target=True)
        target_frequencies = self._level_frequencies[self._target_levels[pairs.first_rows]]
        pairs = pairs._replace(expected_matches=pairs.expected_matches * target_frequencies)
        is_rare = pairs.expected_matches < self._max_expected_matches
        return pairs.select_pairs(is_rare & (self._compare_targets(pairs) == 0))

    def _find_candidate_pairs(self, rows: IntArray, by_target: bool) -> RowPairs:
        """Compare the `rows` that agree in a run of consecutive columns, and optionally the target.

        The runs start at several columns, so that one of them avoids the unequal columns.
        """
        column_count = self._column_count
        order_count = min(column_count, MAX_FIELD_ORDERS)
        starts = np.arange(order_count) * column_count // order_count
        field_orders = (starts[:, np.newaxis] + np.arange(column_count)) % column_count
        if by_target:
            field_orders = np.insert(field_orders, 0, self._hasher.target_field, axis=1)
        hashes, _ = self._hasher.hash_prefixes(
            rows, self._counts, field_orders, BLOCK_EXPECTED_MATCHES
        )
        # Which rows of a block are compared must depend neither on the input order nor the target.
        shuffled_indices = shuffle_hash_order(self._hasher.hash_rows(rows).argsort())
        first_rows, second_rows = rows[_pair_equal_hashes(hashes, shuffled_indices)]
        comparison = self._hasher.compare_rows(first_rows, second_rows, self._counts)
        return RowPairs(first_rows, second_rows, comparison.distances, comparison.expected_matches)

    def _compare_targets(self, pairs: RowPairs) -> IntArray:
        """Return how many levels apart the targets of each pair are."""
        levels = self._target_levels
        return np.abs(levels[pairs.first_rows] - levels[pairs.second_rows])

    @cached_property
    def _control_pairs(self) -> RowPairs:
        """Pairs that agree in rare columns, selected without regard to the target."""
        pairs = self._find_candidate_pairs(self._rows, by_target=False)
        return pairs.select_pairs(pairs.expected_matches < self._max_expected_matches)

    def _are_duplicates(self, matches: RowPairs, distance: int, is_nearest: bool) -> bool:
        """Test the `matches` at `distance`. `is_nearest` is whether none has a lower distance."""
        is_table_wide = self._is_table_wide(matches)
        # Among the many subsets of a few columns, some are dependent enough to give matches.
        # A sample cannot show that they are table-wide unless an equal target is itself evidence.
        rows_per_target = self._random_match_rate * len(self._rows) / self._sampling_fraction
        is_conclusive = self._sampling_fraction == 1 or rows_per_target <= MAX_ROWS_PER_TARGET
        if 2 * distance > self._column_count and not (is_table_wide and is_conclusive):
            return False
        if self._estimate_chance_matches(matches) > MAX_FALSE_DISCOVERY_RATE * len(
            matches.distances
        ):
            return False
        controls = self._control_pairs.select_pairs(self._control_pairs.distances == distance)
        level_differences = self._compare_targets(controls)
        mismatch_count = int(np.count_nonzero(level_differences))
        if not self._has_many_mismatches(mismatch_count, len(level_differences)):
            return True
        # These rows share attributes, as one customer's do, but may have duplicates as well.
        # In a sample, a few large groups give as many matches as table-wide duplicates do.
        is_plausible = is_nearest or (is_table_wide and self._sampling_fraction == 1)
        return is_plausible and self._has_copied_targets(level_differences)

    def _is_table_wide(self, matches: RowPairs) -> bool:
        matched_rows = np.concatenate([matches.first_rows, matches.second_rows])
        min_row_count = MIN_TABLE_WIDE_FRACTION * self._sampling_fraction * len(self._rows)
        return (
            len(matched_rows) >= min_row_count
            and len(_count_equal_values(matched_rows)) >= min_row_count
        )

    def _estimate_chance_matches(self, matches: RowPairs) -> float:
        """Return how many pairs like `matches` there would be if the columns were independent."""
        # Each set of equal columns is another chance. The entropy gives their effective number.
        rates = self._compute_agreement_rates(matches)
        entropy = -np.log(rates**rates * (1 - rates) ** (1 - rates)).sum()
        column_set_count = np.exp(min(entropy, MAX_ENTROPY))
        return float(column_set_count * len(self._rows) * matches.expected_matches.mean() / 2)

    def _has_many_mismatches(self, mismatch_count: float, pair_count: float) -> bool:
        """Compare `mismatch_count` with the unequal targets of `pair_count` random pairs."""
        random_mismatch_count = (1 - self._random_match_rate) * pair_count
        return bool(mismatch_count > MAX_RELATIVE_MISMATCH * random_mismatch_count)

    def _has_copied_targets(self, level_differences: IntArray) -> bool:
        """Return whether equal targets far outnumber adjacent ones, unlike merely similar ones."""
        random_adjacency_rate = 2 * self._level_frequencies[1:] @ self._level_frequencies[:-1]
        adjacent_count = np.count_nonzero(level_differences == 1) + 1  # 0 would prove nothing
        chance_match_count = adjacent_count * self._random_match_rate / random_adjacency_rate
        match_count = np.count_nonzero(level_differences == 0)
        return bool(chance_match_count <= MAX_FALSE_DISCOVERY_RATE * match_count)

    def _is_lookup_target(self, pairs: RowPairs) -> bool:
        """Return whether the target is a function of a key that recurs, and will in new rows."""
        key_fields = self.find_key_fields(pairs)
        keys, expected_matches = self._hasher.hash_prefixes(
            self._rows, self._counts, key_fields[np.newaxis], 0.0
        )
        key_sizes = _count_equal_values(keys[0])
        fields = np.append(key_fields, self._hasher.target_field)
        record_sizes = _count_equal_values(self._hasher.hash_rows(self._rows, fields))
        key_pair_count = float(key_sizes @ (key_sizes - 1)) / 2
        mismatch_count = key_pair_count - float(record_sizes @ (record_sizes - 1)) / 2
        chance_pair_count = min(float(expected_matches.sum()) / 2, key_pair_count)
        # Keys that are equal by chance have different targets, unless the key determines it.
        if self._has_many_mismatches(mismatch_count, chance_pair_count):
            return False
        # Keys that are drawn at random have at least the Poisson variance, unlike repeated tables.
        if key_sizes.var() <= (key_sizes.mean() - 1) / 2:
            return False
        has_other_columns = len(key_fields) < self._column_count
        rows_per_key = 1 + (key_sizes.mean() - 1) / self._sampling_fraction
        is_entity = has_other_columns and rows_per_key > MAX_ROWS_PER_KEY
        return bool(is_entity or 2 * chance_pair_count > key_pair_count)


def _count_equal_values(values: Array) -> IntArray:
    return np.unique(values, return_counts=True)[1]


def _pair_equal_hashes(hashes: Array, shuffled_indices: IntArray) -> IntArray:
    """Pair each of `shuffled_indices` with the next `BLOCK_WINDOW` that have its hash.

    `hashes` has shape (order_count, row_count). The result holds the distinct pairs of all orders,
    with shape (2, pair_count), sorted for memory locality.
    """
    hashes = hashes.take(shuffled_indices, axis=1)
    row_count = hashes.shape[1]
    # With the index in the low bits, a plain sort does the work of a slower stable argsort.
    index_bits = row_count.bit_length()
    index_mask = 2**index_bits - 1
    hashes <<= index_bits
    hashes |= np.arange(row_count, dtype=np.uint64)
    hashes.sort()
    pair_codes = []
    for order_hashes in np.array_split(hashes, 1 + hashes.size // 2**20):  # bounds the memory
        indices = shuffled_indices[(order_hashes & index_mask).view(np.int64).ravel()]
        blocks = (order_hashes >> index_bits).ravel()
        for offset in range(1, BLOCK_WINDOW + 1):
            starts = np.flatnonzero(blocks[offset:] == blocks[:-offset])
            pair_codes.append(indices[starts] << index_bits | indices[starts + offset])
    codes = np.sort(np.concatenate(pair_codes))
    codes = codes[np.diff(codes, prepend=-1) > 0]
    return np.stack([codes >> index_bits, codes & index_mask])
