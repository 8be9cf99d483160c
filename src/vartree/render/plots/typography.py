"""Text styles, and the measurement and wrapping of text. All lengths are in points."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

from vartree.render.text.wrapping import truncate_middle

POINTS_PER_INCH = 72

# DejaVu Sans ships with Matplotlib. The others, if installed, supply Chinese, Japanese and Korean.
_FONT_FAMILIES = (
    "DejaVu Sans",
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "WenQuanYi Zen Hei",
    "Hiragino Sans",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
)
# Hinted glyphs are slightly wider than their outlines.
_HINTING_FACTOR = 1.04
# A line never breaks after a comparison operator or before a trailing asterisk.
_WORD_BREAK = re.compile(r"(?<![≤≥>=≠]) (?!\*$)")
_PHRASE_BREAK = re.compile(r"(?<=,) | (?=or missing)")
_MAX_WORD_WIDTH = 260.0
_MAX_SHORTENED_LENGTH = 100  # in characters


class TextStyle(NamedTuple):
    size: float
    color: str = "#1c2430"
    bold: bool = False

    @property
    def line_height(self) -> float:
        return self.size * 1.3

    def get_font(self, zoom: float = 1.0) -> FontProperties:
        weight = "bold" if self.bold else "normal"
        return FontProperties(family=get_font_families(), size=self.size * zoom, weight=weight)


TITLE_STYLE = TextStyle(19, bold=True)
BODY_STYLE = TextStyle(12)
BOLD_STYLE = TextStyle(12, bold=True)
MUTED_STYLE = TextStyle(12, "#566070")
SMALL_STYLE = TextStyle(10, "#566070")


@cache
def get_font_families() -> list[str]:
    installed = set(fontManager.get_font_names())
    # The generic family is the fallback for an SVG viewer that has none of the others.
    return [*(family for family in _FONT_FAMILIES if family in installed), "sans-serif"]


@lru_cache(maxsize=4096)
def measure_text_width(text: str, style: TextStyle) -> float:
    width, _, _ = text_to_path.get_text_width_height_descent(text, style.get_font(), ismath=False)
    return _HINTING_FACTOR * width


def shorten_text(text: str, style: TextStyle, max_width: float) -> str:
    """Replace the middle of `text` by an ellipsis, so that it is at most `max_width` wide."""
    length = _MAX_SHORTENED_LENGTH
    result = truncate_middle(text, length)
    while measure_text_width(result, style) > max_width and length > 4:
        length = min(length - 1, int(length * max_width / measure_text_width(result, style)))
        result = truncate_middle(text, max(length, 4))
    return result


def wrap_text(
    text: str, style: TextStyle, max_width: float, max_word_width: float = _MAX_WORD_WIDTH
) -> list[str]:
    """Wrap `text`, preferably after commas. A single word may extend to `max_word_width`."""
    return wrap_phrases(_PHRASE_BREAK.split(text), style, max_width, max_word_width)


def wrap_words(text: str, style: TextStyle, max_width: float) -> list[str]:
    """Wrap `text` into as few lines as possible."""
    return wrap_phrases([text], style, max_width)


def wrap_phrases(
    phrases: list[str], style: TextStyle, max_width: float, max_word_width: float = _MAX_WORD_WIDTH
) -> list[str]:
    """Join `phrases` into lines, breaking inside one only if it is wider than `max_width`."""
    max_word_width = max(max_width, max_word_width)
    lines: list[str] = []
    for chunk in _split_long_phrases(phrases, style, max_width):
        if lines and measure_text_width(f"{lines[-1]} {chunk}", style) <= max_width:
            lines[-1] += f" {chunk}"
        elif measure_text_width(chunk, style) <= max_word_width:
            lines.append(chunk)
        else:
            lines += _wrap_characters(chunk, style, max_word_width)
    return lines


def _split_long_phrases(phrases: list[str], style: TextStyle, max_width: float) -> Iterator[str]:
    """Yield each phrase whole if it fits, so that a category such as "shop 14" has one line."""
    for phrase in phrases:
        if measure_text_width(phrase, style) <= max_width:
            yield phrase
        else:
            yield from _WORD_BREAK.split(phrase)


def _wrap_characters(word: str, style: TextStyle, max_width: float) -> list[str]:
    lines = [""]
    for character in word:
        if measure_text_width(lines[-1] + character, style) > max_width:
            lines.append("")
        lines[-1] += character
    return lines
