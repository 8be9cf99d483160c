"""Converting a `LinearFit` to a `Tree`, in the dataset's units and with rounded effects."""

import dataclasses
import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from msgspec import structs

from vartree.data.arrays import Array, BoolArray, IntArray
from vartree.linear.design_matrix import EncodedDataset
from vartree.linear.effect_rounding import (
    CENTERING_ROWS,
    center_effects,
    compute_precision,
)
from vartree.linear.prediction_bounds import (
    compute_additive_bounds,
    compute_multiplicative_bounds,
    sum_extrapolations,
)
from vartree.linear.slope_terms import SlopeFactory, apply_fences, make_hinge
from vartree.linear.split_rules import SplitRule, derive_split_rule, get_split_rule, make_indicator
from vartree.linear.state import SLOPE_TERM
from vartree.linear.term_evaluation import evaluate_term
from vartree.linear.term_search import LinearFit
from vartree.linear.tree_statistics import measure_tree
from vartree.model.effect_derivation import DerivedEffects, derive_effects
from vartree.model.formulas import Formula, Link, SlopeTerm, Term, compute_term_inputs
from vartree.model.settings import Settings
from vartree.model.tree import StopReason, Tree
from vartree.objectives import get_objective
from vartree.tree.node_statistics import make_node_with_stats


@dataclass
class _LinearNode:
    search_node: int
    """The node's number in the `TermTable`."""
    rows: IntArray
    depth: int
    intercept: float
    fixed_node: int | None = None
    """The node of the `FixedStructure` whose split this node has."""
    rule: SplitRule = field(default_factory=SplitRule)
    children: list[_LinearNode] = field(default_factory=list)
    terms: list[Term] = field(default_factory=list)


class LinearTreeBuilder:
    """Converts any fit on `rows` of the design, by default all rows.

    `structure_index` is that of the fit's `TermSearch`.
    """

    def __init__(
        self,
        encoded: EncodedDataset,
        settings: Settings,
        rows: IntArray | None = None,
        structure_index: int = 0,
    ) -> None:
        if rows is None:
            rows = np.arange(len(encoded.design.y), dtype=np.int32)
        self._encoded = encoded
        self._settings = settings
        self._structure_index = structure_index
        self._slopes = SlopeFactory(encoded, settings, rows)

    def build_tree(self, fit: LinearFit) -> Tree:
        """Return a tree that can predict, but has no statistics of its formulas and effects."""
        tree, derived = self._convert_fit(fit)
        return dataclasses.replace(tree, net_effects=derived.net)

    def measure_tree(self, fit: LinearFit) -> Tree:
        """Return the complete tree."""
        tree, derived = self._convert_fit(fit)
        dataset = self._encoded.dataset
        rows = self._encoded.row_indices[self._slopes.rows]
        table = dataset.table.take_rows(rows, tree.used_columns)
        objective = get_objective(self._settings)
        return measure_tree(
            tree, derived, objective, table, *dataset.take_targets_and_weights(rows)
        )

    def _convert_fit(self, fit: LinearFit) -> tuple[Tree, DerivedEffects]:
        encoded, design = self._encoded, fit.design
        converter = _FitConverter(encoded, self._settings, fit, self._slopes, self._structure_index)
        tree = converter.convert_fit()

        sample = self._slopes.rows[:CENTERING_ROWS]  # the design is shuffled
        fitted, scale = fit.predict(sample), encoded.target_scale
        y = design.y[self._slopes.rows]
        precision = compute_precision(y, design.y[sample] - fitted, scale, fit.params.is_log)
        domains = [self._slopes.get_domain(index) for index in tree.used_columns]
        net, contrasts = derive_effects(tree, encoded.dataset.table.columns, domains, precision)
        # With a log link, only a trend may pass the largest fitted value.
        tail_columns = [] if fit.params.is_log else self._list_tail_columns(tree)
        tree = self._set_bounds(tree, fit, sum_extrapolations(net, tail_columns))
        table = encoded.dataset.table.take_rows(encoded.row_indices[sample], tree.used_columns)
        net = center_effects(tree, net, table, fitted * scale, design.weights[sample])
        return tree, DerivedEffects(net, contrasts)

    def _list_tail_columns(self, tree: Tree) -> list[int]:
        return [
            index
            for index in tree.used_columns
            for transform in self._encoded.get_encoding(index).transforms[:1]
            if any(math.isfinite(bound.tail_start) for bound in transform.clip_bounds)
        ]

    def _set_bounds(self, tree: Tree, fit: LinearFit, extrapolations: tuple[float, float]) -> Tree:
        scale = self._encoded.target_scale
        if fit.params.is_log:
            low, high = compute_multiplicative_bounds(
                fit.params.min_prediction * scale, fit.max_prediction * scale, extrapolations
            )
        else:
            y = fit.design.y[self._slopes.rows]
            low, high = compute_additive_bounds(
                float(y.min()) * scale, float(y.max()) * scale, extrapolations
            )
        formulas = (structs.replace(formula, low=low, high=high) for formula in tree.formulas)
        return dataclasses.replace(tree, formulas=np.fromiter(formulas, object))


class _FitConverter:
    """Converts the splits and terms of one fit. The formulas have no clip bounds yet."""

    def __init__(
        self,
        encoded: EncodedDataset,
        settings: Settings,
        fit: LinearFit,
        slopes: SlopeFactory,
        structure_index: int,
    ) -> None:
        self._encoded = encoded
        self._settings = settings
        self._fit = fit
        self._slopes = slopes
        self._structure_index = structure_index
        self._is_log = fit.params.is_log
        self._columns = encoded.dataset.table.columns
        self._weights = fit.design.weights
        self._knots = defaultdict[int, set[float]](set)
        """By column of the design."""
        for kind, index, edge_bin in fit.terms.records[["kind", "column", "edge_bin"]].tolist():
            if kind == SLOPE_TERM and edge_bin >= 0:
                self._knots[index].add(float(encoded.encodings[index].edges[edge_bin]))

    def convert_fit(self) -> Tree:
        log_scale = math.log(self._encoded.target_scale) if self._is_log else 0.0
        intercept = self._get_coefficient(0) + log_scale
        nodes = [_LinearNode(search_node=0, rows=self._slopes.rows, depth=0, intercept=intercept)]
        for node in nodes:  # the list grows during the loop, in level order
            self._convert_node(node)
            nodes += node.children
        for node in reversed(nodes):
            if node.children:
                self._hoist_intercept(node)
        return self._copy_edit_arrays(self._assemble_tree(nodes), nodes)

    def _get_coefficient(self, index: int) -> float:
        """Return the coefficient of the term at `index`, for the unscaled target."""
        coefficient = float(self._fit.terms.records[index]["coefficient"])
        return coefficient if self._is_log else coefficient * self._encoded.target_scale

    def _hoist_intercept(self, node: _LinearNode) -> None:
        """Move the heavier child's intercept into `node`, so that a split adds only one number."""
        heavier_child = max(node.children, key=lambda child: self._weights[child.rows].sum())
        shift = heavier_child.intercept
        node.intercept += shift
        for child in node.children:
            child.intercept -= shift

    def _convert_node(self, node: _LinearNode) -> None:
        """Set the node's terms and, if it is split, its rule and children."""
        records = self._fit.terms.records
        for index in (np.flatnonzero(records["node"][1:] == node.search_node) + 1).tolist():
            record = records[index]
            if record["is_fixed"]:
                self._convert_fixed_split(node, index)
            elif record["dependent_count"]:
                node.rule, branches, active_branch = self._derive_rule(node, index)
                self._add_children(node, index, branches, active_branch)
            else:
                is_slope = record["kind"] == SLOPE_TERM
                convert_term = self._convert_slope if is_slope else self._convert_indicator
                term = convert_term(node, index)
                if 1e-290 < abs(term.coefficient) < 1e290:  # any other would not stay finite
                    node.terms.append(term)

    def _convert_fixed_split(self, node: _LinearNode, index: int) -> None:
        fixed_tree = self._encoded.fixed_structures[self._structure_index].tree
        node.fixed_node = int(fixed_tree.splits[index - 1])
        node.rule = get_split_rule(fixed_tree, node.fixed_node)
        self._add_children(node, index, self._evaluate_indicator(index, node.rows), active_branch=1)

    def _convert_slope(self, node: _LinearNode, index: int) -> Term:
        record = self._fit.terms.records[index]
        encoding = self._encoded.encodings[record["column"]]
        column = self._columns[encoding.column_index]
        first_transform = self._fit.design.columns[record["column"]]["first_transform"]
        transform = encoding.transforms[record["transform"] - first_transform]
        knots = tuple(sorted(self._knots[record["column"]]))
        slope = self._slopes.get_slope(encoding.column_index, transform, knots)
        if record["edge_bin"] >= 0:
            edge = encoding.edges[record["edge_bin"]]
            knot = float(np.clip(edge, transform.minimum, transform.maximum))
            slope = make_hinge(slope, knot, is_above=math.isfinite(record["low"]))
        if not self._slopes.get_domain(encoding.column_index).is_trend:
            slope = apply_fences(slope, column, transform, record["min_value"], record["max_value"])
        divisor = 1.0 if slope.is_log else slope.get_divisor(column)
        coefficient = self._get_coefficient(index) * (divisor / transform.span)
        # In the search, the input is 0 at the median, which is also the fill value.
        node.intercept -= coefficient * compute_term_inputs(slope, column, np.full(1, np.nan))[0]
        return self._convert_binary_slope(node, slope, coefficient)

    def _convert_binary_slope(
        self, node: _LinearNode, slope: SlopeTerm, coefficient: float
    ) -> Term:
        """Return a more readable indicator if the column holds only 0 and 1, or else the slope."""
        column, domain = self._columns[slope.column], self._slopes.get_domain(slope.column)
        if not (domain.is_integer and (domain.low, domain.high) == (0, 1)):
            return structs.replace(slope, coefficient=coefficient)
        inputs = compute_term_inputs(slope, column, np.array([0.0, 1.0, np.nan]))
        zero_input, one_input, missing_input = inputs.tolist()
        if missing_input not in (zero_input, one_input):
            return structs.replace(slope, coefficient=coefficient)
        # The more common value, which also fills missing values, is the baseline.
        node.intercept += coefficient * missing_input
        rule = SplitRule(slope.column, threshold=0.5)
        indicator = make_indicator(rule, column, branch=int(missing_input == zero_input))
        coefficient *= one_input + zero_input - 2 * missing_input
        return structs.replace(indicator, coefficient=coefficient)

    def _convert_indicator(self, node: _LinearNode, index: int) -> Term:
        rule, branches, active_branch = self._derive_rule(node, index)
        coefficient = self._get_coefficient(index)
        # The term names the lighter branch, so that the common case is the baseline.
        is_high_lighter = np.average(branches, weights=self._weights[node.rows]) <= 0.5
        named_branch = int(is_high_lighter or np.isinf(rule.threshold))
        if named_branch != active_branch:
            node.intercept += coefficient
            coefficient = -coefficient
        if rule.missing_branch < 0 and not self._columns[rule.column].is_categorical:
            reference = float(self._slopes.get_domain(rule.column).reference)
            rule = rule._replace(missing_branch=int(reference > rule.threshold))
        indicator = make_indicator(rule, self._columns[rule.column], named_branch)
        return structs.replace(indicator, coefficient=coefficient)

    def _derive_rule(self, node: _LinearNode, index: int) -> tuple[SplitRule, BoolArray, int]:
        """Return the rule of the indicator at `index`, the branch of each of `node.rows`, and the
        active branch, on which the indicator is 1."""
        design_index = self._fit.terms.records[index]["column"]
        column_index = self._encoded.encodings[design_index].column_index
        column = self._columns[column_index]
        values = self._encoded.get_column_values(column_index)[node.rows]
        indicator = self._evaluate_indicator(index, node.rows)
        rule, branches = derive_split_rule(column_index, column, values, indicator)
        return rule, branches, int(branches[indicator].any())

    def _evaluate_indicator(self, index: int, rows: IntArray) -> BoolArray:
        inputs = np.empty(len(rows))
        evaluate_term(self._fit.design, self._fit.terms, index, rows, inputs)
        return inputs > 0

    def _add_children(
        self, node: _LinearNode, index: int, branches: BoolArray, active_branch: int
    ) -> None:
        """Split `node` by the indicator at `index`, which is 1 on `active_branch`."""
        for branch in (0, 1):
            is_active = branch == active_branch
            child = _LinearNode(
                search_node=2 * index + (2 if is_active else 1),
                rows=node.rows[branches == branch],
                depth=node.depth + 1,
                intercept=self._get_coefficient(index) if is_active else 0.0,
            )
            node.children.append(child)

    def _make_formula(self, node: _LinearNode) -> Formula:
        link: Link = "log" if self._is_log else "identity"
        terms = tuple(node.terms)
        return Formula(float(node.intercept), terms, -math.inf, math.inf, 0.0, link, is_shared=True)

    def _compute_node_stats(self, node: _LinearNode) -> Array:
        dataset_rows = self._encoded.row_indices[node.rows]
        y, weights = self._encoded.dataset.take_targets_and_weights(dataset_rows)
        return make_node_with_stats(y, weights, self._settings, node.depth)

    def _assemble_tree(self, nodes: list[_LinearNode]) -> Tree:
        stats = np.concatenate([self._compute_node_stats(node) for node in nodes])
        rules = [node.rule for node in nodes]
        child_counts = np.array([len(node.children) for node in nodes], np.int32)
        is_full = np.count_nonzero(child_counts == 0) == self._settings.max_leaf_nodes
        default_reason = StopReason.MAX_LEAF_NODES if is_full else StopReason.NO_SPLIT
        leaf_reasons = np.where(stats["stop_reason"], stats["stop_reason"], default_reason)
        return Tree(
            child_count=child_counts,
            column=np.array([rule.column for rule in rules], np.int32),
            threshold=np.array([rule.threshold for rule in rules], np.float64),
            training_missing_branch=np.array([rule.missing_branch for rule in rules], np.int32),
            route_count=np.array([len(rule.category_codes) for rule in rules], np.int32),
            route_category=np.concatenate([rule.category_codes for rule in rules]),
            route_branch=np.concatenate([rule.branches for rule in rules]),
            row_count=stats["row_count"].astype(np.int64),
            weight=stats["weight"].copy(),
            mean=stats["mean"].copy(),
            sd=stats["sd"].copy(),
            stop_reason=np.where(child_counts, StopReason.SPLIT, leaf_reasons).astype(np.int32),
            formulas=np.fromiter(map(self._make_formula, nodes), object),
        )

    def _copy_edit_arrays(self, tree: Tree, nodes: list[_LinearNode]) -> Tree:
        """Return `tree` with the optional per-node arrays that its fixed splits had."""
        if not self._encoded.fixed_structures:
            return tree
        fixed_tree = self._encoded.fixed_structures[self._structure_index].tree
        for name in ("is_manual", "default_branch_override"):
            if name not in fixed_tree.to_arrays():
                continue
            fixed_values = fixed_tree.get_array_or_default(name)
            default_values = tree.get_array_or_default(name)
            values = [
                default_values[index] if node.fixed_node is None else fixed_values[node.fixed_node]
                for index, node in enumerate(nodes)
            ]
            tree = Tree(**tree.to_arrays() | {name: np.array(values)}, net_effects=None)
        return tree
