"""The range to which a tree with linear leaves clips its predictions."""

import math
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from vartree.data.schema import get_sign_bounds, infer_sign
from vartree.linear.term_search import PREDICTION_MARGIN
from vartree.model.effect_derivation import MAX_LOG_TREND
from vartree.model.effects import NetEffects
from vartree.model.rounding import round_to_precision, widen_range
from vartree.tree.sort_keys import FLOAT_MAX


def sum_extrapolations(net: NetEffects, tail_columns: Collection[int] = ()) -> tuple[float, float]:
    """Return how far trends and `tail_columns` can lower and raise the sum past their domains."""
    changes = defaultdict[int, list[float]](list)
    for effect in net.effects:
        domain = net.get_domain(effect.column)
        if effect.is_curve and (domain.is_trend or effect.column in tail_columns):
            positions = np.array([point.position for point in effect.entries])
            amounts = np.array([net.apply_link(point.effect) for point in effect.entries])
            inner_amounts = np.interp([domain.low, domain.high], positions, amounts)
            low_change, high_change = (amounts[[0, -1]] - inner_amounts).tolist()
            changes[effect.column] += [high_change, 0.0 if domain.is_trend else low_change]
    return (
        sum(min(0.0, *values) for values in changes.values()),
        sum(max(0.0, *values) for values in changes.values()),
    )


def compute_additive_bounds(
    y_min: float, y_max: float, extrapolations: tuple[float, float]
) -> tuple[float, float]:
    decrease, increase = extrapolations
    bounds = widen_range(
        max(y_min + decrease, -FLOAT_MAX), min(y_max + increase, FLOAT_MAX), PREDICTION_MARGIN
    )
    low, high = np.clip(bounds, *get_sign_bounds(infer_sign(y_min, y_max))).tolist()
    return low, high


def compute_multiplicative_bounds(
    low: float, high: float, extrapolations: tuple[float, float]
) -> tuple[float, float]:
    """`low` and `high` bound the predictions within the training period."""
    decrease, increase = extrapolations
    low *= math.exp(max(decrease, -MAX_LOG_TREND))
    high = min(high * math.exp(min(increase, MAX_LOG_TREND)), FLOAT_MAX)
    return (
        round_to_precision(low, min(low, high - low) / 100),
        round_to_precision(high, (high - low) / 100),
    )
