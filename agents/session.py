"""An agent's conversation with the coordinator: join, then report, and join again if forgotten."""

import math
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from grassroots.protocol.messages import (
    EVENTS_MAX,
    HEARTBEAT_S,
    Beat,
    Event,
    Receipt,
    Roster,
    printable,
    report_period_s,
)

# News that should not wait for the next report still comes no faster than this.
_URGENT_S = 0.02
# Only one heartbeat in this many asks for a receipt.
_BEATS_A_RECEIPT = 5
# Until it has joined an agent may be unable to learn, so it asks more often than it would beat.
_JOINS_A_HEARTBEAT = 3
# Over a year of the alarms of a restless server.
_UNSENT_EVENTS_MAX = 10_000
# Longer than any notation of a time.
_SOURCE_TIME_CHARS_MAX = 64


@dataclass(frozen=True)
class Identity:
    name: str
    incarnation: int
    """Higher at every start."""
    address: str | None
    """Where neighbours can dial, if anywhere."""
    coordinator: str
    """Its key."""
    secret: bytes = field(repr=False)


class Session:
    def __init__(self, now: float) -> None:
        self.joined = False
        self.wants_model = False
        self.urgent = False
        self.events: deque[Event] = deque(maxlen=_UNSENT_EVENTS_MAX)
        """Those that the coordinator has not acknowledged."""
        self.heartbeat_s = HEARTBEAT_S
        self.event_count = 0
        self._heard_at, self._sent_at, self._reported_at = now, -math.inf, -math.inf
        self._origin = now
        self._report_s: float | None = None
        self._period_s = 0.0

    @property
    def beat_at(self) -> float:
        """When to send the next `Join`, or at least a `Beat`."""
        return self._sent_at + self.heartbeat_s / (1 if self.joined else _JOINS_A_HEARTBEAT)

    def report_at(self, pause_s: float) -> float:
        """When news may be reported, if reports are to be at least `pause_s` apart."""
        return self._reported_at + (_URGENT_S if self.urgent else max(self._period_s, pause_s))

    def sent(self, now: float) -> None:
        self._sent_at = now

    def reported(self, now: float) -> None:
        self._reported_at, self.urgent = now, False
        self._period_s = report_period_s(self._report_s, now - self._origin)

    def beat(self, serial: int, rows: int, now: float) -> Beat:
        return Beat(
            serial, rows, now - self._heard_at > (_BEATS_A_RECEIPT - 0.5) * self.heartbeat_s
        )

    def rejoin(self) -> None:
        self.joined, self._sent_at = False, -math.inf

    def welcome(self, roster: Roster, now: float) -> None:
        self.joined, self.urgent, self._heard_at = True, True, now
        self._origin, self._report_s = now - roster.elapsed_s, roster.report_s

    def acknowledge(self, receipt: Receipt, now: float) -> None:
        self._heard_at, self.wants_model = now, receipt.wants_model
        while self.events and self.events[0].number <= receipt.events:
            self.events.popleft()
            self.urgent = bool(self.events)
        if self.joined and not receipt.known:
            self.rejoin()

    def note(self, record: dict[str, Any], life: int, at_s: float, *, live: bool) -> None:
        self.event_count += 1
        time = record.get("time") and printable(record["time"][:_SOURCE_TIME_CHARS_MAX])
        self.events.append(
            Event(
                life,
                self.event_count,
                record["event"],
                record["cause"],
                tuple(record["sensors"]),
                printable(record.get("detail", "")),
                at_s,
                record["row"],
                time,
                record.get("finding"),
                live,
                record.get("muted", False),
            )
        )
        self.urgent = True

    def unsent(self) -> tuple[Event, ...]:
        """As many of the oldest events as a report holds."""
        return tuple(islice(self.events, EVENTS_MAX))

    def is_lost(self, now: float) -> bool:
        """Whether the coordinator has not answered for a while."""
        beats = (_BEATS_A_RECEIPT if self.joined else 0) + 1.5
        return now - self._heard_at > beats * self.heartbeat_s
