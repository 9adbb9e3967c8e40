import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from grassroots.experiments.sweeps.grid import make_grid
from grassroots.learning import registry
from support.fleet import Fleet

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(monkeypatch):
    """Runs a script and gives its variables. What it registers is forgotten afterwards."""
    for table in (registry._METHODS, registry._COMBINERS):
        monkeypatch.setattr(table, "registered", {})
    return lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_simulation(example):
    assert example("simulation")["last"].msd_db < -10


def test_local_network(example):
    found = example("local_network")
    pooled = np.linalg.eigvalsh(np.cov(np.vstack(list(found["sites"].values())).T, bias=True))
    assert found["outcome"].model.explained_variance == pytest.approx(pooled[:-3:-1], rel=1e-4)


def test_notebook(example):
    blocking, awaited = (outcome.model for outcome in example("notebook")["outcomes"])
    assert blocking.components == pytest.approx(awaited.components, abs=1e-4)


def test_combination_rule(example):
    deviations_db = example("combination_rule")["deviations_db"]
    assert deviations_db["fresh"] < deviations_db["chordal"]


def test_spd_mean(example):
    found = example("spd_mean")
    points = list(found["outcome"].points.values())
    assert not found["outcome"].summary["simulated"]
    assert np.array(points) == pytest.approx(np.array([found["after"]] * 4), abs=0.05)
    assert len((EXAMPLES / "spd_mean.py").read_text().splitlines()) < 40


def test_embedded_agent(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 1)
        command = [sys.executable, EXAMPLES / "embedded_agent.py", fleet.state / "token"]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
        assert abs(fleet.model("pump").components[0]) == pytest.approx([0.6, 0.8, 0], abs=0.02)


@pytest.mark.parametrize(("name", "runs"), [("faults", 24), ("live", 20)])
def test_the_experiment_files_are_valid(name, runs):
    grid = make_grid(tomllib.loads((EXAMPLES / f"{name}.toml").read_text()), EXAMPLES)
    assert (len(grid.runs), grid.skipped) == (runs, {})
