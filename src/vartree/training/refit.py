"""Refitting: the same splits and terms, with values, counts and intervals from new rows."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray, IntArray, subsample_rows
from vartree.data.dataset import Dataset
from vartree.data.feature_ranges import compute_feature_ranges, select_range_rows
from vartree.data.schema import infer_sign
from vartree.data.target_vectors import check_weight_sum
from vartree.data.time_columns import find_last_time
from vartree.errors import InputError
from vartree.linear.refit import refit_formulas
from vartree.model.history import EditHistory
from vartree.model.model import Model
from vartree.model.monotonic import get_monotonic_directions
from vartree.model.prediction import find_leaves, predict_at_nodes
from vartree.model.scenarios import FutureScenario, HeldOutErrors, Scenario
from vartree.model.tree import Tree
from vartree.model.validation import SubtreeScore, ValidationResult
from vartree.objectives import get_objective
from vartree.training.pipeline import check_nonzero_targets, check_target_magnitude
from vartree.training.selection.calibration import calibrate_intervals, compute_mean_exposure
from vartree.training.selection.folds import SUFFICIENT_HELD_OUT_ROWS, make_folds
from vartree.training.selection.held_out import HeldOutPredictions, compute_errors
from vartree.training.selection.subtree_selection import compute_standard_errors
from vartree.tree.node_values import recompute_node_values

ROWS_PER_PARAMETER = 100
"""With more rows per parameter, a row contributes under 1% to its own prediction, so the training
residuals can replace held-out residuals."""


def refit_model(model: Model, dataset: Dataset, n_jobs: int | None = 1) -> Model:
    """Refit `model` on `dataset`, which must have the model's encoding."""
    rows = dataset.active_rows
    y = dataset.y if dataset.weights is None else dataset.y[rows]
    if dataset.weights is not None:
        check_weight_sum(dataset.weights)
    _check_targets(model, y)
    leaf_indices = find_leaves(model.tree, dataset.table, n_jobs)
    tree = _refit_tree(model, dataset, leaf_indices, rows)
    history = model.get_edit_history()
    range_rows = select_range_rows(dataset)
    refitted_model = dataclasses.replace(
        model,
        tree=tree,
        target_sign=infer_sign(y.min(), y.max()),
        feature_ranges=compute_feature_ranges(dataset.table, range_rows, model.required_indices),
        edit_history=structs.replace(history, is_refitted=True),
    )
    if history.optimism is None or len(rows) < 2:
        return refitted_model
    validation = _RefitValidator(model, tree, dataset, leaf_indices).compute_validation(history)
    return dataclasses.replace(refitted_model, validation=validation)


def _check_targets(model: Model, y: FloatArray) -> None:
    check_target_magnitude(np.array([y.min(), y.max()]))
    if get_objective(model.settings).needs_positive_sum:
        check_nonzero_targets(y)
    if model.tree.formula(0).link == "log" and not (y.min() >= 0 and y.any()):
        raise InputError(
            "The tree multiplies factors, so it needs targets that are not negative and not all 0."
        )


def _refit_tree(model: Model, dataset: Dataset, leaf_indices: IntArray, rows: IntArray) -> Tree:
    """Refit the values of `model.tree` on `rows`. `leaf_indices` has shape (row_count,)."""
    tree = model.tree
    objective = get_objective(model.settings)
    uses_all_rows = len(rows) == len(leaf_indices)  # Then the data need not be copied.
    if uses_all_rows and dataset.weights is None:
        y, weights = dataset.y, np.empty(0)
    else:
        y, weights = dataset.take_targets_and_weights(rows)
    if not uses_all_rows:
        leaf_indices = leaf_indices[rows]
    if not tree.is_linear:
        directions = get_monotonic_directions(model.features)
        return recompute_node_values(tree, objective, directions, leaf_indices, y, weights)
    table = dataset.table if uses_all_rows else dataset.table.take_rows(rows, tree.used_columns)
    return refit_formulas(
        tree, model.net_effects.domains, objective, table, leaf_indices, y, weights
    )


class _RefitPredictions(NamedTuple):
    """Arrays of shape (len(rows),). The values are divided by the target scale."""

    rows: IntArray
    values: FloatArray
    error_scales: FloatArray
    root_values: FloatArray


class _RefitValidator:
    """Estimates the error of `refitted_tree`, and calibrates its intervals.

    The folds refit only the values. If the same rows also selected the splits, the held-out errors
    are too low. They are therefore inflated toward the error of the original fit, by at most the
    optimism of that fit.
    """

    def __init__(
        self, model: Model, refitted_tree: Tree, dataset: Dataset, leaf_indices: IntArray
    ) -> None:
        self._model = model
        self._tree = refitted_tree
        self._dataset = dataset
        self._leaf_indices = leaf_indices
        self._objective = get_objective(model.settings)
        self._target_scale = refitted_tree.target_scale

        training_rows = subsample_rows(dataset.active_rows, SUFFICIENT_HELD_OUT_ROWS)
        self._training = self._predict_rows(refitted_tree, training_rows)
        fold_predictions, self._held_out_count = self._predict_held_out()
        self._fold_count = len(fold_predictions)
        self._held_out = _RefitPredictions(
            *(np.concatenate(arrays) for arrays in zip(*fold_predictions, strict=True))
        )
        self._held_out_y = dataset.y[self._held_out.rows] / self._target_scale
        weights = dataset.compute_relative_weights(self._held_out.rows)
        self._held_out_weights = weights / weights.sum()

    def compute_validation(self, history: EditHistory) -> ValidationResult:
        inflation = self._compute_inflation(history.optimism or 1.0)
        scores = self._compute_scores(inflation)
        mean_exposure = compute_mean_exposure(self._dataset)
        new_group = None
        if history.new_group:  # the values no longer come from the groups of the first fit
            new_group = structs.replace(history.new_group, key_indices=(), key_hashes=b"")
        return ValidationResult(
            pruning_rule=history.pruning_rule or "auto",
            scheme="refit",
            fold_count=self._fold_count,
            held_out_count=self._held_out_count,
            subtree_scores=scores,
            mean_exposure=mean_exposure,
            widens_for_unseen_values=True,
            random=self._build_scenario(scores[-1], mean_exposure, inflation),
            future=self._update_last_time(history.future) if history.future else None,
            new_group=new_group,
        )

    def _update_last_time(self, future: FutureScenario) -> FutureScenario:
        if future.time_index is None:
            return future
        # The column has only missing values if the tree does not use it.
        times = self._dataset.table.values[future.time_index][self._dataset.active_rows]
        if not np.isfinite(times).any():
            return future
        return structs.replace(future, last_time=find_last_time(times))

    def _predict_held_out(self) -> tuple[list[_RefitPredictions], int]:
        """Return the predictions of each fold, and the number of distinct held-out rows."""
        parameter_count = self._tree.term_count - len(self._tree.splits)
        max_rows_for_folds = max(ROWS_PER_PARAMETER * parameter_count, SUFFICIENT_HELD_OUT_ROWS)
        if len(self._dataset.active_rows) > max_rows_for_folds:
            return [self._training], len(self._training.rows)
        fold_set = make_folds(self._dataset).limit_folds()
        fold_predictions = []
        for fold in fold_set.folds:
            train_rows = np.flatnonzero(fold.train_mask)
            fold_tree = _refit_tree(self._model, self._dataset, self._leaf_indices, train_rows)
            fold_predictions.append(self._predict_rows(fold_tree, np.flatnonzero(fold.test_mask)))
        return fold_predictions, fold_set.held_out_count

    def _predict_rows(self, tree: Tree, rows: IntArray) -> _RefitPredictions:
        leaf_indices = self._leaf_indices[rows]
        required_columns = self._tree.used_columns if self._tree.is_linear else ()
        table = self._dataset.table.take_rows(rows, required_columns)
        values = predict_at_nodes(tree, table, leaf_indices)
        error_scales = self._objective.compute_error_scales(tree)[leaf_indices]
        return _RefitPredictions(
            rows=rows,
            values=values / self._target_scale,
            error_scales=error_scales / self._target_scale,
            root_values=np.full(len(rows), tree.value[0] / self._target_scale),
        )

    def _compute_inflation(self, optimism: float) -> float:
        """Return the factor, from 1 to `optimism`, by which the residuals are multiplied."""
        y, weights = self._held_out_y, self._held_out_weights
        if self._objective.is_quantile:
            error = float(weights @ self._objective.compute_losses(y, self._held_out.values))
        else:
            error = math.sqrt(weights @ (y - self._held_out.values) ** 2)
        original_error = self._model.tree.overall_error / self._target_scale
        return min(max(optimism * original_error / (error or math.inf), 1.0), optimism)

    def _compute_scores(self, inflation: float) -> tuple[SubtreeScore, ...]:
        """Return the score of the root alone and, if it is larger, that of the whole tree."""
        tree, training, held_out = self._tree, self._training, self._held_out
        tree_score = self._compute_score(
            len(tree.leaves), training.values, held_out.values, inflation
        )
        if tree.is_linear:
            tree_score = structs.replace(tree_score, term_count=tree.term_count)
        if tree.term_count <= 1:
            return (tree_score,)
        root_score = self._compute_score(1, training.root_values, held_out.root_values, 1.0)
        return root_score, tree_score

    def _compute_score(
        self,
        leaf_count: int,
        training_values: FloatArray,
        held_out_values: FloatArray,
        inflation: float,
    ) -> SubtreeScore:
        training_rows = self._training.rows
        training_y = self._dataset.y[training_rows] / self._target_scale
        train_error = np.average(
            self._objective.compute_losses(training_y, training_values),
            weights=self._dataset.compute_relative_weights(training_rows),
        )
        # A quantile loss is linear in the residual, and the others are about quadratic.
        exponent = 1 if self._objective.is_quantile else 2
        losses = self._objective.compute_losses(self._held_out_y, held_out_values)
        losses *= inflation**exponent
        weights = self._held_out_weights
        mean_loss = weights @ losses
        standard_errors = compute_standard_errors(
            np.array([mean_loss]), np.array([weights @ losses**2]), weights, self._held_out_count
        )
        return SubtreeScore(
            leaf_count=leaf_count,
            alpha=0.0,
            train_error=float(train_error),
            cv_error=float(mean_loss),
            cv_se=float(standard_errors[0]),
        )

    def _build_scenario(
        self, score: SubtreeScore, mean_exposure: float | None, inflation: float
    ) -> Scenario:
        y, weights, predictions = self._held_out_y, self._held_out_weights, self._held_out
        errors = compute_errors(self._objective, y, predictions.values, weights)
        inflated_errors = HeldOutErrors(
            loss=score.cv_error,
            squared_error=(errors.squared_error or 0.0) * inflation**2,
            absolute_error=(errors.absolute_error or 0.0) * inflation,
        )
        held_out = HeldOutPredictions(
            dataset=self._dataset,
            objective=self._objective,
            target_scale=self._target_scale,
            rows=predictions.rows,
            fold_indices=np.zeros_like(predictions.rows),
            distinct_count=self._held_out_count,
            errors={score.size: inflated_errors},
            baseline=compute_errors(self._objective, y, predictions.root_values, weights),
            leaf_counts={score.size: score.leaf_count},
            predict=lambda _, indices: (
                predictions.values[indices],
                predictions.error_scales[indices],
            ),
        )
        return Scenario(
            held_out_count=held_out.distinct_count,
            errors=held_out.errors,
            baseline=held_out.baseline,
            calibrations=calibrate_intervals(
                held_out, self._tree, mean_exposure, inflation=inflation
            ),
        )
