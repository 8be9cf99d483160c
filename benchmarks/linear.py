"""Error, size and time of linear leaves, compared with other libraries."""

import sys
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.accuracy import cross_validate, fit_vartree, measure_coverage
from benchmarks.harness import (
    THREAD_COUNT,
    format_duration,
    format_metric,
    print_table,
    time_call,
    time_fastest_call,
)
from benchmarks.losses import ACCURACY_CASES, DEVIANCE_METRICS
from benchmarks.memory import call_in_new_process, measure_peak_bytes
from benchmarks.tables import (
    DEVELOPMENT_TABLES,
    FRESH_TABLES,
    LINEAR_DEVELOPMENT_TABLES,
    LINEAR_FRESH_TABLES,
    UNSEEN_TABLES,
    compute_geometric_mean,
    make_test_masks,
)
from benchmarks.workloads import Workload
from vartree import RegressionTree

# In each pair of (row_count, column_count), the second shape has ten times the cells.
SCALING_SHAPES = [((100_000, 20), (1_000_000, 20)), ((2_000, 300), (2_000, 3_000))]
# The heading of each ratio, and the target for its geometric mean.
MAX_MEAN_RATIOS = {
    "error / CatBoost's": None,
    "at 40 terms / CatBoost's": None,
    "time / LightGBM's": 3,
}


def fit_linear_tree(X, y, **params):
    tree, _ = fit_vartree(X, y, leaves="linear", **params)
    return tree, tree.get_n_terms()


def fit_catboost(X, y):
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(thread_count=THREAD_COUNT, verbose=0, allow_writing_files=False)
    return model.fit(X, y), 0


def rename_columns_by_index(X):
    return X.set_axis([f"x{index}" for index in range(X.shape[1])], axis=1)


def encode_one_hot(X):
    return rename_columns_by_index(pd.get_dummies(X, dtype=float).astype(float))


def time_lightgbm(X, y):
    from lightgbm import LGBMRegressor

    X = X.astype({name: "category" for name in X if X[name].dtype.kind not in "fiubM"})
    X = X.assign(**{name: X[name].astype("int64") for name in X if X[name].dtype.kind == "M"})
    X = rename_columns_by_index(X)
    return time_fastest_call(
        lambda: LGBMRegressor(n_jobs=THREAD_COUNT, verbose=-1).fit(X, y), min_total_seconds=0
    ).seconds


def make_row(name, metrics, max_ratios, mean_leaf_ratio="", coverage=""):
    """`metrics` are the error, the term count, and the ratios in `MAX_MEAN_RATIOS` order."""
    error, term_count, *ratios = metrics
    row = {"table": name, "error": f"{error:.3f}", "terms": f"{term_count:.1f}"}
    for heading, ratio in zip(MAX_MEAN_RATIOS, ratios, strict=True):
        row[heading] = format_metric(ratio, at_most=max_ratios.get(heading))
    return row | {"against mean leaves": mean_leaf_ratio, "90% interval covers": coverage}


def compare_accuracy(tables, options):
    tables = options.select_by_name(tables)
    if not tables:
        return
    all_metrics = []
    for table in tables:
        X, y = table.load_data()
        error, term_count, trees = cross_validate(fit_linear_tree, X, y)
        error_at_40 = cross_validate(partial(fit_linear_tree, max_terms=40), X, y).error
        mean_leaf_error = cross_validate(fit_vartree, X, y).error
        seconds = time_fastest_call(partial(fit_linear_tree, X, y), min_total_seconds=0).seconds
        catboost_error = lightgbm_seconds = np.nan
        if options.with_peers:
            catboost_error = cross_validate(fit_catboost, encode_one_hot(X), y).error
            lightgbm_seconds = time_lightgbm(X, y)
        metrics = (
            error,
            term_count,
            error / catboost_error,
            error_at_40 / catboost_error,
            seconds / lightgbm_seconds,
        )
        all_metrics.append(metrics)
        yield make_row(
            table.name,
            metrics,
            max_ratios={},
            mean_leaf_ratio=format_metric(error / mean_leaf_error, at_most=1.1),
            coverage=measure_coverage(trees, X, y),
        )
    means = map(compute_geometric_mean, zip(*all_metrics, strict=True))
    yield make_row("**geometric mean**", means, MAX_MEAN_RATIOS)
    yield make_row("**median**", np.median(all_metrics, axis=0), {})
    yield make_row("**worst**", np.max(all_metrics, axis=0), {})


def make_glm(criterion):
    """Return a GLM on all columns, with a penalty that only keeps empty levels finite."""
    from sklearn.linear_model import GammaRegressor, PoissonRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    regressor = PoissonRegressor if criterion == "poisson" else GammaRegressor
    return make_pipeline(StandardScaler(), regressor(alpha=1e-4, solver="newton-cholesky"))


def compare_with_glm(options):
    ratios = []
    for table, criterion, exposure_name in ACCURACY_CASES:
        if not options.is_selected(table.name):
            continue
        X, y = table.load_data()
        exposure = X.pop(exposure_name).to_numpy(float) if exposure_name else np.ones(len(y))
        rates, X_one_hot = y / exposure, encode_one_hot(X)
        predictions, glm_predictions = np.empty((2, len(y)))
        for is_test in make_test_masks(len(y)):
            tree = RegressionTree(criterion=criterion, leaves="linear", n_jobs=THREAD_COUNT)
            train_exposure = exposure[~is_test]
            tree.fit(X[~is_test], y[~is_test], exposure=train_exposure if exposure_name else None)
            predictions[is_test] = tree.predict(X[is_test])
            glm = make_glm(criterion)
            weights = {f"{criterion}regressor__sample_weight": train_exposure}
            glm.fit(X_one_hot[~is_test], rates[~is_test], **weights)
            glm_predictions[is_test] = glm.predict(X_one_hot[is_test])
        deviance, glm_deviance = (
            DEVIANCE_METRICS[criterion](rates, values, sample_weight=exposure)
            for values in (predictions, glm_predictions)
        )
        ratios.append(deviance / glm_deviance)
        yield {"table": f"{table.name}, {criterion}", "ratio": format_metric(ratios[-1])}
    if ratios:
        mean_ratio = format_metric(compute_geometric_mean(ratios), at_most=1)
        yield {"table": "**geometric mean**", "ratio": mean_ratio}


def compare_with_cubist(options):
    X, y = Workload(100_000, 20, None, "float64").scale_rows(options.scale).make_data()
    vartree_time = time_fastest_call(lambda: fit_linear_tree(X, y)).seconds
    peer_time = np.nan
    if options.with_peers:
        from cubist import Cubist

        peer_time = time_fastest_call(lambda: Cubist(random_state=0).fit(X, y)).seconds
    yield {
        "table": f"{len(y):,} × 20",
        "vartree": format_duration(vartree_time),
        "Cubist": format_duration(peer_time),
        "ratio": format_metric(peer_time / vartree_time, at_least=10),
    }


def measure_seconds_and_bytes(workload):
    fit_linear_tree(*Workload(30_000, 5, None, "float64").make_data())  # loads the kernels
    X, y = workload.make_data()
    peak_bytes, timing = measure_peak_bytes(lambda: time_call(lambda: fit_linear_tree(X, y)))
    return timing.seconds, peak_bytes


def measure_scaling(options):
    for shapes in SCALING_SHAPES:
        workloads = [
            Workload(*shape, None, "float64").scale_rows(options.scale) for shape in shapes
        ]
        small_time, small_bytes = call_in_new_process(measure_seconds_and_bytes, workloads[0])
        large_time, large_bytes = call_in_new_process(measure_seconds_and_bytes, workloads[1])
        names = [f"{workload.row_count:,} × {workload.column_count:,}" for workload in workloads]
        yield {
            "tables": " and ".join(names),
            "time": f"{format_duration(small_time)} and {format_duration(large_time)}",
            "its growth": format_metric(large_time / small_time, at_most=12),
            "peak extra memory": f"{small_bytes / 1e6:.0f} MB and {large_bytes / 1e6:.0f} MB",
            "growth": format_metric(large_bytes / max(small_bytes, 1), at_most=12),
        }


def run_suite(options):
    table_groups = {
        "development tables": DEVELOPMENT_TABLES,
        "other tables that were tuned to": UNSEEN_TABLES + LINEAR_DEVELOPMENT_TABLES + FRESH_TABLES,
        "fresh tables": LINEAR_FRESH_TABLES,
    }
    for group_name, tables in table_groups.items():
        print_table(f"Linear leaves, {group_name}", compare_accuracy(tables, options))
    print_table("Linear leaves, deviance against a GLM on all columns", compare_with_glm(options))
    if options.is_selected("speed"):
        print_table("Linear leaves, fit with cross-validation", compare_with_cubist(options))
    if options.is_selected("scaling") and sys.platform == "linux":
        print_table("Linear leaves, ten times the table", measure_scaling(options))
