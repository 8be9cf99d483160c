"""The interface that every criterion implements, and the node statistics that it is given.

The split search centers a node's targets on their mean, so `TargetSums`, `CenteredBounds` and the
values passed to the gain methods are relative to `NodeStats.mean`.
"""

from typing import Any, Literal, NamedTuple

import numpy as np

from vartree.data.arrays import BoolArray, FloatArray
from vartree.jit import EmptyTuple, compile_kernel, compile_members
from vartree.model.error_scales import compute_smoothed_errors
from vartree.model.formula_importance import compute_linear_importances
from vartree.model.formulas import Link
from vartree.model.tree import Tree
from vartree.objectives.target_sums import TargetSums

GainInterval = tuple[float, float]
"""The (low, high) range in which a gain lies, given the rounding errors in its computation."""


class CenteredBounds(NamedTuple):
    """The centered values that monotonic constraints allow for a node and its descendants."""

    low: float
    high: float


class NodeStats(NamedTuple):
    """The statistics of the node that is being split, and the constraints on its split."""

    row_count: float
    weight: float
    mean: float
    """The value that centering subtracted from each target."""
    sum_squares: float
    objective: Objective
    min_leaf: float
    max_gain: float
    """The result of `Objective.compute_max_gain`."""
    rounding_error: float
    """The relative error that a running sum over the node's rows can accumulate."""
    bounds: CenteredBounds | EmptyTuple = ()
    """Empty if the tree has no monotonic constraints."""


class _ObjectiveParams(NamedTuple):
    """Numba types named tuples by class. Each kernel is therefore compiled separately for each
    objective, on first use, and contains no run-time dispatch."""

    quantile: float = 0.5


class Objective(_ObjectiveParams):
    """A split criterion with its loss. The defaults describe squared error.

    A subclass sets `impurity_name` and `gain_degree` and implements the methods that raise
    `NotImplementedError`, as far as its split search calls them. Kernels can use the members that
    are passed to `compile_members` below.
    """

    impurity_name: str
    gain_degree: int
    """Multiplying the target by c multiplies a gain by c ** gain_degree."""
    loss_degree = 2
    """Multiplying the target by c multiplies a loss by c ** loss_degree."""
    is_error_a_distance = True
    """Whether the reported error is a typical distance from the target, as RMSE and MAE are."""
    has_mass_at_zero = False
    """Whether targets of exactly 0 are common, so that an interval must not just exclude them."""
    is_moment_based = True
    """Whether the mean and SD of a set of rows determine their loss for any prediction. Such a loss
    is a variance: it is reported as its square root, and a few outliers can dominate it."""
    has_root_loss = False
    """Whether `compute_root_loss` can be nonzero, and so needs a pass over the targets."""
    links: tuple[Link, ...] = ("identity", "log")
    """The link functions that linear leaves may use."""
    log_variance_power = 1
    """With a log link, least squares assumes a variance proportional to prediction ** this."""
    has_gain_bound = False
    """Whether `compute_gain_bound` is implemented. The histogram search and Dask require it."""
    binning_size_factor = 1
    """Multiplies the minimum table size for the histogram search. A looser gain bound eliminates
    fewer bins, so it needs a larger table to be faster than sorting."""
    can_order_by_mean = True
    """Whether the best binary split of categories is a cut in the order of their means. The gain
    is then convex in a branch's weight and target sum, and independent of its sum of squares."""
    is_squared_error = False
    """Whether the optimizations that are valid only for squared error apply."""
    is_max_gain_exact = False
    """Whether a perfect split gains exactly `compute_max_gain`, so the search can stop at one."""
    needs_positive_sum = False
    """Whether every node must contain a positive target."""
    is_quantile = False
    """Whether nodes predict a quantile. Sums do not determine one, so `tree.quantile` searches."""
    loss_definition = "(y − v)², where v is its mean"
    loss_name = "RMSE"
    loss_key = "rmse"
    loss_full_name = "mean squared error"
    gain_resolution = 1e9
    """Gains of different nodes are compared with a relative precision of 1 / gain_resolution."""

    # The split search

    def compute_max_gain(self, weight: float, sum_squares: float, mean: float) -> float:
        """Return the gain of a perfect split, or its magnitude. It scales the tie tolerance."""
        raise NotImplementedError

    def compute_branch_gain(self, branch: TargetSums, stats: NodeStats) -> GainInterval:
        """Return one branch's term in the gain."""
        raise NotImplementedError

    def compute_base_gain(self, stats: NodeStats) -> float:
        """Return the constant that is added to the branches' terms."""
        return 0.0

    def compute_clipped_branch_gain(
        self, branch: TargetSums, branch_value: float, node_value: float, stats: NodeStats
    ) -> GainInterval:
        """Return one branch's term in the gain when monotonic constraints make the branch predict
        `branch_value` and the node `node_value`."""
        raise NotImplementedError

    def compute_clipped_base_gain(self, node_value: float, stats: NodeStats) -> float:
        """Return the constant that is added to the clipped terms.

        A split's constrained gain must not exceed its unconstrained gain by more than this value
        exceeds `compute_base_gain`.
        """
        return 0.0

    def is_valid_branch(self, branch: TargetSums, stats: NodeStats) -> bool:
        """Return whether the loss allows these rows as a branch, regardless of their count."""
        return True

    def compute_cutoff(self, best_gain: float, stats: NodeStats) -> float:
        """Convert `best_gain` to the form that `can_reach_cutoff` compares with."""
        return best_gain

    def can_reach_cutoff(self, side: TargetSums, stats: NodeStats, cutoff: float) -> bool:
        """Screen a split cheaply: return False only if separating `side` from the other rows gains
        less than the gain from which `cutoff` was computed."""
        return True

    def compute_gain_bound(
        self,
        before: TargetSums,
        inside: TargetSums,
        after: TargetSums,
        max_variance_gain: float,
        stats: NodeStats,
        sum_error: float,
    ) -> float:
        """Return an upper bound on the gain of any cut inside a histogram bin.

        `before`, `inside` and `after` sum the rows below, in and above the bin, with a relative
        error of up to `sum_error`. `max_variance_gain` bounds the squared error that a cut removes.
        """
        raise NotImplementedError

    # Losses of individual rows

    def compute_loss(self, target: float, prediction: float) -> float:
        """Return the loss of one row. The pruning path and the node losses use the same unit."""
        return (target - prediction) ** 2

    def compute_losses(self, targets: FloatArray, predictions: FloatArray | float) -> FloatArray:
        """Return each row's loss. `predictions` is broadcast to `targets`, shape (row_count,)."""
        losses = np.array(np.broadcast_to(predictions, targets.shape), np.float64)
        _compute_losses_in_place(self, np.ascontiguousarray(targets), losses)
        return losses

    def compute_root_loss(self, y: FloatArray, weights: FloatArray, mean: float) -> float:
        """Return the weighted sum of the part of each row's loss that `compute_node_losses` omits.
        `y` and `weights` have shape (row_count,)."""
        return 0.0

    def scale_loss(self, loss: float, factor: float) -> float:
        """Return the value that `loss` has when the target is multiplied by `factor`."""
        for _ in range(self.loss_degree):  # factor ** loss_degree alone could overflow
            loss *= factor
        return loss

    def to_impurity(self, mean_loss: Any) -> Any:
        """Convert a mean loss, or an array of them, to the impurity that splits reduce."""
        return mean_loss

    def format_loss(self, target: str, value: str, residual: float) -> str:
        """Return the formula of one row's loss. `target` and `value` are formatted numbers, and
        `residual` is target − value."""
        return f"({target} − {value})²"

    @property
    def value_name(self) -> str:
        """The name of the statistic that a node predicts."""
        return "mean"

    @property
    def default_measure(self) -> Literal["variance", "sd"]:
        """The measure of impurity that has the same unit as the gain."""
        return "sd" if self.gain_degree == 1 else "variance"

    @property
    def min_leaf_size(self) -> int:
        """The smallest `min_samples_leaf` that cross-validation may select."""
        return 1

    def check_targets(self, y: FloatArray, row_mask: BoolArray | bool) -> None:
        """Raise `InputError` if a target selected by `row_mask` is outside the loss's domain."""

    # Fitted trees. Targets are divided by `target_scale`, and results have shape (node_count,).

    def compute_error_scales(self, tree: Tree) -> FloatArray:
        """Return each node's expected error magnitude, up to a factor common to all nodes."""
        return compute_smoothed_errors(tree, tree.error_as_leaf)

    def compute_node_losses(self, tree: Tree, target_scale: float) -> FloatArray:
        """Return what each node would contribute, as a leaf, to the mean training loss."""
        weight_fractions = tree.weight / tree.weight[0]
        errors = tree.error_as_leaf / target_scale
        losses: FloatArray = weight_fractions * errors**self.loss_degree
        return losses

    def compute_split_gains(self, tree: Tree, target_scale: float) -> FloatArray:
        """Return the reduction in the mean training loss from each node's split."""
        if tree.is_linear or self.is_quantile:
            return tree.compute_reductions(self.compute_node_losses(tree, target_scale))
        # Subtracting node losses would cancel the digits of a gain that is small beside the loss,
        # so the gain is computed from the means.
        parents, means = tree.parent[1:], tree.mean[1:]
        loss_before = self._compute_divergences(means, tree.value[parents], target_scale)
        loss_after = self._compute_divergences(means, tree.value[1:], target_scale)
        child_gains = tree.weight[1:] / tree.weight[0] * (loss_before - loss_after)
        return np.maximum(np.bincount(parents, child_gains, tree.node_count), 0.0)

    def _compute_divergences(
        self, means: FloatArray, values: FloatArray, target_scale: float
    ) -> FloatArray:
        """Return the extra mean loss from predicting `values` for rows with the given `means`."""
        # Halving first keeps the difference from overflowing.
        differences: FloatArray = (means / 2 - values / 2) / target_scale * 2
        return differences * differences

    def compute_impurity_gains(self, tree: Tree, target_scale: float) -> FloatArray:
        """Return the reduction in impurity from each split of a tree with constant leaves."""
        return self.compute_split_gains(tree, target_scale)

    def compute_feature_gains(self, tree: Tree, feature_count: int) -> FloatArray:
        """Return each feature's total gain, with shape (feature_count,). The gains are scaled so
        that the squares of very large targets do not overflow."""
        if tree.is_linear:
            return compute_linear_importances(tree, feature_count)
        gains = self.compute_impurity_gains(tree, tree.target_scale)[tree.splits]
        return np.bincount(tree.column[tree.splits], gains, feature_count).astype(np.float64)


compile_members(
    Objective,
    constants=("gain_degree", "can_order_by_mean", "is_squared_error"),
    methods=(
        "compute_max_gain",
        "compute_branch_gain",
        "compute_clipped_branch_gain",
        "compute_base_gain",
        "compute_clipped_base_gain",
        "is_valid_branch",
        "compute_cutoff",
        "can_reach_cutoff",
        "compute_gain_bound",
        "compute_loss",
    ),
)


@compile_kernel
def _compute_losses_in_place(objective: Objective, y: FloatArray, predictions: FloatArray) -> None:
    """Overwrite each element of `predictions` with its loss."""
    for row in range(len(y)):
        predictions[row] = objective.compute_loss(y[row], predictions[row])
