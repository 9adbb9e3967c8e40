"""`deepca`: subspace iteration with a tracked product (Ye and Zhang, JMLR 2021).

Each agent multiplies its part of the matrix by its basis. The network mixes those products for
some rounds, starting from the last ones, and each agent then *steps*: the orthonormal factor of
what it holds becomes its basis.

A step is safe once the error of mixing is small beside the move that the step would make. An agent
in a neighbourhood that is so *calm* takes it, and the others follow when they see its count.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import SettingsError
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann, polar
from grassroots.geometry.spd import symmetric
from grassroots.learning.learner import Neighbour, check_size
from grassroots.learning.options import Options
from grassroots.learning.points import seeded_start
from grassroots.learning.registry import Method
from grassroots.learning.tracking.average import averaged
from grassroots.learning.tracking.base import Shapes
from grassroots.learning.tracking.pooled import Frame, PooledLearner

_SPARE_MORE = 4
# The most that may be left to mix at a step, as a share of the residual.
_SLACK = 0.3
_CALM_HOPS = 2
# A round's change, as a share of the tolerance, under which mixing is over.
_STILL = 1e-2
# Added to every variance, as a share of the last component's. It keeps the agents' spare columns
# together where the rows have no variance left.
_SHIFT = 0.02
# As shares of the largest variance: the rounding of one round, and what many rounds leave of it.
_ROUNDING, _RESIDUAL_ROUNDING = 1e-14, 1e-12


class DeEPCA(Options):
    spare: int | None = Field(
        None, ge=0, description="Further columns, which speed it up. By default p + 4."
    )
    mixing: int | None = Field(
        None, ge=1, description="The rounds between two steps. By default as many as are needed."
    )
    tolerance: float = Field(1e-6, ge=1e-11, le=1, description="The residual at which it stops.")

    def build(self) -> Method:
        return functools.partial(DeEPCALearner, options=self)


class _Ritz(NamedTuple):
    """The falling variances (q,) within a basis, and their (q, q) axes."""

    variances: Array
    axes: Array

    def size(self, errors: Array, p: int, rounding: float) -> float:
        """How far (..., n, k) errors in the product along the first k axes would turn them."""
        largest, k = np.abs(self.variances).max(), errors.shape[-1]
        lengths = np.linalg.norm(errors / (largest or 1), axis=-2) - rounding
        units = np.maximum(self.variances[:k], self.variances[p - 1]) / (largest or 1)
        return float((lengths / np.maximum(units, rounding)).max())


class DeEPCALearner(PooledLearner):
    """Beside the moments it sends the average `product`, and as `progress` its count of steps and
    for how many hops around it all is calm. What it adds to the averages changes only at a step."""

    whole = ("idle", "progress", "since")

    def __init__(self, settings: Learning, feature_names: Sequence[str], options: DeEPCA) -> None:
        super().__init__(settings, feature_names)
        self._options, (n, self._p) = options, self.manifold.shape
        spare = self._p + _SPARE_MORE if options.spare is None else options.spare
        self._shape = n, min(n, self._p + spare)
        check_size(settings, 4 * n * (self._shape[1] + 3))
        self._sent |= {"product": np.zeros((2, *self._shape)), "progress": np.array([0, 0])}
        self._kept |= {
            "basis": seeded_start(Grassmann(*self._shape), settings.seed),
            "shift": np.array(0.0),
            "frame": np.zeros((3, n, 1)),
            "moments": np.zeros((3, n, 1)),
            "product": np.zeros(self._shape),
            # The rounds since the last step, and the rows.
            "since": np.array([0, 0]),
        }

    @staticmethod
    def check_settings(settings: Learning) -> None:
        PooledLearner.check_settings(settings)
        if settings.step is not None:
            raise SettingsError(f"{settings.method} has no step: leave it out")

    @property
    def identity(self) -> dict[str, Any]:
        return super().identity | {"spare": self._shape[1] - self._p}

    def _take(self, rows: Array) -> None:
        super()._take(rows)
        self._kept = self._kept | {"since": self._kept["since"] + [0, len(rows)]}

    def _advance(self, neighbours: Sequence[Neighbour]) -> Arrays:
        sent = self._sent
        leader = max((sent, *(n.state for n in neighbours)), key=lambda m: m["progress"][0])
        steps = leader["progress"].item(0)
        if behind := steps - sent["progress"].item(0):
            # One that has missed steps knows nothing that the others do not.
            self._step(sent if behind == 1 else leader)
        elif not steps and self._kept["since"][1]:
            # There is nothing to wait for before the first step.
            steps = 1
            self._step(sent)
        averages = {
            name: averaged(name, sent[name], self._kept[name], neighbours)
            for name in ("moments", "product")
        }
        change, residual = self._measure(averages)
        age, new_rows = self._kept["since"].tolist()
        self._kept = self._kept | {"since": np.array([age + 1, new_rows])}
        is_still = change <= _STILL * self._options.tolerance
        if mixing := self._options.mixing:
            calm = _CALM_HOPS * (is_still or age + 1 >= mixing)
        else:
            around = [n.state["progress"].tolist() for n in neighbours]
            hops = min((hops * (count == steps) for count, hops in around), default=_CALM_HOPS)
            # The slower a graph mixes, the longer it has taken, and the more is left to come.
            is_calm = is_still or change * (age + 1) <= _SLACK * residual
            calm = min(hops + 1, _CALM_HOPS) * is_calm
        if calm == _CALM_HOPS and (new_rows or residual > self._options.tolerance):
            self._step(averages)
            return averages | {"progress": np.array([steps + 1, 0])}
        if is_still and [steps, calm] == sent["progress"].tolist():
            return {}
        return (sent if is_still else averages) | {"progress": np.array([steps, calm])}

    def _measure(self, averages: Arrays) -> tuple[float, float]:
        """How much this round's mixing changed, and how much a step would."""
        product, moments, p = averages["product"][0], averages["moments"], self._p
        ritz, frame = self._ritz(product), self._frame(moments[0])
        change = max(
            ritz.size((averages["product"] - self._sent["product"]) @ ritz.axes, p, _ROUNDING),
            frame.effect(moments - self._sent["moments"]),
        )
        axes, values = ritz.axes[:, :p], ritz.variances[:p] + self._kept["shift"]
        errors = product @ axes - self._kept["basis"] @ axes * values
        residual = max(
            ritz.size(errors, p, _RESIDUAL_ROUNDING), frame.distance(Frame(*self._kept["frame"]))
        )
        return change, residual

    def _ritz(self, product: Array) -> _Ritz:
        values, axes = np.linalg.eigh(symmetric(self._kept["basis"].T @ product))
        return _Ritz(values[::-1] - self._kept["shift"], axes[:, ::-1])

    def _step(self, averages: Arrays) -> None:
        """The polar factor, unlike that of QR, turns no column towards another."""
        product, frame = averages["product"][0], self._frame(averages["moments"][0])
        basis = polar(product) if product.any() else self._kept["basis"]
        sizes = np.linalg.svd(product, compute_uv=False)
        shift = max(_SHIFT * sizes[self._p - 1], _RESIDUAL_ROUNDING * sizes[0])
        self._kept = self._kept | {
            "basis": basis,
            "shift": np.array(shift),
            "frame": np.array(frame),
            "moments": self._moments(frame),
            "product": self._matrix(frame) @ basis + shift * basis,
            "since": np.array([0, 0]),
        }

    def _shapes(self, message: Arrays) -> Shapes:
        return {**super()._shapes(message), "product": (2, *self._shape), "progress": (2,)}

    def _kept_shapes(self, kept: Arrays) -> Shapes:
        moments = 3, *self._columns_or_pairs(kept.get("frame"))
        shapes = {"basis": self._shape, "product": self._shape, "shift": (), "since": (2,)}
        return {**super()._kept_shapes(kept), **shapes, "frame": moments, "moments": moments}

    def point(self) -> Array | None:
        model = self.model()
        return None if model is None else model.components.T

    def model(self) -> Model | None:
        if not self._sent["moments"][0].any():
            return None
        variances, axes = self._ritz(self._sent["product"][0])
        return self._model((self._kept["basis"] @ axes[:, : self._p]).T, variances[: self._p])
