"""Routing rows to their leaves, and predicting for them."""

from collections import defaultdict
from typing import Any

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.data.dataset import FeatureTable, build_column_layout, read_cell
from vartree.data.schema import UNSEEN_LEVEL_BITS
from vartree.jit import compile_inline, compile_kernel, to_unsigned
from vartree.model.formulas import add_terms, group_rows_by_node
from vartree.model.tree import Tree
from vartree.workers import WorkerPool, split_range

# A block of rows descends one level at a time. The rows are independent, so the processor overlaps
# their memory reads, and no jump depends on the branch that a row takes.
ROWS_PER_BLOCK = 64
ROWS_PER_JOB = 65_536  # about a millisecond of work, which outweighs the cost of scheduling it


def find_leaves(tree: Tree, table: FeatureTable, n_jobs: int | None = 1) -> IntArray:
    """Return the node number of each row's leaf; shape (row_count,)."""
    leaves, _ = gather_leaf_values(tree, table, None, n_jobs)
    return leaves


def predict_rows(tree: Tree, table: FeatureTable, n_jobs: int | None = 1) -> FloatArray:
    """Return the predictions; shape (row_count,)."""
    if tree.is_linear:
        return predict_at_nodes(tree, table, find_leaves(tree, table, n_jobs))
    predictions, _ = gather_leaf_values(tree, table, tree.value, n_jobs)
    return predictions


def predict_at_nodes(tree: Tree, table: FeatureTable, nodes: IntArray) -> FloatArray:
    """Return each row's prediction by its element of `nodes`; both have shape (row_count,)."""
    if not tree.is_linear:
        return tree.value.take(nodes)
    predictions = np.empty(len(nodes))
    for start, end in split_range(len(nodes), ROWS_PER_JOB * 4):  # keeps the rows in cache
        predictions[start:end] = _evaluate_formulas(tree, table, nodes[start:end], start)
    return predictions


def _evaluate_formulas(tree: Tree, table: FeatureTable, nodes: IntArray, start: int) -> FloatArray:
    """Evaluate `tree.formula` of `nodes` for the rows from `start` on.

    Each term is evaluated once, on all the rows below its node, in the order of those formulas.
    """
    groups = list(group_rows_by_node(nodes))
    linear_sums = np.empty(len(nodes))
    groups_by_ancestor = defaultdict(list)
    for node, rows in groups:
        linear_sums[rows] = tree.formula(node).intercept
        ancestor = node
        while ancestor >= 0:
            groups_by_ancestor[ancestor].append(rows)
            ancestor = int(tree.parent[ancestor])
    for ancestor in sorted(groups_by_ancestor):
        if terms := tree.prediction_formulas[ancestor].terms:
            rows = np.concatenate(groups_by_ancestor[ancestor])
            linear_sums[rows] = add_terms(linear_sums[rows], terms, table, start + rows)
    for node, rows in groups:
        linear_sums[rows] = tree.formulas[node].apply_inverse_link(linear_sums[rows])
    return linear_sums


def find_unseen_value_nodes(tree: Tree, table: FeatureTable, feature_mask: BoolArray) -> IntArray:
    """Return the first split on each row's path that never saw its value, or -1; (row_count,).

    Only the splits on the features in `feature_mask`, shape (feature_count,), count.
    """
    is_checked = feature_mask[tree.column]
    # With these arrays, the branch of an unseen value is -1.
    missing_branch, default_branch, *routes = tree.routing_arrays
    strict_routing = (
        np.where(is_checked, tree.training_missing_branch, missing_branch).astype(
            missing_branch.dtype
        ),
        np.where(is_checked, -1, default_branch),
        *routes,
    )
    nodes = np.zeros(table.row_count, np.int64)
    _route_to_unseen_values(tree.packed_nodes, strict_routing, table.layout, nodes)
    return nodes


def find_branches(tree: Tree, node: int, values: FloatArray) -> IntArray:
    """Return the branch of a split for each encoded value; both have shape (value_count,)."""
    branches = np.empty(len(values), np.int64)
    layout = build_column_layout([values]).repeat(tree.column[node] + 1)
    _find_branches(tree.packed_nodes, tree.routing_arrays, layout, node, branches)
    return branches


def build_decision_path(tree: Tree, leaves: IntArray) -> Any:
    """Return a sparse array (row_count, node_count) with 1 on each row's path to its leaf."""
    from scipy.sparse import csr_array

    nodes, path_indices = np.unique(leaves, return_inverse=True)
    shape = len(nodes), tree.node_count
    path_offsets = np.append(0, np.cumsum(tree.depth[nodes] + 1))
    path_nodes = np.empty(path_offsets[-1], np.int64)
    positions = path_offsets[1:] - 1
    while len(nodes):  # fills each path from its leaf up to the root
        path_nodes[positions] = nodes
        has_parent = nodes > 0
        positions, nodes = positions[has_parent] - 1, tree.parent[nodes[has_parent]]
    return csr_array((np.ones_like(path_nodes), path_nodes, path_offsets), shape)[path_indices]


def find_leaves_from_nodes(tree: Tree, table: FeatureTable, nodes: IntArray) -> IntArray:
    """Return the leaf that each row reaches from its element of `nodes`; shape (row_count,)."""
    buffer = np.append(nodes, np.zeros(ROWS_PER_BLOCK, np.int64))
    missing_mask = np.zeros(len(table.values), np.bool_)
    _route_rows(tree.packed_nodes, tree.routing_arrays, table.layout, 0, 0, buffer, missing_mask)
    return buffer[:-ROWS_PER_BLOCK]


def gather_leaf_values(
    tree: Tree, table: FeatureTable, node_values: Array | None, n_jobs: int | None = 1
) -> tuple[Array, BoolArray]:
    """Return `node_values` (node_count,) at each row's leaf, or with None the leaf itself.

    Also return the mask (feature_count,) of the features in which a split read a NaN.
    """
    row_count, layout = table.row_count, table.layout
    missing_mask = np.zeros(len(layout), np.bool_)

    def gather_range(start: int, end: int) -> Array:
        buffer = np.zeros(end - start + ROWS_PER_BLOCK, np.int64)
        _route_rows(
            tree.packed_nodes,
            tree.routing_arrays,
            layout,
            tree.min_leaf_depth,
            start,
            buffer,
            missing_mask,
        )
        leaves = buffer[:-ROWS_PER_BLOCK]
        return leaves if node_values is None else node_values.take(leaves)

    if row_count <= ROWS_PER_JOB:
        return gather_range(0, row_count), missing_mask
    result = np.empty(row_count, np.int64 if node_values is None else node_values.dtype)

    def fill_range(row_range: tuple[int, int]) -> None:
        result[slice(*row_range)] = gather_range(*row_range)

    with WorkerPool(n_jobs, row_count) as workers:
        workers.map(fill_range, workers.split_range(row_count, ROWS_PER_JOB))
    return result, missing_mask


@compile_inline
def _look_up_branch(routing: tuple[IntArray, ...], node: int, value: float) -> int:
    """Return the branch of a missing value or a category code."""
    missing_branch, default_branch, first_route, route_category, route_branch = routing
    if np.isnan(value):
        is_unseen_level = np.float64(value).view(np.int64) == UNSEEN_LEVEL_BITS
        return int(default_branch[node] if is_unseen_level else missing_branch[node])
    route, count = first_route[node], first_route[node + 1] - first_route[node]
    while count > 1:  # branchless binary search
        half = count >> 1
        route += half * (route_category[to_unsigned(route + half)] <= value)
        count -= half
    return int(route_branch[route] if route_category[route] == value else default_branch[node])


@compile_inline
def find_child(
    packed_nodes: Array, routing: tuple[IntArray, ...], layout: Array, node: int, row: int
) -> tuple[int, bool]:
    """Return the child of `node` that `row` goes to, and whether the value tested is NaN."""
    split = packed_nodes[to_unsigned(node)]
    value = read_cell(layout, split["column"], row)
    branch = int(value > split["threshold"])
    is_missing = False
    if np.isnan(value) | np.isnan(split["threshold"]):
        branch = _look_up_branch(routing, node, value)
        is_missing = np.isnan(value)
    return int(split["first_child"] + branch), is_missing


@compile_inline
def _descend_one_level(
    packed_nodes: Array,
    routing: tuple[IntArray, ...],
    layout: Array,
    node: int,
    row: int,
    missing_mask: BoolArray,
) -> int:
    child, is_missing = find_child(packed_nodes, routing, layout, node, row)
    if is_missing:
        column = to_unsigned(packed_nodes[to_unsigned(node)]["column"])
        if not missing_mask[column]:  # threads share the mask, so repeated writes would contend
            missing_mask[column] = True
    return child


@compile_kernel
def _find_branches(
    packed_nodes: Array, routing: tuple[IntArray, ...], layout: Array, node: int, branches: IntArray
) -> None:
    for row in range(len(branches)):
        child, _ = find_child(packed_nodes, routing, layout, node, row)
        branches[row] = child - packed_nodes[node]["first_child"]


@compile_kernel
def _route_to_unseen_values(
    packed_nodes: Array, routing: tuple[IntArray, ...], layout: Array, nodes: IntArray
) -> None:
    for row in range(len(nodes)):
        node = 0
        nodes[row] = -1
        while packed_nodes[node]["column"] >= 0:
            child, _ = find_child(packed_nodes, routing, layout, node, row)
            if child < packed_nodes[node]["first_child"]:
                nodes[row] = node
                break
            node = child


@compile_kernel
def _route_rows(
    packed_nodes: Array,
    routing: tuple[IntArray, ...],
    layout: Array,
    min_leaf_depth: int,
    first_row: int,
    nodes: IntArray,
    missing_mask: BoolArray,
) -> None:
    """Advance each element of `nodes` to its row's leaf, and set `missing_mask` for each NaN read.

    `nodes` has shape (row_count + ROWS_PER_BLOCK,); its tail is scratch space. All rows descend
    `min_leaf_depth` levels, and after that each is dropped when it reaches a leaf.
    """
    row_count = len(nodes) - ROWS_PER_BLOCK
    active_rows = nodes[row_count:]
    for block_start in range(0, row_count, ROWS_PER_BLOCK):
        active_count = min(ROWS_PER_BLOCK, row_count - block_start)
        for _ in range(min_leaf_depth):
            for row in range(block_start, block_start + active_count):
                node = nodes[to_unsigned(row)]
                nodes[to_unsigned(row)] = _descend_one_level(
                    packed_nodes, routing, layout, node, first_row + row, missing_mask
                )
        for i in range(active_count):
            active_rows[i] = block_start + i
        while True:
            remaining_count = 0
            for i in range(active_count):
                row = active_rows[to_unsigned(remaining_count)] = active_rows[to_unsigned(i)]
                remaining_count += packed_nodes[to_unsigned(nodes[to_unsigned(row)])]["column"] >= 0
            active_count = remaining_count
            if not active_count:
                break
            for i in range(active_count):
                row = active_rows[to_unsigned(i)]
                node = nodes[to_unsigned(row)]
                nodes[to_unsigned(row)] = _descend_one_level(
                    packed_nodes, routing, layout, node, first_row + row, missing_mask
                )
