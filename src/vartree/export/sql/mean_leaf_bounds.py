"""An interval's bound in SQL for mean leaves, from constants that `IntervalPredictor` computes."""

import math

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.data.schema import get_sign_bounds
from vartree.export.bound_arithmetic import LOWER
from vartree.export.sql.bound_writer import BINDING_NESTING, BoundWriter
from vartree.export.sql.case_writer import EarlyResult, write_case, write_early_results
from vartree.inspection.intervals import ZERO_BOUND_FRACTION
from vartree.model.error_scales import PredictedRows
from vartree.model.row_context import RowContext

_CALL_NESTING = 1  # a function call uses at most as much of SQLite's parser stack as a CASE


def write_mean_bound(writer: BoundWriter, side: int) -> str:
    """Return the bound of the row's leaf, widened to that of a split that never saw its value."""
    horizon = 0.0
    if writer.future and writer.time_column is None:
        horizon = writer.default_horizon
    bounds = _compute_leaf_bounds(writer, side, horizon)
    format_number = writer.dialect.format_number
    if writer.time_column is None:
        expression = write_case(
            writer.model,
            writer.conditions,
            lambda leaf: [format_number(float(bounds[leaf]))],
            _CALL_NESTING,
        )
    else:
        expression = writer.bind_variable(
            "horizon_factor",
            writer.write_horizon_factor(),
            lambda factor: _write_forecast_case(writer, side, bounds, factor),
        )
        expression = writer.clip_to_sign(side, expression)

    early_results = _list_unseen_value_results(writer, side)
    if not early_results:
        return expression
    leaf_bounds = bounds[writer.model.tree.leaves]
    innermost_bound = float(leaf_bounds.max() if side == LOWER else leaf_bounds.min())
    split_bound = write_early_results(
        writer.model,
        writer.conditions,
        early_results,
        format_number(innermost_bound),  # it widens no leaf's bound
        _CALL_NESTING,
    )
    return writer.write_widest(side, [expression, split_bound])


def _compute_leaf_bounds(writer: BoundWriter, side: int, horizon: float) -> FloatArray:
    """Return the bounds for a new group at `horizon`; shape (node_count,)."""
    node_count = writer.model.tree.node_count
    context = RowContext(
        horizons=np.full(node_count, horizon) if writer.future else None,
        is_new_group=np.ones(node_count, np.bool_),
    )
    return writer.predictor.compute_leaf_bounds(np.arange(node_count), context)[:, side]


def _write_forecast_case(writer: BoundWriter, side: int, bounds: FloatArray, factor: str) -> str:
    """Return each leaf's element of `bounds` (node_count,), widened by the horizon's `factor`."""
    assert writer.future
    tree, predictor = writer.model.tree, writer.predictor
    format_number = writer.dialect.format_number
    rule = predictor.get_rule(writer.future)
    # These include every adjustment that does not depend on the horizon.
    nearest_bounds = _compute_leaf_bounds(writer, side, math.ulp(0.0))
    margins = rule.compute_margins(tree, PredictedRows(tree.value, predictor.leaf_scales))[:, side]
    if not rule.calibration.scale.doubling_horizon:
        margins[:] = 0.0
    elif side == LOWER:
        margins[tree.value <= rule.zero_limit] = 0.0
    margins[nearest_bounds == get_sign_bounds(writer.model.target_sign)[side]] = 0.0

    def write_leaf(leaf: int) -> list[str]:
        value, margin = float(tree.value[leaf]), float(margins[leaf])
        bound = format_number(float(bounds[leaf]))
        later_bound = format_number(float(nearest_bounds[leaf]))
        if not margin and later_bound == bound:
            return [bound]
        clauses = f"WHEN {factor} = 0 THEN {bound}"
        if margin:
            if side == LOWER and predictor.has_mass_at_zero:
                max_factor = format_number((ZERO_BOUND_FRACTION - 1) * value / margin)
                clauses += f" WHEN {factor} > {max_factor} THEN {format_number(0.0)}"
            scaled_bound = f"{format_number(value)} + {format_number(margin)} * {factor}"
            later_bound = writer.write_widest(side, [later_bound, scaled_bound])
        return [f"CASE {clauses} ELSE {later_bound} END"]

    outer_nesting = 2 * _CALL_NESTING + BINDING_NESTING
    return write_case(writer.model, writer.conditions, write_leaf, outer_nesting)


def _list_unseen_value_results(writer: BoundWriter, side: int) -> dict[int, EarlyResult]:
    """Return, by split, the predicate for the values that it never saw, and their bound."""
    model, predictor = writer.model, writer.predictor
    if not predictor.validation.widens_for_unseen_values:
        return {}
    tree = model.tree
    bounds = predictor.compute_node_bounds(tree.splits)[:, side]
    bounds = bounds.clip(*get_sign_bounds(model.target_sign))
    results = {}
    # A row that satisfies an ancestor's predicate does not reach the split.
    path_predicates: dict[int, frozenset[str]] = {-1: frozenset()}
    for node, bound in zip(tree.splits.tolist(), bounds.tolist(), strict=True):
        path_predicates[node] = path_predicates[int(tree.parent[node])]
        if not predictor.checks_unseen_values[tree.column[node]]:
            continue
        feature = model.features[tree.column[node]]
        known_categories = feature.categories if feature.ordered else None
        if feature.is_nominal:
            known_categories = tuple(feature.categories[code] for code in tree.get_routes(node)[0])
        predicate = writer.write_unseen_test(
            feature, known_categories, includes_missing=bool(tree.training_missing_branch[node] < 0)
        )
        if predicate and predicate not in path_predicates[node]:
            path_predicates[node] |= {predicate}
            results[node] = EarlyResult(predicate, writer.dialect.format_number(bound))
    return results
