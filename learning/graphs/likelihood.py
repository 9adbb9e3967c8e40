"""Student's likelihood of rows with gaps, and the scatter matrix that majorises it.

A row with m observed cells at squared Mahalanobis distance d² costs

    ½ log det Σ_observed + (ν + m)/2 · log(1 + d²/ν),

and `ν = ∞` is the Gaussian. Weighing rows by `(ν + m) / (ν + d²)`, and filling each gap with its
conditional mean and covariance, gives a scatter whose Gaussian likelihood has the same gradient.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import gammaln

from grassroots.core.arrays import Array
from grassroots.learning.graphs.definite import cholesky
from grassroots.learning.rows import group_gaps

_BLOCK_CELLS_MAX = 2**22


class Precision(Protocol):
    log_det: float

    def times(self, rows: Array) -> Array:
        """`rows @ Θ`."""

    def blocks(self, indices: Array) -> Array:
        """The (g, m, m) blocks of Θ on (g, m) sets of variables."""


class Dense:
    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.root, self.log_det = cholesky(matrix)

    def times(self, rows: Array) -> Array:
        product: Array = rows @ self.matrix
        return product

    def blocks(self, indices: Array) -> Array:
        blocks: Array = self.matrix[indices[:, :, None], indices[:, None, :]]
        return blocks


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of about zero mean and unit spread, with NaN for a gap. No row is all gaps."""

    rows: Array
    count: float
    """How many observations the rows stand for."""
    centered: bool
    """Whether the mean is known to be zero."""
    prices: Array
    """(p,): the penalty on `|Θ_ql|` is λ · prices_q · prices_l."""

    @property
    def size(self) -> int:
        return int(self.rows.shape[1])

    @cached_property
    def gaps(self) -> list[tuple[Array, Array]]:
        """Rows that lack equally many cells: their (g, 1) numbers, and the (g, m) columns."""
        if not (missing := np.isnan(self.rows)).any():
            return []
        groups = group_gaps(missing, lambda count: _BLOCK_CELLS_MAX // count**2)
        return [(numbers[:, None], columns) for numbers, columns in groups]

    @cached_property
    def observed(self) -> Array:
        """(n,): how many cells each row has."""
        observed = np.full(len(self.rows), float(self.size))
        for numbers, columns in self.gaps:
            observed[numbers] -= columns.shape[1]
        return observed

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the covariance, with every gap taken as zero."""
        rows = np.nan_to_num(self.rows) if self.gaps else self.rows
        mean = np.zeros(self.size) if self.centered else rows.mean(axis=0)
        return mean, _floored(rows.T @ rows / len(rows) - np.outer(mean, mean))

    def take(self, numbers: Array) -> "Sample":
        rows = self.rows[numbers]
        return Sample(rows, self.count * len(rows) / len(self.rows), self.centered, self.prices)


def _floored(scatter: Array) -> Array:
    """A column can be constant within one fold of the rows."""
    np.fill_diagonal(scatter, np.maximum(scatter.diagonal(), 1e-10))
    return scatter


def radial_losses(distances: Array, observed: Array, df: float) -> Array:
    return distances / 2 if df == math.inf else (df + observed) / 2 * np.log1p(distances / df)


def log_normalisers(observed: Array, df: float) -> Array:
    """What a loss lacks of the whole negative log-likelihood."""
    if df == math.inf:
        return observed / 2 * math.log(2 * math.pi)
    gammas: Array = gammaln(df / 2) - gammaln((df + observed) / 2)
    return gammas + observed / 2 * math.log(df * math.pi)


def row_weights(distances: Array, observed: Array, df: float) -> Array:
    return np.ones_like(distances) if df == math.inf else (df + observed) / (df + distances)


def best_stretch(distances: Array, observed: Array, df: float, penalty: float) -> float:
    """The factor on Θ that minimises the loss plus a `penalty` that grows in proportion.

    Reweighting alone moves the overall scale very slowly when ν is small beside p.
    """
    stretch = 1.0
    for _ in range(50):
        pulls = row_weights(stretch * distances, observed, df) * stretch * distances
        slope = pulls.mean() - observed.mean() + 2 * stretch * penalty
        bend = np.mean(pulls / (1 + stretch * distances / df)) + 2 * stretch * penalty
        step = min(1.0, max(-1.0, slope / max(bend, 1e-300)))
        stretch *= math.exp(-step)
        if abs(step) < 1e-4:
            break
    return stretch


class Expectation:
    """What a model makes of a sample: EM's expectation step."""

    def __init__(self, sample: Sample, mean: Array, precision: Precision, df: float) -> None:
        self.sample, self.mean, self.df = sample, mean, df
        self.residuals = sample.rows - mean
        self.log_dets = np.full(len(sample.rows), -precision.log_det)
        """Each row's `log det Σ_observed`."""
        self.doubt: Array | None = None
        """The mean conditional covariance of the gaps."""
        if sample.gaps:
            self._fill(precision)
        products = np.einsum("ij,ij->i", precision.times(self.residuals), self.residuals)
        self.distances = np.maximum(products, 0)

    def _fill(self, precision: Precision) -> None:
        rows, size = self.residuals.shape
        for numbers, columns in self.sample.gaps:
            self.residuals[numbers, columns] = 0
        self.doubt = np.zeros((size, size))
        for numbers, columns in self.sample.gaps:
            blocks = precision.blocks(columns)
            covariances = np.linalg.inv(blocks)
            pulls = np.take_along_axis(precision.times(self.residuals[numbers[:, 0]]), columns, 1)
            self.residuals[numbers, columns] = -np.einsum("gij,gj->gi", covariances, pulls)
            self.log_dets[numbers[:, 0]] += np.linalg.slogdet(blocks)[1]
            cells = columns[:, :, None] * size + columns[:, None, :]
            np.add.at(self.doubt.reshape(-1), cells.ravel(), covariances.ravel() / rows)
        self.doubt = (self.doubt + self.doubt.T) / 2

    @property
    def losses(self) -> Array:
        """Each row's negative log-likelihood, without its constant."""
        radial = radial_losses(self.distances, self.sample.observed, self.df)
        losses: Array = self.log_dets / 2 + radial
        return losses

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def weights(self) -> Array:
        return row_weights(self.distances, self.sample.observed, self.df)

    def stretch(self, penalty: float) -> None:
        """Become the expectation under the best multiple of Θ, which now pays `penalty`."""
        stretch = best_stretch(self.distances, self.sample.observed, self.df, penalty)
        self.distances *= stretch
        self.log_dets -= self.sample.observed * math.log(stretch)
        if self.doubt is not None:
            self.doubt /= stretch

    def calibrate(self) -> None:
        """Weigh the rows as the likeliest multiple of Θ would, and leave all else as it is."""
        self.distances *= best_stretch(self.distances, self.sample.observed, self.df, 0)

    def shift(self) -> Array:
        """How far the weighted mean is from `mean`."""
        if self.sample.centered:
            return np.zeros_like(self.mean)
        weights = self.weights
        shift: Array = weights @ self.residuals / weights.sum()
        return shift

    def moments(self) -> tuple[Array, Array]:
        """The next mean, and the scatter around it."""
        shift = self.shift()
        rows = self.residuals - shift
        rows *= np.sqrt(self.weights / len(rows))[:, None]
        scatter = rows.T @ rows
        return self.mean + shift, _floored(scatter if self.doubt is None else scatter + self.doubt)

    def scatter_parts(self, matrix: Array) -> tuple[Array, Array]:
        """`S @ matrix` and `diag S` for the scatter around `mean`, without forming it."""
        weights = self.weights / len(self.residuals)
        product = self.residuals.T @ (self.residuals @ matrix * weights[:, None])
        diagonal = weights @ self.residuals**2
        if self.doubt is None:
            return product, diagonal
        return product + self.doubt @ matrix, diagonal + self.doubt.diagonal()
