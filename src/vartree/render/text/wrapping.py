"""Measuring, truncating and wrapping text in terminal cells."""

import re
import unicodedata

TERMINAL_WIDTH = 100

_WORD_BREAK = re.compile(r"(?<=\S) (?=\S)")
_SENTENCE_BREAK = re.compile(r"(?<=[a-z\d)]\.) (?=[A-Z])")


def get_display_width(text: str) -> int:
    """Return the width in cells: two for a wide character and none for a combining one."""
    if text.isascii():
        return len(text)
    wide_count = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    combining_count = sum(unicodedata.combining(character) > 0 for character in text)
    return len(text) + wide_count - combining_count


def truncate_middle(text: str, max_width: int = TERMINAL_WIDTH) -> str:
    """Replace the middle of a long `text` by an ellipsis, because conditions differ at the end."""
    result = text
    for kept_length in range(min(max_width, len(text)) - 1, 1, -1):
        if get_display_width(result) <= max_width:
            break
        tail_length = kept_length // 3
        result = f"{text[: kept_length - tail_length]}…{text[len(text) - tail_length :]}"
    return result


def wrap_parts(parts: list[str], max_width: int, indent: str) -> list[str]:
    """Join `parts` with spaces, and wrap between them. Continuation lines start with `indent`."""
    lines = parts[:1]
    for part in parts[1:]:
        if get_display_width(lines[-1]) + 1 + get_display_width(part) <= max_width:
            lines[-1] += f" {part}"
        else:
            lines.append(indent + part)
    return lines


def wrap_sentences(text: str, indent: str = "") -> list[str]:
    """Wrap `text` between sentences, and between words only in a sentence too long for a line.

    All lines except the first start with `indent`.
    """
    chunks: list[str] = []
    for sentence in _SENTENCE_BREAK.split(text):
        fits_line = get_display_width(indent + sentence) <= TERMINAL_WIDTH
        chunks += [sentence] if fits_line else _WORD_BREAK.split(sentence)
    return wrap_parts(chunks, TERMINAL_WIDTH, indent)
