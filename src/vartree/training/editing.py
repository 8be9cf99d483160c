"""Pruning and manual edits of a fitted tree. A manual edit discards the validation results."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import structs

from vartree.data.column_encoding import apply_parse_format, encode_column
from vartree.data.column_values import read_column_values
from vartree.data.dataset import Dataset
from vartree.data.feature_ranges import compute_feature_ranges, select_range_rows
from vartree.data.schema import Column, find_feature_index
from vartree.errors import InputError, suggest_closest_name
from vartree.linear.fixed_structure import FixedStructure
from vartree.model.dataset_matching import (
    TrainingData,
    check_moments,
    encode_dataset_for_model,
    restore_categories,
)
from vartree.model.effect_collapse import update_collapsed_effects
from vartree.model.model import Model
from vartree.model.monotonic import (
    UNBOUNDED,
    ValueBounds,
    compute_value_bounds,
    get_monotonic_directions,
)
from vartree.model.settings import Settings
from vartree.model.tree import StopReason, Tree
from vartree.model.tree_operations import (
    attach_subtrees,
    collapse_subtree,
    collapse_to_leaf_count,
    remove_descendants,
)
from vartree.objectives import get_objective
from vartree.training.backends.linear import LinearBackend
from vartree.training.parameters import is_integer_at_least
from vartree.training.selection.driver import select_tree
from vartree.training.selection.folds import make_folds
from vartree.training.selection.pruning import compute_collapse_alphas, compute_pruning_path
from vartree.training.selection.term_selection import grow_unvalidated_linear_trees
from vartree.tree.forced_split import (
    ForcedSplit,
    format_split_error,
    grow_forced_stump,
    grow_from_stump,
)
from vartree.tree.node_values import recompute_moments
from vartree.workers import WorkerPool, ignore_progress


def prune_to_leaf_count(model: Model, max_leaf_count: int) -> Model:
    """Return the model with its largest cost-complexity subtree of at most `max_leaf_count`."""
    if not is_integer_at_least(max_leaf_count, 1):
        raise InputError(f"n_leaves must be a whole number of at least 1, not {max_leaf_count!r}.")
    tree = model.tree
    if max_leaf_count >= len(tree.leaves):
        return model
    if tree.is_linear and model.edit_history:
        collapsed_tree = update_collapsed_effects(
            model, collapse_to_leaf_count(tree, max_leaf_count)
        )
        return dataclasses.replace(
            model, tree=collapsed_tree, edit_history=model.get_edit_history()
        )
    if model.smaller_trees:
        candidates = [
            candidate
            for candidate in model.smaller_trees
            if len(candidate.leaves) <= max_leaf_count
        ]
        return model.with_validated_subtree(candidates[-1])
    path = compute_pruning_path(tree, tree.target_scale, get_objective(model.settings))
    return model.with_validated_subtree(path.get_subtree(path.find_largest_subtree(max_leaf_count)))


def collapse_node(model: Model, node: Any) -> Model:
    node = model.tree.check_node(node)
    if not model.tree.child_count[node]:
        return model
    tree = collapse_subtree(model.tree, node, StopReason.BY_HAND)
    return _replace_tree(model, update_collapsed_effects(model, tree))


def split_node(
    model: Model,
    data: Sequence[Any],
    node: Any,
    column: Any,
    split_value: Any = None,
    n_jobs: int | None = 1,
) -> Model:
    """Split `node` on `column`, and grow the tree below it again.

    `data` holds the X, y and weights of the last fit or refit. `split_value` is a threshold in the
    units of the column, the last ordered category of the lower branch, or the nominal categories
    of one branch. If it is None, the best split of the column is used.
    """
    node = model.tree.check_node(node)
    feature_index = find_feature_index(model.features, column, "column")
    model, dataset = _encode_training_data(model, data, feature_index)
    split = _parse_split_value(model, feature_index, split_value)
    training_data = TrainingData(model, dataset)
    _check_root_moments(model.tree, dataset, training_data)
    node_rows = training_data.get_node_rows(node)
    if not len(node_rows):
        raise InputError(f"Node {node} has no training rows, so it cannot be split.")

    base_tree = remove_descendants(model.tree, node, StopReason.BY_HAND)
    settings = _make_subtree_settings(model, node, other_leaf_count=len(base_tree.leaves) - 1)
    bounds = _compute_node_bounds(model, node)
    with WorkerPool(n_jobs, len(dataset.active_rows) * len(model.features)) as workers:
        stump = grow_forced_stump(
            dataset, node_rows, settings, split, workers, bounds, model.tree.is_linear
        )
        if stump.node_count == 1:
            feature = model.features[feature_index]
            raise InputError(format_split_error(f"node {node}", feature, settings, split))
        if model.tree.is_linear:
            base_tree = dataclasses.replace(base_tree, formulas=base_tree.formulas[:0])
            structure = FixedStructure(attach_subtrees(base_tree, np.array([node]), [stump]), node)
            tree = _reselect_terms(model, dataset, structure, workers)
        else:
            subtree = grow_from_stump(stump, dataset, node_rows, settings, workers, bounds)
            tree = attach_subtrees(base_tree, np.array([node]), [_prune_subtree(model, subtree)])

    model = _replace_tree(model, tree)
    range_rows = select_range_rows(dataset)
    feature_ranges = compute_feature_ranges(dataset.table, range_rows, model.required_indices)
    return dataclasses.replace(model, feature_ranges=feature_ranges)


def _replace_tree(model: Model, tree: Tree) -> Model:
    """Return a copy of `model` with the edited `tree`, and with settings that agree with it."""
    settings = model.settings
    keeps_first_split = (
        tree.is_manual[:1].any() and model.features[tree.column[0]].name == settings.first_split
    )
    used_names = {model.features[index].name for index in tree.used_columns}

    def remove_used(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if name not in used_names)

    settings = structs.replace(
        settings,
        first_split=settings.first_split if keeps_first_split else None,
        eliminated_features=remove_used(settings.eliminated_features),
        row_id_columns=remove_used(settings.row_id_columns),
    )
    return dataclasses.replace(
        model, tree=tree, edit_history=model.get_edit_history(), settings=settings
    )


def _encode_training_data(
    model: Model, data: Sequence[Any], split_feature_index: int
) -> tuple[Model, Dataset]:
    """Encode the split feature and all features that are not excluded.

    The returned model also has the categories that its model file omitted.
    """
    X, y, weights = data
    feature_indices = [
        index
        for index, feature in enumerate(model.features)
        if index == split_feature_index or feature.name not in model.settings.excluded_features
    ]
    model = restore_categories(model, X, feature_indices)
    return model, encode_dataset_for_model(model, X, y, weights, used=feature_indices)


def _check_root_moments(tree: Tree, dataset: Dataset, training_data: TrainingData) -> None:
    """Reject a dataset whose weight, mean or SD differs from that of the root."""
    y, weights = dataset.take_targets_and_weights(dataset.active_rows)
    actual = recompute_moments(tree, training_data.leaf_indices, y, weights)
    check_moments(tree, 0, actual.weight[0], actual.mean[0], actual.sd[0])


def _make_subtree_settings(model: Model, node: int, other_leaf_count: int) -> Settings:
    """Return the settings for growing below `node`.

    The manual split itself may exceed `max_depth` and `max_leaf_nodes`, but no further split may.
    """
    tree, settings = model.tree, model.settings
    depth = int(tree.depth[node])
    if settings.max_depth is not None:
        settings = structs.replace(settings, max_depth=max(settings.max_depth, depth + 1))
    if settings.max_leaf_nodes:
        max_leaf_count = max(settings.max_leaf_nodes - other_leaf_count, 2)
        settings = structs.replace(settings, max_leaf_nodes=max_leaf_count)
    return settings.adjust_for_subtree(depth, float(tree.weight[node] / tree.weight[0]))


def _compute_node_bounds(model: Model, node: int) -> ValueBounds:
    """Return the bounds that monotonic constraints impose on the values below `node`."""
    directions = get_monotonic_directions(model.features)
    if directions is None or model.tree.is_linear:
        return UNBOUNDED
    low, high = compute_value_bounds(model.tree, directions)[node].tolist()
    return low, high


def _prune_subtree(model: Model, subtree: Tree) -> Tree:
    """Prune `subtree` at the alpha of the original fit, but keep its root split."""
    alpha = model.get_edit_history().alpha
    if alpha is None:
        return subtree
    gains = get_objective(model.settings).compute_split_gains(subtree, model.tree.target_scale)
    weight_fraction = subtree.weight[0] / model.tree.weight[0]
    is_kept = compute_collapse_alphas(subtree, gains * weight_fraction) > alpha
    is_kept[0] = True
    return subtree.keep_splits(is_kept, StopReason.PRUNED)


def _reselect_terms(
    model: Model, dataset: Dataset, structure: FixedStructure, workers: WorkerPool
) -> Tree:
    """Select all terms again around `structure`, since the terms of a tree are fitted jointly."""
    if (structure.tree.child_count > 2).any() or not structure.tree.row_count.all():
        raise InputError(
            "With linear leaves, every split that is kept needs two sides that both have rows. "
            "Collapse the others first."
        )
    settings = structs.replace(model.settings, link=model.tree.formulas[0].link)
    rule = model.get_edit_history().pruning_rule
    if rule is None:
        return grow_unvalidated_linear_trees(dataset, settings, workers, structure)[-1]
    fold_set = make_folds(dataset, excluded_features=settings.excluded_features).limit_folds()
    backend = LinearBackend(dataset, settings, fold_set, workers, ignore_progress, structure)
    return select_tree(backend, rule).selection.selected_tree


def _parse_split_value(model: Model, feature_index: int, split_value: Any) -> ForcedSplit:
    if split_value is None:
        return ForcedSplit(feature_index)
    feature = model.features[feature_index]
    is_collection = isinstance(split_value, Iterable) and not isinstance(split_value, str | bytes)
    values = list(split_value) if is_collection else [split_value]
    if feature.is_categorical:
        codes = tuple(sorted({_find_category_code(feature, value) for value in values}))
        if feature.is_nominal and codes:
            return ForcedSplit(feature_index, category_codes=codes)
        if len(codes) == 1:
            return ForcedSplit(feature_index, threshold=codes[0] + 0.5)
        expected = "one or more categories" if feature.is_nominal else "one level"
    else:
        if len(values) == 1 and math.isfinite(threshold := _encode_value(feature, values[0])):
            return ForcedSplit(feature_index, threshold=threshold)
        expected = "one finite value"
    raise InputError(f"A split on {feature.name!r} takes {expected}, not {split_value!r}.")


def _encode_value(column: Column, value: Any) -> float:
    try:
        parsed_values = apply_parse_format(column, read_column_values([value]))
        return float(encode_column(column, parsed_values, None)[0])
    except InputError as error:
        raise InputError(f"Cannot cut {column.name!r} at {value!r}. {error}") from None


def _find_category_code(column: Column, category: Any) -> int:
    text = str(category)
    code = column.category_codes.get(text.lower() if column.kind == "boolean" else text)
    if code is not None:
        return code
    # The encoder also recognizes other spellings of a category.
    if not column.date_part:
        encoded_value = _encode_value(column, category)
        if encoded_value < len(column.categories):
            return int(encoded_value)
    suggestion = suggest_closest_name(text, column.categories)
    raise InputError(f"{column.name!r} has no category {category!r}.{suggestion}")
