"""Finding a column that marks groups of dependent rows, such as customers, from the data alone."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray, subsample_rows
from vartree.data.dataset import Dataset
from vartree.data.group_keys import hash_group_keys
from vartree.model.prediction import predict_rows
from vartree.model.settings import Settings
from vartree.objectives import get_objective
from vartree.training.scenarios.panel_layout import is_calendar_cycle
from vartree.training.selection.folds import DEFAULT_FOLD_COUNT
from vartree.training.selection.held_out import HeldOutPredictions
from vartree.tree.growth import grow_presorted_tree
from vartree.tree.presort import sort_rows
from vartree.workers import WorkerPool, ignore_progress

MIN_GROUP_COUNT = 20
"""A column with fewer repeated values is an ordinary feature, unless the table is a panel."""
DETECTION_ROWS = 20_000
PILOT_ROWS = 2_000
PILOT_DEPTH = 3
"""Eight leaves remove the main effects, but cannot memorize the groups."""
MIN_INTRACLASS_CORRELATION = 0.1
MIN_JOINT_CORRELATION = 0.5
"""Two columns together must show more, since they may also interact."""
MIN_ERROR_RATIO = 1.15
"""New groups are a scenario of their own if their error is this multiple of the random one."""
STANDARD_ERROR_MARGIN = 2.5
MAX_SINGLETON_INCREASE = 0.01


class _Candidate(NamedTuple):
    column_index: int
    within_variance: float
    correlation: float
    """A lower confidence bound of the intraclass correlation, times the fraction of the rows
    that share their value with another."""


class _GroupResiduals(NamedTuple):
    """Each array has shape (group_count,)."""

    counts: IntArray
    means: FloatArray
    variances: FloatArray

    @property
    def degrees_of_freedom(self) -> int:
        return max(int(self.counts.sum()) - len(self.counts), 1)

    @property
    def within_variance(self) -> float:
        return float(self.variances @ self.counts) / self.degrees_of_freedom

    def compute_correlation(self, reference_variance: float, row_count: int) -> float:
        """Return `_Candidate.correlation`, given the variance that unrelated rows have."""
        if not reference_variance:
            return 0.0
        two_standard_errors = 2 * math.sqrt(2 / self.degrees_of_freedom)
        ratio = self.within_variance / reference_variance * math.exp(two_standard_errors)
        return (1 - ratio) * int(self.counts[self.counts > 1].sum()) / row_count


def find_group_candidate(
    dataset: Dataset, settings: Settings, ignored_indices: Collection[int | None]
) -> int | None:
    """Return the index of the column in whose equal values the residuals agree most, if any."""
    rows = subsample_rows(dataset.active_rows, DETECTION_ROWS)
    levels_by_index = {}
    for index, column in enumerate(dataset.table.columns):
        has_few_categories = column.is_categorical and len(column.categories) < MIN_GROUP_COUNT
        if column.date_part or has_few_categories or index in ignored_indices:
            continue
        values = dataset.table.values[index][rows]
        levels = _find_repeated_levels(values)
        if levels is not None and not is_calendar_cycle(values, dataset.y[rows]):
            levels_by_index[index] = levels
    if not levels_by_index:
        return None

    residuals = _compute_pilot_residuals(dataset, settings, rows, levels_by_index)
    candidates = [
        _Candidate(index, *_compare_with_neighbors(levels, residuals))
        for index, levels in levels_by_index.items()
    ]
    best, *others = sorted(candidates, key=lambda candidate: -candidate.correlation)
    if best.correlation < MIN_INTRACLASS_CORRELATION:
        # Several customers share each age, but not also an income. Folds by age keep them whole.
        levels = levels_by_index[best.column_index]
        for other in others[:1]:
            joint_levels = levels * len(rows) + levels_by_index[other.column_index]
            reference = min(best.within_variance, other.within_variance)
            if (
                _compute_joint_correlation(joint_levels, residuals, reference)
                > MIN_JOINT_CORRELATION
            ):
                return best.column_index
        return None

    def rank_as_identifier(index: int) -> tuple[bool, bool]:
        values = dataset.table.values[index][rows]
        is_integer = np.array_equal(values, np.floor(values), equal_nan=True)
        return dataset.table.columns[index].is_categorical, is_integer

    # A customer's name and income can mark the same groups.
    equivalent_indices = [
        candidate.column_index
        for candidate in candidates
        if math.isclose(candidate.within_variance, best.within_variance, rel_tol=1e-9)
        and candidate.correlation > 0
    ]
    return max(equivalent_indices, key=rank_as_identifier)


def _find_repeated_levels(values: Array) -> IntArray | None:
    """Return each value's rank among the distinct ones, or -1 if it is missing; (row_count,).

    The result is None if too few values repeat, or if one has more rows than a fold.
    """
    sorted_values = np.sort(values)
    is_repeat = sorted_values[1:] == sorted_values[:-1]
    if np.count_nonzero(is_repeat[1:] > is_repeat[:-1]) + is_repeat[:1].sum() < MIN_GROUP_COUNT:
        return None
    _, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    if counts[levels[~np.isnan(values)]].max() > len(values) / DEFAULT_FOLD_COUNT:
        return None
    return np.where(np.isnan(values), -1, levels)


def _compute_pilot_residuals(
    dataset: Dataset, settings: Settings, rows: IntArray, candidate_indices: Collection[int]
) -> FloatArray:
    """Return the residuals of `rows` under a small tree, divided by its target scale."""
    columns = dataset.table.columns
    # One split on categories could absorb the effects of all the groups.
    nominal_names = tuple(
        columns[index].name for index in candidate_indices if columns[index].is_nominal
    )
    pilot_settings = Settings(
        settings.criterion,
        settings.quantile,
        max_depth=PILOT_DEPTH,
        min_samples_leaf=MIN_GROUP_COUNT // 2,
        eliminated_features=settings.excluded_features + nominal_names,
    )
    sample = dataset.take_rows(rows)
    with WorkerPool(1, 0) as workers:
        pilot_rows = subsample_rows(sample.active_rows, PILOT_ROWS)
        is_quantile = get_objective(settings).is_quantile
        sorted_rows = sort_rows(sample, pilot_rows, workers, is_quantile)
        tree = grow_presorted_tree(sample, sorted_rows, pilot_settings, workers, ignore_progress)
    residuals = sample.y / tree.target_scale - predict_rows(tree, sample.table) / tree.target_scale
    # A few outliers would decide the comparison of variances.
    limit = np.quantile(abs(residuals), 0.99)
    clipped: FloatArray = residuals.clip(-limit, limit) / (limit or 1.0)
    return clipped


def _compare_with_neighbors(levels: IntArray, residuals: FloatArray) -> tuple[float, float]:
    """Return the variance within equal values, and the correlation of a `_Candidate`.

    The reference is the variance between neighboring values, to which a smooth effect of the column
    adds little. Both arrays have shape (row_count,).
    """
    is_present = levels >= 0
    groups = _summarize_groups(levels[is_present], residuals[is_present])
    counts, means, variances = groups
    pair_variances = (np.diff(means) ** 2 + variances[1:] + variances[:-1]) / 2
    between = float(np.average(pair_variances, weights=np.minimum(counts[1:], counts[:-1])))
    return groups.within_variance, groups.compute_correlation(between, len(levels))


def _compute_joint_correlation(keys: IntArray, residuals: FloatArray, reference: float) -> float:
    levels = np.unique(keys, return_inverse=True)[1]
    return _summarize_groups(levels, residuals).compute_correlation(reference, len(levels))


def _summarize_groups(levels: IntArray, residuals: FloatArray) -> _GroupResiduals:
    counts = np.bincount(levels)
    means = np.bincount(levels, residuals) / counts
    variances = np.bincount(levels, (residuals - means[levels]) ** 2) / counts
    return _GroupResiduals(counts, means, variances)


def to_group_ids(values: Array) -> IntArray:
    """Number the distinct `values`, shape (row_count,). Each missing value is its own group."""
    return np.unique(values, return_inverse=True, equal_nan=False)[1]


def is_clearly_harder(
    grouped: HeldOutPredictions, random: HeldOutPredictions, group_ids: IntArray, is_panel: bool
) -> bool:
    """Compare the errors on new groups with those on random rows."""
    grouped_errors = grouped.errors[grouped.selected_size]
    random_errors = random.errors[random.selected_size]
    grouped_mae = grouped_errors.absolute_error or 0.0
    random_mae = random_errors.absolute_error or 0.0
    exponent = 1 if grouped.objective.is_quantile else 2
    if (
        grouped_errors.loss <= MIN_ERROR_RATIO**exponent * random_errors.loss
        and grouped_mae <= MIN_ERROR_RATIO * random_mae
    ):
        return False
    if is_panel:  # its few groups are known to be groups, and could not pass a test
        return True
    # The absolute error has lighter tails than the loss, so one group cannot hide a difference.
    group_count = int(group_ids.max()) + 1
    group_weights, grouped_maes = _compute_group_errors(grouped, group_ids, group_count)
    _, random_maes = _compute_group_errors(random, group_ids, group_count)
    differences = grouped_maes - random_maes
    fractions = group_weights / group_weights.sum()
    mean_difference = fractions @ differences
    standard_error = np.linalg.norm(fractions * (differences - mean_difference))
    return bool(mean_difference > STANDARD_ERROR_MARGIN * standard_error)


def _compute_group_errors(
    held_out: HeldOutPredictions, group_ids: IntArray, group_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return each group's weight and MAE, shape (group_count,). An absent one gets the mean."""
    ids = group_ids[held_out.rows]
    weights = np.bincount(ids, held_out.weights, group_count)
    errors = abs(held_out.y - held_out.selected_predictions)
    sums = np.bincount(ids, held_out.weights * errors, group_count)
    maes = np.full(group_count, sums.sum() / weights.sum())
    return weights.astype(np.float64), np.divide(sums, weights, out=maes, where=weights > 0)


def find_group_column(dataset: Dataset, group_ids: IntArray) -> int | None:
    """Return the index of the first column that has one distinct value for each group, if any."""
    rows = dataset.active_rows
    _, first_indices, groups = np.unique(group_ids[rows], return_index=True, return_inverse=True)
    for index, column in enumerate(dataset.table.columns):
        if column.date_part:
            continue
        values = dataset.table.values[index][rows]
        group_values = values[first_indices]
        is_constant_in_groups = (group_values[groups] == values).all()
        if is_constant_in_groups and len(np.unique(group_values)) == len(group_values):
            return index
    return None


def select_group_key(
    dataset: Dataset, group_index: int, other_indices: Collection[int]
) -> tuple[tuple[int, ...], bytes]:
    """Return the `key_indices` and `key_hashes` of a `GroupScenario`.

    Two customers can have the same age. So a numeric column is joined by each of `other_indices`
    that leaves nearly all rows with another row of the same key.
    """
    table, rows = dataset.table, dataset.active_rows

    def count_keys(indices: list[int]) -> tuple[Array, int]:
        key_columns = ((table.columns[index], table.values[index][rows]) for index in indices)
        hashes, counts = np.unique(hash_group_keys(key_columns), return_counts=True)
        return hashes, int(np.count_nonzero(counts == 1))

    key_indices = [group_index]
    hashes, singleton_count = count_keys(key_indices)
    max_singleton_count = singleton_count + MAX_SINGLETON_INCREASE * len(rows)
    if not table.columns[group_index].is_categorical:
        for index in sorted(set(other_indices) - {group_index}):
            joint_hashes, singleton_count = count_keys([*key_indices, index])
            if singleton_count <= max_singleton_count:
                key_indices.append(index)
                hashes = joint_hashes
    return tuple(key_indices), hashes.tobytes()
