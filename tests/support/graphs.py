"""Rows with a known graph, and the graph objective written out plainly."""

import math

import numpy as np

from grassroots.core.model import Model
from grassroots.core.settings.graphing import Graphing
from grassroots.learning.elliptical import sample
from grassroots.learning.graphs.learn import learn_graph


def names(size):
    return [f"v{index}" for index in range(size)]


def chain_precision(size):
    return np.eye(size) - 0.45 * (np.eye(size, k=1) + np.eye(size, k=-1))


def chain_rows(count, size, seed=0, df=None):
    root = np.linalg.cholesky(np.linalg.inv(chain_precision(size)))
    return sample("student" if df else "gaussian", np.random.default_rng(seed), count, root, df)


def phases(size):
    return np.exp(1j * np.arange(size) ** 2)


def elliptical_rows(law, shape, count, size, kind=float, seed=0):
    """Rows whose graph is a chain. If they are complex, each column has a phase of its own."""
    root = np.linalg.cholesky(np.linalg.inv(chain_precision(size)))
    root = root * phases(size)[:, None] if kind is complex else root
    return sample(law, np.random.default_rng(seed), count, root, shape)


def chain_pairs(size):
    return {(f"v{index}", f"v{index + 1}") for index in range(size - 1)}


def pairs(edges):
    return {(edge.source, edge.target) for edge in edges}


def learn(rows, **settings):
    return learn_graph(rows, names(rows.shape[1]), Graphing.parse(settings))


def objective(rows, precision, df, penalty):
    distances = np.einsum("ij,jk,ik->i", rows, precision, rows)
    size = len(precision)
    radial = distances / 2 if df == math.inf else (df + size) / 2 * np.log1p(distances / df)
    price = penalty * (np.abs(precision).sum() - precision.trace())
    return radial.mean() - np.linalg.slogdet(precision)[1] / 2 + price


def model_of(rows, rank=None):
    """The model that a network would hold after learning `rows`."""
    values, axes = np.linalg.eigh(np.cov(rows.T, bias=True))
    values, axes = np.maximum(values[::-1], 0), axes[:, ::-1]
    size = len(values)
    factor = (axes * np.sqrt(values))[:, :rank]
    parts = (axes.T[:1], values[:1], rows.mean(0), np.ones(size), rows.var(0), factor)
    return Model(*parts, tuple(names(size)), len(rows))


def numerical_slope(cost, point, direction, step=1e-6):
    return (cost(point + step * direction)[0] - cost(point - step * direction)[0]) / (2 * step)
