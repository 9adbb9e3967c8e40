"""What a source can say only at its end reaches the user, however the network is run."""

import json

import numpy as np
import pandas as pd
import pytest

from grassroots.experiments import run, simulate
from support.shell import grassroots

REMARK = "read as gaps: 'unavailable' (2)"


def table(gaps=()):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 3)), columns=list("abc"))
    frame = frame.astype(object)
    frame.loc[list(gaps), "b"] = "unavailable"
    return frame


def files(folder):
    table([5, 90]).to_csv(folder / "north.csv", index=False)
    table().to_csv(folder / "south.csv", index=False)
    return [folder / "north.csv", folder / "south.csv"]


@pytest.mark.parametrize("verb", ["run", "simulate"])
def test_a_command_shows_and_keeps_the_remarks(tmp_path, verb):
    shown = grassroots(verb, *files(tmp_path), "-p", 1, "--out", tmp_path / "out").stdout
    assert shown.count(f"north: {REMARK}") == 1
    assert json.loads((tmp_path / "out/summary.json").read_text())["notes"] == [f"north: {REMARK}"]


def test_a_table_in_memory_keeps_its_remarks_on_the_way_to_a_process():
    assert run([table([5, 90])], components=1).summary["notes"] == [REMARK]


def test_a_file_that_is_cut_up_makes_its_remark_once(tmp_path):
    assert simulate(files(tmp_path)[0], components=1, agents=2).summary["notes"] == [REMARK]


def test_the_host_logs_a_remark_once(tmp_path, caplog):
    simulate(files(tmp_path), components=1)
    assert caplog.messages.count(REMARK) == 1


def test_the_plans_warning_reaches_the_summary_and_the_report(tmp_path):
    mixed = pd.concat([table().assign(kind="pump"), (table() + 9).assign(kind="fan")])
    mixed.to_csv(tmp_path / "mixed.csv", index=False)
    simulate(tmp_path / "mixed.csv", components=1, out=tmp_path / "out")
    (warning,) = json.loads((tmp_path / "out/summary.json").read_text())["warnings"]
    assert "--by kind" in warning
    assert "--by kind" in (tmp_path / "out/report.html").read_text()
