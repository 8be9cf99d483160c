"""Export of a tree as a Python module that needs only the standard library."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from vartree.data.category_matching import (
    build_category_aliases,
    infer_category_timezone_kind,
    infer_category_types,
)
from vartree.data.parsing import date_text
from vartree.data.parsing.missing_values import MISSING_TOKENS
from vartree.data.schema import MIXED_OFFSETS, Column
from vartree.data.timezones import get_fixed_offset
from vartree.export import python_runtime
from vartree.model.conditions import (
    CategoryCondition,
    Condition,
    RangeCondition,
    get_node_conditions,
    make_indicator_condition,
)
from vartree.model.formulas import MAX_EXPONENT, IndicatorTerm, Term
from vartree.model.model import Model
from vartree.render.text import formatting

_INDENT = "    "
_DOCSTRING = '"""A regression tree, exported by vartree. Call predict with a dict of one row."""'
_IMPORTS = """\
import contextlib
import datetime as dt
import decimal
import math
import numbers
import zoneinfo
from collections.abc import Callable
from typing import Any"""
_CONVERTERS: dict[str, Callable[..., Any]] = {
    "number": python_runtime.convert_number,
    "date": python_runtime.convert_date,
    "boolean": python_runtime.convert_boolean,
    "category": python_runtime.convert_category,
}


def to_python(model: Model) -> str:
    """Return the source of a module that defines `predict(row: dict) -> float`."""
    features = [model.features[index] for index in model.tree.used_columns]
    columns = [model.columns[index] for index in model.required_indices]
    statements = [*_write_feature_dict(model, features), *_write_tree(model)]
    body = "\n".join(_INDENT + line for line in statements)
    blocks = [
        f"{_DOCSTRING}\n\n{_IMPORTS}" if columns else _DOCSTRING,
        f"def predict(row: dict) -> float:\n{body}",
        *_write_runtime(model, features, columns),
    ]
    return "\n\n\n".join(blocks) + "\n"


def _write_feature_dict(model: Model, features: list[Column]) -> list[str]:
    """Return the statement that reads all features first, so that bad input fails on any path."""
    if not features:
        return []
    entries = [
        f"{_INDENT}{feature.name!r}: {_write_read_call(feature, model.get_source_column(feature))},"
        for feature in features
    ]
    return ["x = {", *entries, "}"]


def _write_read_call(feature: Column, column: Column) -> str:
    """Return the call that reads `feature` from its input `column`."""
    arguments = ["row", repr(column.name), _get_converter(column).__name__]
    arguments += [f"{key}={value!r}" for key, value in _get_read_options(column).items() if value]
    if cell_parser := _write_cell_parser(column):
        parser_arguments = [cell_parser, "MISSING_TOKENS"]
        if column.parse_format.unit:
            parser_arguments.append(repr(column.parse_format.unit))
        arguments.append(f"parse=make_text_parser({', '.join(parser_arguments)})")
        if column.parse_format.is_compact:
            arguments.append("parses_numbers=True")
    if feature.date_part:
        part_arguments = f"{feature.date_part!r}, {feature.categories!r}, {_get_zone(column)!r}"
        arguments.append(f"extract_part=make_date_part_extractor({part_arguments})")
    return f"read_feature({', '.join(arguments)})"


def _get_zone(column: Column) -> str | int | None:
    """Return a zone name, a UTC offset in seconds, or None if each value keeps its own offset."""
    if column.timezone == MIXED_OFFSETS:
        return None
    offset = get_fixed_offset(column.timezone)
    return column.timezone if offset is None else offset


def _write_cell_parser(column: Column) -> str | None:
    """Return an expression for the function that parses the column's text; None if it has none."""
    parse_format = column.parse_format
    has_decimal_comma = parse_format.decimal == "comma"
    if column.time_kind:
        return date_text.parse_timedelta.__name__
    if parse_format.is_percent:
        return f"lambda cell: parse_percentage(cell, {has_decimal_comma})"
    if parse_format.unit:
        return f"lambda cell: parse_number(cell, {has_decimal_comma})"
    if column.kind == "date":
        window_start = parse_format.window_start or date_text.DEFAULT_WINDOW_START
        return f"lambda cell: parse_date(cell, {window_start}, {parse_format.date_order!r})"
    return None


def _get_converter(column: Column) -> Callable[..., Any]:
    if column.kind == "category" and (column.has_numeric_categories or column.timezone_kind):
        return python_runtime.convert_coded_category
    return _CONVERTERS[column.kind]


def _get_read_options(column: Column) -> dict[str, object]:
    """Return the keyword arguments for `read_feature` and the column's converter."""
    missing_values = (*column.missing_tokens, *column.missing_sentinels)
    if column.kind != "category":
        return {"missing_values": missing_values, "timezone_kind": column.timezone_kind}
    # A saved model does not list all its categories, and those omitted may have either type.
    value_types = ("date", "number") if column.unlisted_checksums else infer_category_types(column)
    aliases = build_category_aliases(column)
    return {
        "missing_values": missing_values,
        "value_types": value_types,
        "aliases": {alias: category for alias, category in aliases.items() if alias != category},
        "timezone_kind": infer_category_timezone_kind(column),
    }


def _write_tree(model: Model) -> Iterator[str]:
    """Yield the tree as `if` statements whose blocks all return.

    The child with the most leaves comes last, so it needs neither a test nor a block. Any other has
    at most half of its parent's leaves, so the nesting is at most log2(leaf_count) at any depth.
    """
    tree = model.tree
    conditions = get_node_conditions(model)
    stack: list[tuple[int, int, Condition | None]] = [(0, 0, None)]
    while stack:
        node, nesting, condition = stack.pop()
        if condition:
            comment = _write_threshold_comment(condition)
            yield f"{_INDENT * nesting}if {_write_condition(condition)}:{comment}"
            nesting += 1
        yield from (_INDENT * nesting + line for line in _write_node(model, node))
        if children := tree.get_children(node)[::-1]:
            largest = max(children, key=tree.subtree_leaf_count.__getitem__)
            stack.append((largest, nesting, None))
            stack += [(child, nesting, conditions[child]) for child in children if child != largest]


def _write_node(model: Model, node: int) -> Iterator[str]:
    """Yield statements that add the node's own terms to `y` and, at a leaf, return the result."""
    tree = model.tree
    path_formula = tree.formula(node)
    is_leaf = not tree.child_count[node]
    if is_leaf and not path_formula.terms:
        yield f"return {path_formula.constant_value!r}"
        return
    if node_formula := tree.nonzero_formulas.get(node):
        if node_formula.intercept or not node:
            yield f"y {'+=' if node else '='} {node_formula.intercept!r}"
        for term in node_formula.terms:
            operator = "-=" if term.coefficient < 0 else "+="
            term_input = _write_term_input(term, model.features[term.column])
            yield f"y {operator} {abs(term.coefficient)!r} * {term_input}"
    if is_leaf:
        result = f"math.exp(min(y, {MAX_EXPONENT!r}))" if path_formula.link == "log" else "y"
        yield f"return min(max({result}, {path_formula.low!r}), {path_formula.high!r})"


def _write_term_input(term: Term, column: Column) -> str:
    """Return what the coefficient multiplies, parenthesized so that it rounds as `predict` does."""
    if isinstance(term, IndicatorTerm):
        return f"({_write_condition(make_indicator_condition(term, column))})"
    bounds = f"{term.low!r}, {term.high!r}"
    expression = f"clip_input(x[{column.name!r}], {bounds}, fill_value={term.fill_value!r})"
    for operator, operand in term.get_operations(column):
        expression = f"({expression} {operator} {operand!r})"
    return f"math.log({expression})" if term.is_log else expression


def _write_condition(condition: Condition) -> str:
    column = condition.column
    value = f"x[{column.name!r}]"
    match condition:
        case CategoryCondition(includes_unseen=True):
            excluded = sorted(condition.known_categories.difference(condition.categories))
            return f"{value} not in {_write_set(column, excluded, not condition.includes_missing)}"
        case CategoryCondition(categories=categories) if categories:
            return f"{value} in {_write_set(column, categories, condition.includes_missing)}"
        case RangeCondition(threshold=None):
            return f"{value} is not None"
        case RangeCondition():
            operator = "<=" if condition.is_lower_branch else ">"
            comparison = f"{value} {operator} {condition.threshold!r}"
            if condition.includes_missing:
                return f"{value} is None or {comparison}"
            return f"{value} is not None and {comparison}"
    return f"{value} is None"


def _write_set(column: Column, categories: Sequence[str], includes_none: bool) -> str:
    members: list[object] = [
        category == "true" if column.kind == "boolean" else category for category in categories
    ]
    if includes_none:
        members.append(None)
    return "{" + ", ".join(map(repr, members)) + "}"


def _write_threshold_comment(condition: Condition) -> str:
    """Return a trailing comment that shows a date or time threshold in readable form, or ""."""
    threshold = condition.threshold if isinstance(condition, RangeCondition) else None
    if threshold is None or not _is_temporal(condition.column):
        return ""
    return f"  # {formatting.format_threshold(condition.column, threshold)}"


def _is_temporal(column: Column) -> bool:
    return column.kind == "date" or column.time_kind is not None


def _write_runtime(model: Model, features: list[Column], columns: list[Column]) -> Iterator[str]:
    """Yield the source of each definition that `predict` depends on."""
    yield from map(_get_source, _list_conversion_functions(columns))
    if any(feature.date_part for feature in features):
        yield _get_source(python_runtime.make_date_part_extractor)
    if any(map(_write_cell_parser, columns)):
        yield f"MISSING_TOKENS = {tuple(sorted(MISSING_TOKENS))!r}"
        yield _get_source(python_runtime.make_text_parser)
    if any(map(_is_temporal, columns)):
        _docstring, _, definitions = _get_source(date_text).partition("\n\n")
        yield definitions
    if model.tree.is_linear:
        yield _get_source(python_runtime.clip_input)


def _list_conversion_functions(columns: list[Column]) -> list[Callable[..., Any]]:
    """Return the functions of `python_runtime` that convert `columns`, without duplicates."""
    if not columns:
        return []
    functions: list[Callable[..., Any]] = [
        python_runtime.read_feature,
        python_runtime.to_builtin,
        python_runtime.to_canonical_text,
    ]
    if any(column.kind == "category" for column in columns):
        functions += [python_runtime.convert_category, python_runtime.convert_date]
    functions += map(_get_converter, columns)
    if any(column.kind == "date" for column in columns):
        functions.append(python_runtime.parse_date)
    if any(column.parse_format.is_percent for column in columns):
        functions += [python_runtime.parse_number, python_runtime.parse_percentage]
    if any(column.parse_format.unit for column in columns):
        functions.append(python_runtime.parse_number)
    return list(dict.fromkeys(functions))


def _get_source(function_or_module: Any) -> str:
    return inspect.getsource(function_or_module).rstrip()
