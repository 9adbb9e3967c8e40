import importlib
import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from grassroots.coordinator.metrics import Sample
from grassroots.core.errors import NetworkError, SettingsError
from grassroots.core.settings.sweeping import Sweeping
from grassroots.experiments import Generated, simulate, sweep
from grassroots.experiments.files import write_figure
from grassroots.experiments.sweeps import running
from grassroots.experiments.sweeps.figure import draw
from grassroots.experiments.sweeps.grid import make_grid
from grassroots.experiments.sweeps.results import Group, band
from grassroots.experiments.sweeps.store import Result
from grassroots.learning import registry

DATA = Generated(features=4, rows=30)
SMALL = {"components": 2, "agents": 3, "method": "atc", "combine": "chordal", "rounds": 30}
FAULTS = {"loss": [0, 0.3], "delay": ["0ms", "20ms"], "seed": [0, 1]}


@pytest.fixture(autouse=True)
def _no_plots_or_plugins(monkeypatch):
    """Drawing takes longer than these sweeps do. The command's tests cover it."""
    monkeypatch.setattr("grassroots.experiments.sweeps.figure.draw", lambda groups, measure: ())
    monkeypatch.setattr(registry._COMBINERS, "registered", {})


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
    monkeypatch.setattr(running, "_CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(NetworkError, match=f"cannot reach a Dask scheduler at {address}"):
            sweep(DATA, out=tmp_path, scheduler=address, **SMALL)
        with pytest.raises(SettingsError, match="give an address such as"):
            sweep(DATA, out=tmp_path, scheduler=f"http://{address}", **SMALL)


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
    together, alone = (group.final("disagreement_db").mean_db for group in results.groups)
    assert together < alone - 10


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
    simulated, live = (group.final().mean_db for group in results.groups)
    assert abs(simulated - live) < 2


def test_the_band_is_students_interval():
    power = np.random.default_rng(0).normal(1, 0.01, 6)
    mean_db, margin_db = band(10 * np.log10(power))
    expected = 10 * np.log10(stats.ttest_1samp(power, 0).confidence_interval())
    assert [mean_db - margin_db, mean_db + margin_db] == pytest.approx(expected, abs=1e-3)
    assert np.isnan(band(np.array([-3.0])).margin_db)


def group(*curves, **labels):
    runs = [[Sample(t, 1, t, 0, t, 0, db, 0) for t, db in enumerate(c, start=1)] for c in curves]
    return Group(labels, [Result("finished", samples) for samples in runs])


def test_a_run_that_ends_early_keeps_its_last_value():
    places, (mean_db, _) = group([None, 0, -10], [0, 0, -10, -20]).curve("time_s", "msd_db")
    assert places.tolist() == [2, 3, 4]
    assert mean_db == pytest.approx(10 * np.log10([1, 0.1, 0.055]))


def test_a_baseline_is_drawn_in_every_row_and_labels_stay_text(tmp_path):
    groups = [group([0, -1], method="$\\bad{$")]
    groups += [group([0, -2], method="atc", step=str(step)) for step in range(5)]
    pages = list(draw(groups, "msd_db"))
    assert [len(page.axes) for page in pages] == [12, 3]
    assert {len(axes.lines) for page in pages for axes in page.axes} == {2}
    write_figure(tmp_path / "page.svg", pages[1])
    assert "method $\\bad{$" in (tmp_path / "page.svg").read_text()


def test_importing_the_packages_loads_nothing_heavy():
    code = (
        "import sys, grassroots.agents, grassroots.experiments; assert 'numpy' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
