"""The plot of effects, checked against `predict` and the extents that Matplotlib renders."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from export_cases import LINEAR_EXAMPLE_TREES
from hypothesis import given, settings
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure
from render_cases import fit_sales_tree, fit_unpruned, make_sales_table, read_svg_text
from strategies import COLUMN_GENERATORS, make_case_strategy

from vartree import InputError, RegressionTree, load
from vartree.render.plots import category_panel, effect_panel
from vartree.render.text.effect_notes import APPROXIMATION_NOTE, format_combination
from vartree.render.text.effect_tables import build_effect_tables

# The installed fonts may lack CJK characters.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Glyph .* missing")]

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures"
COLORS = list("DEFGHIJ")


def fit_linear_tree(X, y, **params):
    return RegressionTree(leaves="linear", cv=2, **params).fit(pd.DataFrame(X), y)


@cache
def fit_diamond_tree(link):
    """Return a tree and its rows. Color and carat matter more for one shape than for the other."""
    rng = np.random.default_rng(0)
    color_codes = rng.integers(0, 7, 4000)
    X = pd.DataFrame({"carat": rng.uniform(0.3, 2.5, 4000), "color": np.take(COLORS, color_codes)})
    X["shape"] = rng.choice(["oval", "round"], 4000)
    X.loc[::20, "carat"] = np.nan
    scale = np.where(X["shape"] == "round", 1.0, 0.3)
    amounts = scale * (np.sqrt(X.carat.fillna(2.0)) - 0.15 * color_codes) + rng.normal(
        0, 0.02, 4000
    )
    y = pd.Series(1000 * (np.exp(amounts) if link == "log" else 3 + amounts), name="price")
    return fit_linear_tree(X, y, link=link, max_leaf_nodes=2), X


@cache
def fit_demand_tree():
    rng = np.random.default_rng(0)
    times = pd.date_range("2022-01-01", periods=24 * 200, freq="h")
    rain = np.where(rng.random(len(times)) < 0.1, rng.exponential(3, len(times)), 0)
    amounts = np.linspace(0, 1, len(times)) + np.isin(times.hour, [8, 18]) - np.minimum(rain, 1)
    y = 100 * np.exp(amounts + rng.normal(0, 0.05, len(times)))
    return fit_linear_tree({"time": times, "rain": rain}, y, link="log", max_terms=20)


def fit_special_name_tree():
    rng = np.random.default_rng(0)
    levels = np.array(["$a$", "W" * 300, "$\\undefined{$", "(missing)"])
    codes, amounts, flags = rng.integers(0, 4, 600), rng.normal(size=600), rng.integers(0, 2, 600)
    X = {"$x^2$ " + "long name " * 20: amounts * 1e9, "$\\frac{": levels[codes], "flag": flags}
    y = 3 * amounts + 2 * codes + 4 * flags + rng.normal(size=600)
    return fit_linear_tree(X, pd.Series(y, name="cost in $ or $\\_" * 9))


def fit_forty_column_tree():
    X = np.random.default_rng(0).normal(size=(1500, 40))
    return fit_linear_tree(X, X @ np.linspace(1, 2, 40), max_terms=41)


TREE_FACTORIES = {
    "diamonds": lambda: fit_diamond_tree("log")[0],
    "demand": fit_demand_tree,
    "sales": lambda: fit_sales_tree("identity"),
    "special names": fit_special_name_tree,
    "40 columns": fit_forty_column_tree,
    "calendar in version 2": lambda: load(FIXTURE_DIRECTORY / "version2" / "linear-calendar.json"),
    **{
        name: LINEAR_EXAMPLE_TREES[name]
        for name in ("version 1", "clip bounds", "special characters", "large offsets", "no terms")
    },
}


def get_panels(figure):
    return {ax.get_label(): ax for ax in figure.axes if ax.get_label()}


def get_plot_text(figure):
    return " ".join(text.get_text() for text in figure.axes[0].texts)


def get_labeled_artist(ax, label):
    (artist,) = [child for child in ax.get_children() if child.get_label() == label]
    return artist


def get_row_labels(ax):
    return [label.get_text().replace("\n", " ") for label in ax.get_yticklabels()]


def read_level_effects(ax, title):
    """Return the x of the dot in each level's row."""
    labels = get_row_labels(ax)
    return {
        level: x
        for x, y in get_labeled_artist(ax, title).get_offsets()
        for level in labels[abs(ax.get_yticks() - y).argmin()].split(", ")
    }


def measure_effects(tree, row, name, values, reference):
    """Return how the prediction for `row` changes from `reference` to each of `values`."""
    rows = pd.DataFrame([row] * (len(values) + 1)).assign(**{name: [*values, reference]})
    *predictions, baseline = tree.predict(rows)
    combine = np.divide if tree.model_.net_effects.link == "log" else np.subtract
    return combine(predictions, baseline)


def assert_no_overlap_or_clipping(figure):
    figure.draw_without_rendering()
    canvas_ax, *panels = [ax for ax in figure.axes if ax.get_label() != "unused"]
    texts = list(canvas_ax.texts)
    for ax in panels:
        texts += [ax.xaxis.label, ax.yaxis.label, *ax.get_xticklabels(), *ax.get_yticklabels()]
    texts = [text for text in texts if text.get_text()]
    extents = [text.get_window_extent() for text in texts]
    bounds = canvas_ax.get_window_extent()
    for text, extent in zip(texts, extents, strict=True):
        assert bounds.contains(*extent.min), text
        assert bounds.contains(*extent.max), text
        assert extent.count_overlaps(extents) == 1, text


@pytest.mark.parametrize("name", TREE_FACTORIES)
def test_each_column_has_a_labeled_panel_and_nothing_overlaps(name):
    tree = TREE_FACTORIES[name]()
    figure = tree.plot_effects()
    panels = get_panels(figure)
    tables = build_effect_tables(tree.model_)
    assert list(panels) == list(dict.fromkeys(table.name for table in tables))
    assert all(ax.get_xlabel() and ax.get_yticklabels() for ax in panels.values())
    assert_no_overlap_or_clipping(figure)


@pytest.mark.parametrize("link", ["identity", "log"])
def test_lines_and_dots_equal_the_changes_in_the_prediction(link):
    tree, X = fit_diamond_tree(link)
    figure = tree.plot_effects()
    panels = get_panels(figure)
    leaves = tree.apply(X)
    assert len(set(leaves)) == 2
    assert panels["carat"].get_yscale() == ("log" if link == "log" else "linear")
    assert format_combination(tree.model_) in get_plot_text(figure)

    for table in build_effect_tables(tree.model_):
        assert table.scope in get_plot_text(figure)
        ax, reference = panels[table.name], table.domain.reference
        row = X[np.isin(leaves, table.effect.leaves)].dropna().iloc[0]
        if table.name == "carat":
            x, y = get_labeled_artist(ax, table.title).get_data()
            assert (x.min(), x.max()) == pytest.approx((0.3, 2.5), abs=0.1)
            assert y == pytest.approx(measure_effects(tree, row, "carat", x, reference), abs=1e-6)
        elif table.name == "color":
            effects = [read_level_effects(ax, table.title)[color] for color in COLORS]
            assert effects == pytest.approx(measure_effects(tree, row, "color", COLORS, reference))
            assert effects == sorted(effects, reverse=True) != sorted(effects)


def test_missing_value_has_its_effect_and_rows():
    tree = fit_sales_tree("identity")
    X, _ = make_sales_table()
    figure = tree.plot_effects()
    ax = figure.axes[figure.axes.index(get_panels(figure)["serial"]) + 1]
    assert ax.get_xticklabels()[0].get_text() == f"(missing)\n{X.serial.isna().sum()} rows"
    table = next(table for table in build_effect_tables(tree.model_) if table.name == "serial")
    row = X[np.isin(tree.apply(X), table.effect.leaves)].iloc[0]
    expected = measure_effects(tree, row, "serial", [np.nan], table.domain.reference)
    assert ax.collections[0].get_offsets()[0, 1] == pytest.approx(expected[0])


def test_category_rows_have_the_labels_and_numbers_of_the_text():
    tree = fit_special_name_tree()
    figure = tree.plot_effects()
    for table in build_effect_tables(tree.model_):
        if table.kind == "curve":
            continue
        ax = get_panels(figure)[table.name]
        assert [label[:9] for label in get_row_labels(ax)] == [row.label[:9] for row in table.rows]
        assert " ".join(row.effect_text for row in table.rows) in get_plot_text(figure)
        assert " ".join(row.row_count_text for row in table.rows) in get_plot_text(figure)
        (bars,) = [item for item in ax.collections if isinstance(item, LineCollection)]
        expected = [[row.entry.ci_low, row.entry.ci_high] for row in table.rows]
        assert [segment[:, 0].tolist() for segment in bars.get_segments()] == expected


def test_trend_and_long_tail_leave_space_for_most_rows():
    panels = get_panels(fit_demand_tree().plot_effects())
    time_ax, rain_ax = panels["time"], panels["rain"]
    assert np.datetime64(int(time_ax.get_xlim()[1]), "us") < np.datetime64("2022-10-01")
    assert time_ax.get_ylim()[1] < 5
    assert all(label.get_text().startswith("2022-") for label in time_ax.get_xticklabels())
    assert rain_ax.get_xlim()[1] > 10
    start, end = rain_ax.transData.transform([(0, 1), (1, 1)])[:, 0]
    assert end - start > 0.25 * rain_ax.get_window_extent().width


def test_hours_are_steps_that_peak_where_the_target_does():
    x, y = get_labeled_artist(
        get_panels(fit_demand_tree().plot_effects())["hour of time"], "hour of time"
    ).get_data()
    assert np.array_equal(y[::2], y[1::2])
    assert (x[::2] + 0.5)[y[::2] > 2 * y.min()].tolist() == [8, 18]


def test_lines_cover_only_the_values_that_reach_their_leaves():
    tree = load(FIXTURE_DIRECTORY / "version1" / "clipped.json")
    panels = get_panels(tree.plot_effects())
    # These effects hold only above a split on their own column.
    tables = [
        table
        for table in build_effect_tables(tree.model_)
        if table.effect.is_curve and table.effect.entries[0].is_after
    ]
    assert tables
    for table in tables:
        x, _ = get_labeled_artist(panels[table.name], table.title).get_data()
        assert x.min() > table.effect.entries[0].value


def test_ten_thousand_levels_are_counted_and_not_all_named():
    rng = np.random.default_rng(0)
    codes = np.tile(np.arange(10_000), 6)
    X = pd.DataFrame({"postcode": [f"P{code}" for code in codes]})
    y = 100 * (codes % 2) + rng.normal(size=len(codes))
    figure = fit_linear_tree(X, y).plot_effects()
    level_count = 0
    for label in get_row_labels(get_panels(figure)["postcode"]):
        names, _, remainder = label.partition(", … ")
        level_count += names.count("P") + int(remainder.removesuffix(" more").replace(",", "") or 0)
    assert 10_000 <= level_count <= 10_002  # missing and unseen values can be among the rest
    assert_no_overlap_or_clipping(figure)


def test_omitted_groups_and_leaves_are_stated(monkeypatch):
    monkeypatch.setattr(category_panel, "MAX_GROUPS", 3)
    monkeypatch.setattr(effect_panel, "MAX_SERIES", 1)
    tree, _ = fit_diamond_tree("log")
    figure = tree.plot_effects()
    ax = get_panels(figure)["color"]
    (dots,) = [item for item in ax.collections if isinstance(item, PathCollection)]
    assert len(dots.get_offsets()) == 3
    assert 1.0 in dots.get_offsets()[:, 0]  # the reference
    assert "the 3 largest of" in get_plot_text(figure)
    assert "1 effect more" in get_plot_text(figure)


def test_earlier_format_has_no_statistics_and_says_if_it_is_approximate():
    figure = load(FIXTURE_DIRECTORY / "version2" / "linear-log.json").plot_effects()
    assert APPROXIMATION_NOTE in get_plot_text(figure)
    assert "confidence" not in get_plot_text(figure)


def test_model_without_a_split_is_plotted_as_its_effects_on_the_given_axes():
    figure = Figure((12, 4), dpi=200, layout="constrained")
    FigureCanvasAgg(figure)
    left_ax, right_ax = figure.subplots(1, 2)
    left_ax.set_label("unused")
    assert load(FIXTURE_DIRECTORY / "version2" / "linear-calendar.json").plot(ax=right_ax) is figure
    assert "hour of sold" in get_panels(figure)
    assert_no_overlap_or_clipping(figure)


def test_model_without_effects_says_so():
    assert "No column has an effect" in get_plot_text(LINEAR_EXAMPLE_TREES["no terms"]().plot())


def test_tree_of_means_is_refused():
    with pytest.raises(InputError, match='leaves="linear"'):
        fit_unpruned([[1], [2]], [1, 2]).plot_effects()


def test_command_saves_the_plot_with_literal_text(vartree):
    fit_special_name_tree().save("model.json")
    vartree("plot", "model.json", "--effects", "--title", "In $ and $", "-o", "effects.svg")
    text = read_svg_text("effects.svg")
    assert "In $ and $" in text
    assert "$a$" in text
    conflict = vartree("plot", "model.json", "--effects", "--pruning", "-o", "plot.svg", status=1)
    assert "Give one" in conflict.err


@settings(max_examples=25)
@given(
    make_case_strategy(
        [kind for kind in COLUMN_GENERATORS if kind != "extreme"],
        ["real", "integer"],
        ["none", "some zero"],
        60,
    )
)
def test_effects_of_any_table_can_be_plotted(case):
    figure = case.fit(leaves="linear", max_depth=2).plot_effects()
    figure.draw_without_rendering()
    for ax in figure.axes:
        assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
