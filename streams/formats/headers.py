"""Headers that a restart could not read again, since they were sent once or rotated away.

They are kept in an agent's state folder, and not in a position, which must be short.
"""

import hashlib
import json
import math
from pathlib import Path

from grassroots.core.errors import StorageError
from grassroots.core.files import write_atomically
from grassroots.streams.formats.layout import Layout
from grassroots.streams.source import Source

_CHANGES_MAX = 100
"""Of one header. A restart may go back past those that came since the checkpoint."""


def recall(source: Source, key: str, before: float = math.inf) -> Layout | None:
    """The one that was in force before the message of this number, or else the first."""
    kept = _read(_path(source, key))
    earlier = [change for change in kept if change[0] < before] or kept[:1]
    return earlier[-1][1] if earlier else None


def remember(source: Source, key: str, layout: Layout, number: int = 0) -> None:
    """It is in force from the message of this number on."""
    if path := _path(source, key):
        kept = [change for change in _read(path) if change[0] <= number][-_CHANGES_MAX:]
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            write_atomically(path, json.dumps([*kept, (number, layout)]).encode())
        except (OSError, StorageError) as error:
            source.warn("header", f"a restart would lose the header: {error}")


def _path(source: Source, key: str) -> Path | None:
    digest = hashlib.sha256(ascii((source.origin, key)).encode()).hexdigest()
    return source.folder and source.folder / "headers" / f"{digest[:16]}.json"


def _read(path: Path | None) -> list[tuple[int, Layout]]:
    try:
        kept = json.loads(path.read_bytes()) if path and path.exists() else []
        return [(int(n), Layout(mark, tuple(names), *rest)) for n, (mark, names, *rest) in kept]
    except (ValueError, TypeError) as error:
        raise StorageError(f"cannot read {path}: {error!r}; delete it") from error
