"""A learned graph."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.learning.graphs.copies import Copy
from grassroots.learning.graphs.definite import cholesky, invert
from grassroots.learning.graphs.laws import Gaussian, Generalised, K, Law, Student
from grassroots.learning.graphs.likelihood import Dense, Expectation, Sample
from grassroots.learning.rows import as_numbers, check_rows

if TYPE_CHECKING:
    import networkx as nx


class Edge(NamedTuple):
    source: str
    target: str
    partial_correlation: float
    """Complex for complex rows. Its phase is that of the source less that of the target."""


def partial_correlations(precision: Array) -> Array:
    """(p, p): each pair's correlation once all other variables are known. 1 on the diagonal."""
    roots = np.sqrt(precision.diagonal().real)
    correlations: Array = 0.0 - precision / np.outer(roots, roots)
    np.fill_diagonal(correlations, 1)
    return correlations


def count_edges(precision: Array, threshold: float, unknown: Array | None) -> int:
    strong = np.triu(np.abs(partial_correlations(precision)) > threshold, 1)
    return int((strong if unknown is None else strong & ~unknown).sum())


def benjamini_hochberg(p_values: Array) -> Array:
    """For each of (m,) tests, the lowest false-discovery rate at which it is a discovery."""
    order = np.argsort(p_values)
    rates = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    q_values = np.empty(len(order))
    q_values[order] = np.minimum.accumulate(rates[::-1])[::-1]
    return q_values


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
    law: Law
    rank: int | None
    rows: float
    threshold: float
    """Weaker partial correlations are not edges."""
    edges_max: int | None
    iterations: int
    converged: bool
    notes: tuple[str, ...]
    """What a person should be told, such as the columns that were constant."""
    unknown: Array
    """(p, p): the pairs that no row holds together. They are never edges."""
    fdr: float | None = None
    """The false-discovery rate at which the edges were selected, if they were tested."""
    p_values: Array | None = None
    """(p, p), with `fdr`. NaN for a pair that was not tested, such as a constant column's."""
    weights: Array | None = None
    """(p, p): what the p-values are divided by before Benjamini and Hochberg's procedure."""
    copies: tuple[Copy, ...] = ()

    @property
    def df(self) -> float | None:
        """Student's ν, which is infinite for the Gaussian. None under the other laws."""
        if isinstance(self.law, Student):
            return self.law.df
        return math.inf if self.law == Gaussian() else None

    @property
    def tail_shape(self) -> float | None:
        return self.law.shape if isinstance(self.law, K | Generalised) else None

    @property
    def unknown_pairs(self) -> int:
        return int(np.triu(self.unknown, 1).sum())

    @property
    def doubtful_pairs(self) -> int:
        """How many pairs the fit links, but `edges` leaves out."""
        linked = (np.abs(self.partial_correlations()) > self.threshold) & ~self.unknown
        return int(np.triu(linked, 1).sum()) - len(self.edges)

    @cached_property
    def q_values(self) -> Array | None:
        """(p, p): the lowest `fdr` at which each pair passes its test."""
        if self.p_values is None:
            return None
        # A copy is an edge by definition, and must not lower the bar for the others.
        given = np.zeros(self.p_values.shape, bool)
        for column, original, *_ in self.copies:
            given[original, column] = True
        tested = np.triu(~np.isnan(self.p_values), 1) & ~given
        upper = np.where(given, 0, np.nan)
        weights = 1 if self.weights is None else self.weights[tested]
        upper[tested] = np.minimum(benjamini_hochberg(self.p_values[tested] / weights), 1)
        q_values: Array = np.fmin(upper, upper.T)
        return q_values

    def partial_correlations(self) -> Array:
        """(p, p). A copy has ±1 with its original, and is not taken as known for other pairs."""
        precision = self.precision.copy()
        for column, original, slope, *_ in self.copies:
            precision[original, original] += np.conj(slope) * precision[column, original]
        correlations = partial_correlations(precision)
        for column, original, slope, *_ in self.copies:
            correlations[column, original] = np.sign(slope)
            correlations[original, column] = np.conj(np.sign(slope))
        return correlations

    def covariance(self) -> Array:
        """The inverse of `precision`. Under Student's law and Tyler's it is the scatter matrix."""
        return invert(cholesky(self.precision)[0])

    def log_likelihoods(self, rows: Array) -> Array:
        """Of each of (n, p) rows, with NaN for a gap."""
        rows = as_numbers(rows)
        if not np.can_cast(rows.dtype, self.precision.dtype):
            raise DataError("the rows hold complex numbers, and the graph is that of real ones")
        check_rows(np.abs(rows))
        rows = rows.astype(self.precision.dtype, copy=False)
        sample = Sample(rows, len(rows), False, np.ones(len(self.names)))
        return Expectation(sample, self.mean, Dense(self.precision), self.law).log_likelihoods

    @cached_property
    def edges(self) -> list[Edge]:
        """Strongest first."""
        correlations = self.partial_correlations()
        listed = (np.abs(correlations) > self.threshold) & ~self.unknown
        if self.q_values is not None and self.fdr is not None:
            listed &= self.q_values <= self.fdr
        first, second = np.nonzero(np.triu(listed, 1))
        values = correlations[first, second]
        order = np.argsort(-np.abs(values), kind="stable")[: self.edges_max]
        return [Edge(self.names[first[i]], self.names[second[i]], values[i].item()) for i in order]

    def ranking(self) -> tuple[Array, Array]:
        """The two columns of every known pair: strongest first, and in a tie by p-value."""
        first, second = np.nonzero(np.triu(~self.unknown, 1))
        keys = [] if self.p_values is None else [self.p_values[first, second]]
        order = np.lexsort([*keys, -np.abs(self.partial_correlations()[first, second])])
        return first[order], second[order]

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
