"""Reporting values that did not occur in training: categories, UTC offsets and missing values."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from vartree.data.arrays import Array, IntArray
from vartree.data.dataset import TILE_ROWS, FeatureTable, get_column_pointer, read_value
from vartree.data.schema import MIXED_OFFSETS, UNSEEN_LEVEL_BITS, Column
from vartree.data.timezones import format_utc_offset
from vartree.jit import compile_kernel
from vartree.workers import WorkerPool

EXAMPLE_COUNT = 3
MAX_EXAMPLE_LENGTH = 100
# A few rows can all be missing by chance. An empty column is reported below this probability.
EMPTY_COLUMN_P_VALUE = 1e-6
ROWS_PER_JOB = 65_536


class UnseenValues:
    """Per-column counts of unseen values, accumulated over one or more batches of rows."""

    def __init__(self, missing_fractions: Mapping[str, float], n_jobs: int | None = 1) -> None:
        """`missing_fractions` has each used column's fraction of missing values in training."""
        self._missing_fractions = missing_fractions
        self._n_jobs = n_jobs
        self._row_count = 0
        self._missing_counts: dict[str, int] = {}
        self._unseen_counts: dict[str, int] = {}
        self._examples: dict[str, dict[str, None]] = {}
        self._columns: dict[str, Column] = {}

    def add_values(self, column: Column, row_count: int, values: Iterable[str]) -> None:
        """Record rows with unseen categories or offsets. `values` has the most frequent first."""
        self._columns[column.name] = column
        self._unseen_counts[column.name] = self.get_count(column.name) + row_count
        examples = self._examples.setdefault(column.name, {})
        for value in values:
            if len(examples) > EXAMPLE_COUNT:
                break
            examples[value] = None

    def add_offsets(self, column: Column, offsets: IntArray) -> None:
        """Record the rows whose UTC offset, in seconds, is not in `column.utc_offsets`."""
        unseen = Counter(offsets[~np.isin(offsets, column.utc_offsets)].tolist())
        if unseen:
            texts = (format_utc_offset(offset) for offset, _ in unseen.most_common())
            self.add_values(column, unseen.total(), texts)

    def add_missing(self, table: FeatureTable, column_indices: Sequence[int]) -> None:
        """Count the missing values in those of these columns that could be reported."""
        row_count = table.row_count
        self._row_count += row_count
        column_indices = [index for index in column_indices if self._can_report(table, index)]
        if not column_indices:
            return
        indices = np.array(column_indices, np.int64)

        def count_range(row_range: tuple[int, int]) -> IntArray:
            counts = np.zeros(len(indices), np.int64)
            _count_missing(table.layout, indices, *row_range, counts)
            return counts

        if row_count <= ROWS_PER_JOB:
            counts = count_range((0, row_count))
        else:
            with WorkerPool(self._n_jobs, row_count) as workers:
                row_ranges = workers.split_range(row_count, row_count)
                counts = np.sum(workers.map(count_range, row_ranges), axis=0)
        for index, count in zip(column_indices, counts.tolist(), strict=True):
            if count:
                name = table.columns[index].name
                self._missing_counts[name] = self._missing_counts.get(name, 0) + count

    def get_count(self, name: str) -> int:
        """Return the number of rows with an unseen category or offset in the column `name`."""
        return self._unseen_counts.get(name, 0)

    def format_examples(self, name: str) -> str:
        examples = [repr(value[:MAX_EXAMPLE_LENGTH]) for value in self._examples[name]]
        listed = ", ".join(examples[:EXAMPLE_COUNT])
        return f"{listed} and others" if len(examples) > EXAMPLE_COUNT else listed

    def format_messages(self) -> list[str]:
        messages = [self._format_unseen_message(column) for column in self._columns.values()]
        for name, count in self._missing_counts.items():
            fraction = self._missing_fractions[name]
            if count == self._row_count > 1 and fraction**count < EMPTY_COLUMN_P_VALUE:
                messages.append(
                    f"Column {name!r} is empty in all {count:,} rows, so the predictions cannot "
                    "use it. Check the source of the column."
                )
            elif fraction == 0:
                messages.append(
                    f"Column {name!r} has a missing value in {_format_row_count(count)}, but had "
                    "none in training. Each split sends it to the branch with the most training "
                    "weight, and a linear term imputes a typical value, so check the source of "
                    "the column."
                )
        return messages

    def _can_report(self, table: FeatureTable, column_index: int) -> bool:
        """A column that had missing values in training is reported only if it is empty."""
        if self._missing_fractions[table.columns[column_index].name] == 0:
            return True
        return table.row_count > 0 and math.isnan(table.values[column_index][0])

    def _format_unseen_message(self, column: Column) -> str:
        name = column.name
        occurrences = f"in {_format_row_count(self.get_count(name))}: {self.format_examples(name)}"
        if column.kind != "date":
            return (
                f"Column {name!r} has an unseen category {occurrences}. Each split sends an unseen "
                "category to the branch with the most training weight, so check the spelling."
            )
        training_offsets = ", ".join(map(format_utc_offset, column.utc_offsets))
        is_mixed = column.timezone == MIXED_OFFSETS
        applied_offset = "each time's own offset" if is_mixed else training_offsets
        return (
            f"Column {name!r} has an unseen UTC offset {occurrences}. Training had "
            f"{training_offsets}. Calendar parts such as the hour are read at {applied_offset}, "
            "so check that this is the local time."
        )


def _format_row_count(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


@compile_kernel
def _count_missing(
    layout: Array, column_indices: IntArray, start: int, end: int, counts: IntArray
) -> None:
    for tile_start in range(start, end, TILE_ROWS):
        for index in range(len(column_indices)):
            pointer = get_column_pointer(layout, column_indices[index])
            for row in range(tile_start, min(tile_start + TILE_ROWS, end)):
                value = read_value(pointer, row)
                if np.isnan(value):  # an unseen level of an ordered category is a NaN too
                    counts[index] += np.float64(value).view(np.int64) != UNSEEN_LEVEL_BITS
