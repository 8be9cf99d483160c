"""Ticks for the page's axes. A tick is a position from 0 to 1 and a text."""

import math

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.data.schema import Column
from vartree.inspection.target_distribution import ValueRange, compute_round_step
from vartree.model.formulas import MICROSECONDS_PER_DAY
from vartree.render.text import formatting

Tick = tuple[float, str]

MAX_FEATURE_INTERVALS = 14  # the page omits ticks that would overlap
MAX_FACTOR_TICKS = 8
MIN_LOG_TICK_DECADES = 0.45  # a shorter axis of factors has evenly stepped ticks
_MANTISSA_SETS = ((1, 1.5, 2, 3, 5, 7), (1, 2, 5))
_CLOCK_STEPS = (1, 10, 60, 300, 900, 3600, 2 * 3600, 6 * 3600, 86_400)  # in seconds


def build_number_ticks(axis_range: ValueRange, max_intervals: int = 5) -> list[Tick]:
    """Return ticks at round numbers within `axis_range`."""
    step = compute_round_step(axis_range.half_width / max_intervals * 2)
    values = _list_multiples(axis_range, step)
    return _position_ticks(axis_range, values, formatting.format_numbers(values, step * 1.01))


def build_amount_ticks(axis_range: ValueRange) -> list[Tick]:
    """Return ticks with signs, for effects that add."""
    step = compute_round_step(axis_range.half_width / 3)
    values = _list_multiples(axis_range, step)
    magnitudes = formatting.format_numbers(np.abs(values), step * 1.01, as_years=False)
    texts = [
        f"{'−' if value < 0 else '+'}{text}" if value else "0"
        for value, text in zip(values, magnitudes, strict=True)
    ]
    return _position_ticks(axis_range, values, texts)


def build_factor_ticks(log_range: ValueRange) -> list[Tick]:
    """Return ticks at round factors, including 1, on an axis of their natural logarithms."""
    low, high = (end / math.log(10) for end in log_range)
    if high - low < MIN_LOG_TICK_DECADES:
        factor_range = ValueRange(10**low, 10**high)
        factors = _list_multiples(factor_range, compute_round_step(factor_range.half_width / 4))
    else:
        fitting_sets = (m for m in _MANTISSA_SETS if len(m) * (high - low) < MAX_FACTOR_TICKS)
        mantissas = next(fitting_sets, (1,))
        stride = math.ceil((high - low) / MAX_FACTOR_TICKS)
        exponents = _list_multiples(ValueRange(max(low - 1, -300), min(high, 300)), stride)
        factors = np.outer(10**exponents, mantissas).ravel()
        factors = factors[(np.log10(factors) >= low) & (np.log10(factors) <= high)]
    texts = [f"× {formatting.format_rounded(factor, 12)}" for factor in factors]
    return _position_ticks(log_range, np.log(factors), texts)


def build_feature_ticks(axis_range: ValueRange, column: Column, is_integer: bool) -> list[Tick]:
    """Return ticks for the encoded numbers, dates or times of `column`."""
    min_step = axis_range.half_width / MAX_FEATURE_INTERVALS * 2
    if column.kind == "date":
        return _build_date_ticks(axis_range, min_step)
    if column.time_kind:
        values = _list_multiples(axis_range, _choose_clock_step(min_step))
        texts = [formatting.format_time(value, column.time_kind) for value in values]
    else:
        step = compute_round_step(max(min_step, 1.0 if is_integer else 0.0))
        values = _list_multiples(axis_range, step)
        texts = formatting.format_numbers(values, step * 1.01, as_years=column.style == "year")
    return _position_ticks(axis_range, values, texts)


def _build_date_ticks(axis_range: ValueRange, min_step: float) -> list[Tick]:
    min_months = min_step / MICROSECONDS_PER_DAY / 30
    if min_months < 0.3:
        values = _list_multiples(axis_range, 1e6 * _choose_clock_step(min_step / 1e6))
        return _position_ticks(axis_range, values, list(map(formatting.format_date, values)))
    unit, step = "Y", max(compute_round_step(min_months / 12), 1.0)
    if min_months <= 6:
        unit, step = "M", next(months for months in (1, 2, 3, 6) if months >= min_months)
    ends = np.array(axis_range).clip(-(2**62), 2**62).astype("datetime64[us]")
    first, last = ends.astype(f"datetime64[{unit}]").astype(np.int64).tolist()
    dates = _list_multiples(ValueRange(first, last), step).astype(f"datetime64[{unit}]")
    dates = dates[dates >= ends[0]]
    values = dates.astype("datetime64[us]").astype(np.float64)
    return _position_ticks(axis_range, values, list(map(str, dates)))


def _choose_clock_step(min_seconds: float) -> float:
    day = _CLOCK_STEPS[-1]
    steps = (step for step in _CLOCK_STEPS if step >= min_seconds)
    return next(steps, day * compute_round_step(min_seconds / day))


def _list_multiples(axis_range: ValueRange, step: float) -> FloatArray:
    first_multiple = math.ceil(axis_range.low / step)
    last_multiple = math.floor(axis_range.high / step)
    return np.arange(first_multiple, last_multiple + 1, dtype=float) * step


def _position_ticks(axis_range: ValueRange, values: FloatArray, texts: list[str]) -> list[Tick]:
    return list(zip(axis_range.normalize_values(values).round(4).tolist(), texts, strict=True))
