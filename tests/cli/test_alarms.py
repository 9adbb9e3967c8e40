"""`grassroots alarms`, and how long the record that it reads is kept."""

import json
import time
from contextlib import closing
from datetime import datetime

import pytest
from click.testing import CliRunner

from grassroots.cli.alarms import alarms
from grassroots.coordinator.events import Events
from grassroots.coordinator.recorder import Recorder
from grassroots.core.errors import SettingsError
from grassroots.protocol.messages import Event
from support.fleet import Fleet, eventually

DAY_S = 86_400
# Each event's agent, kind and age in days, oldest first. The fan's alarm is open, as is the last.
HISTORY = [
    ("fan", "raised", 500),
    ("pump", "raised", 450),
    ("pump", "cleared", 449),
    ("pump", "raised", 30),
    ("pump", "cleared", 3),
    ("pump", "raised", 0.01),
]


@pytest.fixture
def state(tmp_path):
    (folder := tmp_path / "coordinator").mkdir()
    events, now_s = Events(), time.time()
    # Events do not arrive in the order in which they happened: the fan's comes last.
    for number, (name, kind, days) in enumerate([*HISTORY[1:], HISTORY[0]], start=1):
        events.add(name, Event(1, number, kind, "shift", at_s=now_s - days * DAY_S), 2, 0)
    with closing(Recorder(folder)) as recorder:
        recorder.write(events.unwritten())
    return folder


def printed(state, *options):
    arguments = ["--state", str(state), *options]
    return CliRunner().invoke(alarms, arguments, catch_exceptions=False).stdout


def listed(state, *options):
    """The events' ages, in days."""
    events = json.loads(printed(state, "--json", *options))
    times = [datetime.fromisoformat(event["time"]).timestamp() for event in events]
    return pytest.approx([(time.time() - time_s) / DAY_S for time_s in times], abs=0.005)


@pytest.mark.parametrize(
    ("options", "ages"),
    [
        ([], [500, 450, 449, 30, 3, 0.01]),
        (["--agent", "fan"], [500]),
        (["--since", "7d"], [3, 0.01]),
        (["--since", "2h"], [0.01]),
        (["--open"], [500, 0.01]),
        (["--open", "--agent", "pump"], [0.01]),
        (["--open", "--since", "40d"], [0.01]),
    ],
    ids=str,
)
def test_the_filters_choose_the_same_events_in_the_table_and_in_json(state, options, ages):
    assert listed(state, *options) == ages
    _, *lines = printed(state, *options).splitlines()
    expected = [[name, kind] for name, kind, days in HISTORY if days in ages]
    assert [line.split()[2:4] for line in lines] == expected


def test_since_takes_a_date(state):
    date = datetime.fromtimestamp(time.time() - 40 * DAY_S).date()
    assert listed(state, "--since", date.isoformat()) == [30, 3, 0.01]


@pytest.mark.parametrize("options", [["--agent", "fa%"], ["--agent", "fan", "--since", "1d"]])
def test_a_filter_that_matches_nothing_says_so(state, options):
    assert printed(state, *options) == "No events match.\n"
    assert printed(state, "--json", *options) == "[]\n"


@pytest.mark.parametrize("since", ["yesterday", "-2h", "2026-13-01", ""])
def test_a_wrong_time_is_refused(state, since):
    with pytest.raises(SettingsError, match="is no duration such as 7d, nor a date"):
        printed(state, "--since", since)


@pytest.mark.parametrize(
    ("options", "ages"), [([], [500, 30, 3, 0.01]), (["--retention", "7d"], [500, 3, 0.01])]
)
def test_a_coordinator_deletes_old_events_unless_they_are_open(state, options, ages):
    before = printed(state)
    with Fleet(state.parent) as fleet:
        fleet.coordinator("-p", 1, *options)
        eventually(lambda: printed(state) != before)
    assert listed(state) == ages
