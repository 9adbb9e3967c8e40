"""A picture of a learned graph: its strongest edges, with nodes coloured by community."""

import math
import unicodedata
from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from grassroots.core.arrays import Array
from grassroots.learning.graphs.graph import Edge, Graph
from grassroots.reports.files import escaped
from grassroots.reports.graphs.fonts import families_for
from grassroots.reports.names import abbreviate

# Beyond these, a picture is a tangle of lines and letters.
_EDGES_PER_NODE_MAX = 2.5
_LABELLED_NODES_MAX = 150
_LABEL_CHARS_MAX = 24
# The layout by stress takes seconds for more.
_STRESS_NODES_MAX = 300
_POSITIVE, _NEGATIVE = "#56616B", "#D55E00"
# Light enough for black text. The smallest communities and lone nodes share the grey.
_COLOURS = (
    *("#9ECAE9", "#FFC685", "#A5DCA0", "#F4A6B7", "#C9B6E4", "#F3E27C"),
    *("#8FDCD3", "#D8B5A0", "#C5D86D", "#E9A6E6", "#A9B8F5", "#FF9F8A"),
)
_GREY = "#E2E2E2"


def describe(graph: Graph) -> str:
    """Such as `EGM, penalty 0.021, df 5, false-discovery rate 0.1`."""
    parts = [graph.method, f"penalty {graph.penalty:.3g}"]
    if graph.df is None:
        parts.append(f"tails {graph.law.name}")
    elif graph.df < math.inf:
        parts.append(f"df {graph.df:.3g}")
    parts += [] if graph.tail_shape is None else [f"tail shape {graph.tail_shape:.3g}"]
    parts += [f"rank {graph.rank}"] * (graph.rank is not None)
    parts += [] if graph.fdr is None else [f"false-discovery rate {graph.fdr:g}"]
    return ", ".join(parts)


def picture(graph: Graph) -> Figure:
    side = min(16.0, max(7.0, 1.5 * math.sqrt(len(graph.names))))
    figure = Figure(figsize=(1.25 * side, side), layout="constrained")
    draw_graph(figure.subplots(), graph)
    add_legend(figure)
    return figure


def add_legend(figure: Figure) -> None:
    handles = [
        Line2D([], [], color=_POSITIVE, lw=2, label="positive partial correlation"),
        Line2D([], [], color=_NEGATIVE, lw=2, ls="--", label="negative (wider is stronger)"),
        Line2D([], [], color=_COLOURS[0], ls="", marker="o", label="one colour a community"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)


def draw_graph(axes: Axes, graph: Graph) -> None:
    shown = _strongest(graph)
    labels = abbreviate(tuple(map(escaped, graph.names)), _LABEL_CHARS_MAX)
    numbers = {name: number for number, name in enumerate(graph.names)}
    pairs = np.array([(numbers[e.source], numbers[e.target]) for e in shown], int).reshape(-1, 2)
    values = np.array([edge.partial_correlation for edge in shown])
    strengths = np.abs(values) / np.abs(values).max(initial=0)
    places = _layout(len(labels), pairs, strengths)
    colours = [_colour(graph.network, name) for name in graph.names]
    if labelled := len(labels) <= _LABELLED_NODES_MAX:
        places, families = _separate(places, labels, axes), families_for(labels)
        for (x, y), label, colour in zip(places, labels, colours, strict=True):
            box = {"boxstyle": "round,pad=0.3", "facecolor": colour, "edgecolor": "white"}
            text = axes.text(x, y, label, size=9, ha="center", va="center", bbox=box)
            text.set(parse_math=False, fontfamily=families)
    else:
        x, y = places.T
        axes.scatter(x, y, s=30, c=colours, edgecolors=_POSITIVE, linewidths=0.3, zorder=2)
    if shown:
        lines = LineCollection(
            list(places[pairs]),
            linewidths=(0.4 + 4 * strengths) * (1 if labelled else 0.4),
            colors=[_POSITIVE if value > 0 else _NEGATIVE for value in values],
            linestyles=["-" if value > 0 else "--" for value in values],
            alpha=0.7,
            zorder=1,
        )
        axes.add_collection(lines)
    count = f"{len(graph.edges):,} edge{'s' * (len(graph.edges) != 1)}"
    part = count if len(shown) == len(graph.edges) else f"{len(shown):,} of {count} shown"
    axes.set(title=f"{describe(graph)}: {part}", xlim=(-0.08, 1.08), ylim=(-0.05, 1.05))
    axes.set_axis_off()


def _width(label: str) -> int:
    """In Latin letters."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in label)


def _colour(network: "nx.Graph[str]", name: str) -> str:
    community: int = network.nodes[name]["community"]
    return _COLOURS[community] if network.degree(name) and community < len(_COLOURS) else _GREY


def _strongest(graph: Graph) -> list[Edge]:
    """As many edges as can be read, and each node's best, so that none looks alone by mistake."""
    shown: list[Edge] = []
    seen: set[str] = set()
    for edge in graph.edges:
        if len(shown) < _EDGES_PER_NODE_MAX * len(graph.names) or not seen >= {*edge[:2]}:
            shown.append(edge)
            seen.update(edge[:2])
    return shown


def _layout(size: int, pairs: Array, strengths: Array) -> Array:
    """(size, 2) places in the unit square, where strong edges are short."""
    network = nx.empty_graph(size)
    network.add_weighted_edges_from(zip(*pairs.T.tolist(), 1.5 - strengths**0.5, strict=True))
    if size > _STRESS_NODES_MAX:
        places = np.array([*nx.spring_layout(network, weight=None, seed=0).values()])
        # Springs crowd the linked nodes into the middle. Spread them evenly over the disc.
        places -= np.median(places, axis=0)
        radii = np.maximum(np.linalg.norm(places, axis=1), 1e-12)
        return _fill(places * (np.sqrt(radii.argsort().argsort()) / radii)[:, None])
    distances = nx.floyd_warshall_numpy(network)
    joined = np.isfinite(distances)
    distances[~joined] = 1 + 0.8 * distances[joined].max()
    lengths = {node: dict(enumerate(row)) for node, row in enumerate(distances)}
    return _fill(np.array([*nx.kamada_kawai_layout(network, lengths).values()]))


def _fill(places: Array) -> Array:
    filled: Array = (places - places.mean(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-3)
    filled += 0.5 - (filled.min(axis=0) + filled.max(axis=0)) / 2
    return filled


def _separate(places: Array, labels: Sequence[str], axes: Axes) -> Array:
    """Push overlapping labels apart."""
    room_points = 0.85 * np.array(axes.bbox.size) * 72 / axes.figure.dpi
    halves = np.array([(3.2 * _width(label) + 7, 11) for label in labels]) / room_points
    needed = halves[:, None] + halves
    places = places + np.random.default_rng(0).normal(0, 1e-4, places.shape)
    for _ in range(200):
        offsets = (places[:, None] - places) / needed
        overlaps = np.maximum(1 - np.abs(offsets).max(axis=2, keepdims=True), 0)
        ways = offsets / np.maximum(np.linalg.norm(offsets, axis=2, keepdims=True), 1e-12)
        places = np.clip(places + 0.4 * (overlaps * ways * needed).sum(axis=1), 0, 1)
    return places
