"""Which agent's model stands for the network's: one in the largest part that hears itself."""

from collections.abc import Mapping

import networkx as nx

from grassroots.coordinator.metrics import Observed


class Speaker:
    def __init__(self) -> None:
        self.name = ""
        self._down: dict[str, frozenset[str]] = {}
        """The neighbours that each agent does not hear."""
        self._is_doubtful = False

    def hear(self, name: str, seen: Observed) -> None:
        down = frozenset(link.peer for link in seen.links if not link.up)
        self._is_doubtful |= self._down.get(name) != down
        self._down[name] = down

    def doubt(self) -> None:
        """The topology has changed."""
        self._is_doubtful = True

    def review(self, graph: nx.Graph, agents: Mapping[str, Observed]) -> None:
        """The speaker stays until some other part is larger than its own."""
        if not self._is_doubtful:
            return
        self._down = {name: down for name, down in self._down.items() if name in graph}
        heard = nx.Graph(graph.edges)
        heard.add_nodes_from(graph)
        heard.remove_edges_from((a, b) for a, down in self._down.items() for b in down)
        sizes = {name: len(part) for part in nx.connected_components(heard) for name in part}
        able = [name for name in graph if name in agents and agents[name].point is not None]
        self.name = max(able, key=lambda name: (sizes[name], name == self.name), default="")
        # A larger part may have no estimate yet, and will not say when it has.
        self._is_doubtful = bool(self.name) and sizes[self.name] < max(sizes.values())
