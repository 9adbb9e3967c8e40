"""A learned graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.graphs.copies import Copy
from grassroots.learning.graphs.definite import cholesky, invert
from grassroots.learning.graphs.likelihood import Dense, Expectation, Sample, log_normalisers

if TYPE_CHECKING:
    import networkx as nx


class Edge(NamedTuple):
    source: str
    target: str
    partial_correlation: float


def partial_correlations(precision: Array) -> Array:
    """(p, p): each pair's correlation once all other variables are known. 1 on the diagonal."""
    roots = np.sqrt(precision.diagonal())
    correlations: Array = 0.0 - precision / np.outer(roots, roots)
    np.fill_diagonal(correlations, 1)
    return correlations


def count_edges(precision: Array, threshold: float) -> int:
    return int(np.triu(np.abs(partial_correlations(precision)) > threshold, 1).sum())


@dataclass(frozen=True, eq=False)
class Graph:
    """A graphical model of p variables, in their own units."""

    names: tuple[str, ...]
    mean: Array
    precision: Array
    """(p, p), positive definite."""
    method: str
    """GGM, EGM, GGFM, EGFM, NGL, SGL or StGL."""
    penalty: float
    df: float
    rank: int | None
    rows: float
    threshold: float
    """Weaker partial correlations are not edges."""
    edges_max: int | None
    iterations: int
    converged: bool
    notes: tuple[str, ...]
    """What a person should be told, such as the columns that were constant."""
    copies: tuple[Copy, ...] = ()

    def partial_correlations(self) -> Array:
        """(p, p). A copy has ±1 with its original, and is not taken as known for other pairs."""
        precision = self.precision.copy()
        for column, original, slope, *_ in self.copies:
            precision[original, original] += slope * precision[column, original]
        correlations = partial_correlations(precision)
        for column, original, slope, *_ in self.copies:
            correlations[column, original] = correlations[original, column] = np.sign(slope)
        return correlations

    def covariance(self) -> Array:
        """The inverse of `precision`. Under Student's law it is the scatter matrix."""
        return invert(cholesky(self.precision)[0])

    def log_likelihoods(self, rows: Array) -> Array:
        """Of each of (n, p) rows, with NaN for a gap."""
        sample = Sample(rows, len(rows), False, np.ones(len(self.names)))
        losses = Expectation(sample, self.mean, Dense(self.precision), self.df).losses
        log_likelihoods: Array = -losses - log_normalisers(sample.observed, self.df)
        return log_likelihoods

    @cached_property
    def edges(self) -> list[Edge]:
        """Strongest first."""
        correlations = self.partial_correlations()
        first, second = np.nonzero(np.triu(np.abs(correlations) > self.threshold, 1))
        values = correlations[first, second]
        order = np.argsort(-np.abs(values), kind="stable")[: self.edges_max]
        return [Edge(self.names[first[i]], self.names[second[i]], float(values[i])) for i in order]

    @cached_property
    def network(self) -> "nx.Graph[str]":
        """Edges have `partial_correlation` and its size, `weight`. Nodes have `community`."""
        import networkx as nx

        # Sets of integers, unlike sets of text, have the same order in every process.
        numbers = {name: number for number, name in enumerate(self.names)}
        network = nx.empty_graph(len(self.names))
        network.add_edges_from(
            (numbers[source], numbers[target], {"partial_correlation": value, "weight": abs(value)})
            for source, target, value in self.edges
        )
        communities = nx.community.louvain_communities(network, seed=0)
        for index, members in enumerate(sorted(communities, key=lambda c: (-len(c), min(c)))):
            nx.set_node_attributes(network, dict.fromkeys(members, index), "community")
        return nx.relabel_nodes(network, dict(enumerate(self.names)))
