"""Plots of the reduction against the threshold, with a row per node and a panel per column."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from vartree.data.arrays import FloatArray
from vartree.data.schema import Column
from vartree.errors import InputError
from vartree.inspection.splits.impurity_convention import ImpurityConvention
from vartree.inspection.splits.records import ColumnAnalysis, NodeAnalysis
from vartree.model.model import Model
from vartree.render.plots.axes_style import (
    BLUE,
    GRID_COLOR,
    MAX_PLOTTABLE_VALUE,
    ORANGE,
    TickFormatter,
    compute_ticks,
    set_axis_label,
    set_ticks,
    style_axes,
)
from vartree.render.plots.figure_output import create_figure
from vartree.render.plots.typography import SMALL_STYLE
from vartree.render.steps.branch_names import format_node_path, format_split_name
from vartree.render.steps.equations import EquationFormatter
from vartree.render.text import formatting
from vartree.render.text.wrapping import truncate_middle

MAX_PLOTTED_NODES = 7
MAX_PLOTTED_COLUMNS = 4
_PANEL_WIDTH = 3.3  # inches
_PANEL_HEIGHT = 3.2  # inches
_MAX_PANEL_TEXT_LENGTH = 34
_MAX_MARKED_POINTS = 40


def draw_gain_curves(
    model: Model,
    analyses: Sequence[NodeAnalysis],
    convention: ImpurityConvention | None,
    title: str | None,
) -> Figure:
    """Plot the analyzed splits, or if there are none, the leaves that have a ranking."""
    searched_nodes = [analysis for analysis in analyses if analysis.ranking]
    split_nodes = [analysis for analysis in searched_nodes if not analysis.is_leaf]
    eligible_nodes = split_nodes or searched_nodes
    if not eligible_nodes:
        raise InputError(
            "There are no splits to compare here: the node stopped before any search, or the "
            "tree has linear leaves. Choose a node of a tree of means that splits."
        )
    plotted_nodes = sorted(eligible_nodes, key=lambda analysis: analysis.node)[:MAX_PLOTTED_NODES]
    formatters = [
        EquationFormatter.from_analysis(analysis, model.settings, convention)
        for analysis in plotted_nodes
    ]

    row_count = len(plotted_nodes)
    panel_count = min(max(len(analysis.ranking) for analysis in plotted_nodes), MAX_PLOTTED_COLUMNS)
    width = max(_PANEL_WIDTH * panel_count, 6.4)
    figure = create_figure(width, _PANEL_HEIGHT * row_count + 0.7, layout="constrained")
    max_title_length = int(figure.get_figwidth() * 9)
    if not title:
        target_name = formatting.quote_name(model.target_description)
        title = f"Reduction in the {formatters[0].impurity_name} of {target_name}"
        if row_count < len(eligible_nodes):
            title += f", at the first {row_count} of {len(eligible_nodes):,} splits"
    title = truncate_middle(title, max_title_length)
    figure.suptitle(title, x=0.01, ha="left", weight="bold", size=13)

    subfigures = figure.subfigures(row_count, squeeze=False)[:, 0]
    for subfigure, analysis, formatter in zip(subfigures, plotted_nodes, formatters, strict=True):
        impurity = (
            f"{formatter.impurity_name} {formatter.format_group_impurity(analysis.statistics)}"
        )
        subtitle = f"Node {analysis.node}: {format_node_path(analysis)}; {impurity}"
        subtitle = truncate_middle(subtitle, max_title_length + 15)
        subfigure.suptitle(subtitle, x=0.01, ha="left", size=11)
        _draw_node(subfigure, analysis, formatter, panel_count)
    return figure


def _draw_node(
    subfigure: SubFigure, analysis: NodeAnalysis, formatter: EquationFormatter, panel_count: int
) -> None:
    panels = subfigure.subplots(1, panel_count, sharey=True, squeeze=False)[0]
    for ax, column in zip(panels, analysis.ranking, strict=False):
        _draw_column(
            style_axes(ax), column, formatter, is_winner=column.name == analysis.best_column_name
        )
    for ax in panels[len(analysis.ranking) :]:
        ax.set_visible(False)

    first_panel = panels[0]
    low, high = first_panel.get_ylim()
    first_panel.set_ylim(min(low, 0), high * 1.05)
    first_panel.yaxis.set_major_formatter(TickFormatter(as_years=False))
    unit = "" if analysis.target_scale == 1 else f", in units of {analysis.target_scale:g}"
    set_axis_label(first_panel.yaxis, f"reduction{unit}")


def _draw_column(
    ax: Axes, analysis: ColumnAnalysis, formatter: EquationFormatter, is_winner: bool
) -> None:
    """Draw the column's curve, or a single bar if it has no curve."""
    column = analysis.column
    column_name = formatting.format_feature_name(column)
    color = ORANGE if is_winner else BLUE
    ax.grid(axis="y", color=GRID_COLOR)
    ax.set_axisbelow(True)
    title = _format_panel_title(analysis, formatter, is_winner)
    ax.set_title(title, size=SMALL_STYLE.size, color=color)

    curve = analysis.candidates.curve if analysis.candidates else ()
    points = [(x, reduction) for x, reduction in curve if abs(x) < MAX_PLOTTABLE_VALUE]
    if not points or (len(points) == 1 and column.is_categorical):
        ax.bar([0], [analysis.best.reduction], 0.4, color=color)
        ax.set(xticks=[], xlim=(-1, 1))
        set_axis_label(ax.xaxis, truncate_middle(column_name, _MAX_PANEL_TEXT_LENGTH))
        return

    cuts, reductions = np.array(points).T
    marker = "o" if len(cuts) <= _MAX_MARKED_POINTS else ""
    ax.plot(cuts, reductions, color=color, marker=marker, ms=4)
    ax.plot(cuts[reductions.argmax()], reductions.max(), "o", color=color, ms=10, mfc="none")
    set_ticks(ax.xaxis, _select_cut_ticks(ax, column, cuts))
    short_name = truncate_middle(column_name, 18)
    if column.is_nominal:
        set_axis_label(ax.xaxis, f"categories of {short_name} on the left")
    else:
        set_axis_label(ax.xaxis, f"threshold on {short_name}")


def _format_panel_title(
    analysis: ColumnAnalysis, formatter: EquationFormatter, is_winner: bool
) -> str:
    split_name = format_split_name(analysis.best)
    if analysis.column.is_nominal and len(split_name) > _MAX_PANEL_TEXT_LENGTH:
        split_name = formatting.format_feature_name(analysis.column)
    split_name = truncate_middle(split_name, _MAX_PANEL_TEXT_LENGTH)
    title = f"{split_name}\n{formatter.format_impurity(analysis.best.reduction)}"
    return f"{title}, the winner" if is_winner else title


def _select_cut_ticks(ax: Axes, column: Column, cuts: FloatArray) -> list[tuple[float, str]]:
    """Return the position and text of each tick on the x axis."""
    if column.is_categorical:
        max_ticks = 4 if column.ordered else 8
        ticks = []
        for cut in cuts[:: 1 + len(cuts) // max_ticks].tolist():
            text = f"≤ {column.categories[int(cut)]}" if column.ordered else f"{cut:,.0f}"
            ticks.append((cut, truncate_middle(text, 10)))
        return ticks
    if len(cuts) <= 4 and column.kind == "number" and not column.time_kind:
        is_year = column.style == "year"
        return [(cut, formatting.format_rounded(cut, 6, is_year)) for cut in cuts.tolist()]
    low, high = ax.get_xlim()
    return compute_ticks(column, low, high, 3 if column.kind == "date" else 4)
