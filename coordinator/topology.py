"""Who talks to whom, and with what weight."""

import functools
import hashlib
import itertools
import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import networkx as nx

from grassroots.coordinator.graph_files import read_graph
from grassroots.coordinator.tables import read_table
from grassroots.coordinator.weighting import balanced, from_matrix, scaled
from grassroots.core.errors import SettingsError
from grassroots.core.limits import AGENTS_MAX, NEIGHBOURS_MAX
from grassroots.protocol.messages import TURNS_MAX


def _grid(count: int, seed: int) -> nx.Graph:
    width = math.ceil(math.sqrt(count))
    return nx.convert_node_labels_to_integers(nx.grid_2d_graph(width, width)).subgraph(range(count))


def _regular(count: int, seed: int) -> nx.Graph:
    return nx.random_regular_graph(4, count, seed) if count > 5 else nx.complete_graph(count)


def _small_world(count: int, seed: int) -> nx.Graph:
    return nx.watts_strogatz_graph(count, min(4, count), 0.2, seed)


def _geometric(count: int, seed: int) -> nx.Graph:
    # A little beyond the radius at which such a graph becomes connected.
    return nx.random_geometric_graph(count, math.sqrt(0.6 * math.log(count) / count), seed=seed)


def _directed_ring(count: int, seed: int) -> nx.Graph:
    ring = nx.cycle_graph(count, nx.DiGraph)
    nx.set_edge_attributes(ring, 0.5, "weight")
    return ring


_RANDOM = ("auto", "regular", "small-world", "geometric")
_SHAPES: dict[str, Callable[[int, int], nx.Graph]] = {
    "ring": lambda count, _: nx.cycle_graph(count),
    "directed-ring": _directed_ring,
    "grid": _grid,
    "star": lambda count, _: nx.star_graph(count - 1),
    "complete": lambda count, _: nx.complete_graph(count),
    "regular": _regular,
    "small-world": _small_world,
    "geometric": _geometric,
}


def natural(name: str) -> list[Any]:
    """A sorting key that puts `pump2` before `pump10`."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"([0-9]{1,18})", name))]


def metropolis(graph: nx.Graph) -> dict[Any, dict[Any, float]]:
    """Each node's weights for its neighbours. What they leave of 1 stays with the node."""
    degree = dict(graph.degree)
    return {k: {j: 1 / (1 + max(degree[k], degree[j])) for j in graph[k]} for k in graph}


def load_graph(path: Path) -> nx.Graph:
    """For a user of Metropolis weights, which a file's arrows or weights would not survive."""
    graph = read_graph(path)
    if graph.is_directed() or graph.graph["weighted"]:
        raise SettingsError(f"the topology {path} has arrows or weights, and this takes neither")
    return graph


def union(graphs: Sequence[nx.Graph]) -> nx.Graph:
    """The links that any of these graphs of the same agents has, in either direction."""
    links = nx.empty_graph(graphs[0])
    links.add_edges_from(edge for graph in graphs for edge in graph.edges)
    return links


def join_up(graph: nx.Graph) -> nx.Graph:
    """A connected copy: its parts are chained through their least linked nodes."""
    joined = nx.Graph(graph)
    parts = sorted(map(sorted, nx.connected_components(joined)))
    for pair in itertools.pairwise(parts):
        joined.add_edge(*(min(part, key=joined.degree) for part in pair))
    return joined


@functools.lru_cache(maxsize=8 * AGENTS_MAX)
def _rank(*words: object) -> bytes:
    return hashlib.blake2b(repr(words).encode(), digest_size=8).digest()


def _read(path: Path) -> nx.Graph:
    graph = read_graph(path)
    if graph.graph["weighted"]:
        return scaled(graph)
    return balanced(graph) if graph.is_directed() else graph


def _is_numbered(graph: nx.Graph) -> bool:
    return all(node.isdigit() for node in graph)


def _pool_agents(graphs: Sequence[nx.Graph]) -> None:
    """Give files that take turns each other's agents: a list of edges omits those that sit out."""
    for graph, other in itertools.permutations([g for g in graphs if not g.graph["learned"]], 2):
        if _is_numbered(graph) == _is_numbered(other):
            graph.add_nodes_from(other)


class _Rule:
    """One topology. A directed graph has its weights, and any other gets Metropolis weights."""

    def __init__(self, spec: str, seed: int, file: nx.Graph | None = None) -> None:
        self._spec, self._seed, self.file = spec, seed, file
        self._shape = "" if file else spec.lower().replace("_", "-").removeprefix("random-")
        if file is None and self._shape != "auto" and self._shape not in _SHAPES:
            if not (spec and Path(spec).exists()):
                names = ", ".join(["auto", *_SHAPES])
                raise SettingsError(f"the topology {spec} is neither a file nor one of {names}")
            self.file = _read(Path(spec))
        self.is_random = self._shape in _RANDOM
        graph = self.file or nx.Graph()
        arrows = nx.get_edge_attributes(graph, "weight") if graph.is_directed() else {}
        backs = [(weight, arrows.get((b, a), 0)) for (a, b), weight in arrows.items()]
        self.has_arrows = self._shape == "directed-ring" or not all(back for _, back in backs)
        self.is_symmetric = not self.has_arrows and all(itertools.starmap(math.isclose, backs))

    @property
    def size(self) -> int | None:
        """How many agents it is meant for, if it says."""
        return len(self.file) if self.file and not self.file.graph["learned"] else None

    def check(self, names: Collection[str], *, whole: bool = False) -> None:
        if self._shape in ("star", "complete") and len(names) > NEIGHBOURS_MAX + 1:
            raise SettingsError(
                f"a {self._shape} topology holds at most {NEIGHBOURS_MAX + 1} agents, "
                f"because an agent has at most {NEIGHBOURS_MAX} neighbours"
            )
        if self.file is not None:
            placed = self._place(self.file, sorted(names, key=natural))
            if max(degree for _, degree in union([placed]).degree) > NEIGHBOURS_MAX:
                raise SettingsError(f"{self._spec} gives an agent over {NEIGHBOURS_MAX} neighbours")
            if whole and len(self.file) > len(names) and not self.file.graph["learned"]:
                raise SettingsError(f"{self._spec} has {len(self.file)} agents, not {len(names)}")

    def graph(
        self, names: Collection[str], present: Collection[str], hidden: Collection[str]
    ) -> nx.Graph:
        here = sorted(present, key=natural)
        if self._shape == "auto":
            whole = self._auto(
                [n for n in here if n not in hidden], [n for n in here if n in hidden]
            )
        else:
            whole = self._fixed(sorted(names, key=natural))
        graph = nx.empty_graph(here, nx.DiGraph if whole.is_directed() else nx.Graph)
        graph.add_edges_from(
            (a, b, attributes)
            for a, b, attributes in whole.edges(data=True)
            if a != b and a in graph and b in graph and not (a in hidden and b in hidden)
        )
        return graph

    def _auto(self, reachable: Sequence[str], hidden: Sequence[str]) -> nx.Graph:
        """Two rings, each in an order that hashing the names gives (after Law and Siu).

        Their union is an expander of degree at most 4. It is always connected, and an agent that
        comes or goes changes at most three links in each ring.
        """
        graph = nx.complete_graph(reachable if len(reachable) <= 5 else [])
        for ring in range(2):
            order = sorted(reachable, key=functools.partial(_rank, self._seed, ring))
            nx.add_cycle(graph, order)
        for name in hidden:
            free = [host for host in reachable if graph.degree[host] < NEIGHBOURS_MAX]
            own = int.from_bytes(_rank(self._seed, name))
            # Rendezvous hashing: a host's coming or going moves only its own guests.
            hosts = sorted(free, key=lambda h: hash((own, int.from_bytes(_rank(self._seed, h)))))
            graph.add_edges_from((name, host) for host in hosts[:3])
        return graph

    def _fixed(self, names: Sequence[str]) -> nx.Graph:
        if self.file is not None:
            return self._place(self.file, names)
        if len(names) < 2:
            return nx.empty_graph(names)
        graph = _SHAPES[self._shape](len(names), self._seed)
        graph = graph if graph.is_directed() else join_up(graph)
        return nx.relabel_nodes(graph, dict(enumerate(names)))

    def _place(self, graph: nx.Graph, names: Sequence[str]) -> nx.Graph:
        """Match the file's nodes to agents: by name or, failing that, both in sorted order."""
        if learned := graph.graph["learned"]:
            # A column called North is the agent of north.csv.
            spare = {name.casefold(): name for name in names if name not in graph}
            renamed = {node: spare.get(node.casefold(), node) for node in graph.nodes - set(names)}
            graph = nx.relabel_nodes(graph, renamed)
        absent = [name for name in names if name not in graph]
        if absent and (_is_numbered(graph) or (learned and len(absent) == len(names))):
            if len(names) > len(graph):
                raise SettingsError(f"{self._spec} has {len(graph)} agents, not {len(names)}")
            places = dict(zip(sorted(graph, key=natural), names, strict=False))
            graph = nx.relabel_nodes(graph.subgraph(places), places)
        elif absent and not learned:
            raise SettingsError(f"the topology {self._spec} has no agent {', '.join(absent[:10])}")
        if not learned:
            return graph
        return join_up(nx.compose(nx.empty_graph(names), graph.subgraph(names)))


class Topology:
    """Rules that take turns to link agents: by who is there, never by who came first."""

    def __init__(
        self, spec: str, seed: int, weights: str | None = None, *, redraws: bool = False
    ) -> None:
        """With `redraws`, a single random rule is drawn anew for each turn."""
        self._spec = weights or spec
        if weights:
            matrix = from_matrix(read_table(Path(weights), "weights", square=True))
            self._rules = [_Rule(weights, seed, matrix)]
        else:
            parts = [spec] if Path(spec).exists() else [part.strip() for part in spec.split(",")]
            if len(parts) > TURNS_MAX:
                raise SettingsError(f"at most {TURNS_MAX} topologies can take turns")
            self._rules = [_Rule(part, seed) for part in parts]
            _pool_agents([rule.file for rule in self._rules if rule.file])
        if redraws and len(self._rules) == 1:
            if not self._rules[0].is_random:
                raise SettingsError(
                    f"switch-every needs several topologies, such as ring,star, or one of "
                    f"{', '.join(_RANDOM)}: {self._spec} never changes"
                )
            self._rules = [_Rule(spec, seed * TURNS_MAX + turn) for turn in range(TURNS_MAX)]
        self.changes = len(self._rules) > 1
        self.has_arrows = any(rule.has_arrows for rule in self._rules)
        self.is_symmetric = all(rule.is_symmetric for rule in self._rules)

    def check(self, names: Collection[str], *, whole: bool = False) -> None:
        """Raise `SettingsError` unless these agents fit. With `whole`, no others will come."""
        if self.changes and len(names) > NEIGHBOURS_MAX + 1:
            raise SettingsError(
                f"a topology that changes holds at most {NEIGHBOURS_MAX + 1} agents"
            )
        for rule in self._rules:
            rule.check(names, whole=whole)
        if self.has_arrows and (whole or any(rule.size == len(names) for rule in self._rules)):
            self._check_reach(names)

    def graphs(
        self, names: Collection[str], present: Collection[str], hidden: Collection[str]
    ) -> list[nx.Graph]:
        """Each turn's, among the `present` of all `names`. The `hidden` can only dial out."""
        return [rule.graph(names, present, hidden) for rule in self._rules]

    def _check_reach(self, names: Collection[str]) -> None:
        arrows = nx.compose_all(graph.to_directed() for graph in self.graphs(names, names, ()))
        if len(parts := list(nx.strongly_connected_components(arrows))) > 1:
            # The first part that is found has no arrow out of it.
            a, b = (min(part, key=natural) for part in parts[:2])
            raise SettingsError(
                f"{self._spec} is not strongly connected: no arrows lead from {a} to {b}"
            )
