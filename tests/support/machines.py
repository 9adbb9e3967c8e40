"""Generated machines: correlated sensors with the habits of real ones, and faults to add."""

import numpy as np
from scipy.signal import lfilter

from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.monitoring.monitor import Monitor
from grassroots.monitoring.report import join_tables

STATIONARY = ("gaussian", "heavy", "skewed", "uniform", "slow", "quantised", "gaps", "cyclic")
CHANGING = ("wandering", "warming", "creeping", "flicker", "settling", "coarse", "glitchy")


def _slow(rng, shape, correlation):
    noise = rng.standard_normal((shape[0] + 2000, *shape[1:]))
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)[2000:]


def machine(kind, m, n=8, seed=0, design=None):
    """(m, n) healthy rows. Before drift, each sensor's standard deviation is about 1.

    Machines of one `design` have the same correlations. `flicker` adds noise on several time
    scales, and `settling` a level that hops within ±1. `coarse` reads such a level
    with little noise, in steps of 4. Other drift is in sensors 0 and 1 only.
    """
    loadings = np.random.default_rng([seed if design is None else design, 1]).normal(size=(3, n))
    loadings *= 0.8 / np.linalg.norm(loadings, axis=0)
    rng = np.random.default_rng(seed)
    time = np.arange(m)[:, None]
    sources = rng.standard_normal((m, 3 + n))
    if kind == "heavy":
        sources /= np.sqrt(rng.chisquare(3, (m, 1)))
    elif kind == "skewed":
        sources = (np.exp(sources) - 1.65) / 2.16
    elif kind == "uniform":
        sources = rng.uniform(-1.73, 1.73, sources.shape)
    elif kind == "slow":
        sources = _slow(rng, sources.shape, 0.9)
    elif kind == "cyclic":
        sources[:, :1] = 1.4 * np.sin(2 * np.pi * time / rng.uniform(30, 300))
    rows = sources[:, :3] @ loadings + 0.6 * sources[:, 3:]
    if kind == "quantised":
        steps = np.linspace(0.5, 3, n)
        rows = np.round(rows / steps + rng.random(n)) * steps
    elif kind == "gaps":
        rows[rng.random(rows.shape) < 0.1] = np.nan
    elif kind == "glitchy":
        rows[rng.random(m) < 0.02, 1] = 65535
    elif kind == "wandering":
        rows[:, :2] += rng.normal(size=(m, 2)).cumsum(axis=0) * [0.5, 0.1]
    elif kind == "warming":
        rows[:, :2] += [100, 10] * (1 - np.exp(-time / rng.uniform(300, 3000, 2)))
    elif kind == "flicker":
        rows += sum(0.5 * _slow(rng, rows.shape, 1 - 1 / pace) for pace in (200, 1000, 5000))
    elif kind in ("settling", "coarse"):
        rows[:, :2] *= 0.4 if kind == "coarse" else 1
        moves = np.cumsum(rng.random(rows.shape) < 1e-3, axis=0)
        rows += np.take_along_axis(rng.uniform(-1, 1, rows.shape), moves, axis=0)
        if kind == "coarse":
            rows[:, :2] = np.round(rows[:, :2] / 4 + rng.random(2)) * 4
    elif kind == "creeping":
        rows[:, :2] += np.maximum(time - rng.uniform(500, 3000, 2), 0) * [1e-3, -5e-4]
    return rows + 50


def loaded(load, lag, seed=0):
    """A fan's speed, pressure, power, bearing temperature and vibration, under (m,) loads.

    The temperature follows the load with a `lag` of so many rows.
    """
    rng = np.random.default_rng(seed)
    noise = 0.8 * rng.standard_normal((len(load), 1)) + 0.6 * rng.standard_normal((len(load), 5))
    rows = np.array([1450, 320, 11, 0, 2.4]) * load[:, None] * (1 + 0.02 * noise)
    heat = lfilter([1 / lag], [1, 1 / lag - 1], load, zi=[load[0] * (1 - 1 / lag)])[0]
    rows[:, 3] = 18 + 45 * heat + 0.4 * noise[:, 3]
    return rows


def no_fleet():
    return None


def story(seen):
    return [(event.kind, event.cause, event.sensors) for event in seen.events]


def batch_model(rows, p):
    """Exact standardised PCA."""
    mean, scale = rows.mean(axis=0), rows.std(axis=0)
    _, values, axes = np.linalg.svd((rows - mean) / scale / len(rows) ** 0.5, full_matrices=False)
    names = tuple(f"s{index}" for index in range(rows.shape[1]))
    factor = scale[:, None] * axes.T * values
    return Model(axes[:p], values[:p] ** 2, mean, scale, scale**2, factor, names, len(rows))


def monitor(n=8, **settings):
    values = {"components": min(3, n), "monitor": True} | settings
    return Monitor(Learning.parse(values), [f"s{index}" for index in range(n)])


def watch(rows, fleet=None, **settings):
    """What a new monitor makes of these rows."""
    return monitor(rows.shape[1], **settings).observe(rows, lambda: fleet)


def watch_in_blocks(rows, cuts, **settings):
    """The table, events and learned rows, with a restart from a checkpoint after every block."""
    watcher = monitor(rows.shape[1], **settings)
    tables, events, learn = [], [], []
    for start, block in zip([0, *cuts], np.split(rows, cuts), strict=True):
        seen = watcher.observe(block, lambda: None)
        tables.append(seen.table)
        events += [(e.kind, e.row + start, e.cause, e.sensors) for e in seen.events]
        learn.append(seen.learn)
        state, watcher = watcher.state(), monitor(rows.shape[1], **settings)
        watcher.restore(state)
    return join_tables(tables), events, np.concatenate([*learn, watcher.flush()])
