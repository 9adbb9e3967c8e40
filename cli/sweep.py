"""`grassroots sweep`."""

import math
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grassroots.cli.options import PATH, gather, options
from grassroots.cli.progress import INTERRUPTED, bar
from grassroots.core.settings.base import read_toml
from grassroots.core.settings.sweeping import Sweeping

if TYPE_CHECKING:
    from grassroots.experiments.sweeps.results import Results

_LINES_SHOWN = 60


@click.command()
@click.argument("file", type=PATH)
@options(Sweeping)
def sweep(file: Path, **values: Any) -> None:
    """Run every combination of the values that an experiment FILE lists.

    FILE is TOML, with data and any of simulate's options as keys. Give the same command again to
    go on with a sweep that was interrupted or extended.
    """
    from grassroots.experiments.sweeps.grid import make_grid
    from grassroots.experiments.sweeps.running import run_grid

    table = read_toml(file)
    defaults = {name: table.pop(name) for name in Sweeping.model_fields if name in table}
    if isinstance(defaults.get("out"), str):
        defaults["out"] = file.parent / defaults["out"]
    place = gather(Sweeping, values, **defaults)
    grid = make_grid(table, file.parent)
    over = f" over {', '.join(grid.axes).replace('_', '-')}" if grid.axes else ""
    click.echo(f"{len(grid.runs):,} run{'s' * (len(grid.runs) > 1)}{over}")
    for reason, count in grid.skipped.items():
        click.echo(f"Left out {count:,}: {reason}")
    try:
        with bar("Sweeping") as progress:
            results = run_grid(grid, place, progress)
    except KeyboardInterrupt:
        click.echo("Interrupted. The same command goes on from here.", err=True)
        sys.exit(INTERRUPTED)
    if results.finished:
        _show(results)
        click.echo(f"results.csv and the plots are in {place.out}")
    _show_failures(results)


def _show(results: "Results") -> None:
    from grassroots.experiments.sweeps.figure import describe

    if results.reused:
        click.echo(f"Kept {results.reused:,} from before")
    measure, groups = results.measure, results.groups
    what = "mean square deviation" if measure == "msd_db" else "disagreement (with no reference)"
    click.echo(f"Final {what}:")
    for group in groups[:_LINES_SHOWN]:
        figure = "no reference"
        if final := group.final(measure):
            margin = "" if math.isnan(final.margin_db) else f" ± {final.margin_db:.1f}"
            figure = f"{final.mean_db:6.1f}{margin} dB"
        late = sum(result.ending == "timeout" for result in group.results)
        click.echo(f"  {figure:<18}{describe(group.labels)}" + f" ({late} timed out)" * (late > 0))
    if len(groups) > _LINES_SHOWN:
        click.echo(f"  and {len(groups) - _LINES_SHOWN:,} more")


def _show_failures(results: "Results") -> None:
    from grassroots.experiments.sweeps.figure import describe

    examples = {reason: run for run, reason in reversed(results.failed)}
    for reason, count in Counter(reason for _, reason in results.failed).most_common(_LINES_SHOWN):
        which = (
            f" ({'as ' * (count > 1)}{labels})"
            if (labels := describe(examples[reason].labels))
            else ""
        )
        click.echo(f"Error: {count:,} run{'s' * (count > 1)} failed{which}: {reason}", err=True)
    if results.failed:
        sys.exit(1)
