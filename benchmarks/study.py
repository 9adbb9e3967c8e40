"""The study of error against bytes, `examples/bytes.toml`, beside the same in decent-bench.

decent-bench needs Python 3.13, so `DECENT_BENCH_PYTHON` names an interpreter that has it. Each side
is one whole command on one core, from its imports to its figure, and is timed by its CPU time. Both
have the same rows, start, links, weights, step, rounds and seeds, and measure every agent in every
round. Neither runs the baselines. What differs is in `study_peer.py`.
"""

import csv
import json
import os
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import tomli_w
from harness import COMMAND, Result, cpu_s

from grassroots.coordinator.topology import Topology
from grassroots.core.settings.generating import Generated
from grassroots.experiments.generated import agent_rows, true_subspace
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.diffusion import seeded_start

_HERE = Path(__file__).parent
_TARGET = 2
# Without compression both sides do the same arithmetic, and decent-bench keeps single precision.
_AGREEMENT_DB = 0.01


def _timed(*command: Any) -> tuple[float, str]:
    start = cpu_s()
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return cpu_s() - start, done.stdout


def _export(study: dict[str, Any], path: Path) -> None:
    data, seeds, agents = Generated(**study["data"]), study["seed"], study["agents"]
    names, p = list(map(str, range(agents))), study["components"]
    (graph,) = Topology(study["topology"], 0).graphs(names, names, ())
    np.savez(
        path,
        rows=[[agent_rows(data, seed, k) for k in range(agents)] for seed in seeds],
        truth=[true_subspace(data, seed, p, agents) for seed in seeds],
        start=[seeded_start(Grassmann(data.features, p), seed) for seed in seeds],
        links=nx.to_numpy_array(graph, names),
        **{name: study[name] for name in ("step", "rounds", "compress", "combine")},
    )


def _final_db(out: Path) -> float:
    with (out / "steady.csv").open() as file:
        return next(float(r["msd_db"]) for r in csv.DictReader(file) if r["compress"] == "none")


def measure() -> Iterator[Result]:
    if not (python := os.environ.get("DECENT_BENCH_PYTHON")):
        return
    table = tomllib.loads((_HERE.parent / "examples" / "bytes.toml").read_text())
    for rule, target in (("frechet", _TARGET), ("chordal", None)):
        study = table | {"combine": rule, "baselines": False, "steady": 0}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "study.toml").write_text(tomli_w.dumps(study))
            _export(study, folder / "problem.npz")
            ours_s, _ = _timed(COMMAND, "sweep", folder / "study.toml", "--jobs=1", "--out", folder)
            peer_s, said = _timed(python, _HERE / "study_peer.py", folder / "problem.npz")
            if abs(json.loads(said.splitlines()[-1])["none"] - _final_db(folder)) > _AGREEMENT_DB:
                raise AssertionError("the two implementations disagree")
        work = f"The study of error against bytes, {rule}: CPU time"
        yield Result(work, "decent-bench", ours_s, peer_s, target)
