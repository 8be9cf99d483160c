"""The estimator: scikit-learn compatibility, persistence, concurrency and scoring."""

import inspect
import multiprocessing
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import AdaBoostRegressor, BaggingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from vartree import DataWarning, InputError, RegressionTree, load

SHOPS = {
    "town": ["Ayr", "Bath", "Ayr", None, "Cork", "Bath"],
    "floor": [10.0, 20.0, None, 40.0, 50.0, 60.0],
    "chain": [1, 2, 3, 1, 2, 3],
}
SALES = [3.0, 50.0, 5.0, 20.0, 8.0, 70.0]

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="requires fork and SIGINT")


def make_sine_data(row_count):
    random = np.random.default_rng(0)
    X = random.random((row_count, 4), np.float32)
    return X, 10 * np.sin(3 * X[:, 0]) + 5 * X[:, 1] + random.normal(size=row_count)


def fit_and_predict(n_jobs=2):
    X, y = make_sine_data(20_000)  # large enough for the thread pool
    return RegressionTree(prune=None, max_depth=7, n_jobs=n_jobs).fit(X, y).predict(X)


@parametrize_with_checks([RegressionTree()])
@pytest.mark.slow
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("make_frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_frames_fit_and_predict_by_name(make_frame):
    tree = RegressionTree(prune=None).fit(make_frame(SHOPS), SALES)
    assert tree.feature_names_in_.tolist() == list(SHOPS)
    assert tree.n_features_in_ == 3
    shuffled = {"extra": SALES, **dict(reversed(SHOPS.items()))}
    assert_allclose(tree.predict(make_frame(shuffled)), SALES)
    for row, sales in zip(pa.table(SHOPS).to_pylist(), SALES, strict=True):
        single_row = make_frame({name: [value] for name, value in row.items()})
        assert_allclose(tree.predict(single_row), [sales])


def test_only_used_columns_are_required():
    tree = RegressionTree(prune=None).fit({"unused": [0, 0], "size": [1, 2]}, [3, 4])
    assert tree.predict([{"size": 2}]).tolist() == [4]
    with pytest.raises(InputError, match="'size'"):
        tree.predict([{"unused": 0}])


def test_fit_without_names_removes_feature_names():
    tree = RegressionTree().fit(SHOPS, SALES).fit([[1], [2]], [3, 4])
    assert not hasattr(tree, "feature_names_in_")


def test_shape_and_score_match_scikit_learn():
    X, y = make_sine_data(500)
    tree = RegressionTree(prune=None, max_depth=4, min_samples_leaf=5).fit(X, y)
    reference = DecisionTreeRegressor(max_depth=4, min_samples_leaf=5).fit(X, y)
    assert tree.get_depth() == reference.get_depth()
    assert tree.get_n_leaves() == reference.get_n_leaves()
    assert tree.score(X, y) == pytest.approx(reference.score(X, y))
    assert len(set(zip(tree.apply(X), reference.apply(X), strict=True))) == tree.get_n_leaves()


def test_save_pickle_and_clone_preserve_the_tree(tmp_path):
    tree = RegressionTree(criterion="sdr", max_depth=2, categorical_features=["chain"])
    expected = tree.fit(SHOPS, SALES).predict(SHOPS)
    tree.save(tmp_path / "model.json")
    loaded = load(tmp_path / "model.json")
    for restored in (loaded, pickle.loads(pickle.dumps(tree)), clone(loaded).fit(SHOPS, SALES)):
        assert_array_equal(restored.predict(SHOPS), expected)
        assert restored.to_text() == tree.to_text()
        assert restored.categorical_features == ["chain"]


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("predict", [SHOPS]),
        ("apply", [SHOPS]),
        ("get_depth", []),
        ("get_n_leaves", []),
        ("to_text", []),
    ],
)
def test_unfitted_tree_raises_not_fitted_error(method, arguments):
    with pytest.raises(NotFittedError):
        getattr(RegressionTree(), method)(*arguments)


def test_invalid_parameter_is_rejected_by_fit():
    with pytest.raises(InputError, match="max_depth"):
        RegressionTree(max_depth=-1).fit(SHOPS, SALES)


@pytest.mark.slow
def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), RegressionTree())
    search = GridSearchCV(pipeline, {"regressiontree__max_depth": np.array([1, 5])}, cv=3)
    assert search.fit(*make_sine_data(600)).best_params_ == {"regressiontree__max_depth": 5}


@pytest.mark.parametrize("ensemble_type", [BaggingRegressor, AdaBoostRegressor])
@pytest.mark.slow
def test_ensemble_scores_higher_than_a_single_tree(ensemble_type):
    X, y = make_sine_data(1500)
    single_tree = RegressionTree().fit(X[:500], y[:500])
    ensemble = ensemble_type(RegressionTree(), n_estimators=10, random_state=0)
    ensemble.fit(X[:500], y[:500])
    assert ensemble.score(X[500:], y[500:]) > single_tree.score(X[500:], y[500:])


def test_fits_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit_and_predict, [2] * 4)), [fit_and_predict(1)] * 4)


@requires_posix
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_fit_after_fork():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fit_and_predict).get(60), expected)


# With alternating targets each split separates one row, so this fit would take many minutes.
LONG_FIT_SCRIPT = """
import signal, threading
import numpy as np
from vartree import RegressionTree

signal.signal(signal.SIGINT, signal.default_int_handler)
x = np.arange(1_000_000.0)
RegressionTree(prune=None).fit(x[:50_000, None], x[:50_000])  # loads the kernels
timer = threading.Timer(0.5, print, ["growing"], {"flush": True})
try:
    timer.start()
    RegressionTree(min_samples_leaf=1).fit(x[:, None], x % 2)
except KeyboardInterrupt:
    timer.join()
    print("interrupted, threads:", threading.active_count())
"""


@requires_posix
@pytest.mark.slow
def test_sigint_stops_a_long_fit():
    command = [sys.executable, "-c", LONG_FIT_SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "growing\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30)[0] == "interrupted, threads: 1\n"
        finally:
            process.kill()


def test_every_public_method_has_a_signature_for_editors_and_help():
    tree = RegressionTree(prune=None).fit([[1.0], [2.0], [3.0]], [1.0, 2.0, 4.0])
    for instance in (tree, tree.steps([[1.0], [2.0], [3.0]], [1.0, 2.0, 4.0])):
        methods = inspect.getmembers(type(instance), inspect.isfunction)
        assert methods
        assert all(inspect.signature(method).parameters for _, method in methods)


def make_claims(row_count=3000):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.integers(18, 80, row_count)})
    exposure = pd.Series(random.uniform(0.01, 0.2, row_count), name="years")
    rates = np.select([X["age"] < 30, X["age"] < 45, X["age"] < 60], [40, 5, 25], 10)
    return X, pd.Series(random.poisson(rates * exposure), name="claims"), exposure


def test_score_requires_an_exposure_if_the_fit_had_one():
    X, y, exposure = make_claims()
    tree = RegressionTree(criterion="poisson").fit(X, y, exposure=exposure)
    expected = r2_score(y / exposure, tree.predict(X), sample_weight=exposure)
    assert tree.score(X, y, exposure=exposure) == pytest.approx(expected)
    for arguments in [(X, y), (X, y, exposure)]:  # the third is sample_weight
        with pytest.raises(InputError, match="exposure"):
            tree.score(*arguments)
    with pytest.raises(InputError, match="no exposure"):
        RegressionTree().fit(X, y).score(X, y, exposure=exposure)
    with pytest.warns(DataWarning, match="exposure"):
        tree.score(X, y, exposure=exposure[::-1])


@pytest.mark.slow
def test_grid_search_routes_the_exposure_to_fit_and_score():
    X, y, exposure = make_claims()
    search = GridSearchCV(RegressionTree(criterion="poisson"), {"max_depth": [1, 4]}, cv=3)
    with config_context(enable_metadata_routing=True):
        assert search.fit(X, y, exposure=exposure).best_params_ == {"max_depth": 4}
        assert search.fit(X, y).best_score_ > 0


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_score_reads_durations_as_fit_does(unit):
    X, y = make_sine_data(300)
    seconds = (60 * y).round()
    durations = pd.Series(pd.to_timedelta(seconds, "s")).astype(f"m8[{unit}]")
    tree = RegressionTree().fit(X, durations)
    assert tree.score(X, durations) == pytest.approx(r2_score(seconds, tree.predict(X)))


def test_from_dtype_takes_categorical_columns():
    X = pd.DataFrame(SHOPS).astype({"chain": "category"})
    tree = RegressionTree(categorical_features="from_dtype").fit(X, SALES)
    assert [column.kind for column in tree.model_.columns] == ["category", "number", "category"]


@pytest.mark.parametrize(
    ("interface", "expected_type"), [("spmatrix", csr_matrix), ("sparray", csr_array)]
)
def test_decision_path_follows_the_sparse_interface(interface, expected_type):
    with config_context(sparse_interface=interface):
        assert type(RegressionTree().fit(SHOPS, SALES).decision_path(SHOPS)) is expected_type


@pytest.mark.parametrize(
    "parameters",
    [{}, {"criterion": "poisson"}, {"criterion": "gamma"}, {"leaves": "linear", "link": "log"}],
)
def test_positive_only_tag_matches_the_rejection_of_negative_targets(parameters):
    tree = RegressionTree(**parameters)
    is_positive_only = get_tags(tree).target_tags.positive_only
    with pytest.raises(InputError) if is_positive_only else nullcontext():
        tree.fit(SHOPS, [-1.0, *SALES[1:]])


@pytest.mark.parametrize("row_count", [19, 20])
def test_auto_pruning_starts_at_twenty_rows(row_count):
    X, y = make_sine_data(row_count)
    tree = RegressionTree().fit(X, y)
    is_small = row_count < 20
    assert (tree.get_n_leaves() == row_count) == is_small
    assert hasattr(tree, "pruning_table_") != is_small
    assert ("too small to state an error" in tree.to_text()) == is_small
    assert RegressionTree(prune="min").fit(X, y).pruning_table_
