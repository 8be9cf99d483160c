"""Rounding the numbers of a formula to their significant digits."""

import math
import sys

from vartree.data.schema import Column
from vartree.model.formulas import MICROSECONDS_PER_DAY

MAX_LOG_EFFECT = 700.0  # keeps a factor finite and positive


def get_display_unit(column: Column) -> float:
    """Return the unit in which the column's values are rounded: a day for dates, otherwise 1."""
    return MICROSECONDS_PER_DAY if column.kind == "date" else 1.0


def round_to_precision(value: float, precision: float) -> float:
    """Round `value` to a multiple of the largest power of ten that is at most `precision`."""
    if not (1e-300 < precision < math.inf and abs(value) < 1e308):
        return float(value)
    digits = -math.floor(math.log10(precision))
    return round(float(value), digits) + 0.0  # the addition converts -0.0 to 0.0


def widen_range(low: float, high: float, margin_fraction: float) -> tuple[float, float]:
    """Return round bounds slightly outside the range, so that they disclose no training value."""
    margin = margin_fraction * high - margin_fraction * low  # high - low could overflow
    lower = round_to_precision(max(low - margin, -sys.float_info.max), margin / 3)
    upper = round_to_precision(min(high + margin, sys.float_info.max), margin / 3)
    return min(lower, low), max(upper, high)


def round_effect(amount: float, precision: float, is_log: bool) -> float:
    """Return the printed form of `amount`, which with a log link is a factor.

    With a `precision` of 0, only the noise of floating-point arithmetic is removed.
    """
    effect = math.exp(min(max(amount, -MAX_LOG_EFFECT), MAX_LOG_EFFECT)) if is_log else amount
    if not precision:
        return float(f"{effect:.13g}") + 0.0
    if is_log:  # digits that change only at a power of ten keep the order of any two factors
        precision = 3 * max(precision, 1e-11) * 10.0 ** math.floor(math.log10(effect))
    return round_to_precision(effect, precision)
