"""A table of results that is a list of dicts and prints as aligned text or HTML."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any, NamedTuple

from vartree.render.text.alignment import align_columns, measure_column_widths

type ColumnFormatter = Callable[[list[Any]], Iterable[str]]
"""Converts all values of one column to text."""


class _FormattedColumns(NamedTuple):
    """Columns in display order. Each is a list of its heading followed by its cells."""

    leading_text: list[list[str]]
    numeric: list[list[str]]
    trailing_text: list[list[str]]


class ResultTable(list[dict[str, Any]]):
    """One dict per row, which `pandas.DataFrame` and `polars.DataFrame` accept directly."""

    def __init__(
        self,
        rows: Iterable[dict[str, Any]] = (),
        formatters: Mapping[str, ColumnFormatter] | None = None,
        note: str = "",
        detail_keys: tuple[str, ...] = (),
        hidden_keys: tuple[str, ...] = (),
        leading_keys: tuple[str, ...] = (),
    ) -> None:
        """Columns without an entry in `formatters` are formatted with `str`.

        `note` is displayed after the table. In plain text, the values of `detail_keys` have their
        own lines below each row. `hidden_keys` are not displayed. Text columns follow the numeric
        columns, and `leading_keys` precede them.
        """
        super().__init__(rows)
        self.note = note
        self._formatters = formatters or {}
        self._detail_keys = tuple(key for key in detail_keys if key not in hidden_keys)
        self._hidden_keys = hidden_keys
        self._leading_keys = leading_keys

    def replace_rows(self, rows: list[dict[str, Any]], note: str) -> ResultTable:
        """Return a table with the same formatting and the given `rows` and `note`."""
        return ResultTable(
            rows, self._formatters, note, self._detail_keys, self._hidden_keys, self._leading_keys
        )

    def drop_column(self, key: str) -> ResultTable:
        rows = [{name: value for name, value in row.items() if name != key} for row in self]
        return self.replace_rows(rows, self.note)

    def __repr__(self) -> str:
        if not self:
            return "(no rows)"
        columns = self._format_columns(excluded_keys=self._detail_keys)
        lines, last_column_offset = _align_columns(columns)
        detail_prefix = "\n" + " " * (last_column_offset + 2)
        for line_index, row in enumerate(self, start=1):
            details = (row[key] for key in self._detail_keys if row[key])
            lines[line_index] += "".join(detail_prefix + detail for detail in details)
        if self.note:
            lines += ["", self.note]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        alignments, rows = self.format_cells()
        head = "".join(_format_html_row("th", cells, alignments) for cells in rows[:1])
        body = "".join(_format_html_row("td", cells, alignments) for cells in rows[1:])
        note = f"<p>{escape_html(self.note)}</p>" if self.note else ""
        return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{note}"

    def format_cells(self) -> tuple[list[str], list[tuple[str, ...]]]:
        """Return each column's alignment, and the text of the heading row and all other rows."""
        leading_text, numeric, trailing_text = self._format_columns()
        alignments = (
            ["left"] * len(leading_text) + ["right"] * len(numeric) + ["left"] * len(trailing_text)
        )
        return alignments, list(zip(*leading_text, *numeric, *trailing_text, strict=True))

    def _format_columns(self, excluded_keys: tuple[str, ...] = ()) -> _FormattedColumns:
        columns = _FormattedColumns([], [], [])
        keys = list(self[0]) if self else []
        for key in keys:
            if key in excluded_keys or key in self._hidden_keys:
                continue
            values = [row[key] for row in self]
            cells = self._formatters[key](values) if key in self._formatters else map(str, values)
            if key in self._leading_keys:
                group = columns.leading_text
            else:
                group = columns.trailing_text if isinstance(values[0], str) else columns.numeric
            group.append([key, *cells])
        return columns


def make_column_formatter(format_value: Callable[[Any], str]) -> ColumnFormatter:
    """Return a picklable formatter that applies `format_value` to each value."""
    return partial(map, format_value)


def transpose_columns(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    """Convert a dict of equally long columns to one dict per row."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def escape_html(text: str) -> str:
    # Notebooks typeset the text between two dollar signs in one element as mathematics.
    return escape(text).replace("$", "<span>$</span>")


def _align_columns(columns: _FormattedColumns) -> tuple[list[str], int]:
    """Return the aligned lines, and the offset at which the last column starts."""
    rows = list(zip(*columns.leading_text, *columns.numeric, *columns.trailing_text, strict=True))
    right_aligned = [False] * len(columns.leading_text)
    right_aligned += [True] * len(columns.numeric) + [False] * len(columns.trailing_text)
    widths = measure_column_widths(rows)[:-1]
    return align_columns(rows, right_aligned), sum(width + 2 for width in widths)


def _format_html_row(tag: str, cells: Iterable[str], alignments: list[str]) -> str:
    elements = (
        f'<{tag} style="text-align:{alignment}">{escape_html(cell)}</{tag}>'
        for cell, alignment in zip(cells, alignments, strict=True)
    )
    return f"<tr>{''.join(elements)}</tr>"
