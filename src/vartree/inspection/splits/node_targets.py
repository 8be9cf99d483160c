"""A node's targets and weights, and the prediction and impurity of any subset of them."""

import math
import sys
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.dataset import Dataset
from vartree.inspection.splits.impurity_convention import ImpurityConvention
from vartree.inspection.splits.records import GroupStatistics
from vartree.model.formulas import group_rows_by_node
from vartree.model.model import Model
from vartree.model.monotonic import (
    UNBOUNDED,
    ValueBounds,
    compute_value_bounds,
    get_monotonic_directions,
)
from vartree.model.tree import Tree
from vartree.objectives import get_objective
from vartree.objectives.base import Objective
from vartree.objectives.split_gain import TIE_TOLERANCE
from vartree.tree.quantile.node_statistics import compute_weighted_quantile
from vartree.tree.quantile.numeric_splits import compute_cut_losses
from vartree.tree.quantile.state import LEFT_LOSS, LEFT_VALUE, make_quantile_buffers


def choose_target_scale(sd: float) -> float:
    """Return 1, or a power of ten near `sd` if squared targets would leave the float range."""
    if not sd or 1e-100 < sd < 1e100:
        return 1.0
    exponent = max(math.floor(math.log10(sd)), -300)
    return float(f"1e{exponent}")


def get_node_value_bounds(model: Model, node: int) -> ValueBounds | None:
    """Return the range that `node` may predict, or None without monotonic constraints."""
    directions = get_monotonic_directions(model.features)
    if directions is None:
        return None
    low, high = compute_value_bounds(model.tree, directions)[node].tolist()
    return low, high


def get_node_moments(tree: Tree, node: int, target_scale: float) -> GroupStatistics:
    """Return the size, mean and SD that `tree` stores for `node`, scaled by `target_scale`."""
    sd = float(tree.sd[node]) / target_scale
    return GroupStatistics(
        condition=None,
        row_count=int(tree.row_count[node]),
        weight=float(tree.weight[node]),
        mean=float(tree.mean[node]) / target_scale,
        variance=sd * sd,
        sd=sd,
    )


def attach_targets(group: GroupStatistics, y: FloatArray, weights: FloatArray) -> GroupStatistics:
    """Return `group` with its targets and weights, both of shape (row_count,)."""
    is_weighted = set(weights.tolist()) != {1}
    return replace(
        group, targets=tuple(y.tolist()), weights=tuple(weights.tolist()) if is_weighted else ()
    )


class NodeTargets(NamedTuple):
    """The rows of a node. `y` and `weights` have shape (row_count,).

    `y`, `value_bounds` and `impurity` refer to the target divided by the target scale. Row indices
    given to the methods index `y`.
    """

    y: FloatArray
    weights: FloatArray
    objective: Objective
    min_samples_leaf: int
    value_bounds: ValueBounds | None
    impurity: float
    convention: ImpurityConvention | None = None

    @classmethod
    def from_dataset(
        cls,
        model: Model,
        node: int,
        dataset: Dataset,
        rows: IntArray,
        target_scale: float,
        sd: float,
    ) -> NodeTargets:
        """Gather `rows` of `dataset`, which belong to `node` and have the unscaled SD `sd`."""
        objective = get_objective(model.settings)
        value_bounds = get_node_value_bounds(model, node)
        if value_bounds is not None:
            value_bounds = (value_bounds[0] / target_scale, value_bounds[1] / target_scale)
        targets = cls(
            y=dataset.y[rows] / target_scale,
            weights=np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows],
            objective=objective,
            min_samples_leaf=model.settings.min_samples_leaf,
            value_bounds=value_bounds,
            impurity=(sd / target_scale) ** objective.gain_degree,
        )
        if targets.is_determined_by_moments:
            return targets
        value = model.tree.value[node] / target_scale
        return targets._replace(impurity=targets.compute_impurity(np.arange(len(rows)), value))

    @property
    def is_determined_by_moments(self) -> bool:
        """Whether a group's mean and SD determine its prediction and impurity."""
        return self.objective.is_moment_based and self.value_bounds is None

    @property
    def tie_tolerance(self) -> float:
        """Two reductions that differ by at most this amount are tied."""
        return 2 * TIE_TOLERANCE * self.impurity

    def apply_convention(self, convention: ImpurityConvention | None) -> NodeTargets:
        """Return a copy that reports impurities under `convention`."""
        if convention is None:
            return self
        variance = self.impurity ** (2 / self.objective.gain_degree)
        impurity = float(convention.compute_impurity(self.weights.sum(), variance))
        return self._replace(impurity=impurity, convention=convention)

    def convert_group(self, group: GroupStatistics) -> GroupStatistics:
        """Return `group` with the variance, SD and impurity of the convention, if there is one."""
        if self.convention is None:
            return group
        variance = float(self.convention.adjust_variance(group.weight, group.variance))
        impurity = float(self.convention.compute_impurity(group.weight, group.variance))
        return replace(group, variance=variance, sd=variance**0.5, impurity=impurity)

    def compute_reduction(
        self, weights: Array, variances: Array, impurities: Array
    ) -> tuple[Any, Any]:
        """Return the branches' combined impurity, and the node's impurity minus that.

        The arguments have shape (branch_count, ...), and the results lack the first axis.
        A convention uses `variances`; otherwise `impurities` is used.
        """
        if self.convention:
            combined_impurity = self.convention.combine_impurities(weights, variances)
        else:
            combined_impurity = (weights / weights.sum(axis=0) * impurities).sum(axis=0)
        # Only the divisor n − 1 can make a split worse than no split.
        min_reduction = -np.inf if self.convention and self.convention.ddof else 0.0
        return combined_impurity, np.maximum(self.impurity - combined_impurity, min_reduction)

    def compute_impurity(self, rows: IntArray, value: float) -> float:
        """Return the objective's impurity of `rows` when they predict `value`."""
        losses = self.objective.compute_losses(self.y[rows], value)
        weights = self.weights[rows]
        mean_loss = np.average(losses, weights=weights / weights.max())
        return float(self.objective.to_impurity(mean_loss))

    def compute_level_values(self, levels: IntArray) -> FloatArray:
        """Return each level's prediction before clipping, with shape (level_count,).

        `levels` has shape (row_count,) and holds every integer in range(level_count).
        """
        if self.objective.is_quantile:
            quantiles = [
                compute_weighted_quantile(self.y[rows], self.weights[rows], self.objective.quantile)
                for _, rows in group_rows_by_node(levels)
            ]
            return np.array(quantiles)
        origin = self.y[self.weights.argmax()]
        fractions = self.weights / np.bincount(levels, self.weights)[levels]
        return np.asarray(origin + np.bincount(levels, fractions * (self.y - origin)), np.float64)

    def sort_levels(self, levels: IntArray) -> IntArray:
        """Return the distinct `levels` in the order in which the split search scans them."""
        targets = self
        if not self.objective.is_quantile:
            # Centered means keep the small differences that a large offset would round away.
            targets = self._replace(y=self.y - self.y[self.weights.argmax()])
        return targets.compute_level_values(levels).argsort(kind="stable")

    def compute_prefix_statistics(self, order: IntArray, lengths: IntArray) -> Array:
        """Return the statistics of the rows `order[:length]` for each of `lengths`.

        The result has shape (6, len(lengths)): row count, weight, mean, variance, value and
        impurity. Welford's update adds only squares, so a prefix whose mean is far from the
        node's loses no precision.
        """
        objective = self.objective
        bounds = self.value_bounds or UNBOUNDED
        y = self.y[order]
        weights = self.weights[order]
        last_indices = lengths - 1

        relative_weights = np.maximum(weights / weights.max(), sys.float_info.min)
        cumulative_weights = relative_weights.cumsum()
        offsets = y - y[0]
        mean_offsets = (relative_weights * offsets).cumsum() / cumulative_weights
        sse_increments = (
            relative_weights[1:]
            * (cumulative_weights[:-1] / cumulative_weights[1:])
            * (offsets[1:] - mean_offsets[:-1]) ** 2
        )
        prefix_weights = cumulative_weights[last_indices]
        variances = np.append(0.0, sse_increments.cumsum())[last_indices] / prefix_weights
        means = y[0] + mean_offsets[last_indices]

        values = means.clip(*bounds)
        if objective.is_quantile:
            clipped_y = y.clip(*bounds)
            values, totals = self._compute_prefix_quantiles(clipped_y, relative_weights)[:, lengths]
            clipping_losses = relative_weights * objective.compute_losses(y, clipped_y)
            losses = (totals + clipping_losses.cumsum()[last_indices]) / prefix_weights
        elif objective.is_moment_based:
            losses = variances + (means - values) ** 2
        else:
            # The deviance about any value is that about the mean, plus the mean's about the value.
            node_mean = float(y[0] + mean_offsets[-1])
            row_losses = relative_weights * objective.compute_losses(y, node_mean)
            losses = row_losses.cumsum()[last_indices] / prefix_weights
            losses_about_values = objective.compute_losses(means, values)
            losses += losses_about_values - objective.compute_losses(means, node_mean)
        impurities = objective.to_impurity(np.maximum(losses, 0.0))
        total_weights = weights.cumsum()[last_indices]
        return np.array([lengths, total_weights, means, variances, values, impurities])

    def _compute_prefix_quantiles(self, y: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the quantile of each prefix of `y`, and the prefix's total loss about it.

        The result has shape (2, row_count + 1) and is indexed by prefix length.
        """
        quantile = self.objective.quantile
        buffers = make_quantile_buffers(len(y), 0, 0)
        order = y.argsort()
        buffers.row_order[order] = np.arange(len(y))
        median = y[order[len(y) // 2]]
        compute_cut_losses(buffers, y[order] - median, weights[order], quantile)
        buffers.cut_stats[[0, -1]] = 0.0
        # The kernel sums pinball losses, of which the objective's loss is a constant multiple.
        loss_factor = float(self.objective.compute_losses(np.ones(1), 0.0)[0]) / quantile
        quantiles = buffers.cut_stats[:, LEFT_VALUE] + median
        return np.array([quantiles, buffers.cut_stats[:, LEFT_LOSS] * loss_factor])
