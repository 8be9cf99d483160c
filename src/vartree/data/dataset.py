"""Encoded tables in memory, and the accessors through which kernels read them in place."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from vartree.data.arrays import Array, FloatArray, IntArray
from vartree.data.schema import Column
from vartree.data.step_rounding import ceil_to_step
from vartree.data.target_matching import TargetMatch
from vartree.jit import compile_inline, compile_kernel, to_unsigned

STORAGE_DTYPES = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64))
"""The dtypes that kernels read without a copy."""

MIN_VALIDATION_ROWS = 20
"""With fewer rows, a cross-validated error is mostly noise."""

TILE_ROWS = 256
"""Kernels scan this many rows of every column in turn, so that a row-major table stays in cache."""

# Describing columns by address gives every kernel one signature, and so one compilation, for
# C order, Fortran order and the separate mixed-type columns of a data frame.
_LAYOUT_DTYPE = np.dtype([("address", np.int64), ("stride", np.int64), ("storage", np.int64)])
ColumnPointer = tuple[int, int, int]
"""A column's address, its stride in bytes, and the index of its dtype in `STORAGE_DTYPES`."""

_NAN_BUFFER = np.full(1, np.nan, np.float32).tobytes()


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Columns of equal length, encoded as `Column` describes: the inputs, then any date parts."""

    columns: tuple[Column, ...]
    values: Sequence[Array] | Array
    """One array of shape (row_count,) per column, or one of shape (column_count, row_count).
    Each dtype is in `STORAGE_DTYPES`."""
    has_names: bool = True
    """False if the input had no column names. The generated names are x0, x1 and so on."""

    @property
    def row_count(self) -> int:
        return len(self.values[0])

    @cached_property
    def layout(self) -> Array:
        """The column pointers for `read_cell`, with shape (column_count,).

        They are valid only while this table is alive.
        """
        if not isinstance(self.values, np.ndarray):
            return build_column_layout(self.values)
        matrix = self.values
        column_stride, row_stride = matrix.strides
        dtype_index = STORAGE_DTYPES.index(matrix.dtype)
        layout = np.empty(len(matrix), _LAYOUT_DTYPE)
        _fill_matrix_layout(matrix.ctypes.data, column_stride, row_stride, dtype_index, layout)
        return layout

    @cached_property
    def _rounded_table(self) -> FeatureTable:
        rounded_values = [
            ceil_to_step(values, column.round_to) if column.round_to else values
            for column, values in zip(self.columns, self.values, strict=True)
        ]
        return FeatureTable(self.columns, rounded_values, self.has_names)

    @property
    def search_table(self) -> FeatureTable:
        """The table for the split search, in which columns with `round_to` are rounded up."""
        return self._rounded_table if any(column.round_to for column in self.columns) else self

    def select_columns(self, column_indices: Sequence[int]) -> FeatureTable:
        columns = tuple(self.columns[index] for index in column_indices)
        values = tuple(self.values[index] for index in column_indices)
        return FeatureTable(columns, values, self.has_names)

    def take_rows(
        self, rows: IntArray, column_indices: Iterable[int] | None = None
    ) -> FeatureTable:
        """Copy `rows`. If `column_indices` is given, the other columns are missing and use no
        memory."""
        if column_indices is None:
            if isinstance(self.values, np.ndarray) and self.values.T.flags.c_contiguous:
                row_major = self.values.T.take(rows, axis=0)
                return FeatureTable(self.columns, row_major.T, self.has_names)
            column_indices = range(len(self.columns))
        values = [make_missing_column(len(rows))] * len(self.columns)
        rows = rows.astype(np.intp, copy=False)  # otherwise NumPy converts them for each column
        for index in column_indices:
            values[index] = self.values[index][rows]
        return FeatureTable(self.columns, values, self.has_names)

    def __reduce__(self) -> tuple[Any, ...]:
        """Omit the cached `layout`, whose addresses would be invalid in a copy."""
        return FeatureTable, (self.columns, self.values, self.has_names)


def build_column_layout(arrays: Iterable[Array]) -> Array:
    """Return the layout of one-dimensional `arrays`, which the caller must keep alive."""
    pointers = [
        (array.ctypes.data, array.strides[0], STORAGE_DTYPES.index(array.dtype)) for array in arrays
    ]
    return np.array(pointers, _LAYOUT_DTYPE)


def make_missing_column(row_count: int) -> Array:
    """Return a read-only array of NaN with shape (row_count,). Its stride is 0, to save memory."""
    return np.ndarray(row_count, np.float32, _NAN_BUFFER, strides=0)


@compile_kernel
def _fill_matrix_layout(
    address: int, column_stride: int, row_stride: int, dtype_index: int, layout: Array
) -> None:
    for column in range(len(layout)):
        record = layout[column]
        record["address"] = address + column * column_stride
        record["stride"] = row_stride
        record["storage"] = dtype_index


@intrinsic  # type: ignore[untyped-decorator]
def _load_unaligned(_context: Any, address: Any, element_type: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer_type = ir.PointerType(context.get_value_type(signature.return_type))
        return builder.load(builder.inttoptr(arguments[0], pointer_type), align=1)

    return element_type.instance_type(address, element_type), generate_code


@compile_inline
def get_column_pointer(layout: Array, column: int) -> ColumnPointer:
    """Call this before a loop: the compiler cannot prove that the loop does not write `layout`."""
    record = layout[to_unsigned(column)]
    return record["address"], record["stride"], record["storage"]


@compile_inline
def read_value(pointer: ColumnPointer, row: int) -> float:
    column_address, stride, dtype_index = pointer
    address = column_address + row * stride
    if dtype_index == 0:
        return np.float64(_load_unaligned(address, np.float32))
    if dtype_index == 1:
        return np.float64(_load_unaligned(address, np.float64))
    return np.float64(_load_unaligned(address, np.int64))


@compile_inline
def read_cell(layout: Array, column: int, row: int) -> float:
    return read_value(get_column_pointer(layout, column), row)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A feature table with finite targets and optional non-negative weights.

    `y`, `weights` and `exposure` have shape (row_count,).
    """

    table: FeatureTable
    y: FloatArray
    weights: FloatArray | None = None
    target_name: str = "y"
    declared_categoricals: frozenset[str] = frozenset()
    """The names of the columns that the user declared as categorical."""
    index_columns: tuple[str, ...] = ()
    """The names of the columns that hold only row names or row numbers."""
    target_match: TargetMatch | None = None
    """Set if the input column with the target's name is the target. That column is dropped from
    `table`, unless the dataset is a partition."""
    exposure_name: str | None = None
    """The name of the exposure, if `y` was divided by one and `weights` multiplied by it."""
    exposure: FloatArray | None = None

    @cached_property
    def active_rows(self) -> IntArray:
        """The indices of the rows with a positive weight. The fit ignores all other rows."""
        if self.weights is None:
            return np.arange(len(self.y), dtype=np.int32)
        return np.flatnonzero(self.weights).astype(np.int32)

    def take_rows(self, rows: IntArray) -> Dataset:
        return replace(
            self,
            table=self.table.take_rows(rows),
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            exposure=None if self.exposure is None else self.exposure[rows],
        )

    def take_targets_and_weights(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """Copy the targets and weights of `rows`. The weights are empty if there are none."""
        weights = np.empty(0) if self.weights is None else self.weights.take(rows)
        return self.y.take(rows), weights

    def compute_relative_weights(self, rows: IntArray) -> FloatArray:
        """Return the weights of `rows` divided by the maximum, so that products stay finite."""
        if self.weights is None:
            return np.ones(len(rows))
        relative_weights: FloatArray = self.weights[rows] / self.weights.max()
        return relative_weights
