"""Slope terms in their column's original units, with their clip bounds."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray, IntArray
from vartree.data.schema import Column
from vartree.data.time_columns import (
    MICROSECONDS_PER_YEAR,
    TimeUnit,
    find_last_time,
)
from vartree.linear.design_matrix import EncodedDataset, FeatureTransform
from vartree.linear.feature_domains import describe_feature
from vartree.model.effects import FeatureDomain
from vartree.model.formulas import SlopeTerm
from vartree.model.rounding import get_display_unit, round_to_precision
from vartree.model.settings import Settings

# A curve extends beyond the training range by this fraction of its outermost straight segment.
EXTRAPOLATION_FRACTION = 0.3
# A trend continues for this multiple of the training period, but a mistyped year is still clipped.
TREND_SPAN_COUNT = 10
MAX_TREND_YEARS = 50
MIN_ROWS_PER_CLOSED_VALUE = 5


class SlopeFactory:
    """Makes and caches the domains and slopes of the trees that are built on `rows` of a design."""

    def __init__(self, encoded: EncodedDataset, settings: Settings, rows: IntArray) -> None:
        self.rows = rows
        self._encoded = encoded
        self._trend_units = find_trend_units(encoded, settings)
        self._domains: dict[int, FeatureDomain] = {}
        self._slopes: dict[tuple[int, FeatureTransform, tuple[float, ...]], SlopeTerm] = {}

    def get_domain(self, column_index: int) -> FeatureDomain:
        if column_index not in self._domains:
            encoding = self._encoded.get_encoding(column_index)
            is_trend = column_index in self._trend_units
            self._domains[column_index] = describe_feature(
                self._encoded, encoding, self.rows, is_trend
            )
        return self._domains[column_index]

    def get_slope(
        self, column_index: int, transform: FeatureTransform, knots: tuple[float, ...]
    ) -> SlopeTerm:
        """Return an unhinged slope with a coefficient of 0. `knots` are those of all its hinges."""
        key = (column_index, transform, knots)
        if key not in self._slopes:
            self._slopes[key] = self._build_slope(*key)
        return self._slopes[key]

    def _build_slope(
        self, column_index: int, transform: FeatureTransform, knots: tuple[float, ...]
    ) -> SlopeTerm:
        column = self._encoded.dataset.table.columns[column_index]
        all_values = self._encoded.get_column_values(column_index)
        values = all_values[self.rows]
        transform = transform.restrict_range(values)
        domain = self.get_domain(column_index)
        value_count = len(self._encoded.get_encoding(column_index).edges)
        # A rating or an hour has no values past those of training.
        is_closed = domain.is_integer and domain.high - domain.low < value_count
        low, high = domain.low, domain.high
        if not (is_closed and len(values) >= MIN_ROWS_PER_CLOSED_VALUE * value_count):
            low = min(_compute_slope_bound(-1, column, transform, values, knots), transform.median)
            high = max(_compute_slope_bound(1, column, transform, values, knots), transform.median)
        if low < 0 <= transform.minimum and column.kind != "date":  # a quantity stays non-negative
            low = 0.0
        if transform.is_log and low <= 0:
            low = transform.minimum
        if domain.is_trend and np.isfinite(values).any():
            # Where mistyped times occur, the trend must not carry their predictions far away.
            span_count = 1 if (all_values > find_last_time(all_values)).any() else TREND_SPAN_COUNT
            unit = self._trend_units[column_index]
            high = max(high, _compute_trend_end(column, transform, unit, span_count))
        median = transform.median
        return SlopeTerm(
            column_index, 0.0, 0.0, 0.0, low, high, median, median, is_log=transform.is_log
        )


def find_trend_units(encoded: EncodedDataset, settings: Settings) -> dict[int, TimeUnit]:
    """Return the unit of each column whose slopes continue past the training rows."""
    if not settings.continues_trends:
        return {}
    units: dict[int, TimeUnit] = {
        index: "number"
        for index, column in enumerate(encoded.dataset.table.columns)
        if column.name == settings.time_column
    }
    return units | encoded.time_units


def _compute_slope_bound(
    sign: int,
    column: Column,
    transform: FeatureTransform,
    values: FloatArray,
    knots: Sequence[float],
) -> float:
    """Return the slope's upper clip bound if `sign` is 1, or its lower one if `sign` is -1."""
    lower, upper = transform.clip_bounds
    if sign > 0:
        end, opposite_end, clip_bound = transform.maximum, transform.minimum, upper
    else:
        end, opposite_end, clip_bound = transform.minimum, transform.maximum, lower
    if (sign * values > sign * end).any():  # the fit clipped outliers to `end`
        return _round_column_value(end, abs(end - opposite_end) / 100, column, transform)
    inner_knots = [knot for knot in knots if transform.minimum < knot < transform.maximum]
    segment_start = min([opposite_end, *inner_knots], key=lambda knot: abs(end - knot))
    if transform.is_log:
        bound = end * (end / segment_start) ** EXTRAPOLATION_FRACTION
    else:
        bound = end + EXTRAPOLATION_FRACTION * (end - segment_start)
    if sign * end > sign * clip_bound.tail_start:
        bound = sign * max(sign * bound, sign * clip_bound.limit)
    return _round_column_value(bound, abs(bound - end) / 3, column, transform)


def _round_column_value(
    value: float, precision: float, column: Column, transform: FeatureTransform
) -> float:
    display_unit = get_display_unit(column)
    # The argument of a logarithm must not round to 0.
    precision = min(precision, value / 2) if transform.is_log else precision / display_unit
    rounded = round_to_precision(value / display_unit, precision) * display_unit
    return float(round(rounded)) if column.kind == "date" else rounded


def _compute_trend_end(
    column: Column, transform: FeatureTransform, unit: TimeUnit, span_count: int
) -> float:
    distance = span_count * (transform.maximum - transform.minimum)
    if unit != "number":
        year = MICROSECONDS_PER_YEAR if unit == "date" else 1.0
        distance = min(distance, MAX_TREND_YEARS * year)
    return _round_column_value(transform.maximum + distance, distance / 10, column, transform)


def apply_fences(
    slope: SlopeTerm, column: Column, transform: FeatureTransform, low: float, high: float
) -> SlopeTerm:
    """Clip `slope` at the scaled values `low` and `high`, where they lie in the training range."""
    bounds = [slope.low, slope.high]
    for side, scaled_value in enumerate((low, high)):
        value = transform.restore_value(scaled_value) if math.isfinite(scaled_value) else math.nan
        if transform.minimum < value < transform.maximum:
            precision = (high - low) * transform.span / 30 * (value if transform.is_log else 1)
            value = _round_column_value(value, precision, column, transform)
            bounds[side] = min(max(value, slope.low), slope.high)
    if slope.hinge:  # the knot stays
        bounds[slope.hinge == "below"] = slope.origin
    low, high = sorted(bounds)
    return structs.replace(
        slope, low=low, high=high, fill_value=min(max(slope.fill_value, low), high)
    )


def make_hinge(slope: SlopeTerm, knot: float, is_above: bool) -> SlopeTerm:
    """Return `slope` restricted to the values above `knot`, or to those below it."""
    clamp = max if is_above else min
    return structs.replace(
        slope,
        low=knot if is_above else min(slope.low, knot),
        high=max(slope.high, knot) if is_above else knot,
        fill_value=clamp(slope.fill_value, knot),
        origin=knot,
        hinge="above" if is_above else "below",
    )
