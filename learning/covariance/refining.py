"""From a truncated summary to the pooled components, by asking questions of all the rows.

Truncation loses directions that are weak in each part and strong in the pool. But the pooled
correlation R times a few *probes* is a plain sum over rows, and loses nothing. Each pass probes the
present components. The estimate then agrees with R on all probes so far, as a Nyström approximation
does, and keeps the truncated summary for the rest. That is a block Krylov iteration, and how far a
pass moves the components bounds how wrong they were.

With gaps, R is no sum over rows. Each pair's sums are then fetched, a band of the matrix at a time.
"""

from collections.abc import Generator
from typing import NamedTuple, TypeAlias

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.limits import MESSAGE_BYTES_MAX
from grassroots.core.settings.learning import Learning
from grassroots.learning.covariance import pairwise
from grassroots.learning.covariance.components import count_for_share, error_max
from grassroots.learning.covariance.detail import EXACT_FEATURES_MAX
from grassroots.learning.covariance.low_rank import LowRank
from grassroots.learning.covariance.summary import COVERAGE, MEAN, VARIANCE, Summary, reciprocal
from grassroots.learning.seeded import shared_noise

# The components just beyond the last say how well that one is told apart from them.
_SPARE_PROBES = 4
# These find what truncation has wholly lost.
_RANDOM_PROBES = 4
# Each pass costs every agent two messages, and the root keeps all its probes.
_PASSES_MAX = 40
_PROBED_CELLS_MAX = 2**22
# If what lies outside the summary could hide a component, this many passes are made to find it.
_SEARCH_PASSES = 5
# Gaps rarer than this change the correlations by less than the target.
_COVERAGE_MIN = 0.998
# Answers come in 32 bits.
_RESOLUTION = 1e-6
# Equal variances are taken to differ by this share, which keeps a bound finite.
_GAP_MIN = 1e-9


class Refined(NamedTuple):
    summary: Summary
    error: float
    """At least the Grassmann distance from the pooled components."""
    unknown: Array | None = None


Questions: TypeAlias = Generator[Arrays, Arrays, Refined]


def refine(form: LowRank, prior: Summary, settings: Learning, target: float) -> Questions:
    """Yields questions, to be sent the sums of their answers, until the error is below `target`."""
    rank, n = form.blank.shape
    space, known = _Space(prior.columns, settings), form.loadings(prior)
    probes, images = np.zeros((0, n)), np.zeros((0, n))
    loadings, (variances, axes) = known, space.principal(known)
    noise = shared_noise("probes", settings.seed, _RANDOM_PROBES, n).astype(float)
    noise -= noise @ axes.T @ axes
    error, lost, outside, share = np.inf, 0.0, np.inf, 1.0
    for number in range(1, _PASSES_MAX + 1):
        count = space.count(variances, rank)
        wanted = axes[: min(count + _SPARE_PROBES, rank)]
        fresh = _beyond(
            probes, (wanted if number > 1 else np.vstack([wanted, noise])) * space.units
        )
        if number > 1 and len(probes) + len(fresh) > max(_PROBED_CELLS_MAX // n, 3 * len(fresh)):
            break
        heard = yield {"probes": fresh.astype(np.float32)}
        if number == 1:
            share, lost = heard["totals"].tolist()
            if heard["moments"][0].min() < _COVERAGE_MIN * share and n <= EXACT_FEATURES_MAX:
                return (yield from _by_pairs(form, prior, settings, heard))
        probes = np.vstack([probes, fresh.astype(np.float32)])
        images = np.vstack([images, heard["images"] / (share or 1)])
        loadings, before = _agreeing(known, probes, images), axes[:count]
        variances, axes = space.principal(loadings)
        if number == 1:
            outside = space.outside(loadings, noise, axes[:rank])
        error = space.error(before, variances, axes, outside, lost / (share or 1))
        is_searched = number >= _SEARCH_PASSES or outside < 0.8 * variances[:count].min(
            initial=np.inf
        )
        if not len(fresh) or (
            is_searched and space.error(before, variances, axes, outside, 0) < target
        ):
            break
    return Refined(space.truncated(form, prior, loadings), error)


def _by_pairs(form: LowRank, prior: Summary, settings: Learning, first: Arrays) -> Questions:
    n, (share, lost) = prior.columns.shape[1], first["totals"].tolist()
    sums, step = np.empty((4, n, n)), max(MESSAGE_BYTES_MAX // (32 * n), 1)
    for start in range(0, n, step):
        heard = yield {"band": np.array([start, start + step])}
        sums[:, start : start + step] = heard["sums"] / share
    coverage, mean, square = first["moments"] / share
    mean, square = mean * reciprocal(coverage), square * reciprocal(coverage)
    standard = np.array([coverage, mean, np.maximum(square - mean * mean, 0)])
    spread = pairwise.from_sums(sums)
    # A variance that is lost in the rounding of its sums is none.
    spread[pairwise.SQUARE][
        spread[pairwise.SQUARE] < _RESOLUTION * spread[pairwise.OFFSET] ** 2
    ] = 0
    pooled = Summary(1.0, standard, spread)
    # The loadings allow for the gaps already, so the result counts every column as whole.
    deviation = np.sqrt(prior.columns[VARIANCE])
    columns = np.array(
        [coverage > 0, prior.columns[MEAN] + mean * deviation, standard[VARIANCE] * deviation**2]
    )
    space, loadings = _Space(columns, settings), pairwise.loadings(pooled)
    variances, axes = space.principal(loadings)
    leading = axes[: space.count(variances, len(form.blank))]
    error = space.error(leading, variances, axes, np.inf, lost / share)
    unknown = pairwise.unknown(pooled)
    summary = space.truncated(form, prior._replace(columns=columns), loadings)
    return Refined(summary, error, unknown if unknown.any() else None)


class _Space:
    """The coordinates of the components. Columns may differ in size by many powers of ten, so
    all is worked out on standardised loadings, and only their singular vectors are taken here."""

    def __init__(self, columns: Array, settings: Learning) -> None:
        deviation = np.sqrt(columns[VARIANCE])
        scale = np.where((deviation > 0) & settings.scaled, deviation, 1.0)
        self.units = deviation / scale
        self._mean = (
            columns[MEAN:VARIANCE] / scale if not settings.center else np.zeros((0, len(scale)))
        )
        self._components = settings.components

    def principal(self, loadings: Array) -> tuple[Array, Array]:
        """The (k,) falling variances, and their (k, n) axes."""
        axes, sizes, _ = np.linalg.svd(np.vstack([loadings * self.units, self._mean]).T, False)
        return sizes**2, axes.T

    def count(self, variances: Array, rank: int) -> int:
        if self._components >= 1:
            return int(self._components)
        total = np.vdot(self.units, self.units) + np.vdot(self._mean, self._mean)
        return count_for_share(variances[:rank], float(total), self._components)[0]

    def outside(self, loadings: Array, noise: Array, axes: Array) -> float:
        """About the Frobenius norm of the covariance beyond these axes, from probes of noise."""
        factor = loadings * self.units
        images = noise @ factor.T @ factor
        images -= images @ axes.T @ axes
        largest = np.abs(images).max(initial=0) or 1
        length = largest * np.linalg.norm(images / largest) / (np.linalg.norm(noise) + 1e-300)
        return float(length * np.sqrt(max(noise.shape[1] - len(axes), 0)))

    def error(
        self, before: Array, variances: Array, axes: Array, outside: float, lost: float
    ) -> float:
        """How wrong the (p, n) axes were `before` a pass, and so at most are after it.

        A pass takes away at least the share 1 − rival / variance of an axis's error, where the
        rival is the variance of the direction that it errs in.
        """
        p = min(len(before), len(variances))
        if not p or not variances[p - 1]:
            return 0.0
        variances = np.append(variances, 0)
        along = before @ axes.T
        beyond = np.linalg.norm(before - along @ axes, axis=1)
        rival = min(variances[p], outside)
        # Each old axis is charged as the weakest new one that it has a real part in.
        own = np.where(along[:, :p] ** 2 > 0.01 / p, variances[:p], variances[0]).min(axis=1)
        gains = np.maximum(1 - variances[p:-1] / own[:, None], _GAP_MIN)
        squares = ((along[:, p:] / gains) ** 2).sum() + (
            (beyond / np.maximum(1 - rival / own, _GAP_MIN)) ** 2
        ).sum()
        unheard = np.linalg.norm(
            lost / np.maximum(variances[:p] - rival - 2 * lost, _GAP_MIN * variances[:p])
        )
        rounding = (
            _RESOLUTION
            * variances[p - 1]
            / max(variances[p - 1] - variances[p], _GAP_MIN * variances[p - 1])
        )
        return min(float(np.sqrt(squares) + unheard + rounding), error_max(p))

    def truncated(self, form: LowRank, prior: Summary, loadings: Array) -> Summary:
        """Cut to the form's rank, in a way that leaves the leading components as they are."""
        rank, factor = len(form.blank), loadings * self.units
        mixing = np.linalg.svd(factor, False)[0]
        if len(self._mean):
            # The axes of the second moment are not those of the factor, so room is made for them.
            variances, axes = self.principal(loadings)
            leading = np.linalg.qr(factor @ axes[: self.count(variances, rank)].T).Q
            rest = np.linalg.svd(factor - leading @ (leading.T @ factor), False)[0]
            mixing = np.hstack([leading, rest])[:, : len(loadings)]
        kept = mixing[:, :rank].T @ loadings
        spread = np.zeros_like(form.blank)
        spread[: len(kept)] = kept / np.maximum(np.linalg.norm(kept, axis=0), 1)
        return prior._replace(spread=spread * (prior.columns[COVERAGE] > 0))


def _beyond(probes: Array, wanted: Array) -> Array:
    """Orthonormal rows that, with the `probes`, span the `wanted` ones."""
    fresh = np.zeros((0, wanted.shape[1]))
    for row in wanted * reciprocal(np.abs(wanted).max(axis=1, initial=0))[:, None]:
        for _ in range(2):
            row = row - probes.T @ (probes @ row) - fresh.T @ (fresh @ row)
        if (length := np.linalg.norm(row)) > 1e-12 and len(probes) + len(fresh) < len(row):
            fresh = np.vstack([fresh, row / length])
    return fresh


def _agreeing(known: Array, probes: Array, images: Array) -> Array:
    """Loadings whose correlation takes the probes to their images, and is otherwise as known."""
    inner, sizes = probes @ images.T, np.linalg.norm(images, axis=1)
    # Each product is known twice, and the one from the smaller image has less rounding in it.
    inner = np.where(sizes <= sizes[:, None], inner, inner.T)
    inverse = reciprocal(np.sqrt(np.maximum(inner.diagonal(), _RESOLUTION * sizes)))
    values, vectors = np.linalg.eigh((inner + inner.T) / 2 * inverse * inverse[:, None])
    clear = values > _RESOLUTION * values.max(initial=0)
    probed = (vectors[:, clear] / np.sqrt(values[clear])).T @ (images * inverse[:, None])
    seen = known @ probes.T * inverse
    directions, strengths, _ = np.linalg.svd(seen)
    unprobed = directions[:, np.count_nonzero(strengths**2 > _RESOLUTION) :]
    return np.vstack([probed, unprobed.T @ known])
