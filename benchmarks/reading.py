"""Reading tables and writing scores, beside NumPy and pandas, and how soon a live row is read."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from commands import grassroots
from harness import Result, race

from grassroots.core.settings.reading import Reading
from grassroots.streams.feed import Feed
from grassroots.streams.opening import blocks, open_source
from grassroots.streams.sinks import open_sink

COLUMNS = 50


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        for count in (2_000, 100_000):
            yield from _reading(Path(folder), count)
        yield from _long_table(Path(folder, "long.csv"), 12_000, 17)
        yield from _workbook(Path(folder, "rows.xlsx"), 6_000, 17)
        yield _writing(Path(folder), 100_000)
        yield _latency(Path(folder))


def _read(path: Path) -> int:
    return sum(len(block.rows) for block in blocks(path, Reading()))


def _reading(folder: Path, count: int) -> Iterator[Result]:
    generator = np.random.default_rng(0)
    rows = generator.normal(size=(count, COLUMNS)).round(6)
    frame = pd.DataFrame(rows).add_prefix("sensor")
    plain, saved, lines = folder / "plain.csv", folder / "saved.csv", folder / "rows.jsonl"
    frame.to_csv(plain, index=False)
    frame.index = pd.date_range("2024-01-01", periods=count, freq="s", name="time")
    frame.mask(generator.random(rows.shape) < 0.01).to_csv(saved, sep=";", decimal=",")
    frame.to_json(lines, orient="records", lines=True)
    cases: list[tuple[str, Path, str, Callable[[Path], object]]] = [
        ("a plain CSV", plain, "numpy.loadtxt", partial(np.loadtxt, delimiter=",", skiprows=1)),
        (
            "a CSV with times, gaps and decimal commas",
            saved,
            "pandas",
            partial(pd.read_csv, sep=";", decimal=","),
        ),
        ("JSON Lines", lines, "pandas", partial(pd.read_json, lines=True)),
    ]
    for name, path, beside, peer in cases:
        ours, theirs = race(partial(_read, path), partial(peer, path), repeats=2)
        yield Result(f"Read {name}, {count:,} × {COLUMNS}", beside, ours, theirs)


def _frame(count: int, sensors: int) -> pd.DataFrame:
    rows = np.random.default_rng(1).normal(size=(count, sensors)).round(4)
    times = pd.date_range("2024-01-01", periods=count, freq="min", name="time")
    return pd.DataFrame(rows, times).add_prefix("sensor")


def _long_table(path: Path, count: int, sensors: int) -> Iterator[Result]:
    frame = _frame(count, sensors).rename_axis(columns="sensor")
    frame.stack().rename("value").to_csv(path)
    peer = 'pd.read_csv(path, parse_dates=["time"]).pivot(index="time", columns="sensor")'
    yield from _both_ways("a long table", path, frame, "pandas' read_csv and pivot", peer)


def _workbook(path: Path, count: int, sensors: int) -> Iterator[Result]:
    (frame := _frame(count, sensors)).to_excel(path)
    peer = 'pd.read_excel(path, engine="calamine", index_col=0)'
    yield from _both_ways("an Excel workbook", path, frame, "pandas with calamine", peer)


def _both_ways(
    name: str, path: Path, frame: pd.DataFrame, beside: str, peer: str
) -> Iterator[Result]:
    """Reading alone, and as a command that also learns. `peer` is an expression for the table."""
    rows = np.concatenate([block.rows for block in blocks(path, Reading())])
    np.testing.assert_allclose(np.sort(rows), np.sort(frame))
    name = f"{name}, {len(frame):,} × {frame.shape[1]}"
    times = race(partial(_read, path), lambda: eval(peer, {"pd": pd, "path": path}), repeats=2)
    yield Result(f"Read {name}", beside, *times)
    script = (
        "import sys, pandas as pd, sklearn.decomposition; path = sys.argv[1]; "
        f"sklearn.decomposition.PCA(3).fit({peer})"
    )
    times = race(
        partial(grassroots, "simulate", path, "-p", 3, "--out", path.with_suffix("")),
        partial(subprocess.run, [sys.executable, "-c", script, path], check=True),
        repeats=2,
    )
    yield Result(f"Whole command `simulate` on {name}", f"a script of {beside}, and PCA", *times)


def _writing(folder: Path, count: int) -> Result:
    generator = np.random.default_rng(0)
    table = {"t2": generator.random(count), "q": generator.random(count)}
    table |= {"alarm": np.zeros(count, int), "sensors": np.full(count, "flow heat")}

    def ours() -> None:
        with open_sink(folder / "ours.csv") as sink:
            sink.write(table)

    times = race(ours, lambda: pd.DataFrame(table).to_csv(folder / "peer.csv", index=False))
    return Result(f"Write {count:,} scores as CSV", "pandas", *times)


def _latency(folder: Path) -> Result:
    """The median time from writing a line into a pipe to the wake-up for its row."""
    line = ",".join(["0.123456"] * COLUMNS).encode() + b"\n"
    woken = threading.Semaphore(0)

    def median(pipe: Path, take: Callable[[], object]) -> float:
        delays = []
        with pipe.open("wb", buffering=0) as writer:
            for _ in range(500):
                began = time.perf_counter()
                writer.write(line)
                while woken.acquire() and not take():
                    pass
                delays.append(time.perf_counter() - began)
        return float(np.median(delays))

    def plain() -> None:
        with (folder / "peer").open() as reader:
            for text in reader:
                np.loadtxt([text], delimiter=",")
                woken.release()

    for name in ("ours", "peer"):
        os.mkfifo(folder / name)
    threading.Thread(target=plain, daemon=True).start()
    peer = median(folder / "peer", lambda: True)
    feed = Feed(open_source(folder / "ours", Reading()), wake=woken.release)
    ours = median(folder / "ours", feed.take)
    return Result("A live line to its row", "a thread calling numpy.loadtxt", ours, peer)
