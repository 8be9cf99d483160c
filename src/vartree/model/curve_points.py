"""The points at which the terms on a number are evaluated, to give a curve."""

import math
from itertools import pairwise

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.model.effects import FeatureDomain
from vartree.model.formulas import SlopeTerm, Term
from vartree.model.rounding import round_to_precision

MAX_LOG_SEGMENTS = 24
"""About this many straight segments, at most, approximate a logarithm."""
LOG_ERROR_FACTOR = 6.0
"""They may deviate from it by this multiple of the rounding precision."""
RANGE_MARGIN = 0.02  # of a domain's width; rounding widens it by less
COLLINEARITY_TOLERANCE = 1e-10  # of the curve's range

Point = tuple[float, bool]
"""The `value` and `is_after` of an `EffectEntry`."""


def list_curve_points(
    domain: FeatureDomain, terms: list[Term], thresholds: list[float], precision: float
) -> list[Point]:
    """Return ascending points between which `terms` and splits at `thresholds` are straight."""
    slopes = [term for term in terms if isinstance(term, SlopeTerm)]
    steps = [term.threshold for term in terms if not isinstance(term, SlopeTerm)]
    steps_and_splits = {value for value in (*steps, *thresholds) if value not in (None, math.inf)}
    step_values = {float(value or 0.0) for value in steps_and_splits}
    values = {float(domain.reference), *step_values}
    values.update(bound for slope in slopes for bound in (slope.low, slope.high))
    ends = set() if domain.is_trend else {domain.low, domain.high} - values
    values.update((domain.low, domain.high))
    if logs := [slope for slope in slopes if slope.is_log]:
        # A segment continues past the training range, rather than a new one starting there.
        low, high = min(log.low for log in logs), max(log.high for log in logs)
        inner_values = sorted(value for value in values if domain.low <= value <= domain.high)
        values -= {end for end in ends if low < end < high}
        values.update(_subdivide_logs(inner_values, logs, domain.is_integer, precision))
    if domain.is_integer and slopes:  # a jump between two integers is then one more segment
        values.update(math.floor(value) + step for value in step_values for step in (0.0, 1.0))
        values, step_values = values - {value for value in step_values if value % 1}, set()
    return sorted([(value, False) for value in values] + [(value, True) for value in step_values])


def _subdivide_logs(
    values: list[float], logs: list[SlopeTerm], is_integer: bool, precision: float
) -> list[float]:
    """Return round numbers between `values`, at about equal ratios."""
    log_range = math.log(max(log.high for log in logs) / min(log.low for log in logs))
    new_values = []
    for low, high in pairwise(values):
        coefficients = [log.coefficient for log in logs if log.low <= low and high <= log.high]
        # This bounds the sum of any subset, and so the curvature in every leaf.
        curvature = (sum(map(abs, coefficients)) + abs(sum(coefficients))) / 2
        if not curvature:
            continue
        # A chord of c × ln(x) whose ends have the log ratio r deviates by about c × r² / 8.
        max_step = math.sqrt(8 * LOG_ERROR_FACTOR * precision / curvature)
        max_step = max(max_step, log_range / MAX_LOG_SEGMENTS)
        segment_count = math.ceil(math.log(high / low) / max_step)
        for index in range(1, segment_count):
            value = low * (high / low) ** (index / segment_count)
            rounding = value * min(math.log(high / low) / segment_count, 1.0) / 2
            new_values.append(round_to_precision(value, max(rounding, is_integer)))
    return new_values


def select_corners(points: list[Point], amounts: FloatArray, domain: FeatureDomain) -> list[int]:
    """Return the indices of the points that the curve through `amounts` (point_count,) needs.

    The reference is kept too, and so is the end of the training period in a trend.
    """
    tolerance = COLLINEARITY_TOLERANCE * float(np.ptp(amounts))
    heights = amounts.tolist()

    def is_level(first: int, second: int) -> bool:
        return bool(abs(heights[first] - heights[second]) <= tolerance)

    indices = [
        index
        for index, (value, is_after) in enumerate(points)
        if not (is_after and index and points[index - 1][0] == value and is_level(index - 1, index))
    ]
    # A level end says nothing if it is past the training range, or is only a rounding margin.
    margin = RANGE_MARGIN * (domain.high - domain.low)
    while len(indices) > 2 and is_level(*indices[:2]):
        (end, _), (inner, _), (_, is_step) = (points[index] for index in indices[:3])
        if is_step or end == domain.reference or inner > domain.low + margin:
            break
        del indices[0]
    while len(indices) > 2 and is_level(*indices[-2:]):
        (inner, is_step), (end, _) = (points[index] for index in indices[-2:])
        if is_step or end == domain.reference or inner < domain.high - margin:
            break
        del indices[-1]

    fixed_values = (domain.reference, domain.high) if domain.is_trend else (domain.reference,)
    corners = indices[:1]
    for index, following in pairwise(indices[1:]):
        previous = corners[-1]
        start, middle, end = (points[i][0] / 2 for i in (previous, index, following))
        is_straight = False
        if start < middle < end:
            rise = (heights[following] - heights[previous]) * ((middle - start) / (end - start))
            is_straight = abs(heights[previous] + rise - heights[index]) <= tolerance
        if not is_straight or points[index][0] in fixed_values:
            corners.append(index)
    return corners + indices[1:][-1:]
