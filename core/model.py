"""The principal-component model, and its file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.files import load, write_archive

_ARRAY_FIELDS = ("components", "explained_variance", "mean", "scale", "variance", "factor")

# The names of two extras.
ERROR_DB = "error_db"
"""Of a truncated model: at least its squared Grassmann distance from the PCA of all its rows."""
UNKNOWN = "gaps.unknown"
"""(n, n): the pairs of columns that were never seen together. Their covariance is a guess."""


@dataclass(frozen=True, eq=False)
class Model:
    """Principal components of `(rows - mean) / scale`, for n features.

    Variances are population variances: sums of squares over the number of rows.
    """

    components: Array
    """(p, n): orthonormal rows, by falling variance."""
    explained_variance: Array
    """(p,): the variance along each component, in scaled units."""
    mean: Array
    """(n,)"""
    scale: Array
    """(n,): the standard deviations under `--scale`. Otherwise, and for a constant column, 1."""
    variance: Array
    """(n,): each feature's variance, in its own units."""
    factor: Array
    """(n, r), in the features' own units. The covariance is `factor @ factor.T` off the
    diagonal and `variance` on it. Nothing was truncated if r = n."""
    feature_names: tuple[str, ...]
    rows: float
    """The effective number of rows behind the model, over the whole network."""
    extras: Arrays = field(default_factory=dict)
    """What scoring and resuming need, under dotted names such as `robust.df`."""

    @property
    def explained_variance_ratio(self) -> Array:
        """(p,): each component's share of the total variance. They never sum to more than 1."""
        total = max((self.variance / self.scale**2).sum(), self.explained_variance.sum())
        # The margin keeps rounding from pushing the sum past 1.
        ratio: Array = self.explained_variance / (total * (1 + 1e-14) or 1.0)
        return ratio

    def shares(self) -> list[float]:
        """Those ratios for JSON, which has no NaN, though a reported model may give one."""
        with np.errstate(all="ignore"):
            ratios: list[float] = np.nan_to_num(self.explained_variance_ratio).clip(0, 1).tolist()
        return ratios

    def covariance(self) -> Array:
        """(n, n), in the features' own units."""
        covariance: Array = self.factor @ self.factor.T
        np.fill_diagonal(covariance, np.maximum(self.variance, covariance.diagonal()))
        return covariance

    def transform(self, rows: Array) -> Array:
        """(m, n) rows to their (m, p) coordinates."""
        coordinates: Array = (rows - self.mean) @ (self.components / self.scale).T
        return coordinates

    def to_arrays(self) -> dict[str, Array]:
        return {
            **{name: getattr(self, name) for name in _ARRAY_FIELDS},
            "feature_names": np.array(self.feature_names, dtype=str),
            "rows": np.array(self.rows),
            **self.extras,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """The inverse of `to_arrays`. Raises `ValueError` if the arrays do not form a model."""
        names = (*_ARRAY_FIELDS, "feature_names", "rows")
        if absent := [name for name in names if name not in arrays]:
            raise ValueError(f"it has no {', '.join(absent)}")
        p, n = arrays["components"].shape
        shapes = [(p, n), (p,), (n,), (n,), (n,), (n, *arrays["factor"].shape[-1:]), (n,), ()]
        for name, shape in zip(names, shapes, strict=True):
            if arrays[name].shape != shape:
                raise ValueError(f"{name} has shape {arrays[name].shape} instead of {shape}")
        return cls(
            **{name: arrays[name].astype(float) for name in _ARRAY_FIELDS},
            feature_names=tuple(map(str, arrays["feature_names"])),
            rows=float(arrays["rows"]),
            extras={name: array for name, array in arrays.items() if name not in names},
        )

    def save(self, path: str | Path) -> None:
        write_archive(Path(path), self.to_arrays())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return load(path, cls.from_arrays, "principal components")
