"""Which columns of a table are measurements, which is the time, and which are left out."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.limits import FEATURES_MAX, NAME_CHARS_MAX
from grassroots.core.settings.reading import Reading
from grassroots.streams.tables.cells import (
    CLOCK,
    Kind,
    Notation,
    are_plain_numbers,
    is_number,
    quote,
)

_TIME_NAME = re.compile(
    r"[_@]*(?:(?:unix|epoch|utc)?[ _]?(?:time(?:[ _]?stamp)?|date(?:[ _]?time)?)|epoch|unix|ts)"
    r"(?:[ _]*[(\[]?(?:[mnuµ]?s|sec|seconds|min|h|utc|unix|epoch)[)\]]?)?"
)
_EPOCH_NAME = re.compile(r"(?:time(?:stamp)?|[._ /](?:ts|at|epoch|date))(?:_?[mun]?s)?$")
_EPOCH = re.compile(r"[12]\d{9}(?:\d{3}){0,3}(?:[.,]\d*)?")
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_UNNAMED = re.compile(r"|unnamed: \d+|__index_level_\d+__")
_COUNTERS = {"index", "idx", "id", "no", "no.", "nr", "#", "row", "seq", "sample", "record"}
_QUANTITY = re.compile(
    r"[-+]?[$€£¥] ?[-\d.,]+|\([\d.,]+\)|[-+]?[\d.,]+(?: ?[%€°]\w?| [\w/°µ]{1,5})"
)
_WORD = re.compile(r"[^\W_]+")
_TYPO_LIKENESS = 0.75
"""One wrong letter in four."""
_TAG_OPTIONS = {"labels": "--labels", "modes": "--mode-column", "groups": "--by"}
NO_LABELS = "--labels names what is not a column"
"""How the note begins, since only the caller knows whether other files have the column."""

Sample = Sequence[Sequence[str]]
"""For each column, its first cells as stripped text."""


@dataclass(frozen=True)
class Selection:
    """What to take from each row, by position."""

    names: tuple[str, ...]
    """Of all the table's columns."""
    numeric: tuple[int, ...]
    times: tuple[int, ...]
    """The columns that together give the time."""
    watched: tuple[int, ...]
    """Text columns that only repeat a word or two, as a sensor does that starts out offline."""
    notes: tuple[str, ...]
    tags: dict[str, int]
    """The columns of the labels, the modes and the groups, as far as there are any."""
    texts: tuple[str, ...]
    roles: dict[str, str]
    """What the cells of each named column showed it to be, here or in the tables before."""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.names[index] for index in self.numeric)


def unnamed(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def listing(names: Iterable[str], shown: int = 12) -> str:
    names = [name if name.isprintable() else repr(name) for name in names]
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def locate(have: Sequence[str], want: Sequence[str]) -> list[int | None]:
    """Where each wanted name is: as spelled, or else its only match in another letter case."""
    exact = {name: index for index, name in enumerate(have)}
    taken = set(want)
    near: dict[str, list[int]] = {}
    for index, name in enumerate(have):
        if name not in taken:
            near.setdefault(fold(name), []).append(index)
    rivals = Counter(fold(name) for name in taken if name not in exact)
    loose = {key: at[0] for key, at in near.items() if len(at) == 1 == rivals[key]}
    return [exact.get(name, loose.get(fold(name))) for name in want]


def match_columns(have: Sequence[str], want: Sequence[str]) -> Array:
    """The index for which `rows[:, index]` has the columns `want`. Raises `DataError`."""
    found = locate(have, want)
    used = set(found)
    missing = [name for name, index in zip(want, found, strict=True) if index is None]
    extra = [name for index, name in enumerate(have) if index not in used]
    problems = [f"{k} {listing(v)}" for k, v in (("missing", missing), ("extra", extra)) if v]
    if problems:
        raise DataError(f"the columns do not match: {'; '.join(problems)}")
    return np.array(found, dtype=np.intp)


def check_width(width: int, origin: str) -> None:
    if width > FEATURES_MAX:
        raise DataError(f"{origin} has {width:,} columns, and the limit is {FEATURES_MAX:,}")


def select(
    header: Sequence[str] | None,
    sample: Sequence[Sequence[str] | None],
    reading: Reading,
    notation: Notation,
    origin: str,
    known: Mapping[str, str] | None = None,
) -> Selection:
    """Judge the columns by their first cells. A column whose sample is None is known numeric.

    A table that follows another in a feed is given the roles that are `known`, and may lack what
    the options name.
    """
    if header is not None and list(header) == [str(index) for index in range(len(header))]:
        header = None  # What pandas calls columns that have no names.
    roles = [
        "numeric"
        if cells is None
        else _role(header[index] if header else None, index, cells, notation)
        for index, cells in enumerate(sample)
    ]
    if known is not None and header is not None:
        # Units in a new column's cells are no reason to stop the others.
        roles = ["text" if role == "quantity" else role for role in roles]
        roles = [known.get(name, role) for name, role in zip(header, roles, strict=True)]
    judged = {**(known or {}), **dict(zip(header or (), roles, strict=False))}
    names = _names(header, roles)
    reading = reading if known is None else _as_far_as_present(reading, names)
    if set(_CALENDAR[:3]) <= {fold(name) for name in names}:
        roles = ["time" if fold(n) in _CALENDAR else r for n, r in zip(names, roles, strict=True)]
    cells = [column or () for column in sample]
    times = _times(names, roles, cells)
    if reading.time_column:
        times = _find(names, [reading.time_column], "--time-column", origin)
        roles[times[0]] = "time"
    excluded = [index for index in locate(names, reading.exclude) if index is not None]
    for index in excluded:
        roles[index] = "excluded"
    tags = _tags(names, reading, origin)
    for role, index in tags.items():
        roles[index] = role
        excluded.append(index)
    if reading.columns:
        asked = _find(names, reading.columns, "--columns", origin)
        numeric = [index for index in dict.fromkeys(asked) if index not in excluded]
    else:
        numeric = [i for i, role in enumerate(roles) if role in ("numeric", "empty", "quantity")]
    _check_exclude(names, reading.exclude, origin)
    _check(names, roles, cells, numeric, origin)
    notation.settle(
        cell for row in zip_longest(*(cells[i] for i in numeric), fillvalue="") for cell in row
    )
    watched = [i for i, role in enumerate(roles) if role == "text" and len(set(cells[i])) <= 2]
    return Selection(
        tuple(names),
        tuple(numeric),
        tuple(index for index in times if index not in excluded),
        () if reading.columns else tuple(watched),
        _notes(names, roles, numeric, reading),
        tags,
        tuple(name for name, role in zip(names, roles, strict=True) if role == "text"),
        judged,
    )


def _as_far_as_present(reading: Reading, names: Sequence[str]) -> Reading:
    def present(wanted: Sequence[str]) -> tuple[str, ...]:
        found = zip(wanted, locate(names, wanted), strict=True)
        return tuple(name for name, at in found if at is not None)

    single = {"time_column": reading.time_column, "mode_column": reading.mode_column}
    update: dict[str, object] = {k: None for k, name in single.items() if not present([name or ""])}
    update |= {"columns": present(reading.columns), "exclude": present(reading.exclude)}
    return reading.model_copy(update=update)


def is_late_sensor(name: str, cell: str, reading: Reading, notation: Notation) -> bool:
    """Whether a name that a feed's first rows lacked, with this first value, is a new column."""
    spoken_for = (*reading.exclude, *reading.tags.values())
    return (
        not reading.columns
        and 0 < len(tidy_name(name)) <= NAME_CHARS_MAX
        and fold(name) not in map(fold, spoken_for)
        and notation.kind(cell) is Kind.NUMBER
        and _role(name, 1, [cell], notation) == "numeric"
    )


def _tags(names: Sequence[str], reading: Reading, origin: str) -> dict[str, int]:
    tags: dict[str, int] = {}
    for role, name in reading.tags.items():
        # Labels may be missing from some files of a fleet.
        if role == "labels" and locate(names, [name]) == [None]:
            continue
        (index,) = _find(names, [name], _TAG_OPTIONS[role], origin)
        if (count := names.count(names[index])) > 1:
            raise DataError(f"{origin} has {count} columns named {quote(name)}: rename them")
        tags[role] = index
    return tags


def _role(name: str | None, index: int, cells: Sequence[str], notation: Notation) -> str:
    label = None if name is None else fold(name)
    if are_plain_numbers(filled := list(filter(None, cells))):
        return _numeric_role(name, index, filled)
    kinds = {cell: notation.kind(cell) for cell in set(cells)}
    count = Counter(kinds[cell] for cell in cells)
    numbers, times, words = count[Kind.NUMBER], count[Kind.TIME], count[Kind.WORD]
    if not numbers + times + words:
        return "time" if label and _TIME_NAME.fullmatch(label) else "empty"
    if times > numbers + words:
        return "time"
    vocabulary = [cell for cell, kind in kinds.items() if kind is Kind.WORD]
    if 2 * sum(bool(_QUANTITY.fullmatch(word)) for word in vocabulary) > len(vocabulary):
        return "quantity" if words > numbers else "numeric"
    if numbers < words and (not numbers or len(vocabulary) > 3):
        return "time" if label and _TIME_NAME.fullmatch(label) else "text"
    if words:
        return "numeric"
    return _numeric_role(name, index, [cell for cell in cells if kinds[cell] is Kind.NUMBER])


def _is_epoch(cells: Sequence[str], label: str) -> bool:
    """Whether these are Unix times: by their size, and by their name or their order."""
    if not all(map(_EPOCH.fullmatch, cells)):
        return False
    rises = len(set(cells)) > 4 and list(cells) == sorted(cells)
    return rises or bool(_EPOCH_NAME.search(label))


def _numeric_role(name: str | None, index: int, cells: Sequence[str]) -> str:
    """A column of numbers is a time or an index only if its name and its values both say so."""
    label = fold(name or "")
    is_time, is_first = _TIME_NAME.fullmatch(label), index == 0
    if (is_first or _EPOCH_NAME.search(label)) and _is_epoch(cells, label):
        return "time"
    if name is None:
        return "numeric"
    if _UNNAMED.fullmatch(label) and (is_first or label.startswith("__")):
        return "index" if all(cell.isdecimal() for cell in cells) else "numeric"
    if not (is_time or name == "t" or label in _COUNTERS):
        return "numeric"
    try:
        values = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return "numeric"
    steps = [after - before for before, after in pairwise(values)]
    if label in _COUNTERS:
        # NO is also a gas, and Id a current: one row cannot tell, unless it starts the count.
        counts = set(steps) == {1} if steps else is_first and cells[0] in ("0", "1")
        return "index" if counts else "numeric"
    if min(values) > 1e9:
        return "time"
    if is_time:
        ordered = min(steps, default=0) >= 0 or max(steps) <= 0
        return "time" if ordered or is_first else "numeric"
    return "time" if is_first and len(steps) > 3 and min(steps) > 0 else "numeric"


def _names(header: Sequence[str] | None, roles: Sequence[str]) -> list[str]:
    if header is not None:
        return [
            tidy_name(name) or f"x{index}"
            if name.strip() or roles[index] in ("numeric", "empty")
            else f"column {index + 1}"
            for index, name in enumerate(header)
        ]
    # Only measurements are counted, so that a time column in front shifts no name.
    numbered = iter(unnamed(len(roles)))
    return [
        f"column {index + 1}" if role in ("text", "time") else next(numbered)
        for index, role in enumerate(roles)
    ]


def _times(names: Sequence[str], roles: Sequence[str], sample: Sample) -> list[int]:
    found = [index for index, role in enumerate(roles) if role == "time"]
    if whole := [index for index in found if fold(names[index]) not in _CALENDAR]:
        clocks = [index for index in whole if sample[index] and CLOCK.fullmatch(sample[index][0])]
        dates = [index for index in whole if index not in clocks] or clocks
        is_split = dates != clocks and not any(":" in cell for cell in sample[dates[0]])
        return dates[:1] + clocks[:1] if is_split else dates[:1]
    return sorted(found, key=lambda index: _CALENDAR.index(fold(names[index])))


def _find(names: Sequence[str], wanted: Sequence[str], option: str, origin: str) -> list[int]:
    found = locate(names, wanted)
    if absent := [name for name, index in zip(wanted, found, strict=True) if index is None]:
        hint = _hint(absent[0], names)
        raise DataError(f"{origin} has no column {listing(absent)}, named in {option} ({hint})")
    return [index for index in found if index is not None]


def _hint(absent: str, names: Sequence[str]) -> str:
    close = difflib.get_close_matches(absent, names, n=1)
    return f"did you mean {listing(close)}?" if close else f"it has {listing(names, 30)}"


def _check_exclude(names: Sequence[str], exclude: Sequence[str], origin: str) -> None:
    """A name may be absent, as labels are from some files of a fleet. It may not be misspelled."""
    found = locate(names, exclude)
    kept = {fold(name): name for index, name in enumerate(names) if index not in found}
    for name in (name for name, index in zip(exclude, found, strict=True) if index is None):
        close = difflib.get_close_matches(fold(name), kept, n=1, cutoff=_TYPO_LIKENESS)
        # So are `label` for `fault_label`, and `a b` for the two columns `a` and `b`.
        words = set(_WORD.findall(fold(name)))
        close += [key for key in kept if words and words <= set(_WORD.findall(key))]
        close += [key for key in re.split(r"[ ;]+", fold(name)) if key in kept]
        if close:
            raise DataError(
                f"{origin} has no column {listing([name])}, named in --exclude (did you mean "
                f"{listing([kept[close[0]]])}? If not, choose the columns with --columns instead)"
            )


def _check(
    names: Sequence[str], roles: Sequence[str], sample: Sample, numeric: Sequence[int], origin: str
) -> None:
    if not numeric:
        raise DataError(f"{origin} has no numeric column to use among {listing(names)}")
    check_width(len(numeric), origin)
    count = Counter(names)
    for index in numeric:
        name = quote(names[index])
        if count[names[index]] > 1:
            raise DataError(f"{origin} has {count[names[index]]} columns named {name}: rename them")
        if len(names[index]) > NAME_CHARS_MAX:
            raise DataError(f"{origin}: the name {name} is over {NAME_CHARS_MAX} characters long")
        if roles[index] == "quantity":
            cell = next(cell for cell in sample[index] if _QUANTITY.fullmatch(cell))
            raise DataError(
                f"{origin}: column {name} has units or signs in its cells, as in {quote(cell)}: "
                "save it as plain numbers, or --exclude it"
            )


def _notes(
    names: Sequence[str], roles: Sequence[str], numeric: Sequence[int], reading: Reading
) -> tuple[str, ...]:
    used = set(numeric)
    notes = []
    reasons = {"text": "text", "time": "time", "index": "row numbers", "excluded": "asked"}
    for role, reason in () if reading.columns else reasons.items():
        if left := [names[i] for i, r in enumerate(roles) if r == role and i not in used]:
            notes.append(f"left out as {reason}: {listing(left)}")
    if empty := [names[index] for index in numeric if roles[index] == "empty"]:
        notes.append(f"kept, though empty in the first rows: {listing(empty)}")
    found = locate(names, reading.exclude)
    if absent := [name for name, at in zip(reading.exclude, found, strict=True) if at is None]:
        notes.append(f"--exclude names what is not a column: {listing(absent)}")
    for role in reading.tags:
        if role in roles:
            notes.append(f"left out as the {role}: {listing([names[roles.index(role)]])}")
    if reading.labels and "labels" not in roles:
        notes.append(f"{NO_LABELS}: {listing([reading.labels])} ({_hint(reading.labels, names)})")
    return tuple(notes)


def turned_numeric(name: str, cells: Iterable[object]) -> str | None:
    """What to say if a column that was left out as text has numbers among these cells."""
    for cell in cells:
        if is_number(str(cell).strip()):
            return (
                f"column {quote(name)} began as text, and now holds the number {quote(cell)}: "
                "name the text in --missing, or --exclude the column"
            )
    return None
