"""The rows of a Calculator: their cells, and what the model predicts for them."""

from dataclasses import replace
from typing import Any

import numpy as np

from vartree.data.arrays import FloatArray
from vartree.data.category_matching import match_categories, try_parse_number
from vartree.data.column_encoding import apply_parse_format
from vartree.data.column_values import factorize_values, read_column_values
from vartree.data.frame_adapters import adapt_frame
from vartree.data.prediction_encoding import encode_features
from vartree.data.schema import Column
from vartree.export.excel.calculator_sheet import CalculatorUnavailableError
from vartree.export.excel.cell_numbers import get_valid_range, to_cell_numbers, truncate_values
from vartree.io.workbook_writer import MAX_SIGNIFICANT_DIGITS
from vartree.model.model import Model
from vartree.model.prediction import find_leaves, predict_at_nodes
from vartree.model.row_context import list_context_indices, read_row_context

_TRUNCATION_TOLERANCE = 1e-6  # of the target's scale


class CalculatorRows:
    """The rows of `X`. The arrays have shape (row_count,)."""

    def __init__(self, model: Model, X: Any) -> None:
        """Raise `InputError` for an `X` that `predict` rejects."""
        self._model = model
        self._frame = adapt_frame(X)
        self._names = self._frame.names if model.has_column_names else None
        context_indices = filter(self._has_column, list_context_indices(model))
        indices = sorted({*model.tree.used_columns, *context_indices})
        self.table = encode_features(X, model.features, model.has_column_names, indices)
        self.leaves = find_leaves(model.tree, self.table)
        self.predictions = predict_at_nodes(model.tree, self.table, self.leaves)
        self.context = read_row_context(model, X)

    def _has_column(self, index: int) -> bool:
        return self._names is None or self._model.columns[index].name in self._names

    def get_values(self, index: int) -> FloatArray:
        """Return the encoded values of a feature."""
        return np.asarray(self.table.values[index], np.float64)

    def get_cell_numbers(self, index: int) -> FloatArray:
        """Return a feature that is not categorical as numbers for cells; NaN if it is missing."""
        feature = self._model.features[index]
        return to_cell_numbers(feature, truncate_values(feature, self.get_values(index)))

    def list_cells(self, index: int) -> list[Any]:
        """Return the cell values of an input column; None for a missing value."""
        column = self._model.columns[index]
        if not self._has_column(index):
            return [None] * len(self.leaves)
        if column.kind == "boolean":
            return [None if code != code else bool(code) for code in self.get_values(index)]
        if column.kind == "category":
            frame_index = index if self._names is None else self._names.index(column.name)
            raw_cells = read_column_values(self._frame.get_column(frame_index))
            dictionary, codes = factorize_values(apply_parse_format(column, raw_cells))
            levels = match_categories(column, dictionary)
            cells = [None if level is None else to_level_cell(column, level) for level in levels]
            return [cells[code] for code in codes.astype(np.intp).tolist()]
        numbers = self.get_cell_numbers(index)
        valid_range = get_valid_range(column)
        if valid_range and ((numbers < valid_range[0]) | (numbers > valid_range[1])).any():
            problem = "date before March 1900 or after 9999"
            if column.time_kind:
                problem = "time of day outside 00:00 to 24:00"
            raise CalculatorUnavailableError(f"Column {column.name!r} has a {problem}.")
        return [None if number != number else number for number in numbers.tolist()]

    def check_truncation(self) -> None:
        """Raise `CalculatorUnavailableError` if a result depends on digits that cells lack."""
        model, tree = self._model, self._model.tree
        values = list(self.table.values)
        for index in model.required_indices:
            if not model.columns[index].is_categorical:
                values[index] = truncate_values(model.columns[index], self.get_values(index))
        table = replace(self.table, values=values)
        leaves = find_leaves(tree, table)
        errors = abs(predict_at_nodes(tree, table, leaves) - self.predictions)
        is_changed = (leaves != self.leaves) | (errors > _TRUNCATION_TOLERANCE * tree.target_scale)
        future = model.validation and model.validation.future
        if future and future.time_index is not None and self._has_column(future.time_index):
            times = self.get_values(future.time_index)
            cell_times = truncate_values(model.columns[future.time_index], times)
            is_changed |= (times > future.last_time) != (cell_times > future.last_time)
        if is_changed.any():
            raise CalculatorUnavailableError(
                f"The result for row {is_changed.argmax() + 1:,} depends on a fraction of a "
                "millisecond, or on a number beyond 1e307, which a cell cannot hold."
            )


def to_level_cell(column: Column, level: str) -> str | float:
    """Return a level as a number if training had numbers and a cell shows it exactly."""
    number = parse_cell_number(level) if column.has_numeric_categories else None
    return level if number is None else number


def parse_cell_number(text: str) -> float | None:
    """Return the number in `text`, if it has no more digits than spreadsheets compare."""
    number = try_parse_number(text)
    if isinstance(number, str) or not abs(number) < 10**MAX_SIGNIFICANT_DIGITS:
        return None
    return float(number) if float(f"{number:.{MAX_SIGNIFICANT_DIGITS}g}") == number else None
