"""Lines of text, from a file or a pipe."""

import os
import stat
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO

from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Position
from grassroots.streams.formats.chunks import chunks, holds, open_bytes
from grassroots.streams.formats.lines import Lines
from grassroots.streams.source import Blocks, Source
from grassroots.streams.stored import resumed_by_row
from grassroots.streams.tables.reader import Reader


def is_pipe(path: Path | None) -> bool:
    with suppress(OSError):
        mode = (path.stat() if path else os.fstat(0)).st_mode
        return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))
    return False


class TextSource(Source):
    """`path` is None for standard input."""

    def __init__(self, path: Path | None, reading: Reading) -> None:
        super().__init__(str(path or "standard input"), reading)
        self._path, self.live = path, is_pipe(path)

    def open(self) -> AbstractContextManager[IO[bytes]]:
        return open_bytes(self._path)

    def generate(self, position: Position | None) -> Blocks:
        if self._path is None or self.live:
            # Standard input cannot be opened again, even if a file is behind it.
            return (replace(b, start=None) if b and b.start else b for b in self._read(None))
        # A long table's rows are in no one chunk, so they are counted instead.
        if position and isinstance(position.mark, dict) and "chunk" in position.mark:
            return resumed_by_row(lambda: self._read(position), None, self)
        return resumed_by_row(lambda: self._read(None), position, self)

    def _read(self, position: Position | None) -> Blocks:
        with self.open() as file:
            if position and not holds(file, self, position.mark):
                self.note_replaced()
                position = None
            lines = Lines(reader := Reader(self))
            rest = lines.go_on(lines.resume(file, position and position.mark))
            yield from reader.blocks(lines.begin(chunks(file, self)), position and (position, rest))
