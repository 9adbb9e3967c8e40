"""Memory over a long live run under faults: `python benchmarks/soak.py [MINUTES]`."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from harness import COMMAND

AGENTS, FEATURES, ROWS_PER_S, WARM_UP_S = 8, 20, 100, 120


def timeline(seconds: int) -> str:
    """Every link is bad throughout, and each minute brings a partition, a straggler and a crash."""
    text = 'loss = 0.2\nburst = 3\njitter = "10ms"\ntail = 1.5\n'
    text += "duplicate = 0.05\nreorder = 0.05\ncorrupt = 0.02\n"
    effects = ["partition = true", 'pause = "300ms"', "crash = true"]
    for index, start in enumerate(range(10, seconds, 20)):
        victims = ['"agent0", "agent1"', '"agent2"', '"agent7"'][index % 3]
        text += (
            f"[[faults]]\nat = {start}\nduration = 12\nagents = [{victims}]\n{effects[index % 3]}\n"
        )
    return text


def main(minutes: float = 10) -> None:
    seconds = int(60 * minutes)
    with tempfile.TemporaryDirectory() as folder:
        data, config = Path(folder, "rows.csv"), Path(folder, "faults.toml")
        rows = np.random.default_rng(0).standard_normal((AGENTS * ROWS_PER_S * seconds, FEATURES))
        np.savetxt(data, rows * 0.8 ** np.arange(FEATURES), "%.4f", ",")
        config.write_text(timeline(seconds))
        options = f"--agents {AGENTS} -p 3 --rate {ROWS_PER_S} --timeout {seconds} --reference none"
        command = [COMMAND, "run", data, *options.split(), "--config", config, "--out", folder]
        sizes: dict[int, list[float]] = {}
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as run:
            time.sleep(WARM_UP_S)
            for _ in range((seconds - WARM_UP_S) // 5 - 1):
                for process in (run, *run.children(recursive=True)):
                    with contextlib.suppress(psutil.Error):
                        sizes.setdefault(process.pid, []).append(process.memory_info().rss / 1e6)
                time.sleep(5)
    print("process   MB after warm-up   at the end   at most")
    for pid, megabytes in sizes.items():
        if len(megabytes) == len(sizes[run.pid]):
            role = "coordinator" if pid == run.pid else "child"
            print(f"{role:12} {megabytes[0]:12.1f} {megabytes[-1]:12.1f} {max(megabytes):10.1f}")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
