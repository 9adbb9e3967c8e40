"""NGL, SGL and StGL: models whose precision is the Laplacian L of a graph with weights w ≥ 0.

With eigenvalues `e_1 ≤ … ≤ e_p` of L, one solver minimises

    −Σ_{i>k} log e_i + η Σ_{i≤k} e_i + Σ costs · w + degree terms

over the weights. The first sum is the pseudo-determinant. The second is `η tr(FᵀLF)` for the k
lowest eigenvectors F, and η grows until the graph has fallen into k components. An edge costs its
variables' mean squared difference plus the penalty, which NGL lifts from strong edges. StGL
holds all degrees equal, so that no component can be a lone variable.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize

from grassroots.core.arrays import Array
from grassroots.learning.graphs.fit import Fit, Problem, reweight

_ROUNDS_MAX = 40
# The minimax concave penalty is flat beyond this multiple of its slope at zero.
_CONCAVITY = 1.01
_DIFFERENCE_MIN = 1e-6
_DEGREE_STIFFNESS = 20.0


class Pairs:
    """The map from the weights of all pairs to a Laplacian, and its adjoint."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.first, self.second = np.triu_indices(size, 1)

    def degrees(self, weights: Array) -> Array:
        return np.bincount(self.first, weights, self.size) + np.bincount(
            self.second, weights, self.size
        )

    def laplacian(self, weights: Array) -> Array:
        laplacian = np.diag(self.degrees(weights))
        laplacian[self.first, self.second] = laplacian[self.second, self.first] = -weights
        return laplacian

    def differences(self, matrix: Array) -> Array:
        diagonal = matrix.diagonal()
        pairs = matrix[self.first, self.second]
        differences: Array = diagonal[self.first] + diagonal[self.second] - 2 * pairs
        return differences


@dataclass
class Spectral:
    """The objective above, for fixed costs and multipliers."""

    edges: Pairs
    costs: Array
    clusters: int = 1
    pressure: float = 0.0
    """η."""
    degree: float | None = None
    multipliers: Array | float = 0.0

    def cost(self, weights: Array) -> tuple[float, Array]:
        values, axes = np.linalg.eigh(self.edges.laplacian(weights))
        low, high = values[: self.clusters], values[self.clusters :]
        # Below the knee the logarithm goes on as a line, so a trial step may disconnect the graph.
        kneed = np.maximum(high, 1e-6 / self.costs.max() / len(values))
        value = self.pressure * low.sum() - np.sum(np.log(kneed) + high / kneed - 1)
        slopes = np.concatenate([np.full(self.clusters, self.pressure), -1 / kneed])
        slope = axes * slopes @ axes.T
        gradient = self.costs + self.edges.differences(slope)
        if self.degree is not None:
            excess = self.excess(weights)
            value += np.sum((self.multipliers + _DEGREE_STIFFNESS / 2 * excess) * excess)
            pull = (self.multipliers + _DEGREE_STIFFNESS * excess) / self.degree
            gradient += pull[self.edges.first] + pull[self.edges.second]
        return float(value + self.costs @ weights), gradient

    def excess(self, weights: Array) -> Array:
        """(p,): how far each degree is above the fixed one, as a share of it."""
        if self.degree is None:
            return np.zeros(self.edges.size)
        return self.edges.degrees(weights) / self.degree - 1

    def descend(self, weights: Array, tolerance: float) -> tuple[Array, int, bool]:
        # At the optimum an edge's curvature is the square of its cost.
        units = 1 / (self.costs + (0 if self.degree is None else 1 / self.degree))

        def scaled(point: Array) -> tuple[float, Array]:
            value, gradient = self.cost(point * units)
            return value, gradient * units

        options = {"ftol": 1e-3 * tolerance / self.edges.size, "gtol": 1e-6, "maxls": 60}
        found = minimize(
            scaled, weights / units, jac=True, method="L-BFGS-B", bounds=Bounds(0), options=options
        )
        # A failed line search means that rounding hides any further gain.
        return found.x * units, found.nit, found.status != 1


def fit_laplacian(kind: str, clusters: int, problem: Problem, start: Fit | None = None) -> Fit:
    """The penalties are not convex, so a fit never starts from that of another problem."""
    edges = Pairs(problem.sample.size)
    slopes = 2 * problem.bounds()[edges.first, edges.second]

    def objective(scatter: Array) -> Spectral:
        return Spectral(edges, np.maximum(edges.differences(scatter), _DIFFERENCE_MIN) + slopes)

    def connected(mean: Array, scatter: Array, tolerance: float, start: Fit | None) -> Fit:
        spectral = objective(scatter)
        weights = start.state if start else 2 / edges.size / spectral.costs
        weights, iterations, converged = spectral.descend(weights, tolerance)
        return Fit(mean, _precision(edges, weights, scatter, 1), weights, iterations, converged)

    fit = reweight(problem, connected, None)
    weights, iterations = fit.state, fit.iterations
    spectral = objective(problem.sample.moments[1])
    spectral.clusters = clusters
    if kind == "stgl":
        spectral.degree = float(np.median(edges.degrees(weights)))
    for _ in range(_ROUNDS_MAX):
        mean, scatter = problem.expect(fit).moments()
        spectral.costs = objective(scatter).costs
        if kind == "ngl":
            spectral.costs -= np.minimum(slopes, weights / _CONCAVITY)
        if not (split := _is_split(edges, weights, clusters)):
            spectral.pressure = 2 * spectral.pressure or float(np.median(spectral.costs))
        previous = weights
        weights, steps, converged = spectral.descend(weights, problem.tolerance)
        excess = spectral.excess(weights)
        spectral.multipliers = spectral.multipliers + _DEGREE_STIFFNESS * excess
        moved = np.abs(weights - previous).sum() / weights.sum()
        settled = split and max(moved, np.abs(excess).max()) < 10 * problem.fineness**0.5
        iterations += steps
        precision = _precision(edges, weights, scatter, clusters)
        fit = Fit(mean, precision, weights, iterations, bool(converged and settled))
        if settled:
            break
    return fit


def _is_split(edges: Pairs, weights: Array, clusters: int) -> bool:
    values = np.linalg.eigvalsh(edges.laplacian(weights))
    return bool(values[clusters - 1] < 1e-12 * values[-1])


def _precision(edges: Pairs, weights: Array, scatter: Array, clusters: int) -> Array:
    """L is singular. Add to its diagonal the precision of the rows along its null space."""
    laplacian = edges.laplacian(weights)
    values, axes = np.linalg.eigh(laplacian)
    null = axes[:, :clusters]
    variance = float(np.vdot(null, scatter @ null)) / clusters
    lift = min(1 / max(variance, 1e-300), values[clusters])
    return laplacian + max(lift, 1e-10 * values[-1]) * np.eye(edges.size)
