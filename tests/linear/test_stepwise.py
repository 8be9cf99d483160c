"""The gains that stepwise selection uses, compared with direct least-squares refits."""

import numba
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vartree.data.encoding import prepare_dataset
from vartree.linear.design_matrix import encode_dataset
from vartree.linear.stepwise import compute_pair_gain, compute_term_gain, sweep_pivot
from vartree.linear.term_evaluation import evaluate_term
from vartree.linear.term_search import TermSearch, generate_term_budgets, make_term_search_params
from vartree.model.settings import Settings
from vartree.workers import WorkerPool


def solve_least_squares(inputs, y):
    """Return the coefficients and the squared error."""
    coefficients = np.linalg.lstsq(inputs, y)[0]
    return coefficients, np.sum((y - inputs @ coefficients) ** 2)


@numba.njit
def compute_error_and_gains(gram, swept_indices, first, second):
    size = len(gram) - 1
    for index in swept_indices:
        sweep_pivot(gram, size, index)
    return (
        gram[size, size],
        compute_term_gain(gram, size, first),
        compute_pair_gain(gram, size, first, second),
    )


@pytest.mark.slow  # compiles a kernel on every run
@given(st.integers(0, 2**32), st.lists(st.integers(0, 7), max_size=14), st.permutations(range(8)))
def test_gain_of_toggling_one_or_two_terms_matches_refit(seed, swept_indices, permutation):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(40, 9)) @ (np.eye(9) + 0.3 * rng.normal(size=(9, 9)))
    selected = {index for index in swept_indices if swept_indices.count(index) % 2}
    first, second = permutation[:2]

    def compute_error(indices):
        return solve_least_squares(table[:, sorted(indices)], table[:, 8])[1]

    error = compute_error(selected)
    term_gain = error - compute_error(selected ^ {first})
    pair_gain = error - compute_error(selected ^ {first, second})
    gram = table.T @ table
    actual = compute_error_and_gains(gram, np.array(swept_indices, np.int64), first, second)
    assert actual == pytest.approx((error, term_gain, pair_gain), abs=1e-6)


def make_encoded_dataset(row_count, seed):
    """Weighted rows with an interaction, a hinge, a step and a few missing values."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 9, (row_count, 3)), columns=list("abc"))
    X["group"] = rng.choice(list("pqrst"), row_count)
    weights = rng.uniform(0.5, 2, row_count)
    y = np.where(X.group < "r", 2, -1) * X.a + abs(X.b - 4) + 3 * (X.c > 6)
    y += rng.normal(0, 0.2, row_count)
    dataset = prepare_dataset(X.mask(rng.random(X.shape) < 0.001), y, weights)
    with WorkerPool(1, 0) as workers:
        return encode_dataset(dataset, Settings(), workers)


def compute_dense_inputs(design, terms, rows):
    """Return shape (row_count, term_count), with 0 outside each term's node."""
    inputs = np.empty((len(terms.records), len(rows)))
    node_masks = {0: np.ones(len(rows))}
    for index, term in enumerate(terms.records):
        evaluate_term(design, terms, index, rows, inputs[index])
        node_mask = node_masks[term["node"]]
        node_masks[2 * index + 1] = node_mask * (1 - inputs[index])
        node_masks[2 * index + 2] = node_mask * inputs[index]
        inputs[index] *= node_mask
    return inputs.T


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_selected_coefficients_and_scores_match_refit(seed):
    encoded = make_encoded_dataset(4000, seed)
    design = encoded.design
    rows = np.arange(len(design.y), dtype=np.int32)
    params = make_term_search_params(encoded, Settings(min_samples_leaf=20), is_log=False)
    search = TermSearch(encoded, rows, params)
    for budget in generate_term_budgets(12):
        assert search.grow_to_budget(budget).complexity <= budget
    fit = search.fits[-1]._replace(params=params._replace(clips_outliers=False))
    assert fit.leaf_count > 1
    fit.terms.records["prior_precision"] = 0.0
    terms = fit.refit_coefficients(rows, 1).terms

    sqrt_weights = np.sqrt(design.weights)
    inputs = compute_dense_inputs(design, terms, rows) * sqrt_weights[:, None]
    y = design.y * sqrt_weights
    coefficients, error = solve_least_squares(inputs, y)
    error_increases = [
        solve_least_squares(np.delete(inputs, index, axis=1), y)[1] - error
        for index in range(1, len(terms.records))
    ]
    # The tolerances allow for the ridge penalty.
    assert terms.records["coefficient"] == pytest.approx(coefficients, rel=0.02, abs=2e-3)
    assert terms.records["score"][1:] == pytest.approx(error_increases, rel=0.05, abs=error * 1e-3)
