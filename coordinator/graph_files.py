"""Topologies as people save them: GraphML and edge lists, with any arrows and weights."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import networkx as nx

from grassroots.core.errors import SettingsError
from grassroots.core.limits import AGENTS_MAX

# A larger file is more likely data, named by mistake, than a topology.
_FILE_BYTES_MAX = 64 * 2**20
_HEADERS = (("source", "target"), ("from", "to"))
# The apostrophe that keeps a spreadsheet from taking a name for a formula.
_GUARD = re.compile(r"^'(?=\s*[=+\-@＝＋－＠])")
_ARROW = "->"
# As NetworkX writes an edge's attributes.
_WEIGHT = re.compile(r"""['"]weight['"]:\s*(?:[\w.]+\()?([^,})]+)""")


class _Edge(NamedTuple):
    source: str
    target: str
    weight: Any = None
    is_arrow: bool = False


def read_graph(path: Path) -> nx.Graph:
    """`graph.graph` says whether it is `weighted`, and whether `grassroots graph` `learned` it."""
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
    return graph


def _read_graphml(path: Path) -> nx.Graph:
    read = nx.read_graphml(path)
    learned = bool(read.graph.get("learned") or nx.get_edge_attributes(read, "partial_correlation"))
    weights = read.edges(data="weight", default=read.graph.get("edge_default", {}).get("weight"))
    edges = [_Edge(a, b, weight, read.is_directed()) for a, b, weight in weights]
    return _graph(edges, list(read), learned=learned)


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
    edges, table = [], [list(filter(None, cells)) for *_, cells in rows]
    if len(table) > 2 and table == [list(column) for column in zip(*table, strict=False)]:
        raise ValueError("it is an adjacency matrix: give it as --weights, or list pairs of agents")
    for (number, line, _), cells in zip(rows, table, strict=True):
        if is_arrow := cells[1:2] == [_ARROW]:
            del cells[1]
        if len(cells) < 2 or not re.match(r"[-+.\d{#]", "".join(cells[2:]) or "0"):
            raise ValueError(f"line {number} is not a pair of agents: {line[:80]!r}")
        weight = "".join(cells[2:3])
        if weight.startswith(("{", "#")):
            found = _WEIGHT.search(line) if weight[0] == "{" else None
            weight = found[1] if found else ""
        edges.append(_Edge(cells[0], cells[1], weight, is_arrow))
    return _graph(edges, learned=False)


def _read_columns(
    lines: Sequence[tuple[int, str]], separator: str, header: list[str], ends: Sequence[str]
) -> nx.Graph:
    """The lines under a header, which fixes the separator and the two columns."""
    edges = []
    for number, line in lines:
        cells = dict(zip(header, _cells(line, separator), strict=False))
        # A learned graph's names come from a table's columns, and may start with anything.
        if line.lstrip().startswith("#") and not cells.get("partial_correlation"):
            continue
        pair = [_GUARD.sub("", cells.get(end, "")) for end in ends]
        if not all(pair):
            raise ValueError(f"line {number} is not a pair of agents: {line[:80]!r}")
        is_arrow = cells.get("type", "").lower() == "directed"
        edges.append(_Edge(pair[0], pair[1], cells.get("weight"), is_arrow))
    return _graph(edges, learned="partial_correlation" in header)


def _separator(line: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "", line.strip())
    return next((mark for mark in "\t;," if mark in re.split(r"\{| #", unquoted)[0]), " ")


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _graph(edges: Sequence[_Edge], nodes: Sequence[str] = (), *, learned: bool) -> nx.Graph:
    """A learned graph's weights are of its columns' dependence, and say nothing of links."""
    graph = (nx.DiGraph if any(edge.is_arrow for edge in edges) else nx.Graph)(learned=learned)
    graph.add_nodes_from([*nodes, *(end for edge in edges for end in edge[:2])])
    edges = [edge for edge in edges if edge.source != edge.target]
    is_weighted = not learned and any(edge.weight not in (None, "") for edge in edges)
    for edge in edges:
        (a, b, *_), weight = edge, _weight(edge) if is_weighted else 1.0
        if graph.get_edge_data(a, b, {"weight": weight})["weight"] != weight:
            raise ValueError(f"{a} and {b} are linked twice, with different weights: use arrows")
        graph.add_edges_from([(a, b)] if edge.is_arrow else [(a, b), (b, a)], weight=weight)
    graph.remove_edges_from([(a, b) for a, b, weight in graph.edges(data="weight") if not weight])
    graph.graph["weighted"] = any(weight != 1 for *_, weight in graph.edges(data="weight"))
    return graph


def _weight(edge: _Edge) -> float:
    try:
        # Where cells are parted by semicolons, a comma is the decimal mark.
        weight = float(str(edge.weight).replace(",", "."))
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise ValueError(
            f"the weight from {edge.source} to {edge.target} is {edge.weight or 'missing'}: "
            "give every link a number from 0, or none a weight"
        )
    return weight
