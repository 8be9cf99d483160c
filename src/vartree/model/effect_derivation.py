"""Deriving the net effect of each column from the terms of a tree with linear leaves.

Each effect is a linear function of the tree's coefficients. A *contrast* holds its weights, from
which both the effect and its variance follow. Effects are relative to a reference row, and a split
adds to its own column's effect the difference between that row's predictions on its two sides.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vartree.data.arrays import BoolArray, FloatArray, IntArray
from vartree.data.schema import UNSEEN_LEVEL, Column
from vartree.model.curve_points import Point, list_curve_points, select_corners
from vartree.model.effects import Effect, EffectEntry, FeatureDomain, NetEffects
from vartree.model.formulas import SlopeTerm, Term, compute_term_inputs
from vartree.model.prediction import find_branches
from vartree.model.rounding import get_display_unit, round_effect, round_to_precision
from vartree.model.tree import Tree

TREND_WINDOW_FRACTION = 0.25
"""A trend continues at its mean slope over this last fraction of the training period. The last
segment alone can be a brief jump."""
MAX_LOG_TREND = math.log(1_000)  # with a log link, a trend may multiply by at most this factor
BASE_PRECISION_FACTOR = 0.2  # an error in the base is a bias in every row


class DerivedEffects(NamedTuple):
    net: NetEffects
    contrasts: list[FloatArray]
    """For each effect, shape (len(all_entries), coefficient_count). The coefficients are the
    intercepts of all nodes, followed by the terms of all nodes."""


def derive_effects(
    tree: Tree,
    features: Sequence[Column],
    domains: Sequence[FeatureDomain],
    precision: float,
    keeps_neutral: bool = False,
) -> DerivedEffects:
    """Return the effects, without statistics. `domains` must cover `tree.used_columns`.

    With `keeps_neutral`, every leaf has an effect for every used feature.
    """
    used_domains = tuple(domain for domain in domains if domain.column in tree.used_columns)
    deriver = _EffectDeriver(tree, features, used_domains, precision)
    pairs = [pair for domain in used_domains for pair in deriver.derive_feature_effects(domain)]
    pairs = [(effect, contrasts) for effect, contrasts in pairs if keeps_neutral or contrasts.any()]
    link = tree.formulas[0].link
    base = round_base(deriver.compute_base(), precision, link == "log")
    net = NetEffects(base, link, precision, used_domains, tuple(effect for effect, _ in pairs))
    return DerivedEffects(net, [contrasts for _, contrasts in pairs])


def round_base(linear_sum: float, precision: float, is_log: bool) -> float:
    return round_effect(linear_sum, BASE_PRECISION_FACTOR * precision, is_log)


@dataclass
class _Region:
    """The leaves in which a feature has one effect. Each array has one row for each probe."""

    contrasts: FloatArray
    is_reachable: BoolArray
    leaves: list[int] = field(default_factory=list)

    def try_merge(self, other: _Region) -> bool:
        """Include `other` if the two have values in common, and agree on all of them."""
        common = self.is_reachable & other.is_reachable
        if not (common.any() and np.array_equal(self.contrasts[common], other.contrasts[common])):
            return False
        self.contrasts[other.is_reachable] = other.contrasts[other.is_reachable]
        self.is_reachable |= other.is_reachable
        self.leaves += other.leaves
        return True


class _Probes(NamedTuple):
    """The values at which a feature's terms are evaluated."""

    values: FloatArray
    """The points or categories, then a missing value and, for categories, an unseen one."""
    points: list[Point]


class _EffectDeriver:
    def __init__(
        self,
        tree: Tree,
        features: Sequence[Column],
        domains: Sequence[FeatureDomain],
        precision: float,
    ) -> None:
        self._tree = tree
        self._features = features
        self._precision = precision
        self._is_log = tree.formulas[0].link == "log"
        self._terms: list[tuple[int, Term]] = [
            (node, term) for node, formula in enumerate(tree.formulas) for term in formula.terms
        ]
        intercepts = [formula.intercept for formula in tree.formulas]
        self._coefficients = np.array(intercepts + [term.coefficient for _, term in self._terms])
        self._references = {
            domain.column: np.array([self._encode_reference(domain)]) for domain in domains
        }
        self._reference_contrasts = self._follow_reference_row()

    def compute_base(self) -> float:
        return float(self._reference_contrasts[0] @ self._coefficients)

    def _encode_reference(self, domain: FeatureDomain) -> float:
        if isinstance(domain.reference, str):
            return float(self._features[domain.column].category_codes[domain.reference])
        return domain.reference

    def _follow_reference_row(self) -> FloatArray:
        """Return the contrast of what each node's subtree adds for the reference row."""
        tree = self._tree
        contrasts = np.eye(tree.node_count, len(self._coefficients))
        for index, (node, term) in enumerate(self._terms, tree.node_count):
            column, reference = self._features[term.column], self._references[term.column]
            contrasts[node, index] = compute_term_inputs(term, column, reference)[0]
        for node in tree.splits[::-1].tolist():
            contrasts[node] += contrasts[self._find_reference_child(node)]
        return contrasts

    def _find_reference_child(self, node: int) -> int:
        reference = self._references[int(self._tree.column[node])]
        return int(self._tree.first_child[node] + find_branches(self._tree, node, reference)[0])

    def derive_feature_effects(self, domain: FeatureDomain) -> Iterator[tuple[Effect, FloatArray]]:
        probes = self._make_probes(domain)
        merged: list[_Region] = []
        for region in self._find_regions(domain, probes.values):
            if region.leaves and not any(other.try_merge(region) for other in merged):
                merged.append(region)
        for region in sorted(merged, key=lambda region: -self._tree.row_count[region.leaves].sum()):
            yield self._build_effect(domain, probes, region)

    def _make_probes(self, domain: FeatureDomain) -> _Probes:
        column, tree = self._features[domain.column], self._tree
        if column.is_categorical:
            unseen = UNSEEN_LEVEL if column.ordered else len(column.categories)
            return _Probes(np.array([*range(len(column.categories)), np.nan, unseen]), [])
        terms = [term for _, term in self._terms if term.column == domain.column]
        thresholds = tree.threshold[tree.column == domain.column].tolist()
        points = list_curve_points(domain, terms, thresholds, self._precision)
        values = [math.nextafter(x, math.inf) if is_after else x for x, is_after in points]
        return _Probes(np.array([*values, np.nan]), points)

    def _find_regions(self, domain: FeatureDomain, values: FloatArray) -> list[_Region]:
        tree = self._tree
        inputs_by_node: dict[int, list[tuple[int, FloatArray]]] = {}
        for index, (node, term) in enumerate(self._terms, tree.node_count):
            if term.column == domain.column:
                inputs = self._compute_inputs(domain, term, values)
                inputs_by_node.setdefault(node, []).append((index, inputs))
        # These nodes have a term or a split on the feature in their subtree.
        involved_nodes = {*inputs_by_node, *np.flatnonzero(tree.column == domain.column).tolist()}
        for node in range(tree.node_count - 1, 0, -1):
            if node in involved_nodes:
                involved_nodes.add(int(tree.parent[node]))

        unreachable = np.zeros(len(values), np.bool_)
        regions = [_Region(np.zeros((len(values), len(self._coefficients))), unreachable.copy())]
        stack = [(0, ~unreachable, regions[0])]
        while stack:
            node, mask, region = stack.pop()
            for index, inputs in inputs_by_node.get(node, ()):
                region.contrasts[mask, index] += inputs[mask]
            if not tree.child_count[node]:
                region.leaves.append(node)
                region.is_reachable |= mask
            elif tree.column[node] == domain.column:
                branches = find_branches(tree, node, values)
                reference_contrast = self._reference_contrasts[self._find_reference_child(node)]
                for branch, child in enumerate(tree.get_children(node)):
                    child_mask = mask & (branches == branch)
                    shift = self._reference_contrasts[child] - reference_contrast
                    region.contrasts[child_mask] += shift
                    stack.append((child, child_mask, region))
            else:
                for child in tree.get_children(node):
                    if child in involved_nodes:
                        regions.append(_Region(region.contrasts.copy(), unreachable.copy()))
                    stack.append((child, mask, regions[-1] if child in involved_nodes else region))
        for region in regions:
            region.contrasts[~region.is_reachable] = 0.0
        return regions

    def _compute_inputs(self, domain: FeatureDomain, term: Term, values: FloatArray) -> FloatArray:
        """Return the term's inputs for `values`, minus its input for the reference."""
        column = self._features[domain.column]
        inputs = compute_term_inputs(term, column, np.append(values, self._references[term.column]))
        if domain.is_trend and isinstance(term, SlopeTerm) and domain.low < domain.high:
            window = TREND_WINDOW_FRACTION * (domain.high - domain.low)
            ends = np.array([domain.high - window, domain.high])
            start_input, end_input = compute_term_inputs(term, column, ends).tolist()
            later = np.flatnonzero(values > domain.high)
            slope = (end_input - start_input) / window
            inputs[later] = end_input + slope * (values[later] - domain.high)
        differences: FloatArray = inputs[:-1] - inputs[-1]
        return differences

    def _build_effect(
        self, domain: FeatureDomain, probes: _Probes, region: _Region
    ) -> tuple[Effect, FloatArray]:
        column = self._features[domain.column]
        missing_index = len(probes.points or column.categories)
        indices: IntArray = np.flatnonzero(region.is_reachable[:missing_index])
        contrasts = region.contrasts[indices]
        keys: list[tuple[str | float | None, bool]]
        if column.is_categorical:
            keys = [(column.categories[index], False) for index in indices.tolist()]
        elif len(indices):
            points = [probes.points[index] for index in indices.tolist()]
            corners = select_corners(points, contrasts @ self._coefficients, domain)
            points, contrasts = [points[index] for index in corners], contrasts[corners]
            if domain.is_trend and self._is_log:
                self._shorten_trend(domain, points, contrasts)
            keys = list(points)
        else:
            keys = []
        special_mask = region.is_reachable[missing_index:]
        contrasts = np.concatenate([contrasts, region.contrasts[missing_index:][special_mask]])
        effects = iter(self._round_effects(contrasts @ self._coefficients))
        entries = tuple(EffectEntry(value, next(effects), is_after) for value, is_after in keys)
        missing_and_unseen = [
            EffectEntry(None, next(effects)) if is_reachable else None
            for is_reachable in special_mask
        ]
        leaves = tuple(sorted(region.leaves))
        return Effect(domain.column, leaves, entries, *missing_and_unseen), contrasts  # type: ignore[arg-type]

    def _shorten_trend(
        self, domain: FeatureDomain, points: list[Point], contrasts: FloatArray
    ) -> None:
        """Move the last point back, in place, if its factor exceeds `MAX_LOG_TREND`."""
        if len(points) < 2 or points[-1][0] <= domain.high or points[-1][1]:
            return
        (start, _), (end, _) = points[-2:]
        difference = contrasts[-1] - contrasts[-2]
        if (rise := abs(difference @ self._coefficients)) > MAX_LOG_TREND:
            unit = get_display_unit(self._features[domain.column])
            distance = (end - start) * MAX_LOG_TREND / rise / unit
            distance = round_to_precision(distance, distance / 10) * unit
            points[-1] = (start + distance, False)
            contrasts[-1] = contrasts[-2] + difference * (distance / (end - start))

    def _round_effects(self, amounts: FloatArray) -> list[float]:
        # A small effect keeps two digits, so that it does not vanish.
        precision = min(self._precision, float(abs(amounts).max()) / 10)
        rounded = {
            amount: round_effect(amount, precision, self._is_log)
            for amount in set(amounts.tolist())
        }
        return [rounded[amount] for amount in amounts.tolist()]
