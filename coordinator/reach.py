"""Which agents can in fact reach one another, going by what each reports of its links."""

from collections.abc import Collection, Mapping
from typing import Any

import networkx as nx

from grassroots.coordinator.metrics import Observed
from grassroots.coordinator.topology import natural
from grassroots.core.settings.faults import Fault
from grassroots.protocol.link import is_down


class Reach:
    def __init__(
        self, graph: nx.Graph, seen: Mapping[str, Observed], unheard: Collection[str]
    ) -> None:
        """`graph` is the topology. What the `unheard` agents last said of it no longer holds."""
        self._graph, self._unheard = graph, unheard
        self._ends = {
            (name, link.peer): link for name in graph if name in seen for link in seen[name].links
        }
        working = nx.empty_graph(name for name in graph if name not in unheard)
        working.add_edges_from(pair for pair in graph.edges if self._state(*pair) != "down")
        parts = [sorted(part, key=natural) for part in nx.connected_components(working)]
        self.parts: list[list[str]] = sorted(parts, key=lambda part: (-len(part), natural(part[0])))
        """The groups of agents with no working link between them, the largest first."""
        self._sizes = {name: len(part) for part in parts for name in part}

    def link(self, a: str, b: str, faults: Collection[Fault]) -> dict[str, Any]:
        """Each list holds what `a` sent to `b`, and then the reverse. `faults` are in force."""
        pair, state = [self._ends.get((a, b)), self._ends.get((b, a))], self._state(a, b)
        return {
            "agents": [a, b],
            "up": state == "up",
            "state": state,
            "impaired": any(strikes(fault, a, b) for fault in faults),
            "round_trip_s": max((end.round_trip_s for end in pair if end), default=None),
            "bytes_sent": [end.bytes_sent if end else 0 for end in pair],
            "sent": [end.sent if end else 0 for end in pair],
            "resent": [end.resent if end else 0 for end in pair],
        }

    def is_unreachable(self, name: str) -> bool:
        """Whether some neighbour fails to dial it."""
        ends = (self._ends.get((peer, name)) for peer in self._graph[name])
        return any(end and end.unreachable for end in ends)

    def isolation(self, name: str) -> str | None:
        """How an agent is cut off from the others, unless it is in the one largest part."""
        peers = self._graph[name]
        if not peers and len(self._graph) > 1:
            return "it has no neighbour that it can reach"
        own = [self._ends[name, peer] for peer in peers if (name, peer) in self._ends]
        if not any(end.up for end in own) and any(map(is_down, own)):
            return "it hears none of its neighbours"
        size = self._sizes[name]
        if len(self.parts) > 1 and size <= len(self.parts[1]):
            return f"it is cut off from {len(self._sizes) - size} of the other agents"
        return None

    def _state(self, a: str, b: str) -> str:
        pair = [self._ends.get((a, b)), self._ends.get((b, a))]
        if a in self._unheard or b in self._unheard or any(end and is_down(end) for end in pair):
            return "down"
        return "up" if all(end and end.up for end in pair) else "connecting"


def strikes(fault: Fault, a: str, b: str) -> bool:
    """Whether a fault does something to the link between two agents, in either direction."""
    if fault.lie and (fault.strikes(a) or fault.strikes(b)):
        return True
    is_on_links = fault.impairs or fault.partition
    return is_on_links and (fault.strikes_link(a, b) or fault.strikes_link(b, a))
