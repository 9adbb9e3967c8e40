"""Lines of delimited text to their cells, and which separator they have."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from grassroots.streams.source import Source
from grassroots.streams.tables.cells import BadRow
from grassroots.streams.tables.notation import NUMERIC, Kind, Notation, is_number, split_unit

BLANK = " "
_SEPARATORS = ("\t", ";", "|", ",", BLANK)
_COMMA_DECIMAL = re.compile(r"[-+]?\d+,\d+(?:[eE][-+]?\d+)?").fullmatch


class BadQuote(BadRow):
    """Its argument is the line, counted from 0."""


class Record(NamedTuple):
    line: int
    """Counted from 0."""
    cells: list[str]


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
    lines: Sequence[str], separator: str, source: Source, first: int = 0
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


def find_separator(lines: Sequence[str], notation: Notation) -> str:
    """The one that cuts the last few lines most cleanly, and else into the most numbers."""
    filled = (line[:500] for line in reversed(lines) if line.strip() and line[:2] != "# ")
    last = list(islice(filled, 10))
    found = [mark for mark in _SEPARATORS if any(mark in line for line in last)]

    def merit(separator: str) -> tuple[bool, int]:
        rows = [row.cells for line in last for row in split_cells([line], separator)]
        if 2 * sum(len(row) > 1 for row in rows) < len(rows):
            return False, -1
        kinds = [(cell, notation.kind(cell)) for row in rows if len(row) > 1 for cell in row]
        # Cut at its comma, 1,5 would count as two.
        count = sum((kind in NUMERIC) + bool(_COMMA_DECIMAL(cell)) for cell, kind in kinds)
        uncut = sum(kind is Kind.CODE and not {*cell}.isdisjoint(found) for cell, kind in kinds)
        # Blanks also stand within times and numbers.
        return separator != BLANK and count > 2 * uncut, count

    best = found[0] if len(found) == 1 else max(found, key=merit, default=",")
    return "," if best == BLANK and split_unit(last[0].strip())[1] else best
