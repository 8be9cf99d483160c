"""A chart of the predictions together with the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from vartree.data.arrays import FloatArray, IntArray, subsample_rows
from vartree.data.dataset import Dataset, FeatureTable
from vartree.inspection.prediction_grid import FeatureGrid, GridPredictions, predict_on_grid
from vartree.inspection.scores import compute_dataset_error
from vartree.model.model import Model
from vartree.model.prediction import predict_rows
from vartree.render.plots import palette
from vartree.render.plots.axes_style import (
    BLUE,
    GRAY,
    ORANGE,
    TickFormatter,
    check_plottable,
    prepare_axes,
    set_axis_label,
    set_chart_title,
)
from vartree.render.plots.figure_output import get_root_figure
from vartree.render.plots.grid_axis import compute_row_positions, label_grid_axis
from vartree.render.plots.typography import BODY_STYLE, SMALL_STYLE
from vartree.render.text import formatting
from vartree.render.text.accuracy_summary import describe_accuracy
from vartree.render.text.metric_display import MetricDisplay

MAX_POINTS = 4_000
MAX_LABELED_LEAVES = 24
_MAX_CELLS_PER_AXIS = {1: 4_000, 2: 300}  # by the number of plotted features
_COLORMAP_SIZE = 1024
_MAX_THICK_LINE_REVERSALS = 100
_MAX_VECTOR_ELEMENTS = 2_000  # a larger collection is rasterized
# The size of one character of a region's label, as fractions of the axes.
_CHARACTER_WIDTH = 0.014
_CHARACTER_HEIGHT = 0.05
_LABEL_BOX = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "boxstyle": "round,pad=0.2"}


def draw_fit(
    model: Model, dataset: Dataset, feature_indices: list[int], title: str | None, ax: Axes | None
) -> Figure:
    """Draw the predictions over one or two features, or with none against the actual targets."""
    active_rows = dataset.active_rows
    predictions = predict_rows(model.tree, dataset.table)
    check_plottable(dataset.y[active_rows])
    check_plottable(predictions[active_rows])
    ax = prepare_axes(ax)
    rows = subsample_rows(active_rows, MAX_POINTS)
    target = formatting.quote_name(model.target_description)

    if feature_indices:
        table = dataset.table.take_rows(rows)
        grids = _make_grids(model, table, feature_indices)
        grid_predictions = predict_on_grid(model, table, grids)
        if len(grids) == 1:
            _draw_prediction_line(ax, grids[0], grid_predictions.predictions, dataset.y[rows])
            set_axis_label(ax.yaxis, target)
        else:
            _draw_partition(ax, model, grids, grid_predictions, dataset.y[rows])
        for axis, grid in zip((ax.xaxis, ax.yaxis), grids, strict=False):
            label_grid_axis(axis, grid)
        names = " and ".join(formatting.format_feature_name(grid.feature) for grid in grids)
        default_title = f"{target} by {names}"
    else:
        _draw_actual_against_predicted(ax, predictions[rows], dataset.y[rows])
        set_axis_label(ax.xaxis, f"predicted {target}")
        set_axis_label(ax.yaxis, f"actual {target}")
        default_title = f"Actual against predicted {target}"

    error = compute_dataset_error(model, dataset, predictions)
    subtitle = _format_subtitle(model, error, row_count=len(active_rows), point_count=len(rows))
    set_chart_title(ax, title or default_title, subtitle, describe_accuracy(model))
    return get_root_figure(ax)


def _make_grids(model: Model, table: FeatureTable, feature_indices: list[int]) -> list[FeatureGrid]:
    for index in feature_indices:
        values = table.values[index]
        check_plottable(values[np.isfinite(values)])
    max_cells = _MAX_CELLS_PER_AXIS[len(feature_indices)]
    return [FeatureGrid(model, table, index, max_cells) for index in feature_indices]


def _format_subtitle(model: Model, error: float, row_count: int, point_count: int) -> str:
    tree = model.tree
    size = formatting.format_count(len(tree.leaves), "leaf", "leaves")
    if tree.is_linear:
        terms = formatting.format_count(tree.term_count, "term", "terms")
        size = f"{size} and {terms}" if len(tree.splits) else terms
    loss_name = MetricDisplay(model).objective.loss_name
    rows = formatting.format_count(row_count, "row", "rows")
    if point_count < row_count:
        rows += f", of which {point_count:,} are drawn"
    return f"{size}; {loss_name} {formatting.format_rounded(error)} on these {rows}."


def _make_marker_options(point_count: int) -> dict[str, Any]:
    return {"s": float(np.clip(6000 / point_count, 5, 36)), "linewidths": 0.4}


def _draw_points(ax: Axes, x: FloatArray, y: FloatArray, label: str | None = None) -> None:
    """Draw a scatter plot whose markers become smaller and more transparent with their number."""
    opacity = float(np.clip(300 / len(y), 0.25, 0.8))
    ax.scatter(x, y, color=BLUE, alpha=opacity, label=label, **_make_marker_options(len(y)))


def _draw_actual_against_predicted(ax: Axes, predictions: FloatArray, y: FloatArray) -> None:
    _draw_points(ax, predictions, y)
    bounds = [min(y.min(), predictions.min()), max(y.max(), predictions.max())]
    ax.plot(bounds, bounds, "--", color=GRAY, label="actual = predicted")
    ax.legend(frameon=False, loc="upper left")


def _draw_prediction_line(
    ax: Axes, grid: FeatureGrid, predictions: FloatArray, y: FloatArray
) -> None:
    """Draw `predictions`, of shape (cell_count,), as steps over `y`, of shape (row_count,)."""
    _draw_points(ax, compute_row_positions(grid, seed=0), y, label="rows")
    line_x = grid.edges.repeat(2)[1:-1]
    line_y = predictions.repeat(2)
    # Nominal categories and missing values have no neighbors, so NaN disconnects their steps.
    break_indices = []
    if grid.feature.is_nominal:
        break_indices = list(range(2, len(line_x), 2))
    elif grid.has_missing:
        break_indices = [len(line_x) - 2]
    line_x = np.insert(line_x, break_indices, np.nan)
    line_y = np.insert(line_y, break_indices, np.nan)
    # With many cycles, such as an hourly effect over months, a thick line would cover the points.
    slope_signs = np.sign(np.diff(predictions))
    reversal_count = np.count_nonzero(np.diff(slope_signs[slope_signs != 0]))
    is_dense = grid.feature.kind == "date" and reversal_count > _MAX_THICK_LINE_REVERSALS
    ax.plot(line_x, line_y, color=ORANGE, linewidth=0.3 if is_dense else 2, label="prediction")
    ax.set_xlim(grid.edges[0], grid.edges[-1])


def _draw_partition(
    ax: Axes,
    model: Model,
    grids: list[FeatureGrid],
    grid_predictions: GridPredictions,
    targets: FloatArray,
) -> None:
    """Draw the leaves as colored regions, and `targets`, of shape (row_count,), as points."""
    x_grid, y_grid = grids
    leaves, predictions = grid_predictions
    color_options = _make_color_options(
        model, low=min(targets.min(), predictions.min()), high=max(targets.max(), predictions.max())
    )
    is_large = predictions.size > _MAX_VECTOR_ELEMENTS
    mesh = ax.pcolormesh(
        x_grid.edges, y_grid.edges, predictions, rasterized=is_large, **color_options
    )
    has_few_leaves = len(model.tree.leaves) <= MAX_LABELED_LEAVES
    line_width = 1.2 if has_few_leaves else 0.3
    _draw_leaf_borders(ax, x_grid.edges, y_grid.edges, leaves, line_width)
    ax.scatter(
        compute_row_positions(x_grid, seed=0),
        compute_row_positions(y_grid, seed=1),
        c=targets,
        edgecolors=BODY_STYLE.color,
        **color_options,
        **_make_marker_options(len(targets)),
    )
    ax.set(xlim=x_grid.edges[[0, -1]], ylim=y_grid.edges[[0, -1]])
    colorbar = ax.figure.colorbar(mesh, ax=ax, format=TickFormatter(), pad=0.02)
    set_axis_label(colorbar.ax.yaxis, formatting.quote_name(model.target_description))
    if has_few_leaves and not model.tree.is_linear:
        _label_regions(ax, model, x_grid.edges, y_grid.edges, leaves)


def _make_color_options(model: Model, low: float, high: float) -> dict[str, Any]:
    """Sample the model's color scale linearly, so that the colorbar's ticks are evenly spaced."""
    if low >= high:
        low, high = low - abs(low) - 1, high + abs(high) + 1
    color_scale = palette.build_color_scale(model)
    colors = [color_scale.get_color(value) for value in np.linspace(low, high, _COLORMAP_SIZE)]
    return {"cmap": ListedColormap(colors), "norm": Normalize(low, high)}


def _draw_leaf_borders(
    ax: Axes, x_edges: FloatArray, y_edges: FloatArray, leaves: IntArray, line_width: float
) -> None:
    """Separate adjacent cells of different leaves. `leaves` has shape (y_cells, x_cells)."""
    segments = [
        [(x_edges[column + 1], y_edges[row]), (x_edges[column + 1], y_edges[row + 1])]
        for row, column in np.argwhere(np.diff(leaves, axis=1))
    ]
    segments += [
        [(x_edges[column], y_edges[row + 1]), (x_edges[column + 1], y_edges[row + 1])]
        for row, column in np.argwhere(np.diff(leaves, axis=0))
    ]
    borders = LineCollection(segments, colors=BODY_STYLE.color, linewidths=line_width)
    borders.set(capstyle="projecting", rasterized=len(segments) > _MAX_VECTOR_ELEMENTS)
    ax.add_collection(borders)


def _label_regions(
    ax: Axes, model: Model, x_edges: FloatArray, y_edges: FloatArray, leaves: IntArray
) -> None:
    """Write each leaf's value where it fits. `leaves` has shape (y_cells, x_cells).

    The label is centered in the leaf's region, or in its largest cell if that is no rectangle.
    """
    tree = model.tree
    labels = formatting.format_numbers(tree.value, formatting.compute_target_resolution(tree))
    x_span = np.ptp(x_edges)
    y_span = np.ptp(y_edges)
    cell_areas = np.outer(np.diff(y_edges) / y_span, np.diff(x_edges) / x_span)
    for leaf in np.unique(leaves).tolist():
        rows, columns = np.nonzero(leaves == leaf)
        is_rectangle = len(rows) == (np.ptp(rows) + 1) * (np.ptp(columns) + 1)
        if not is_rectangle:
            largest = cell_areas[rows, columns].argmax()
            rows, columns = rows[[largest]], columns[[largest]]
        left, right = x_edges[[columns.min(), columns.max() + 1]]
        bottom, top = y_edges[[rows.min(), rows.max() + 1]]
        is_wide_enough = (right - left) / x_span > _CHARACTER_WIDTH * len(labels[leaf])
        if is_wide_enough and (top - bottom) / y_span > _CHARACTER_HEIGHT:
            ax.text(
                (left + right) / 2,
                (bottom + top) / 2,
                labels[leaf],
                ha="center",
                va="center",
                size=SMALL_STYLE.size,
                weight="bold",
                bbox=_LABEL_BOX,
            )
