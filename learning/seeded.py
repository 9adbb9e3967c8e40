"""Arbitrary choices that every agent of a network must make alike."""

import math
import random

import numpy as np

from grassroots.core.arrays import Array


def shared_noise(purpose: str, seed: int, *shape: int) -> Array:
    """Uniform between −1 and 1, in 32 bits.

    NumPy's generators may differ between two agents' releases, and cost each 3 MB to import.
    """
    content = random.Random(f"{purpose} {seed}").randbytes(4 * math.prod(shape))
    return np.frombuffer(content, "<i4").reshape(shape).astype(np.float32) / 2**31


def orient(components: Array, seed: int) -> Array:
    """Point each of (p, n) components along a seeded vector.

    The usual rule, a positive largest entry, ties on standardised columns and so flickers.
    """
    compass = shared_noise("signs", seed, components.shape[1])
    return np.ascontiguousarray(components * np.copysign(1, components @ compass)[:, None])


def align(components: Array, before: Array) -> Array:
    """Turn each of (p, n) components the way that the one in its place pointed `before`."""
    signs, count = np.ones(len(components)), min(len(components), len(before))
    signs[:count] = np.copysign(1, np.vecdot(components[:count], before[:count]))
    return components * signs[:, None]
