"""`grassroots admin set`, on a coordinator and an agent that are running."""

import re
import signal
import subprocess

import pytest

from support.fleet import Fleet, eventually
from support.shell import COMMAND, grassroots
from support.watching import write_rows


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.coordinator("-p", 1, "--monitor")
        fleet.agent("pump", "--source", write_rows(fleet.folder / "rows.csv", list("wxyz"), 600))
        eventually(lambda: fleet.model("pump"))
        yield fleet


def change(fleet, *arguments):
    return grassroots("admin", "set", *arguments, "--state", fleet.state).stdout


def test_a_change_reaches_the_agent_outlasts_a_restart_and_can_be_undone(fleet):
    said = change(fleet, "components = 3", "topology=ring")
    assert said == "The fleet now has components=3, topology=ring.\n"
    eventually(lambda: len(fleet.model("pump").components) == 3)
    fleet.kill("coordinator", signal.SIGTERM)
    fleet.restart("coordinator")
    assert eventually(lambda: fleet.status().get("settings"))["components"] == 3
    assert change(fleet, "components=") == "The fleet now has components=1.\n"
    eventually(lambda: len(fleet.model("pump").components) == 1)


def test_one_agent_gets_an_alarm_setting_of_its_own(fleet):
    def tolerance():
        return fleet.model("pump").extras["alarms.baseline.tolerances"][0]

    before = tolerance()
    assert "pump now has alarm-shift=30" in change(fleet, "alarm-shift=30", "--agent", "pump")
    eventually(lambda: tolerance() > 5 * before)
    assert "These keep a value of their own: pump" in change(fleet, "alarm-shift=4")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["components"], "give KEY=VALUE"),
        (["components=2", "robust=true"], "cannot change without a new model"),
        (["components=2", "--agent", "pump"], "the same for the whole fleet"),
    ],
)
def test_a_refused_change_names_its_cause_and_changes_nothing(fleet, arguments, cause):
    before = fleet.status()["settings"]
    command = [COMMAND, "admin", "set", *arguments, "--state", fleet.state]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert re.fullmatch(f"Error: .*{cause}.*\n", result.stderr)
    assert fleet.status()["settings"] == before
