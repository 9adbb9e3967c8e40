"""The agents' alarms and findings: the latest events, which are open, and which struck together."""

from collections import Counter, deque
from typing import Any, TypeAlias

from grassroots.protocol.messages import EVENTS_MAX, Event, Report

Record: TypeAlias = dict[str, Any]
"""An event as JSON holds it. `ended_s` and `part_of` are set later, if they come to apply."""

FLEET = "fleet"
FLEET_WIDE = "fleet-wide"
LATEST_MAX = 200
# Alarms are one event if they strike this many agents, and over half of them...
_TOGETHER_MIN = 3
# ...within this time, or within this many rows of files, which are read at any speed.
_TOGETHER_S = 120.0
_TOGETHER_ROWS = 60
_REMEMBERED = 64
_SENSORS_SHOWN = 3


class Events:
    def __init__(self) -> None:
        self.latest: deque[Record] = deque(maxlen=LATEST_MAX)
        self.open: dict[str, list[Record]] = {}
        """Each agent's `raised` and `standing` events that have not ended."""
        self.counts: Counter[str] = Counter()
        self._last: dict[str, tuple[int, int]] = {}
        self._raised: dict[str, deque[tuple[float, Record]]] = {}
        """Each agent's latest alarms, with where they lie in time or in its file."""
        self._together: deque[Record] = deque(maxlen=_REMEMBERED)

    def add(self, name: str, event: Event, agents: int, origin_s: float) -> None:
        """Take an event, unless it has come before. `origin_s` is the time of day of time 0."""
        if (event.life, event.number) <= self._last.get(name, (0, 0)):
            return
        self._last[name] = event.life, event.number
        self.counts[name] += 1
        record = {
            "id": f"{name}/{event.life}/{event.number}",
            "time_s": event.at_s - origin_s,
            "agent": name,
            "event": event.kind,
            "cause": event.cause,
            "sensors": list(event.sensors),
            "detail": event.detail,
            "row": event.row,
            "source_time": event.source_time,
            "finding": event.finding,
            "muted": event.muted,
        }
        self.latest.append(record)
        if event.kind in ("raised", "standing"):
            self.open[name] = [*self.open.get(name, ()), record][-_REMEMBERED:]
        elif event.kind != "learned":
            self._end(name, record)
        if event.kind == "raised" and not event.muted:
            place = event.at_s / _TOGETHER_S if event.live else event.row / _TOGETHER_ROWS
            self._raised.setdefault(name, deque(maxlen=_REMEMBERED)).append((place, record))
            self._group(place, agents)

    def settle(self, name: str, report: Report, agents: int, origin_s: float, now_s: float) -> None:
        """Take a report's events. What is still open then, though the agent knows nothing of it,
        was lost with its state."""
        for event in report.events:
            self.add(name, event, agents, origin_s)
        if len(report.events) == EVENTS_MAX:
            return
        for record in {r["finding"]: r for r in self.open.get(name, ())}.values():
            if not (report.alarm if record["finding"] is None else report.standing):
                kind = "cleared" if record["finding"] is None else "resolved"
                end = {"id": f"{record['id']}/end", "event": kind, "cause": "lost", "detail": ""}
                self.latest.append(ending := record | end | {"time_s": now_s - origin_s})
                self._end(name, ending)

    def shown(self) -> list[Record]:
        """The latest, with one event in place of those that struck together."""
        return [record for record in self.latest if "part_of" not in record]

    def drop(self, name: str) -> None:
        for by_name in (self.open, self._last, self._raised):
            by_name.pop(name, None)

    def _end(self, name: str, end: Record) -> None:
        ended = [
            record for record in self.open.get(name, ()) if record["finding"] == end["finding"]
        ]
        self.open[name] = [record for record in self.open.get(name, ()) if record not in ended]
        for record in ended:
            record["ended_s"] = end["time_s"]
            if "part_of" in record:
                end["part_of"] = record["part_of"]
        if "part_of" in end:
            self._close_together(end["part_of"])

    def _group(self, place: float, agents: int) -> None:
        near = [r for alarms in self._raised.values() for at, r in alarms if abs(at - place) <= 1]
        known = {record.get("part_of") for record in near}
        whole = next((one for one in self._together if one["id"] in known), None)
        if whole is None:
            if len({record["agent"] for record in near}) < max(_TOGETHER_MIN, agents // 2 + 1):
                return
            first = min(near, key=lambda record: (record["time_s"], record["row"]))
            whole = first | {"id": f"{FLEET}/{first['id']}", "agent": FLEET, "cause": FLEET_WIDE}
            whole.pop("ended_s", None)
            self._together.append(whole)
            self.latest.append(whole)
            self.open[whole["id"]] = [whole]
        for record in near:
            record.setdefault("part_of", whole["id"])
        whole["agents"] = sorted({*whole.get("agents", ()), *(r["agent"] for r in near)})
        sensors = Counter(sensor for record in near for sensor in record["sensors"])
        whole["sensors"] = [sensor for sensor, _ in sensors.most_common(_SENSORS_SHOWN)]
        whole["detail"] = f"{len(whole['agents'])} of {agents} machines at once"
        self._close_together(whole["id"])

    def _close_together(self, whole: str) -> None:
        """A fleet-wide event ends with the last of its alarms."""
        parts = [
            r for alarms in self._raised.values() for _, r in alarms if r.get("part_of") == whole
        ]
        if whole in self.open and all("ended_s" in part for part in parts):
            [record] = self.open.pop(whole)
            record["ended_s"] = max(part["ended_s"] for part in parts)
            end = {"id": f"{whole}/end", "event": "cleared", "cause": "recovered", "detail": ""}
            self.latest.append(record | end | {"time_s": record["ended_s"]})
