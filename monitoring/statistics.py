"""Hotelling's T², the residual Q, and the sensors that are to blame for them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.model import Model
from grassroots.learning.rows import group_gaps

# A variance below this share of the largest is rounding error.
VARIANCE_FLOOR = 1e-12
SUSPECTS_MAX = 3
_SOLVE_CELLS_MAX = 2**20
# Without it, an all but exact relation would blow one sensor's rounding up in all the others.
_RIDGE = 0.02


class Scores(NamedTuple):
    """m rows as a subspace sees them."""

    rows: Array
    """(m, n): standardised, with each gap filled by its expected value."""
    gaps: Array | None
    """(m, n): where the gaps were, or None if there were none."""
    coordinates: Array
    """(m, p)"""
    t2: Array
    q: Array


@dataclass(frozen=True, eq=False)
class Subspace:
    """A Gaussian over standardised rows: `variances` along `axes`, and `noise` across them."""

    axes: Array
    """(n, r): orthonormal columns, by falling variance."""
    variances: Array
    """(r,): positive."""
    noise: float
    p: int
    """T² lies within this many of the axes, and Q outside them."""

    @classmethod
    def of(cls, model: Model) -> Self:
        p, n = model.components.shape
        floor = VARIANCE_FLOOR * (model.explained_variance.max() or 1.0)
        variances = np.maximum(model.explained_variance, floor)
        rest = (model.variance / model.scale**2).sum() - variances.sum()
        return cls(model.components.T, variances, max(rest / max(n - p, 1), floor), p)

    @cached_property
    def _principal(self) -> tuple[Array, Array, Array]:
        basis = np.ascontiguousarray(self.axes[:, : self.p])
        return basis, np.ascontiguousarray(basis.T), 1 / self.variances[: self.p]

    @cached_property
    def _links(self) -> Array:
        """(n, r): W such that the precision is proportional to I − WWᵀ."""
        noise = max(min(self.noise, self.variances[-1]), 1e-10 * self.variances[0])
        links: Array = self.axes * np.sqrt(np.maximum(1 - noise / self.variances, 0))
        return links

    @cached_property
    def _regression(self) -> tuple[Array, Array]:
        """As `_links`, with a ridge, and the diagonal of I − WWᵀ."""
        noise = min(self.noise, self.variances[-1]) + _RIDGE
        links = self.axes * np.sqrt(np.maximum(1 - noise / (self.variances + _RIDGE), 0))
        return links, 1 - (links**2).sum(axis=1)

    @property
    def surprise_scales(self) -> Array:
        """(n,): at least the standard deviation of each sensor's surprise."""
        noise = min(self.noise, self.variances[-1]) + _RIDGE
        return np.asarray(np.sqrt(noise / self._regression[1]))

    def score(self, rows: Array) -> Scores:
        """Score (m, n) standardised rows, with NaN for a gap."""
        gaps = missing if (missing := np.isnan(rows)).any() else None
        if gaps is not None:
            rows = self._fill(rows, gaps)
        basis, transposed, weights = self._principal
        coordinates = rows @ basis
        if self.p < len(basis):
            residuals = coordinates @ transposed
            residuals -= rows
            q = np.einsum("ij,ij->i", residuals, residuals)
        else:
            q = np.zeros(len(rows))
        return Scores(rows, gaps, coordinates, (coordinates * coordinates) @ weights, q)

    def surprises(self, rows: Array) -> Array:
        """(m, n): each cell less what the rest of its row predicts for it."""
        links, diagonal = self._regression
        surprises: Array = (rows - (rows @ links) @ links.T) / diagonal
        return surprises

    def suspects(self, rows: Array, limits: Array) -> Array:
        """(m, 3): the sensors to blame for each row, worst first, padded with −1.

        Correct the one sensor that most lowers T²/limit + Q/limit, and repeat while the sum is
        above 1. Unlike a share of the residual, this does not smear a fault over other sensors.
        """
        basis, transposed, weights = self._principal
        outside = 1 / limits[1] if self.p < len(basis) else 0.0
        inside = basis * (weights / limits[0] - outside)
        diagonal = np.maximum((inside * basis).sum(axis=1) + outside, np.finfo(float).tiny)
        rows, each = rows.copy(), np.arange(len(rows))
        suspects = np.full((len(rows), SUSPECTS_MAX), -1)
        for place in range(min(SUSPECTS_MAX, len(basis))):
            slopes = (rows @ inside) @ transposed + outside * rows
            unexplained = (np.einsum("ij,ij->i", slopes, rows) > 1) | (place == 0)
            if not unexplained.any():
                break
            worst = (np.abs(slopes) / np.sqrt(diagonal)).argmax(axis=1)
            unexplained &= (suspects != worst[:, None]).all(axis=1)
            suspects[:, place] = np.where(unexplained, worst, -1)
            rows[each, worst] -= slopes[each, worst] / diagonal[worst]
        return suspects

    def _fill(self, rows: Array, gaps: Array) -> Array:
        """Put each gap's conditional mean in it, solving for rows with as many gaps at once."""
        rows = np.where(gaps, 0.0, rows)
        n, r = self.axes.shape
        for some, columns in group_gaps(gaps, lambda count: _SOLVE_CELLS_MAX // (count * r)):
            if (count := columns.shape[1]) == n:
                continue
            links, known = self._links[columns], (rows[some] @ self._links)[..., None]
            # The same solution either way: take the smaller system.
            if count <= r:
                values = np.linalg.solve(np.eye(count) - links @ links.mT, links @ known)
            else:
                values = links @ np.linalg.solve(np.eye(r) - links.mT @ links, known)
            rows[some[:, None], columns] = values[..., 0]
        return rows


def t2_and_q(model: Model, rows: Array) -> tuple[Array, Array]:
    """Hotelling's T² and the squared residual Q of (m, n) rows, each (m,), in scaled units.

    A NaN cell counts as the value that the rest of its row predicts.
    """
    scores = Subspace.of(model).score((rows - model.mean) / model.scale)
    return scores.t2, scores.q
