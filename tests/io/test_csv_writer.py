"""Quoting, formula escaping and value formats in CSV output."""

import csv
import io
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vartree.io.csv_writer import format_csv_header, format_csv_rows


def format_columns(*columns, decimal_mark="point"):
    return bytes(format_csv_rows(list(columns), decimal_mark)).decode()


def write_and_parse(column):
    """Return the cells of `column` as the csv module parses them from the output."""
    text = format_columns(column, pa.array(range(len(column))))
    return [row[0] for row in csv.reader(io.StringIO(text, newline=""))]


FORMULAS = [
    *("=1+1", "+A1", "-A1", "@SUM(A1)", "\tx", "\rx", "  =1", "\n=1", "\xa0=1", "=5", "-2+3"),
    *("-1+cmd|' /C calc'!A0", "-5 < x ≤ 3", "-R$5", "-E5", "+44 20 7946 0958", "-5\n=1"),
]
NON_FORMULAS = [
    *("-5", "-1,5", "-$4.00", "-3%", "-1.234,5 €", "-1 234", "-.5", "-1E-7", " -2 ", "+5", "-inf"),
    *("-", "a=b", " a", "", "'=1", "£5"),
]


@pytest.mark.parametrize(
    "make_array", [pa.array, lambda cells: pa.array(cells).dictionary_encode()]
)
def test_formulas_are_escaped_and_numbers_are_not(make_array):
    escaped = ["'" + cell.replace("\n=", "\n'=") for cell in FORMULAS]
    assert write_and_parse(make_array([*NON_FORMULAS, None, *FORMULAS, None])) == [
        *NON_FORMULAS,
        "",
        *escaped,
        "",
    ]
    assert write_and_parse(make_array(NON_FORMULAS)) == NON_FORMULAS


def test_header_is_escaped_and_quoted():
    assert bytes(format_csv_header(["=a,b", "-1", "c"])) == b'"\'=a,b",-1,c\n'


@given(st.lists(st.none() | st.text('a,"\r\n =@é;\t', max_size=4)), st.integers(0, 3))
@pytest.mark.slow
def test_csv_module_reads_the_cells_with_only_apostrophes_added(cells, offset):
    column = pa.array(cells, pa.large_string())[offset:]
    for cell, actual in zip(cells[offset:], write_and_parse(column), strict=True):
        assert actual.replace("'", "") == (cell or "")
        if not set(cell or "") & set("=@\t\r"):
            assert actual == (cell or "")


@settings(max_examples=500)
@given(st.lists(st.text('a,"\r\n =@+;\t', max_size=6), min_size=1))
@pytest.mark.slow
@pytest.mark.parametrize("decimal_mark", ["point", "comma"])
def test_no_separator_exposes_a_formula(decimal_mark, cells):
    text = format_columns(pa.array(["x"] * len(cells)), pa.array(cells), decimal_mark=decimal_mark)
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
            assert not any(field.lstrip(" ").startswith(("=", "@", "+")) for field in row)


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("a;=1+1", '"a;\'=1+1"'),
        ("a\t-B1", '"a\t\'-B1"'),
        ("a;-1+B1", '"a;\'-1+B1"'),
        ("a;b", '"a;b"'),
        ("a\tb", '"a\tb"'),
        ("1;-2.5;+3", '"1;-2.5;+3"'),
        ("a =1+1", '"a =1+1"'),
        ("a|=1+1", '"a|=1+1"'),
        ("sex = male", "sex = male"),
    ],
)
def test_separators_inside_a_cell(cell, expected):
    assert format_columns(pa.array([cell])) == expected + "\n"


@given(st.lists(st.floats(allow_nan=False)))
def test_floats_keep_every_digit(values):
    assert list(map(float, write_and_parse(pa.array(values, pa.float64())))) == values


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (-10.0, "-10.0"),
        (-(2**62) - 1, "-4611686018427387905"),
        (Decimal("-1.50"), "-1.50"),
        (True, "true"),
        (date(2024, 3, 31), "2024-03-31"),
        (datetime(2024, 3, 31, 2, tzinfo=UTC), "2024-03-31 02:00:00Z"),
        (datetime(2024, 3, 31, 2, 0, 0, 500), "2024-03-31 02:00:00.000500"),
        (timedelta(seconds=2), "2000000 us"),
        (b"=\xff", r"'=\xff"),
        ({"a": ["é", None], "b": date(2024, 1, 2)}, '{"a": ["é", null], "b": "2024-01-02"}'),
        (None, ""),
    ],
)
def test_typed_values(value, expected):
    assert write_and_parse(pa.array([value, None])) == [expected, ""]
