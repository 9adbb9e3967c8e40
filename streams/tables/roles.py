"""The one guess: what each column is, by its name and its first cells.

| Role | The column |
|---|---|
| `sensor`, `empty` | is learned, though an empty one has had no number yet |
| `time` | tells the time, or a part of it |
| `key`, `value` | names the sensor, or holds its reading, in a long table |
| `counter`, `id`, `text`, `ignored` | is left out |
"""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse, pairwise

from grassroots.streams.tables.notation import Kind, Notation, is_fault, split_unit

Sample = Sequence[Sequence[str]]
"""For each column, its first cells as stripped text."""

_PLAIN_LINES = re.compile(r"(?:[-+]?\d++(?:[.,]\d++)?(?:[eE][-+]?\d++)?\n)++", re.A)
_EPOCH = re.compile(r"[12]\d{9}(?:\d{3}){0,3}(?:[.,]\d*)?")
_HEX = re.compile(r"(?:0x)?[\da-f]+", re.I)
_SHORT_HEX = re.compile(r"\d+E\d+")
_EVIDENCE_ROWS = 10
"""Fewer even steps than this could be chance."""
_LONG_WIDTH_MAX = 200
"""Of a long table, whose other columns only describe a reading."""
_MOSTLY = 0.8
"""A logger may restart its count, or miss a beat."""


def _any(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{words.replace(' ', '|').replace('~', ' ')})\b")


# These match a name's words, in lower case. ~ stands for a blank.
_TIME_WORDS = (
    "time timestamp stamp date datetime epoch unix unixtime ts clock elapsed uptime runtime millis "
    "micros seconds zeit zeitstempel datum temps tiempo fecha yyyymmdd[hms]*"
)
_TIME_UNITS = "[mnuµ]?s m?secs? min minutes h hours days utc local relative rel since start in"
_TIME = _any(f"{_TIME_WORDS} ^t$ ^t~(?:{_TIME_UNITS})$ ^x~value at$ ^m?s$ ^sec$")
_ONLY_TIME = re.compile(rf"(?:{_any(f'{_TIME_WORDS} {_TIME_UNITS}').pattern} ?)+")
_TOTAL = _any(r"\w*bytes octets packets total sum energy [km]?wh volume odometer pulses count")
_COUNTER = _any("index idx row seq sequence rec record recno entry scan frame line nr sample")
_MAYBE_COUNTER = _any("^id$ no$ ^n$ num number count counter")
_ID = _any(
    r"\w+~id$ (?:tag|item|sensor|device|dev|node|station|unit|site|machine)id$ serial sn$ address "
    "addr$ imei mac$"
)
_MAYBE_ID = _any(r"^id$ \w+~(?:no|nr|number)$ ^(?:stn|station|site|node|device)$")
_REMARK = _any(
    "comments? notes? remarks? descriptions? annotations? events? messages? bemerkung kommentar"
)
_STATUS = _any(
    "status state mode phase quality validity valid integrity dataintegrity flags? qualifiers? "
    "codes alarms errors questionable substituted units? uom einheit ^ns$"
)
_VALUE = _any(r"\w*value \w*wert val ^v$ valeur valor ^state$ ^reading$ ^result$ ^measurement$")
_SURE_KEYS = "field entity tag(?:name|id|path)? var(?:name|iable)? series param(?:eter)? metric"
_SURE_KEYS += " measure signal channel topic (?:data)?point item(?:id)? key quantity"
_KEYS = [_any(word) for word in f"{_SURE_KEYS} type sensor(?:id)? name measurement".split()]
_CALENDAR = {
    "year": "year yr yy yyyy jahr",
    "month": "month mon mo mm monat",
    "day": "day dy dd tag",
    "doy": "doy jday",
    "hour": "hour hr hh stunde",
    "minute": "minute min mn mi mm",
    "second": "second sec ss",
}
_CALENDAR_PARTS = {word: [part] for part, usual in _CALENDAR.items() for word in usual.split()}
_CALENDAR_PARTS["mm"] = ["month", "minute"]


def words(name: str) -> str:
    """`lastChanged_at` to `last changed at`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_time_name(name: str) -> bool:
    return bool(_TIME.search(words(name)))


def is_remark_name(name: str) -> bool:
    return bool(_REMARK.search(words(name)))


def guess_role(name: str | None, is_first: bool, cells: Sequence[str], notation: Notation) -> str:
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
    if codes and (_STATUS.search(label) or _ID.search(label)):
        return True
    has_fractions = any("." in cell for cell in numbers)
    return len(codes) > (len(numbers) if has_fractions else max(2, len(numbers) / 10))


def _numeric_role(name: str | None, is_first: bool, cells: Sequence[str]) -> str:
    """Numbers are no sensor only if their steps say so, and the more so the less the name does."""
    label = words(name or "")
    is_whole = all(cell.removesuffix(".0").isdecimal() for cell in cells)
    if _STATUS.search(label) and all(re.fullmatch(r"\d\d?(,\d\d?)?", cell) for cell in cells):
        return "text" if 0 < sum("," in cell for cell in cells) < len(cells) else "sensor"
    if is_whole and name is not None and re.fullmatch(r"|unnamed \d+|index level \d+", label):
        return "counter" if is_first or label.startswith("index") else "sensor"
    if len(cells) > _EVIDENCE_ROWS and all(map(_SHORT_HEX.fullmatch, cells)):
        return "id"
    is_time = bool(_TIME.search(label)) and name != "T"
    if not (is_whole or is_first or is_time):
        return "sensor"
    try:
        steps = [b - a for a, b in pairwise(float(cell.replace(",", ".")) for cell in cells)]
    except ValueError:
        return "sensor"
    usual = statistics.median_low(filter(None, steps)) if any(steps) else 0

    def mostly(low: float, high: float) -> bool:
        count = sum(low <= step / usual <= high for step in steps) if usual else 0
        return count >= _MOSTLY * len(steps)

    is_long = len(steps) >= _EVIDENCE_ROWS
    if is_whole and not is_time:
        by_ones = mostly(1, 1) and abs(usual) <= 1
        if _COUNTER.search(label) and (by_ones or (mostly(0.1, 10) and not _TOTAL.search(label))):
            return "counter"
        # NO is also a gas, and Id a current: one row cannot tell, unless it starts the count.
        is_counted = by_ones if steps else is_first and cells[0] in ("0", "1")
        if is_counted and _MAYBE_COUNTER.search(label):
            return "counter"
        if _ID.search(label) or (_MAYBE_ID.search(label) and is_long and len({*cells}) <= 2):
            return "id"
        if by_ones and is_long and not _EPOCH.fullmatch(cells[0]):
            return "counter"
    if _TOTAL.search(label):
        return "sensor"
    is_epoch = all(map(_EPOCH.fullmatch, cells))
    if is_time:
        is_plain = bool(_ONLY_TIME.fullmatch(label))
        is_clock = is_plain and (is_first or mostly(0, float("inf")) or not usual)
        return "time" if is_epoch or is_clock or (len(steps) > 3 and mostly(0.5, 2)) else "sensor"
    # An unnamed clock ticks evenly, or else reads as a date of these years.
    is_ticking = mostly(0.999, 1.001) if name else mostly(0, 100) if is_epoch else mostly(0.9, 1.1)
    return "time" if is_first and is_ticking and len(steps) >= (4 if is_epoch else 20) else "sensor"


def calendar(names: Sequence[str]) -> dict[str, int]:
    """The columns over which a date is spread, by what they hold. MM is a month, then a minute."""
    found: dict[str, int] = {}
    for index, name in enumerate(names):
        for part in _CALENDAR_PARTS.get(name.lstrip("#").strip().lower(), ()):
            if found.setdefault(part, index) == index:
                break
    if "year" not in found or not ("doy" in found or {"month", "day"} <= found.keys()):
        return {}
    # Without the hour, `min` is more likely a minimum.
    return {p: found[p] for p in _CALENDAR if p in found and ("hour" in found or p[:3] != "min")}


def find_long(names: Sequence[str], roles: Sequence[str], sample: Sample) -> dict[int, str]:
    """The `value` column and the `key` columns, if each line is one reading of one sensor."""
    labels = list(map(words, names)) if len(names) <= _LONG_WIDTH_MAX else []
    if not labels or (value := _find_value(labels, roles)) is None:
        return {}
    keys = [
        index
        for index, (label, role, cells) in enumerate(zip(labels, roles, sample, strict=True))
        if index != value and (role == "key" or _is_key(label, role, cells))
    ]
    is_named = any(key_rank(names[index]) < len(_KEYS) for index in keys)
    is_sure = "key" in roles or any(key_rank(names[i]) < len(_SURE_KEYS.split()) for i in keys)
    groups = list(zip(*(sample[index] for index in keys), strict=True))
    for index, role in enumerate(roles if keys and not is_sure else ()):
        # What else is measured on the same line shows the key to be a machine's name.
        is_other = role == "sensor" and index not in (value, *keys)
        if is_other and not _STATUS.search(labels[index]):
            counts = Counter(group for group, _ in {*zip(groups, sample[index], strict=False)})
            if max(counts.values(), default=0) > 1 or len(counts) == len(groups):
                return {}
    signs = (is_named, bool(_VALUE.search(labels[value])), len({*groups}) > 1, "time" in roles)
    is_long = "key" in roles or (sum(signs) > 1 and (signs[-1] or all(signs[:2])))
    return dict.fromkeys(keys, "key") | {value: "value"} if keys and is_long else {}


def _find_value(labels: Sequence[str], roles: Sequence[str]) -> int | None:
    sensors = [index for index, role in enumerate(roles) if role == "sensor"]
    named = [index for index, label in enumerate(labels) if _VALUE.search(label)]
    choices = (
        [index for index, role in enumerate(roles) if role == "value"],
        [index for index in named if index in sensors],
        [index for index in sensors if not _STATUS.search(labels[index])],
        # The first sensors of an export may have words for values, as switches do.
        [index for index in named if roles[index] in ("text", "empty")][-1:],
    )
    found = next(filter(None, choices), [])
    return found[0] if len(found) == 1 else None


def _is_key(label: str, role: str, cells: Sequence[str]) -> bool:
    if role not in ("text", "id", "sensor") or _STATUS.search(label) or _REMARK.search(label):
        return False
    if any(key.search(label) for key in _KEYS):
        return role != "sensor" or all(map(str.isdecimal, cells))
    # What seldom repeats names a line, and not a sensor.
    return role != "sensor" and len({*cells}) <= max(_EVIDENCE_ROWS, len(cells) / 2)


def key_rank(name: str) -> int:
    """The lower, the likelier that a column of this name says what was measured."""
    return next((rank for rank, key in enumerate(_KEYS) if key.search(words(name))), len(_KEYS))


def is_value_name(name: str) -> bool:
    return bool(_VALUE.search(words(name)))
