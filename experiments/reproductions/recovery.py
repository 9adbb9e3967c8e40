"""The graph paper's test of edge recovery: random graphs, Student rows, and ROC curves."""

from collections.abc import Callable

import networkx as nx
import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.elliptical import sample
from grassroots.learning.graphs.graph import partial_correlations

# The size of each trial, and Student's degrees of freedom in it.
VARIABLES = 50
ROWS = 100
DF = 3.5

FAMILIES: dict[str, Callable[[int, int], "nx.Graph[int]"]] = {
    "Barabási–Albert": lambda size, seed: nx.barabasi_albert_graph(size, 1, seed=seed),
    "Erdős–Rényi": lambda size, seed: nx.erdos_renyi_graph(size, 0.1, seed=seed),
    "Watts–Strogatz": lambda size, seed: nx.watts_strogatz_graph(size, 5, 0.1, seed=seed),
    "geometric": lambda size, seed: nx.random_geometric_graph(size, 0.2, seed=seed),
}


def draw_problem(family: str, seed: int) -> tuple[Array, Array]:
    """Rows whose precision is a Laplacian with weights from 2 to 5, plus 0.1 I; and its edges."""
    rng = np.random.default_rng(seed)
    linked = nx.to_numpy_array(FAMILIES[family](VARIABLES, seed), weight=None) > 0
    weights = np.triu(linked * rng.uniform(2, 5, linked.shape))
    weights += weights.T
    precision = np.diag(weights.sum(axis=1) + 0.1) - weights
    return sample("student", rng, ROWS, np.linalg.cholesky(np.linalg.inv(precision)), DF), linked


def roc_curve(precision: Array, linked: Array) -> tuple[Array, Array]:
    """False and true positive rates, with pairs ranked by signed partial correlation."""
    pairs = np.triu_indices(len(linked), 1)
    # Tied pairs, such as all the exact zeros, enter the curve together.
    _, ranks = np.unique(-partial_correlations(precision)[pairs], return_inverse=True)
    false, true = (
        np.append(0, np.bincount(ranks, kind).cumsum()) / kind.sum()
        for kind in (~linked[pairs], linked[pairs])
    )
    return false, true


def area(false: Array, true: Array) -> float:
    return float(np.trapezoid(true, false))
