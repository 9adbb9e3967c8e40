"""Blocks that have been read once, kept in a scratch file for an agent to read and resume.

The file is a run of arrays in NumPy's format: the columns, the fields that a block has, and then
those fields of each block. Nothing is parsed again, so no column is judged anew on fewer rows.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from grassroots.core.errors import StorageError
from grassroots.core.settings.reading import Reading
from grassroots.streams.base import BaseSource, Blocks, Part, skip_rows
from grassroots.streams.limits import block_rows
from grassroots.streams.source import Block, Position

PART: Part = {"spooled": True}
"""What tells `open_source` that a path is such a file."""


def fields_of(block: Block) -> list[str]:
    return [f for f in ("rows", "times", "labels", "modes") if getattr(block, f) is not None]


def append(path: Path, columns: Sequence[str], block: Block) -> None:
    """Every block of one file must have the same fields."""
    fields, size = fields_of(block), block_rows(len(columns))
    try:
        with path.open("ab") as file:
            if not file.tell():
                np.save(file, np.array(columns))
                np.save(file, np.array(fields))
            for start in range(0, len(block.rows), size):
                for field in fields:
                    np.save(file, getattr(block, field)[start : start + size])
    except OSError as error:
        raise StorageError(f"cannot keep rows in {path.parent}: {error}; see TMPDIR") from error


class SpoolSource(BaseSource):
    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(str(path), reading)
        self._path = path

    def generate(self, position: Position | None) -> Blocks:
        with self._path.open("rb") as file:
            self.columns, fields = tuple(np.load(file).tolist()), np.load(file).tolist()
            yield None
            offset, skipped = position or (file.tell(), 0)
            file.seek(offset)
            while file.peek(1):
                start = Position(file.tell(), 0)
                arrays: dict[str, Any] = {field: np.load(file) for field in fields}
                yield from skip_rows([Block(**arrays, start=start)], skipped)
                skipped = max(0, skipped - len(arrays["rows"]))
