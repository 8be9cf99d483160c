"""The stability of a tree's top splits, estimated by refitting on random halves of the rows.

Half-samples drawn without replacement vary as much as new samples of the full size would. If the
rows have groups, the halves consist of whole groups.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from vartree.data.arrays import BoolArray, FloatArray, IntArray, subsample_rows
from vartree.data.dataset import Dataset
from vartree.data.schema import Column
from vartree.errors import InputError
from vartree.model.dataset_matching import TrainingData
from vartree.model.model import Model
from vartree.model.prediction import find_leaves
from vartree.model.tree import Tree
from vartree.objectives import get_objective
from vartree.training.parameters import is_integer_at_least
from vartree.training.selection.pruning import compute_pruning_path
from vartree.training.selection.term_selection import make_subsample_grower
from vartree.tree.forced_split import grow_tree_with_first_split
from vartree.tree.growth import grow_presorted_tree
from vartree.tree.presort import filter_sorted_rows, sort_rows
from vartree.tree.search_strategy import DEFAULT_STRATEGY
from vartree.workers import WorkerPool, ignore_progress

MAX_RESAMPLES = 10_000
TOP_SPLIT_COUNT = 7  # three full levels
# This many of a node's rows are routed through a refitted tree to find the matching node.
NODE_MATCHING_ROWS = 100


class SplitStability(NamedTuple):
    """One split of the tree, compared with the matching nodes of the refitted trees."""

    node: int
    feature: Column
    same_feature_fraction: float
    threshold: float | None
    """None for a split without a finite threshold."""
    threshold_range: tuple[float, float] | None
    """The 5th and 95th percentiles of the refitted thresholds on `feature`, if there are any."""
    alternative_fraction: float
    """The frequency of the most common other outcome, or 0 if there is none."""
    alternative_feature: Column | None
    """The feature of that outcome. None if there is none, or if the node is then a leaf."""


class ColumnUsage(NamedTuple):
    name: str
    used_fraction: float
    """The fraction of the refitted trees that use the column."""
    is_used_by_model: bool


class StabilityMetrics(NamedTuple):
    resample_count: int
    group_count: int | None
    """None if single rows were resampled."""
    splits: list[SplitStability]
    columns: list[ColumnUsage]
    """The columns that any of the trees uses, in descending order of `used_fraction`."""


class _RefitSummaries(NamedTuple):
    features: IntArray
    """The feature that each matching node splits, or -1. Shape (resample_count, split_count)."""
    thresholds: FloatArray
    """Shape (resample_count, split_count)."""
    used_column_mask: BoolArray
    """Shape (resample_count, column_count)."""


def compute_stability_metrics(
    model: Model,
    training: TrainingData,
    group_ids: IntArray | None,
    resample_count: Any,
    seed: Any,
    n_jobs: int | None,
) -> StabilityMetrics:
    """Refit `model` on `resample_count` half-samples of `training`, and compare the trees.

    `group_ids` has shape (row_count,).
    """
    if not is_integer_at_least(resample_count, 1) or resample_count > MAX_RESAMPLES:
        raise InputError(
            f"The resamples must be a whole number from 1 to {MAX_RESAMPLES:,}, "
            f"not {resample_count!r}."
        )
    tree = model.tree
    nodes = tree.splits[tree.row_count[tree.splits] > 0][:TOP_SPLIT_COUNT].tolist()
    rows = training.dataset.active_rows
    units = np.arange(len(rows)) if group_ids is None else _number_groups(group_ids[rows])
    refits = _refit_half_samples(model, training, units, nodes, resample_count, seed, n_jobs)
    splits = [
        _summarize_split(model, node, refits.features[:, index], refits.thresholds[:, index])
        for index, node in enumerate(nodes)
    ]
    columns = _summarize_columns(model, refits.used_column_mask)
    group_count = None if group_ids is None else int(units.max()) + 1
    return StabilityMetrics(resample_count, group_count, splits, columns)


def _number_groups(group_ids: IntArray) -> IntArray:
    """Number the groups by their first row, so that the samples do not depend on their names."""
    _, first_rows, groups = np.unique(group_ids, return_index=True, return_inverse=True)
    if len(first_rows) < 2:
        raise InputError("All rows are in one group. Resampling groups needs at least 2.")
    numbers: IntArray = first_rows.argsort().argsort()[groups]
    return numbers


def _refit_half_samples(
    model: Model,
    training: TrainingData,
    units: IntArray,
    nodes: list[int],
    resample_count: int,
    seed: Any,
    n_jobs: int | None,
) -> _RefitSummaries:
    dataset = training.dataset
    node_rows = [subsample_rows(training.get_node_rows(node), NODE_MATCHING_ROWS) for node in nodes]
    # A leading placeholder row keeps the table non-empty when the tree has no splits.
    row_groups = [dataset.active_rows[:1], *node_rows]
    matching_table = dataset.table.take_rows(np.concatenate(row_groups))
    group_ends = np.cumsum([len(rows) for rows in row_groups])

    cell_count = len(dataset.active_rows) * len(model.features) * resample_count
    with WorkerPool(n_jobs, cell_count) as workers:
        fit_tree = _make_half_sample_fitter(model, dataset, workers)

        def summarize_refit(rng: np.random.Generator) -> tuple[IntArray, FloatArray, BoolArray]:
            refitted = fit_tree(_draw_half_sample(dataset, units, rng))
            leaves_by_node = np.split(find_leaves(refitted, matching_table), group_ends)[1:-1]
            matches = [
                _find_matching_node(refitted, leaves, model.tree.depth[node])
                for node, leaves in zip(nodes, leaves_by_node, strict=True)
            ]
            used_column_mask = np.zeros(len(model.columns), np.bool_)
            used_column_mask[model.source_indices[refitted.used_columns]] = True
            return refitted.column[matches], refitted.threshold[matches], used_column_mask

        summaries = workers.map(summarize_refit, np.random.default_rng(seed).spawn(resample_count))
    return _RefitSummaries(*map(np.array, zip(*summaries, strict=True)))


def _draw_half_sample(dataset: Dataset, units: IntArray, rng: np.random.Generator) -> BoolArray:
    """Return a mask of shape (row_count,) that selects each sampling unit with probability 1/2.

    `units` has the number of each active row's unit: its group, or the row itself.
    """
    unit_count = int(units.max()) + 1
    unit_mask = rng.integers(2, size=unit_count, dtype=np.bool_)
    unit_mask[rng.choice(unit_count)] = True  # the sample must not be empty
    row_mask = np.zeros(len(dataset.y), np.bool_)
    row_mask[dataset.active_rows] = unit_mask[units]
    return row_mask


def _make_half_sample_fitter(
    model: Model, dataset: Dataset, workers: WorkerPool
) -> Callable[[BoolArray], Tree]:
    """Return a single-threaded function that fits a tree of the model's size on a row mask."""
    tree = model.tree
    settings = structs.replace(
        model.settings,
        min_samples_leaf=(model.settings.min_samples_leaf + 1) // 2,
        min_samples_split=(model.settings.min_samples_split + 1) // 2,
    )
    if tree.is_linear:
        return make_subsample_grower(dataset, settings, tree, workers)

    objective = get_objective(settings)
    is_pruned = model.get_edit_history().pruning_rule is not None
    serial_pool = workers.make_serial_pool()
    uses_histograms = DEFAULT_STRATEGY.should_use_histograms(
        len(dataset.active_rows) // 2, len(model.features), settings
    )
    sorted_rows = None
    if not settings.first_split and not uses_histograms:
        sorted_rows = sort_rows(dataset, dataset.active_rows, workers, objective.is_quantile)

    def fit_tree(row_mask: BoolArray) -> Tree:
        if sorted_rows is None:
            rows = np.flatnonzero(row_mask).astype(np.int32)
            grown = grow_tree_with_first_split(
                dataset, rows, settings, serial_pool, ignore_progress
            )
        else:
            subset = filter_sorted_rows(sorted_rows, [row_mask], serial_pool)
            grown = grow_presorted_tree(dataset, subset, settings, serial_pool, ignore_progress)
        if not is_pruned:
            return grown
        path = compute_pruning_path(grown, tree.target_scale, objective)
        return path.get_subtree(path.find_largest_subtree(len(tree.leaves)))

    return fit_tree


def _find_matching_node(tree: Tree, leaves: IntArray, depth: int) -> int:
    """Return the node at `depth`, or the shallower leaf, that is on the most paths to `leaves`."""
    nodes = leaves
    for _ in range(int(tree.depth[leaves].max()) - depth):
        nodes = np.where(tree.depth[nodes] > depth, tree.parent[nodes], nodes)
    return int(np.bincount(nodes).argmax())


def _summarize_split(
    model: Model, node: int, features: IntArray, thresholds: FloatArray
) -> SplitStability:
    """Compare `node` with the refitted `features` and `thresholds`, of shape (resample_count,)."""
    tree = model.tree
    has_same_feature = features == tree.column[node]
    threshold = float(tree.threshold[node]) if np.isfinite(tree.threshold[node]) else None
    comparable_thresholds = thresholds[has_same_feature & np.isfinite(thresholds)]
    threshold_range = None
    if threshold is not None and len(comparable_thresholds):
        low, high = np.quantile(comparable_thresholds, [0.05, 0.95], method="nearest").tolist()
        threshold_range = low, high

    # The offset of 1 puts leaves, whose feature is -1, in bin 0.
    alternative_counts = np.bincount(features[~has_same_feature] + 1, minlength=1)
    alternative_index = int(alternative_counts.argmax()) - 1
    return SplitStability(
        node=node,
        feature=model.features[tree.column[node]],
        same_feature_fraction=float(has_same_feature.mean()),
        threshold=threshold,
        threshold_range=threshold_range,
        alternative_fraction=float(alternative_counts.max() / len(features)),
        alternative_feature=model.features[alternative_index] if alternative_index >= 0 else None,
    )


def _summarize_columns(model: Model, used_column_mask: BoolArray) -> list[ColumnUsage]:
    """Summarize `used_column_mask`, which has shape (resample_count, column_count)."""
    fractions = used_column_mask.mean(axis=0).tolist()
    usages = [
        ColumnUsage(column.name, fractions[index], index in model.required_indices)
        for index, column in enumerate(model.columns)
        if fractions[index] or index in model.required_indices
    ]
    return sorted(usages, key=lambda usage: -usage.used_fraction)
