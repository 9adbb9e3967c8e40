"""From a user's rows to a standardised sample, and how heavy their tails may be taken to be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from grassroots.core.arrays import Array, real_parts, squared
from grassroots.core.errors import DataError
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.core.settings.graphing import Graphing
from grassroots.learning.graphs.laws import Law, law_of
from grassroots.learning.graphs.likelihood import Sample
from grassroots.learning.graphs.naming import list_names
from grassroots.learning.graphs.ties import check_ties
from grassroots.learning.rows import median

# A spread that is lost in the rounding of its own mean is no spread.
_RELATIVE_SPREAD_MIN = 1e-14


@dataclass(frozen=True, eq=False)
class Prepared:
    """`sample` holds `(rows - centre) / spread` for the columns that vary."""

    sample: Sample
    varies: Array
    centre: Array
    spread: Array
    df_min: float = math.inf
    """The heaviest tails that an estimate of ν may choose."""


def prepare_rows(rows: Array, names: Sequence[str], settings: Graphing) -> Prepared:
    centered = settings.assume_centered
    if len(rows) < 2:
        raise DataError(f"a graph needs at least 2 rows, not {len(rows)}")
    parts = [rows.real, rows.imag] if np.iscomplexobj(rows) else [rows]
    lows = np.array([np.fmin.reduce(part) for part in parts])
    highs = np.array([np.fmax.reduce(part) for part in parts])
    sizes = np.maximum(-lows, highs).max(axis=0)
    if (huge := sizes > MAGNITUDE_MAX).any():
        raise DataError(f"values beyond ±{MAGNITUDE_MAX:g} in {list_names(names, huge)}")
    ranges = (highs - lows).max(axis=0)
    varies = ranges > np.maximum(_RELATIVE_SPREAD_MIN * sizes, 1 / MAGNITUDE_MAX)
    _require_variation(varies, names)
    centre = np.zeros(len(names), rows.dtype)
    if not centered:
        centre[~varies] = np.nan_to_num(np.fmin.reduce(rows[:, ~varies]))
    kept = rows if varies.all() else rows[:, varies]
    if gaps := bool(np.isnan(kept).any()):
        kept = kept[~np.isnan(kept).all(axis=1)]
    average = np.nanmean if gaps else np.mean
    if not centered:
        centre[varies] = average(kept, axis=0)
    spread, df_min = np.ones(len(names)), math.inf
    if settings.gaussian:
        spread[varies] = np.sqrt(average(squared(kept - centre[varies]), axis=0))
    else:
        df_min = check_ties(kept, list(compress(names, varies)), settings)
        centre[varies], spread[varies] = _robust_spread(kept, law_of(settings, df_min), centered)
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


def _robust_spread(rows: Array, law: Law, centered: bool) -> tuple[Array, Array]:
    """The centre and the spreads of the model without edges, which discounts rows as `law` does."""
    present, parts = ~np.isnan(rows), real_parts(rows)
    sizes, counts = parts * present.sum(axis=1), present.sum(axis=0)
    origin = np.zeros(rows.shape[1], rows.dtype) if centered else median(rows)
    rows = np.where(present, rows - origin, 0)
    shift, shown = np.zeros_like(origin), present.astype(float)
    squares = squared(rows)
    variance = median(np.where(squares > 0, squares, np.nan))
    for _ in range(100):
        distances = squares @ (parts / variance)
        stretch = law.stretch(distances, sizes)
        distances *= stretch
        target = law.weights(distances, sizes) @ squares / counts
        if not centered:
            pulls = law.centre_weights(distances, sizes)
            shift += law.pace * (pulls @ rows / (pulls @ shown) - shift)
            squares = squared((rows - shift) * shown)
        previous = variance
        variance = np.maximum(law.pace * target + (1 - law.pace) * variance / stretch, 1e-300)
        if np.abs(np.log(variance) - np.log(previous)).max() < 1e-4:
            break
    return origin + shift, np.sqrt(variance)
