"""Runs with `labels`: the summary, the files and the report."""

import json

import numpy as np
import pandas as pd
import pytest

from grassroots.experiments.local import run, simulate
from grassroots.experiments.report import write_report
from grassroots.monitoring.judging import judge
from grassroots.reports.judgement import INCIDENTS_KEPT, Scorecard
from grassroots.reports.trace import POINTS_MAX, Trace
from support.watching import HOSTILE, browser_page, fits_a_phone

SETTINGS = {"components": 1, "monitor": True, "labels": "state"}


def pump(seed, column="state"):
    """A gross fault at row 700, and at row 1000 a label with no fault behind it."""
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(1100, 3)), columns=[*"abc"])
    frame.loc[700:779, "a"] += 15
    labels = np.repeat(["", "normal", "fault", "normal", "fault"], [400, 300, 80, 220, 100])
    return frame.assign(**{column: labels})


@pytest.mark.parametrize("start", [simulate, run])
def test_frames_are_judged_with_no_folder_for_results(start):
    summary = start({"p": pump(0), "q": pump(1), "r": pump(2)[[*"abc"]]}, **SETTINGS).summary
    assert summary["columns"] == [*"abc"]
    assert "Not judged, with no labels in state: r." in summary["caveats"]
    pooled = summary["labels"]["pooled"]
    assert (pooled["healthy_rows"], pooled["faulty_rows"]) == (1040, 360)
    assert (pooled["incidents_caught"], pooled["incidents"]) == (2, 4)


def test_the_files_agree_with_the_scores_even_after_a_crash(tmp_path):
    crash = {"agents": ["p"], "crash": True, "at": 7.5, "duration": 0.5}
    simulate({"p": pump(0), "q": pump(1)}, **SETTINGS, rate=100, faults=[crash], out=tmp_path)
    machines = json.loads((tmp_path / "summary.json").read_text())["labels"]["machines"]
    listed = pd.read_csv(tmp_path / "incidents.csv")
    assert listed.row.tolist() == [700, 1000] * 2
    assert listed.caught.tolist() == [1, 0] * 2
    for machine in machines:
        scores = pd.read_csv(tmp_path / "scores" / f"{machine['agent']}.csv")
        measures, incidents = judge(scores.label, scores.alarm)
        assert measures.record().items() <= machine.items()
        assert listed[listed.agent == machine["agent"]].delay_rows.iloc[0] == incidents[0][2]


def test_labels_change_nothing_that_is_learned_or_sent():
    frames = [pump(0), pump(1)]
    labelled = simulate(frames, **SETTINGS)
    plain = simulate(frames, components=1, monitor=True, exclude=["state"])
    assert labelled.samples == plain.samples
    np.testing.assert_equal(dict(labelled.estimates), dict(plain.estimates))


def test_an_earlier_runs_incidents_go_and_a_users_own_stay(tmp_path):
    simulate(pump(0), **SETTINGS, out=tmp_path)
    simulate(pump(0), components=1, exclude="state", out=tmp_path)
    assert not (tmp_path / "incidents.csv").exists()
    (tmp_path / "incidents.csv").write_text("mine")
    simulate(pump(0), components=1, exclude="state", out=tmp_path)
    assert (tmp_path / "incidents.csv").read_text() == "mine"


@pytest.mark.parametrize("size", [1, 2, 7, 5000])
def test_every_incident_is_logged_with_its_time_and_few_are_kept(size):
    rows = np.arange(2000)
    labels = np.random.default_rng(0).choice([0, 1, 1, 1, np.nan], len(rows))
    scores = {"time": rows.astype(str), "t2": rows * 1.0, "alarm": rows % 2, "label": labels}
    card = Scorecard("p", (logged := []).append)
    for start in range(0, len(rows), size):
        card.update({name: column[start : start + size] for name, column in scores.items()})
    assert len(card.finish()["first_incidents"]) == INCIDENTS_KEPT
    assert [int(i["time"]) for i in logged] == [i.row for i in judge(labels, rows % 2)[1]]


def test_a_long_trace_is_short_and_keeps_a_single_rows_peak():
    trace, is_peak = Trace(), np.arange(100_000) == 77_777
    for part in np.split(is_peak * 1.0, 20):
        trace.update({"t2": 1 + 8 * part, "q": part, "alarm": part, "label": part})
    drawn = trace.record()
    assert POINTS_MAX / 2 < len(drawn["t2"]) <= POINTS_MAX
    assert drawn["t2"].index(9) == 77_777 // drawn["step"]
    ((start, stop),) = drawn["faulty"]
    assert start <= 77_777 < stop == start + drawn["step"]
    assert (drawn["alarm"], drawn["standing"], drawn["unlabelled"]) == ([[start, stop]], [], [])


def test_the_report_draws_scores_over_incidents_with_names_as_text(tmp_path):
    column, names = HOSTILE[1], [HOSTILE[0], "__proto__", *"765432"]
    frames = {name: pump(seed, column) for seed, name in enumerate(names)}
    outcome = simulate(frames, **SETTINGS | {"labels": column})
    for trace in outcome.traces.values():
        trace["standing"] = [[800, 900]]
    finding = {"event": "standing", "cause": "wear", "sensors": ["a"], "detail": HOSTILE[0]}
    outcome.summary["network"]["alarms"].append(finding | {"agent": "7", "time_s": 1})
    write_report(outcome, tmp_path / "report.html")
    with browser_page(offline=True) as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert column in page.locator("#judgement .hint").inner_text()
        assert "8 of 16" in page.locator("#judgement .tiles").inner_text()
        assert "standing finding" in page.locator("#judgement .legend").inner_text()
        page.locator("#judgement > button").click()
        assert set(page.locator("#judgement .name").all_inner_texts()) == set(names)
        drawn = {
            t["name"]: t for t in page.evaluate("document.querySelector('#trace7 .plot').data")
        }
        assert set(drawn["faulty"]["x"]) == {700, 780, 1000, 1100, None}
        assert set(drawn["standing"]["x"]) == {800, 900, None}
        assert 700 <= drawn["alarm"]["x"][0] < 780
        assert len(drawn["q"]["y"]) == 1100
        assert HOSTILE[0] in page.locator("#alarms tr", has_text="standing").inner_text()
        assert fits_a_phone(page)
