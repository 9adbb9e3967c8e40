"""Delimited text whose header may change on the way, as when a logger is given another sensor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from grassroots.streams.base import BaseSource
from grassroots.streams.limits import sample_rows
from grassroots.streams.source import Block
from grassroots.streams.tables.cells import is_number
from grassroots.streams.tables.delimited import Delimited
from grassroots.streams.tables.layout import Layout, is_new_header, lone_records, trimmed


class Sections:
    """The parser of one table after another. A finished file has only one: it can be mended."""

    def __init__(self, layout: Layout, source: BaseSource) -> None:
        self._source, self._layout = source, layout
        self._table = Delimited(layout, source)
        self.columns, self.notes = self._table.columns, self._table.notes
        self.texts = self._table.texts
        self._header: list[str] | None = None
        """A new header that waits for its first row."""
        self.header_line: int | None = None
        """How many lines of this file come before its latest header, if that is not its first."""

    def go_on_with(self, layout: Layout) -> None:
        """Another file follows, with the same header, another, or none."""
        self.header_line = None
        is_alike = layout.separator == self._layout.separator
        if is_alike and layout.header is None:
            return
        self._header = None
        if not is_alike or layout.header != self._layout.header:
            self._begin(layout)

    def parse(self, text: str, line: int) -> Iterator[Block]:
        """The rows of `text`, which ends with a newline and has `line` lines before it."""
        if self._header is None and (block := self._table.parse_at_once(text)):
            yield block
            return
        lines, start = text.split("\n"), 0
        for number, cells in lone_records(
            lines if self._source.live else (), self._layout.separator
        ):
            known = self._header or self._layout.header
            is_repeat = self._header is None and trimmed(cells) in self._layout.preamble
            if known and not is_repeat and is_new_header(cells, known, self._layout.separator):
                yield from self._section(lines[start:number], line + start)
                self._header, self.header_line, start = trimmed(cells), line + number, number + 1
        yield from self._section(lines[start:], line + start)

    def _section(self, lines: Sequence[str], line: int) -> Iterator[Block]:
        if (header := self._header) is not None:
            records = (record.cells for record in lone_records(lines, self._layout.separator))
            rows = [cells for cells in records if any(map(is_number, cells))]
            if not rows:
                return
            self._header = None
            self._begin(_under(header, rows, self._layout))
        yield self._table.parse_by_cell("\n".join(lines), line)

    def _begin(self, layout: Layout) -> None:
        self._layout, self._table = layout, Delimited(layout, self._source, self._table)


def _under(header: list[str], rows: Sequence[list[str]], before: Layout) -> Layout:
    """The layout of the rows under a new header."""
    lacks_first = before.header and before.preamble and before.header[1:] == before.preamble[0]
    names = ["", *header] if lacks_first else header
    width = len(names)
    return replace(
        before,
        width=width,
        padding=max(0, len(rows[0]) - width),
        header=names,
        preamble=[header, *before.preamble[1:]],
        sample=[
            row[:width]
            for row in rows[: sample_rows(width)]
            if len(trimmed(row)) <= width <= len(row)
        ],
    )
