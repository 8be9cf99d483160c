"""The rows, confidence intervals and importance of each effect, from the training rows."""

import math
from collections import defaultdict

import numpy as np
from msgspec import structs

from vartree.data.arrays import FloatArray, IntArray, subsample_rows
from vartree.data.dataset import FeatureTable
from vartree.data.schema import Column
from vartree.linear.least_squares import compute_working_residual, compute_working_weight
from vartree.linear.training_rows import TrainingRows
from vartree.model.effect_terms import evaluate_effect
from vartree.model.effects import Effect, EffectEntry, NetEffects
from vartree.model.prediction import find_leaves
from vartree.model.rounding import round_effect
from vartree.model.tree import Tree
from vartree.objectives.base import Objective

CONFIDENCE_Z_SCORE = 1.96
RIDGE_PENALTY = 1e-10  # gives an effect that the rows do not determine a finite, huge variance
MAX_RELATIVE_VARIANCE = 1e4
"""Above this multiple of one row's noise variance, an effect counts as undetermined."""
MAX_LOG_MARGIN = 10.0
HISTOGRAM_BIN_COUNT = 24
IMPORTANCE_ROWS = 3_000


class CoefficientCovariance:
    """The covariance of a tree's coefficients, as if its terms had been specified in advance."""

    def __init__(
        self, tree: Tree, objective: Objective, sample: TrainingRows, inputs: FloatArray
    ) -> None:
        """`inputs`, shape (coefficient_count, row_count), is overwritten."""
        self._is_log = tree.formulas[0].link == "log"
        self._scale = 1.0 if self._is_log else tree.target_scale
        y, predictions = sample.y / tree.target_scale, sample.predictions / tree.target_scale
        weights, residuals = sample.relative_weights, y - predictions
        if self._is_log:
            residuals = compute_working_residual(y, predictions)
            weights = weights * compute_working_weight(predictions, objective.log_variance_power)
        weights = weights / weights.mean()
        self._peaks = np.maximum(abs(inputs).max(axis=1), 1e-300)  # keeps the squares finite
        inputs /= self._peaks[:, None]
        inputs *= np.sqrt(weights)
        gram = inputs @ inputs.T
        # The intercept of one child of each split is redundant, but no contrast depends on that.
        self._inverse = np.linalg.inv(gram + RIDGE_PENALTY * len(y) * np.eye(len(gram)))
        self._sampling_fraction = len(y) / int(tree.row_count[0])
        degrees_of_freedom = max(len(y) - tree.term_count + len(tree.splits), 1)
        self._noise_variance = float(weights @ residuals**2) / degrees_of_freedom

    def compute_margins(self, contrasts: FloatArray) -> FloatArray:
        """Return half of each 95% interval on the scale of the link, or NaN if it is unknown."""
        used = np.flatnonzero(contrasts.any(axis=0))
        scaled = contrasts[:, used] / self._peaks[used]
        with np.errstate(over="ignore", invalid="ignore"):
            variances = abs((scaled @ self._inverse[np.ix_(used, used)] * scaled).sum(axis=1))
            variances[~(variances < MAX_RELATIVE_VARIANCE)] = np.nan
            sds = np.sqrt(variances * self._sampling_fraction * self._noise_variance)
            margins: FloatArray = CONFIDENCE_Z_SCORE * self._scale * sds
        margins[~(margins < (MAX_LOG_MARGIN if self._is_log else 1e300))] = np.nan
        return margins


def measure_effect(
    net: NetEffects, effect: Effect, training: TrainingRows, margins: FloatArray
) -> Effect:
    """Add the statistics to `effect`. `margins` has one element for each of its `all_entries`."""
    values = np.asarray(training.table.values[effect.column], np.float64)
    weights = training.weights
    holds_in_node = np.zeros(max(training.last_leaf, *effect.leaves) + 1, np.bool_)
    holds_in_node[list(effect.leaves)] = True
    if not (row_mask := holds_in_node[training.leaves]).all():
        values, weights = values[row_mask], weights[row_mask] if len(weights) else weights
    indices = _find_entries(effect, training.table.columns[effect.column], values)
    row_counts = np.bincount(indices, minlength=len(margins))
    weight_sums = np.bincount(indices, weights, len(margins)) if len(weights) else row_counts

    intervals: dict[tuple[float, float], tuple[float, ...]] = {}
    measured = []
    for entry, row_count, weight, margin in zip(
        effect.all_entries, row_counts.tolist(), weight_sums.tolist(), margins.tolist(), strict=True
    ):
        if not math.isnan(margin) and (entry.effect, margin) not in intervals:
            intervals[entry.effect, margin] = _compute_interval(net, entry.effect, margin)
        interval = intervals.get((entry.effect, margin), ())
        measured.append(
            EffectEntry(
                entry.value, entry.effect, entry.is_after, row_count, float(weight), *interval
            )
        )
    unseen = measured.pop() if effect.unseen else None
    missing = measured.pop() if effect.missing else None
    histogram = _compute_histogram(net, effect, values) if effect.is_curve else ()
    return Effect(effect.column, effect.leaves, tuple(measured), missing, unseen, histogram)


def _find_entries(effect: Effect, column: Column, values: FloatArray) -> IntArray:
    """Return each value's index in `effect.all_entries`."""
    entry_count = len(effect.entries)
    if column.is_categorical:
        index_by_code = np.full(len(column.categories) + 1, len(effect.all_entries) - 1)
        codes = [column.category_codes[str(entry.value)] for entry in effect.entries]
        index_by_code[codes] = np.arange(entry_count)
        indices = index_by_code[np.fmin(values, len(column.categories)).astype(np.intp)]
    else:
        indices = np.zeros(len(values), np.intp)
        for point in effect.entries[:-1]:  # faster than a binary search
            indices += values > point.position
    if effect.missing:
        indices[np.isnan(values)] = entry_count
    return indices


def _compute_interval(net: NetEffects, effect: float, margin: float) -> tuple[float, float]:
    if not margin:
        return effect, effect
    center, is_log = net.apply_link(effect), net.link == "log"
    precision = min(margin / 5, 0.05) if is_log else margin / 5
    low, high = (round_effect(center + sign * margin, precision, is_log) for sign in (-1, 1))
    return min(low, effect), max(high, effect)


def _compute_histogram(net: NetEffects, effect: Effect, values: FloatArray) -> tuple[int, ...]:
    domain = net.get_domain(effect.column)
    fractions = (values[~np.isnan(values)].clip(domain.low, domain.high) - domain.low) / (
        (domain.high - domain.low) or 1.0
    )
    bins = np.minimum((fractions * HISTOGRAM_BIN_COUNT).astype(np.intp), HISTOGRAM_BIN_COUNT - 1)
    return tuple(np.bincount(bins, minlength=HISTOGRAM_BIN_COUNT).tolist())


def measure_importances(
    tree: Tree, net: NetEffects, objective: Objective, training: TrainingRows
) -> NetEffects:
    """Set each domain's importance: the loss that the predictions gain if its feature is shuffled.

    The loss is taken against the predictions, not the targets, whose noise would only blur it.
    """
    rows = subsample_rows(np.arange(len(training.y)), IMPORTANCE_ROWS)
    sample = training.take_rows(rows, tree.used_columns)
    table, order = sample.table, np.random.default_rng(0).permutation(len(rows))
    effects_by_column = defaultdict(list)
    for effect in net.effects:
        node_mask = np.zeros(tree.node_count, np.bool_)
        node_mask[list(effect.leaves)] = True
        amounts = evaluate_effect(
            net, effect, table.columns[effect.column], table.values[effect.column]
        )
        effects_by_column[effect.column].append((node_mask, amounts))

    def sum_amounts(column: int, leaves: IntArray, is_shuffled: bool) -> FloatArray:
        total = np.zeros(len(rows))
        for node_mask, amounts in effects_by_column[column]:
            total += node_mask[leaves] * (amounts[order] if is_shuffled else amounts)
        return total

    amounts_by_column = {
        column: sum_amounts(column, sample.leaves, False) for column in tree.used_columns
    }
    linear_sums = sum(amounts_by_column.values(), np.full(len(rows), net.apply_link(net.base)))
    predictions = tree.formulas[0].apply_inverse_link(linear_sums) / tree.target_scale
    domains = []
    for domain in net.domains:
        leaves, changed_columns = sample.leaves, [domain.column]
        if domain.column in tree.column:
            values = list(table.values)
            values[domain.column] = values[domain.column][order]
            leaves = find_leaves(tree, FeatureTable(table.columns, values))
            changed_columns = tree.used_columns
        shuffled_sums = linear_sums + sum(
            sum_amounts(column, leaves, column == domain.column) - amounts_by_column[column]
            for column in changed_columns
        )
        shuffled = tree.formulas[0].apply_inverse_link(shuffled_sums) / tree.target_scale
        losses = objective.compute_losses(predictions, shuffled)
        importance = max(float(np.average(losses, weights=sample.relative_weights)), 0.0)
        domains.append(structs.replace(domain, importance=float(f"{importance:.5g}")))
    return structs.replace(net, domains=tuple(domains))
