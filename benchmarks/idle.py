"""A live agent's CPU and memory at a row a second.

`python benchmarks/idle.py` gives its CPU a day, from a longer look. That takes five minutes.
"""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from commands import agent, network
from costs import COMPONENTS, SENSORS, sensor_rows
from harness import Result

# Enough to end a monitor's warm-up, so that every row that is timed is also scored.
_EARLIER_ROWS = 600
# For the agents to join and to learn those rows.
_SETTLING_S = 8
_DAY_S = 86_400


def cpu_s(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def load(agents: int, span_s: int, *options: str) -> tuple[float, float]:
    """The most that any agent takes: of a core, and of resident memory in MB.

    Every second agent follows a file, and the others read a pipe.
    """
    rows = [sensor_rows(k, _EARLIER_ROWS + span_s) for k in range(agents)]
    with network("-p", COMPONENTS, *options) as (folder, _), ExitStack() as stack:
        fleet, inlets = [], []
        for k in range(agents):
            log = stack.enter_context((folder / f"a{k}.csv").open("wb", buffering=0))
            feed = ("--header", 0, "--source", *((log.name, "--follow") if k % 2 else ("-",)))
            started = agent(folder, f"a{k}", *feed, stdin=subprocess.PIPE, bufsize=0)
            fleet.append(stack.enter_context(started))
            inlets.append(log if k % 2 else fleet[-1].stdin)

        def give(number: int) -> None:
            for inlet, own in zip(inlets, rows, strict=True):
                inlet.write(",".join(f"{c:.5f}" for c in own[number]).encode() + b"\n")

        for number in range(_EARLIER_ROWS):
            give(number)
        time.sleep(_SETTLING_S)
        before = [cpu_s(process.pid) for process in fleet]
        for second in range(span_s):
            give(_EARLIER_ROWS + second)
            time.sleep(1)
        spent = max(cpu_s(one.pid) - start for one, start in zip(fleet, before, strict=True))
        return spent / span_s, max(process.memory_info().rss for process in fleet) / 1e6


def measure() -> Iterator[Result]:
    share, size_mb = load(3, 20, "--monitor")
    work = f"An agent at a row a second, with `--monitor`, {SENSORS} sensors"
    yield Result(f"{work}: of a core", "the budget", 100 * share, 0.3, 1, "%")
    yield Result(f"{work}: resident memory", "the budget", size_mb, 60, 1, "MB")


if __name__ == "__main__":
    for options in ((), ("--monitor",)):
        share, _ = load(6, 120, *options)
        print(f"{' '.join(options) or 'default'}: {share * _DAY_S:.0f} s of CPU a day")
