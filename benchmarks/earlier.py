"""`simulate` under faults, beside an earlier commit of this repository. It needs a clone."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import Result

_ROOT, _COMMIT = Path(__file__).parent.parent, "537c7bd"
_SIMULATION = """
import json, time
from grassroots.experiments import Generated, local, simulate
settings = dict(components=5, method="atc", combine="chordal", loss=0.2, delay="5ms")
simulate(Generated(rows=10), agents=3, **settings)
start = time.process_time()
summary = simulate(Generated(rows=300), agents=40, reference="pooled", **settings).summary
print(json.dumps(summary | {"cpu_s": time.process_time() - start, "file": local.__file__}))
"""
# The two lose different messages, so their errors differ as those of two seeds do.
_ALIKE_DB = 1.5


def _simulate(**environment: str) -> dict:
    command = [sys.executable, "-c", _SIMULATION]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "source.tar")
        command = ["git", "archive", "--prefix=grassroots/", f"--output={archive}", _COMMIT]
        if not shutil.which("git") or subprocess.run(command, cwd=_ROOT).returncode:
            return
        subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
        turns = [(_simulate(), _simulate(PYTHONPATH=folder)) for _ in range(3)]
    now, then = turns[0]
    if not then["file"].startswith(folder):
        raise RuntimeError("the earlier commit was not the one that ran")
    if now["rows"] != then["rows"] or abs(now["msd_db"] - then["msd_db"]) > _ALIKE_DB:
        raise AssertionError("the two commits do not reach a like result")
    times = [min(run["cpu_s"] for run in side) for side in zip(*turns, strict=True)]
    work = "`simulate`, 40 agents, chordal ATC, 20% loss and 5 ms delay: CPU time"
    yield Result(work, f"commit {_COMMIT}", *times, target=1.6)
