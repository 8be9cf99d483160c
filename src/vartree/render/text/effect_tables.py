"""The effects of a linear model as ordered, labelled tables, which every view of them shows."""

from typing import NamedTuple

from vartree.data.schema import Column
from vartree.inspection.importance import rank_effects_by_importance
from vartree.model.effects import Effect, FeatureDomain
from vartree.model.model import Model
from vartree.render.text import formatting
from vartree.render.text.effect_formulas import find_covering_nodes
from vartree.render.text.effect_rows import (
    EffectKind,
    EffectRow,
    build_effect_rows,
    get_effect_kind,
)
from vartree.render.text.leaf_rules import format_rule_conditions

MAX_SCOPE_RULES = 2  # a scope that needs more rules only lists its leaves


class EffectTable(NamedTuple):
    effect: Effect
    column: Column
    domain: FeatureDomain
    kind: EffectKind
    name: str
    """The feature's name, quoted if necessary."""
    scope: str
    """Such as "where year ≤ 1975 (leaves 3, 4)"; "" if the effect holds in every leaf."""
    rows: list[EffectRow]

    @property
    def title(self) -> str:
        return f"{self.name}, {self.scope}" if self.scope else self.name


def build_effect_tables(model: Model) -> list[EffectTable]:
    """Return a table for each effect, by descending importance; a feature's tables are adjacent."""
    effects = rank_effects_by_importance(model)
    scopes = {leaves: format_scope(model, leaves) for leaves in {item.leaves for item in effects}}
    tables = []
    for effect in effects:
        column = model.features[effect.column]
        tables.append(
            EffectTable(
                effect=effect,
                column=column,
                domain=model.net_effects.get_domain(effect.column),
                kind=get_effect_kind(column, effect),
                name=formatting.format_feature_name(column),
                scope=scopes[effect.leaves],
                rows=build_effect_rows(model, effect),
            )
        )
    return tables


def format_scope(model: Model, leaves: tuple[int, ...]) -> str:
    """Describe the rows of `leaves`. Long category lists are shortened; the numbers are exact."""
    tree = model.tree
    other_leaves = set(tree.leaves.tolist()).difference(leaves)
    if not other_leaves:
        return ""
    leaf_list = formatting.format_leaf_list(leaves)
    prefix, nodes = min(
        ("where", find_covering_nodes(tree, leaves)),
        ("except where", find_covering_nodes(tree, other_leaves)),
        key=lambda candidate: len(candidate[1]),
    )
    if len(nodes) > MAX_SCOPE_RULES:
        return f"in {leaf_list}"
    rules = format_rule_conditions(model, nodes, shortened=True)
    return f"{prefix} {', or where '.join(rules.values())} ({leaf_list})"
