"""`grassroots status`."""

import asyncio
import fcntl
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from grassroots.cli.options import PATH
from grassroots.coordinator.client import command
from grassroots.core.errors import NetworkError, StorageError
from grassroots.protocol.messages import printable
from grassroots.reports.notices import concerns, notices

_STYLES = {"ok": "green", "unwell": "yellow", "suspect": "red", "dead": "red", "left": "dim"}
_WATCH = {
    "alarm": "alarm",
    "standing": "standing",
    "warming_up": "warming up",
    "muted_for_s": "muted",
}
# Of each section, so that a large fleet's status fits a screen. --json has the rest.
_LINES_MAX = 10
_LOSSES = {
    "rows_skipped": "lines that could not be read (see its log)",
    "rows_dropped": "rows that came too fast",
    "scores_dropped": "scores that were not delivered",
}


@click.command()
@click.option(
    "--state",
    type=PATH,
    required=True,
    envvar="GRASSROOTS_STATE",
    help="The coordinator's folder, or an agent's.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, as /api/status does.")
def status(state: Path, as_json: bool) -> None:
    """Show a running network's agents, links and model, and why an agent is unwell."""
    if (state / "control.json").exists():
        content, show = _ask_coordinator(state), _show_network
    else:
        content, show = _read_agent(state), _show_agent
    if as_json:
        click.echo(json.dumps(content, indent=1))
    else:
        show(Console(markup=False, highlight=False, emoji=False), content)


def _ask_coordinator(state: Path) -> Any:
    if not _is_held(state):
        raise NetworkError(f"the coordinator of {state} is not running")
    return json.loads(asyncio.run(command(state, "status")))


def _read_agent(state: Path) -> dict[str, Any]:
    path = state / "status.json"
    try:
        record = json.loads(path.read_bytes())
        name, joined, problems = record["name"], record["joined"], list(record["problems"])
    except (FileNotFoundError, NotADirectoryError):
        raise StorageError(f"no coordinator or agent has left a status in {state}") from None
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{path} is damaged: {error!r}") from error
    running = _is_held(state)
    return {"name": name, "running": running, "joined": running and joined, "problems": problems}


def _is_held(state: Path) -> bool:
    try:
        with (state / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count / 1e3:.0f} kB"


def cause(alarm: dict[str, Any]) -> str:
    return str(alarm["cause"]) + f" ({', '.join(alarm['sensors'])})" * bool(alarm["sensors"])


def _say(console: Console, line: str, style: str = "") -> None:
    console.print(printable(line), style=style, soft_wrap=True)


def _show_agent(console: Console, agent: dict[str, Any], /) -> None:
    joined = "running, and has joined" if agent["joined"] else "running, but has not joined"
    _say(console, f"{agent['name']} is {joined if agent['running'] else 'not running'}.", "bold")
    for problem in agent["problems"]:
        _say(console, f"{'Problem' if agent['running'] else 'Last problem'}: {problem}", "yellow")


def _show_network(console: Console, network: dict[str, Any], /) -> None:
    agents, links = network["agents"], network["links"]
    healthy, up = sum(a["health"] == "ok" for a in agents), sum(link["up"] for link in links)
    _say(
        console,
        f"{healthy} of {len(agents)} agents healthy · {up} of {len(links)} links up",
        "bold",
    )
    if found := concerns(network):
        _say(console, " · ".join(found), "yellow")
    for line in _progress(network):
        _say(console, line)
    if agents:
        console.print()
        console.print(_agents_table(agents, network["accounts"]))
    down = [" – ".join(link["agents"]) for link in links if link["state"] == "down"]
    # What needs attention comes last, where a long table cannot scroll it away.
    sections = {
        "In the model, from agents that are absent": _some(list(_absent(network["accounts"]))),
        "Muted": _some([_mute(agent) for agent in agents if agent["muted_for_s"]]),
        "Left out": _some(list(_left_out(agents))),
        "Recent events": [_event(event, network) for event in network["alarms"][-_LINES_MAX:]],
        "Open": _some([_event(e, network) for e in network["open"] if "part_of" not in e]),
        "Links that are down": _some(down),
        "Problems": [f"{a['name']}: {problem}" for a in agents for problem in a["problems"]]
        + notices(network),
    }
    for title, lines in sections.items():
        if lines:
            console.print(f"\n{title}", style="bold")
        for line in lines:
            _say(console, f"  {line}")


def _progress(network: dict[str, Any]) -> list[str]:
    lines = []
    if latest := network["latest"]:
        parts = [f"{latest['rows']:,} rows read", f"{latest['rounds']:,.0f} rounds"]
        parts.append(f"{size(latest['bytes_sent'])} sent between agents")
        for name, field in (("disagreement", "disagreement_db"), ("MSD", "msd_db")):
            if latest[field] is not None:
                parts.append(f"{name} {latest[field]:.1f} dB")
        lines.append(" · ".join(parts))
    if accounts := [account for account in network["accounts"] if account["rows"]]:
        rows, count = sum(account["rows"] for account in accounts), len(accounts)
        again = ", and is being counted again" * network["recounting"]
        lines.append(f"The model has {rows:,} rows from {count} agent{'s' * (count != 1)}{again}")
    if ratios := network["explained_variance_ratio"]:
        shares = ", ".join(f"{ratio:.1%}" for ratio in ratios[:5]) + ", …" * (len(ratios) > 5)
        lines.append(
            f"The model explains {sum(ratios):.1%} of the variance "
            f"of {len(network['columns'])} columns: {shares}"
        )
    if network["error_db"] is not None:
        lines.append(f"It is within {network['error_db']:.0f} dB of the PCA of all its rows")
    return lines


def _agents_table(agents: list[dict[str, Any]], accounts: list[dict[str, Any]]) -> Table:
    counted = {account["name"]: account["rows"] for account in accounts}
    table = Table(box=None, header_style="bold", pad_edge=False)
    for title in ("agent", "health", "source"):
        table.add_column(title, overflow="fold", no_wrap=title == "source")
    for title in ("rows", "in model", "rounds", "sent", "distance"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("version", no_wrap=True)
    for agent in agents:
        counters, health = agent["counters"], agent["health"]
        present = health in ("ok", "unwell")
        table.add_row(
            Text(printable(agent["name"])),
            Text(
                ", ".join(
                    [health, *(word for key, word in _WATCH.items() if present and agent[key])]
                ),
                "magenta" if present and (agent["alarm"] or agent["standing"]) else _STYLES[health],
            ),
            agent["source"] if present and agent["source"] else "-",
            f"{counters['rows']:,}" if counters else "-",
            f"{counted[agent['name']]:,}" if agent["name"] in counted else "-",
            f"{counters['rounds']:,}" if counters else "-",
            size(counters["bytes_sent"] + counters["bytes_reported"]) if counters else "-",
            "-" if agent["distance"] is None else f"{agent['distance']:.1e}",
            Text(printable(agent["version"] or "-")),
        )
    return table


def _absent(accounts: list[dict[str, Any]]) -> Iterator[str]:
    for account in accounts:
        if account["kept_by"]:
            yield f"{account['name']}: {account['rows']:,} rows, kept by {account['kept_by']}"


def _left_out(agents: list[dict[str, Any]]) -> Iterator[str]:
    for agent in agents:
        for counter, what in _LOSSES.items():
            if count := agent["counters"].get(counter):
                yield f"{agent['name']}: {what}: {count:,}"


def _mute(agent: dict[str, Any]) -> str:
    return f"{agent['name']}: for another {math.ceil(agent['muted_for_s'] / 60):,} min"


def _event(event: dict[str, Any], network: dict[str, Any]) -> str:
    when = f"{max(network['time_s'] - event['time_s'], 0):,.0f} s ago"
    detail = event["detail"] and f": {event['detail']}"
    return f"{when}, {event['agent']} {event['event']}: {cause(event)}{detail}"


def _some(lines: list[str]) -> list[str]:
    others = len(lines) - _LINES_MAX
    return lines[:_LINES_MAX] + [f"and {others:,} more"] * (others > 0)
