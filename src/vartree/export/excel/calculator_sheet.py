"""The columns of the Calculator sheet, and the lookup tables that its formulas read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from xlsxwriter.utility import xl_col_to_name

from vartree.errors import InputError
from vartree.export.excel.formula_syntax import DefinedNames
from vartree.io.workbook_writer import CellStyle, Sheet, StyledCell

CALCULATOR_SHEET = "Calculator"
LOOKUP_SHEET = "lookups"
MAX_FORMULA_COUNT = 1_000_000
MAX_LEVEL_COMPARISONS = 100_000_000
_MAX_FORMULA_LENGTH = 8_000  # Excel allows 8,192, including the row numbers
_SECTIONS = ("result", "input", "summary", "step")
"""The groups of columns, from left to right."""
_HEADER_COLORS = {"result": "#C6E0B4", "input": "#FFE699", "summary": "#BDD7EE", "step": "#E7E6E6"}
_MIN_WIDTH, _MAX_WIDTH = 12, 24


class CalculatorUnavailableError(InputError):
    """The workbook can have no Calculator. The message gives the reason."""


@dataclass
class CalculatorColumn:
    section: str
    header: str
    values: Sequence[Any] | None
    """The inputs, or the cached results of `formula`; None leaves those to the application."""
    formula: str | None = None
    number_format: str | None = None
    note: str = ""
    choices: str = ""


class CalculatorSheet:
    """Collects columns in any order. In a formula, `{n}` is the same row's cell of the nth."""

    def __init__(self, row_count: int, names: DefinedNames) -> None:
        self.row_count = row_count
        self._names = names
        self._columns: list[CalculatorColumn] = []
        self._lookup_columns: list[list[Any]] = []
        self.comparisons_per_row = 0
        """The number of levels that the formulas of one row scan."""

    def add_column(self, column: CalculatorColumn) -> str:
        """Return the reference to `column` for use in other formulas."""
        self._columns.append(column)
        return f"{{{len(self._columns) - 1}}}"

    def add_step(self, header: str, formula: str, values: Sequence[Any] | None = None) -> str:
        """Add an intermediate result. Consecutive steps are adjacent, so they form a range."""
        return self.add_column(CalculatorColumn("step", header, values, formula))

    def add_lookup(self, label: str, values: Sequence[Any]) -> str:
        """Add a column to the lookup sheet, and return its name for use in formulas."""
        index = len(self._lookup_columns)
        rows = range(1, max(len(values), 1) + 1)
        name = self._names.define_range(label, LOOKUP_SHEET, rows, range(index, index + 1))
        self._lookup_columns.append([name, *values])
        return name

    def build_sheets(self) -> dict[str, Sheet]:
        """Raise `CalculatorUnavailableError` if the formulas exceed a size limit."""
        self._check_size()
        order = sorted(
            range(len(self._columns)), key=lambda i: _SECTIONS.index(self._columns[i].section)
        )
        letters = {index: xl_col_to_name(position) for position, index in enumerate(order)}
        references = [f"{letters[index]}{{0}}" for index in range(len(order))]
        columns = [self._columns[index] for index in order]
        templates = [column.formula and column.formula.format(*references) for column in columns]
        if any(len(template or "") > _MAX_FORMULA_LENGTH for template in templates):
            raise CalculatorUnavailableError(
                f"A formula would have over {_MAX_FORMULA_LENGTH:,} characters, Excel's limit."
            )
        calculator = Sheet(
            self._iter_rows(columns, templates),
            widths={index: _compute_width(column) for index, column in enumerate(columns)},
            header_notes={index: item.note for index, item in enumerate(columns) if item.note},
            choices={index: item.choices for index, item in enumerate(columns) if item.choices},
            frozen_column_count=sum(column.section == "result" for column in columns),
        )
        if not self._lookup_columns:
            return {CALCULATOR_SHEET: calculator}
        lookup_rows = zip_longest(*self._lookup_columns)
        return {CALCULATOR_SHEET: calculator, LOOKUP_SHEET: Sheet(lookup_rows)}

    def _check_size(self) -> None:
        formulas_per_row = sum(column.formula is not None for column in self._columns)
        max_row_count = min(
            MAX_FORMULA_COUNT // formulas_per_row,
            MAX_LEVEL_COMPARISONS // max(self.comparisons_per_row, 1),
        )
        if self.row_count > max_row_count:
            raise CalculatorUnavailableError(
                f"For this model it holds at most {max_row_count:,} rows, and {self.row_count:,} "
                f"were given. The limits are {MAX_FORMULA_COUNT:,} formulas and "
                f"{MAX_LEVEL_COMPARISONS:,} comparisons of categories."
            )

    def _iter_rows(
        self, columns: list[CalculatorColumn], templates: list[str | None]
    ) -> Iterator[list[StyledCell]]:
        yield [
            StyledCell(header, CellStyle(bold=True, bg_color=_HEADER_COLORS[column.section]))
            for column, header in zip(columns, _make_unique_headers(columns), strict=True)
        ]
        styles = [
            CellStyle(item.number_format, font_color="#7F7F7F" if item.section == "step" else None)
            for item in columns
        ]
        for row in range(self.row_count):
            yield [
                _make_cell(column, style, template, row)
                for column, style, template in zip(columns, styles, templates, strict=True)
            ]


def _make_cell(
    column: CalculatorColumn, style: CellStyle, template: str | None, row: int
) -> StyledCell:
    value = None if column.values is None else column.values[row]
    if template:
        return StyledCell(value, style, template.format(row + 2))
    if value == "":  # an empty string would be read as a blank cell, which is a missing value
        return StyledCell(None, CellStyle(), '""')
    return StyledCell(value, style)


def _make_unique_headers(columns: list[CalculatorColumn]) -> list[str]:
    """Number each repeated header. The results come first, so they keep their names."""
    headers: dict[str, None] = {}
    for column in columns:
        header, number = column.header, 1
        while header in headers:
            number += 1
            header = f"{column.header} ({number})"
        headers[header] = None
    return list(headers)


def _compute_width(column: CalculatorColumn) -> float:
    texts = [column.header, f"{column.number_format}"]
    if column.section == "input":
        texts += [value for value in column.values or () if isinstance(value, str)]
    elif column.section == "result":
        return _MIN_WIDTH + 4
    return min(max(_MIN_WIDTH, max(map(len, texts)) + 2), _MAX_WIDTH)
