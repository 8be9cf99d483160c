"""What a printout needs to route any row: exact split rules, and how inputs are read."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

from vartree.data.schema import MIXED_OFFSETS
from vartree.model.conditions import (
    CategoryCondition,
    Condition,
    RangeCondition,
    get_branch_conditions,
)
from vartree.model.model import Model
from vartree.render.text import formatting
from vartree.render.text.effect_rows import MISSING_LABEL, UNSEEN_LABEL, format_feature_value

FIRST_CHUNK_SIZE = 20
CHUNK_SIZE = 100


def split_category_list(labels: Sequence[str]) -> list[Sequence[str]]:
    """Split `labels` over table rows, so that each printed page shows what they lead to.

    A screen initially shows only the first chunk.
    """
    later_chunks = batched(labels[FIRST_CHUNK_SIZE:], CHUNK_SIZE, strict=False)
    return [labels[:FIRST_CHUNK_SIZE], *later_chunks]


def build_split_rules(model: Model) -> list[dict[str, Any]]:
    """Return each split's column, and all values that take each of its branches."""
    tree = model.tree
    splits = []
    for node in tree.splits.tolist():
        conditions = get_branch_conditions(model, node)
        branches = [
            (", ".join(chunk), _format_destination(model, child))
            for child, condition in zip(tree.get_children(node), conditions, strict=True)
            for chunk in split_category_list(_list_matching_values(condition))
        ]
        name = formatting.format_feature_name(conditions[0].column)
        splits.append({"node": node, "name": name, "branches": branches})
    return splits


def get_input_notes(model: Model) -> list[str]:
    """Return a sentence for each column that has missing value codes or a time zone."""
    date_part_sources = {model.features[index].source for index in model.tree.used_columns}
    notes = []
    for index in model.required_indices:
        column = model.columns[index]
        name = formatting.quote_name(column.name)
        if column.missing_tokens:
            codes = formatting.format_list(column.missing_tokens)
            notes.append(f"In {name}, these are missing: {codes}.")
        if column.timezone_kind == "zoned" and column.name in date_part_sources:
            timezone = (
                "each value's own offset" if column.timezone == MIXED_OFFSETS else column.timezone
            )
            notes.append(f"Calendar parts of {name} are taken in {timezone or 'UTC'}.")
    return notes


def _list_matching_values(condition: Condition) -> list[str]:
    column = condition.column
    labels = []
    if isinstance(condition, CategoryCondition):
        labels = [format_feature_value(column, category) for category in condition.categories]
        if condition.includes_unseen:
            labels.append(UNSEEN_LABEL)
    elif isinstance(condition, RangeCondition):
        if condition.threshold is None:
            labels = ["any value"]
        else:
            operator = "≤" if condition.is_lower_branch else ">"
            labels = [f"{operator} {format_feature_value(column, condition.threshold)}"]
    return [*labels, MISSING_LABEL] if condition.includes_missing else labels


def _format_destination(model: Model, node: int) -> str:
    tree = model.tree
    if tree.child_count[node]:
        return f"node {node}"
    if tree.is_linear:
        return f"leaf {node}"
    return f"leaf {node}: {formatting.format_short_number(float(tree.value[node]))}"
