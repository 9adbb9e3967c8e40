"""Figure 1 of the diffusion paper: the topology beside the learning curves."""

from collections.abc import Mapping

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grassroots.core.arrays import Array
from grassroots.reports.files import escaped

# label, colour (Okabe and Ito's palette) and dashes
STYLES = {
    "noncooperative": ("Non-cooperative", "#D55E00", "-"),
    "drsgd": ("DRSGD (consensus)", "#CC79A7", "--"),
    "cta": ("CTA diffusion", "#E69F00", "-"),
    "atc": ("ATC diffusion", "#0072B2", "-"),
    "centralized": ("Centralized", "#000000", "-"),
    "covariance": ("covariance", "#009E73", "--"),
}
# The labels of more would overlap.
_LABELLED_AGENTS_MAX = 50


def draw(graph: nx.Graph, curves_db: Mapping[str, Array], title: str, note: str) -> Figure:
    figure = Figure(figsize=(11, 4.6), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(2, 3))
    _draw_topology(left, graph)
    for method, (label, colour, dashes) in STYLES.items():
        measured = np.flatnonzero(np.isfinite(curves_db[method]))
        # DRSGD follows CTA closely, and both show only if it is thin and on top.
        width, layer = (0.6, 3) if method == "drsgd" else (1.3, 2)
        values = curves_db[method][measured]
        right.plot(measured + 1, values, dashes, c=colour, lw=width, zorder=layer, label=label)
    right.set(xlabel="Round (one row for each agent)", ylabel="Mean square deviation (dB)")
    right.set(title=title, xlim=(0, len(curves_db["atc"])))
    right.grid(alpha=0.3)
    right.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    figure.supxlabel(note, fontsize="small", color="#555555")
    return figure


def _draw_topology(axes: Axes, graph: nx.Graph) -> None:
    small = len(graph) <= _LABELLED_AGENTS_MAX
    places = nx.kamada_kawai_layout(graph, weight=None) if small else nx.circular_layout(graph)
    nx.draw_networkx_edges(graph, places, ax=axes, edge_color="#999999")
    nx.draw_networkx_nodes(
        graph, places, ax=axes, node_color="#BBDDF5", node_size=260 if small else 8
    )
    for node in graph if small else ():
        x, y = places[node]
        axes.text(x, y, escaped(str(node))[:12], ha="center", va="center", size=8, parse_math=False)
    axes.set_title(f"{len(graph)} agents, {graph.number_of_edges()} links")
    axes.set_axis_off()
