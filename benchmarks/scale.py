"""Large networks: a live coordinator's load with 200 agents, and simulations of up to 1,000."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from harness import COMMAND, Result

_SIMULATION = """
import sys, time
from grassroots.experiments import Generated, simulate
peak_mb = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
before, start = peak_mb(), time.perf_counter()
data = Generated(rows=200)
summary = simulate(data, components=5, agents=int(sys.argv[1]), reference="pooled").summary
assert summary["ending"] == "finished" and summary["msd_db"] < -60
seconds = time.perf_counter() - start
print([seconds, seconds / summary["rounds"], peak_mb() - before])
"""


def measure() -> Iterator[Result]:
    yield from _coordinator(200)
    small, large = (
        json.loads(subprocess.check_output([sys.executable, "-c", _SIMULATION, count]))
        for count in ("100", "1000")
    )
    units = {"time": "s", "time a round": "s", "memory": "MB"}
    for (name, unit), few, many in zip(units.items(), small, large, strict=True):
        work = f"Simulate 1,000 agents until they agree: {name}"
        target = 10 / 11 if name == "time" else None
        yield Result(work, "ten times that of 100", many, 10 * few, target, unit)


def _coordinator(agents: int) -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        np.save(path, np.random.default_rng(0).normal(size=(agents * 100, 10)))
        options = (
            f"--agents {agents} -p 5 --rate 2 --block 10 --interval 1s --timeout 30 --out {folder}"
        )
        with psutil.Popen(
            [COMMAND, "run", path, *options.split()], stdout=subprocess.DEVNULL
        ) as run:
            time.sleep(15)
            load, size_mb = run.cpu_percent(10), run.memory_info().rss / 1e6
        summary = json.loads(Path(folder, "summary.json").read_text())
    if summary["rows"] < agents * 40 or len(summary["network"]["agents"]) < agents:
        raise RuntimeError("the agents were not all learning")
    work = f"The coordinator of {agents} learning agents, in {size_mb:.0f} MB"
    yield Result(work, "one core", load, 100, unit="%")
