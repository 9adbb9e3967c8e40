"""`mixture`: the Gaussian mixture of all the rows, by diffusion with gradient tracking.

A network goes through *generations*. In each, agents first pool their sketches. One of them then
proposes a start, which spreads, and all descend from it, so that a Gaussian has one number
everywhere. An agent that has gained a neighbour or many rows since its sketch begins the next
generation.

A message's `stage` is its generation, then 0 while it is a sketch or else the rank of the proposal
that it descends from. Of two stages the greater prevails.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import SettingsError
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.core.mixture import Mixture
from grassroots.core.settings.learning import Learning
from grassroots.learning.learner import Neighbour, check_size
from grassroots.learning.mixture import seeding
from grassroots.learning.mixture.fits import Fits
from grassroots.learning.mixture.space import Mixtures
from grassroots.learning.options import Options
from grassroots.learning.registry import Method, refuse
from grassroots.learning.tracking.base import Shapes, TrackingLearner
from grassroots.learning.tracking.gradient import forces, moved, steepest
from grassroots.learning.tracking.sample import ROWS_MAX, Sample

# Of a whole step of expectation-maximisation on the rows of the agent that has most.
_STEP = 0.3
# A Gaussian of very few rows can keep a constant step from settling. It halves in these rounds.
_SLOWING_ROUNDS = 500
# In standard deviations: the longest move of a round, and the pull under which agents agree.
_MOVE_MAX, _AGREED = 0.3, 1e-5
_GROWTH = 1.25
_SKETCH_PER_GAUSSIAN, _SKETCH_MIN = 4, 12
# Sketches are pooled for this many rounds and two more for each agent, up to the most.
_POOLING_ROUNDS, _POOLING_ROUNDS_MAX = 10, 200
# An agent waits two more rounds for each slot below its own, so that few need to propose.
_SLOTS_AWAITED_MAX = 20
_RANK_MAX = 2**40
_EXPONENT_MAX = 1000
_SKETCH = ("weights", "means", "covariances")
_SKETCH_MAX = (1e18, 2 * MAGNITUDE_MAX, 8 * MAGNITUDE_MAX**2)
_FIT = ("point", "units")


class MixtureOptions(Options):
    rows: int = Field(ROWS_MAX, ge=1, description="The most rows that an agent holds.")
    ridge: float = Field(
        1e-8, ge=1e-9, le=1, description="Added to each variance, as a share of a typical one."
    )
    tolerance: float = Field(
        1e-4, ge=1e-12, description="The gain in log-likelihood a row at which it stops."
    )

    def build(self) -> Method:
        return functools.partial(MixtureLearner, options=self)


class MixtureLearner(TrackingLearner):
    """Points are in `units`, (2, n): each column's scale as a power of 2, and its centre in those.
    Being whole numbers, they are the same at every agent whatever is done to a message."""

    manifold: Fits
    whole = ("idle", "stage", "units", "average", "tally", "sketched")

    def __init__(
        self, settings: Learning, feature_names: Sequence[str], options: MixtureOptions
    ) -> None:
        super().__init__(settings, feature_names)
        self._k, n = int(settings.components), len(feature_names)
        self._size = max(_SKETCH_PER_GAUSSIAN * self._k, _SKETCH_MIN)
        check_size(settings, self._size * (1 + n + n * n))
        self.manifold, self._mixtures = Fits(self._k, n), Mixtures(self._k, n)
        self._options = options
        self._sample = Sample(n, options.rows)
        # `sketched` is the rows and the neighbours at the last sketch, and the rounds since.
        self._kept = self._sample.empty() | {"sketched": np.array([0, 0, 0])}
        self._sent |= {"stage": np.array([0, 0]), **self._packed(None)}

    @staticmethod
    def check_settings(settings: Learning) -> None:
        TrackingLearner.check_settings(settings)
        refuse(settings, "scale")
        if settings.components < 1 or not settings.center:
            raise SettingsError(
                f"{settings.method} needs a whole number of components, and learns their means"
            )

    @property
    def _space(self) -> Mixtures:
        return self._mixtures

    @property
    def notes(self) -> list[str]:
        return super().notes + self._sample.notes(self._kept)

    def _take(self, rows: Array) -> None:
        added = self._sample.added(self._kept, rows, self.settings.seed, self.slot)
        self._kept = self._kept | added

    def _advance(self, neighbours: Sequence[Neighbour]) -> Arrays:
        (generation, rank), sent = _stage(self._sent), self._sent
        leader = max((sent, *(n.state for n in neighbours)), key=_stage)
        (rows, links, _), seen = self._kept["sketched"], self._kept["tally"][0]
        if seen > _GROWTH * rows or (seen and len(neighbours) > links):
            # It may join a generation that has not yet been fitted.
            latest, is_fitted = _stage(leader)
            return self._sketched(latest + (is_fitted > 0 or latest == generation), len(neighbours))
        if "point" in leader and leader is not sent:
            return self._descending_from(leader)
        if _stage(leader)[0] > generation:
            return self._sketched(_stage(leader)[0], len(neighbours))
        alike = [n for n in neighbours if _stage(n.state) == (generation, rank)]
        return self._descended(alike) if rank else self._pooled(alike, is_alone=not neighbours)

    # Seeding.

    def _rng(self) -> "np.random.Generator":
        return np.random.default_rng([self.settings.seed, self.slot, *self._kept["sketched"]])

    def _sketched(self, generation: int, links: int) -> Arrays:
        rows, seen, sketch = self._kept["rows"], self._kept["tally"].item(0), None
        last = {name: self._sent[name] for name in _FIT if name in self._sent}
        self._kept = self._kept | last | {"sketched": np.array([seen, links, 0])}
        if seen:
            sketch = seeding.sketch(rows, self._size, self._rng())
            sketch = replace(sketch, weights=sketch.weights * seen / len(rows))
        return {"stage": np.array([generation, 0]), **self._packed(sketch)}

    def _pooled(self, alike: Sequence[Neighbour], *, is_alone: bool) -> Arrays:
        messages = self._sent, *(n.state for n in alike)
        sketches = [Mixture(m["weights"], m["means"], m["covariances"]) for m in messages]
        shares = [max(1 - sum(n.weight for n in alike), 0), *(n.weight for n in alike)]
        if not any(s.weights.max() * share > 0 for s, share in zip(sketches, shares, strict=True)):
            return {}
        self._kept = self._kept | {"sketched": self._kept["sketched"] + [0, 0, 1]}
        sketch = seeding.pooled(sketches, shares, self._size, self._rng())
        if not is_alone and self._kept["sketched"][2] < self._pooling_rounds:
            return {"stage": self._sent["stage"], **self._packed(sketch)}
        return self._descending_from(self._proposal(sketch))

    @property
    def _pooling_rounds(self) -> float:
        rounds = min(_POOLING_ROUNDS + 2 * self.members, _POOLING_ROUNDS_MAX)
        rounds += 2 * min(self.slot, _SLOTS_AWAITED_MAX)
        return min(rounds, (self.settings.rounds or math.inf) / 2)

    def _proposal(self, sketch: Mixture) -> Arrays:
        centre, scale = seeding.units(sketch)
        exponents = np.frexp(scale)[1]
        units = np.array([exponents, np.ldexp(centre, -exponents).round()], np.int64)
        centre, scale = _decoded(units)
        means = (sketch.means - centre) / scale
        sketch = Mixture(sketch.weights, means, sketch.covariances / scale / scale[:, None])
        start = seeding.fit(sketch, self._k, self._options.ridge, self._rng())
        return {
            "stage": np.array([self._sent["stage"][0], _RANK_MAX - self.slot]),
            "point": self._space.point_of(start),
            "units": units,
            "average": np.array([math.ceil(sketch.weights.sum())]),
        }

    def _packed(self, sketch: Mixture | None) -> dict[str, Array]:
        arrays = {name: np.zeros(shape) for name, shape in self._sketch_shapes().items()}
        for name in _SKETCH if sketch else ():
            arrays[name][: len(getattr(sketch, name))] = getattr(sketch, name)
        return arrays

    # Descent.

    def _descending_from(self, leader: Arrays) -> Arrays:
        start = {name: leader[name] for name in ("stage", "point", "units", "average")}
        return start | {
            "potential": np.zeros_like(start["point"]),
            "curvature": np.ones(self._k + 1),
        }

    def _descended(self, alike: Sequence[Neighbour]) -> Arrays:
        sent, manifold, rows = self._sent, self._space, self._kept["rows"]
        point, (centre, scale) = sent["point"], _decoded(sent["units"])
        gradient, curvature = np.zeros_like(point), np.zeros(self._k + 1)
        if len(rows):
            gradient, curvature = manifold.likelihood_gradient(
                point, (rows - centre) / scale, self._options.ridge
            )
        behind = self._kept["tally"][0] / max(len(rows), 1)
        curvature = steepest(np.maximum(behind * curvature, 1), alike)
        pull, tracker = forces(manifold, sent, behind * gradient, alike)
        lengths = manifold.lengths(point, tracker)
        # What a whole step of expectation-maximisation on all the rows would gain.
        shares = np.r_[1, manifold.mixture_at(point).weights]
        if ((lengths / sent["average"]) ** 2 / shares).sum() <= self._options.tolerance:
            if manifold.lengths(point, pull).max() <= _AGREED:
                return {}
            tracker = np.zeros_like(tracker)
        steps = (self.settings.step or _STEP / (1 + sent["idle"] / _SLOWING_ROUNDS)) / curvature
        descent = manifold.times(tracker, np.minimum(steps, _MOVE_MAX / (lengths + 1e-30)))
        end, strain = manifold.retraction(point, pull - descent), manifold.times(pull, 1 / steps)
        return {**sent, **moved(manifold, sent, end, strain), "curvature": curvature}

    # Messages and results.

    def _sketch_shapes(self) -> Shapes:
        n = len(self.feature_names)
        return dict(zip(_SKETCH, [(self._size,), (self._size, n), (self._size, n, n)], strict=True))

    def _shapes(self, message: Arrays) -> Shapes:
        if "point" not in message:
            return {"stage": (2,), **self._sketch_shapes()}
        shapes = {"point": self._space.shape, "potential": self._space.shape, "stage": (2,)}
        units = 2, len(self.feature_names)
        return shapes | {"curvature": (self._k + 1,), "units": units, "average": (1,)}

    def _kept_shapes(self, kept: Arrays) -> Shapes:
        last = {name: self._shapes(kept)[name] for name in _FIT} if "point" in kept else {}
        return self._sample.shapes(kept) | last | {"sketched": (3,)}

    def _is_sound(self, message: Arrays) -> bool:
        if "point" not in message:
            largest = [np.abs(message[name]).max() for name in _SKETCH]
            return _stage(message)[1] == 0 and bool(np.less_equal(largest, _SKETCH_MAX).all())
        is_bounded = np.abs(message["units"][0]).max() <= _EXPONENT_MAX and message["average"] > 0
        return bool(is_bounded and _stage(message)[1] > 0 and super()._is_sound(message))

    @property
    def _fit(self) -> Arrays:
        """While a new generation is being seeded, the last one's result stands."""
        return self._sent if "point" in self._sent else self._kept

    def point(self) -> Array | None:
        fit = self._fit
        return self.manifold.point_of(fit["point"], fit["units"]) if "point" in fit else None

    def mixture(self) -> Mixture | None:
        """In the rows' own units, and by falling weight."""
        if (point := self._fit.get("point")) is None:
            return None
        found, (centre, scale) = self._space.mixture_at(point), _decoded(self._fit["units"])
        order = np.argsort(-found.weights)
        return Mixture(
            found.weights[order],
            found.means[order] * scale + centre,
            found.covariances[order] * scale * scale[:, None],
            self.feature_names,
        )

    def estimate(self) -> Arrays | None:
        mixture, point = self.mixture(), self.point()
        return None if mixture is None or point is None else {"point": point, **mixture.to_arrays()}

    def metrics(self) -> Mapping[str, float]:
        mixture, rows = self.mixture(), self._kept["rows"]
        return {"log_likelihood": mixture.score(rows)} if mixture and len(rows) else {}


def _stage(message: Arrays) -> tuple[int, int]:
    generation, rank = message["stage"].tolist()
    return generation, rank


def _decoded(units: Array) -> tuple[Array, Array]:
    """The centre and the scale."""
    scale = np.ldexp(1.0, units[0])
    return units[1] * scale, scale
