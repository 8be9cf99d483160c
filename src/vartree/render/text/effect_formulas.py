"""Effects in one line each, such as "× town {Ayr: 1; Ely: 1.2}", for rules and node labels."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from vartree.inspection.importance import rank_effects_by_importance
from vartree.model.effects import Effect
from vartree.model.model import Model
from vartree.model.tree import Tree
from vartree.render.text import effect_notes, formatting
from vartree.render.text.effect_rows import build_effect_rows, get_effect_kind

NOTATION_NOTE = "The notation c {a: x; b: y} means x where the column c is a, and y where it is b."


def find_covering_nodes(tree: Tree, leaves: Iterable[int]) -> list[int]:
    """Return the highest nodes whose subtrees have no other leaves than `leaves`."""
    is_covered = np.zeros(tree.node_count, np.bool_)
    is_covered[list(leaves)] = True
    for node in tree.splits[::-1].tolist():
        is_covered[node] = is_covered[tree.get_children(node)].all()
    is_covered[1:] &= ~is_covered[tree.parent[1:]]
    nodes: list[int] = np.flatnonzero(is_covered).tolist()
    return nodes


def group_effects_by_node(model: Model) -> dict[int, list[Effect]]:
    """Assign each effect to the highest nodes in which it holds. A tree of means has none."""
    effects_by_node = defaultdict(list)
    for effect in rank_effects_by_importance(model) if model.tree.is_linear else ():
        for node in find_covering_nodes(model.tree, effect.leaves):
            effects_by_node[node].append(effect)
    return dict(effects_by_node)


def format_node_formulas(model: Model) -> dict[int, list[str]]:
    """Return the parts of the root's equation, and those that other nodes add to it."""
    if not model.tree.is_linear:
        return {}
    parts_by_node = {0: [effect_notes.format_base_equation(model)]}
    for node, effects in group_effects_by_node(model).items():
        parts = parts_by_node.setdefault(node, [])
        parts += [_format_inline_effect(model, effect) for effect in effects]
    return parts_by_node


def format_leaf_formulas(model: Model) -> dict[int, list[str]]:
    """Return the parts of each leaf's whole equation: "target = base", then each effect."""
    base_equation = effect_notes.format_base_equation(model)
    parts_by_leaf = {leaf: [base_equation] for leaf in model.tree.leaves.tolist()}
    for effect in rank_effects_by_importance(model):
        text = _format_inline_effect(model, effect)
        for leaf in effect.leaves:
            parts_by_leaf[leaf].append(text)
    return parts_by_leaf


def get_formula_notes(model: Model) -> list[str]:
    """Return the notes that a reader needs to evaluate these formulas."""
    if not model.tree.is_linear:
        return []
    notes = effect_notes.get_calculation_notes(model)
    notes = [note for note in notes if note != effect_notes.SCOPE_NOTE]
    return [NOTATION_NOTE, *notes] if model.net_effects.effects else notes


def _format_inline_effect(model: Model, effect: Effect) -> str:
    column = model.features[effect.column]
    operator = "×" if model.net_effects.link == "log" else "+"
    entries = "; ".join(
        f"{row.label}: {row.effect_text.removeprefix('× ')}"
        for row in build_effect_rows(model, effect)
    )
    opening = "curve {" if get_effect_kind(column, effect) == "curve" else "{"
    return f"{operator} {formatting.format_feature_name(column)} {opening}{entries}}}"
