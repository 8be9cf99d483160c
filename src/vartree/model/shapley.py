"""Exact path-dependent Shapley values, in time linear in the size of the tree.

Suppose that each column is known with probability t. A row follows a known column's split, and
otherwise takes all branches in proportion to their training weight. Its probability of reaching a
node is then a product with one factor for each column on the path: p + (m - p) × t, where p is the
fraction of weight that satisfies the column's conditions, and m is 1 if the row does and else 0.
A Shapley value is the integral over t of the derivative for its column (Owen, 1972). The integrand
is a polynomial, so a few Gauss-Legendre points give it exactly.
"""

from typing import NamedTuple

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.dataset import FeatureTable
from vartree.jit import compile_kernel, to_unsigned
from vartree.model.model import Model
from vartree.model.prediction import find_child
from vartree.workers import WorkerPool

# The state of a row at a node: which of the path's conditions on the node's column it satisfies.
FAILED_ABOVE, FAILS_HERE, MEETS_ALL = range(3)
NODE_VISITS_PER_JOB = 2_000_000  # rows × nodes; a few milliseconds


class _PathTables(NamedTuple):
    """Arrays that depend on the tree alone. The first axis of each is the node."""

    parent: IntArray
    column: IntArray
    """The input column of the split that leads to the node."""
    previous: IntArray
    """The nearest ancestor that a split on the same column leads to, or else the root."""
    factors: FloatArray
    """The node's probability over its parent's; shape (node_count, 3 states, point_count)."""
    slopes: FloatArray
    """The change in the derivative of the log probability, times the quadrature weight."""
    values: FloatArray
    """The leaf's value minus the baseline; 0 at a split."""


def compute_shapley_baseline(model: Model) -> float:
    tree = model.tree
    return float(tree.weight[tree.leaves] / tree.weight[0] @ tree.value[tree.leaves])


def compute_shapley_values(model: Model, table: FeatureTable, n_jobs: int | None) -> FloatArray:
    """Return an array (row_count, column_count). Calendar parts count toward their date column."""
    tree, paths = model.tree, _build_path_tables(model)
    result = np.zeros((table.row_count, len(model.columns)))
    shape = tree.node_count, paths.factors.shape[2]

    def fill_range(row_range: tuple[int, int]) -> None:
        start, end = row_range
        scratch = np.empty(shape), np.empty(shape), np.empty(tree.node_count, np.int8)
        routing = tree.packed_nodes, tree.routing_arrays, table.layout
        _accumulate_shapley_values(*routing, paths, scratch, start, result[start:end])

    rows_per_job = NODE_VISITS_PER_JOB // tree.node_count + 1
    with WorkerPool(n_jobs, table.row_count * tree.node_count) as workers:
        workers.map(fill_range, workers.split_range(table.row_count, rows_per_job))
    return result


def _build_path_tables(model: Model) -> _PathTables:
    tree = model.tree
    column = model.source_indices[tree.column[tree.parent]]
    previous = np.zeros(tree.node_count, np.int64)
    parent_weight = tree.weight[tree.parent]
    fractions = np.zeros(tree.node_count)
    np.divide(tree.weight, parent_weight, out=fractions, where=parent_weight > 0)
    fractions[0] = 1.0
    _link_repeated_columns(tree.parent, column, previous, fractions)

    degree = min(int(tree.depth[-1]), len(model.required_indices))
    points, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
    t = (points + 1) / 2

    def compute_factor(fraction: FloatArray, is_met: int) -> tuple[FloatArray, FloatArray]:
        """Return a column's factor and its logarithmic derivative; (node_count, point_count)."""
        slope = is_met - fraction[:, None]
        factor = fraction[:, None] + slope * t
        return factor, slope / np.maximum(factor, 1e-300)

    shape = tree.node_count, 3, len(points)
    factors, slopes = np.empty(shape), np.empty(shape)
    states = {FAILED_ABOVE: (0, 0), FAILS_HERE: (1, 0), MEETS_ALL: (1, 1)}
    for state, (was_met, is_met) in states.items():
        previous_factor, previous_slope = compute_factor(fractions[previous], was_met)
        factor, slope = compute_factor(fractions, is_met)
        factors[:, state] = factor / np.maximum(previous_factor, 1e-300)
        slopes[:, state] = (slope - previous_slope) * weights / 2
    centered = tree.value - compute_shapley_baseline(model)  # a large offset would cost precision
    leaf_values = centered * (tree.child_count == 0)
    return _PathTables(tree.parent, column, previous, factors, slopes, leaf_values)


@compile_kernel
def _link_repeated_columns(
    parent: IntArray, column: IntArray, previous: IntArray, fractions: FloatArray
) -> None:
    """Fill `previous`, and multiply each column's `fractions` along the path; all (node_count,)."""
    for node in range(1, len(parent)):
        ancestor = parent[node]
        while ancestor and column[ancestor] != column[node]:
            ancestor = parent[ancestor]
        previous[node] = ancestor
        fractions[node] *= fractions[ancestor]


@compile_kernel
def _accumulate_shapley_values(
    packed_nodes: Array,
    routing: tuple[IntArray, ...],
    layout: Array,
    paths: _PathTables,
    scratch: tuple[FloatArray, FloatArray, Array],
    first_row: int,
    result: FloatArray,
) -> None:
    """Add to `result` (row_count, column_count) the values of the rows from `first_row` on."""
    probabilities, subtree_sums, states = scratch
    point_count, child = probabilities.shape[1], 0
    for row in range(len(result)):
        states[0] = MEETS_ALL
        for point in range(point_count):
            probabilities[0, point] = 1.0
        for node in range(to_unsigned(1), to_unsigned(len(packed_nodes))):
            parent = to_unsigned(paths.parent[node])
            if packed_nodes[parent]["first_child"] == node:
                child, _ = find_child(packed_nodes, routing, layout, parent, first_row + row)
            was_met = states[to_unsigned(paths.previous[node])] == MEETS_ALL
            state = to_unsigned(was_met * (1 + (child == node)))
            states[node] = state
            for point in range(point_count):
                factor = paths.factors[node, state, point]
                probabilities[node, point] = probabilities[parent, point] * factor
                subtree_sums[node, point] = probabilities[node, point] * paths.values[node]
        for signed_node in range(len(packed_nodes) - 1, 0, -1):
            node, total = to_unsigned(signed_node), 0.0
            parent, state = to_unsigned(paths.parent[node]), to_unsigned(states[node])
            for point in range(point_count):
                total += subtree_sums[node, point] * paths.slopes[node, state, point]
                subtree_sums[parent, point] += subtree_sums[node, point]
            result[row, to_unsigned(paths.column[node])] += total
