"""A run's report and files do not make it look better than it was."""

import subprocess

import numpy as np
import pytest

from grassroots.core.errors import GrassrootsError
from grassroots.core.model import Model
from grassroots.experiments.local import simulate
from grassroots.learning.graphs.learn import learn_graph
from grassroots.reports.graphs.picture import picture
from grassroots.reports.names import abbreviate
from grassroots.reports.view import leading_sensors
from support.dashboard import shares
from support.watching import browser_page, program, write_rows

LONG = [
    f"Plant1.Area2.Compressor{k:02}.Bearing.{what}.PV" for k in (1, 2) for what in ("Heat", "Load")
]


@pytest.fixture(scope="module")
def page():
    with browser_page(offline=True) as page:
        yield page


def report(page, out, data, **settings):
    simulate(data, components=2, out=out, **settings)
    page.goto((out / "report.html").as_uri())
    page.locator("#loadings .ytick").first.wait_for(state="attached")
    return lambda selector: page.locator(selector).inner_text()


def test_a_run_that_did_not_converge_is_not_green(page, tmp_path):
    text = report(page, tmp_path, shares(4, 500), method="atc", rounds=3)
    assert text("#state") == "Finished without converging"
    assert page.locator("#state.bad").count() == 1
    assert "all well" not in text("#tiles")


def test_crashed_agents_and_a_fault_that_never_struck(page, tmp_path):
    faults = [{"agents": f"agent{k}", "crash": True, "at": at} for k, at in enumerate((0, 2, 99))]
    text = report(page, tmp_path, shares(4, 900), rate=100, timeout=3, faults=faults)
    assert "2 of 4\n2 dead" in text("#tiles")
    assert "“crash: agent2” never struck" in text("#notices")


def test_a_short_run_has_a_curve_and_its_long_names_differ(page, tmp_path):
    report(page, tmp_path / "out", write_rows(tmp_path / "rows.csv", LONG, 800), agents=4)
    curve = page.evaluate("document.querySelector('#curves .plot').data.at(-1).y")
    assert len(curve) >= 10
    assert curve[0] > curve[-1] + 30
    labels = page.locator("#loadings .ytick").all_text_contents()
    assert len(set(labels)) == 4
    assert "01" in labels[0]
    assert "Heat" in labels[0]


@pytest.mark.parametrize("names", [LONG, ["x" * 40 + k + "x" * 40 for k in "ab"], ["a" * 30] * 2])
def test_names_stay_as_distinct_as_they_were(names):
    assert len(set(abbreviate(tuple(names), 16))) == len(set(names))


def test_the_loadings_of_wide_data_keep_the_first_components_sensors():
    components = np.zeros((8, 400))
    components[0, :50] = np.linspace(2, 1, 50)
    for k in range(1, 8):
        components[k, 50 * k : 50 * k + 6] = 1
    components /= np.linalg.norm(components, axis=1, keepdims=True)
    ones, names = np.ones(400), tuple(map(str, range(400)))
    model = Model(
        components, np.array([100.0, *ones[:7]]), ones, ones, ones, components.T, names, 9
    )
    assert {*range(8), 350} <= set(leading_sensors(model, 32))


def test_failed_reruns_leave_the_previous_results_whole_and_apart(tmp_path):
    out, good = tmp_path / "out", write_rows(tmp_path / "a.csv", list("xyz"), 700)
    settings = {"components": 1, "monitor": True, "out": out}

    def files(folder):
        return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}

    simulate(good, **settings)
    first = files(out)
    with pytest.raises(GrassrootsError, match="still those of an earlier run"):
        simulate(tmp_path / "missing.csv", **settings)
    assert files(out) == first
    for _ in range(2):
        with pytest.raises(GrassrootsError, match="previous run are in"):
            simulate(good, **settings, timeout=1e-4)
        assert files(out / "previous-run") == first
        assert not (out / "report.html").exists()
    simulate(good, **settings)
    assert files(out).keys() == first.keys()


def test_chinese_names_are_drawn_with_an_installed_font(tmp_path, recwarn):
    fonts = subprocess.run([program("fc-list"), ":lang=zh"], capture_output=True, check=True)
    if not fonts.stdout:
        pytest.skip("no Chinese font is installed")
    picture(learn_graph(shares(1, 300, 3)[0], ["温度", "压力", "流量"])).savefig(tmp_path / "g.png")
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
