import io
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from grassroots.monitoring.monitor import mark_centred
from grassroots.monitoring.statistics import t2_and_q
from support.machines import batch_model, machine, monitor
from support.shell import COMMAND, grassroots

NAMES = [f"s{index}" for index in range(8)]
HEALTHY, ROWS = np.split(machine("gaussian", 3000), [2000])
ROWS[600:800, 3] += 10
MODEL = batch_model(HEALTHY, 3)


@pytest.fixture
def folder(tmp_path):
    """A file with a fault, and the three kinds of model."""
    pd.DataFrame(ROWS, columns=NAMES).to_csv(tmp_path / "rows.csv", index=False)
    watcher, fleet = monitor(), replace(MODEL, mean=np.zeros(8))
    watcher.observe(HEALTHY, lambda: None)
    MODEL.save(tmp_path / "plain.npz")
    watcher.export(fleet).save(tmp_path / "agent.npz")
    mark_centred(watcher.export(fleet)).save(tmp_path / "fleet.npz")
    return tmp_path


def score(folder, *arguments, **options):
    return pd.read_csv(io.StringIO(grassroots("score", *arguments, cwd=folder, **options).stdout))


@pytest.mark.parametrize("model", ["plain.npz", "agent.npz", "fleet.npz"])
def test_every_kind_of_model_finds_the_fault(folder, model):
    table = score(folder, model, "rows.csv")
    assert list(table) == ["t2", "q", "flag", "alarm", "standing", "sensors"]
    assert len(table) == 1000
    assert table.alarm[615:800].all()
    assert table.alarm[:600].sum() == table.alarm[825:].sum() == 0
    assert table.sensors[700].startswith("s3")
    assert table.t2.isna().sum() == (400 if model == "fleet.npz" else 0)


def test_columns_are_matched_by_name_and_the_time_is_carried(folder):
    frame = pd.DataFrame(ROWS, columns=NAMES).iloc[:, ::-1].rename(columns=str.upper)
    frame["label"], frame["date"] = 1, pd.date_range("2024-01-01", periods=1000).astype(str)
    text = frame.to_csv(index=False, sep=";", decimal=",")
    table = score(folder, "plain.npz", "-", "--coordinates", input=text)
    assert table.time.tolist() == frame.date.tolist()
    np.testing.assert_allclose(table[["t2", "q"]].T, t2_and_q(MODEL, ROWS))
    np.testing.assert_allclose(table[["pc1", "pc2", "pc3"]], MODEL.transform(ROWS))


def test_the_false_alarm_rate_sets_a_plain_models_limits(folder):
    table = score(folder, "plain.npz", "rows.csv", "--false-alarm-rate", "10%")
    assert 0.05 < table.flag[:600].mean() < 0.15


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["plain.npz", "rows.csv", "--exclude", "s2"], 1, "missing s2"),
        (["agent.npz", "rows.csv", "--false-alarm-rate", "0.1"], 2, "its own baseline"),
        (["plain.npz", "rows.csv", "--warm-up", "50"], 2, "without --monitor"),
        (["plain.npz", "rows.csv", "--rate", "5"], 2, "No such option"),
        (["rows.csv", "plain.npz"], 1, "rows.csv"),
        (["damaged.npz", "rows.csv"], 1, "baseline is damaged"),
    ],
)
def test_mistakes_are_named(folder, arguments, status, message):
    replace(MODEL, extras={"alarms.baseline.window": np.array(20)}).save(folder / "damaged.npz")
    result = grassroots("score", *arguments, cwd=folder, status=status)
    assert message in result.stderr
    assert not result.stdout


def test_a_dead_sensor_is_scored_as_gaps_that_are_counted(folder):
    pd.DataFrame(ROWS, columns=NAMES).assign(s2="ERR").to_csv(folder / "dead.csv", index=False)
    result = grassroots("score", "plain.npz", "dead.csv", cwd=folder)
    assert f"read as gaps: 'ERR' ({len(ROWS):,})" in result.stderr


def test_a_reader_may_leave_early(folder):
    pd.DataFrame(np.tile(ROWS.round(2), (30, 1)), columns=NAMES).to_csv(folder / "long.csv")
    command = [COMMAND, "score", "plain.npz", "long.csv"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline().startswith(b"t2,q")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0
