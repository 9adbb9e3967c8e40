"""`grassroots status` names the cause of each kind of trouble, with real processes."""

import json
import signal
import socket
import subprocess

import pytest

from support.fleet import Fleet, eventually, free_port
from support.shell import grassroots
from support.watching import write_rows


def status(folder, *options):
    return grassroots("status", "--state", folder, *options).stdout


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """One healthy agent, and one with each kind of trouble."""
    folder = tmp_path_factory.mktemp("fleet")
    rows = write_rows(folder / "rows.csv", list("xyz"), 300)
    with Fleet(folder) as fleet, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        listen = f"127.0.0.1:{free_port()}"
        fleet.coordinator("-p", 2, "--silence", "10s", listen=listen)
        fleet.agent("[red]well", "--source", rows, "--dial-only", folder="well")
        eventually(fleet.agents)

        quiet = fleet.agent("quiet", "--source", "-", stdin=subprocess.PIPE)
        quiet.stdin.write(rows.read_bytes() + b"1,2\n")
        quiet.stdin.flush()
        advertised = f"127.0.0.1:{deaf.getsockname()[1]}"
        fleet.agent(
            "hidden", "--source", rows, "--listen", "127.0.0.1:0", "--advertise", advertised
        )
        fleet.agent("misfit", "--source", write_rows(folder / "other.csv", list("pqr"), 300))
        grassroots("admin", "init", "--state", folder / "elsewhere", "--advertise", listen)
        fleet.agent("foreign", "--source", rows, token=folder / "elsewhere" / "token")
        eventually(lambda: {"quiet", "hidden"} <= fleet.agents().keys())
        yield fleet


def line_about(fleet, name, words):
    """The line of the command's output that has both, once the coordinator knows."""
    eventually(lambda: words in json.dumps(fleet.status()))
    lines = [line for line in status(fleet.state).splitlines() if words in line and name in line]
    assert lines
    return lines[0]


def test_an_old_token(fleet):
    old = fleet.folder / "old-token"
    old.write_bytes((fleet.state / "token").read_bytes())
    fleet.processes["misfit"].wait(60)
    grassroots("admin", "token", "--state", fleet.state)
    assert fleet.agent("late", token=old).wait(60) == 1
    assert "Refused late" in line_about(fleet, "late", "wrong token")
    assert "late is not running" in (own := status(fleet.folder / "late"))
    assert "wrong token" in own


def test_another_coordinators_token(fleet):
    eventually(lambda: fleet.status().get("failed_handshakes"))
    assert "wrong token, from another coordinator" in status(fleet.state)
    own = fleet.folder / "foreign"
    eventually(lambda: "wrong token" in fleet.log("foreign"))
    assert "running, but has not joined" in eventually(
        lambda: "wrong token" in (text := status(own)) and text
    )


def test_mismatched_columns(fleet):
    assert fleet.processes["misfit"].wait(60) == 1
    problem = json.loads(status(fleet.folder / "misfit", "--json"))["problems"][0]
    assert " z" in problem
    assert " z" in line_about(fleet, "misfit", "column")


def test_an_unreachable_address(fleet):
    assert "advertised address 127.0.0.1:" in line_about(fleet, "hidden", "unreachable")


def test_a_silent_source(fleet):
    assert line_about(fleet, "quiet", "is silent") == "  quiet: its source is silent"
    assert eventually(lambda: "Problem: its source is silent" in status(fleet.folder / "quiet"))


def test_lines_that_were_skipped(fleet):
    eventually(lambda: fleet.agents()["quiet"]["counters"].get("rows_skipped"))
    assert "quiet: lines that could not be read (see its log): 1\n" in status(fleet.state)


def test_a_healthy_agent(fleet):
    eventually(lambda: fleet.status().get("explained_variance_ratio"))
    text = status(fleet.state)
    assert "of the variance of 3 columns" in text
    row = next(line for line in text.splitlines() if line.startswith("[red]well"))
    assert row.split()[:4] == ["[red]well", "ok", "ended", "300"]
    assert status(fleet.folder / "well") == "[red]well is running, and has joined.\n"


def test_a_network_whose_only_source_never_speaks_and_then_stops(tmp_path):
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 1)
        fleet.agent("mute", "--source", "-", stdin=subprocess.PIPE)
        eventually(fleet.agents)
        assert "all are silent so far" in status(fleet.state)
        fleet.kill("mute")
        assert json.loads(status(tmp_path / "mute", "--json"))["running"] is False
        fleet.kill("coordinator", signal.SIGTERM)
        assert "is not running" in grassroots("status", "--state", fleet.state, status=1).stderr


@pytest.mark.parametrize("content", [None, b"", b"[]", b"\xff"])
def test_a_folder_that_is_neither_roles(tmp_path, content):
    if content is not None:
        (tmp_path / "status.json").write_bytes(content)
    error = grassroots("status", "--state", tmp_path, status=1).stderr
    assert ("no coordinator or agent" if content is None else "is damaged") in error
