"""What the panels of an effects plot share: the header, the legend and the series' styles."""

import heapq
import re
from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes

from vartree.model.model import Model
from vartree.render.plots.axes_style import BLUE, GRAY, ORANGE
from vartree.render.plots.canvas import Canvas
from vartree.render.plots.typography import (
    BODY_STYLE,
    BOLD_STYLE,
    SMALL_STYLE,
    wrap_phrases,
    wrap_words,
)
from vartree.render.text import formatting
from vartree.render.text.effect_rows import format_feature_value
from vartree.render.text.effect_tables import EffectTable
from vartree.render.text.wrapping import truncate_middle

# Lengths are in points.
PANEL_WIDTH = 400.0
X_AXIS_HEIGHT = 2 * SMALL_STYLE.line_height + 8
MAX_SERIES = 12
MAX_NAME_LENGTH = 100

_MAX_SCOPE_LENGTH = 200
_LEAF_LIST_BREAK = re.compile(r" (?=\((?:leaf|leaves) \d)")
_LEGEND_INDENT = 32.0
_HEADER_PADDING = 6.0
_COLORS = (BLUE, ORANGE, "#1b8a5a", "#9a4fb0", "#b08900", "#d6457f", "#20a4c4", "#4a4a4a")
# Dashes and markers distinguish the series in grayscale, and where their lines coincide.
_LINE_STYLES = ("-", "--", "-.")
_MARKERS = "osD^vP"


class EffectSeries(NamedTuple):
    """One of a feature's effects, and its style."""

    table: EffectTable
    row_count: int
    """The training rows in its leaves."""
    color: str
    line_style: str
    marker: str


class EffectPanel(ABC):
    """The effects of one feature. `tables` has one for each set of leaves."""

    has_lines: bool
    """Whether the legend shows line styles, as well as markers."""

    def __init__(self, model: Model, tables: list[EffectTable]) -> None:
        self.model = model
        self.name, self.column, self.domain = tables[0].name, tables[0].column, tables[0].domain
        largest_tables = heapq.nlargest(MAX_SERIES, tables, key=partial(_count_rows, model))
        self.series = [
            EffectSeries(
                table,
                _count_rows(model, table),
                _COLORS[index % len(_COLORS)],
                _LINE_STYLES[index % len(_LINE_STYLES)],
                _MARKERS[index % len(_MARKERS)],
            )
            for index, table in enumerate(largest_tables)
        ]
        self.reference_label = format_feature_value(self.column, self.domain.reference)
        self.notes = [f"Reference: {truncate_middle(self.reference_label, MAX_NAME_LENGTH)}."]
        """The sentences below the title, to which a subclass may add."""
        if omitted_count := len(tables) - len(self.series):
            effects = formatting.format_count(omitted_count, "effect", "effects")
            self.notes.append(f"The text has {effects} more, in leaves with fewer rows.")
        if sum(len(table.effect.leaves) for table in tables) < len(model.tree.leaves):
            self.notes.append("It has no effect in other leaves.")

    @property
    @abstractmethod
    def chart_height(self) -> float: ...

    @abstractmethod
    def draw_chart(self, canvas: Canvas, x: float, top: float) -> None: ...

    @property
    def height(self) -> float:
        small_lines = self._wrap_notes() + [
            line for series in self.series for line in _wrap_scope(series)
        ]
        title_height = len(self._wrap_title()) * BOLD_STYLE.line_height
        header_height = title_height + len(small_lines) * SMALL_STYLE.line_height
        return header_height + _HEADER_PADDING + self.chart_height

    def draw_panel(self, canvas: Canvas, x: float, top: float) -> None:
        for lines, style in ((self._wrap_title(), BOLD_STYLE), (self._wrap_notes(), SMALL_STYLE)):
            canvas.draw_text(lines, x, top, style)
            top += len(lines) * style.line_height
        for series in self.series:
            if lines := _wrap_scope(series):
                self._draw_legend_key(canvas, series, x, top + SMALL_STYLE.line_height / 2)
                style = SMALL_STYLE._replace(color=BODY_STYLE.color)
                canvas.draw_text(lines, x + _LEGEND_INDENT, top, style)
                top += len(lines) * style.line_height
        self.draw_chart(canvas, x, top + _HEADER_PADDING)

    def _wrap_title(self) -> list[str]:
        return wrap_words(truncate_middle(self.name, MAX_NAME_LENGTH), BOLD_STYLE, PANEL_WIDTH)

    def _wrap_notes(self) -> list[str]:
        return wrap_words(" ".join(self.notes), SMALL_STYLE, PANEL_WIDTH)

    def _draw_legend_key(self, canvas: Canvas, series: EffectSeries, x: float, y: float) -> None:
        canvas.ax.plot(
            [x, x + 13, x + 26],
            [y, y, y],
            color=series.color,
            linestyle=series.line_style if self.has_lines else "-",
            linewidth=1.6 * canvas.zoom,
            marker="none" if self.has_lines else series.marker,
            markevery=[1],
            markersize=5 * canvas.zoom,
        )


def add_chart_axes(canvas: Canvas, x: float, top: float, width: float, height: float) -> Axes:
    ax = canvas.add_axes(x, top, width, height)
    ax.set_axisbelow(True)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set(color=GRAY, linewidth=0.8 * canvas.zoom)
    return ax


def _count_rows(model: Model, table: EffectTable) -> int:
    return int(model.tree.row_count[list(table.effect.leaves)].sum())


def _wrap_scope(series: EffectSeries) -> list[str]:
    if not series.table.scope:
        return []
    scope = truncate_middle(series.table.scope, _MAX_SCOPE_LENGTH)
    rows = formatting.format_count(series.row_count, "row", "rows")
    phrases = _LEAF_LIST_BREAK.split(f"{scope}: {rows}")
    return wrap_phrases(phrases, SMALL_STYLE, PANEL_WIDTH - _LEGEND_INDENT)
