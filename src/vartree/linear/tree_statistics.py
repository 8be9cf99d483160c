"""Measuring a tree with linear leaves on its training rows, after a fit or a refit."""

import dataclasses
import math
from collections import defaultdict

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray, subsample_rows
from vartree.data.dataset import FeatureTable
from vartree.linear.effect_statistics import (
    CoefficientCovariance,
    measure_effect,
    measure_importances,
)
from vartree.linear.training_rows import TrainingRows
from vartree.model.effect_derivation import DerivedEffects
from vartree.model.formulas import (
    CollapsedLeafFit,
    Formula,
    Term,
    TermSummary,
    compute_term_inputs,
)
from vartree.model.prediction import find_leaves, predict_at_nodes
from vartree.model.tree import Tree
from vartree.objectives.base import Objective
from vartree.tree.sort_keys import FLOAT_MAX

SAMPLE_CELLS = 4_000_000
"""The terms are evaluated on a sample with at most this many inputs in all."""
MIN_SAMPLE_ROWS = 10_000


def measure_tree(
    tree: Tree,
    derived: DerivedEffects,
    objective: Objective,
    table: FeatureTable,
    y: FloatArray,
    weights: FloatArray,
) -> Tree:
    """Return `tree` with the `derived` effects, their statistics and those of its formulas.

    `y` has shape (row_count,). So does `weights`, unless it is empty.
    """
    net = derived.net
    tree = dataclasses.replace(tree, net_effects=net)
    leaves = find_leaves(tree, table)
    training = TrainingRows(table, leaves, y, weights, predict_at_nodes(tree, table, leaves))
    coefficient_count = tree.node_count + sum(len(formula.terms) for formula in tree.formulas)
    sample_size = max(SAMPLE_CELLS // coefficient_count, MIN_SAMPLE_ROWS)
    sample = training.take_rows(subsample_rows(np.arange(len(y)), sample_size), tree.used_columns)

    inputs = np.zeros((coefficient_count, len(sample.y)))
    formulas = _measure_formulas(tree, sample, inputs)
    for node, rmse in _compute_node_errors(tree, training).items():
        formulas[node] = structs.replace(formulas[node], rmse=rmse)
    covariance = CoefficientCovariance(tree, objective, sample, inputs)
    effects = tuple(
        measure_effect(net, effect, training, covariance.compute_margins(contrasts))
        for effect, contrasts in zip(net.effects, derived.contrasts, strict=True)
    )
    net = measure_importances(tree, structs.replace(net, effects=effects), objective, sample)
    return dataclasses.replace(tree, formulas=np.fromiter(formulas, object), net_effects=net)


def _compute_node_errors(tree: Tree, training: TrainingRows) -> dict[int, float]:
    """Return the RMSE of each node that has rows."""
    residuals = training.y / tree.target_scale - training.predictions / tree.target_scale
    weights = training.relative_weights
    sums = np.array(
        [
            np.bincount(training.leaves, values, tree.node_count)
            for values in (weights, weights * residuals**2)
        ]
    ).T
    for node in range(tree.node_count - 1, 0, -1):
        sums[tree.parent[node]] += sums[node]
    return {
        node: min(math.sqrt(squares / weight) * tree.target_scale, FLOAT_MAX)
        for node, (weight, squares) in enumerate(sums.tolist())
        if weight
    }


def _measure_formulas(tree: Tree, sample: TrainingRows, inputs: FloatArray) -> list[Formula]:
    """Return the formulas with new moments and collapsed fits. One without rows is unchanged.

    `inputs` (coefficient_count, row_count) receives what each coefficient multiplies.
    """
    inputs[sample.leaves, np.arange(len(sample.y))] = 1.0
    for node in range(tree.node_count - 1, 0, -1):
        inputs[tree.parent[node]] += inputs[node]
    linear_sums = np.zeros(len(sample.y))
    term_offset = tree.node_count
    formulas = list(tree.formulas)
    for node, formula in enumerate(tree.formulas):
        rows = np.flatnonzero(inputs[node])
        node_inputs = inputs[term_offset : term_offset + len(formula.terms)]
        term_offset += len(formula.terms)
        if len(rows):
            node_sample = sample.take_rows(rows, {term.column for term in formula.stored_terms})
            term_inputs = _compute_inputs(formula.terms, node_sample)
            node_inputs[:, rows] = term_inputs
            linear_sums[rows] += formula.intercept + _sum_terms(formula.terms, term_inputs)
            formulas[node] = _update_moments(formula, term_inputs, node_sample.relative_weights)
            if tree.child_count[node]:
                formulas[node] = _update_collapsed_fit(
                    tree, formulas[node], linear_sums[rows], node_sample
                )
    return formulas


def _compute_inputs(terms: tuple[Term, ...], sample: TrainingRows) -> FloatArray:
    table = sample.table
    inputs = np.empty((len(terms), len(sample.y)))
    for row, term in zip(inputs, terms, strict=True):
        row[:] = compute_term_inputs(term, table.columns[term.column], table.values[term.column])
    return inputs


def _sum_terms(terms: tuple[Term, ...], inputs: FloatArray) -> FloatArray:
    sums: FloatArray = np.array([term.coefficient for term in terms]) @ inputs
    return sums


def _update_moments(formula: Formula, inputs: FloatArray, weights: FloatArray) -> Formula:
    fractions = weights / weights.sum()
    terms = []
    sums_by_column = defaultdict[int, FloatArray](lambda: np.zeros(len(weights)))
    for term, term_inputs in zip(formula.terms, inputs, strict=True):
        mean, sd = _compute_mean_and_sd(term_inputs, fractions)
        terms.append(structs.replace(term, input_mean=mean, input_sd=sd))
        sums_by_column[term.column] += term.coefficient * term_inputs
    summaries = tuple(
        TermSummary(column, _compute_mean_and_sd(sums, fractions)[1])
        for column, sums in sums_by_column.items()
    )
    return structs.replace(formula, terms=tuple(terms), summaries=summaries)


def _compute_mean_and_sd(values: FloatArray, weight_fractions: FloatArray) -> tuple[float, float]:
    mean = float(weight_fractions @ values)
    span = float(values.max() - values.min())
    if not span:
        return mean, 0.0
    # Dividing by the span keeps the squares finite.
    return mean, span * math.sqrt(weight_fractions @ ((values - mean) / span) ** 2)


def _update_collapsed_fit(
    tree: Tree, formula: Formula, linear_sums: FloatArray, sample: TrainingRows
) -> Formula:
    """Store the intercept and the error that a split would have as a leaf with its mean target."""
    fit = formula.collapsed_fit or CollapsedLeafFit(intercept=0, error=0)
    linear_sums = linear_sums + _sum_terms(fit.terms, _compute_inputs(fit.terms, sample))
    fractions = sample.relative_weights / sample.relative_weights.sum()
    target_mean = float(fractions @ sample.y)
    if formula.link == "log":
        peak = float(linear_sums.max())  # prevents overflow
        log_mean = peak + math.log(fractions @ np.exp(linear_sums - peak))
        shift = math.log(max(target_mean, formula.low)) - log_mean
    else:
        shift = target_mean - float(fractions @ linear_sums)
    predictions = formula.apply_inverse_link(linear_sums + shift)
    mse = fractions @ (predictions / tree.target_scale - sample.y / tree.target_scale) ** 2
    error = min(math.sqrt(mse) * tree.target_scale, FLOAT_MAX)
    fit = structs.replace(fit, intercept=formula.intercept + shift, error=error)
    return structs.replace(formula, collapsed_fit=fit)
