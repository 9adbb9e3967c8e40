"""Find the table in delimited text: its separator, its header, and the line where rows begin.

The rows are found first, as a run of lines of one width that hold numbers. Then the lines above
them are told apart by what they have over the numeric columns: a title, names, or units.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby, islice, pairwise
from typing import Any, NamedTuple

from grassroots.core.errors import DataError
from grassroots.streams.base import BaseSource
from grassroots.streams.tables.cells import BadRow, quote
from grassroots.streams.tables.notation import Kind, Notation, is_fault, is_number, split_unit
from grassroots.streams.tables.roles import REMARK, is_time_name, words

BLANK = " "
_SEPARATORS = ("\t", ";", "|", ",", BLANK)
_RUN_MIN, _RUN_MAX = 5, 30
"""How many lines in a row are believed to be the table's, and how many are looked at."""
_RUN_CELLS_MAX = 500
_NUMERIC = (Kind.NUMBER, Kind.QUANTITY)
_UNIT = re.compile(
    r"[(\[].*[)\]]|\W+|°.*|[%µ].{0,3}|\w{1,4}/\w{1,3}\^?\d?|[kmMh]?(?:[msgAVWNJKlL]|Pa|bar|Hz|Wh|Nm)"
    r"|[CFh]|RH|TS|RN|(?i:cm|min|sec|rpm|psi|pp[mb]|dB|lu?x|ft|avg|smp|units?|deg ?[cft]?|celsius"
    r"|fahrenheit|kelvin|percent|.* per .*|degrees?.*|(?:kilo|milli|hecto)?(?:volt|amp|ampere|watt"
    r"|pascal|met[er]{2}|lit[er]{2}|second|gram|newton|hertz)s?(?:/.*)?)"
)
_COMMA_DECIMAL = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?").fullmatch


class BadQuote(BadRow):
    """Its argument is the line, counted from 0."""


class Record(NamedTuple):
    line: int
    """Counted from 0."""
    cells: list[str]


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


def split_cells(lines: Sequence[str], separator: str, first: int = 0) -> Iterator[Record]:
    """Each record that is not empty. A quoted cell may span lines. Raises `BadQuote`."""
    tidy = (line.replace("\t", BLANK).strip() for line in lines) if separator == BLANK else lines
    dialect: Any = {"delimiter": separator, "skipinitialspace": True}
    reader, done = csv.reader((f"{line}\n" for line in tidy), **dialect), 0
    try:
        for raw in reader:
            if reader.line_num > done + 1:
                # A stray quote would swallow the rows after it, and seldom ends as a real one does.
                list(csv.reader(lines[done : reader.line_num], strict=True, **dialect))
            if any(cells := list(map(str.strip, raw))):
                yield Record(first + done, cells)
            done = reader.line_num
    except csv.Error as error:
        raise BadQuote(first + done) from error


def records(
    lines: Sequence[str], separator: str, source: BaseSource, first: int = 0
) -> Iterator[Record]:
    """In a feed each line stands alone, so that one stray quote costs one line."""
    for start, piece in enumerate([[line] for line in lines] if source.live else [lines], first):
        try:
            yield from split_cells(piece, separator, start)
        except BadQuote as error:
            problem = "a quote is not closed, or a cell is too long"
            source.reject(f"line {error.args[0] + 1}", problem)


def trimmed(cells: Sequence[str]) -> list[str]:
    return list(cells[: next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)])


def is_comment(cells: Sequence[str]) -> bool:
    """Rows may begin with a # too: with a name such as #12, or an error such as #DIV/0!."""
    if len(cells) == 1 and re.fullmatch(r"[-=`_~]{3,}", cells[0]):
        return True
    if not cells[0].startswith("#") or re.fullmatch(r"#(?:N/A|[A-Z/\d]+[!?]|\d+)", cells[0]):
        return False
    return cells[0][:2] in ("#", "# ", "##") or not any(map(is_number, cells[1:]))


def _find_separator(lines: Sequence[str], notation: Notation) -> str:
    """The one that cuts the last few lines most cleanly, and else into the most numbers."""
    filled = (line[:500] for line in reversed(lines) if line.strip() and line[:2] != "# ")
    last = list(islice(filled, 10))

    def merit(separator: str) -> tuple[bool, int]:
        rows = [row.cells for line in last for row in split_cells([line], separator)]
        if 2 * sum(len(row) > 1 for row in rows) < len(rows):
            return False, -1
        cells = [cell for row in rows if len(row) > 1 for cell in row]
        # Cut at its comma, 1,5 would count as two.
        count = sum(
            (notation.kind(cell) in _NUMERIC) + bool(_COMMA_DECIMAL(cell)) for cell in cells
        )
        uncut = [cell for cell in cells if notation.kind(cell) is Kind.CODE and {*cell} & {*found}]
        # Blanks also stand within times and numbers.
        return separator != BLANK and count > 2 * len(uncut), count

    found = [mark for mark in _SEPARATORS if any(mark in line for line in last)]
    best = found[0] if len(found) == 1 else max(found, key=merit, default=",")
    return "," if best == BLANK and split_unit(last[0].strip())[1] else best


def find_layout(lines: Sequence[str], source: BaseSource) -> Layout | None:
    """The layout of a table that begins with these lines, or None if they hold no row yet."""
    reading = source.reading
    separator = reading.separator or _find_separator(
        lines[reading.header or 0 :], Notation(reading)
    )
    finder = _Finder(records(lines, separator, source), source)
    found = finder.records
    is_table = finder.numeric or (finder.times and len(finder.body) >= _RUN_MIN)
    header, first = finder.find_header() if is_table else (None, len(found))
    if first == len(found):
        return None
    above = {"above the table": found[: first if header is None else header]}
    above["below the header"] = [] if header is None else found[header + 1 : first]
    notes = [f"passed over {where}: {_describe(some)}" for where, some in above.items() if some]
    names = [] if header is None else finder.fit_header(found[header])
    width, preamble = finder.width, [trimmed(record.cells) for record in found[:first]]
    least = min(width, max(len(trimmed(cells)) for cells in (names, *finder.body)))
    # A row could be the same as a header of numbers.
    preamble = [
        cells
        for cells in preamble
        if len(cells) < least or not all(map(is_number, filter(None, cells)))
    ]
    padded = tuple([*names, *[""] * width][:width]) if names else None
    return Layout(
        separator,
        padded,
        width,
        least,
        max(width, len(names)),
        preamble,
        found[first].line,
        notes,
    )


def _describe(records: Sequence[Record]) -> str:
    more = f" to line {records[-1].line + 1}" if len(records) > 1 else ""
    return f"line {records[0].line + 1} ({quote(' '.join(trimmed(records[0].cells)))}){more}"


class _Finder:
    def __init__(self, found: Iterator[Record], source: BaseSource) -> None:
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
        self.width = len(self.body[0]) if self.body else 0
        later = self.body[len(self.body) // 3 :]
        counts = [Counter(map(self.kind, column)) for column in zip(*later, strict=True)]
        self.times = [i for i, count in enumerate(counts) if 2 * count[Kind.TIME] > len(later)]
        self.numeric = {
            index: max(_NUMERIC, key=count.__getitem__)
            for index, count in enumerate(counts)
            if sum(count[kind] for kind in _NUMERIC) > count[Kind.CODE] + count[Kind.WORD] / 2
        }
        """The kind of each numeric column."""

    def _read(self, found: Iterator[Record]) -> Iterator[Record]:
        """Up to where the header comes again, or another that shares names with it."""
        above: list[set[str]] = []
        for record in found:
            if record.line >= (self.reading.header or 0) and not is_comment(record.cells):
                if not self._width_as_row(record):
                    names = {cell for cell in record.cells if self.kind(cell) is not Kind.GAP}
                    has_rows = bool(self.records and self._width_as_row(self.records[-1]))
                    if has_rows and any(len(names & old) > 1 for old in above[-_RUN_MAX:]):
                        return
                    above.append(names)
                self.records.append(record)
                yield record
            else:
                self.records.append(record)

    def _width_as_row(self, record: Record) -> int:
        kinds = map(self.kind, record.cells)
        return len(record.cells) * any(kind in (*_NUMERIC, Kind.TIME) for kind in kinds)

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
        is_labelled = 0 in texts and sum(r.cells[0] == cells[0] for r in self.records) == 1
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
            ranks = {index: rank for index in range(sure) if (rank := self._rank(index))}
            header = max(ranks, key=ranks.__getitem__, default=None)
            if header is None and sure < len(rows) and self._is_numbered(self.records[sure]):
                header = sure
        after = range(0 if header is None else header + 1, len(rows))
        return header, next((index for index in after if self._is_row(rows[index])), len(rows))

    def _rank(self, index: int) -> tuple[int, ...] | None:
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
        pairs = pairwise(self.records[: index + 1])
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
        if len(header.cells) < filled or not all(
            map(REMARK.search, map(words, names[self.width :]))
        ):
            raise DataError(
                f"{self.origin}, line {header.line + 1}: the header has {len(names)} names, and "
                f"the rows have {self.width} cells; see --header, --separator and --decimal"
            )
        return names


def _is_ordered(cells: Sequence[str]) -> bool:
    try:
        steps = [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    except ValueError:
        return False
    return min(steps) > 0 or max(steps) < 0
