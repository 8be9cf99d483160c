"""The page's data for its charts. Coordinates are normalized to the interval from 0 to 1."""

import math
from typing import Any

import numpy as np

from vartree.data.step_rounding import floor_to_step
from vartree.inspection.splits.gain_curve import GainCurve
from vartree.inspection.target_distribution import (
    BIN_COUNT,
    NodeHistograms,
    ValueRange,
    compute_node_histograms,
    compute_target_range,
)
from vartree.model.dataset_matching import TrainingData
from vartree.model.formulas import MICROSECONDS_PER_DAY
from vartree.model.model import Model
from vartree.render.plots.palette import build_color_scale, choose_text_color, interpolate_color
from vartree.render.report.axis_ticks import build_number_ticks
from vartree.render.report.node_data import quote_if_unprintable
from vartree.render.text import formatting
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.pruning_tables import build_pruning_table, get_error_keys
from vartree.tree.midpoints import MINUTE, SECOND

PALETTE_SIZE = 64
MAX_PLOTTED_SIZES = 200
_CURVE_HALF_WIDTH_PIXELS = 400


def build_distribution_data(
    model: Model, training: TrainingData | None, node_count: int
) -> dict[str, Any]:
    """Return the shared target axis, its colors, and the distribution of each node on it."""
    tree = model.tree
    target_range = compute_target_range(tree, training)
    positions = target_range.normalize_values(tree.value[:node_count])
    histograms = None
    if training is not None:
        histograms = _encode_histograms(compute_node_histograms(tree, training, target_range))
    color_scale = build_color_scale(model).scale / 2 / target_range.half_width
    colors = [interpolate_color(index / (PALETTE_SIZE - 1)) for index in range(PALETTE_SIZE)]
    return {
        "ticks": build_number_ticks(target_range),
        "positions": positions.round(4).tolist(),
        "dispersions": (tree.dispersion[:node_count] / 2 / target_range.half_width).tolist(),
        "histograms": histograms,
        "colorCenter": float(positions[0]),
        "colorScale": min(max(color_scale, 1e-9), 1e9),
        "palette": [{"background": color, "color": choose_text_color(color)} for color in colors],
    }


def build_gain_curve_data(curve: GainCurve) -> dict[str, Any] | None:
    """Return the curve's points and axes, or None if its cuts are too close to tell apart."""
    cuts = list(curve.reductions)
    first_cut, last_cut = cuts[0], cuts[-1]
    half_width = last_cut / 2 - first_cut / 2  # a difference of halves cannot overflow
    if not half_width:
        return None
    max_reduction = max(curve.fitted_reduction, *curve.reductions.values())
    points = [
        [round((cut / 2 - first_cut / 2) / half_width, 3), round(reduction / max_reduction, 3)]
        for cut, reduction in curve.reductions.items()
    ]
    fitted = None
    if curve.fitted_cut in curve.reductions:
        fitted_text = _format_cut(curve, curve.fitted_cut, half_width)
        fitted = {"index": cuts.index(curve.fitted_cut), "text": fitted_text}
    max_percent = 100 * max_reduction / curve.node_impurity
    ticks = build_number_ticks(ValueRange(0.0, max_percent), max_intervals=4)
    return {
        "points": points,
        "fitted": fitted,
        "endTexts": [_format_cut(curve, cut, half_width) for cut in (first_cut, last_cut)],
        "ticks": [(position, f"{text}%") for position, text in ticks],
    }


def build_pruning_curve_data(model: Model) -> dict[str, Any] | None:
    """Return the error at each tree size, or None without validation or for a constant target.

    About `MAX_PLOTTED_SIZES` sizes are kept at most, evenly spaced on a log scale.
    """
    if model.validation is None or not model.tree.sd[0]:
        return None
    table = build_pruning_table(model)
    size_name, size_key = ("term", "terms") if "terms" in table[0] else ("leaf", "leaves")
    min_size_ratio = table[-1][size_key] ** (1 / MAX_PLOTTED_SIZES)
    rows = table[:1]
    for row in table[1:]:
        if row["this_tree"] or row[size_key] >= rows[-1][size_key] * min_size_ratio:
            rows.append(row)

    train_key, cv_key, se_key, _ = get_error_keys(MetricDisplay(model))
    max_error = max(max(row[cv_key] + row[se_key], row[train_key]) for row in rows)
    max_error = max_error or float(model.tree.sd[0])  # a perfect fit still needs an axis
    points = [
        {
            "size": row[size_key],
            "isSelected": row["this_tree"],
            "trainError": round(row[train_key] / max_error, 4),
            "cvError": round(row[cv_key] / max_error, 4),
            "standardError": round(row[se_key] / max_error, 4),
        }
        for row in rows
    ]
    return {
        "points": points,
        "ticks": build_number_ticks(ValueRange(0.0, max_error)),
        "sizeUnit": {"singular": size_name, "plural": size_key},
    }


def _encode_histograms(histograms: NodeHistograms) -> list[str]:
    """Return a string for each node with one digit per bar, or "" if it cannot be disclosed."""
    ascii_codes = histograms.bar_heights + ord("0")
    digit_strings = ascii_codes.view(f"S{BIN_COUNT}").ravel().astype(str)
    encoded: list[str] = np.where(histograms.can_disclose, digit_strings, "").tolist()
    return encoded


def _format_cut(curve: GainCurve, cut: float, half_width: float) -> str:
    """Format the fitted cut exactly, and any other only as precisely as the chart draws it."""
    column = curve.column
    if column.ordered:
        return quote_if_unprintable(column.categories[int(cut)])
    if column.is_categorical:
        return f"{math.ceil(cut):,}"
    if cut == curve.fitted_cut:
        return formatting.format_threshold(column, cut)

    if column.kind == "date":
        date_steps = (MICROSECONDS_PER_DAY, MINUTE, SECOND)
        step = next((step for step in date_steps if step < half_width / 10), 1.0)
        rounded_cut = cut - cut % step
    elif column.round_to:
        rounded_cut = float(floor_to_step(np.array(cut), column.round_to))
    elif column.time_kind:
        step_seconds = 60 if half_width > 600 else 1
        rounded_cut = cut - cut % step_seconds
    else:
        resolution = half_width / _CURVE_HALF_WIDTH_PIXELS
        return formatting.format_numbers([cut], resolution, column.style == "year")[0]
    return formatting.format_threshold(column, rounded_cut)
