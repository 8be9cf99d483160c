"""Tables as sheets of an Excel workbook. A string is always written as text, never as a formula."""

import datetime as dt
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from io import BytesIO
from tempfile import TemporaryDirectory, gettempdir
from traceback import clear_frames
from typing import Any, NamedTuple

import pyarrow as pa
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from vartree.atomic import attribute_write_errors
from vartree.errors import InputError
from vartree.io.cell_values import convert_to_python

# The limits of Excel.
MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_COLUMNS = 16_384
MAX_CELL_LENGTH = 32_767
MAX_SIGNIFICANT_DIGITS = 15
_EXACT_INTEGER_LIMIT = 10**MAX_SIGNIFICANT_DIGITS
_MIN_DATE = dt.date(1900, 3, 1)  # Excel treats 1900 as a leap year, so earlier dates are wrong

_NUMBER_FORMAT_BY_TYPE = {
    dt.datetime: "yyyy-mm-dd hh:mm:ss",
    dt.date: "yyyy-mm-dd",
    dt.time: "hh:mm:ss",
    dt.timedelta: "[h]:mm:ss",
}
_MIN_COLUMN_WIDTH = 12
_MAX_COLUMN_WIDTH = 60
_DATE_COLUMN_WIDTH = 20

_A4_PAPER = 9
# In points. The height of the printed area is that of the shorter Letter paper.
_PRINTED_WIDTH, _PRINTED_HEIGHT = 538, 720
_PRINTED_ROW_HEIGHT = 13.5
_CHARACTER_WIDTH, _COLUMN_PADDING = 5.25, 3.75

SheetRows = Iterable[Sequence[Any]]
"""The cell values of each row, starting with the header. A value may be a `StyledCell`."""


class CellStyle(NamedTuple):
    """The fields are XlsxWriter's format properties. None is the default."""

    num_format: str | None = None
    bold: bool | None = None
    font_color: str | None = None
    bg_color: str | None = None
    align: str | None = None
    shrink: bool | None = None


_PLAIN_STYLE = CellStyle()
_HEADER_STYLE = CellStyle(bold=True)


class StyledCell(NamedTuple):
    value: Any
    """With a `formula`, its cached result; None makes the application calculate that."""
    style: CellStyle = _PLAIN_STYLE
    formula: str | None = None
    """Without the leading "=". It must not contain users' text."""


@dataclass(frozen=True)
class Sheet:
    """The mappings are keyed by column index."""

    rows: SheetRows
    widths: Mapping[int, float] = field(default_factory=dict)
    """In characters; 0 hides a column. By default, a column is as wide as its text."""
    header_notes: Mapping[int, str] = field(default_factory=dict)
    choices: Mapping[int, str] = field(default_factory=dict)
    """The defined name of the values that a column's cells offer. They accept others too."""
    header_row_count: int = 1
    """These rows stay in view, and repeat on each printed page."""
    frozen_column_count: int = 0
    is_printable: bool = False
    """Whether the sheet is scaled to the width of a page, with page numbers and no grid."""
    page_breaks: Sequence[int] = ()
    """The indices of the rows that start a printed page. See `count_page_rows`."""
    is_active: bool = False


class _ExactFloat(float):
    """XlsxWriter formats a number with 16 digits, and some doubles need 17."""

    def __format__(self, format_spec: str) -> str:
        return repr(float(self)).removesuffix(".0").upper()


def iter_sheet_rows(tables: Iterable[pa.Table]) -> Iterator[Sequence[Any]]:
    """Yield the header of the first table, and then the rows of all `tables`."""
    for index, table in enumerate(tables):
        if index == 0:
            yield table.column_names
        for batch in table.to_batches():
            yield from zip(*map(convert_to_python, batch.columns), strict=True)


def count_page_rows(widths: Sequence[float]) -> int:
    """Return how many rows fit on a page of a printable sheet whose columns have these `widths`."""
    sheet_width = sum(width * _CHARACTER_WIDTH + _COLUMN_PADDING for width in widths if width)
    scale = min(_PRINTED_WIDTH / sheet_width, 1.0)
    return int(_PRINTED_HEIGHT / (scale * _PRINTED_ROW_HEIGHT))


def build_workbook(
    sheets: Mapping[str, Sheet], defined_names: Mapping[str, str] | None = None
) -> bytes:
    """Return the xlsx file. The uncompressed sheets go to a temporary directory, not to memory.

    `defined_names` maps each name that formulas use to its range, such as "model!$A$1:$A$9".
    """
    archive = BytesIO()
    with attribute_write_errors(gettempdir()), TemporaryDirectory(prefix="vartree-") as directory:
        options = {"constant_memory": True, "use_zip64": True, "tmpdir": directory}
        workbook = Workbook(archive, options)
        get_format = cache(lambda style: _add_format(workbook, style))
        try:
            for name, sheet in sheets.items():
                worksheet = workbook.add_worksheet(name)
                _write_sheet(worksheet, sheet, get_format)
            for name, cell_range in (defined_names or {}).items():
                workbook.define_name(name, f"={cell_range}")
            workbook.close()
        except FileCreateError as error:
            os_error = error.args[0]
            clear_frames(os_error.__traceback__)  # finalizes the ZipFile while `archive` is open
            raise os_error from None
        finally:
            _close_sheet_files(workbook)
    return archive.getvalue()


def _close_sheet_files(workbook: Workbook) -> None:
    """Close the files that XlsxWriter leaves open after an error, discarding unwritten data."""
    for sheet in workbook.worksheets():
        for file in (sheet.fh, sheet.row_data_fh):
            with suppress(OSError):
                file.close()


def _add_format(workbook: Workbook, style: CellStyle) -> Any:
    properties = {key: value for key, value in style._asdict().items() if value is not None}
    return workbook.add_format(properties) if properties else None


def _write_sheet(worksheet: Any, sheet: Sheet, get_format: Callable[[CellStyle], Any]) -> None:
    for column, note in sheet.header_notes.items():  # before the first row is flushed
        worksheet.write_comment(0, column, note, {"x_scale": 3, "y_scale": 2})
    if sheet.is_printable:
        worksheet.set_default_row(_PRINTED_ROW_HEIGHT)
    text_widths: dict[int, int] = {}
    row = 0
    for row, cells in enumerate(sheet.rows):
        if row >= MAX_SHEET_ROWS or len(cells) > MAX_SHEET_COLUMNS:
            raise InputError(
                f"A sheet holds at most {MAX_SHEET_ROWS:,} rows and {MAX_SHEET_COLUMNS:,} columns. "
                "Write a .csv file."
            )
        default_style = _HEADER_STYLE if row == 0 else _PLAIN_STYLE
        for column, cell in enumerate(cells):
            value, style, formula = (
                cell if isinstance(cell, StyledCell) else (cell, default_style, None)
            )
            if formula:
                result = "" if value is None else value
                worksheet.write_formula(row, column, formula, get_format(style), result)
                continue
            value = _to_cell_value(value)
            if pattern := _get_number_format(value):
                style = CellStyle(pattern)
            if width := _write_value(worksheet, row, column, value, get_format(style)):
                text_widths[column] = max(text_widths.get(column, 0), width)
    widths = {
        column: min(max(width, _MIN_COLUMN_WIDTH), _MAX_COLUMN_WIDTH)
        for column, width in text_widths.items()
    }
    for column, column_width in {**widths, **sheet.widths}.items():
        worksheet.set_column(column, column, column_width, None, {"hidden": not column_width})
    _apply_layout(worksheet, sheet, last_row=row)


def _write_value(worksheet: Any, row: int, column: int, value: Any, cell_format: Any) -> int:
    """Return the column width that `value` needs, or 0 if the default suffices."""
    if value is None:
        worksheet.write_blank(row, column, None, cell_format)
    elif isinstance(value, bool):
        worksheet.write_boolean(row, column, value, cell_format)
    elif isinstance(value, int | float | Decimal):
        worksheet.write_number(row, column, _ExactFloat(value), cell_format)
    elif isinstance(value, str):
        if len(value) > MAX_CELL_LENGTH:
            raise InputError(
                f"A cell holds at most {MAX_CELL_LENGTH:,} characters, and one in row "
                f"{row + 1:,} has more. Write a .csv file."
            )
        worksheet.write_string(row, column, value, cell_format)
        return len(value) + 2
    else:
        worksheet.write_datetime(row, column, value, cell_format)
        return _DATE_COLUMN_WIDTH
    return 0


def _apply_layout(worksheet: Any, sheet: Sheet, last_row: int) -> None:
    worksheet.freeze_panes(sheet.header_row_count, sheet.frozen_column_count)
    for column, name in sheet.choices.items():
        options = {"validate": "list", "source": f"={name}", "show_error": False}
        worksheet.data_validation(1, column, max(last_row, 1), column, options)
    if sheet.is_active:
        worksheet.activate()
    if sheet.is_printable:
        worksheet.hide_gridlines(2)
        worksheet.set_paper(_A4_PAPER)
        worksheet.set_margins(left=0.4, right=0.4, top=0.4, bottom=0.6)
        worksheet.set_footer("&CPage &P of &N")
        worksheet.repeat_rows(0, sheet.header_row_count - 1)
        worksheet.fit_to_pages(1, 0)
        worksheet.set_h_pagebreaks(list(sheet.page_breaks))


def _get_number_format(value: Any) -> str | None:
    """Return the number format that the type of `value` needs, if any."""
    if isinstance(value, Decimal):
        return _make_decimal_pattern(value)
    return _NUMBER_FORMAT_BY_TYPE.get(type(value))


def _make_decimal_pattern(value: Decimal) -> str:
    """Return the number format that keeps trailing zeros, such as 0.00 for 12.50."""
    scale = len(f"{value:f}".partition(".")[2])
    return f"{0:.{min(scale, MAX_SIGNIFICANT_DIGITS)}f}"


def _to_cell_value(value: Any) -> Any:
    """Return `value`, or its text if a cell cannot store it exactly. NaN becomes None."""
    if isinstance(value, Decimal):
        return value if len(value.as_tuple().digits) <= MAX_SIGNIFICANT_DIGITS else str(value)
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        return None if math.isnan(value) else str(value)
    if isinstance(value, int):
        return value if abs(value) < _EXACT_INTEGER_LIMIT else str(value)
    if isinstance(value, dt.datetime):
        if value.tzinfo is None and value.date() >= _MIN_DATE:
            return dt.datetime.combine(value.date(), value.time())
        return value.isoformat(" ")
    if isinstance(value, dt.date) and value < _MIN_DATE:
        return value.isoformat()
    return value if value is None or type(value) in _NUMBER_FORMAT_BY_TYPE else str(value)
