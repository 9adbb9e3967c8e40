"""`--labels` on the command line."""

import io

import numpy as np
import pandas as pd
import pytest

from support.shell import grassroots

JUDGED = ["-p", "1", "--monitor", "--out", "out", "--labels"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two halves, each with one fault, and a model of healthy rows."""
    folder = tmp_path_factory.mktemp("labels")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(1600, 3)), columns=[*"abc"])
    frame.to_csv(folder / "healthy.csv", index=False)
    faulty = (frame.index % 800 >= 600) & (frame.index % 800 < 680)
    frame.loc[faulty, "a"] += 15
    frame.assign(State=np.where(faulty, "Yes", "No")).to_csv(folder / "pump.csv", index=False)
    grassroots("simulate", "healthy.csv", "-p", "1", "--out", "plain", cwd=folder)
    return folder


def test_a_run_judges_each_part_of_a_file(folder):
    shown = grassroots("run", "pump.csv", "--agents", "2", *JUDGED, "state", cwd=folder).stdout
    assert "on 1,440 healthy and 160 faulty rows" in shown
    assert " 2 of 2 " in shown
    assert "agent1, row 600, for 80 rows: caught after" in shown
    assert pd.read_csv(folder / "out/scores/agent0.csv").label.sum() == 80


def test_score_tells_the_measures_beside_the_scores_of_a_pipe(folder):
    arguments = ["score", "plain/model.npz", "-", "--labels", "state", "--incidents", "found.csv"]
    text = (folder / "pump.csv").read_text()
    result = grassroots(*arguments, cwd=folder, input=text)
    scores = pd.read_csv(io.StringIO(result.stdout))
    assert (scores.columns[-1], scores.label.sum()) == ("label", 160)
    assert f" {scores.alarm[scores.label == 0].mean():.1%}  2 of 2 " in result.stderr
    assert pd.read_csv(folder / "found.csv").row.tolist() == [600, 1400]
    refused = grassroots(*arguments, cwd=folder, input=text.replace("Yes", "Broken"), status=1)
    assert "line 602: 'Broken' in column 'state'" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["simulate", "pump.csv", *JUDGED, "Stat"], 1, "Stat (did you mean State?)"),
        (["simulate", "pump.csv", *JUDGED, "a"], 1, "line 2: '0.1257"),
        (["run", "pump.csv", "-p", "1", "--out", "out", "--labels", "State"], 2, "needs --monitor"),
        (["score", "plain/model.npz", "healthy.csv", "--labels", "State"], 1, "it has a, b, c"),
        (["score", "plain/model.npz", "pump.csv", "--incidents", "x.csv"], 2, "needs --labels"),
        (["score", "m.npz", "x.csv", "--labels=State", "--incidents=x.csv"], 2, "would replace"),
    ],
)
def test_mistakes_are_named(folder, arguments, status, message):
    assert message in grassroots(*arguments, cwd=folder, status=status).stderr
