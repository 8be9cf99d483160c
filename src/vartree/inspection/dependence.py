"""The dependence among new rows, and among the held-out rows that they are compared with.

A row's error is modeled as independent noise plus random effects that it shares with a cluster:
its group, and for later rows their period. Every significance test adds the variance of these.
"""

import math
from typing import NamedTuple

import numpy as np

from vartree.inspection.group_sums import ClusterVariances
from vartree.inspection.metrics import MetricAccumulator
from vartree.model.model import Model
from vartree.model.scenarios import ErrorCorrelation

DEFAULT_CORRELATION = ErrorCorrelation(signed=0.5, absolute=0.25, cluster_count=5)
"""For the forecasts of a model file that does not record their persistence."""
REFERENCE_PROBABILITY = 0.995
"""The quantile at which a normal distribution is matched to a t-distribution."""


class RandomEffect(NamedTuple):
    """The defaults describe the absence of an effect."""

    signed: float = 0.0
    absolute: float = 0.0
    """Both are correlations within a cluster, as in `ErrorCorrelation`."""
    new_count: float = math.inf
    stated_count: float = math.inf
    """The effective numbers of clusters among the new rows and the held-out rows."""
    log_loss_sd: float = math.inf
    """As in `ErrorCorrelation`, where it was measured."""


class Dependence(NamedTuple):
    group: RandomEffect
    common: RandomEffect
    """An effect that all later rows share, or all new groups. The larger one is kept."""
    loss_design_effect: float
    """The cluster-robust variance of the mean loss, divided by that for independent rows."""


def estimate_dependence(accumulator: MetricAccumulator) -> Dependence:
    statistics = [sums.compute_statistics() for sums in accumulator.group_sums]
    design_effect = 1.0
    if statistics:
        _, loss, _ = statistics
        if loss.group_variance > loss.row_variance > 0:
            design_effect = loss.group_variance / loss.row_variance
    group_effect = _estimate_group_effect(accumulator, statistics)
    common_effects = _get_time_effect(accumulator), _get_unseen_key_effect(accumulator)
    common_effect = max(common_effects, key=lambda effect: effect.signed)
    return Dependence(group_effect, common_effect, design_effect)


def uses_group_key(model: Model) -> bool:
    """Return whether the tree uses a column that identifies the groups."""
    scenario = model.validation.new_group if model.validation else None
    return scenario is not None and any(
        index in scenario.key_indices or model.columns[index].name == scenario.column
        for index in model.required_indices
    )


def compute_variance_inflation(degrees_of_freedom: float) -> float:
    """Return the factor that lets a z-test use a variance estimate of few degrees of freedom."""
    if math.isinf(degrees_of_freedom):
        return 1.0
    from scipy.special import ndtri, stdtrit

    t_quantile = stdtrit(max(degrees_of_freedom, 1.0), REFERENCE_PROBABILITY)
    return float(t_quantile / ndtri(REFERENCE_PROBABILITY)) ** 2


def _estimate_group_effect(
    accumulator: MetricAccumulator, statistics: list[ClusterVariances]
) -> RandomEffect:
    """Combine the correlations of training with `statistics`, which is empty without groups."""
    validation = accumulator.model.validation
    scenario = validation.new_group if validation else None
    stored = scenario.correlations[0] if scenario and scenario.correlations else None
    row_count = float(accumulator.node_sums["row_count"].sum())
    training_count = float(accumulator.model.tree.row_count[0])
    if stored is None:
        if not statistics:
            return RandomEffect()
        group_count = statistics[0].group_count
        inflation = compute_variance_inflation(group_count - 1)
        signed, *others = (_estimate_correlation(entry, inflation, 1.0) for entry in statistics)
        stated_count = max(
            training_count * group_count / row_count, min(group_count, training_count)
        )
        return RandomEffect(signed, max(others), group_count, stated_count)

    signed, absolute = stored.signed, stored.absolute
    if statistics:
        group_count = statistics[0].group_count
        estimates = [_estimate_correlation(entry, 1.0, 0.0) for entry in statistics]
        signed, absolute = max(signed, estimates[0]), max(absolute, *estimates[1:])
    else:  # assume groups as large as those of training
        group_count = row_count * stored.cluster_count / training_count
    # A few new groups among many known ones can contribute most of the loss.
    stated = accumulator.stated_errors
    if stated.new_group_fraction:
        group_count /= max(
            stated.compute_loss_fraction("new_group") ** 2 / stated.new_group_fraction, 1.0
        )
    return RandomEffect(signed, absolute, max(group_count, 1.0), stored.cluster_count)


def _estimate_correlation(statistics: ClusterVariances, inflation: float, default: float) -> float:
    """Return the correlation within groups, or `default` if there is only one group."""
    if statistics.pair_fraction * statistics.group_count < 1e-9 or not statistics.value_variance:
        return 0.0
    if math.isnan(statistics.group_variance):
        return default
    covariance = (
        inflation * statistics.group_variance - statistics.row_variance
    ) / statistics.pair_fraction
    return float(np.nan_to_num(np.clip(covariance / statistics.value_variance, 0.0, 1.0)))


def _get_unseen_key_effect(accumulator: MetricAccumulator) -> RandomEffect:
    """A tree treats all unseen keys alike, so new groups share a bias that differs between fits."""
    model, stated = accumulator.model, accumulator.stated_errors
    scenario = model.validation.new_group if model.validation else None
    if not (scenario and scenario.correlations[1:] and uses_group_key(model)):
        return RandomEffect()
    groups, folds = scenario.correlations[:2]
    # The groups of a fold give it a bias of their own, which the group effect accounts for.
    correlation = max(folds.signed - groups.signed * folds.cluster_count / groups.cluster_count, 0)
    fraction = max(stated.new_group_fraction, stated.compute_loss_fraction("new_group"))
    # Treating the variance as estimated from only the folds would hide even a shuffled target.
    return RandomEffect(correlation * fraction, 0.0, 1.0, groups.cluster_count)


def _get_time_effect(accumulator: MetricAccumulator) -> RandomEffect:
    """Treat the later rows as one cluster, with the correlation of a window of their duration."""
    stated, validation = accumulator.stated_errors, accumulator.model.validation
    if not (validation and validation.future and stated.later_fraction):
        return RandomEffect()
    entries = validation.future.correlations or (DEFAULT_CORRELATION,)
    durations = [entry.duration for entry in entries]
    table = np.array([(entry.signed, entry.absolute, entry.cluster_count) for entry in entries])
    if len(entries) > 1:
        # The longest windows are too few to show that a correlation has vanished.
        table[-1, :2] = np.maximum(table[-1, :2], table[-2, :2] / 2)
    signed, absolute, window_count = (
        float(np.interp(stated.horizon_span, durations, values)) for values in table.T
    )
    # As far as errors persist, the windows of one fold are not independent.
    fold_signed, _, fold_count = table[-1].tolist()
    persistence = min(max(signed, fold_signed / (signed or 1.0)), 1.0)
    cluster_count = 1 / ((1 - persistence) / window_count + persistence / fold_count)
    fraction = max(stated.later_fraction, stated.compute_loss_fraction("future"))
    # A longer window has a steadier loss, so the next shorter one gives an upper bound.
    shorter = [entry for entry in entries if entry.duration <= stated.horizon_span] or entries[:1]
    log_loss_sd = math.inf if shorter[-1].log_loss_sd is None else shorter[-1].log_loss_sd
    return RandomEffect(signed * fraction, absolute * fraction**2, 1.0, cluster_count, log_loss_sd)
