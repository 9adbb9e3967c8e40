"""`grassroots graph`: which variables depend on which."""

from pathlib import Path
from typing import Any

import click

from grassroots.cli.options import Sectioned, gather, options
from grassroots.core.errors import SettingsError
from grassroots.core.folder import make_folder
from grassroots.core.settings.commands import GraphCommand
from grassroots.core.settings.graphing import Graphing
from grassroots.core.settings.reading import Reading

_EDGES_SHOWN = 10


@click.command(cls=Sectioned)
@click.argument("data", nargs=-1, required=True, metavar="DATA...|MODEL")
@options(GraphCommand, skip=("time_column", "labels", "mode_column", "follow", "rate", "period"))
def graph(data: tuple[str, ...], **values: Any) -> None:
    """Learn which variables depend on which.

    An edge joins two columns that are still correlated once all the others are known. Give
    files of rows, which are pooled, or any agent's model.npz for the whole network's graph.
    """
    settings = gather(GraphCommand, values)

    from grassroots.reports.files import escaped
    from grassroots.reports.graphs.input import graph_of_files
    from grassroots.reports.graphs.output import FILES, write_graph
    from grassroots.reports.graphs.picture import describe

    outputs = {(settings.out / name).resolve() for name in FILES}
    if lost := [spec for spec in data if Path(spec).resolve() in outputs]:
        raise SettingsError(f"the results would replace {lost[0]}: choose another --out")
    make_folder(settings.out)
    learned = graph_of_files(data, settings.only(Graphing), settings.only(Reading), _tell)
    for note in learned.notes:
        _tell(escaped(note))
    write_graph(learned, settings.out)
    edges = learned.edges
    click.echo(
        f"{describe(learned)}: {len(edges):,} edge{'s' * (len(edges) != 1)} among "
        f"{len(learned.names):,} column{'s' * (len(learned.names) != 1)}, "
        f"from {learned.rows:,.0f} rows"
    )
    for source, target, correlation in edges[:_EDGES_SHOWN]:
        click.echo(escaped(f"  {correlation:+.3f}  {source} -- {target}"))
    if learned.fdr is None:
        click.echo("These edges were not tested, so they have no false-discovery rate.")
    elif doubtful := learned.doubtful_pairs:
        click.echo(
            f"pairs.csv ranks {doubtful:,} more that the fit links, but chance could explain."
        )
    click.echo(
        f"edges.csv, pairs.csv, precision.csv, graph.graphml and graph.png are in {settings.out}"
    )


def _tell(note: str) -> None:
    click.echo(f"Note: {note}", err=True)
