"""The Gaussian graph beside scikit-learn and GGLasso, from rows to a precision matrix.

Each runs at its default tolerance. A race counts only if ours ends at an objective as low.
"""

import contextlib
import io
import math
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from gglasso.solver.single_admm_solver import block_SGL
from harness import COMMAND, Result, race
from sklearn.covariance import GraphicalLasso, GraphicalLassoCV

from grassroots.core.arrays import Array
from grassroots.estimators.graphical_model import GraphicalModel

_EQUAL = 1e-6


def _sparse(size: int, rng: np.random.Generator) -> Array:
    """A random graph with four neighbours a node, and a well-conditioned precision."""
    links = np.triu(rng.choice([-1, 1], (size, size)) * (rng.random((size, size)) < 4 / size), 1)
    links = links + links.T
    precision = links + (0.3 - np.linalg.eigvalsh(links)[0]) * np.eye(size)
    return rng.standard_normal((2 * size, size)) @ np.linalg.inv(np.linalg.cholesky(precision))


def _sectors(size: int, rng: np.random.Generator) -> Array:
    """Like share prices: one common factor, and one for each of ten sectors."""
    common = rng.standard_normal((2 * size, 1)) * rng.uniform(0.4, 1, size)
    sectors = rng.standard_normal((2 * size, 10))[:, rng.integers(10, size=size)]
    return common + sectors * rng.uniform(0.3, 0.8, size) + rng.standard_normal((2 * size, size))


def _ours(rows: Array, alpha: float) -> Array:
    return GraphicalModel(alpha / 2, math.inf).fit(rows).precision_


def _scikit_learn(rows: Array, alpha: float) -> Array:
    with warnings.catch_warnings(action="ignore"):
        return GraphicalLasso(alpha).fit(rows).precision_


def _gglasso(rows: Array, alpha: float) -> Array:
    with contextlib.redirect_stdout(io.StringIO()):
        return block_SGL(rows.T @ rows / len(rows), alpha, np.eye(rows.shape[1]))["Theta"]


def _race(rows: Array, alpha: float) -> list[float]:
    scatter = rows.T @ rows / len(rows)
    found, objectives = {}, {}

    def run(solver: Callable[[Array, float], Array]) -> None:
        found[solver] = solver(rows, alpha)

    solvers = (_ours, _scikit_learn, _gglasso)
    times = race(*(partial(run, s) for s in solvers), repeats=5 if rows.shape[1] < 100 else 1)
    for solver, precision in found.items():
        price = alpha * (np.abs(precision).sum() - precision.trace())
        objectives[solver] = np.vdot(scatter, precision) - np.linalg.slogdet(precision)[1] + price
    if objectives[_ours] > min(objectives.values()) + _EQUAL:
        raise RuntimeError(f"a peer reached a lower objective: {objectives}")
    return times


def measure() -> Iterator[Result]:
    for size in (50, 500):
        for name, draw, alpha in (("sparse", _sparse, 0.1), ("sectors", _sectors, 0.3)):
            rows = draw(size, np.random.default_rng(0))
            ours, scikit_learn, gglasso = _race((rows - rows.mean(0)) / rows.std(0), alpha)
            work = f"Gaussian graph, p = {size}, {name}"
            yield Result(work, "scikit-learn", ours, scikit_learn, target=5)
            yield Result(work, "GGLasso", ours, gglasso, target=2)
    yield from _tuning(_sparse(100, np.random.default_rng(1)))


def _tuning(rows: Array) -> Iterator[Result]:
    """With the penalty chosen by cross-validation. The defaults also estimate the tails."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        np.savetxt(path := f"{folder}/rows.csv", rows, delimiter=",")
        command = [COMMAND, "graph", path, "--out", folder]
        peer, *ours = race(
            partial(GraphicalLassoCV().fit, rows / rows.std(0)),
            partial(GraphicalModel(df=math.inf).fit, rows),
            partial(GraphicalModel().fit, rows),
            partial(subprocess.run, command, check=True, capture_output=True),
            repeats=2,
        )
    works = ("Gaussian graph", "`GraphicalModel()`", "Whole command `graph`, pictures included")
    for work, seconds in zip(works, ours, strict=True):
        yield Result(f"{work}, p = 100, tuning itself", "`GraphicalLassoCV`", seconds, peer)
