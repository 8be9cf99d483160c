"""Stand-alone formulas are converted on loading. Expected values come from the old releases."""

import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_variants import check_all_outputs

from vartree import ModelFileError, load
from vartree.model.formulas import SlopeTerm

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL_PATH = FIXTURES / "version1" / "clipped.json"
REFITTED_PATH = FIXTURES / "version2" / "clipped-refitted.json"
EXPECTED = json.loads((FIXTURES / "version1" / "clipped-expected.json").read_text())
X = pd.read_csv(FIXTURES / "version1" / "clipped-training.csv")
Y = X.pop("y")
ROWS = pd.DataFrame(
    itertools.product([-500, 10, 35, 51, 500, np.nan], [-500, 41, 59, 500], ["s", "u"]),
    columns=X.columns,
)


def read_document():
    return json.loads(MODEL_PATH.read_text())


def load_document(document, directory):
    (directory / "model.json").write_text(json.dumps(document))
    return load(directory / "model.json")


def save_and_load(tree, directory):
    tree.save(directory / "model.json")
    return load(directory / "model.json")


def compute_rmse(tree, y):
    return np.sqrt(np.mean((tree.predict(X) - y) ** 2))


def assert_outputs_equal(tree, expected):
    assert tree.predict(ROWS).tolist() == expected["predictions"]
    assert tree.apply(ROWS).tolist() == expected["leaves"]
    assert tree.predict_interval(ROWS, 0.8).tolist() == expected["intervals"]


def test_the_rows_reach_several_clip_bounds():
    bounds = {node["formula"][key] for node in read_document()["nodes"] for key in ("low", "high")}
    assert len(bounds.intersection(EXPECTED["8"]["predictions"])) >= 3


@pytest.mark.parametrize("leaf_count", EXPECTED)
def test_every_size_keeps_its_outputs_and_stated_error(leaf_count, tmp_path):
    expected = EXPECTED[leaf_count]
    tree = load(MODEL_PATH)
    assert_outputs_equal(tree.pruned(int(leaf_count)), expected)
    tree = save_and_load(save_and_load(tree, tmp_path).pruned(int(leaf_count)), tmp_path)
    assert_outputs_equal(tree, expected)
    (size,) = (row for row in tree.pruning_table_ if row["this_tree"])
    assert size["cv_rmse"] == pytest.approx(expected["cv_rmse"])
    assert size["cv_r2"] == pytest.approx(1 - expected["cv_rmse"] ** 2 / np.var(Y))
    assert tree.model_.tree.node_error[0] == pytest.approx(compute_rmse(tree, Y))


def test_a_version_2_refit_with_an_empty_leaf_is_converted(tmp_path):
    expected = json.loads(REFITTED_PATH.with_stem("clipped-refitted-expected").read_text())
    tree = load(REFITTED_PATH)
    assert not tree.model_.tree.row_count.all()
    assert_outputs_equal(tree, expected)
    assert_outputs_equal(save_and_load(tree, tmp_path), expected)
    assert tree.pruned(3).get_n_leaves() == 3


def test_a_collapsed_node_predicts_by_its_stand_alone_formula():
    tree = load(MODEL_PATH)
    nodes = read_document()["nodes"]
    for node in tree.model_.tree.splits.tolist():
        collapsed = tree.collapse(node)
        errors = (collapsed.predict(X) - Y)[collapsed.apply(X) == node]
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(nodes[node]["formula"]["error"])


@pytest.mark.parametrize("leaf_count", [1, 2, 8])
def test_a_refit_also_updates_the_formulas_of_splits(leaf_count, tmp_path):
    tree = load(MODEL_PATH)
    y = 3 * Y + 1000
    refitted = save_and_load(tree.refit(X, y), tmp_path).pruned(leaf_count)
    assert compute_rmse(refitted, y) <= 3.05 * compute_rmse(tree.pruned(leaf_count), Y)
    assert refitted.model_.tree.node_error[0] == pytest.approx(compute_rmse(refitted, y))


def test_effects_match_the_terms_on_the_training_rows():
    tree = load(MODEL_PATH)
    for node in tree.model_.tree.leaves.tolist():
        formula = tree.model_.tree.formulas[node]
        rows = X[tree.apply(X) == node]
        for effect in formula.summaries:
            values = rows.iloc[:, effect.column]
            total = 0.0
            for term in (term for term in formula.terms if term.column == effect.column):
                if isinstance(term, SlopeTerm):
                    inputs = values.clip(term.low, term.high).fillna(term.fill_value)
                else:
                    inputs = values.isin(term.categories) | (values.isna() & term.includes_missing)
                total += term.coefficient * inputs
            assert effect.sd == pytest.approx(np.std(total), rel=1e-2)


@pytest.mark.slow
def test_text_and_report_list_the_clip_bounds_of_each_leaf(tmp_path):
    tree = check_all_outputs(load(MODEL_PATH), X, Y, tmp_path)
    for leaf in tree.leaf_table():
        assert leaf["limits"] in " ".join(tree.to_text().split())
        assert leaf["limits"] in (tmp_path / "r.html").read_text()


def test_leaves_may_have_more_terms_than_a_fit_selects(tmp_path):
    document = read_document()
    formula = document["nodes"][-1]["formula"]
    formula["terms"] += [formula["terms"][0] | {"coefficient": 0.0}] * 1000
    tree = save_and_load(load_document(document, tmp_path), tmp_path)
    assert tree.get_n_terms() > 1000
    assert_outputs_equal(tree, EXPECTED["8"])


@pytest.mark.parametrize("change", [{"column": 99}, {"coefficient": 1e308}])
def test_an_invalid_term_of_a_split_is_rejected(change, tmp_path):
    document = read_document()
    slope = {"term": "slope", "column": 0, "coefficient": 1, "typical": 0, "sd": 0}
    slope |= {"low": 0, "high": 100, "fill": 0}
    document["nodes"][0]["formula"]["terms"] = [slope | change]
    with pytest.raises(ModelFileError, match="node 0"):
        load_document(document, tmp_path)
