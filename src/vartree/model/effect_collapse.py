"""The effects of a linear tree after some of its splits are collapsed."""

import dataclasses

from msgspec import structs

from vartree.model.effect_derivation import derive_effects
from vartree.model.effects import Effect, EffectEntry, NetEffects
from vartree.model.model import Model
from vartree.model.rounding import round_effect
from vartree.model.tree import Tree


def update_collapsed_effects(model: Model, tree: Tree) -> Tree:
    """Give effects to `tree`, a subtree of the model's. Only its new leaves predict differently.

    The base therefore stays. What a new leaf differs by goes to the column of the split above it.
    """
    previous = model.tree.net_effects
    if previous is None:
        return tree
    domains = [structs.replace(domain, importance=None) for domain in previous.domains]
    net = derive_effects(tree, model.features, domains, previous.precision, keeps_neutral=True).net
    if tree.node_count == 1:
        return dataclasses.replace(tree, net_effects=net)

    old_nodes = [0]  # by node of `tree`; both trees are in level order
    for node in tree.splits.tolist():
        old_nodes += model.tree.get_children(old_nodes[node])
    leaf_by_old_node = {old_nodes[leaf]: leaf for leaf in tree.leaves.tolist()}
    effects = []
    for effect in previous.effects:
        leaves = tuple(leaf_by_old_node[old] for old in effect.leaves if old in leaf_by_old_node)
        is_whole = len(leaves) == len(effect.leaves)
        effects.append(
            structs.replace(effect if is_whole else _shift_effect(net, effect), leaves=leaves)
        )

    old_base = derive_effects(model.tree, model.features, domains, 0.0).net.base
    new_base = derive_effects(tree, model.features, domains, 0.0).net.base
    offset = net.apply_link(new_base) - net.apply_link(old_base)
    new_leaves = [leaf for old, leaf in leaf_by_old_node.items() if model.tree.child_count[old]]
    for effect in net.effects:
        for leaf in set(new_leaves).intersection(effect.leaves):
            has_offset = effect.column == tree.column[tree.parent[leaf]]
            _add_leaf(effects, _shift_effect(net, effect, offset * has_offset), leaf)
    kept = tuple(
        effect
        for effect in effects
        if effect.leaves and any(entry.effect != net.neutral_effect for entry in effect.all_entries)
    )
    return dataclasses.replace(
        tree, net_effects=structs.replace(net, base=previous.base, effects=kept)
    )


def _shift_effect(net: NetEffects, effect: Effect, offset: float = 0.0) -> Effect:
    """Return `effect` without statistics, and with `offset` added on the scale of the link."""

    def shift_entry(entry: EffectEntry) -> EffectEntry:
        amount = entry.effect
        if offset:
            amount = round_effect(net.apply_link(amount) + offset, net.precision, net.link == "log")
        return EffectEntry(entry.value, amount, entry.is_after)

    missing, unseen = (entry and shift_entry(entry) for entry in (effect.missing, effect.unseen))
    entries = tuple(map(shift_entry, effect.entries))
    return Effect(effect.column, effect.leaves, entries, missing, unseen)


def _add_leaf(effects: list[Effect], effect: Effect, leaf: int) -> None:
    """Make `effect` hold in `leaf`, as part of an equal one in `effects` if there is one."""
    for index, other in enumerate(effects):
        if structs.replace(other, leaves=effect.leaves) == effect:
            effects[index] = structs.replace(other, leaves=tuple(sorted((*other.leaves, leaf))))
            return
    effects.append(structs.replace(effect, leaves=(leaf,)))
