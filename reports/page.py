"""The one page, which is the dashboard when it is served and the report when it is a file."""

import hashlib
import json
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

from grassroots.core.errors import StorageError

_STATIC = Path(__file__).with_name("static")
_SCRIPTS = (
    *("text.js", "patch.js", "layout.js", "plot.js", "charts.js", "tables.js", "alarms.js"),
    *("labels.js", "live.js", "page.js"),
)
# plotly writes style attributes, and draws a heat map as a data: image.
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; "
    "base-uri 'none'; form-action 'none'"
)
DASHBOARD_POLICY = f"{_POLICY}; script-src 'self'; connect-src 'self'; frame-ancestors 'none'"


def scripts() -> dict[str, Path]:
    """By name, in the order in which they load."""
    # Importing plotly would cost more than writing the whole report.
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise StorageError("the plotly package, which draws the plots, is not installed")
    plotly = Path(spec.origin).with_name("package_data") / "plotly.min.js"
    return {path.name: path for path in (plotly, *(_STATIC / name for name in _SCRIPTS))}


def dashboard() -> bytes:
    tags = "".join(f'<script defer src="static/{name}"></script>\n' for name in scripts())
    return _markup("live", head="") + tags.encode()


def standalone(view: dict[str, Any]) -> bytes:
    """The page with its scripts and `view` inside it."""
    data = json.dumps(view, separators=(",", ":")).replace("<", "\\u003c").encode()
    # No text can hold its own hash, so nothing in the data can pass for one of these scripts.
    nonce = hashlib.sha256(data).hexdigest()
    policy = f"{_POLICY}; script-src 'nonce-{nonce}'"
    parts = [
        _markup("report", head=f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        b'<script id="view" type="application/json">%b</script>\n' % data,
    ]
    for path in scripts().values():
        parts += [f'<script nonce="{nonce}">'.encode(), path.read_bytes(), b"</script>\n"]
    return b"".join(parts)


def _markup(mode: str, head: str) -> bytes:
    page, style = ((_STATIC / name).read_text("utf-8") for name in ("page.html", "page.css"))
    return Template(page).substitute(mode=mode, head=head, style=style).encode()
