"""Low rank plus diagonal in 32 bits, for many features."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.covariance.summary import (
    COVERAGE,
    VARIANCE,
    Completion,
    Form,
    Gaussian,
    Summary,
    matrix_root,
    pool,
    reciprocal,
)
from grassroots.learning.seeded import shared_noise

# A truncation starts from the last factor, so it needs few iterations. It has settled once the
# probes see this share of every row of the new one.
_ITERATIONS_MAX, _SETTLED = 4, 0.9
# Probes beyond the factor's own, and how far each of those is nudged, for directions that it lacks.
_SCOUTS, _NUDGE = 2, 1e-3
# A column that is larger than the others by more than this would leave them no digits in 32 bits.
_EMPHASIS_MAX = 1e3
# Coverages are rounded to this many levels, so that columns with alike gaps are handled together.
_LEVELS_PER_DOUBLING = 32
# Cholesky's way squares the condition number, which is exact enough up to this one.
_CONDITION_MAX = 1e3
# A column's squares add up to at most 1. Rounding is undone past the first, and a neighbour's
# factor is refused past the second.
_SQUARES_ROUNDED, _SQUARES_MAX = 1.001, 1.1
# Beside a much larger component, 32 bits resolve a small one less finely: to this share of it.
_BESIDE_LARGEST = 0.02
# Each pattern of gaps whose conditional covariance is kept whole costs as much as r more rows.
_JOINT_PATTERNS_MAX = 4
_JOINT_CELLS_MAX = 2**19


def _normalise(rows: Array) -> Array:
    unit: Array = rows * reciprocal(np.sqrt(np.vecdot(rows, rows)))[:, None]
    return unit


def _orthonormalise(columns: Array) -> tuple[Array, Array]:
    """Q and the size of R's diagonal, from the QR decomposition of a tall matrix."""
    precise = columns.astype(float)
    gram = precise.T @ precise
    # Cholesky's way is several times quicker.
    with suppress(np.linalg.LinAlgError):
        lower = np.linalg.cholesky(gram)
        inverse = np.linalg.inv(lower)
        if (np.abs(inverse) * np.sqrt(gram.diagonal())).max() < _CONDITION_MAX:
            return (precise @ inverse.T).astype(np.float32), lower.diagonal()
    axes, upper = np.linalg.qr(columns)
    return axes, np.abs(upper.diagonal())


def _restore_rare(loadings: Array, coverage: Array) -> Array:
    """Multiply each correlation by the root of its columns' larger coverage over the smaller.

    Merging divides a pair's products by the geometric mean of their coverages, and only the rows
    behind the rarer column gave any. The correction is made within a span that holds the result
    when there are two levels of coverage, and nearly holds it otherwise. The rank may double.
    """
    roots = np.sqrt(np.maximum(coverage, 1e-12))
    levels = np.round(_LEVELS_PER_DOUBLING * np.log2(roots))
    if len(set(levels[coverage > 0].tolist())) < 2:
        return loadings
    basis = np.linalg.qr(np.vstack([loadings, loadings / roots]).T).Q
    product = np.zeros((basis.shape[1],) * 2)
    commoner = np.zeros((len(loadings), basis.shape[1]))
    for level in sorted(set(levels.tolist()), reverse=True):
        alike = levels == level
        block, span = loadings[:, alike], basis[alike]
        within, across = block @ span, commoner.T @ (block / roots[alike] @ span)
        product += within.T @ within + across + across.T
        commoner += block * roots[alike] @ span
    restored: Array = matrix_root(product) @ basis.T * loadings.any(axis=0)
    return restored


class LowRank(Form):
    """`spread` is (r, n) loadings L, where LᵀL is the correlation off the diagonal.

    Correlations fit in 32 bits whatever the features' units. The rows of L stay close to the
    principal axes, largest first, so small components keep their precision beside large ones.
    """

    tolerance = 1e-4

    def __init__(self, n: int, rank: int, leading: int, *, scaled: bool, seed: int) -> None:
        """Agents must agree on the `leading` components."""
        self.blank = np.zeros((rank, n), np.float32)
        self._leading = leading
        self._scaled, self._seed = scaled, seed
        self._nudge = _NUDGE * _normalise(shared_noise("nudge", seed, rank, n))

    def with_rank(self, rank: int) -> "LowRank":
        n = self.blank.shape[1]
        return LowRank(n, rank, self._leading, scaled=self._scaled, seed=self._seed)

    def weakest(self, summary: Summary) -> float:
        """What was dropped was weaker than all that was kept, and no more than is lacking."""
        variance = summary.columns[VARIANCE]
        variance = (variance > 0).astype(float) if self._scaled else variance
        squares = summary.spread.astype(float) ** 2
        lacking = np.maximum(1 - 1e-5 - squares.sum(axis=0), 0) @ variance
        return float(min((squares @ variance).min(), lacking))

    def correlate(self, summary: Summary, probes: Array) -> Array:
        loadings = self.loadings(summary) if summary.columns[COVERAGE].min() < 1 else summary.spread
        rest = np.maximum(1 - np.einsum("ij,ij->j", loadings, loadings, dtype=float), 0)
        return np.asarray(probes @ loadings.T @ loadings + probes * rest)

    def spread(self, deviations: Array, variance: Array) -> Array:
        loadings = np.empty(deviations.shape, np.float32)
        return np.multiply(deviations, reciprocal(np.sqrt(variance)), out=loadings)

    def _emphasis(self, deviation: Array) -> Array:
        """(n,): the size of each standardised column in the coordinates of the components."""
        if self._scaled or not deviation.any():
            return np.ones(len(deviation), np.float32)
        # A column that dwarfs those at the rank's end is kept whole anyway. At its full size, its
        # rounding in 32 bits would drown them.
        varying = deviation[deviation > 0]
        last = max(len(varying) - len(self.blank), 0)
        largest = min(varying.max(), _EMPHASIS_MAX * np.partition(varying, last)[last])
        emphasis: Array = (deviation / largest).clip(1e-12, 1).astype(np.float32)
        return emphasis

    def merge(self, parts: Sequence[Summary]) -> Summary:
        weight, columns, shares, offsets = pool(parts)
        deviation = np.sqrt(columns[VARIANCE])
        emphasis = self._emphasis(deviation)
        gains = np.sqrt(shares) * (emphasis * reciprocal(deviation))

        stack = np.empty((sum(len(p.spread) + 1 for p in parts), len(deviation)), np.float32)
        stack[: len(parts)] = offsets * gains
        end = len(parts)
        for part, gain in zip(parts, gains, strict=True):
            start, end = end, end + len(part.spread)
            sizes = (gain * np.sqrt(part.columns[VARIANCE])).astype(np.float32)
            np.multiply(part.spread, sizes, out=stack[start:end])

        held = [part for part in parts if part.spread.shape == self.blank.shape]
        guide = max(held, key=lambda part: part.weight).spread if held else self.blank
        factor = self._truncate(stack, guide * emphasis)
        factor /= emphasis
        # Rounding must not build up, over a long stream, into a correlation above 1.
        if (squares := np.einsum("ij,ij->j", factor, factor)).max() > _SQUARES_ROUNDED:
            factor /= np.sqrt(np.maximum(squares, 1))
        return Summary(weight, columns, factor)

    def _truncate(self, stack: Array, factor: Array) -> Array:
        """The rank-r factor of `stackᵀ stack`, by subspace iteration from `factor`."""
        rank = len(factor)
        if len(stack) < rank + _SCOUTS:
            stack = np.pad(stack, [(0, rank + _SCOUTS - len(stack)), (0, 0)])
        # The nudge lets a factor of lower rank find the directions that it lacks.
        probes = _normalise(factor) + self._nudge
        for turn in range(_ITERATIONS_MAX):
            # A full factor is blind to what is normal to it, such as a sensor that starts to move.
            # Mixtures of the stack's rows find that, and may displace the weakest directions.
            scouts = _normalise(shared_noise("scouts", turn, _SCOUTS, len(stack)) @ stack)
            axes, seen = _orthonormalise(stack @ np.vstack([probes, scouts]).T)
            factor = axes.T @ stack
            held = np.sqrt(np.vecdot(factor, factor))
            kept = np.argsort(-held)[:rank]
            factor = factor[kept]
            # The probes see all of the factor only if they already span it.
            if (seen >= _SETTLED * held - 1e-5 * held.max())[kept].all():
                break
            probes = _normalise(factor)
        return factor

    def loadings(self, summary: Summary) -> Array:
        loadings = summary.spread.astype(float)
        values, axes = np.linalg.eigh(loadings @ loadings.T)
        loadings = axes[:, values > 1e-12 * values[-1]].T @ loadings
        if len(loadings) and summary.columns[COVERAGE].min() < 1:
            loadings = _restore_rare(loadings, summary.columns[COVERAGE])
        shortened: Array = loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1)
        return shortened

    def gaussian(self, summary: Summary, shrinkage: float) -> Gaussian:
        return _FactorGaussian(self.loadings(summary) * np.sqrt(1 - shrinkage))

    def is_valid(self, spread: Array, variance: Array) -> bool:
        return bool(np.einsum("ij,ij->j", spread, spread).max() < _SQUARES_MAX)

    def bounded(self, spread: Array, variance: Array) -> Array:
        lengths = np.linalg.norm(spread.astype(float), axis=0)
        return np.asarray(spread / np.maximum(lengths, 1), np.float32)

    def flipped(self, spread: Array, signs: Array) -> Array:
        return np.asarray(spread * signs, np.float32)

    def difference(self, first: Summary, second: Summary, units: Array) -> float:
        """Compare what the covariances do to the leading axes. The last axes never quite settle."""
        gains = self._emphasis(units) * reciprocal(units)
        one, other = (
            part.spread * (gains * np.sqrt(part.columns[VARIANCE])).astype(np.float32)
            for part in (first, second)
        )
        axes = _normalise(one[: self._leading])
        images = axes @ one.T @ one
        errors = np.linalg.norm(images - axes @ other.T @ other, axis=1)
        sizes = np.linalg.norm(images, axis=1)
        return float((errors / (sizes + _BESIDE_LARGEST * sizes.max() + 1e-5)).max())


class _FactorGaussian(Gaussian):
    """Rows are Lᵀz plus independent noise, for standard normal z."""

    def __init__(self, loadings: Array) -> None:
        self._loadings = loadings
        self._noise = 1 - np.einsum("ij,ij->j", loadings, loadings)
        self._weighted = loadings / self._noise
        self._precision = np.eye(len(loadings)) + self._weighted @ loadings.T
        """Of z, given a whole row."""

    def distances(self, rows: Array) -> Array:
        latent = rows @ self._weighted.T @ np.linalg.inv(self._precision)
        residuals = rows - latent @ self._loadings
        distances: Array = np.vecdot(latent, latent) + residuals**2 @ (1 / self._noise)
        return distances

    def complete(self, rows: Array, gaps: Array, weights: Array) -> Completion:
        patterns: dict[bytes, list[int]] = {}
        for index in np.flatnonzero(gaps.any(axis=1)).tolist():
            patterns.setdefault(gaps[index].tobytes(), []).append(index)
        filled, doubt, joint = rows.copy(), weights @ gaps * self._noise, [rows[:0]]
        pulls = rows @ self._weighted.T
        for order, chosen in enumerate(sorted(patterns.values(), key=len, reverse=True)):
            missing = np.flatnonzero(gaps[chosen[0]])
            loadings, weight = self._loadings[:, missing], weights[chosen].sum()
            precision = self._precision - self._weighted[:, missing] @ loadings.T
            slopes = np.linalg.solve(precision, loadings)
            filled[np.array(chosen)[:, None], missing] = pulls[chosen] @ slopes
            doubt[missing] += weight * np.einsum("ij,ij->j", loadings, slopes)
            if order < min(_JOINT_PATTERNS_MAX, _JOINT_CELLS_MAX // (self._loadings.size + 1)):
                joint.append(np.zeros_like(self._loadings))
                joint[-1][:, missing] = np.sqrt(weight) * np.linalg.cholesky(precision).T @ slopes
        return Completion(filled, doubt, np.vstack(joint))
