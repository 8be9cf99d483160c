"""Cross-validation folds: shuffled, grouped, time-ordered or supplied by the user."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, IntArray
from vartree.data.dataset import Dataset
from vartree.data.duplicate_rows import find_first_occurrences, select_comparison_columns
from vartree.data.time_columns import TimeColumn, find_last_time
from vartree.errors import InputError
from vartree.model.validation import ValidationScheme

DEFAULT_FOLD_COUNT = 5
"""The conventional count, which takes half the time of 10 folds."""
REPEAT_ROW_BUDGET = 8_000
"""By default, cross-validation is repeated while it holds out at most this many rows in total.
On a small dataset, repeats are cheap and make the selection more stable."""
MAX_REPEATS = 4
SUFFICIENT_HELD_OUT_ROWS = 20_000
"""This many held-out rows estimate a mean squared error to about 1%."""
# Time-ordered folds train on between these fractions of the rows. Shorter histories would say
# little about a tree that has them all.
MIN_HISTORY_FRACTION = 0.5
MAX_HISTORY_FRACTION = 0.8
FORECAST_FRACTION = 0.25
"""Each time-ordered fold tests on at most this fraction of the rows."""


class Fold(NamedTuple):
    """Masks of shape (row_count,). A row of zero weight is in neither."""

    train_mask: BoolArray
    test_mask: BoolArray

    def get_rows(self, dataset: Dataset) -> tuple[IntArray, IntArray]:
        """Return the indices of the training rows and of the test rows."""
        rows = dataset.active_rows
        return rows[self.train_mask[rows]], rows[self.test_mask[rows]]


class FoldSet(NamedTuple):
    scheme: ValidationScheme
    folds: list[Fold]
    """The folds of all repeats, one repeat after another."""
    repeat_count: int = 1
    duplicate_rows: IntArray = np.empty(0, np.intp)
    """The rows that were assigned to the fold of an earlier row that they duplicate."""
    start_times: tuple[float, ...] = ()
    """For time-ordered folds, the first held-out time of each."""
    time_index: int | None = None
    """For time-ordered folds, the `TimeColumn.column_index`."""

    @property
    def held_out_count(self) -> int:
        """The number of distinct held-out rows. Repeats and duplicate rows add no information."""
        return int(self._held_out_mask.sum()) - self.duplicate_count

    @property
    def duplicate_count(self) -> int:
        """The number of held-out rows that duplicate an earlier row."""
        if not len(self.duplicate_rows):
            return 0
        return int(self._held_out_mask[self.duplicate_rows].sum())

    @property
    def _held_out_mask(self) -> BoolArray:
        return np.asarray(np.any([fold.test_mask for fold in self.folds], axis=0))

    def list_held_out_rows(self) -> tuple[IntArray, IntArray]:
        """Return the fold index and the row index of each held-out row, fold by fold."""
        fold_rows = [np.flatnonzero(fold.test_mask) for fold in self.folds]
        fold_indices = np.repeat(np.arange(len(fold_rows)), [len(rows) for rows in fold_rows])
        return fold_indices, np.concatenate(fold_rows)

    def take_first_folds(self, fold_count: int) -> FoldSet:
        repeat_count = -(-fold_count * self.repeat_count // len(self.folds))
        return self._replace(folds=self.folds[:fold_count], repeat_count=repeat_count)

    def limit_folds(
        self,
        sufficient_rows: int = SUFFICIENT_HELD_OUT_ROWS,
        max_fold_count: int | None = DEFAULT_FOLD_COUNT,
    ) -> FoldSet:
        """Keep the fewest folds that hold out `sufficient_rows`, and at most `max_fold_count`.

        Only shuffled folds are interchangeable, so every other scheme keeps all its folds.
        """
        if self.scheme != "shuffled":
            return self
        folds = self.folds[:max_fold_count]
        cumulative_rows = np.cumsum([np.count_nonzero(fold.test_mask) for fold in folds])
        required_count = 1 + int(np.searchsorted(cumulative_rows, sufficient_rows))
        return self.take_first_folds(min(required_count, len(folds)))


def make_folds(
    dataset: Dataset,
    cv: Any = None,
    seed: Any = 0,
    groups: Array | None = None,
    time: TimeColumn | None = None,
    excluded_features: Collection[str] = (),
) -> FoldSet:
    """Make the folds for `cv`, which is None, a fold count or an iterable of (train, test) pairs.

    `groups` has shape (row_count,). Shuffled folds keep duplicate rows together, and
    the comparison of rows ignores `excluded_features` and columns of row numbers.
    """
    if isinstance(cv, Iterable):
        return FoldSet("given", _convert_splits(dataset, cv))
    fold_count = cv or DEFAULT_FOLD_COUNT
    if groups is not None:
        return make_grouped_folds(dataset, groups, fold_count, seed)
    if time is not None:
        fold_set = make_time_ordered_folds(dataset, time, fold_count)
        if not fold_set.folds:
            raise InputError("Every row has the same time, so no later rows can be held out.")
        return fold_set
    affordable_repeats = REPEAT_ROW_BUDGET // len(dataset.active_rows)
    repeat_count = 1 if cv else min(max(affordable_repeats, 1), MAX_REPEATS)
    return _make_shuffled_folds(dataset, fold_count, repeat_count, seed, excluded_features)


def _make_shuffled_folds(
    dataset: Dataset,
    fold_count: int,
    repeat_count: int,
    seed: Any,
    excluded_features: Collection[str],
) -> FoldSet:
    """Assign the distinct rows to folds at random, and each duplicate to its original's fold."""
    row_count = len(dataset.active_rows)
    comparison_columns = select_comparison_columns(dataset, row_count, excluded_features)
    first_occurrences = find_first_occurrences(dataset, comparison_columns)
    if first_occurrences is None:
        distinct_indices = None
        distinct_count = row_count
        duplicate_rows: IntArray = np.empty(0, np.intp)
    else:
        distinct_indices = np.unique(first_occurrences, return_inverse=True)[1]
        distinct_count = int(distinct_indices.max()) + 1
        duplicate_rows = dataset.active_rows[first_occurrences != np.arange(row_count)]

    fold_count = min(fold_count, distinct_count)
    fold_indices = np.arange(fold_count, dtype=np.min_scalar_type(fold_count))
    round_robin = np.tile(fold_indices, distinct_count // fold_count + 1)[:distinct_count]
    rng = np.random.default_rng(seed)
    folds = []
    for _ in range(repeat_count):
        assignments = rng.permutation(round_robin)
        if distinct_indices is not None:
            assignments = assignments[distinct_indices]
        folds += _make_folds_from_assignments(dataset, assignments, fold_count)
    return FoldSet("shuffled", folds, repeat_count, duplicate_rows)


def make_grouped_folds(dataset: Dataset, groups: Array, fold_count: int, seed: Any) -> FoldSet:
    """Make folds that never split a group."""
    unique_groups, group_indices = np.unique(groups[dataset.active_rows], return_inverse=True)
    group_count = len(unique_groups)
    if group_count < 2:
        raise InputError("Every row is in the same group, so no group can be held out.")
    fold_count = min(fold_count, group_count)
    fold_by_group = np.random.default_rng(seed).permutation(group_count) % fold_count
    folds = _make_folds_from_assignments(dataset, fold_by_group[group_indices], fold_count)
    return FoldSet("grouped", folds)


def make_time_ordered_folds(dataset: Dataset, time: TimeColumn, fold_count: int) -> FoldSet:
    """Make folds that each test on one period and train on all earlier rows.

    The periods overlap, and never separate equal times. A row whose time is missing or an outlier
    is always trained on. There are no folds if all times are equal.
    """
    is_active = True if dataset.weights is None else dataset.weights > 0
    active_times = time.values[dataset.active_rows]
    if not np.isfinite(active_times).any():
        return FoldSet("time-ordered", [])
    times = np.where(time.values <= find_last_time(active_times), time.values, -np.inf)
    sorted_times = np.sort(times[is_active & (times > -np.inf)])
    later_times = sorted_times[sorted_times > sorted_times[:1]]
    if not len(later_times):
        return FoldSet("time-ordered", [])
    row_count = len(sorted_times)
    step = (MAX_HISTORY_FRACTION - MIN_HISTORY_FRACTION) / (max(fold_count, DEFAULT_FOLD_COUNT) - 1)
    fractions = MAX_HISTORY_FRACTION - step * np.arange(min(fold_count, row_count))
    start_times = sorted_times[(fractions * row_count + 1e-6).astype(np.intp)]
    start_times = np.unique(np.maximum(start_times, later_times[0]))
    end_ranks = sorted_times.searchsorted(start_times) + int(FORECAST_FRACTION * row_count)
    end_times = sorted_times[np.clip(end_ranks - 1, 0, row_count - 1)]
    end_times[-1] = sorted_times[-1]
    folds = [
        Fold(is_active & (times < start), is_active & (times >= start) & (times <= max(start, end)))
        for start, end in zip(start_times, end_times, strict=True)
    ]
    return FoldSet(
        "time-ordered", folds, start_times=tuple(start_times.tolist()), time_index=time.column_index
    )


def _convert_splits(dataset: Dataset, splits: Iterable[Any]) -> list[Fold]:
    """Convert (train, test) pairs of indices or masks to folds, without rows of zero weight."""
    row_count = len(dataset.y)
    has_weight = True if dataset.weights is None else dataset.weights > 0
    folds = []
    for split in splits:
        masks = np.zeros((2, row_count), np.bool_)
        try:
            for mask, rows in zip(masks, split, strict=True):
                if len(rows):
                    mask[np.asarray(rows)] = True
        except (IndexError, TypeError, ValueError) as error:
            raise InputError(
                f"cv must give (train, test) pairs of positions among the {row_count:,} rows: "
                f"{error}"
            ) from None
        if (masks[0] & masks[1]).any():
            raise InputError("A fold of cv tests on rows that it trains on. Keep the two apart.")
        fold = Fold(*(masks & has_weight))
        if fold.train_mask.any() and fold.test_mask.any():
            folds.append(fold)
    if not folds:
        raise InputError("cv gave no fold with rows both to train on and to test on.")
    return folds


def _make_folds_from_assignments(
    dataset: Dataset, assignments: IntArray, fold_count: int
) -> list[Fold]:
    """Make folds from the index of each row's test fold, shape (active_row_count,)."""
    assignments = _expand_to_all_rows(dataset, assignments)
    return [
        Fold(train_mask=(assignments >= 0) & (assignments != index), test_mask=assignments == index)
        for index in range(fold_count)
    ]


def _expand_to_all_rows(dataset: Dataset, values: IntArray) -> IntArray:
    """Expand shape (active_row_count,) to (row_count,), with -1 for rows of zero weight."""
    expanded = np.full(len(dataset.y), -1, np.int32)
    expanded[dataset.active_rows] = values
    return expanded
