"""Cross-validation of trees with linear leaves."""

import copy
from itertools import chain
from typing import Self

import numpy as np
from msgspec import structs

from vartree.data.arrays import subsample_rows
from vartree.data.dataset import Dataset
from vartree.linear.design_matrix import EncodedDataset, encode_dataset
from vartree.linear.fixed_structure import FixedStructure
from vartree.linear.slope_terms import find_trend_units
from vartree.model.formulas import SlopeTerm
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.model.validation import PruningRule
from vartree.training.selection.driver import SelectionBackend
from vartree.training.selection.folds import FoldSet
from vartree.training.selection.held_out import (
    MAX_HELD_OUT_ROWS,
    HeldOutPredictions,
    compute_errors,
)
from vartree.training.selection.subtree_selection import SizeSelection
from vartree.training.selection.term_path import FoldIndices, TermPath, advance_paths
from vartree.training.selection.term_selection import (
    build_linear_trees,
    list_candidate_links,
    make_first_split_structures,
    score_term_path,
    select_budget,
    select_link,
)
from vartree.workers import ProgressCallback, WorkerPool, ignore_progress

MAX_CONFIRMED_LOSS_RATIO = 1.05
"""A size is selected again if its finished trees exceed this multiple of the search's loss."""


class LinearBackend(SelectionBackend[TermPath]):
    """The candidates are link functions, and the sizes are term budgets.

    Every search keeps the splits of `fixed_structure`, or else any `settings.first_split`.
    """

    def __init__(
        self,
        dataset: Dataset,
        settings: Settings,
        fold_set: FoldSet,
        workers: WorkerPool,
        progress: ProgressCallback,
        fixed_structure: FixedStructure | None = None,
    ) -> None:
        self.dataset = dataset
        self._settings = settings
        self._workers = workers
        self._progress = progress
        self._fixed_structure = fixed_structure
        self._encoded_dataset = self._encode_dataset(fold_set)
        self.set_folds(fold_set)

    def set_folds(self, fold_set: FoldSet) -> None:
        super().set_folds(fold_set)
        dataset_rows = self._encoded_dataset.row_indices
        design_rows = np.arange(len(dataset_rows), dtype=np.int32)
        self._folds = [
            FoldIndices(
                train_rows=design_rows[fold.train_mask[dataset_rows]],
                test_rows=design_rows[fold.test_mask[dataset_rows]],
            )
            for fold in fold_set.folds
        ]
        self._paths: dict[bool, TermPath] = {}
        """By `is_log`."""

    def with_folds(self, fold_set: FoldSet) -> Self:
        backend = copy.copy(self)
        backend._progress = ignore_progress
        if self._encoded_dataset.fixed_structures:
            backend._encoded_dataset = self._encode_dataset(fold_set)
        backend.set_folds(fold_set)
        return backend

    def _encode_dataset(self, fold_set: FoldSet) -> EncodedDataset:
        """There is one fixed structure for the full dataset, followed by one for each fold."""
        dataset, settings = self.dataset, self._settings
        if self._fixed_structure is None:
            fold_rows = (fold.get_rows(dataset)[0] for fold in fold_set.folds)
            training_sets = chain([dataset.active_rows], fold_rows)
            structures = make_first_split_structures(
                dataset, settings, training_sets, self._workers
            )
        else:
            structures = [self._fixed_structure] * (1 + len(fold_set.folds))
        return encode_dataset(dataset, settings, self._workers, structures)

    def _get_path(self, is_log: bool) -> TermPath:
        if is_log not in self._paths:
            self._paths[is_log] = TermPath(
                self._encoded_dataset,
                self._settings,
                is_log,
                self._folds,
                self.held_out_count,
                is_forecast=self.scheme == "time-ordered",
            )
        return self._paths[is_log]

    def select_hyperparameters(self) -> TermPath:
        links = list_candidate_links(self._encoded_dataset, self._settings)
        return select_link(
            [self._get_path(is_log) for is_log in links], self._workers, self._progress
        )

    def adapt_hyperparameters(self, curve: TermPath) -> TermPath:
        """Keep the link, which other folds have selected."""
        return select_link([self._get_path(curve.params.is_log)], self._workers, self._progress)

    def without_trends(self, tree: Tree) -> Self | None:
        trend_indices = find_trend_units(self._encoded_dataset, self._settings)
        if not any(
            isinstance(term, SlopeTerm) and term.column in trend_indices
            for formula in tree.formulas
            for term in formula.terms
        ):
            return None
        backend = copy.copy(self)
        backend._settings = structs.replace(self._settings, continues_trends=False)
        return backend

    def select_size(self, curve: TermPath, rule: PruningRule) -> SizeSelection:
        """Select by the search's own predictions, and confirm with those of finished trees."""
        # Budget index 0 is the intercept alone, which lacks fixed splits and required features.
        has_fixed_terms = self._encoded_dataset.fixed_structures or self._settings.required_features
        min_index = 1 if has_fixed_terms and curve.budgets else 0
        selected_index = select_budget(curve, rule, min_index)
        while True:
            search_loss = curve.mean_losses[selected_index]
            curve.confirm_losses([selected_index], self._settings)
            if curve.mean_losses[selected_index] <= MAX_CONFIRMED_LOSS_RATIO * search_loss:
                break
            selected_index = select_budget(curve, rule, min_index)
        trees = build_linear_trees(
            self._encoded_dataset, self._settings, curve.full_search, selected_index
        )
        curve.confirm_losses(trees, self._settings)
        tree = trees[selected_index]
        scores = score_term_path(curve, trees, self._get_relative_scale(tree))
        return SizeSelection(self._settings, trees, scores, selected_size=tree.term_count)

    def predict_held_out(self, curve: TermPath, selection: SizeSelection) -> HeldOutPredictions:
        path = self._get_path(curve.params.is_log)
        for budget_index in range(1, selection.selected_index + 1):
            advance_paths([path], budget_index, self._workers, includes_full_search=False)
        by_budget = path.predict_held_out(selection.trees, selection.settings)

        relative_scale = self._get_relative_scale(selection.selected_tree)
        y = path.design.y[path.test_rows] / relative_scale
        predictions = {
            tree.term_count: by_budget[budget_index] / relative_scale
            for budget_index, tree in selection.trees.items()
        }
        constants = path.predict_constants() / relative_scale
        sample = subsample_rows(np.arange(len(y)), MAX_HELD_OUT_ROWS)
        fold_sizes = [len(fold.test_rows) for fold in self._folds]
        return HeldOutPredictions(
            dataset=self.dataset,
            objective=path.objective,
            target_scale=selection.selected_tree.target_scale,
            rows=self._encoded_dataset.row_indices[path.test_rows[sample]],
            fold_indices=np.repeat(np.arange(self.fold_count), fold_sizes)[sample],
            distinct_count=self.held_out_count,
            errors={
                size: compute_errors(path.objective, y, values, path.weights)
                for size, values in predictions.items()
            },
            baseline=compute_errors(path.objective, y, constants, path.weights),
            leaf_counts={tree.term_count: len(tree.leaves) for tree in selection.trees.values()},
            predict=lambda size, indices: (
                predictions[size][sample[indices]],
                np.ones(len(indices)),
            ),
        )

    def _get_relative_scale(self, tree: Tree) -> float:
        """Return the target scale of `tree` in the units of the design matrix."""
        return tree.target_scale / self._encoded_dataset.target_scale
