"""The term searches of all folds and of the full dataset, at the same sequence of budgets."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.linear.design_matrix import EncodedDataset
from vartree.linear.state import OUTLIER_BUFFER_SIZE
from vartree.linear.term_evaluation import OUTLIER_FACTOR, find_largest_inlier
from vartree.linear.term_search import (
    TermSearch,
    generate_budgets,
    make_term_search_params,
)
from vartree.linear.tree_builder import LinearTreeBuilder
from vartree.model.prediction import predict_rows
from vartree.model.settings import Settings
from vartree.objectives import get_objective
from vartree.training.selection.subtree_selection import compute_standard_errors
from vartree.workers import WorkerPool

MAX_TRAINING_ERROR_ROWS = 50_000


class FoldIndices(NamedTuple):
    """Row indices into the design matrix."""

    train_rows: IntArray
    test_rows: IntArray


class TermPath:
    """The validation losses of one link function at each term budget.

    Budget index 0 is the intercept alone. Losses refer to the targets of the design matrix, which
    are divided by `target_scale`.
    """

    def __init__(
        self,
        encoded_dataset: EncodedDataset,
        settings: Settings,
        is_log: bool,
        folds: list[FoldIndices],
        held_out_count: int,
        is_forecast: bool,
    ) -> None:
        self.budgets = list(generate_budgets(encoded_dataset, settings))
        """The budgets of the indices from 1 on."""
        self.design = encoded_dataset.design
        self.target_scale = encoded_dataset.target_scale
        self.objective = get_objective(settings)
        self.params = make_term_search_params(encoded_dataset, settings, is_log)
        self.held_out_count = held_out_count
        self._folds = folds
        self._encoded_dataset = encoded_dataset
        self._is_forecast = is_forecast
        self._tree_builders: dict[Settings, list[LinearTreeBuilder]] = {}
        self._tree_predictions: dict[tuple[Settings, int], FloatArray] = {}
        self.full_search = TermSearch(encoded_dataset, np.arange(len(self.design.y)), self.params)
        # Fixed structure 0 belongs to the full dataset, and those of the folds follow it.
        self._fold_searches = [
            TermSearch(encoded_dataset, fold.train_rows, self.params, structure_index)
            for structure_index, fold in enumerate(folds, start=1)
        ]
        self.test_rows = np.concatenate([fold.test_rows for fold in folds])
        dataset_rows = encoded_dataset.row_indices[self.test_rows]
        test_weights = encoded_dataset.dataset.compute_relative_weights(dataset_rows)
        self.weights = test_weights / test_weights.sum()
        """The normalized weights of `test_rows`."""

        # These lists have one element for each budget index.
        self.mean_losses: list[float] = []
        self.mean_squared_losses: list[float] = []
        self.winsorized_losses: list[float] = []
        """The mean losses with outliers clipped, which would otherwise dominate comparisons."""
        self._search_predictions: list[FloatArray] = []
        self._latest_predictions = [
            self._predict_with_search(index, 0) for index in range(len(folds))
        ]
        self.record_latest_losses()

    def list_search_jobs(
        self, budget_index: int, includes_full_search: bool
    ) -> list[Callable[[], object]]:
        """Return a job for each search that has reached only the budget before `budget_index`."""
        jobs: list[Callable[[], object]] = []
        budget = self.budgets[budget_index - 1]
        if includes_full_search and len(self.full_search.fits) == budget_index:
            jobs.append(partial(self.full_search.grow_to_budget, budget))
        if len(self.mean_losses) == budget_index:
            jobs += [
                partial(self._advance_fold, index, budget) for index in range(len(self._folds))
            ]
        return jobs

    def _advance_fold(self, fold_index: int, budget: int) -> None:
        self._fold_searches[fold_index].grow_to_budget(budget)
        self._latest_predictions[fold_index] = self._predict_with_search(fold_index, -1)

    def record_latest_losses(self) -> None:
        self._search_predictions.append(np.concatenate(self._latest_predictions))
        self._record_losses(len(self.mean_losses), self._search_predictions[-1])

    def confirm_losses(self, budget_indices: Collection[int], settings: Settings) -> None:
        """Replace the losses of these budgets with those of `predict_held_out`."""
        for index, predictions in self.predict_held_out(budget_indices, settings).items():
            self._record_losses(index, predictions)

    def _record_losses(self, budget_index: int, predictions: FloatArray) -> None:
        losses = self.objective.compute_losses(self.design.y[self.test_rows], predictions)
        fold_ends = np.cumsum([len(fold.test_rows) for fold in self._folds])
        fold_losses = np.split(losses, fold_ends[:-1])
        clipped_losses = np.concatenate([_clip_outlier_losses(fold) for fold in fold_losses])
        entry = slice(budget_index, budget_index + 1)  # replaces or appends
        self.mean_losses[entry] = [float(self.weights @ losses)]
        self.mean_squared_losses[entry] = [float(self.weights @ losses**2)]
        self.winsorized_losses[entry] = [float(self.weights @ clipped_losses)]

    def predict_held_out(
        self, budget_indices: Collection[int], settings: Settings
    ) -> dict[int, FloatArray]:
        """Predict `test_rows` at each budget with finished trees, by the code that users call.

        A finished tree has rounded effects, and clip bounds from its own training rows only. Within
        the training period that hardly changes the loss, so only the largest budget then gets one.
        """
        if settings not in self._tree_builders:
            self._tree_builders[settings] = [
                LinearTreeBuilder(self._encoded_dataset, settings, fold.train_rows, structure_index)
                for structure_index, fold in enumerate(self._folds, start=1)
            ]
        predictions = {}
        for index in budget_indices:
            if not self._is_forecast and index < max(budget_indices):
                predictions[index] = self._search_predictions[index]
                continue
            if (settings, index) not in self._tree_predictions:
                # Building trees holds the GIL, so threads would only contend for it.
                self._tree_predictions[settings, index] = np.concatenate(
                    [self._predict_with_tree(settings, index, i) for i in range(len(self._folds))]
                )
            predictions[index] = self._tree_predictions[settings, index]
        return predictions

    def compute_standard_errors(self) -> FloatArray:
        """Return the standard errors of `mean_losses`, shape (budget_count,)."""
        return compute_standard_errors(
            np.array(self.mean_losses),
            np.array(self.mean_squared_losses),
            self.weights,
            self.held_out_count,
        )

    def predict_constants(self) -> FloatArray:
        """Return each fold's intercept-only predictions, in the shape of `test_rows`."""
        return self._search_predictions[0]

    def compute_training_error(self, budget_index: int) -> float:
        # The design matrix is shuffled, so its first rows are a random sample.
        rows = self.full_search.row_indices[:MAX_TRAINING_ERROR_ROWS]
        predictions = self.full_search.fits[budget_index].predict(rows)
        losses = self.objective.compute_losses(self.design.y[rows], predictions)
        return float(np.average(losses, weights=self.design.weights[rows]))

    def _predict_with_search(self, fold_index: int, budget_index: int) -> FloatArray:
        fit = self._fold_searches[fold_index].fits[budget_index]
        if self._is_forecast:  # a finished tree lets a trend pass its largest fitted value
            fit = fit._replace(max_prediction=self.params.max_prediction)
        return fit.predict(self._folds[fold_index].test_rows)

    def _predict_with_tree(
        self, settings: Settings, budget_index: int, fold_index: int
    ) -> FloatArray:
        fit = self._fold_searches[fold_index].fits[budget_index]
        tree = self._tree_builders[settings][fold_index].build_tree(fit)
        rows = self._encoded_dataset.row_indices[self._folds[fold_index].test_rows]
        table = self._encoded_dataset.dataset.table.take_rows(rows, tree.used_columns)
        return predict_rows(tree, table) / self.target_scale


def advance_paths(
    paths: list[TermPath], budget_index: int, workers: WorkerPool, includes_full_search: bool
) -> None:
    """Grow the searches of all `paths` to `budget_index` in parallel, unless they are there."""
    jobs = [
        job for path in paths for job in path.list_search_jobs(budget_index, includes_full_search)
    ]
    workers.map(lambda job: job(), jobs)
    for path in paths:
        if len(path.mean_losses) == budget_index:
            path.record_latest_losses()


def _clip_outlier_losses(losses: FloatArray) -> FloatArray:
    max_error = OUTLIER_FACTOR * find_largest_inlier(np.sqrt(losses), np.empty(OUTLIER_BUFFER_SIZE))
    return np.minimum(losses, max_error**2)
