"""Samplers for elliptical laws: a direction from the scatter matrix, a length from the law."""

import math
from typing import Literal, TypeAlias, get_args

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import SettingsError

Law: TypeAlias = Literal["gaussian", "student", "k", "generalised"]
LAWS: tuple[Law, ...] = get_args(Law)
DEFAULT_SHAPES = {"gaussian": 1.0, "student": 4.0, "k": 1.0, "generalised": 0.5}


def sample(
    law: str, rng: np.random.Generator, rows: int, factor: Array, shape: float | None = None
) -> Array:
    """Draw (rows, n) centred rows with the scatter `factor @ factor.T`, for an (n, r) `factor`.

    A complex `factor` gives circular complex rows, and the transpose is then the conjugate one.

    | law         | `shape`                              | covariance                |
    |-------------|--------------------------------------|---------------------------|
    | gaussian    | unused                               | the scatter               |
    | student     | degrees of freedom ν                 | ν / (ν − 2) × the scatter |
    | k           | of the Gamma texture; small is spiky | the scatter               |
    | generalised | the exponent: 1 Gaussian, ½ Laplace  | the scatter               |
    """
    if law not in LAWS:
        raise SettingsError(f"there is no law {law}: choose from {', '.join(LAWS)}")
    shape = DEFAULT_SHAPES[law] if shape is None else shape
    if not 0 < shape < math.inf:
        raise SettingsError(f"the {law} law needs a positive, finite shape, not {shape:g}")
    if np.iscomplexobj(factor):
        # Each complex number of the white row is two real ones, with half of the variance each.
        factor = np.hstack([factor, 1j * factor]) / math.sqrt(2)
    white = rng.standard_normal((rows, factor.shape[1]))
    if law == "student":
        white *= np.exp(-_log_gamma(rng, shape / 2, rows) / 2) * math.sqrt(shape / 2)
    elif law == "k":
        white *= np.exp(_log_gamma(rng, shape, rows) / 2) / math.sqrt(shape)
    elif law == "generalised":
        rank = factor.shape[1]
        order = rank / (2 * shape)
        log_mean = math.lgamma(order + 1 / shape) - math.lgamma(order)
        squared_lengths = rank * np.exp(_log_gamma(rng, order, rows) / shape - log_mean)
        white *= np.sqrt(squared_lengths) / np.linalg.norm(white, axis=1, keepdims=True)
    drawn: Array = white @ factor.T
    return drawn


def _log_gamma(rng: np.random.Generator, order: float, rows: int) -> Array:
    """(rows, 1) logarithms of Gamma variates, which would underflow to 0 at a small `order`."""
    boosted = np.log(rng.standard_gamma(order + 1, (rows, 1)))
    logs: Array = boosted - rng.standard_exponential((rows, 1)) / order
    return logs
