"""Building a model from a decoded file, and checking that it is a consistent tree.

Kernels do not check bounds, so every index that they follow is validated here.
"""

from dataclasses import replace
from itertools import chain, zip_longest
from math import inf, nan

import numpy as np

from vartree.data.arrays import Array
from vartree.data.date_parts import DATE_PART_SPECS, make_date_part_columns
from vartree.data.schema import BOOLEAN_CATEGORIES, Column
from vartree.model.effect_checks import find_effect_problem
from vartree.model.effects import NetEffects
from vartree.model.file_format import STOP_REASON_NAMES, SerializedModel, SerializedNode
from vartree.model.formulas import MAX_TERMS, Formula, SlopeTerm, Term
from vartree.model.model import Model
from vartree.model.scenarios import FutureScenario, GroupScenario
from vartree.model.tree import StopReason, Tree

_STOP_REASONS_BY_NAME = {name: stop for stop, name in STOP_REASON_NAMES.items()}

# Weights are summed in a different order in a node and in its children.
_WEIGHT_TOLERANCE = 1e-6


class InconsistentModelError(ValueError):
    """Parts of a file that contradict one another."""


def build_model(document: SerializedModel) -> Model:
    _check_columns(document.columns + document.calendar_parts)
    _check_calendar_parts(document.columns, document.calendar_parts)
    features, validation = document.columns + document.calendar_parts, document.validation
    node_lists = document.nodes, *document.smaller_trees
    if len(document.net_effects) not in (0, len(node_lists)):
        raise InconsistentModelError("it needs one set of effects for each tree")
    tree, *smaller_trees = (
        _read_tree(nodes or [], net_effects, features)
        for nodes, net_effects in zip_longest(node_lists, document.net_effects)
    )
    if validation and any(
        validation.find_size(subtree) is None for subtree in (tree, *smaller_trees)
    ):
        raise InconsistentModelError("the validated sizes do not include the tree's own")
    for source in (validation, document.edit_history):
        if source:
            _check_scenario_columns(source.future, source.new_group, document.columns)
    leaf_counts = [len(subtree.leaves) for subtree in (*smaller_trees, tree)]
    if leaf_counts != sorted(set(leaf_counts)) or (smaller_trees and leaf_counts[0] > 1):
        raise InconsistentModelError("the smaller trees do not ascend from one leaf")
    return Model(
        tree,
        document.columns,
        document.has_column_names,
        document.target,
        document.settings,
        validation,
        document.target_sign,
        document.diagnostics,
        calendar_parts=document.calendar_parts,
        exposure=document.exposure,
        target_format=document.target_format,
        exposure_format=document.exposure_format,
        smaller_trees=tuple(smaller_trees),
        feature_ranges=document.feature_ranges,
        edit_history=document.edit_history,
    )


def _check_scenario_columns(
    future: FutureScenario | None, groups: GroupScenario | None, columns: tuple[Column, ...]
) -> None:
    indices = list(groups.key_indices) if groups else []
    if future and future.time_index is not None:
        indices.append(future.time_index)
    if any(index >= len(columns) for index in indices):
        raise InconsistentModelError("a scenario refers to a column that does not exist")
    if future and future.time_index is not None and columns[future.time_index].is_categorical:
        raise InconsistentModelError("time_index must be a number or date column")


def _read_tree(
    nodes: list[SerializedNode], net_effects: NetEffects | None, features: tuple[Column, ...]
) -> Tree:
    _check_level_order(nodes)
    tree = _build_tree(nodes, features)
    _check_totals(tree)
    if not tree.row_count[0] or not (tree.row_count.all() or len(tree.default_branch_override)):
        raise InconsistentModelError(f"node {tree.row_count.argmin()} has no rows")
    _check_formulas(tree)
    if net_effects is None:
        return tree
    tree = replace(tree, net_effects=net_effects)
    if problem := find_effect_problem(tree, net_effects, features):
        raise InconsistentModelError(problem)
    return tree


def _make_node_error(node: SerializedNode, problem: str) -> InconsistentModelError:
    return InconsistentModelError(f"node {node.index} {problem}")


def _check_columns(columns: tuple[Column, ...]) -> None:
    names = set()
    for column in columns:
        if column.name in names:
            raise InconsistentModelError(f"two columns are named {column.name!r}")
        names.add(column.name)
        if len(set(column.categories)) < len(column.categories):
            raise InconsistentModelError(f"column {column.name!r} lists a category twice")
        required_categories = BOOLEAN_CATEGORIES if column.kind == "boolean" else ()
        if column.kind != "category" and column.categories != required_categories:
            raise InconsistentModelError(
                f"the categories of {column.name!r} are invalid for a {column.kind}"
            )
        for key, value, kinds in (
            ("ordered", column.ordered, ("category", "boolean")),
            ("timing", column.time_kind, ("number",)),
            ("round_to", column.round_to, ("number",)),
            ("zone", column.timezone, ("date",)),
        ):
            if value and column.kind not in kinds:
                raise InconsistentModelError(
                    f"{column.name!r} has {key!r}, but is not a {' or '.join(kinds)}"
                )


def _check_calendar_parts(columns: tuple[Column, ...], parts: tuple[Column, ...]) -> None:
    valid_parts = make_date_part_columns(columns, tuple(DATE_PART_SPECS))
    misplaced_parts = [column for column in columns if column.date_part or column.source]
    for feature in misplaced_parts + [part for part in parts if part not in valid_parts]:
        raise InconsistentModelError(f"{feature.name!r} is not a calendar part of a date column")


def _check_level_order(nodes: list[SerializedNode]) -> None:
    """Check for level order, which rules out cycles and nodes with two parents."""
    next_child = 1
    for index, node in enumerate(nodes):
        if node.index != index:
            raise _make_node_error(node, f"is at the position of node {index}")
        if index >= next_child:
            raise _make_node_error(node, "is not the child of an earlier node")
        for child in node.children:
            if child != next_child:
                raise _make_node_error(
                    node, f"has child {child} where level order needs {next_child}"
                )
            next_child += 1
    if next_child > len(nodes):
        raise InconsistentModelError(f"node {len(nodes)} is absent")


def _build_tree(nodes: list[SerializedNode], columns: tuple[Column, ...]) -> Tree:
    feature_indices = {column.name: feature_index for feature_index, column in enumerate(columns)}
    column = [-1] * len(nodes)
    missing_branch = [-1] * len(nodes)
    route_count = [0] * len(nodes)
    threshold = [nan] * len(nodes)
    stop_reason = [StopReason.SPLIT.value] * len(nodes)
    routes: list[tuple[int, int]] = []
    for index, node in enumerate(nodes):
        if not node.children:
            stop_reason[index] = _read_stop_reason(node)
            continue
        if node.stop_reason is not None:
            raise _make_node_error(node, "has both children and a stop reason")
        if node.column not in feature_indices:
            raise _make_node_error(node, f"splits {node.column!r}, which is not one of the columns")
        feature_index = column[index] = feature_indices[node.column]
        if node.missing_child is not None:
            if node.missing_child not in node.children:
                raise _make_node_error(node, "sends missing values to a node that is not its child")
            missing_branch[index] = node.missing_child - node.children[0]
        if columns[feature_index].is_nominal:
            node_routes = _read_routes(node, columns[feature_index].category_codes)
            route_count[index] = len(node_routes)
            routes += node_routes
        else:
            threshold[index] = _read_threshold(node)
            last_rank = len(columns[feature_index].categories) - 1
            if columns[feature_index].ordered and not 0 <= (node.threshold or 0) < max(
                last_rank, 1e-9
            ):
                raise _make_node_error(node, "has a threshold beyond the ranks of its levels")
    route_pairs = np.fromiter(chain.from_iterable(routes), np.int32)
    is_manual = np.array([node.is_manual for node in nodes], np.bool_)
    weights = [node.row_count if node.weight is None else node.weight for node in nodes]
    return Tree(
        child_count=np.array([len(node.children) for node in nodes], np.int32),
        column=np.array(column, np.int32),
        threshold=np.array(threshold),
        training_missing_branch=np.array(missing_branch, np.int32),
        route_count=np.array(route_count, np.int32),
        route_category=route_pairs[0::2].copy(),
        route_branch=route_pairs[1::2].copy(),
        row_count=np.array([node.row_count for node in nodes], np.int64),
        weight=np.array(weights, np.float64),
        mean=np.array([node.mean for node in nodes]),
        sd=np.array([node.sd for node in nodes]),
        stop_reason=np.array(stop_reason, np.int32),
        formulas=_read_formulas(nodes, columns),
        value_override=_read_optional_field(nodes, "value"),
        loss=_read_optional_field(nodes, "loss"),
        is_manual=is_manual if is_manual.any() else np.empty(0, np.bool_),
        default_branch_override=_read_default_branches(nodes),
    )


def _read_default_branches(nodes: list[SerializedNode]) -> Array:
    if all(node.default_child is None for node in nodes):
        return np.empty(0, np.int64)
    for node in nodes:
        if node.default_child not in (node.children or (None,)):
            raise _make_node_error(node, "sends unseen values to a node that is not its child")
    return np.array(
        [node.children.index(node.default_child) if node.default_child else 0 for node in nodes]
    )


def _read_optional_field(nodes: list[SerializedNode], name: str) -> Array:
    """Return the field `name` of every node (node_count,), or an empty array if none has it."""
    values = [value for node in nodes if (value := getattr(node, name)) is not None]
    if 0 < len(values) < len(nodes):
        raise InconsistentModelError(f"only some nodes have a {name}")
    return np.array(values, np.float64)


def _read_formulas(nodes: list[SerializedNode], columns: tuple[Column, ...]) -> Array:
    if all(node.formula is None for node in nodes):
        return np.empty(0, object)
    for node in nodes:
        if node.formula is None:
            raise _make_node_error(node, "has no formula, though other nodes do")
        if not all(
            term.column < len(columns) and _is_valid_term(term, columns[term.column])
            for term in node.formula.stored_terms
        ):
            raise _make_node_error(node, "has a term that is invalid for its column")
    return np.fromiter((node.formula for node in nodes), object)


def _check_formulas(tree: Tree) -> None:
    # Every leaf repeats the terms of its ancestors, so only those can multiply the memory needed.
    if (
        tree.is_linear
        and sum(len(formula.terms) for formula in tree.formulas[tree.splits]) > MAX_TERMS
    ):
        raise InconsistentModelError(f"its nodes share more than {MAX_TERMS:,} terms")
    for node, formula in enumerate(tree.formulas):
        if not formula.is_shared or formula.link != tree.formulas[0].link:
            raise InconsistentModelError(
                f"node {node} has a formula that is inconsistent with the root's"
            )
        for variant in (formula, formula.to_leaf()):
            columns = sorted({term.column for term in variant.terms})
            if sorted(summary.column for summary in variant.summaries) != columns:
                raise InconsistentModelError(f"node {node} has effects that do not match its terms")
        is_finite = formula.has_finite_sum() and formula.to_leaf().has_finite_sum()
        if (
            (formula.link == "log" and formula.low <= 0)
            or formula.low > formula.high
            or not is_finite
        ):
            raise InconsistentModelError(f"node {node} has a formula without a finite range")
    terms = tuple(term for formula in tree.formulas for term in formula.terms)
    combined = Formula(sum(abs(formula.intercept) for formula in tree.formulas), terms, 0, 0, 0)
    if not combined.has_finite_sum():
        raise InconsistentModelError("the shared terms have no finite sum")


def _is_valid_term(term: Term, column: Column) -> bool:
    if isinstance(term, SlopeTerm):
        expected_origin = {"above": term.low, "below": term.high, None: term.origin}[term.hinge]
        allows_log = column.kind == "number" and term.origin > 0 and term.low / term.origin > 0
        is_consistent = term.low <= term.fill_value <= term.high and term.origin == expected_origin
        return not column.is_categorical and is_consistent and (allows_log or not term.is_log)
    if term.threshold is not None:
        return not (column.is_categorical or term.categories) and None in (term.above, term.at_most)
    is_nonempty = bool(term.categories) or term.includes_missing
    return is_nonempty and all(category in column.category_codes for category in term.categories)


def _read_stop_reason(node: SerializedNode) -> int:
    split_fields = node.column, node.threshold, node.child_categories, node.missing_child
    if node.is_manual or any(value is not None for value in split_fields):
        raise _make_node_error(node, "describes a split but has no children")
    if node.stop_reason not in _STOP_REASONS_BY_NAME:
        raise _make_node_error(node, "is a leaf without a known stop reason")
    return _STOP_REASONS_BY_NAME[node.stop_reason]


def _read_threshold(node: SerializedNode) -> float:
    if len(node.children) != 2 or node.child_categories is not None:
        raise _make_node_error(
            node, "splits numbers or dates, so it needs two children and no categories"
        )
    if node.threshold is not None:
        return node.threshold
    if node.missing_child == node.children[1]:
        return inf
    raise _make_node_error(node, "needs a threshold, or else missing values in its second child")


def _read_routes(node: SerializedNode, codes: dict[str, int]) -> list[tuple[int, int]]:
    """Return a categorical split's (code, branch) pairs, sorted for binary search."""
    if node.threshold is not None:
        raise _make_node_error(node, "splits categories, so it cannot have a threshold")
    if (
        node.child_categories is None
        or len(node.child_categories) != len(node.children)
        or len(node.children) < 2
    ):
        raise _make_node_error(node, "needs two or more children and a list of categories for each")
    branches: dict[int, int] = {}
    for branch, (child, categories) in enumerate(
        zip(node.children, node.child_categories, strict=True)
    ):
        # Only one child takes missing values, so this also guarantees at least one route.
        if not categories and child != node.missing_child:
            raise _make_node_error(node, f"sends nothing to node {child}")
        for category in categories:
            if category not in codes:
                raise _make_node_error(node, f"routes {category!r}, which its column does not list")
            if codes[category] in branches:
                raise _make_node_error(node, f"routes {category!r} twice")
            branches[codes[category]] = branch
    return sorted(branches.items())


def _check_totals(tree: Tree) -> None:
    for name, totals, tolerance in (
        ("rows", tree.row_count, 0.0),
        ("weight", tree.weight, _WEIGHT_TOLERANCE),
    ):
        child_sums = np.bincount(tree.parent[1:], totals[1:], tree.node_count)
        mismatched_nodes = tree.splits[(abs(child_sums - totals) > tolerance * totals)[tree.splits]]
        if len(mismatched_nodes):
            raise InconsistentModelError(
                f"node {mismatched_nodes[0]} and its children differ in total {name}"
            )
