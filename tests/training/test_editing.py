"""`collapse` and `split`."""

from pathlib import Path

import pandas as pd
import pytest
from model_variants import (
    check_all_outputs,
    check_monotonic_constraints,
    compute_rmse,
    fit_variant,
    get_node_mask,
    get_split_column,
    make_policy_table,
    parametrize_variants,
)

from vartree import InputError, RegressionTree, load

VERSION_1_DIRECTORY = Path(__file__).parents[1] / "fixtures/version1"


@pytest.mark.slow
@parametrize_variants
def test_collapse_changes_only_the_nodes_rows_and_removes_validation(variant, tmp_path):
    X, y = make_policy_table()
    tree = fit_variant(variant, first_split="town")
    node = int(tree.model_.tree.splits[-1])
    in_node = get_node_mask(tree, X, node)
    edited = tree.collapse(node)
    assert set(edited.apply(X)[in_node]) == {node}
    assert edited.predict(X)[~in_node] == pytest.approx(tree.predict(X)[~in_node], rel=1e-14)
    if variant not in ("median", "quantile", "monotonic"):
        assert edited.predict(X)[in_node].mean() == pytest.approx(y[in_node].mean(), rel=0.01)
        assert edited.model_.tree.overall_error == pytest.approx(
            compute_rmse(edited, X, y), rel=1e-2 if tree.model_.tree.is_linear else 1e-6
        )
    assert edited.model_.validation is None
    assert "Cross-validated" not in edited.to_text()
    assert "manual" in edited.to_text()
    assert not hasattr(edited, "pruning_table_")
    with pytest.raises(InputError, match=r"(?i)refit"):
        edited.predict_interval(X)
    check_all_outputs(edited, X, y, tmp_path)
    check_monotonic_constraints(edited, variant)


@pytest.mark.slow
@parametrize_variants
@pytest.mark.parametrize(
    ("column", "split_value", "expected_conditions"),
    [
        ("region", ["N", "E"], ["region in {E, N}", "region in {N, E}"]),
        ("noise", 0.3, ["noise ≤ 0.3"]),
        ("region", None, ["region"]),
    ],
)
def test_split_applies_to_a_loaded_model(
    variant, column, split_value, expected_conditions, tmp_path
):
    X, y = make_policy_table()
    test_data = make_policy_table(seed=1)
    tree = fit_variant(variant, first_split="town")
    tree.save(tmp_path / "m.json")
    edited = load(tmp_path / "m.json").split(X, y, 1, column, split_value)
    assert get_split_column(edited, 0) == "town"
    assert get_split_column(edited, 1) == column
    assert any(condition in edited.to_text() for condition in expected_conditions)
    assert edited.get_n_terms() < 3 * tree.get_n_terms()
    assert compute_rmse(edited, *test_data) < 1.15 * compute_rmse(tree, *test_data)
    if not edited.model_.tree.is_linear:
        outside_node = ~get_node_mask(tree, X, 1)
        assert edited.predict(X)[outside_node].tolist() == tree.predict(X)[outside_node].tolist()
    loaded = check_all_outputs(edited, X, y, tmp_path)
    assert "chosen manually" in loaded.steps(X, y, 1).to_text()
    check_monotonic_constraints(edited, variant)


@pytest.mark.slow
def test_split_regrows_each_branch_and_steps_report_its_cost():
    X, y = make_policy_table()
    edited = RegressionTree(prune=None, max_depth=3).fit(X, y).split(X, y, 0, "size", 2.5)
    branch_masks = [X["size"] <= 2.5, X["size"] > 2.5]
    for mask in branch_masks:
        expected = RegressionTree(prune=None, max_depth=2).fit(X[mask], y[mask])
        assert edited.predict(X[mask]) == pytest.approx(expected.predict(X[mask]))

    best_stump = RegressionTree(prune=None, max_depth=1).fit(X, y)
    residual_variance = sum(mask.mean() * y[mask].var(ddof=0) for mask in branch_masks)
    split = edited.steps(X, y).nodes[0].split_override
    assert split.reduction == pytest.approx(y.var(ddof=0) - residual_variance)
    assert split.cost == pytest.approx(residual_variance - compute_rmse(best_stump, X, y) ** 2)
    assert "manual split" in edited.to_dot()
    assert any("manual split" in text.get_text() for text in edited.plot().axes[0].texts)


@pytest.mark.parametrize(
    ("column", "split_value"), [("grade", "fair"), ("day", "2023-06-01"), ("age", 60)]
)
def test_split_value_is_in_the_units_of_the_column(column, split_value):
    edited = fit_variant("variance").split(*make_policy_table(), 0, column, split_value)
    assert f"┬ {column} ≤ {split_value}" in edited.to_text()


@pytest.mark.parametrize(
    ("variant", "arguments", "expected_message"),
    [
        ("variance", (99, "age"), "node 99"),
        ("variance", (0, "aeg"), "'age'"),
        ("variance", (0, "age", 200), "must have rows"),
        ("variance", (0, "age", "old"), "'age'.*'old'"),
        ("variance", (0, "region", "Z"), "'region'.*'Z'"),
        ("log_link", (0, "size"), "'size'.*monotonic"),
    ],
)
def test_invalid_split_is_rejected(variant, arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        fit_variant(variant).split(*make_policy_table(), *arguments)


def test_split_that_violates_a_monotonic_constraint_is_rejected():
    X, y = make_policy_table()
    tree = RegressionTree(monotonic_cst={"age": -1}).fit(X, y)
    with pytest.raises(InputError, match="monotonic"):
        tree.split(X, y, 0, "age", 50)


def test_split_with_other_data_than_the_training_data_is_rejected():
    X, y = make_policy_table()
    with pytest.raises(InputError, match="not the data"):
        fit_variant("variance").split(X, y * 2, 0, "age")


# The file lists only the categories of `town` that its splits use.
@pytest.mark.filterwarnings("ignore:Column 'town':vartree.DataWarning")
@pytest.mark.slow
def test_version_1_linear_model_can_be_refitted_and_edited(tmp_path):
    X = pd.read_csv(VERSION_1_DIRECTORY / "training.csv")
    y = X["y"] * X["staff"].fillna(1)
    tree = load(VERSION_1_DIRECTORY / "two-formulas.json")
    assert compute_rmse(tree.refit(X, 3 * y), X, 3 * y) <= 3.01 * compute_rmse(tree, X, y)
    assert tree.collapse(0).predict(X).tolist() == tree.pruned(1).predict(X).tolist()
    loaded = check_all_outputs(tree.split(X, y, 1, "size"), X, y, tmp_path)
    assert get_split_column(loaded, 1) == "size"


@pytest.mark.parametrize("missing_row_target", [0, 9])
def test_missing_values_take_the_better_branch_of_a_given_threshold(missing_row_target):
    X = pd.DataFrame({"x": [1, 2, 3, 4, None]})
    y = [0, 0, 9, 9, missing_row_target]
    edited = RegressionTree(prune=None, max_depth=1).fit(X, y).split(X, y, 0, "x", 2.2)
    assert edited.predict(X).tolist() == y
