"""Holdout validation of trees with mean leaves, on a dataset in Dask partitions."""

import copy
import math
from typing import Self

import numpy as np

from vartree.data.arrays import IntArray
from vartree.data.dataset import Dataset
from vartree.model.settings import Settings
from vartree.model.tree import Tree
from vartree.objectives import get_objective
from vartree.objectives.base import Objective
from vartree.training.backends.mean import MeanBackend
from vartree.training.selection.calendar_screening import screen_calendar_parts
from vartree.training.selection.fold_evaluation import (
    FoldEvaluation,
    ValidationSet,
    evaluate_fold_tree,
)
from vartree.training.selection.folds import FoldSet
from vartree.training.selection.hyperparameter_search import HyperparameterSearch
from vartree.training.selection.pruning import compute_pruning_path
from vartree.training.selection.validation_curve import ValidationCurve
from vartree.tree.distributed.cluster import ClusterCapacity, compute_delayed
from vartree.tree.distributed.growth import DistributedGrower
from vartree.tree.distributed.holdout_split import DistributedHoldout, make_temporal_holdout
from vartree.tree.distributed.partitioned_dataset import EncodedPartition, PartitionedDataset
from vartree.tree.search_strategy import SearchStrategy
from vartree.workers import ProgressCallback, WorkerPool, ignore_progress

HOLDOUT_FRACTION = 0.2
"""The size of one of five folds."""
MAX_CLIENT_CELLS = 10_000_000
"""The largest number of cells that are transferred to the client."""
EXPECTED_TREE_COUNT = 4
"""Used only to report progress."""


def compute_holdout_fraction(dataset: PartitionedDataset) -> float:
    """Return the fraction of rows to hold out, such that they fit on the client."""
    return min(HOLDOUT_FRACTION, MAX_CLIENT_CELLS / len(dataset.columns) / dataset.row_count)


class DaskBackend(MeanBackend):
    """Grows the trees on the workers, and evaluates them on one holdout set on the client."""

    is_distributed = True

    def __init__(
        self,
        holdout: DistributedHoldout,
        settings: Settings,
        is_leaf_size_fixed: bool,
        seed: int,
        n_jobs: int | None,
        capacity: ClusterCapacity,
        progress: ProgressCallback,
        strategy: SearchStrategy,
    ) -> None:
        self._set_holdout(holdout)
        self.dataset = self._test_dataset
        self.scheme = "grouped" if self._dataset.has_groups else "shuffled"
        self.fold_count = 1
        self.repeat_count = 1
        self._settings = settings
        self._objective = get_objective(settings)
        self._is_leaf_size_fixed = is_leaf_size_fixed
        self._seed = seed
        self._n_jobs = n_jobs
        self._capacity = capacity
        self._progress = progress
        self._strategy = strategy
        self._full_trees: dict[Settings, Tree] = {}
        self._root_losses: dict[tuple[float, float], float] = {}

    def select_hyperparameters(self) -> ValidationCurve:
        settings = self._screen_calendar_parts()
        return self.make_search().select_hyperparameters(settings, self._is_leaf_size_fixed)

    def make_search(self) -> HyperparameterSearch:
        dataset = self._dataset
        return HyperparameterSearch(
            self._compute_validation_curve, dataset.columns, dataset.row_count
        )

    def with_folds(self, fold_set: FoldSet) -> Self:
        assert fold_set.time_index is not None
        # The stride keeps the transferred rows within the size of the holdout set.
        stride = math.ceil(HOLDOUT_FRACTION / compute_holdout_fraction(self._dataset))
        (start_time,) = fold_set.start_times
        backend = copy.copy(self)
        backend._set_holdout(
            make_temporal_holdout(self._dataset, fold_set.time_index, start_time, stride)
        )
        backend.scheme = fold_set.scheme
        backend._progress = ignore_progress
        return backend

    def evaluate_folds(self, curve: ValidationCurve) -> list[FoldEvaluation]:
        return [self._get_evaluation(curve.settings, curve.pruning_path.tree.target_scale)]

    def list_held_out_rows(self) -> tuple[Dataset, IntArray, IntArray]:
        rows = self._test_dataset.active_rows
        return self._test_dataset, np.zeros_like(rows), rows

    def _set_holdout(self, holdout: DistributedHoldout) -> None:
        self._dataset, self._test_dataset, duplicate_count = holdout
        self.held_out_count = len(self._test_dataset.y) - duplicate_count
        self._evaluations: dict[Settings, FoldEvaluation] = {}

    def _screen_calendar_parts(self) -> Settings:
        """Train the pilot tree on one half of the holdout set, and test it on the other half."""
        shuffled_rows = np.random.default_rng(self._seed).permutation(self.dataset.active_rows)
        train_rows, test_rows = (np.sort(half) for half in np.array_split(shuffled_rows, 2))
        row_count = self._dataset.row_count
        with WorkerPool(self._n_jobs, MAX_CLIENT_CELLS) as workers:
            return screen_calendar_parts(
                self._settings, self.dataset, train_rows, test_rows, row_count, workers
            )

    def _compute_validation_curve(self, settings: Settings) -> ValidationCurve:
        if settings not in self._full_trees:
            self._full_trees[settings] = self._grow_tree(settings, excludes_holdout=False)
        full_tree = self._full_trees[settings]
        target_scale = full_tree.target_scale
        evaluation = self._get_evaluation(settings, target_scale)
        root_loss = self._get_root_loss(float(full_tree.mean[0]), target_scale)
        path = compute_pruning_path(full_tree, target_scale, self._objective, root_loss)
        return ValidationCurve(settings, path, [evaluation], self.held_out_count)

    def _grow_tree(self, settings: Settings, *, excludes_holdout: bool) -> Tree:
        grower = DistributedGrower(
            self._dataset, settings, excludes_holdout, self._capacity, self._strategy
        )
        return grower.grow_tree(lambda fraction: self._progress(fraction / EXPECTED_TREE_COUNT))

    def _get_evaluation(self, settings: Settings, target_scale: float) -> FoldEvaluation:
        if settings not in self._evaluations:
            tree = self._grow_tree(settings, excludes_holdout=True)
            rows = self._test_dataset.active_rows
            validation_set = ValidationSet.from_dataset(self._test_dataset, rows, target_scale)
            self._evaluations[settings] = evaluate_fold_tree(tree, validation_set, self._objective)
        return self._evaluations[settings]

    def _get_root_loss(self, mean: float, target_scale: float) -> float:
        """Return the mean root loss, which is cached because it takes a pass over the data."""
        if not self._objective.has_root_loss:
            return 0.0
        key = (mean, target_scale)
        if key not in self._root_losses:
            total_weight = self._dataset.total_weight
            partition_losses = self._dataset.apply_to_partitions(
                _compute_partition_root_loss, self._objective, mean, target_scale, total_weight
            )
            self._root_losses[key] = float(sum(compute_delayed(partition_losses)))
        return self._root_losses[key]


def _compute_partition_root_loss(
    partition: EncodedPartition, arguments: tuple[Objective, float, float, float]
) -> float:
    objective, mean, target_scale, total_weight = arguments
    weights = np.ones(len(partition.y)) if partition.weights is None else partition.weights
    rows = np.flatnonzero(weights)
    return objective.compute_root_loss(
        partition.y[rows] / target_scale, weights[rows] / total_weight, mean / target_scale
    )
