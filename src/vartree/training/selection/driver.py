"""The stages of model selection, which are the same for every backend."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from vartree.data.dataset import Dataset
from vartree.model.tree import Tree
from vartree.model.validation import PruningRule, ValidationScheme
from vartree.training.selection.folds import FoldSet
from vartree.training.selection.held_out import HeldOutPredictions
from vartree.training.selection.subtree_selection import SizeSelection


class SelectionBackend[Curve](ABC):
    """Computes validation losses for one dataset, one kind of leaf and one set of folds.

    A `Curve` holds the validation losses of one candidate at every size.
    """

    dataset: Dataset
    """The training table or, if `is_distributed`, a sample of it."""
    is_distributed = False
    scheme: ValidationScheme
    fold_count: int
    repeat_count: int
    held_out_count: int

    @abstractmethod
    def select_hyperparameters(self) -> Curve:
        """Evaluate the candidates, and return the curve of the best."""

    @abstractmethod
    def select_size(self, curve: Curve, rule: PruningRule) -> SizeSelection:
        """Apply the pruning rule, and compute the pruning table."""

    @abstractmethod
    def with_folds(self, fold_set: FoldSet) -> Self:
        """Return a backend for other folds. If `is_distributed`, they must be time-ordered."""

    @abstractmethod
    def predict_held_out(self, curve: Curve, selection: SizeSelection) -> HeldOutPredictions:
        """Fit the selected candidate on this backend's folds, and predict their held-out rows.

        The arguments may come from a backend with other folds.
        """

    def adapt_hyperparameters(self, curve: Curve) -> Curve:
        """Like `select_hyperparameters`, given the best `curve` on other folds to start from."""
        return self.select_hyperparameters()

    def without_trends(self, tree: Tree) -> Self | None:
        """Return a backend whose trends level off, or None if `tree` has no trend."""
        return None

    def set_folds(self, fold_set: FoldSet) -> None:
        self.scheme = fold_set.scheme
        self.fold_count = len(fold_set.folds)
        self.repeat_count = fold_set.repeat_count
        self.held_out_count = fold_set.held_out_count


@dataclass(frozen=True, eq=False)
class SelectedTree:
    """The outcome of model selection on the folds of `backend`."""

    backend: SelectionBackend[Any]
    curve: Any
    selection: SizeSelection

    @property
    def cv_error(self) -> float:
        return dict(self.selection.scores)[self.selection.selected_index].cv_error

    @cached_property
    def _own_predictions(self) -> HeldOutPredictions:
        return self.backend.predict_held_out(self.curve, self.selection)

    def predict_held_out(self, backend: SelectionBackend[Any]) -> HeldOutPredictions:
        """Test this tree's settings and size on the folds of `backend`."""
        if backend is self.backend:
            return self._own_predictions
        return backend.predict_held_out(self.curve, self.selection)


def select_tree(backend: SelectionBackend[Any], rule: PruningRule) -> SelectedTree:
    return select_on_curve(backend, backend.select_hyperparameters(), rule)


def select_on_curve(backend: SelectionBackend[Any], curve: Any, rule: PruningRule) -> SelectedTree:
    return SelectedTree(backend, curve, backend.select_size(curve, rule))
