"""The readings that an agent keeps around its events."""

import numpy as np
import pandas as pd

from grassroots.agents.effects import Emit
from grassroots.agents.readings import Recorder, excerpt_files, read_excerpt
from support.fleet import Fleet, eventually
from support.shell import grassroots


def feed(recorder, rows, events=(), columns=("a",)):
    for row in rows:
        raised = [{"event": "raised", "cause": "x", "sensors": [], "row": row}] * (row in events)
        recorder.take(Emit({}, raised, (row, columns, np.full((1, len(columns)), float(row)))))


def test_rows_before_are_kept_at_once_and_rows_after_as_they_come(tmp_path):
    recorder = Recorder("pump", tmp_path)
    feed(recorder, range(1000))
    assert not list(tmp_path.iterdir())
    feed(recorder, [1000], {1000})
    (path,) = excerpt_files(tmp_path).values()
    assert read_excerpt(path).rows[:, 0].tolist() == list(range(600, 1001))
    feed(recorder, range(1001, 1500), columns=("new", "a"))
    excerpt = read_excerpt(path)
    assert excerpt.rows[:, 1].tolist() == excerpt.numbers.tolist() == list(range(600, 1201))
    assert np.isnan(excerpt.rows[:, 0]).sum() == 401
    assert path.stat().st_mode & 0o077 == path.parent.stat().st_mode & 0o077 == 0


def test_the_oldest_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr("grassroots.agents.readings.FILES_MAX", 3)
    feed(recorder := Recorder("pump", tmp_path), range(300), range(5))
    recorder.finish()
    assert list(excerpt_files(tmp_path)) == [3, 4, 5]


def test_the_command_lists_and_draws_a_live_agents_fault(tmp_path):
    rng, state = np.random.default_rng(0), tmp_path / "pump"
    rows = rng.normal(size=(1500, 1)) + 0.3 * rng.normal(size=(1500, 3))
    rows[1400:, 2] += 5
    frame = pd.DataFrame(rows, columns=["flow", "$\\bad{$", "heat"])
    frame["time"] = pd.date_range("2026-03-01", periods=1500, freq="min")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", "1", "--monitor")
        fleet.agent("pump", "--source", tmp_path / "rows.csv")
        eventually(lambda: excerpt_files(state))
    command = ["readings", "--state", state]
    first = grassroots(*command).stdout.splitlines()[1]
    assert all(word in first for word in ("2026-03-01 23:2", "raised", "heat"))
    grassroots(*command, "1", cwd=tmp_path)
    assert (tmp_path / "readings-1.png").read_bytes().startswith(b"\x89PNG")
    grassroots(*command, "1", "--out", tmp_path / "kept.csv")
    kept = pd.read_csv(tmp_path / "kept.csv")
    np.testing.assert_allclose(kept.heat, frame.heat[kept.row], rtol=1e-5)
    assert "there is no event '99'" in grassroots(*command, "99", status=2).stderr
