"""The formulas of a fitted tree: their rounding, their origins and the nodes that own them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_cases import (
    make_additive_table,
    make_interaction_table,
    make_linear_estimator,
    make_multiplicative_table,
)
from strategies import COLUMN_GENERATORS, make_case_strategy, make_parameter_strategy

from vartree import load


def get_slope(fitted, column, apply_link=float):
    first, *_, last = (row for row in fitted.get_effects() if row["column"] == column)
    rise = apply_link(last["effect"]) - apply_link(first["effect"])
    return rise / (last["value"] - first["value"])


def test_noise_free_coefficients_are_recovered():
    fitted = make_linear_estimator().fit(*make_additive_table(noise_sd=0))
    assert fitted.get_n_terms() == 3
    assert [get_slope(fitted, "Size"), get_slope(fitted, "Age")] == pytest.approx(
        [87.5, -310], rel=1e-5
    )


def test_noise_free_factors_are_recovered():
    fitted = make_linear_estimator().fit(*make_multiplicative_table())
    assert np.exp(100 * get_slope(fitted, "Area", np.log)) == pytest.approx(1.031)
    assert [row["effect"] for row in fitted.get_effects() if row["column"] == "Pool"] == [1, 1.18]


def test_base_is_the_prediction_for_typical_values():
    X = pd.DataFrame({"Year": np.arange(300) % 30 + 1990.0})
    fitted = make_linear_estimator().fit(X, 1500 * (X["Year"].to_numpy() - 1990) + 9000)
    assert fitted.base_value_ == 31_500
    assert [row["value"] for row in fitted.get_effects() if not row["effect"]] == [2005]


def test_shared_term_is_stored_once_at_root():
    fitted = make_linear_estimator().fit(*make_interaction_table())
    tree = fitted.model_.tree
    assert len(tree.leaves) == 2
    assert tree.column[0] == 3
    assert tree.formulas[0].terms[0].column == 0
    assert [term.column for formula in tree.formulas for term in formula.terms] == [0, 1]
    assert {tuple(row["leaves"]) for row in fitted.get_effects() if row["column"] == "Size"} == {
        (1, 2)
    }
    assert fitted.get_n_terms() == 5  # two slopes, two intercepts and the split


@pytest.mark.slow
@given(
    make_case_strategy(COLUMN_GENERATORS, max_rows=90),
    make_parameter_strategy(),
    st.integers(1, 12),
)
def test_tree_is_consistent_and_round_trips(tmp_path_factory, case, params, max_terms):
    fitted = case.fit(leaves="linear", max_terms=max_terms, **params)
    tree = fitted.model_.tree
    active_rows = slice(None) if case.weights is None else case.weights > 0
    row_counts = np.bincount(fitted.apply(case.X)[active_rows], minlength=tree.node_count)
    assert np.array_equal(row_counts[tree.leaves], tree.row_count[tree.leaves])
    assert len(tree.leaves) <= params.get("max_leaf_nodes", 99)
    assert fitted.get_n_terms() <= max_terms
    assert tree.row_count[1:].min(initial=9) >= params.get("min_samples_leaf", 1)
    assert np.isfinite(fitted.predict(case.X)).all()
    path = tmp_path_factory.getbasetemp() / "linear.json"
    fitted.save(path)
    assert np.array_equal(load(path).predict(case.X), fitted.predict(case.X))
