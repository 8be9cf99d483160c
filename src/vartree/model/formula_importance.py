"""Feature importance in a tree with linear leaves."""

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.model.tree import Tree


def compute_mean_contributions(tree: Tree) -> tuple[FloatArray, FloatArray]:
    """Return the mean contribution of each node's formula, and that of its whole subtree.

    Both are means over the node's training rows, and have shape (node_count,).
    """
    node_means = np.array(
        [
            formula.intercept + sum(term.coefficient * term.input_mean for term in formula.terms)
            for formula in tree.formulas
        ]
    )
    subtree_means = node_means.copy()
    for node in range(tree.node_count - 1, 0, -1):
        parent = tree.parent[node]
        weight_fraction = tree.weight[node] / (tree.weight[parent] or 1.0)
        subtree_means[parent] += subtree_means[node] * weight_fraction
    return node_means, subtree_means


def compute_linear_importances(tree: Tree, feature_count: int) -> FloatArray:
    """Return the loss that each feature removes, up to a factor; shape (feature_count,).

    A tree whose importances were not measured on rows gets an estimate from its terms.
    """
    domains = tree.net_effects.domains if tree.net_effects else ()
    if all(domain.importance is None for domain in domains):
        return _estimate_explained_variances(tree, feature_count)
    importances = np.zeros(feature_count)
    for domain in domains:
        importances[domain.column] = domain.importance or 0.0
    return importances


def _estimate_explained_variances(tree: Tree, feature_count: int) -> FloatArray:
    """Return the variance that each feature explains, up to a factor; shape (feature_count,).

    A node's terms apply only through the splits above it, so their variance is divided equally
    among the term's column and the columns of those splits.
    """
    gains = np.zeros(feature_count)
    if not tree.sd[0]:
        return gains
    scale = 1.0 if tree.formulas[0].link == "log" else tree.target_scale
    node_means, subtree_means = (means / scale for means in compute_mean_contributions(tree))
    path_columns: list[list[int]] = []
    for node, (formula, parent) in enumerate(zip(tree.formulas, tree.parent, strict=True)):
        path = [*path_columns[parent], tree.column[parent]] if node else []
        path_columns.append(path)
        weight_fraction = tree.weight[node] / tree.weight[0]
        for summary in formula.summaries:
            columns = [*path, summary.column]
            np.add.at(gains, columns, weight_fraction * (summary.sd / scale) ** 2 / len(columns))
        if node:
            mean_shift = subtree_means[node] - (subtree_means[parent] - node_means[parent])
            np.add.at(gains, path, weight_fraction * mean_shift**2 / len(path))
    return gains
