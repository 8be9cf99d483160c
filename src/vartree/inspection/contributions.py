"""Decomposition of each prediction into a baseline and one contribution per column."""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.dataset import FeatureTable
from vartree.errors import InputError
from vartree.model.effect_terms import evaluate_effect
from vartree.model.formulas import MAX_EXPONENT
from vartree.model.model import Model
from vartree.model.prediction import find_leaves, predict_at_nodes
from vartree.model.shapley import compute_shapley_baseline, compute_shapley_values

_ROUNDING_ERROR = 1e-13  # relative; a sum of effects differs from its prediction by less


class ContributionResult(NamedTuple):
    """For every row, `baseline + contributions[row].sum()` equals `predictions[row]`."""

    leaves: IntArray
    """Shape (row_count,)."""
    predictions: FloatArray
    """Shape (row_count,)."""
    contributions: FloatArray
    """Shape (row_count, column_count)."""
    baseline: float
    feature_amounts: FloatArray | None = None
    """With linear leaves, each feature's effect on the scale of the link; otherwise None. Shape
    (row_count, feature_count)."""
    unclipped: FloatArray | None = None
    """With linear leaves, the predictions before clipping; otherwise None. Shape (row_count,)."""


def compute_contributions(
    model: Model, table: FeatureTable, n_jobs: int | None = 1, method: str = "path"
) -> ContributionResult:
    """Decompose the prediction for each row of `table`.

    With `method="path"`, a column contributes the change in value at each of its splits on the
    row's path, or with linear leaves its effect. With `method="shapley"`, it contributes its
    Shapley value.
    """
    check_explanation_method(model, method)
    tree = model.tree
    leaves = find_leaves(tree, table, n_jobs)
    if method == "shapley":
        shapley_values = compute_shapley_values(model, table, n_jobs)
        baseline = compute_shapley_baseline(model)
        return ContributionResult(leaves, tree.value[leaves], shapley_values, baseline)

    if tree.is_linear:
        return _compute_effect_contributions(model, table, leaves)
    unique_leaves, inverse_indices = find_unique_leaves(leaves)
    contributions = _compute_path_contributions(model, unique_leaves).take(inverse_indices, axis=0)
    return ContributionResult(leaves, tree.value.take(leaves), contributions, float(tree.value[0]))


def sum_by_column(model: Model, feature_amounts: FloatArray) -> FloatArray:
    """Add the amounts of calendar parts to those of their dates.

    The shapes are (row_count, feature_count) and, for the result, (row_count, column_count).
    """
    sums = np.zeros((len(feature_amounts), len(model.columns)), order="F")
    for feature in model.tree.used_columns:
        sums[:, model.source_indices[feature]] += feature_amounts[:, feature]
    return sums


def check_explanation_method(model: Model, method: str) -> None:
    if method not in ("path", "shapley"):
        raise InputError(f"method must be 'path' or 'shapley', not {method!r}.")
    if method == "shapley" and model.tree.is_linear:
        raise InputError("method='shapley' does not work with linear leaves. Omit method.")


def find_unique_leaves(leaves: IntArray) -> tuple[IntArray, IntArray]:
    """Return `np.unique(leaves, return_inverse=True)` in linear time."""
    is_present = np.bincount(leaves) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1).take(leaves)


def _compute_path_contributions(model: Model, leaves: IntArray) -> FloatArray:
    """Sum the changes in value on the path to each of `leaves`, by the column that is split.

    The result has shape (len(leaves), column_count).
    """
    tree = model.tree
    split_columns = model.source_indices[tree.column]

    # All paths are traversed together, one level per iteration, from the leaves to the root.
    contributions = np.zeros((len(leaves), len(model.columns)))
    paths = np.flatnonzero(leaves)
    nodes = leaves[paths]
    while len(paths):
        parents = tree.parent[nodes]
        with np.errstate(over="ignore"):  # the difference of means near ±1e308 is infinite
            changes = tree.value[nodes] - tree.value[parents]
            contributions[paths, split_columns[parents]] += changes
        is_below_root = parents > 0
        paths = paths[is_below_root]
        nodes = parents[is_below_root]
    return contributions


def _compute_effect_contributions(
    model: Model, table: FeatureTable, leaves: IntArray
) -> ContributionResult:
    tree, net = model.tree, model.net_effects
    predictions = predict_at_nodes(tree, table, leaves)
    feature_amounts = _evaluate_effects(model, table, leaves)
    contributions = sum_by_column(model, feature_amounts)
    # Without a column to absorb it, any clipping of the base belongs to the baseline.
    base = net.base if model.required_indices else tree.formula(0).constant_value

    amounts = contributions.T[model.required_indices]
    linear_sums = net.apply_link(base) + amounts.sum(axis=0)
    if net.link == "log":
        unclipped = np.exp(np.minimum(linear_sums, MAX_EXPONENT))
        log_ratios = np.log(predictions) - np.log(base)
        _distribute_remainders(amounts, log_ratios, tolerances=_ROUNDING_ERROR)
        # Each column keeps its fraction of the log ratio. The slope tends to the base at 0.
        slopes = np.full(len(predictions), base)
        np.divide(predictions - base, log_ratios, out=slopes, where=abs(log_ratios) > 1e-9)
        amounts *= slopes
    else:
        unclipped = linear_sums
        tolerances = _ROUNDING_ERROR * (abs(predictions) + abs(base))
        _distribute_remainders(amounts, predictions - base, tolerances)
    contributions.T[model.required_indices] = amounts

    lows, highs = np.array([(formula.low, formula.high) for formula in tree.formulas]).T
    is_at_bound = (predictions <= lows.take(leaves)) | (predictions >= highs.take(leaves))
    is_clipped = is_at_bound & (abs(unclipped - predictions) > _ROUNDING_ERROR * abs(predictions))
    unclipped = np.where(is_clipped, unclipped, predictions)
    return ContributionResult(leaves, predictions, contributions, base, feature_amounts, unclipped)


def _evaluate_effects(model: Model, table: FeatureTable, leaves: IntArray) -> FloatArray:
    """Return each feature's effect on the scale of the link; shape (row_count, feature_count)."""
    net = model.net_effects
    # In column-major order, the memory of an unused feature is never touched.
    amounts = np.zeros((len(leaves), len(model.features)), order="F")
    rows_by_scope: dict[tuple[int, ...], IntArray | slice] = {
        tuple(model.tree.leaves.tolist()): slice(None)
    }
    for effect in net.effects:
        if effect.leaves not in rows_by_scope:
            rows_by_scope[effect.leaves] = np.flatnonzero(np.isin(leaves, effect.leaves))
        rows = rows_by_scope[effect.leaves]
        column, values = table.columns[effect.column], table.values[effect.column][rows]
        amounts[rows, effect.column] = evaluate_effect(net, effect, column, values)
    return amounts


def _distribute_remainders(
    amounts: FloatArray, totals: FloatArray, tolerances: FloatArray | float
) -> None:
    """Adjust `amounts` (column_count, row_count) in place, to sum to `totals` over the columns.

    Clipping leaves a remainder, and so do the approximate curves of a file of an earlier format.
    It is distributed in proportion to the magnitudes, or equally if they are all 0.
    """
    remainders = totals - amounts.sum(axis=0)
    rows = np.flatnonzero(abs(remainders) > tolerances)
    magnitudes = np.where(amounts[:, rows].any(axis=0), abs(amounts[:, rows]), 1.0)
    amounts[:, rows] += magnitudes / magnitudes.sum(axis=0) * remainders[rows]
