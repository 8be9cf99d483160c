"""Fitting a model on a dataset in memory."""

import dataclasses
from collections.abc import Callable

from msgspec import structs

from vartree.data.arrays import FloatArray
from vartree.data.dataset import Dataset
from vartree.data.quality_checks import find_extreme_target_rows
from vartree.data.schema import Column, find_feature_index
from vartree.data.target_vectors import GroupColumn
from vartree.data.time_columns import TimeColumn
from vartree.errors import InputError, format_row_number
from vartree.model.formulas import DEFAULT_MAX_TERMS
from vartree.model.model import Model
from vartree.model.settings import Settings
from vartree.model.validation import PruningRule
from vartree.training.backends.in_memory import InMemoryBackend
from vartree.training.backends.linear import LinearBackend
from vartree.training.diagnostics import ExtremeTargets, find_worst_rows
from vartree.training.model_builder import build_unvalidated_model, build_validated_model
from vartree.training.parameters import FitParameters
from vartree.training.scenarios.forecast import forecasts_clearly_better
from vartree.training.scenarios.measurement import FoldRequest, validate_scenarios
from vartree.training.selection.baseline_comparison import is_mean_baseline_better
from vartree.training.selection.driver import SelectedTree, select_tree
from vartree.training.selection.folds import FoldSet, make_folds
from vartree.training.selection.hyperparameter_search import find_identifier_columns
from vartree.training.selection.term_selection import ERROR_TOLERANCE, grow_unvalidated_linear_trees
from vartree.tree.cardinality_penalty import get_discounted_columns
from vartree.tree.forced_split import (
    format_split_error,
    get_first_split,
    grow_forced_stump,
    grow_tree_with_first_split,
)
from vartree.tree.search_strategy import DEFAULT_STRATEGY, SearchStrategy
from vartree.tree.state import MAX_LEVEL_INDEX
from vartree.workers import ProgressCallback, WorkerPool, ignore_progress

SIZE_SELECTION_ROWS = 50_000
"""More held-out rows than this hardly change the selected size or the reported error."""
LINEAR_COST_FACTOR = 10
"""The cost per cell of a fit with linear leaves, relative to growing one tree with mean leaves."""
LARGE_MEAN_TREE_LOSS_RATIO = 0.92
"""Mean leaves that exceed the default term limit replace linear ones only below this ratio."""
MAX_ABS_TARGET = 1e300
"""Below this magnitude, residuals and interval bounds do not overflow."""


def fit_model(
    dataset: Dataset,
    parameters: FitParameters,
    progress: ProgressCallback | None = None,
    groups: GroupColumn | None = None,
    time: TimeColumn | None = None,
    locate_row: Callable[[int], str] = format_row_number,
    strategy: SearchStrategy = DEFAULT_STRATEGY,
) -> Model:
    """Fit a model on the result of `prepare_dataset`.

    The stages are `make_folds`, `select_tree` (which selects the hyperparameters and the size),
    `validate_scenarios` (which measures the errors and calibrates the intervals) and
    `build_validated_model` (which computes the diagnostics).

    `groups` and `time` determine the folds. `locate_row` describes a row index in the user's terms,
    such as a line of a file.
    """
    progress = progress or ignore_progress
    row_count = len(dataset.active_rows)
    rule = parameters.resolve_pruning_rule(row_count)
    settings = make_initial_settings(parameters, rule, dataset, row_count)
    if time is not None and time.column_index is not None:
        settings = structs.replace(settings, time_column=time.name)
    if parameters.objective.needs_positive_sum:
        check_nonzero_targets(dataset.y[dataset.active_rows])
    if settings.first_split is not None:
        _check_first_split(dataset, settings)
    if rule is None or row_count < 2:
        model = _fit_without_validation(dataset, settings, parameters.n_jobs, progress, strategy)
        return _finish_linear_model(model, dataset, locate_row)

    extreme_targets = _find_extreme_targets(dataset, locate_row)
    check_target_magnitude(extreme_targets.y)
    request = FoldRequest(parameters.cv, parameters.random_state, groups, time)
    group_ids = None if groups is None else groups.ids
    fold_set = make_folds(
        dataset, request.cv, request.seed, group_ids, time, settings.excluded_features
    )
    is_linear = settings.leaves == "linear"
    with WorkerPool(parameters.n_jobs, _estimate_workload(dataset, settings, fold_set)) as workers:
        if request.cv is None:
            fold_set = (
                fold_set.limit_folds()
                if is_linear
                else fold_set.limit_folds(SIZE_SELECTION_ROWS, None)
            )
        if is_linear:
            selected = _select_linear_tree(
                dataset, parameters, settings, rule, fold_set, workers, progress
            )
        else:
            is_fixed = parameters.is_leaf_size_fixed
            backend = InMemoryBackend(
                dataset, settings, is_fixed, fold_set, workers, progress, strategy
            )
            selected = select_tree(backend, rule)
        result = validate_scenarios(selected, rule, request, fold_set)
    # `Settings.leaves` records the request, and `Tree.is_linear` the outcome.
    result = result._replace(settings=structs.replace(result.settings, leaves=settings.leaves))
    model = build_validated_model(result, dataset, fold_set.duplicate_count, extreme_targets)
    return _finish_linear_model(model, dataset, locate_row)


def _finish_linear_model(model: Model, dataset: Dataset, locate_row: Callable[[int], str]) -> Model:
    if not model.tree.is_linear:
        return model
    used_names = {model.features[index].name for index in model.tree.used_columns}
    for name in model.settings.required_features:
        if name not in used_names:
            raise InputError(
                f"The required feature {name!r} can have no effect: too few rows differ in it, "
                "other required features determine it, or it contradicts its monotonic constraint."
            )
    return dataclasses.replace(model, worst_rows=find_worst_rows(model, dataset, locate_row))


def make_initial_settings(
    parameters: FitParameters, rule: PruningRule | None, dataset: Dataset, row_count: int
) -> Settings:
    """Resolve `parameters` to the settings from which the hyperparameter search starts.

    `dataset` is the training table of `row_count` active rows, or a subsample of it.
    """
    columns = dataset.table.columns
    _check_category_counts(columns)
    first_split = None
    if parameters.first_split is not None:
        column_index = find_feature_index(columns, parameters.first_split, "first_split")
        first_split = columns[column_index].name
    required_keys = () if parameters.required_features is None else parameters.required_features
    required_indices = {
        find_feature_index(columns, key, "required_features") for key in required_keys
    }
    required_features = tuple(columns[index].name for index in sorted(required_indices))
    kept_names = {first_split, *required_features}
    row_id_columns = tuple(name for name in dataset.index_columns if name not in kept_names)
    settings = structs.replace(
        parameters.to_settings(row_count),
        row_id_columns=row_id_columns,
        first_split=first_split,
        required_features=required_features,
    )
    if rule is None:
        return settings
    identifier_columns = tuple(
        name
        for name in find_identifier_columns(columns, row_count)
        if name not in row_id_columns and name not in kept_names
    )
    return structs.replace(
        settings,
        high_cardinality_columns=get_discounted_columns(columns),
        eliminated_features=identifier_columns,
    )


def _fit_without_validation(
    dataset: Dataset,
    settings: Settings,
    n_jobs: int | None,
    progress: ProgressCallback,
    strategy: SearchStrategy,
) -> Model:
    with WorkerPool(n_jobs, _count_cells(dataset)) as workers:
        if settings.leaves == "linear":
            *smaller_trees, tree = grow_unvalidated_linear_trees(dataset, settings, workers)
        else:
            smaller_trees = []
            tree = grow_tree_with_first_split(
                dataset, dataset.active_rows, settings, workers, progress, strategy
            )
    return build_unvalidated_model(tree, dataset, settings, tuple(smaller_trees))


def _estimate_workload(dataset: Dataset, settings: Settings, fold_set: FoldSet) -> int:
    """Return the number of cells that decides whether a validated fit uses threads."""
    if settings.leaves == "linear":
        return _count_cells(dataset) * LINEAR_COST_FACTOR
    # With a first split, small trees spend most of their time in Python, where threads only add
    # overhead. The work of the folds then does not count.
    tree_count = len(fold_set.folds) + 1 if settings.first_split is None else 1
    return _count_cells(dataset) * tree_count


def _select_linear_tree(
    dataset: Dataset,
    parameters: FitParameters,
    settings: Settings,
    rule: PruningRule,
    fold_set: FoldSet,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> SelectedTree:
    """Select a tree with linear leaves, or with mean leaves if it validates better.

    Only linear leaves can continue a trend, which shuffled folds do not show.
    """
    linear_settings = structs.replace(settings, high_cardinality_columns=())
    linear = select_tree(LinearBackend(dataset, linear_settings, fold_set, workers, progress), rule)
    # Mean leaves would ignore these requests.
    if (
        settings.max_terms
        or settings.link != "auto"
        or settings.required_features
        or settings.max_depth == 0
    ):
        return linear

    is_leaf_size_fixed = parameters.is_leaf_size_fixed
    leaf_size = settings.min_samples_leaf if is_leaf_size_fixed else 1
    mean_settings = structs.replace(settings, leaves="mean", min_samples_leaf=leaf_size)
    linear_loss = linear.cv_error - ERROR_TOLERANCE
    target_scale = linear.selection.selected_tree.target_scale
    if not is_mean_baseline_better(
        dataset, mean_settings, fold_set, target_scale, linear_loss, workers
    ):
        return linear
    mean = select_tree(
        InMemoryBackend(dataset, mean_settings, is_leaf_size_fixed, fold_set, workers), rule
    )
    is_large = mean.selection.selected_tree.term_count > DEFAULT_MAX_TERMS
    max_loss = linear_loss * (LARGE_MEAN_TREE_LOSS_RATIO if is_large else 1.0)
    if mean.cv_error >= max_loss or forecasts_clearly_better(linear, mean):
        return linear
    return mean


def _count_cells(dataset: Dataset) -> int:
    return len(dataset.active_rows) * len(dataset.table.columns)


def _find_extreme_targets(dataset: Dataset, locate_row: Callable[[int], str]) -> ExtremeTargets:
    rows = find_extreme_target_rows(dataset)
    y, weights = dataset.take_targets_and_weights(rows)
    return ExtremeTargets(y, weights, lambda index: locate_row(int(rows[index])))


def _check_category_counts(columns: tuple[Column, ...]) -> None:
    for column in columns:
        if len(column.categories) > MAX_LEVEL_INDEX:
            raise InputError(
                f"Column {column.name!r} has more than {MAX_LEVEL_INDEX:,} categories. Exclude it."
            )


def _check_first_split(dataset: Dataset, settings: Settings) -> None:
    split = get_first_split(dataset, settings)
    is_linear = settings.leaves == "linear"
    with WorkerPool(1, 0) as workers:
        stump = grow_forced_stump(
            dataset, dataset.active_rows, settings, split, workers, for_linear_leaves=is_linear
        )
    if stump.node_count == 1:
        column = dataset.table.columns[split.column]
        raise InputError(format_split_error("the rows", column, settings, split))


def check_nonzero_targets(y: FloatArray) -> None:
    if not y.any():
        raise InputError(
            "Every target is 0, so Poisson deviance has no rate to learn. Check the target."
        )


def check_target_magnitude(y: FloatArray) -> None:
    if (magnitude := float(abs(y).max())) > MAX_ABS_TARGET:
        raise InputError(
            f"A target has the size {magnitude:.3g}, and above {MAX_ABS_TARGET:g} its errors would "
            "overflow. Correct it or divide the targets by one large number, or use prune=None."
        )
