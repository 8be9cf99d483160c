"""The page's data for linear leaves: the numbers with which the form predicts, and the charts."""

import math
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from vartree.data.number_styles import are_years
from vartree.data.schema import Column
from vartree.model.effect_terms import convert_to_terms
from vartree.model.effects import EffectEntry
from vartree.model.formulas import SlopeTerm, Term
from vartree.model.model import Model
from vartree.render.report.effect_chart_data import build_effect_chart
from vartree.render.text import formatting
from vartree.render.text.effect_rows import format_feature_value
from vartree.render.text.effect_tables import EffectTable

CategoryIndices = dict[str, dict[str, int]]
"""For each column name, the index by which the page refers to each category."""


def group_tables_by_feature(tables: list[EffectTable]) -> list[list[EffectTable]]:
    return [list(group) for _, group in groupby(tables, key=lambda table: table.effect.column)]


def build_formula_data(
    model: Model, tables: list[EffectTable], node_count: int, category_indices: CategoryIndices
) -> dict[str, Any]:
    """Return the effects of a linear tree, and the formulas of its first `node_count` nodes.

    The page predicts by the formulas, as `predict` does, and explains a row by the effects. Both
    are sums of terms, so that one function evaluates them.
    """
    tree, net = model.tree, model.net_effects
    has_log_link = net.link == "log"
    error_resolution = formatting.compute_error_resolution(tree)
    resolution = error_resolution
    if net.precision and not has_log_link:  # shows every digit of the effects that are added
        resolution = min(resolution, net.precision)
    target = formatting.quote_name(model.target_description)
    rmses = tree.node_error[:node_count]
    return {
        "formulas": [
            _serialize_sum(model, formula.intercept, formula.terms, category_indices)
            | {"low": formula.low, "high": formula.high}
            for formula in tree.prediction_formulas[:node_count]
        ],
        "base": net.base,
        "features": [
            _serialize_feature(model, feature_tables, category_indices)
            for feature_tables in group_tables_by_feature(tables)
        ],
        "hasLogLink": has_log_link,
        "effectTitle": f"factor on {target} (log scale)" if has_log_link else f"effect on {target}",
        "rmse": rmses.tolist(),
        "rmseText": formatting.format_numbers(rmses, error_resolution),
        "lastDigitExponent": math.floor(math.log10(resolution)) if resolution else None,
        "asYears": are_years(tree.value.tolist()),
    }


def _serialize_feature(
    model: Model, tables: list[EffectTable], category_indices: CategoryIndices
) -> dict[str, Any]:
    net, column = model.net_effects, tables[0].column
    effects = []
    for table in tables:
        effect = table.effect
        data = _serialize_sum(model, *convert_to_terms(net, effect), category_indices)
        data["leaves"] = effect.leaves
        if table.kind == "curve" and effect.entries:
            data["first"] = _serialize_point(column, effect.entries[0])
            data["last"] = _serialize_point(column, effect.entries[-1])
        effects.append(data)
    return {
        "columnIndex": tables[0].effect.column,
        "name": tables[0].name,
        "effects": effects,
        "chart": build_effect_chart(net, tables, category_indices.get(column.name, {})),
    }


def _serialize_point(column: Column, point: EffectEntry) -> dict[str, Any]:
    assert point.value is not None
    return {"position": point.position, "text": format_feature_value(column, point.value)}


def _serialize_sum(
    model: Model, intercept: float, terms: Iterable[Term], category_indices: CategoryIndices
) -> dict[str, Any]:
    return {
        "intercept": intercept,
        "terms": [
            _serialize_term(term, model.features[term.column], category_indices) for term in terms
        ],
    }


def _serialize_term(
    term: Term, column: Column, category_indices: CategoryIndices
) -> dict[str, Any]:
    data: dict[str, Any] = {"columnIndex": term.column, "coefficient": term.coefficient}
    if isinstance(term, SlopeTerm):
        return data | {
            "low": term.low,
            "high": term.high,
            "fillValue": term.fill_value,
            "operations": term.get_operations(column),
            "isLog": term.is_log,
        }
    data["includesMissing"] = term.includes_missing
    if term.threshold is not None:
        return data | {"threshold": term.threshold, "isAbove": term.above is not None}
    categories = [category_indices[column.name][category] for category in term.categories]
    return data | {"categories": categories}
