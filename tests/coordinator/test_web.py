"""The coordinator's and the agents' HTTP pages, with real processes, browser and Prometheus."""

import json
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from grassroots.core.model import Model
from support.fleet import Fleet, eventually, free_port
from support.shell import grassroots
from support.watching import (
    HOSTILE,
    browser_page,
    fetch,
    fits_a_phone,
    program,
    promtool,
    samples,
    url_of,
    write_rows,
)

DEPLOY = Path(__file__).parents[2] / "deploy" / "prometheus"
SECRET = "a secret that was made beforehand"


def test_the_dashboard_follows_the_network_and_shows_a_killed_agent(tmp_path):
    with Fleet(tmp_path) as fleet, browser_page() as page:
        fleet.coordinator("-p", 2, "--http", f"0.0.0.0:{free_port()}", "--interval", "100ms")
        url, secret = url_of(fleet, "coordinator"), (fleet.state / "http-secret").read_text()
        page.goto(url.replace("//", f"//anyone:{secret.strip()}@"))
        page.get_by_text("Waiting for the first agent").wait_for()

        names = ["<b>one</b>", "__proto__", "three"]
        for seed, name in enumerate(names):
            rows = write_rows(tmp_path / f"{seed}.csv", HOSTILE, 20_000, seed)
            fleet.agent(name, "--source", rows, "--rate", 100, folder=str(seed))
        page.get_by_text("3 of 3", exact=True).wait_for()
        page.locator("#curves .scatterlayer .js-line").wait_for(state="attached")
        learned = page.locator("#tiles strong").nth(1)
        before = learned.inner_text()
        eventually(lambda: learned.inner_text() != before)

        labels = page.locator("#topology .textpoint")
        eventually(lambda: sorted(labels.all_text_contents()) == sorted(names))
        # Its death takes ten seconds to show.
        fleet.kill("0")
        page.locator("#sensors .textpoint").nth(len(HOSTILE) - 1).wait_for(state="attached")
        assert set(HOSTILE[2:]) < set(page.locator("#sensors .textpoint").all_text_contents())
        assert page.locator("main img, #agents b, #links b").count() == 0
        assert fits_a_phone(page)

        first = page.locator("#agents tr").nth(1)
        first.get_by_text("dead").wait_for()
        assert names[0] in first.inner_text()
        assert "not heard" in first.inner_text()
        page.locator("#topology .legend").get_by_text("1 dead").wait_for()

        fleet.kill("coordinator")
        page.get_by_text("No answer since").wait_for()

        (fleet.state / "http-secret").write_text(SECRET)
        fleet.restart("coordinator")
        page.get_by_text("Password needed").wait_for()
        for given, answer in (("wrong", "not the present secret"), (SECRET, "Live: 1 dead")):
            page.locator("#login input").fill(given)
            page.get_by_role("button", name="Sign in").click()
            page.get_by_text(answer).wait_for()
        assert page.locator("#login").is_hidden()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Two agents that have learned 1,000 rows each, under a coordinator that needs `SECRET`."""
    folder, listen = tmp_path_factory.mktemp("fleet"), f"127.0.0.1:{free_port()}"
    secrets = folder / "secrets"
    grassroots("admin", "init", "--state", secrets, "--advertise", listen)
    (secrets / "http-secret").write_text(f"{SECRET}\n")
    with Fleet(folder) as fleet:
        fleet.state.mkdir()
        (fleet.state / "token").symlink_to(secrets / "token")
        options = ["--secrets", secrets, "--http", "0.0.0.0:0", "--monitor"]
        fleet.coordinator("-p", 2, *options, listen=listen)
        for seed, name in enumerate(["a", 'b"\\']):
            rows = write_rows(folder / f"{seed}.csv", list("wxyz"), 1000, seed)
            fleet.agent(name, "--source", rows, "--http", "127.0.0.1:0", folder=str(seed))
        eventually(lambda: fleet.latest("rows") == 2000)
        yield fleet


def get(fleet, path):
    return fetch(url_of(fleet, "coordinator") + path, Authorization=f"Bearer {SECRET}")


def test_only_the_probes_are_open(fleet):
    url = url_of(fleet, "coordinator")
    eventually(lambda: get(fleet, "model.npz").status == 200)
    for path in ("", "api/status", "api/view", "metrics", "model.npz", "static/page.js"):
        assert (fetch(url + path).status, get(fleet, path).status) == (401, 200)
    assert fetch(url + "healthz").body == fetch(url + "readyz").body == b"ok\n"
    assert get(fleet, "static/page.html").status == 404
    assert "script-src 'self';" in get(fleet, "").headers["Content-Security-Policy"]
    assert SECRET not in fleet.log("coordinator")


def test_the_api_and_the_command_give_the_same_status(fleet):
    served = json.loads(get(fleet, "api/status").body)
    printed = json.loads(grassroots("status", "--state", fleet.state, "--json").stdout)
    assert served.keys() == printed.keys()
    assert [agent["counters"]["rows"] for agent in served["agents"]] == [1000, 1000]


def test_the_downloaded_model_is_the_agents_and_can_score(fleet, tmp_path):
    path = tmp_path / "model.npz"

    def matches():
        if (answer := get(fleet, "model.npz")).status != 200 or not (own := fleet.model("0")):
            return False
        path.write_bytes(answer.body)
        return np.allclose(Model.load(path).components, own.components, atol=1e-3)

    eventually(matches)
    assert Model.load(path).feature_names == tuple("wxyz")
    assert len(grassroots("score", path, fleet.folder / "0.csv").stdout.splitlines()) == 1001


def test_both_roles_give_metrics_that_promtool_accepts(fleet):
    central, own = get(fleet, "metrics").body, fetch(url_of(fleet, "1") + "metrics").body
    for text in (central, own):
        assert samples(text)["grassroots_agent_rows_total", 'b"\\'] == 1000
        assert samples(text)["grassroots_link_sent_bytes_total", 'b"\\', "a"] > 0
        promtool("check", "metrics", input=text)


def test_prometheus_scrapes_the_coordinator_with_the_shipped_files(fleet, tmp_path):
    promtool("check", "config", DEPLOY / "prometheus.yml")
    target = url_of(fleet, "coordinator").split("/")[2]
    config = (DEPLOY / "prometheus.yml").read_text().replace("127.0.0.1:7480", target)
    config = config.replace("15s", "1s").replace("# auth", "auth").replace("#   cred", "  cred")
    (tmp_path / "prometheus.yml").write_text(config)
    (tmp_path / "rules.yml").write_text((DEPLOY / "rules.yml").read_text())
    (tmp_path / "http-secret").write_text(f"{SECRET}\n")
    address = f"127.0.0.1:{free_port()}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]

    def total_rows():
        with suppress(OSError, ValueError):
            answer = fetch(f"http://{address}/api/v1/query?query=sum(grassroots_agent_rows_total)")
            return json.loads(answer.body)["data"]["result"]

    command = [program("prometheus"), *options, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            assert eventually(total_rows)[0]["value"][1] == "2000"
        finally:
            server.kill()


def test_the_rules_name_only_metrics_that_exist(fleet):
    used = set(re.findall(r"grassroots_\w+", (DEPLOY / "rules.yml").read_text()))
    assert used <= set(re.findall(r"# TYPE (\w+)", get(fleet, "metrics").body.decode()))


def test_a_dead_agent_fires_its_alert(tmp_path):
    labels = {"agent": "a", "health": "dead"}
    series = {"series": 'grassroots_agent_health{agent="a",health="dead"}', "values": "1x5"}
    fired = {
        "exp_labels": labels | {"severity": "critical"},
        "exp_annotations": {"summary": "a has fallen silent."},
    }
    checks = [
        {"eval_time": time, "alertname": "GrassrootsAgentDead", "exp_alerts": alerts}
        for time, alerts in (("1m", []), ("3m", [fired]))
    ]
    case = {"interval": "1m", "input_series": [series], "alert_rule_test": checks}
    path = tmp_path / "test.yml"
    path.write_text(json.dumps({"rule_files": [str(DEPLOY / "rules.yml")], "tests": [case]}))
    promtool("test", "rules", path)


def test_an_agent_is_ready_once_it_has_a_roster_even_without_the_coordinator(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 1)
        fleet.kill("coordinator")
        rows = write_rows(tmp_path / "a.csv", list("xy"), 50)
        fleet.agent("a", "--source", rows, "--http", "0.0.0.0:0")
        url = url_of(fleet, "a")
        paths = ("healthz", "readyz", "metrics")
        assert [fetch(url + path).status for path in paths] == [200, 503, 401]

        fleet.restart("coordinator")
        eventually(lambda: fetch(url + "readyz").status == 200)
        bearer = f"Bearer {(tmp_path / 'a' / 'http-secret').read_text().strip()}"
        joined = ("grassroots_agent_joined", "a")
        assert samples(fetch(url + "metrics", Authorization=bearer).body)[joined] == 1

        fleet.kill("coordinator")
        fleet.kill("a", signal.SIGTERM)
        fleet.restart("a")
        url = url_of(fleet, "a")
        eventually(lambda: fetch(url + "readyz").status == 200)
        assert samples(fetch(url + "metrics", Authorization=bearer).body)[joined] == 0
