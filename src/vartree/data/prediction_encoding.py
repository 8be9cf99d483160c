"""Encoding a table as a `FeatureTable`, with the schema of a fitted model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vartree.data.arrays import Array
from vartree.data.column_encoding import (
    apply_parse_format,
    encode_column,
    encode_date_parts,
    read_utc_offsets,
    to_storage_dtype,
)
from vartree.data.column_parameters import index_names
from vartree.data.column_values import read_column_values
from vartree.data.dataset import FeatureTable, make_missing_column
from vartree.data.date_parts import (
    find_source_indices,
)
from vartree.data.frame_adapters import FrameAdapter, adapt_frame
from vartree.data.schema import Column
from vartree.data.unseen_values import UnseenValues
from vartree.errors import InputError, suggest_closest_name


def encode_features(
    X: Any,
    columns: tuple[Column, ...],
    has_names: bool,
    used_indices: Sequence[int],
    unseen_values: UnseenValues | None = None,
) -> FeatureTable:
    """Encode `X` with a model's `columns`. Only the columns at `used_indices` get defined values.

    `has_names` says whether the model was trained on named columns. `unseen_values` receives the
    unseen categories and UTC offsets; the caller counts the missing values.
    """
    is_all_numeric = True
    for index in used_indices:  # a generator's overhead would show in the latency of one row
        column = columns[index]
        if column.kind != "number" or column.parse_format.na:
            is_all_numeric = False
    frame = adapt_frame(X, short_as_matrix=is_all_numeric)

    input_columns = columns
    input_indices = used_indices
    part_indices: dict[int, list[int]] = {}
    if columns[-1].date_part:
        source_indices = find_source_indices(columns)
        input_columns = tuple(column for column in columns if not column.date_part)
        input_indices = sorted({source_indices[index] for index in used_indices})
        for index in used_indices:
            if columns[index].date_part:
                part_indices.setdefault(source_indices[index], []).append(index)

    frame_indices = _find_frame_indices(frame, input_columns, has_names, input_indices)
    if frame.matrix is not None and is_all_numeric and input_indices:
        matrix = to_storage_dtype(frame.matrix).T
        if frame_indices != input_indices or len(matrix) != len(columns):
            column_order = np.zeros(len(columns), np.intp)
            column_order[input_indices] = frame_indices
            matrix = matrix[column_order]
        return FeatureTable(columns, matrix, has_names)
    frame_index_by_input = dict(zip(input_indices, frame_indices, strict=True))
    values = _encode_inputs(frame, columns, frame_index_by_input, part_indices, unseen_values)
    return FeatureTable(columns, values, has_names)


def _encode_inputs(
    frame: FrameAdapter,
    columns: tuple[Column, ...],
    frame_indices: Mapping[int, int],
    part_indices: Mapping[int, list[int]],
    unseen_values: UnseenValues | None,
) -> list[Array]:
    """Return one array of shape (row_count,) for each of `columns`.

    Both mappings are keyed by an input's index in `columns`.
    """
    values = [make_missing_column(frame.shape[0])] * len(columns)
    for index, frame_index in frame_indices.items():
        column = columns[index]
        try:
            cells = apply_parse_format(column, read_column_values(frame.get_column(frame_index)))
            values[index] = encode_column(column, cells, unseen_values)
            if used_parts := part_indices.get(index):
                parts = [columns[part_index] for part_index in used_parts]
                encoded_parts = encode_date_parts(parts, column, cells, values[index])
                for part_index, part_values in zip(used_parts, encoded_parts, strict=True):
                    values[part_index] = part_values
                if unseen_values and column.utc_offsets:
                    unseen_values.add_offsets(column, read_utc_offsets(cells, values[index]))
        except InputError as error:
            raise InputError(f"Column {column.name!r}: {error}", error.row) from None
    return values


def _find_frame_indices(
    frame: FrameAdapter, columns: tuple[Column, ...], has_names: bool, used_indices: Sequence[int]
) -> Sequence[int]:
    """Return the index in `frame` of each used column. Unnamed columns match by position."""
    if not has_names or frame.names is None:
        if frame.shape[1] != len(columns):
            is_transposed_row = frame.shape == (len(columns), 1)
            hint = " If it is one row, give it as [X]." if is_transposed_row else ""
            raise InputError(
                f"X has {frame.shape[1]} features, but RegressionTree is expecting {len(columns)} "
                f"features as input. Without names, columns match by position.{hint}"
            )
        return used_indices
    index_by_name = index_names(frame.names)
    used_names = [columns[index].name for index in used_indices]
    if absent_names := [name for name in used_names if name not in index_by_name]:
        extra_names = index_by_name.keys() - {column.name for column in columns}
        hint = suggest_closest_name(absent_names[0], extra_names)
        noun = "columns" if len(absent_names) > 1 else "the column"
        raise InputError(
            f"The table lacks {noun} {', '.join(map(repr, absent_names))}, "
            f"which the tree uses.{hint}"
        )
    return [index_by_name[name] for name in used_names]
