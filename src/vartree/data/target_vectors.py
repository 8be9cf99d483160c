"""Reading and validating the per-row vectors: targets, weights, exposures and groups."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.column_encoding import encode_values, fit_encode_column
from vartree.data.column_values import ColumnValues, read_column_values
from vartree.data.frame_adapters import adapt_frame, collect_lazy_frame
from vartree.data.parsing.text_columns import infer_datetime
from vartree.data.schema import Column, compute_checksum
from vartree.errors import InputError, emit_data_warning, format_row_number


class RateTarget(NamedTuple):
    """A substitute for `y` that pairs the amounts with their exposure."""

    amounts: Any
    exposure: Any


class TargetVectors(NamedTuple):
    """Validated targets and weights. Each array has shape (row_count,)."""

    y: FloatArray
    weights: FloatArray | None
    name: str | None
    amounts: FloatArray
    """The target before any division by the exposure."""
    exposure_name: str | None = None
    exposure: FloatArray | None = None


class GroupColumn(NamedTuple):
    name: str | None
    ids: IntArray
    """Shape (row_count,)."""


def attach_exposure(y: Any, exposure: Any) -> Any:
    return y if exposure is None or y is None else RateTarget(y, exposure)


def read_targets(y: Any, sample_weight: Any, row_count: int) -> TargetVectors:
    """Read the targets and weights. All weights may be zero, as they can be in one partition.

    A `RateTarget` becomes rates weighted by the exposure, which have the same loss as the amounts.
    """
    name, amounts = read_vector(y.amounts if isinstance(y, RateTarget) else y, row_count, "target")
    weights = None
    if sample_weight is not None:
        _, weights = _read_non_negative_vector(sample_weight, row_count, "weight")
    if not isinstance(y, RateTarget):
        return TargetVectors(amounts, weights, name, amounts)

    exposure_name, exposure = _read_non_negative_vector(y.exposure, row_count, "exposure")
    is_active = True if weights is None else weights > 0
    with np.errstate(all="ignore"):
        rates = np.where(is_active & (amounts != 0), amounts / exposure, 0.0)
        weights = exposure if weights is None else weights * exposure
    if not (is_finite := np.isfinite(rates)).all():
        row = int(is_finite.argmin())
        raise InputError(
            f"The target in {format_row_number(row)} is {amounts[row]:g}, but its exposure is "
            f"{exposure[row]:g}, so it has no rate. Correct or drop such rows.",
            row,
        )
    return TargetVectors(rates, weights, name, amounts, exposure_name or "exposure", exposure)


def read_exposure(exposure: Any, row_count: int) -> FloatArray:
    """Read one exposure for each row, or a single number for all; shape (row_count,)."""
    if isinstance(exposure, Real):
        exposure = np.full(row_count, exposure)
    return _read_non_negative_vector(exposure, row_count, "exposure")[1]


def check_weight_sum(weights: FloatArray) -> None:
    with np.errstate(over="ignore"):
        total = weights.sum()
    if total == 0:
        raise InputError("Every weight is zero. Give at least one row a positive weight.")
    if np.isinf(total):
        raise InputError("The sum of the weights overflows. Divide them all by one large number.")


def check_index_alignment(X: Any, warn: Callable[[str], None], **vectors: Any) -> None:
    """Warn if a vector's pandas index is a permutation of `X.index`: rows match by position."""
    if not hasattr(type(X), "iloc"):
        return
    for parameter, vector in vectors.items():
        if not hasattr(type(vector), "iloc") or X.index.equals(vector.index):
            continue
        if len(X) == len(vector) and X.index.isin(vector.index).all():
            warn(
                f"X and {parameter} have the same index in different orders, and rows are paired "
                f"by position. To pair them by index, pass {parameter}.loc[X.index]."
            )


def read_groups(groups: Any, row_count: int) -> IntArray:
    """Return the group IDs, with shape (row_count,)."""
    column, codes = fit_encode_column("groups", read_column_values(groups), categorical=True)
    if len(codes) != row_count or np.isnan(codes).any():
        raise InputError(f"groups must have a non-missing value for each of {row_count:,} rows.")
    return compute_group_ids(column, codes)


def read_group_column(groups: Any, row_count: int) -> GroupColumn:
    name = getattr(groups, "name", None)
    return GroupColumn(name if isinstance(name, str) else None, read_groups(groups, row_count))


def compute_group_ids(column: Column, codes: Array) -> IntArray:
    """Convert category `codes` to checksums of the categories, on which all partitions agree.

    Two groups whose checksums collide are held out together, which is harmless.
    """
    checksums = np.array(list(map(compute_checksum, column.categories)), np.int64)
    return checksums[codes.astype(np.intp)]


def read_vector(vector: Any, row_count: int, role: str) -> tuple[str | None, FloatArray]:
    """Return the name of `vector`, if any, and its finite values, with shape (row_count,).

    `role`, such as "target", identifies the vector in messages.
    """
    vector = _collect_vector(vector, role)
    name = getattr(vector, "name", None)
    try:
        if _is_two_dimensional(vector):
            frame = adapt_frame(vector)
            if frame.shape[1] != 1:
                raise InputError(f"Expected one column, but got {frame.shape[1]}.")
            vector = frame.get_column(0)
            name = frame.names[0] if frame.names else None
        name = name if isinstance(name, str) else None
        cells = _read_numbers_or_times(vector)
        values = np.ascontiguousarray(encode_values("number", cells), np.float64)
        _check_vector_values(values, row_count)
    except InputError as error:
        subject = _describe_vector(role, name)
        raise InputError(f"Cannot use the {subject}. {error}", error.row) from None
    if cells.parse_format.is_hours_minutes:
        emit_data_warning(describe_hours_minutes(role, name))
    return name, values


def _read_non_negative_vector(
    vector: Any, row_count: int, role: str
) -> tuple[str | None, FloatArray]:
    name, values = read_vector(vector, row_count, role)
    if values.min() < 0:
        row = int(np.argmax(values < 0))
        raise InputError(
            f"The {_describe_vector(role, name)} in {format_row_number(row)} is negative. "
            "Use 0 to exclude a row.",
            row,
        )
    return name, values


def _check_vector_values(values: FloatArray, row_count: int) -> None:
    if len(values) != row_count:
        raise InputError(f"Expected a value for each of {row_count} rows, but got {len(values)}.")
    if not (is_finite := np.isfinite(values)).all():
        row = int(is_finite.argmin())
        problem = "missing (NaN)" if np.isnan(values[row]) else "infinite"
        raise InputError(
            f"The value in {format_row_number(row)} is {problem}. Correct or drop such rows.", row
        )


def describe_hours_minutes(role: str, name: str | None) -> str:
    return (
        f"The {_describe_vector(role, name)} has times with two parts, which are read as hours and "
        "minutes: 59:10 is 213,000 seconds. If they are minutes and seconds, write them as 0:59:10."
    )


def _describe_vector(role: str, name: str | None) -> str:
    return f"{role} {name!r}" if name else role


def _collect_vector(vector: Any, role: str) -> Any:
    """Collect a lazy `vector`. It runs twice to check that its row order is deterministic, since
    rows match by position."""
    collected = collect_lazy_frame(vector)
    if collected is not vector and not collected.equals(collect_lazy_frame(vector)):
        raise InputError(
            f"The {role} comes from a query whose rows have no fixed order, so they cannot be "
            "paired with those of X. Collect the whole table once, and take both from that."
        )
    return collected


def _read_numbers_or_times(vector: Any) -> ColumnValues:
    """Read `vector`, parsing times and durations. `encode_values` rejects any other strings."""
    cells = read_column_values(vector)
    # The second call raises for an ambiguous time, which the first one tolerates.
    return infer_datetime(cells) if infer_datetime(cells, is_partition=True).time_kind else cells


def _is_two_dimensional(vector: Any) -> bool:
    if isinstance(vector, list | tuple):
        return bool(vector) and isinstance(vector[0], list | tuple | np.ndarray)
    return len(getattr(vector, "shape", ())) == 2
