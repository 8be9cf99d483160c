"""The effects of a tree with linear leaves: a heading, then a panel for each feature."""

import math
from itertools import groupby

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vartree.model.model import Model
from vartree.render.plots.canvas import MARGIN, Canvas
from vartree.render.plots.category_panel import CategoryPanel
from vartree.render.plots.curve_panel import CurvePanel
from vartree.render.plots.effect_panel import MAX_NAME_LENGTH, PANEL_WIDTH, EffectPanel
from vartree.render.plots.figure_output import get_root_figure
from vartree.render.plots.typography import (
    BOLD_STYLE,
    MUTED_STYLE,
    SMALL_STYLE,
    TITLE_STYLE,
    TextStyle,
    wrap_words,
)
from vartree.render.text import effect_notes, formatting
from vartree.render.text.accuracy_summary import describe_accuracy
from vartree.render.text.effect_tables import EffectTable, build_effect_tables
from vartree.render.text.wrapping import truncate_middle

MAX_ORDERED_ROWS = 12
"""An ordered category with more levels, such as the hour, is drawn as steps and not as rows."""

_MAX_GRID_COLUMNS = 4
_MAX_CLIP_NOTES = 3
# Lengths are in points.
_MIN_TEXT_WIDTH = 480.0
_PANEL_SPACING = 30.0
_PARAGRAPH_SPACING = 3.0


def draw_effects(model: Model, title: str | None, ax: Axes | None) -> Figure:
    """Draw the effects scaled to fit `ax`, or if that is None on a new figure."""
    tables = build_effect_tables(model)
    panels = [
        _make_panel(model, list(feature_tables))
        for _, feature_tables in groupby(tables, key=lambda table: table.effect.column)
    ]
    column_count = min(max(math.ceil(math.sqrt(len(panels))), 1), _MAX_GRID_COLUMNS)
    width = max(column_count * (PANEL_WIDTH + _PANEL_SPACING) - _PANEL_SPACING, _MIN_TEXT_WIDTH)

    bottom = MARGIN
    paragraphs = []
    for text, style in _list_heading_paragraphs(model, tables, title):
        lines = wrap_words(text, style, width)
        paragraphs.append((lines, bottom, style))
        bottom += len(lines) * style.line_height + _PARAGRAPH_SPACING

    # Each panel goes below the shortest column, so their tops are in order of importance.
    column_bottoms = [bottom] * column_count
    corners = []
    for panel in panels:
        index = column_bottoms.index(min(column_bottoms))
        top = column_bottoms[index] + _PANEL_SPACING * 2 / 3
        corners.append((MARGIN + index * (PANEL_WIDTH + _PANEL_SPACING), top))
        column_bottoms[index] = top + panel.height

    canvas = Canvas(width + 2 * MARGIN, max(column_bottoms) + MARGIN, ax)
    for lines, top, style in paragraphs:
        canvas.draw_text(lines, MARGIN, top, style)
    for panel, corner in zip(panels, corners, strict=True):
        panel.draw_panel(canvas, *corner)
    return get_root_figure(canvas.ax)


def _make_panel(model: Model, tables: list[EffectTable]) -> EffectPanel:
    column = tables[0].column
    has_many_ordered_levels = column.ordered and len(column.categories) > MAX_ORDERED_ROWS
    is_flag = column.style == "zero-one" and all(table.kind == "bands" for table in tables)
    if is_flag or (column.is_categorical and not has_many_ordered_levels):
        return CategoryPanel(model, tables)
    return CurvePanel(model, tables)


def _list_heading_paragraphs(
    model: Model, tables: list[EffectTable], title: str | None
) -> list[tuple[str, TextStyle]]:
    default_title = f"Effects on {formatting.quote_name(model.target_description)}"
    rows = formatting.format_count(int(model.tree.row_count[0]), "row", "rows")
    return [
        (truncate_middle(title or default_title, MAX_NAME_LENGTH), TITLE_STYLE),
        (truncate_middle(effect_notes.format_combination(model), 3 * MAX_NAME_LENGTH), BOLD_STYLE),
        (f"Fitted on {rows}. {describe_accuracy(model)}", MUTED_STYLE),
        (" ".join(_list_notes(model, tables)), SMALL_STYLE),
    ]


def _list_notes(model: Model, tables: list[EffectTable]) -> list[str]:
    if not tables:
        return ["No column has an effect, so every row has the same prediction."]
    notes = [
        effect_notes.format_base_note(model),
        "An open marker shows each reference.",
        "The most important columns come first, and each has its own scale.",
    ]
    if any(entry.ci_low is not None for table in tables for entry in table.effect.entries):
        notes.append("Bands and bars around an effect are approximate 95% confidence intervals.")
    if effect_notes.has_approximate_curves(model):
        notes.append(effect_notes.APPROXIMATION_NOTE)
    clip_notes = effect_notes.format_clip_notes(model)
    if len(clip_notes) > _MAX_CLIP_NOTES:
        clip_notes = ["The result is clipped to a range for each leaf, which the text lists."]
    notes += clip_notes
    if any(f" {formatting.UNSEEN_MARK}" in table.scope for table in tables):
        notes.append(f"{formatting.UNSEEN_NOTE}.")
    return notes
