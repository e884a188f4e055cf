"""Measuring, wrapping and drawing plain text. Sizes are in points."""

import logging
import re
from functools import lru_cache
from typing import Any

from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.textpath import text_to_path

# The usual fonts of Windows, macOS and Linux for Chinese, Japanese and Korean, which DejaVu Sans lacks.
_FALLBACK_FAMILIES = (
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
    *("Hiragino Sans GB", "Hiragino Sans", "Apple SD Gothic Neo", "Arial Unicode MS"),
    *("Noto Sans CJK JP", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
)
FONT_FAMILIES = [
    "DejaVu Sans",
    *filter(set(fontManager.get_font_names()).__contains__, _FALLBACK_FAMILIES),
    "sans-serif",
]
LINE_SPACING = 1.3
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The arguments that stop matplotlib from interpreting dollar signs and backslashes."""

_REFERENCE_SIZE = 100
# XML forbids these, and a font has no glyph for them.
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x09\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")

# matplotlib would warn of each fallback font that has no bold face.
logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


def clean_text(text: str) -> str:
    """Return `text` with a space in place of each control character or lone surrogate. Line feeds are kept."""
    return _UNPRINTABLE_PATTERN.sub(" ", text)


def measure_text(text: str, font_size: float, is_bold: bool = False) -> float:
    """Return the width of the single line `text`, without kerning."""
    return font_size * sum(_measure_character(character, is_bold) for character in clean_text(text))


def wrap_text(text: str, max_width: float, font_size: float, is_bold: bool = False) -> list[str]:
    """Break the single line `text` into lines of at most `max_width`: after commas or colons, else between words."""
    lines = [""]
    for piece in _split_to_fit(clean_text(text), max_width, font_size, is_bold):
        if lines[-1] and measure_text((lines[-1] + piece).rstrip(), font_size, is_bold) > max_width:
            lines.append("")
        lines[-1] += piece
    return [line.rstrip() for line in lines]


def _split_to_fit(text: str, max_width: float, font_size: float, is_bold: bool) -> list[str]:
    """Split `text` into phrases, those that exceed `max_width` into words, and such words into characters."""
    pieces = [text]
    for pattern in ("(?<=[,:] )", "(?<= )", ""):
        pieces = [
            part
            for piece in pieces
            for part in (
                re.split(pattern, piece) if measure_text(piece.rstrip(), font_size, is_bold) > max_width else [piece]
            )
        ]
    return pieces


@lru_cache(maxsize=4096)
def _measure_character(character: str, is_bold: bool) -> float:
    """Return the advance of `character` at a font size of 1."""
    font = FontProperties(family=FONT_FAMILIES, weight="bold" if is_bold else "normal", size=_REFERENCE_SIZE)
    # The extent of a lone character omits its side bearings, and that of a space is 0.
    outer, inner = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] for text in (f"|{character}|", "||")
    )
    return float(outer - inner) / _REFERENCE_SIZE
