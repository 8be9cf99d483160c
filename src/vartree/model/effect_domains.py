"""Reference values and ranges for a linear tree whose file, of an earlier format, has none."""

import math
from collections.abc import Sequence

from vartree.data.schema import Column
from vartree.model.effects import FeatureDomain
from vartree.model.formulas import IndicatorTerm, SlopeTerm, Term
from vartree.model.tree import Tree


def infer_domains(tree: Tree, features: Sequence[Column]) -> list[FeatureDomain]:
    """Return a domain for each used feature, from the terms and splits on it."""
    domains = []
    for index in tree.used_columns:
        terms = [term for formula in tree.formulas for term in formula.terms]
        terms = [term for term in terms if term.column == index]
        if features[index].is_categorical:
            domains.append(FeatureDomain(index, _infer_category(features[index], terms)))
        else:
            domains.append(_infer_numeric_domain(tree, index, features[index], terms))
    return domains


def _infer_category(column: Column, terms: list[Term]) -> str | float:
    """Return the category in the fewest terms, since a term names the less common ones."""
    sets = [set(term.categories) for term in terms if isinstance(term, IndicatorTerm)]
    counts = {name: sum(name in members for members in sets) for name in column.categories}
    return min(counts, key=counts.__getitem__, default=0.0)


def _infer_numeric_domain(
    tree: Tree, index: int, column: Column, terms: list[Term]
) -> FeatureDomain:
    slopes = [term for term in terms if isinstance(term, SlopeTerm)]
    steps = [term.threshold for term in terms if isinstance(term, IndicatorTerm)]
    values = [step for step in steps if step is not None]
    values += filter(math.isfinite, tree.threshold[tree.column == index].tolist())
    values += [bound for slope in slopes for bound in (slope.low, slope.high)]
    for formula in tree.formulas:
        for summary in formula.summaries:
            if summary.column == index and summary.low < summary.high:
                values += [summary.low, summary.high]
    low, high = min(values, default=0.0), max(values, default=0.0)
    # A slope imputes the median, unless a hinge clips that to its knot.
    medians = [slope.fill_value for slope in slopes if slope.fill_value != slope.origin]
    reference = next(iter(medians + [slope.origin for slope in slopes]), low)
    reference = min(max(reference, low), high)
    return FeatureDomain(index, reference, low, high, is_date=column.kind == "date")
