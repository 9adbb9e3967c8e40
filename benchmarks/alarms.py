"""Reading and scoring a CSV as an agent does, beside NumPy only reading it."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Result, race

from grassroots.core.settings.learning import Learning
from grassroots.core.settings.reading import Reading
from grassroots.monitoring.monitor import Monitor
from grassroots.streams.opening import blocks

_SETTINGS = Learning.parse({"components": 3, "monitor": True})
_LIVE_ROWS = 2000


def measure() -> Iterator[Result]:
    rng = np.random.default_rng(0)
    for m, n in ((20_000, 8), (1_000_000, 8), (200_000, 50)):
        rows = rng.normal(size=(m, 3)) @ rng.normal(size=(3, n)) + rng.normal(size=(m, n)) + 50
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "rows.csv"
            np.savetxt(path, rows, fmt="%.7g", delimiter=",")
            times = race(partial(_read_and_score, path), partial(np.loadtxt, path, delimiter=","))
        yield Result(f"Read and score a CSV, {m:,} × {n}", "numpy.loadtxt", *times, target=0.5)
    yield _live(rows[:, :8].copy())
    for n in (8, 38):
        yield from _beside_river(rows[:20_000, :n].copy())


def _read_and_score(path: Path) -> None:
    with blocks(path, Reading()) as stream:
        monitor = Monitor(_SETTINGS, stream.columns)
        for block in stream:
            monitor.observe(block.rows, lambda: None)


def _live(rows: np.ndarray) -> Result:
    from sklearn.decomposition import PCA

    monitor = Monitor(_SETTINGS, [f"x{index}" for index in range(rows.shape[1])])
    monitor.observe(rows, lambda: None)
    pca, singles = PCA(3).fit(rows), rows[:_LIVE_ROWS, None]
    ours, peer = race(
        lambda: [monitor.observe(row, lambda: None) for row in singles],
        lambda: [pca.score_samples(row) for row in singles],
    )
    work = "Score one live row of 8 sensors"
    return Result(work, "PCA.score_samples", ours / _LIVE_ROWS, peer / _LIVE_ROWS, target=2)


def _beside_river(rows: np.ndarray) -> Iterator[Result]:
    """Each scores every row and learns from it."""
    from detection import trees
    from pandas import DataFrame

    def watch(blocks: np.ndarray) -> None:
        monitor = Monitor(_SETTINGS, [f"x{index}" for index in range(rows.shape[1])])
        for block in blocks:
            monitor.observe(block, lambda: None)

    runners = partial(watch, rows[None]), partial(watch, rows[:, None])
    *times, peer = race(*runners, partial(trees, DataFrame(rows)), repeats=2)
    for how, time, target in zip(("", ", one at a time"), times, (5, None), strict=True):
        work = f"Watch {len(rows):,} rows of {rows.shape[1]} sensors{how}"
        yield Result(work, "river's HalfSpaceTrees", time, peer, target=target)
