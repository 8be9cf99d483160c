"""The page's data for the tree itself: nodes, split routes, and the columns that they use."""

from collections import defaultdict
from itertools import chain
from typing import Any

from vartree.data.category_matching import sort_categories
from vartree.data.parsing.date_text import DEFAULT_WINDOW_START
from vartree.data.schema import Column
from vartree.data.timezones import get_fixed_offset
from vartree.inspection.splits.disclosure import find_frequent_categories
from vartree.model.conditions import (
    CategoryCondition,
    Condition,
    RangeCondition,
    get_branch_conditions,
    intersect_conditions,
)
from vartree.model.dataset_matching import TrainingData
from vartree.model.file_format import STOP_REASON_NAMES
from vartree.model.model import Model
from vartree.model.tree import Tree
from vartree.render.report.formula_data import CategoryIndices, build_formula_data
from vartree.render.text import formatting
from vartree.render.text.edit_notes import get_edit_mark
from vartree.render.text.effect_tables import EffectTable

MAX_RULE_CATEGORIES = 40


def quote_if_unprintable(text: str) -> str:
    """Quote a standalone name or category only if some of it would otherwise be invisible."""
    if text and text.isprintable() and text == text.strip():
        return text
    return formatting.quote_name(text)


def build_node_data(
    model: Model, tables: list[EffectTable], training: TrainingData | None, node_count: int
) -> dict[str, Any]:
    """Return the first `node_count` nodes, their formulas, and the columns that the tree uses."""
    tree = model.tree
    splits = tree.splits[tree.first_child[tree.splits] < node_count].tolist()
    conditions_by_split = {node: get_branch_conditions(model, node) for node in splits}
    # In level order, these are the conditions that lead to the nodes after the root.
    conditions = list(chain.from_iterable(conditions_by_split.values()))[: node_count - 1]
    category_indices = _index_categories(model, training, conditions_by_split)
    column_indices = sorted({*tree.used_columns, *model.required_indices})
    return {
        "nodes": _serialize_nodes(tree, node_count, conditions),
        "columns": {
            index: _serialize_column(model, index, category_indices) for index in column_indices
        },
        "routes": {
            node: _serialize_route(branch_conditions, category_indices)
            for node, branch_conditions in conditions_by_split.items()
        },
        "stopReasonNames": {int(code): name for code, name in STOP_REASON_NAMES.items()},
        "linear": build_formula_data(model, tables, node_count, category_indices)
        if tree.is_linear
        else None,
        "conditionNotes": formatting.get_condition_notes(tree, conditions),
    }


def _serialize_nodes(tree: Tree, node_count: int, conditions: list[Condition]) -> dict[str, Any]:
    """Return parallel lists, indexed by node."""
    resolution = formatting.compute_target_resolution(tree)
    values = tree.value[:node_count]
    dispersions = tree.dispersion[:node_count]
    weights = tree.weight[:node_count]
    weight_fractions = (weights / weights[0]).tolist()
    branch_texts = [
        formatting.format_condition(condition, max_categories=formatting.SHORT_LIST_LENGTH)
        for condition in conditions
    ]
    return {
        "parent": tree.parent[:node_count].tolist(),
        "columnIndex": tree.column[:node_count].tolist(),
        "leafCount": tree.subtree_leaf_count[:node_count],
        "rowCount": tree.row_count[:node_count].tolist(),
        "weight": weights.tolist() if formatting.is_weighted(tree) else None,
        "value": values.tolist(),
        "valueText": formatting.format_numbers(values, resolution),
        "dispersionText": formatting.format_numbers(dispersions, resolution, as_years=False),
        "weightFractionText": list(map(formatting.format_fraction, weight_fractions)),
        "stopReason": tree.stop_reason[:node_count].tolist(),
        "editMark": {
            node: mark for node in range(node_count) if (mark := get_edit_mark(tree, node))
        },
        "branchText": [formatting.ALL_ROWS, *branch_texts],
        "clauseText": _format_rule_clauses(tree, conditions),
    }


def _format_rule_clauses(tree: Tree, conditions: list[Condition]) -> list[str]:
    """For each node, format the intersection of its path's conditions on its parent's column.

    A node's rule consists of the last such clause for each column on its path, so the size of the
    page grows with the number of nodes and not with their depth.
    """
    clauses = [formatting.ALL_ROWS]
    path_conditions: list[dict[str, Condition]] = [{}]  # by node, then by column name
    for parent, condition in zip(tree.parent[1:].tolist(), conditions, strict=False):
        name = condition.column.name
        inherited = path_conditions[parent]
        merged = condition
        if name in inherited:
            merged = intersect_conditions(inherited[name], condition)
        path_conditions.append(inherited | {name: merged})
        clauses.append(
            formatting.format_condition(merged, joined=True, max_categories=MAX_RULE_CATEGORIES)
        )
    return clauses


def _index_categories(
    model: Model,
    training: TrainingData | None,
    conditions_by_split: dict[int, list[Condition]],
) -> CategoryIndices:
    """Number the categories that a split uses, and the frequent ones of their columns.

    The page discloses no other category, except that a linear tree names all of a used column's.
    """
    listed_categories = [
        (condition.column, condition.known_categories)
        for condition, *_ in conditions_by_split.values()
        if isinstance(condition, CategoryCondition)
    ]
    if model.tree.is_linear:
        features = (model.features[index] for index in model.tree.used_columns)
        listed_categories += [
            (column, column.category_set) for column in features if column.is_categorical
        ]
    columns: dict[str, Column] = {}
    used_categories: dict[str, set[str]] = defaultdict(set)
    for column, categories in listed_categories:
        columns[column.name] = column
        used_categories[column.name].update(categories)
    return {
        name: _index_column_categories(column, used_categories[name], training)
        for name, column in columns.items()
    }


def _index_column_categories(
    column: Column, used_categories: set[str], training: TrainingData | None
) -> dict[str, int]:
    has_fixed_categories = column.kind == "boolean" or column.date_part is not None
    categories = [
        category
        for category in column.categories
        if has_fixed_categories or category in used_categories
    ]
    if training is not None:
        categories += find_frequent_categories(training.dataset, column.name)
    categories = list(dict.fromkeys(categories))
    if not has_fixed_categories and not column.ordered:
        categories = list(sort_categories(set(categories), column.has_numeric_categories))
    return {category: index for index, category in enumerate(categories)}


def _serialize_column(
    model: Model, column_index: int, category_indices: CategoryIndices
) -> dict[str, Any]:
    """Return what the form needs to offer a control for the column and to parse its input."""
    column = model.features[column_index]
    parse_format = column.parse_format
    categories = column.categories
    if column.kind != "boolean":
        categories = tuple(category_indices.get(column.name, ()))
    return {
        "name": quote_if_unprintable(column.name),
        "kind": column.kind,
        "categories": list(map(quote_if_unprintable, categories)),
        "missingCodes": [*column.missing_tokens, *column.missing_sentinels],
        "timezoneKind": column.timezone_kind,
        "timezone": column.timezone,
        "fixedOffset": get_fixed_offset(column.timezone),
        "timeKind": column.time_kind,
        "unit": parse_format.unit,
        "decimal": parse_format.decimal,
        "isPercent": parse_format.is_percent,
        "isCompact": parse_format.is_compact,
        "dateOrder": parse_format.date_order,
        "firstYear": parse_format.window_start or DEFAULT_WINDOW_START,
        "style": column.style,
        "datePart": column.date_part,
        "sourceIndex": int(model.source_indices[column_index]),
    }


def _serialize_route(
    conditions: list[Condition], category_indices: CategoryIndices
) -> dict[str, Any]:
    """Return the branch of missing values, and either the threshold or each branch's categories."""
    first_condition = conditions[0]
    missing_branch = [condition.includes_missing for condition in conditions].index(True)
    if isinstance(first_condition, RangeCondition):
        return {"missingBranch": missing_branch, "threshold": first_condition.threshold}
    indices = category_indices[first_condition.column.name]
    branches = [condition for condition in conditions if isinstance(condition, CategoryCondition)]
    return {
        "missingBranch": missing_branch,
        "unseenBranch": [branch.includes_unseen for branch in branches].index(True),
        "categorySets": [
            [indices[category] for category in branch.categories] for branch in branches
        ],
    }
