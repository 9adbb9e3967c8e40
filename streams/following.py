"""A file that is still being written, and may be renamed away or emptied to make room."""

import glob
import io
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.base import BaseSource, Blocks
from grassroots.streams.chunks import COMPRESSIONS, Chunk, open_bytes
from grassroots.streams.limits import POLL_S
from grassroots.streams.source import Block, Position
from grassroots.streams.text import Parser, TextSource

_IDLE_POLL_S = 0.02
_BUSY_POLL_S = 0.001
_TAIL_BYTES = 1024
_ROTATION_GRACE_S = 0.5
"""A writer may go on with the old file for a moment after it is renamed."""


class GrowingFile(TextSource):
    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        if path.suffix.lower() in COMPRESSIONS:
            raise DataError(f"{path} is compressed, so --follow cannot wait for more of it")
        self.live = True
        self._file = path

    def generate(self, position: Position | None) -> Blocks:
        found = self._find(position.mark) if position else None
        if position and found is None:
            self.note_replaced()
        elif found is not None and found != self._file:
            with open_bytes(found) as file:
                yield from self.read_file(file, position)
        position = position if found == self._file else None
        while not self.closed.is_set():
            try:
                tail = _Tail(self._file, self)
            except FileNotFoundError:
                self.warn("absent", "waiting for the file to appear")
                self.closed.wait(POLL_S)
                continue
            with tail:
                yield from self.read_file(tail, position)
            position = None

    def _find(self, mark: Any) -> Path | None:
        """The file of a checkpoint, which may since have become NAME.1 or NAME.1.gz."""
        rotated = self._file.parent.glob(f"{glob.escape(self._file.stem)}[._-]*")
        for path in filter(Path.is_file, (self._file, *rotated)):
            with suppress(OSError, DataError), open_bytes(path) as file:
                if self.holds(file, mark):
                    return path
        return None

    def parse(self, parser: Parser, body: Iterable[Chunk]) -> Iterator[Block]:
        return super().parse(parser, self._finished(body))

    def _finished(self, body: Iterable[Chunk]) -> Iterator[Chunk]:
        """A line without its end may have half a number, which would read as a whole one."""
        for chunk in body:
            if chunk.data.endswith((b"\n", b"\r")):
                yield chunk
            else:
                self.reject(f"line {chunk.line + 1}", "the file was rotated before it was finished")


class _Tail(io.FileIO):
    """A file that ends only once it is rotated or the source is closed.

    Until then, `read` waits a moment at its end and gives None, as for any file without news.
    """

    def __init__(self, path: Path, source: BaseSource) -> None:
        super().__init__(path)
        self._path, self._source = path, source
        self._last = b""
        self._read_at = time.monotonic()

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._last = b""
        return super().seek(offset, whence)

    def read(self, size: int | None = -1, /) -> Any:
        began = moved = time.monotonic()
        while not self._source.closed.is_set():
            # The last bytes are read again: a file may have been emptied and filled further.
            super().seek(-len(self._last), os.SEEK_CUR)
            data = super().read(len(self._last) + (size or 0))
            if not data.startswith(self._last):
                break
            if fresh := data[len(self._last) :]:
                self._last, self._read_at = data[-_TAIL_BYTES:], time.monotonic()
                return fresh
            now = time.monotonic()
            if not self._is_replaced():
                if now > began + POLL_S:
                    return None
                moved = now
            elif now > moved + _ROTATION_GRACE_S:
                break
            self._source.closed.wait(min(_BUSY_POLL_S + (now - self._read_at) / 10, _IDLE_POLL_S))
        return b""

    def _is_replaced(self) -> bool:
        """Until something is written to the new file, the writer may still be at the old one."""
        try:
            named = self._path.stat()
        except FileNotFoundError:
            return False
        return named.st_size > 0 and not os.path.samestat(named, os.fstat(self.fileno()))
