"""Lines of delimited text to rows.

NumPy's C parser reads a whole chunk at once. Whatever it cannot read, or might read wrongly, goes
cell by cell through `Notation`, which is the definition of a valid row and names what is wrong.
"""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.streams.base import BaseSource
from grassroots.streams.source import Block
from grassroots.streams.tables.cells import BadRow, BadTag, Notation, quote
from grassroots.streams.tables.columns import Selection, select, turned_numeric
from grassroots.streams.tables.layout import BLANK, Layout, Record, is_comment, split_cells, trimmed
from grassroots.streams.tables.tags import Tags

_SWAP_MARKS = str.maketrans(",.", ".,")
_SUMMARY = re.compile(
    r'"?(?:(?:grand |sub)?totals?|sum|mean|average):?"?\s*(?:[,;|\t]|\s[-\d])', re.I
)
_NOT_A_ROW = re.compile(rf'\s*(?:"?#|{_SUMMARY.pattern})', re.I)
_GAP_SPELLINGS_MAX = 4


class Delimited:
    """The parser of one table."""

    def __init__(
        self, layout: Layout, source: BaseSource, before: "Delimited | None" = None
    ) -> None:
        """`before` is the table that this one follows in a feed."""
        self._layout, self._source = layout, source
        self._notation = Notation(source.reading)
        sample = list(zip(*layout.sample, strict=True)) or [()] * layout.width
        known = before._selection.roles if before else None
        self._selection: Selection = select(
            layout.header, sample, source.reading, self._notation, source.origin, known
        )
        self.columns, self.texts = self._selection.columns, self._selection.texts
        self.notes = layout.notes + self._selection.notes
        self._gaps: set[str] = set()
        """The spellings of a gap that have been met."""
        self._learn_gaps(chain(*(sample[i] for i in self._selection.numeric)))
        self._tags = Tags(source.reading, self._selection.tags)
        self._dtype = self._record_type(layout.width, layout.padding)
        self._order = np.argsort(np.argsort(self._selection.numeric))
        self._is_ordered = list(self._selection.numeric) == sorted(self._selection.numeric)
        self._names_rows = any(_SUMMARY.match(f"{row[0]},") for row in layout.sample[:-3])

    def _record_type(self, width: int, padding: int) -> np.dtype[Any]:
        """A field for every cell, because NumPy counts a row's cells only if it reads them all."""
        numeric = set(self._selection.numeric)
        texts = {*self._selection.times, *self._selection.watched, *self._tags.places.values()}
        kinds = ["f8" if i in numeric else "O" if i in texts else "U1" for i in range(width)]
        fields: list[Any] = []
        for kind, run in groupby(range(width), kinds.__getitem__):
            indices = list(run)
            if kind == "O":
                fields += [(f"O{index}", kind) for index in indices]
            else:
                fields.append((f"{kind}{indices[0]}", kind, (len(indices),)))
        return np.dtype([*fields, ("padding", "U4", (padding,))] if padding else fields)

    def parse_at_once(self, text: str) -> Block | None:
        """The rows of `text`, which ends with a newline, or None if it needs a closer look."""
        selection = self._selection
        is_swapped = self._notation.decimal == ","
        if (is_swapped and self._layout.separator == ",") or {*selection.times} & {
            *selection.numeric
        }:
            return None
        table = self._load(text.translate(_SWAP_MARKS) if is_swapped else text)
        if table is None or (self._layout.padding and not self._is_empty(table["padding"])):
            return None
        runs = [table[name] for name in self._dtype.names or () if name.startswith("f8")]
        rows = np.ascontiguousarray(runs[0]) if len(runs) == 1 else np.concatenate(runs, axis=1)
        if not self._notation.screen(rows):
            return None
        if any(turned_numeric("", set(table[f"O{index}"])) for index in selection.watched):
            return None
        times = [[cell.strip() for cell in table[f"O{i}"].tolist()] for i in selection.times]
        if is_swapped:
            times = [_swapped_back(column) for column in times]
        if self._gaps and any("nan" in column for column in times):
            return None
        try:
            tags = self._read_tags(table, is_swapped)
        except BadRow:
            return None
        rows = rows if self._is_ordered else rows[:, self._order]
        return Block(rows, join_times(times), columns=self.columns, **tags)

    def _read_tags(self, table: Array, is_swapped: bool) -> dict[str, Any]:
        """Raises `BadRow` if a cell needs a closer look."""
        columns = {}
        for field, index in self._tags.places.items():
            cells = table[f"O{index}"].tolist()
            columns[index] = _swapped_back(cells) if is_swapped else cells
            for cell in set(cells):
                # A sensor's gap was respelled in every column, though as a tag it may say more.
                is_respelled = self._gaps and "nan" in cell.split(self._layout.separator)
                if '"' in cell or (
                    is_respelled and not self._tags.are_alike(field, [cell, "nan", *self._gaps])
                ):
                    raise BadRow(cell)
        return self._tags.read(columns.__getitem__)

    def _is_empty(self, cells: Array) -> bool:
        return bool((cells == ("nan" if "" in self._gaps else "")).all())

    def _load(self, text: str) -> Array | None:
        """A record for each line that is not empty, or None if any line needs a closer look."""
        separator = self._layout.separator
        if text.isspace() or ("" in self._gaps and _has_empty_row(text, separator)):
            return None
        lines = (_spell_gaps(text, self._gaps, separator) if self._gaps else text).split("\n")
        if 0 not in self._selection.numeric and any(map(_NOT_A_ROW.match, lines)):
            return None
        try:
            delimiter = None if separator == BLANK else separator
            table = np.loadtxt(
                lines, self._dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=1
            )
        except ValueError:
            return None
        return table if len(table) == len(lines) - lines.count("") else None

    def parse_by_cell(self, text: str, line: int) -> Block:
        """The rows of `text`, which has `line` lines before it."""
        records = list(self._records(text.split("\n"), line))
        numeric = self._selection.numeric
        self._notation.settle(r.cells[i] for r in records for i in numeric if i < len(r.cells))
        self._learn_gaps(r.cells[i] for r in records for i in numeric if i < len(r.cells))
        rows, kept, numbers = [], [], []
        for number, cells in records:
            try:
                rows.append(self._row(cells))
                kept.append(cells)
                numbers.append(number)
            except BadRow as error:
                self._source.reject(f"line {line + number + 1}", error)
        times = [[cells[index] for cells in kept] for index in self._selection.times]
        try:
            tags = self._tags.read(lambda index: [cells[index] for cells in kept])
        except BadTag as error:
            raise self._source.refusal(f"line {line + numbers[error.row] + 1}", error) from None
        matrix = np.array(rows, np.float64).reshape(-1, len(numeric))
        return Block(matrix, join_times(times), columns=self.columns, **tags)

    def _records(self, lines: Sequence[str], line: int) -> Iterator[Record]:
        # In a feed each line stands alone, so that one stray quote costs one line.
        pieces = [[text] for text in lines] if self._source.live else [lines]
        for start, piece in enumerate(pieces):
            following = start
            try:
                for number, cells in split_cells(piece, self._layout.separator):
                    following = start + number + 1
                    if not is_comment(cells) and trimmed(cells) not in self._layout.preamble:
                        yield Record(start + number, cells)
            except csv.Error as error:
                problem = f"a quote is not closed, or a cell is too long ({error})"
                self._source.reject(f"line {line + following + 1}", problem)

    def _row(self, cells: list[str]) -> list[float]:
        width, names = self._layout.width, self._selection.names
        if len(cells) < width or any(cells[width:]):
            found = len(cells) if len(cells) < width else len(trimmed(cells))
            text = quote(self._layout.separator.join(cells))
            raise BadRow(f"{text} has {found} cell{'s' * (found != 1)}, and the table has {width}")
        if not self._names_rows and _SUMMARY.match(f"{cells[0]},"):
            raise BadRow(f"{quote(cells[0])} begins a summary of the rows above: remove the line")
        row = [self._notation.number(cells[i], names[i]) for i in self._selection.numeric]
        for index in self._selection.watched:
            if problem := turned_numeric(names[index], [cells[index]]):
                if not self._source.live:
                    raise BadRow(problem)
                self._source.warn("text", problem)
        return row

    def _learn_gaps(self, cells: Iterable[str]) -> None:
        """Let later chunks with such gaps be read at once."""
        if self._layout.separator != BLANK and self._layout.separator.isascii():
            gaps = {gap for gap in self._notation.gaps(cells) if gap.lower() != "nan"}
            self._gaps.update(sorted(gaps - self._gaps)[: _GAP_SPELLINGS_MAX - len(self._gaps)])


def _swapped_back(cells: list[str]) -> list[str]:
    return "\n".join(cells).translate(_SWAP_MARKS).split("\n")


def _spell_gaps(text: str, gaps: Iterable[str], separator: str) -> str:
    """Write each of these cells as `nan`, the only spelling of a gap that NumPy reads."""
    raw = f"\n{text}".encode()
    data, newline = np.frombuffer(raw, np.uint8), ord("\n")
    edges = np.flatnonzero((data == ord(separator)) | (data == newline))
    sizes = np.diff(edges) - 1
    spans: list[tuple[int, int]] = []
    for gap in map(str.encode, gaps):
        starts = edges[:-1][sizes == len(gap)] + 1
        for index, byte in enumerate(gap):
            starts = starts[data[starts + index] == byte]
        # An empty line is not an empty cell.
        starts = starts[(data[starts - 1] != newline) | (data[starts] != newline)]
        spans += zip(starts.tolist(), (starts + len(gap)).tolist(), strict=True)
    kept = pairwise([(0, 1), *sorted(spans), (len(raw), 0)])
    return b"nan".join([raw[before[1] : after[0]] for before, after in kept]).decode()


def _has_empty_row(text: str, separator: str) -> bool:
    return bool(re.search(rf"\n[ {re.escape(separator)}]+\n", f"\n{text}"))


def join_times(columns: Sequence[Sequence[str]]) -> Array | None:
    """One text for each row from the columns that hold its time, such as a date and a clock."""
    if not columns:
        return None
    times = columns[0] if len(columns) == 1 else list(map(" ".join, zip(*columns, strict=True)))
    # A fixed-width array is as wide as its longest cell, and no time is longer than this.
    return np.array(
        times if max(map(len, times), default=0) <= 80 else [t[:80] for t in times], str
    )
