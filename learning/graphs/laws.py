"""The elliptical laws that a graph can be fitted under.

A row of m real numbers, at the squared Mahalanobis distance d, has the negative log-density

    ½ log det Σ + loss(d, m) + log_normaliser(m),

and counts in the scatter with the weight `2 ∂loss/∂d`. A law sees nothing else of a row. A complex
cell is two real numbers, so the same classes are the circular complex laws.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaincinv, gammaln, kve

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.settings.graphing import Graphing

# Where the estimate of each law's parameter starts.
_PILOTS = {"student": 4.0, "k": 1.0, "generalised": 0.5}
# Added to a distance where the density has a pole at the centre.
_DISTANCE_MIN = 1e-20
# Rounds the median's cone off, so that the centre cannot stick to a row.
_CONE_DISTANCE = 1e-8
# The relative step of a finite difference.
_NUDGE = 1e-4
# Keeps a sum of exponentials finite.
_EXPONENT_MAX = 300


class Law(ABC):
    """`distances` and `sizes` are (n,): each row's d and m."""

    name: ClassVar[str]
    scale_free: ClassVar[bool] = False
    """Whether all multiples of Σ are equally likely."""

    @abstractmethod
    def losses(self, distances: Array, sizes: Array) -> Array: ...

    @abstractmethod
    def log_normalisers(self, sizes: Array) -> Array: ...

    @abstractmethod
    def weights(self, distances: Array, sizes: Array) -> Array: ...

    @property
    def peaked(self) -> bool:
        """Whether the density can be so sharp that any row is a likeliest centre."""
        return False

    @property
    def pace(self) -> float:
        """The share of a reweighting step that does not overshoot."""
        return 1.0

    def centre_weights(self, distances: Array, sizes: Array) -> Array:
        """A peaked law is centred on the spatial median (Hettmansperger and Randles)."""
        if self.peaked:
            return np.asarray(1 / np.sqrt(distances + _CONE_DISTANCE))
        return self.weights(distances, sizes)

    def stretch(self, distances: Array, sizes: Array, penalty: float = 0) -> float:
        """The factor on Θ that minimises the loss plus a `penalty` that grows in proportion.

        Reweighting alone moves the overall scale very slowly under heavy tails.
        """

        def pull(stretch: float) -> float:
            stretched = stretch * distances
            pulls = self.weights(stretched, sizes) * stretched
            return float(pulls.mean()) + 2 * stretch * penalty

        stretch, size = 1.0, float(sizes.mean())
        for _ in range(50):
            here = pull(stretch)
            bend = (pull(stretch * (1 + _NUDGE)) - here) / _NUDGE
            step = min(1.0, max(-1.0, (here - size) / max(bend, 1e-300)))
            stretch *= math.exp(-step)
            if abs(step) < 1e-4:
                break
        return stretch

    def inflation(self, distances: Array, sizes: Array) -> float:
        """The variance of a correlation estimated under this law, over that of a Gaussian's."""
        pulls = self.weights(distances, sizes) * distances
        return float(np.mean(sizes * (sizes + 2)) / np.mean(pulls**2))

    def check_gaps(self) -> None:  # noqa: B027
        """Raise `DataError` unless some of a row's cells follow the same law as all of them."""


@dataclass(frozen=True)
class Gaussian(Law):
    name = "gaussian"

    def losses(self, distances: Array, sizes: Array) -> Array:
        return distances / 2

    def log_normalisers(self, sizes: Array) -> Array:
        return sizes / 2 * math.log(2 * math.pi)

    def weights(self, distances: Array, sizes: Array) -> Array:
        return np.ones_like(distances)

    def inflation(self, distances: Array, sizes: Array) -> float:
        return 1.0


@dataclass(frozen=True)
class Student(Law):
    """Gaussian rows, each divided by the root of a Gamma variate of order ν/2 and mean 1."""

    name = "student"
    df: float

    def losses(self, distances: Array, sizes: Array) -> Array:
        return np.asarray((self.df + sizes) / 2 * np.log1p(distances / self.df))

    def log_normalisers(self, sizes: Array) -> Array:
        gammas: Array = gammaln(self.df / 2) - gammaln((self.df + sizes) / 2)
        return gammas + sizes / 2 * math.log(self.df * math.pi)

    def weights(self, distances: Array, sizes: Array) -> Array:
        return (self.df + sizes) / (self.df + distances)

    def inflation(self, distances: Array, sizes: Array) -> float:
        return 1 + 2 / (self.df + float(sizes.max()))


@dataclass(frozen=True)
class K(Law):
    """Gaussian rows, each times the root of a Gamma variate of order ν = `shape` and mean 1.

    The density is proportional to `z^a K_a(z)`, with `z = √(2νd)` and `a = ν − m/2`.
    """

    name = "k"
    shape: float

    @property
    def peaked(self) -> bool:
        return True

    def losses(self, distances: Array, sizes: Array) -> Array:
        order, z = self._bessel_arguments(distances, sizes)
        return np.asarray(z - _log_kve(order, z) - order * np.log(z / 2))

    def log_normalisers(self, sizes: Array) -> Array:
        return (
            sizes / 2 * math.log(2 * math.pi / self.shape) + math.lgamma(self.shape) - math.log(2)
        )

    def weights(self, distances: Array, sizes: Array) -> Array:
        order, z = self._bessel_arguments(distances, sizes)
        return np.asarray(2 * self.shape / z * np.exp(_log_kve(order - 1, z) - _log_kve(order, z)))

    def _bessel_arguments(self, distances: Array, sizes: Array) -> tuple[Array, Array]:
        return self.shape - sizes / 2, np.sqrt(2 * self.shape * (distances + _DISTANCE_MIN))


@dataclass(frozen=True)
class Generalised(Law):
    """The loss is `(κ d)^shape`, with the κ that makes Σ the covariance. 1 is Gaussian."""

    name = "generalised"
    shape: float

    @property
    def peaked(self) -> bool:
        # At ½ the likeliest centre is the spatial median itself.
        return self.shape <= 0.5

    @property
    def pace(self) -> float:
        return min(1.0, 1 / self.shape)

    def losses(self, distances: Array, sizes: Array) -> Array:
        logs = self._log_kappa(sizes) + np.log(distances + _DISTANCE_MIN)
        return np.asarray(np.exp(np.minimum(self.shape * logs, _EXPONENT_MAX)))

    def log_normalisers(self, sizes: Array) -> Array:
        gammas = gammaln(sizes / (2 * self.shape)) - gammaln(sizes / 2) - math.log(self.shape)
        return np.asarray(gammas + sizes / 2 * (math.log(math.pi) - self._log_kappa(sizes)))

    def weights(self, distances: Array, sizes: Array) -> Array:
        return 2 * self.shape * self.losses(distances, sizes) / (distances + _DISTANCE_MIN)

    def check_gaps(self) -> None:
        raise DataError(
            "the generalised Gaussian law has no closed form for a row with gaps: "
            "leave such rows out, or choose the tails student, k or tyler"
        )

    def _log_kappa(self, sizes: Array) -> Array:
        order = sizes / (2 * self.shape)
        return np.asarray(gammaln(order + 1 / self.shape) - gammaln(order) - np.log(sizes))


@dataclass(frozen=True)
class Tyler(Law):
    """The law of the rows' directions alone, which is the same for every elliptical law."""

    name = "tyler"
    scale_free = True

    @property
    def peaked(self) -> bool:
        return True

    def losses(self, distances: Array, sizes: Array) -> Array:
        return np.asarray(sizes / 2 * np.log(distances + _DISTANCE_MIN))

    def log_normalisers(self, sizes: Array) -> Array:
        """The area of the sphere. An empty row has no direction, and costs nothing."""
        areas = math.log(2) + sizes / 2 * math.log(math.pi) - gammaln(sizes / 2)
        return np.where(sizes > 0, areas, 0)

    def weights(self, distances: Array, sizes: Array) -> Array:
        return np.asarray(sizes / (distances + _DISTANCE_MIN))

    def stretch(self, distances: Array, sizes: Array, penalty: float = 0) -> float:
        """No factor is likelier than another, so take the one that suits a Gaussian's median."""
        kinds, kind = np.unique(sizes, return_inverse=True)
        medians = 2 * gammaincinv(kinds / 2, 0.5)
        return 1 / (float(np.median(distances / medians[kind])) + _DISTANCE_MIN)


SHAPED: dict[str, Callable[[float], Law]] = {"k": K, "generalised": Generalised}


def law_of(settings: Graphing, df_min: float = 0) -> Law:
    """The law that was asked for. If its parameter is left to the data, a first guess at it."""
    if settings.gaussian:
        return Gaussian()
    if settings.tails == "tyler":
        return Tyler()
    pilot = _PILOTS[settings.tails]
    if settings.tails == "student":
        return Student(max(pilot, df_min) if settings.df == "auto" else settings.df)
    shape = pilot if settings.tail_shape == "auto" else settings.tail_shape
    return SHAPED[settings.tails](shape)


def _log_kve(order: Array, z: Array) -> Array:
    """`log(K_order(z) e^z)`. Debye's expansion serves where the function itself overflows."""
    logs: Array = np.log(kve(order, z))
    if (beyond := ~np.isfinite(logs)).any():
        order, z = np.abs(order[beyond]), z[beyond]
        radius = np.hypot(order, z)
        t = (order / radius) ** 2
        series = ((5 * t - 3) / 24 + (81 - 462 * t + 385 * t**2) / 1152 / radius) / radius
        exponent = order * (np.arcsinh(order / z) - order / (radius + z))
        logs[beyond] = exponent + np.log(np.pi / 2 / radius) / 2 + np.log1p(series)
    return logs
