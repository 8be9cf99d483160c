"""Descriptions of manual edits and refits."""

import numpy as np

from vartree.model.model import Model
from vartree.model.tree import StopReason, Tree
from vartree.render.text import formatting

MANUAL_SPLIT_MARK = "manual split"
MANUAL_LEAF_MARK = "manual leaf"
_MAX_LISTED_LEAVES = 20


def get_edit_mark(tree: Tree, node: int) -> str:
    """Return the annotation of a manually edited `node`, or "" for any other node."""
    if len(tree.is_manual) and tree.is_manual[node]:
        return MANUAL_SPLIT_MARK
    return MANUAL_LEAF_MARK if int(tree.stop_reason[node]) == StopReason.BY_HAND else ""


def describe_edits(model: Model) -> list[str]:
    tree = model.tree
    sentences = []
    for node in np.flatnonzero(tree.is_manual).tolist():
        name = formatting.format_feature_name(model.features[tree.column[node]])
        sentences.append(f"The split of node {node} on {name} was chosen manually.")
    sentences += [
        f"Node {node} was collapsed to a leaf manually."
        for node in np.flatnonzero(tree.stop_reason == StopReason.BY_HAND).tolist()
    ]
    if model.edit_history and model.edit_history.is_refitted:
        rows = formatting.format_count(int(tree.row_count[0]), "row", "rows")
        sentences.append(f"The values were refitted on {rows}, with the conditions kept.")
    return sentences + describe_empty_leaves(tree)


def describe_empty_leaves(tree: Tree) -> list[str]:
    """Return one sentence on the leaves that received no rows in a refit, if there are any."""
    empty_leaves = tree.leaves[tree.row_count[tree.leaves] == 0].tolist()
    if not empty_leaves:
        return []
    leaf_list = formatting.format_node_list(empty_leaves, _MAX_LISTED_LEAVES)
    if len(empty_leaves) == 1:
        noun = "terms" if tree.is_linear else "value"
        return [f"Leaf {leaf_list} got no rows and keeps its old {noun}."]
    noun = "terms" if tree.is_linear else "values"
    return [f"Leaves {leaf_list} got no rows and keep their old {noun}."]
