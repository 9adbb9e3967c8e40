"""Delimited text and JSON Lines, from a file, a part of one, or a pipe."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

from grassroots.core.errors import DataError, NoRowsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.base import BaseSource, Blocks, Part, skip_rows
from grassroots.streams.chunks import (
    ENCODING_HINT,
    Chunk,
    chunks,
    decode,
    fingerprint,
    is_pipe,
    open_bytes,
    pieces,
)
from grassroots.streams.limits import HEAD_BYTES_MAX, SAMPLE_ROWS
from grassroots.streams.source import Block, Position
from grassroots.streams.tables.cells import quote
from grassroots.streams.tables.layout import find_layout
from grassroots.streams.tables.patience import Patience
from grassroots.streams.tables.records import Records, has_number, json_rows
from grassroots.streams.tables.sections import Sections

Parser = Sections | Records

# Marks are lodged with neighbours, and the checksum of one short line would give that line away.
_CONTEXT_BYTES = 4096


class TextSource(BaseSource):
    """`path` is None for standard input."""

    def __init__(self, path: Path | None, reading: Reading, part: Part | None = None) -> None:
        self._path, self._part = path, part or {}
        if "encoding" in self._part:
            reading = reading.model_copy(update={"encoding": self._part["encoding"]})
        super().__init__(self._part.get("origin", str(path or "standard input")), reading)
        self.live = is_pipe(path)
        self._is_resumable = path is not None and not self.live
        self._parser: Parser | None = None
        self._recent, self._recent_end = b"", 0
        self._header: dict[str, list[int]] = {}
        """For the marks: the offset and the line of the latest header, if it is not the first."""

    def generate(self, position: Position | None) -> Blocks:
        with open_bytes(self._path) as file:
            if position and self._is_resumable and not self.holds(file, position.mark):
                self.note_replaced()
                position = None
            yield from self.read_file(file, position if self._is_resumable else None)

    def holds(self, file: IO[bytes], mark: Any) -> bool:
        """Whether the file still has the bytes that `mark` was made from."""
        if not isinstance(mark, dict) or "chunk" not in mark:
            return False
        size, before, data = mark["chunk"][0], mark.get("before", 0), b""
        for piece in pieces(file, self, mark["offset"] - before):
            data += piece
            if len(data) >= size:
                break
        self._recent, self._recent_end = data[:before], mark["offset"]
        return bool(fingerprint(data[:size]) == mark["chunk"])

    def read_file(self, file: IO[bytes], position: Position | None) -> Blocks:
        parser, body = self.read_head(file)
        if parser is None:
            return
        if not hasattr(self, "columns"):
            self.columns, self.texts = parser.columns, parser.texts
            self.note(*parser.notes)
            yield None
        self._header = {}
        if place := position.mark if position else self._part:
            if "header" in place:
                self._recall_header(file, parser, *place["header"])
            offset, line = place["offset"], place["line"]
            body = chunks(self._until_stop(pieces(file, self, offset), offset), self, offset, line)
            body = _filled(body)
        yield from skip_rows(self.parse(parser, body), position.rows if position else 0)

    def read_head(self, file: IO[bytes]) -> tuple[Parser | None, Iterator[Chunk]]:
        """The parser that the first lines call for, and the chunks from the first row on."""
        stream = chunks(pieces(file, self, 0 if self._is_resumable else None), self)
        head: list[Chunk] = []
        lines: list[str] = []
        patience = Patience(self)
        for chunk in chain(stream, [None]):
            if chunk and chunk.data:
                if not head and b"\0" in chunk.data[:10]:
                    raise DataError(f"{self.origin} is not UTF-8: if it is text, {ENCODING_HINT}")
                head.append(chunk)
                lines += [""] * (chunk.line - len(lines))
                lines += decode(chunk, self, is_trial=True).split("\n")[:-1]
            elif chunk and not patience.has_run_out:
                continue
            is_full = len(head) > SAMPLE_ROWS or sum(len(c.data) for c in head) > HEAD_BYTES_MAX
            if chunk is None or is_full:
                patience.end()
            if found := self._find_parser(lines, patience):
                self._parser, first_line = found
                body = (chunk.after(max(0, first_line - chunk.line)) for chunk in head)
                return self._parser, _filled(chain(body, stream))
            if is_full:
                raise self._no_rows(lines)
        if not self.closed.is_set() and not (self.reading.follow and self._is_resumable):
            raise self._no_rows(lines)
        return None, stream

    def _no_rows(self, lines: list[str]) -> DataError:
        filled = [line for line in lines if line.strip()]
        reason = f"no rows of numbers; it has {quote(filled[:2][-1])}" if filled else "no rows"
        # More lines than a header may be rows that were not understood.
        return (DataError if len(filled) > 1 else NoRowsError)(f"{self.origin} has {reason}")

    def _find_parser(self, lines: list[str], patience: Patience) -> tuple[Parser, int] | None:
        """A parser and the line of the first row, or None if these lines are too few.

        The file that follows a rotated one keeps its parser, if it is of the same kind.
        """
        filled = [line.strip() for line in lines[:SAMPLE_ROWS] if line.strip()]
        first = filled[0] if filled else ""
        if first in ("[", "{") or first.startswith(("[{", "[[")):
            raise DataError(f"{self.origin} is one JSON document: save it with a row on each line")
        bracketed = (line for line in filled if line[0] in "{[")
        rows = [row for _, row in json_rows(bracketed, 0, None) if has_number(row)]
        if rows and (first.startswith("{") or 2 * len(rows) >= len(filled)):
            if isinstance(self._parser, Records):
                return self._parser, 0
            return None if patience.wants_more(rows) else (Records(rows, self), 0)
        if any(line.startswith('{"') for line in filled[:2]):
            list(json_rows(lines, 0, None if self.live else self))
            return None
        layout = find_layout(lines, self)
        if layout is None or patience.wants_more(layout.sample):
            return None
        if isinstance(self._parser, Sections):
            self._parser.go_on_with(layout)
            return self._parser, layout.first_line
        return Sections(layout, self), layout.first_line

    def _until_stop(self, data: Iterator[bytes], offset: int) -> Iterator[bytes]:
        stop = self._part.get("stop")
        for piece in data:
            yield piece if stop is None else piece[: stop - offset]
            offset += len(piece)
            if stop is not None and offset >= stop:
                return

    def parse(self, parser: Parser, body: Iterable[Chunk]) -> Iterator[Block]:
        for chunk in body:
            start = self._mark(chunk) if self._is_resumable else None
            for block in parser.parse(decode(chunk, self), chunk.line):
                block = replace(block, start=start)
                start = block.position(len(block.rows))
                yield block
            line = parser.header_line if isinstance(parser, Sections) else None
            if line is not None and line >= chunk.line:
                self._header = {"header": [chunk.after(line - chunk.line).offset, line]}

    def _recall_header(self, file: IO[bytes], parser: Parser, offset: int, line: int) -> None:
        """Give the parser the header that is in force where the reading resumes."""
        chunk = next(_filled(chunks(pieces(file, self, offset), self, offset, line)), None)
        if chunk is not None:
            header = chunk._replace(data=chunk.data.splitlines(keepends=True)[0])
            list(parser.parse(decode(header, self), line))
            self._header = {"header": [offset, line]}

    def _mark(self, chunk: Chunk) -> Position:
        """Where a chunk starts, with a checksum of it and of the bytes before it."""
        before = self._recent if self._recent_end == chunk.offset else b""
        data = before + chunk.data
        self._recent, self._recent_end = data[-_CONTEXT_BYTES:], chunk.offset + len(chunk.data)
        place = {"offset": chunk.offset, "line": chunk.line, "before": len(before)}
        return Position(place | self._header | {"chunk": fingerprint(data)}, 0)


def _filled(stream: Iterable[Chunk]) -> Iterator[Chunk]:
    return (chunk for chunk in stream if chunk.data)
