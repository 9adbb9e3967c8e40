"""Times as seconds, by which the readings of a long table are put in order."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.limits import FEATURES_MAX
from grassroots.streams.tables.pivot import links

_CLOCK = re.compile(r"(\d+(?=:)|(?<=[ T])\d\d)[:.](\d\d)(?:[:.](\d\d)(?:[.,:](\d+))?)?(?![.\d])")
_ZONE_NAME = re.compile(r"(?<=[-+]\d{4}) .*|\[.*\]$")
"""After the offset, which says all."""
_PLAIN_ISO = re.compile(r"(?:\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]++Z?\n)++", re.A)
_EITHER_WAY = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d")
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_EPOCH_SCALES = ((1e20, math.nan), (1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3), (-math.inf, 1.0))
"""Unix times of these years tell their unit by their size."""


def all_seconds(texts: Sequence[str]) -> Array:
    """(m, 2): the `seconds` of each. Many share a time, and NumPy reads plain ISO 8601 at once."""
    known = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    table, joined = None, "\n".join(known)
    if _PLAIN_ISO.fullmatch(f"{joined}\n"):
        with suppress(ValueError):
            table = np.array(joined.replace("Z", "").split("\n"), "M8[us]").astype(float) / 1e6
    table = np.array(list(map(seconds, known))) if table is None else np.column_stack([table] * 2)
    return table[np.fromiter(map(known.__getitem__, texts), np.intp, len(texts))]


def seconds(text: str) -> tuple[float, float]:
    """The time if 03/04 is in March, and if it is in April. NaN where it is no time."""
    try:
        if ":" in text or text[4:5] == "-":
            moment = datetime.fromisoformat(text)
            time = (moment - (_EPOCH_UTC if moment.tzinfo else _EPOCH)).total_seconds()
        else:
            time = float(text.replace(",", "."))
            time *= next((scale for least, scale in _EPOCH_SCALES if time > least), math.nan)
    except ValueError:
        # The library takes 50 µs, so it is asked only once for each hour.
        text, rest = _ZONE_NAME.sub("", text), 0.0
        if match := _CLOCK.search(text):
            days, hour = divmod(int(match[1]), 24)
            rest = 86_400 * days + 60 * int(match[2]) + float(f"{match[3] or 0}.{match[4] or 0}")
            text = f"{text[: match.start()]}{hour}:00{text[match.end() :]}"
        return _parse(text, False) + rest, _parse(text, True) + rest
    return time, time


@lru_cache(2**16)
def _parse(text: str, is_day_first: bool) -> float:
    from dateutil.parser import parse

    date = _EITHER_WAY.match(text)
    is_day_first = bool(date and (is_day_first or date[2] == "."))
    if date and int(date[3 if is_day_first else 1]) > 12:
        return math.nan
    try:
        moment = parse(text, dayfirst=is_day_first, default=_EPOCH, tzinfos=_zone)
        return float(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except (ValueError, OverflowError):
        return math.nan


def _zone(name: str | None, offset_s: int | None) -> int:
    """A name alone could be of several zones, but those of summer time are an hour ahead."""
    return offset_s or 3600 * bool(re.fullmatch(r"\w+DT|[CEW]EST|BST|MESZ", name or ""))


def falls(texts: Sequence[str]) -> bool:
    """Whether the first few times run backwards."""
    return len(texts) > 5 and bool((np.diff(all_seconds(texts[:6]), axis=0) < 0).all(axis=0).any())


def timestamp(unix_s: float) -> str:
    """For a reading that brings no time of its own."""
    return datetime.fromtimestamp(unix_s, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Survey:
    """What a file's times show, for both ways of reading a date such as 03/04."""

    def __init__(self) -> None:
        self._low, self._high = np.full(2, np.inf), np.full(2, -np.inf)
        self._last, self._lasts = np.full((1, 2), -np.inf), np.full((FEATURES_MAX + 1, 2), -np.inf)
        self._count, self._setbacks, self._own_setbacks = 0, np.zeros(2), np.zeros(2)

    def see(self, sensors: Array, times: Array) -> None:
        self._low = np.minimum(self._low, times.min(axis=0))
        self._high = np.maximum(self._high, times.max(axis=0))
        self._setbacks += (np.diff(times, axis=0, prepend=self._last) < 0).sum(axis=0)
        (earlier, later, _), before = links(sensors), self._lasts[sensors]
        before[later] = times[earlier]
        self._own_setbacks += (times < before).sum(axis=0)
        self._lasts[sensors], self._last, self._count = times, times[-1:], self._count + len(times)

    @property
    def way(self) -> int | None:
        """The one that makes every date valid, and the file shortest."""
        return None if np.isnan(self._high).all() else int(np.nanargmin(self._high - self._low))

    def is_in_order(self, way: int) -> bool:
        """Also if the clock was set back now and then, for all the sensors at once."""
        setbacks, sensors = self._setbacks[way], np.isfinite(self._lasts[:, way]).sum()
        is_for_all = self._own_setbacks[way] > setbacks * (sensors + 1) / 2
        return bool(not setbacks or (is_for_all and setbacks <= 2 + self._count / 100))
