"""The installed fonts that a picture needs, for scripts that Matplotlib's own font lacks."""

from collections.abc import Iterable
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_DEFAULT = "DejaVu Sans"


def families_for(texts: Iterable[str]) -> list[str]:
    """Font families to try in turn, which between them have as many of the characters as can be."""
    families = [_DEFAULT]
    missing = _lacking(FT2Font(font_manager.findfont(_DEFAULT)), set(map(ord, "".join(texts))))
    # Matplotlib's cached list knows nothing of fonts that were installed after it was made.
    for path in sorted(font_manager.findSystemFonts(), key=_preference) if missing else ():
        with suppress(OSError, RuntimeError, ValueError):
            font = FT2Font(path)
            if font.scalable and (rest := _lacking(font, missing)) != missing:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.ttfFontProperty(font).name)
                missing = rest
        if not missing:
            break
    return families


def _lacking(font: FT2Font, characters: set[int]) -> set[int]:
    return {code for code in characters if not font.get_char_index(code)}


def _preference(path: str) -> tuple[bool, bool, str]:
    """Plain faces first."""
    name = path.lower()
    return any(word in name for word in ("bold", "italic", "oblique")), "serif" in name, name
