"""A chart of the training and cross-validated error against the tree's size."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from vartree.model.model import Model
from vartree.render.plots.axes_style import (
    BLUE,
    GRAY,
    GRID_COLOR,
    ORANGE,
    Tick,
    TickFormatter,
    prepare_axes,
    set_axis_label,
    set_chart_title,
    set_ticks,
)
from vartree.render.plots.figure_output import get_root_figure
from vartree.render.text import formatting
from vartree.render.text.accuracy_summary import describe_accuracy
from vartree.render.text.metric_display import MetricDisplay
from vartree.render.text.pruning_tables import build_pruning_table, get_error_keys

_MAX_MARKERS = 60


def draw_pruning(model: Model, title: str | None, ax: Axes | None) -> Figure:
    table = build_pruning_table(model)
    display = MetricDisplay(model)
    keys = get_error_keys(display)
    singular, plural = ("term", "terms") if "terms" in table[0] else ("leaf", "leaves")
    sizes = np.array([row[plural] for row in table])
    train_errors = np.array([row[keys.train_error] for row in table])
    cv_errors = np.array([row[keys.cv_error] for row in table])
    standard_errors = np.array([row[keys.cv_standard_error] for row in table])
    current_index = [row["this_tree"] for row in table].index(True)

    ax = prepare_axes(ax)
    band = (cv_errors - standard_errors, cv_errors + standard_errors)
    ax.fill_between(sizes, *band, color=BLUE, alpha=0.14, linewidth=0)
    marker = "o" if len(sizes) <= _MAX_MARKERS else ""
    cv_label = "held-out rows, ± one standard error"
    ax.plot(sizes, cv_errors, color=BLUE, marker=marker, markersize=3, label=cv_label)
    ax.plot(sizes, train_errors, "--", color=GRAY, label="training rows")
    current_point = (sizes[current_index], cv_errors[current_index])
    current_label = f"this tree: {formatting.format_count(sizes[current_index], singular, plural)}"
    ax.plot(*current_point, "o", color=ORANGE, markersize=8, label=current_label)

    ax.set_xscale("log")
    set_ticks(ax.xaxis, _compute_size_ticks(sizes[-1]))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(TickFormatter(as_years=False))
    ax.set_ylim(bottom=0)
    ax.grid(axis="y", color=GRID_COLOR)
    ax.legend(frameon=False)
    set_axis_label(ax.xaxis, f"{plural} (log scale)")
    set_axis_label(ax.yaxis, display.objective.loss_name)
    default_title = f"Error in {formatting.quote_name(model.target_description)} against tree size"
    set_chart_title(ax, title or default_title, describe_accuracy(model), table.note)
    return get_root_figure(ax)


def _compute_size_ticks(max_size: int) -> list[Tick]:
    factors = (1, 2, 5) if max_size < 1000 else (1,)
    sizes = (factor * 10**exponent for exponent in range(10) for factor in factors)
    return [(size, f"{size:,}") for size in sizes if size <= max(max_size, 2)]
