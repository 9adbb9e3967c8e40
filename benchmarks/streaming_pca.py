"""`StreamingPCA` beside scikit-learn's `IncrementalPCA`, and the learner beside reading a CSV."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Result, public_data, race
from sklearn.decomposition import IncrementalPCA

from grassroots.core.arrays import Array
from grassroots.core.settings.learning import Learning
from grassroots.estimators import StreamingPCA
from grassroots.learning.covariance import CovarianceLearner

_PEER = "IncrementalPCA"


def _rows(m: int, n: int) -> Array:
    rng = np.random.default_rng(0)
    axes = rng.standard_normal((min(n, 40), n)) * 0.85 ** np.arange(min(n, 40))[:, None]
    rows = rng.standard_normal((m, len(axes))) @ axes
    rows += rng.random((m, n))
    return rows


def _stream(kind: type, first: Array, batches: list[Array]) -> Array:
    """`IncrementalPCA` cannot start from one row. Reading the result ends any deferred work."""
    estimator = kind(5).partial_fit(first)
    for batch in batches:
        estimator.partial_fit(batch)
    return estimator.components_


def _partial_fit(m: int, n: int) -> Result:
    count = max(1, min(500, 2_000 // m, 2_000_000 // (m * n)))
    first, *batches = np.split(_rows(10 + m * count, n), range(10, 10 + m * count, m))
    # The peer takes minutes over the largest batch, and its cost per row rises with the batch.
    cut = 10 if m * n > 10**7 else 1
    ours, peer = race(
        partial(_stream, StreamingPCA, first, batches),
        partial(_stream, IncrementalPCA, first, [batch[: m // cut] for batch in batches]),
        repeats=3 if cut == 1 else 1,
    )
    beside = _PEER if cut == 1 else f"{_PEER} (at least: ten times its time on a tenth)"
    work = f"`partial_fit`, {m:,} × {n:,}"
    return Result(work, beside, ours / count, cut * peer / count, target=2)


def _transform(m: int, n: int) -> Result:
    rows = _rows(max(m, 200), n)
    fitted = [kind(5).fit(rows[:200]) for kind in (StreamingPCA, IncrementalPCA)]
    times = race(*(partial(estimator.transform, rows[:m]) for estimator in fitted), repeats=9)
    return Result(f"`transform`, {m:,} × {n:,}", _PEER, *times)


def _learn(rows: Array) -> None:
    learner = CovarianceLearner(Learning(components=3), [str(i) for i in range(rows.shape[1])])
    while len(rows):
        batch, rows = np.split(rows, [learner.batch_rows()])
        learner.adapt(batch)
        learner.message()
    learner.model()


def _beside_reading(m: int, n: int) -> Result:
    rows, text = _rows(m, n), io.BytesIO()
    np.savetxt(text, rows, "%.5f", ",")
    ours, peer = race(
        partial(_learn, rows), lambda: np.loadtxt(io.BytesIO(text.getvalue()), delimiter=",")
    )
    return Result(f"One agent learning {m:,} × {n}", "numpy.loadtxt reading it", ours, peer, 2)


def measure() -> Iterator[Result]:
    if data := public_data():
        images = np.load(data / "mnist.npz")["X"]
        (ours,) = race(lambda: StreamingPCA(10).fit(images).components_)
        (peer,) = race(lambda: IncrementalPCA(10).fit(images), repeats=1)
        yield Result("`StreamingPCA.fit`, MNIST, p = 10", _PEER, ours, peer, target=20)
    yield _beside_reading(200_000, 10)
    yield _beside_reading(20_000, 200)
    for n in (10, 100, 5_000):
        for m in (1, 100, 10_000):
            yield _partial_fit(m, n)
    yield _transform(1, 100)
    yield _transform(10_000, 784)
