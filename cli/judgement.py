"""The measures of `--labels`, as lines for a terminal."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from grassroots.protocol.messages import printable

_MACHINES_SHOWN = 12
_INCIDENTS_SHOWN = 12
_TITLES = ("", "false", "caught", "Fc", "pages", "F1", "median delay")


def judgement_lines(summary: dict[str, Any], where: str) -> Iterator[str]:
    """`where` says where to find every incident."""
    pooled, machines = summary["pooled"], summary["machines"]
    if not machines:
        yield printable(f"Nothing was judged: no row has a label in {summary['column']}.")
        return
    yield printable(
        f"Alarms against the labels in {summary['column']}, on {pooled['healthy_rows']:,} healthy "
        f"and {pooled['faulty_rows']:,} faulty rows:"
    )
    table = [_cells(printable(m["agent"]), m) for m in machines[:_MACHINES_SHOWN]]
    yield from _aligned([_TITLES, *[_cells("pooled", pooled)] * (len(machines) > 1), *table])
    if (others := len(machines) - _MACHINES_SHOWN) > 0:
        yield f"  and {others:,} more, in summary.json"
    yield "false: healthy rows in alarm. pages: false alarms per 10,000 healthy rows."
    yield from summary["notes"]
    if not pooled["incidents"]:
        return
    yield f"Incidents ({where}):"
    incidents = ((m["agent"], incident) for m in machines for incident in m["first_incidents"])
    for name, incident in islice(incidents, _INCIDENTS_SHOWN):
        yield printable(f"  {name}, " * (len(machines) > 1) or "  ") + _describe(incident)
    if (others := pooled["incidents"] - _INCIDENTS_SHOWN) > 0:
        yield f"  and {others:,} more"


def _cells(name: str, measures: dict[str, Any]) -> tuple[str, ...]:
    def shown(key: str, spec: str) -> str:
        return "–" if measures[key] is None else format(measures[key], spec)

    delay = measures["median_delay_rows"]
    return (
        name,
        shown("false", ".1%"),
        f"{measures['incidents_caught']:,} of {measures['incidents']:,}",
        shown("fc", ".2f"),
        shown("pages", ",.1f"),
        shown("f1", ".2f"),
        "–" if delay is None else _rows(delay),
    )


def _aligned(table: list[tuple[str, ...]]) -> Iterator[str]:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for name, *cells in table:
        yield "  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)])


def _describe(incident: dict[str, Any]) -> str:
    delay, time = incident["delay_rows"], incident["time"]
    fate = "missed" if delay is None else f"caught after {_rows(delay)}"
    when = f" ({printable(time)})" if time else ""
    return f"row {incident['row']:,}{when}, for {_rows(incident['rows'])}: {fate}"


def _rows(count: float) -> str:
    return f"{count:,.1f}".removesuffix(".0") + " row" + "s" * (count != 1)
