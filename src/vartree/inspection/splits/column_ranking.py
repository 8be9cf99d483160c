"""Ranking a node's columns by their best splits, with candidate tables for the top ones."""

import math
from dataclasses import replace

import numpy as np

from vartree.data.arrays import IntArray
from vartree.data.dataset import Dataset
from vartree.inspection.splits.candidate_splits import (
    find_largest_indices,
    tabulate_category_splits,
    tabulate_threshold_splits,
)
from vartree.inspection.splits.node_targets import (
    NodeTargets,
    attach_targets,
    choose_target_scale,
    get_node_moments,
)
from vartree.inspection.splits.records import (
    AnalysisOptions,
    CandidateTable,
    ColumnAnalysis,
    GroupStatistics,
    NodeAnalysis,
    SplitEvaluation,
)
from vartree.model.conditions import Condition, get_branch_conditions
from vartree.model.formulas import group_rows_by_node
from vartree.model.model import Model
from vartree.model.prediction import find_leaves
from vartree.model.tree import Tree
from vartree.tree.split_candidates import ScoredStump

# The search reports the midpoint of a gain's rounding interval, which is widest under SDR.
_GAIN_RELATIVE_TOLERANCE = 1e-5


class ColumnRanker:
    """Converts the stumps that the split search grew on one node's rows into records."""

    def __init__(
        self,
        model: Model,
        node: int,
        dataset: Dataset,
        rows: IntArray,
        sd: float,
        options: AnalysisOptions,
    ) -> None:
        """`rows` are the rows of `dataset` in `node`, and `sd` is the SD of their targets."""
        self.target_scale = choose_target_scale(sd)
        self._table = dataset.table
        self._rows = rows
        self._settings = model.settings
        self._options = options
        self._keeps_targets = len(rows) <= options.max_target_values
        # Splits are selected by `_targets`. Statistics are reported by `_reported_targets`.
        self._targets = NodeTargets.from_dataset(model, node, dataset, rows, self.target_scale, sd)
        self._reported_targets = self._targets.apply_convention(options.convention)
        # This factor converts `ScoredStump.gain` into a reduction in impurity.
        self._gain_scale = (sd / self.target_scale) ** self._targets.objective.gain_degree

    def summarize_group(
        self, stump: Tree, stump_node: int, members: IntArray, condition: Condition | None = None
    ) -> GroupStatistics:
        """Return the statistics of `stump_node`, whose rows are `members` of the node's rows."""
        targets = self._targets
        group = replace(get_node_moments(stump, stump_node, self.target_scale), condition=condition)
        group = self._reported_targets.convert_group(group)
        if not targets.is_determined_by_moments:
            value = float(stump.value[stump_node]) / self.target_scale
            group = replace(group, value=value, impurity=targets.compute_impurity(members, value))
        if self._keeps_targets:
            group = attach_targets(group, targets.y[members], targets.weights[members])
        return group

    def rank_columns(
        self, stumps: dict[int, ScoredStump], winner_index: int, max_branches: int | None
    ) -> tuple[ColumnAnalysis, ...]:
        """Return an analysis for each of `stumps`, which is keyed by column index, best first.

        Columns that would have won but for `max_branches` precede the winner.
        """
        columns = {index: self._analyze_column(index, stump) for index, stump in stumps.items()}
        winner_score = columns[winner_index].score if winner_index in columns else math.inf
        ranking = [
            self._compare_with_winner(column, winner_index, winner_score, max_branches)
            for column in columns.values()
        ]

        def get_sort_key(column: ColumnAnalysis) -> tuple[float, ...]:
            relative_score = round(column.score / (self._reported_targets.impurity or 1), 10)
            return (
                not column.exceeds_leaf_budget,
                column.column_index != winner_index,
                column.violates_constraint,
                -relative_score,
                column.column_index,
            )

        ranking.sort(key=get_sort_key)
        for rank, column in enumerate(ranking):
            index = column.column_index
            is_detailed = rank < self._options.max_detailed_columns or index == winner_index
            # Under a convention, any candidate of any column could be the best.
            if is_detailed or self._options.convention:
                candidates = self._tabulate_candidates(index, stumps[index].model.tree)
                ranking[rank] = replace(column, is_detailed=is_detailed, candidates=candidates)
        return tuple(ranking)

    def attach_convention_comparison(
        self, analysis: NodeAnalysis, winner_stump: ScoredStump | None
    ) -> NodeAnalysis:
        """Under a convention, add the objective's statistics and the convention's best split."""
        if not self._options.convention:
            return analysis
        if analysis.statistics.mean:
            sd = self._targets.impurity ** (1 / self._targets.objective.gain_degree)
            analysis = replace(
                analysis, objective_coef_variation=sd / abs(analysis.statistics.mean)
            )
        winner = analysis.best_column
        if winner is None or winner_stump is None:
            return analysis
        return replace(
            analysis,
            objective_score=winner_stump.gain * self._gain_scale,
            convention_best=self._find_convention_best(analysis.ranking, winner.score),
        )

    def compute_node_reduction(self, tree: Tree, node: int) -> float:
        """Return the reduction in impurity of the split that `tree` has at `node`."""
        if self._options.convention:
            children = tree.get_children(node)
            variances = (tree.sd[children] / self.target_scale) ** 2
            _, reduction = self._reported_targets.compute_reduction(
                tree.weight[children], variances, impurities=variances
            )
            return float(reduction)
        gains = self._targets.objective.compute_impurity_gains(tree, float(tree.sd[node]) or 1.0)
        return float(gains[node] * tree.weight[0] / tree.weight[node]) * self._gain_scale

    def _analyze_column(self, column_index: int, stump: ScoredStump) -> ColumnAnalysis:
        column = self._table.columns[column_index]
        best, objective_reduction = self._evaluate_stump(stump.model)
        penalized_reduction = stump.gain * self._gain_scale
        tolerance = _GAIN_RELATIVE_TOLERANCE * self._targets.impurity
        is_reduced = penalized_reduction < objective_reduction - tolerance
        penalty_factor = 1.0
        if self._settings.is_penalized(column) and is_reduced:
            penalty_factor = penalized_reduction / objective_reduction
        return ColumnAnalysis(
            column=column,
            column_index=column_index,
            best=best,
            penalty_factor=penalty_factor,
            score=best.reduction * penalty_factor,
            violates_constraint=stump.violates_constraint,
        )

    def _evaluate_stump(self, stump: Model) -> tuple[SplitEvaluation, float]:
        """Return the stump's split as reported, and its reduction by the tree's objective."""
        tree = stump.tree
        targets = self._targets
        members_by_leaf: dict[int, IntArray] = {}
        if self._keeps_targets or not targets.is_determined_by_moments:
            leaves = find_leaves(tree, self._table.take_rows(self._rows, tree.used_columns))
            members_by_leaf = dict(group_rows_by_node(leaves))

        weights = tree.weight[1:]
        sds = tree.sd[1:] / self.target_scale
        if targets.is_determined_by_moments:
            impurities = sds**targets.objective.gain_degree
        else:
            values = tree.value / self.target_scale
            impurities = np.array(
                [
                    targets.compute_impurity(members, values[leaf])
                    for leaf, members in members_by_leaf.items()
                ]
            )
        _, objective_reduction = targets.compute_reduction(weights, sds**2, impurities)
        combined_impurity, reduction = self._reported_targets.compute_reduction(
            weights, sds**2, impurities
        )

        conditions = get_branch_conditions(stump, 0)
        branches = []
        for branch in find_largest_indices(weights, max(self._options.max_listed, 2)).tolist():
            leaf = branch + 1
            members = members_by_leaf.get(leaf, np.empty(0, np.int64))
            branches.append(self.summarize_group(tree, leaf, members, conditions[branch]))
        threshold = float(tree.threshold[0])
        split = SplitEvaluation(
            branches=tuple(branches),
            branch_count=len(conditions),
            threshold=threshold if math.isfinite(threshold) else None,
            combined_impurity=float(combined_impurity),
            reduction=float(reduction),
            is_best=True,
        )
        return split, float(objective_reduction)

    def _compare_with_winner(
        self,
        column: ColumnAnalysis,
        winner_index: int,
        winner_score: float,
        max_branches: int | None,
    ) -> ColumnAnalysis:
        """Return `column` with `is_tied` and `exceeds_leaf_budget` set."""
        tolerance = self._reported_targets.tie_tolerance
        scores_higher = column.score > winner_score + tolerance
        matches_winner = column.score >= winner_score - tolerance and not column.violates_constraint
        if self._options.convention and scores_higher:
            matches_winner = False
        outranks_winner = scores_higher or (matches_winner and column.column_index < winner_index)
        exceeds_budget = outranks_winner and column.best.branch_count > (max_branches or math.inf)
        is_tied = matches_winner and not exceeds_budget and column.column_index != winner_index
        return replace(column, is_tied=is_tied, exceeds_leaf_budget=exceeds_budget)

    def _tabulate_candidates(self, column_index: int, stump: Tree) -> CandidateTable | None:
        """Return None for a multiway split, which is its column's only candidate."""
        column = self._table.columns[column_index]
        if column.is_nominal and self._settings.categorical_split == "multiway":
            return None
        x = self._table.search_table.values[column_index][self._rows].astype(np.float64)
        tabulate = tabulate_category_splits if column.is_nominal else tabulate_threshold_splits
        return tabulate(self._reported_targets, column, x, stump, self._options)

    def _find_convention_best(
        self, ranking: tuple[ColumnAnalysis, ...], winner_score: float
    ) -> tuple[str, SplitEvaluation] | None:
        """Return the column name and split with the top score, if that beats `winner_score`."""
        best = None
        best_score = winner_score
        for column in ranking:
            if column.exceeds_leaf_budget:
                continue
            splits = [column.best]
            if column.candidates and column.candidates.convention_best:
                splits.append(column.candidates.convention_best)
            for split in splits:
                score = split.reduction * column.penalty_factor
                if score > best_score + self._reported_targets.tie_tolerance:
                    best = (column.name, split)
                    best_score = score
        return best
