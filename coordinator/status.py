"""The state of the network as plain data, with the reason why each unwell agent is so."""

from collections.abc import Collection
from typing import Any

from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.membership import Member
from grassroots.coordinator.reach import Reach
from grassroots.coordinator.topology import natural
from grassroots.core.model import ERROR_DB, Model
from grassroots.protocol.messages import Shortfall

HEALTHS = ("dead", "suspect", "unwell", "left", "ok")
"""Worst first."""

# Two estimates that both have rows are never as far apart as this.
_DIFFERENCE_MAX = 1e20
_EPISODE = ("agent", "event", "cause", "sensors", "time_s", "ended_s")

Absence = tuple[str, str]
"""A health, and the reason for it."""


def status(coordinator: Coordinator, now: float, gone: Collection[str] = ()) -> dict[str, Any]:
    """Everything here is JSON. Times are in seconds since `Coordinator.origin`.

    `gone` names agents that are known not to run, though the coordinator may not have missed them.
    """
    membership, metrics, origin = coordinator.membership, coordinator.metrics, coordinator.origin
    named = {member.name: member for member in membership.members.values()}
    absent = dict.fromkeys(gone, ("dead", "it is not running")) | {
        name: absence
        for name, member in named.items()
        if (absence := _absence(coordinator, member, now))
        and not (name in gone and absence[0] == "suspect")
    }
    reach = Reach(coordinator.graph, metrics.agents, absent)
    agents = [
        _agent(coordinator, named[name], absent.get(name), reach, now)
        if name in named
        else _never_joined(name)
        for name in sorted({*named, *gone}, key=natural)
    ]
    accounts = list(coordinator.accounts.describe()) if coordinator.conserves else []
    elapsed_s = coordinator.elapsed_s(now)
    in_force = [fault for fault in coordinator.timeline if fault.active(elapsed_s)]
    is_known = all(agent["reported"] for agent in agents if agent["name"] not in absent)
    return {
        "time_s": now - origin,
        "started": membership.started,
        "epoch": membership.epoch,
        "columns": list(membership.columns),
        "settings": coordinator.settings.learning.model_dump(mode="json"),
        "topology": coordinator.settings.topology,
        "parts": len(reach.parts),
        "split": reach.parts if len(reach.parts) > 1 else [],
        "latest": metrics.latest and metrics.latest._asdict(),
        "model_rows": sum(a["rows"] for a in accounts)
        if coordinator.conserves and is_known
        else None,
        "explained_variance_ratio": metrics.model.shares() if metrics.model else [],
        "error_db": _error_db(metrics.model),
        "agents": agents,
        "accounts": accounts,
        "recounting": coordinator.accounts.recounting,
        "links": [reach.link(a, b, in_force) for a, b in coordinator.graph.edges],
        "refused": [
            {"name": name, "time_s": at - origin, "reason": reason}
            for name, (at, reason) in coordinator.refusals.items()
        ],
        "faults": [
            {
                "at": fault.at,
                "duration": fault.duration,
                "what": fault.describe(),
                "in_force": fault.active(elapsed_s),
            }
            for fault in coordinator.timeline
        ],
        "alarms": coordinator.events.shown(),
        "events": coordinator.events.counts.total(),
        "open": [record for records in coordinator.events.open.values() for record in records],
        "episodes": _episodes(coordinator),
        "drops": dict(coordinator.drops.counts),
    }


def _error_db(model: Model | None) -> float | None:
    error = model.extras.get(ERROR_DB) if model else None
    return float(error) if error is not None and error.shape == () else None


def _episodes(coordinator: Coordinator) -> list[dict[str, Any]]:
    """Each machine's own alarms and findings, open or among the latest, with their ends."""
    events = coordinator.events
    still_open = [record for records in events.open.values() for record in records]
    return [
        {field: record.get(field) for field in _EPISODE}
        for record in {record["id"]: record for record in (*still_open, *events.latest)}.values()
        if record["event"] in ("raised", "standing") and "agents" not in record
    ]


def _absence(coordinator: Coordinator, member: Member, now: float) -> Absence | None:
    contact = coordinator.contacts[member.key]
    if contact.farewell:
        return "left", contact.farewell
    silent_s = now - contact.heard_at
    if member.present and silent_s <= 2 * member.heartbeat_s:
        return None
    # The count began again when the coordinator did.
    longer = " or more" * (member.name not in coordinator.metrics.agents)
    return "suspect" if member.present else "dead", f"not heard for {silent_s:.0f} s{longer}"


def _never_joined(name: str) -> dict[str, Any]:
    unknown = ("address", "version", "heard_s_ago", "source", "distance", "withheld", "muted_for_s")
    return dict.fromkeys(unknown) | {
        "name": name,
        "health": "dead",
        "problems": ["it never joined"],
        "reported": False,
        "alarm": False,
        "standing": 0,
        "warming_up": False,
        "notes": [],
        "unlike": [],
        "counters": {},
        "drops": {},
    }


def _agent(
    coordinator: Coordinator, member: Member, absence: Absence | None, reach: Reach, now: float
) -> dict[str, Any]:
    contact, seen = coordinator.contacts[member.key], coordinator.metrics.agents.get(member.name)
    problems = [absence[1]] if absence else _problems(coordinator, member, reach, now)
    return {
        "name": member.name,
        "address": member.address,
        "version": contact.version,
        "health": absence[0] if absence else "unwell" if problems else "ok",
        "problems": problems,
        "reported": seen is not None,
        "heard_s_ago": now - contact.heard_at,
        "muted_for_s": max(member.muted_until_s - coordinator.time_s(now), 0) or None,
        "source": seen and seen.report.source,
        "alarm": bool(seen and seen.report.alarm),
        "standing": seen.report.standing if seen else 0,
        "warming_up": bool(seen and seen.report.warm_up and seen.report.source != "none"),
        "distance": seen and seen.distance,
        "notes": list(seen.notes) if seen else [],
        "unlike": coordinator.metrics.likeness.unlike(member.name, coordinator.membership.columns),
        "withheld": seen.shortfall.difference if seen and seen.shortfall.since_s else None,
        "counters": seen.counters._asdict() if seen else {},
        "drops": dict(seen.drops) if seen else {},
    }


def _problems(coordinator: Coordinator, member: Member, reach: Reach, now: float) -> list[str]:
    seen, graph, name = coordinator.metrics.agents.get(member.name), coordinator.graph, member.name
    if seen is None or name not in graph:
        return []
    problems = list(seen.problems)
    if seen.report.source == "silent":
        problems.append("its source is silent")
    if seen.shortfall.since_s:
        problems.append(_shortfall(seen.shortfall, coordinator.time_s(now)))
    if reach.is_unreachable(name):
        problems.append(f"its advertised address {member.address} is unreachable")
    if isolation := reach.isolation(name):
        problems.append(isolation)
    return problems


def _shortfall(shortfall: Shortfall, time_s: float) -> str:
    minutes = max(time_s - shortfall.since_s, 0) / 60
    problem = f"its budget has been holding back what it would send for {minutes:,.0f} min"
    if shortfall.difference > _DIFFERENCE_MAX:
        return f"{problem}, and some neighbour has had none of its rows"
    if shortfall.difference:
        problem += f": the model is off by up to {shortfall.difference:.2g} standard deviations"
    return problem
