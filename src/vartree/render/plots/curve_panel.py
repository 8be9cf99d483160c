"""The panel of a number or of many ordered levels: lines above a histogram of the rows.

× 2 │           ___,,..--''      │
× 1 │───,,--○''──────────────    │──●──
    │ ▂▃▅▇▆▅▃▂▂▁▁                │
     500  1,000  1,500  2,000   (missing)
"""

from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes

from vartree.model.effects import EffectEntry
from vartree.model.model import Model
from vartree.render.plots import curve_geometry, effect_axes
from vartree.render.plots.axes_style import GRAY, Tick, check_plottable, compute_ticks
from vartree.render.plots.canvas import Canvas
from vartree.render.plots.curve_geometry import CurveLine
from vartree.render.plots.effect_panel import (
    PANEL_WIDTH,
    X_AXIS_HEIGHT,
    EffectPanel,
    EffectSeries,
    add_chart_axes,
)
from vartree.render.plots.typography import BODY_STYLE, SMALL_STYLE, measure_text_width
from vartree.render.text import formatting
from vartree.render.text.effect_rows import format_feature_value, list_special_entries
from vartree.render.text.effect_tables import EffectTable
from vartree.render.text.wrapping import truncate_middle

# Lengths are in points.
_PLOT_HEIGHT = 150.0
_HISTOGRAM_HEIGHT = 24.0
_SPECIAL_WIDTH = 64.0
_GUTTER = 12.0
_MAX_LABEL_OVERHANG = 16.0  # of a tick label, past the right end of its axis
_HISTOGRAM_COLOR = "#c3cad4"
_MAX_LEVEL_LENGTH = 16  # in characters

# These are fractions of the feature's range.
_PADDING_FRACTION = 0.02
_INFERRED_PADDING_FRACTION = 0.1  # without a histogram, the range can end at a step
_TREND_FRACTION = 0.2
# The tails are compressed if this fraction of the rows lies in at most this fraction of the range.
_CORE_ROW_FRACTION = 0.8
_MAX_CORE_FRACTION = 0.26
# The rows at each end of the range that need not be within the effect axis.
_MAX_OUTLIER_COUNT = 10
_MAX_OUTLIER_FRACTION = 0.002


class CurvePanel(EffectPanel):
    has_lines = True

    def __init__(self, model: Model, tables: list[EffectTable]) -> None:
        super().__init__(model, tables)
        check_plottable(np.array([self.domain.low, self.domain.high]))
        self._histogram = curve_geometry.build_histogram([item.table for item in self.series])
        self._range = self._compute_range()
        self._lines = [self._trace_line(index) for index in range(len(self.series))]
        self._core = self._find_core()
        if self._core:
            self.notes.append("The axis is compressed where rows are few.")
        if self.domain.is_trend:
            self.notes.append("The shaded period is after the training rows.")
        self._special_entries: dict[str, dict[int, EffectEntry]] = defaultdict(dict)
        for index, series in enumerate(self.series):
            for label, entry in list_special_entries(model, series.table.effect):
                self._special_entries[label][index] = entry

    @property
    def chart_height(self) -> float:
        return _PLOT_HEIGHT + self._histogram_height + X_AXIS_HEIGHT

    @property
    def _histogram_height(self) -> float:
        return _HISTOGRAM_HEIGHT if self._histogram else 0.0

    def draw_chart(self, canvas: Canvas, x: float, top: float) -> None:
        limits = self._compute_effect_limits()
        ticks = effect_axes.compute_effect_ticks(
            self.model, limits, _PLOT_HEIGHT, is_horizontal=False
        )
        label_width = max(measure_text_width(label, SMALL_STYLE) for _, label in ticks)
        left = x + SMALL_STYLE.line_height + label_width + 8
        special_width = _SPECIAL_WIDTH * len(self._special_entries)
        width = x + PANEL_WIDTH - _GUTTER - special_width - left

        ax = self._add_effect_axes(canvas, left, top, width, limits)
        ax.set_label(self.name)
        name = effect_axes.format_effect_label(self.model)
        effect_axes.label_axis(canvas, ax.yaxis, ticks, name, _PLOT_HEIGHT + _HISTOGRAM_HEIGHT)
        self._set_feature_axis(canvas, ax, width)
        for series, line in zip(self.series, self._lines, strict=True):
            self._draw_line(ax, series, line, canvas.zoom)
        self._draw_reference(ax, canvas.zoom)
        if self.domain.is_trend:
            ax.axvspan(self.domain.high, ax.get_xlim()[1], color=GRAY, alpha=0.12, linewidth=0)
        if self._histogram:
            self._draw_histogram(ax, self._histogram)
            label_y = top + _PLOT_HEIGHT + _HISTOGRAM_HEIGHT - SMALL_STYLE.line_height
            canvas.draw_text(["rows"], left - 4, label_y, SMALL_STYLE, "right")
        if special_width:
            ax = self._add_effect_axes(canvas, left + width + _GUTTER, top, special_width, limits)
            effect_axes.label_axis(canvas, ax.yaxis, [(value, "") for value, _ in ticks], "", 0)
            self._draw_special_entries(canvas, ax)

    def _compute_range(self) -> tuple[float, float]:
        """Return the training range, and for a trend a little more. Its last point can be far."""
        low, high = self.domain.low, self.domain.high
        if self._histogram:
            low, high = map(float, self._histogram.edges[[0, -1]])
        elif self.column.is_categorical:
            low, high = -0.5, len(self.column.categories) - 0.5
        else:
            padding = _INFERRED_PADDING_FRACTION * (high - low or abs(low) or 1.0)
            low, high = low - padding, high + padding
        return low, high + (_TREND_FRACTION * (high - low) if self.domain.is_trend else 0.0)

    def _find_core(self) -> tuple[float, float] | None:
        """Return the range of most rows, if long tails would leave it too little of the axis."""
        is_number = self.column.kind == "number" and not self.column.time_kind
        if not self._histogram or not is_number or self.domain.is_trend:
            return None
        low, high = self._histogram.find_core(_CORE_ROW_FRACTION)
        is_narrow = high - low <= _MAX_CORE_FRACTION * (self._range[1] - self._range[0])
        # A few integers are each readable on a linear axis.
        has_wide_bins = not self.domain.is_integer or np.diff(self._histogram.edges).max() > 1
        return (low, high) if is_narrow and has_wide_bins else None

    def _trace_line(self, index: int) -> CurveLine:
        """Limit the line to its own rows. Elsewhere it could be extreme, and compress the rest."""
        table = self.series[index].table
        if self.column.is_categorical:
            return curve_geometry.trace_levels(table)
        low, high = self._range
        if self._histogram:
            low, high = self._histogram.find_range(index)
            is_continued = self.domain.is_trend and high >= self.domain.high
            low = max(low, self.domain.low)
            high = self._range[1] if is_continued else min(high, self.domain.high)
        return curve_geometry.trace_curve(self.model, table.effect, low, high)

    def _compute_effect_limits(self) -> tuple[float, float]:
        special_values = [
            np.array([[entry.effect], [entry.ci_low], [entry.ci_high]], np.float64)
            for entries in self._special_entries.values()
            for entry in entries.values()
        ]
        values = np.hstack([*(line.y for line in self._lines), *special_values])
        is_required = ~np.isnan(values[0])
        effects = values[0, is_required]
        if self._histogram and not self.column.is_categorical and not self.domain.is_trend:
            # The effect on a few outlying rows can be extreme, so a line may leave the chart there.
            tail_fraction = min(
                _MAX_OUTLIER_COUNT / self._histogram.row_count, _MAX_OUTLIER_FRACTION
            )
            low, high = self._histogram.find_core(1 - 2 * tail_fraction)
            x = np.concatenate([line.x for line in self._lines])
            is_required[: len(x)] &= (low <= x) & (x <= high)
            if (values[0, is_required] != self.model.net_effects.neutral_effect).any():
                effects = values[0, is_required]
        return effect_axes.compute_effect_limits(self.model, effects, values)

    def _add_effect_axes(
        self, canvas: Canvas, x: float, top: float, width: float, limits: tuple[float, float]
    ) -> Axes:
        """Add axes in which `limits` span `_PLOT_HEIGHT`, with space below for the histogram."""
        ax = add_chart_axes(canvas, x, top, width, _PLOT_HEIGHT + self._histogram_height)
        amounts = effect_axes.apply_link(self.model, np.array(limits))
        amounts[0] -= np.ptp(amounts) * self._histogram_height / _PLOT_HEIGHT
        low, high = effect_axes.invert_link(self.model, amounts).tolist()
        effect_axes.set_effect_scale(ax, "y", self.model, (low, high))
        neutral_effect = self.model.net_effects.neutral_effect
        ax.axhline(neutral_effect, color=GRAY, linewidth=canvas.zoom, zorder=1)
        return ax

    def _set_feature_axis(self, canvas: Canvas, ax: Axes, width: float) -> None:
        low, high = self._range
        core_low, core_high = self._core or self._range
        padding = _PADDING_FRACTION * (core_high - core_low)
        limits = low - padding, high + padding
        ax.set_xlim(limits)
        if self._core:
            ticks = effect_axes.set_compressed_scale(ax, self.column, self._core, width)
        else:
            ticks = effect_axes.thin_ticks(self._list_feature_ticks(*limits), limits, width)
        to_fraction = ax.get_xaxis_transform() + ax.transAxes.inverted()
        ticks = [
            (value, label)
            for value, label in ticks
            if measure_text_width(label, SMALL_STYLE) / 2
            <= width * (1 - to_fraction.transform((value, 0))[0]) + _MAX_LABEL_OVERHANG
        ]
        unit = self.column.parse_format.unit
        name = f"{self.name} ({formatting.quote_name(unit)})" if unit else self.name
        effect_axes.label_axis(canvas, ax.xaxis, ticks, name, width)

    def _list_feature_ticks(self, low: float, high: float) -> list[Tick]:
        if self.column.is_categorical:
            return [
                (code, truncate_middle(format_feature_value(self.column, level), _MAX_LEVEL_LENGTH))
                for code, level in enumerate(self.column.categories)
            ]
        ticks = compute_ticks(self.column, low, high, max_intervals=8)
        return [tick for tick in ticks if not self.domain.is_integer or tick[0] % 1 == 0]

    def _draw_line(self, ax: Axes, series: EffectSeries, line: CurveLine, zoom: float) -> None:
        effects, lows, highs = line.y
        ax.fill_between(line.x, lows, highs, color=series.color, alpha=0.16, linewidth=0)
        ax.plot(
            line.x,
            effects,
            color=series.color,
            linestyle=series.line_style,
            linewidth=1.6 * zoom,
            label=series.table.title,
        )

    def _draw_reference(self, ax: Axes, zoom: float) -> None:
        reference = self.domain.reference
        ax.scatter(
            self.column.category_codes[reference] if isinstance(reference, str) else reference,
            self.model.net_effects.neutral_effect,
            s=(6 * zoom) ** 2,
            facecolors="white",
            edgecolors=BODY_STYLE.color,
            linewidths=1.2 * zoom,
            zorder=3,
            clip_on=False,
        )

    def _draw_histogram(self, ax: Axes, histogram: curve_geometry.RowHistogram) -> None:
        densities = histogram.counts.sum(axis=0) / np.diff(histogram.edges)
        max_height = 0.9 * _HISTOGRAM_HEIGHT / (_PLOT_HEIGHT + _HISTOGRAM_HEIGHT)
        # A bin with any rows stays visible.
        heights = np.where(densities, (densities / densities.max()).clip(0.04), 0) * max_height
        ax.fill_between(
            histogram.edges.repeat(2)[1:-1],
            heights.repeat(2),
            transform=ax.get_xaxis_transform(),
            color=_HISTOGRAM_COLOR,
            linewidth=0,
            zorder=0.8,
        )

    def _draw_special_entries(self, canvas: Canvas, ax: Axes) -> None:
        ticks: list[Tick] = []
        for position, (label, entries) in enumerate(self._special_entries.items()):
            offsets = np.linspace(-0.4, 0.4, len(entries) + 2)[1:-1].tolist()
            for offset, (index, entry) in zip(offsets, entries.items(), strict=True):
                x, color = position + offset, self.series[index].color
                bounds = np.array([entry.ci_low, entry.ci_high], np.float64)
                ax.plot([x, x], bounds, color=color, linewidth=1.6 * canvas.zoom)
                ax.scatter(x, entry.effect, s=(4.5 * canvas.zoom) ** 2, color=color, linewidths=0)
            counts = [entry.row_count for entry in entries.values() if entry.row_count is not None]
            rows = formatting.format_count(sum(counts), "row", "rows")
            ticks.append((position, f"{label}\n{rows}" if counts else label))
        ax.set_xlim(-0.5, len(ticks) - 0.5)
        effect_axes.label_axis(canvas, ax.xaxis, ticks, "", 0)
        ax.xaxis.grid(visible=False)
