import asyncio
import json
from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from grassroots.coordinator.metrics import SAMPLES_MAX, Sample
from grassroots.coordinator.web import sensors
from grassroots.core.model import Model
from grassroots.core.settings.generating import Generated
from grassroots.experiments.local import simulate
from grassroots.reports.view import POINTS_MAX, view

EMPTY = {
    "settings": {"block": None, "half_life": None},
    "agents": [],
    "columns": [],
    "parts": 0,
    "split": [],
    "links": [],
    "faults": [],
    "refused": [],
}


def model_of(factor, components):
    basis, roots, _ = np.linalg.svd(factor, full_matrices=False)
    size = len(factor)
    return Model(
        basis.T[:components],
        roots[:components] ** 2,
        np.zeros(size),
        np.ones(size),
        (factor**2).sum(axis=1),
        factor,
        tuple(f"x{column}" for column in range(size)),
        5000.0,
    )


def chain(size):
    return model_of(np.tril(np.ones((size, size))), 2)


@given(st.integers(0, SAMPLES_MAX))
def test_the_curves_are_bounded_and_keep_both_ends(count):
    samples = [Sample(time, 1, 0, 0, 0, None, None, 0) for time in range(count)]
    times = view(EMPTY, samples, None)["curves"]["time_s"]
    assert len(times) <= POINTS_MAX + 1
    assert times == sorted(set(times))
    assert times[:1] + times[-1:] == ([0, count - 1] if count else [])


def test_a_wide_model_is_cut_down_to_the_sensors_that_matter():
    factor = np.random.default_rng(0).normal(size=(5000, 60))
    factor[4321] *= 50
    content = view(EMPTY, [], model_of(factor, 60))
    assert "x4321" in content["model"]["sensors"]
    assert len(json.dumps(content)) < 10_000


def test_a_model_with_no_scale_still_gives_json():
    model = replace(chain(4), scale=np.zeros(4), variance=np.zeros(4))
    content = view(EMPTY, [], model)
    assert json.loads(json.dumps(content, allow_nan=False)) == content


def test_the_sensor_graph_of_a_chain_is_the_chain():
    edges = {edge[:2] for edge in sensors.sensor_graph(chain(6))["edges"]}
    assert edges == {(f"x{k}", f"x{k + 1}") for k in range(5)}


async def test_the_sensor_graph_is_fitted_seldom_and_forgotten_on_a_reset(monkeypatch):
    fitted = []
    monkeypatch.setattr(sensors, "sensor_graph", lambda model: fitted.append(model) or {"ok": 1})
    monkeypatch.setattr(sensors, "_PAUSE_S", 1000)
    graph = sensors.SensorGraph()
    while graph.latest(chain(3)) is None:
        await asyncio.sleep(0.01)
    graph.latest(chain(3))
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
    assert len(fitted) == 1
    assert graph.latest(None) is None


def test_only_an_agent_that_is_cut_off_is_said_to_hear_no_neighbour():
    cut = [{"agents": "agent2", "partition": True, "at": 0.5}]
    outcome = simulate(Generated(), components=1, agents=4, rate=20, faults=cut, timeout=7)
    problems = {a["name"]: a["problems"] for a in outcome.summary["network"]["agents"]}
    assert problems.pop("agent2") == ["it hears none of its neighbours"]
    assert not any(problems.values())
