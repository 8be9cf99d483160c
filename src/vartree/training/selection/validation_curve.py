"""The validation loss of one candidate `Settings` at every size of its tree."""

from collections.abc import Sequence

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.model.settings import Settings
from vartree.objectives import get_objective
from vartree.training.selection.fold_evaluation import FoldEvaluation
from vartree.training.selection.pruning import PruningPath

TIE_TOLERANCE_FACTOR = 1 + 1e-9


class ValidationCurve:
    """The validation losses along `pruning_path`, from the largest subtree to the root.

    `alphas`, `mean_losses` and `mean_squared_losses` have shape (subtree_count,). `weights` has
    one element for each held-out row of each fold.

    Candidates are compared at their minimum loss, so every pruning rule prunes the same tree.
    """

    def __init__(
        self,
        settings: Settings,
        pruning_path: PruningPath,
        fold_evaluations: Sequence[FoldEvaluation],
        held_out_count: int,
    ) -> None:
        self.settings = settings
        self.pruning_path = pruning_path
        self.fold_evaluations = fold_evaluations
        self.held_out_count = held_out_count
        self.alphas = pruning_path.compute_midpoint_alphas()
        """The alpha at which the fold trees are pruned to estimate the loss of each subtree."""
        self.weights = np.concatenate([fold.weights for fold in fold_evaluations])
        loss_sums = sum(fold.sum_losses(self.alphas) for fold in fold_evaluations)
        self.mean_losses, self.mean_squared_losses = loss_sums / self.weights.sum()
        self.selectable_count = len(self.mean_losses)
        """The number of selectable subtrees. The last is excluded if it removes `first_split`."""
        if pruning_path.tree.is_manual.any():
            self.selectable_count -= 1
        self.best_index = self.find_smallest_subtree(0.0)
        self.min_loss = float(self.mean_losses[self.best_index])
        self.best_leaf_count = int(pruning_path.leaf_counts[self.best_index])

    def find_smallest_subtree(self, tolerance: float) -> int:
        """Return the index of the smallest subtree within `tolerance` of the minimum loss."""
        losses = self.mean_losses[: self.selectable_count]
        return int(np.flatnonzero(losses <= losses.min() * TIE_TOLERANCE_FACTOR + tolerance)[-1])

    @property
    def relative_error(self) -> float:
        """The minimum loss as a fraction of the training loss of the root."""
        min_loss = self.mean_losses[self.best_index]
        if get_objective(self.settings).is_moment_based:  # The scaled targets have variance 1.
            return float(min_loss)
        return float(min_loss / (self.pruning_path.train_errors[-1] or 1.0))

    @property
    def used_columns(self) -> set[int]:
        """The indices of the columns that the best subtree splits on."""
        path = self.pruning_path
        is_split = path.collapse_alphas > path.alphas[self.best_index]
        return set(path.tree.column[is_split].tolist())

    def compute_row_losses(self) -> FloatArray:
        """Return the loss of each held-out row at the best size, in the shape of `weights`."""
        alpha = self.alphas[self.best_index]
        return np.concatenate([fold.compute_row_losses(alpha) for fold in self.fold_evaluations])

    def is_better_than(self, other: ValidationCurve, margin: float) -> bool:
        """Test whether the paired losses are lower by more than `margin` standard errors."""
        gains = self.weights * (other.compute_row_losses() - self.compute_row_losses())
        return bool(gains.mean() > margin * gains.std() / self.held_out_count**0.5)
