"""A tree as nested CASE expressions, with any SQL in its leaves."""

from collections.abc import Callable, Container, Iterator, Mapping
from typing import NamedTuple

from vartree.export.sql.condition_writer import SqlConditionWriter
from vartree.export.sql.linear_leaves import write_leaf_formula, write_shared_formula
from vartree.model.conditions import get_branch_conditions
from vartree.model.formulas import MAX_TERMS
from vartree.model.model import Model

# SQLite's parser stack holds 100 symbols, and an open CASE uses up to six. This limit leaves space
# for a condition inside the CASEs and for the user's query around them.
MAX_NESTING = 8
_FORMULA_NESTING = 4  # a formula uses as much of that stack as this many CASEs


class EarlyResult(NamedTuple):
    """The result for those rows of a split that satisfy `predicate`. They descend no further."""

    predicate: str
    result: str


class _PendingSubtree(NamedTuple):
    node: int
    nesting: int
    """The number of CASEs that are open around it."""
    predicates: tuple[str, ...] = ()
    """These select its rows from those that no earlier WHEN of the innermost CASE matched."""


def write_prediction(model: Model, writer: SqlConditionWriter, outer_nesting: int = 0) -> str:
    """Return the prediction as a double. See `write_case` for `outer_nesting`."""
    tree = model.tree
    has_shared_formula = tree.is_linear and tree.node_count > 1 and tree.has_common_clip_bounds
    if has_shared_formula and tree.term_count <= MAX_TERMS:
        # One sum has one pair of clip bounds, and engines limit its number of operands.
        expression = "\n".join(write_shared_formula(model, writer))
    else:
        expression = write_case(
            model,
            writer,
            lambda leaf: write_leaf_formula(model, leaf, writer),
            outer_nesting + (_FORMULA_NESTING if tree.is_linear else 0),
        )
    return writer.dialect.result_cast.format(expression)


def write_case(
    model: Model,
    writer: SqlConditionWriter,
    write_leaf: Callable[[int], list[str]],
    outer_nesting: int,
) -> str:
    """Return an expression that gives each row the lines that `write_leaf` returns for its leaf.

    `outer_nesting` is the parser stack, counted in CASEs, that the surrounding SQL and a leaf use.
    """
    splits = set(model.tree.splits.tolist())
    if not splits:
        return "\n".join(write_leaf(0))
    return "\n".join(_iter_case_lines(model, writer, write_leaf, outer_nesting, splits, {}))


def write_early_results(
    model: Model,
    writer: SqlConditionWriter,
    early_results: Mapping[int, EarlyResult],
    default_result: str,
    outer_nesting: int,
) -> str:
    """Return an expression for the first of `early_results`, by node, that applies on a row's path.

    `early_results` must not be empty.
    """
    parents = model.tree.parent.tolist()
    ancestors: set[int] = set()
    for node in early_results:
        ancestor = parents[node]
        while ancestor >= 0 and ancestor not in ancestors:
            ancestors.add(ancestor)
            ancestor = parents[ancestor]
    lines = _iter_case_lines(
        model, writer, lambda _: [default_result], outer_nesting, ancestors, early_results
    )
    return "\n".join(lines)


def _iter_case_lines(
    model: Model,
    writer: SqlConditionWriter,
    write_leaf: Callable[[int], list[str]],
    outer_nesting: int,
    splits: Container[int],
    early_results: Mapping[int, EarlyResult],
) -> Iterator[str]:
    """Yield the lines of a CASE expression in which each node outside `splits` is a leaf.

    The child with the most leaves needs no predicate, because it continues its parent's CASE. Any
    other has at most half of its parent's leaves, so a path has at most log2(leaf_count) predicates
    at any depth. Each opens a nested CASE up to the nesting limit; the rest are joined with AND.
    """
    stack: list[_PendingSubtree | str] = ["END", _PendingSubtree(0, 1), "CASE"]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
            continue
        node, nesting, predicates = item
        indent = "  " * nesting
        clause = f"{indent}WHEN {' AND '.join(predicates)} THEN" if predicates else f"{indent}ELSE"
        has_clauses = node in splits or node in early_results
        if has_clauses and predicates and outer_nesting + nesting < MAX_NESTING:
            stack += [f"{indent}END", _PendingSubtree(node, nesting + 1), f"{clause} CASE"]
            continue
        if early := early_results.get(node):
            yield f"{indent}WHEN {' AND '.join((*predicates, early.predicate))} THEN {early.result}"
        if node in splits:
            stack += reversed(_list_child_subtrees(model, writer, item))
        else:
            yield f"{clause} " + f"\n{indent}".join(write_leaf(node))


def _list_child_subtrees(
    model: Model, writer: SqlConditionWriter, parent: _PendingSubtree
) -> list[_PendingSubtree]:
    """Return the children of `parent` in output order, with the one that has most leaves last."""
    children = model.tree.get_children(parent.node)
    conditions = get_branch_conditions(model, parent.node)
    largest = max(reversed(children), key=model.tree.subtree_leaf_count.__getitem__)
    subtrees = [
        _PendingSubtree(
            child, parent.nesting, (*parent.predicates, writer.write_condition(condition))
        )
        for child, condition in zip(children, conditions, strict=True)
        if child != largest
    ]
    return [*subtrees, parent._replace(node=largest)]
