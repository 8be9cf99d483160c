"""The result of `get_effects`: one dict for each level or point of each effect."""

import datetime as dt
import math
from typing import Any

import numpy as np

from vartree.data.schema import Column
from vartree.errors import InputError
from vartree.inspection.importance import rank_effects_by_importance
from vartree.model.effects import EffectEntry
from vartree.model.model import Model
from vartree.render.text import effect_notes, formatting
from vartree.render.text.effect_rows import MISSING_LABEL, list_special_entries
from vartree.render.text.result_table import ResultTable, make_column_formatter


def check_has_effects(model: Model) -> None:
    if model.tree.is_linear:
        return
    if model.settings.leaves == "linear":
        raise InputError(
            "This tree has no effects, because mean leaves validated better than linear leaves. "
            "To keep linear leaves, set max_terms or link."
        )
    raise InputError(
        "A tree of means has no effects. Fit with --leaves linear (leaves='linear' in Python)."
    )


def build_effects_result(model: Model) -> ResultTable:
    check_has_effects(model)
    rows = []
    for effect in rank_effects_by_importance(model):
        column = model.features[effect.column]
        kind = "level" if column.is_categorical else "point"
        entries = [(kind, _decode_value(column, entry), entry) for entry in effect.entries]
        entries += [
            ("missing" if label == MISSING_LABEL else "unseen", None, entry)
            for label, entry in list_special_entries(model, effect)
        ]
        rows += [
            {
                "column": column.name,
                "leaves": list(effect.leaves),
                "kind": entry_kind,
                "value": value,
                "effect": entry.effect,
                "rows": entry.row_count,
                "ci_low": entry.ci_low,
                "ci_high": entry.ci_high,
            }
            for entry_kind, value, entry in entries
        ]
    number_keys = ("effect", "rows", "ci_low", "ci_high")
    formatters = {
        "column": make_column_formatter(formatting.quote_name),
        "leaves": make_column_formatter(_format_leaves),
        "value": make_column_formatter(_format_value),
        **dict.fromkeys(number_keys, make_column_formatter(_format_optional_number)),
    }
    note = effect_notes.format_combination(model)
    return ResultTable(rows, formatters, note, leading_keys=("column", "leaves", "kind", "value"))


def _decode_value(column: Column, entry: EffectEntry) -> Any:
    """Return the category or the position of `entry` in the type of the column's inputs."""
    if isinstance(entry.value, str):
        return _decode_category(column, entry.value)
    if column.time_kind:
        return np.timedelta64(_round_microseconds(entry, 1e6), "us").item()
    if column.kind != "date":
        return entry.position
    timestamp = np.datetime64(_round_microseconds(entry, 1), "us")
    if not isinstance(value := timestamp.item(), dt.datetime):  # outside the years 1 to 9999
        return timestamp
    return value.replace(tzinfo=dt.UTC) if column.timezone_kind in ("utc", "zoned") else value


def _decode_category(column: Column, category: str) -> str | float:
    if column.kind == "boolean":
        return category == "true"
    if not (column.has_numeric_categories or column.date_part in ("hour", "day")):
        return category
    return int(category) if category.removeprefix("-").isdigit() else float(category)


def _round_microseconds(point: EffectEntry, microseconds_per_unit: float) -> int:
    """The two points of a step become consecutive microseconds."""
    return math.floor(round(float(point.value or 0.0) * microseconds_per_unit, 3)) + point.is_after


def _format_leaves(leaves: list[int]) -> str:
    return formatting.format_node_list(leaves, formatting.SHORT_LIST_LENGTH)


def _format_value(value: object) -> str:
    if isinstance(value, str):
        return formatting.quote_name(value)
    if isinstance(value, float):
        return formatting.format_exact(value)
    return "" if value is None else str(value)


def _format_optional_number(value: float | None) -> str:
    return "" if value is None else formatting.format_short_number(value)
