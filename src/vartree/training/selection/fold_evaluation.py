"""The validation loss of a fold's tree at every pruning level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.dataset import Dataset, FeatureTable
from vartree.jit import compile_kernel, to_unsigned
from vartree.model.prediction import find_leaves, find_leaves_from_nodes
from vartree.model.tree import Tree
from vartree.objectives.base import Objective
from vartree.training.selection.pruning import compute_collapse_alphas


class ValidationSet(NamedTuple):
    """The held-out rows of one fold, or of a batch of folds. Arrays have shape (row_count,)."""

    table: FeatureTable
    y: FloatArray
    """The targets divided by `target_scale`."""
    weights: FloatArray
    target_scale: float
    fold_indices: IntArray | None = None
    """The index of each row's fold in the batch, or None for a single fold."""

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        rows: IntArray,
        target_scale: float,
        fold_indices: IntArray | None = None,
    ) -> ValidationSet:
        return cls(
            table=dataset.table.take_rows(rows),
            y=dataset.y[rows] / target_scale,
            weights=dataset.compute_relative_weights(rows),
            target_scale=target_scale,
            fold_indices=fold_indices,
        )


@dataclass(frozen=True, eq=False)
class FoldEvaluation:
    """The trees of one or more folds, with their held-out rows.

    Targets, predictions and error scales are divided by `target_scale`.
    """

    objective: Objective
    target_scale: float

    # These arrays have shape (node_count,).
    parent: IntArray
    """-1 for the root of each fold's tree."""
    collapse_alphas: FloatArray
    error_scales: FloatArray
    node_values: FloatArray
    """The prediction of each node if it were a leaf."""

    # These arrays have shape (row_count,).
    leaf_indices: IntArray
    y: FloatArray
    weights: FloatArray

    loss_sums: FloatArray
    """The weighted sums of each node's losses, squared losses, squared errors and absolute errors,
    shape (4, node_count)."""

    @classmethod
    def concatenate_folds(cls, evaluations: Sequence[FoldEvaluation]) -> FoldEvaluation:
        """Combine the trees into one forest."""
        parents, leaves = [], []
        node_offset = 0
        for fold in evaluations:
            parents.append(np.where(fold.parent >= 0, fold.parent + node_offset, fold.parent))
            leaves.append(fold.leaf_indices + node_offset)
            node_offset += len(fold.parent)
        return cls(
            objective=evaluations[0].objective,
            target_scale=evaluations[0].target_scale,
            parent=np.concatenate(parents),
            collapse_alphas=np.concatenate([fold.collapse_alphas for fold in evaluations]),
            error_scales=np.concatenate([fold.error_scales for fold in evaluations]),
            node_values=np.concatenate([fold.node_values for fold in evaluations]),
            leaf_indices=np.concatenate(leaves),
            y=np.concatenate([fold.y for fold in evaluations]),
            weights=np.concatenate([fold.weights for fold in evaluations]),
            loss_sums=np.concatenate([fold.loss_sums for fold in evaluations], axis=1),
        )

    def sum_losses(self, alphas: FloatArray) -> FloatArray:
        """Return the weighted sums of losses and of squared losses after pruning at each alpha.

        `alphas` is ascending with shape (alpha_count,). The result has shape (2, alpha_count).
        """
        return self._sum_by_alpha(self.loss_sums[:2], alphas)

    def sum_errors(self, alphas: FloatArray) -> FloatArray:
        """Like `sum_losses`, for the fields of `HeldOutErrors`; shape (3, alpha_count)."""
        return self._sum_by_alpha(self.loss_sums[[0, 2, 3]], alphas)

    def _sum_by_alpha(self, node_sums: FloatArray, alphas: FloatArray) -> FloatArray:
        totals = np.zeros((len(node_sums), len(alphas) + 1))
        start_indices = np.empty_like(self.parent)
        _sum_losses_by_alpha(
            self.parent, self.collapse_alphas, node_sums, alphas, start_indices, totals
        )
        return totals[:, :-1]

    def compute_row_losses(self, alpha: float) -> FloatArray:
        """Return the losses after pruning at `alpha`, shape (row_count,)."""
        predictions = self.node_values.take(self.find_pruned_leaves(alpha))
        return self.objective.compute_losses(self.y, predictions)

    def find_pruned_leaves(self, alpha: float, rows: IntArray | slice = slice(None)) -> IntArray:
        """Return the leaf of each of `rows` after pruning at `alpha`, shape (row_count,)."""
        representatives = np.arange(len(self.parent))
        _map_to_collapsed_ancestors(self.parent, self.collapse_alphas, alpha, representatives)
        return representatives.take(self.leaf_indices[rows])


def evaluate_fold_tree(
    tree: Tree, validation_set: ValidationSet, objective: Objective
) -> FoldEvaluation:
    """Evaluate `tree` on held-out rows.

    If `validation_set` is a batch, `tree` has a dummy root with one child for each fold.
    """
    table, y, weights, target_scale, fold_indices = validation_set
    gains = objective.compute_split_gains(tree, target_scale)
    if fold_indices is None:
        parent = tree.parent
        leaf_indices = find_leaves(tree, table)
    else:
        parent = np.where(tree.parent > 0, tree.parent, -1)
        leaf_indices = find_leaves_from_nodes(tree, table, 1 + fold_indices)
        # Make the gains relative to the weight of each fold's root. An infinite alpha maps every
        # node to that root.
        fold_roots = np.arange(tree.node_count)
        _map_to_collapsed_ancestors(parent, gains, np.inf, fold_roots)
        gains = gains * (tree.weight[0] / tree.weight.take(fold_roots))
        gains[0] = np.inf
    node_values = tree.value / target_scale
    loss_sums = np.zeros((4, tree.node_count))
    _accumulate_node_losses(objective, parent, node_values, leaf_indices, y, weights, loss_sums)
    return FoldEvaluation(
        objective=objective,
        target_scale=target_scale,
        parent=parent,
        collapse_alphas=compute_collapse_alphas(tree, gains),
        error_scales=objective.compute_error_scales(tree) / target_scale,
        node_values=node_values,
        leaf_indices=leaf_indices,
        y=y,
        weights=weights,
        loss_sums=loss_sums,
    )


@compile_kernel
def _accumulate_node_losses(
    objective: Objective,
    parent: IntArray,
    node_values: FloatArray,
    leaf_indices: IntArray,
    y: FloatArray,
    weights: FloatArray,
    loss_sums: FloatArray,
) -> None:
    """Add each row's errors at every node on its path to `FoldEvaluation.loss_sums`."""
    for row in range(len(y)):
        node = leaf_indices[row]
        while node >= 0:
            loss = objective.compute_loss(y[row], node_values[to_unsigned(node)])
            loss_sums[0, to_unsigned(node)] += weights[row] * loss
            loss_sums[1, to_unsigned(node)] += weights[row] * loss * loss
            error = y[row] - node_values[to_unsigned(node)]
            loss_sums[2, to_unsigned(node)] += weights[row] * error * error
            loss_sums[3, to_unsigned(node)] += weights[row] * abs(error)
            node = parent[to_unsigned(node)]


@compile_kernel
def _map_to_collapsed_ancestors(
    parent: IntArray, collapse_alphas: FloatArray, alpha: float, representatives: IntArray
) -> None:
    """Map each node that pruning at `alpha` removes to the ancestor that becomes a leaf.

    All arrays have shape (node_count,), and `representatives` starts as the identity mapping.
    """
    for node in range(1, len(parent)):
        if parent[node] >= 0 and collapse_alphas[parent[node]] <= alpha:
            representatives[node] = representatives[parent[node]]


@compile_kernel
def _sum_losses_by_alpha(
    parent: IntArray,
    collapse_alphas: FloatArray,
    loss_sums: FloatArray,
    alphas: FloatArray,
    start_indices: IntArray,
    totals: FloatArray,
) -> None:
    """Sum the `loss_sums` of the leaves at each alpha into `totals`, shape (k, alpha_count + 1).

    A node is a leaf from its own collapse alpha up to that of its parent, so its sums are added
    to that range of `alphas` through a difference array. `start_indices` is scratch space of
    shape (node_count,).
    """
    for node in range(len(parent)):
        end = start_indices[parent[node]] if parent[node] >= 0 else len(alphas)
        # This binary search is branchless to avoid mispredictions.
        start = 0
        count = end * (collapse_alphas[node] > alphas[0])
        while count:
            half = (count + 1) >> 1
            start += half * (alphas[to_unsigned(start + half - 1)] < collapse_alphas[node])
            count -= half
        start_indices[node] = start
        for moment in range(len(totals) * (start < end)):
            totals[moment, start] += loss_sums[moment, node]
            totals[moment, end] -= loss_sums[moment, node]
    for moment in range(len(totals)):
        running_total = 0.0
        for alpha_index in range(len(alphas)):
            running_total += totals[moment, alpha_index]
            totals[moment, alpha_index] = max(running_total, 0.0)
