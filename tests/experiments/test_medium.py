"""What the simulator does for its agents, which a live agent does for itself."""

import pytest

from grassroots.agents.machine import Agent
from grassroots.experiments.simulator import Simulation
from grassroots.protocol.codec import decode
from support.pooled import uneven_rows
from support.simulated import counters_of, simulation

ATC = {"method": "atc", "combine": "chordal", "rounds": 30}


@pytest.mark.parametrize("is_killed", [False, True])
def test_the_frames_that_an_agent_holds_back_end_with_it(is_killed, monkeypatch):
    late, receive = [], Agent.receive

    def spy(agent, key, frame, now):
        if key == "a0" and getattr(decode(frame), "stamp", now) < 3 < now:
            late.append(frame)
        return receive(agent, key, frame, now)

    monkeypatch.setattr(Agent, "receive", spy)
    network = simulation(uneven_rows(1, [200, 200]), delay="500ms", timeout=5, **ATC)
    if is_killed:
        network.at(3, lambda: network.stop("a0", 0.05, kill=True))
    network.run()
    assert bool(late) != is_killed


@pytest.mark.parametrize("faults", [{}, {"loss": 0.2, "delay": "5ms", "duplicate": 0.1}])
def test_lockstep_reaches_the_same_bits_without_the_shortcuts(faults, monkeypatch):
    def run():
        network = simulation(uneven_rows(2, [30] * 5), lockstep=True, **ATC, **faults)
        points = network.run().points
        assert all(counters_of(network, name).rounds == 30 for name in points)
        return {name: point.tolist() for name, point in points.items()}

    quick = run()
    monkeypatch.setattr(Simulation, "_medium", lambda self, device: None)
    monkeypatch.setattr("grassroots.agents.rounds.Rounds.is_held_up", lambda self, now: False)
    assert run() == quick
