"""The predictions of a selected tree's fold models, in the form that every backend supplies."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.dataset import Dataset
from vartree.model.scenarios import HeldOutErrors
from vartree.objectives.base import Objective

MAX_HELD_OUT_ROWS = 20_000
"""This many held-out rows estimate a coverage of 90% to within about 0.2%."""


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """Targets, predictions and scales are divided by `target_scale`.

    A size is a `SubtreeScore.size`.
    """

    dataset: Dataset
    objective: Objective
    target_scale: float
    rows: IntArray
    """The held-out rows of one fold after another, or a subsample; shape (row_count,)."""
    fold_indices: IntArray
    """Shape (row_count,)."""
    distinct_count: int
    """The number of distinct held-out rows before subsampling."""
    errors: dict[int, HeldOutErrors]
    """By ascending size, up to the selected one."""
    baseline: HeldOutErrors
    """The errors of a constant prediction."""
    leaf_counts: dict[int, int]
    """By ascending size, for the sizes that `predict` accepts. The last is the selected size."""
    predict: Callable[[int, IntArray], tuple[FloatArray, FloatArray]]
    """Takes a size and indices into `rows`. Returns their predictions and leaf error scales."""

    @property
    def selected_size(self) -> int:
        return next(reversed(self.leaf_counts))

    @property
    def selected_loss(self) -> float:
        return self.errors[self.selected_size].loss

    @cached_property
    def y(self) -> FloatArray:
        return self.dataset.y[self.rows] / self.target_scale

    @cached_property
    def weights(self) -> FloatArray:
        return self.dataset.compute_relative_weights(self.rows)

    @cached_property
    def selected_predictions(self) -> FloatArray:
        return self.predict(self.selected_size, np.arange(len(self.rows)))[0]

    @cached_property
    def selected_losses(self) -> FloatArray:
        return self.objective.compute_losses(self.y, self.selected_predictions)


def compute_errors(
    objective: Objective, y: FloatArray, predictions: FloatArray, weights: FloatArray
) -> HeldOutErrors:
    """Return the weighted mean errors. All arrays have shape (row_count,)."""
    residuals = y - predictions
    row_errors = (objective.compute_losses(y, predictions), residuals * residuals, abs(residuals))
    fractions = weights / weights.sum()
    return HeldOutErrors(*(float(fractions @ errors) for errors in row_errors))
