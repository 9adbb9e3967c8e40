import json
import re
import shlex
import subprocess
import sys
import tomllib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grassroots.core.settings.commands import Experiment
from grassroots.core.settings.generating import Generated
from grassroots.experiments.local import run, simulate
from grassroots.experiments.plan import make_plan
from grassroots.experiments.report import caveats, recipe, write_report
from grassroots.geometry.euclidean import Euclidean
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion
from support.shell import grassroots
from support.watching import HOSTILE, browser_page, fits_a_phone, write_rows


@pytest.fixture(scope="module")
def page():
    with browser_page(offline=True) as page:
        yield page


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    names = ["<!--<script>", "it's $HOME", "c"]
    files = [write_rows(folder / f"{n}.csv", [*HOSTILE, "id"], 300, k) for k, n in enumerate(names)]
    faults = [{"agents": names[:1], "loss": 0.5, "at": 0.2, "duration": 0.3}]
    settings = {"components": 2, "exclude": ["id"], "center": False, "rate": 300, "seed": 7}
    return simulate(files, **settings, faults=faults, delay="2ms")


def show(page, outcome, folder):
    write_report(outcome, folder / "report.html")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.goto((folder / "report.html").as_uri())
    page.locator("#curves .js-line").first.wait_for(state="attached")


def test_the_report_shows_the_run_offline_with_names_as_text(page, outcome, tmp_path):
    show(page, outcome, tmp_path)
    assert page.locator("#state").inner_text() == "Finished"
    assert "loss 50%: <!--<script>" in page.locator("#curves .legend").inner_text()
    assert page.locator("#curves .shapelayer path").count() == 3
    assert set(page.locator("#topology .textpoint").all_text_contents()) == set(outcome.estimates)
    labels = [text.strip() for text in page.locator("#loadings .ytick").all_text_contents()]
    assert labels[1:] == HOSTILE[1:]
    drawn = page.evaluate("document.querySelector('#loadings .plot').data[0].z")
    np.testing.assert_allclose(drawn, outcome.model.components.T, atol=1e-3)
    assert page.locator("#scree .point").count() == 2
    assert page.locator("#links tr").count() == 1 + len(outcome.summary["network"]["links"])
    assert "--seed=7" in page.locator("#recipe").inner_text()
    assert fits_a_phone(page)


def test_a_methods_options_are_spelled_out(page, tmp_path):
    rows = np.random.default_rng(0).normal(size=(40, 3))
    outcome = simulate(rows, components=1, agents=2, method="atc", options={"iterations": 3})
    show(page, outcome, tmp_path)
    assert "iterations=3" in page.locator("#settings").inner_text()


def test_a_real_run_ends_healthy_and_shows_its_caveats(page, tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 3)) * [1, 100, 1]
    outcome = run(rows, components=1, agents=2)
    outcome.summary["caveats"].append("Rows skipped: 3.")
    show(page, outcome, tmp_path)
    assert page.locator("#state").inner_text() == "Finished, with warnings"
    assert "2 of 2\nbut see above" in page.locator("#tiles").inner_text()
    skipped, units = page.locator("#notices li").all_inner_texts()
    assert skipped == "Rows skipped: 3."
    assert units.startswith("x1 alone has 100.0% of the variance")
    assert min(page.evaluate("document.querySelector('#curves .plot').data.at(-1).y")) >= -100
    assert caveats(simulate(rows, components=1, scale=True)) == []


def test_a_thousand_agents_can_be_searched(page, outcome, tmp_path):
    network, names = outcome.summary["network"], [f"pump{k}" for k in range(1000)]
    agents = [network["agents"][0] | {"name": name, "health": "ok"} for name in names]
    agents[777]["health"] = "dead"
    pairs = [[names[k], names[k - step]] for k in range(1000) for step in (1, 31)]
    network = network | {
        "agents": agents,
        "links": [network["links"][0] | {"agents": pair} for pair in pairs],
    }
    show(page, replace(outcome, summary=outcome.summary | {"network": network}), tmp_path)
    assert page.locator("#topology .textpoint").all_text_contents() == ["pump777"]
    assert page.locator("#agents .name").first.inner_text() == "pump777"
    assert page.locator("#agents tr").count() < 20
    page.get_by_label("Filter the agents").fill("PUMP999")
    assert page.locator("#agents .name").all_inner_texts() == ["pump999"]


def test_a_plug_in_without_components(page, tmp_path, monkeypatch):
    monkeypatch.setattr(registry._METHODS, "registered", {})
    mean = Diffusion(Euclidean, lambda point, rows: point - rows.mean(axis=0))
    registry.register_method("reported-mean", mean)
    show(
        page, simulate(Generated(rows=60), method="reported-mean", components=1, agents=3), tmp_path
    )
    assert page.locator("#scree").is_hidden()
    assert page.locator("#topology .textpoint").count() == 3


def test_the_command_in_the_report_repeats_the_run(outcome, tmp_path):
    steps = recipe(outcome.summary)
    (tmp_path / "repeat.toml").write_text(steps["toml"])
    grassroots(*shlex.split(steps["shell"])[1:], cwd=tmp_path)
    with np.load(tmp_path / "repeat" / "model.npz") as repeated:
        np.testing.assert_array_equal(repeated["components"], outcome.model.components)
    assert (tmp_path / "repeat" / "report.html").exists()


@pytest.mark.parametrize("data", [Generated(rows=80, noise=0.1), np.eye(40)[:, :5]])
def test_rows_from_no_file_are_repeated_from_python(data):
    first, scope = simulate(data, components=2, agents=2, loss=0.2, seed=3), {"rows": data}
    exec(recipe(first.summary)["python"], scope)
    np.testing.assert_array_equal(scope["outcome"].model.factor, first.model.factor)


def summary_of(source, **settings):
    return {"simulated": False, "data": [source], "agents": 1, "settings": settings}


@given(st.text(st.characters(codec="utf-8"), min_size=1))
def test_any_name_survives_the_toml_file(name):
    settings = {"faults": [{"agents": [name], "crash": True, "at": 1e-5}], "columns": [f"{name},"]}
    assert tomllib.loads(recipe(summary_of("a.csv", **settings))["toml"]) == settings


def test_a_feeds_credentials_stay_out(tmp_path):
    source = "http://me:hunter2@127.0.0.1:9100/metrics?token=hunter2"
    plan = make_plan(source, Experiment.parse({"components": 1}), tmp_path)
    steps = recipe(summary_of(*plan.origin))
    assert "http://127.0.0.1:9100/metrics" in steps["shell"]
    assert "hunter2" not in json.dumps(steps)


def test_writing_a_report_imports_nothing_that_draws_or_serves():
    code = "import sys, grassroots.experiments.report as r; r.standalone({}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "grassroots.reports.page" in modules
    assert not re.search(r"\b(plotly|matplotlib|aiohttp)\b", modules)
