"""The likelihood of rows with gaps under an elliptical law, and the scatter that stands in for it.

A row costs `½ log det Σ_observed` plus its law's loss at the Mahalanobis distance of its observed
cells. Weighing rows as the law does, and filling each gap with its conditional mean and covariance,
gives a scatter whose Gaussian likelihood has the same gradient.

Complex rows have the scatter `E[x xᴴ]`. Their costs are halved, so that the objective has the same
form and a penalty the same meaning.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from grassroots.core.arrays import Array, real_parts, squared
from grassroots.geometry.spd import symmetric
from grassroots.learning.graphs.definite import cholesky, gram
from grassroots.learning.graphs.laws import Law
from grassroots.learning.rows import group_gaps

_BLOCK_CELLS_MAX = 2**22


class Precision(Protocol):
    log_det: float

    def times(self, rows: Array) -> Array:
        """Θ times each row."""

    def blocks(self, indices: Array) -> Array:
        """The (g, m, m) blocks of Θ on (g, m) sets of variables."""


class Dense:
    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self.root, self.log_det = cholesky(matrix)

    def times(self, rows: Array) -> Array:
        product: Array = rows @ self.matrix.conj()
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

    @property
    def parts(self) -> int:
        """How many real numbers a cell is."""
        return real_parts(self.rows)

    @cached_property
    def gaps(self) -> list[tuple[Array, Array]]:
        """Rows that lack equally many cells: their (g, 1) numbers, and the (g, m) columns."""
        if not (missing := np.isnan(self.rows)).any():
            return []
        groups = group_gaps(missing, lambda count: _BLOCK_CELLS_MAX // count**2)
        return [(numbers[:, None], columns) for numbers, columns in groups]

    @cached_property
    def sizes(self) -> Array:
        """(n,): how many real numbers each row has."""
        observed = np.full(len(self.rows), float(self.size))
        for numbers, columns in self.gaps:
            observed[numbers] -= columns.shape[1]
        observed *= self.parts
        return observed

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The mean and the covariance, with every gap taken as zero."""
        rows = np.where(np.isnan(self.rows), 0, self.rows) if self.gaps else self.rows
        mean = np.zeros(self.size) if self.centered else rows.mean(axis=0)
        return mean, _floored(gram(rows) / len(rows) - gram(mean[None]))

    def take(self, numbers: Array) -> "Sample":
        rows = self.rows[numbers]
        return Sample(rows, self.count * len(rows) / len(self.rows), self.centered, self.prices)


def _floored(scatter: Array) -> Array:
    """A column can be constant within one fold of the rows."""
    np.fill_diagonal(scatter, np.maximum(scatter.diagonal().real, 1e-10))
    return scatter


class Expectation:
    """What a model makes of a sample: EM's expectation step."""

    def __init__(self, sample: Sample, mean: Array, precision: Precision, law: Law) -> None:
        self.sample, self.mean, self.law = sample, mean, law
        self.residuals = sample.rows - mean
        self.log_dets = np.full(len(sample.rows), -precision.log_det)
        """Each row's `log det Σ_observed`."""
        self.doubt: Array | None = None
        """The mean conditional covariance of the gaps."""
        if sample.gaps:
            law.check_gaps()
            self._fill(precision)
        products = np.einsum("ij,ij->i", precision.times(self.residuals), self.residuals.conj())
        self.distances = np.maximum(products.real, 0) * sample.parts
        """Squared, of each row as real numbers."""

    def _fill(self, precision: Precision) -> None:
        rows, size = self.residuals.shape
        for numbers, columns in self.sample.gaps:
            self.residuals[numbers, columns] = 0
        self.doubt = np.zeros((size, size), self.residuals.dtype)
        for numbers, columns in self.sample.gaps:
            blocks = precision.blocks(columns)
            covariances = np.linalg.inv(blocks)
            pulls = np.take_along_axis(precision.times(self.residuals[numbers[:, 0]]), columns, 1)
            self.residuals[numbers, columns] = -np.einsum("gij,gj->gi", covariances, pulls)
            self.log_dets[numbers[:, 0]] += np.linalg.slogdet(blocks)[1]
            cells = columns[:, :, None] * size + columns[:, None, :]
            np.add.at(self.doubt.reshape(-1), cells.ravel(), covariances.ravel() / rows)
        self.doubt = symmetric(self.doubt)

    @property
    def losses(self) -> Array:
        """Each row's negative log-likelihood, without its constant."""
        radial = self.law.losses(self.distances, self.sample.sizes)
        losses: Array = self.log_dets / 2 + radial / self.sample.parts
        return losses

    @property
    def loss(self) -> float:
        return float(self.losses.mean())

    @property
    def log_likelihoods(self) -> Array:
        parts, sizes = self.sample.parts, self.sample.sizes
        # Each part of a complex cell has half of its variance.
        constants = self.law.log_normalisers(sizes) - sizes / 2 * math.log(parts)
        log_likelihoods: Array = -parts * self.losses - constants
        return log_likelihoods

    @property
    def weights(self) -> Array:
        return self.law.weights(self.distances, self.sample.sizes)

    def stretch(self, penalty: float) -> None:
        """Become the expectation under the best multiple of Θ, which now pays `penalty`."""
        parts, sizes = self.sample.parts, self.sample.sizes
        stretch = self.law.stretch(self.distances, sizes, parts * penalty)
        self.distances *= stretch
        self.log_dets -= sizes * (math.log(stretch) / parts)
        if self.doubt is not None:
            self.doubt /= stretch

    def calibrate(self) -> None:
        """Weigh the rows as the likeliest multiple of Θ would, and leave all else as it is."""
        self.distances *= self.law.stretch(self.distances, self.sample.sizes)

    def shift(self) -> Array:
        """The step from `mean` towards the weighted mean."""
        if self.sample.centered:
            return np.zeros_like(self.mean)
        weights = self.law.centre_weights(self.distances, self.sample.sizes)
        shift: Array = weights @ self.residuals / (weights.sum() / self.law.pace)
        return shift

    def weighted(self, shift: Array) -> Array:
        """(n, p): the residuals from the shifted mean, scaled so that their `gram` is the scatter.

        A peaked law's weights hold only around the mean that they were worked out for.
        """
        rows: Array = self.residuals - (0 if self.law.peaked else shift)
        rows *= np.sqrt(self.weights / len(rows))[:, None]
        return rows

    def moments(self) -> tuple[Array, Array]:
        """The next mean, and the scatter around it."""
        scatter = gram(self.weighted(shift := self.shift()))
        return self.mean + shift, _floored(scatter if self.doubt is None else scatter + self.doubt)

    def scatter_parts(self, matrix: Array) -> tuple[Array, Array]:
        """`S @ matrix` and `diag S` for the scatter around `mean`, without forming it."""
        weights = self.weights / len(self.residuals)
        product = self.residuals.T @ (self.residuals.conj() @ matrix * weights[:, None])
        diagonal = weights @ squared(self.residuals)
        if self.doubt is None:
            return product, diagonal
        return product + self.doubt @ matrix, diagonal + self.doubt.diagonal().real
