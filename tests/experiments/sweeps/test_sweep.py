import importlib
import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pydantic import Field

from grassroots.core.errors import NetworkError, SettingsError
from grassroots.core.settings.commands import Sweeping
from grassroots.experiments import Generated, simulate, sweep
from grassroots.experiments.sweeps import remote, running
from grassroots.experiments.sweeps.grid import make_grid
from grassroots.geometry.euclidean import Euclidean
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion
from grassroots.learning.options import Options

DATA = Generated(features=4, rows=30)
SMALL = {"components": 2, "agents": 3, "method": "atc", "combine": "chordal", "rounds": 30}
FAULTS = {"loss": [0, 0.3], "delay": ["0ms", "20ms"], "seed": [0, 1]}


@pytest.fixture(autouse=True)
def _no_plots_or_plugins(monkeypatch):
    """Drawing takes longer than these sweeps do. The command's tests cover it."""
    monkeypatch.setattr("grassroots.experiments.sweeps.drawing.write_figures", lambda *_: None)
    for table in (registry._METHODS, registry._COMBINERS):
        monkeypatch.setattr(table, "registered", {})


@pytest.fixture
def rows(tmp_path):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).standard_normal((90, 4)))
    return tmp_path / "rows.npy"


def test_each_line_is_a_sample_of_the_simulation_that_it_names(tmp_path):
    sweep(DATA, out=tmp_path, jobs=1, **SMALL, **FAULTS)
    table = pd.read_csv(tmp_path / "results.csv")
    assert table.ending.dropna().tolist() == ["finished"] * 8
    lines = table.query("loss == 0.3 and delay == 0.02 and seed == 1")
    alone = simulate(DATA, **SMALL, loss=0.3, delay="20ms", seed=1, report="10ms")
    expected = [sample.msd_db for sample in alone.samples if sample.msd_db]
    assert lines.msd_db.dropna().tolist() == pytest.approx(expected, rel=1e-12)
    assert lines.bytes_sent.tolist() == [sample.bytes_sent for sample in alone.samples]


def test_what_was_not_given_is_chosen_as_in_a_simulation(tmp_path):
    sites = np.split(np.random.default_rng(0).standard_normal((900, 3)), [100, 600])
    settings = {"components": 1, "half_life": 300, "reference": "pooled", "report": "10ms"}
    scenario = {"default": {}, "free": {"lockstep": False}}
    results = sweep(sites, out=tmp_path, jobs=1, scenario=scenario, **settings)
    default, free = (group.results[0].samples for group in results.groups)
    assert default == simulate(sites, **settings).samples != free
    assert len(list((tmp_path / "runs").glob("*.json"))) == 2


def test_dask_gives_the_same_numbers_as_local_cores(tmp_path):
    distributed = pytest.importorskip("distributed")
    sweep(DATA, out=tmp_path / "local", jobs=2, **SMALL, **FAULTS)
    options = {"host": "127.0.0.1", "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, processes=True, **options) as cluster:
        sweep(DATA, out=tmp_path / "dask", scheduler=cluster.scheduler_address, **SMALL, **FAULTS)
        with distributed.Client(cluster, set_as_default=False) as client:
            counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert (sum(counts.values()), sum(map(bool, counts.values()))) == (8, 2)
    local, dask = ((tmp_path / name / "results.csv").read_bytes() for name in ("local", "dask"))
    assert local == dask


def test_an_absent_scheduler_is_named(tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(remote, "_CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(NetworkError, match=f"cannot reach a Dask scheduler at {address}"):
            sweep(DATA, out=tmp_path, scheduler=address, **SMALL)
        with pytest.raises(SettingsError, match="give an address such as"):
            sweep(DATA, out=tmp_path, scheduler=f"http://{address}", **SMALL)


def test_a_scheduler_without_workers_is_named_at_once_and_given_up_on(
    tmp_path, monkeypatch, caplog
):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(remote, "_POLL_S", 0.05)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as cluster:
        address = cluster.scheduler_address
        with pytest.raises(
            NetworkError, match=f"no workers: start some with `dask worker {address}"
        ):
            sweep(DATA, out=tmp_path, scheduler=address, wait_for_workers="100ms", **SMALL)
    assert "has no workers. Waiting 0.1 s" in caplog.text


def test_an_interrupted_sweep_resumes_to_the_same_table(tmp_path):
    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    sweep(DATA, out=tmp_path / "whole", jobs=1, **SMALL, seed=range(5))
    sweep(DATA, out=tmp_path, jobs=1, **SMALL, seed=9)
    grid = make_grid(SMALL | {"seed": range(5), "data": DATA}, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        running.run_grid(grid, Sweeping(out=tmp_path, jobs=1), interrupt)
    assert not (tmp_path / "results.csv").exists()
    assert sweep(DATA, out=tmp_path, jobs=1, **SMALL, seed=range(5)).reused == 3
    assert (tmp_path / "results.csv").read_bytes() == (tmp_path / "whole/results.csv").read_bytes()


def test_a_run_is_kept_only_while_all_that_it_depends_on_is_the_same(tmp_path, rows):
    edges = tmp_path / "line.edges"
    edges.write_text("0 1\n1 2\n")

    def reused(data=rows, **changes):
        settings = SMALL | {"topology": str(edges)} | changes
        results = sweep(data, out=tmp_path / "out", jobs=1, **settings)
        assert not results.failed
        return results.reused

    assert [reused(), reused(), reused(seed=[0, 1]), reused(step=0.01)] == [0, 1, 1, 0]
    assert [reused(DATA), reused(DATA), reused({"features": 4, "rows": 31})] == [0, 1, 0]
    np.save(rows, np.load(rows)[::-1])
    assert [reused(), reused()] == [0, 1]
    edges.write_text("0 2\n1 2\n")
    assert [reused(), reused()] == [0, 1]
    for path in (tmp_path / "out/runs").glob("*.json"):
        path.write_bytes(path.read_bytes()[:50])
    assert reused() == 0


def test_an_edited_plugin_is_run_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    reused = []
    for index in (0, 0, -1):
        (tmp_path / "my_rule.py").write_text(f"def rule(m, points, w, a): return points[{index}]")
        registry.register_combiner("mine", importlib.import_module("my_rule").rule)
        results = sweep(DATA, out=tmp_path, jobs=1, **SMALL | {"combine": "mine"})
        reused.append(results.reused)
        del sys.modules["my_rule"]
    assert reused == [0, 1, 0]


def test_a_rule_registered_here_reaches_other_processes(tmp_path):
    registry.register_combiner("deaf", lambda manifold, points, weights, ages: points[0])
    results = sweep(DATA, out=tmp_path, jobs=2, **SMALL | {"combine": ["chordal", "deaf"]})
    together, alone = (group.final("disagreement_db").mean for group in results.groups)
    assert together < alone - 10


def test_a_network_that_a_method_refuses_is_left_out_unless_nothing_is_left(tmp_path):
    def swept(topology):
        settings = {"method": ["deepca", "atc"], "components": 1, "agents": 3, "rounds": 2}
        results = sweep(DATA, out=tmp_path, jobs=1, topology=topology, **settings)
        return len(results.finished), len(results.refused), len(results.failed)

    assert swept(["ring", "directed-ring"]) == (3, 1, 0)
    assert swept("directed-ring") == (1, 0, 1)


def test_a_plugin_that_raises_stops_no_other_run(tmp_path):
    registry.register_combiner("broken", lambda *arguments: 1 / 0)
    results = sweep(DATA, out=tmp_path, jobs=1, **SMALL | {"combine": ["broken", "chordal"]})
    ((_, reason),) = results.failed
    assert "ZeroDivisionError" in reason
    assert "in <lambda>" in reason
    assert len(results.finished) == 1


def test_a_killed_worker_is_reported(tmp_path):
    registry.register_combiner("fatal", lambda *arguments: os._exit(1))
    with pytest.raises(NetworkError, match="was killed"):
        sweep(DATA, out=tmp_path, jobs=2, **SMALL | {"combine": "fatal"})


def test_a_file_that_changes_meanwhile_spoils_no_result(tmp_path, rows):
    def change(done, total):
        if done == 1:
            np.save(rows, np.load(rows) + 1)

    grid = make_grid(SMALL | {"seed": [0, 1], "data": rows}, tmp_path)
    results = running.run_grid(grid, Sweeping(out=tmp_path, jobs=1), change)
    ((_, reason),) = results.failed
    assert "changed during the sweep" in reason
    assert len(list((tmp_path / "runs").glob("*.json"))) == 1


def test_the_table_never_replaces_the_data(tmp_path):
    (data := tmp_path / "results.csv").write_text("a,b\n1,2\n")
    with pytest.raises(SettingsError, match="among the data"):
        sweep(data, out=tmp_path, components=1)
    assert data.read_text() == "a,b\n1,2\n"


def test_the_simulator_is_within_2_db_of_live_agents(tmp_path):
    network = {"components": 2, "agents": 4, "loss": 0.2, "delay": "2ms"}
    results = sweep(Generated(rows=200), out=tmp_path, live=[False, True], seed=range(3), **network)
    simulated, live = (group.final().mean for group in results.groups)
    assert abs(simulated - live) < 2


def test_arrays_are_swept_as_their_files_are_and_kept_by_their_contents(tmp_path, rows):
    def swept(data, reference):
        results = sweep(data, out=tmp_path, jobs=1, reference=reference, loss=[0, 0.3], **SMALL)
        return results.reused, [line["msd_db"] for line in results.records()]

    array, basis = np.load(rows), np.arange(8.0).reshape(4, 2)
    np.save(tmp_path / "basis.npy", basis)
    _, expected = swept(rows, tmp_path / "basis.npy")
    sites = dict(zip(("agent0", "agent1", "agent2"), np.split(array, 3), strict=True))
    for data in (array, list(sites.values()), sites):
        assert swept(data, basis) == (0, expected)
    assert swept(array.copy(), basis.copy())[0] == 2
    assert swept(array + 1, basis)[0] == swept(array, basis + 1)[0] == 0


class Ridge(Options):
    """The mean of the rows, shrunk."""

    penalty: float = Field(0, ge=0)

    def build(self):
        return Diffusion(
            Euclidean,
            lambda point, rows: (1 + self.penalty) * point - rows.mean(axis=0),
            step=0.3,
            metrics=lambda point, rows: {"length": np.linalg.norm(point), "rows": len(rows)},
            reference=lambda rows: rows.mean(axis=0) / (1 + self.penalty),
        )


@pytest.mark.parametrize("sample_every", [None, 1])
def test_a_plugins_options_metrics_and_reference_reach_the_tables(tmp_path, sample_every):
    registry.register_method("ridge", Ridge)
    settings = {"components": 1, "agents": 3, "method": "ridge", "sample_every": sample_every}
    data = np.tile([3.0, 4.0], (300, 1))
    sweep(data, out=tmp_path, jobs=1, options={"penalty": [0, 1]}, baselines=True, **settings)
    steady = pd.read_csv(tmp_path / "steady.csv")
    assert steady["options.penalty"].tolist() == [0, 1, 0, 0, 1, 1]
    assert steady["length"].tolist() == pytest.approx(5 / (1 + steady["options.penalty"]))
    assert (steady["msd_db"] < -100).all()
    assert steady["metrics.rows"].tolist() == [1, 1, 3, 1, 3, 1]
    assert "length" in pd.read_csv(tmp_path / "results.csv")


def test_what_cannot_be_drawn_is_named(tmp_path):
    with pytest.raises(SettingsError, match="loss is not swept"):
        sweep(DATA, out=tmp_path, jobs=1, against="loss", **SMALL)
    assert not list(tmp_path.iterdir())
    with pytest.raises(SettingsError, match=r"no bytes\. Choose from .*bytes-sent"):
        sweep(DATA, out=tmp_path, jobs=1, against="bytes", **SMALL)
    assert sweep(DATA, out=tmp_path, jobs=1, against="bytes-sent", **SMALL).reused == 1


def test_importing_the_packages_loads_nothing_heavy():
    code = (
        "import sys, grassroots.agents, grassroots.experiments; assert 'numpy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
