"""Which format some lines of text are in: delimited, JSON Lines or InfluxDB's line protocol."""

import math
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO, Any

from grassroots.core.columns import quote
from grassroots.core.errors import DataError, NoRowsError
from grassroots.streams import limits
from grassroots.streams.formats.chunks import Chunk, chunks
from grassroots.streams.formats.delimited import Delimited
from grassroots.streams.formats.headers import recall, remember
from grassroots.streams.formats.layout import Layout, find_layout
from grassroots.streams.formats.records import POINT, Points, Records, json_rows
from grassroots.streams.formats.splitting import split_cells
from grassroots.streams.tables.cells import BadRow, Batches
from grassroots.streams.tables.notation import Kind
from grassroots.streams.tables.reader import Reader
from grassroots.streams.tables.schema import ENCODING_HINT

Chunks = Iterator[Chunk | None]

_DOCUMENT = re.compile(r"[\[{]$|\[[\[{]")
_DOUBTFUL_LINES_MAX = 6
"""The first row of a feed may be a bad one, or a title, which the next few will outvote."""


class Lines:
    """Decodes one text after another, as a followed file's successors are."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._source = reader, reader.source
        self._format: Delimited | Records | None = None
        self._layout: Layout | None = None
        """The one that the latest text began with."""
        self._was_named = False

    @property
    def layout(self) -> Layout | None:
        """The one in force."""
        return self._format.layout if isinstance(self._format, Delimited) else None

    def inherit(self, key: str, before: float = math.inf, *, was_named: bool = False) -> None:
        """Before `begin`: rows without a header of their own go on under one that was kept."""
        if self._source.reading.header != 0:
            layout, self._was_named = recall(self._source, key, before), was_named
            self._format = layout and Delimited(layout, self._reader)

    def begin(self, stream: Chunks) -> Batches:
        """The cells of a text, from its start."""
        source, head, lines = self._source, list[Chunk](), list[str]()
        until, size = math.inf, 0
        for chunk in stream:
            if chunk:
                head.append(chunk)
                lines += [""] * (chunk.line - len(lines)) + chunk.lines
                size += len(chunk.text)
                until = min(until, time.monotonic() + limits.FEED_WAIT_S)
            if is_late := source.waiting.has_come(self, until):
                until = math.inf
            is_early = source.live and len(lines) < _DOUBTFUL_LINES_MAX
            if (chunk or is_late) and self._recognise(lines, is_early=is_early, is_late=is_late):
                break
            if len(head) > limits.SAMPLE_ROWS or size > limits.HEAD_BYTES_MAX:
                raise self._no_rows(lines)
            yield None
        else:
            if source.closed.is_set() or not self._recognise(lines, is_early=False, is_late=True):
                if source.closed.is_set() or source.reading.follow:
                    return
                raise self._no_rows(lines)
        yield from self.go_on(chain(head, stream))

    def go_on(self, stream: Chunks) -> Batches:
        for chunk in stream:
            yield from self._format.cells(chunk) if chunk and self._format else [None]

    def resume(self, file: IO[bytes], mark: Any) -> Chunks:
        """After `begin`: the chunks from a mark on, under the header that was in force there."""
        if self.layout and self._layout:
            self._format = Delimited(self._layout, self._reader)
            self._format.header = {k: mark[k] for k in ("names", "header", "below") if k in mark}
            after = chunks(file, self._source, *mark["header"]) if "header" in mark else ()
            lines = chain.from_iterable(chunk.lines for chunk in after if chunk)
            header = next(islice(lines, mark.get("below", 0), None), "")
            for _, cells in split_cells([header], self._layout.separator):
                self._format.rename(cells)
        yield from chunks(file, self._source, mark["offset"], mark["line"])

    def _recognise(self, lines: Sequence[str], *, is_early: bool, is_late: bool) -> bool:
        """`is_early` while more lines may outvote these, and `is_late` once they are overdue."""
        source, before = self._source, self._format
        filled = [text for line in lines[:100] if (text := line.strip()) and text[0] != "#"]
        if filled and not source.live and _DOCUMENT.match(filled[0]):
            raise DataError(f"{source.origin} is one JSON document: save it with a row a line")
        for kind, fits in ((Records, _is_json), (Points, POINT.match)):
            if filled and 2 * sum(map(bool, map(fits, filled))) >= len(filled):
                self._format = before if type(before) is kind else kind(source)
                return True
        try:
            layout = find_layout(lines, source)
        except DataError:
            if is_early:
                return False
            raise
        if layout and not layout.names and isinstance(before, Delimited):
            is_alike = layout.separator == before.layout.separator
            layout = before.layout._replace(first_line=layout.first_line) if is_alike else layout
        elif layout and not layout.names and self._was_named:
            raise DataError(
                f"{source.origin} goes on under the header of an earlier file, which this agent "
                "has not kept: put that line at its top, or give --header 0"
            )
        elif layout and is_early and not (is_late or layout.names):
            first = next(split_cells(lines[layout.first_line :], layout.separator)).cells[0]
            layout = None if self._reader.table.notation.kind(first) is Kind.WORD else layout
        if layout:
            source.note(*layout.notes if before is None else ())
            self._layout, self._format = layout, Delimited(layout, self._reader)
            if source.reading.follow and layout.names:
                key = self._format.header["names"] = f"{zlib.crc32(ascii(layout.names).encode()):x}"
                remember(source, key, layout)
        return layout is not None

    def _no_rows(self, lines: Sequence[str]) -> DataError:
        filled = [line for line in lines if line.strip()]
        reason = f"no rows of numbers; it has {quote(filled[:2][-1])}" if filled else "no rows"
        reason += f": if it is text, {ENCODING_HINT}" if "\0" in "".join(filled[:2]) else ""
        # More lines than a header may be rows that were not understood.
        kind = DataError if len(filled) > 1 else NoRowsError
        return kind(f"{self._source.origin} has {reason}")


def _is_json(line: str) -> bool:
    with suppress(BadRow):
        return line.startswith('{"') or (line[0] in "{[" and bool(json_rows(line)))
    return False
