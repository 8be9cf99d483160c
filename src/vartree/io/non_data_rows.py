"""Handling of rows that are not data: empty rows, totals, units and notes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vartree.atomic import StrPath
from vartree.data.arrays import BoolArray
from vartree.data.parsing.arrow_helpers import match_regex
from vartree.data.parsing.missing_values import nullify_missing_text
from vartree.data.parsing.name_matching import quote_truncated
from vartree.data.parsing.raw_table import (
    FILLER_CHARACTERS,
    RawBatch,
    RawTable,
    find_blank_cells,
    is_text,
)
from vartree.data.parsing.read_options import ReadOptions, TotalsAction, format_skip_rows_flag
from vartree.data.parsing.type_inference import ParsedColumn, ParseFailure
from vartree.data.parsing.typed_values import to_cell_text
from vartree.errors import InputError
from vartree.io.formats.fallback_parser import MAX_NOTE_LINES
from vartree.io.totals_detection import TOTALS_LABEL_PATTERN, find_totals_rows

_MAX_QUOTED_COLUMNS = 20
_MAX_LISTED_ROWS = 5


class ReadNotice(NamedTuple):
    """A message that tells the user about a decision of the reader."""

    text: str
    is_warning: bool = False
    """Whether rows were dropped or may have been misread."""

    def prefix_with_path(self, path: StrPath) -> ReadNotice:
        return self._replace(text=f"{path}: {self.text}")


def drop_empty_rows(batch: RawBatch, notices: list[ReadNotice]) -> RawBatch:
    """Drop the rows whose cells are all blank. If there are any, append to `notices`."""
    is_empty = _find_empty_rows(batch.cells)
    if not is_empty.any():
        return batch
    row_count = _format_noun_count(int(is_empty.sum()), "empty row")
    notices.append(ReadNotice(f"Dropped {row_count}.", is_warning=True))
    return batch.filter_rows(~is_empty)


def _find_empty_rows(cells: pa.Table) -> BoolArray:
    """Return a mask of shape (row_count,)."""
    candidate_rows = None  # None stands for all rows. Few remain after the first column.
    for column in cells.columns:
        candidate_cells = column if candidate_rows is None else column.take(candidate_rows)
        is_blank = find_blank_cells(candidate_cells, FILLER_CHARACTERS).to_numpy()
        if candidate_rows is None:
            candidate_rows = np.flatnonzero(is_blank)
        else:
            candidate_rows = candidate_rows[is_blank]
        if not len(candidate_rows):
            break
    is_empty = np.zeros(len(cells), np.bool_)
    is_empty[candidate_rows] = True
    return is_empty


def describe_note_rows(
    raw_table: RawTable,
    batch: RawBatch,
    parsed: dict[str, ParsedColumn],
    failure: ParseFailure,
    options: ReadOptions,
) -> str | None:
    """Return an error message if the row of `failure` holds units, a second header or a note."""
    if failure.cause != "invalid_value":
        return None
    is_note, is_data = _classify_rows(batch, parsed, options)
    note_count = is_note.sum()
    if not is_note[failure.row] or note_count >= MAX_NOTE_LINES or note_count > is_data.sum():
        return None
    location = raw_table.make_row_locator(batch)(failure.row)
    flag = format_skip_rows_flag(batch.line_numbers[is_note].tolist(), options.skip_rows)
    return (
        f"The cells of {location} are not data like the others: {_quote_row(batch, failure.row)}. "
        f"To skip units, a second header or a note, give {flag}."
    )


def _classify_rows(
    batch: RawBatch, parsed: dict[str, ParsedColumn], options: ReadOptions
) -> tuple[BoolArray, BoolArray]:
    """Return masks of the note rows and of the data rows, each of shape (row_count,).

    Both are judged by the columns that were parsed from text into another type. A data row has a
    valid value there. A note row has only invalid cells: several, or one that is alone in its row
    or is in the first row.
    """
    row_count = len(batch.line_numbers)
    is_data = np.zeros(row_count, np.bool_)
    non_missing_counts = np.zeros(row_count, int)
    for name, column in parsed.items():
        cells = batch.cells[name]
        if is_text(cells) and not is_text(column.values):
            is_data |= column.values.is_valid().to_numpy()
            non_missing_counts += nullify_missing_text(cells, options.na).is_valid().to_numpy()
    has_only_invalid_cells = ~is_data & (non_missing_counts > 0)
    filled_counts = sum(~find_blank_cells(column).to_numpy() for column in batch.cells.columns)
    has_lone_cell = (filled_counts == 1) & (batch.cells.num_columns > 1)
    is_note = has_only_invalid_cells & ((non_missing_counts > 1) | has_lone_cell)
    is_note[0] = has_only_invalid_cells[0]
    return is_note, is_data


def apply_totals_option(
    raw_table: RawTable,
    batch: RawBatch,
    parsed: dict[str, ParsedColumn],
    action: TotalsAction | None,
    notices: list[ReadNotice],
) -> RawBatch | None:
    """Return the batch to parse again after applying `action`, or None if there are no totals.

    Totals raise `InputError` if `action` is None. Dropping them appends to `notices`.
    """
    values = {name: column.values for name, column in parsed.items()}
    plain_numeric_names = {name for name, column in parsed.items() if column.is_plain_numeric}
    totals_rows = find_totals_rows(batch.cells, values, plain_numeric_names)
    if not len(totals_rows):
        return None
    if action == "keep":
        return _nullify_totals_labels(batch, parsed)

    locations = ", ".join(map(raw_table.make_row_locator(batch), totals_rows[:_MAX_LISTED_ROWS]))
    if len(totals_rows) > _MAX_LISTED_ROWS:
        locations += ", …"
    description = f"{_format_noun_count(len(totals_rows), 'row')} of totals ({locations})"
    if action is None:
        raise InputError(
            f"The table seems to hold {description}: {_quote_row(batch, totals_rows[0])}. "
            "Give --totals drop to exclude totals, or --totals keep to use them as data."
        )
    notices.append(ReadNotice(f"Dropped {description}.", is_warning=True))
    return batch.filter_rows(~np.isin(np.arange(len(batch.line_numbers)), totals_rows))


def _nullify_totals_labels(batch: RawBatch, parsed: dict[str, ParsedColumn]) -> RawBatch:
    """Replace words such as "Total" with null in the columns that failed to parse."""
    names = batch.cells.column_names
    columns = [
        pc.if_else(match_regex(column, TOTALS_LABEL_PATTERN), None, column)
        if name in parsed and parsed[name].failure
        else column
        for name, column in zip(names, batch.cells.columns, strict=True)
    ]
    return batch._replace(cells=pa.table(columns, names))


def _quote_row(batch: RawBatch, row: int) -> str:
    columns = batch.cells.columns[:_MAX_QUOTED_COLUMNS]
    cells = (to_cell_text(column[row].as_py()) for column in columns)
    return quote_truncated(", ".join(filter(None, cells)))


def _format_noun_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
