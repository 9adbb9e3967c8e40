"""From a user's rows to a standardised sample, and how heavy their tails may be taken to be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.core.settings.graphing import Graphing
from grassroots.learning.graphs.likelihood import Sample, best_stretch, row_weights

PILOT_DF = 4.0
# A spread that is lost in the rounding of its own mean is no spread.
_RELATIVE_SPREAD_MIN = 1e-14
_NAMES_SHOWN_MAX = 10


@dataclass(frozen=True, eq=False)
class Prepared:
    """`sample` holds `(rows - centre) / spread` for the columns that vary."""

    sample: Sample
    varies: Array
    centre: Array
    spread: Array
    df_min: float = math.inf
    """The heaviest tails that an estimate of ν may choose."""


def list_names(names: Sequence[str], chosen: Array) -> str:
    shown = list(compress(names, chosen))
    more = f" and {len(shown) - _NAMES_SHOWN_MAX} more" * (len(shown) > _NAMES_SHOWN_MAX)
    return ", ".join(shown[:_NAMES_SHOWN_MAX]) + more


def prepare_rows(rows: Array, names: Sequence[str], settings: Graphing) -> Prepared:
    centered = settings.assume_centered
    if len(rows) < 2:
        raise DataError(f"a graph needs at least 2 rows, not {len(rows)}")
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    sizes = np.maximum(-low, high)
    if (huge := sizes > MAGNITUDE_MAX).any():
        raise DataError(f"values beyond ±{MAGNITUDE_MAX:g} in {list_names(names, huge)}")
    varies = high - low > np.maximum(_RELATIVE_SPREAD_MIN * sizes, 1 / MAGNITUDE_MAX)
    _require_variation(varies, names)
    centre = np.zeros(len(names)) if centered else np.where(np.isnan(low), 0, low)
    kept = rows if varies.all() else rows[:, varies]
    if gaps := bool(np.isnan(kept).any()):
        kept = kept[~np.isnan(kept).all(axis=1)]
    average = np.nanmean if gaps else np.mean
    if not centered:
        centre[varies] = average(kept, axis=0)
    spread, df_min = np.ones(len(names)), math.inf
    if settings.df == math.inf or settings.laplacian in ("ngl", "sgl"):
        spread[varies] = np.sqrt(average((kept - centre[varies]) ** 2, axis=0))
    else:
        df_min = _check_ties(kept, list(compress(names, varies)), settings)
        df = max(PILOT_DF, df_min) if settings.df == "auto" else settings.df
        centre[varies], spread[varies] = _student_spread(kept, df, centered)
    return _standardised(kept - centre[varies], len(kept), varies, centre, spread, settings, df_min)


def prepare_covariance(
    mean: Array, covariance: Array, count: float, names: Sequence[str], settings: Graphing
) -> Prepared:
    """Stand in for the unseen rows with p rows that have the same second moments."""
    if not (np.isfinite(covariance).all() and np.isfinite(mean).all() and math.isfinite(count)):
        raise DataError("the model holds values that are not finite")
    if count < 2:
        raise DataError(f"a graph needs at least 2 rows, and the model has learned {count:g}")
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 0))
    varies = deviations > np.maximum(_RELATIVE_SPREAD_MIN * np.abs(mean), 1 / MAGNITUDE_MAX)
    _require_variation(varies, names)
    kept = deviations[varies]
    values, axes = np.linalg.eigh(covariance[np.ix_(varies, varies)] / np.outer(kept, kept))
    rows = (axes * np.sqrt(len(kept) * np.maximum(values, 0))).T * kept
    centered = settings.model_copy(update={"assume_centered": True})
    return _standardised(rows, count, varies, mean, np.where(varies, deviations, 1), centered)


def _require_variation(varies: Array, names: Sequence[str]) -> None:
    if not varies.any():
        raise DataError(f"every column is constant or empty: {list_names(names, ~varies)}")


def _standardised(
    residuals: Array,
    count: float,
    varies: Array,
    centre: Array,
    spread: Array,
    settings: Graphing,
    df_min: float = math.inf,
) -> Prepared:
    """The solvers always see unit spreads. Without `scale`, the units move into the penalty."""
    if settings.laplacian and not settings.scale:
        # A Laplacian stays one only if all variables share their unit.
        spread[varies] = np.sqrt(np.mean(spread[varies] ** 2))
    prices = np.ones(varies.sum()) if settings.scale else 1 / spread[varies]
    residuals /= spread[varies]
    sample = Sample(residuals, count, settings.assume_centered, prices)
    return Prepared(sample, varies, centre, spread, df_min)


def _student_spread(rows: Array, df: float, centered: bool) -> tuple[Array, Array]:
    """The centre and the spreads of the Student model without edges, which outliers cannot move."""
    present = ~np.isnan(rows)
    observed = present.sum(axis=1)
    origin = np.zeros(rows.shape[1]) if centered else np.nanmedian(rows, axis=0)
    rows = np.where(present, rows - origin, 0)
    shift = np.zeros_like(origin)
    squares = rows**2
    variance = np.nanmedian(np.where(squares > 0, squares, np.nan), axis=0)
    for _ in range(100):
        distances = squares @ (1 / variance)
        weights = row_weights(best_stretch(distances, observed, df, 0) * distances, observed, df)
        totals = weights @ present
        if not centered:
            shift = weights @ rows / totals
            squares = ((rows - shift) * present) ** 2
        previous, variance = variance, np.maximum(weights @ squares / totals, 1e-300)
        if np.abs(np.log(variance) - np.log(previous)).max() < 1e-4:
            break
    return origin + shift, np.sqrt(variance)


def _check_ties(rows: Array, names: Sequence[str], settings: Graphing) -> float:
    """The least ν that is safely above the one at which the likelihood has no maximum.

    If d columns keep their commonest values in all but a share `o` of the rows, as a rain gauge
    does, then below `ν = d/o − p` shrinking their spreads to nothing always pays.
    """
    count, size = rows.shape
    modes = np.zeros(size) if settings.assume_centered else np.array([*map(_mode, rows.T)])
    present = ~np.isnan(rows)
    strays = (rows != modes) & present
    order = np.argsort(strays.sum(axis=0) / present.sum(axis=0))
    shares = np.logical_or.accumulate(strays[:, order], axis=1).sum(axis=0) / (
        np.logical_or.accumulate(present[:, order], axis=1).sum(axis=0)
    )
    if not settings.assume_centered:
        shares = np.minimum(shares, 1 - 1 / count)
    columns = np.arange(1, size + 1)
    odds = columns * (1 - shares) / shares
    limits = columns - size + odds
    if settings.df != "auto" and settings.df <= limits.max():
        tied = np.isin(np.arange(size), order[: limits.argmax() + 1])
        cause = (
            f"there are only {count} rows for {size} columns"
            if shares[limits.argmax()] >= 1 - 1 / count
            else f"most rows have the same value in {list_names(names, tied)}"
        )
        raise DataError(
            f"df {settings.df:g} has no best fit, because {cause}: "
            f"give a df above {limits.max():.3g}, or auto"
        )
    return max(1.0, float((limits + odds).max()))


def _mode(column: Array) -> float:
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    return float(values[counts.argmax()])
