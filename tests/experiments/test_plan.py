"""What is made of the files before any agent starts."""

import pytest

from grassroots.core.errors import DataError, SettingsError
from grassroots.core.settings.commands import Experiment
from grassroots.experiments import Generated, simulate
from grassroots.experiments.plan import make_plan
from grassroots.experiments.report import recipe

ROWS = "a,b\n1,2\n2,5\n4,4\n"


def files(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_text(text)
    return [folder / f"{name}.csv" for name in texts]


def test_files_without_rows_are_left_out(tmp_path):
    paths = files(tmp_path, bare="a,b\n", north=ROWS, void="", south=ROWS)
    summary = simulate(paths, components=1).summary
    assert (summary["ending"], summary["agents"], summary["rows"]) == ("finished", 2, 6)
    assert summary["caveats"] == ["Left out, with no rows: bare, void."]
    assert summary["notes"][1] == f"left out: {paths[2]} has no rows"
    assert "shell" in recipe(summary)


@pytest.mark.parametrize(
    ("texts", "settings"),
    [
        ({"odd": "a,b\n", "void": ""}, {}),
        ({"north": ROWS, "odd": "a~b\n1~2\n"}, {}),
        ({"north": ROWS, "odd": ""}, {"faults": [{"agents": ["odd"], "pause": 1}]}),
    ],
)
def test_a_file_that_cannot_be_spared_is_named(texts, settings, tmp_path):
    with pytest.raises(DataError, match=r"odd\.csv has no rows"):
        simulate(files(tmp_path, **texts), components=1, **settings)


@pytest.mark.parametrize("agents", [None, 2])
def test_a_note_names_its_file_unless_it_holds_for_all(agents, tmp_path):
    paths = files(
        tmp_path,
        north="time,a,b\n09:00,1,2\n09:01,2,5\n",
        south="time,a,b,site\n09:00,1,2,x\n09:01,3,1,y\n",
    )
    notes = simulate(paths, components=1, agents=agents).summary["notes"]
    assert notes == ["left out as time: time", "south: left out as text: site"]


def test_an_address_names_its_agent_whole(tmp_path):
    plan = make_plan("tcp://127.0.0.1:5556", Experiment.parse({"components": 1}), tmp_path)
    assert list(plan.shares) == ["127.0.0.1:5556"]


@pytest.mark.parametrize(
    "settings",
    [
        {"lie": "opposite"},
        {"pause_law": "pareto"},
        {"speed": 3},
        {"delay": "1ms", "tail": 2},
        {"loss": 0.1, "faults": [{"delay": "1ms", "burst": 4}]},
    ],
)
def test_a_setting_that_would_have_no_effect_is_refused(settings):
    with pytest.raises(SettingsError, match="does nothing without"):
        simulate(Generated(), components=1, **settings)
