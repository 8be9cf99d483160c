"""Grafting subtrees onto a tree, and collapsing them."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from vartree.data.arrays import BoolArray, IntArray
from vartree.model.tree import ROUTE_ARRAYS, StopReason, Tree


def attach_subtrees(top: Tree, leaves: IntArray, subtrees: list[Tree]) -> Tree:
    """Return `top` with each of `leaves` (subtree_count,) replaced by its subtree."""
    trees = [top, *subtrees]
    preorder_rank = np.empty(top.node_count, np.int64)
    preorder_rank[top.list_preorder()] = np.arange(top.node_count)

    # Within a level, nodes are ordered by the preorder of `top`, then by their subtree's order.
    subtree_depths = [
        top.depth[leaf] + subtree.depth for leaf, subtree in zip(leaves, subtrees, strict=True)
    ]
    depths = np.concatenate([top.depth, *subtree_depths])
    subtree_ranks = np.repeat(preorder_rank[leaves], [tree.node_count for tree in subtrees])
    node_order = np.lexsort((np.concatenate([preorder_rank, subtree_ranks]), depths))
    node_order = node_order[~np.isin(node_order, leaves)]

    names = {name for tree in trees for name in tree.to_arrays()}
    arrays = {
        name: np.concatenate([tree.get_array_or_default(name) for tree in trees]) for name in names
    }
    new_numbers = np.zeros(len(depths), np.int64)
    new_numbers[node_order] = np.arange(len(node_order))
    route_order = np.repeat(new_numbers, arrays["route_count"]).argsort(kind="stable")
    for name, array in arrays.items():
        arrays[name] = array[route_order if name in ROUTE_ARRAYS else node_order]
    return Tree(**arrays, net_effects=None)


def find_splits_outside_subtree(tree: Tree, node: int) -> BoolArray:
    """Return a mask (node_count,) of the splits other than `node` and its descendants."""
    split_mask: BoolArray = tree.child_count > 0
    split_mask[tree.list_preorder(node)] = False
    return split_mask


def remove_descendants(tree: Tree, node: int, reason: StopReason) -> Tree:
    """Make `node` a leaf. It keeps its number and its formula."""
    return tree.keep_splits(find_splits_outside_subtree(tree, node), reason)


def collapse_subtree(tree: Tree, node: int, reason: StopReason) -> Tree:
    """Make `node` a leaf. In a linear tree, its formula is adjusted for the removed terms."""
    return keep_splits(tree, find_splits_outside_subtree(tree, node), reason)


def keep_splits(tree: Tree, split_mask: BoolArray, reason: StopReason) -> Tree:
    """Apply `Tree.keep_splits`, and update the formulas of the new leaves and their ancestors."""
    if not tree.is_linear:
        return tree.keep_splits(split_mask, reason)
    is_kept = np.append(True, split_mask[tree.parent[1:]])
    new_leaves = np.flatnonzero(is_kept & ~split_mask & (tree.child_count > 0))
    formulas = tree.formulas.copy()
    for node in new_leaves:
        formulas[node] = formulas[node].to_leaf()
    updated_tree = propagate_errors(replace(tree, formulas=formulas), new_leaves)
    return updated_tree.keep_splits(split_mask, reason)


def propagate_errors(tree: Tree, nodes: IntArray) -> Tree:
    """Return the linear tree with the error of each ancestor of `nodes` pooled from its children.

    An ancestor without rows keeps its error.
    """
    formulas = tree.formulas.copy()
    stale_nodes = set(tree.parent[nodes].tolist())
    for node in tree.splits[::-1].tolist():
        if node not in stale_nodes:
            continue
        stale_nodes.add(int(tree.parent[node]))
        if tree.weight[node]:
            children = tree.get_children(node)
            fractions = tree.weight[children] / tree.weight[node]
            errors = fractions**0.5 * [formulas[child].rmse for child in children]
            formulas[node] = structs.replace(formulas[node], rmse=math.hypot(*errors))
    return replace(tree, formulas=formulas)


def collapse_to_leaf_count(tree: Tree, leaf_count: int) -> Tree:
    """Shrink a linear tree by repeatedly collapsing the bottom split that adds the least error."""
    while len(tree.leaves) > leaf_count:
        bottom_splits = np.setdiff1d(tree.splits, tree.parent[tree.splits])
        collapsed_loss = (tree.error_as_leaf / tree.target_scale) ** 2
        current_loss = (tree.node_error / tree.target_scale) ** 2
        loss_increases = tree.weight * (collapsed_loss - current_loss)
        node = bottom_splits[loss_increases[bottom_splits].argmin()]
        tree = collapse_subtree(tree, int(node), StopReason.PRUNED)
    return tree
