"""Weights for a graph that has arrows, or weights of its own.

The result is a directed graph in which the `weight` of the arrow a → b is what b gives to a's
estimate. What an agent's weights leave of 1 stays with it.
"""

import networkx as nx
import numpy as np

from grassroots.coordinator.tables import Table
from grassroots.core.errors import SettingsError

# Weights that were typed with a few digits add up to 1 only about as finely as this.
_ROUNDING = 1e-3


def balanced(graph: nx.DiGraph) -> nx.DiGraph:
    """Weights for plain arrows. If all agents reach one another, each has a weight of 1 in all.

    They are in proportion to the steady flow of a random walk, of which as much enters a node as
    leaves it. Without that, the agents that are heard most would decide the model.
    """
    weighted = nx.DiGraph(graph)
    if len(graph) < 2 or not nx.is_strongly_connected(graph):
        weights = {(a, b): 1 / (1 + graph.in_degree[b]) for a, b in graph.edges}
    else:
        walk = nx.to_numpy_array(graph, weight=None)
        walk /= walk.sum(axis=1, keepdims=True)
        flows = np.linalg.solve(np.eye(len(walk)) - walk.T + 1, np.ones(len(walk)))
        flow = dict(zip(graph, flows.tolist(), strict=True))
        # The busiest agent keeps as much as it would give to one more neighbour.
        scale = 1 / max(flow[node] * (1 + 1 / degree) for node, degree in graph.in_degree)
        weights = {
            (a, b): max(scale * flow[a] / graph.out_degree[a], 1e-12) for a, b in graph.edges
        }
    nx.set_edge_attributes(weighted, weights, "weight")
    return weighted


def scaled(graph: nx.Graph) -> nx.DiGraph:
    """A file's weights as they are or, if they leave some agent nothing, all by one factor."""
    weighted = graph.to_directed()
    totals = dict(weighted.in_degree(weight="weight"))
    if max(totals.values()) >= 1 - 1e-9:
        factor = max(totals[node] * (1 + 1 / count) for node, count in weighted.in_degree if count)
        for *_, attributes in weighted.edges(data=True):
            attributes["weight"] /= factor
    return weighted


def from_matrix(table: Table) -> nx.DiGraph:
    """Row k holds the weights that agent k gives to itself and to the others."""
    matrix, path = table.values, table.path
    names = table.names or [str(row) for row in range(len(matrix))]
    totals = matrix.sum(axis=1)
    if abs(totals[worst := int(np.abs(totals - 1).argmax())] - 1) > _ROUNDING:
        hint = ". Its columns do: transpose it" * np.allclose(matrix.sum(axis=0), 1, atol=_ROUNDING)
        raise SettingsError(
            f"each row of the weights {path} must sum to 1, and row {worst + 1} sums to "
            f"{totals[worst]:g}{hint}"
        )
    matrix = matrix / np.maximum(totals, 1)[:, None] if _leaves_nothing(table) else matrix
    graph = nx.from_numpy_array(matrix.T, create_using=nx.DiGraph, nodelist=names)
    loops = list(nx.selfloop_edges(graph))
    if nx.is_strongly_connected(graph) and not (loops or nx.is_aperiodic(graph)):
        raise SettingsError(
            f"under the weights {path} estimates would go round for ever: let agents keep some"
        )
    graph.remove_edges_from(loops)
    if any(weight >= 1 for *_, weight in graph.edges(data="weight")):
        raise SettingsError(f"under the weights {path} an agent only copies another: keep some")
    graph.graph["learned"] = False
    return graph


def _leaves_nothing(table: Table) -> bool:
    """Whether rounding has made some agent's weights for the others exceed 1."""
    return bool((table.values.sum(axis=1) - table.values.diagonal()).max() > 1)
