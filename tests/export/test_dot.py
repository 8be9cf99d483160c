"""The DOT export, parsed by Graphviz if it is installed."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from export_cases import get_linear_example

from vartree import RegressionTree
from vartree.export.dot import to_dot
from vartree.render.text import formatting
from vartree.render.text.effect_formulas import format_node_formulas

pytestmark = pytest.mark.slow
requires_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def fit_model(X, y, weights=None, **params):
    return RegressionTree(prune=None, **params).fit(pd.DataFrame(X), y, weights).model_


def run_graphviz(model):
    source = to_dot(model).encode()
    process = subprocess.run(["dot", "-Tjson"], input=source, capture_output=True, check=True)
    return json.loads(process.stdout)


def get_label_text(element):
    return " ".join(operation["text"] for operation in element["_ldraw_"] if operation["op"] == "T")


@requires_graphviz
def test_labels_show_statistics_conditions_and_missing_values():
    graph = run_graphviz(fit_model({"x": [1, 2, 3, None]}, [0, 0, 10, 10]))
    assert [get_label_text(node) for node in graph["objects"]] == [
        "mean 5.00, SD 5.00 node 0: 4 rows",
        "mean 0.00, SD 0.00 node 1: 2 rows",
        "mean 10.00, SD 0.00 node 2: 2 rows",
    ]
    edges = [(edge["tail"], edge["head"], get_label_text(edge)) for edge in graph["edges"]]
    assert edges == [(0, 1, "x ≤ 2.5"), (0, 2, "x > 2.5 or missing")]
    assert get_label_text(graph).startswith("Tree for y: 2 leaves Missing values")


@requires_graphviz
def test_special_characters_in_categories_are_escaped():
    categories = ["$x$", "a\\b", "\\N", "end\\", "R&D <2y", "&lt;", '"];}', "<b>", "é東京", "a\nb"]
    model = fit_model({"k": categories}, np.arange(10.0), categorical_split="multiway")
    labels = {get_label_text(edge) for edge in run_graphviz(model)["edges"]}
    assert labels == {f"k = {formatting.quote_name(category)}" for category in categories}


@requires_graphviz
def test_a_category_set_beyond_the_string_length_limit_is_complete():
    categories = [f"municipality_{number:04}" for number in range(2000)]
    graph = run_graphviz(fit_model({"k": categories}, np.arange(2000) % 2))
    assert " ".join(map(get_label_text, graph["edges"])).count("municipality_") == 2000


@requires_graphviz
def test_a_weighted_leaf_shows_its_weight():
    (node,) = run_graphviz(fit_model({"x": [1, 2]}, [5, 5], [1, 2.5]))["objects"]
    assert get_label_text(node) == "mean 5, SD 0 node 0: 2 rows, weight 3.5"


@requires_graphviz
@pytest.mark.parametrize(
    "name", ["mixed", "special characters", "log_link", "version 1", "no terms"]
)
def test_linear_leaves_show_their_formulas(name):
    model = get_linear_example(name)[0].model_
    graph = run_graphviz(model)
    for element in graph["objects"]:
        node = int(element["name"])
        label = get_label_text(element)
        assert ("RMSE" in label) == (node in model.tree.leaves)
        terms = " ".join(format_node_formulas(model).get(node, []))
        assert f" {label}".partition(" mean ")[0].split() == terms.split()
        if "RMSE" in label:
            rmse = float(label.partition("RMSE ")[2].split()[0])
            assert rmse == pytest.approx(model.tree.node_error[node], rel=0.05)
    assert "is clipped to the range" in get_label_text(graph)


@pytest.mark.filterwarnings("ignore:.*is a row index:vartree.DataWarning")
def test_a_deep_tree_has_all_its_edges():
    model = fit_model({"x": np.arange(1500.0)}, np.arange(1500) % 2)
    assert model.tree.depth[-1] > 1000
    assert to_dot(model).count(" -> ") == model.tree.node_count - 1
