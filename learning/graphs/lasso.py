"""The graphical lasso, by a projected Newton method on its dual.

    primal: minimise  −log det Θ + tr(S Θ) + Σ A_ql |Θ_ql|
    dual:   maximise  log det(S + U) + p,  over |U_ql| ≤ A_ql

Θ is the inverse of `S + U`, and is exactly zero wherever `U` is inside its box. Every iterate is
positive definite, and the gap between the two objectives proves how close to the optimum it is.
Newton's equations are solved by conjugate gradients, so the work is a few matrix products.

For a Hermitian `S` each side of the box is a disc. An entry on its rim can still turn, so Newton's
equations keep that one direction, with the rim's curvature added.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from grassroots.core.arrays import Array, along, clip_size, dot, squared
from grassroots.core.errors import DataError
from grassroots.geometry.spd import symmetric
from grassroots.learning.graphs.definite import cholesky, invert

SINGULAR = (
    "the covariance is singular (some columns are combinations of others, there are too few "
    "rows, or a few rows dwarf the rest), and the penalty is too small to make up for it: "
    "raise the penalty"
)

_ITERATIONS_MAX = 200
_CONJUGATE_STEPS_MAX = 100
_FORCING = 0.2
_REFINEMENTS = 3
_ROUNDING = 1e-16
_LENGTHS = 0.5 ** np.arange(1, 40)
# Single precision doubles the speed of products, and is enough for a well-scaled direction.
_SINGLE_PRECISION_MAX = 300.0
# A smaller disc is a point, to rounding.
_RADIUS_MIN = 1e-15
_SPARSE_VARIABLES_MIN = 200
_SPARSE_SHARE_MAX = 0.15


class Lasso(NamedTuple):
    precision: Array
    signs: Array
    """`U / A`: the sign of each edge, and between −1 and 1 elsewhere. It warms a later start."""
    iterations: int
    converged: bool


class _Iterate(NamedTuple):
    slack: Array
    root: Array
    log_det: float


def graphical_lasso(
    scatter: Array, bounds: Array, tolerance: float, signs: Array | None = None
) -> Lasso:
    """Solve for `S = scatter` and `A = bounds`, to a duality gap of `tolerance`."""
    deviations = np.sqrt(scatter.diagonal().real)
    units = np.outer(deviations, deviations)
    # No entry of a correlation matrix can move by 2, so larger bounds are all alike.
    scatter, bounds = scatter / units, np.minimum(bounds / units, 2.0)
    np.fill_diagonal(bounds, 0)
    # A variable with no correlation beyond its bounds has no edge, and needs no work.
    linked = np.flatnonzero((np.abs(scatter) > bounds).sum(axis=1) > 1)
    if len(linked) == len(scatter):
        solved = _Dual(scatter, bounds).solve(tolerance, signs)
        return solved._replace(precision=solved.precision / units)
    precision, all_signs = np.eye(len(scatter), dtype=scatter.dtype), _ratio(-scatter, bounds)
    if not len(linked):
        return Lasso(precision / units, all_signs, 0, True)
    block = np.ix_(linked, linked)
    dual = _Dual(scatter[block], bounds[block])
    solved = dual.solve(tolerance, None if signs is None else signs[block])
    precision[block], all_signs[block] = solved.precision, solved.signs
    return solved._replace(precision=precision / units, signs=all_signs)


def _ratio(slack: Array, bounds: Array) -> Array:
    ratio: Array = clip_size(slack, bounds) / np.maximum(bounds, 1e-300)
    return ratio


class _Dual:
    def __init__(self, scatter: Array, bounds: Array) -> None:
        self.scatter, self.bounds = scatter, bounds

    def solve(self, tolerance: float, signs: Array | None) -> Lasso:
        here, fixed, iteration = self._start(signs), self.bounds == 0, 0
        while True:
            precision = invert(here.root)
            # Entries that a short gradient step would carry out of the box are the edges.
            diagonal = precision.diagonal().real
            reach = here.slack + precision * (0.1 / diagonal[:, None] / diagonal)
            held = (np.abs(reach) >= self.bounds) & ((here.slack.conj() * precision).real > 0)
            held = held & held.T | fixed
            sparse = precision * held
            gap = self._gap(sparse, here)
            converged = gap < tolerance
            # A warm start always takes a step: accepted as it is, it can set reweighting cycling.
            if (converged and (iteration or signs is None)) or iteration == _ITERATIONS_MAX:
                break
            there = self._advance(here, precision, held, gap < np.inf)
            if there is None:
                # Rounding hides any further gain.
                converged = gap < max(tolerance, 1e-6 * len(sparse))
                break
            here, iteration = there, iteration + 1
        answer = sparse if gap < np.inf else precision
        return Lasso(answer, _ratio(here.slack, self.bounds), iteration, converged)

    def _visit(self, slack: Array) -> _Iterate:
        slack = clip_size(slack, self.bounds)
        return _Iterate(slack, *cholesky(self.scatter + slack))

    def _start(self, signs: Array | None) -> _Iterate:
        """The best guess, blended with plain shrinkage until it is positive definite."""
        guess = self._visit(-self.scatter if signs is None else signs * self.bounds)
        if guess.log_det > -np.inf and guess.root.diagonal().real.min() > 1e-3:
            return guess
        off_diagonal = self.scatter - np.eye(len(self.scatter))
        beyond = np.abs(off_diagonal) > self.bounds + 1e-15
        shrunk = -off_diagonal * np.min(
            self.bounds[beyond] / np.abs(off_diagonal[beyond]), initial=1
        )
        blends = [self._visit(shrunk + t * (guess.slack - shrunk)) for t in (0.9, 0.5, 0.0)]
        best = max([guess, *blends], key=lambda iterate: iterate.log_det)
        if best.log_det == -np.inf or best.root.diagonal().real.min() < 1e-6:
            raise DataError(SINGULAR)
        return best

    def _gap(self, precision: Array, here: _Iterate) -> float:
        primal = dot(self.scatter, precision) + dot(self.bounds, np.abs(precision))
        return float(primal - cholesky(precision)[1] - here.log_det - len(precision))

    def _advance(
        self, here: _Iterate, precision: Array, held: Array, definite: bool
    ) -> _Iterate | None:
        """Take Newton's step. If the box spoils it, pin what left the box and solve again."""
        newton = (
            _TurningNewton(precision, held, definite, here.slack, self.bounds)
            if np.iscomplexobj(precision)
            else _Newton(precision, held, definite)
        )
        plain = np.where(held, along(self.bounds, here.slack) - here.slack, 0) + newton.solve()
        step, gain = plain, 0.1 * dot(precision, plain)
        if abs(gain) < _ROUNDING * len(step):
            return None
        best = here
        for refinement in range(_REFINEMENTS + 1):
            there = self._visit(here.slack + step)
            if there.log_det > here.log_det + max(gain, 0):
                return there
            best = max(best, there, key=lambda iterate: iterate.log_det)
            if refinement < _REFINEMENTS:
                held = held | (np.abs(here.slack + step) >= self.bounds)
                step = newton.resolve(there.slack - here.slack, held)
        for length in _LENGTHS:
            trials = [self._visit(here.slack + length * way) for way in (plain, step)]
            there = max(trials, key=lambda iterate: iterate.log_det)
            if there.log_det > here.log_det:
                return max(best, there, key=lambda iterate: iterate.log_det)
        return None if best is here else best


class _Newton:
    """`Θ D Θ = Θ` on the entries that are not held, preconditioned by the Hessian's diagonal."""

    def __init__(self, precision: Array, held: Array, definite: bool) -> None:
        if precision.diagonal().real.max() < _SINGLE_PRECISION_MAX:
            precision = precision.astype(np.complex64 if np.iscomplexobj(precision) else np.float32)
        self.precision = precision
        # Θ's sparse part becomes Θ at the optimum and has far cheaper products. If it is
        # `definite`, a step that uses it for the curvature still goes uphill.
        sparse = definite and len(held) >= _SPARSE_VARIABLES_MIN and held.mean() < _SPARSE_SHARE_MAX
        self.side = csr_array(precision * held) if sparse else precision
        diagonal = precision.diagonal().real
        self.diagonal = diagonal[:, None] * diagonal + squared(precision)
        self._hold(held, None)
        self.decrement = dot(precision, self._precondition(precision))

    def solve(self) -> Array:
        return self._iterate(self.precision.copy())

    def resolve(self, step: Array, held: Array) -> Array:
        """Keep `step` where it is held, and improve it elsewhere."""
        self._hold(held, step)
        residual = self.precision - self._product(step.astype(self.precision.dtype))
        improved: Array = step + self._iterate(residual)
        return improved

    def _hold(self, held: Array, step: Array | None) -> None:
        # Zeros here keep every search direction off the held entries.
        self.scaling = ~held / self.diagonal

    def _precondition(self, residual: Array) -> Array:
        scaled: Array = residual * self.scaling
        return scaled

    def _product(self, way: Array) -> Array:
        image: Array = np.ascontiguousarray(self.side @ way @ self.side)
        return image

    def _hessian(self, way: Array) -> Array:
        return self._product(way)

    def _iterate(self, residual: Array) -> Array:
        step, way = np.zeros_like(residual), self._precondition(residual)
        size = dot(residual, way)
        for _ in range(_CONJUGATE_STEPS_MAX):
            if size <= _FORCING**2 * self.decrement:
                break
            image = self._hessian(way)
            if not (curvature := dot(way, image)) > 0:
                break
            step += size / curvature * way
            image *= size / curvature
            residual -= image
            scaled = self._precondition(residual)
            previous, size = size, dot(residual, scaled)
            way *= size / previous
            way += scaled
        return symmetric(step)


class _TurningNewton(_Newton):
    """The same for complex entries, where a held one may still move along its rim."""

    def __init__(
        self, precision: Array, held: Array, definite: bool, slack: Array, bounds: Array
    ) -> None:
        self.slack, self.turns = slack, bounds > _RADIUS_MIN
        # The Lagrange multiplier of each rim.
        self.rims = np.abs(precision) / np.maximum(bounds, _RADIUS_MIN)
        super().__init__(precision, held, definite)

    def _hold(self, held: Array, step: Array | None) -> None:
        super()._hold(held, step)
        phases = np.sign(self.slack if step is None else self.slack + step)
        self.tangents = (1j * phases * (held & self.turns)).astype(self.precision.dtype)
        self.bends = (self.rims * held).astype(self.diagonal.dtype)

    def _precondition(self, residual: Array) -> Array:
        turn = (self.tangents.conj() * residual).real / (self.diagonal + self.bends)
        scaled: Array = super()._precondition(residual) + turn * self.tangents
        return scaled

    def _hessian(self, way: Array) -> Array:
        image: Array = self._product(way) + self.bends * way
        return image
