"""What every solver is asked, and what it answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.graphs.laws import Gaussian, Law
from grassroots.learning.graphs.likelihood import Dense, Expectation, Sample

# Tolerances on the objective, for each variable.
FINE = 1e-8
ROUGH = 2e-5

_REWEIGHTINGS_MAX = 500
_ROUGH_REWEIGHTINGS_MAX = 20


@dataclass(frozen=True, eq=False)
class Problem:
    sample: Sample
    penalty: float
    law: Law
    fineness: float = FINE
    calibrated: bool = False
    """Whether rows are weighed at the multiple of Θ that fits them best.

    Student's likelihood holds the overall scale only with a strength of ν, so when p is large the
    plain objective escapes its penalty by inflating Σ: its graphs jump from dense to empty.
    Calibrated weights make λ act as it does on a Gaussian.
    """
    unknown: Array | None = None
    """(p, p): the pairs that no row holds together, if there are any."""

    @property
    def tolerance(self) -> float:
        return self.fineness * self.sample.size

    @property
    def calibrates(self) -> bool:
        """Without a penalty the likelihood finds the best multiple itself, if there is one."""
        return self.law.scale_free or (self.calibrated and self.penalty > 0)

    @property
    def rough(self) -> bool:
        """Whether the fit only serves to choose a setting, and so may be cut short."""
        return self.fineness >= ROUGH

    def price(self, precision: Array) -> float:
        """`λ Σ_{q≠l} |Θ_ql|`."""
        sizes = np.abs(precision)
        np.fill_diagonal(sizes, 0)
        return self.penalty * float(self.sample.prices @ sizes @ self.sample.prices)

    def bounds(self) -> Array:
        """(p, p): what each `|Θ_ql|` adds to twice the objective."""
        return np.outer(2 * self.penalty * self.sample.prices, self.sample.prices)

    def expect(self, fit: "Fit") -> Expectation:
        return Expectation(self.sample, fit.mean, Dense(fit.precision), self.law)


@dataclass(frozen=True, eq=False)
class Fit:
    mean: Array
    precision: Array
    state: Array
    """The solver's own variables, from which it can start a nearby problem."""
    iterations: int
    converged: bool


Solver: TypeAlias = Callable[[Problem, Fit | None], Fit]
GaussianStep: TypeAlias = Callable[[Array, Array, float, Fit | None], Fit]
"""Solves for a mean and a scatter, to a tolerance, from a start."""


def reweight(problem: Problem, step: GaussianStep, start: Fit | None) -> Fit:
    """Handle heavy tails and gaps by a sequence of Gaussian problems, each solved more finely."""
    sample, final = problem.sample, problem.tolerance
    if problem.law == Gaussian() and not sample.gaps:
        return step(*sample.moments, final, start)
    tolerance = max(final, 1e-4 * sample.size)
    fit = start or Fit(np.zeros(sample.size), np.eye(sample.size), np.empty(0), 0, False)
    previous, iterations, last = math.inf, 0, None
    for _ in range(_ROUGH_REWEIGHTINGS_MAX if problem.rough else _REWEIGHTINGS_MAX):
        expectation, price = problem.expect(fit), problem.price(fit.precision)
        change = abs(previous - (objective := expectation.loss + price))
        if iterations and change < final and tolerance == final:
            return replace(fit, iterations=iterations)
        previous, tolerance = objective, max(final, min(tolerance, change / 20))
        if problem.calibrates:
            expectation.calibrate()
        else:
            expectation.stretch(price)
        mean, scatter = expectation.moments()
        if last is not None and problem.law.pace < 1:
            scatter = last + problem.law.pace * (scatter - last)
        start = fit = step(mean, last := scatter, tolerance, start)
        iterations += max(1, fit.iterations)
    return replace(fit, iterations=iterations, converged=False)
