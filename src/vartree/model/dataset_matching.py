"""Encoding rows for a fitted model, and checking that a table is its training data."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.data.column_encoding import fit_encode_column
from vartree.data.column_values import read_column_values
from vartree.data.dataset import Dataset, FeatureTable
from vartree.data.encoding import prepare_dataset
from vartree.data.frame_adapters import FrameAdapter, adapt_frame, collect_lazy_frame
from vartree.data.prediction_encoding import encode_features
from vartree.data.schema import Column
from vartree.data.target_vectors import RateTarget, read_targets
from vartree.data.unseen_values import UnseenValues
from vartree.errors import InputError
from vartree.model.model import Model
from vartree.model.prediction import find_leaves
from vartree.model.tree import Tree


def make_data_mismatch_error(problem: str) -> InputError:
    return InputError(
        f"This is not the data that the tree was grown on: {problem}. "
        "Give the same rows, target and weights as for the fit."
    )


def check_moments(tree: Tree, node: int, weight: float, mean: float, sd: float) -> None:
    """Raise `InputError` unless these statistics are the node's, within rounding."""
    for name, expected, actual, tolerance in (
        ("weight", tree.weight[node], weight, 1e-9 * tree.weight[node]),
        ("mean", tree.mean[node], mean, 1e-9 * tree.sd[node]),
        ("SD", tree.sd[node], sd, 1e-9 * tree.sd[node] + 1e-15 * abs(tree.mean[node])),
    ):
        if not math.isclose(expected, actual, rel_tol=1e-14, abs_tol=tolerance):
            raise make_data_mismatch_error(
                f"the {name} of node {node} is {actual:.12g}, not {expected:.12g}"
            )


class NodeMembership:
    """Maps a node to the indices of the elements of `leaves` (row_count,) in its subtree."""

    def __init__(self, tree: Tree, leaves: IntArray) -> None:
        # Sorted by their leaf's preorder rank, the rows of any subtree are contiguous.
        preorder = np.array(tree.list_preorder())
        ranks = preorder.argsort().astype(np.min_scalar_type(tree.node_count))  # for a radix sort
        row_counts = np.bincount(leaves, minlength=tree.node_count)[preorder]
        self._starts = (row_counts.cumsum() - row_counts)[ranks]
        self._sorted_rows = ranks[leaves].argsort(kind="stable")
        self._row_counts = tree.row_count

    def __getitem__(self, node: int) -> IntArray:
        start = self._starts[node]
        return self._sorted_rows[start : start + self._row_counts[node]]


class TrainingData:
    """A tree's training dataset, with the rows of each node."""

    def __init__(
        self, model: Model, dataset: Dataset, routing_table: FeatureTable | None = None
    ) -> None:
        """Pass `routing_table`, in the model's encoding, if `dataset` has other category codes."""
        tree, active_rows = model.tree, dataset.active_rows
        if routing_table is None:  # the model's columns also carry the number styles
            dataset = replace(dataset, table=replace(dataset.table, columns=model.features))
        self.dataset = dataset
        self.routing_table = routing_table or dataset.table
        self.leaf_indices = find_leaves(tree, self.routing_table)[active_rows]
        if len(active_rows) != tree.row_count[0]:
            raise make_data_mismatch_error(
                f"it has {len(active_rows):,} rows, not {tree.row_count[0]:,}"
            )
        row_counts = np.bincount(self.leaf_indices, minlength=tree.node_count)
        mismatched_leaves = tree.leaves[row_counts[tree.leaves] != tree.row_count[tree.leaves]]
        if len(mismatched_leaves):
            leaf = mismatched_leaves[0]
            raise make_data_mismatch_error(
                f"node {leaf} gets {row_counts[leaf]:,} of its rows, not {tree.row_count[leaf]:,}"
            )
        self._membership = NodeMembership(tree, self.leaf_indices)

    def get_node_rows(self, node: int) -> IntArray:
        """Return the node's row indices in ascending order; shape (node_row_count,)."""
        return self.dataset.active_rows[np.sort(self._membership[node])]


def check_exposure(model: Model, y: Any) -> None:
    """Refuse targets that are rates where the tree predicts amounts, or the reverse."""
    if y is None or isinstance(y, RateTarget) != (model.exposure is not None):
        exposure = "no exposure" if model.exposure is None else f"the exposure {model.exposure!r}"
        raise InputError(
            f"The tree was fitted with targets and {exposure}. Give these rows the same."
        )


def encode_dataset_for_model(
    model: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    check_targets: Callable[[FloatArray, BoolArray | bool], None] | None = None,
    unseen_values: UnseenValues | None = None,
    used: Sequence[int] | None = None,
) -> Dataset:
    """Encode labeled rows. `used` lists the features to encode, by default the tree's own."""
    check_exposure(model, y)
    used = model.tree.used_columns if used is None else used
    table = encode_features(X, model.features, model.has_column_names, used, unseen_values)
    if unseen_values:
        unseen_values.add_missing(table, model.required_indices)
    if not table.row_count:
        raise InputError("The table has no rows.")
    vectors = read_targets(y, sample_weight, table.row_count)
    targets, weights = vectors.y, vectors.weights
    if check_targets:
        check_targets(targets, True if weights is None else weights > 0)
    return Dataset(
        table,
        targets,
        weights,
        model.target,
        exposure_name=model.exposure,
        exposure=vectors.exposure,
    )


def restore_categories(model: Model, X: Any, feature_indices: Sequence[int]) -> Model:
    """Append to these features the categories of `X` that the model file omitted as unused."""
    frame, columns = adapt_frame(X), list(model.columns)
    indices = _select_unordered_categoricals(model, feature_indices)
    table = encode_features(X, model.features, model.has_column_names, indices)
    for index in indices:
        column = columns[index]
        inferred_column, codes = infer_categories(model, frame, index)
        is_unlisted = (table.values[index] == len(column.categories)) & ~np.isnan(codes)
        unlisted_codes = np.unique(codes[is_unlisted]).astype(np.intp).tolist()
        unlisted = [inferred_column.categories[code] for code in unlisted_codes]
        categories = tuple(dict.fromkeys((*column.categories, *unlisted)))
        columns[index] = structs.replace(column, categories=categories)
    return replace(model, columns=tuple(columns))


def match_training_data(model: Model, X: Any, y: Any, sample_weight: Any = None) -> TrainingData:
    """Check that the rows are the model's training data, and encode them as the fit did.

    A model file omits unused categories, so the categories are inferred again from `X`.
    """
    X = collect_lazy_frame(X)
    frame = adapt_frame(X)
    if model.has_column_names and frame.names:
        frame_names = set(frame.names)
        for index in model.candidate_indices:
            if (name := model.columns[index].name) not in frame_names:
                raise make_data_mismatch_error(f"it lacks the column {name!r}")

    excluded = model.settings.excluded_features
    feature_indices = [
        index for index, feature in enumerate(model.features) if feature.name not in excluded
    ]
    routing_table = encode_features(X, model.features, model.has_column_names, feature_indices)
    columns, values = list(model.features), list(routing_table.values)
    for index in _select_unordered_categoricals(model, feature_indices):
        columns[index], values[index] = infer_categories(model, frame, index)
    if model.exposure is not None and not isinstance(y, RateTarget):
        raise make_data_mismatch_error(
            f"the tree had the exposure {model.exposure!r}, and this has none"
        )
    dataset = prepare_dataset(values[0][:, np.newaxis], y, sample_weight)  # validates the targets
    table = FeatureTable(tuple(columns), values, model.has_column_names)
    dataset = replace(dataset, table=table, target_name=model.target)
    return TrainingData(model, dataset, routing_table)


def _select_unordered_categoricals(model: Model, feature_indices: Sequence[int]) -> list[int]:
    """Return the indices of input columns whose category lists a model file may have shortened."""
    columns = model.columns
    return [
        index
        for index in feature_indices
        if index < len(columns) and columns[index].kind == "category" and not columns[index].ordered
    ]


def infer_categories(model: Model, frame: FrameAdapter, index: int) -> tuple[Column, Array]:
    """Return the model's column `index` as inferred from `frame`, and its codes (row_count,)."""
    name = model.columns[index].name
    frame_index = frame.names.index(name) if model.has_column_names and frame.names else index
    values = read_column_values(frame.get_column(frame_index))._replace(categorical_type=None)
    return fit_encode_column(name, values, True)
