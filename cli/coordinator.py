"""`grassroots coordinator`."""

from typing import Any

import click

from grassroots.cli import logs
from grassroots.cli.options import Sectioned, gather, options
from grassroots.coordinator.runtime import LiveCoordinator
from grassroots.core.running import run_loop, stop_on_signals
from grassroots.core.settings.commands import Coordinating


@click.command(cls=Sectioned)
@options(Coordinating, skip=("notify",))
@click.option(
    "--notify",
    multiple=True,
    metavar="URL",
    envvar="GRASSROOTS_NOTIFY",
    help=f"{Coordinating.model_fields['notify'].description} It may be repeated.",
)
@logs.option
def coordinator(**values: Any) -> None:
    """Hand out the settings and the topology, and collect metrics, until stopped."""
    live = LiveCoordinator(gather(Coordinating, values))

    async def main() -> None:
        stop_on_signals(live.stop)
        async with live.listening():
            await live.run()

    run_loop(main())
