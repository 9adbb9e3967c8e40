"""An agent's conversation with the coordinator: join, then report, and join again if forgotten."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from grassroots.protocol.messages import (
    EVENTS_MAX,
    Alarm,
    Join,
    Receipt,
    Roster,
    heartbeat_s,
    printable,
    report_period_s,
)

JOIN_RETRY_S = 1.0
# News that should not wait for the next report still comes no faster than this.
URGENT_S = 0.02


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
    def __init__(self, identity: Identity, now: float) -> None:
        self.identity = identity
        self.joined = False
        self.wants_model = False
        self.urgent = False
        self.alarms: deque[Alarm] = deque(maxlen=EVENTS_MAX)
        """Those that the coordinator has not acknowledged."""
        self.heartbeat_s = heartbeat_s(None)
        self._alarm_count = 0
        self._heard_at, self._sent_at = now, -math.inf
        self._origin, self._period_s = now, 0.0
        self._report_s: float | None = None

    def due(self, *, changed: bool) -> float:
        """When to send the next `Join` or `Report`."""
        if not self.joined:
            return self._sent_at + JOIN_RETRY_S
        if self.urgent:
            return self._sent_at + URGENT_S
        return self._sent_at + (self._period_s if changed else self.heartbeat_s)

    def sent(self, now: float) -> None:
        self._sent_at, self.urgent = now, False
        period_s = report_period_s(self._report_s, now - self._origin)
        self._period_s = min(period_s, self.heartbeat_s)

    def join(self, epoch: int, columns: tuple[str, ...] | None) -> Join:
        me = self.identity
        return Join(me.name, me.secret, me.incarnation, epoch, me.address, columns)

    def rejoin(self) -> None:
        self.joined, self._sent_at = False, -math.inf

    def welcome(self, roster: Roster, interval_s: float | None, now: float) -> None:
        self.joined, self.urgent, self._heard_at = True, True, now
        self.heartbeat_s = heartbeat_s(interval_s)
        self._origin = now - roster.elapsed_s
        self._report_s = roster.report_s

    def acknowledge(self, receipt: Receipt, now: float) -> None:
        self._heard_at, self.wants_model = now, receipt.wants_model
        while self.alarms and self.alarms[0].number <= receipt.alarms:
            self.alarms.popleft()
        if self.joined and not receipt.known:
            self.rejoin()

    def note(self, event: dict[str, Any]) -> None:
        self._alarm_count += 1
        cause, sensors = printable(event["cause"]), tuple(event["sensors"][:16])
        self.alarms.append(Alarm(self._alarm_count, event["event"], cause, sensors))
        self.urgent = True

    def is_lost(self, now: float) -> bool:
        """Whether the coordinator has not answered for a while."""
        return now - self._heard_at > 2.5 * self.heartbeat_s
