"""The state of the network as plain data, with the reason why each unwell agent is so."""

from typing import Any

import networkx as nx
import numpy as np

from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.membership import Member
from grassroots.coordinator.topology import natural
from grassroots.core.model import ERROR_DB, Model
from grassroots.protocol.messages import LinkReport, Shortfall

HEALTHS = ("dead", "suspect", "unwell", "left", "ok")
"""Worst first."""

# More than the first few greetings on a link take.
_TRIED_BYTES = 300
# Two estimates that both have rows are never as far apart as this.
_DIFFERENCE_MAX = 1e20

Ends = dict[tuple[str, str], LinkReport]


def status(coordinator: Coordinator, now: float) -> dict[str, Any]:
    """Everything here is JSON. Times are in seconds since `Coordinator.origin`."""
    membership, metrics, origin = coordinator.membership, coordinator.metrics, coordinator.origin
    members = sorted(membership.members.values(), key=lambda member: natural(member.name))
    ends = {
        (name, link.peer): link
        for name, seen in metrics.agents.items()
        if name in coordinator.graph
        for link in seen.links
    }
    return {
        "time_s": now - origin,
        "started": membership.started,
        "epoch": membership.epoch,
        "columns": list(membership.columns),
        "settings": coordinator.settings.learning.model_dump(mode="json"),
        "topology": coordinator.settings.topology,
        "parts": nx.number_connected_components(coordinator.graph),
        "latest": metrics.samples[-1]._asdict() if metrics.samples else None,
        "explained_variance_ratio": explained(metrics.model) if metrics.model else [],
        "error_db": _error_db(metrics.model),
        "agents": [_agent(coordinator, member, ends, now) for member in members],
        "accounts": list(coordinator.accounts.describe()) if coordinator.conserves else [],
        "recounting": coordinator.accounts.recounting,
        "links": [_link(a, b, ends) for a, b in coordinator.graph.edges],
        "refused": [
            {"name": name, "time_s": at - origin, "reason": reason}
            for name, (at, reason) in coordinator.refusals.items()
        ],
        "faults": [
            {"at": fault.at, "duration": fault.duration, "what": fault.describe()}
            for fault in coordinator.timeline
        ],
        "alarms": coordinator.events.shown(),
        "events": coordinator.events.counts.total(),
        "open": [record for records in coordinator.events.open.values() for record in records],
        "drops": dict(coordinator.drops.counts),
    }


def explained(model: Model) -> list[float]:
    """JSON has no NaN, and a reported model may hold numbers that give one."""
    with np.errstate(all="ignore"):
        ratios: list[float] = np.nan_to_num(model.explained_variance_ratio).clip(0, 1).tolist()
    return ratios


def _error_db(model: Model | None) -> float | None:
    error = model.extras.get(ERROR_DB) if model else None
    return float(error) if error is not None and error.shape == () else None


def _agent(coordinator: Coordinator, member: Member, ends: Ends, now: float) -> dict[str, Any]:
    contact, seen = coordinator.contacts[member.key], coordinator.metrics.agents.get(member.name)
    silent_s = now - contact.heard_at
    if contact.farewell:
        health, problems = "left", [contact.farewell]
    elif not member.present or silent_s > 2 * member.heartbeat_s:
        health = "suspect" if member.present else "dead"
        problems = [f"not heard for {silent_s:.0f} s"]
    else:
        problems = _problems(coordinator, member, ends, now)
        health = "unwell" if problems else "ok"
    return {
        "name": member.name,
        "address": member.address,
        "health": health,
        "problems": problems,
        "heard_s_ago": silent_s,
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


def _problems(coordinator: Coordinator, member: Member, ends: Ends, now: float) -> list[str]:
    seen, graph, name = coordinator.metrics.agents.get(member.name), coordinator.graph, member.name
    if seen is None or name not in graph:
        return []
    problems = list(seen.problems)
    if seen.report.source == "silent":
        problems.append("its source is silent")
    if seen.shortfall.since_s:
        problems.append(_shortfall(seen.shortfall, coordinator.time_s(now)))
    dialled = [ends[peer, name] for peer in graph[name] if (peer, name) in ends]
    if any(end.unreachable for end in dialled):
        problems.append(f"its advertised address {member.address} is unreachable")
    if not graph[name] and len(graph) > 1:
        problems.append("it has no neighbour that it can reach")
    own = [ends[name, peer] for peer in graph[name] if (name, peer) in ends]
    # A link that has only just been made has had no time to come up.
    if own and not any(end.up for end in own) and any(end.bytes_sent > _TRIED_BYTES for end in own):
        problems.append("it hears none of its neighbours")
    return problems


def _shortfall(shortfall: Shortfall, time_s: float) -> str:
    minutes = max(time_s - shortfall.since_s, 0) / 60
    problem = f"its budget has been holding back what it would send for {minutes:,.0f} min"
    if shortfall.difference > _DIFFERENCE_MAX:
        return f"{problem}, and some neighbour has had none of its rows"
    if shortfall.difference:
        problem += f": the model is off by up to {shortfall.difference:.2g} standard deviations"
    return problem


def _link(a: str, b: str, ends: Ends) -> dict[str, Any]:
    """Each list holds what `a` sent to `b`, and then the reverse."""
    pair = [ends.get((a, b)), ends.get((b, a))]
    return {
        "agents": [a, b],
        "up": all(end is not None and end.up for end in pair),
        "round_trip_s": max((end.round_trip_s for end in pair if end), default=None),
        "bytes_sent": [end.bytes_sent if end else 0 for end in pair],
        "sent": [end.sent if end else 0 for end in pair],
        "resent": [end.resent if end else 0 for end in pair],
    }
