"""The names of columns: how they are tidied, matched and shown."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError, MissingColumnsError

# About a line of names, and a few lines for someone who is looking for one.
_NAMES_SHOWN, CHOICES_SHOWN = 12, 30
# Enough to know a cell by, on one line with the rest of the message.
_QUOTED_CHARS_MAX = 60


def unnamed(count: int) -> list[str]:
    return [f"x{index}" for index in range(count)]


def listing(names: Iterable[str], shown: int = _NAMES_SHOWN) -> str:
    names = [name if name.isprintable() else repr(name) for name in names]
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def quote(value: object) -> str:
    """A value as a message shows it: short, and with control characters escaped."""
    text = str(value)
    return repr(text if len(text) <= _QUOTED_CHARS_MAX else f"{text[: _QUOTED_CHARS_MAX - 3]}...")


def tidy_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.replace("\0", "").split()))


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
        kind = MissingColumnsError if missing else DataError
        raise kind(f"the columns do not match: {'; '.join(problems)}")
    return np.array(found, dtype=np.intp)


def rejoined(pieces: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names in an option that was cut at every comma, though a name may hold some."""
    whole = {_tight(name): name for name in names if "," in name}
    most, found, start = max((name.count(",") for name in whole), default=0), [], 0
    while start < len(pieces):
        stops = range(min(start + most + 1, len(pieces)), start, -1)
        spans = ((stop, whole.get(_tight(",".join(pieces[start:stop])))) for stop in stops)
        start, name = next(((s, n) for s, n in spans if n), (start + 1, pieces[start]))
        found.append(name)
    return found


def _tight(name: str) -> str:
    return re.sub(r" ?, ?", ",", fold(name).strip('"'))


def suggestion(absent: str, names: Sequence[str]) -> str:
    close = difflib.get_close_matches(absent, names, n=1)
    return f"did you mean {listing(close)}?" if close else f"it has {listing(names, CHOICES_SHOWN)}"
