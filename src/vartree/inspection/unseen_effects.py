"""The error that linear leaves add for a missing value or a category that training never had."""

from collections import defaultdict

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.data.dataset import FeatureTable
from vartree.data.schema import UNSEEN_LEVEL_BITS
from vartree.model.formula_importance import compute_mean_contributions
from vartree.model.formulas import IndicatorTerm
from vartree.model.model import Model
from vartree.model.tree import Tree


def compute_unseen_variances(tree: Tree, feature_count: int) -> FloatArray:
    """Return the mean squared change in the linear predictor if a feature's value is replaced by
    an unseen one; shape (feature_count,). With the identity link, the unit is `target_scale`."""
    variances = np.zeros(feature_count)
    scale = 1.0 if tree.formulas[0].link == "log" else tree.target_scale
    weight_fractions = tree.weight / tree.weight[0]
    for formula, fraction in zip(tree.formulas, weight_fractions.tolist(), strict=True):
        # An unseen value sets every indicator to 0, whereas a slope takes a central value.
        offsets: dict[int, float] = defaultdict(float)
        for term in formula.terms:
            if isinstance(term, IndicatorTerm):
                offsets[term.column] += term.coefficient * term.input_mean / scale
        for summary in formula.summaries:
            squared_change = (summary.sd / scale) ** 2 + offsets[summary.column] ** 2
            variances[summary.column] += fraction * squared_change

    subtree_means = compute_mean_contributions(tree)[1] / scale
    parents = tree.parent[1:]
    default_children = (tree.first_child + tree.default_branch)[parents]
    squared_shifts = (subtree_means[1:] - subtree_means[default_children]) ** 2
    np.add.at(variances, tree.column[parents], weight_fractions[1:] * squared_shifts)
    return variances


def is_missing_unseen(model: Model, feature_index: int) -> bool:
    """Return whether a used feature had no missing value in training."""
    source = model.columns[model.source_indices[feature_index]]
    return model.missing_fractions[source.name] == 0


def sum_unseen_variances(model: Model, table: FeatureTable, variances: FloatArray) -> FloatArray:
    """Sum `variances` (feature_count,) over each row's unseen values; shape (row_count,)."""
    sums = np.zeros(table.row_count)
    for index in np.flatnonzero(variances).tolist():
        feature = model.features[index]
        values = np.asarray(table.values[index], np.float64)
        is_unseen = np.isnan(values) & is_missing_unseen(model, index)
        if feature.is_nominal and not feature.unlisted_checksums:
            is_unseen |= values == len(feature.categories)
        elif feature.ordered:
            is_unseen |= values.view(np.int64) == UNSEEN_LEVEL_BITS
        sums[is_unseen] += variances[index]
    return sums
