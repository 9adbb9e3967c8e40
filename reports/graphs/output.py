"""The files that describe a learned graph."""

import io
import math
from pathlib import Path
from typing import Any

import networkx as nx

from grassroots.core.files import write_atomically
from grassroots.core.folder import make_folder
from grassroots.learning.graphs.graph import Edge, Graph
from grassroots.reports.files import escaped, write_figure, write_json, write_table
from grassroots.reports.graphs.picture import picture
from grassroots.reports.graphs.tables import pairs_csv, precision_csv
from grassroots.streams.formatting import spreadsheet_text

FILES = (
    *("edges.csv", "pairs.csv", "precision.csv", "nodes.csv"),
    *("graph.graphml", "graph.png", "graph.svg", "graph.json"),
)


def summarise(graph: Graph) -> dict[str, Any]:
    return {
        "method": graph.method,
        "penalty": graph.penalty,
        "tails": graph.law.name,
        "tail_shape": graph.tail_shape,
        "df": "inf" if graph.df == math.inf else graph.df,
        "rank": graph.rank,
        "fdr": graph.fdr,
        "threshold": graph.threshold,
        "rows": graph.rows,
        "nodes": len(graph.names),
        "edges": len(graph.edges),
        "unknown_pairs": graph.unknown_pairs,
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
    write_atomically(out / "pairs.csv", pairs_csv(graph))
    write_atomically(out / "precision.csv", precision_csv(graph))
    nodes = [
        (spreadsheet_text(name), c, network.degree(name)) for name, c in network.nodes("community")
    ]
    write_table(out / "nodes.csv", ("name", "community", "degree"), nodes)
    marked = nx.Graph(nx.relabel_nodes(network, escaped), learned=True)
    nx.write_graphml_xml(marked, graphml := io.BytesIO())
    write_atomically(out / "graph.graphml", graphml.getvalue())
    figure = picture(graph)
    for kind in ("png", "svg"):
        write_figure(out / f"graph.{kind}", figure)
    write_json(out / "graph.json", summarise(graph))
