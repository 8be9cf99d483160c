"""The panel of a category or a flag: a row for each group, with a dot and an interval.

                                   factor   rows
Fair, Poor    ──●──   │            × 0.86    120
Average               ○               × 1  1,654
Good                  │  ─●─       × 1.09    533
"""

from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from vartree.model.effects import EffectEntry, pool_entries
from vartree.model.model import Model
from vartree.render.plots import effect_axes
from vartree.render.plots.axes_style import GRAY, GRID_COLOR
from vartree.render.plots.canvas import Canvas
from vartree.render.plots.effect_panel import (
    PANEL_WIDTH,
    X_AXIS_HEIGHT,
    EffectPanel,
    add_chart_axes,
)
from vartree.render.plots.typography import BODY_STYLE, SMALL_STYLE, measure_text_width, wrap_text
from vartree.render.text import formatting
from vartree.render.text.effect_rows import MISSING_LABEL, UNSEEN_LABEL, format_effect
from vartree.render.text.effect_tables import EffectTable
from vartree.render.text.wrapping import truncate_middle

MAX_GROUPS = 40
MAX_NAMED_LEVELS = 30
"""A larger group names only its `formatting.SHORT_LIST_LENGTH` most common levels."""

_MAX_LEVEL_LENGTH = 40  # in characters; the other lengths are in points
_MAX_LABEL_WIDTH = 150.0
_GUTTER = 10.0
_ROW_PADDING = 6.0
_LINE_HEIGHT = SMALL_STYLE.line_height
_LABEL_STYLE = SMALL_STYLE._replace(color=BODY_STYLE.color)


class _LevelGroup(NamedTuple):
    """Levels that share a row in each of the feature's tables."""

    label_lines: list[str]
    entries: dict[int, EffectEntry]
    """By the index of each series that has these levels."""
    has_reference: bool

    @property
    def height(self) -> float:
        return max(len(self.label_lines), len(self.entries)) * _LINE_HEIGHT + _ROW_PADDING


class _Dot(NamedTuple):
    y: float
    series_index: int
    entry: EffectEntry
    is_reference: bool


class CategoryPanel(EffectPanel):
    has_lines = False

    def __init__(self, model: Model, tables: list[EffectTable]) -> None:
        super().__init__(model, tables)
        self._entries_by_label: dict[str, dict[int, EffectEntry]] = defaultdict(dict)
        row_indices_by_label = defaultdict(list)
        for series_index, series in enumerate(self.series):
            for row_index, row in enumerate(series.table.rows):
                entries = row.members if self.column.is_categorical else [row.entry]
                for label, entry in zip(row.label_parts, entries, strict=True):
                    self._entries_by_label[label][series_index] = entry
                    row_indices_by_label[label].append((series_index, row_index))
        labels_by_rows = defaultdict(list)
        for label in sorted(row_indices_by_label, key=self._get_sort_key):
            labels_by_rows[tuple(row_indices_by_label[label])].append(label)

        label_groups = list(labels_by_rows.values())
        if len(label_groups) > MAX_GROUPS:
            self.notes.append(
                f"These are the {MAX_GROUPS} largest of {len(label_groups):,} groups; "
                "the text has all."
            )
            label_groups = self._select_most_common(label_groups, MAX_GROUPS)
        self._groups = [self._make_group(labels) for labels in label_groups]

    @property
    def chart_height(self) -> float:
        return _LINE_HEIGHT + self._rows_height + X_AXIS_HEIGHT

    @property
    def _rows_height(self) -> float:
        return max(sum(group.height for group in self._groups), _LINE_HEIGHT)

    def draw_chart(self, canvas: Canvas, x: float, top: float) -> None:
        edges = np.cumsum([0.0, *(group.height for group in self._groups)])
        centers = ((edges[:-1] + edges[1:]) / 2).tolist()
        dots = [
            _Dot(
                center + (rank - (len(group.entries) - 1) / 2) * _LINE_HEIGHT,
                *item,
                group.has_reference,
            )
            for group, center in zip(self._groups, centers, strict=True)
            for rank, item in enumerate(group.entries.items())
        ]
        label_widths = [
            measure_text_width(line, _LABEL_STYLE)
            for group in self._groups
            for line in group.label_lines
        ]
        left = x + max(label_widths, default=0.0) + _GUTTER
        width = self._draw_number_columns(canvas, dots, x + PANEL_WIDTH, top) - left
        ax = add_chart_axes(canvas, left, top + _LINE_HEIGHT, width, self._rows_height)
        ax.set(label=self.name, ylim=(self._rows_height, 0))
        labels = ["\n".join(group.label_lines) for group in self._groups]
        ax.set_yticks(centers, labels, va="center", **canvas.make_text_options(_LABEL_STYLE))
        ax.yaxis.set_tick_params(length=0, pad=_GUTTER * canvas.zoom)
        center = left + width / 2
        label_width = 2 * min(center - x, x + PANEL_WIDTH - center)
        self._set_effect_axis(canvas, ax, [dot.entry for dot in dots], width, label_width)
        canvas.ax.hlines(
            top + _LINE_HEIGHT + edges[:-1],
            x,
            x + PANEL_WIDTH,
            GRID_COLOR,
            linewidth=0.8 * canvas.zoom,
        )
        self._draw_dots(ax, dots, canvas.zoom)

    def _get_sort_key(self, label: str) -> float:
        """Order the levels as their tables do: by their own order, or else by effect."""
        entries = list(self._entries_by_label[label].values())
        if self.column.ordered or self.column.date_part:
            value = entries[0].value
            return self.column.category_codes[value] if isinstance(value, str) else np.inf
        amounts = [self.model.net_effects.apply_link(entry.effect) for entry in entries]
        weights = [entry.row_count or 1 for entry in entries]
        # Offsets from the first amount keep equal effects exactly equal, and so in their order.
        return amounts[0] + fmean([amount - amounts[0] for amount in amounts], weights)

    def _select_most_common(self, label_groups: list[list[str]], count: int) -> list[list[str]]:
        """Keep the order. The reference, missing and unseen values are selected first."""

        def get_priority(index: int) -> tuple[bool, int]:
            labels = label_groups[index]
            entries = [item for label in labels for item in self._entries_by_label[label].values()]
            is_special = MISSING_LABEL in labels or UNSEEN_LABEL in labels
            row_count = sum(entry.row_count or 0 for entry in entries)
            return is_special or self.reference_label in labels, row_count

        indices = sorted(range(len(label_groups)), key=get_priority, reverse=True)[:count]
        return [label_groups[index] for index in sorted(indices)]

    def _make_group(self, labels: list[str]) -> _LevelGroup:
        names = labels
        if len(labels) > MAX_NAMED_LEVELS:
            common = self._select_most_common(
                [[label] for label in labels], formatting.SHORT_LIST_LENGTH
            )
            names = [*(label for (label,) in common), f"… {len(labels) - len(common):,} more"]
        text = ", ".join(truncate_middle(name, _MAX_LEVEL_LENGTH) for name in names)
        entries = {
            index: pool_entries([self._entries_by_label[label][index] for label in labels])
            for index in self._entries_by_label[labels[0]]
        }
        lines = wrap_text(text, _LABEL_STYLE, _MAX_LABEL_WIDTH, max_word_width=_MAX_LABEL_WIDTH)
        return _LevelGroup(lines, entries, self.reference_label in labels)

    def _draw_number_columns(
        self, canvas: Canvas, dots: list[_Dot], right: float, top: float
    ) -> float:
        """Draw each dot's effect and row count, and return the x at which those columns start."""
        counts = [dot.entry.row_count for dot in dots]
        effect_heading = "factor" if self.model.net_effects.link == "log" else "effect"
        columns = {
            "rows": ["" if count is None else f"{count:,}" for count in counts],
            effect_heading: [format_effect(self.model, dot.entry.effect) for dot in dots],
        }
        for heading, cells in columns.items():
            if not any(cells):
                continue
            canvas.draw_text([heading], right, top - 2, SMALL_STYLE, "right")
            style = _LABEL_STYLE if heading == effect_heading else SMALL_STYLE
            for dot, cell in zip(dots, cells, strict=True):
                canvas.draw_text([cell], right, top + dot.y + _LINE_HEIGHT / 2, style, "right")
            right -= max(measure_text_width(cell, style) for cell in (heading, *cells)) + _GUTTER
        return right

    def _set_effect_axis(
        self, canvas: Canvas, ax: Axes, entries: list[EffectEntry], width: float, label_width: float
    ) -> None:
        effects = np.array([entry.effect for entry in entries])
        bounds = np.array([(entry.ci_low, entry.ci_high) for entry in entries], np.float64)
        limits = effect_axes.compute_effect_limits(self.model, effects, bounds)
        effect_axes.set_effect_scale(ax, "x", self.model, limits)
        ticks = effect_axes.compute_effect_ticks(self.model, limits, width, is_horizontal=True)
        name = effect_axes.format_effect_label(self.model)
        effect_axes.label_axis(canvas, ax.xaxis, ticks, name, label_width)
        ax.axvline(self.model.net_effects.neutral_effect, color=GRAY, linewidth=canvas.zoom)

    def _draw_dots(self, ax: Axes, dots: list[_Dot], zoom: float) -> None:
        neutral_effect = self.model.net_effects.neutral_effect
        for index, series in enumerate(self.series):
            series_dots = [dot for dot in dots if dot.series_index == index]
            y = [dot.y for dot in series_dots]
            lows = np.array([dot.entry.ci_low for dot in series_dots], np.float64)
            highs = np.array([dot.entry.ci_high for dot in series_dots], np.float64)
            ax.hlines(y, lows, highs, series.color, linewidth=1.6 * zoom)
            # An arrowhead shows that an interval continues past the end of the axis.
            left, right = ax.get_xlim()
            for is_cut, limit, marker in ((lows < left, left, "<"), (highs > right, right, ">")):
                if is_cut.any():
                    ax.plot(
                        np.full(is_cut.sum(), limit),
                        np.array(y)[is_cut],
                        marker,
                        color=series.color,
                        markersize=4 * zoom,
                        clip_on=False,
                    )
            fill_colors = [
                "white" if dot.is_reference and dot.entry.effect == neutral_effect else series.color
                for dot in series_dots
            ]
            ax.scatter(
                [dot.entry.effect for dot in series_dots],
                y,
                s=(5 * zoom) ** 2,
                marker=series.marker,
                facecolors=fill_colors,
                edgecolors=series.color,
                linewidths=1.2 * zoom,
                label=series.table.title,
                zorder=3,
            )
