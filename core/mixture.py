"""A mixture of Gaussians, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.files import load

_FIELDS = ("weights", "means", "covariances")


@dataclass(frozen=True, eq=False)
class Mixture:
    """k Gaussians in n features. The methods are named as in scikit-learn's `GaussianMixture`."""

    weights: Array
    """(k,)"""
    means: Array
    """(k, n)"""
    covariances: Array
    """(k, n, n)"""
    feature_names: tuple[str, ...] = ()

    def memberships(self, rows: Array) -> tuple[Array, Array]:
        """For (m, n) rows: the (m,) logarithms of their density, and the (k, m) probabilities
        that each came from each Gaussian."""
        roots = np.linalg.cholesky(self.covariances)
        logs = np.empty((len(roots), len(rows)))
        for log, mean, inverse in zip(logs, self.means, np.linalg.inv(roots), strict=True):
            white = inverse @ (rows - mean).T
            np.einsum("ij,ij->j", white, white, out=log)
        volumes = np.log(roots.diagonal(axis1=1, axis2=2) * np.sqrt(2 * np.pi)).sum(axis=1)
        logs = (np.log(self.weights + 1e-300) - volumes)[:, None] - logs / 2
        top = logs.max(axis=0)
        densities = np.exp(logs - top)
        total = densities.sum(axis=0)
        return top + np.log(total), densities / total

    def score(self, rows: Array) -> float:
        """The mean log-likelihood of (m, n) rows."""
        return float(self.memberships(np.asarray(rows, float))[0].mean())

    def predict(self, rows: Array) -> Array:
        """(m,): the likeliest Gaussian for each of (m, n) rows."""
        return np.asarray(self.memberships(np.asarray(rows, float))[1].argmax(axis=0))

    def to_arrays(self) -> dict[str, Array]:
        arrays = {name: getattr(self, name) for name in _FIELDS}
        return arrays | {"feature_names": np.array(self.feature_names, dtype=str)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of `to_arrays`. Raises `ValueError` if the arrays do not form a mixture."""
        if absent := [name for name in (*_FIELDS, "feature_names") if name not in arrays]:
            raise ValueError(f"it has no {', '.join(absent)}")
        weights, means, covariances = (arrays[name].astype(float) for name in _FIELDS)
        k, n = weights.size, arrays["feature_names"].size
        if (weights.shape, means.shape, covariances.shape) != ((k,), (k, n), (k, n, n)):
            raise ValueError("the shapes of its weights, means and covariances do not agree")
        return cls(weights, means, covariances, tuple(map(str, arrays["feature_names"])))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return load(path, cls.from_arrays, "a mixture")
