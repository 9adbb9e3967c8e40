"""`grassroots readings`."""

from pathlib import Path

import click

from grassroots.agents.readings import excerpt_files, read_excerpt
from grassroots.cli.options import PATH
from grassroots.core.columns import listing
from grassroots.core.errors import SettingsError, StorageError
from grassroots.core.excerpt import Excerpt
from grassroots.core.files import write_atomically
from grassroots.protocol.messages import printable
from grassroots.streams.sinks import open_sink


@click.command()
@click.argument("event", required=False, metavar="[NUMBER|last]")
@click.option(
    "--state", type=PATH, required=True, envvar="GRASSROOTS_STATE", help="The agent's folder."
)
@click.option(
    "--out", type=PATH, help="A .png, .svg or .csv file, or - for CSV. By default, a PNG here."
)
def readings(event: str | None, state: Path, out: Path | None) -> None:
    """List the events whose readings an agent has kept, or draw those of one.

    Run it on the agent's own machine: the readings are never sent anywhere.
    """
    files = excerpt_files(state)
    if not files and not (state / "agent.json").exists():
        raise StorageError(f"{state} is not an agent's state folder")
    if event is None and out is None:
        _list(files)
        return
    number = _choose(event or "last", files)
    excerpt, out = read_excerpt(files[number]), out or Path(f"readings-{number}.png")
    if str(out) == "-":
        _print_csv(excerpt)
        return
    if out.suffix.lower() == ".csv":
        write_atomically(out, b"", private=True)
        _print_csv(excerpt, str(out))
    elif out.suffix.lower() in (".png", ".svg"):
        from grassroots.reports.excerpts import draw_excerpt
        from grassroots.reports.files import write_figure

        write_figure(out, draw_excerpt(excerpt))
    else:
        raise SettingsError(f"--out takes a .png, .svg or .csv file, and not {out}")
    click.echo(f"Written to {out}")


def _choose(event: str, files: dict[int, Path]) -> int:
    if not files:
        raise StorageError("no readings are kept: this agent has had no event")
    numbers = {str(number): number for number in files} | {"last": max(files)}
    if event not in numbers:
        raise SettingsError(
            f"there is no event {event!r}: give {min(files)} to {max(files)}, or last"
        )
    return numbers[event]


def _list(files: dict[int, Path]) -> None:
    if not files:
        click.echo("No readings are kept: this agent has had no event.")
        return
    lines = [("Number", "Kept at", "Source's time", "Row", "Event", "Cause", "Sensors")]
    for number, path in files.items():
        try:
            event = read_excerpt(path).event
        except StorageError as error:
            click.echo(error, err=True)
            continue
        kept, time, row, kind, cause = (
            printable(str(event.get(key, "-"))) for key in ("kept", "time", "row", "event", "cause")
        )
        lines.append((str(number), kept, time, row, kind, cause, listing(event["sensors"], 3)))
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
    click.echo("To draw one, add its number, or last.")


def _print_csv(excerpt: Excerpt, destination: str = "-") -> None:
    table = {"row": excerpt.numbers} | ({"time": excerpt.times} if any(excerpt.times) else {})
    table = {f"_{name}" if name in excerpt.columns else name: v for name, v in table.items()}
    with open_sink(destination, append=True) as sink:
        sink.write(table | dict(zip(excerpt.columns, excerpt.rows.T, strict=True)))
