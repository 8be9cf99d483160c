"""The Calculator's inputs, and the formulas that validate and encode them.

An encoded cell holds the text "missing", a number, or the code of a level: its rank from 1, or
`NEW_LEVEL_CODE`. It is an error if `predict` would reject the input.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from vartree.data.category_matching import build_category_aliases, parse_iso_datetime
from vartree.data.schema import UNSEEN_LEVEL_BITS, Column
from vartree.data.timezones import SECONDS_PER_DAY, SECONDS_PER_HOUR, get_fixed_offset
from vartree.export.excel.calculator_rows import CalculatorRows, parse_cell_number
from vartree.export.excel.calculator_sheet import (
    CalculatorColumn,
    CalculatorSheet,
    CalculatorUnavailableError,
)
from vartree.export.excel.cell_numbers import (
    MILLISECONDS_PER_DAY,
    get_units_per_day,
    get_valid_range,
    make_feature_format,
    to_cell_number,
)
from vartree.export.excel.formula_syntax import INVALID_VALUE, write_if, write_or
from vartree.export.timezones import make_unsupported_zone_error
from vartree.model.model import Model

NEW_LEVEL_CODE = 0
_MISSING = "missing"
_DATE_COLUMN = Column("", "date")


class InputColumns:
    """Adds the columns to `sheet`, and holds the references to them by feature index."""

    def __init__(
        self,
        model: Model,
        sheet: CalculatorSheet,
        rows: CalculatorRows,
        time_index: int | None,
        key_indices: Iterable[int],
    ) -> None:
        """The bounds read the columns at `time_index` and `key_indices`, if the tree does not."""
        self._model, self._sheet, self._rows = model, sheet, rows
        indices = {*model.required_indices, *model.tree.used_columns}
        indices.update(() if time_index is None else (time_index,))
        self._inputs = {
            index: self._make_input(index)
            for index in sorted(indices.union(key_indices))
            if index < len(model.columns)
        }
        self.raw = {index: sheet.add_column(column) for index, column in self._inputs.items()}
        self.encoded: dict[int, str] = {}
        """These columns are adjacent, in this order."""
        for index in sorted(indices):
            feature = model.features[index]
            header = f"{feature.name} {'code' if feature.is_categorical else 'value'}"
            formula = (
                self._write_date_part(index) if feature.date_part else self._write_input(index)
            )
            self.encoded[index] = sheet.add_step(header, formula, self._list_encoded_values(index))

    @property
    def encoded_range(self) -> str:
        references = list(self.encoded.values())
        return f"{references[0]}:{references[-1]}"

    def guard_result(self, formula: str) -> str:
        """Make `formula` an error if any input is invalid, even one that it does not read."""
        if not self.encoded:
            return formula
        return write_if([(f"SUMPRODUCT(--ISERROR({self.encoded_range}))", INVALID_VALUE)], formula)

    def _make_input(self, index: int) -> CalculatorColumn:
        column = self._model.columns[index]
        result = CalculatorColumn("input", column.name, self._rows.list_cells(index))
        if not column.is_categorical:
            result.number_format = make_feature_format(column, self._rows.get_cell_numbers(index))
        elif column.kind == "category" and not column.has_numeric_categories:
            result.number_format = "@"  # what is typed stays text, such as 007
        if column.timezone_kind == "zoned":
            result.note = "Give the time in UTC."
        elif column.time_kind:
            result.note = "Give a time such as 14:30:00. A plain number counts in days."
        elif column.parse_format.unit:
            result.note = f"Give a number in {column.parse_format.unit}, without the unit."
        return result

    def _list_encoded_values(self, index: int) -> list[Any]:
        feature = self._model.features[index]
        if feature.is_categorical:
            codes = self._rows.get_values(index)
            is_new = (codes == len(feature.categories)) | (
                codes.view(np.int64) == UNSEEN_LEVEL_BITS
            )
            numbers = np.where(is_new, NEW_LEVEL_CODE, codes + 1)
        else:
            numbers = self._rows.get_cell_numbers(index)
        return [_MISSING if number != number else number for number in numbers.tolist()]

    def _write_input(self, index: int) -> str:
        column, cell = self._model.columns[index], self.raw[index]
        missing_tests = [f"ISBLANK({cell})"]
        if column.missing_tokens:
            tokens = self._sheet.add_lookup(f"missing texts {column.name}", column.missing_tokens)
            missing_tests.append(f"SUMPRODUCT(--EXACT({tokens},{cell}))")
        if column.missing_sentinels:
            numbers = [to_cell_number(column, value) for value in column.missing_sentinels]
            sentinels = self._sheet.add_lookup(f"missing numbers {column.name}", numbers)
            missing_tests.append(f"SUMPRODUCT(--({sentinels}={cell}))")
        if column.kind == "boolean":
            value = _write_boolean_code(cell)
        elif column.kind == "category":
            value = self._write_level_code(index)
        else:
            value = _write_number(column, cell)
        return write_if([(write_or(missing_tests), f'"{_MISSING}"')], value)

    def _write_level_code(self, index: int) -> str:
        """Text is matched by EXACT, since other lookups ignore case and expand wildcards."""
        column, cell, sheet = self._model.columns[index], self.raw[index], self._sheet
        level_count = len(column.categories)
        if not level_count:
            return str(NEW_LEVEL_CODE)
        sheet.comparisons_per_row += level_count
        levels = sheet.add_lookup(f"levels {column.name}", column.categories)
        codes = sheet.add_lookup(f"codes {column.name}", range(1, level_count + 1))
        self._inputs[index].choices = levels
        text_code = f"SUMPRODUCT(EXACT({levels},{cell})*{codes})"
        numbers = _list_level_numbers(column)
        if not any(number is not None for number in numbers):
            return write_if([(f"ISTEXT({cell})", text_code)], INVALID_VALUE)
        number_range = sheet.add_lookup(f"numbers {column.name}", numbers)
        is_number = f"NOT(ISTEXT({cell}))"
        if column.has_numeric_categories and None not in numbers:
            is_number = f"ISNUMBER({cell}+0)"  # the text 3.0 is the level 3
        return write_if([(is_number, f"SUMIF({number_range},{cell}+0,{codes})")], text_code)

    def _write_date_part(self, index: int) -> str:
        feature = self._model.features[index]
        source_index = int(self._model.source_indices[index])
        source = self._model.columns[source_index]
        offset = get_fixed_offset(source.timezone)
        if offset is None:
            error = make_unsupported_zone_error("a spreadsheet", source)
            raise CalculatorUnavailableError(str(error))
        date = self.encoded[source_index]
        local_date = _round_time(f"({date}+{offset}/{SECONDS_PER_DAY})") if offset else date
        seconds = f"ROUND(MOD({local_date},1)*{SECONDS_PER_DAY},3)"
        formulas = {
            "weekday": f"WEEKDAY(INT({local_date}),2)",
            "month": f"MONTH(INT({local_date}))",
            "day": f"DAY(INT({local_date}))",
            "hour": f"INT({seconds}/{SECONDS_PER_HOUR})+1",
            "time": f"INT({seconds})/{SECONDS_PER_DAY}",
        }
        return write_if([(f"ISTEXT({date})", date)], formulas[str(feature.date_part)])


def _round_time(days: str) -> str:
    """Remove the rounding error of a date or time, so that equal times are equal numbers."""
    return f"ROUND({days}*{MILLISECONDS_PER_DAY},0)/{MILLISECONDS_PER_DAY}"


def _write_number(column: Column, cell: str) -> str:
    is_valid = f"ISNUMBER({cell})"
    if valid_range := get_valid_range(column):
        is_valid = f"AND({is_valid},{cell}>={valid_range[0]},{cell}<={valid_range[1]})"
    value = _round_time(cell) if get_units_per_day(column) else cell
    return write_if([(is_valid, value)], INVALID_VALUE)


def _write_boolean_code(cell: str) -> str:
    text = f'IF(ISTEXT({cell}),LOWER({cell}),({cell}+0)&"")'
    cases = [
        (f'OR({text}="{word}",{text}="{digit}")', str(digit + 1))
        for digit, word in enumerate(("false", "true"))
    ]
    return write_if(cases, INVALID_VALUE)


def _list_level_numbers(column: Column) -> list[float | None]:
    """Return the number that a spreadsheet makes of each level, if `predict` matches the two."""
    numbers: dict[str, float] = {}
    for canonical, level in build_category_aliases(column).items():
        number = parse_cell_number(canonical)
        if number is None and "-" in canonical and parse_iso_datetime(canonical):
            number = to_cell_number(_DATE_COLUMN, float(np.datetime64(canonical, "us").astype(int)))
        if number is not None:
            numbers[level] = number
    return [numbers.get(level) for level in column.categories]
