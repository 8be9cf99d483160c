"""Sparse matrices, lazy frames, DuckDB relations and single columns as input."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from vartree import InputError, RegressionTree

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"group": RNG.choice(list("abcde"), 300), "x": RNG.random(300)})
TARGET = FRAME["x"].to_numpy() + (FRAME["group"] > "b").to_numpy()


def compute_fitted_values(X, y=TARGET):
    return RegressionTree().fit(X, y).predict(X).tolist()


def test_one_hot_pipeline_predicts_group_means():
    X = FRAME[["group"]]
    pipeline = make_pipeline(OneHotEncoder(), RegressionTree(prune=None)).fit(X, TARGET)
    group_means = pd.Series(TARGET).groupby(FRAME["group"]).transform("mean")
    assert pipeline.predict(X) == pytest.approx(group_means)


@pytest.mark.parametrize("sparse_type", [sparse.csr_matrix, sparse.coo_array, sparse.dok_matrix])
@pytest.mark.filterwarnings("ignore:Possible target leakage:vartree.DataWarning")
def test_sparse_matrix_matches_dense_matrix(sparse_type):
    dense = pd.get_dummies(FRAME).to_numpy(float)
    assert compute_fitted_values(sparse_type(dense)) == compute_fitted_values(dense)


def test_oversized_sparse_matrix_is_rejected_with_its_dense_size():
    with pytest.raises(InputError, match=r"1,000,000 × 1,000,000.* 8,000\.0 GB"):
        RegressionTree().fit(sparse.eye(10**6), np.zeros(10**6))


@pytest.mark.slow
@pytest.mark.parametrize(
    "make_lazy",
    [lambda frame: pl.from_pandas(frame).lazy(), duckdb.from_df],
    ids=["polars", "duckdb"],
)
def test_lazy_table_matches_collected_table(make_lazy):
    X, y = make_lazy(FRAME), make_lazy(pd.DataFrame({"y": TARGET}))
    assert compute_fitted_values(X) == compute_fitted_values(X, y) == compute_fitted_values(FRAME)
    tree = RegressionTree().fit(X, y)
    assert tree.evaluate(X, y).r2 == pytest.approx(tree.score(X, y))
    assert tree.steps(X, y).nodes[0].best_column_name == "group"


@pytest.mark.parametrize("name", ["group", "x"])
@pytest.mark.parametrize("convert", [pd.Series, pl.from_pandas, list])
def test_single_column_can_be_a_series_or_a_list(convert, name):
    assert compute_fitted_values(convert(FRAME[name])) == compute_fitted_values(FRAME[[name]])
