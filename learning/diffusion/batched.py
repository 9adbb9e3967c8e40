"""Whole networks in lockstep, many runs at once, through the arithmetic that live agents use.

Bases are (runs, agents, n, p), and each round's rows are (runs, agents, n).
"""

from collections.abc import Iterable, Iterator

import numpy as np

from grassroots.core.arrays import Array
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.combiner import Combiner
from grassroots.learning.diffusion.ascent import ascend, direction
from grassroots.learning.diffusion.consensus import consensus_step


def diffusion(
    bases: Array, stream: Iterable[Array], step: float, weights: Array, rule: Combiner
) -> Iterator[tuple[Array, Array]]:
    """Each round's ATC and CTA estimates. `weights[k, l]` is what agent k gives to agent l."""
    manifold = Grassmann(*bases.shape[-2:])
    groups = _group_by_degree(weights, runs=len(bases))
    for rows in stream:
        adapted = ascend(bases, rows[..., None, :], step)
        bases = np.empty(adapted.mT.shape).mT
        for members, shares, ages in groups:
            points = adapted.mT.take(members, axis=1).mT
            bases[:, members[:, 0]] = rule(manifold, points, shares, ages)
        yield bases, adapted


def noncooperative(bases: Array, stream: Iterable[Array], step: float) -> Iterator[Array]:
    """Equation 7: every agent on its own."""
    for rows in stream:
        bases = ascend(bases, rows[..., None, :], step)
        yield bases


def centralized(bases: Array, stream: Iterable[Array], step: float) -> Iterator[Array]:
    """Equation 6: one (runs, 1, n, p) estimate that sees every agent's row."""
    bases = bases[:, :1]
    for rows in stream:
        bases = ascend(bases, rows[:, None], step)
        yield bases


def consensus(
    bases: Array, stream: Iterable[Array], step: float, weights: Array
) -> Iterator[Array]:
    """DRSGD."""
    for rows in stream:
        average = (weights @ bases.reshape(*bases.shape[:2], -1)).reshape(bases.shape)
        bases = consensus_step(bases, average, step * direction(bases, rows[..., None, :]))
        yield bases


def _group_by_degree(weights: Array, runs: int) -> list[tuple[Array, Array, Array]]:
    """Neighbourhoods of one size stack without padding. Each lists its own agent first."""
    by_size: dict[int, list[list[int]]] = {}
    for agent, row in enumerate(weights):
        members = [agent, *(other for other in np.flatnonzero(row).tolist() if other != agent)]
        by_size.setdefault(len(members), []).append(members)
    groups = []
    for group in map(np.array, by_size.values()):
        shares = np.tile(weights[group[:, :1], group], (runs, 1, 1))
        groups.append((group, shares, np.zeros(shares.shape, int)))
    return groups
