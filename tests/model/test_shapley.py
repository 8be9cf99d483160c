"""Shapley values, compared with a brute-force evaluation of their definition."""

import math
from itertools import combinations

import numpy as np
import pytest
from boundary_rows import make_boundary_rows
from export_cases import get_example, ignore_unseen_value_warnings, make_tree_strategy
from hypothesis import given, settings
from model_variants import fit_variant, make_policy_table

from vartree import InputError

pytestmark = ignore_unseen_value_warnings


def find_child(tree, table, node):
    """Return the child of `node` that the first row of `table` goes to."""
    value = float(table.values[tree.column[node]][0])
    if np.isnan(value):
        branch = tree.missing_branch[node]
    elif np.isnan(tree.threshold[node]):
        routes = dict(zip(*tree.get_routes(node), strict=True))
        branch = routes.get(value, tree.default_branch[node])
    else:
        branch = int(value > tree.threshold[node])
    return tree.get_children(node)[branch]


def compute_reference_values(estimator, row):
    """Return the baseline and each column's Shapley value, by enumerating all coalitions."""
    model = estimator.model_
    tree = model.tree
    table = estimator._encode_rows(row)

    def compute_expectation(known_columns, node=0):
        if not tree.child_count[node]:
            return tree.value[node]
        if model.source_indices[tree.column[node]] in known_columns:
            return compute_expectation(known_columns, find_child(tree, table, node))
        children = tree.get_children(node)
        fractions = tree.weight[children] / tree.weight[node]
        return fractions @ [compute_expectation(known_columns, child) for child in children]

    values = np.zeros(len(model.columns))
    used_count = len(model.required_indices)
    for column in model.required_indices:
        for size in range(used_count):
            for coalition in combinations(set(model.required_indices) - {column}, size):
                change = compute_expectation({column, *coalition}) - compute_expectation(coalition)
                values[column] += change / used_count / math.comb(used_count - 1, size)
    return compute_expectation(()), values


def assert_matches_reference(estimator, rows):
    explanation = estimator.explain(rows, method="shapley")
    tolerance = 1e-10 * abs(estimator.model_.tree.value).max()
    for index in range(len(rows)):
        baseline, values = compute_reference_values(estimator, rows[index : index + 1])
        actual = [explanation.baseline, *explanation.contributions[index]]
        assert actual == pytest.approx([baseline, *values], abs=tolerance)


@pytest.mark.slow
@settings(max_examples=40)
@given(make_tree_strategy())
def test_random_trees_match_the_definition(tree):
    rows = make_boundary_rows(tree)
    assert_matches_reference(tree, rows[:: len(rows) // 3 + 1])


@pytest.mark.parametrize("variant", ["multiway", "quantile", "monotonic"])
@pytest.mark.slow
def test_calendar_parts_and_leaf_values_other_than_means_match_the_definition(variant):
    tree = fit_variant(variant, prune=None, max_leaf_nodes=30, date_parts=("month",))
    assert_matches_reference(tree, make_policy_table(2, 3)[0])


@pytest.mark.slow
def test_values_sum_to_the_prediction_in_a_large_tree():
    tree, rows = get_example("5,000 leaves")
    explanation = tree.explain(rows[::97], method="shapley")
    totals = explanation.baseline + explanation.contributions.sum(axis=1)
    assert totals == pytest.approx(explanation.prediction, abs=1e-9)


def test_linear_leaves_are_rejected():
    with pytest.raises(InputError, match=r"'shapley'.*linear"):
        fit_variant("linear").explain(make_policy_table(2)[0], method="shapley")
