"""Predictions, leaves, intervals and explanations for the rows of a table."""

from typing import Any

from vartree.api.callbacks import NoticeCallback
from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.dataset import FeatureTable
from vartree.data.frame_adapters import collect_lazy_frame
from vartree.data.prediction_encoding import encode_features
from vartree.data.target_vectors import read_exposure
from vartree.data.unseen_values import UnseenValues
from vartree.errors import InputError
from vartree.inspection.contributions import check_explanation_method, compute_contributions
from vartree.inspection.intervals import IntervalPredictor
from vartree.model.model import Model
from vartree.model.prediction import (
    build_decision_path,
    find_leaves,
    gather_leaf_values,
    predict_at_nodes,
    predict_rows,
)
from vartree.model.row_context import read_row_context
from vartree.render.text.explanation_result import Explanation, build_explanation


def encode_rows(model: Model, X: Any, n_jobs: int | None, notify: NoticeCallback) -> FeatureTable:
    """Encode the features that the tree uses, and report the values that training did not have."""
    unseen_values = UnseenValues(model.missing_fractions, n_jobs)
    table = encode_batch(model, X, unseen_values)
    for message in unseen_values.format_messages():
        notify(message)
    return table


def encode_batch(model: Model, X: Any, unseen_values: UnseenValues) -> FeatureTable:
    """Encode like `encode_rows`, but accumulate the new values in `unseen_values`."""
    table = encode_features(
        X, model.features, model.has_column_names, model.tree.used_columns, unseen_values
    )
    unseen_values.add_missing(table, model.required_indices)
    return table


def encode_and_predict(
    model: Model, X: Any, n_jobs: int | None, notify: NoticeCallback
) -> FloatArray:
    """Return the predictions for the unencoded rows `X`, with shape (row_count,)."""
    if model.tree.is_linear:
        return predict_values(model, encode_rows(model, X, n_jobs, notify), n_jobs)
    return encode_and_route(model, X, model.tree.value, n_jobs, notify)


def encode_and_route(
    model: Model, X: Any, node_values: Array | None, n_jobs: int | None, notify: NoticeCallback
) -> Array:
    """Return `node_values` (node_count,) at each row's leaf, or with None the leaf itself.

    Unlike `encode_rows`, this scans a column for missing values only if a split read one in it.
    """
    unseen_values = UnseenValues(model.missing_fractions, n_jobs)
    table = encode_features(
        X, model.features, model.has_column_names, model.tree.used_columns, unseen_values
    )
    result, missing_mask = gather_leaf_values(model.tree, table, node_values, n_jobs)
    (missing_features,) = missing_mask.nonzero()
    if len(missing_features):
        source_indices = set(model.source_indices[missing_features].tolist())
        unseen_values.add_missing(table, sorted(source_indices))
    for message in unseen_values.format_messages():
        notify(message)
    return result


def predict_values(model: Model, table: FeatureTable, n_jobs: int | None) -> FloatArray:
    """Return the predictions, with shape (row_count,)."""
    return predict_rows(model.tree, table, n_jobs)


def predict_leaves(model: Model, table: FeatureTable, n_jobs: int | None) -> IntArray:
    """Return the node number of each row's leaf, with shape (row_count,)."""
    return find_leaves(model.tree, table, n_jobs)


def predict_in_leaves(model: Model, table: FeatureTable, leaves: IntArray) -> FloatArray:
    """Return the predictions for rows whose `leaves` are known. Both have shape (row_count,)."""
    return predict_at_nodes(model.tree, table, leaves)


def predict_decision_paths(model: Model, table: FeatureTable, n_jobs: int | None) -> Any:
    """Return a sparse indicator array of shape (row_count, node_count)."""
    return build_decision_path(model.tree, predict_leaves(model, table, n_jobs))


def predict_intervals(
    model: Model,
    X: Any,
    n_jobs: int | None,
    notify: NoticeCallback,
    coverage: float,
    exposure: Any = None,
) -> FloatArray:
    """Return the lower and upper bounds for the unencoded rows `X`, with shape (row_count, 2)."""
    predictor = IntervalPredictor(model, coverage)
    X = collect_lazy_frame(X)  # it is read more than once
    table = encode_rows(model, X, n_jobs, notify)
    if exposure is not None:
        if model.exposure is None:
            raise InputError("The tree was fitted without an exposure. Leave exposure out.")
        exposure = read_exposure(exposure, table.row_count)
    leaves = predict_leaves(model, table, n_jobs)
    predictions = predict_in_leaves(model, table, leaves)
    return predictor.compute_bounds(
        table, leaves, predictions, read_row_context(model, X, exposure)
    )


def check_explainable(model: Model, method: str) -> None:
    """Raise `InputError` if `explain_rows` would reject `method` for this model."""
    check_explanation_method(model, method)


def explain_rows(model: Model, table: FeatureTable, n_jobs: int | None, method: str) -> Explanation:
    """Return each column's contribution to each prediction, by the "path" or "shapley" method."""
    return build_explanation(model, compute_contributions(model, table, n_jobs, method))
