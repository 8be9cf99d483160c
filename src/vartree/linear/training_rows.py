"""The rows on which a tree with linear leaves was fitted, with its predictions for them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.dataset import FeatureTable


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """Each array has shape (row_count,), except that `weights` is empty if there are none."""

    table: FeatureTable
    leaves: IntArray
    y: FloatArray
    weights: FloatArray
    predictions: FloatArray

    @cached_property
    def relative_weights(self) -> FloatArray:
        return self.weights / self.weights.max() if len(self.weights) else np.ones(len(self.y))

    @cached_property
    def last_leaf(self) -> int:
        return int(self.leaves.max())

    def take_rows(self, rows: IntArray, column_indices: Iterable[int]) -> TrainingRows:
        if len(rows) == len(self.y):
            return self
        return TrainingRows(
            self.table.take_rows(rows, column_indices),
            self.leaves[rows],
            self.y[rows],
            self.weights[rows] if len(self.weights) else self.weights,
            self.predictions[rows],
        )
