"""Generated streams whose true principal components are known at every row.

A row is drawn in the coordinates of the components, turned by the drift so far, and then placed
along axes that are drawn anew at each jump.
"""

from functools import lru_cache

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import SettingsError
from grassroots.core.settings.generating import Generated
from grassroots.learning.elliptical import sample

# Each use of the seed has its own random stream.
_AXES, _ROWS, _OUTLIERS, _DIVERSITY = range(1, 5)


def agent_rows(data: Generated, seed: int, agent: int) -> Array:
    """The (rows, features) of agent number `agent`, whatever the size of its network."""
    rng = np.random.default_rng([seed, _ROWS, agent])
    rows = sample(data.tails, rng, data.rows, _factor(data, seed, agent), data.tail_shape)
    rows = _turn(rows, data.drift * np.arange(data.rows)[:, None])
    period = data.jump_every or data.rows
    for era, first in enumerate(range(0, data.rows, period)):
        rows[first : first + period] @= _axes(data.features, seed, era)
    if data.outliers:
        rng = np.random.default_rng([seed, _OUTLIERS, agent])
        struck = rng.random(data.rows) < data.outliers
        size = data.outlier_size * np.sqrt(np.mean(_spreads(data) ** 2))
        rows[struck] = size * rng.standard_normal((struck.sum(), data.features))
    return rows


def true_subspace(data: Generated, seed: int, components: int, agents: int, row: int = -1) -> Array:
    """The (features, components) leading axes of the agents' pooled law at each one's `row`.

    A negative `row` counts from the end, and one past the end is the last. Outliers are ignored.
    """
    if not 1 <= components <= data.features:
        raise SettingsError(f"cannot take {components} components from {data.features} features")
    row = min(row, data.rows - 1) % data.rows
    leading = np.eye(components, data.features)
    if data.diversity and agents % 2:
        # The agents' differences cancel in pairs, which leaves those of the last.
        odd = _factor(data, seed, agents - 1)
        pooled = np.diag((agents - 1) * _spreads(data) ** 2) + odd @ odd.T
        leading = np.linalg.eigh(pooled).eigenvectors.T[::-1][:components]
    axes = _axes(data.features, seed, row // (data.jump_every or data.rows))
    basis: Array = (_turn(leading, np.array(data.drift * row)) @ axes).T
    return basis


def paper_streams(rng: np.random.Generator, agents: int, rounds: int = 1000) -> tuple[Array, Array]:
    """Section 5.1 of the diffusion paper, where the pooled sample has exactly the true spectrum.

    Returns the rows (rounds, agents, features) and all their axes as columns, strongest first.
    """
    data = Generated()
    drawn = rng.standard_normal((rounds * agents, data.features))
    white, _, axes = np.linalg.svd(drawn, full_matrices=False)
    rows = white * (_spreads(data) * np.sqrt(len(drawn) - 1)) @ axes
    return rows.reshape(rounds, agents, -1), axes.T


def _spreads(data: Generated) -> Array:
    spreads: Array = np.hypot(data.decay ** np.arange(data.features), data.noise)
    return spreads


def _factor(data: Generated, seed: int, agent: int) -> Array:
    """A root of one agent's covariance. It sees more of a random half of the space and less of
    the other half, and its partner sees the reverse."""
    if not data.diversity:
        return np.diag(_spreads(data))
    signs = (-1.0) ** (np.arange(data.features) + agent)
    halves = _rotation(data.features, np.random.default_rng([seed, _DIVERSITY, agent // 2]))
    factor: Array = _spreads(data)[:, None] * halves * np.sqrt(1 + data.diversity * signs)
    return factor


def _turn(rows: Array, angles: Array) -> Array:
    """Turn the strongest component towards the weakest, the second towards the next, and so on."""
    n = rows.shape[1]
    side = np.sign(np.arange(n) - (n - 1) / 2)
    turned: Array = np.where(side, np.cos(angles), 1) * rows + side * np.sin(angles) * rows[:, ::-1]
    return turned


@lru_cache(maxsize=8)
def _axes(features: int, seed: int, era: int) -> Array:
    return _rotation(features, np.random.default_rng([seed, _AXES, era]))


def _rotation(features: int, rng: np.random.Generator) -> Array:
    rotation: Array = np.linalg.qr(rng.standard_normal((features, features))).Q
    return rotation
