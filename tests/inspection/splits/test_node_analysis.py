"""A node's analysis has the textbook statistics and agrees with the fitted tree."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from steps_helpers import MEALS_PARAMS, fit_and_compute_steps, load_example
from strategies import COLUMN_GENERATORS, make_case_strategy, make_parameter_strategy

from vartree import InputError, RegressionTree, load
from vartree.inspection.splits.records import AnalysisOptions
from vartree.model.dataset_matching import match_training_data
from vartree.render.steps import compute_steps_for_nodes


def test_houses_example_has_the_textbook_candidates():
    [analysis] = fit_and_compute_steps(*load_example("houses")).nodes
    assert (analysis.statistics.mean, analysis.statistics.variance) == pytest.approx((53, 316))
    candidates = [
        (
            split.threshold,
            *(branch.variance for branch in split.branches),
            split.combined_impurity,
            split.reduction,
        )
        for split in analysis.ranking[0].candidates.splits
    ]
    expected = [
        (900, 0, 229.6875, 183.75, 132.25),
        (1100, 25, 150, 100, 216),
        (1350, 66.6667, 56.25, 62.5, 253.5),
        (1650, 167.1875, 0, 133.75, 182.25),
    ]
    np.testing.assert_allclose(candidates, expected, atol=5e-5)


def test_meals_example_has_the_textbook_ranking():
    [analysis] = fit_and_compute_steps(*load_example("meals"), **MEALS_PARAMS).nodes
    parent = analysis.statistics
    statistics = (parent.row_count, parent.mean, parent.sd, analysis.coef_variation)
    assert statistics == pytest.approx((14, 39.7857, 9.3211, 0.2343), abs=5e-5)
    ranking = [
        (
            column.name,
            [(branch.row_count, round(branch.sd, 3)) for branch in column.best.branches],
            round(column.best.combined_impurity, 4),
            round(column.best.reduction, 4),
        )
        for column in analysis.ranking
    ]
    assert ranking == [
        ("Meal Type", [(5, 7.782), (5, 10.870), (4, 3.491)], 7.6589, 1.6622),
        ("Spicy", [(4, 10.512), (6, 7.652), (4, 8.955)], 8.8414, 0.4797),
        ("Packed", [(6, 10.593), (8, 7.873)], 9.0389, 0.2821),
        ("Cuisine", [(7, 9.363), (7, 8.734)], 9.0488, 0.2723),
    ]


def assert_candidates_match_search(column, tolerance):
    """The candidate table is computed independently of the search, so each checks the other."""
    for split in column.candidates.splits:
        if split.is_allowed:
            assert split.reduction <= column.best.reduction + tolerance
        if split.is_best:
            assert split.reduction == pytest.approx(column.best.reduction, abs=tolerance)
            assert split.threshold == column.best.threshold


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vartree.DataWarning")  # random targets can have outliers
@given(
    make_case_strategy(COLUMN_GENERATORS),
    make_parameter_strategy(),
    st.sampled_from([None, None, "auto", 0.0]),
)
def test_winner_is_the_fitted_split_at_every_node(case, params, prune):
    model = RegressionTree(prune=prune, **params).fit(case.X, case.y, case.weights).model_
    tree = model.tree
    training = match_training_data(model, case.X, case.y, case.weights)
    options = AnalysisOptions(max_listed=99)
    steps = compute_steps_for_nodes(model, training, range(tree.node_count), options)
    for node in tree.splits:
        analysis = steps.nodes[node]
        winner = next(column for column in analysis.ranking if not column.exceeds_leaf_budget)
        assert winner.name == analysis.best_column_name == model.columns[tree.column[node]].name
        expected_row_counts = tree.row_count[tree.get_children(node)].tolist()
        assert [branch.row_count for branch in winner.best.branches] == expected_row_counts
        assert winner.best.threshold in (tree.threshold[node], None)

        impurity = (
            analysis.statistics.sd if params["criterion"] == "sdr" else analysis.statistics.variance
        )
        tolerance = 1e-5 * impurity
        for column in analysis.ranking:
            assert column.exceeds_leaf_budget or column.score <= winner.score + tolerance
            if column.candidates:
                assert_candidates_match_search(column, tolerance)
    assert steps.to_text().count("is a leaf and predicts") == len(tree.leaves)
    assert len(json.loads(steps.to_json())["nodes"]) == tree.node_count


def test_loaded_model_ranks_columns_that_it_never_used(tmp_path):
    X, y = load_example("meals")
    tree = RegressionTree(prune=None, max_depth=1).fit(X, y)
    tree.save(tmp_path / "model.json")
    reordered_X = X[X.columns[::-1]].assign(extra=1)
    loaded_steps = load(tmp_path / "model.json").steps(reordered_X, y)
    assert len(loaded_steps.nodes[0].ranking) == 4
    assert loaded_steps.to_json() == tree.steps(X, y).to_json()


def test_options_limit_detailed_columns_and_omit_targets():
    X, y = load_example("meals")
    model = RegressionTree(prune=None).fit(X, y).model_
    options = AnalysisOptions(max_detailed_columns=1, max_target_values=0)
    steps = compute_steps_for_nodes(model, match_training_data(model, X, y), [0], options)
    assert [column.is_detailed for column in steps.nodes[0].ranking] == [True, False, False, False]
    assert steps.table is None
    assert '"values": [\n' not in steps.to_json()


def test_data_other_than_the_training_data_is_rejected():
    X, y = load_example("houses")
    X = X.assign(other=0.0)
    tree = RegressionTree(prune=None).fit(X, y)
    for arguments, message in [
        ((X[:4], y[:4]), "4 rows, not 5"),
        ((X + 300, y), "of its rows"),
        ((X, y + 1), "mean of node 0 is 54, not 53"),
        ((X, y, 0, [2] * 5), "weight of node 0"),
        ((X + 1, y), "split node 0"),
        ((X[["Size"]], y), "column 'other'"),
    ]:
        with pytest.raises(InputError, match=message):
            tree.steps(*arguments)


@pytest.mark.parametrize("node", [-1, 9, 1.0, True])
def test_unknown_node_is_rejected(node):
    with pytest.raises(InputError, match=f"no node {node!r}"):
        fit_and_compute_steps(*load_example("houses"), node)


def test_all_nodes_of_a_large_tree_are_rejected():
    X = np.linspace(0, 1, 600)[:, None]
    with pytest.raises(InputError, match="1,199 nodes"):
        fit_and_compute_steps(X, X[:, 0], "all")
