"""Times as seconds, by which the readings of a long table are put in order."""

import math
import re
from datetime import UTC, datetime
from functools import lru_cache

_MINUTES = re.compile(r"(?:(?<=\d):|(?<=[ T]\d\d)\.)(\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?")
_EITHER_WAY = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d")
_EPOCH = datetime(1970, 1, 1)
_EPOCH_UTC = _EPOCH.replace(tzinfo=UTC)
_EPOCH_SCALES = ((1e20, math.nan), (1e17, 1e-9), (1e14, 1e-6), (1e11, 1e-3), (-math.inf, 1.0))
"""Unix times of these years tell their unit by their size."""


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
        match = _MINUTES.search(text)
        rest = 60 * int(match[1]) + float((match[2] or "0").replace(",", ".")) if match else 0
        hour = _MINUTES.sub(":00", text, count=1)
        return _parse(hour, False) + rest, _parse(hour, True) + rest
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


def timestamp(unix_s: float) -> str:
    """For a reading that brings no time of its own."""
    return datetime.fromtimestamp(unix_s, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
