"""Track the Riemannian mean of a stream of 2 × 2 covariance matrices across live agents."""

import numpy as np

from grassroots.experiments import run
from grassroots.geometry.spd import SPD
from grassroots.learning.diffusion import Diffusion
from grassroots.learning.registry import register_method

spd = SPD(2)
rng = np.random.default_rng(0)


def gradient(point, rows):
    """Of half the squared distance to the matrices, each of which is a row of four numbers."""
    return -spd.log(point, rows.reshape(-1, 2, 2)).mean(axis=0)


def matrices(mean, bias):
    noise = rng.normal(bias, 0.05, (200, 2, 2))
    return spd.exp(mean, noise + noise.mT).reshape(-1, 4)


# The mean moves halfway through. Each agent's view is biased, and the biases cancel.
before, after = np.array([[2.0, 1.0], [1.0, 2.0]]), np.array([[3.0, -1.0], [-1.0, 1.0]])
streams = [np.vstack([matrices(before, b), matrices(after, b)]) for b in (-0.1, -0.05, 0.05, 0.1)]

register_method("spd-mean", Diffusion(spd, gradient, step=0.05))
outcome = run(streams, method="spd-mean", components=1, lockstep=True)

for name, point in outcome.points.items():
    print(f"{name}: {point.round(2).tolist()}, {spd.distance(after, point):.3f} from the mean")
