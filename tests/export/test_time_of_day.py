"""The time of day of a timestamp as a feature, from the fit to every export."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from export_cases import assert_same_predictions, ignore_unseen_value_warnings, run_exported_python
from sql_engines import parametrize_engines

from vartree import RegressionTree, load


def make_load_table(step_time="08:30", timezone=None):
    """Return timestamps 15 minutes apart, and a target that steps up daily at `step_time`."""
    times = pd.Series(pd.date_range("2025-03-20", periods=96 * 20, freq="15min", tz=timezone))
    noise = np.random.default_rng(0).normal(size=len(times))
    y = 10 + 30 * (times.dt.strftime("%H:%M") >= step_time) + noise
    return pd.DataFrame({"at": times.dt.as_unit("us")}), y


def make_new_rows(timezone=None):
    """Return every sixth second of one hour, the times just before and after, and a missing one."""
    times = pd.Series(pd.date_range("2025-07-01 08:00", periods=600, freq="6s", tz=timezone))
    times = pd.concat([times, times - pd.Timedelta(1, "us"), times + pd.Timedelta(0.7, "s")])
    times = times.reset_index(drop=True).dt.as_unit("us")
    return pd.DataFrame({"at": times.mask(times.index == 0)})


@cache
def fit_load_tree(leaves):
    return RegressionTree(leaves=leaves).fit(*make_load_table())


def get_used_features(tree):
    return [tree.model_.features[index].name for index in tree.model_.tree.used_columns]


@pytest.mark.slow
@pytest.mark.parametrize("leaves", ["mean", "linear"])
@ignore_unseen_value_warnings
@pytest.mark.filterwarnings("ignore:The 'generic' unit:DeprecationWarning")  # in plot_fit
def test_a_step_within_an_hour_is_found_and_exported(leaves, tmp_path):
    X, y = make_load_table()
    fit_load_tree(leaves).save(tmp_path / "model.json")
    tree = load(tmp_path / "model.json")
    assert get_used_features(tree) == ["time of at"]
    assert tree.evaluate(X, y).rmse == pytest.approx(1, abs=0.05)
    assert "time of at" in tree.steps(X, y).to_text()
    tree.report(tmp_path / "report.html", X, y)
    tree.plot_fit(X, y, tmp_path / "fit.svg")
    tree.to_excel(tmp_path / "model.xlsx")
    rows = make_new_rows()
    assert_same_predictions(run_exported_python(tree, rows), tree, rows)
    session = onnxruntime.InferenceSession(tree.to_onnx().SerializeToString())
    (actual,) = session.run(None, {"at": rows["at"].to_numpy().view(np.int64)})
    assert_same_predictions(actual, tree, rows)


def test_the_threshold_is_printed_as_a_time_of_day():
    assert "time of at ≤ 08:22:30" in fit_load_tree("mean").to_text()


@pytest.mark.slow
def test_a_step_on_the_hour_uses_the_hour():
    assert get_used_features(RegressionTree().fit(*make_load_table("09:00"))) == ["hour of at"]


@pytest.mark.slow
def test_dask_finds_the_same_threshold(no_cluster):
    X, y = make_load_table()
    tree = RegressionTree(prune=None, max_depth=1, date_parts=["time"])
    tree.fit(dd.from_pandas(X, npartitions=3), dd.from_pandas(y, npartitions=3))
    assert tree.model_.tree.threshold[0] == 8 * 3600 + 22.5 * 60


@pytest.mark.parametrize("leaves", ["mean", "linear"])
@ignore_unseen_value_warnings
def test_sql_computes_the_time_of_day(engine, leaves):
    engine.assert_predictions_match(fit_load_tree(leaves), make_new_rows())


@parametrize_engines("sqlite")
@pytest.mark.slow
def test_sqlite_uses_the_utc_offset_of_each_value(engine):
    X, y = make_load_table(timezone="Europe/Berlin")
    tree = RegressionTree().fit(X.map(pd.Timestamp.isoformat), y)
    rows = make_new_rows("Europe/Berlin").dropna().map(pd.Timestamp.isoformat)
    engine.assert_predictions_match(tree, rows.astype(object))
