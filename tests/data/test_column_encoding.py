"""Encoding single columns: dates, times, categories and missing-value tokens."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from export_cases import fit_with_missing_codes
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal
from tree_helpers import make_weekend_target, partition_frame

from vartree import DataWarning, InputError, RegressionTree, load, read_table
from vartree.data.encoding import prepare_dataset
from vartree.data.prediction_encoding import encode_features
from vartree.data.schema import Column

MICROSECONDS_PER_DAY = 86_400e6
DAYS = pd.Series(pd.date_range("2018-01-01", periods=1100))
NUMBER_COLUMN = Column("size", "number")
CATEGORY_COLUMN = Column("text", "category", ("a", "b"))
BOOLEAN_COLUMN = Column("flag", "boolean", ("false", "true"))
DATE_COLUMN = Column("day", "date", timezone_kind="naive")
# The rank order differs from the alphabetical order.
ORDERED_LEVELS = [f"level {rank * 37 % 101}" for rank in range(101)]


def fit_encode_values(values, **options):
    """Return the inferred column and the encoded `values`."""
    table = prepare_dataset({"a": values}, np.zeros(len(values)), **options).table
    return table.columns[0], table.values[0]


def encode_new_values(column, values):
    return encode_features({column.name: values}, (column,), True, [0]).values[0]


@pytest.mark.parametrize(
    "values",
    [
        np.array(["1970-01-02", "NaT"], "M8[D]"),
        np.array(["1970-01-02", "NaT"], "M8[ns]"),
        pd.Series(pd.to_datetime(["1970-01-02 01:00+01:00", None])),
        pd.Series(pd.PeriodIndex(["1970-01-02", None], freq="D")),
        pl.Series([dt.datetime(1970, 1, 2), None]).dt.convert_time_zone("Asia/Tokyo"),
        [dt.datetime.fromisoformat("1970-01-01T19:00-05:00"), pd.NaT],
        [pd.Timestamp("1970-01-02"), nan],
    ],
)
def test_dates_are_encoded_as_utc_microseconds(values):
    column, encoded = fit_encode_values(values)
    assert column.kind == "date"
    assert_array_equal(encoded, [MICROSECONDS_PER_DAY, nan])


def test_datetime_after_a_date_keeps_its_time():
    _, encoded = fit_encode_values([dt.date(1970, 1, 1), dt.datetime(1970, 1, 1, 12)])
    assert_array_equal(encoded, [0, MICROSECONDS_PER_DAY / 2])


@pytest.mark.parametrize(
    "date_format", ["%d/%m/%Y", "%m/%d/%y %I:%M %p", "%a %d %B %Y", "%Y-%m-%d"]
)
@pytest.mark.slow
def test_estimator_and_command_parse_date_strings_identically(date_format, vartree):
    columns = {"d": DAYS.dt.strftime(date_format), "y": make_weekend_target(DAYS)}
    pd.DataFrame(columns).to_csv("table.csv", index=False)
    frame = pd.read_csv("table.csv")
    tree = RegressionTree().fit(frame[["d"]], frame["y"])
    assert tree.to_text() + "\n" == vartree("fit", "table.csv", "--target", "y").out
    assert "d is Sat or Sun" in tree.to_text()
    assert tree.predict(frame[:7]).tolist() == tree.predict({"d": DAYS[:7]}).tolist()

    categorical_tree = RegressionTree(categorical_features=["d"], prune=None, max_depth=1)
    assert categorical_tree.fit(frame, frame["y"]).model_.columns[0].kind == "category"
    table = read_table("table.csv", categorical="d")
    assert RegressionTree().fit(table, frame["y"]).model_.columns[0].kind == "category"


def test_ambiguous_date_order_is_rejected():
    with pytest.raises(InputError, match=r"'01/02/2024'.*day or the month.*categorical_features"):
        RegressionTree().fit({"d": ["01/02/2024", "03/04/2024"]}, [1, 2])


def test_dates_mixed_with_other_strings_are_categories():
    with pytest.warns(DataWarning, match="soon"):
        tree = RegressionTree().fit({"d": [*DAYS[:9].astype(str), "soon"]}, np.arange(10))
    assert tree.model_.columns[0].kind == "category"


@pytest.mark.usefixtures("no_cluster")
@pytest.mark.slow
def test_partitions_agree_on_date_order_and_century():
    days = pd.Series(pd.date_range("1950-01-01", "1989-12-31", freq="9D"))
    y = make_weekend_target(days) + days.dt.year
    frame = pd.DataFrame({"d": days.dt.strftime("%d/%m/%y"), "y": y})
    partitioned = partition_frame(frame, [2, 500, 1000])  # the first partition's order is ambiguous
    tree = RegressionTree().fit(partitioned, partitioned["y"])
    assert tree.to_text() == RegressionTree().fit(frame.assign(d=days), frame["y"]).to_text()

    ambiguous = partition_frame(frame[:2], [1])
    with pytest.raises(InputError, match="day or the month"):
        RegressionTree().fit(ambiguous, ambiguous["y"])


@pytest.mark.parametrize(
    ("values", "threshold"),
    [
        (["8:05", "14:30"], "11:17:30"),
        (["12:10 AM", "2:30 pm"], "07:20"),
        ([dt.time(8), dt.time(9)], "08:30"),
        (["20:00:00", "41:20:00"], "30:40:00"),
        (["-0:30:00", "0:10:00"], "-0:10:00"),
        (["0 days 01:00:00", "1 day, 1:00:01"], "13:00:00.5"),
        (pd.to_timedelta([10, 30], "D"), "20 days"),
    ],
)
def test_time_and_duration_thresholds_round_trip_through_text(values, threshold):
    tree = RegressionTree(prune=None).fit({"t": values}, [0, 1])
    assert f"t ≤ {threshold}" in tree.to_text()
    assert tree.predict({"t": [threshold]}).tolist() == [0]


def make_pandas_categorical(values):
    used_categories = dict.fromkeys(value for value in values if value is not None)
    return pd.Series(pd.Categorical(values, ["unused", *used_categories]))


def make_chunked_dictionary(values):
    chunks = [pa.array(chunk, pa.string()) for chunk in (values[:1], values[1:])]
    return pa.chunked_array([chunk.dictionary_encode() for chunk in chunks])


CATEGORY_CONVERTERS = [
    list,
    lambda values: pd.Series(values, dtype="string"),
    make_pandas_categorical,
    lambda values: pl.Series(values, dtype=pl.Categorical),
    lambda values: pa.array(values, pa.string_view()),
    make_chunked_dictionary,
    lambda values: pa.array(values, pa.string()).dictionary_encode(null_encoding="encode"),
]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["", "NA", "nan", "None", "é", "a", "A", None]), min_size=1))
@pytest.mark.slow
def test_categories_are_sorted_and_decode_to_the_input(values):
    for convert in CATEGORY_CONVERTERS:
        column, codes = fit_encode_values(convert(values))
        assert list(column.categories) == sorted(set(values) - {None})
        decoded = [None if np.isnan(code) else column.categories[int(code)] for code in codes]
        assert decoded == values
        assert_array_equal(encode_new_values(column, convert(values[::-1])), codes[::-1])


def test_mixed_objects_are_categories():
    column, codes = fit_encode_values([1, "a", 1.0, True, None, nan, pd.NA, 2.5])
    assert column == Column("a", "category", ("1", "2.5", "a", "true"))
    assert_array_equal(codes, [0, 2, 0, 3, nan, nan, nan, 1])


def test_intervals_are_categories():
    column, _ = fit_encode_values(pd.cut(pd.Series([1, 7]), [0, 5, 10]))
    assert column.categories == ("(0, 5]", "(5, 10]")


@pytest.mark.parametrize("categorical_features", [["a"], [0], "a", [True], np.array([0])])
def test_numeric_categories_sort_and_match_as_numbers(categorical_features):
    training_values = [10, 3, -0.0, None, 0]
    column, codes = fit_encode_values(training_values, categorical_features=categorical_features)
    assert column == Column("a", "category", ("0", "3", "10"), has_numeric_categories=True)
    assert_array_equal(codes, [2, 1, 0, nan, 0])
    for values in ([3, 4], np.array([3, 4], "f4"), ["3", "x"], ["3.0", ""]):
        assert_array_equal(encode_new_values(column, values), [1, 3])


def test_numbers_match_string_categories_with_the_same_value():
    column = Column("a", "category", ("01", "07", "1.0", "2", "2.0", "True", "other"))
    assert_array_equal(encode_new_values(column, [7, 2, 1, 9, True, "7"]), [1, 3, 7, 7, 5, 7])


def test_large_integer_categories_with_nulls_stay_distinct():
    column, _ = fit_encode_values(pa.array([2**60, 2**60 + 1, None]), categorical_features=[0])
    assert column.categories == (str(2**60), str(2**60 + 1))


def make_ordered_frame():
    ranks = np.random.default_rng(0).permutation(len(ORDERED_LEVELS))
    levels = pd.Categorical.from_codes(ranks, ORDERED_LEVELS, ordered=True)
    return pd.DataFrame({"g": levels, "y": 5.0 * (ranks >= 60)})


def assert_single_ordered_split(tree_text):
    assert f"g ≥ {ORDERED_LEVELS[60]}" in tree_text
    assert "2 leaves" in tree_text


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_high_cardinality_ordered_category_is_split_by_rank(library):
    frame = make_ordered_frame()
    tables = {
        "pandas": frame[["g"]],
        "polars": pl.DataFrame({"g": pl.Series(list(frame["g"]), dtype=pl.Enum(ORDERED_LEVELS))}),
        "arrow": pa.table(frame[["g"]]),
    }
    tree = RegressionTree().fit(tables[library], frame["y"].to_numpy())
    assert_single_ordered_split(tree.to_text())


@pytest.mark.parametrize("file_count", [1, 2])
def test_parquet_files_keep_the_category_order(file_count, vartree):
    frame = make_ordered_frame()
    Path("table").mkdir()
    partitions = [frame] if file_count == 1 else [frame[:9], frame[9:]]
    for index, partition in enumerate(partitions):
        partition.to_parquet(f"table/{index}.parquet", row_group_size=40, index=False)
    assert_single_ordered_split(vartree("fit", "table", "--target", "y", "--na", "none").out)


def test_ordered_flag_sets_the_category_order(vartree):
    make_ordered_frame().to_csv("table.csv", index=False)
    order = "G=" + ", ".join(ORDERED_LEVELS).upper()
    output = vartree("fit", "table.csv", "--target", "y", "--ordered", order).out
    assert_single_ordered_split(output)


@pytest.mark.parametrize(
    "column",
    [NUMBER_COLUMN, CATEGORY_COLUMN, BOOLEAN_COLUMN, DATE_COLUMN],
    ids=lambda column: column.kind,
)
@pytest.mark.parametrize(
    "missing_values", [[None], [pd.NA], np.array([nan]), pa.nulls(1), pa.nulls(1, pa.string())]
)
def test_missing_value_of_any_type_is_valid_in_any_column(column, missing_values):
    assert_array_equal(encode_new_values(column, missing_values), [nan])


def test_new_values_are_encoded_as_the_training_kind():
    dates = encode_new_values(DATE_COLUMN, ["1970-01-02", "1970-01-02T00:00Z", None])
    assert_array_equal(dates, [MICROSECONDS_PER_DAY, MICROSECONDS_PER_DAY, nan])
    assert_array_equal(encode_new_values(BOOLEAN_COLUMN, ["True", "false", 1, 0.0]), [1, 0, 1, 0])
    assert_array_equal(encode_new_values(CATEGORY_COLUMN, ["new", "b"]), [2, 1])


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        (NUMBER_COLUMN, ["1.5", "oops"], "'size'.*number in row 2 .*'oops'"),
        (NUMBER_COLUMN, [None, dt.date(2020, 1, 1)], "'size'.*row 2 .*2020-01-01"),
        (BOOLEAN_COLUMN, ["maybe"], "'flag'.*true or false.*'maybe'"),
        (DATE_COLUMN, ["01/02/2020"], "'day'.*'01/02/2020'"),
        (DATE_COLUMN, [20200101], "'day'.*20200101"),
    ],
)
def test_error_names_the_column_and_the_invalid_value(column, values, message):
    with pytest.raises(InputError, match=message):
        encode_new_values(column, values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("leaves", ["mean", "linear"])
@pytest.mark.slow
def test_loaded_model_applies_missing_value_tokens(leaves):
    tree, X_with_tokens, X_with_nan = fit_with_missing_codes(leaves)
    expected = tree.predict(X_with_nan)
    assert len(tree.model_.tree.used_columns) == 3
    assert_array_equal(tree.predict(X_with_tokens), expected)

    X_with_strings = X_with_tokens.assign(x=X_with_nan["x"].astype(object).fillna("unknown"))
    assert_array_equal(tree.predict(X_with_strings), expected)

    is_missing = X_with_nan["x"].isna()
    float32_predictions = tree.predict(X_with_tokens.astype({"x": "f4"}))
    assert_array_equal(float32_predictions[is_missing], expected[is_missing])


def test_missing_value_tokens_apply_to_arrays(vartree):
    Path("table.csv").write_text("x,y\n1,1\n2,2\n-200,9\n")
    flags = ["--target", "y", "--na", "-200", "--prune", "none"]
    vartree("fit", "table.csv", *flags, "-o", "model.json")
    assert load("model.json").predict(np.array([[-200], [-199]])).tolist() == [9, 1]
