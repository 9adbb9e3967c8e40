"""A weighted summary of rows, and the part of pooling that concerns one column at a time."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array

COVERAGE, MEAN, VARIANCE = range(3)
_WEIGHT_MIN = 1e-150


class Summary(NamedTuple):
    """What is kept of some rows. Its arrays are never changed, so messages can share them."""

    weight: float
    columns: Array
    """(3, n): each column's coverage, mean and variance. Coverage is the share of `weight` that
    stands behind the column: that of the rows which had it, or in which it was filled in."""
    spread: Array
    """How the columns vary together, as the `Form` holds it."""

    def times(self, factor: float) -> "Summary":
        """With less weight, though never none: what was learned stays until more comes."""
        weight = self.weight and max(self.weight * factor, _WEIGHT_MIN)
        return Summary(weight, self.columns, self.spread)


class Pool(NamedTuple):
    """The columns of k summaries taken together."""

    weight: float
    columns: Array
    shares: Array
    """(k, n): each summary's share of each column. (k, 1) if all columns are alike."""
    offsets: Array
    """(k, n): each summary's mean, less the pooled mean."""


def pool(parts: Sequence[Summary]) -> Pool:
    """Pool summaries of positive weight.

    Means are averaged as differences from the heaviest one. That loses nothing to a large
    offset, and leaves a constant column with a variance of exactly 0.
    """
    weights = [part.weight for part in parts]
    total = sum(weights)
    stack = np.array([part.columns for part in parts])
    coverages, means = stack[:, COVERAGE], stack[:, MEAN]
    fractions = np.array([weight / total for weight in weights])
    if coverages.min() == 1:
        origin = means[weights.index(max(weights))].copy()
        means -= origin
        columns = fractions.dot(stack.reshape(len(parts), -1)).reshape(3, -1)
        offsets = means - columns[MEAN]
        columns[COVERAGE] = 1
        columns[MEAN] += origin
        columns[VARIANCE] += fractions.dot(offsets * offsets)
        return Pool(total, columns, fractions[:, None], offsets)

    shares = coverages * fractions[:, None]
    coverage = shares.sum(axis=0)
    shares /= np.where(coverage > 0, coverage, 1)
    origin = means[shares.argmax(axis=0), np.arange(len(coverage))]
    offsets = means - origin
    shift = (shares * offsets).sum(axis=0)
    offsets -= shift
    variance = (shares * (stack[:, VARIANCE] + offsets * offsets)).sum(axis=0)
    coverage[coverage > 1 - 1e-12] = 1
    return Pool(total, np.array([coverage, origin + shift, variance]), shares, offsets)


def centre(rows: Array, weights: Array | None) -> tuple[float, Array, Array]:
    """The total weight and the mean of (m, n) rows, and deviations D with covariance DᵀD."""
    total = float(len(rows) if weights is None else weights.sum())
    shares = np.full(len(rows), 1 / total) if weights is None else weights / total
    origin = rows[0 if weights is None else weights.argmax()].astype(float)
    deviations = rows - origin
    shift = shares.dot(deviations)
    deviations -= shift
    deviations *= total**-0.5 if weights is None else np.sqrt(shares)[:, None]
    return total, origin + shift, deviations


def centre_observed(rows: Array, gaps: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Like `centre`, over each column's own cells. The coverage comes first."""
    shares = ~gaps * weights[:, None]
    totals = shares.sum(axis=0)
    shares *= reciprocal(totals)
    cells = np.where(gaps, 0.0, rows)
    origin = cells[shares.argmax(axis=0), np.arange(len(totals))]
    cells -= origin
    shift = np.einsum("ij,ij->j", shares, cells)
    coverage = np.where(gaps.any(axis=0), np.minimum(totals / weights.sum(), 1), 1)
    return coverage, origin + shift, (cells - shift) * np.sqrt(shares)


def reciprocal(values: Array) -> Array:
    """1 / values, and 0 where they are 0 or so near it that the result would overflow."""
    inverse = np.zeros(values.shape, values.dtype)
    return np.divide(1, values, out=inverse, where=values >= np.finfo(values.dtype).tiny)


def matrix_root(matrix: Array) -> Array:
    """(k, n): R such that RᵀR is the symmetric matrix, less what is negative or mere rounding."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-14 * max(values[-1], 0)
    root: Array = (vectors[:, kept] * np.sqrt(values[kept])).T
    return root


class Completion(NamedTuple):
    """Standardised rows, with each gap replaced by its conditional mean."""

    rows: Array
    doubt: Array
    """(n,): the conditional variances of the gaps, as a weighted sum over the rows."""
    joint_doubt: Array
    """(k, n): D such that DᵀD is the same sum of conditional covariances, off the diagonal."""


class Gaussian(ABC):
    """The distribution of standardised rows that a summary suggests."""

    @abstractmethod
    def distances(self, rows: Array) -> Array:
        """(m,): the squared Mahalanobis distances of complete rows."""

    @abstractmethod
    def complete(self, rows: Array, gaps: Array, weights: Array) -> Completion:
        """Fill (m, n) rows that hold 0 where `gaps` is true."""


class Form(ABC):
    """One way to hold `Summary.spread`."""

    blank: Array
    """The spread of no rows. Every merged spread has its shape and type."""
    tolerance: float
    """The relative difference under which two summaries agree."""

    def pack(self, summary: Summary) -> Array:
        """A merged summary's spread, as a message carries it."""
        return summary.spread

    def packed_shape(self, columns: Array) -> tuple[int, ...]:
        return self.blank.shape

    def unpack(self, packed: Array, columns: Array) -> Array:
        return packed

    def assemble(self, weight: float, columns: Array, deviations: Array) -> Summary:
        """The summary with these columns and the covariance DᵀD. It goes through `merge` next."""
        return Summary(weight, columns, self.spread(deviations, columns[VARIANCE]))

    def weakest(self, summary: Summary) -> float:
        """The most variance that one truncation took from a direction, in scaled units."""
        return 0.0

    def unknown(self, summary: Summary) -> Array | None:
        """(n, n): the pairs of columns that were never seen together, if it knows of any."""
        return None

    @abstractmethod
    def correlate(self, summary: Summary, probes: Array) -> Array:
        """(k, n) probes times the correlation."""

    @abstractmethod
    def spread(self, deviations: Array, variance: Array) -> Array:
        """The spread of the covariance DᵀD, with `variance` in place of its diagonal."""

    def summarise(self, rows: Array, weights: Array | None = None) -> Summary:
        """Summarise rows without gaps. The result goes through `merge` before it is sent."""
        total, mean, deviations = centre(rows, weights)
        variance = np.einsum("ij,ij->j", deviations, deviations)
        columns = np.array([np.ones(len(mean)), mean, variance])
        return Summary(total, columns, self.spread(deviations, variance))

    @abstractmethod
    def merge(self, parts: Sequence[Summary]) -> Summary:
        """The summary of all the parts' rows. Each part has a positive weight."""

    @abstractmethod
    def loadings(self, summary: Summary) -> Array:
        """(k, n): independent rows L such that LᵀL is the correlation, as far as it is held."""

    @abstractmethod
    def gaussian(self, summary: Summary, shrinkage: float) -> Gaussian:
        """The summary's correlation, moved this share of the way to the identity."""

    @abstractmethod
    def is_valid(self, spread: Array, variance: Array) -> bool:
        """Whether the spread stays within what these variances allow."""

    @abstractmethod
    def bounded(self, spread: Array, variance: Array) -> Array:
        """A spread near this one that `is_valid`."""

    @abstractmethod
    def flipped(self, spread: Array, signs: Array) -> Array:
        """The spread of the same rows, with each column times its one of these (n,) signs."""

    @abstractmethod
    def difference(self, first: Summary, second: Summary, units: Array) -> float:
        """How far apart the spreads are, with the columns in these units."""
