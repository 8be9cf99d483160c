"""Tree plots, checked through the bounding boxes that Matplotlib renders."""

import numpy as np
import pandas as pd
import pytest
from export_cases import LINEAR_EXAMPLE_TREES
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch
from render_cases import (
    fit_chain_model,
    fit_fourteen_slope_model,
    fit_model,
    fit_penguin_model,
    fit_special_category_model,
    ignore_row_index_warning,
)

from vartree.render.plots.plotting import plot_tree
from vartree.render.plots.tree_diagram import TreeDiagram
from vartree.render.text.tree_text import format_tree

# The installed fonts may lack CJK characters.
pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")


def fit_long_name_model():
    categories = [f"municipality {index}" for index in range(200)] + ["W" * 500, None]
    y = pd.Series(np.arange(202.0) % 7, name="the length of a target's name " * 9)
    return fit_model({"column_" * 40: categories}, y, max_leaf_nodes=3)


def fit_weighted_date_model():
    days = pd.to_datetime(["2020-01-01", None, "2021-01-01"])
    return fit_model({"day": days}, [1, 2, 4], sample_weight=[1e6, 0.5, 2])


MODEL_FACTORIES = {
    "one leaf": lambda: fit_model({"x": [1, 2]}, [5, 5]),
    "3 leaves": lambda: fit_penguin_model(3),
    "12 leaves": lambda: fit_penguin_model(12),
    "60 leaves": lambda: fit_penguin_model(60),
    "special categories": fit_special_category_model,
    "long names": fit_long_name_model,
    "chain": fit_chain_model,
    "3 formulas": lambda: fit_fourteen_slope_model(max_leaf_nodes=3),
    "12 formulas": lambda: fit_fourteen_slope_model(max_leaf_nodes=12),
    "special characters in formulas": lambda: LINEAR_EXAMPLE_TREES["special characters"]().model_,
    "huge values": lambda: fit_model({"x": [1, 2, 3]}, [-1.7e308, 1e308, 1.7e308], max_depth=1),
    "subnormal values": lambda: fit_model({"x": [1, 2, 3]}, [0, 5e-324, 2e-323]),
    "large offset": lambda: fit_model({"x": [1, 2, 3]}, 1e15 + np.array([0, 1, 3])),
    "weighted dates": fit_weighted_date_model,
}


def get_text_lines(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def get_patches(ax, patch_type):
    return [patch for patch in ax.patches if type(patch) is patch_type]


def is_contained(inner, outer):
    return outer.contains(*inner.min) and outer.contains(*inner.max)


def assert_no_overlap_or_clipping(ax):
    """Check that each box holds exactly one text, and that no other elements intersect."""
    renderer = ax.figure.canvas.get_renderer()
    ax.apply_aspect()
    axes_extent = ax.get_window_extent()
    text_extents = [text.get_window_extent(renderer) for text in ax.texts]
    box_extents = [box.get_window_extent(renderer) for box in get_patches(ax, FancyBboxPatch)]

    for box_extent in box_extents:
        assert is_contained(box_extent, axes_extent)
        assert box_extent.count_overlaps(box_extents) == 1
        assert box_extent.count_overlaps(text_extents) == 1

    unboxed_texts = []
    for text, extent in zip(ax.texts, text_extents, strict=True):
        assert is_contained(extent, axes_extent), text
        assert extent.count_overlaps(text_extents) == 1, text
        if extent.count_overlaps(box_extents):
            assert any(is_contained(extent, box_extent) for box_extent in box_extents), text
        else:
            unboxed_texts.append((text, extent))

    for line in get_patches(ax, PathPatch):
        path = line.get_path().transformed(line.get_transform())
        half_thickness = line.get_linewidth() / 2 * ax.figure.dpi / 72
        for text, extent in unboxed_texts:
            assert not path.intersects_bbox(extent.padded(0, half_thickness), filled=False), text


@pytest.mark.slow
@ignore_row_index_warning
@pytest.mark.parametrize("name", MODEL_FACTORIES)
def test_nothing_overlaps_or_is_clipped(name):
    assert_no_overlap_or_clipping(plot_tree(MODEL_FACTORIES[name]()).axes[0])


def test_plot_is_scaled_to_the_given_axes():
    figure = Figure((12, 4), dpi=200)
    FigureCanvasAgg(figure)
    left_ax, right_ax = figure.subplots(1, 2)
    assert plot_tree(fit_penguin_model(3), ax=right_ax) is figure
    assert not left_ax.texts
    assert_no_overlap_or_clipping(right_ax)


def test_twelve_leaves_have_the_aspect_ratio_of_a_slide():
    width, height = plot_tree(fit_penguin_model(12)).get_size_inches()
    assert 1.5 < width / height < 2


def test_plot_has_every_condition_of_the_text_output():
    model = fit_model({"x": [1, 2, None, 4, 5, 6], "kind": list("abacbc")}, [1, 5, 2, 20, 30, 24])
    node_lines = [line for line in format_tree(model).splitlines() if "─" in line]
    conditions = [line.rpartition("─")[2][2:] for line in node_lines]
    plot_text = " ".join(get_text_lines(plot_tree(model)))
    assert any("missing" in condition for condition in conditions)
    for expected in [*conditions, "take its branch with the most rows"]:
        assert expected in plot_text


def test_dots_mark_the_leaf_means_on_the_axis():
    model = fit_penguin_model(12)
    tree = model.tree
    ax = plot_tree(model).axes[0]
    label_x = {text.get_text(): text.get_position()[0] for text in ax.texts}
    units_per_point = 1000 / (label_x["5,000"] - label_x["4,000"])
    dots = sorted(get_patches(ax, Circle), key=lambda dot: dot.center[1])
    values = [4000 + (dot.center[0] - label_x["4,000"]) * units_per_point for dot in dots]
    leaves = [node for node in tree.list_preorder() if not tree.child_count[node]]
    assert values == pytest.approx(tree.mean[leaves])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["many leaves", "version 1"])
def test_linear_leaves_have_their_rmse(name):
    model = LINEAR_EXAMPLE_TREES[name]().model_
    tree = model.tree
    figure = plot_tree(model)
    lines = get_text_lines(figure)
    plot_text = " ".join(lines)
    error_texts = lines[lines.index("RMSE") + 1 :][: len(tree.leaves)]
    expected_errors = sorted(tree.node_error[tree.leaves])
    assert sorted(map(float, error_texts)) == pytest.approx(expected_errors, rel=0.1)
    assert "effects differ: " in plot_text
    assert "predicts its mean" not in plot_text
    assert_no_overlap_or_clipping(figure.axes[0])


def test_each_split_lists_the_effects_that_differ_between_its_branches():
    # The root splits on `late`. Only its branch for false, node 1, is split again, on `size`.
    diagram = TreeDiagram(LINEAR_EXAMPLE_TREES["version 1"]().model_, max_leaves=3)
    captions = {
        entry.node: diagram.format_captions(entry) for entry in diagram.nodes if entry.children
    }
    names = {
        node: set(caption.removeprefix("effects differ: ").split(", "))
        for node, (_, caption) in captions.items()
    }
    assert names == {0: {"staff", "size", "opened", "town"}, 1: {"staff", "opened", "town"}}


def test_collapsed_node_has_no_rmse():
    model = LINEAR_EXAMPLE_TREES["version 1"]().model_
    diagram = TreeDiagram(model, max_leaves=2)
    is_collapsed = [entry.is_collapsed for entry in diagram.terminal_nodes]
    assert any(is_collapsed)
    assert [cell == "" for cell in diagram.format_leaf_columns()["RMSE"]] == is_collapsed
    assert_no_overlap_or_clipping(plot_tree(model, max_leaves=2).axes[0])


@pytest.mark.slow
def test_truncated_condition_has_a_note_and_keeps_its_missing_clause():
    plot_text = " ".join(get_text_lines(plot_tree(fit_long_name_model())))
    assert " more} or missing" in plot_text
    assert "… shortened" in plot_text


@pytest.mark.slow
def test_large_tree_is_collapsed_with_a_note():
    model = fit_model({"x": np.random.default_rng(0).random(3000)}, np.arange(3000.0))
    terminal_nodes = TreeDiagram(model, max_leaves=8).terminal_nodes
    assert len(terminal_nodes) == 8
    assert sum(entry.row_count for entry in terminal_nodes) == 3000
    assert sum(entry.leaf_count for entry in terminal_nodes) == 3000
    figure = plot_tree(model, max_leaves=8)
    assert "of the 3,000 leaves are collapsed" in " ".join(get_text_lines(figure))
    assert_no_overlap_or_clipping(figure.axes[0])
