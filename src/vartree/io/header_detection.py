"""Detection of the header row, which may be below a title or other preamble."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from vartree.data.parsing.date_text import is_date_like, parse_timedelta
from vartree.data.parsing.missing_values import MISSING_TOKENS
from vartree.data.parsing.name_matching import casefold_name, normalize_text, quote_truncated
from vartree.data.parsing.number_parsing import is_number_like
from vartree.data.parsing.raw_table import (
    FILLER_CHARACTERS,
    RawBatch,
    RawTable,
    check_column_count,
    check_column_names,
)
from vartree.errors import InputError

HEADER_SEARCH_ROWS = 100  # No title or preamble is expected to be this long.
_LOOKAHEAD_ROWS = 5  # How many rows below a candidate header are examined.


class FileLayoutError(InputError):
    """The header or the separator was not found. A caller may replace the default `advice`."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}".rstrip())
        self.problem = problem
        self.advice = advice


class TextRow(NamedTuple):
    line_number: int
    cells: list[str]

    @property
    def filled_cells(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip(FILLER_CHARACTERS)]


class FileHeader(NamedTuple):
    line_number: int
    names: list[str]
    generated_names: list[str]
    notices: list[str]
    is_absent: bool = False
    """The file has no header: `line_number` is the first data row, and all names are generated."""

    @property
    def index_columns(self) -> list[str]:
        """The first column, if the header leaves it unnamed as pandas and R do for an index."""
        if self.is_absent or self.names[0] not in self.generated_names:
            return []
        return self.names[:1]

    def to_raw_table(
        self, iter_batches: Callable[[], Iterator[RawBatch]], location_unit: str
    ) -> RawTable:
        return RawTable(
            self.names,
            iter_batches,
            location_unit,
            generated_names=self.generated_names,
            notices=self.notices,
            index_columns=self.index_columns,
        )


def take_head_rows(rows: Iterable[TextRow]) -> list[TextRow]:
    """Consume and return the first `HEADER_SEARCH_ROWS` rows that are not blank."""
    nonblank_rows = (row for row in rows if any(map(_has_text, row.cells)))
    return list(islice(nonblank_rows, HEADER_SEARCH_ROWS))


def find_header(
    rows: Iterable[TextRow],
    location_unit: str,
    header_row: int | None,
    expected_names: Collection[str],
) -> FileHeader:
    """Return the header at `header_row`, as in `ReadOptions`, or detect it if that is None.

    Detection prefers the first row that contains all `expected_names`.
    """
    head = take_head_rows(row for row in rows if row.line_number >= (header_row or 0))
    if header_row and (not head or head[0].line_number != header_row):
        raise InputError(f"--header-row is {header_row}, but that {location_unit} holds no names.")
    if not head:
        raise InputError("The table is empty. It needs a header and rows of data.")
    check_column_count(max(len(row.cells) for row in head))
    if header_row == 0:
        names = [_generate_name(index) for index in range(len(head[0].cells))]
        return FileHeader(head[0].line_number, names, names, notices=[], is_absent=True)

    header_index = 0 if header_row else _find_row_with_names(head, expected_names)
    if header_index is None:
        header_index = _find_row_below_preamble(head)
        _check_is_header(head[header_index], head[header_index + 1 :], location_unit)
    header = head[header_index]
    names, generated_names = _extract_names(header, head[header_index + 1 :])
    notices = []
    if header_index > 0:
        notices.append(
            f"The header is in {location_unit} {header.line_number}; "
            "everything above it is skipped."
        )
    return FileHeader(header.line_number, check_column_names(names), generated_names, notices)


def is_data_value(cell: str) -> bool:
    """Return whether `cell` resembles a number, a date or a time."""
    return (
        is_number_like(cell)
        or is_date_like(cell)
        or (":" in cell and parse_timedelta(cell) is not None)
    )


def _has_text(cell: str) -> bool:
    return bool(cell.strip(FILLER_CHARACTERS))


def _is_name(cell: str) -> bool:
    return cell.lower() not in MISSING_TOKENS and not is_data_value(cell)


def _find_row_with_names(head: list[TextRow], expected_names: Collection[str]) -> int | None:
    if not expected_names:
        return None
    casefolded_names = set(map(casefold_name, expected_names))
    for index, row in enumerate(head):
        if casefolded_names <= set(map(casefold_name, row.cells)):
            return index
    return None


def _find_row_below_preamble(head: list[TextRow]) -> int:
    """Return the index of the header, which fills more cells than any title, export metadata or
    column group names above it."""
    widths = [len(row.filled_cells) for row in head]
    header_index = 0
    for index in range(1, len(head)):
        if widths[index] <= max(widths[:index]):
            continue
        lookahead = slice(index + 1, index + 1 + _LOOKAHEAD_ROWS)
        header_width = widths[header_index]
        if header_width > 1 and max(widths[lookahead], default=widths[index]) <= header_width:
            continue  # This is a single long row, not the start of a wider table.
        has_only_names = all(map(_is_name, head[index].filled_cells))
        is_above_values = any(
            is_data_value(cell) for row in head[lookahead] for cell in row.filled_cells
        )
        if widths[index] >= 2 * header_width or (has_only_names and is_above_values):
            header_index = index
    return header_index


def _check_is_header(header: TextRow, rows_below: list[TextRow], location_unit: str) -> None:
    """Raise `FileLayoutError` if `header` looks like a data row.

    Some names may be numbers, but then at least one column of values must have a word as its name.
    """
    values = [cell for cell in header.filled_cells if is_data_value(cell)]
    if not values or _is_integer_sequence(values):
        return
    for row in rows_below[:_LOOKAHEAD_ROWS]:
        for name, cell in zip(header.cells, row.cells, strict=False):
            if is_data_value(cell.strip()) and _is_name(name.strip()):
                return
    raise FileLayoutError(
        f"There is no header: {location_unit} {header.line_number} holds values such as "
        f"{quote_truncated(values[0])} in place of names.",
        "Give --header-row 0, and the columns are called 'column 1' and so on. "
        f"If those are the names after all, give that flag the {location_unit}'s number.",
    )


def _is_integer_sequence(names: list[str]) -> bool:
    """Return whether `names` are consecutive years, or pandas' default names 0, 1, 2 and so on."""
    if not all(re.fullmatch("[0-9]{1,4}", name) for name in names):
        return False
    start = int(names[0])
    if names != [str(number) for number in range(start, start + len(names))]:
        return False
    if start == 0:
        return len(names) > 2
    return len(names) > 1 and 1900 < start < 2100


def _extract_names(header: TextRow, rows_below: list[TextRow]) -> tuple[list[str], list[str]]:
    """Return all column names, and those that were generated for blank header cells."""
    cells = header.cells
    if rows_below:
        # The header and the data rows may differ in their number of trailing separators.
        data_cells = rows_below[0].cells
        width = len(data_cells)
        if not any(map(_has_text, cells[width:] + data_cells[len(cells) :])):
            cells = (cells + [""] * width)[:width]
    names = [normalize_text(cell) if _has_text(cell) else "" for cell in cells]
    file_names = set(names)
    generated_names = []
    for index in range(len(names)):
        if not names[index]:
            name = _generate_name(index)
            while name in file_names:
                name += "_"
            names[index] = name
            generated_names.append(name)
    return names, generated_names


def _generate_name(column_index: int) -> str:
    return f"column {column_index + 1}"
