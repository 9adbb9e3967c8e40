"""The dashboard shows the present state of a simulated network, in a real browser."""

import pytest

from grassroots.coordinator import admin
from grassroots.core.model import Model
from grassroots.reports.notices import notices
from support.dashboard import Dashboard, network, shares, views
from support.simulated import look, operate, simulation, tagged
from support.watching import browser_page

# The least contrast of any text with what lies behind it, as WCAG defines it.
CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((v) =>
      v <= 10 ? v / 3294.6 : ((v / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const texts = [...document.querySelectorAll("body *:not(svg *, b, script)")].filter(
    (e) => e.checkVisibility() && [...e.childNodes].some((n) => n.nodeValue?.trim()));
  return Math.min(...texts.map((text) => {
    const behind = [];
    for (let e = text; e; e = e.parentElement) behind.unshift(getComputedStyle(e).backgroundColor);
    const ratio = light(behind) / light([getComputedStyle(text).color]);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


@pytest.fixture(scope="module")
def split():
    cut = {"agents": ["a0", "a1"], "partition": True, "at": 4, "duration": 10}
    return views(network(5, topology="complete", faults=[cut]), 3.5, 13, 22)


@pytest.fixture(scope="module")
def alarmed():
    rows = shares(3, 3000)
    rows[1][1200:, 2] += 30
    fleet = simulation(rows, rate=100, monitor=True)
    fleet.at(13, lambda: fleet.coordinator.mute(fleet.coordinator.membership.named("a2"), 600, 13))
    operate(fleet, 14, admin.reset)
    return views(fleet, 0.3, 13.5, 22)


def test_a_partition_is_shown_while_it_lasts(page, split):
    assert [one["status"]["parts"] for one in split] == [1, 2, 1]
    board = Dashboard(page, split[1])
    assert "split into 2 parts" in board.text("#state")
    assert "a2, a3, a4; a0, a1" in board.text("#notices")
    assert "3 of 5" in board.text("#tiles")
    assert "all well" not in board.text("#tiles")
    board.show(split[2])
    page.get_by_text("5 of 5").wait_for()
    assert "split" not in board.text("body")


@pytest.mark.usefixtures("coarse_replay")
def test_the_model_is_the_majoritys_when_its_speaker_is_cut_off():
    cut = {"agents": ["a0"], "partition": True, "at": 2}
    fleet = simulation(tagged(shares(4, 3000)), rate=100, faults=[cut])
    models: list[Model] = look(fleet, 15, lambda: fleet.coordinator.metrics.model)
    views(fleet, 15)
    assert models[0].mean[-4] < 0.25


@pytest.mark.usefixtures("coarse_replay")
def test_totals_and_health_hold_through_a_restart_and_a_reset(page):
    fleet = network(3)
    fleet.at(8, lambda: fleet.crash_coordinator(1))
    operate(fleet, 16, admin.reset)
    seen = views(fleet, 9.01, 15, 16.001, 16.3, 17, 21)
    assert {a["health"] for one in seen for a in one["status"]["agents"]} == {"ok"}
    board = Dashboard(page, seen[0])
    assert "3 yet to report" in board.text("#tiles")
    for one, seconds in ((seen[1], 15), (seen[-1], 5)):
        board.show(one)
        learned = int(board.text("#tiles strong >> nth=1").replace(",", ""))
        assert 300 * (seconds - 3) <= learned <= 300 * (seconds + 1)


def test_an_agent_does_not_tell_the_coordinator_that_it_is_away():
    fleet = network(2)
    fleet.at(1, lambda: fleet.devices["a0"].agent.complain("coordinator", "no answer"))
    [seen] = views(fleet, 6)
    assert seen["concerns"] == []


def test_loss_on_an_idle_network_is_shown_until_it_is_cleared(page):
    fleet = network(3, rows=200, allow_faults=True)
    operate(fleet, 10, admin.inject, {"loss": 0.2})
    operate(fleet, 11, admin.clear)
    lossy, cleared = views(fleet, 10.5, 20)
    board = Dashboard(page, lossy)
    assert "in force: loss 20%" in board.text("#notices")
    assert "impaired" in board.text("#links")
    for link in cleared["status"]["links"]:
        link["resent"] = [500, 500]
    board = Dashboard(page, cleared)
    assert "all well" in board.text("#tiles")
    assert board.text("#state") == "Live"


def test_a_zoom_and_a_selection_stay_while_the_page_goes_on(page, split):
    board, plot = Dashboard(page, split[0]), page.locator("#curves .nsewdrag")
    span = "document.querySelector('#curves .plot').layout.xaxis.range"
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + 100, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 50, steps=3)
    page.mouse.up()
    page.wait_for_function(f"() => {span}[0] > 0")
    zoomed = page.evaluate(span)
    page.locator("#agents .name").nth(2).select_text()
    board.show(split[1])
    assert page.evaluate(span) == zoomed
    assert page.evaluate("String(getSelection())") == "a2"
    assert "cut off from 3" in board.text("#agents")
    plot.dblclick()
    page.wait_for_function(f"() => {span}[0] === 0 && {span}[1] > 12")


def test_a_sensor_that_reports_once_a_minute_is_healthy(page):
    fleet = network(2, rows=50, rate=1 / 60, block=1)
    [seen] = views(fleet, 290)
    assert "2 of 2" in Dashboard(page, seen).text("#tiles")


def test_alarms_come_first_and_a_reset_closes_them(page, alarmed):
    board = Dashboard(page, alarmed[0])
    assert "Not being judged: 3 of 3" in board.text("#open")
    board.show(alarmed[1])
    assert page.locator("main > *").first.get_attribute("id") == "open"
    assert "x2" in board.text("#open tr:has-text('a1') >> nth=0")
    assert "1 in alarm" in board.text("#state")
    assert page.locator("#timeline tr:has-text('a1') .episode.alarm").count() == 1
    assert "muted for 10 min" in board.text("#agents")
    assert alarmed[1]["status"]["agents"][0]["version"] in board.text("#agents")
    board.show(alarmed[2])
    assert "cleared" in board.text("#alarms tr:has-text('reset') >> nth=0")


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_text_has_enough_contrast(page, alarmed, split, scheme):
    page.emulate_media(color_scheme=scheme)
    board = Dashboard(page, alarmed[1])
    assert page.evaluate(CONTRAST) >= 4.5
    board.show(split[1])
    assert page.evaluate(CONTRAST) >= 4.5


def test_the_sensor_graph_of_an_atc_model_has_its_warning(page):
    [seen] = views(network(3, method="atc", batch=20), 4)
    assert "holds only rank 2" in Dashboard(page, seen).text("#sensors")


def test_a_relay_is_suggested_when_every_agent_only_dials():
    fleet = network(3)

    def hide():
        for member in fleet.coordinator.membership.members.values():
            member.address = None
        fleet.coordinator.changed(fleet.now)

    fleet.at(3, hide)
    before, after = (" ".join(notices(v["status"] | {"columns": "x"})) for v in views(fleet, 2, 4))
    assert "relay" not in before
    assert "Add a relay" in after
