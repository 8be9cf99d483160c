"""Formatting of names, conditions and numbers."""

import ast
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vartree import RegressionTree
from vartree.data.schema import Column
from vartree.model.conditions import CategoryCondition, MissingCondition, RangeCondition
from vartree.render.text import formatting

SIZE = Column("Size", "number")
YEAR = Column("Built", "number", style="year")
BINARY = Column("Pool", "number", style="zero-one")
TOWN = Column("Town", "category")
LETTER = Column("K", "category", tuple("abcdefgh"))

NO_MISSING = {"includes_missing": False, "missing_in_training": False}
MISSING_INCLUDED = {"includes_missing": True, "missing_in_training": True}
MISSING_EXCLUDED = {"includes_missing": False, "missing_in_training": True}
MISSING_BY_DEFAULT = {"includes_missing": True, "missing_in_training": False}


def make_category_condition(column, categories, includes_unseen=False, **flags):
    return CategoryCondition(
        column,
        categories=tuple(categories),
        includes_unseen=includes_unseen,
        known_categories=column.category_set,
        **(NO_MISSING | flags),
    )


@pytest.mark.parametrize("text", ["Sunny", "New York", "São Paulo", "東京", "Oregon", "mass (g)"])
def test_unambiguous_name_is_not_quoted(text):
    assert formatting.quote_name(text) == text


@pytest.mark.parametrize(
    "text", ["", " a", "a ", "a,b", "missing", "a or b", "a *", "{", "\x1b[2J", "a\nb", "\u202ea"]
)
def test_ambiguous_name_is_quoted(text):
    assert ast.literal_eval(formatting.quote_name(text)) == text


@pytest.mark.slow
@given(st.text())
def test_quoted_name_is_printable_and_round_trips(text):
    quoted = formatting.quote_name(text)
    assert quoted.isprintable()
    assert (ast.literal_eval(quoted) if quoted.startswith('"') else quoted) == text


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (
            RangeCondition(SIZE, **NO_MISSING, lower_bound=1200, upper_bound=1500),
            "1,200 < Size ≤ 1,500",
        ),
        (RangeCondition(SIZE, **MISSING_INCLUDED, lower_bound=2.5), "Size > 2.5 or missing"),
        (RangeCondition(SIZE, **MISSING_BY_DEFAULT, upper_bound=2.5), "Size ≤ 2.5"),
        (
            RangeCondition(SIZE, **MISSING_BY_DEFAULT, upper_bound=2.5, is_explicit_default=True),
            "Size ≤ 2.5 *",
        ),
        (RangeCondition(YEAR, **NO_MISSING, lower_bound=1973.5), "Built > 1973.5"),
        (RangeCondition(BINARY, **NO_MISSING, upper_bound=0.5), "Pool = 0"),
        (RangeCondition(BINARY, **MISSING_INCLUDED, lower_bound=0.5), "Pool = 1 or missing"),
        (
            RangeCondition(BINARY, **NO_MISSING, lower_bound=0.5, upper_bound=1.5),
            "0.5 < Pool ≤ 1.5",
        ),
        (RangeCondition(SIZE, **MISSING_EXCLUDED), "Size is present"),
        (MissingCondition(SIZE, **MISSING_INCLUDED), "Size is missing"),
        (make_category_condition(LETTER, "abcdef", includes_unseen=True), "K not in {g, h}"),
        (make_category_condition(LETTER, "bcdefgh", includes_unseen=True), "K ≠ a"),
        (make_category_condition(LETTER, "bcdef"), "K in {b, c, d, e, f}"),
        (make_category_condition(TOWN, ["missing"]), 'Town = "missing"'),
        (
            make_category_condition(TOWN, ["a", "b,"], **MISSING_INCLUDED),
            'Town in {a, "b,"} or missing',
        ),
        (
            make_category_condition(
                TOWN, [], includes_unseen=True, is_explicit_default=True, **MISSING_INCLUDED
            ),
            "Town is missing *",
        ),
    ],
)
def test_format_condition(condition, expected):
    assert formatting.format_condition(condition) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1234567.89, "1,234,567.89"),
        (1e7 / 3, "3,333,333"),
        (-1e11 / 3, "-33,333,333,333"),
        (0.1 + 0.2, "0.3"),
        (2 / 3, "0.6666667"),
        (1e20 / 3, "3.333333e+19"),
    ],
)
@pytest.mark.parametrize("relative_resolution", [0, 1e-17])
def test_values_are_rounded_if_the_resolution_is_negligible(value, expected, relative_resolution):
    assert formatting.format_numbers([value], relative_resolution * abs(value)) == [expected]


@pytest.mark.parametrize("prune", ["auto", None])
@pytest.mark.parametrize("rate_step", [0, 1e6 / 3])
def test_rounding_error_in_rates_adds_no_digits(rate_step, prune):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (200, 2))
    exposure = rng.uniform(0.1, 3, 200)
    y = (2e6 / 7 + rate_step * (X[:, 0] > 4)) * exposure
    tree = RegressionTree(prune=prune).fit(X, y, exposure=exposure)
    assert not tree.model_.diagnostics.outlier_count
    for output in (tree.to_text(), tree.rules(), tree.leaf_table(), tree.explain(X[:2])):
        assert "285,714" in str(output)
        assert not re.search(r"\.\d{8}", str(output))
