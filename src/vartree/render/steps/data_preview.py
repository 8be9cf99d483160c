"""The table of input rows that opens a worked calculation, if it is small enough to print."""

import math
from dataclasses import dataclass

from vartree.data.arrays import IntArray
from vartree.data.dataset import Dataset
from vartree.data.schema import Column
from vartree.model.model import Model
from vartree.render.text import formatting

MAX_PREVIEW_ROWS = 30
MAX_PREVIEW_COLUMNS = 8


@dataclass(frozen=True)
class DataPreview:
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    """Each row starts with its 1-based row number in the training table."""


def build_data_preview(model: Model, dataset: Dataset, rows: IntArray) -> DataPreview | None:
    """Format `rows` of `dataset`. Return None if there are too many rows or columns."""
    if len(rows) > MAX_PREVIEW_ROWS or len(model.candidate_indices) > MAX_PREVIEW_COLUMNS:
        return None
    header = ["row"]
    columns = [[f"{row + 1:,}" for row in rows.tolist()]]
    for column_index in model.candidate_indices:
        column = dataset.table.columns[column_index]
        # Converting through text gives a float32 the digits that it was written with.
        values = [float(str(value)) for value in dataset.table.values[column_index][rows]]
        header.append(formatting.quote_name(column.name))
        columns.append([_format_cell(column, value) for value in values])
    if dataset.weights is not None:
        header.append("weight" if model.exposure is None else formatting.quote_name(model.exposure))
        columns.append(list(map(formatting.format_weight, dataset.weights[rows].tolist())))
    rounded_targets = [float(f"{target:.7g}") for target in dataset.y[rows].tolist()]
    header.append(formatting.quote_name(model.target_description))
    columns.append(formatting.format_numbers(rounded_targets, 0))
    return DataPreview(tuple(header), tuple(zip(*columns, strict=True)))


def _format_cell(column: Column, value: float) -> str:
    if math.isnan(value):
        return "missing"
    if column.is_categorical:
        return formatting.quote_name(column.categories[int(value)])
    return formatting.format_threshold(column, value)
