"""The one guess: what each column is, by its name and its first cells.

| Role | The column |
|---|---|
| `sensor`, `empty` | is learned, though an empty one has had no number yet |
| `time` | tells the time, or a part of it |
| `key`, `value` | names the sensor, or holds its reading, in a long table |
| `counter`, `id`, `text`, `ignored` | is left out |
"""

import math
import re
import statistics
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse, pairwise

from grassroots.core.columns import tidy_name, unnamed
from grassroots.streams.limits import EVIDENCE_ROWS
from grassroots.streams.tables.notation import Kind, Notation, is_fault, split_unit

Sample = Sequence[Sequence[str]]
"""For each column, its first cells as stripped text."""

_PLAIN_LINES = re.compile(r"(?:[-+]?\d++(?:[.,]\d++)?(?:[eE][-+]?\d++)?\n)++", re.A)
_EPOCH = re.compile(r"[12]\d{9}(?:\d{3}){0,3}(?:[.,]\d*)?")
_SERIAL_DAY = re.compile(r"(?:3[6-9]|4\d|5[0-4])\d{3}(?:[.,]\d+)?")
"""From 1998 to 2050."""
_HEX = re.compile(r"(?:0x)?[\da-f]+", re.I)
_IDENTIFIER = re.compile(rf"{_HEX.pattern}|\d+(?:[,;| ]\d+)+", re.I)
_PATH = re.compile(r"[^\W\d][\w-]*(?:\.\w|\{)")
_SHORT_HEX = re.compile(r"\d+E\d+")
_MOSTLY = 0.8
"""A logger may restart its count, or miss a beat."""


def any_word(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words.replace(' ', '|').replace('~', ' ')})\b")


# These match a name's words, in lower case. ~ stands for a blank.
_TIME_WORDS = (
    "time timestamp stamp date datetime epoch unix unixtime ts clock elapsed uptime runtime millis "
    "micros seconds zeit zeitstempel datum temps tiempo fecha yyyymmdd[hms]*"
)
_TIME_UNITS = "[mnuµ]?s m?secs? min minutes h hours days utc local rel(?:ative)? since start end in"
_TIME = any_word(
    f"{_TIME_WORDS} duration laufzeit ^m?jd$ ^t$ ^t~(?:{_TIME_UNITS})$ ^x~value at$ ^ms$ ^sec$"
)
_ONLY_TIME = re.compile(rf"(?:{any_word(f'{_TIME_WORDS} {_TIME_UNITS}').pattern} ?)+")
_TOTAL = any_word(r"\w*bytes octets packets total sum energy [km]?wh volume odometer pulses count")
_COUNTER_WORDS = "index idx row seq sequence rec record recno entry scan frame line nr sample f~cnt"
_MAYBE_COUNTER_WORDS = "id no n num number count counter"
_COUNTER = any_word(_COUNTER_WORDS)
_MAYBE_COUNTER = any_word(f"{_COUNTER_WORDS} {_MAYBE_COUNTER_WORDS}")
_ONLY_COUNTER = re.compile(rf"(?:{_MAYBE_COUNTER.pattern} ?)+")
_ID = any_word(
    r"\w+~id$ (?:tag|item|sensor|device|dev|node|station|unit|site|machine)id$ serial$ sn$ address "
    r"addr$ imei eui mac$ \w+~(?:no|nr|number)$ ^(?:id|stn|station|site|node|device)$"
)
_LIST = any_word("status flags codes alarms errors faults")
_REMARK = any_word(
    "comments? notes? remarks? descriptions? annotations? events? messages? bemerkung kommentar"
)
_STATUS = any_word(
    "status state mode phase quality validity valid integrity dataintegrity flags? qualifiers? "
    "codes alarms errors questionable substituted units? uom einheit ^ns$ millitm"
)
_CALENDAR = {
    "year": ("year yr yy yyyy jahr", 9999),
    "month": ("month mon mo mm monat", 12),
    "day": ("day dy dd tag", 31),
    "doy": ("doy jday", 366),
    "hour": ("hour hr hh stunde", 24),
    "minute": ("minute min mn mi mm", 60),
    "hhmm": ("hhmm", 2400),
    "second": ("second sec ss", 60),
}
_CALENDAR_PARTS = {word: [part] for part, (usual, _) in _CALENDAR.items() for word in usual.split()}
_CALENDAR_PARTS["mm"] = ["month", "minute"]
_CALENDAR_PAIRS = ({"month", "day"}, {"year", "doy"}, {"hour", "minute"})


def words(name: str) -> str:
    """`lastChanged_at` to `last changed at`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_time_name(name: str) -> bool:
    return bool(_TIME.search(words(name)))


def is_remark_name(name: str) -> bool:
    return bool(_REMARK.search(words(name)))


def is_annotation_name(name: str) -> bool:
    return is_remark_name(name) or bool(_STATUS.search(words(name)))


def steps_between(cells: Sequence[str]) -> list[float] | None:
    with suppress(ValueError):
        return [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    return None


def are_paths(cells: Sequence[str]) -> bool:
    """Without a header, only cells such as `web1.cpu.idle` can show that a column names sensors."""
    return all(map(_PATH.match, cells))


def guess_roles(
    header: Sequence[str] | None, sample: Sample, known: Mapping[str, str], notation: Notation
) -> list[str]:
    if header is None and not any(sample):
        return ["sensor"] * len(sample)
    names: Sequence[str | None] = header or [None] * len(sample)
    dated = list(calendar(header or (), sample).values())
    roles = [
        known.get(name or "") or _guess_role(name, index == 0, cells, notation)
        for index, (name, cells) in enumerate(zip(names, sample, strict=True))
    ]
    # Spreadsheets and loggers begin or end their lines with separators.
    end = max((index for index, cells in enumerate(sample) if any(cells)), default=0)
    for index, name in enumerate(names):
        if not (name or any(sample[index])) and (header or index > end):
            roles[index] = "padding"
    is_keyed = not header and roles.count("sensor") == 2 and any(map(are_paths, sample))
    for index in () if dated or "time" in roles else reversed(range(len(roles))):
        name, cells = names[index], sample[index]
        is_open = roles[index] == "sensor" and name not in known
        if is_open and _is_hidden_time(name, cells, is_keyed=is_keyed):
            dated.append(index)
            break
    return ["time" if index in dated else role for index, role in enumerate(roles)]


def column_names(header: Sequence[str] | None, roles: Sequence[str]) -> list[str]:
    # Without a header only sensors are counted, so that a time column in front shifts no name.
    numbered, names = iter(unnamed(len(roles))), []
    for index, role in enumerate(roles):
        is_sensor, name = role in ("sensor", "empty"), tidy_name(header[index]) if header else ""
        spare = (f"x{index}" if header else next(numbered)) if is_sensor else f"column {index + 1}"
        names.append(name or spare)
    return names


def _guess_role(name: str | None, is_first: bool, cells: Sequence[str], notation: Notation) -> str:
    if _PLAIN_LINES.fullmatch("\n".join(filled := list(filter(None, cells))) + "\n"):
        return _numeric_role(name, is_first, filled)
    label, kinds = words(name or ""), {cell: notation.kind(cell) for cell in set(cells)}
    of = {kind: [cell for cell in cells if kinds[cell] is kind] for kind in Kind}
    numbers, codes = of[Kind.NUMBER] + of[Kind.QUANTITY], of[Kind.CODE]
    if len(of[Kind.TIME]) > len(numbers) + len(codes) + len(of[Kind.WORD]) / 2:
        return "time"
    if not numbers:
        if _ONLY_TIME.fullmatch(label) and _TIME.search(label):
            return "time"
        is_silent = not codes + of[Kind.TIME] and all(map(is_fault, of[Kind.WORD]))
        is_remark = _REMARK.search(label) or (of[Kind.WORD] and _STATUS.search(label))
        return "empty" if is_silent and not is_remark else "text"
    if _are_codes(label, numbers, codes):
        return "text"
    if len(numbers) < len(of[Kind.WORD]) and len({*filterfalse(is_fault, of[Kind.WORD])}) > 3:
        return "text"
    return "sensor" if of[Kind.QUANTITY] else _numeric_role(name, is_first, numbers)


def _are_codes(label: str, numbers: Sequence[str], codes: Sequence[str]) -> bool:
    """Some ids and lists pass for numbers, as 0017, 4F and 4,8 do, but not all of a column's."""
    units = {split_unit(cell)[1] for cell in numbers} - {""}
    if units and all(map(_HEX.fullmatch, numbers)) and (len(units) > 1 or len({*numbers}) == 1):
        return True
    if codes and (_LIST.search(label) or _ID.search(label)):
        return True
    # Otherwise it is a sensor with damaged numbers, which must be refused and not left out.
    identifiers = sum(map(bool, map(_IDENTIFIER.fullmatch, codes)))
    is_swamped = sum(code[0] not in "<>" for code in codes) > 2 * len(numbers)
    return is_swamped or (identifiers > max(2, len(numbers) / 10) and "." not in "".join(numbers))


def _numeric_role(name: str | None, is_first: bool, cells: Sequence[str]) -> str:
    """Numbers are no sensor only if their steps say so, and the more so the less the name does."""
    label = words(name or "")
    is_whole = all(cell.removesuffix(".0").isdecimal() for cell in cells)
    if _LIST.search(label) and all(re.fullmatch(r"\d\d?(,\d\d?)?", cell) for cell in cells):
        return "text" if 0 < sum("," in cell for cell in cells) < len(cells) else "sensor"
    if is_whole and name is not None and re.fullmatch(r"|unnamed \d+|index level \d+", label):
        return "counter" if is_first or name == "#" or label.startswith("index") else "sensor"
    if len(cells) > EVIDENCE_ROWS and all(map(_SHORT_HEX.fullmatch, cells)):
        return "id"
    is_time = bool(_TIME.search(label)) and name != "T"
    if not (is_whole or is_first or is_time):
        return "sensor"
    if (steps := steps_between(cells)) is None:
        return "sensor"
    usual = statistics.median_low(filter(None, steps)) if any(steps) else 0

    def mostly(low: float, high: float) -> bool:
        count = sum(low <= step / usual <= high for step in steps) if usual else 0
        return count >= _MOSTLY * len(steps)

    is_long = len(steps) >= EVIDENCE_ROWS
    if is_whole and not is_time:
        by_ones = mostly(1, 1) and abs(usual) <= 1
        # NO is also a gas, and Id a current: one row cannot tell, unless it starts the count.
        is_counted = by_ones if steps else is_first and cells[0] in ("0", "1")
        if _ONLY_COUNTER.fullmatch(label) and not _TOTAL.search(label):
            is_counted |= bool(_COUNTER.search(label)) or (is_long and min(steps) > 0)
        if is_counted and _MAYBE_COUNTER.search(label):
            return "counter"
        is_few = len({*cells}) <= max(1, len(cells) / 5) and (is_long or label != "id")
        if _ID.search(label) and (is_few or min(map(len, cells)) > 4):
            return "id"
        if by_ones and is_long and not _EPOCH.fullmatch(cells[0]):
            return "counter"
    if _TOTAL.search(label):
        return "sensor"
    is_epoch = all(map(_EPOCH.fullmatch, cells))
    if is_time:
        is_plain = bool(_ONLY_TIME.fullmatch(label))
        is_steady = usual > 0 and mostly(0.5, 2)
        is_clock = is_plain and (is_first or mostly(0, float("inf")) or not usual)
        return "time" if is_epoch or is_clock or (len(steps) > 3 and is_steady) else "sensor"
    # An unnamed clock ticks evenly, or else reads as a date of these years.
    is_ticking = mostly(0.999, 1.001) if name else mostly(0, 100) if is_epoch else mostly(0.9, 1.1)
    return "time" if is_first and is_ticking and len(steps) >= (4 if is_epoch else 20) else "sensor"


def _is_hidden_time(name: str | None, cells: Sequence[str], *, is_keyed: bool) -> bool:
    """Whether numbers are Unix times or a spreadsheet's days. Beside a key, they may be uneven."""
    is_epoch = all(map(_EPOCH.fullmatch, cells))
    if not (is_epoch or all(map(_SERIAL_DAY.fullmatch, cells))) or _TOTAL.search(words(name or "")):
        return False
    steps = list(filter(None, steps_between(cells) or ()))
    usual, slack = statistics.median_low(steps or [0]), 0.02 if is_epoch else 0.1
    even = sum(abs(step - usual) <= slack * abs(usual) for step in steps)
    is_even = even >= max(4, _MOSTLY * len(steps))
    if is_epoch:
        return is_even or is_keyed
    # Any other number is seldom a whole count of seconds.
    is_whole = all(abs(math.remainder(step * 86_400, 1)) < 0.1 for step in steps)
    is_fine = 2 * sum(len(cell) > len("45000.123") for cell in cells) > len(cells)
    return is_fine and (is_even or (is_whole and len(steps) >= EVIDENCE_ROWS))


def calendar(names: Sequence[str], sample: Sample) -> dict[str, int]:
    """The columns over which a time is spread, by what they hold. MM is a month, then a minute."""
    found: dict[str, int] = {}
    for index, name in enumerate(names):
        for part in _CALENDAR_PARTS.get(name.lstrip("#").strip().lower(), ()):
            # HR is also a pulse, and mm is rain.
            cells = (cell.removesuffix(".0") for cell in sample[index] if part != "second")
            numbers, most = (cell for cell in cells if cell[:1].isdecimal()), _CALENDAR[part][1]
            fits = all(n.isdecimal() and len(n) < 5 and int(n) <= most for n in numbers)
            if fits and found.setdefault(part, index) == index:
                break
    if "hour" not in found:
        found.pop("minute", None)  # Then `min` is more likely a minimum.
    is_time = any(pair <= found.keys() for pair in _CALENDAR_PAIRS)
    return {part: found[part] for part in _CALENDAR if part in found and is_time}
