"""A fitted tree as flat arrays."""

from dataclasses import dataclass, field, fields
from enum import IntEnum
from functools import cached_property
from numbers import Integral

import numpy as np
from msgspec import structs

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.errors import InputError
from vartree.model.effect_terms import assign_terms_to_nodes
from vartree.model.effects import NetEffects
from vartree.model.formulas import Formula


class StopReason(IntEnum):
    """Why a node is a leaf."""

    SPLIT = 0  # the node is not a leaf
    CONSTANT = 1
    MIN_COEF_VARIATION = 2
    MIN_SAMPLES_SPLIT = 3
    MIN_SAMPLES_LEAF = 4
    MAX_DEPTH = 5
    NO_SPLIT = 6
    MIN_IMPURITY_DECREASE = 7
    MAX_LEAF_NODES = 8
    PRUNED = 9
    BY_HAND = 10


ROUTE_ARRAYS = ("route_category", "route_branch")  # indexed by route, not by node
_LEAF_VALUES = {
    "child_count": 0,
    "column": -1,
    "threshold": np.nan,
    "training_missing_branch": -1,
    "route_count": 0,
    "is_manual": False,
    "default_branch_override": 0,
}
# The property that supplies the values of each optional array when it is empty.
_FALLBACK_PROPERTIES = {"value_override": "value", "default_branch_override": "default_branch"}

PACKED_NODE_DTYPE = np.dtype(
    [("threshold", np.float64), ("column", np.int32), ("first_child", np.int32)]
)


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes in level order: the root is 0, and each node's children are consecutive.

    Every array except `ROUTE_ARRAYS` has shape (node_count,). A *branch* is a child's index among
    its siblings. A *route* maps one category of a split to a branch.
    """

    child_count: IntArray
    column: IntArray
    """The split's index into the model's `features`; -1 at a leaf."""
    threshold: FloatArray
    """Values (or ranks of an ordered category) up to this take branch 0. It is infinite at a split
    of missing from non-missing values, and NaN at a categorical split or a leaf."""
    training_missing_branch: IntArray
    """The branch of missing values in training; -1 if the node had none."""
    route_count: IntArray
    route_category: IntArray
    """The category codes of each categorical split in turn, ascending within a split."""
    route_branch: IntArray
    row_count: IntArray
    weight: FloatArray
    mean: FloatArray
    sd: FloatArray
    stop_reason: IntArray
    formulas: Array = field(default_factory=lambda: np.empty(0, object))
    """With linear leaves, each node's own `Formula` as it was fitted; otherwise empty."""
    value_override: FloatArray = field(default_factory=lambda: np.empty(0))
    """Each node's prediction, if that is a quantile or is constrained; otherwise empty."""
    loss: FloatArray = field(default_factory=lambda: np.empty(0))
    """With quantiles, the mean loss of each node's value on its training rows; else empty."""
    is_manual: BoolArray = field(default_factory=lambda: np.empty(0, np.bool_))
    """Whether the user chose each split; empty if there is no such split."""
    default_branch_override: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    """After a refit, the `default_branch` of the original fit; otherwise empty."""
    net_effects: NetEffects | None = None
    """The rounded form of `formulas`, which predicts in their place. A file of an earlier format
    has none."""

    @property
    def value(self) -> FloatArray:
        """Each node's prediction, ignoring any formulas."""
        return self.value_override if len(self.value_override) else self.mean

    @property
    def dispersion(self) -> FloatArray:
        """Each node's `loss` in a quantile tree, and otherwise its SD."""
        return self.loss if len(self.loss) else self.sd

    @property
    def is_linear(self) -> bool:
        return len(self.formulas) > 0

    @property
    def has_common_clip_bounds(self) -> bool:
        """Whether all formulas clip their results to the same range."""
        return len({(formula.low, formula.high) for formula in self.formulas}) <= 1

    @cached_property
    def prediction_formulas(self) -> list[Formula]:
        """What each node adds to the predictions of its rows."""
        if self.net_effects is None:
            return list(self.formulas)
        node_sums = assign_terms_to_nodes(self.net_effects, self.parent)
        return [
            structs.replace(formula, intercept=intercept, terms=tuple(terms), collapsed_fit=None)
            for formula, (intercept, terms) in zip(self.formulas, node_sums, strict=True)
        ]

    @cached_property
    def nonzero_formulas(self) -> dict[int, Formula]:
        """Of `prediction_formulas`, the root's and every other that is not zero, by node."""
        return {
            node: formula
            for node, formula in enumerate(self.prediction_formulas)
            if formula.terms or formula.intercept or node == 0
        }

    def has_intercept(self, node: int) -> bool:
        """Whether the node has a fitted intercept. One child of each split needs none."""
        return not (self.is_linear and node and not self.formulas[node].intercept)

    @cached_property
    def term_count(self) -> int:
        """The number of splits plus that of fitted coefficients, intercepts or leaf values."""
        if not self.is_linear:
            return self.node_count
        return len(self.splits) + sum(
            len(formula.terms) + self.has_intercept(node)
            for node, formula in enumerate(self.formulas)
        )

    @cached_property
    def node_error(self) -> FloatArray:
        """Each node's training error: the `loss` in a quantile tree, and otherwise the RMSE."""
        if self.is_linear:
            return np.array([formula.rmse for formula in self.formulas])
        if len(self.value_override) and not len(self.loss):
            return np.hypot(self.sd, self.value_override - self.mean)
        return self.dispersion

    @property
    def error_as_leaf(self) -> FloatArray:
        """The `node_error` that each node would have without its subtree."""
        if self.is_linear:
            return np.array([formula.to_leaf().rmse for formula in self.formulas])
        return self.node_error

    @property
    def overall_error(self) -> float:
        """The training error of the whole tree, measured as `node_error` is."""
        fractions = self.weight[self.leaves] / self.weight[0]
        errors = self.node_error[self.leaves] / self.target_scale
        pooled = fractions @ errors if len(self.loss) else (fractions @ errors**2) ** 0.5
        return float(pooled) * self.target_scale

    @property
    def target_scale(self) -> float:
        """A divisor for errors, so that squares of very large or small targets stay in range."""
        return float(self.sd[0]) or abs(float(self.mean[0])) or 1.0

    @property
    def node_count(self) -> int:
        return len(self.child_count)

    @cached_property
    def leaves(self) -> IntArray:
        return np.flatnonzero(self.child_count == 0)

    @cached_property
    def splits(self) -> IntArray:
        return np.flatnonzero(self.child_count)

    @cached_property
    def first_child(self) -> IntArray:
        return np.cumsum(self.child_count) - self.child_count + 1

    @cached_property
    def first_route(self) -> IntArray:
        """Offsets into the route arrays; shape (node_count + 1,)."""
        return np.concatenate(([0], np.cumsum(self.route_count)))

    @cached_property
    def parent(self) -> IntArray:
        """Each node's parent; -1 for the root."""
        return np.concatenate(([-1], np.repeat(np.arange(self.node_count), self.child_count)))

    @cached_property
    def depth(self) -> IntArray:
        level_starts = [0]
        while level_starts[-1] < self.node_count:  # a level starts at its parents' first child
            level_starts.append(int(self.first_child[level_starts[-1]]))
        return np.repeat(np.arange(len(level_starts) - 1), np.diff(level_starts))

    @cached_property
    def subtree_leaf_count(self) -> list[int]:
        """The number of leaves in each node's subtree."""
        counts: list[int] = (self.child_count == 0).astype(np.int64).tolist()
        parents = self.parent.tolist()
        for node in range(self.node_count - 1, 0, -1):
            counts[parents[node]] += counts[node]
        return counts

    @cached_property
    def min_leaf_depth(self) -> int:
        """The depth of the shallowest leaf."""
        first_leaf = int(self.leaves[0])
        level_start = depth = 0
        while (level_start := int(self.first_child[level_start])) <= first_leaf:
            depth += 1
        return depth

    @cached_property
    def default_branch(self) -> IntArray:
        """The branch for values that a node had none of in training. A refit preserves it."""
        if len(self.default_branch_override):
            return self.default_branch_override
        return self.max_weight_branch

    @cached_property
    def max_weight_branch(self) -> IntArray:
        """The first of each node's branches with the most weight."""
        branch = np.zeros(self.node_count, np.int64)
        first_children = self.first_child[self.splits]
        max_weights = np.repeat(
            np.maximum.reduceat(self.weight, first_children), self.child_count[self.splits]
        )
        # Sums of scaled weights that should be equal differ by rounding.
        heaviest_nodes = 1 + np.flatnonzero(self.weight[1:] >= max_weights * (1 - 1e-12))
        branch[self.splits] = (
            heaviest_nodes[np.searchsorted(heaviest_nodes, first_children)] - first_children
        )
        return branch

    @cached_property
    def missing_branch(self) -> IntArray:
        """The branch of a missing value, whether or not training had any."""
        return np.where(
            self.training_missing_branch < 0, self.default_branch, self.training_missing_branch
        )

    @cached_property
    def packed_nodes(self) -> Array:
        """The fields that prediction reads at every node, packed to share a cache line."""
        packed = np.empty(self.node_count, PACKED_NODE_DTYPE)
        for name in ("threshold", "column", "first_child"):
            packed[name] = getattr(self, name)
        return packed

    @cached_property
    def routing_arrays(self) -> tuple[IntArray, ...]:
        """The arrays that prediction reads for a missing value or a category."""
        node_arrays = (self.missing_branch, self.default_branch, self.first_route)
        return *node_arrays, self.route_category, self.route_branch

    @cached_property
    def used_columns(self) -> list[int]:
        split_columns: list[int] = np.flatnonzero(np.bincount(self.column[self.splits])).tolist()
        term_columns = {term.column for formula in self.formulas for term in formula.terms}
        return sorted(term_columns.union(split_columns))

    def formula(self, node: int) -> Formula:
        """Return the sum of the formulas on the path to `node`. A mean is one without terms."""
        if self.is_linear:
            return self._path_formulas[node]
        return Formula(float(self.value[node]), (), -np.inf, np.inf, float(self.node_error[node]))

    @cached_property
    def _path_formulas(self) -> list[Formula]:
        path_formulas: list[Formula] = []
        for formula, parent in zip(self.prediction_formulas, self.parent.tolist(), strict=True):
            path_formulas.append(
                formula.add_ancestor_terms(path_formulas[parent]) if parent >= 0 else formula
            )
        return path_formulas

    def get_children(self, node: int) -> range:
        first = int(self.first_child[node])
        return range(first, first + int(self.child_count[node]))

    def get_routes(self, node: int) -> tuple[IntArray, IntArray]:
        """Return a split's category codes and their branches; both (route_count,)."""
        routes = slice(self.first_route[node], self.first_route[node + 1])
        return self.route_category[routes], self.route_branch[routes]

    def compute_reductions(self, amounts: FloatArray) -> FloatArray:
        """Return each split's element of `amounts` minus its children's; both (node_count,)."""
        child_sums = np.bincount(self.parent[1:], amounts[1:], self.node_count)
        return np.where(self.child_count > 0, np.maximum(amounts - child_sums, 0.0), 0.0)

    def to_arrays(self) -> dict[str, Array]:
        """Return the arrays by field name, without the optional ones that are empty."""
        arrays = {array_field.name: getattr(self, array_field.name) for array_field in fields(self)}
        del arrays["net_effects"]  # they hold only for this very tree
        return {name: array for name, array in arrays.items() if len(array) or name in ROUTE_ARRAYS}

    def get_array_or_default(self, name: str) -> Array:
        """Return the field `name`, or the values that it implies when empty; (node_count,)."""
        if name == "is_manual" and not len(self.is_manual):
            return np.zeros(self.node_count, np.bool_)
        return np.asarray(getattr(self, _FALLBACK_PROPERTIES.get(name, name)))

    def check_node(self, node: object) -> int:
        if (
            isinstance(node, bool)
            or not isinstance(node, Integral)
            or not 0 <= int(node) < self.node_count
        ):
            raise InputError(
                f"There is no node {node!r}. Give a number from 0 to {self.node_count - 1}, as the "
                "tree prints."
            )
        return int(node)

    def keep_splits(self, split_mask: BoolArray, reason: StopReason) -> Tree:
        """Return the subtree with the splits in `split_mask` (node_count,).

        The mask must include the ancestors of each split. New leaves get the stop `reason`.
        """
        kept_nodes = np.flatnonzero(np.append(True, split_mask[self.parent[1:]]))
        route_mask = np.repeat(split_mask, self.route_count)
        arrays = {
            name: array[route_mask if name in ROUTE_ARRAYS else kept_nodes]
            for name, array in self.to_arrays().items()
        }
        is_new_leaf = (self.child_count[kept_nodes] > 0) & ~split_mask[kept_nodes]
        for name, value in (*_LEAF_VALUES.items(), ("stop_reason", reason)):
            if name in arrays:
                arrays[name][is_new_leaf] = value
        return Tree(**arrays, net_effects=None)

    def list_preorder(self, root: int = 0) -> list[int]:
        """Return the nodes of the subtree of `root`, each before its descendants."""
        order, stack = [], [root]
        while stack:
            order.append(stack.pop())
            stack.extend(reversed(self.get_children(order[-1])))
        return order
