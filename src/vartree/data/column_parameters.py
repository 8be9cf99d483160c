"""Resolving the fit parameters that refer to columns by name or index."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import structs

from vartree.data.schema import Column, Sign
from vartree.errors import InputError, suggest_closest_name


def apply_rounding_steps(
    columns: tuple[Column, ...], names: list[str], round_to: Sequence[tuple[str | int, float]]
) -> tuple[Column, ...]:
    if not round_to:
        return columns
    steps = _key_by_column_name("round_to", round_to, names)
    for column in columns:
        if column.name in steps and column.kind != "number":
            raise InputError(
                f"round_to names {column.name!r}, which is a {column.kind}. "
                "Only numbers, times and durations can be cut at round values."
            )
    return tuple(
        structs.replace(column, round_to=steps[column.name]) if column.name in steps else column
        for column in columns
    )


def apply_monotonic_constraints(
    columns: tuple[Column, ...],
    names: list[str],
    constraints: dict[str | int, Sign] | tuple[Sign, ...],
) -> tuple[Column, ...]:
    if not constraints:
        return columns
    if isinstance(constraints, tuple) and len(constraints) != len(names):
        raise InputError(
            f"monotonic_cst has {len(constraints)} values, but X has {len(names)} columns."
        )
    pairs = enumerate(constraints) if isinstance(constraints, tuple) else constraints.items()
    signs = _key_by_column_name("monotonic_cst", pairs, names)

    def constrain_column(column: Column) -> Column:
        sign = signs.get(column.name)
        if not sign:
            return column
        if column.kind == "category" and not column.ordered:
            raise InputError(
                f"Column {column.name!r} has a monotonic constraint, but its categories have no "
                "order. Make it an ordered category (--ordered), or remove the constraint."
            )
        return structs.replace(column, monotonic=sign, ordered=column.is_categorical)

    return tuple(map(constrain_column, columns))


def resolve_categorical_features(categorical_features: Any, names: list[str]) -> frozenset[str]:
    """Return the names that `categorical_features` selects by name, by index or as a mask."""
    if categorical_features is None:
        return frozenset()
    if isinstance(categorical_features, str):
        if categorical_features in ("auto", "from_dtype"):
            return frozenset()
        keys = [categorical_features]
    elif isinstance(categorical_features, Iterable):
        keys = list(categorical_features)
    else:
        keys = [categorical_features]
    if len(keys) == len(names) and all(isinstance(key, bool | np.bool_) for key in keys):
        return frozenset(name for name, is_selected in zip(names, keys, strict=True) if is_selected)
    index_by_name = index_names(names)
    return frozenset(
        names[_resolve_column_index("categorical_features", key, index_by_name)] for key in keys
    )


def _key_by_column_name[Value](
    parameter: str, pairs: Iterable[tuple[str | int, Value]], names: list[str]
) -> dict[str, Value]:
    """Convert `pairs` of a column's name or index and a value to a dict keyed by name."""
    index_by_name = index_names(names)
    return {
        names[_resolve_column_index(parameter, key, index_by_name)]: value for key, value in pairs
    }


def index_names(names: list[str]) -> dict[str, int]:
    return {name: index for index, name in enumerate(names)}


def _resolve_column_index(parameter: str, key: Any, index_by_name: dict[str, int]) -> int:
    if isinstance(key, str) and key in index_by_name:
        return index_by_name[key]
    if np.issubdtype(type(key), np.integer) and 0 <= key < len(index_by_name):
        return int(key)
    suggestion = suggest_closest_name(str(key), index_by_name)
    raise InputError(
        f"{parameter} holds {key!r}, which is neither a column's name nor a "
        f"position from 0 to {len(index_by_name) - 1}.{suggestion}"
    )
