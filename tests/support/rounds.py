"""Learners in lockstep, with no network in between."""

import numpy as np

from grassroots.core.settings.learning import Learning
from grassroots.learning.learner import Neighbour
from grassroots.learning.registry import make_learner

# Metropolis weights of a triangle with a tail.
KITE = np.array([[5, 4, 3, 0], [4, 5, 3, 0], [3, 3, 3, 3], [0, 0, 3, 9]]) / 12


def learners(count, n, **settings):
    made = [
        make_learner(Learning.parse(settings), [f"x{i}" for i in range(n)]) for _ in range(count)
    ]
    for slot, learner in enumerate(made):
        learner.slot, learner.members = slot, count
    return made


def play_round(network, batches, weights):
    for learner, rows in zip(network, batches, strict=True):
        learner.adapt(rows)
    sent = [learner.message() for learner in network]
    for k, learner in enumerate(network):
        learner.check(sent[k])
        links = [j for j in np.flatnonzero(weights[k]) if j != k]
        learner.combine([Neighbour(sent[j], weights[k][j]) for j in links])
    return sent


def play(network, streams, weights, rounds=None):
    batch = network[0].batch_rows()
    for t in range(rounds or -(-max(map(len, streams)) // batch)):
        play_round(network, [stream[t * batch : (t + 1) * batch] for stream in streams], weights)


def settle(network, weights):
    """Combine without rows until all agree."""
    nothing = [np.empty((0, len(network[0].feature_names)))] * len(network)
    for _ in range(500):
        sent = play_round(network, nothing, weights)
        if all(network[0].agrees(sent[0], other) for other in sent):
            return
    raise AssertionError("the learners never agreed")
