"""Errors, R² and D² of a model and its subtrees, in the units in which they are reported.

A *loss* is a mean loss of the standardized target, as `ValidationResult` stores it. An *error* is
that loss for the original target, with a squared loss reported as its root (the RMSE).
"""

import math
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.data.dataset import Dataset
from vartree.model.model import Model
from vartree.model.validation import SubtreeScore, ValidationResult
from vartree.objectives import get_objective
from vartree.objectives.base import Objective


class SubtreeMetrics(NamedTuple):
    """One subtree of the pruning path, in target units."""

    score: SubtreeScore
    alpha: float | None
    """The smallest alpha that selects this subtree, or None if no alpha does."""
    train_error: float
    cv_error: float
    cv_standard_error: float
    explained_fraction: float


def convert_loss_to_error(model: Model, loss: float) -> float:
    return rescale_loss(get_objective(model.settings), loss, float(model.tree.sd[0]))


def compute_cv_error(model: Model, validation: ValidationResult) -> float:
    """Return the cross-validated error of the model's tree."""
    return convert_loss_to_error(model, validation.get_subtree_score(model.tree).cv_error)


def compute_explained_fraction(score: SubtreeScore, validation: ValidationResult) -> float:
    """Return the cross-validated R² of a subtree, or its D² for a loss that is not squared."""
    baseline_loss = _get_baseline_loss(validation)
    return 1 - score.cv_error / baseline_loss if baseline_loss else 0.0


def compute_best_training_fraction(model: Model) -> float | None:
    """Return the training R² or D² of the subtree with the lowest cross-validated error.

    The result is None if the model was not validated or its root has no training loss.
    """
    if model.validation is None:
        return None
    scores = model.validation.subtree_scores
    if not scores[0].train_error:
        return None
    best_score = min(scores, key=lambda score: score.cv_error)
    return 1 - best_score.train_error / scores[0].train_error


def find_best_subtree(model: Model, validation: ValidationResult) -> SubtreeScore:
    """Return the subtree with the lowest cross-validated error that keeps any `first_split`."""
    scores = validation.subtree_scores
    if model.settings.first_split is not None and len(scores) > 1:
        scores = scores[1:]
    return min(scores, key=lambda score: score.cv_error)


def compute_subtree_metrics(model: Model, validation: ValidationResult) -> list[SubtreeMetrics]:
    """Return the metrics of each of `validation.subtree_scores`, in ascending order of size."""
    objective = get_objective(model.settings)
    target_sd = float(model.tree.sd[0])
    metrics = []
    min_alpha = math.inf
    for score in validation.subtree_scores:
        removes_first_split = score.size == 1 and model.settings.first_split is not None
        alpha = None
        if score.alpha < min_alpha and not removes_first_split:
            min_alpha = score.alpha
            alpha = objective.scale_loss(score.alpha, target_sd)
        metrics.append(
            SubtreeMetrics(
                score=score,
                alpha=alpha,
                train_error=rescale_loss(objective, score.train_error, target_sd),
                cv_error=rescale_loss(objective, score.cv_error, target_sd),
                cv_standard_error=_compute_standard_error(objective, score, target_sd),
                explained_fraction=compute_explained_fraction(score, validation),
            )
        )
    return metrics


def compute_dataset_error(model: Model, dataset: Dataset, predictions: FloatArray) -> float:
    """Return the error of `predictions`, of shape (row_count,), on the active rows of `dataset`."""
    objective = get_objective(model.settings)
    rows = dataset.active_rows
    target_scale = model.tree.target_scale
    losses = objective.compute_losses(
        dataset.y[rows] / target_scale, predictions[rows] / target_scale
    )
    loss = float(np.average(losses, weights=dataset.compute_relative_weights(rows)))
    return rescale_loss(objective, loss, target_scale)


def _get_baseline_loss(validation: ValidationResult) -> float:
    if validation.baseline_error is None:
        return validation.subtree_scores[0].cv_error
    return validation.baseline_error


def rescale_loss(objective: Objective, loss: float, target_scale: float) -> float:
    """Return the error for a `loss` of the target divided by `target_scale`."""
    if objective.is_moment_based:
        return math.sqrt(loss) * target_scale
    return objective.scale_loss(loss, target_scale)


def _compute_standard_error(objective: Objective, score: SubtreeScore, target_sd: float) -> float:
    if not objective.is_moment_based:
        return objective.scale_loss(score.cv_se, target_sd)
    # By the delta method, a square root has half the relative error of its argument.
    return score.cv_se / (2 * math.sqrt(score.cv_error) or 1) * target_sd
