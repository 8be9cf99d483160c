"""One-sided significance tests of the loss and the interval coverage on new rows.

Both account for the sampling error of the new rows and of the held-out rows behind the stated
values, and for the `Dependence` within each.
"""

import math
from statistics import NormalDist

from vartree.inspection.dependence import Dependence, RandomEffect
from vartree.inspection.metrics import EVALUATION_COVERAGE, MetricAccumulator
from vartree.objectives.base import Objective

ERROR_RATE = 0.01
"""The false positive rate of each test."""
STATED_VARIANCE_FACTOR = 2.0
"""Cross-validation scores other trees than the final one, which about doubles its variance."""
RELATIVE_LOSS_TOLERANCE = 0.02
"""With very many rows, a smaller excess would be significant but unimportant."""
CALIBRATION_SD = 0.025
"""How much the true coverage varies between fits, since each tree has its own error scales."""
BACKTEST_DEGREES_OF_FREEDOM = 2.5
"""Of the spread between five time-ordered folds, whose periods overlap."""
MIN_LOSS = 1e-12  # of a target with unit variance; a lower loss is rounding error

_CRITICAL_VALUE = -NormalDist().inv_cdf(ERROR_RATE)


def has_excess_loss(accumulator: MetricAccumulator, dependence: Dependence) -> bool:
    """Return whether the mean loss exceeds the stated one. Without a stated loss, it does not."""
    expected_loss = _compute_expected_loss(accumulator)
    if math.isnan(expected_loss):
        return False
    totals = accumulator.compute_totals()
    loss = totals["loss"] / totals["weight"]
    # The variance comes from the new rows, so that a few outliers raise it as much as the mean.
    squared_deviations = (
        totals["squared_weighted_loss"]
        - 2 * loss * totals["loss_by_squared_weight"]
        + loss * loss * totals["squared_weight"]
    )
    row_count = totals["row_count"]
    if row_count < 2:
        return False
    variance = max(squared_deviations, 0.0) / totals["weight"] ** 2 * row_count / (row_count - 1)
    count_ratio = row_count * accumulator.stated_errors.means.inverse_count
    # The held-out losses vary less than larger new ones, but in a heavy tail not proportionally.
    count_ratio *= expected_loss / loss if loss > expected_loss else 1.0
    variance *= dependence.loss_design_effect * (1 + STATED_VARIANCE_FACTOR * count_ratio)
    # A few equal losses have no variance, so it is at least that of a light-tailed loss.
    variance = max(variance, expected_loss * loss / row_count)
    margin = math.hypot(
        _CRITICAL_VALUE * math.sqrt(variance),
        expected_loss * _compute_relative_margin(dependence.group, accumulator.objective),
        expected_loss * _compute_relative_margin(dependence.common, accumulator.objective),
    )
    return loss > expected_loss * (1 + RELATIVE_LOSS_TOLERANCE) + margin + MIN_LOSS


def has_low_coverage(accumulator: MetricAccumulator, dependence: Dependence) -> bool:
    if not accumulator.has_intervals:
        return False
    totals = accumulator.compute_totals()
    inverse_count = totals["squared_sample_weight"] / totals["sample_weight"] ** 2
    count_ratio = totals["row_count"] * accumulator.stated_errors.means.inverse_count
    stated_inverse_count = STATED_VARIANCE_FACTOR * count_ratio * inverse_count
    stated_inverse_count += CALIBRATION_SD**2 / (EVALUATION_COVERAGE * (1 - EVALUATION_COVERAGE))
    for effect in (dependence.group, dependence.common):
        correlation = max(effect.absolute, effect.signed**2)
        inverse_count += correlation / effect.new_count
        stated_inverse_count += STATED_VARIANCE_FACTOR * correlation / effect.stated_count
    coverage = totals["sample_weight_in_interval"] / totals["sample_weight"]
    continuity_correction = inverse_count / 2
    coverage = min(coverage + continuity_correction, 1.0)
    # The arcsine transform makes the variance of a proportion independent of its value.
    deficit = math.asin(math.sqrt(EVALUATION_COVERAGE)) - math.asin(math.sqrt(coverage))
    return deficit > _CRITICAL_VALUE * math.sqrt((inverse_count + stated_inverse_count) / 4)


def _compute_expected_loss(accumulator: MetricAccumulator) -> float:
    """Return the stated loss in the units of the accumulator's sums, or NaN."""
    tree = accumulator.model.tree
    loss = accumulator.stated_errors.means.loss * accumulator.compute_exposure_ratio()
    return accumulator.objective.scale_loss(loss, float(tree.sd[0]) / tree.target_scale)


def _compute_relative_margin(effect: RandomEffect, objective: Objective) -> float:
    """Return the fraction by which `effect` can make the loss exceed the stated one by chance."""
    if not (effect.signed or effect.absolute):
        return 0.0
    from scipy.special import fdtri, stdtrit

    # The clusters differ in their mean error, whose square is a part of the squared error.
    variance_ratio = fdtri(effect.new_count, effect.stated_count, 1 - ERROR_RATE)
    loss_ratio = 1 + effect.signed * (variance_ratio - 1)
    if effect.absolute:  # they also differ in the size of their errors
        counts = effect.new_count / effect.absolute, effect.stated_count / effect.absolute
        loss_ratio = max(loss_ratio, fdtri(*counts, 1 - ERROR_RATE))
    is_absolute_error = objective.is_quantile and objective.quantile == 0.5
    if is_absolute_error:
        loss_ratio = math.sqrt(loss_ratio)
    # A bias that every fold repeats, as on a trend, is not a matter of chance.
    log_margin = stdtrit(BACKTEST_DEGREES_OF_FREEDOM, 1 - ERROR_RATE) * effect.log_loss_sd
    return math.exp(min(math.log(loss_ratio), log_margin)) - 1
