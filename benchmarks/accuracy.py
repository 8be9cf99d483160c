"""Held-out error, size and interval coverage of a default fit, compared with YDF's default CART."""

from typing import NamedTuple

import numpy as np

from benchmarks.harness import THREAD_COUNT, format_metric, print_table
from benchmarks.tables import (
    DEVELOPMENT_TABLES,
    FRESH_TABLES,
    UNSEEN_TABLES,
    compute_geometric_mean,
    make_test_masks,
)
from vartree import RegressionTree


class FoldScores(NamedTuple):
    error: float
    """The held-out mean squared error divided by the variance of the target."""
    mean_size: float
    models: list


def fit_vartree(X, y, **params):
    tree = RegressionTree(n_jobs=THREAD_COUNT, **params).fit(X, y)
    return tree, tree.get_n_leaves()


def fit_ydf_cart(X, y):
    import ydf

    ydf.verbose(0)
    learner = ydf.CartLearner(label="target", task=ydf.Task.REGRESSION, num_threads=THREAD_COUNT)
    model = learner.train(X.assign(target=y))
    return model, (model.num_nodes() + 1) // 2


def cross_validate(fit, X, y):
    """Score `fit`, a function of X and y that returns a model and its size."""
    residuals = np.empty(len(y))
    sizes, models = [], []
    for is_test in make_test_masks(len(y)):
        model, size = fit(X[~is_test], y[~is_test])
        residuals[is_test] = model.predict(X[is_test]) - y[is_test]
        sizes.append(size)
        models.append(model)
    return FoldScores(np.mean(residuals**2) / y.var(), np.mean(sizes), models)


def measure_coverage(fold_trees, X, y):
    """Return the held-out coverage of the 90% intervals, as a table cell."""
    is_covered = np.empty(len(y), bool)
    for tree, is_test in zip(fold_trees, make_test_masks(len(y)), strict=True):
        lower, upper = tree.predict_interval(X[is_test], 0.9).T
        is_covered[is_test] = (lower <= y[is_test]) & (y[is_test] <= upper)
    coverage = is_covered.mean()
    # An interval that includes many zeros misses only in its upper tail.
    max_coverage = 0.97 if np.mean(y == 0) > 0.05 else 0.94
    if len(y) > 1000 and not 0.87 <= coverage <= max_coverage:
        return f"{coverage:.1%} **missed**"
    return f"{coverage:.1%}"


def format_score(error, leaf_count):
    return f"{error:.3f} / {leaf_count:.0f}"


def make_row(name, *, rows="", score="", peer_score="", coverage="", pruned_coverage=""):
    return {
        "table": name,
        "rows": rows,
        "error / leaves": score,
        "YDF": peer_score,
        "90% interval covers": coverage,
        "pruned to 4 leaves": pruned_coverage,
    }


def compare_with_ydf(tables, options):
    scores = []
    for table in options.select_by_name(tables):
        X, y = table.load_data()
        error, leaf_count, trees = cross_validate(fit_vartree, X, y)
        peer_error = peer_leaf_count = np.nan
        if options.with_peers:
            peer_error, peer_leaf_count, _ = cross_validate(fit_ydf_cart, X, y)
        scores.append((error, leaf_count, peer_error, peer_leaf_count))
        yield make_row(
            table.name,
            rows=f"{len(y):,}",
            score=format_score(error, leaf_count),
            peer_score=format_score(peer_error, peer_leaf_count),
            coverage=measure_coverage(trees, X, y),
            pruned_coverage=measure_coverage([tree.pruned(4) for tree in trees], X, y),
        )
    if not scores:
        return
    means = map(compute_geometric_mean, zip(*scores, strict=True))
    error, leaf_count, peer_error, peer_leaf_count = means
    yield make_row(
        "**geometric mean**",
        score=format_score(error, leaf_count),
        peer_score=format_score(peer_error, peer_leaf_count),
    )
    error_ratio = format_metric(error / peer_error, at_most=0.97)
    size_ratio = format_metric(leaf_count / peer_leaf_count, at_most=0.6)
    yield make_row("**ratio to YDF**", score=f"{error_ratio} / {size_ratio}")


def run_suite(options):
    print_table("Accuracy, development tables", compare_with_ydf(DEVELOPMENT_TABLES, options))
    print_table("Accuracy, unseen tables", compare_with_ydf(UNSEEN_TABLES, options))
    print_table("Accuracy, fresh tables", compare_with_ydf(FRESH_TABLES, options))
