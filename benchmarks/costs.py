"""What an agent costs a day, on virtual time: `python benchmarks/costs.py [CASE ...]`.

Each agent has 20 sensors of its own kind and reads a row a second. Checkpoints and model files are
really written, to a temporary folder. The first rows are read quickly, and are not counted.
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import subspace_angles

from grassroots.agents.store import Store
from grassroots.core.settings.commands import Experiment
from grassroots.experiments.device import Device
from grassroots.experiments.plan import make_plan
from grassroots.experiments.simulator import Simulation

SENSORS, COMPONENTS = 20, 3
# TCP/IP with timestamps, ZeroMQ's framing and CURVE, for each message.
WIRE_BYTES = 52 + 2 + 33


class Case(NamedTuple):
    agents: int
    hours: float
    earlier_rows: int = 0
    flap_s: int | None = None
    settings: dict[str, Any] | None = None


CASES = {
    "first-hour": Case(6, 1),
    "monitor": Case(6, 24, 100_000, settings={"monitor": True}),
    "monitor-1min": Case(6, 24, 100_000, settings={"monitor": True, "interval": "1min"}),
    "12": Case(12, 24),
    "12-half-life": Case(12, 24, settings={"half_life": "1h"}),
    "12-flapping": Case(12, 24, flap_s=120),
    "12-both": Case(12, 24, flap_s=120, settings={"half_life": "1h"}),
    "200": Case(200, 2),
    "200-half-life": Case(200, 2, settings={"half_life": "1h"}),
    "200-flapping": Case(200, 2, flap_s=120),
    "200-both": Case(200, 2, flap_s=120, settings={"half_life": "1h"}),
}


def sensor_rows(agent: int, count: int) -> np.ndarray:
    """Three shared causes, seen through loadings, offsets and noise that differ by agent."""
    shared, own = np.random.default_rng(0), np.random.default_rng([1, agent])
    loadings = shared.normal(size=(COMPONENTS, SENSORS)) * [[3], [2], [1.2]]
    loadings += 0.5 * own.normal(size=loadings.shape)
    noise = own.normal(size=(count, SENSORS)) * own.uniform(0.5, 1.5, SENSORS)
    return own.normal(size=(count, COMPONENTS)) @ loadings + noise + own.normal(size=SENSORS)


class Metered(Device):
    """Its tallies go on across restarts."""

    folder: Path
    earlier_rows: int

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.saves, self.is_early, self.sent, self.frames = True, True, 0, 0
        (self.folder / self.name).mkdir()
        self.store = Store(self.folder / self.name)

    def step(self, now: float) -> float:
        if self.is_early:
            self.is_early = self.agent.figures(now).counters.rows < self.earlier_rows
            self._replay.rate = np.inf if self.is_early else 1
        return super().step(now)

    def _save(self, arrays: Any, *, last: bool) -> None:
        super()._save(arrays, last=last)
        self.store.save(arrays, last=last)

    def _publish(self, arrays: Any) -> None:
        self.store.publish(arrays)

    def _send(self, frames: list[tuple[str, bytes]]) -> None:
        self.sent += sum(len(frame) for _, frame in frames)
        self.frames += len(frames)
        super()._send(frames)


def pooled_db(network: Simulation, shares: dict[str, np.ndarray], case: Case) -> float:
    """The agents' mean square deviation from the PCA of all that they have read."""
    settings, running = network.plan.settings, [d for d in network.devices.values() if d.is_running]
    parts, weights = [], []
    for name, device in network.devices.items():
        rows = shares[name][: device.agent.figures(network.now).counters.rows]
        parts.append(rows - settings.monitor * rows.mean(axis=0))
        weights.append(0.5 ** (np.arange(len(rows))[::-1] / (settings.half_life_s or np.inf)))
    covariance = np.cov(np.concatenate(parts).T, aweights=np.concatenate(weights))
    if settings.monitor:
        covariance /= np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    basis = np.linalg.eigh(covariance)[1][:, -COMPONENTS:]
    points = [device.agent.model(network.now).components.T for device in running]
    return 10 * np.log10(np.mean([np.sum(subspace_angles(p, basis) ** 2) for p in points]))


def measure(case: Case) -> str:
    start_s, span_s = 7200.0 * bool(case.earlier_rows), 3600 * case.hours
    count = case.earlier_rows + int(start_s + span_s) + 10
    shares = {f"a{k}": sensor_rows(k, count) for k in range(case.agents)}
    values = {"components": COMPONENTS, "rate": 1, "reference": "none", **(case.settings or {})}
    with tempfile.TemporaryDirectory() as folder:
        Metered.folder, Metered.earlier_rows = Path(folder), case.earlier_rows
        network = Simulation(make_plan(shares, Experiment.parse(values), Path(folder)), Metered)
        tallies, deviations = [], []

        def tally() -> None:
            devices = network.devices.values()
            to_neighbours = [d.agent.figures(network.now).counters.bytes_sent for d in devices]
            own = [(d.sent, d.sent + WIRE_BYTES * d.frames, d.store.bytes_written) for d in devices]
            tallies.append(np.column_stack([own, to_neighbours]))

        network.at(start_s + 1e-6, tally)
        network.at(start_s + span_s, tally)
        for share in (0.62, 0.77, 0.91, 1):
            at = start_s + share * span_s
            network.at(at, lambda: deviations.append(pooled_db(network, shares, case)))
        for at in range(60, int(span_s) - 60, case.flap_s) if case.flap_s else ():
            network.at(at, lambda: network.stop("a0", 15, kill=True))
        if case.flap_s:
            network.at(start_s + span_s + 1, network.interrupt)
        began = time.process_time()
        network.run()
        end = "" if case.flap_s else f"; {pooled_db(network, shares, case):.0f} dB at the end"
    sent, wire, written, neighbours = (tallies[1] - tallies[0])[bool(case.flap_s) :].max(
        axis=0
    ) / 1e6
    return (
        f"{case.agents} agents, {case.hours:g} h: sent {sent:.2f} MB ({neighbours:.2f} to "
        f"neighbours, {wire:.2f} on the wire), wrote {written:.1f} MB; "
        f"{np.mean(deviations):.0f} dB meanwhile{end} ({time.process_time() - began:.0f} s)"
    )


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        print(f"{name}: {measure(CASES[name])}", flush=True)
