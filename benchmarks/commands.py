"""Whole commands, as a user starts them: their time, memory, bytes and delays."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from harness import COMMAND, Result, public_data, race

from grassroots.experiments import simulate

_IMPORT_NUMPY = partial(subprocess.run, [sys.executable, "-c", "import numpy"], check=True)
_NUMPY = '`python -c "import numpy"`'


def grassroots(*arguments: object) -> None:
    subprocess.run([COMMAND, *map(str, arguments)], check=True, capture_output=True)


@contextmanager
def started(*arguments: object, **pipes: int) -> Iterator[psutil.Popen]:
    command = [COMMAND, *map(str, arguments), "--log", "quiet"]
    with psutil.Popen(command, stderr=subprocess.DEVNULL, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(path: Path) -> None:
    deadline = time.monotonic() + 60
    while not path.exists():
        if time.monotonic() > deadline:
            raise TimeoutError(path)
        time.sleep(0.001)


@contextmanager
def network(*options: object) -> Iterator[tuple[Path, psutil.Popen]]:
    """A running coordinator, and a folder that holds its token."""
    with tempfile.TemporaryDirectory() as name:
        listen = ("--state", name, "--listen", "127.0.0.1:0")
        with started("coordinator", *listen, *options) as coordinator:
            wait_for(Path(name, "token"))
            yield Path(name), coordinator


def agent(folder: Path, name: str, *options: object, **pipes: int):
    place = ("--join", folder / "token", "--name", name, "--state", folder / name)
    return started("agent", *place, *options, **pipes)


def measure() -> Iterator[Result]:
    times = race(partial(grassroots, "--help"), _IMPORT_NUMPY, repeats=10)
    yield Result("`grassroots --help`", _NUMPY, *times, target=1 / 2)
    yield _first_round()
    yield _memory()
    yield from _scoring()
    yield from _alarm_delay()
    if data := public_data():
        yield from _mnist(data / "mnist.npz")


def _first_round() -> Result:
    """From starting the command to the model file that follows its first round."""
    ours = []
    for _ in range(5):
        with network("-p", 2) as (folder, _):
            np.save(folder / "rows.npy", np.random.default_rng(0).normal(size=(10, 10)))
            time.sleep(0.3)
            start = time.perf_counter()
            with agent(folder, "one", "--source", folder / "rows.npy"):
                wait_for(folder / "one" / "model.npz")
                ours.append(time.perf_counter() - start)
    (peer,) = race(_IMPORT_NUMPY, repeats=10)
    return Result("An agent's start, to its first model file", _NUMPY, min(ours), peer, 1 / 3)


def _memory() -> Result:
    with network("-p", 10, "--agents", 5) as (folder, _), ExitStack() as stack:
        rows = np.random.default_rng(0).normal(size=(3500, 784)) * 0.97 ** np.arange(784)
        np.save(folder / "rows.npy", rows)
        source = ("--source", folder / "rows.npy")
        agents = [stack.enter_context(agent(folder, f"a{k}", *source)) for k in range(5)]
        time.sleep(8)
        peaks = [Path(f"/proc/{a.pid}/status").read_text().split("VmHWM:")[1] for a in agents]
    peak_mb = max(int(text.split()[0]) for text in peaks) * 1024 / 1e6
    return Result("An agent's peak resident memory, 784 × 10", "the budget", peak_mb, 70, 1, "MB")


def _scoring() -> Iterator[Result]:
    """From an agent's first round to its last, so without its start, which has its own line."""
    rng = np.random.default_rng(0)
    for m, n in ((1_000_000, 8), (300_000, 50)):
        rows = rng.normal(size=(m, 3)) @ rng.normal(size=(3, n)) + rng.normal(size=(m, n)) + 50
        with tempfile.TemporaryDirectory() as name:
            path, ours = Path(name, "rows.csv"), []
            np.savetxt(path, rows, fmt="%.7g", delimiter=",")
            for _ in range(2):
                grassroots("run", path, "-p", 3, "--monitor", "--out", name)
                ours.append(json.loads(Path(name, "summary.json").read_text())["time_s"])
            score = partial(grassroots, "score", Path(name, "agents", "rows.npz"), path)
            peer, scoring = race(partial(np.loadtxt, path, delimiter=","), score)
        work = f"One agent reads, scores, learns and writes, {m:,} × {n}"
        yield Result(work, "`numpy.loadtxt`", min(ours), peer, target=0.5)
        yield Result(f"Whole command `score`, {m:,} × {n}", "`numpy.loadtxt`", scoring, peer)


def _alarm_delay() -> Iterator[Result]:
    """From writing a row into an agent's standard input to reading its score and alarm."""
    rows = np.random.default_rng(0).normal(size=(3000, 8))
    lines = [(",".join(f"{cell:.5f}" for cell in row) + "\n").encode() for row in rows]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}

    def delays(process: psutil.Popen) -> np.ndarray:
        found = []
        for line in lines:
            time.sleep(0.001)
            start = time.perf_counter()
            process.stdin.write(line)
            answer = b""
            while not answer.endswith(b"\n"):
                answer += process.stdout.read(2**16)
            found.append(time.perf_counter() - start)
        return np.quantile(found[500:], [0.5, 0.99])

    with network("-p", 3, "--monitor") as (folder, _):
        options = ("--source", "-", "--scores", "-", "--header", 0)
        with agent(folder, "one", *options, **pipes) as process:
            process.stdin.write(b"".join(lines[:600]))
            time.sleep(2)
            process.stdout.read(2**16)
            ours = delays(process)
    with psutil.Popen([sys.executable, "-uc", _PLAIN_SCORER], **pipes) as process:
        peer = delays(process)
        process.stdin.close()
    for name, mine, theirs in zip(("median", "99th percentile"), ours, peer, strict=True):
        yield Result(f"From a row to its alarm, {name}", "a loop over scikit-learn", mine, theirs)


_PLAIN_SCORER = """
import sys, numpy, sklearn.decomposition
pca = sklearn.decomposition.PCA(3).fit(numpy.random.default_rng(1).normal(size=(600, 8)))
for line in sys.stdin:
    print(pca.score_samples(numpy.loadtxt([line], delimiter=",", ndmin=2))[0])
"""


def _mnist(path: Path) -> Iterator[Result]:
    from sklearn.decomposition import IncrementalPCA

    rows = np.load(path)["X"]
    with tempfile.TemporaryDirectory() as out:
        options = (path, "--agents", 20, "-p", 10, "--out", out)
        commands = (partial(grassroots, name, *options) for name in ("run", "simulate"))
        live, virtual, peer = race(*commands, lambda: IncrementalPCA(10).fit(rows), repeats=2)
    work = "Whole command `run mnist.npz --agents 20 -p 10`"
    yield Result(work, "`IncrementalPCA`", live, peer, target=0.5)
    yield Result("The same with `simulate`", "`IncrementalPCA`", virtual, peer)

    settings = {"components": 10, "agents": 20, "reference": "pooled"}
    samples = simulate(path, report=0.002, **settings).samples
    spent = next(s.bytes_sent for s in samples if s.msd_db is not None and s.msd_db <= -45)
    atc = simulate(
        path, method="atc", combine="chordal", rounds=len(rows) // 20, **settings
    ).summary
    beside = f"ATC to its {atc['msd_db']:.1f} dB"
    yield Result("Bytes to −45 dB on MNIST", beside, spent / 1e6, atc["bytes_sent"] / 1e6, 10, "MB")
