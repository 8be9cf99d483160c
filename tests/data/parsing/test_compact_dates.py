"""Eight-digit numbers such as 20210131 are dates only where there is evidence for it."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from input_files import (
    compute_file_rmse,
    load_exported_predict,
    predict_file,
    set_schema_sample_bytes,
    write_column,
    write_frame,
)

from vartree import DataWarning, InputError, RegressionTree, load, read_table
from vartree.data.parsing.read_options import ReadOptions
from vartree.io.multi_file import read_files

pytestmark = pytest.mark.usefixtures("vartree")

DATES = pd.Series(pd.date_range("2021-01-01", periods=120))
DATE_STRINGS = DATES.dt.strftime("%Y%m%d")
DATE_INTEGERS = DATE_STRINGS.astype(int)
TARGETS = np.where(DATES.dt.day_of_week > 4, 10.0, 0.0)


@pytest.mark.parametrize(
    ("name", "cells", "is_date"),
    [
        ("x", ["NA", "20210131", "20210201"], True),
        ("x", ["20210131.0", "", "20210201.0"], True),
        ("OrderDate", ["20210101", "20210102"], True),
        ("date_id", ["18690101"], True),
        ("x", range(20210101, 20210129), False),
        ("update", range(20210101, 20210129), False),
        ("x", range(20210101, 20210229), False),
        ("StudentID", ["20210101", "20210102", "20210201"], False),
        ("date", ["20210131", "20210229"], False),
        ("x", ["10000101", "10000201"], False),
        ("x", ["20210131", "20210201.5"], False),
        ("x", ["$20210131", "$20210201"], False),
    ],
)
def test_eight_digits_are_dates_only_with_evidence(name, cells, is_date):
    values = read_table(write_column(cells, name))[name]
    assert pa.types.is_timestamp(values.type) == is_date
    if is_date:
        date_cells = [cell for cell in cells if cell not in ("", "NA")]
        expected = [dt.datetime.strptime(cell[:8], "%Y%m%d") for cell in date_cells]
        assert values.drop_null().to_pylist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("training_format", ["csv", "xlsx", "json", "python"])
def test_compact_date_model_accepts_integers_and_strings(training_format, vartree):
    frame = pd.DataFrame({"x": DATE_INTEGERS, "y": TARGETS})
    if training_format == "python":
        RegressionTree().fit({"x": DATE_STRINGS}, TARGETS).save("m.json")
    else:
        vartree("fit", write_frame(frame, training_format), "--target", "y", "-o", "m.json")
    tree = load("m.json")
    assert "x is Sat or Sun" in tree.to_text()
    assert tree.model_.columns[0].parse_format.is_compact

    expected = TARGETS.tolist()
    for suffix in ("csv", "xlsx", "json", "parquet"):
        path = write_frame(frame, suffix)
        assert predict_file(vartree, path) == expected
        assert compute_file_rmse(vartree, path) == 0
    predict = load_exported_predict(tree)
    numeric_columns = [DATE_INTEGERS.astype(dtype) for dtype in (int, float, "category")]
    for column in (*numeric_columns, DATE_STRINGS, DATES):
        table = pd.DataFrame({"x": column})
        for X in (table, pl.from_pandas(table), pa.table(table)):
            assert tree.predict(X).tolist() == expected
        assert [predict({"x": value}) for value in column] == expected
    with pytest.warns(DataWarning, match="'x'.*missing value"):
        assert tree.predict({"x": [np.nan]})[0] == predict({"x": None})

    with pytest.raises(InputError, match=r"'x'.*20241231.*20210230"):
        tree.predict({"x": [20210101, 20210230]})
    with pytest.raises(ValueError, match="'x'"):
        predict({"x": 20210230})
    assert "'20210230'" in vartree("predict", "m.json", write_column([20210230]), status=1).err


@pytest.mark.filterwarnings("ignore:.*is a row index:vartree.DataWarning")
def test_numeric_model_reads_eight_digits_as_numbers(vartree):
    frame = pd.DataFrame({"day": DATE_INTEGERS, "y": np.arange(120.0)})
    path = write_frame(frame, "csv")
    RegressionTree(prune=None).fit(frame[["day"]], frame["y"]).save("m.json")
    assert load("m.json").model_.columns[0].kind == "number"
    assert predict_file(vartree, path) == frame["y"].tolist()
    assert compute_file_rmse(vartree, path) == 0
    RegressionTree(prune=None).fit(frame[["day"]].to_numpy(), frame["y"]).save("m.json")
    assert compute_file_rmse(vartree, path) == 0
    assert read_table(write_frame(frame, "parquet"))["day"].type == pa.int64()


@pytest.mark.parametrize("sample_bytes", [2**21, 1])
def test_compact_dates_are_inferred_across_files(sample_bytes, monkeypatch):
    set_schema_sample_bytes(monkeypatch, sample_bytes)
    paths = [Path("a.csv"), Path("b.csv")]
    write_column(DATE_STRINGS[:31], path="a.csv")
    write_column([*DATE_STRINGS[:9], "20210201"], path="b.csv")
    assert read_files(paths, ReadOptions()).table["x"][-1].as_py() == dt.datetime(2021, 2, 1)
    write_column([*DATE_STRINGS[31:40], "20210230"], path="b.csv")
    assert read_files(paths, ReadOptions()).table["x"][-1].as_py() == 20210230
