"""Delimited text and JSON Lines: from a file, a part of one, a pipe, or a file that grows."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.base import BaseSource, Blocks, Part, skip_rows
from grassroots.streams.chunks import (
    ENCODING_HINT,
    Chunk,
    chunks,
    count_lines,
    decode,
    fingerprint,
    is_pipe,
    is_plain,
    open_bytes,
    pieces,
)
from grassroots.streams.limits import CHUNK_BYTES, LINE_BYTES_MAX, POLL_S, SAMPLE_ROWS
from grassroots.streams.source import Block, Position
from grassroots.streams.tables.cells import quote
from grassroots.streams.tables.columns import match_columns
from grassroots.streams.tables.delimited import Delimited
from grassroots.streams.tables.layout import find_layout
from grassroots.streams.tables.records import Records, json_rows

Parser = Delimited | Records

_HEAD_BYTES_MAX = 4 * LINE_BYTES_MAX
_FOLLOW_POLL_S = 0.02
_ROTATION_GRACE_S = 0.5
"""A writer may go on with the old file for a moment after it is renamed."""


def find_parser(lines: list[str], source: BaseSource) -> Parser | None:
    """The parser for text that begins with these lines, or None if they hold no row yet."""
    first = next((line.strip() for line in lines if line.strip()), "")
    if rows := [row for _, row in json_rows(lines[:SAMPLE_ROWS], 0, None) if row]:
        if first in ("[", "{") or (first.startswith("[{") and len(rows) == 1):
            raise DataError(
                f"{source.origin} is one JSON document: save it with a row on each line"
            )
        if first.startswith(("{", "[")) or 2 * len(rows) >= sum(map(bool, lines[:SAMPLE_ROWS])):
            return Records(rows, source)
    if first in ("[", "{"):
        raise DataError(f"{source.origin} is one JSON document: save it with a row on each line")
    if first.startswith('{"'):
        list(json_rows(lines, 0, None if source.live else source))
        return None
    layout = find_layout(lines, source.reading, source.origin)
    return layout and Delimited(layout, source)


class TextSource(BaseSource):
    """`path` is None for standard input."""

    def __init__(self, path: Path | None, reading: Reading, part: Part | None = None) -> None:
        self._path, self._part = path, part or {}
        if "encoding" in self._part:
            reading = reading.model_copy(update={"encoding": self._part["encoding"]})
        super().__init__(self._part.get("origin", str(path or "standard input")), reading)
        self.live = is_pipe(path)
        self._is_resumable = path is not None and not self.live

    def generate(self, position: Position | None) -> Blocks:
        with open_bytes(self._path) as file:
            yield from self.read_file(file, position)

    def read_file(
        self, file: IO[bytes], position: Position | None, at_end: Callable[[], bool] = lambda: True
    ) -> Blocks:
        if position and not (self._is_resumable and self.holds(file, position.mark)):
            if self._is_resumable:
                self.note_replaced()
            position = None
        parser, body = self.read_head(chunks(pieces(file, self, 0, at_end), self))
        if parser is None:
            return
        if not hasattr(self, "columns"):
            self.columns = parser.columns
            self.note(*parser.notes)
            yield None
        if place := position.mark if position else self._part:
            data = pieces(file, self, place["offset"], at_end)
            body = chunks(
                self._until_stop(data, place["offset"]), self, place["offset"], place["line"]
            )
        inode = os.fstat(file.fileno()).st_ino
        yield from skip_rows(self._parse(parser, body, inode), position.rows if position else 0)

    def read_head(self, stream: Iterator[Chunk]) -> tuple[Parser | None, Iterator[Chunk]]:
        """The parser that the first lines call for, and the chunks from the first row on."""
        head: list[Chunk] = []
        lines: list[str] = []
        parser = None
        for chunk in stream:
            if not head and b"\0" in chunk.data[:100] and not self.live:
                raise DataError(
                    f"{self.origin} is not a table in UTF-8: if it is text, {ENCODING_HINT}"
                )
            head.append(chunk)
            lines += [""] * (chunk.line - len(lines))
            lines += decode(chunk, None if self.live else self).split("\n")[:-1]
            is_full = chunk.end - head[0].offset > _HEAD_BYTES_MAX or len(head) > SAMPLE_ROWS
            if (parser := find_parser(lines, self)) or is_full:
                break
        if parser is None:
            self.refuse_head(lines)
            return None, stream
        body = [chunk.after(max(0, parser.first_line - chunk.line)) for chunk in head]
        return parser, chain((chunk for chunk in body if chunk.data), stream)

    def refuse_head(self, lines: list[str]) -> None:
        if not self.closed.is_set():
            filled = [line for line in lines if line.strip()]
            reason = f"no rows of numbers; it has {quote(filled[:2][-1])}" if filled else "no rows"
            raise DataError(f"{self.origin} has {reason}")

    def holds(self, file: IO[bytes], mark: Any) -> bool:
        """Whether the file still has the bytes that `mark` was made from."""
        if not isinstance(mark, dict) or "chunk" not in mark:
            return False
        data = b""
        for piece in pieces(file, self, mark["offset"]):
            data += piece
            if len(data) >= mark["chunk"][0]:
                break
        file.seek(0)
        return bool(fingerprint(data[: mark["chunk"][0]]) == mark["chunk"])

    def _until_stop(self, data: Iterator[bytes], offset: int) -> Iterator[bytes]:
        stop = self._part.get("stop")
        for piece in data:
            yield piece if stop is None else piece[: stop - offset]
            offset += len(piece)
            if stop is not None and offset >= stop:
                return

    def _parse(self, parser: Parser, body: Iterable[Chunk], inode: int) -> Iterator[Block]:
        order = (
            None if parser.columns == self.columns else match_columns(parser.columns, self.columns)
        )
        for chunk in body:
            if self.reading.follow and self._is_resumable and chunk.data[-1:] not in b"\r\n":
                self.reject(
                    f"line {chunk.line + count_lines(chunk.data) + 1}", "it was never finished"
                )
                continue
            block = parser.parse(decode(chunk, self), chunk.line)
            if order is not None:
                block = replace(block, rows=block.rows[:, order])
            mark = {"offset": chunk.offset, "line": chunk.line, "inode": inode}
            start = Position(mark | {"chunk": fingerprint(chunk.data)}, 0)
            yield replace(block, start=start) if self._is_resumable else block


class GrowingFile(TextSource):
    """A file that is still written, and may be renamed away or emptied to make room."""

    def __init__(self, path: Path, reading: Reading) -> None:
        super().__init__(path, reading)
        if not is_plain(path, "utf-8"):
            raise DataError(f"{path} is compressed, so --follow cannot wait for more of it")
        self.live = True
        self._file = path

    def generate(self, position: Position | None) -> Blocks:
        if position and (old := self._find_rotated(position.mark)):
            with open_bytes(old) as file:
                yield from self.read_file(file, position)
            position = None
        while not self.closed.is_set():
            if not self._file.exists():
                self.warn("absent", "waiting for the file to appear")
                self.closed.wait(POLL_S)
                continue
            with open_bytes(self._file) as file:
                yield from self.read_file(file, position, _Watch(self._file, file, self).is_over)
            position = None

    def refuse_head(self, lines: list[str]) -> None:
        """A file that is rotated before its first row is no fault, but one that never has rows is."""
        if len(lines) > SAMPLE_ROWS or sum(map(len, lines)) > CHUNK_BYTES:
            super().refuse_head(lines)

    def read_head(self, stream: Iterator[Chunk]) -> tuple[Parser | None, Iterator[Chunk]]:
        return super().read_head(stream)

    def _find_rotated(self, mark: Any) -> Path | None:
        """Where the file of a checkpoint went, if it was renamed or copied away since."""
        beside = sorted(self._file.parent.iterdir(), key=lambda path: path != self._file)
        for path in beside:
            if path.name.startswith(self._file.stem) and path.is_file():
                with suppress(OSError, DataError), open_bytes(path) as file:
                    if self.holds(file, mark):
                        return None if path == self._file else path
        return None


class _Watch:
    """Decides, each time the end of an open file is reached, whether more can come."""

    def __init__(self, path: Path, file: IO[bytes], source: BaseSource) -> None:
        self._path, self._file, self._source = path, file, source
        self._moved_at: float | None = None

    def is_over(self) -> bool:
        place = self._file.tell()
        tail = self._tail(place)
        self._source.closed.wait(_FOLLOW_POLL_S)
        if self._tail(place) != tail or len(tail) < min(place, 256):
            return True
        opened = os.fstat(self._file.fileno())
        if opened.st_size > place:
            self._moved_at = None
        elif self._moved_at is None:
            with suppress(FileNotFoundError):
                if not os.path.samestat(opened, self._path.stat()):
                    self._moved_at = time.monotonic()
        return self._moved_at is not None and time.monotonic() > self._moved_at + _ROTATION_GRACE_S

    def _tail(self, place: int) -> bytes:
        self._file.seek(max(0, place - 256))
        tail = self._file.read(min(place, 256))
        self._file.seek(place)
        return tail
