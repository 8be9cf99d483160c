"""Each gain bound, checked against every assignment of a bin's rows to the two sides."""

from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

from vartree.jit import compile_inline, compile_kernel
from vartree.objectives.base import NodeStats
from vartree.objectives.sdr import SDRObjective
from vartree.objectives.split_gain import compute_rounding_error
from vartree.objectives.target_sums import TargetSums
from vartree.objectives.variance import VarianceObjective
from vartree.tree.histogram.gain_bounds import (
    compute_bin_gain_bound,
    compute_deviation_bound,
    compute_exclusion_bound,
    is_below_loose_bound,
)

BEFORE, INSIDE, AFTER = SEGMENTS = range(3)  # the position of a row relative to the bin


class BinCase(NamedTuple):
    segment_sums: np.ndarray
    """The sums before, inside and after the bin, with shape (3, 4)."""
    variance_gain: float
    sdr_gain: float


class BoundResults(NamedTuple):
    exclusion: float
    deviation: float
    sdr_corners: float
    combined_variance: float
    combined_sdr: float
    is_eliminated_below_gain: bool
    is_eliminated_at_nine_times_gain: bool


@compile_inline
def _make_node_stats(objective, weight, squares):
    max_gain = objective.compute_max_gain(weight, squares, 0.0)
    rounding_error = compute_rounding_error(9.0)
    return NodeStats(9.0, weight, 0.0, squares, objective, 1.0, max_gain, rounding_error, ())


@compile_kernel
def _compute_bounds(before, inside, after, variance_gain, relative_error, variance, sdr):
    weight = before.weight + inside.weight + after.weight
    squares = before.sum_squares + inside.sum_squares + after.sum_squares
    variance_stats = _make_node_stats(variance, weight, squares)
    sdr_stats = _make_node_stats(sdr, weight, squares)
    return (
        compute_exclusion_bound(before, inside, after),
        compute_deviation_bound(before, inside, after, 0.0),
        sdr.compute_gain_bound(before, inside, after, variance_gain, sdr_stats, 0.0),
        compute_bin_gain_bound(before, inside, after, variance_stats, relative_error, 0, 0.0),
        compute_bin_gain_bound(before, inside, after, sdr_stats, relative_error, 0, 0.0),
        is_below_loose_bound(before, inside, after, variance_gain * (1 - 1e-9) / weight),
        is_below_loose_bound(before, inside, after, variance_gain * 9 / weight),
    )


def compute_bounds(segment_sums, variance_gain, relative_error):
    before, inside, after = (TargetSums(*sums) for sums in segment_sums)
    results = _compute_bounds(
        before, inside, after, variance_gain, relative_error, VarianceObjective(), SDRObjective()
    )
    return BoundResults(*results)


def make_random_node(rng):
    """Return centered targets, weights and the segment of each row."""
    segment_sizes = [rng.integers(0, 30), rng.integers(2, 7), rng.integers(0, 30)]
    segments = np.repeat(SEGMENTS, segment_sizes)
    row_count = len(segments)
    noises = [rng.normal(size=row_count), rng.standard_cauchy(row_count), np.arange(row_count) % 2]
    y = noises[rng.integers(3)] * rng.choice([0.1, 1, 10], 3)[segments]
    y += rng.normal(0, 3, 3)[segments]
    weights = rng.lognormal(0, rng.choice([0, 1.5]), row_count)
    return y - np.average(y, weights=weights), weights, segments


def find_best_gains(y, weights, segments):
    """Return the maximum variance gain and SDR gain, by exhaustive search."""

    def compute_costs(mask):
        squared_error = weights[mask] @ (y[mask] - np.average(y[mask], weights=weights[mask])) ** 2
        return np.array([squared_error, np.sqrt(squared_error * weights[mask].sum())])

    node_costs = compute_costs(np.ones(len(y), bool))
    gains = []
    for assignment in product([False, True], repeat=(segments == INSIDE).sum()):
        is_left = segments == BEFORE
        is_left[segments == INSIDE] = assignment
        if is_left.any() and not is_left.all():
            gains.append(node_costs - compute_costs(is_left) - compute_costs(~is_left))
    return np.max(gains, axis=0)


def compute_sums(y, weights):
    return [len(y), weights.sum(), weights @ y, weights @ y**2]


def make_bin_case(rng):
    y, weights, segments = make_random_node(rng)
    masks = [segments == segment for segment in SEGMENTS]
    segment_sums = np.array([compute_sums(y[mask], weights[mask]) for mask in masks])
    return BinCase(segment_sums, *find_best_gains(y, weights, segments))


@pytest.fixture(scope="module")
def cases():
    rng = np.random.default_rng(0)
    return [make_bin_case(rng) for _ in range(600)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bound_name", "gain_name"),
    [
        ("exclusion", "variance_gain"),
        ("deviation", "variance_gain"),
        ("sdr_corners", "sdr_gain"),
        ("combined_variance", "variance_gain"),
        ("combined_sdr", "sdr_gain"),
    ],
)
def test_each_bound_is_valid_and_tight(cases, bound_name, gain_name):
    ratios = []
    for case in cases:
        bounds = compute_bounds(case.segment_sums, case.variance_gain, relative_error=1e-14)
        ratios.append(getattr(case, gain_name) / getattr(bounds, bound_name))
    assert 0.95 < max(ratios) <= 1 + 1e-9


@pytest.mark.slow
def test_the_loose_bound_eliminates_only_bins_with_a_lower_gain(cases):
    results = [
        compute_bounds(case.segment_sums, case.variance_gain, relative_error=0.0) for case in cases
    ]
    assert not any(result.is_eliminated_below_gain for result in results)
    assert np.mean([result.is_eliminated_at_nine_times_gain for result in results]) > 0.3


def test_the_error_margin_covers_perturbed_sums(cases):
    rng = np.random.default_rng(1)
    relative_error = 1e-5
    for case in cases:
        _, weight, _, squares = case.segment_sums.sum(axis=0)
        max_errors = relative_error * np.array([0, weight, np.sqrt(weight * squares), squares]) / 2
        errors = max_errors * rng.choice([-1, 1], (3, 4))
        errors[case.segment_sums[:, 0] == 0] = 0  # the sums of an empty segment are exact
        bounds = compute_bounds(case.segment_sums + errors, 0.0, relative_error)
        assert bounds.combined_variance >= case.variance_gain
        assert bounds.combined_sdr >= case.sdr_gain
