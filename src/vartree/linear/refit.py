"""Refitting the coefficients of a tree's formulas to new rows."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from vartree.data.arrays import Array, FloatArray, IntArray, subsample_rows
from vartree.data.dataset import FeatureTable
from vartree.data.time_columns import find_last_time
from vartree.linear.effect_rounding import (
    CENTERING_ROWS,
    center_effects,
    compute_precision,
)
from vartree.linear.feature_domains import round_range
from vartree.linear.least_squares import (
    INTERCEPT_INDEX,
    compute_working_weight,
    list_coefficient_keys,
)
from vartree.linear.prediction_bounds import compute_additive_bounds
from vartree.linear.tree_statistics import measure_tree
from vartree.model.dataset_matching import NodeMembership
from vartree.model.effect_derivation import DerivedEffects, derive_effects
from vartree.model.effects import FeatureDomain
from vartree.model.formulas import Formula, Term, compute_term_inputs, group_rows_by_node
from vartree.model.prediction import predict_at_nodes
from vartree.model.rounding import round_to_precision
from vartree.model.tree import StopReason, Tree
from vartree.model.tree_operations import remove_descendants
from vartree.objectives.base import Objective
from vartree.tree.node_values import recompute_moments
from vartree.workers import split_range

IRLS_SAMPLE_ROWS = 30_000  # after convergence on this many rows, one step on all rows suffices
MAX_IRLS_ITERATIONS = 30
MAX_IRLS_STEP = 2.0  # on the scale of the logarithm of a prediction
IRLS_TOLERANCE = 1e-4
RIDGE_PENALTY = 1e-11  # keeps the previous coefficients where the new rows do not determine them
ROWS_PER_BLOCK = 32_768


def refit_formulas(
    tree: Tree,
    domains: Sequence[FeatureDomain],
    objective: Objective,
    table: FeatureTable,
    leaves: IntArray,
    y: FloatArray,
    weights: FloatArray,
) -> Tree:
    """Return `tree` with its node statistics, coefficients and effects fitted to `table`.

    `leaves` and `y` have shape (row_count,). So does `weights`, unless it is empty.
    """
    tree = recompute_moments(dataclasses.replace(tree, net_effects=None), leaves, y, weights)
    target_scale = float(2.0 ** (np.frexp(abs(y).max())[1] - 1))
    relative_weights = weights / weights.mean() if len(weights) else np.ones(len(y))
    targets = _ScaledTargets(y / target_scale, relative_weights, target_scale)
    formulas = _FormulaRefitter(tree, objective, table, leaves, targets).fit_formulas()
    tree = dataclasses.replace(tree, formulas=formulas)

    rows = subsample_rows(np.arange(len(y)), CENTERING_ROWS)
    sample = table.take_rows(rows, tree.used_columns)
    fitted = predict_at_nodes(tree, sample, leaves[rows])
    errors = targets.y[rows] - fitted / target_scale
    precision = compute_precision(targets.y, errors, target_scale, formulas[0].link == "log")
    domains = [_extend_trend_domain(domain, table) for domain in domains]
    net, contrasts = derive_effects(tree, table.columns, domains, precision)
    net = center_effects(tree, net, sample, fitted, relative_weights[rows])
    return measure_tree(tree, DerivedEffects(net, contrasts), objective, table, y, weights)


def _extend_trend_domain(domain: FeatureDomain, table: FeatureTable) -> FeatureDomain:
    """A trend continues from the last time of the new rows, if that is later."""
    times = table.values[domain.column]
    if not (domain.is_trend and np.isfinite(times).any()):
        return domain
    column = table.columns[domain.column]
    _, high = round_range(column, domain.low, find_last_time(times), domain.is_integer)
    return structs.replace(domain, high=max(domain.high, high))


class _ScaledTargets(NamedTuple):
    y: FloatArray
    """The targets divided by `target_scale`. Like `weights`, it has shape (row_count,)."""
    weights: FloatArray
    target_scale: float


class _LeafBlock(NamedTuple):
    """Some rows of one leaf, and the parameters on its path."""

    rows: IntArray
    parameter_indices: list[int]
    inputs: FloatArray
    """Shape (len(parameter_indices), len(rows)): what each parameter multiplies."""
    predictions: FloatArray
    """Shape (len(rows),), in the units of `_ScaledTargets.y`."""


class _FormulaRefitter:
    """Fits one parameter per coefficient.

    A term's parameter is the ratio of its new coefficient to its old one, so that a sign constraint
    is a bound at 0, and its input is centered on the old mean. An intercept's parameter is its
    change.
    """

    def __init__(
        self,
        tree: Tree,
        objective: Objective,
        table: FeatureTable,
        leaves: IntArray,
        targets: _ScaledTargets,
    ) -> None:
        self._tree = tree
        self._objective = objective
        self._table = table
        self._leaves = leaves
        self._targets = targets
        self._is_log = tree.formulas[0].link == "log"
        self._predictor_scale = 1.0 if self._is_log else targets.target_scale
        keys = list_coefficient_keys(tree)
        self._parameter_indices = {key: index for index, key in enumerate(keys)}
        self._parameters = np.array(
            [0.0 if term_index == INTERCEPT_INDEX else 1.0 for _, term_index in keys]
        )
        self._is_constrained = np.array([self._has_constraint(*key) for key in keys])
        self._is_free = np.ones(len(keys), np.bool_)
        """False for a term that was dropped for violating its monotonic constraint."""

    def fit_formulas(self) -> Array:
        """Return the refitted formulas; shape (node_count,)."""
        rows = np.arange(len(self._leaves))
        sample_rows = subsample_rows(rows, IRLS_SAMPLE_ROWS)
        if self._is_log:
            for _ in range(MAX_IRLS_ITERATIONS):
                if self._run_irls_step(sample_rows) < IRLS_TOLERANCE:
                    break
        self._run_irls_step(rows)
        return self._update_formulas()

    def _has_constraint(self, node: int, term_index: int) -> bool:
        if term_index == INTERCEPT_INDEX:
            return False
        term = self._tree.formulas[node].terms[term_index]
        return bool(self._table.columns[term.column].monotonic)

    def _list_path_nodes(self, node: int) -> list[int]:
        parent = int(self._tree.parent[node])
        return [*self._list_path_nodes(parent), node] if parent >= 0 else [node]

    def _compute_inputs(self, term: Term, rows: IntArray) -> FloatArray:
        values = self._table.values[term.column][rows]
        return compute_term_inputs(term, self._table.columns[term.column], values)

    def _generate_blocks(self, rows: IntArray) -> Iterator[_LeafBlock]:
        for leaf, positions in group_rows_by_node(self._leaves[rows]):
            path = self._list_path_nodes(leaf)
            keys = [key for key in self._parameter_indices if key[0] in path]
            indices = [self._parameter_indices[key] for key in keys]
            formula = self._tree.formula(leaf)
            term_means = sum(term.coefficient * term.input_mean for term in formula.terms)
            baseline = (formula.intercept + term_means) / self._predictor_scale
            for start, end in split_range(len(positions), ROWS_PER_BLOCK):
                block_rows = rows[positions[start:end]]
                inputs = np.ones((len(keys), end - start))
                for index, (node, term_index) in enumerate(keys):
                    if term_index != INTERCEPT_INDEX:
                        term = self._tree.formulas[node].terms[term_index]
                        centered = self._compute_inputs(term, block_rows) - term.input_mean
                        inputs[index] = centered * (term.coefficient / self._predictor_scale)
                linear_sums = baseline + self._parameters[indices] @ inputs
                yield _LeafBlock(block_rows, indices, inputs, self._apply_inverse_link(linear_sums))

    def _apply_inverse_link(self, linear_sums: FloatArray) -> FloatArray:
        if not self._is_log:
            return linear_sums
        log_predictions: FloatArray = linear_sums - np.log(self._targets.target_scale)
        return np.exp(log_predictions.clip(-300, 300))

    def _run_irls_step(self, rows: IntArray) -> float:
        """Update the parameters, and return the largest element of the undamped step."""
        parameter_count = len(self._parameters)
        gram = np.zeros((parameter_count, parameter_count))
        products = np.zeros(parameter_count)
        variance_power = self._objective.log_variance_power
        for block_rows, indices, inputs, predictions in self._generate_blocks(rows):
            y = self._targets.y[block_rows]
            weights = self._targets.weights[block_rows]
            residuals = y - predictions
            if self._is_log:
                # This equals `compute_working_residual` except for rounding, which is visible in
                # the coefficients if the target is nearly constant.
                residuals /= predictions
                weights = weights * compute_working_weight(predictions, variance_power)
            gram[np.ix_(indices, indices)] += (inputs * weights) @ inputs.T
            products[indices] += inputs @ (weights * residuals)
        step = self._solve_constrained_step(gram, products)
        step_size = float(abs(step).max())
        if self._is_log:
            step *= MAX_IRLS_STEP / max(step_size, MAX_IRLS_STEP)
        self._parameters += step
        self._parameters[~self._is_free] = 0.0
        return step_size

    def _solve_constrained_step(self, gram: FloatArray, products: FloatArray) -> FloatArray:
        """Solve the normal equations, dropping each constrained term whose sign would change.

        `gram` has shape (parameter_count, parameter_count); `products` and the step have shape
        (parameter_count,).
        """
        norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
        gram = gram / norms / norms[:, None]
        while True:
            is_free = self._is_free
            step = np.where(is_free, 0.0, -self._parameters * norms)
            ridge_gram = gram[np.ix_(is_free, is_free)] + np.eye(is_free.sum()) * RIDGE_PENALTY
            step[is_free] = np.linalg.solve(ridge_gram, (products / norms - gram @ step)[is_free])
            step /= norms
            is_violated = self._is_constrained & is_free & (self._parameters + step < 0)
            if not is_violated.any():
                return step
            self._is_free = is_free & ~is_violated

    def _update_formulas(self) -> Array:
        membership = NodeMembership(self._tree, self._leaves)
        formulas = self._tree.formulas.copy()
        intercept_changes = np.zeros(self._tree.node_count)
        for node in np.flatnonzero(self._tree.row_count).tolist():
            formula, intercept_changes[node] = self._update_terms(node)
            formulas[node] = self._refit_collapsed_terms(formula, membership, node)
        self._preserve_zero_intercepts(intercept_changes)
        low, high = self._compute_prediction_bounds()
        for node, change in enumerate(intercept_changes.tolist()):
            intercept = formulas[node].intercept + change
            formulas[node] = structs.replace(
                formulas[node], intercept=intercept, low=low, high=high
            )
        return formulas

    def _preserve_zero_intercepts(self, intercept_changes: FloatArray) -> None:
        """At each split, move the change of the first child without an intercept to the parent."""
        tree = self._tree
        for node in reversed(range(1, tree.node_count)):
            parent = int(tree.parent[node])
            siblings = tree.get_children(parent)
            if node == next((child for child in siblings if not tree.has_intercept(child)), None):
                intercept_changes[parent] += intercept_changes[node]
                intercept_changes[siblings] -= intercept_changes[node]

    def _update_terms(self, node: int) -> tuple[Formula, float]:
        """Return the node's formula with its new terms, and the change that its intercept needs."""
        formula = self._tree.formulas[node]
        intercept_change = 0.0
        if self._tree.has_intercept(node):
            parameter = self._parameters[self._parameter_indices[node, INTERCEPT_INDEX]]
            intercept_change = parameter * self._predictor_scale
        terms = []
        for term_index, term in enumerate(formula.terms):
            parameter = float(self._parameters[self._parameter_indices[node, term_index]])
            coefficient = term.coefficient * parameter
            intercept_change += (term.coefficient - coefficient) * term.input_mean
            if coefficient:
                terms.append(structs.replace(term, coefficient=coefficient))
        return structs.replace(formula, terms=tuple(terms)), intercept_change

    def _refit_collapsed_terms(
        self, formula: Formula, membership: NodeMembership, node: int
    ) -> Formula:
        """Refit the terms of `formula.collapsed_fit` on the node's rows, as a tree of one leaf."""
        if formula.collapsed_fit is None or not formula.collapsed_fit.terms:
            return formula
        # The table need not have columns that the tree's predictions do not use.
        columns, rows = self._tree.used_columns, membership[node]
        terms = tuple(term for term in formula.collapsed_fit.terms if term.column in columns)
        leaf_tree = dataclasses.replace(
            remove_descendants(self._tree, 0, StopReason.PRUNED),
            formulas=np.array([structs.replace(formula.to_leaf(), terms=terms)]),
        )
        targets = self._targets._replace(
            y=self._targets.y[rows], weights=self._targets.weights[rows]
        )
        table = self._table.take_rows(rows, columns)
        refitter = _FormulaRefitter(leaf_tree, self._objective, table, np.zeros_like(rows), targets)
        (refitted,) = refitter.fit_formulas()
        used_columns = {term.column for term in refitted.terms}
        summaries = tuple(
            summary for summary in formula.collapsed_fit.summaries if summary.column in used_columns
        )
        collapsed_fit = structs.replace(
            formula.collapsed_fit, terms=refitted.terms, summaries=summaries
        )
        return structs.replace(formula, collapsed_fit=collapsed_fit)

    def _compute_prediction_bounds(self) -> tuple[float, float]:
        """Return one range that covers the old formulas' bounds and the new targets."""
        y, target_scale = self._targets.y, self._targets.target_scale
        y_min, y_max = float(y.min()) * target_scale, float(y.max()) * target_scale
        low, high = compute_additive_bounds(y_min, y_max, (0.0, 0.0))
        if self._is_log:
            min_positive = float(y[y > 0].min(initial=1.0)) * target_scale
            low = round_to_precision(min_positive / 2, min_positive / 20)
        old_low = min(formula.low for formula in self._tree.formulas)
        old_high = max(formula.high for formula in self._tree.formulas)
        return min(old_low, low), max(old_high, high)
