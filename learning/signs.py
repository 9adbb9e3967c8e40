"""The signs of principal components."""

import numpy as np

from grassroots.core.arrays import Array


def orient(components: Array, seed: int) -> Array:
    """Point each of (p, n) components along a seeded vector, which every agent shares.

    The usual rule, a positive largest entry, ties on standardised columns and so flickers.
    """
    # The second word keeps it from lining up with data that was drawn from the same seed.
    compass = np.random.default_rng([seed, 0x516]).standard_normal(components.shape[1])
    return np.ascontiguousarray(components * np.copysign(1, components @ compass)[:, None])
