"""`grassroots alarms`. A year of a large fleet is many lines, so SQLite does most of the work."""

import sys
import time
from datetime import datetime
from pathlib import Path

import click

from grassroots.coordinator.archive import Filter, select
from grassroots.core.errors import SettingsError

_HEADS = ("Time", "Agent", "Event", "Cause", "Ended", "About")
_COLUMNS = """
    datetime(time_s, 'unixepoch', 'localtime'),
    agent,
    json_extract(json, '$.event'),
    json_extract(json, '$.cause'),
    CASE WHEN is_open THEN 'open'
        ELSE ifnull(datetime(json_extract(json, '$.ended'), 'localtime'), '') END,
    CASE WHEN json_extract(json, '$.muted') THEN '[muted] ' ELSE '' END
    || CASE WHEN part_of IS NULL THEN '' ELSE '[fleet-wide] ' END
    || ifnull('row ' || json_extract(json, '$.row') || ' ', '')
    || ifnull('at ' || json_extract(json, '$.source_time') || ' ', '')
    || coalesce(
        nullif(json_extract(json, '$.detail'), ''),
        (SELECT group_concat(value, ', ') FROM json_each(events.json, '$.sensors')),
        ''
    )
"""


@click.command()
@click.option(
    "--state",
    type=click.Path(path_type=Path),
    required=True,
    envvar="GRASSROOTS_STATE",
    help="The coordinator's folder.",
)
@click.option("--agent", metavar="NAME", help="Only this agent's.")
@click.option("--since", metavar="TIME", help="Only the last 7d or 2h, say, or from 2026-03-01.")
@click.option("--open", "only_open", is_flag=True, help="Only what has not ended.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON array.")
def alarms(
    state: Path, agent: str | None, since: str | None, only_open: bool, as_json: bool
) -> None:
    """List the recorded events, oldest first. The coordinator need not be running."""
    if agent is not None and not agent.isprintable():
        raise SettingsError(f"{agent!r} cannot name an agent")
    wanted = Filter(agent, None if since is None else _start_s(since), only_open)
    if as_json:
        sys.stdout.write(
            "[" + ",\n".join([row[0] for row in select(state, "json", wanted)]) + "]\n"
        )
    elif rows := select(state, _COLUMNS, wanted):
        sys.stdout.write(_table([_HEADS, *rows]))
    else:
        click.echo("No events match." if wanted != Filter() else "No events are recorded.")


def _start_s(since: str) -> float:
    try:
        return datetime.fromisoformat(since).timestamp()
    except (ValueError, OverflowError):
        from grassroots.core.settings.base import to_seconds

    try:
        if (duration_s := float(to_seconds(since))) >= 0:
            return time.time() - duration_s
    except ValueError:
        pass
    raise SettingsError(
        f"since: {since!r} is no duration such as 7d, nor a date such as 2026-03-01"
    )


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, {row[index] for row in rows})) for index in range(len(_HEADS) - 1)]
    layout = "".join(f"%-{width}s  " for width in widths) + "%s"
    lines = [(layout % row).rstrip() for row in rows]
    return "\n".join([line if line.isprintable() else _printable(line) for line in lines]) + "\n"


def _printable(line: str) -> str:
    """A sensor's name comes from a file, and must not steer the terminal."""
    return "".join(c if c.isprintable() else " " for c in line)
