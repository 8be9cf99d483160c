"""Checking that the effects in a model file fit their tree and columns."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from vartree.data.schema import Column
from vartree.model.effects import Effect, FeatureDomain, NetEffects
from vartree.model.tree import Tree


def find_effect_problem(tree: Tree, net: NetEffects, features: Sequence[Column]) -> str | None:
    """Describe the first inconsistency of `net`, the `net_effects` of `tree`, if there is one."""
    if not tree.is_linear or net.link != tree.formulas[0].link:
        return "its effects do not have the link of its formulas"
    if sorted(domain.column for domain in net.domains) != tree.used_columns:
        return "its effects need one domain for each used column"
    for domain in net.domains:
        if not _is_valid_domain(domain, features[domain.column]):
            return f"the domain of {features[domain.column].name!r} is invalid"
    leaves = set(tree.leaves.tolist())
    for effect in net.effects:
        if effect.column not in tree.used_columns or not leaves >= set(effect.leaves) != set():
            return "an effect refers to a column or leaf that the tree does not have"
        if not _has_valid_entries(effect, features[effect.column]):
            return f"an effect of {features[effect.column].name!r} has invalid entries"
    pairs = Counter((effect.column, leaf) for effect in net.effects for leaf in effect.leaves)
    if max(pairs.values(), default=0) > 1:
        return "a leaf has two effects of one column"
    amounts = [net.base, *(entry.effect for effect in net.effects for entry in effect.all_entries)]
    if net.link == "log" and min(amounts) <= 0:
        return "a factor is not positive"
    if not math.isfinite(2 * sum(abs(net.apply_link(amount)) for amount in amounts)):
        return "its effects have no finite sum"
    return None


def _is_valid_domain(domain: FeatureDomain, column: Column) -> bool:
    if isinstance(domain.reference, str):
        return domain.reference in column.category_codes
    is_number = not column.categories and domain.is_date == (column.kind == "date")
    return is_number and domain.low <= domain.reference <= domain.high


def _has_valid_entries(effect: Effect, column: Column) -> bool:
    values = [entry.value for entry in effect.entries]
    if not effect.all_entries or any(entry.value for entry in effect.all_entries[len(values) :]):
        return False
    if column.is_categorical:
        return len(set(values)) == len(values) and column.category_set.issuperset(values)
    if not all(isinstance(value, float) for value in values):
        return False
    return all(
        left.position < right.position and (right.is_after or left.value != right.value)
        for left, right in pairwise(effect.entries)
    )
