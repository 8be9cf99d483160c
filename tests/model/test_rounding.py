"""Rounding effects."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vartree.model.rounding import round_effect


@given(st.floats(-8, 8), st.floats(0, 0.01), st.floats(1e-6, 0.01), st.booleans())
def test_rounding_keeps_the_order_and_stays_within_the_precision(amount, step, precision, is_log):
    low, high = (round_effect(value, precision, is_log) for value in (amount, amount + step))
    assert low <= high
    assert (math.log(low) if is_log else low) == pytest.approx(amount, abs=1.6 * precision)
