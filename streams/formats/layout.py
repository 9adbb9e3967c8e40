"""Find the table in delimited text: its separator, its header, and the line where rows begin.

The rows are found first, as a run of lines of one width that hold numbers. Then the lines above
them are told apart by what they have over the numeric columns: a title, names, or units.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from grassroots.core.columns import quote
from grassroots.core.errors import DataError
from grassroots.streams.formats.splitting import (
    Record,
    find_separator,
    is_comment,
    records,
    trimmed,
)
from grassroots.streams.source import Source
from grassroots.streams.tables.notation import NUMERIC, Kind, Notation, is_fault, is_number
from grassroots.streams.tables.roles import is_remark_name, is_time_name, steps_between

_RUN_MIN, _RUN_MAX = 5, 30
"""How many lines in a row are believed to be the table's, and how many are looked at."""
_RUN_CELLS_MAX = 500
_HEADER_LINES_MAX = 200
"""How far above the rows their names are looked for."""
_UNIT = re.compile(
    r"[(\[].*[)\]]|\W+|°.*|[%µ].{0,3}|\w{1,4}/\w{1,3}\^?\d?|[kmMh]?(?:[msgAVWNJKlL]|Pa|bar|Hz|Wh|Nm)"
    r"|[CFh]|RH|TS|RN|(?i:cm|min|sec|rpm|psi|pp[mb]|dB|lu?x|ft|avg|smp|units?|deg ?[cft]?|celsius"
    r"|fahrenheit|kelvin|percent|.* per .*|degrees?.*|(?:kilo|milli|hecto)?(?:volt|amp|ampere|watt"
    r"|pascal|met[er]{2}|lit[er]{2}|second|gram|newton|hertz)s?(?:/.*)?)"
)


class Layout(NamedTuple):
    separator: str
    names: tuple[str, ...] | None
    width: int
    least: int
    """The fewest cells that a row may have, since the last columns may be unnamed and empty."""
    most: int
    """More than `width` if a row may end in a comment."""
    preamble: list[list[str]]
    """The lines above the rows, which joined files repeat."""
    first_line: int
    """How many lines come before the first row."""
    notes: list[str]


def find_layout(lines: Sequence[str], source: Source) -> Layout | None:
    """The layout of a table that begins with these lines, or None if they hold no row yet."""
    reading, notation = source.reading, Notation(source.reading)
    separator = reading.separator or find_separator(lines[reading.header or 0 :], notation)
    finder = _Finder(records(lines, separator, source), source)
    found, width = finder.records, finder.width
    is_table = finder.numeric or (finder.times and len(finder.body) >= _RUN_MIN)
    header, first = finder.find_header() if is_table else (None, len(found))
    if first == len(found):
        return None
    passed = {"above the table": found[: first if header is None else header]}
    passed["below the header"] = [] if header is None else found[header + 1 : first]
    notes = [f"passed over {where}: {_describe(some)}" for where, some in passed.items() if some]
    names = [] if header is None else finder.fit_header(found[header])
    least = min(width, max(len(trimmed(cells)) for cells in (names, *finder.body)))
    padded, most = tuple([*names, *[""] * width][:width]) if names else None, max(width, len(names))
    # A row could be the same as a header of numbers.
    above = (trimmed(record.cells) for record in found[:first])
    preamble = [c for c in above if len(c) < least or not all(map(is_number, filter(None, c)))]
    return Layout(separator, padded, width, least, most, preamble, found[first].line, notes)


def _describe(records: Sequence[Record]) -> str:
    more = f" to line {records[-1].line + 1}" if len(records) > 1 else ""
    return f"line {records[0].line + 1} ({quote(' '.join(trimmed(records[0].cells)))}){more}"


class _Finder:
    def __init__(self, found: Iterator[Record], source: Source) -> None:
        self.reading, self.origin = source.reading, source.origin
        self.kind = cache(Notation(source.reading).kind)
        self.records: list[Record] = []
        self.body: list[list[str]] = []
        for width, run in groupby(self._read(found), self._width_as_row):
            enough = max(_RUN_MIN + 1, min(_RUN_MAX, _RUN_CELLS_MAX // (width or 1)))
            rows = [record.cells for record in islice(run, enough if width else 0)]
            # Metadata may be a long run too, but each of their lines begins with a name of its own.
            labels = {cells[0] for cells in rows if self.kind(cells[0]) in (Kind.WORD, Kind.CODE)}
            is_table = len(rows) == enough and 2 * len(labels) <= enough
            if is_table or len(rows) * width > sum(map(len, self.body)):
                self.body = rows
            if is_table:
                break
        self._firsts = Counter(record.cells[0] for record in self.records)
        self.width = len(self.body[0]) if self.body else 0
        later = self.body[len(self.body) // 3 :]
        counts = [Counter(map(self.kind, column)) for column in zip(*later, strict=True)]
        self.times = [i for i, count in enumerate(counts) if 2 * count[Kind.TIME] > len(later)]
        self.numeric = {
            index: max(NUMERIC, key=count.__getitem__)
            for index, count in enumerate(counts)
            if sum(count[kind] for kind in NUMERIC) > count[Kind.CODE] + count[Kind.WORD] / 2
        }
        """The kind of each numeric column."""

    def _read(self, found: Iterator[Record]) -> Iterator[Record]:
        """Up to where the header comes again, or another that shares names with it."""
        above: list[set[str]] = []
        for record in found:
            counts = record.line >= (self.reading.header or 0) and not is_comment(record.cells)
            if counts and not self._width_as_row(record):
                names = {cell for cell in record.cells if self.kind(cell) is not Kind.GAP}
                has_rows = bool(self.records and self._width_as_row(self.records[-1]))
                if has_rows and any(len(names & old) > 1 for old in above[-_RUN_MAX:]):
                    return
                above.append(names)
            self.records.append(record)
            if counts:
                yield record

    def _width_as_row(self, record: Record) -> int:
        kinds = map(self.kind, record.cells)
        return len(record.cells) * any(kind in (*NUMERIC, Kind.TIME) for kind in kinds)

    def _is_row(self, cells: Sequence[str]) -> bool:
        """Even one whose sensors all failed, whose time is damaged, or that is too short."""
        if is_comment(cells):
            return False
        kinds = [*map(self.kind, cells), *[Kind.GAP] * self.width]
        numbers = [i for i, kind in self.numeric.items() if kinds[i] in (kind, Kind.NUMBER)]
        texts = {i for i in self.numeric if kinds[i] is not Kind.GAP}.difference(numbers)
        if named := [cells[i] for i in self.times if kinds[i] in (Kind.WORD, Kind.CODE)]:
            return bool(numbers) and not texts and named[0][0].isdecimal()
        if len(cells) != self.width:
            return bool(numbers) and not {Kind.WORD, Kind.CODE} & {*kinds}
        said = {cells[index] for index in texts}
        if any(kinds[i] is Kind.TIME for i in self.times) or (len(said) == 1 and is_fault(*said)):
            return True
        is_labelled = 0 in texts and self._firsts[cells[0]] == 1
        return len(numbers) >= max(1, len(texts)) and not is_labelled

    def find_header(self) -> tuple[int | None, int]:
        """The indices among the records of the header, if there is one, and of the first row."""
        rows = [record.cells for record in self.records]
        start = next(index for index, cells in enumerate(rows) if cells is self.body[0])
        sure = next((i for i in range(start, len(rows)) if self._is_row(rows[i])), len(rows))
        header = None
        if self.reading.header:
            lines = [record.line + 1 for record in self.records]
            if self.reading.header not in lines:
                raise DataError(f"{self.origin}: line {self.reading.header} (--header) is empty")
            header = lines.index(self.reading.header)
        elif self.reading.header is None:
            above = range(sure)[-_HEADER_LINES_MAX:]
            ranks = {index: rank for index in above if (rank := self._rank(index, above[0]))}
            header = max(ranks, key=ranks.__getitem__, default=None)
            if header is None and sure < len(rows) and self._is_numbered(self.records[sure]):
                header = sure
        after = range(0 if header is None else header + 1, len(rows))
        return header, next((index for index in after if self._is_row(rows[index])), len(rows))

    def _rank(self, index: int, top: int) -> tuple[int, ...] | None:
        """How much a line looks like names. Of equals, the first of the last paragraph wins."""
        cells = self.records[index].cells
        fits = self.width in (len(cells), len(cells) - (cells[0] == "#"), len(trimmed(cells)))
        padded = [*[""] * (len(cells) == self.width - 1 > 1), *cells, *[""] * self.width]
        over = [padded[at] for at in self.numeric]
        names = [cell for cell in over if self.kind(cell) not in (Kind.NUMBER, Kind.GAP)]
        is_timed = any(self.kind(padded[at]) in (Kind.WORD, Kind.CODE) for at in self.times)
        is_enough = 2 * len(names) >= len(over) or (is_timed and fits and all(over))
        if not is_enough or len(trimmed(cells)) < min(2, len(self.numeric)):
            return None
        if (is_comment(cells) and not fits) or self._is_row(cells):
            return None
        pairs = pairwise(self.records[top : index + 1])
        return (
            len(cells) >= self.width - 1,
            not any(self.kind(cell) in (Kind.NUMBER, Kind.TIME) for cell in over),
            2 * sum(bool(_UNIT.fullmatch(name)) for name in names) < len(names),
            not is_comment(cells),
            len({*names}) == len(over) and not cells[0].endswith((":", "=")),
            any(is_time_name(padded[at]) for at in self.times),
            sum(b.line - a.line > 1 or self._width_as_row(a) > 0 for a, b in pairs),
            -index,
        )

    def _is_numbered(self, record: Record) -> bool:
        """Whether a first line of numbers names the columns, as years or wavelengths do."""
        line, cells = record
        names = [cells[index] for index in self.numeric if is_number(cells[index])]
        later = [[row[index] for index in self.numeric] for row in self.body if row is not cells]
        if len(names) < 2 or not later or not _is_ordered(names):
            return False
        is_whole = all(name.isdecimal() for name in names)
        stands_out = is_whole and not any(all(map(str.isdecimal, row)) for row in later)
        if names == [str(index) for index in range(len(names))] and (stands_out or not cells[0]):
            return True
        is_alone = len(names) > 4 and len(later) > 1 and not any(map(_is_ordered, later))
        if is_alone or (stands_out and len(names) > 2 and len(later) > 4):
            raise DataError(
                f"{self.origin}, line {line + 1}: {quote(' '.join(cells))} could be names or a "
                f"row: give --header {line + 1} if it names the columns, or --header 0"
            )
        return False

    def fit_header(self, header: Record) -> list[str]:
        """The names of a row's cells. Empty cells at its end may have none."""
        names, filled = trimmed(header.cells), max(len(trimmed(row)) for row in self.body)
        # `numpy.savetxt` writes its header after a #.
        names[0] = re.sub(r"^#+\s+", "", names[0])
        if names[0] == "#" and len(names) == self.width + 1:
            return names[1:]
        if len(names) == filled - 1 and len(header.cells) <= self.width - (filled == self.width):
            firsts = [row[0] for row in self.body]
            counts = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
            if len(names) > 1 and (0 not in self.numeric or counts):
                return ["", *names]
        if len(header.cells) < filled or not all(map(is_remark_name, names[self.width :])):
            raise DataError(
                f"{self.origin}, line {header.line + 1}: the header has {len(names)} names, and "
                f"the rows have {self.width} cells; see --header, --separator and --decimal"
            )
        return names


def _is_ordered(cells: Sequence[str]) -> bool:
    steps = steps_between(cells)
    return bool(steps and (min(steps) > 0 or max(steps) < 0))
