"""The files that describe a learned graph."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import networkx as nx

from grassroots.core.errors import StorageError
from grassroots.core.files import write_atomically
from grassroots.experiments.graph_picture import picture, printable, render
from grassroots.learning.graphs.graph import Edge, Graph
from grassroots.streams.formatting import spreadsheet_text

FILES = ("edges.csv", "nodes.csv", "graph.graphml", "graph.png", "graph.svg", "graph.json")


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"cannot make the folder {folder}: {error.strerror}") from error


def write_table(path: Path, header: Sequence[str], lines: Iterable[Sequence[object]]) -> None:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *lines])
    write_atomically(path, text.getvalue().encode())


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_atomically(path, f"{json.dumps(content, indent=2, ensure_ascii=False)}\n".encode())


def summarise(graph: Graph) -> dict[str, Any]:
    return {
        "method": graph.method,
        "penalty": graph.penalty,
        "df": "inf" if graph.df == math.inf else graph.df,
        "rank": graph.rank,
        "threshold": graph.threshold,
        "rows": graph.rows,
        "nodes": len(graph.names),
        "edges": len(graph.edges),
        "converged": graph.converged,
        "iterations": graph.iterations,
        "notes": list(graph.notes),
    }


def write_graph(graph: Graph, out: Path) -> None:
    """Write `FILES` to `out`."""
    make_folder(out)
    network = graph.network
    edges = [
        (spreadsheet_text(a), spreadsheet_text(b), f"{value:.6g}") for a, b, value in graph.edges
    ]
    write_table(out / "edges.csv", Edge._fields, edges)
    nodes = [
        (spreadsheet_text(name), c, network.degree(name)) for name, c in network.nodes("community")
    ]
    write_table(out / "nodes.csv", ("name", "community", "degree"), nodes)
    nx.write_graphml_xml(nx.relabel_nodes(network, printable), graphml := io.BytesIO())
    write_atomically(out / "graph.graphml", graphml.getvalue())
    figure = picture(graph)
    for kind in ("png", "svg"):
        write_atomically(out / f"graph.{kind}", render(figure, kind))
    write_json(out / "graph.json", summarise(graph))
