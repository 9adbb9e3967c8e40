"""`grassroots sweep`."""

import math
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grassroots.cli.options import PATH, gather, options
from grassroots.cli.progress import INTERRUPTED, bar
from grassroots.core.settings.base import read_toml
from grassroots.core.settings.commands import Sweeping

if TYPE_CHECKING:
    from grassroots.experiments.sweeps.groups import Group
    from grassroots.experiments.sweeps.results import Results
    from grassroots.experiments.sweeps.runs import Run

_LINES_SHOWN = 60
_MEASURES = {"msd_db": "mean square deviation", "disagreement_db": "disagreement"}


@click.command()
@click.argument("file", type=PATH)
@options(Sweeping)
@click.option("--live", is_flag=True, help="Run real agent processes, not the simulator.")
def sweep(file: Path, live: bool, **values: Any) -> None:
    """Run every combination of the values that an experiment FILE lists.

    FILE is TOML, with data and any of simulate's options as keys. Give the same command again to
    go on with a sweep that was interrupted or extended.
    """
    from grassroots.experiments.sweeps.grid import make_grid
    from grassroots.experiments.sweeps.running import run_grid

    table = read_toml(file)
    table |= {"live": True} if live else {}
    own = [key for key in table if key.replace("-", "_") in Sweeping.model_fields]
    defaults = {key: table.pop(key) for key in own}
    if isinstance(defaults.get("out"), str):
        defaults["out"] = file.parent / defaults["out"]
    place = gather(Sweeping, values, **defaults)
    grid = make_grid(table, file.parent)
    over = f" over {', '.join(grid.axes).replace('_', '-')}" if grid.axes else ""
    beside = ", and their baselines" * place.baselines
    click.echo(f"{len(grid.runs):,} run{'s' * (len(grid.runs) > 1)}{over}{beside}")
    _show_left_out(grid.skipped)
    try:
        with bar("Sweeping") as progress:
            results = run_grid(grid, place, progress)
    except KeyboardInterrupt:
        click.echo("Interrupted. The same command goes on from here.", err=True)
        sys.exit(INTERRUPTED)
    _show_left_out(Counter(reason for _, reason in results.refused))
    if results.finished:
        _show(results)
        click.echo(f"The tables and the figures are in {place.out}")
    _show_failures(results)


def _show_left_out(counts: Mapping[str, int]) -> None:
    for reason, count in counts.items():
        click.echo(f"Left out {count:,}: {reason}")


def _show(results: "Results") -> None:
    if results.reused:
        click.echo(f"Kept {results.reused:,} from before")
    measure, groups = results.measure, results.groups
    share = results.sweeping.steady if results.sweeping.against else 0
    what = _MEASURES.get(measure, measure)
    click.echo(f"Steady-state {what}:" if share else f"Final {what}:")
    for group in groups[:_LINES_SHOWN]:
        late = sum(result.ending == "timeout" for result in group.results)
        remarks = f" ({late} timed out)" * (late > 0)
        remarks += " (not settled)" * (not group.has_settled(measure, share))
        click.echo(f"  {_figure(group, measure, share):<17} {_name(group)}{remarks}")
    if len(groups) > _LINES_SHOWN:
        click.echo(f"  and {len(groups) - _LINES_SHOWN:,} more")


def _figure(group: "Group", measure: str, share: float) -> str:
    from grassroots.experiments.sweeps.groups import in_decibels

    if (found := group.steady(measure, share)) is None:
        return "no reference" if measure == "msd_db" else "not measured"
    mean, margin, unit = ("6.1f", ".1f", " dB") if in_decibels(measure) else ("6.5g", ".2g", "")
    spread = "" if math.isnan(found.margin) else f" ± {found.margin:{margin}}"
    return f"{found.mean:{mean}}{spread}{unit}"


def _name(source: "Group | Run") -> str:
    from grassroots.experiments.sweeps.style import describe

    return ", ".join(filter(None, (source.baseline, describe(source.labels))))


def _show_failures(results: "Results") -> None:
    examples = {reason: run for run, reason in reversed(results.failed)}
    for reason, count in Counter(reason for _, reason in results.failed).most_common(_LINES_SHOWN):
        which = f" ({'as ' * (count > 1)}{labels})" if (labels := _name(examples[reason])) else ""
        click.echo(f"Error: {count:,} run{'s' * (count > 1)} failed{which}: {reason}", err=True)
    if results.failed:
        sys.exit(1)
