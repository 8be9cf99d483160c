"""Analysis of a node of a tree with constant leaves, by repeating its split search."""

import math
from dataclasses import replace

import numpy as np

from vartree.data.arrays import IntArray
from vartree.data.dataset import Dataset
from vartree.inspection.splits.column_ranking import ColumnRanker
from vartree.inspection.splits.node_targets import get_node_value_bounds
from vartree.inspection.splits.records import (
    AnalysisOptions,
    GroupStatistics,
    NodeAnalysis,
    SplitOverride,
)
from vartree.model.conditions import CategoryCondition, Condition, get_branch_conditions
from vartree.model.dataset_matching import check_moments, make_data_mismatch_error
from vartree.model.model import Model
from vartree.model.monotonic import UNBOUNDED
from vartree.model.tree import StopReason, Tree
from vartree.objectives import get_objective
from vartree.tree.midpoints import MINUTE
from vartree.tree.split_candidates import find_split_candidates


def analyze_node(
    model: Model,
    dataset: Dataset,
    node: int,
    rows: IntArray,
    options: AnalysisOptions,
    n_jobs: int | None = 1,
) -> NodeAnalysis:
    """Analyze `node`, which holds `rows` of the training `dataset`.

    Raise `InputError` if the rows do not reproduce the node's statistics and split.
    """
    tree = model.tree
    settings = model.settings
    child_count = int(tree.child_count[node])
    # The fitted split was the best within the leaf budget, so no split with at most as many
    # branches beats it.
    max_branches = child_count if settings.max_leaf_nodes else None
    value_bounds = get_node_value_bounds(model, node) or UNBOUNDED
    candidates = find_split_candidates(
        dataset, rows, settings, int(tree.depth[node]), max_branches, n_jobs, value_bounds
    )
    stump = candidates.best_split.model.tree

    check_moments(tree, node, stump.weight[0], stump.mean[0], stump.sd[0])
    is_manual = bool(tree.get_array_or_default("is_manual")[node])
    matches_search = _matches_stump(model, node, candidates.best_split.model)
    if not matches_search and not is_manual and model.edit_history is None:
        raise make_data_mismatch_error(f"its columns would split node {node} in another way")

    ranker = ColumnRanker(model, node, dataset, rows, float(stump.sd[0]), options)
    winner_index = int(stump.column[0])
    ranking = ranker.rank_columns(candidates.best_by_column, winner_index, max_branches)

    unsplittable_columns: tuple[str, ...] = ()
    if stump.stop_reason[0] in (StopReason.SPLIT, StopReason.NO_SPLIT):
        ranked_or_excluded = {column.name for column in ranking}.union(settings.excluded_features)
        unsplittable_columns = tuple(
            column.name for column in model.features if column.name not in ranked_or_excluded
        )

    override = None
    if child_count and (is_manual or not matches_search):
        reduction = ranker.compute_node_reduction(tree, node)
        allowed_splits = [column.best for column in ranking if not column.violates_constraint]
        best_reduction = allowed_splits[0].reduction if allowed_splits else reduction
        override = SplitOverride(
            column_name=model.features[tree.column[node]].name,
            is_manual=is_manual,
            reduction=reduction,
            cost=max(best_reduction - reduction, 0.0),
        )

    statistics = ranker.summarize_group(stump, 0, np.arange(len(rows)))
    analysis = replace(
        create_node_analysis(model, node, statistics, ranker.target_scale),
        ranking=ranking,
        unsplittable_columns=unsplittable_columns,
        best_column_name=model.features[winner_index].name if stump.node_count > 1 else None,
        split_override=override,
    )
    winner_stump = candidates.best_by_column.get(winner_index)
    return ranker.attach_convention_comparison(analysis, winner_stump)


def create_node_analysis(
    model: Model, node: int, statistics: GroupStatistics, target_scale: float
) -> NodeAnalysis:
    """Return the part of the analysis of `node` that needs no split search."""
    tree = model.tree
    stop_reason = StopReason(int(tree.stop_reason[node]))
    conditions = get_branch_conditions(model, node)
    return NodeAnalysis(
        node=node,
        depth=int(tree.depth[node]),
        path=_get_path_conditions(model, node),
        target_scale=target_scale,
        statistics=statistics,
        coef_variation=statistics.sd / abs(statistics.mean) if statistics.mean else None,
        weight_fraction=float(tree.weight[node] / tree.weight[0]),
        children=dict(zip(tree.get_children(node), conditions, strict=True)),
        stop_reason=stop_reason,
        alpha=_compute_alpha(model, target_scale) if stop_reason == StopReason.PRUNED else None,
        value_bounds=_get_scaled_bounds(model, node, target_scale),
    )


def _get_scaled_bounds(
    model: Model, node: int, target_scale: float
) -> tuple[float | None, float | None] | None:
    bounds = get_node_value_bounds(model, node)
    if bounds is None:
        return None
    low, high = (bound / target_scale for bound in bounds)
    return (low if math.isfinite(low) else None, high if math.isfinite(high) else None)


def _compute_alpha(model: Model, target_scale: float) -> float | None:
    """Return the alpha of the tree's size, or None if no validation result applies to the tree."""
    if model.validation is None or model.edit_history:
        return None
    alpha = model.validation.get_subtree_score(model.tree).alpha
    return get_objective(model.settings).scale_loss(alpha, float(model.tree.sd[0]) / target_scale)


def _get_path_conditions(model: Model, node: int) -> tuple[Condition, ...]:
    tree = model.tree
    conditions = []
    while (parent := int(tree.parent[node])) >= 0:
        branch = node - int(tree.first_child[parent])
        conditions.append(get_branch_conditions(model, parent)[branch])
        node = parent
    return tuple(reversed(conditions))


def _matches_stump(model: Model, node: int, stump: Model) -> bool:
    """Return whether the fitted `node` is consistent with the `stump` that the search just grew."""
    tree = model.tree
    if tree.child_count[node]:
        has_same_branches = _get_split_signature(model, node) == _get_split_signature(stump, 0)
        return has_same_branches and _has_same_threshold(model, node, stump.tree)
    if tree.stop_reason[node] == StopReason.NO_SPLIT:
        return stump.tree.node_count == 1
    if tree.stop_reason[node] in (StopReason.PRUNED, StopReason.BY_HAND):
        return True
    return bool(stump.tree.stop_reason[0] != StopReason.NO_SPLIT)


def _has_same_threshold(model: Model, node: int, stump: Tree) -> bool:
    """Compare with a tolerance, because a version 1 file stores the unrounded midpoint."""
    is_date = model.features[stump.column[0]].kind == "date"
    rtol, atol = (0.0, MINUTE) if is_date else (1e-5, 1e-12)
    fitted_threshold = model.tree.threshold[node]
    return bool(np.isclose(fitted_threshold, stump.threshold[0], rtol, atol, equal_nan=True))


def _get_split_signature(model: Model, node: int) -> list[object]:
    """Describe a split independently of category codes and of threshold rounding."""
    tree = model.tree
    signature: list[object] = []
    for condition in get_branch_conditions(model, node):
        if isinstance(condition, CategoryCondition):
            takes_missing = condition.includes_missing and condition.missing_in_training
            signature.append((condition.column.name, takes_missing, set(condition.categories)))
        else:
            missing_branch = int(tree.training_missing_branch[node])
            left_row_count = int(tree.row_count[tree.first_child[node]])
            signature.append((condition.column.name, missing_branch, left_row_count))
    return signature
