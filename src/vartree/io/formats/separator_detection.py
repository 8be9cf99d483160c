"""Detection of the separator of a delimited text file."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import chain

from vartree.data.parsing.date_text import is_date_like, parse_timedelta
from vartree.data.parsing.name_matching import casefold_name
from vartree.data.parsing.number_parsing import is_number_like
from vartree.io.formats.fallback_parser import WHITESPACE_SEPARATOR, parse_lines_to_rows
from vartree.io.header_detection import FileLayoutError

SEPARATORS = (",", ";", "\t", "|")

_SINGLE_COLUMN_SEPARATOR = "\x1f"  # A character that is not expected to occur in the file.
_SAMPLE_BYTES = 2**15
_MAX_SAMPLE_LINE_BYTES = _SAMPLE_BYTES // 4  # Even a very wide table contributes several rows.


def detect_separator(head_lines: list[bytes], expected_names: Collection[str]) -> str:
    """Return the separator of a file whose first non-blank lines are `head_lines`."""
    from clevercsv import Detector

    sample = b"\n".join(line[:_MAX_SAMPLE_LINE_BYTES] for line in head_lines)[:_SAMPLE_BYTES]
    text = sample.decode(errors="replace").replace("\0", "")  # CleverCSV rejects NUL characters.
    dialect = Detector().detect(text, delimiters=SEPARATORS)
    separator = dialect.delimiter if dialect else ""
    padded_line_count = sum(b"  " in line for line in head_lines)
    is_tab_aligned = separator == "\t" and 2 * padded_line_count > len(head_lines)
    occurs_unquoted = separator and separator in re.sub(r'"[^"]*"', "", text)
    may_be_whitespace = is_tab_aligned or not occurs_unquoted
    if may_be_whitespace and _is_whitespace_separated(head_lines, expected_names):
        return WHITESPACE_SEPARATOR
    if dialect is None:
        raise FileLayoutError(
            "It is not clear what separates the cells. Use a comma, semicolon, tab or bar "
            "throughout, and put quotes round any cell that holds one.",
            "Skip any notes with --skip-rows.",
        )
    return separator or _SINGLE_COLUMN_SEPARATOR


def _is_whitespace_separated(head_lines: list[bytes], expected_names: Collection[str]) -> bool:
    """Return whether most lines have the same word count and are not one text or date column."""
    rows = [row.cells for row in parse_lines_to_rows(head_lines, WHITESPACE_SEPARATOR)]
    if not rows:
        return False
    [(width, row_count)] = Counter(map(len, rows)).most_common(1)
    if width <= 1 or 2 * row_count < len(rows):
        return False
    if casefold_name(" ".join(rows[0])) in map(casefold_name, expected_names):
        return False
    last_rows = rows[-5:]
    last_lines = (" ".join(cells) for cells in last_rows)
    if any(is_date_like(line) or parse_timedelta(line) is not None for line in last_lines):
        return False
    has_numbers = any(map(is_number_like, chain.from_iterable(last_rows)))
    has_plausible_header = len(rows[0]) == width or head_lines[0].startswith(b'"') or width > 2
    return has_numbers and has_plausible_header
