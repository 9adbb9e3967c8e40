"""`grassroots reproduce`: the papers' figures."""

from typing import Any, Literal

import click
from click.core import ParameterSource

from grassroots.cli.options import gather, options
from grassroots.cli.progress import bar
from grassroots.core.errors import SettingsError
from grassroots.core.settings.reproducing import Reproducing


@click.command()
@click.argument("figure", type=click.Choice(["synthetic", "mnist", "graphs"], case_sensitive=False))
@options(Reproducing)
def reproduce(figure: Literal["synthetic", "mnist", "graphs"], **values: Any) -> None:
    """Reproduce the papers' figures.

    synthetic and mnist compare Riemannian diffusion with centralized and non-cooperative
    learning. graphs measures how well the graphical models recover known edges.
    """
    settings = gather(Reproducing, values)
    if figure == "graphs":
        _graphs(settings)
    else:
        _diffusion(figure, settings)
    click.echo(f"The figures and summary.json are in {settings.out}")


def _graphs(settings: Reproducing) -> None:
    from grassroots.experiments.reproductions.graphs import reproduce_graphs

    if unused := sorted(settings.model_fields_set & {"topology", "combine"}):
        raise SettingsError(f"{unused[0]} applies to synthetic and mnist, not to graphs")
    summary = reproduce_graphs(settings.out, settings.runs, settings.data, settings.seed)
    click.echo("Area under the ROC curve:")
    for family, areas in summary["auc"].items():
        click.echo(f"  {family}: {', '.join(f'{name} {area:.3f}' for name, area in areas.items())}")


def _diffusion(figure: Literal["synthetic", "mnist"], settings: Reproducing) -> None:
    from grassroots.experiments.reproductions.diffusion import message_note, reproduce_diffusion

    # GRASSROOTS_DATA may be set for the other figures.
    typed = click.get_current_context().get_parameter_source("data") is ParameterSource.COMMANDLINE
    if figure == "synthetic" and typed:
        raise SettingsError("data applies to mnist and graphs: synthetic generates its rows")
    with bar(f"Reproducing {figure}") as progress:
        summary = reproduce_diffusion(figure, settings, progress)
    click.echo("Mean square deviation over the last fifth of the rounds:")
    steady = summary["steady_msd_db"] | summary["baseline_steady_msd_db"]
    for method in sorted(steady, key=steady.get):
        click.echo(f"  {method:<15}{steady[method]:7.2f} dB")
    click.echo(message_note(summary))
