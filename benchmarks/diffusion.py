"""Batched ATC beside the same algorithm as a plain loop over pymanopt, per agent and round."""

from collections import deque
from collections.abc import Iterator
from functools import partial

import numpy as np
import pymanopt
from harness import Result, race

from grassroots.core.arrays import Array
from grassroots.core.settings.generating import Generated
from grassroots.experiments.generated import agent_rows
from grassroots.experiments.reproductions.diffusion import default_graph, weight_matrix
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.combiner import Combiner
from grassroots.learning.diffusion import batched, seeded_start
from grassroots.learning.diffusion.combining import chordal, frechet

# The data, components, step, runs at once, and the targets of frechet and chordal. The larger
# data has MNIST's size, leading variance and total variance.
_CASES = [
    (Generated(), 5, 0.08, 25, (50, 300)),
    (Generated(features=784, decay=0.92, noise=0.07), 10, 0.02, 1, (15, 50)),
]
_WARM_ROUNDS, _ROUNDS, _PEER_ROUNDS = 50, 50, 2


def _plain(bases: Array, stream: Array, step: float, weights: Array) -> Array:
    manifold = pymanopt.manifolds.Grassmann(*bases.shape[1:])
    for rows in stream:
        adapted = [
            manifold.retraction(
                basis, step * manifold.projection(basis, 2 * np.outer(x, x @ basis))
            )
            for basis, x in zip(bases, rows, strict=True)
        ]
        means = []
        for mean, shares in zip(adapted, weights, strict=True):
            for _ in range(10):
                pull = sum(shares[j] * manifold.log(mean, adapted[j]) for j in shares.nonzero()[0])
                mean = manifold.exp(mean, pull)
            means.append(mean)
        bases = np.array(means)
    return bases


def _ours(bases: Array, stream: Array, step: float, weights: Array, rule: Combiner) -> Array:
    return deque(batched.diffusion(bases, stream, step, weights, rule), maxlen=1)[0][0]


def measure() -> Iterator[Result]:
    weights = weight_matrix(default_graph(0))
    agents = len(weights)
    for data, p, step, runs, targets in _CASES:
        data = data.model_copy(update={"rows": _WARM_ROUNDS + _ROUNDS})
        manifold = Grassmann(data.features, p)
        rows = np.stack([agent_rows(data, 0, k) for k in range(runs * agents)], axis=1)
        warm, stream = np.split(rows.reshape(data.rows, runs, agents, -1), [_WARM_ROUNDS])
        start = np.tile(seeded_start(manifold, 0), (runs, agents, 1, 1))
        # Agents that have just started agree exactly, which would flatter the Fréchet mean.
        bases = _ours(start, warm, step, weights, chordal)
        plain = partial(_plain, bases[0], stream[:_PEER_ROUNDS, 0], step, weights)
        same = _ours(bases, stream[:_PEER_ROUNDS], step, weights, frechet)[0]
        if manifold.distance(same, plain()).max() > 1e-8:
            raise AssertionError("the two implementations disagree")
        rules = (frechet, chordal)
        peer_s, *ours_s = race(
            plain, *(partial(_ours, bases, stream, step, weights, r) for r in rules)
        )
        for rule, seconds, target in zip(rules, ours_s, targets, strict=True):
            yield Result(
                f"Batched ATC, {rule.__name__}, {data.features} × {p}, one agent's round",
                "plain pymanopt",
                ours=seconds / (_ROUNDS * runs * agents),
                peer=peer_s / (_PEER_ROUNDS * agents),
                target=target,
            )
