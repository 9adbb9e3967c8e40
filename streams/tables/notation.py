"""What one cell holds: a number in some notation, a gap, a time or a word."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto
from itertools import islice
from typing import Any

from grassroots.core.settings.reading import Reading
from grassroots.streams.tables.cells import BadRow

ANY_UNIT = "*"
_GAPS = {"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none", "\\n"}
_GAPS |= {"?", "-", "--", "–", "—", "."}
_TRUTHS = {"true": 1.0, "false": 0.0}
_SPACERS = " '’\u00a0\u202f\u2009"
_VOTES_MAX = 100
_WORDS_MAX = 100


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?:[{group}{_SPACERS}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    digits = rf"(?:(?:{thousands}|{lakhs}|\d++)(?:[{decimal}]\d*+)?|[{decimal}]\d++)"
    signed = rf"(?:[-+−] {{0,3}})?(?:{digits}(?:[ed][-+−]?\d+)?|inf(?:inity)?)"
    return re.compile(rf"{signed}|{digits} ?[-+]|\({digits}\)", re.I | re.A)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {
    decimal: str.maketrans(f"{decimal}−dD)", ".-ee-", f"({group}{_SPACERS}")
    for decimal, group in (".,", ",.")
}
_QUANTITY = re.compile(
    r"(?P<sign>[-+]?)(?P<currency>[$€£¥])?\s?"
    r"(?P<number>[-+−]?\.?\d(?:[\d.,' ]*\d)?(?:e[-+]?\d+)?-?)"
    # After a blank almost anything is a unit, and without one it has no digit but that of m2.
    r"(?(currency)|(?P<unit>\s(?:1/)?[^\d\s,;|:=+-][^,;|:=]{0,11}"
    r"|[^\d\s.,;|:=+/_-]{1,8}(?:/\D{1,4})?(?:(?<=m)[23])?))"
)
_WORD = re.compile(r"\D+|#[A-Z/\d]+[!?]")
_FAULT = re.compile(
    r"^(?:#|[-*x?]{2,}$|(?-i:MM)$)|\b(?:err|fault|fail|bad|invalid|off ?line|time ?out|unavailable"
    r"|unknown|undefined|disconnected|no ?data|missing|overflow|ovf|ovl)",
    re.I,
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,3}:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[ap]m)?"
_DATE = (
    r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d{4}|\d\d)|\d{4}-\d\d$|\d{8}(?=[T ]\d)"
    rf"|\d\d?[-. ]+{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} +\d\d?,? (?:\d{{4}}|{_CLOCK})"
)
CLOCK = re.compile(rf"{_CLOCK}|\d\d\.\d\d\.\d\d", re.I)
_TIME = re.compile(rf"(?:[a-z]{{3,9}},? )?(?:{_DATE})(?:[T ,_].*)?|{_CLOCK}(?: ?[-+Z].*)?", re.I)


class Kind(Enum):
    GAP = auto()
    NUMBER = auto()
    QUANTITY = auto()
    """A number with a unit."""
    TIME = auto()
    WORD = auto()
    CODE = auto()
    """Any other text with a digit in it: a name, an address, a list or a damaged number."""


NUMERIC = (Kind.NUMBER, Kind.QUANTITY)


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text))


def is_fault(word: str) -> bool:
    """Whether loggers write this word in place of a reading."""
    return bool(_FAULT.search(word))


def split_unit(text: str) -> tuple[str, str]:
    """`21.5 °C` to `21.5` and `°C`. Any other text has no unit."""
    match = _QUANTITY.fullmatch(text)
    if match and is_number(number := match["sign"] + match["number"]):
        return number, match["currency"] or match["unit"].strip()
    return text, ""


class Notation:
    """How one source writes its numbers and its gaps."""

    def __init__(self, reading: Reading) -> None:
        self.decimal: str | None = reading.decimal
        """None until a cell shows it: 1,234 alone could be either."""
        self.gaps = _GAPS | {marker.casefold() for marker in reading.missing}
        self.markers = [_to_float(m, ".") for m in reading.missing if _NUMBER["."].fullmatch(m)]
        self.taken_for_gaps: Counter[str] = Counter()
        """What stood among numbers without being known as a gap, and how often."""

    def kind(self, cell: str) -> Kind:
        word = cell.casefold()
        if is_number(cell) or word in _TRUTHS:
            return Kind.NUMBER
        if word in self.gaps:
            return Kind.GAP
        if _WORD.fullmatch(cell):
            return Kind.WORD
        if _TIME.fullmatch(" ".join(cell.split())):
            return Kind.TIME
        return Kind.QUANTITY if split_unit(cell)[1] else Kind.CODE

    def settle(self, cells: Iterable[Any]) -> None:
        """Take the decimal mark from those cells that can be read in one way only."""
        if self.decimal is None:
            marked = (c for c in cells if isinstance(c, str) and ("." in c or "," in c))
            numbers = (split_unit(cell.strip())[0] for cell in marked)
            fits = ([mark for mark in ".," if _NUMBER[mark].fullmatch(n)] for n in numbers)
            votes = Counter(islice((marks[0] for marks in fits if len(marks) == 1), _VOTES_MAX))
            self.decimal = max(".,", key=votes.__getitem__) if votes else None

    def number(self, cell: Any, unit: str | None = None) -> float:
        """The value of a cell that may carry `unit`, or NaN for a gap. Raises `BadRow`."""
        try:
            if not isinstance(cell, str):
                return math.nan if cell is None else float(cell)
        except OverflowError:
            return math.inf
        except (TypeError, ValueError):
            cell = str(cell)
        text, decimal = cell.strip(), self.decimal or "."
        if (word := text.casefold()) in self.gaps:
            return math.nan
        if _NUMBER[decimal].fullmatch(text):
            if self.decimal is None and "," in text:
                raise BadRow("may have a decimal comma or a thousands mark: give --decimal , or .")
            return _to_float(text, decimal)
        if word in _TRUTHS:
            return _TRUTHS[word]
        if _WORD.fullmatch(text):
            is_kept = text in self.taken_for_gaps or len(self.taken_for_gaps) < _WORDS_MAX
            self.taken_for_gaps[text if is_kept else "other words"] += 1
            return math.nan
        number, found = split_unit(text)
        if unit and found:
            if unit not in (found, ANY_UNIT):
                raise BadRow(f"is not in {unit}, as the first rows are: export it in one unit")
            return self.number(number)
        if is_number(text):
            raise BadRow(f"does not have the decimal mark {decimal!r} of the other numbers")
        raise BadRow(
            "is not a number; if it means a gap, name it in --missing, or --exclude the column"
        )


def _to_float(text: str, decimal: str) -> float:
    plain = text.translate(_TO_PLAIN[decimal])
    return -float(plain[:-1]) if plain.endswith("-") else float(plain.removesuffix("+"))
