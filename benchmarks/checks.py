"""The cost of `evaluate`, `refit`, `stability` and Shapley values relative to a baseline, and the
false alarm rate and power of the verdict."""

import os
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import (
    THREAD_COUNT,
    format_duration,
    format_metric,
    print_table,
    time_fastest_call,
)
from benchmarks.tables import DEVELOPMENT_TABLES, LINEAR_DEVELOPMENT_TABLES, UNSEEN_TABLES
from benchmarks.verdict_cases import (
    VERDICT_CASES,
    double_errors,
    evaluate_batch,
    has_alarm,
    shuffle_targets,
)
from benchmarks.workloads import Workload
from vartree import RegressionTree
from vartree.cli import run_command

DRIFT_FIT_PARAMS = [
    {},
    {"prune": None},
    {"prune": None, "max_depth": 4},
    {"criterion": "poisson"},
    {"criterion": "quantile", "quantile": 0.9},
    {"criterion": "absolute_error", "prune": None, "max_depth": 5},
    {"leaves": "linear"},
]
SIMULATION_TRIALS = 40
TRAINING_FRACTIONS = (0.3, 0.5, 0.85)
STABILITY_CASES = [
    (5_000, {}),
    (100_000, {}),
    (500_000, {"max_depth": 8}),
    (5_000, {"leaves": "linear"}),
]


def make_data(row_count, options):
    return Workload(row_count, 20, None, "float64").scale_rows(options.scale).make_data()


def run_silent_command(*arguments):
    with open(os.devnull, "w") as devnull, redirect_stdout(devnull), redirect_stderr(devnull):
        assert run_command(list(map(str, arguments))) == 0


def compare_with_predict(options):
    X, y = make_data(1_000_000, options)
    X = pd.DataFrame(X).add_prefix("x")
    training_rows = slice(len(y) // 10)
    with TemporaryDirectory() as directory:
        model_path = Path(directory, "model.json")
        csv_path = Path(directory, "table.csv")
        output_path = Path(directory, "output")
        X.assign(y=y).round(6).to_csv(csv_path, index=False)
        for leaves, max_ratio in (("mean", 3), ("linear", 10)):
            tree = RegressionTree(leaves=leaves, n_jobs=THREAD_COUNT)
            tree.fit(X[training_rows], y[training_rows]).save(model_path)
            calls_by_source = {
                "data frame": [
                    partial(tree.predict, X),
                    partial(tree.evaluate, X, y),
                    partial(tree.refit, X, y),
                ],
                "CSV file": [
                    partial(run_silent_command, "predict", model_path, csv_path, "-o", output_path),
                    partial(run_silent_command, "evaluate", model_path, csv_path),
                    partial(run_silent_command, "refit", model_path, csv_path, "-o", output_path),
                ],
            }
            for source, calls in calls_by_source.items():
                times = [time_fastest_call(call).seconds for call in calls]
                predict_time, evaluate_time, refit_time = times
                yield {
                    "tree": f"{leaves}, {tree.get_n_terms():,} terms",
                    "source": source,
                    "predict": format_duration(predict_time),
                    "evaluate": format_metric(evaluate_time / predict_time, at_most=max_ratio),
                    "refit": format_metric(refit_time / predict_time, at_most=max_ratio),
                }


def measure_stability(options):
    for row_count, params in STABILITY_CASES:
        X, y = make_data(row_count, options)
        tree = RegressionTree(n_jobs=THREAD_COUNT, **params).fit(X, y)
        settings = tree.model_.settings
        unpruned_tree = RegressionTree(
            prune=None, min_samples_leaf=settings.min_samples_leaf, n_jobs=THREAD_COUNT, **params
        )
        fit_time = time_fastest_call(partial(unpruned_tree.fit, X, y)).seconds
        stability_time = time_fastest_call(partial(tree.stability, X, y), repeats=1).seconds
        yield {
            "table": f"{len(y):,} × 20, {settings.leaves} leaves",
            "plain fit": format_duration(fit_time),
            "100 resamples, in plain fits": format_metric(stability_time / fit_time, at_most=50),
        }


def compare_with_shap(options):
    from shap import TreeExplainer
    from sklearn.tree import DecisionTreeRegressor

    X, y = make_data(50_000, options)
    X = X.astype(np.float32)
    for max_depth, row_count in ((4, 50_000), (8, 10_000), (14, 500)):
        tree = RegressionTree(prune=None, max_depth=max_depth, n_jobs=THREAD_COUNT).fit(X, y)
        explainer = TreeExplainer(DecisionTreeRegressor(max_depth=max_depth).fit(X, y))
        explained_rows = X[:row_count]
        explain = partial(tree.explain, explained_rows, method="shapley")
        explain_with_shap = partial(explainer.shap_values, explained_rows, check_additivity=False)
        vartree_time = time_fastest_call(explain).seconds
        peer_time = time_fastest_call(explain_with_shap).seconds
        yield {
            "tree": f"depth {max_depth}, {len(explained_rows):,} rows explained",
            "vartree": format_duration(vartree_time),
            "SHAP": format_duration(peer_time),
            "ratio": format_metric(peer_time / vartree_time, at_least=1),
        }


def measure_false_positives(options):
    """Split each table at random, so that any reported drift is a false positive."""
    tables = DEVELOPMENT_TABLES + UNSEEN_TABLES + LINEAR_DEVELOPMENT_TABLES
    datasets = [table.load_data() for table in tables]
    max_row_count = int(6000 * options.scale)
    for params in DRIFT_FIT_PARAMS:
        detections = []
        for (X, y), (seed, fraction) in product(datasets, enumerate(TRAINING_FRACTIONS)):
            if params.get("criterion") == "poisson" and y.min() <= 0:
                continue
            rows = np.random.default_rng(seed).permutation(len(y))[:max_row_count]
            training_rows, test_rows = np.split(rows, [int(fraction * len(rows))])
            tree = RegressionTree(n_jobs=THREAD_COUNT, **params)
            tree.fit(X.iloc[training_rows], y[training_rows])
            detections.append(has_alarm(tree.evaluate(X.iloc[test_rows], y[test_rows])))
        yield {
            "fit": str(params),
            "runs": str(len(detections)),
            "false alarms": format_metric(100 * np.mean(detections), "%", at_most=5),
        }


def simulate_verdicts(options):
    """Measure the false alarm rate on unchanged batches, and the power on perturbed ones."""
    rng = np.random.default_rng(0)
    trial_count = max(int(SIMULATION_TRIALS * options.scale), 1)
    for name, simulate_trial in VERDICT_CASES.items():
        trials = list(map(simulate_trial, range(trial_count)))
        for batch_kind in trials[0].batches:
            runs = [(tree, batch) for tree, batches in trials for batch in batches[batch_kind]]
            alarms = [has_alarm(evaluate_batch(*run)) for run in runs]
            row = {
                "case": name,
                "new rows": batch_kind,
                "false alarms": format_metric(100 * np.mean(alarms), "%", at_most=5),
            }
            for key, perturb in (("shuffled", shuffle_targets), ("doubled errors", double_errors)):
                results = [evaluate_batch(tree, perturb(tree, batch, rng)) for tree, batch in runs]
                row[key] = f"{np.mean([result.degraded for result in results]):.0%}"
            yield row


def run_suite(options):
    if options.is_selected("simulations"):
        print_table("The verdict on simulated rows", simulate_verdicts(options))
    if options.is_selected("alarms"):
        print_table("The verdict on fresh rows of real tables", measure_false_positives(options))
    if options.is_selected("predict"):
        print_table("Beside predict, on 1,000,000 × 20", compare_with_predict(options))
    if options.is_selected("stability"):
        print_table("Stability", measure_stability(options))
    if options.is_selected("shapley") and options.with_peers:
        print_table("Shapley values", compare_with_shap(options))
