"""The importance of columns and splits."""

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.model.effects import Effect
from vartree.model.formula_importance import compute_linear_importances
from vartree.model.model import Model
from vartree.objectives import get_objective


def compute_importances(model: Model) -> FloatArray:
    """Return each column's fraction of the total gain, with shape (column_count,).

    The gain is measured by the model's criterion. All fractions are 0 if the total gain is 0.
    """
    objective = get_objective(model.settings)
    feature_gains = objective.compute_feature_gains(model.tree, len(model.features))
    column_gains = np.bincount(model.source_indices, feature_gains)
    if not column_gains.any():
        return column_gains.astype(np.float64)
    return column_gains / column_gains.sum()


def rank_columns_by_importance(model: Model) -> list[tuple[str, float]]:
    """Return the name and importance of each column that the tree uses, in descending order."""
    importances = compute_importances(model).tolist()
    ranked_indices = sorted(model.required_indices, key=lambda index: -importances[index])
    return [(model.columns[index].name, importances[index]) for index in ranked_indices]


def rank_effects_by_importance(model: Model) -> list[Effect]:
    """Return a linear model's effects by their features' descending importance, then by leaf."""
    importances = compute_linear_importances(model.tree, len(model.features)).tolist()
    return sorted(
        model.net_effects.effects,
        key=lambda effect: (-importances[effect.column], effect.column, effect.leaves),
    )


def compute_split_importances(model: Model) -> FloatArray:
    """Return a score that ranks the splits, with shape (node_count,).

    The score is the split's loss reduction, or with linear leaves the node's training weight.
    """
    tree = model.tree
    if tree.is_linear:
        return tree.weight
    return get_objective(model.settings).compute_split_gains(tree, tree.target_scale)
