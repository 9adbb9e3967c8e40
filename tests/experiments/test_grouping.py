"""`by`, and the warning for a table that needs it."""

from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from grassroots.core.errors import GrassrootsError
from grassroots.core.settings.commands import Experiment
from grassroots.experiments.grouping import agent_names
from grassroots.experiments.plan import make_plan
from grassroots.streams.block import join
from grassroots.streams.opening import open_source


def export(rows=600, shift=5.0):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)).round(3), columns=[*"abc"])
    frame["unit"] = np.resize(["NA", "p2", "p3"], rows)
    frame.loc[frame.unit == "p2", "a"] += shift
    return frame.assign(
        time=[f"2026-01-01 10:{row // 60 % 60:02}:{row % 60:02}" for row in frame.index]
    )


def plan_of(data, scratch, **settings):
    return make_plan(data, Experiment.parse({"components": 1} | settings), scratch)


def rows_of(plan, name, position=None):
    spec, part = plan.shares[name]
    with closing(open_source(spec, plan.reading, part)) as source:
        source.start(position)
        return list(iter(source.read, None))


@pytest.mark.parametrize("form", ["csv", "csv.gz", "parquet", "frame", "two files"])
def test_each_agent_has_its_own_rows_in_order(tmp_path, monkeypatch, form):
    monkeypatch.setattr("grassroots.streams.limits.BLOCK_CELLS", 100)
    monkeypatch.setattr("grassroots.experiments.grouping._BATCH_CELLS", 2000)
    frame = export().assign(fault=np.arange(600) % 2, gear=np.arange(600) % 5)
    frame.loc[::7, "b"] = np.nan
    data = tmp_path / f"export.{form}"
    if form == "two files":
        data = [tmp_path / "may.csv", tmp_path / "june.csv"]
        frame[:250].to_csv(data[0], index=False)
        frame[250:].iloc[:, ::-1].to_csv(data[1], index=False)
    elif form == "frame":
        data = frame
    else:
        (frame.to_parquet if form == "parquet" else frame.to_csv)(data, index=False)
    plan = plan_of(data, tmp_path, by="unit", labels="fault", mode_column="gear", monitor=True)
    assert (list(plan.shares), plan.columns) == (["NA", "p2", "p3"], ("a", "b", "c"))
    for name, own in frame.groupby("unit"):
        found = rows_of(plan, name)
        whole = join(found)
        np.testing.assert_allclose(whole.rows, own[[*"abc"]])
        assert (whole.times.tolist(), whole.labels.tolist()) == (list(own.time), list(own.fault))
        assert len(set(whole.modes)) == 5
        rest = join(rows_of(plan, name, found[0].position(70)))
        assert rest.times.tolist() == list(own.time[70:])


def test_names_are_safe_and_distinct():
    names = agent_names(["../x", "a/b", "a_b", "A_B", "..", "泵" * 90, "泵" * 91, "a\x1bb"])
    assert names["a_b"] == "a_b"
    assert len({name.casefold() for name in names.values()}) == 8
    for name in names.values():
        assert name.isprintable()
        assert "/" not in name
        assert name[0] != "."
        assert len(name.encode()) < 130


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (export(), {"by": "units"}, r"named in --by \(did you mean unit"),
        (export(), {"by": "unit", "agents": 2}, "cannot go with --agents"),
        (export(), {"by": "unit", "labels": "x", "monitor": True}, "--labels names what is not"),
        (export(2100), {"by": "time"}, "more than 2,000 values"),
        (export().replace("p3", None), {"by": "unit"}, "row 3: column 'unit' is blank"),
    ],
)
def test_what_cannot_be_dealt_out_is_refused(tmp_path, frame, settings, message):
    with pytest.raises(GrassrootsError, match=message):
        plan_of(frame, tmp_path, **settings)


def test_only_unlike_groups_get_a_warning(tmp_path):
    in_turn = export(6000).replace("NA", "p1").sort_values("unit").drop(columns="time")
    (warning,) = plan_of(in_turn, tmp_path).warnings
    assert "3 unlike groups ('p1', 'p2', 'p3')" in warning
    assert "--by unit" in warning
    assert plan_of(in_turn, tmp_path, agents=2).warnings
    assert not plan_of(in_turn, tmp_path, exclude="unit").warnings
    assert not plan_of(in_turn, tmp_path, mode_column="unit").warnings
    assert not plan_of(export(shift=0), tmp_path).warnings
    opposed = export(shift=0).assign(b=lambda f: np.where(f.unit == "p2", -f.a, f.a))
    assert plan_of(opposed, tmp_path).warnings
