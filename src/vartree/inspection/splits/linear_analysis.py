"""Analysis of the nodes of a tree with linear leaves, by ablating their terms and splits."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.inspection.splits.candidate_splits import find_largest_indices
from vartree.inspection.splits.node_analysis import create_node_analysis
from vartree.inspection.splits.node_targets import (
    attach_targets,
    choose_target_scale,
    get_node_moments,
)
from vartree.inspection.splits.records import (
    AblationResult,
    AnalysisOptions,
    FormulaSummary,
    LinearAnalysis,
    NodeAnalysis,
    SplitOverride,
)
from vartree.inspection.splits.term_ablation import TermAblation
from vartree.model.dataset_matching import TrainingData, check_moments, make_data_mismatch_error
from vartree.model.model import Model
from vartree.model.prediction import find_leaves, predict_at_nodes
from vartree.tree.node_statistics import make_node_with_stats


class LinearNodeAnalyzer:
    """Analyzes any number of a model's nodes with a single least-squares fit of its terms."""

    def __init__(self, model: Model, training: TrainingData, options: AnalysisOptions) -> None:
        self._model = model
        self._training = training
        self._options = options
        self._target_scale = choose_target_scale(float(model.tree.sd[0]))

    @cached_property
    def _ablation(self) -> TermAblation:
        return TermAblation(self._model, self._training, self._target_scale)

    def analyze_node(self, node: int) -> NodeAnalysis:
        """Raise `InputError` if the training rows do not reproduce the statistics of `node`."""
        model = self._model
        tree = model.tree
        dataset = self._training.dataset
        rows = self._training.get_node_rows(node)

        measured = make_node_with_stats(*dataset.take_targets_and_weights(rows), model.settings)
        check_moments(tree, node, measured["weight"][0], measured["mean"][0], measured["sd"][0])
        table = self._training.routing_table.take_rows(rows)
        predictions = predict_at_nodes(tree, table, find_leaves(tree, table)) / self._target_scale
        y = dataset.y[rows] / self._target_scale
        self._check_rmse(node, y - predictions, dataset.compute_relative_weights(rows))

        statistics = get_node_moments(tree, node, self._target_scale)
        if len(rows) <= self._options.max_target_values:
            _, weights = dataset.take_targets_and_weights(rows)
            statistics = attach_targets(statistics, y, weights)
        split_column_name = (
            model.features[tree.column[node]].name if tree.child_count[node] else None
        )
        override = None
        if split_column_name and tree.get_array_or_default("is_manual")[node]:
            override = SplitOverride(split_column_name, is_manual=True)
        return replace(
            create_node_analysis(model, node, statistics, self._target_scale),
            value_bounds=None,
            best_column_name=split_column_name,
            split_override=override,
            linear=self._analyze_formula(node, predictions[: len(statistics.targets)]),
        )

    def _check_rmse(self, node: int, residuals: FloatArray, weights: FloatArray) -> None:
        tree = self._model.tree
        rmse = math.sqrt(weights @ residuals**2 / weights.sum()) * self._target_scale
        fitted_rmse = tree.node_error[node]
        tolerance = 1e-9 * tree.sd[0] + 1e-11 * abs(tree.mean[node])
        # The RMSE of a collapsed node was stored before its effects were rounded.
        is_approximate = tree.net_effects and self._model.edit_history
        relative_tolerance = 0.05 if is_approximate else 1e-6
        if not math.isclose(rmse, fitted_rmse, rel_tol=relative_tolerance, abs_tol=tolerance):
            raise make_data_mismatch_error(
                f"the RMSE of node {node} is {rmse:.6g}, not {fitted_rmse:.6g}"
            )

    def _analyze_formula(self, node: int, predictions: FloatArray) -> LinearAnalysis:
        tree = self._model.tree
        formula = tree.formulas[node]
        children = np.array(tree.get_children(node), np.int64)
        branches = find_largest_indices(tree.weight[children], max(self._options.max_listed, 2))
        return LinearAnalysis(
            formula=self._summarize_formula(node),
            link=formula.link,
            predictions=tuple(predictions.tolist()),
            error=self._ablation.error,
            null_gain=self._ablation.null_gain,
            terms=self._ablate_columns(node),
            split=self._ablate_split(node) if len(children) else None,
            branches=tuple(map(self._summarize_formula, children[branches].tolist())),
        )

    def _summarize_formula(self, node: int) -> FormulaSummary:
        tree = self._model.tree
        return FormulaSummary(
            node=node,
            row_count=int(tree.row_count[node]),
            weight=float(tree.weight[node]),
            rmse=tree.formulas[node].rmse / self._target_scale,
        )

    def _ablate_columns(self, node: int) -> tuple[AblationResult, ...]:
        keys_by_name = defaultdict(list)
        for term_index, term in enumerate(self._model.tree.formulas[node].terms):
            keys_by_name[self._model.features[term.column].name].append((node, term_index))
        results = [
            self._ablate_coefficients(keys, name, term_count=len(keys))
            for name, keys in keys_by_name.items()
        ]
        return tuple(sorted(results, key=lambda result: -result.error_increase))

    def _ablate_split(self, node: int) -> AblationResult:
        descendants = set(self._model.tree.list_preorder(node)[1:])
        keys = [key for key in self._ablation.coefficient_keys if key[0] in descendants]
        split_count = len(descendants) // 2  # each split counts as one term
        return self._ablate_coefficients(keys, column_name=None, term_count=len(keys) + split_count)

    def _ablate_coefficients(
        self, keys: list[tuple[int, int]], column_name: str | None, term_count: int
    ) -> AblationResult:
        """Remove the coefficients `keys`, which are pairs of a node and a term index."""
        ablation = self._ablation
        error_increase = ablation.compute_error_increase(keys)
        return AblationResult(
            column_name=column_name,
            term_count=term_count,
            error=ablation.error + error_increase,
            error_increase=error_increase,
            gain_ratio=error_increase / ablation.null_gain if ablation.null_gain else None,
        )
