"""The formulas of linear leaves as SQL expressions."""

import math

from vartree.data.schema import Column
from vartree.export.sql.condition_writer import SqlConditionWriter
from vartree.export.sql.dialects import SqlDialect
from vartree.model.conditions import get_node_conditions, make_indicator_condition
from vartree.model.formulas import Formula, SlopeTerm
from vartree.model.model import Model


def write_leaf_formula(model: Model, leaf: int, writer: SqlConditionWriter) -> list[str]:
    """Return the lines of the leaf's prediction: one for the intercept and one for each term."""
    formula = model.tree.formula(leaf)
    if not formula.terms:
        return [writer.dialect.format_number(formula.constant_value)]
    return _apply_inverse_link(formula, _write_sum(model, formula, writer), writer.dialect)


def write_shared_formula(model: Model, writer: SqlConditionWriter) -> list[str]:
    """Return the lines of one sum that has each node's terms once, under its path's conditions."""
    tree = model.tree
    conditions = get_node_conditions(model)
    lines = _write_sum(model, tree.prediction_formulas[0], writer)
    path_predicates: dict[int, list[str]] = {0: []}
    for node in tree.list_preorder()[1:]:
        condition = conditions[node]
        assert condition is not None
        predicates = [*path_predicates[tree.parent[node]], writer.write_condition(condition)]
        path_predicates[node] = predicates
        if formula := tree.nonzero_formulas.get(node):
            lines.append(f"  + CASE WHEN {' AND '.join(predicates)} THEN")
            lines += [f"    {line}" for line in _write_sum(model, formula, writer)]
            lines.append("  ELSE 0 END")
    return _apply_inverse_link(tree.formulas[0], lines, writer.dialect)


def _write_sum(model: Model, formula: Formula, writer: SqlConditionWriter) -> list[str]:
    dialect = writer.dialect
    # The first operand is a double, so that no two literals are added as decimals.
    lines = [dialect.result_cast.format(dialect.format_number(formula.intercept))]
    for term in formula.terms:
        column = model.features[term.column]
        magnitude = dialect.format_number(abs(term.coefficient))
        if isinstance(term, SlopeTerm):
            operand = f"{magnitude} * {_write_slope_input(term, column, writer)}"
        else:
            predicate = writer.write_condition(make_indicator_condition(term, column))
            operand = f"CASE WHEN {predicate} THEN {magnitude} ELSE 0 END"
        lines.append(f"  {'-' if term.coefficient < 0 else '+'} {operand}")
    return lines


def _apply_inverse_link(formula: Formula, sum_lines: list[str], dialect: SqlDialect) -> list[str]:
    """Wrap `sum_lines` in the formula's inverse link and clip bounds."""
    if formula.link == "log":
        # The exponent is clipped and not the result, because some engines raise on overflow in EXP.
        prefix, suffix = write_clip_affixes(math.log(formula.low), math.log(formula.high), dialect)
        prefix, suffix = f"EXP({prefix}", f"{suffix})"
    else:
        prefix, suffix = write_clip_affixes(formula.low, formula.high, dialect)
    lines = [prefix + sum_lines[0], *sum_lines[1:]]
    lines[-1] += suffix
    return lines


def _write_slope_input(term: SlopeTerm, column: Column, writer: SqlConditionWriter) -> str:
    dialect = writer.dialect
    prefix, suffix = write_clip_affixes(term.low, term.high, dialect)
    clipped = prefix + writer.write_number(column) + suffix
    is_missing = writer.write_missing_test(column)
    clauses = f"WHEN {is_missing} THEN {dialect.format_number(term.fill_value)}"
    if dialect.raises_on_underflow and (threshold := _compute_underflow_threshold(term, column)):
        clauses += f" WHEN ABS({clipped}) < {dialect.format_number(threshold)} THEN 0"
    expression = f"CASE {clauses} ELSE {clipped} END"
    for operator, number in term.get_operations(column):
        expression = f"({expression} {operator} {dialect.format_number(number)})"
    return f"LN({expression})" if term.is_log else expression


def _compute_underflow_threshold(term: SlopeTerm, column: Column) -> float:
    """Return the magnitude below which a value makes `term` underflow; 0 if no value can."""
    factor = min(abs(term.coefficient), 1) / max(term.scale, 1)
    if term.origin or column.kind == "date" or not 0 < factor < 1:
        return 0.0
    threshold = math.ulp(0.0) / factor
    return threshold if term.low < threshold and term.high > -threshold else 0.0


def write_clip_affixes(low: float, high: float, dialect: SqlDialect) -> tuple[str, str]:
    """Return the prefix and suffix that clip an expression to the range `low` to `high`."""
    prefix = f"{dialect.least_function}({dialect.greatest_function}("
    return prefix, f", {dialect.format_number(low)}), {dialect.format_number(high)})"
