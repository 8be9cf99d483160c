"""The stages that the in-memory and the Dask backend share for trees with mean leaves."""

from abc import abstractmethod

import numpy as np

from vartree.data.arrays import FloatArray, IntArray, subsample_rows
from vartree.data.dataset import Dataset
from vartree.model.scenarios import HeldOutErrors
from vartree.model.validation import PruningRule
from vartree.training.selection.driver import SelectionBackend
from vartree.training.selection.fold_evaluation import FoldEvaluation
from vartree.training.selection.held_out import MAX_HELD_OUT_ROWS, HeldOutPredictions
from vartree.training.selection.hyperparameter_search import HyperparameterSearch
from vartree.training.selection.subtree_selection import SizeSelection, select_subtree
from vartree.training.selection.validation_curve import ValidationCurve

CALIBRATION_LEAF_COUNTS = (1, 2, 3, 4, 6, 10, 20, *(4**power for power in range(3, 17)))
"""Residuals change slowly with the tree size, so these sizes suffice for any later pruning."""


class MeanBackend(SelectionBackend[ValidationCurve]):
    """The candidates are `Settings`, and the sizes are the subtrees of a pruning path."""

    @abstractmethod
    def evaluate_folds(self, curve: ValidationCurve) -> list[FoldEvaluation]:
        """Grow and test the unpruned tree of each fold, with the settings of `curve`."""

    @abstractmethod
    def list_held_out_rows(self) -> tuple[Dataset, IntArray, IntArray]:
        """Return a dataset, and the fold index and row index of each row of `evaluate_folds`."""

    @abstractmethod
    def make_search(self) -> HyperparameterSearch:
        """Return a search that evaluates candidates on all folds."""

    def adapt_hyperparameters(self, curve: ValidationCurve) -> ValidationCurve:
        return self.make_search().reconsider_calendar_parts(curve.settings)

    def select_size(self, curve: ValidationCurve, rule: PruningRule) -> SizeSelection:
        return select_subtree(curve, rule, self.repeat_count)

    def predict_held_out(
        self, curve: ValidationCurve, selection: SizeSelection
    ) -> HeldOutPredictions:
        path, selected_index = curve.pruning_path, selection.selected_index
        evaluation = FoldEvaluation.concatenate_folds(self.evaluate_folds(curve))
        mean_errors = (
            evaluation.sum_errors(curve.alphas[selected_index:]) / evaluation.weights.sum()
        )
        sizes = path.leaf_counts[selected_index:].tolist()
        errors = {
            size: HeldOutErrors(*values)
            for size, values in zip(sizes[::-1], mean_errors.T[::-1].tolist(), strict=True)
        }

        alpha_by_size = {}
        for leaf_count in CALIBRATION_LEAF_COUNTS:
            index = max(selected_index, path.find_largest_subtree(leaf_count))
            alpha_by_size[int(path.leaf_counts[index])] = curve.alphas[index]
            if index == selected_index:
                break
        dataset, fold_indices, rows = self.list_held_out_rows()
        sample = subsample_rows(np.arange(len(rows)), MAX_HELD_OUT_ROWS)

        def predict(size: int, indices: IntArray) -> tuple[FloatArray, FloatArray]:
            leaves = evaluation.find_pruned_leaves(alpha_by_size[size], sample[indices])
            return evaluation.node_values.take(leaves), evaluation.error_scales.take(leaves)

        return HeldOutPredictions(
            dataset=dataset,
            objective=evaluation.objective,
            target_scale=evaluation.target_scale,
            rows=rows[sample],
            fold_indices=fold_indices[sample],
            distinct_count=self.held_out_count,
            errors=errors,
            baseline=errors[1],
            leaf_counts={size: size for size in alpha_by_size},
            predict=predict,
        )
