"""Blocks that have been read once, kept in a scratch file for agents to read and resume.

Nothing is parsed again, so no column is judged anew on fewer rows.
"""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BufferedReader
from pathlib import Path
from typing import Any, TypeAlias

from grassroots.core.errors import StorageError
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Block, Position, skip_rows
from grassroots.streams.limits import block_rows
from grassroots.streams.source import Blocks, Source

Part: TypeAlias = dict[str, Any]
"""One of the pieces that `split` cuts a file into. JSON can hold it."""
PART: Part = {"spooled": True}
"""What tells `open_source` that a path is such a file. Only this program ever makes one."""


def fields_of(block: Block) -> list[str]:
    return [f for f in ("rows", "times", "labels", "modes") if getattr(block, f) is not None]


def append(path: Path, columns: Sequence[str], block: Block) -> int:
    """Returns where the block begins. Every block of one file must have the same fields."""
    size = block_rows(len(columns))
    try:
        with path.open("ab") as file:
            if not file.tell():
                pickle.dump(tuple(columns), file)
            offset = file.tell()
            for start in range(0, len(block.rows), size):
                piece = replace(block.take(slice(start, start + size)), groups=None)
                pickle.dump(piece, file, pickle.HIGHEST_PROTOCOL)
    except OSError as error:
        raise StorageError(f"cannot keep rows in {path.parent}: {error}; see TMPDIR") from error
    return offset


class SpoolSource(Source):
    """`part` may have the `start` of some rows, their `count`, and what their source said."""

    def __init__(self, path: Path, reading: Reading, part: Part) -> None:
        super().__init__(part.get("origin", str(path)), reading)
        self._path, self._part = path, part
        self.notes, self.texts = tuple(part.get("notes", ())), tuple(part.get("texts", ()))
        self.no_labels = part.get("no_labels")

    def generate(self, position: Position | None) -> Blocks:
        with self._path.open("rb") as file:
            self.columns = pickle.load(file)
            yield None
            offset, first = self._part.get("start", (file.tell(), 0))
            done, stop = position.rows if position else 0, self._part.get("count", 2**63)
            file.seek(offset)
            for block in skip_rows(_blocks(file), first + done):
                if done >= stop:
                    return
                yield block.take(slice(stop - done), Position(0, done))
                done += len(block.rows)


def _blocks(file: BufferedReader) -> Iterator[Block]:
    while file.peek(1):
        yield pickle.load(file)
