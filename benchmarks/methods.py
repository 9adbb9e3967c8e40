"""What compression, a robust rule and the other methods cost, from Python and as commands."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from commands import grassroots
from harness import Result, cpu_s, race
from sklearn.mixture import GaussianMixture

from grassroots.experiments import simulate

_AGENTS, _FEATURES, _COMPONENTS, _ROUNDS = 9, 24, 4, 250
_ATC = {"method": "atc", "combine": "chordal", "rounds": _ROUNDS}
_COMPARISONS = (
    ("ATC with `--compress 8bit`", _ATC | {"compress": "8bit"}, "uncompressed", _ATC),
    ("ATC with `--combine median`", _ATC | {"combine": "median"}, "chordal", _ATC),
    ("`deepca` until it ends", {"method": "deepca"}, "the default method", {}),
)
_MODES, _MIXTURE_SHAPE = 4, (30_000, 6)
# In the mean log-likelihood of a row.
_LIKELIHOOD_SLACK = 0.01


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _subspaces(Path(folder, "rows.npy"))
        yield from _mixture(Path(folder, "modes.npy"))


def _from_python(path: Path, **settings: Any) -> Any:
    return simulate(path, agents=_AGENTS, reference="none", **settings)


def _as_command(path: Path, **settings: Any) -> None:
    options = [f"--{name}={value}" for name, value in settings.items()]
    out = path.with_suffix("")
    grassroots("simulate", path, f"--agents={_AGENTS}", "--reference=none", "--out", out, *options)


def _subspaces(path: Path) -> Iterator[Result]:
    noise = np.random.default_rng(1).normal(size=(_AGENTS * _ROUNDS, _FEATURES))
    np.save(path, noise * 0.85 ** np.arange(_FEATURES))
    for name, ours, beside, peer in _COMPARISONS:
        for way, driver in (("`simulate()`", _from_python), ("Whole command", _as_command)):
            runners = [partial(driver, path, components=_COMPONENTS, **s) for s in (ours, peer)]
            work = f"{way}, {name}, {_AGENTS} agents, {_FEATURES} × {_COMPONENTS}: CPU time"
            yield Result(work, beside, *race(*runners, repeats=2, clock=cpu_s))


def _mixture(path: Path) -> Iterator[Result]:
    rng, (m, n) = np.random.default_rng(2), _MIXTURE_SHAPE
    modes = rng.integers(_MODES, size=m)
    shapes, centres = rng.normal(size=(_MODES, n, n)), 2 * rng.normal(size=(_MODES, n))
    np.save(path, rows := np.matvec(shapes[modes], rng.normal(size=(m, n))) + centres[modes])
    settings = {"method": "mixture", "components": _MODES}
    found, pooled = [], GaussianMixture(_MODES, random_state=0)
    python, command, peer = race(
        lambda: found.append(_from_python(path, **settings).mixture),
        partial(_as_command, path, **settings),
        partial(pooled.fit, rows),
        repeats=2,
        clock=cpu_s,
    )
    if found[0].score(rows) < pooled.score(rows) - _LIKELIHOOD_SLACK:
        raise AssertionError("scikit-learn found a better mixture")
    for way, ours in (("`simulate()`", python), ("Whole command", command)):
        work = f"{way}, a mixture of {_MODES}, {_AGENTS} agents, {m:,} × {n}: CPU time"
        yield Result(work, "`GaussianMixture` on the pooled rows", ours, peer)
