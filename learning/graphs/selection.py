"""Choosing the penalty, the law's parameter and the rank from the data."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.optimize import minimize_scalar

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.settings.graphing import TAIL_SHAPES
from grassroots.learning.graphs.fit import ROUGH, Fit, Problem, Solver
from grassroots.learning.graphs.graph import count_edges
from grassroots.learning.graphs.laws import SHAPED, Law, Student
from grassroots.learning.graphs.likelihood import Expectation, Sample
from grassroots.learning.graphs.smooth import fit_factor

_RATIO = 1.5
# Duplicated columns would draw the penalty down without end.
_STEPS = range(-8, 15)
_FOLDS = 5
_LOSS_MAX = 1e100
_STANDARD_ERRORS = 3.0
_CONCESSIONS_MAX = 3
_SELECTION_ROWS = 4000
# Beyond this many cells in the rows, one held-out block judges as well as five do in small data.
_ONE_FOLD_CELLS = 100_000
_DF_MAX = 300.0
_EBIC_GAMMA = 0.5


def _unit(sample: Sample) -> float:
    """The penalty that counts as 1 does on standardised columns."""
    return math.exp(-2 * float(np.log(sample.prices).mean()))


def first_guess(sample: Sample) -> float:
    """A penalty of the order of the noise in a correlation."""
    return 0.25 * _unit(sample) * math.sqrt(math.log(sample.size + 1) / sample.count)


def thinned(sample: Sample) -> Sample:
    """Rows from all over the sample, and enough of them to choose by."""
    wanted = max(_SELECTION_ROWS, 20 * sample.size)
    if len(sample.rows) <= wanted:
        return sample
    # An even stride could fall in step with a daily cycle.
    return sample.take(np.sort(np.random.default_rng(0).choice(len(sample.rows), wanted, False)))


class Path:
    """Rough fits of one problem at many penalties, each started from the nearest so far."""

    def __init__(self, solver: Solver, problem: Problem) -> None:
        self.solver, self.problem = solver, problem
        self.fits: dict[float, Fit] = {}

    def at(self, penalty: float) -> Fit:
        nearest = min(self.fits, key=lambda known: abs(math.log(known / penalty)), default=None)
        start = None if nearest is None else self.fits[nearest]
        fit = self.solver(replace(self.problem, penalty=penalty), start)
        # A search moves on from one of its two ends, so the fits between them can go.
        ends = (min(self.fits), max(self.fits)) if self.fits else ()
        self.fits = {known: self.fits[known] for known in ends} | {penalty: fit}
        return fit


def _walk(score: Callable[[int], float], patience: int) -> int:
    """The step with the lowest score: go both ways from 0 until `patience` steps bring no gain."""
    best, lowest = 0, score(0)
    for direction in (1, -1):
        for step in itertools.count(direction, direction):
            if abs(step - best) > patience or step not in _STEPS:
                break
            if (value := score(step)) < lowest - 1e-9:
                best, lowest = step, value
    return best


def cross_validate(solver: Solver, problem: Problem) -> float:
    """The highest penalty whose held-out likelihood is not clearly worse than the best.

    The best one for prediction keeps many false edges, since a weak edge costs it little.
    Folds are contiguous, since neighbouring rows of a time series would vouch for each other.
    """
    sample = thinned(problem.sample)
    numbers = np.arange(len(sample.rows))
    if len(numbers) < _FOLDS:
        return first_guess(sample)
    blocks = np.array_split(numbers, _FOLDS)
    if sample.rows.size > _ONE_FOLD_CELLS and sample.size > 200:
        blocks = [blocks[_FOLDS // 2]]
    rough = replace(problem, fineness=ROUGH)
    folds = [
        (
            Path(solver, replace(rough, sample=sample.take(np.delete(numbers, block)))),
            replace(rough, sample=sample.take(block)),
        )
        for block in blocks
    ]

    guess = first_guess(sample)

    @cache
    def losses(step: int) -> Array:
        penalty = guess * _RATIO**step
        try:
            found = np.concatenate([held.expect(path.at(penalty)).losses for path, held in folds])
        except (DataError, np.linalg.LinAlgError):
            # Some of the rows can be singular where all of them are not.
            found = np.full(sum(map(len, blocks)), math.inf)
        return np.where(found < _LOSS_MAX, found, _LOSS_MAX)

    chosen = best = _walk(lambda step: float(losses(step).mean()), patience=1)
    while chosen < best + _CONCESSIONS_MAX:
        excess = losses(chosen + 1) - losses(best)
        if excess.mean() >= _STANDARD_ERRORS * excess.std() / math.sqrt(len(excess)):
            break
        chosen += 1
    # The best penalty falls as the square root of the number of rows.
    return (
        guess * _RATIO**chosen * math.sqrt((1 - 1 / _FOLDS) * sample.count / problem.sample.count)
    )


def by_criterion(solver: Solver, problem: Problem, threshold: float) -> float:
    """The penalty with the lowest extended Bayesian information criterion."""
    sample = problem.sample
    # The criterion multiplies any error in the loss by the number of rows.
    fineness = max(problem.fineness, min(ROUGH, 0.1 / sample.count))
    path = Path(solver, replace(problem, fineness=fineness))
    edge_cost = math.log(sample.count) + 4 * _EBIC_GAMMA * math.log(sample.size)

    guess = 2 * first_guess(sample)

    def criterion(step: int) -> float:
        fit = path.at(guess * _RATIO**step)
        edges = count_edges(fit.precision, threshold, problem.unknown)
        return 2 * sample.count * problem.expect(fit).loss + edge_cost * edges

    return guess * _RATIO ** _walk(criterion, patience=3)


def by_edges(solver: Solver, problem: Problem, threshold: float, wanted: int) -> tuple[float, Fit]:
    """A penalty that leaves `wanted` edges, or as few more as can be found, and its fit."""
    guess = first_guess(problem.sample)
    penalty, low, high = 4 * guess, 0.0, math.inf
    dense = None
    for _ in range(60):
        fit = solver(replace(problem, penalty=penalty), dense)
        edges = count_edges(fit.precision, threshold, problem.unknown)
        if edges == wanted or (dense is None and edges < wanted and penalty < 1e-3 * guess):
            return penalty, fit
        if edges > wanted:
            low, dense = penalty, fit
        else:
            high = penalty
        if high < 1.005 * low:
            break
        penalty = 2 * low if high == math.inf else math.sqrt(low) * math.sqrt(high) or high / 2
    return low, dense or fit


def estimate_tails(tails: str, expectation: Expectation, df_min: float) -> dict[str, float]:
    """The likeliest setting of the law's parameter, each value at its own best scale."""
    if tails in TAIL_SHAPES:
        return {"tail_shape": _likeliest(expectation, SHAPED[tails], *TAIL_SHAPES[tails])}
    sample = expectation.sample
    # Student's law differs from the Gaussian until ν is large beside p.
    df_max = max(_DF_MAX, 3 * sample.size * sample.parts)
    df = _likeliest(expectation, Student, df_min, df_max) if df_min < df_max else math.inf
    return {"df": math.inf if df > 0.9 * df_max else df}


def _likeliest(
    expectation: Expectation, family: Callable[[float], Law], low: float, high: float
) -> float:
    distances, sizes = expectation.distances, expectation.sample.sizes

    def loss(log_parameter: float) -> float:
        law = family(math.exp(log_parameter))
        stretch = law.stretch(distances, sizes)
        constants = law.log_normalisers(sizes) - sizes / 2 * math.log(stretch)
        return float(np.mean(law.losses(stretch * distances, sizes) + constants))

    found = minimize_scalar(loss, bounds=(math.log(low), math.log(high)), options={"xatol": 0.01})
    return max(low, float(f"{math.exp(found.x):.3g}"))


def estimate_rank(problem: Problem) -> int:
    """The rank of the plain factor analysis with the lowest Bayesian information criterion."""
    sample = thinned(problem.sample)
    plain = replace(problem, sample=sample, penalty=0.0, fineness=ROUGH)
    best, lowest = 1, math.inf
    for rank in range(1, min(sample.size, len(sample.rows))):
        if rank > best + 2:
            break
        parameters = sample.size * rank - rank * (rank - 1) / 2
        loss = plain.expect(fit_factor(rank, plain)).loss
        if (value := 2 * sample.count * loss + parameters * math.log(sample.count)) < lowest:
            best, lowest = rank, value
    return best
