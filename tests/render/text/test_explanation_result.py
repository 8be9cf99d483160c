"""Indexing and printing an `Explanation`."""

import numpy as np
import pandas as pd
import pytest
from render_cases import HOME_PRICES, HOMES, fit_unpruned


@pytest.fixture(scope="module")
def tree():
    return fit_unpruned(HOMES, HOME_PRICES)


def test_row_is_printed_as_a_sum(tree):
    result = tree.explain(HOMES)
    assert str(result[3]).splitlines() == [
        "leaf 6: Size > 2 and Town = b",
        "    40.0  baseline",
        "  + 25.0  Size",
        "  + 15.0  Town",
        "  = 80.0  prediction",
        "",
        "Missing values and categories unseen at a split follow most of its training rows.",
    ]
    assert "  - 25.0  Size" in str(result[0])


def test_explanation_is_indexed_like_a_sequence(tree):
    result = tree.explain(HOMES)
    assert result.columns == ["Size", "Town", "Unused"]
    assert result[-1].contributions == {"Size": 25, "Town": 15}
    assert list(result[1:3]) == [result[1], result[np.int64(2)]]
    with pytest.raises(IndexError):
        result[4]


def test_long_explanation_is_truncated(tree):
    result = tree.explain(pd.concat([HOMES] * 500))
    assert len(result) == 2000
    assert "1,997 more" in repr(result)
    assert len(repr(result).splitlines()) < 30


def test_empty_explanation_is_printed(tree):
    assert repr(tree.explain(HOMES)[:0]) == "Explanation of 0 rows"
