"""Users' labels as plain text: the fonts that can show them, and the room that they take."""

from __future__ import annotations

import unicodedata
import warnings
from functools import lru_cache
from typing import Any

from matplotlib import rcParams
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from sparsemap._ext.base.tolerances import ACCURACY

SIZE, SMALL = 11.0, 8.5  # Font sizes, in points.


def printable(label: Any) -> str:
    """Tokens such as a newline are spelled out."""
    return "".join(repr(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") else char for char in str(label))


def as_number(weight: float) -> str:
    """Two decimals, which never pass a small weight off as 0, or a large one as 1."""
    if 0 < weight < 0.005:
        return "<.01"
    if 0.995 <= weight < 1 and not is_certain(weight):
        return ">.99"
    return f"{weight:.2f}".removeprefix("0").removesuffix(".00") or "0"


def is_certain(weight: float) -> bool:
    return weight > 1 - ACCURACY


def font_for(text: str, size: float) -> FontProperties:
    """The style's font, followed by installed ones for the characters that it lacks."""
    default = findfont(FontProperties())
    others = dict.fromkeys(_family_with(char, default, len(fontManager.ttflist)) for char in text)
    return FontProperties(family=[*rcParams["font.family"], *filter(None, others)], size=size)


@lru_cache(maxsize=4096)
def _family_with(char: str, default: str, n_fonts: int) -> str | None:
    """`n_fonts` renews the cache when the user adds a font."""
    if get_font(default).get_char_index(ord(char)):
        return None
    upright = [font for font in fontManager.ttflist if font.style == "normal" and "Last Resort" not in font.name]
    for font in sorted(upright, key=lambda font: (font.weight != 400, "Sans" not in font.name, font.name)):
        try:
            if get_font(font.fname).get_char_index(ord(char)):
                return font.name
        except (OSError, RuntimeError):  # matplotlib's list outlives fonts that were removed.
            continue
    return None


def width_of(label: Any, size: float = SIZE) -> float:
    text = printable(label)
    if not text:
        return 0.0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # Drawing warns of a missing glyph, and once is enough.
        width = text_to_path.get_text_width_height_descent(text, font_for(text, size), ismath=False)[0]
    return 1.06 * width  # Hinting widens small text.
