"""Online principal components by diffusion on the Grassmann manifold: `atc` and `cta`."""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.diffusion.ascent import ascend
from grassroots.learning.diffusion.cycle import AGREEMENT, DiffusionLearner
from grassroots.learning.diffusion.moments import Moments
from grassroots.learning.learner import check_size, count_components
from grassroots.learning.points import Lie, seeded_start
from grassroots.learning.registry import refuse
from grassroots.learning.subspaces import refuse_share, subspace_model

# The paper's two steps, 0.08 and 0.004, are both about this over their data's total variance.
STEP_TIMES_VARIANCE = 0.2


class SubspaceLearner(DiffusionLearner):
    """The `point` that it sends is the transposed basis, (p, n), which stacks without copying."""

    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        super().__init__(settings, feature_names, "cta" if settings.method == "cta" else "atc")
        n = len(feature_names)
        p = count_components(settings, n)
        check_size(settings, n * p + Moments.size_for(n, p))
        self.manifold = Grassmann(n, p)
        self._moments = Moments(n, p, center=settings.center)
        self._scaled = settings.scaled
        start = seeded_start(self.manifold, settings.seed)
        self._begin(start.T.copy(), np.zeros(Moments.size_for(n, p)))

    @staticmethod
    def check_settings(settings: Learning) -> None:
        refuse(settings, "robust", "half_life", "rank", "block")
        refuse_share(settings)

    def _adapt(self, rows: Array, missing: Array | None) -> tuple[Array, Array]:
        moments, basis = self._moments, self._current["point"].T
        summary = self._current["summary"].copy()
        rows = moments.add_rows(summary, rows, missing)
        if self._scaled:
            rows /= moments.scale(summary)
        if missing is not None:
            self._fill(rows, missing, basis, summary)
        coordinates = rows.dot(basis)
        moments.add_coordinates(summary, rows, coordinates)
        return self._ascend(basis, rows, self._step(summary, coordinates)).T, summary

    def _unusable(self, missing: Array) -> Array:
        return np.asarray(missing.all(axis=1))

    def _ascend(self, basis: Array, rows: Array, step: float) -> Array:
        return ascend(basis, rows, step)

    def _step(self, summary: Array, coordinates: Array) -> float:
        m = len(coordinates)
        top = np.vdot(coordinates, coordinates) if m == 1 else np.linalg.norm(coordinates, 2) ** 2
        # A step longer than this overshoots the rows' strongest direction.
        full = m / (2 * float(top) + 1e-280)
        if self.settings.step is not None:
            # The turn has long since reached its limit, and the arithmetic must not overflow.
            return min(self.settings.step, 1e9 * full)
        total = float(np.add.reduce(self._variance(summary)))
        return min(m * STEP_TIMES_VARIANCE / (total + 1e-280), full)

    def _variance(self, summary: Array) -> Array:
        """Each feature's variance, in the units that the basis is learned in."""
        variance = self._moments.variance(summary)
        return variance / self._moments.scale(summary) ** 2 if self._scaled else variance

    def _fill(self, rows: Array, missing: Array, basis: Array, summary: Array) -> None:
        """Give each missing cell its expected value, under the components plus each feature's
        own noise."""
        variance = self._variance(summary)
        variances, axes = self._moments.spectrum(summary, variance.sum())
        loadings = basis @ axes * np.sqrt(variances)
        explained = np.vecdot(loadings, loadings)
        noise = np.maximum(variance - explained, 0.01 * np.maximum(variance, explained)) + 1e-280
        for index in np.flatnonzero(missing.any(axis=1)):
            gaps = missing[index]
            evidence = loadings.T * (~gaps / noise)
            precision = np.eye(len(axes)) + evidence @ loadings
            rows[index, gaps] = loadings[gaps] @ np.linalg.solve(precision, evidence @ rows[index])

    def _laid(self, points: Array) -> Array:
        return points.mT

    def _bounded(self, summary: Array) -> Array:
        return self._moments.bounded(summary)

    def lie(self, kind: Lie, message: Arrays, rng: "np.random.Generator") -> Arrays:
        summary = self._moments.falsified(kind, message["summary"], rng)
        return {**super().lie(kind, message, rng), "summary": summary}

    def _merge(self, point: Array, points: Array, summaries: Array, weights: Array) -> Array:
        moments = self._moments
        moments.turn(point.T, points.mT, summaries)
        if self._resists:
            kept = moments.credible(summaries, weights, self.batch_rows(), scaled=self._scaled)
            if not (weights * kept).any():
                return np.array(summaries[0])
            summaries, weights = summaries[kept], weights[kept] / weights[kept].sum()
        return moments.merge(summaries, weights)

    def _contains(self, point: Array, summary: Array) -> bool:
        return self.manifold.contains(point.T) and self._moments.contains(summary)

    def agrees(self, first: Arrays, second: Arrays) -> bool:
        moments, one, other = self._moments, first["summary"], second["summary"]
        if one[0] != other[0] or abs(one[1] - other[1]) > AGREEMENT * one[1]:
            return False
        overlap = first["point"] @ second["point"].T
        if len(overlap) - np.vdot(overlap, overlap) > AGREEMENT**2:
            return False
        variance, mean = moments.variance(one), one[moments.mean]
        slack = AGREEMENT * np.sqrt(variance) + 1e-13 * np.abs(mean)
        return bool(
            (np.abs(mean - other[moments.mean]) <= slack).all()
            and (np.abs(np.sqrt(variance) - np.sqrt(moments.variance(other))) <= slack).all()
        )

    def point(self) -> Array | None:
        estimate = self._estimate
        return None if estimate is None else estimate["point"].T

    def model(self) -> Model | None:
        if (estimate := self._estimate) is None:
            return None
        moments, summary = self._moments, estimate["summary"]
        variances, axes = moments.spectrum(summary, self._variance(summary).sum())
        return subspace_model(
            self,
            axes.T @ estimate["point"],
            variances,
            mean=summary[moments.mean].copy(),
            variance=moments.variance(summary),
            rows=float(summary[1]),
        )
