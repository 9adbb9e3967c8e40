"""The readings around each event, kept on the agent's own disk. They are never sent anywhere."""

import json
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grassroots.agents.effects import Emit
from grassroots.core.arrays import Array
from grassroots.core.errors import StorageError
from grassroots.core.excerpt import Excerpt
from grassroots.core.files import archive_bytes, parse_archive, write_atomically

FOLDER = "readings"
VERSION = 1
ROWS_BEFORE, ROWS_AFTER = 400, 200
FILES_MAX, BYTES_MAX = 200, 64 * 2**20
_CELLS_MAX = 2**17
"""Of one file, so that wide rows are kept for a shorter time."""
# Excerpts that still wait for their later rows. It bounds what a storm of events holds in memory.
_OPEN_MAX = 16


def excerpt_files(state: Path) -> dict[int, Path]:
    """By their numbers, oldest first."""
    paths = (state / FOLDER).glob("*.npz")
    return dict(sorted((int(path.stem), path) for path in paths if path.stem.isdecimal()))


def read_excerpt(path: Path) -> Excerpt:
    try:
        with path.open("rb") as file:
            arrays = parse_archive(file, path, VERSION)[0]
        event, columns = json.loads(str(arrays["event"])), tuple(arrays["columns"].tolist())
        return Excerpt(event, columns, arrays["numbers"], arrays["times"], arrays["rows"])
    except (OSError, KeyError, ValueError) as error:
        raise StorageError(f"cannot read the readings in {path}: {error}") from error


class _Piece(NamedTuple):
    first: int
    columns: tuple[str, ...]
    rows: Array
    times: Array | None

    @property
    def stop(self) -> int:
        return self.first + len(self.rows)


@dataclass
class _Open:
    """An event whose later rows are still to come."""

    event: dict[str, Any]
    start: int
    stop: int
    due: int = 0
    """The row at which to write it again."""
    path: Path | None = None


class Recorder:
    """Writes at once when there is an event, and a few times more as the later rows come."""

    def __init__(self, name: str, state: Path) -> None:
        self._name, self._state = name, state
        self._pieces: deque[_Piece] = deque()
        self._open: list[_Open] = []

    def take(self, emit: Emit) -> None:
        """Raises `StorageError`, and then gives up the event that could not be written."""
        if emit.readings is not None:
            if self._pieces and emit.readings[0] < self._pieces[-1].stop:
                self.finish()  # The rows are being counted anew.
            self._pieces.append(_Piece(*emit.readings, emit.table.get("time")))
        if not self._pieces:
            return
        latest = self._pieces[-1]
        share = min(1, _CELLS_MAX / len(latest.columns) / (ROWS_BEFORE + ROWS_AFTER))
        before, after = int(share * ROWS_BEFORE), int(share * ROWS_AFTER)
        for event in emit.events:
            kept = datetime.now(UTC).isoformat(timespec="seconds")
            record = event | {"agent": self._name, "kept": kept}
            self._open.append(_Open(record, event["row"] - before, event["row"] + after + 1))
        try:
            self._write_due(latest.stop)
        finally:
            oldest = min([latest.stop - before, *(excerpt.start for excerpt in self._open)])
            while len(self._pieces) > 1 and self._pieces[0].stop <= oldest:
                self._pieces.popleft()

    def finish(self) -> None:
        """Write what there is. Raises `StorageError`."""
        try:
            for excerpt in self._open:
                self._write(excerpt)
        finally:
            self._open.clear()
            self._pieces.clear()

    def _write_due(self, reached: int) -> None:
        waiting, self._open = self._open, []
        for place, excerpt in enumerate(waiting):
            is_last = reached >= excerpt.stop or len(waiting) - place > _OPEN_MAX
            if is_last or reached >= excerpt.due:
                self._write(excerpt)
                excerpt.due = reached + max(10, 2 * (reached - excerpt.event["row"]))
            if not is_last:
                self._open.append(excerpt)

    def _write(self, excerpt: _Open) -> None:
        arrays = _gather(self._pieces, self._pieces[-1].columns, excerpt.start, excerpt.stop)
        content = archive_bytes(arrays | {"event": np.array(json.dumps(excerpt.event))}, VERSION)
        folder = self._state / FOLDER
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            files = excerpt_files(self._state)
            is_new = excerpt.path is None
            excerpt.path = excerpt.path or folder / f"{max(files, default=0) + 1}.npz"
            if not is_new and excerpt.path not in files.values():
                return  # It has made room for later ones.
            others, size = [path for path in files.values() if path != excerpt.path], len(content)
            for count, path in enumerate(reversed(others), start=2):
                size += path.stat().st_size
                if count > FILES_MAX or size > BYTES_MAX:
                    path.unlink()
        except OSError as error:
            raise StorageError(f"cannot keep readings in {folder}: {error.strerror}") from error
        write_atomically(excerpt.path, content, private=True)


def _gather(
    pieces: Iterable[_Piece], columns: tuple[str, ...], start: int, stop: int
) -> dict[str, Array]:
    """The rows from `start` to `stop`, with gaps where a column was not yet there."""
    numbers, times, rows = [np.empty(0, int)], [np.empty(0, str)], [np.empty((0, len(columns)))]
    for piece in pieces:
        numbers.append(np.arange(max(start, piece.first), min(stop, piece.stop)))
        wanted = numbers[-1] - piece.first
        times.append(np.full(len(wanted), "") if piece.times is None else piece.times[wanted])
        own = piece.rows[wanted]
        if piece.columns != columns:
            places = {name: place for place, name in enumerate(piece.columns)}
            padded = np.column_stack([own, np.full(len(own), np.nan)])
            own = padded[:, [places.get(name, -1) for name in columns]]
        rows.append(own)
    parts: dict[str, list[Array]] = {"numbers": numbers, "times": times, "rows": rows}
    return {"columns": np.array(columns)} | {k: np.concatenate(v) for k, v in parts.items()}
