"""What one cell holds: a number in some notation, a gap, a time or a word."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from itertools import islice
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.core.settings.reading import Reading

_GAPS = {"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none", "\\n"}
_GAPS |= {"?", "-", "--", "–", "—", "."}
_VOTES_MAX = 200
_TRUTHS = {"true": 1.0, "false": 0.0}
_SPACERS = " '’\u00a0\u202f\u2009"


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    grouped = (
        rf"[1-9]\d{{0,2}}(?:[{group}{_SPACERS}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    )
    digits = rf"(?:{grouped}|\d++)(?:[{decimal}]\d*+)?|[{decimal}]\d++"
    return re.compile(rf"[-+−]?(?:(?:{digits})(?:[ed][-+−]?\d+)?|inf(?:inity)?)", re.I | re.A)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {
    decimal: str.maketrans(f"{decimal}−dD", ".-ee", group + _SPACERS)
    for decimal, group in (".,", ",.")
}
_PLAIN_LINES = re.compile(r"(?:[-+]?\d++(?:[.,]\d++)?(?:[eE][-+]?\d++)?\n)*+", re.A)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)?"
_DATE = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d)|\d{4}-\d\d$|\d{8}(?=T\d)"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
CLOCK = re.compile(rf"{_CLOCK}|\d\d\.\d\d\.\d\d", re.I)
_TIME = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{_DATE})(?:[T ,_].*)?|{_CLOCK}(?: ?[-+Z].*)?", re.I)


class Kind(Enum):
    GAP = auto()
    NUMBER = auto()
    TIME = auto()
    WORD = auto()


class BadRow(ValueError):
    """Why one line or message is not a row. Whoever catches it knows which line it was."""


class BadTag(BadRow):
    """It stops even a feed: to skip the rows of one label or mode would be to skip an incident."""

    row = 0
    """Among those that were read together."""


def quote(value: object) -> str:
    """A value as a message shows it: short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def are_plain_numbers(cells: Sequence[str]) -> bool:
    """A quick test that most numeric columns pass, which saves a look at each cell."""
    return bool(cells) and bool(_PLAIN_LINES.fullmatch("\n".join(cells) + "\n"))


class Notation:
    """How one source writes its numbers and its gaps."""

    def __init__(self, reading: Reading) -> None:
        self.decimal: str | None = reading.decimal
        """None until a cell shows it: 1,234 alone could be either."""
        self._gaps = _GAPS | {marker.casefold() for marker in reading.missing}
        plain = _TO_PLAIN["."]
        self._markers = [
            float(marker.translate(plain))
            for marker in reading.missing
            if _NUMBER["."].fullmatch(marker)
        ]

    def kind(self, cell: str) -> Kind:
        word = cell.casefold()
        if is_number(cell) or word in _TRUTHS:
            return Kind.NUMBER
        if word in self._gaps:
            return Kind.GAP
        return Kind.TIME if _TIME.fullmatch(cell) else Kind.WORD

    def gaps(self, cells: Iterable[str]) -> set[str]:
        """Those of the cells that are gaps, as they are spelled."""
        return {cell for cell in set(cells) if cell.casefold() in self._gaps}

    def is_gap(self, word: str, number: float) -> bool:
        return word in self._gaps or number in self._markers

    def settle(self, cells: Iterable[str]) -> None:
        """Take the decimal mark from those cells that can be read in one way only."""
        if self.decimal is None:
            readings = (
                (bool(_NUMBER["."].fullmatch(cell)), bool(_NUMBER[","].fullmatch(cell)))
                for cell in cells
                if "." in cell or "," in cell
            )
            votes = Counter(islice((r for r in readings if r[0] != r[1]), _VOTES_MAX))
            points, commas = votes[True, False], votes[False, True]
            if points or commas:
                self.decimal = "." if points >= commas else ","

    def number(self, cell: Any, column: str) -> float:
        """The value of a cell, or NaN for a gap. Raises `BadRow`."""
        try:
            if isinstance(cell, str):
                value = self._parse(cell.strip())
            else:
                value = math.nan if cell is None else float(cell)
        except BadRow as error:
            raise BadRow(f"{quote(cell)} in column {quote(column)} {error}") from None
        except OverflowError:
            value = math.inf
        except (TypeError, ValueError):
            return self.number(str(cell), column)
        if value in self._markers:
            return math.nan
        if abs(value) > MAGNITUDE_MAX:
            raise BadRow(
                f"{quote(cell)} in column {quote(column)} is beyond the limit of "
                f"±{MAGNITUDE_MAX:g}; if it means a gap, name it in --missing"
            )
        return value

    def _parse(self, text: str) -> float:
        decimal = self.decimal or "."
        word = text.casefold()
        if word in self._gaps:
            return math.nan
        if _NUMBER[decimal].fullmatch(text):
            if self.decimal is None and "," in text:
                raise BadRow("may have a decimal comma or a thousands mark: give --decimal , or .")
            return float(text.translate(_TO_PLAIN[decimal]))
        if word in _TRUTHS:
            return _TRUTHS[word]
        if is_number(text):
            raise BadRow(f"does not have the decimal mark {decimal!r} of the other numbers")
        raise BadRow(
            "is not a number; if it means a gap, name it in --missing, or --exclude the column"
        )

    def screen(self, rows: Array) -> bool:
        """Turn marked values into gaps, in place, and say whether the rest are within the limit."""
        for marker in self._markers:
            rows[rows == marker] = np.nan
        highest = np.fmax.reduce(rows, axis=None, initial=0.0)
        lowest = np.fmin.reduce(rows, axis=None, initial=0.0)
        return bool(max(highest, -lowest) <= MAGNITUDE_MAX)
