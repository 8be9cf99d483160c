"""The scales and ticks of an effect panel's two axes: that of the effect and that of the number."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from vartree.data.arrays import FloatArray
from vartree.data.schema import Column
from vartree.model.model import Model
from vartree.render.plots.axes_style import GRID_COLOR, Tick, check_plottable, compute_ticks
from vartree.render.plots.canvas import Canvas
from vartree.render.plots.typography import SMALL_STYLE, measure_text_width, shorten_text
from vartree.render.text import formatting
from vartree.render.text.effect_rows import format_effect

_PADDING_FRACTION = 0.08
_MAX_INTERVAL_FRACTION = 0.75  # how far a bound may extend the axis, relative to the effects
_MAX_EVEN_TICK_RATIO = 3.0  # a log axis with a larger range has ticks such as 0.5, 1, 2 and 5
_MAX_LOG_FACTOR = 690.0  # the exponential of a larger number overflows
_TICK_GAP = 9.0  # in points


def compute_effect_limits(
    model: Model, effects: FloatArray, bounds: FloatArray
) -> tuple[float, float]:
    """Return limits that contain `effects`, the neutral effect, and `bounds` unless far outside."""
    net = model.net_effects
    check_plottable(effects)
    amounts = np.append(apply_link(model, effects), 0.0)
    low, high = float(amounts.min()), float(amounts.max())
    span = high - low or (0.1 if net.link == "log" else 1.0)
    margin = _MAX_INTERVAL_FRACTION * span
    bounds = apply_link(model, bounds[~np.isnan(bounds)]).clip(low - margin, high + margin)
    low, high = float(bounds.min(initial=low)), float(bounds.max(initial=high))
    padding = _PADDING_FRACTION * max(high - low, span)
    limits = invert_link(model, np.array([low - padding, high + padding]))
    return float(limits[0]), float(limits[1])


def apply_link(model: Model, effects: FloatArray) -> FloatArray:
    if model.net_effects.link != "log":
        return effects
    return np.log(effects.clip(math.exp(-_MAX_LOG_FACTOR)))  # a bound can underflow to 0


def invert_link(model: Model, amounts: FloatArray) -> FloatArray:
    if model.net_effects.link != "log":
        return amounts
    return np.exp(amounts.clip(-_MAX_LOG_FACTOR, _MAX_LOG_FACTOR))


def set_effect_scale(ax: Axes, axis_name: str, model: Model, limits: tuple[float, float]) -> None:
    scale = "log" if model.net_effects.link == "log" else "linear"
    ax.set(**{f"{axis_name}scale": scale, f"{axis_name}lim": limits})


def compute_effect_ticks(
    model: Model, limits: tuple[float, float], length: float, is_horizontal: bool
) -> list[Tick]:
    """Return the ticks of an axis of `length` points, labeled like the effects in the text."""
    low, high = limits
    neutral_effect = model.net_effects.neutral_effect
    select_ticks = partial(
        _remove_overlaps,
        transform=partial(apply_link, model),
        limits=limits,
        length=length,
        is_horizontal=is_horizontal,
    )

    def make_ticks(values: list[float]) -> list[Tick]:
        return [(value, format_effect(model, value)) for value in (neutral_effect, *values)]

    if model.net_effects.link == "log" and high > _MAX_EVEN_TICK_RATIO * low:
        values = [*_list_round_values(low, high), *_list_even_values(low, high, 6)]
        ticks = select_ticks(make_ticks(values))
    else:
        for max_intervals in (6, 4, 2):  # the first for which every label fits
            values = _list_even_values(low, high, max_intervals)
            ticks = select_ticks(make_ticks(values))
            if len(ticks) >= len(values):
                break
    # A side of the neutral effect that has no tick gets one with a smaller step, if that fits.
    for outer_tick, limit in ((ticks[0], low), (ticks[-1], high)):
        if outer_tick[0] == neutral_effect:
            values = _list_even_values(min(limit, neutral_effect), max(limit, neutral_effect), 3)
            values.sort(key=lambda value: -abs(value - neutral_effect))
            ticks = select_ticks([*ticks, *make_ticks(values)])
    return ticks


def format_effect_label(model: Model) -> str:
    operation = "factor on" if model.net_effects.link == "log" else "effect on"
    return f"{operation} {formatting.quote_name(model.target_description)}"


def set_compressed_scale(
    ax: Axes, column: Column, core: tuple[float, float], length: float
) -> list[Tick]:
    """Make the x axis about linear within `core` and logarithmic outside, and return its ticks."""
    limits = ax.get_xlim()
    center, width = (core[0] + core[1]) / 2, core[1] - core[0]
    compress = partial(_compress_tails, center, width)
    ax.set_xscale("function", functions=(compress, partial(_expand_tails, center, width)))
    ax.set_xlim(limits)
    values = [0.0, *_list_round_values(width / 2, max(map(abs, limits)))]
    values += [-value for value in values]
    values += [value for bounds in (core, limits) for value, _ in compute_ticks(column, *bounds)]
    ticks = [
        (value, formatting.format_rounded(value, 12, column.style == "year")) for value in values
    ]
    return _remove_overlaps(ticks, compress, limits, length, is_horizontal=True)


def thin_ticks(ticks: list[Tick], limits: tuple[float, float], length: float) -> list[Tick]:
    """Return every n-th of the evenly spaced `ticks`, so that they fit a horizontal axis."""
    if len(ticks) < 2:
        return ticks
    spacing = length * (ticks[1][0] - ticks[0][0]) / (limits[1] - limits[0])
    widest_label = max((label for _, label in ticks), key=len)
    return ticks[
        :: math.ceil((measure_text_width(widest_label, SMALL_STYLE) + _TICK_GAP) / spacing)
    ]


def label_axis(canvas: Canvas, axis: Axis, ticks: list[Tick], name: str, length: float) -> None:
    """Set `ticks` with grid lines, and `name` shortened to the axis's `length` in points."""
    options: dict[str, Any] = canvas.make_text_options(SMALL_STYLE)
    axis.set_ticks([value for value, _ in ticks], [label for _, label in ticks], **options)
    axis.set_ticks([], minor=True)
    axis.set_tick_params(length=0, pad=4 * canvas.zoom)
    axis.grid(color=GRID_COLOR, linewidth=0.8 * canvas.zoom)
    axis.set_label_text(shorten_text(name, SMALL_STYLE, length), **options)
    axis.labelpad = 4 * canvas.zoom


def _compress_tails(center: float, width: float, values: Any) -> FloatArray:
    positions: FloatArray = np.arcsinh((np.asarray(values) - center) / width)
    return positions


def _expand_tails(center: float, width: float, positions: Any) -> FloatArray:
    values: FloatArray = center + width * np.sinh(positions)
    return values


def _list_even_values(low: float, high: float, max_intervals: int) -> list[float]:
    values = MaxNLocator(max_intervals, steps=(1, 2, 5, 10)).tick_values(low, high)
    return [float(f"{value:.12g}") for value in values if low <= value <= high]


def _list_round_values(low: float, high: float) -> list[float]:
    """Return the powers of ten around two positive numbers, then their multiples by 2 and 5."""
    exponents = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    values = [float(f"{digit}e{exponent}") for digit in (1, 2, 5) for exponent in exponents]
    return [value for value in values if value >= low]


def _remove_overlaps(
    ticks: Iterable[Tick],
    transform: Callable[[FloatArray], FloatArray],
    limits: tuple[float, float],
    length: float,
    is_horizontal: bool,
) -> list[Tick]:
    """Return the `ticks` within `limits` whose labels overlap no earlier one, sorted."""
    start, end = transform(np.array(limits))
    extents: dict[Tick, tuple[float, float]] = {}
    for value, label in ticks:
        if limits[0] <= value <= limits[1]:
            center = length * (transform(np.array([value]))[0] - start) / (end - start)
            size = measure_text_width(label, SMALL_STYLE) if is_horizontal else SMALL_STYLE.size
            low, high = center - (size + _TICK_GAP) / 2, center + (size + _TICK_GAP) / 2
            if all(high <= other[0] or other[1] <= low for other in extents.values()):
                extents[value, label] = low, high
    return sorted(extents)
