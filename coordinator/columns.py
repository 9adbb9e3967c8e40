"""The model's columns, which are the union of the agents'. Within an epoch they are only appended.

So any earlier summary is one of the first few columns, and an agent can widen it by itself.
"""

import re
from collections.abc import Iterator, Sequence

from grassroots.core.columns import fold, listing, locate, match_columns, unnamed
from grassroots.core.errors import DataError, GrassrootsError, MissingColumnsError
from grassroots.core.settings.learning import Learning
from grassroots.learning.registry import make_learner
from grassroots.protocol.messages import Join, printable

_NUMBERED = re.compile(r"x\d+")
_WORD = re.compile(r"\d+|[^\W\d_]+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Shorter words, such as `in`, `max` and `NOx`, are a letter apart on purpose.
_SLIP_LETTERS_MIN = 4
_SLIPS_SHOWN = 3
_IF_SILENT = ". If a feed's sensor is only silent for now, name them all in --columns"


def judge(join: Join, columns: tuple[str, ...], epoch: int, settings: Learning) -> tuple[str, ...]:
    """The model's columns with this agent in it. Raises `GrassrootsError` to refuse it.

    An agent is never refused for a change that its source made while it ran.
    """
    # A coordinator that has lost its folder must come to the order that the agents have.
    if join.model and join.epoch >= epoch and join.model[: len(columns)] == columns:
        columns = unite(columns, join.model, settings)
    if join.columns is None:
        return columns
    # After a reset, agents return in any order. The first may have too few columns on its own,
    # and the next may be linked to it only by those of a third.
    earlier = join.model if join.model and join.epoch < epoch else ()
    is_returning = None not in locate(earlier, join.columns)
    if is_returning and not columns and len(join.columns) < settings.components:
        columns = earlier
    is_linked = is_returning and not set(earlier).isdisjoint(columns)
    try:
        return unite(columns, join.columns, settings, is_linked=is_linked)
    except GrassrootsError:
        if join.added is not None and columns:
            return columns
        raise


def remarks_on(join: Join, columns: tuple[str, ...], settings: Learning) -> tuple[str, ...]:
    """What an operator should know of the columns of an agent that was admitted."""
    if join.columns is None:
        return ()
    try:
        unite(columns, join.columns, settings)
    except GrassrootsError as error:
        return (printable(f"the source has changed, and the model cannot follow: {error}"),)
    return tuple(map(printable, slips(join.columns, columns, join.added or ())))


def unite(
    columns: tuple[str, ...], own: Sequence[str], settings: Learning, *, is_linked: bool = False
) -> tuple[str, ...]:
    """The columns, and then those of `own` that they lack. Raises `GrassrootsError`.

    The two must have one in common, unless it is known that other agents' columns link them.
    """
    if not columns:
        return tuple(own)
    try:
        match_columns(own, columns)
    except DataError as error:
        mismatch = error
    else:
        return columns
    shared = set(locate(own, columns)) - {None}
    wider = (*columns, *(name for index, name in enumerate(own) if index not in shared))
    if not (shared or is_linked):
        raise DataError(
            f"it has no column in common with the model: it has {listing(own)}, and the model "
            f"has {listing(columns)}"
        )
    is_unnamed = any(list(names) == unnamed(len(names)) for names in (own, columns))
    if is_unnamed and all(map(_NUMBERED.fullmatch, wider)):
        raise DataError(f"{mismatch}. Columns without names cannot be matched up: add a header")
    # Whether there are enough columns for the components is judged once all are known.
    if len(wider) >= settings.components and not make_learner(settings, wider).widens:
        why = f"A model of {len(wider):,} columns"
        why = why if settings.method == "covariance" else f"The method {settings.method}"
        hint = _IF_SILENT if isinstance(mismatch, MissingColumnsError) else ""
        raise DataError(f"{mismatch}. {why} needs the same ones at every agent{hint}")
    return wider


def slips(own: Sequence[str], columns: Sequence[str], added: Sequence[str] = ()) -> tuple[str, ...]:
    """A remark on each of `own` that is spelled much like an earlier column which it lacks.

    A running source keeps a column that has left, so one that it `added` is held against them all.
    """
    if None not in (places := locate(own, columns)) and not added:
        return ()
    earlier: dict[tuple[str, ...], str] = {}
    lacking: dict[tuple[str, ...], str] = {}
    found, late = [], set(added)
    for name, place in zip(columns, places, strict=True):
        keys = dict.fromkeys(_spellings(name), name)
        rivals = {} if place is None else earlier if own[place] in late else lacking
        others = [rivals[key] for key in keys if key in rivals]
        earlier |= keys
        lacking |= keys if place is None else {}
        if other := next((other for other in others if not _are_siblings(name, other)), None):
            found.append(
                f"the column {listing([name])} looks like a slip for {listing([other])}, or the "
                "other way round, and they are learned as two sensors"
            )
    return tuple(found[:_SLIPS_SHOWN])


def _words(name: str) -> list[str]:
    return _WORD.findall(fold(_CAMEL.sub(" ", name)))


def _spellings(name: str) -> Iterator[tuple[str, ...]]:
    """Two names share one if they differ in punctuation, or by one slip in a long word."""
    words = _words(name)
    numbers = [word for word in words if word.isdecimal()]
    yield "".join(words) or name, *numbers
    for index, word in enumerate(words):
        if len(word) >= _SLIP_LETTERS_MIN and not word.isdecimal():
            before, after = "".join(words[:index]), "".join(words[index + 1 :])
            for at in range(len(word)):
                yield before + word[:at] + word[at + 1 :] + after, *numbers


def _are_siblings(first: str, second: str) -> bool:
    """As `accelx` and `accely` are, or `xaccel` and `yaccel`."""
    one, other = "".join(_words(first)), "".join(_words(second))
    return one != other and (one[:-1] == other[:-1] or one[1:] == other[1:])
