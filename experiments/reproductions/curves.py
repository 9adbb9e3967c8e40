"""The diffusion paper's two experiments, and each method's learning curve on them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.settings.learning import Learning
from grassroots.experiments.generated import paper_streams
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.combiner import Combiner
from grassroots.learning.covariance.learner import CovarianceLearner
from grassroots.learning.diffusion import batched
from grassroots.learning.learner import Learner, Neighbour
from grassroots.learning.points import seeded_start

COVARIANCE_PERIOD = 10
"""`covariance` takes the same rows, but exchanges its larger messages once in this many rounds."""


class Draw(NamedTuple):
    """The data of a few runs."""

    stream: Iterable[Array]
    """Each round's (runs, agents, n) rows."""
    truth: Array
    """(runs or 1, 1, n, p)"""


@dataclass(frozen=True)
class Experiment:
    name: str
    manifold: Grassmann
    step: float
    rounds: int
    draw: Callable[[Sequence[np.random.Generator]], Draw]
    runs: int
    """How many runs to make by default."""
    runs_at_once: int


def synthetic(agents: int) -> Experiment:
    """Section 5.1."""

    def draw(rngs: Sequence[np.random.Generator]) -> Draw:
        streams, axes = zip(*(paper_streams(rng, agents) for rng in rngs), strict=True)
        return Draw(np.stack(streams, axis=1), np.array(axes)[:, None, :, :5])

    return Experiment("synthetic", Grassmann(10, 5), 0.08, 1000, draw, 100, max(500 // agents, 1))


def mnist(images: Array, agents: int) -> Experiment:
    """Section 5.2: pixels from 0 to 1, centred, and shuffled anew for each run."""
    (count, n), p, rounds = images.shape, 10, len(images) // agents
    if rounds < COVARIANCE_PERIOD or n <= p:
        raise DataError(
            f"{agents} agents need at least {COVARIANCE_PERIOD * agents} images of over {p} "
            f"pixels, and there are {count} of {n}"
        )
    mean, span = images.mean(axis=0, dtype=float), float(images.max()) - float(images.min())
    if not span:
        raise DataError("the images are all blank")
    blocks = ((block - mean) / span for block in np.array_split(images, count // 2000 + 1))
    truth = np.linalg.eigh(sum(block.T @ block for block in blocks)).eigenvectors[:, -p:]

    def draw(rngs: Sequence[np.random.Generator]) -> Draw:
        orders = [rng.permutation(count)[: rounds * agents].reshape(rounds, -1) for rng in rngs]
        stream = ((images[chosen] - mean) / span for chosen in np.stack(orders, axis=1))
        return Draw(stream, truth[None, None])

    return Experiment("mnist", Grassmann(n, p), 0.004, rounds, draw, 1, 1)


FAMILIES = {
    "diffusion": ("atc", "cta"),
    "covariance": ("covariance",),
    "consensus": ("drsgd",),
    "noncooperative": ("noncooperative",),
    "centralized": ("centralized",),
}
"""The methods that one pass over the data measures, the slowest first."""


def deviations(
    experiment: Experiment, family: str, weights: Array, rule: Combiner, seed: int, runs: range
) -> Array:
    """(rounds, methods): the family's mean square deviation over agents, summed over `runs`.

    A run's data and start depend on the seed and its number alone, so all methods meet the same.
    A round in which a method was not measured holds NaN.
    """
    manifold, step = experiment.manifold, experiment.step
    rngs = [np.random.default_rng([seed, run]) for run in runs]
    starts = np.array([seeded_start(manifold, int(rng.integers(2**63))) for rng in rngs])
    bases = starts[:, None].repeat(len(weights), axis=1)
    stream, truth = experiment.draw(rngs)
    estimates: Iterable[Sequence[Array]] = {
        "diffusion": batched.diffusion(bases, stream, step, weights, rule),
        "covariance": _covariance(manifold, stream, weights, len(runs)),
        "consensus": zip(batched.consensus(bases, stream, step, weights)),
        "noncooperative": zip(batched.noncooperative(bases, stream, step)),
        "centralized": zip(batched.centralized(bases, stream, step)),
    }[family]
    curves = np.full((experiment.rounds, len(FAMILIES[family])), np.nan)
    for curve, methods in zip(curves, estimates, strict=True):
        for index, estimate in enumerate(methods):
            curve[index] = (manifold.distance(truth, estimate) ** 2).mean(axis=1).sum()
    return curves


def message_bytes(manifold: Grassmann) -> dict[str, int]:
    """The size of the arrays in one message: the paper's bare basis, and `covariance`'s."""
    n, p = manifold.shape
    learner = _covariance_learner(manifold)
    learner.adapt(np.eye(COVARIANCE_PERIOD, n))
    return {"basis": 8 * n * p, "covariance": sum(a.nbytes for a in learner.message().values())}


def _covariance_learner(manifold: Grassmann, slot: int = 0, members: int = 1) -> Learner:
    n, p = manifold.shape
    learner = CovarianceLearner(
        Learning(components=p, center=False), list(map(str, range(n))), alone=True
    )
    learner.slot, learner.members = slot, members
    return learner


def _covariance(
    manifold: Grassmann, stream: Iterable[Array], weights: Array, runs: int
) -> Iterator[Sequence[Array]]:
    agents = range(len(weights))
    networks = [
        [_covariance_learner(manifold, k, len(agents)) for k in agents] for _ in range(runs)
    ]
    links = [{j: weights[k, j] for j in np.flatnonzero(weights[k]) if j != k} for k in agents]
    waiting: list[Array] = []
    for rows in stream:
        waiting.append(rows)
        if len(waiting) < COVARIANCE_PERIOD:
            yield ()
            continue
        for network, batches in zip(networks, np.stack(waiting, axis=2), strict=True):
            for learner, batch in zip(network, batches, strict=True):
                learner.adapt(batch)
            sent = [learner.message() for learner in network]
            for learner, own in zip(network, links, strict=True):
                learner.give(sum(own.values()))
                learner.combine([Neighbour(sent[j], weight) for j, weight in own.items()])
        waiting.clear()
        yield (np.array([[learner.point() for learner in network] for network in networks]),)
