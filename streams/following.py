"""A file that is still being written, and may be renamed away or emptied to make room.

Whenever the file under the name is no longer the one that was being read, whether after a restart
or because the reader fell behind, the last chunk is looked for among the rotated files. The reading
goes on there, then through each file that was rotated later, and then at the name.
"""

import glob
import re
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Position
from grassroots.streams.formats.chunks import COMPRESSIONS, chunks, holds, open_bytes
from grassroots.streams.formats.lines import Chunks, Lines
from grassroots.streams.limits import POLL_S
from grassroots.streams.source import Blocks, Source
from grassroots.streams.tables.cells import Batches
from grassroots.streams.tables.reader import Reader
from grassroots.streams.tail import Tail

_COUNT_MAX = 1000
"""A number up to this in a file's name counts backwards, as log.2 does. A larger one is a date."""


class GrowingFile(Source):
    live = True

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(str(path), reading)
        if path.suffix.lower() in COMPRESSIONS:
            raise DataError(f"{path} is compressed, so --follow cannot wait for more of it")
        self._path = path
        self._reader = Reader(self)
        self._lines = Lines(self._reader)
        self._last: dict[str, Any] | None = None
        """The mark of the latest chunk that is more than a header, and where that chunk ends."""
        self._end = (0, 0)
        self._done: tuple[int, int] = (0, 0)
        """The age of the latest rotated file that has been read."""

    def generate(self, position: Position | None) -> Blocks:
        found = position and self._holder([self._path, *self._rotated()], position.mark)
        if position and isinstance(mark := position.mark, dict) and "names" in mark:
            # A header that came within a file is lost with that file.
            key = mark["names"] if found or "header" not in mark else ""
            self._lines.inherit(key, was_named=True)
        if not (position and found):
            if position:
                self.note_replaced()
            yield from self._reader.blocks(self._successors(is_rotated=False))
            return
        with Tail(found, self) if found == self._path else open_bytes(found) as file:
            rest = self._lines.go_on(self._whole(self._lines.resume(file, position.mark)))
            batches = chain(rest, self._successors(is_rotated=True))
            first = self._lines.begin(chunks(file, self))
            yield from self._reader.blocks(first, (position, batches))

    def _successors(self, *, is_rotated: bool) -> Batches:
        while not self.closed.is_set():
            if is_rotated:
                yield from self._catch_up()
            try:
                tail = Tail(self._path, self)
            except FileNotFoundError:
                self.warn("absent", "waiting for the file to appear")
                self.closed.wait(POLL_S)
                yield None
                continue
            with tail:
                yield from self._lines.begin(self._whole(chunks(tail, self)))
            is_rotated = True

    def _catch_up(self) -> Batches:
        """The names are looked up anew for each file, since they may rotate again meanwhile."""
        while holder := self._holder(self._rotated(), self._last):
            with open_bytes(holder) as file:
                rest = chunks(file, self, *self._end)
                yield from self._lines.go_on(self._whole(rest, is_final=True))
            holder = self._holder(self._rotated(), self._last) or holder
            with suppress(OSError):
                self._done = max(self._done, _age(holder))
            kin = [path for path in self._rotated() if _shape(path) == _shape(holder)]
            if not (later := [path for path in kin if _age(path) > self._done]):
                return
            self._done = _age(following := min(later, key=_age))
            with open_bytes(following) as file:
                yield from self._lines.begin(self._whole(chunks(file, self)))

    def _whole(self, stream: Chunks, *, is_final: bool = False) -> Chunks:
        """A line without its end may have half a number, which would read as a whole one."""
        for chunk in stream:
            if chunk and chunk.is_unfinished:
                if is_final:
                    self.reject(f"line {chunk.line + 1}", "the file was rotated before its end")
                continue
            if chunk and chunk.mark and chunk.line + len(chunk.lines) > 1:
                mark = self._last = chunk.mark
                size = mark["chunk"][0] - mark["before"]
                self._end = mark["offset"] + size, chunk.line + len(chunk.lines)
            yield chunk

    def _rotated(self) -> list[Path]:
        """Such as NAME.1 and NAME.1.gz, the latest first. A copy without a number comes last."""
        found = self._path.parent.glob(f"*{glob.escape(self._path.stem)}*")
        others = (path for path in found if path != self._path and path.is_file())
        return sorted(others, key=lambda path: ("0" in _shape(path), _age(path)), reverse=True)

    def _holder(self, paths: list[Path], mark: Any) -> Path | None:
        for path in paths:
            with suppress(OSError, DataError), open_bytes(path) as file:
                if holds(file, self, mark):
                    return path
        return None


def _shape(path: Path) -> str:
    """What the files of one rotation share."""
    return re.sub(r"\d+", "0", path.stem if path.suffix in COMPRESSIONS else path.name)


def _age(path: Path) -> tuple[int, int]:
    """It rises from the oldest file to the latest."""
    number = int(["0", *re.findall(r"\d+", path.stem + path.suffix.replace(".bz2", ""))][-1])
    with suppress(FileNotFoundError):
        return path.stat().st_mtime_ns, number if number > _COUNT_MAX else -number
    return 0, 0
