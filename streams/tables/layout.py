"""Find the table in delimited text: its separator, its header, and the line where rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise
from typing import NamedTuple

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.base import BaseSource
from grassroots.streams.limits import SAMPLE_CELLS, sample_rows
from grassroots.streams.tables.cells import Kind, Notation, is_number, quote

BLANK = " "
_SEPARATORS = ("\t", ";", "|", ",", BLANK)
_PLAIN = Notation(Reading())
_TITLE_LINES_MAX = 200
_DOUBTFUL_LINES_MAX = 6
_JUDGED_CELLS = 500
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-=_: ]*|.*[°%µ²³].*|[a-z]{1,4}\d?/[a-z]{1,3}\^?\d?|deg ?[cf]?|units?|[kmMh]?"
    r"(?:[msgAVWNJKlL]|Pa|bar|Hz|Wh|Nm)|[CFh]|cm|min|sec|rpm|psi|pp[mb]|dB|lu?x|RH|TS|RN|Avg|Smp"
)
_COMMA_DECIMAL = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?")


class Record(NamedTuple):
    line: int
    """Counted from 0."""
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    separator: str
    width: int
    """How many cells a row has, without empty ones at its end."""
    padding: int
    """How many empty cells most rows have after those."""
    header: list[str] | None
    preamble: list[list[str]]
    """The header and the units as written, which joined files repeat."""
    first_line: int
    """How many lines come before the first row."""
    sample: list[list[str]]
    """The first rows."""
    notes: tuple[str, ...]


def split_cells(lines: Sequence[str], separator: str, *, strict: bool = False) -> Iterator[Record]:
    """Each record that is not empty. A quoted cell may span lines. Raises `csv.Error`."""
    tidy = (line.replace("\t", BLANK).strip() for line in lines) if separator == BLANK else lines
    ended = (f"{line}\n" for line in tidy)
    reader = csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 0
    for raw in reader:
        cells = list(map(str.strip, raw))
        if reader.line_num > line + 1 and not strict:
            # A stray quote would swallow the rows after it, and seldom ends as a real one does.
            list(split_cells(lines[line : reader.line_num], separator, strict=True))
        if any(cells):
            yield Record(line, cells)
        line = reader.line_num


def trimmed(cells: Sequence[str]) -> list[str]:
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return list(cells[:width])


def is_comment(cells: Sequence[str]) -> bool:
    """Rows may begin with a # too: with a name such as #12, or an error such as #DIV/0!."""
    if not cells[0].startswith("#") or re.fullmatch(r"#[A-Z/\d]+[!?]?", cells[0]):
        return False
    return cells[0][:2] in ("#", "# ", "##") or not any(map(is_number, cells[1:]))


def lone_records(lines: Sequence[str], separator: str) -> Iterator[Record]:
    """Each line as a record of its own, passing over those that are none."""
    for number, line in enumerate(lines):
        with suppress(csv.Error):
            yield from [Record(number, record.cells) for record in split_cells([line], separator)]


def _are_names(cells: Sequence[str]) -> bool:
    if is_comment(cells) or any(map(is_number, cells)):
        return False
    names = list(filter(None, cells))
    return len(set(names)) == len(names) and Kind.TIME not in map(_PLAIN.kind, names)


def is_new_header(cells: Sequence[str], header: Sequence[str], separator: str) -> bool:
    """A logger's remark may name a sensor too, so one shared name is seldom enough."""
    if not _are_names(cells):
        return False
    new, old = ({cell.casefold() for cell in names if cell} for names in (cells, header))
    if separator == BLANK:
        return len(new & old) >= max(2, len(new) / 2)
    return len(new & old) >= (1 if len(new) >= len(old) else 2)


def _first_table(lines: Sequence[str], reading: Reading) -> Sequence[str]:
    """The lines before the header changes."""
    separator = reading.separator or _find_separator(lines[reading.header or 0 :])
    above: list[list[str]] = []
    has_rows = False
    for line, cells in lone_records(lines[: sample_rows(1) + _TITLE_LINES_MAX], separator):
        if not has_rows and _are_names(cells):
            above.append(cells)
        elif not has_rows:
            has_rows = bool(above) and not is_comment(cells) and any(map(is_number, cells))
        elif cells not in above and any(is_new_header(cells, old, separator) for old in above):
            return lines[:line]
    return lines


def find_layout(lines: Sequence[str], source: BaseSource) -> Layout | None:
    """The layout of a table that begins with these lines, or None if they hold no row yet."""
    first = _first_table(lines, source.reading) if source.live else lines
    try:
        return _find_layout(first, source.reading, source.origin)
    except DataError:
        # The first row of a feed may be a bad one, which the next few will outvote.
        if source.live and len(lines) < _DOUBTFUL_LINES_MAX:
            return None
        raise


def _find_layout(lines: Sequence[str], reading: Reading, origin: str) -> Layout | None:
    separator = reading.separator or _find_separator(lines[reading.header or 0 :])
    records = _first_records(lines, separator, reading.header or 0)
    finder = _Finder(records, reading, origin)
    if not finder.numeric:
        return None
    header, first = finder.find_header()
    rows = [record for record in records[first:] if not is_comment(record.cells)]
    if not rows:
        return None
    preamble = [] if header is None else [trimmed(r.cells) for r in records[header:first]]
    names = _uncommented(preamble[0]) if preamble else None
    preamble = [cells for cells in preamble if Kind.WORD in map(finder.kind, cells)]
    sample = [record.cells for record in rows if trimmed(record.cells) not in preamble]
    filled = max((len(trimmed(row)) for row in sample if len(row) == finder.width), default=0)
    if names is not None:
        assert header is not None
        names = finder.fit_header(names, records[header], filled, sample)
    width = filled if names is None else len(names)
    notes = []
    if titles := records[: first if header is None else header]:
        notes.append(f"passed over above the table: {_describe(titles)}")
    if header is not None and (units := records[header + 1 : first]):
        notes.append(f"passed over below the header: {_describe(units)}")
    sample = [row[:width] for row in sample if len(trimmed(row)) <= width <= len(row)]
    padding = max(0, finder.width - width)
    return Layout(
        separator, width, padding, names, preamble, records[first].line, sample, tuple(notes)
    )


def _describe(records: Sequence[Record]) -> str:
    more = f" to line {records[-1].line + 1}" if len(records) > 1 else ""
    return f"line {records[0].line + 1} ({quote(' '.join(trimmed(records[0].cells)))}){more}"


def _uncommented(names: list[str]) -> list[str]:
    """`numpy.savetxt` writes its header after a #."""
    return [re.sub(r"^#+\s+", "", names[0]), *names[1:]]


def _find_separator(lines: Sequence[str]) -> str:
    """The separator that yields the most numbers from the last few lines."""
    filled = (line[:500] for line in reversed(lines) if line.strip() and line[:2] != "# ")
    last = list(islice(filled, 10))
    text = "".join(last)

    def numbers(separator: str) -> int:
        rows = [row.cells for line in last for row in split_cells([line], separator)]
        if 2 * sum(len(row) > 1 for row in rows) < len(rows):
            return -1
        # Cut at its comma, 1,5 would count as two.
        cells = (cell for row in rows if len(row) > 1 for cell in row)
        return sum(2 if _COMMA_DECIMAL.fullmatch(cell) else is_number(cell) for cell in cells)

    found = [mark for mark in _SEPARATORS if mark in text]
    return found[0] if len(found) == 1 else max(found, key=numbers, default=",")


def _first_records(lines: Sequence[str], separator: str, header_line: int) -> list[Record]:
    records: list[Record] = []
    rows = cells = 0
    try:
        for record in split_cells(lines, separator):
            records.append(record)
            if record.line >= header_line and any(map(is_number, record.cells)):
                rows, cells = rows + 1, cells + len(record.cells)
            enough = cells >= SAMPLE_CELLS and rows >= 10
            if enough or rows >= sample_rows(1) + _TITLE_LINES_MAX:
                break
    except csv.Error:
        # Reading the rows will name the line. Until then, each line stands alone.
        short = [line[: csv.field_size_limit()] for line in lines[: sample_rows(1)]]
        return list(lone_records(short, separator))
    return records


class _Finder:
    """Tells titles, the header and units from rows, by what stands over the numeric columns."""

    def __init__(self, records: list[Record], reading: Reading, origin: str) -> None:
        self.records, self.reading, self.origin = records, reading, origin
        self.kind = cache(Notation(reading).kind)
        body = [
            record.cells
            for record in records
            if record.line >= (reading.header or 0)
            and not is_comment(record.cells)
            and any(self.kind(cell) is Kind.NUMBER for cell in record.cells)
        ]
        body = body[len(body) // 3 :]
        widths = Counter(map(len, body))
        self.width = max(widths, key=lambda width: (widths[width], width), default=0)
        self.body = [cells for cells in body if len(cells) == self.width]
        self.body = self.body[-max(6, _JUDGED_CELLS // max(1, self.width)) :]
        columns = [Counter(map(self.kind, column)) for column in zip(*self.body, strict=True)]
        self.numeric = [
            i for i, count in enumerate(columns) if count[Kind.NUMBER] > count[Kind.WORD]
        ]
        self.times = [i for i, count in enumerate(columns) if 2 * count[Kind.TIME] > len(self.body)]

    def _count(self, cells: Sequence[str], kind: Kind) -> int:
        return sum(self.kind(cells[index]) is kind for index in self.numeric if index < len(cells))

    def _is_row(self, cells: Sequence[str]) -> bool:
        return not is_comment(cells) and 2 * self._count(cells, Kind.NUMBER) > len(self.numeric)

    def _is_names(self, cells: Sequence[str]) -> bool:
        if len(cells) == self.width - 1 > 1:
            cells = ["", *cells]
        named = self._count(cells, Kind.WORD) + self._count(cells, Kind.TIME)
        return 2 * named >= len(self.numeric) and len(trimmed(cells)) >= min(2, self.width)

    def _is_units(self, cells: Sequence[str]) -> bool:
        if any(self.kind(cell) is Kind.TIME for cell in cells) or self._count(cells, Kind.NUMBER):
            return False
        words = [cell for cell in cells if self.kind(cell) is Kind.WORD]
        return bool(words) and 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) >= len(words)

    def find_header(self) -> tuple[int | None, int]:
        """The indices among the records of the header, if there is one, and of the first row."""
        rows = [record.cells for record in self.records]
        if self.reading.header:
            at = [i for i, r in enumerate(self.records) if r.line + 1 == self.reading.header]
            if not at:
                raise DataError(f"{self.origin}: line {self.reading.header} (--header) is empty")
            return at[0], self._after_units(at[0])
        full = next((index for index, cells in enumerate(rows) if self._is_row(cells)), len(rows))
        if self.reading.header is None and (header := self._pick_names(rows[:full])) is not None:
            return header, self._after_units(header)
        first = next(
            i for i, cells in enumerate([*rows, []]) if i == full or not self._is_title(cells)
        )
        if self.reading.header is None and first < len(rows) and self._is_numbered(first):
            return first, self._after_units(first)
        return None, first

    def _pick_names(self, above: Sequence[list[str]]) -> int | None:
        found = [index for index, cells in enumerate(above) if self._is_names(cells)]
        plain = [index for index in found if not is_comment(above[index])]
        # A comment is the header only if it has a name for each column.
        found = plain or [i for i in found if self.width in _name_counts(above[i])]
        # A row of faults, such as ERR in every cell, repeats itself or has a time.
        likely = [
            index
            for index in found
            if not self._is_units(above[index])
            and not self._count(above[index], Kind.NUMBER)
            and not any(self.kind(cell) is Kind.TIME for cell in above[index])
            and len({above[index][i] for i in self.numeric if i < len(above[index])}) > 1
        ]
        wide = [index for index in likely if len(above[index]) >= self.width - 1]
        return (wide or likely or found[:1] or [None])[-1]  # type: ignore[list-item]

    def _after_units(self, header: int) -> int:
        first = header + 1
        while first < len(self.records) and (
            self._is_units(cells := self.records[first].cells)
            or all(re.fullmatch(r"[-=:]*", cell) for cell in cells)
        ):
            first += 1
        return first

    def _is_title(self, cells: Sequence[str]) -> bool:
        if is_comment(cells):
            return True
        kinds = set(map(self.kind, cells))
        if len(cells) >= self.width and kinds & {Kind.NUMBER, Kind.TIME}:
            return False
        return Kind.WORD in kinds and (len(cells) < self.width or len(trimmed(cells)) == 1)

    def _is_numbered(self, first: int) -> bool:
        """Whether a first line of numbers names the columns, as years or wavelengths do."""
        line, cells = self.records[first]
        if any(i < len(cells) and self.kind(cells[i]) is Kind.WORD for i in self.times):
            return True
        names = [cells[i] for i in self.numeric if i < len(cells) and is_number(cells[i])]
        later = [[row[i] for i in self.numeric] for row in self.body if row is not cells]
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

    def fit_header(
        self, names: list[str], header: Record, filled: int, rows: Sequence[list[str]]
    ) -> list[str]:
        """One name for each cell of a row, which has `filled` cells before its empty ones."""
        if names[0] == "#" and len(names) == self.width + 1:
            return names[1:]
        if len(names) == filled - 1 and len(header.cells) <= self.width - (filled == self.width):
            firsts = [row[0] for row in rows]
            counts = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
            if len(names) > 1 and (0 not in self.numeric or counts):
                return ["", *names]
        if len(names) > self.width or len(header.cells) < filled:
            raise DataError(
                f"{self.origin}, line {header.line + 1}: the header has {len(names)} names, and "
                f"the rows have {self.width} cells; see --header, --separator and --decimal"
            )
        return names + [""] * (filled - len(names))


def _name_counts(cells: Sequence[str]) -> tuple[int, int]:
    count = len(cells) - (cells[0] == "#")
    return count, count + (cells[0] == "#")


def _is_ordered(cells: Sequence[str]) -> bool:
    try:
        steps = [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    except ValueError:
        return False
    return min(steps) > 0 or max(steps) < 0
