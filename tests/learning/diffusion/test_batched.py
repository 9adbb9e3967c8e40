from collections import deque

import numpy as np
import pytest

from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.diffusion import batched, combining, seeded_start
from support import paper
from support.rounds import KITE, learners, play

STEP = 0.03
START = seeded_start(Grassmann(6, 2), 0)
BASES = np.tile(START, (3, 4, 1, 1))
# rounds, runs, agents, features
ROWS = np.random.default_rng(0).standard_normal((25, 3, 4, 6)) * 0.7 ** np.arange(6)


def last(rounds):
    return deque(rounds, maxlen=1)[0]


def assert_each_run(bases, oracle):
    for run, found in enumerate(bases):
        expected = oracle(ROWS[:, run].swapaxes(0, 1))
        assert max(paper.distance(*pair) for pair in zip(found, expected, strict=True)) < 1e-9


@pytest.mark.parametrize("rule", ["frechet", "chordal", "step"])
def test_one_pass_gives_both_orders(rule):
    atc, cta = last(batched.diffusion(BASES, ROWS, STEP, KITE, getattr(combining, rule)))
    assert_each_run(
        atc, lambda streams: paper.diffuse("atc", streams, KITE, STEP, START, rule=rule)
    )
    assert_each_run(
        cta, lambda streams: paper.diffuse("cta", streams, KITE, STEP, START, rule=rule)
    )


def test_noncooperative_agents_have_no_links():
    bases = last(batched.noncooperative(BASES, ROWS, STEP))
    assert_each_run(bases, lambda streams: paper.diffuse("atc", streams, np.eye(4), STEP, START))


def test_the_centralized_solution_takes_the_mean_gradient():
    def oracle(streams):
        rows = streams.swapaxes(0, 1).reshape(-1, 6)
        return paper.diffuse("atc", [rows], np.eye(1), STEP, START, batch=4)

    assert_each_run(last(batched.centralized(BASES, ROWS, STEP)), oracle)


def plain_drsgd(streams):
    frames = [START] * 4
    for rows in streams.swapaxes(0, 1):
        moved = []
        for frame, row, weights in zip(frames, rows, KITE, strict=True):
            goal = sum(w * other for w, other in zip(weights, frames, strict=True))
            goal += STEP * 2 * np.outer(row, row) @ frame
            moved.append(paper.polar(frame + goal - frame @ (frame.T @ goal + goal.T @ frame) / 2))
        frames = moved
    return frames


def test_drsgd_is_the_same_batched_and_live():
    assert_each_run(last(batched.consensus(BASES, ROWS, STEP, KITE)), plain_drsgd)
    networks = [
        learners(4, 6, components=2, method="drsgd", step=STEP, center=False) for _ in BASES
    ]
    for run, network in enumerate(networks):
        play(network, ROWS[:, run].swapaxes(0, 1), KITE)
    assert_each_run([[learner.point() for learner in network] for network in networks], plain_drsgd)
