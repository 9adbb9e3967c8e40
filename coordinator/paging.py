"""Which notice one destination gets next, and when. It does no I/O and reads no clock.

- News waits a moment, so that alarms which strike together are told as their fleet-wide event.
- Something that keeps beginning and ending is left open at the receiver until it has been calm
  for a while. So a fault is never hidden behind a notice which said that all was well.
- Many events at once, or more than the rate allows, are told as one.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from grassroots.coordinator.events import FLEET, OPENING, PRESENCE, Record

# Events that come within this time go out together.
GATHER_S = 1.5
CALM_S = 900.0
FLAPS = 4
"""How many beginnings in a row are told, when less than `CALM_S` lies between them."""
# Even then another cause or sensor is news, up to this many beginnings.
_FLAPS_MAX = 10
# More like events than this, at one time, are one notice.
_SINGLES_MAX = 5
# So that a storm does not bury a person: this many notices at once, and then one in each period.
_BURST = 20
_PERIOD_S = 30.0
# How many events a notice of many lists, and how many agents its text names.
_LISTED_MAX = 50
_NAMED_MAX = 10
# What has been told is remembered for only this many, to bound the memory.
_TOLD_MAX = 4_096


class Notice(NamedTuple):
    body: Record | None
    """None if these events need no telling after all."""
    events: Sequence[str]
    """The ids of all that it settles."""
    told: Sequence[Record] = ()


@dataclass
class _Subject:
    """One agent's alarm, or one of its findings, or its presence."""

    waiting: dict[str, float] = field(default_factory=dict)
    """When each event came, by id."""
    streak: list[tuple[str, ...]] = field(default_factory=list)
    """What was told of each beginning since it was last calm."""
    stirred_at: float = -math.inf


class _Turn(NamedTuple):
    at: float
    record: Record
    events: list[str]


class Pager:
    def __init__(self) -> None:
        self._records: dict[str, Record] = {}
        self._subjects: dict[tuple[str, object], _Subject] = {}
        self._told: dict[str, None] = {}
        self._paid_at = -math.inf
        """When the notices so far would have been sent, one each `_PERIOD_S`."""

    @property
    def waiting(self) -> int:
        return len(self._records)

    def hear(self, news: Iterable[Record], changed: Iterable[Record], now: float) -> None:
        """An event is told as it stands by then, so `changed` holds any that may be waiting."""
        self._records |= {r["id"]: r for r in changed if r["id"] in self._records}
        for record in news:
            subject = self._subjects.setdefault(_about(record), _Subject())
            if now - subject.stirred_at >= CALM_S and not subject.waiting:
                subject.streak.clear()
            self._records[record["id"]] = record
            subject.waiting[record["id"]] = subject.stirred_at = now

    def next(self, now: float) -> Notice | float:
        """The notice to send, or when to ask again. It stays next until it is `settled`."""
        if folded := [id_ for id_, record in self._records.items() if self._is_folded(record)]:
            return Notice(None, folded)
        self._subjects = {
            about: subject
            for about, subject in self._subjects.items()
            if subject.waiting or now - subject.stirred_at < CALM_S
        }
        turns = [self._turn(subject) for subject in self._subjects.values() if subject.waiting]
        if not turns:
            return math.inf
        first = min(turns, key=lambda turn: turn.at)
        allowed_at = self._paid_at - (_BURST - 1) * _PERIOD_S
        if now < (due := max(first.at, allowed_at)):
            return due
        alike = [
            turn
            for turn in turns
            if turn.at <= now + GATHER_S and turn.record["event"] == first.record["event"]
        ]
        if len(alike) <= min(_SINGLES_MAX, 1 + (now - allowed_at) / _PERIOD_S):
            return Notice(_single(first), first.events, [first.record])
        events = [id_ for turn in alike for id_ in turn.events]
        return Notice(_digest(alike), events, [turn.record for turn in alike])

    def settled(self, notice: Notice, now: float) -> None:
        for record in notice.told:
            if record["event"] in OPENING:
                self._subjects[_about(record)].streak.append(_signature(record))
                self._told[record["id"]] = None
        while len(self._told) > _TOLD_MAX:
            del self._told[next(iter(self._told))]
        for id_ in notice.events:
            del self._subjects[_about(self._records.pop(id_))].waiting[id_]
        if notice.body:
            self._paid_at = max(self._paid_at, now) + _PERIOD_S

    def _is_folded(self, record: Record) -> bool:
        """An alarm that was told before the others came still has its own end told."""
        return "part_of" in record and not any(id_ in self._told for id_ in record.get("ends", ()))

    def _turn(self, subject: _Subject) -> _Turn:
        ids = list(subject.waiting)
        if len(subject.streak) < FLAPS:
            return _Turn(subject.waiting[ids[0]] + GATHER_S, self._records[ids[0]], ids[:1])
        for index, id_ in enumerate(ids if len(subject.streak) < _FLAPS_MAX else ()):
            record = self._records[id_]
            if record["event"] in OPENING and _signature(record) not in subject.streak:
                return _Turn(subject.waiting[id_] + GATHER_S, record, ids[: index + 1])
        return _Turn(subject.stirred_at + CALM_S, self._records[ids[-1]], ids)


def _about(record: Record) -> tuple[str, object]:
    return record["agent"], "presence" if record["event"] in PRESENCE else record["finding"]


def _signature(record: Record) -> tuple[str, ...]:
    return record["cause"], *record["sensors"][:1]


def _single(turn: _Turn) -> Record:
    record, skipped = turn.record, len(turn.events) - 1
    about = record["detail"] or ", ".join(record["sensors"])
    text = f"{record['agent']}: {record['event']}, {record['cause']}" + (about and f" ({about})")
    if "unmuted" in record:
        record, text = record | {"muted": False}, f"{text}. It outlasted its mute"
    if skipped:
        text += f". It has been coming and going: {skipped:,} more events are in the record"
    return record | {"skipped": skipped, "text": text}


def _digest(turns: Sequence[_Turn]) -> Record:
    """In the shape of one event, so that a receiver need know no other."""
    records = sorted((turn.record for turn in turns), key=lambda record: record["time"])
    first, names = records[0], list(dict.fromkeys(record["agent"] for record in records))
    causes = ", ".join(dict.fromkeys(record["cause"] for record in records))
    more = f" and {len(names) - _NAMED_MAX:,} more" * (len(names) > _NAMED_MAX)
    detail = f"{causes}: {', '.join(names[:_NAMED_MAX])}{more}"
    return {
        "id": f"{FLEET}/{first['id']}/several",
        "time": first["time"],
        "agent": FLEET,
        "event": first["event"],
        "cause": "several",
        "sensors": list(dict.fromkeys(s for record in records for s in record["sensors"][:1])),
        "detail": detail,
        "muted": False,
        "agents": names,
        "events": [_single(turn) for turn in turns[:_LISTED_MAX]],
        "text": f"{FLEET}: {len(records):,} events, {first['event']} ({detail})",
    }
