from importlib.metadata import version

from rich.console import Console

from grassroots.cli.status import _show_network
from grassroots.coordinator import admin
from support.dashboard import network, views
from support.simulated import look, operate, status_of


def test_the_terminal_shows_versions_mutes_and_a_split():
    fleet = network(3, monitor=True, allow_faults=True)
    machine = fleet.coordinator
    fleet.at(1, lambda: machine.mute(machine.membership.named("a1"), 7200, 1))
    operate(fleet, 1, admin.inject, {"agents": "a2", "partition": True})
    seen = look(fleet, 10, lambda: status_of(fleet))
    views(fleet, 10)
    _show_network(console := Console(record=True, width=120), seen[0])
    text = console.export_text()
    assert text.count(version("grassroots")) == 3
    assert "a1: for another 120 min" in text
    assert "split into 2 parts, which cannot agree: a0, a1; a2" in text
