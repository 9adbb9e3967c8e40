"""What a graph needs of an agent's model: the covariance, and how well each pair is known."""

from dataclasses import replace

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.model import UNKNOWN, Model
from grassroots.learning.covariance.pairwise import SHARE

# Of the mean share of variance that a truncated model leaves unexplained.
_NOISE_SHARE_MIN = 0.5


def covariance_of(model: Model, kept: Array) -> Array:
    """The covariance of the `kept` columns.

    A truncated factor can claim all of a column's variance, or more, merely by its own error.
    Such columns would seem to determine each other, so each is left some noise of its own.
    """
    factor = model.factor
    if np.iscomplexobj(factor) or np.iscomplexobj(model.mean):
        raise DataError("the model holds complex numbers: a complex graph needs the rows")
    if factor.shape[1] < len(factor) and (varies := model.variance > 0).any():
        shares = (factor[varies] ** 2).sum(axis=1) / model.variance[varies]
        share_max = 1 - _NOISE_SHARE_MIN * np.maximum(1 - shares, 0.01).mean()
        factor = factor.copy()
        factor[varies] *= np.sqrt(share_max / np.maximum(shares, share_max))[:, None]
    return replace(model, factor=factor[kept], variance=model.variance[kept]).covariance()


def unknown_pairs(model: Model, kept: Array) -> Array:
    """The pairs of `kept` columns whose covariance is only a guess."""
    shape = (len(model.mean),) * 2
    marked = model.extras.get(UNKNOWN, np.zeros(shape, bool))
    if marked.shape != shape or marked.dtype != bool:
        raise DataError(f"the model's gaps.unknown is not a boolean array of shape {shape}")
    unknown: Array = (marked | marked.T)[np.ix_(kept, kept)]
    np.fill_diagonal(unknown, False)
    return unknown


def shares_of_rows(model: Model, kept: Array) -> Array:
    """For each pair of `kept` columns, the share of the rows that held both."""
    size = len(model.mean)
    for name, shape in [("rare.pairs", (4, size, size)), ("rare.coverage", (size,))]:
        if (held := model.extras.get(name)) is None:
            continue
        if held.shape != shape or held.dtype.kind != "f" or not np.isfinite(held).all():
            raise DataError(
                f"the model's {name} is not an array of finite numbers of shape {shape}"
            )
        # Without the pairs' own shares, the columns' gaps are taken to be independent.
        shares = held[SHARE] if held.ndim == 3 else np.outer(held, held) + np.diag(held - held**2)
        return np.asarray(np.minimum(shares, shares.T)[np.ix_(kept, kept)].clip(0, 1), dtype=float)
    return np.broadcast_to(1.0, (len(kept), len(kept)))
