"""Agents' reports as Prometheus metrics, under the same names whichever role serves them."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from aiohttp import web
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from grassroots.protocol.messages import Figures

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# field: (metric, help)
_COUNTERS = {
    "rounds": ("rounds_total", "Rounds completed."),
    "rows": ("rows_total", "Rows learned from."),
    "rows_skipped": ("rows_skipped_total", "Rows that could not be read."),
    "rows_dropped": ("rows_dropped_total", "Rows that came faster than they could be learned."),
    "scores_dropped": ("scores_dropped_total", "Scores that their destination did not take."),
    "bytes_sent": ("sent_bytes_total", "Bytes sent to neighbours."),
    "bytes_reported": ("reported_bytes_total", "Bytes sent to the coordinator."),
    "bytes_written": ("written_bytes_total", "Bytes of checkpoints and model files."),
    "messages_used": ("messages_used_total", "Neighbours' messages that were combined."),
    "age_total": ("message_age_rounds_total", "The sum of the combined messages' ages."),
    "computing_s": ("computing_seconds_total", "Time spent computing."),
    "waiting_s": ("waiting_seconds_total", "Time spent waiting for neighbours."),
}
_LINKS = {
    "up": ("up", "Whether the agent hears this peer."),
    "bytes_sent": ("sent_bytes_total", "Bytes that the agent sent to this peer."),
    "bytes_received": ("received_bytes_total", "Bytes that the agent received from this peer."),
    "resent": ("resent_total", "Messages that the agent had to send again."),
    "round_trip_s": ("round_trip_seconds", "The smoothed time from a message to its answer."),
}


def family(
    name: str, text: str, labels: Sequence[str], rows: Iterable[tuple[Sequence[str], float | None]]
) -> Metric:
    """A counter if `name` ends in `_total`, and otherwise a gauge. None leaves a row out."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"grassroots_{name}", text, labels=labels)
    for values, number in rows:
        if number is not None:
            metric.add_metric(values, number)
    return metric


def single(name: str, text: str, value: float | None) -> Metric:
    return family(name, text, [], [([], value)])


def agent_families(
    agents: Mapping[str, Figures], causes: Mapping[str, tuple[str, str]] | None = None
) -> Iterator[Metric]:
    """`causes` gives the cause and the first sensor of each agent's alarm, where they are known."""
    each = agents.items()
    for field, (name, text) in _COUNTERS.items():
        rows = (([agent], getattr(seen.counters, field)) for agent, seen in each)
        yield family(f"agent_{name}", text, ["agent"], rows)
    yield family(
        "agent_dropped_messages_total",
        "Messages that the agent discarded, by the reason.",
        ["agent", "kind"],
        (([agent, kind], count) for agent, seen in each for kind, count in seen.drops.items()),
    )
    yield family(
        "agent_source_silent",
        "Whether the agent's source has stopped giving rows without having ended.",
        ["agent"],
        (([agent], seen.source == "silent") for agent, seen in each),
    )
    alarm = family("agent_alarm", "Whether the agent's rows are anomalous.", [], [])
    for agent, seen in each:
        about = (causes or {}).get(agent, ()) if seen.alarm else ()
        labels = zip(("agent", "cause", "sensor"), (agent, *about), strict=False)
        alarm.add_sample(alarm.name, {k: v for k, v in labels if v}, seen.alarm)
    yield alarm
    yield family(
        "agent_standing_findings",
        "How many standing findings the agent has open.",
        ["agent"],
        (([agent], seen.standing) for agent, seen in each),
    )
    links = {(agent, link.peer): link for agent, seen in each for link in seen.links}
    for field, (name, text) in _LINKS.items():
        ends = ((pair, getattr(link, field)) for pair, link in links.items())
        yield family(f"link_{name}", text, ["agent", "peer"], ends)


class _Collector(NamedTuple):
    collect: Callable[[], Iterable[Metric]]


async def expose(families: Iterable[Metric]) -> web.Response:
    """A large fleet's text is slow to write, so `families` is read in a thread: give it copies."""
    body = await asyncio.to_thread(generate_latest, _Collector(lambda: families))
    return web.Response(body=body, headers={"Content-Type": _CONTENT_TYPE})
