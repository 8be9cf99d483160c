"""The text of the page's Effects section: the base, the reference row and each feature's tables."""

from typing import Any

from vartree.model.model import Model
from vartree.render.report.formula_data import group_tables_by_feature
from vartree.render.report.printed_rules import split_category_list
from vartree.render.text import effect_notes, formatting
from vartree.render.text.effect_rows import format_feature_value
from vartree.render.text.effect_tables import EffectTable, format_scope
from vartree.render.text.metric_display import MetricDisplay

MAX_NARROW_TABLE_LENGTH = 600
"""A feature with more characters in its row labels is printed across the whole page."""


def build_effects_section(model: Model, tables: list[EffectTable]) -> dict[str, Any]:
    """Return the variables of the template effects.html."""
    has_statistics = any(row.row_count_text for table in tables for row in table.rows)
    notes = effect_notes.get_calculation_notes(model)
    if has_statistics and any(table.kind == "curve" for table in tables):
        notes.append(effect_notes.CURVE_ROWS_NOTE)
    has_weights = has_statistics and formatting.is_weighted(model.tree)
    return {
        "combination": effect_notes.format_combination(model),
        "base_note": effect_notes.format_base_note(model),
        "references": _list_references(model, tables),
        "notes": notes,
        "effect_name": "Factor" if model.net_effects.link == "log" else "Effect",
        "has_statistics": has_statistics,
        "weight_name": MetricDisplay(model).weight_name if has_weights else None,
        "features": [_describe_feature(model, group) for group in group_tables_by_feature(tables)],
    }


def _list_references(model: Model, tables: list[EffectTable]) -> list[dict[str, Any]]:
    """Return each used feature's reference value, in the order of `tables`."""
    table_columns = dict.fromkeys(table.effect.column for table in tables)
    domains = {domain.column: domain for domain in model.net_effects.domains}
    return [
        {
            "index": index,
            "name": formatting.format_feature_name(model.features[index]),
            "value": format_feature_value(model.features[index], domains[index].reference),
            "has_effect": index in table_columns,
        }
        for index in [*table_columns, *(index for index in domains if index not in table_columns)]
    ]


def _describe_feature(model: Model, tables: list[EffectTable]) -> dict[str, Any]:
    covered_leaves = {leaf for table in tables for leaf in table.effect.leaves}
    other_leaves = tuple(leaf for leaf in model.tree.leaves.tolist() if leaf not in covered_leaves)
    label_length = sum(len(row.label) for table in tables for row in table.rows)
    return {
        "index": tables[0].effect.column,
        "source_index": int(model.source_indices[tables[0].effect.column]),
        "name": tables[0].name,
        "tables": list(map(_describe_table, tables)),
        "neutral_scope": format_scope(model, other_leaves) if other_leaves else "",
        "is_full_width": label_length > MAX_NARROW_TABLE_LENGTH,
    }


def _describe_table(table: EffectTable) -> dict[str, Any]:
    rows = [(row, split_category_list(row.label_parts)) for row in table.rows]
    return {
        "scope": table.scope,
        "rows": rows,
        "has_continuations": any(len(chunks) > 1 for _, chunks in rows),
    }
