"""What the benchmarks share: a result, and a fair race."""

import os
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("grassroots"))


@dataclass(frozen=True)
class Result:
    """One line of the table. `target` bounds `peer / ours`, so more is always better."""

    work: str
    beside: str
    ours: float
    peer: float
    target: float | None = None
    unit: str = "s"


def race(
    *runners: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Each runner's best time in seconds, taking turns so that all meet the same machine."""
    best = [float("inf")] * len(runners)
    for _ in range(repeats):
        for index, runner in enumerate(runners):
            start = clock()
            runner()
            best[index] = min(best[index], clock() - start)
    return best


def cpu_s() -> float:
    """Of this process and of all the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def public_data() -> Path | None:
    """The folder of public data sets, if `GRASSROOTS_DATA` names one."""
    folder = os.environ.get("GRASSROOTS_DATA")
    return Path(folder) if folder else None
