"""The segment table of a tree: one row for each leaf, with columns for each split feature."""

import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from vartree.data.schema import Column
from vartree.export.segment_intervals import build_interval_columns, describe_interval_columns
from vartree.export.unique_names import make_unique_name
from vartree.inspection.importance import compute_importances
from vartree.model.conditions import (
    CategoryCondition,
    Condition,
    RangeCondition,
    iter_path_conditions,
)
from vartree.model.model import Model
from vartree.render.text import effect_notes, formatting
from vartree.render.text.accuracy_summary import describe_accuracy
from vartree.render.text.effect_formulas import format_leaf_formulas
from vartree.render.text.fit_summary import describe_fit
from vartree.render.text.leaf_rules import format_rule_conditions
from vartree.render.text.metric_display import MetricDisplay

_MAX_TIMESTAMP = 2**62  # in microseconds; fits in int64 with a margin
_LEGEND = [
    "A row belongs to the one segment whose every filled cell it meets.",
    "A number or date must be above 'from' and at most 'to'. Ordered levels include both ends.",
    "'is' lists a segment's categories. With 'is not', it has all others, including unseen ones.",
    "'missing' says whether rows with a missing value in that column belong too, or only they do.",
]


def build_segment_table(model: Model) -> pa.Table:
    """Return each leaf's ID, conditions and statistics, with the leaves in preorder."""
    tree = model.tree
    paths = {
        leaf: {condition.column.name: condition for condition in conditions}
        for leaf, conditions in iter_path_conditions(model, tree.leaves.tolist())
    }
    leaves = list(paths)
    summary_columns = _build_summary_columns(model, leaves)
    columns: dict[str, Any] = {"leaf": leaves}
    for feature_index in dict.fromkeys(tree.column[tree.splits].tolist()):
        feature = model.features[feature_index]
        leaf_conditions = [path.get(feature.name) for path in paths.values()]
        for suffix, cells in _build_condition_columns(feature, leaf_conditions).items():
            reserved_names = columns.keys() | summary_columns.keys()
            columns[make_unique_name(f"{feature.name} {suffix}", reserved_names)] = cells
    return pa.table(columns | summary_columns)


def _build_summary_columns(model: Model, leaves: list[int]) -> dict[str, Any]:
    """Return the statistics and the rule of each of `leaves`, by column name."""
    tree = model.tree
    display = MetricDisplay(model)
    values = tree.value[leaves]
    columns: dict[str, Any] = {
        "mean" if tree.is_linear else "value": values,
        "rows": tree.row_count[leaves],
    }
    if formatting.is_weighted(tree):
        columns[display.weight_name] = tree.weight[leaves]
    columns["share"] = tree.weight[leaves] / tree.weight[0]
    if tree.is_linear:
        formulas = format_leaf_formulas(model)
        columns["RMSE"] = tree.node_error[leaves]
        columns["formula"] = [" ".join(formulas[leaf]) for leaf in leaves]
        columns["limits"] = [effect_notes.format_clip_bounds(model, leaf) for leaf in leaves]
    else:
        columns[display.dispersion_name] = tree.dispersion[leaves]
    columns |= build_interval_columns(model, leaves)
    columns["rule"] = list(format_rule_conditions(model, leaves, shortened=True).values())
    return columns


def _build_condition_columns(
    feature: Column, conditions: Sequence[Condition | None]
) -> dict[str, pa.Array]:
    """Return the three columns for `feature`, by name suffix.

    `conditions` has one element for each leaf: None if its path does not split on `feature`.
    """
    rows = [_build_condition_cells(condition) if condition else {} for condition in conditions]
    suffixes = ("is", "is not") if feature.is_nominal else ("from", "to")
    columns = {
        suffix: _to_arrow_array(feature, [row.get(suffix) for row in rows]) for suffix in suffixes
    }
    columns["missing"] = pa.array([row.get("missing") for row in rows], pa.string())
    return columns


def _build_condition_cells(condition: Condition) -> dict[str, Any]:
    """Return the non-empty cells for `condition`, by name suffix."""
    cells: dict[str, Any] = {}
    accepts_values = False
    if isinstance(condition, RangeCondition):
        bounds = {"from": condition.lower_bound, "to": condition.upper_bound}
        cells = {suffix: bound for suffix, bound in bounds.items() if math.isfinite(bound)}
        accepts_values = True
    elif isinstance(condition, CategoryCondition):
        cells = _build_category_cells(condition)
        accepts_values = bool(cells)
    if not condition.includes_missing:
        return cells | {"missing": "no"}
    return cells | {"missing": "yes" if accepts_values else "only"}


def _build_category_cells(condition: CategoryCondition) -> dict[str, str]:
    """Return no cells if `condition` accepts no category that the table can express."""
    if condition.column.ordered:
        levels = sorted(condition.categories, key=condition.column.category_codes.__getitem__)
        return {"from": levels[0], "to": levels[-1]} if levels else {}
    if condition.includes_unseen:
        excluded = sorted(condition.known_categories.difference(condition.categories))
        return {"is not": _join_categories(excluded)}
    return {"is": _join_categories(condition.categories)} if condition.categories else {}


def _join_categories(categories: Sequence[str]) -> str:
    return ", ".join(map(formatting.quote_name, categories))


def _to_arrow_array(feature: Column, values: list[Any]) -> pa.Array:
    if feature.is_categorical:
        return pa.array(values, pa.string())
    if feature.kind == "date" and all(
        value is None or abs(value) < _MAX_TIMESTAMP for value in values
    ):
        microseconds = [None if value is None else math.floor(value) for value in values]
        return pa.array(microseconds, pa.int64()).cast(pa.timestamp("us"))
    return pa.array(values, pa.float64())


def describe_model(model: Model) -> list[tuple[str, object]]:
    """Return the (key, value) rows that document the segment table."""
    tree = model.tree
    display = MetricDisplay(model)
    rows: list[tuple[str, object]] = [
        ("predicts", model.target_description),
        ("a segment predicts", "by the rate card" if tree.is_linear else display.prediction_phrase),
        ("criterion", model.settings.criterion),
        ("training rows", int(tree.row_count[0])),
        ("segments", len(tree.leaves)),
        ("terms", tree.term_count),
    ]
    importances = compute_importances(model)
    rows += [
        (f"importance of {model.columns[index].name}", round(float(importances[index]), 4))
        for index in sorted(model.required_indices, key=lambda index: -importances[index])
    ]
    for feature in (model.features[index] for index in tree.used_columns):
        if feature.ordered:
            rows.append((f"order of {feature.name}", _join_categories(feature.categories)))
        elif unit := _get_unit(feature):
            rows.append((f"{feature.name} is in", unit))
    notes = [describe_accuracy(model), *describe_fit(model, include_row_values=False)]
    legend = [*_LEGEND, *describe_interval_columns(model)]
    rows += [("note", note) for note in notes]
    rows += [("how to read", line) for line in legend]
    return rows


def _get_unit(feature: Column) -> str | None:
    if feature.time_kind:
        return "seconds"
    if feature.timezone_kind == "zoned":
        return "UTC"
    return feature.parse_format.unit
