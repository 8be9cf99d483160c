"""Effects as sums of disjoint terms, which is what prediction and the exporters evaluate."""

from itertools import pairwise

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.schema import Column
from vartree.model.effects import Effect, NetEffects
from vartree.model.formulas import (
    MICROSECONDS_PER_DAY,
    IndicatorTerm,
    SlopeTerm,
    Term,
    compute_term_inputs,
)


def convert_to_terms(net: NetEffects, effect: Effect) -> tuple[float, list[Term]]:
    """Return a constant and terms whose sum is `effect`, on the scale of the link."""
    return _convert_curve(net, effect) if effect.is_curve else _convert_table(net, effect)


def evaluate_effect(net: NetEffects, effect: Effect, column: Column, values: Array) -> FloatArray:
    """Return `effect` on the scale of the link; like `values`, of shape (row_count,)."""
    constant, terms = convert_to_terms(net, effect)
    sums = np.full(len(values), constant)
    for term in terms:
        sums += term.coefficient * compute_term_inputs(term, column, values)
    return sums


def assign_terms_to_nodes(net: NetEffects, parent: IntArray) -> list[tuple[float, list[Term]]]:
    """Return each node's intercept and terms. An effect goes to the highest nodes it holds in."""
    parents = parent.tolist()
    leaves = set(range(len(parents))) - set(parents)
    intercepts = [net.apply_link(net.base)] + [0.0] * (len(parents) - 1)
    node_terms: list[list[Term]] = [[] for _ in parents]
    for effect in net.effects:
        constant, terms = convert_to_terms(net, effect)
        other_nodes = set()  # those with a leaf in which the effect does not hold
        for leaf in leaves.difference(effect.leaves):
            node = leaf
            while node >= 0 and node not in other_nodes:
                other_nodes.add(node)
                node = parents[node]
        for node, node_parent in enumerate(parents):
            if node not in other_nodes and (node == 0 or node_parent in other_nodes):
                intercepts[node] += constant
                node_terms[node] += terms
    return list(zip(intercepts, node_terms, strict=True))


def _convert_table(net: NetEffects, effect: Effect) -> tuple[float, list[Term]]:
    constant = net.apply_link((effect.unseen or effect.all_entries[0]).effect)
    terms: list[Term] = [
        IndicatorTerm(effect.column, amount, 0.0, 0.0, group.categories, group.includes_missing)
        for group in effect.group_categories()
        if (amount := net.apply_link(group.total.effect) - constant)
    ]
    return constant, terms


def _convert_curve(net: NetEffects, effect: Effect) -> tuple[float, list[Term]]:
    """Each segment is a term that is 0 on the side of an anchor point, the reference if listed."""
    domain, points = net.get_domain(effect.column), effect.entries
    anchor = next((i for i, point in enumerate(points) if point.position == domain.reference), 0)
    terms: list[Term] = []
    for index, (left, right) in enumerate(pairwise(points)):
        rise = net.apply_link(right.effect) - net.apply_link(left.effect)
        if not rise:
            continue
        low, high = float(left.value or 0.0), float(right.value or 0.0)
        is_above = index >= anchor
        if not right.is_after:
            origin = low if is_above else high
            scale = (high - low) / (MICROSECONDS_PER_DAY if domain.is_date else 1)
            terms.append(SlopeTerm(effect.column, rise, 0.0, 0.0, low, high, origin, origin, scale))
        elif is_above:
            terms.append(IndicatorTerm(effect.column, rise, 0.0, 0.0, above=high))
        else:
            terms.append(IndicatorTerm(effect.column, -rise, 0.0, 0.0, at_most=high))
    constant = net.apply_link(points[anchor].effect)
    if effect.missing and (amount := net.apply_link(effect.missing.effect) - constant):
        terms.append(IndicatorTerm(effect.column, amount, 0.0, 0.0, includes_missing=True))
    return constant, terms
