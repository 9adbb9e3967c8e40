"""Tables, summaries and figures as files, each written whole or not at all."""

import csv
import io
import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grassroots.core.files import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def escaped(name: str) -> str:
    """With control characters spelled out, since XML and pictures cannot hold them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def write_table(path: Path, header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *lines])
    write_atomically(path, text.getvalue().encode())


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, f"{json.dumps(content, indent=2)}\n".encode())


def write_figure(path: Path, figure: "Figure", dpi: int = 130) -> None:
    """In an SVG the names stay text, so the viewer's fonts show scripts that ours lack.

    A PDF embeds TrueType fonts, since publishers refuse Matplotlib's usual Type 3.
    """
    import matplotlib as mpl

    buffer = io.BytesIO()
    with warnings.catch_warnings(), mpl.rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format=path.suffix[1:], dpi=dpi)
    write_atomically(path, buffer.getvalue())
