"""`StreamingPCA` beside scikit-learn's estimators, and the learner beside reading a CSV."""

import io
from collections.abc import Iterator
from functools import partial

import numpy as np
from harness import Result, public_data, race
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA, IncrementalPCA

from grassroots.core.arrays import Array
from grassroots.core.settings.learning import Learning
from grassroots.estimators import StreamingPCA
from grassroots.learning.covariance import CovarianceLearner

_PEER = "IncrementalPCA"
# The squared distance from the exact subspace, under which a fit counts as exact.
_EXACT_DB = -60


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


def _fit(images: Array) -> Iterator[Result]:
    """With many more rows than columns, `covariance_eigh` is the fastest solver of `PCA`."""
    estimator, exact = StreamingPCA(10), PCA(10, svd_solver="covariance_eigh")
    ours, peer = race(lambda: estimator.fit(images).components_, partial(exact.fit, images))
    angles = subspace_angles(estimator.components_.T, exact.components_.T)
    if (error_db := 10 * np.log10(angles @ angles)) > _EXACT_DB:
        raise AssertionError(f"the fit is {error_db:.0f} dB from exact PCA")
    (incremental,) = race(lambda: IncrementalPCA(10).fit(images), repeats=1)
    work = "`StreamingPCA.fit`, MNIST, p = 10"
    yield Result(f"{work}, to {error_db:.0f} dB", "PCA, covariance_eigh", ours, peer, target=2)
    yield Result(work, _PEER, ours, incremental, target=20)
    for kind in ("float32", "float64"):
        rows = images.astype(kind)
        times = race(partial(estimator.fit, rows), partial(exact.fit, rows))
        yield Result(f"{work}, as {kind} and not as bytes", "PCA, covariance_eigh", *times)


def measure() -> Iterator[Result]:
    if data := public_data():
        yield from _fit(np.load(data / "mnist.npz")["X"])
    yield _beside_reading(200_000, 10)
    yield _beside_reading(20_000, 200)
    for n in (10, 100, 5_000):
        for m in (1, 100, 10_000):
            yield _partial_fit(m, n)
    yield _transform(1, 100)
    yield _transform(10_000, 784)
