"""A uniform interface to the columns of every supported type of table."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np

from vartree.data.arrays import Array
from vartree.errors import InputError

_RESHAPE_HINT = "Reshape your data: X.reshape(-1, 1) if it is one column, or [X] if it is one row."
# pandas has a high overhead per column access, which dominates up to about this many rows.
_MAX_SHORT_FRAME_ROWS = 100


class FrameAdapter(NamedTuple):
    shape: tuple[int, int]
    names: list[str] | None
    get_column: Callable[[int], Any]
    """Returns the column at an index, in its library's native type."""
    matrix: Array | None = None
    """The whole table, with shape (row_count, column_count), if it is one numeric array."""
    schema: Any = None
    """The Arrow schema, if the table has one."""


def adapt_frame(X: Any, short_as_matrix: bool = False) -> FrameAdapter:
    """Wrap `X`. With `short_as_matrix`, a short numeric pandas frame also provides `matrix`."""
    if isinstance(X, np.ndarray):
        return _adapt_array(X)
    if isinstance(X, list | tuple):
        return _adapt_rows(X)
    if hasattr(type(X), "toarray"):  # tested before Mapping, since one sparse format is a dict
        return _adapt_array(_densify_matrix(X))
    if hasattr(type(X), "__dask_graph__"):
        raise InputError(
            "This needs a table in memory. Pass a sample of the Dask collection, computed."
        )
    if isinstance(X, Mapping):
        return _adapt_mapping(X)
    if hasattr(type(X), "iloc") and isinstance(X.shape[0], int) and X.ndim == 2:
        return _adapt_pandas_frame(X, short_as_matrix)
    if hasattr(X, "column_names") and hasattr(X, "column"):  # an Arrow table or record batch
        return FrameAdapter(X.shape, _normalize_names(X.column_names), X.column, schema=X.schema)
    return _adapt_with_narwhals(X)


def collect_lazy_frame(X: Any) -> Any:
    """Collect a Polars lazy frame or a DuckDB relation. Return any other `X` unchanged."""
    if type(X).__module__.partition(".")[0] not in ("polars", "duckdb", "_duckdb"):
        return X
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    return frame.collect().to_native() if isinstance(frame, narwhals.LazyFrame) else X


def _adapt_pandas_frame(frame: Any, short_as_matrix: bool) -> FrameAdapter:
    keys = frame.columns.tolist()
    matrix = None
    if short_as_matrix and len(frame) <= _MAX_SHORT_FRAME_ROWS:
        array = frame.to_numpy()
        if array.dtype.kind in "fiu":
            matrix = array
    names = _normalize_names(keys)
    return FrameAdapter(frame.shape, names, lambda index: frame[keys[index]], matrix)


def _adapt_with_narwhals(X: Any) -> FrameAdapter:
    """Wrap a frame or series that Narwhals supports, and otherwise convert `X` to an array."""
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.DataFrame):
        keys = frame.columns
        names = _normalize_names(keys)
        return FrameAdapter(frame.shape, names, lambda index: frame.get_column(keys[index]))
    if isinstance(frame, narwhals.LazyFrame):
        return adapt_frame(frame.collect().to_native())
    series = narwhals.from_native(X, pass_through=True, allow_series=True)
    if isinstance(series, narwhals.Series):
        names = [series.name] if isinstance(series.name, str) and series.name else None
        return FrameAdapter((len(series), 1), names, lambda _: X)
    return _adapt_array(np.asarray(X))


def _densify_matrix(X: Any) -> Array:
    import psutil

    dtype = np.result_type(X.dtype, np.float32)
    required_bytes = math.prod(map(int, X.shape)) * dtype.itemsize
    available_bytes = psutil.virtual_memory().available
    if required_bytes > available_bytes / 2:
        shape = " × ".join(f"{length:,}" for length in X.shape)
        raise InputError(
            f"X is a sparse matrix of {shape}, which takes {required_bytes / 1e9:,.1f} GB when "
            f"dense, and {available_bytes / 1e9:,.1f} GB are free. Pass categories as they are, "
            "without one-hot encoding, or use fewer rows or columns."
        )
    return np.asarray(X.astype(dtype, copy=False).toarray())


def _normalize_names(keys: Sequence[Any]) -> list[str] | None:
    """Return unique `keys` as strings, or None for 0, 1, 2..., the default names in pandas."""
    names = list(map(str, keys))
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{count} columns are named {name!r}. Give each column its own name.")
    is_default = all(type(key) is int and key == index for index, key in enumerate(keys))
    return None if is_default else names


def _adapt_array(X: Array) -> FrameAdapter:
    is_masked = isinstance(X, np.ma.MaskedArray)
    array = X if is_masked else np.asarray(X)
    if (fields := array.dtype.names) and array.ndim == 1:
        shape = len(array), len(fields)
        return FrameAdapter(shape, list(fields), lambda index: array[fields[index]])
    if array.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but has shape {array.shape}. {_RESHAPE_HINT}"
        )
    matrix = array if array.dtype.kind in "fiu" and not is_masked else None
    return FrameAdapter((len(array), array.shape[1]), None, lambda index: array[:, index], matrix)


def _adapt_rows(rows: Sequence[Any]) -> FrameAdapter:
    """Wrap a list of dicts, a list of sequences, or a list of scalars (one column)."""
    if rows and all(isinstance(row, Mapping) for row in rows):
        keys = list(dict.fromkeys(key for row in rows for key in row))
        return FrameAdapter(
            (len(rows), len(keys)),
            _normalize_names(keys),
            lambda index: [row.get(keys[index]) for row in rows],
        )
    row_by_type = {type(row): row for row in rows}
    are_vectors = [_is_vector(row) for row in row_by_type.values()]
    if rows and not any(are_vectors) and not any(isinstance(row, Mapping) for row in rows):
        return FrameAdapter((len(rows), 1), None, lambda _: rows)
    if not all(are_vectors):
        raise InputError(f"X must be a list of rows, each a list or each a dict. {_RESHAPE_HINT}")
    if len(row_lengths := set(map(len, rows))) > 1:
        raise InputError(
            f"The rows of X have from {min(row_lengths)} to {max(row_lengths)} values. "
            "Make them equally long, with None for a missing value."
        )
    columns = list(zip(*rows, strict=True))
    return FrameAdapter((len(rows), len(columns)), None, columns.__getitem__)


def _adapt_mapping(table: Mapping[Any, Any]) -> FrameAdapter:
    columns = list(table.values())
    for name, column in table.items():
        if not _is_vector(column):
            raise InputError(f"Column {name!r} is not a list. To give one row as a dict, use [X].")
        if len(column) != len(columns[0]):
            raise InputError(
                f"Column {name!r} has {len(column)} values, but the first has {len(columns[0])}. "
                "Make them equally long, with None for a missing value."
            )
    row_count = len(columns[0]) if columns else 0
    names = _normalize_names(list(table))
    return FrameAdapter((row_count, len(columns)), names, columns.__getitem__)


def _is_vector(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | bytes | Mapping | set)
