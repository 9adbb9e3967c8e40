"""Twenty live agents beside bare sockets, and the simulator beside the live network."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import bare
import networkx as nx
from harness import Result, cpu_s

from grassroots.core.settings.generating import Generated
from grassroots.experiments import run, simulate
from grassroots.experiments.reproductions.diffusion import default_graph

_ATC = {"method": "atc", "combine": "chordal", "agents": 20, "reference": "none"}
_SMALL = Generated(rows=3000)
_LARGE = Generated(features=784, decay=0.92, noise=0.07, rows=800)


def measure() -> Iterator[Result]:
    graph = nx.convert_node_labels_to_integers(default_graph(0))
    with tempfile.TemporaryDirectory() as folder:
        topology = Path(folder, "edges")
        nx.write_edgelist(graph, topology, data=False)
        for data, p, target in ((_SMALL, 5, 0.33), (_LARGE, 10, 0.35)):
            settings = {"components": p, "lockstep": True, "rounds": data.rows}
            ours, peer, encrypted = [], [], []
            exchange = partial(bare.round_s, graph, 8 * data.features * p, data.rows)
            for _ in range(2):
                outcome = run(data, topology=str(topology), **_ATC, **settings)
                ours.append(outcome.summary["time_s"] / data.rows)
                peer.append(exchange())
                encrypted.append(exchange(encrypted=True))
            work = f"20 live agents, lockstep, encrypted, {data.features} × {p}: a round"
            yield Result(work, "bare exchange", min(ours), min(peer), target)
            yield Result(work, "bare exchange under CURVE", min(ours), min(encrypted))

    costs = []
    for driver in (simulate, run):
        start = cpu_s()
        driver(Generated(rows=500), components=5, loss=0.1, delay="5ms", **_ATC)
        costs.append(cpu_s() - start)
    yield Result("`simulate` with faults, 20 agents, 10 × 5: CPU time", "the same, live", *costs, 3)
