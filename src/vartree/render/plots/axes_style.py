"""The style, titles, labels and ticks that all charts share."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import Formatter, MaxNLocator

from vartree.data.arrays import Array
from vartree.data.schema import Column
from vartree.errors import InputError
from vartree.model.formulas import MICROSECONDS_PER_DAY
from vartree.render.plots.figure_output import create_figure
from vartree.render.plots.typography import (
    MUTED_STYLE,
    POINTS_PER_INCH,
    SMALL_STYLE,
    wrap_phrases,
)
from vartree.render.text import formatting
from vartree.render.text.wrapping import truncate_middle

BLUE = "#24628f"
ORANGE = "#c2500a"
GRAY = "#8791a0"
GRID_COLOR = "#e4e8ed"
MAX_PLOTTABLE_VALUE = 1e300  # larger values overflow inside Matplotlib

_FIGURE_INCHES = (7.6, 5.2)
_TITLE_CHARACTER_WIDTH = 8  # in points, on average
# These three are in characters.
_MAX_AXIS_LABEL_WIDTH = 60
_MAX_TICK_LABEL_WIDTH = 24
_MAX_UNROTATED_WIDTH = 70
_NUMBER_TICK_STEPS = (1, 2, 5, 10)
_TIME_TICK_STEPS = (1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 24 * 3600)  # in seconds
# NumPy's name for each unit, and its approximate length in microseconds. The last always applies.
_DATE_TICK_UNITS: tuple[tuple[Literal["Y", "M", "D", "h", "m", "s", "us"], float], ...] = (
    ("Y", 365 * MICROSECONDS_PER_DAY),
    ("M", 30 * MICROSECONDS_PER_DAY),
    ("D", MICROSECONDS_PER_DAY),
    ("h", MICROSECONDS_PER_DAY / 24),
    ("m", MICROSECONDS_PER_DAY / 1440),
    ("s", 1e6),
    ("us", 0),
)

type Tick = tuple[float, str]
"""A position in data coordinates, and its label."""


class TickFormatter(Formatter):
    """Formats tick values in the notation of the text output."""

    def __init__(self, as_years: bool | None = None) -> None:
        self._as_years = as_years

    def __call__(self, x: float, pos: int | None = None) -> str:
        return formatting.format_rounded(x, digits=12, is_year=bool(self._as_years))

    def format_ticks(self, values: list[float]) -> list[str]:
        if len(values) == 0:
            return []
        step = float(np.diff(values).min()) if len(values) > 1 else 0.0
        # The margin stops a step of 0.0999… from adding a decimal place.
        return formatting.format_numbers(list(values), step * 1.01, self._as_years)


def prepare_axes(ax: Axes | None) -> Axes:
    """Style `ax`, or the axes of a new figure if it is None."""
    if ax is None:
        ax = create_figure(*_FIGURE_INCHES, layout="constrained").add_subplot()
    return style_axes(ax)


def style_axes(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GRAY)
    ax.tick_params(color=GRAY, labelcolor=MUTED_STYLE.color)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", steps=_NUMBER_TICK_STEPS))
        axis.set_major_formatter(TickFormatter())
    return ax


def set_chart_title(ax: Axes, title: str, *subtitles: str) -> None:
    """Set `title`, with each of `subtitles` wrapped below it in a smaller font."""
    width = ax.get_window_extent().width * POINTS_PER_INCH / ax.figure.dpi
    lines = [
        line
        for subtitle in subtitles
        for line in wrap_phrases(subtitle.split(" "), SMALL_STYLE, width)
    ]
    ax.set_title(
        truncate_middle(title, max(int(width / _TITLE_CHARACTER_WIDTH), 20)),
        loc="left",
        weight="bold",
        pad=9 + len(lines) * SMALL_STYLE.line_height,
    )
    ax.annotate(
        "\n".join(lines),
        xy=(0, 1),
        xycoords="axes fraction",
        xytext=(0, 6),
        textcoords="offset points",
        va="bottom",
        size=SMALL_STYLE.size,
        color=SMALL_STYLE.color,
    )


def set_axis_label(axis: Axis, name: str) -> None:
    axis.set_label_text(truncate_middle(name, _MAX_AXIS_LABEL_WIDTH), color=MUTED_STYLE.color)


def set_ticks(axis: Axis, ticks: list[Tick]) -> None:
    """Set `ticks`, with rotated labels if they would overlap on a horizontal axis."""
    positions = [position for position, _ in ticks]
    labels = [truncate_middle(label, _MAX_TICK_LABEL_WIDTH) for _, label in ticks]
    text_options: dict[str, Any] = {"parse_math": False}
    total_width = sum(len(label) + 2 for label in labels)
    if isinstance(axis, XAxis) and total_width > _MAX_UNROTATED_WIDTH:
        text_options |= {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(positions, labels, **text_options)


def compute_ticks(column: Column, low: float, high: float, max_intervals: int = 6) -> list[Tick]:
    """Return round numbers, dates or times from `low` to `high`."""
    if column.kind == "date":
        return _compute_date_ticks(low, high, max_intervals)
    if column.time_kind:
        step = next(
            (step for step in _TIME_TICK_STEPS if (high - low) / step < max_intervals), None
        )
        if step:
            times = np.arange(np.ceil(low / step), high // step + 1) * step
            return [(time, formatting.format_threshold(column, time)) for time in times.tolist()]
    is_integer = column.style == "zero-one" and high - low >= 1
    values = MaxNLocator(max_intervals, steps=_NUMBER_TICK_STEPS, integer=is_integer).tick_values(
        low, high
    )
    labels = TickFormatter(as_years=column.style == "year").format_ticks(list(values))
    ticks = zip(values, labels, strict=True)
    return [(value, label) for value, label in ticks if low <= value <= high]


def _compute_date_ticks(low: float, high: float, max_ticks: int) -> list[Tick]:
    """Return ticks in the coarsest unit that fits at least twice between `low` and `high`."""
    unit = next(unit for unit, length in _DATE_TICK_UNITS if high - low >= 2 * length)
    first, last = np.array([low, high]).astype("datetime64[us]").astype(f"datetime64[{unit}]")
    step = 1 + int((last - first).astype(np.int64)) // min(max_ticks, 5)
    one_unit = np.timedelta64(1, unit)
    dates = np.arange(first + one_unit, last + one_unit, step * one_unit)
    positions = dates.astype("datetime64[us]").astype(np.float64).tolist()
    if unit in ("Y", "M", "D"):
        labels = [str(date) for date in dates]
    else:
        labels = [formatting.format_date(position) for position in positions]
    return list(zip(positions, labels, strict=True))


def check_plottable(values: Array) -> None:
    """Raise `InputError` if any of `values` exceeds `MAX_PLOTTABLE_VALUE` in magnitude."""
    if float(np.abs(values).max(initial=0)) > MAX_PLOTTABLE_VALUE:
        raise InputError(
            f"A chart cannot hold numbers beyond {MAX_PLOTTABLE_VALUE:g}. Scale them down."
        )
