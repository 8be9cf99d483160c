"""Encoding a training table as a `Dataset`, which infers the schema of its columns."""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import Array, BoolArray, FloatArray, IntArray
from vartree.data.arrow_metadata import find_declared_categoricals, find_index_columns
from vartree.data.column_encoding import (
    encode_date_parts,
    fit_encode_column,
    to_storage_dtype,
)
from vartree.data.column_parameters import (
    apply_monotonic_constraints,
    apply_rounding_steps,
    resolve_categorical_features,
)
from vartree.data.column_values import ColumnValues, read_column_values
from vartree.data.dataset import Dataset, FeatureTable
from vartree.data.date_parts import (
    compute_date_ranges,
    make_date_part_columns,
    select_candidate_features,
)
from vartree.data.frame_adapters import FrameAdapter, adapt_frame
from vartree.data.parsing.text_columns import infer_datetime
from vartree.data.schema import Column, DatePart, Sign
from vartree.data.target_matching import check_features_remain, match_target
from vartree.data.target_vectors import check_weight_sum, read_targets
from vartree.errors import InputError
from vartree.workers import WorkerPool

MAX_ROWS = 2**31 - 1  # kernels use 32-bit row indices


class EncodingOptions(NamedTuple):
    """The fit parameters that affect how the training table is encoded."""

    date_parts: tuple[DatePart, ...] = ()
    require_repeating_parts: bool = False
    """Whether to drop the date parts that `select_candidate_features` rejects."""
    round_to: tuple[tuple[str | int, float], ...] = ()
    """Pairs of a column's name or index and its step."""
    monotonic: dict[str | int, Sign] | tuple[Sign, ...] = ()
    """The monotonic constraints: keyed by name or index, or one for each column."""
    check_targets: Callable[[FloatArray, BoolArray | bool], None] | None = None
    """A validator that takes the targets and a mask of the active rows (True for all rows)."""


class _EncodedInput(NamedTuple):
    column: Column
    values: Array
    date_cells: ColumnValues | None
    """The unencoded values of a date column, from which its date parts are computed."""


def prepare_dataset(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    categorical_features: Any = "auto",
    is_partition: bool = False,
    options: EncodingOptions = EncodingOptions(),  # noqa: B008
    n_jobs: int | None = 1,
) -> Dataset:
    """Validate and encode training data. The result may share memory with the input.

    `is_partition` means that `X` is one partition of a table. Its weights may then all be zero, and
    the decisions that need every partition are left to the caller.
    """
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    frame = adapt_frame(X)
    _check_training_shape(frame.shape)
    row_count, column_count = frame.shape

    targets = read_targets(y, sample_weight, row_count)
    weights = targets.weights
    target_name = targets.name or "y"
    if options.check_targets:
        options.check_targets(targets.y, True if weights is None else weights > 0)
    if weights is not None and not is_partition:
        check_weight_sum(weights)

    names = frame.names or [column.name for column in _make_unnamed_columns(column_count)]
    declared = resolve_categorical_features(categorical_features, names)
    declared |= find_declared_categoricals(frame.schema)
    if frame.matrix is not None and not (declared or options.round_to or options.monotonic):
        matrix = to_storage_dtype(frame.matrix).T
        table = FeatureTable(_make_unnamed_columns(column_count), matrix, has_names=False)
        return Dataset(
            table,
            targets.y,
            weights,
            target_name,
            exposure_name=targets.exposure_name,
            exposure=targets.exposure,
        )

    active_rows = None if weights is None or weights.all() else np.flatnonzero(weights)
    inputs = _fit_encode_inputs(frame, names, declared, active_rows, is_partition, n_jobs)

    # In `fit(frame, log(frame["y"]))`, the column "y" would leak the target, so it is dropped.
    target_match = None
    if frame.names and targets.name in inputs:
        column, values, _ = inputs[targets.name]
        rows = slice(None) if active_rows is None else active_rows
        target_match = match_target(column, values[rows], targets.amounts[rows])
        if target_match and not is_partition:  # all partitions must agree first
            check_features_remain(targets.name, len(inputs))
            del inputs[targets.name]

    table = _build_feature_table(inputs, names, options, has_names=frame.names is not None)
    if options.require_repeating_parts and not is_partition:
        table = _drop_non_repeating_parts(table, active_rows)
    return Dataset(
        table,
        targets.y,
        weights,
        target_name,
        declared_categoricals=declared,
        index_columns=_select_index_columns(inputs, names, frame.schema, declared),
        target_match=target_match,
        exposure_name=targets.exposure_name,
        exposure=targets.exposure,
    )


def _check_training_shape(shape: tuple[int, int]) -> None:
    row_count, column_count = shape
    if not row_count or not column_count:
        empty_axis = "feature" if row_count else "sample"
        raise InputError(
            f"X has 0 {empty_axis}(s) (shape={shape}) while a minimum of 1 is required."
        )
    if row_count > MAX_ROWS:
        raise InputError(
            f"X has {row_count:,} rows, and the limit is {MAX_ROWS:,}. Fit on a sample."
        )


def _fit_encode_inputs(
    frame: FrameAdapter,
    names: list[str],
    declared_categoricals: Collection[str],
    active_rows: IntArray | None,
    is_partition: bool,
    n_jobs: int | None,
) -> dict[str, _EncodedInput]:
    """Infer the schema of each column of `frame` and encode it. The result is keyed by name."""

    def fit_encode_input(index: int) -> _EncodedInput:
        name = names[index]
        is_declared = name in declared_categoricals
        try:
            cells = read_column_values(frame.get_column(index))
            if not is_declared:
                cells = infer_datetime(cells, is_partition)
            column, values = fit_encode_column(name, cells, is_declared, active_rows)
        except InputError as error:
            raise InputError(f"Column {name!r}: {error}", error.row) from None
        return _EncodedInput(column, values, cells if column.kind == "date" else None)

    # The workload counts rows, not cells: on short columns, threads only contend for the GIL.
    with WorkerPool(n_jobs, frame.shape[0]) as workers:
        return dict(zip(names, workers.map(fit_encode_input, range(len(names))), strict=True))


def _build_feature_table(
    inputs: Mapping[str, _EncodedInput], names: list[str], options: EncodingOptions, has_names: bool
) -> FeatureTable:
    """Apply `options` to the `inputs`, and append their date parts.

    `names` still includes a dropped target column, since the user's column indices count it.
    """
    columns = tuple(encoded.column for encoded in inputs.values())
    columns = apply_rounding_steps(columns, names, options.round_to)
    columns = apply_monotonic_constraints(columns, names, options.monotonic)
    values = [encoded.values for encoded in inputs.values()]
    parts = make_date_part_columns(columns, options.date_parts)
    for source_name, source_parts in groupby(parts, lambda part: str(part.source)):
        source, dates, cells = inputs[source_name]
        assert cells is not None
        values += encode_date_parts(list(source_parts), source, cells, dates)
    return FeatureTable((*columns, *parts), tuple(values), has_names)


def _drop_non_repeating_parts(table: FeatureTable, active_rows: IntArray | None) -> FeatureTable:
    if not any(column.date_part for column in table.columns):
        return table
    ranges = compute_date_ranges(table.columns, table.values, active_rows)
    row_count = table.row_count if active_rows is None else len(active_rows)
    return table.select_columns(select_candidate_features(table.columns, ranges, row_count))


def _select_index_columns(
    inputs: Mapping[str, _EncodedInput],
    names: list[str],
    schema: Any,
    declared_categoricals: frozenset[str],
) -> tuple[str, ...]:
    """Return the index columns that are neither dates nor declared as categorical.

    The result is empty if no other input would remain.
    """
    candidates = find_index_columns(names, schema) - declared_categoricals
    index_names = tuple(
        name
        for name, encoded in inputs.items()
        if name in candidates and encoded.column.kind != "date"
    )
    return index_names if len(index_names) < len(inputs) else ()


@lru_cache(maxsize=8)
def _make_unnamed_columns(column_count: int) -> tuple[Column, ...]:
    return tuple(Column(f"x{index}", "number") for index in range(column_count))
