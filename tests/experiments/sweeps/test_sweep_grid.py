import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grassroots.core.errors import GrassrootsError
from grassroots.experiments import Generated
from grassroots.experiments.sweeps.grid import make_grid
from grassroots.geometry.euclidean import Euclidean
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion


def grid(folder=Path(), **table):
    return make_grid({"components": 2, "data": {}} | table, folder)


def distinct(values):
    return st.lists(values, min_size=1, max_size=4, unique=True)


@given(distinct(st.integers(0, 99)), distinct(st.floats(0, 0.9)), distinct(st.integers(1, 99)))
def test_every_combination_is_run_once(seeds, losses, rows):
    runs = grid(seed=seeds, loss=losses, data={"rows": rows}).runs
    found = {(run.settings.seed, run.settings.loss, run.data.rows) for run in runs}
    assert len(runs) == len(found) == math.prod(map(len, (seeds, losses, rows)))


def test_a_setting_that_is_a_list_is_swept_by_a_list_of_lists():
    crash = {"agents": ["agent0"], "crash": True, "at": "1s", "duration": 2}
    (only,) = grid(columns=["a", "b"], missing=[-200, 0], faults=[crash, {"loss": 0.1}]).runs
    assert (only.settings.columns, len(only.settings.faults)) == (("a", "b"), 2)
    swept = grid(columns=[["a"], ["a", "b"]], faults=[[], [crash]])
    assert swept.axes == ("columns", "faults")
    assert [list(run.labels.values()) for run in swept.runs[::3]] == [
        ["a", "none"],
        ["a + b", "crash: agent0 at 1s for 2s"],
    ]


def test_a_method_runs_once_for_all_the_tuning_of_the_others():
    swept = grid(method=["covariance", "atc"], step=[0.1, 0.2], late=["drop", "wait"], rank=5)
    found = [(run.settings.method, *map(run.values.get, ("step", "late"))) for run in swept.runs]
    assert found[:2] == [("covariance", None, None), ("covariance", None, "wait")]
    assert (len(found), swept.skipped) == (6, {})
    assert len(grid(method=["drsgd", "atc"], combine=["chordal", "step"]).runs) == 3


@pytest.mark.parametrize(
    ("method", "used"),
    [
        ("cta", {"step", "combine", "options.trim"}),
        ("drsgd", {"step"}),
        ("deepca", set()),
        ("tracking", {"step"}),
        ("mixture", {"step"}),
        ("diffusing", {"step", "combine", "options.trim"}),
        ("tracker", {"step"}),
    ],
)
def test_any_method_keeps_only_its_own_tuning(method, used, monkeypatch):
    orders = {"diffusing": "atc", "tracker": "tracking"}
    plugins = {name: Diffusion(Euclidean, np.add, order=order) for name, order in orders.items()}
    monkeypatch.setattr(registry._METHODS, "registered", plugins)
    tuning = {"step": [0.1, 0.2], "rank": [3, 4], "block": [5, 6], "options": {"trim": [0.1, 0.2]}}
    swept = grid(method=[method, "covariance", "atc"], combine=["trimmed", "median"], **tuning)
    assert (swept.runs[0].labels.keys() - {"method"}, swept.skipped) == (used, {})


def test_the_gaussian_law_runs_once_for_all_the_shapes_of_the_others():
    runs = grid(data={"tails": ["gaussian", "student"], "tail_shape": [3, 5]}).runs
    assert [run.data.tail_shape for run in runs] == [None, 3, 5]


def test_a_scenario_without_liars_runs_once_for_all_their_lies():
    runs = grid(lie=["random", "stuck"], scenario={"calm": {}, "attack": {"liars": 1}}).runs
    assert [run.labels.get("lie") for run in runs] == [None, "random", "stuck"]


def test_combinations_that_cannot_run_are_left_out_and_counted():
    swept = grid(method=["covariance", "atc"], robust=[False, True], seed=[0, 1])
    ((reason, count),) = swept.skipped.items()
    assert (len(swept.runs), count) == (6, 2)
    assert "does not support robust" in reason


def test_one_value_in_two_spellings_is_one_run():
    assert [run.values["delay"] for run in grid(delay=["20ms", 0.02, "1s"]).runs] == [0.02, 1]


def test_python_values_serve_too():
    swept = grid(seed=range(2), loss=np.linspace(0, 0.5, 3), data=Generated(rows=7))
    assert (len(swept.runs), swept.runs[0].data.rows) == (6, 7)


def test_a_scenario_stands_for_its_settings_and_goes_with_every_swept_value():
    crash = {"agents": ["agent0"], "crash": True}
    scenarios = {"calm": {}, "storm": {"loss": 0.3, "faults": [crash], "data": {"rows": 5}}}
    swept = grid(loss=0.1, scenario=scenarios, seed=[0, 1], data={"features": 3})
    found = [
        (*run.labels.values(), run.settings.loss, len(run.settings.faults), run.data.rows)
        for run in swept.runs
    ]
    assert found[::3] == [("calm", "0", 0.1, 0, 1000), ("storm", "1", 0.3, 1, 5)]
    assert (len(found), {run.data.features for run in swept.runs}) == (4, {3})


def test_scenarios_that_are_alike_keep_their_names():
    runs = grid(scenario={"usual": {}, "lossless": {"loss": 0}}).runs
    assert [run.labels["scenario"] for run in runs] == ["usual", "lossless"]


def test_an_option_is_swept_only_for_those_that_have_it():
    runs = grid(method="atc", combine=["frechet", "chordal"], options={"iterations": [1, 3]}).runs
    assert [run.settings.options for run in runs] == [{"iterations": 1}, {"iterations": 3}, {}]
    assert [run.values.get("options.iterations") for run in runs] == [1, 3, None]


def test_an_array_is_one_reference_and_a_list_of_them_is_swept():
    assert len(grid(reference=np.eye(10, 2)).runs) == len(grid(reference=[[1], [0]]).runs) == 1
    runs = grid(reference=["pooled", np.eye(10, 2)]).runs
    assert [run.labels["reference"] for run in runs] == ["pooled", "#2"]


def test_paths_start_from_the_files_folder(tmp_path):
    folder = tmp_path / "[odd]"
    folder.mkdir()
    for name in ("b.csv", "a.csv", "c[1].tsv", "pair.edges"):
        (folder / name).write_text("0 1\n")
    runs = grid(folder, data=[["*.csv"], ["c[1].tsv"]], topology=["ring", "pair.edges"]).runs
    assert [[Path(path).relative_to(folder).name for path in run.files] for run in runs] == [
        ["a.csv", "b.csv"],
        ["a.csv", "b.csv", "pair.edges"],
        ["c[1].tsv"],
        ["c[1].tsv", "pair.edges"],
    ]


def test_the_networks_own_files_are_found_and_listed(tmp_path):
    for name in ("pair.edges", "w.csv", "far.csv"):
        (tmp_path / name).write_text("0 1\n")
    scenarios = {"a": {"topology": "ring, pair.edges"}, "b": {"weights": "w.csv"}}
    turns, weighted = grid(tmp_path, latency="far.csv", scenario=scenarios).runs
    assert turns.settings.topology == f"ring,{tmp_path}/pair.edges"
    assert turns.files == (f"{tmp_path}/pair.edges", turns.settings.latency)
    assert weighted.files == (f"{tmp_path}/w.csv", f"{tmp_path}/far.csv")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"step": [0.1, 0.2]}, "the covariance method has no step"),
        ({"method": ["atc", "cta"], "rank": 5}, "none of the methods uses rank"),
        ({"method": ["covariance", "atc"], "robust": True}, "does not support robust"),
        ({"method": ["covariance", "atc"], "step": [0.1, -1]}, "step: input should be greater"),
        ({"method": ["atc", "atk"]}, "'atk' is not installed"),
        ({"loss": [0, 3]}, "loss: input should be less"),
        ({"los": [0, 0.1]}, "did you mean loss"),
        ({"loss": []}, "loss lists 0 values"),
        ({"lie": ["random", "stuck"]}, "lie does nothing without liars"),
        ({"loss": [[0, 0.1]]}, "loss: input should be a valid number"),
        ({"live": "yes"}, "live is true or false"),
        ({"http": ":80"}, "no place in a sweep"),
        ({"topology": ["ring", "rnig"]}, "neither a file nor"),
        ({"data": {"seed": [0, 1]}}, "move it above"),
        ({"data": {"row": 5}}, "did you mean rows"),
        ({"data": "absent/*.csv"}, "no file matches"),
        ({"data": {"tail_shape": 3}}, "tail-shape needs tails"),
        ({"data": "a.csv", "data.rows": 5}, "but data names files"),
        ({"half-life": 5, "half_life": 9}, "half-life is given twice"),
        ({"data": []}, "data is files"),
        ({"data": [np.eye(3), "a.csv"]}, "data is files"),
        ({"scenario": ["calm"]}, "give each scenario a table"),
        ({"scenario": {"a": {"loss": [0, 0.1]}}}, "the scenario a lists values of loss"),
        ({"scenario": {"a": {"scenario": {}}}}, "cannot hold other scenarios"),
        ({"scenario": {"a": {}, "b": {"los": 1}}}, "scenario b: there is no setting los"),
        ({"scenario": {"a": {"loss": 0.2}}, "loss": [0, 0.1]}, "both swept and set"),
        ({"method": ["atc", "cta"], "options": {"beta": 1}}, "none of the methods uses options"),
        ({"reference": np.eye(2) * 1j}, "finite real numbers"),
        ({"seed": range(10**12)}, "give from 1 to"),
        ({"seed": range(1000), "batch": range(1, 1000)}, "past the limit"),
    ],
)
def test_a_value_that_can_never_run_is_refused(table, message):
    with pytest.raises(GrassrootsError, match=message):
        grid(**table)
