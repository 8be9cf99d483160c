"""The page's data for the chart of one feature's effects.

Coordinates are normalized so that an axis runs from 0 to 1. Effects are drawn on the scale of the
link, on which the segments of a curve are straight.
"""

import math
import sys
from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np

from vartree.inspection.target_distribution import ValueRange
from vartree.model.effects import Effect, EffectEntry, NetEffects
from vartree.render.report.axis_ticks import (
    build_amount_ticks,
    build_factor_ticks,
    build_feature_ticks,
)
from vartree.render.text.effect_rows import format_feature_value
from vartree.render.text.effect_tables import EffectTable

MAX_AXIS_LEVELS = 60
"""The most integers, or levels of an ordered column, that are drawn one by one."""
MAX_CHART_GROUPS = 30
MAX_LABEL_CATEGORIES = 8
TREND_MARGIN = 0.15  # of the training range; a trend's last point lies far beyond it
AXIS_PADDING = 0.05
MAX_INTERVAL_MARGIN = 0.5  # of the effects' range; a wider interval runs off the chart
UNLISTED_CATEGORY = -1  # matches form.js

Estimate = tuple[float, float, float, float]
"""A position, and the effect and the ends of its interval there, on the scale of the link."""


def build_effect_chart(
    net: NetEffects, tables: list[EffectTable], category_indices: dict[str, int]
) -> dict[str, Any]:
    """Return the chart of one feature, with a series for each of its `tables`."""
    column = tables[0].column
    has_order = column.ordered or column.date_part or column.has_numeric_categories
    if not column.is_categorical:
        chart = _build_number_chart(net, tables)
    elif has_order and 2 < len(column.categories) <= MAX_AXIS_LEVELS:
        chart = _build_level_chart(net, tables, category_indices)
    else:
        chart = _build_group_chart(net, tables, category_indices)
    return chart | {"valueTitle": tables[0].name}


def _build_number_chart(net: NetEffects, tables: list[EffectTable]) -> dict[str, Any]:
    domain = tables[0].domain
    value_range = _compute_value_range(tables)
    # Between a few integers, a curve can have peaks that no row reaches.
    is_discrete = domain.is_integer and domain.high - domain.low < MAX_AXIS_LEVELS
    curves = [_trace_curve(net, table.effect, value_range, is_discrete) for table in tables]

    histograms = [table.effect.histogram for table in tables if table.effect.histogram]
    row_counts = [sum(counts) for counts in zip(*histograms, strict=True)]
    extent = np.array([domain.low, domain.high])
    if is_discrete and 0 < (width := int(domain.high - domain.low)) < len(row_counts):
        # No bin has two integers, so each integer gets a bar of its own.
        bin_integers = np.ceil(np.arange(len(row_counts)) * width / len(row_counts))
        bin_integers[-1] = width
        row_counts = np.bincount(bin_integers.astype(int), row_counts).tolist()
        extent += (-0.5, 0.5)
    bars_extent = value_range.normalize_values(extent).tolist()
    return _build_curve_chart(net, curves, has_markers=is_discrete) | {
        "valueRange": value_range,
        "valueTicks": build_feature_ticks(value_range, tables[0].column, domain.is_integer),
        "bars": _normalize_counts(row_counts),
        "barsExtent": bars_extent,
        "trendStart": bars_extent[1] if domain.is_trend else None,
    }


def _compute_value_range(tables: list[EffectTable]) -> ValueRange:
    """Return a range that has the training values, every step, and the start of a trend."""
    domain = tables[0].domain
    steps = [point.position for table in tables for point in table.effect.entries if point.is_after]
    low, high = min([domain.low, *steps]), max([domain.high, *steps])
    if domain.is_trend:
        high += TREND_MARGIN * (high - low)
    low, high = _pad_range(ValueRange(low, high), AXIS_PADDING / 2)
    if domain.is_integer:  # leaves room for the bars of the first and last integer
        low, high = min(low, domain.low - 0.5), max(high, domain.high + 0.5)
    return ValueRange(low, high)


def _trace_curve(
    net: NetEffects, effect: Effect, value_range: ValueRange, is_discrete: bool
) -> list[Estimate]:
    """Return the part of the curve within `value_range`: its points, or with `is_discrete` the
    integers. It ends with its points, since a split can keep other values from its leaves."""
    points = effect.entries
    if not points:
        return []
    positions, *effects = np.array([_make_estimate(net, p.position, p) for p in points]).T
    low, high = np.clip(positions[[0, -1]], *value_range)
    # A step at an end of the curve needs a level part on its outer side.
    if len(points) > 1 and points[1].is_after:
        low = value_range.low
    if points[-1].is_after:
        high = value_range.high
    if is_discrete:
        values = np.arange(np.ceil(low), np.floor(high) + 1)
    else:
        values = np.unique([low, high, *positions.clip(low, high)])
    columns = [np.interp(values, positions, column) for column in effects]
    return list(
        map(tuple, np.column_stack([value_range.normalize_values(values), *columns]).tolist())
    )


def _build_level_chart(
    net: NetEffects, tables: list[EffectTable], category_indices: dict[str, int]
) -> dict[str, Any]:
    column = tables[0].column
    levels = list(category_indices)  # these are in their natural order
    positions = {level: (index + 0.5) / len(levels) for index, level in enumerate(levels)}
    row_counts = dict.fromkeys(levels, 0)
    curves = []
    for table in tables:
        entries = {str(entry.value): entry for entry in table.effect.entries}
        curves.append(
            sorted(_make_estimate(net, positions[level], entry) for level, entry in entries.items())
        )
        for level, entry in entries.items():
            row_counts[level] += entry.row_count or 0
    return _build_curve_chart(net, curves, has_markers=True) | {
        "slots": [{"categories": [category_indices[level]]} for level in levels],
        "valueTicks": [(positions[level], format_feature_value(column, level)) for level in levels],
        "bars": _normalize_counts(list(row_counts.values())),
        "barsExtent": [0, 1],
    }


def _build_curve_chart(
    net: NetEffects, curves: list[list[Estimate]], has_markers: bool
) -> dict[str, Any]:
    effect_range = _compute_effect_range([estimate for curve in curves for estimate in curve])
    series = [_serialize_series(curve, effect_range) for curve in curves]
    chart = {"kind": "curve", "series": series, "hasMarkers": has_markers}
    return chart | _describe_effect_axis(net, effect_range)


def _build_group_chart(
    net: NetEffects, tables: list[EffectTable], category_indices: dict[str, int]
) -> dict[str, Any]:
    """A group has the categories that share a row in every one of `tables`."""
    table_rows: dict[str, dict[int, int]] = defaultdict(dict)  # by label, then by table index
    row_counts: dict[str, int] = defaultdict(int)
    form_values: dict[str, int | None] = {}
    for table_index, table in enumerate(tables):
        for row_index, row in enumerate(table.rows):
            for label, entry in zip(row.label_parts, row.members, strict=True):
                table_rows[label][table_index] = row_index
                row_counts[label] += entry.row_count or 0
                if isinstance(entry.value, str):
                    form_values[label] = category_indices[entry.value]
                else:
                    is_missing = entry is table.effect.missing
                    form_values[label] = None if is_missing else UNLISTED_CATEGORY

    groups: dict[tuple[tuple[int, int], ...], list[str]] = defaultdict(list)
    for label, row_indices in table_rows.items():
        groups[tuple(row_indices.items())].append(label)
    group_sizes = {key: sum(row_counts[label] for label in groups[key]) for key in groups}
    largest_keys = set(sorted(groups, key=lambda key: -group_sizes[key])[:MAX_CHART_GROUPS])
    keys = [key for key in groups if key in largest_keys]
    if not tables[0].column.ordered:
        keys.sort(key=lambda key: fmean(tables[table].rows[row].entry.effect for table, row in key))

    estimates: list[list[Estimate]] = [[] for _ in tables]
    for slot_index, key in enumerate(keys):
        for table_index, row_index in key:
            entry = tables[table_index].rows[row_index].entry
            estimates[table_index].append(_make_estimate(net, slot_index, entry))
    effect_range = _compute_effect_range([estimate for series in estimates for estimate in series])
    return _describe_effect_axis(net, effect_range) | {
        "kind": "groups",
        "slots": [
            {
                "labels": groups[key][:MAX_LABEL_CATEGORIES],
                "categories": [form_values[label] for label in groups[key]],
            }
            for key in keys
        ],
        "omittedGroupCount": len(groups) - len(keys),
        "series": [_serialize_series(series, effect_range) for series in estimates],
        "bars": _normalize_counts([group_sizes[key] for key in keys]),
    }


def _serialize_series(estimates: list[Estimate], effect_range: ValueRange) -> list[list[float]]:
    return [
        [round(position, 4), *effect_range.normalize_values(np.array(effects)).round(4).tolist()]
        for position, *effects in estimates
    ]


def _make_estimate(net: NetEffects, position: float, entry: EffectEntry) -> Estimate:
    """An entry without an interval gets one of zero width."""
    low = entry.effect if entry.ci_low is None else entry.ci_low
    high = entry.effect if entry.ci_high is None else entry.ci_high
    if net.link == "log":
        low = max(low, sys.float_info.min)  # a wide interval's factor can underflow to 0
    return position, net.apply_link(entry.effect), net.apply_link(low), net.apply_link(high)


def _compute_effect_range(estimates: list[Estimate]) -> ValueRange:
    """Return a range that has the neutral effect, all effects, and their intervals if narrow."""
    _, effects, lows, highs = zip((0.0, 0.0, 0.0, 0.0), *estimates, strict=True)
    limits = _pad_range(ValueRange(min(effects), max(effects)), MAX_INTERVAL_MARGIN)
    low, high = max(min(*lows, *effects), limits.low), min(max(*highs, *effects), limits.high)
    return _pad_range(ValueRange(low, high), AXIS_PADDING)


def _pad_range(axis_range: ValueRange, fraction: float) -> ValueRange:
    """Extend each end by `fraction` of the width. The result has a finite, positive width."""
    low, high = axis_range
    margin = 2 * fraction * (axis_range.half_width or abs(low) or 1.0)
    margin = max(margin, 16 * math.ulp(low), sys.float_info.min)
    return ValueRange(
        max(low - margin, -sys.float_info.max), min(high + margin, sys.float_info.max)
    )


def _describe_effect_axis(net: NetEffects, effect_range: ValueRange) -> dict[str, Any]:
    build_ticks = build_factor_ticks if net.link == "log" else build_amount_ticks
    return {"effectRange": effect_range, "effectTicks": build_ticks(effect_range)}


def _normalize_counts(row_counts: list[int]) -> list[float]:
    """Return each count as a fraction of the largest, or [] if the model has no counts."""
    max_count = max(row_counts, default=0)
    return [float(f"{count / max_count:.2g}") for count in row_counts] if max_count else []
