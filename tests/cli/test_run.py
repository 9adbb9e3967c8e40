"""`run`, `simulate` and `demo`, with the installed command and real processes."""

import csv
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.diffusion import seeded_start
from support import paper
from support.fleet import eventually
from support.pooled import msd_db, pooled_basis, save, uneven_rows
from support.shell import COMMAND, grassroots

SHARES = uneven_rows(0, [3000, 30, 300, 1000])


def bases(out):
    return [np.load(path)["components"].T for path in sorted((out / "agents").iterdir())]


def summary(out):
    return json.loads((out / "summary.json").read_text())


@pytest.mark.parametrize("command", ["run", "simulate"])
def test_files_give_their_pooled_components(command, tmp_path):
    files, out = save(tmp_path, SHARES, ".csv"), tmp_path / "out"
    shuffled = pd.read_csv(files[1]).iloc[:, ::-1].rename(columns=str.upper)
    shuffled.to_csv(files[1], sep=";", decimal=",", index=False)
    result = grassroots(command, *files, "-p", 2, "--loss", "10%", "--out", out)

    assert msd_db(bases(out), pooled_basis(SHARES, 2)) < -60
    assert [path.stem for path in sorted((out / "agents").iterdir())] == ["a0", "a1", "a2", "a3"]
    rows, model = np.concatenate(SHARES), np.load(out / "model.npz")
    variances = np.linalg.eigvalsh(np.cov(rows.T, bias=True))[::-1]
    np.testing.assert_allclose(model["explained_variance"], variances[:2], rtol=1e-5)
    np.testing.assert_allclose(model["mean"], rows.mean(axis=0), atol=1e-5)
    assert model["feature_names"].tolist() == [f"s{index}" for index in range(8)]
    assert model["rows"] == pytest.approx(len(rows), rel=1e-4)
    assert f"{variances[0] / variances.sum():.1%}" in result.stdout
    *_, last = csv.DictReader((out / "metrics.csv").read_text().splitlines())
    assert (int(last["rows"]), float(last["msd_db"])) == (len(rows), summary(out)["msd_db"])
    assert "a3" in (out / "report.html").read_text()
    assert {agent["health"] for agent in summary(out)["network"]["agents"]} == {"ok"}


@pytest.mark.parametrize(("method", "rule"), [("atc", "frechet"), ("cta", "chordal")])
def test_lockstep_follows_the_papers_equations_whatever_is_lost(method, rule, tmp_path):
    streams = list(np.random.default_rng(1).standard_normal((4, 60, 6)) * 0.8 ** np.arange(6))
    nx.write_edgelist(nx.Graph([(0, 1), (1, 2), (2, 3), (1, 3)]), tmp_path / "edges", data=False)
    weights = np.array([[9, 3, 0, 0], [3, 3, 3, 3], [0, 3, 5, 4], [0, 3, 4, 5]]) / 12
    options = ["--method", method, "--combine", rule, "--step", 0.08, "--no-center", "--rounds", 60]
    network = ["--lockstep", "--topology", tmp_path / "edges", "--loss", 0.05, "--reorder", 0.1]
    grassroots("run", *save(tmp_path, streams), "-p", 2, *options, *network, "--out", tmp_path)

    expected = paper.diffuse(
        method, streams, weights, 0.08, seeded_start(Grassmann(6, 2), 0), rule=rule
    )
    assert max(map(paper.distance, bases(tmp_path), expected)) < 1e-8


def test_a_crash_on_the_timeline_is_survived(tmp_path):
    (tmp_path / "faults.toml").write_text(
        'rate = 1000\n[[faults]]\ncrash = true\nagents = ["a0"]\nat = "1.5s"\nduration = "500ms"\n'
    )
    files = save(tmp_path, SHARES, ".csv")
    grassroots("run", *files, "-p", 2, "--config", tmp_path / "faults.toml", "--out", tmp_path)
    assert summary(tmp_path)["rows"] == 4330
    assert summary(tmp_path)["time_s"] > 3.4
    assert msd_db(bases(tmp_path), pooled_basis(SHARES, 2)) < -25


def group_members(leader):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, group = path.read_text().rpartition(")")[2].split()[:3]
        except OSError:
            continue
        if int(group) == leader and state != "Z":
            found.append(int(path.parent.name))
    return sorted(found)


@pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="needs /proc")
@pytest.mark.parametrize("victim", ["ctrl-c", "parent", "nursery", "agent"])
def test_no_process_is_left_behind(victim, tmp_path):
    arguments = ["run", *save(tmp_path, SHARES), "-p", "2", "--rate", "20", "--out", tmp_path]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([COMMAND, *arguments], start_new_session=True, env=env, **options) as run:
        try:
            next(line for line in run.stdout if "disagreement" in line)
            nursery = int(Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text())
            agents = set(group_members(run.pid)) - {run.pid, nursery}
            assert len(agents) == 4
            if victim == "ctrl-c":
                os.killpg(run.pid, signal.SIGINT)
            else:
                os.kill({"parent": run.pid, "nursery": nursery, "agent": max(agents)}[victim], 9)
            _, errors = run.communicate(timeout=30)
            eventually(lambda: not group_members(run.pid))
        finally:
            for pid in group_members(run.pid):
                os.kill(pid, signal.SIGKILL)
    assert "Traceback" not in errors
    assert run.returncode == {"ctrl-c": 130, "parent": -9}.get(victim, 1)
    if victim == "ctrl-c":
        assert summary(tmp_path)["ending"] == "interrupted"
    if victim == "agent":
        assert "was killed by signal 9" in errors


def test_a_bad_line_deep_in_a_file_is_named(tmp_path):
    files = save(tmp_path, uneven_rows(0, [20_000, 10]), ".csv")
    with files[0].open("a") as file:
        file.write("1,2,3,4,o0ps,6,7,8\n")
    result = grassroots("run", *files, "-p", 2, "--reference", "none", "--out", tmp_path, status=1)
    assert re.search(r"a0: .*line 20,?002.*o0ps", result.stderr)


def test_rows_from_standard_input_end_the_run_when_they_end(tmp_path):
    text = save(tmp_path, SHARES[:1], ".csv")[0].read_text()
    grassroots("run", "-", "-p", 2, "--out", tmp_path, input=text)
    assert msd_db(bases(tmp_path), pooled_basis(SHARES[:1], 2)) < -60


def test_a_file_on_standard_input_is_read_only_by_its_agent(tmp_path):
    with save(tmp_path, SHARES[:1], ".csv")[0].open() as file:
        grassroots("run", "-", "-p", 2, "--out", tmp_path, stdin=file)
    assert summary(tmp_path)["rows"] == 3000


def test_the_timeout_ends_a_run_whose_feed_never_speaks(tmp_path):
    options = ["--follow", "--timeout", 0.1, "-p", 2, "--out", tmp_path]
    assert "no rows" in grassroots("run", tmp_path / "log.csv", *options, status=1).stderr


def test_a_second_run_leaves_none_of_the_firsts_agents(tmp_path):
    files, out = save(tmp_path, SHARES), tmp_path / "out"
    grassroots("simulate", *files, "-p", 2, "--out", out)
    (out / "agents" / "mine.npz").write_text("not the run's")
    grassroots("simulate", files[0], "--agents", 2, "-p", 2, "--out", out)
    assert {path.stem for path in (out / "agents").iterdir()} == {"agent0", "agent1", "mine"}


def test_the_demo_beats_one_agent_alone(tmp_path):
    shown = grassroots("demo", cwd=tmp_path).stdout
    alone, network = (
        float(re.search(rf"{who} +(\S+) dB", shown)[1]) for who in ("alone", "network")
    )
    assert network < -25 < alone
    assert not list(tmp_path.iterdir())


def test_mnist_sorted_by_digit(data, tmp_path):
    with np.load(data / "mnist.npz") as mnist:
        rows = mnist["X"][np.argsort(mnist["y"], kind="stable")]
    np.save(tmp_path / "sorted.npy", rows)
    grassroots("run", tmp_path / "sorted.npy", "--agents", 20, "-p", 10, "--out", tmp_path)
    axes = np.linalg.eigh(np.cov(rows.T)).eigenvectors[:, -10:]
    assert msd_db(bases(tmp_path), axes) < -30


def test_beijing_as_it_was_saved(data, tmp_path):
    files = sorted((data / "beijing").iterdir())
    columns = ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3", "TEMP", "PRES", "DEWP", "RAIN", "WSPM"]
    grassroots("run", *files, "--columns", ",".join(columns), "--scale", "-p", 3, "--out", tmp_path)
    table = pd.concat(pd.read_csv(path, usecols=columns, na_values=" ") for path in files)
    axes = np.linalg.eigh(table[columns].corr()).eigenvectors[:, -3:]
    assert msd_db(bases(tmp_path), axes) < -35
    assert summary(tmp_path)["msd_db"] == pytest.approx(msd_db(bases(tmp_path), axes), abs=0.01)


def test_the_results_never_replace_an_input(tmp_path):
    data = save(tmp_path, SHARES[:1], ".csv")[0].rename(tmp_path / "metrics.csv")
    before = data.read_bytes()
    result = grassroots("simulate", data.name, "-p", 2, "--out", ".", cwd=tmp_path, status=2)
    assert "would replace the input" in result.stderr
    assert data.read_bytes() == before


def test_files_with_like_names_each_get_an_agent(tmp_path):
    files = save(tmp_path, SHARES, ".csv")
    (tmp_path / "x").mkdir()
    names = ["a.csv", "a .csv", "A.txt", "x/a.csv"]
    files = [path.rename(tmp_path / name) for path, name in zip(files, names, strict=True)]
    grassroots("simulate", *files, "-p", 2, "--out", tmp_path)
    assert (summary(tmp_path)["agents"], summary(tmp_path)["rows"]) == (4, 4330)


def test_pipes_in_and_a_closed_pipe_out_lose_nothing(tmp_path):
    save(tmp_path, SHARES[:2], ".csv")
    (tmp_path / "scratch").mkdir()
    line = f"TMPDIR=scratch '{COMMAND}' run <(cat a0.csv) <(cat a1.csv) -p 2 --out . | head -1"
    subprocess.run(["bash", "-o", "pipefail", "-c", line], cwd=tmp_path, check=True, timeout=100)
    assert msd_db(bases(tmp_path), pooled_basis(SHARES[:2], 2)) < -60
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_stopped_simulation_keeps_its_results(number, tmp_path):
    arguments = [
        "simulate",
        *save(tmp_path, SHARES),
        "-p",
        "2",
        "--rate",
        "0.01",
        "--out",
        tmp_path,
    ]
    with subprocess.Popen([COMMAND, *arguments], stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if "disagreement" in line)
        process.send_signal(number)
        assert "Rows were left unread" in process.communicate(timeout=30)[0]
    assert (process.returncode, summary(tmp_path)["ending"]) == (130, "interrupted")


@pytest.mark.parametrize("command", ["run", "simulate"])
def test_a_crash_leaves_one_line_of_scores_for_each_row(command, tmp_path):
    crash = 'rate = 1000\n[[faults]]\ncrash = true\nagents = ["a0"]\nat = 2.5\nduration = 0.1\n'
    (tmp_path / "faults.toml").write_text(crash)
    options = ["-p", 2, "--monitor", "--config", tmp_path / "faults.toml", "--out", tmp_path]
    grassroots(command, *save(tmp_path, SHARES[:2], ".csv"), *options)
    assert len(pd.read_csv(tmp_path / "scores" / "a0.csv")) == 3000
    network, own = (np.load(tmp_path / name) for name in ("model.npz", "agents/a0.npz"))
    assert not network["mean"].any()
    np.testing.assert_allclose(own["mean"], SHARES[0].mean(axis=0), atol=0.1)


def test_files_read_at_full_speed_are_forgotten_together(tmp_path):
    before, after = uneven_rows(2, [1250] * 4), uneven_rows(3, [1250] * 4)
    files = save(tmp_path, [np.concatenate(pair) for pair in zip(before, after, strict=True)])
    grassroots("run", *files, "-p", 2, "--half-life", 500, "--out", tmp_path)
    assert summary(tmp_path)["settings"]["lockstep"]
    assert msd_db(bases(tmp_path), pooled_basis(after, 2)) < -18


def test_a_terminal_of_plain_ascii_loses_no_name_from_the_model(tmp_path):
    data = tmp_path / "rows.csv"
    data.write_text("Größe,b,c\n1,2,3\n2,5,1\n4,4,4\n", "utf-8")
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = grassroots("run", data, "-p", 1, "--out", tmp_path, env=env)
    assert "3 columns: Gr??e, b, c" in result.stdout
    assert np.load(tmp_path / "model.npz")["feature_names"][0] == "Größe"
