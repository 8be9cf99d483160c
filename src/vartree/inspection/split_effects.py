"""Which features' effects each split of a linear model changes."""

import numpy as np

from vartree.inspection.importance import rank_effects_by_importance
from vartree.model.model import Model

_NO_EFFECT = -1


def find_differing_features(model: Model) -> dict[int, list[int]]:
    """Return for each split the features that have no effect common to all its branches.

    They are in descending order of importance.
    """
    tree = model.tree
    effect_indices = {}  # by feature, each leaf's effect
    for index, effect in enumerate(rank_effects_by_importance(model)):
        if effect.column not in effect_indices:
            effect_indices[effect.column] = np.full(tree.node_count, _NO_EFFECT)
        effect_indices[effect.column][list(effect.leaves)] = index

    features_by_split: dict[int, list[int]] = {node: [] for node in tree.splits.tolist()}
    for feature, indices in effect_indices.items():
        effects_below = {leaf: {int(indices[leaf])} for leaf in tree.leaves.tolist()}
        for node in reversed(features_by_split):
            branch_effects = [effects_below.pop(child) for child in tree.get_children(node)]
            effects_below[node] = set.union(*branch_effects)
            if not set.intersection(*branch_effects):
                features_by_split[node].append(feature)
    return features_by_split
