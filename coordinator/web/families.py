"""The coordinator's Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from prometheus_client import Metric

from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.status import HEALTHS
from grassroots.protocol.exposition import agent_families, family, single
from grassroots.protocol.messages import Figures


def families(coordinator: Coordinator, status: dict[str, Any]) -> Iterator[Metric]:
    """The figures are taken at once, so another thread may read the result."""
    observed, figures = coordinator.metrics.agents, {}
    for name, seen in observed.items():
        # An agent that is gone keeps its totals, but its last word on the rest no longer holds.
        report, here = seen.report, name in coordinator.graph
        links = [link for link in seen.links if coordinator.graph.has_edge(name, link.peer)]
        source = report.source if here else "none"
        figures[name] = Figures(
            seen.counters, seen.drops, links, source, here and report.alarm, here * report.standing
        )
    events = family(
        "agent_alarm_events_total",
        "The agent's events: alarms and findings that began or ended.",
        ["agent"],
        (([name], coordinator.events.counts[name]) for name in observed),
    )
    # Of an alarm that has grown, the first event: a change of labels would be a new alert.
    causes = {
        name: (record["cause"], next(iter(record["sensors"]), ""))
        for name, records in coordinator.events.open.items()
        for record in reversed(records)
        if record["event"] == "raised"
    }
    members = coordinator.membership.members.values()
    muted = family(
        "agent_muted",
        "Whether an operator has muted the agent.",
        ["agent"],
        (([member.name], member.muted_until_s > 0) for member in members),
    )
    undelivered = family(
        "notify_failing",
        "Whether the last notice to this destination was not taken.",
        ["destination"],
        (([one["destination"]], bool(one["problem"])) for one in status.get("notify", ())),
    )
    own = [events, muted, undelivered]
    return chain(_network(status), _health(status), own, agent_families(figures, causes))


def _network(status: dict[str, Any]) -> Iterator[Metric]:
    latest = status["latest"] or {}
    yield single(
        "started", "Whether enough agents joined for learning to start.", status["started"]
    )
    yield single(
        "topology_parts", "Groups of agents with no working link between them.", status["parts"]
    )
    yield single(
        "disagreement_decibels",
        "The mean squared distance from the agents' estimates to their centre.",
        latest.get("disagreement_db"),
    )
    yield single(
        "msd_decibels",
        "The mean squared distance from the agents' estimates to the reference.",
        latest.get("msd_db"),
    )
    yield family(
        "explained_variance_ratio",
        "Each component's share of the variance.",
        ["component"],
        (([str(k)], ratio) for k, ratio in enumerate(status["explained_variance_ratio"], 1)),
    )
    yield family(
        "model_rows",
        "The rows that the model has from each agent, present or not, before any forgetting.",
        ["agent"],
        (([account["name"]], account["rows"]) for account in status["accounts"]),
    )
    yield single("recounting", "Whether a count is due or under way.", status["recounting"])
    yield single(
        "failed_handshakes_total",
        "Connections that failed to authenticate, as with another coordinator's token.",
        status["failed_handshakes"],
    )
    yield family(
        "refused_age_seconds",
        "The time since an agent of this name was turned away, until it joins.",
        ["agent"],
        (([one["name"]], status["time_s"] - one["time_s"]) for one in status["refused"]),
    )
    yield family(
        "coordinator_dropped_messages_total",
        "Messages that the coordinator discarded, by the reason.",
        ["kind"],
        (([kind], count) for kind, count in status["drops"].items()),
    )


def _health(status: dict[str, Any]) -> Iterator[Metric]:
    agents = status["agents"]
    counts = Counter(agent["health"] for agent in agents)
    yield family(
        "agents", "Enrolled agents, by health.", ["health"], (([h], counts[h]) for h in HEALTHS)
    )
    yield family(
        "agent_health",
        "1, with the agent's health as a label.",
        ["agent", "health"],
        (([agent["name"], agent["health"]], 1) for agent in agents),
    )
    yield family(
        "agent_distance",
        "The distance from the agent's estimate to the centre of all. For PCA, in radians.",
        ["agent"],
        (([agent["name"]], agent["distance"]) for agent in agents),
    )
