"""CSV formatting, one column at a time, with protection against formula injection.

Arrow's own writer quotes either every text cell or none.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vartree.data.arrays import Array
from vartree.data.schema import DecimalMark
from vartree.io.cell_values import format_column

_TEXT = pa.large_string()
_EMPTY_STRING = pa.scalar("", _TEXT)
_QUOTE = pa.scalar('"', _TEXT)
_APOSTROPHE = pa.scalar("'", _TEXT)
_NEWLINE = pa.scalar("\n", _TEXT)

# Spreadsheets also split on semicolons and tabs, and on request on spaces and vertical bars.
_NEEDS_QUOTES = r'[;"\t\r\n]|\|=| =[^ ]'
_QUOTE_TRIGGERS = b',;"\t\r\n='  # each cell that needs quotes contains one of these

_FORMULA = r"^[ \n\xa0]*[=+\-@\t\r]"
_CAN_START_FORMULA = np.isin(np.arange(256), list(" \n\xa0=+-@\t\r".encode()))  # indexed by byte
_SPACE = r"[ \xa0\x{202f}]"
_DIGITS = rf"(\d+([.,'’]\d+|{_SPACE}\d{{3}})*\.?|[.,]\d+)(e[-+]?\d+)?"
_AMOUNT = rf"{_SPACE}?(\p{{Sc}}{_SPACE}?)?{_DIGITS}({_SPACE}?[%\p{{Sc}}])?"
# Neither can call a function or refer to a cell. A single dash denotes a missing value.
_SIGNED_NUMBER_OR_DASH = rf"(?i)^ *([-+]({_AMOUNT}|inf|infinity)|-) *$"

_FORMULA_START = '[ \xa0"]*[-+=@]'
_BEFORE_FORMULA = rf"(?={_FORMULA_START})(?! *[-+]\d[\d.,]*(;|\Z))"  # except a signed number


class _Dialect(NamedTuple):
    separator: str
    other_separators: str
    """The characters at which a spreadsheet in another locale may split a quoted cell."""
    quote_pattern: str
    """Matches the cells that need quotes."""


# Spreadsheets in a locale with a decimal comma expect semicolons between the cells.
_DIALECTS: dict[DecimalMark, _Dialect] = {
    "point": _Dialect(",", ";\t\r\n", f"{_NEEDS_QUOTES}|,"),
    "comma": _Dialect(";", ",;\t\r\n", rf"{_NEEDS_QUOTES}|(^|\D),|,(\D|$)"),  # but not 59,0
}


def format_csv_header(names: list[str], decimal_mark: DecimalMark = "point") -> memoryview:
    return format_csv_rows([pa.array([name], _TEXT) for name in names], decimal_mark)


def format_csv_rows(columns: list[pa.Array], decimal_mark: DecimalMark = "point") -> memoryview:
    """Return one line of UTF-8 for each row."""
    *leading_fields, last_field = (_format_fields(column, decimal_mark) for column in columns)
    separator = pa.scalar(_DIALECTS[decimal_mark].separator, _TEXT)
    lines = _join_strings(*leading_fields, _join_strings(last_field, _NEWLINE), separator=separator)
    data, _ = _get_string_buffers(lines)
    return data.data


def _format_fields(column: pa.Array, decimal_mark: DecimalMark) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _format_fields(column.dictionary, decimal_mark).take(column.indices)
    if pa.types.is_floating(column.type):
        text = column.cast(_TEXT)
        is_integer = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        text = pc.if_else(is_integer, _join_strings(text, pa.scalar(".0", _TEXT)), text)
        return pc.replace_substring(text, ".", ",") if decimal_mark == "comma" else text
    dialect = _DIALECTS[decimal_mark]
    text = _escape_formulas(format_column(column))
    text = _escape_embedded_formulas(text, dialect.other_separators)
    return _quote_fields(text, dialect.quote_pattern)


def _escape_formulas(text: pa.Array) -> pa.Array:
    """Prefix each formula with an apostrophe, which makes a spreadsheet read the cell as text."""
    data, offsets = _get_string_buffers(text)
    if not len(data):
        return text
    # Regular expressions are slow, so cells are filtered by their first byte.
    candidate_mask = pa.array(_CAN_START_FORMULA[data.take(offsets, mode="clip")])
    candidates = text.filter(candidate_mask)
    is_not_number = pc.invert(pc.match_substring_regex(candidates, _SIGNED_NUMBER_OR_DASH))
    if not is_not_number.true_count:
        return text
    is_formula = pc.and_(is_not_number, pc.match_substring_regex(candidates, _FORMULA))
    escaped = pc.if_else(is_formula, _join_strings(_APOSTROPHE, candidates), candidates)
    return pc.replace_with_mask(text, candidate_mask, escaped)


def _escape_embedded_formulas(text: pa.Array, separators: str) -> pa.Array:
    """Insert an apostrophe between a separator inside a cell and a formula that follows it.

    A spreadsheet that does not split on commas, such as Excel in a locale with a decimal comma,
    ignores a quote in the middle of a line, so quoting alone does not protect `a;=1+1`.
    """
    if not _contains_any_byte(text, separators.encode()):
        return text
    mask = pc.match_substring_regex(text, f"[{separators}]{_FORMULA_START}").fill_null(False)
    # Arrow's regular expressions have no lookahead.
    cells = text.filter(mask).to_pylist()
    pattern = re.compile(f"[{separators}]{_BEFORE_FORMULA}")
    escaped = [pattern.sub(r"\g<0>'", cell) for cell in cells]
    return pc.replace_with_mask(text, mask, pa.array(escaped, _TEXT))


def _quote_fields(text: pa.Array, quote_pattern: str) -> pa.Array:
    if not _contains_any_byte(text, _QUOTE_TRIGGERS):
        return text
    quoted = _join_strings(_QUOTE, pc.replace_substring(text, '"', '""'), _QUOTE)
    return pc.if_else(pc.match_substring_regex(text, quote_pattern), quoted, text)


def _contains_any_byte(text: pa.Array, byte_values: bytes) -> bool:
    data, _ = _get_string_buffers(text)
    content = data.tobytes()
    return any(byte in content for byte in byte_values)


def _join_strings(*parts: Any, separator: Any = _EMPTY_STRING) -> pa.Array:
    """Concatenate `parts` element by element. A null counts as an empty string."""
    return pc.binary_join_element_wise(*parts, separator, null_handling="replace")


def _get_string_buffers(text: pa.Array) -> tuple[Array, Array]:
    """Return the bytes of all cells, (byte_count,), and each cell's offset, (cell_count,)."""
    if not len(text):
        return np.empty(0, np.uint8), np.empty(0, np.int64)
    _, offset_buffer, data_buffer = text.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, count=len(text) + 1, offset=8 * text.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8)
    return data[offsets[0] : offsets[-1]], offsets[:-1] - offsets[0]
