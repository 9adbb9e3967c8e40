"""Who talks to whom, and with what weight."""

import csv
import functools
import hashlib
import itertools
import math
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx

from grassroots.core.errors import SettingsError
from grassroots.core.limits import AGENTS_MAX, NEIGHBOURS_MAX

_FILE_BYTES_MAX = 64 * 2**20
_HEADERS = (("source", "target"), ("from", "to"))
# The apostrophe that keeps a spreadsheet from taking a name for a formula.
_GUARD = re.compile(r"^'(?=\s*[=+\-@＝＋－＠])")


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


_SHAPES: dict[str, Callable[[int, int], nx.Graph]] = {
    "ring": lambda count, _: nx.cycle_graph(count),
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
    """Read GraphML or an edge list. `graph.graph["learned"]` marks one from `grassroots graph`."""
    try:
        if path.stat().st_size > _FILE_BYTES_MAX:
            raise ValueError(f"it is larger than {_FILE_BYTES_MAX // 2**20} MB")
        graph = _read_graphml(path) if path.suffix.lower() == ".graphml" else _read_edges(path)
    except OSError as error:
        raise SettingsError(f"cannot read the topology {path}: {error.strerror}") from error
    except (ValueError, KeyError, ParseError, csv.Error, nx.NetworkXError) as error:
        raise SettingsError(f"cannot read the topology {path}: {error}") from error
    if not graph and graph.graph["learned"]:
        raise SettingsError(f"{path} lists no edge: graph.graphml also holds the unlinked nodes")
    if not 0 < len(graph) <= AGENTS_MAX:
        raise SettingsError(f"{path} has {len(graph)} agents: it needs from 1 to {AGENTS_MAX}")
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


def _read_graphml(path: Path) -> nx.Graph:
    graph = nx.Graph(nx.read_graphml(path))
    graph.graph["learned"] = bool(
        graph.graph.get("learned") or nx.get_edge_attributes(graph, "partial_correlation")
    )
    return graph


def _read_edges(path: Path) -> nx.Graph:
    text = path.read_text(encoding="utf-8-sig")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), start=1) if line.strip(" \t,;")]
    rows = [(number, line, _cells(line, _separator(line))) for number, line in lines]
    rows = [row for row in rows if not row[1].lstrip(' \t"').startswith("#")]
    for number, line, cells in rows[:1]:
        header = [cell.lower().replace(" ", "_") for cell in cells]
        for ends in _HEADERS:
            if set(ends) <= set(header):
                body = [(n, below) for n, below in lines if n > number]
                return _read_columns(body, _separator(line), header, ends)
    graph, table = nx.Graph(learned=False), [list(filter(None, cells)) for *_, cells in rows]
    if len(table) > 2 and table == [list(column) for column in zip(*table, strict=False)]:
        raise ValueError("it is an adjacency matrix: give a pair of agents on each line")
    for (number, line, _), cells in zip(rows, table, strict=True):
        if len(cells) < 2 or not re.match(r"[-+.\d{#]", "".join(cells[2:]) or "0"):
            raise ValueError(f"line {number} is not a pair of agents: {line[:80]!r}")
        graph.add_edge(*cells[:2])
    return graph


def _read_columns(
    lines: Sequence[tuple[int, str]], separator: str, header: list[str], ends: Sequence[str]
) -> nx.Graph:
    """The lines under a header, which fixes the separator and the two columns."""
    graph = nx.Graph(learned="partial_correlation" in header)
    for number, line in lines:
        cells = dict(zip(header, _cells(line, separator), strict=False))
        # A learned graph's names come from a table's columns, and may start with anything.
        if line.lstrip().startswith("#") and not cells.get("partial_correlation"):
            continue
        pair = [_GUARD.sub("", cells.get(end, "")) for end in ends]
        if not all(pair):
            raise ValueError(f"line {number} is not a pair of agents: {line[:80]!r}")
        graph.add_edge(*pair)
    return graph


def _separator(line: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "", line.strip())
    return next((mark for mark in "\t;," if mark in re.split(r"\{| #", unquoted)[0]), " ")


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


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


class Topology:
    """A rule for linking agents. The links depend on who is there, never on who came first."""

    def __init__(self, spec: str, seed: int) -> None:
        self._seed = seed
        self._shape = spec.lower().replace("_", "-").removeprefix("random-")
        self._file: nx.Graph | None = None
        self._spec = spec
        if self._shape != "auto" and self._shape not in _SHAPES:
            if not Path(spec).exists():
                names = ", ".join(["auto", *_SHAPES])
                raise SettingsError(f"the topology {spec} is neither a file nor one of {names}")
            self._file = load_graph(Path(spec))

    def check(self, names: Collection[str], *, whole: bool = False) -> None:
        """Raise `SettingsError` unless these agents fit. With `whole`, no others will come."""
        if self._shape in ("star", "complete") and len(names) > NEIGHBOURS_MAX + 1:
            raise SettingsError(
                f"a {self._shape} topology holds at most {NEIGHBOURS_MAX + 1} agents, "
                f"because an agent has at most {NEIGHBOURS_MAX} neighbours"
            )
        if self._file is not None:
            placed = self._place(self._file, sorted(names, key=natural))
            if max(degree for _, degree in placed.degree) > NEIGHBOURS_MAX:
                raise SettingsError(f"{self._spec} gives an agent over {NEIGHBOURS_MAX} neighbours")
            if whole and len(self._file) > len(names) and not self._file.graph["learned"]:
                raise SettingsError(f"{self._spec} has {len(self._file)} agents, not {len(names)}")

    def links(
        self, names: Collection[str], present: Collection[str], hidden: Collection[str]
    ) -> nx.Graph:
        """The links among the `present` agents, of all `names`. The `hidden` can only dial out."""
        here = sorted(present, key=natural)
        if self._shape == "auto":
            whole = self._auto(
                [n for n in here if n not in hidden], [n for n in here if n in hidden]
            )
        else:
            whole = self._fixed(sorted(names, key=natural))
        graph = nx.empty_graph(here)
        graph.add_edges_from(
            (a, b)
            for a, b in whole.edges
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
        if self._file is not None:
            return self._place(self._file, names)
        if len(names) < 2:
            return nx.empty_graph(names)
        graph = join_up(_SHAPES[self._shape](len(names), self._seed))
        return nx.relabel_nodes(graph, dict(enumerate(names)))

    def _place(self, graph: nx.Graph, names: Sequence[str]) -> nx.Graph:
        """Match the file's nodes to agents: by name or, failing that, both in sorted order."""
        if learned := graph.graph["learned"]:
            # A column called North is the agent of north.csv.
            spare = {name.casefold(): name for name in names if name not in graph}
            renamed = {node: spare.get(node.casefold(), node) for node in graph.nodes - set(names)}
            graph = nx.relabel_nodes(graph, renamed)
        absent = [name for name in names if name not in graph]
        numbered = all(node.isdigit() for node in graph)
        if absent and (numbered or (learned and len(absent) == len(names))):
            if len(names) > len(graph):
                raise SettingsError(f"{self._spec} has {len(graph)} agents, not {len(names)}")
            places = dict(zip(sorted(graph, key=natural), names, strict=False))
            graph = nx.relabel_nodes(graph.subgraph(places), places)
        elif absent and not learned:
            raise SettingsError(f"the topology {self._spec} has no agent {', '.join(absent[:10])}")
        if not learned:
            return graph
        return join_up(nx.compose(nx.empty_graph(names), graph.subgraph(names)))
