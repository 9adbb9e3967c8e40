"""A delay in rounds means what the equations say, for each way to treat a late message."""

import networkx as nx
import numpy as np
import pytest

from grassroots.experiments import simulate
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.diffusion import seeded_start
from support import paper

AGENTS, ROUNDS, STEP = 4, 40, 0.05
STREAMS = list(np.random.default_rng(0).standard_normal((AGENTS, ROUNDS, 4)) * [2, 1.5, 1, 0.5])


def delayed(lag):
    """ATC on a ring, where agents combine with what their neighbours sent `lag` rounds before."""
    ring = nx.cycle_graph(AGENTS)
    bases, sent = [seeded_start(Grassmann(4, 2), 0)] * AGENTS, []
    for t in range(ROUNDS):
        bases = [
            paper.adapt(b, rows[t : t + 1], STEP) for b, rows in zip(bases, STREAMS, strict=True)
        ]
        sent.append(bases)
        if t >= lag:
            heard = [[bases[k], *(sent[t - lag][j] for j in ring[k])] for k in ring]
            bases = [paper.combine("chordal", some[0], some, [1 / 3] * 3) for some in heard]
    return bases


@pytest.mark.parametrize(("late", "lag"), [("wait", 0), ("use", 5), ("reuse", 5), ("drop", ROUNDS)])
def test_five_rounds_of_delay(late, lag):
    method = {"method": "atc", "step": STEP, "combine": "chordal", "center": False}
    network = {"topology": "ring", "delay": "5rounds", "late": late, "rounds": ROUNDS}
    outcome = simulate(STREAMS, components=2, **method, **network)
    for point, expected in zip(outcome.points.values(), delayed(lag), strict=True):
        assert paper.distance(expected, point) < 1e-9
    assert outcome.summary["mean_age"] == lag % ROUNDS
