"""The records, parameters and buffers that the growth kernels share with their Python callers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.data.schema import Column
from vartree.jit import EmptyTuple
from vartree.model.monotonic import UNBOUNDED, ValueBounds, get_monotonic_directions
from vartree.model.settings import Settings
from vartree.objectives import get_objective
from vartree.objectives.base import CenteredBounds, Objective
from vartree.tree.presort import SortedRows
from vartree.tree.sort_keys import SORT_STACK_SIZE

NO_LIMIT = 2**31 - 1
PENDING = -1  # the stop reason of a node that has not been visited yet
NUMERIC_RUN_COUNT = 3  # the rows below the threshold, above it, and with a missing value
MAX_LEVEL_INDEX = 2**24 - 1  # a level's index shares a 64-bit sort key with its mean
MAX_EXHAUSTIVE_LEVELS = 12  # with missing values as one more level, this gives 4,096 subsets
# If most targets are equal, no split changes a quantile. The tie-breaking rule would then split off
# one row at a time, in quadratic time, so only nodes up to this size make splits with zero gain.
MAX_ZERO_GAIN_ROWS = 100

NODE_DTYPE = np.dtype(
    [
        ("weight", np.float64),
        ("mean", np.float64),
        ("sd", np.float64),
        ("start", np.int32),
        ("row_count", np.int32),
        ("depth", np.int32),
        ("stop_reason", np.int32),
        ("column", np.int32),
        ("child_count", np.int32),
        ("missing_branch", np.int32),
        ("row_below", np.int32),  # the table row just below the threshold; -1 for a nominal split
        ("row_above", np.int32),  # the row just above it; also -1 if only missing values go right
    ]
)
# Monotonic constraints and quantiles also need a node's value bounds, its value and its mean loss.
# Other trees use the shorter record, which is faster.
EXTENDED_NODE_DTYPE = np.dtype(
    [*((name, np.float64) for name in ("low", "high", "value", "loss")), *NODE_DTYPE.descr]
)
# The split data that only best-first growth reads. `gain` has the unit of `GrowthParams.min_gain`.
SPLIT_INFO_DTYPE = np.dtype([("gain", np.float64), ("first_child", np.int64)])
# The units in which a node is searched: a centered target is y × scale - mean - shift, and a weight
# is multiplied by `weight_scale`. `weight` and `sum_squares` are the node's totals in these units,
# and `error` bounds the relative rounding error of its sums.
SCALING_DTYPE = np.dtype(
    [
        (name, np.float64)
        for name in ("scale", "mean", "shift", "weight_scale", "weight", "sum_squares", "error")
    ]
)
# A route sends one category of a nominal split to a branch.
ROUTE_DTYPE = np.dtype([("node", np.int32), ("category", np.int32), ("branch", np.int32)])


def make_root_node(row_count: int, depth: int = 0, dtype: np.dtype[Any] = NODE_DTYPE) -> Array:
    """Return a pending node that holds all `row_count` rows, as an array of shape (1,)."""
    root = np.zeros(1, dtype)
    root["row_count"] = row_count
    root["depth"] = depth
    root["stop_reason"] = PENDING
    return root


def copy_as_root(node: Array) -> Array:
    """Return a pending copy of `node`, of shape (1,), whose row range starts at 0."""
    root = node.copy()
    root["start"] = 0
    root["stop_reason"] = PENDING
    return root


def mark_as_leaves(nodes: Array, stop_reason: int) -> None:
    nodes["stop_reason"] = stop_reason
    nodes["child_count"] = 0
    nodes["column"] = -1
    nodes["missing_branch"] = -1


class GrowthParams(NamedTuple):
    """`Settings` in a form that kernels accept."""

    objective: Objective
    multiway: bool
    discount_levels: bool
    max_depth: int
    max_branches: int
    min_split: int
    min_leaf: int
    min_coef_variation: float
    min_gain: float
    """`min_impurity_decrease` for targets that are multiplied by `y_scale`."""
    y_scale: float
    """A power of two that keeps the squares of the targets finite."""
    total_weight: float
    directions: IntArray | None
    """Each column's monotonic direction, or None if no column is constrained."""
    default_bounds: CenteredBounds | EmptyTuple
    """Infinite bounds if any column is constrained, and otherwise empty. Only the type is used."""
    can_exit_early: bool
    """Whether the search is guaranteed to stop at the first perfect split."""
    max_zero_gain_rows: int
    """The largest row count at which a node is split even if the gain is zero."""

    @property
    def node_dtype(self) -> np.dtype[Any]:
        if self.directions is not None or self.objective.is_quantile:
            return EXTENDED_NODE_DTYPE
        return NODE_DTYPE

    def make_root(
        self, row_count: int, depth: int = 0, value_bounds: ValueBounds = UNBOUNDED
    ) -> Array:
        """Return a pending node that holds all `row_count` rows, as an array of shape (1,)."""
        root = make_root_node(row_count, depth, self.node_dtype)
        if self.node_dtype is EXTENDED_NODE_DTYPE:
            root["low"], root["high"] = value_bounds
        return root


def make_growth_params(
    settings: Settings, y: FloatArray, weights: FloatArray, columns: Sequence[Column] = ()
) -> GrowthParams:
    """`y` and `weights` have shape (row_count,), but `weights` is empty for unweighted rows."""
    objective = get_objective(settings)
    directions = get_monotonic_directions(columns)

    _, max_exponent = math.frexp(max(y.max(), -y.min()))
    y_scale = math.ldexp(1.0, -max(max_exponent, -1000))
    min_gain = settings.min_impurity_decrease
    for _ in range(objective.gain_degree):  # y_scale ** gain_degree alone could overflow
        min_gain *= y_scale

    if directions is not None:
        max_zero_gain_rows = 0
    elif objective.is_quantile:
        max_zero_gain_rows = MAX_ZERO_GAIN_ROWS
    else:
        max_zero_gain_rows = NO_LIMIT

    return GrowthParams(
        objective=objective,
        multiway=settings.categorical_split == "multiway",
        discount_levels=settings.has_cardinality_penalty,
        max_depth=int(min(settings.depth_limit, NO_LIMIT)),
        max_branches=NO_LIMIT,
        min_split=min(settings.min_samples_split, NO_LIMIT),
        min_leaf=min(settings.min_samples_leaf, NO_LIMIT),
        min_coef_variation=float(settings.min_coef_variation),
        min_gain=min_gain,
        y_scale=y_scale,
        total_weight=float(weights.sum() if len(weights) else len(y)),
        directions=directions,
        default_bounds=() if directions is None else CenteredBounds(*UNBOUNDED),
        can_exit_early=objective.is_max_gain_exact and directions is None,
        max_zero_gain_rows=max_zero_gain_rows,
    )


class RowWorkspace(NamedTuple):
    """Buffers of shape (row_count,). As in `SortedRows`, a node uses only its own range."""

    centered_y: FloatArray
    """The scaled targets minus their mean, during a node's search."""
    entry_buffer: Array
    """A view of `centered_y`, used to partition entries after the search."""
    weights: FloatArray
    """The scaled weights. Empty for unweighted rows."""
    new_row_indices: Array
    row_branches: IntArray
    """Each row's branch. Empty unless splits can be multiway."""
    cancel_flag: BoolArray
    """The worker pool's flag, with shape (1,)."""


def make_row_workspace(rows: SortedRows, multiway: bool, cancel_flag: BoolArray) -> RowWorkspace:
    row_count = len(rows.y)
    centered_y = np.empty_like(rows.y)
    return RowWorkspace(
        centered_y=centered_y,
        entry_buffer=centered_y.view(np.uint64),
        weights=np.empty_like(rows.weights),
        new_row_indices=np.empty(row_count, np.uint32),
        row_branches=np.empty(row_count if multiway else 0, np.int32),
        cancel_flag=cancel_flag,
    )


class SplitScratch(NamedTuple):
    """One thread's search buffers. A *run* is a range of a sorted column whose rows all take the
    same branch: one level of a nominal column, or one of `NUMERIC_RUN_COUNT` ranges."""

    run_sums: FloatArray
    """The `TargetSums` of each run, with shape (max_run_count, 4)."""
    run_branches: IntArray
    side_sums: FloatArray
    """The `TargetSums` of one side of each candidate split of a nominal column."""
    level_order: Array
    cursors: IntArray
    """Each child's next write position. Also serves as the stack of `sort_in_place`."""
    column_gains: FloatArray
    """The high of each column's best gain, with shape (column_count,)."""
    scalings: Array
    """One `SCALING_DTYPE` record, for the current node."""


def make_split_scratch(column_count: int, max_levels: int) -> SplitScratch:
    max_run_count = max_levels + NUMERIC_RUN_COUNT
    max_subset_count = 1 << min(max_levels, MAX_EXHAUSTIVE_LEVELS)
    return SplitScratch(
        run_sums=np.empty((max_run_count, 4)),
        run_branches=np.empty(max_run_count, np.int32),
        side_sums=np.empty((max(max_run_count, max_subset_count), 4)),
        level_order=np.empty(max_run_count, np.uint64),
        cursors=np.empty(max(max_run_count, SORT_STACK_SIZE), np.int64),
        column_gains=np.empty(column_count),
        scalings=np.empty(1, SCALING_DTYPE),
    )
