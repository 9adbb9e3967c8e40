"""False discoveries and power on known graphs. As a module, it prints the manual's table."""

import networkx as nx
import numpy as np
from scipy.signal import lfilter

from grassroots.estimators.streaming_pca import StreamingPCA
from grassroots.experiments.reproductions.recovery import FAMILIES
from grassroots.learning.graphs.learn import graph_of_model, learn_graph
from support.graphs import chain_precision, names

KINDS = (*FAMILIES, "chain", "stars", "signed")
CASES = {
    "50 × 100": {"size": 50, "count": 100},
    "50 × 500": {"size": 50, "count": 500},
    "10 × 1,000, ν = 3": {"size": 10, "count": 1000, "df": 3},
    "50 × 100, ν = 3.5": {"size": 50, "count": 100, "df": 3.5},
    "100 × 60": {"size": 100, "count": 60},
    "30 × 300, 20% gaps": {"size": 30, "count": 300, "gaps": 0.2},
    "10 × 5,000, memory 0.95": {"size": 10, "count": 5000, "memory": 0.95},
    "30 × 500, memory 0.9": {"size": 30, "count": 500, "memory": 0.9},
    "model, 50 × 500": {"size": 50, "count": 500, "model": "plain"},
    "model, 100 × 60": {"size": 100, "count": 60, "model": "plain"},
    "robust model, 50 × 500, ν = 3.5": {"size": 50, "count": 500, "df": 3.5, "model": "robust"},
    "model, 50 × 500, ν = 3.5": {"size": 50, "count": 500, "df": 3.5, "model": "plain"},
    "model, 30 × 1,000, 20% gaps": {"size": 30, "count": 1000, "gaps": 0.2, "model": "plain"},
    "model, 10 × 1,000, 20% gaps": {"size": 10, "count": 1000, "gaps": 0.2, "model": "plain"},
    "model, 30 × 1,000, 50% gaps": {"size": 30, "count": 1000, "gaps": 0.5, "model": "plain"},
    "model, 10 × 2,000, memory 0.8": {"size": 10, "count": 2000, "memory": 0.8, "model": "plain"},
}


def true_precision(kind, size, seed):
    rng, shape = np.random.default_rng(seed), (size, size)
    if kind == "chain":
        return chain_precision(size)
    if kind == "stars":
        links = np.zeros(shape)
        for hub in range(0, size, 10):
            links[hub, hub + 1 : hub + 10] = 0.3
        return np.eye(size) - links - links.T
    if kind == "signed":
        links = (rng.random(shape) < 3 / size) * rng.uniform(0.5, 1, shape)
        links = np.triu(links * rng.choice([-1, 1], shape), 1)
        links += links.T
        return links + (0.2 - np.linalg.eigvalsh(links)[0]) * np.eye(size)
    linked = nx.to_numpy_array(FAMILIES[kind](size, seed), weight=None)
    links = np.triu(linked * rng.uniform(2, 5, shape))
    links += links.T
    return np.diag(links.sum(axis=1) + 0.1) - links


def discover(kind, seed, size, count, df=None, gaps=0, memory=0, model=None):
    """The share of the listed edges that are false, and of the true ones that are listed."""
    precision, rng = true_precision(kind, size, seed), np.random.default_rng([1, seed])
    noise = lfilter([1], [1, -memory], rng.standard_normal((count + 200, size)), axis=0)[200:]
    rows = noise @ np.linalg.cholesky(np.linalg.inv(precision)).T
    if df:
        rows /= np.sqrt(rng.chisquare(df, (count, 1)) / df)
    rows[rng.random(rows.shape) < gaps] = np.nan
    if model:
        learner = StreamingPCA(2, robust=model == "robust", rank=size)
        graph = graph_of_model(learner.fit(rows).model_)
    else:
        graph = learn_graph(rows, names(size))
    index = graph.names.index
    true = sum(precision[index(edge.source), index(edge.target)] != 0 for edge in graph.edges)
    listed, linked = len(graph.edges), np.count_nonzero(np.triu(precision, 1))
    return (listed - true) / max(listed, 1), true / max(linked, 1)


if __name__ == "__main__":
    for title, case in CASES.items():
        runs = [[discover(kind, seed, **case) for seed in range(100, 120)] for kind in KINDS]
        false, found = np.mean(runs, axis=1).T
        print(
            f"| {title} | {false.mean():.1%} | {false.max():.0%} | {found.mean():.0%} "
            f"| {found.min():.0%} to {found.max():.0%} |",
            flush=True,
        )
