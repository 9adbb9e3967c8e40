"""decent-bench's side of `study.py`. It runs under its own interpreter, without Grassroots.

decent-bench has no manifolds, so the cost, ATC on the Grassmann manifold and the deviation are
written here, in NumPy over whole neighbourhoods, with the tolerance that Grassroots uses. The
agents, network, trials, compression schemes, metrics and plot are its own. It has no error
feedback, so that is written here too. Its quantiser is QSGD's, so only the uncompressed curves are
the same. It hands arrays over without encoding or checking them, and counts messages, not bytes.
"""

import itertools
import json
import logging
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import networkx as nx
import numpy as np
from decent_array import interoperability as iop
from decent_array.types import Devices, Frameworks
from decent_bench import benchmark, schemes
from decent_bench.agents import Agent
from decent_bench.algorithms.p2p import P2PAlgorithm
from decent_bench.costs import ZeroCost
from decent_bench.metrics import Metric
from decent_bench.networks import P2PNetwork

_MEAN_ITERATIONS_MAX, _MEAN_TOLERANCE = 10, 1e-9
PROBLEM = dict(np.load(sys.argv[1]))
SCHEMES = {
    "8bit": schemes.StochasticQuantization(127),
    "4bit": schemes.StochasticQuantization(7),
    "top-10%": schemes.TopK(0.1),
}
TRIALS: dict[str, Iterator[int]] = {str(name): itertools.count() for name in PROBLEM["compress"]}


def polar(matrices: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrices, full_matrices=False)
    return left @ right


def chordal(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return polar(np.tensordot(weights, points @ (points.mT @ points[0]), 1))


def frechet(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mean = points[0]
    for _ in range(_MEAN_ITERATIONS_MAX):
        slopes = points @ np.linalg.inv(mean.T @ points) - mean
        left, tangents, right = np.linalg.svd(slopes, full_matrices=False)
        pull = np.tensordot(weights, left * np.arctan(tangents)[:, None] @ right, 1)
        left, angles, right = np.linalg.svd(pull, full_matrices=False)
        mean = (mean @ right.T * np.cos(angles) + left * np.sin(angles)) @ right
        if np.linalg.norm(angles) < _MEAN_TOLERANCE:
            break
    return mean


class Stream(ZeroCost):
    """One agent's rows. Each call takes the next."""

    def begin(self, trial: int, agent: int) -> None:
        self.trial, self.agent = trial, agent

    def gradient(self, x: Any, *, index: int = 0, **_: Any) -> Any:
        row, basis = PROBLEM["rows"][self.trial, self.agent, index], iop.to_numpy(x)
        coordinates = row @ basis
        return iop.from_numpy(-2 * np.outer(row - basis @ coordinates, coordinates))


@dataclass(eq=False)
class GrassmannATC(P2PAlgorithm):
    name: str = "none"
    weights: np.ndarray = field(init=False)

    def initialize(self, network: P2PNetwork) -> None:
        trial = next(TRIALS[self.name])
        start, self.weights = PROBLEM["start"][trial], iop.to_numpy(network.weights)
        for k, agent in enumerate(network.agents()):
            agent.cost.begin(trial, k)
            replicas = {other: start.copy() for other in (agent, *network.neighbors(agent))}
            agent.initialize(x=iop.from_numpy(start), aux_vars={})
            agent.data["replicas"] = replicas

    def step(self, network: P2PNetwork, iteration: int) -> None:
        scheme, adapted = SCHEMES.get(self.name), {}
        for agent in network.active_agents():
            gradient = agent.cost.gradient(agent.x, index=iteration)
            point = adapted[agent] = polar(
                iop.to_numpy(agent.x - float(PROBLEM["step"]) * gradient)
            )
            message = iop.from_numpy(point)
            if scheme:
                replica = agent.data["replicas"][agent]
                message = scheme.compress(iop.from_numpy(point - replica))
                replica += iop.to_numpy(message)
            network.broadcast(agent, message)
        for agent in network.active_agents():
            heard = {other: iop.to_numpy(message) for other, message in agent.messages().items()}
            if scheme:
                for other, change in heard.items():
                    agent.data["replicas"][other] += change
                theirs = polar(np.array([agent.data["replicas"][other] for other in heard]))
            else:
                theirs = list(heard.values())
            weights = self.weights[agent.index, [one.index for one in (agent, *heard)]]
            rule = frechet if PROBLEM["combine"] == "frechet" else chordal
            agent.x = iop.from_numpy(rule(np.array([adapted[agent], *theirs]), weights))


class Deviation(Metric):
    description = "MSD"

    def compute(self, network: Any, problem: Any, iteration: int) -> list[float]:
        agents = network.agents()
        truth = PROBLEM["truth"][agents[0].cost.trial]
        points = np.array([iop.to_numpy(agent.x_history[iteration]) for agent in agents])
        cosines = np.linalg.svd(truth.T @ points, compute_uv=False).clip(0, 1)
        return (np.arccos(cosines) ** 2).sum(axis=1).tolist()


def main() -> None:
    benchmark.configure(Frameworks.NUMPY, Devices.CPU, seed=0, log_level=logging.ERROR)
    agents = [Agent(Stream(PROBLEM["start"].shape[1:])) for _ in PROBLEM["links"]]
    problem = benchmark.BenchmarkProblem(P2PNetwork(nx.from_numpy_array(PROBLEM["links"]), agents))
    algorithms, rounds = list(map(GrassmannATC, TRIALS)), int(PROBLEM["rounds"])
    result = benchmark.benchmark(algorithms, problem, rounds, n_trials=len(PROBLEM["rows"]))
    metrics = benchmark.compute_metrics(result, table_metrics=[], plot_metrics=[Deviation()])
    benchmark.display_metrics(metrics, show_plots=False)
    last = metrics.plot_results.query("iteration == @rounds")
    print(json.dumps({r.algorithm: 10 * float(np.log10(r.mean)) for r in last.itertuples()}))


if __name__ == "__main__":
    main()
