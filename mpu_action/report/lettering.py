"""Names from users' files as text that matplotlib can draw."""

from collections.abc import Iterable
from functools import cache

from matplotlib import font_manager
from matplotlib.textpath import text_to_path

from mpu_action.text import printable

# matplotlib's own font has Latin, Greek, Cyrillic, Hebrew and Arabic. These add the rest, where installed.
_FALLBACKS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "WenQuanYi Zen Hei",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Arial Unicode MS",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@cache
def font_families() -> tuple[str, ...]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ("DejaVu Sans", *(family for family in _FALLBACKS if family in installed))


def lettered(name: str, limit: int, stand_in: str | None = None) -> str:
    """`name` in at most `limit` characters. Letters that no font has become `stand_in`, or else escapes."""
    text = printable(name)
    if not text.isascii() and (missing := {char for char in text if ord(char) not in _drawable()}):
        text = stand_in or "".join(ascii(char)[1:-1] if char in missing else char for char in text)
    if len(text) <= limit:
        return text
    # The middle goes, since names that start alike often differ only at the end.
    return f"{text[: limit // 2]}…{text[len(text) - (limit - 1) // 2 :]}"


def widest_in(texts: Iterable[str], size: float) -> float:
    """The width of the widest text in inches, at a font size in points."""
    font = font_manager.FontProperties(family=list(font_families()), size=size)
    return max(text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts) / 72


def power_of_ten(exponent: int) -> str:
    return {0: "1", 1: "10"}.get(exponent) or f"10{str(exponent).translate(_SUPERSCRIPTS)}"


@cache
def _drawable() -> frozenset[int]:
    paths = (
        font_manager.findfont(font_manager.FontProperties(family=[family])) for family in font_families()
    )
    return frozenset(code for path in paths for code in font_manager.get_font(path).get_charmap())
