"""The fleet's events: the latest, which are open, which struck together, and who is to be told.

Whatever changes is handed out once as a `Write`, and `History` is the way back in.
"""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypeAlias

from grassroots.protocol.messages import EVENTS_MAX, Event, Report

Record: TypeAlias = dict[str, Any]
"""An event as JSON holds it. `docs/operating.md` lists the keys.

`time_s` and `ended_s` count from the coordinator's origin, and are not stored. They, `ended`,
`unmuted` and `part_of` are set later, if they come to apply.
"""

FLEET = "fleet"
FLEET_WIDE = "fleet-wide"
LATEST_MAX = 200
OPENING = ("raised", "standing", "dead", "left")
PRESENCE = ("dead", "left", "returned", "removed")
"""The kinds that concern an agent itself, and not its machine."""
# Alarms are one event if they strike this many agents, and over half of them...
_TOGETHER_MIN = 3
# ...within this time, or within this many rows of files, which are read at any speed.
_TOGETHER_S = 120.0
_TOGETHER_ROWS = 60
# Of an agent's open and raised events, and of the fleet's, so that a flood costs bounded memory.
_REMEMBERED = 64
_SENSORS_SHOWN = 3
_INHERITED = ("sensors", "row", "finding", "muted")
# The last second of the year 9999.
_TIME_S_MAX = 253_402_300_799.0


class Moment(NamedTuple):
    """Two times of day."""

    origin_s: float
    now_s: float


class Write(NamedTuple):
    """Store this in one transaction, before anything is sent."""

    records: Sequence[Record]
    """New or changed."""
    news: Sequence[Record]
    """Those of them that somebody should be told of."""
    last: Mapping[str, tuple[int, int]]
    """The life and number of each of these agents' last event."""


class History(NamedTuple):
    records: Sequence[Record] = ()
    """The latest, the open ones and the parts of those, in the order in which they came."""
    last: Mapping[str, tuple[int, int]] = {}


def iso(time_s: float) -> str:
    moment = datetime.fromtimestamp(min(max(time_s, 0), _TIME_S_MAX), UTC)
    return moment.isoformat(timespec="milliseconds")


def seconds(time: str) -> float:
    """The inverse of `iso`."""
    return datetime.fromisoformat(time).timestamp()


def stored(record: Record) -> Record:
    """What stays true of a record after a restart."""
    return {key: value for key, value in record.items() if key not in ("time_s", "ended_s")}


class Events:
    def __init__(self, history: History | None = None, origin_s: float = 0.0) -> None:
        self.latest: deque[Record] = deque(maxlen=LATEST_MAX)
        self.open: dict[str, list[Record]] = {}
        """Each agent's `raised` and `standing` events that have not ended."""
        self.absent: dict[str, Record] = {}
        """Each agent's `dead` or `left` event, until it returns."""
        self.counts: Counter[str] = Counter()
        """Since this coordinator started."""
        self.is_stalled = False
        """Whether the last `Write` failed. Agents must then hold on to their events."""
        self._last: dict[str, tuple[int, int]] = {}
        self._raised: dict[str, deque[tuple[float, Record]]] = {}
        """Each agent's latest alarms, with where they lie in time or in its file."""
        self._together: deque[Record] = deque(maxlen=_REMEMBERED)
        self._changed: dict[str, Record] = {}
        self._news: list[Record] = []
        self._advanced: set[str] = set()
        if history:
            self._restore(history, origin_s)

    def add(self, name: str, event: Event, agents: int, origin_s: float) -> None:
        """Take an event, unless it has come before. `origin_s` is the time of day of time 0."""
        if (event.life, event.number) <= self._last.get(name, (0, 0)):
            return
        self._last[name] = event.life, event.number
        self._advanced.add(name)
        self.counts[name] += 1
        record = _record(f"{name}/{event.life}/{event.number}", name, event.kind, event.cause)
        record |= _time(Moment(origin_s, event.at_s)) | {
            "sensors": list(event.sensors),
            "detail": event.detail,
            "row": event.row,
            "source_time": event.source_time,
            "finding": event.finding,
            "muted": event.muted,
        }
        if event.kind in OPENING:
            self._note(record, is_news=not event.muted)
            self.open[name] = [*self.open.get(name, ()), record][-_REMEMBERED:]
        elif event.kind == "learned":
            self._note(record, is_news=False)
        else:
            self._end(name, record)
        if event.kind == "raised" and not event.muted:
            place = event.at_s / _TOGETHER_S if event.live else event.row / _TOGETHER_ROWS
            self._raised.setdefault(name, deque(maxlen=_REMEMBERED)).append((place, record))
            self._group(place, agents, live=event.live)

    def settle(self, name: str, report: Report, agents: int, at: Moment, *, muted: bool) -> None:
        """Take a report's events. What is still open then, though the agent knows nothing of it,
        was lost with its state."""
        for event in report.events:
            # The agent may not have heard of its mute yet.
            self.add(name, event._replace(muted=event.muted or muted), agents, at.origin_s)
        if len(report.events) == EVENTS_MAX:
            return
        lost = [
            record
            for record in self.open.get(name, ())
            if not (report.alarm if record["finding"] is None else report.standing)
        ]
        self._close(name, lost, "lost", at)
        if not muted:
            self._unmute(self.open.get(name, ()), at)

    def acknowledged(self, report: Report) -> int:
        """The number of the last event that the agent need not keep."""
        return report.events[-1].number if report.events and not self.is_stalled else 0

    def depart(self, name: str, error: str | None, at: Moment, *, left: bool, muted: bool) -> None:
        """An agent has `left` as it was told to, ended with an `error`, or fallen silent."""
        if name in self.absent:
            return
        kind, cause = ("left", "stopped") if left else ("dead", "failed" if error else "silent")
        record = _record(f"{name}/{kind}/{1000 * at.now_s:.0f}", name, kind, cause) | _time(at)
        record |= {"detail": "" if left else error or "", "muted": muted}
        self.absent[name] = record
        self._note(record, is_news=not (left or muted))

    def arrive(self, name: str, at: Moment, *, muted: bool) -> None:
        if record := self.absent.pop(name, None):
            end = _record(f"{record['id']}/end", name, "returned", "joined") | _time(at)
            self._finish([record], end | {"muted": muted})

    def unmute(self, name: str, at: Moment) -> None:
        """Its mute has ended. If it is there, its next report shows what is still open."""
        if name in self.absent:
            self._unmute([self.absent[name], *self.open.get(name, ())], at)

    def reset(self, at: Moment) -> None:
        """Agents that are there close their own events."""
        for name in self.absent:
            self._close(name, self.open.get(name, ()), "reset", at)

    def drop(self, name: str, at: Moment) -> None:
        """An agent is no longer a member."""
        self._close(name, self.open.get(name, ()), "removed", at)
        if record := self.absent.pop(name, None):
            end = _record(f"{record['id']}/end", name, "removed", "operator")
            self._finish([record], end | _time(at))
        for by_name in (self.open, self._raised):
            by_name.pop(name, None)
        # Whoever takes the name may have a clock, and so a life, that is behind.
        self._last[name] = (0, 0)
        self._advanced.add(name)

    def shown(self) -> list[Record]:
        """The latest, with one event in place of those that struck together."""
        return [record for record in self.latest if "part_of" not in record]

    def unwritten(self) -> list[Write]:
        """What has changed since the last call, if anything has."""
        if not (self._changed or self._advanced):
            return []
        write = Write(
            [stored(record) for record in self._changed.values()],
            [stored(record) for record in self._news],
            {name: self._last[name] for name in self._advanced},
        )
        self._changed, self._news, self._advanced = {}, [], set()
        return [write]

    def _restore(self, history: History, origin_s: float) -> None:
        self._last = dict(history.last)
        for saved in history.records:
            record: Record = saved | {"time_s": seconds(saved["time"]) - origin_s}
            name = record["agent"]
            is_open = record["event"] in OPENING and not record["ended"]
            if record["ended"]:
                record["ended_s"] = seconds(record["ended"]) - origin_s
            if record["event"] in PRESENCE:
                self.absent |= {name: record} if is_open else {}
                continue
            self.latest.append(record)
            is_whole = record["event"] == "raised" and record["cause"] == FLEET_WIDE
            if is_open:
                self.open.setdefault(record["id"] if is_whole else name, []).append(record)
            if is_whole:
                self._together.append(record)
            elif record["event"] == "raised" and not record["muted"]:
                place = seconds(record["time"]) / _TOGETHER_S
                self._raised.setdefault(name, deque(maxlen=_REMEMBERED)).append((place, record))

    def _note(self, record: Record, *, is_news: bool) -> None:
        self._changed[record["id"]] = record
        if record["event"] not in PRESENCE:
            self.latest.append(record)
        if is_news:
            self._news.append(record)

    def _change(self, record: Record, **values: Any) -> None:
        record |= values
        self._changed[record["id"]] = record

    def _unmute(self, records: Iterable[Record], at: Moment) -> None:
        for record in records:
            if record["muted"] and "unmuted" not in record and record["event"] != "left":
                self._change(record, unmuted=iso(at.now_s))
                self._news.append(record)

    def _close(self, name: str, records: Iterable[Record], cause: str, at: Moment) -> None:
        """End what the agent itself cannot."""
        for finding, record in {record["finding"]: record for record in records}.items():
            kind = "cleared" if finding is None else "resolved"
            end = _record(f"{record['id']}/end", name, kind, cause) | _time(at)
            self._end(name, end | {key: record[key] for key in _INHERITED})

    def _end(self, name: str, end: Record) -> None:
        ended = [
            record for record in self.open.get(name, ()) if record["finding"] == end["finding"]
        ]
        if not ended and end["cause"] == "reset":
            # It was closed when the reset found the agent away.
            return
        self.open[name] = [record for record in self.open.get(name, ()) if record not in ended]
        wholes = [record["part_of"] for record in ended if "part_of" in record]
        self._finish(ended, end | {"part_of": wholes[-1]} if wholes else end)
        for whole in wholes:
            self._close_together(whole, end["cause"])

    def _finish(self, ended: Sequence[Record], end: Record) -> None:
        """An end is told if its beginning was, so that no receiver is left with an open alarm."""
        for record in ended:
            self._change(record, ended=end["time"], ended_s=end["time_s"])
        told = [r for r in ended if r["event"] != "left" and (not r["muted"] or "unmuted" in r)]
        self._note(end | {"ends": [record["id"] for record in ended]}, is_news=bool(told))

    def _group(self, place: float, agents: int, *, live: bool) -> None:
        near = [r for alarms in self._raised.values() for at, r in alarms if abs(at - place) <= 1]
        known = {record.get("part_of") for record in near}
        whole = next((one for one in self._together if one["id"] in known), None)
        if whole is None:
            if len({record["agent"] for record in near}) < max(_TOGETHER_MIN, agents // 2 + 1):
                return
            first = min(near, key=lambda record: (record["time_s"], record["row"]))
            whole = first | {"id": f"{FLEET}/{first['id']}", "agent": FLEET, "cause": FLEET_WIDE}
            whole["ended"] = None
            whole.pop("ended_s", None)
            self._together.append(whole)
            self._note(whole, is_news=True)
            self.open[whole["id"]] = [whole]
        elif live and whole["id"] not in self.open:
            # Nobody would hear of an alarm that was folded into an event that has ended.
            return
        for record in near:
            if "part_of" not in record:
                self._change(record, part_of=whole["id"])
        # Files are read at any speed, so some of the alarms may have ended already.
        parts = {record["id"] for record in near if record["part_of"] == whole["id"]}
        for end in self.latest:
            if "part_of" not in end and parts.intersection(end.get("ends", ())):
                self._change(end, part_of=whole["id"])
        names = sorted({*whole.get("agents", ()), *(record["agent"] for record in near)})
        sensors = Counter(sensor for record in near for sensor in record["sensors"])
        self._change(
            whole,
            agents=names,
            sensors=[sensor for sensor, _ in sensors.most_common(_SENSORS_SHOWN)],
            detail=f"{len(names)} of {agents} machines at once",
        )
        self._close_together(whole["id"], "recovered")

    def _close_together(self, whole: str, cause: str) -> None:
        """A fleet-wide event ends with the last of its alarms."""
        parts = [
            r for alarms in self._raised.values() for _, r in alarms if r.get("part_of") == whole
        ]
        if whole in self.open and parts and all(part["ended"] for part in parts):
            [record] = self.open.pop(whole)
            last = max(parts, key=lambda part: part["ended_s"])
            end = {"id": f"{whole}/end", "event": "cleared", "cause": cause, "detail": ""}
            self._finish(
                [record], record | end | {"time": last["ended"], "time_s": last["ended_s"]}
            )


def _record(identifier: str, name: str, kind: str, cause: str) -> Record:
    return {
        "id": identifier,
        "time": None,
        "agent": name,
        "event": kind,
        "cause": cause,
        "sensors": [],
        "detail": "",
        "row": None,
        "source_time": None,
        "finding": None,
        "muted": False,
        "ended": None,
    }


def _time(at: Moment) -> Record:
    return {"time": iso(at.now_s), "time_s": at.now_s - at.origin_s}
