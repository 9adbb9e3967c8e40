"""Riemannian L-BFGS with a Wolfe line search.

Past steps and changes of slope are kept in the coordinates of the surrounding space, and are
carried to the current point by projection. A slope pairs with a step by the plain dot product, so
the metric enters once an iteration: as the first guess at the inverse Hessian.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from grassroots.core.arrays import Array, dot

Cost: TypeAlias = Callable[[Array], tuple[float, Array]]
"""A point's value and Euclidean gradient. An infinite value rules the point out."""

# Secants that L-BFGS keeps. Beyond about ten, more cost time and save few steps.
_MEMORY = 12
# Of a line search. Halving this often shortens a step by 10¹².
_TRIALS_MAX = 40
# A relative gain that is smaller cannot be told from rounding.
_ROUNDING = 1e-14
# The usual constants of Wolfe's conditions for a quasi-Newton method.
_SUFFICIENT_DECREASE = 1e-4
_SUFFICIENT_CURVATURE = 0.9
# Progress is judged over this many steps, since one alone may be short by chance.
_PATIENCE = 10


class Geometry(Protocol):
    """What descent needs. Every `Manifold` has it, and so may a space without a known `log`."""

    def projection(self, point: Array, vector: Array) -> Array: ...
    def gradient(self, point: Array, euclidean_gradient: Array) -> Array: ...
    def retraction(self, point: Array, tangent_vector: Array) -> Array: ...


class Minimum(NamedTuple):
    point: Array
    value: float
    iterations: int
    converged: bool


class _Visit(NamedTuple):
    point: Array
    value: float
    slope: Array


class _Secant(NamedTuple):
    step: Array
    change: Array
    curvature: float


def minimise(
    geometry: Geometry, cost: Cost, start: Array, tolerance: float, iterations_max: int
) -> Minimum:
    """Descend until ten iterations together gain less than `tolerance`, or no step can gain."""

    def visit(point: Array) -> _Visit:
        value, gradient = cost(point)
        return _Visit(point, value, geometry.projection(point, gradient))

    here = visit(start)
    secants: deque[_Secant] = deque(maxlen=_MEMORY)
    values = deque([here.value], maxlen=_PATIENCE + 1)
    for iteration in range(iterations_max):
        found = _search(geometry, visit, here, _direction(geometry, here, secants))
        if found is None:
            if not secants:
                sound = math.isfinite(here.value + dot(here.slope, here.slope))
                return Minimum(here.point, here.value, iteration, sound)
            secants.clear()
            continue
        there, step = found
        change = there.slope - geometry.projection(there.point, here.slope)
        if (curvature := dot(step, change)) > 0:
            secants.append(_Secant(step, change, curvature))
        here = there
        values.append(here.value)
        if len(values) > _PATIENCE and values[0] - here.value < tolerance:
            return Minimum(here.point, here.value, iteration + 1, True)
    return Minimum(here.point, here.value, iterations_max, False)


def _direction(geometry: Geometry, here: _Visit, secants: Sequence[_Secant]) -> Array:
    """The two-loop recursion. Without a history, steepest descent of at most unit length."""
    if not secants:
        gradient = geometry.gradient(here.point, here.slope)
        return -gradient / math.sqrt(max(1.0, dot(gradient, here.slope)))
    slope, shares = -here.slope, []
    for step, change, curvature in reversed(secants):
        shares.append(dot(step, slope) / curvature)
        slope -= shares[-1] * change
    last = secants[-1]
    length = last.curvature / np.vdot(last.change, geometry.gradient(here.point, last.change)).real
    direction = length * geometry.gradient(here.point, slope)
    for (step, change, curvature), share in zip(secants, reversed(shares), strict=True):
        direction += (share - dot(change, direction) / curvature) * step
    return geometry.projection(here.point, direction)


def _search(
    geometry: Geometry, visit: Callable[[Array], _Visit], here: _Visit, direction: Array
) -> tuple[_Visit, Array] | None:
    """Bracket a step that meets the weak Wolfe conditions, which suit costs with sharp bends."""
    rate = dot(here.slope, direction)
    if not rate < 0:
        return None
    found, low, high, length = None, 0.0, math.inf, 1.0
    for _ in range(_TRIALS_MAX):
        if -rate * (length - low) < _ROUNDING * abs(here.value):
            break
        step = length * direction
        there = visit(geometry.retraction(here.point, step))
        if there.value < here.value + _SUFFICIENT_DECREASE * length * rate:
            found, low = (there, step), length
            if dot(there.slope, direction) >= _SUFFICIENT_CURVATURE * rate:
                break
        else:
            high = length
        # Along a curved retraction the slope is only approximate, and may never pass.
        if low > 0.9 * high:
            break
        length = 3 * low if high == math.inf else low + (high - low) / 3
    return found
