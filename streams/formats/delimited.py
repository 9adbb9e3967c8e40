"""Lines of delimited text to cells, under a header that may change on the way."""

import re
from collections.abc import Iterator, Sequence
from string import digits
from typing import Any

from grassroots.core.columns import quote
from grassroots.streams.formats.chunks import Chunk
from grassroots.streams.formats.layout import Layout
from grassroots.streams.formats.loading import SUMMARY, Loader
from grassroots.streams.formats.splitting import (
    BLANK,
    Record,
    is_comment,
    records,
    split_cells,
    trimmed,
)
from grassroots.streams.limits import sample_rows
from grassroots.streams.tables.cells import Cells
from grassroots.streams.tables.notation import NUMERIC, Kind, is_fault
from grassroots.streams.tables.reader import Reader

_LATEST_LINES, _LATEST_LINES_MIN = 100, 10
"""How many lines show what a whole last cell looks like."""
_RAGGED_DIGITS = 3
"""Floats that are written in full are this much shorter now and then."""


class Delimited:
    def __init__(self, layout: Layout, reader: Reader) -> None:
        self.layout, self._source, self._table = layout, reader.source, reader.table
        self._loader: Loader | None = None
        self._latest: list[str] = []
        self._has_named_rows = False
        """Whether a row that begins with `mean` is only the readings of a sensor of that name."""
        self.header: dict[str, Any] = {}
        """For the marks: what the first header is kept under, and where any later one is."""

    def cells(self, chunk: Chunk) -> Iterator[Cells]:
        mark = chunk.mark and chunk.mark | self.header
        for piece in self._pieces(chunk):
            loaded = None if piece.is_unfinished else self._load(piece)
            for cells in [loaded] if loaded else self._closely(piece):
                yield cells._replace(mark=mark) if mark else cells
            self._latest = [*self._latest, *piece.lines[-_LATEST_LINES:]][-_LATEST_LINES:]

    def _pieces(self, chunk: Chunk) -> Iterator[Chunk]:
        """Without what is above the table. The first are small, until they have made a schema."""
        lines, start = chunk.lines, max(0, self.layout.first_line - chunk.line)
        while start < len(lines):
            stop = len(lines) if self._table.schema else start + sample_rows(self.layout.width)
            if stop < len(lines) and "".join(lines[start:stop]).count('"') % 2:
                stop = len(lines)
            yield chunk._replace(lines=lines[start:stop], line=chunk.line + start)
            start = stop

    def _load(self, chunk: Chunk) -> Cells | None:
        schema, layout = self._table.schema, self.layout
        if not schema or (schema.header, len(schema.names)) != (layout.names, layout.width):
            return None
        if self._loader is None or self._loader.schema is not schema:
            self._loader = Loader(layout, schema)
        return self._loader.load(chunk, self._table.notation.decimal)

    def _closely(self, chunk: Chunk) -> Iterator[Cells]:
        found = list(records(chunk.lines, self.layout.separator, self._source, chunk.line))
        if not self._latest:
            self._has_named_rows = any(_is_summary(r.cells) for r in found[:-3])
        rows: list[Record] = []
        for line, cells in found:
            is_wordy = self._is_wordy(cells)
            if is_wordy and self._is_new_header(cells):
                yield self._tabulate(rows)
                rows = []
                self.rename(cells)
                if chunk.mark:
                    where = [chunk.mark["offset"], chunk.mark["line"]]
                    self.header |= {"header": where, "below": line - chunk.mark["line"]}
            elif is_comment(cells) or trimmed(cells) in self.layout.preamble:
                continue
            elif chunk.is_unfinished and self._is_cut(cells):
                self._source.remark("cut", f"passed over line {line + 1}, which was cut short")
            elif self._is_remark(cells):
                self._source.remark("text", f"passed over text, as on line {line + 1}")
            elif problem := self._problem(cells, is_wordy):
                self._source.reject(f"line {line + 1}", problem)
            else:
                rows.append(Record(line, cells))
        yield self._tabulate(rows)

    def _tabulate(self, rows: Sequence[Record]) -> Cells:
        names, width = self.layout.names, self.layout.width
        even = (c if len(c) == width else [*c, *[""] * width][:width] for _, c in rows)
        return Cells(names, list(zip(*even, strict=True)), [line + 1 for line, _ in rows])

    def _is_wordy(self, cells: Sequence[str]) -> bool:
        """Whether a line has several names, and no number or time."""
        kinds = map(self._table.notation.kind, cells)
        if any(kind in (*NUMERIC, Kind.TIME) for kind in kinds):
            return False
        names = [cell for cell in cells if cell.casefold() not in self._table.notation.gaps]
        return len({*names}) == len(names) > 1 and not any(map(is_fault, names))

    def _is_new_header(self, cells: Sequence[str]) -> bool:
        """A logger's remark may name a sensor too, so one shared name is seldom enough."""
        old = {name.casefold() for name in self.layout.names or () if name}
        new = {name.casefold() for name in cells if name}
        is_first_again = trimmed(cells) in self.layout.preamble and "header" not in self.header
        if is_comment(cells) or is_first_again:
            return False
        if self.layout.separator == BLANK:
            return len(new & old) >= max(2, len(new) / 2)
        return len(new & old) >= (1 if len(new) >= len(old) else 2)

    def rename(self, cells: Sequence[str]) -> None:
        old = self.layout
        lacks_first = old.names and trimmed(old.names[1:]) in old.preamble
        names = ("", *cells) if lacks_first else tuple(cells)
        width = len(names)
        self.layout = old._replace(names=names, width=width, least=len(trimmed(names)), most=width)
        self._loader, self._latest = None, []

    def _is_cut(self, cells: Sequence[str]) -> bool:
        """Many files lack the last newline. A cut one ends in a number shorter than the rest."""
        if len(cells) < self.layout.least:
            return True
        latest = (r for line in self._latest for r in split_cells([line], self.layout.separator))
        above = [row[len(cells) - 1].lstrip("-") for _, row in latest if len(row) >= len(cells)]
        above, last = [cell for cell in above if cell[:1].isdecimal()], cells[-1].lstrip("-")
        if len(above) < _LATEST_LINES_MIN or not last[:1].isdecimal():
            return False
        fractions = {len(cell.lstrip(digits)) for cell in above}
        if len(fractions) == 1 and len(last.lstrip(digits)) < min(fractions):
            return True
        return len(last) + _RAGGED_DIGITS * (len(fractions) > _RAGGED_DIGITS) < min(map(len, above))

    def _is_remark(self, cells: Sequence[str]) -> bool:
        """A footer, a logger's message, or metadata again with other values."""
        if len(cells := trimmed(cells)) >= self.layout.least or cells[0][:1].isdecimal():
            return False
        is_known = any(cells[0] == above[0] != "" for above in self.layout.preamble)
        kinds = {*map(self._table.notation.kind, cells)}
        is_text = kinds.isdisjoint((*NUMERIC, Kind.TIME)) and re.search(r"[^\W\d]{3}", cells[0])
        return is_known or bool(is_text)

    def _problem(self, cells: Sequence[str], is_wordy: bool) -> str | None:
        layout = self.layout
        if len(cells) < layout.least or any(cells[layout.most :]):
            count = len(cells) if len(cells) < layout.least else len(trimmed(cells))
            problem = f"has {count} cell{'s' * (count != 1)}, and the table has {layout.least}"
        elif not self._has_named_rows and _is_summary(cells):
            problem = "is a summary of the rows above: remove the line"
        elif is_wordy and not (self._table.schema and self._table.schema.keys):
            problem = "has no number, and is not the header"
        else:
            return None
        return f"{quote(layout.separator.join(cells))} {problem}"


def _is_summary(cells: Sequence[str]) -> bool:
    return bool(SUMMARY.match(f"{next(filter(None, cells))},"))
