import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w

from grassroots.core.settings.sweeping import Drawing
from grassroots.experiments import sweep
from grassroots.experiments.sweeps.grid import make_grid
from grassroots.learning import registry
from support.fleet import Fleet
from support.shell import grassroots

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


def study(name, out, rounds, **smaller):
    """Run a study with one seed. Gives the lines of steady.csv."""
    text = (EXAMPLES / f"{name}.toml").read_text()
    assert len(text.splitlines()) < 40
    table = tomllib.loads(text)
    assert not make_grid(
        {k: v for k, v in table.items() if k not in Drawing.model_fields}, EXAMPLES
    ).skipped
    table |= {"seed": 0, "rounds": rounds, "along": "rounds"} | smaller
    results = sweep(
        table.pop("data") | {"rows": rounds * table.get("batch", 1)}, out=out, jobs=1, **table
    )
    assert not results.failed
    assert (out / "steady.pdf").read_bytes().startswith(b"%PDF")
    return list(results.steady())


def test_the_study_of_delay(tmp_path):
    lines = study("delay", tmp_path, 150, topology="ring", delay=[0, "4rounds"])
    prompt, late, centre, alone = (line["msd_db"] for line in lines)
    assert centre < prompt < min(late, alone) - 2


def test_the_study_of_bytes(tmp_path):
    plain, packed, *_ = study("bytes", tmp_path, 40, agents=4, compress=["none", "8bit"])
    assert packed["bytes_sent"] < plain["bytes_sent"] / 3
    assert packed["msd_db"] == pytest.approx(plain["msd_db"], abs=1)


def test_the_study_of_liars(tmp_path):
    smaller = {"agents": 5, "liars": ["0%", "20%"], "combine": ["frechet", "median"]}
    clean, fooled, _, robust, *_ = (s["msd_db"] for s in study("liars", tmp_path, 30, **smaller))
    assert robust < clean + 4 < fooled


def test_a_study_runs_live_with_one_more_option(tmp_path):
    table = tomllib.loads((EXAMPLES / "liars.toml").read_text())
    table |= {"agents": 3, "rounds": 20, "seed": 0, "combine": "median", "liars": [0, 1]}
    (tmp_path / "small.toml").write_text(tomli_w.dumps(table | {"along": "rounds"}))
    grassroots("sweep", "small.toml", "--out", "out", "--live", "--jobs", 1, cwd=tmp_path)
    lines = pd.read_csv(tmp_path / "out/results.csv").query("baseline.isna() and ending.notna()")
    assert lines["round"].tolist() == [20, 20]
    # The simulator would give both the same time.
    assert lines.time_s.nunique() == 2
