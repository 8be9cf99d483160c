"""The verdict of `evaluate` on simulated rows, with and without a real change."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from model_variants import fit_variant, make_policy_table, parametrize_variants

from benchmarks.verdict_cases import (
    VERDICT_CASES,
    Batch,
    double_errors,
    evaluate_batch,
    has_alarm,
    make_features,
    shuffle_targets,
)
from vartree import InputError, load

# The simulated tables have outliers and unseen categories.
pytestmark = pytest.mark.filterwarnings("ignore::vartree.DataWarning")


def get_stated_rmse(evaluation):
    return evaluation.errors[0]["cross_validated"]


@pytest.mark.slow
def test_false_alarms_stay_under_one_run_in_twenty():
    alarms_by_case = {}
    for name, simulate_trial in VERDICT_CASES.items():
        alarms_by_case[name] = [
            has_alarm(evaluate_batch(trial.tree, batch))
            for trial in map(simulate_trial, range(3))
            for batches in trial.batches.values()
            for batch in batches
        ]
    assert np.concatenate(list(alarms_by_case.values())).mean() < 0.05
    # The batches of one tree are dependent, so the bound for a single case is looser.
    assert [name for name, alarms in alarms_by_case.items() if np.mean(alarms) > 0.25] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "batch_kind", "perturb_batch"),
    [
        ("independent", "20 rows", shuffle_targets),
        ("linear leaves", "200 rows", double_errors),
        ("heavy tails", "200 rows", double_errors),
        ("counts with exposure", "5,000 rows", shuffle_targets),
        ("counts with exposure", "5,000 short exposures", shuffle_targets),
        ("panel with an ID column", "500 new groups", double_errors),
        ("panel, groups given to evaluate", "30 new groups", shuffle_targets),
        ("seasonal", "a year", shuffle_targets),
    ],
)
def test_real_degradation_is_detected(case, batch_kind, perturb_batch):
    tree, batches = VERDICT_CASES[case](0)
    batch = perturb_batch(tree, batches[batch_kind][0], np.random.default_rng(0))
    assert evaluate_batch(tree, batch).degraded


@parametrize_variants
@pytest.mark.slow
def test_shuffled_target_is_an_alarm(variant):
    X, y = make_policy_table(900, seed=1)
    result = fit_variant(variant).evaluate(X, np.random.default_rng(0).permutation(y))
    assert result.degraded is True
    assert "significantly above the stated" in result.verdict


def test_new_effect_that_leaves_the_leaf_means_unchanged_is_an_alarm():
    tree, batches = VERDICT_CASES["independent"](0)
    X, y, _ = batches["200 rows"][0]
    result = tree.evaluate(X, y + 2 * (X.c.to_numpy() - 5))
    assert result.degraded
    assert "coverage is significantly below 90%" in result.verdict
    assert not result.moved


def test_one_outlier_or_a_lower_error_is_no_alarm():
    tree, batches = VERDICT_CASES["independent"](0)
    X, y, _ = batches["200 rows"][0]
    assert not tree.evaluate(X, y + 1e4 * (X.index == 0)).degraded
    assert not tree.evaluate(X, tree.predict(X)).degraded


def test_stated_error_is_that_of_the_groups_of_the_rows():
    tree, batches = VERDICT_CASES["panel with an ID column"](0)
    known, new = (tree.validation_scores_[name]["rmse"] for name in ("random", "new_group"))
    for batch_kind, expected in (
        ("20 known groups", known),
        ("30 new groups", new),
        ("20 known and 3 new groups", np.sqrt((20 * known**2 + 3 * new**2) / 23)),
    ):
        result = evaluate_batch(tree, batches[batch_kind][0])
        assert get_stated_rmse(result) == pytest.approx(expected)
    assert "new groups (13.0%)" in str(result)


def test_stated_error_is_that_of_the_horizon():
    tree, batches = VERDICT_CASES["trend"](0)
    X, y, _ = batches["a year"][0]
    last_day = X.day.min() - pd.Timedelta(days=1)

    def evaluate_at(horizon_days):
        return get_stated_rmse(
            tree.evaluate(X.assign(day=last_day + pd.Timedelta(days=horizon_days)), y)
        )

    near, far = tree.validation_scores_["future"]["horizons"]
    assert evaluate_at(-100) == pytest.approx(tree.validation_scores_["random"]["rmse"])
    assert evaluate_at(1) == pytest.approx(near["rmse"])
    assert evaluate_at(far["to"] - 1) == pytest.approx(far["rmse"])
    assert evaluate_at(3 * far["to"]) > 1.5 * far["rmse"]


def test_groups_argument_prevents_the_alarms_of_dependent_rows():
    tree, _ = VERDICT_CASES["panel, groups given to evaluate"](0)
    rng = np.random.default_rng(0)
    X, signal = make_features(rng, 2000)
    groups = np.arange(2000) % 2
    batch = Batch(X, signal + np.array([5.0, -1.0])[groups] + rng.normal(size=2000), {})
    assert evaluate_batch(tree, batch).degraded
    assert not has_alarm(tree.evaluate(X, batch.y, groups=groups))
    with pytest.raises(InputError, match="groups must have 2,000 values, not 5"):
        tree.evaluate(X, batch.y, groups=groups[:5])


def test_coverage_counts_rows_by_sample_weight_and_not_by_exposure():
    tree, batches = VERDICT_CASES["counts with exposure"](0)
    X, y, keywords = batches["200 rows"][0]
    exposure = keywords["exposure"]
    weights = np.arange(len(y)) % 3
    lower, upper = tree.predict_interval(X, exposure=exposure).T
    is_covered = (lower <= y / exposure) & (y / exposure <= upper)
    result = tree.evaluate(X, y, weights, exposure)
    assert result.coverage == pytest.approx(np.average(is_covered, weights=weights))


def test_unvalidated_tree_is_tested_only_for_drift():
    X, y = make_policy_table(900, seed=1)
    tree = fit_variant("variance", prune=None, max_depth=3)
    assert "the error was not tested" in tree.evaluate(X, y).verdict
    assert not tree.evaluate(X, y).degraded
    assert tree.evaluate(X, y + 5).degraded


def test_refitted_tree_is_compared_with_its_new_error():
    X, y = make_policy_table(900, seed=1)
    X_new, y_new = make_policy_table(900, seed=2)
    tree = fit_variant("variance")
    assert tree.evaluate(X_new, 3 * y_new).degraded
    assert not tree.refit(X, 3 * y).evaluate(X_new, 3 * y_new).degraded


@pytest.mark.parametrize(
    "name", ["variance", "gamma", "calendar", "time-ordered", "refitted", "linear-log", "unpruned"]
)
def test_version_2_model_is_evaluated(name):
    directory = Path(__file__).parents[1] / "fixtures" / "version2"
    tree = load(directory / f"{name}.json")
    table = pd.read_csv(directory / "training.csv", parse_dates=["sold"])
    y = table[tree.model_.target]
    assert not tree.evaluate(table, y).degraded
    assert tree.evaluate(table, y + 20 * y.std()).degraded


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_bias_that_every_backtest_repeats_does_not_hide_tripled_errors(seed):
    tree, batches = VERDICT_CASES["trend"](seed)
    (batch,) = batches["a year"]
    predictions = tree.predict(batch.X)
    assert not evaluate_batch(tree, batch).degraded
    assert evaluate_batch(tree, batch._replace(y=3 * batch.y - 2 * predictions)).degraded
