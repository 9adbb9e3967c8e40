"""An agent's CPU a day, at a row a second: `python benchmarks/idle.py`. It takes five minutes."""

import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from commands import agent, network
from costs import COMPONENTS, sensor_rows

AGENTS, WARM_UP_S, SPAN_S = 6, 15, 120


def cpu_s(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def measure(*options: str) -> float:
    with network("-p", COMPONENTS, *options) as (folder, _), ExitStack() as stack:
        pids = []
        for k in range(AGENTS):
            np.save(rows := folder / f"{k}.npy", sensor_rows(k, 1000))
            pids.append(
                stack.enter_context(agent(folder, f"a{k}", "--source", rows, "--rate", 1)).pid
            )
        time.sleep(WARM_UP_S)
        before = [cpu_s(pid) for pid in pids]
        time.sleep(SPAN_S)
        spent = max(cpu_s(pid) - start for pid, start in zip(pids, before, strict=True))
    return spent * 86_400 / SPAN_S


if __name__ == "__main__":
    for options in ((), ("--monitor",)):
        print(f"{' '.join(options) or 'default'}: {measure(*options):.0f} s of CPU a day")
