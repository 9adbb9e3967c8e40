"""`grassroots agent`."""

import asyncio
from contextlib import suppress
from typing import Any

import click

from grassroots.agents.runtime import LiveAgent
from grassroots.cli import logs
from grassroots.cli.options import Sectioned, gather, options
from grassroots.core.running import run_loop, stop_on_signals
from grassroots.core.settings.commands import Joining


@click.command(cls=Sectioned)
@options(Joining)
@logs.option
def agent(**values: Any) -> None:
    """Join a network and learn from a source of rows, until stopped."""
    live = LiveAgent(gather(Joining, values))

    async def main() -> None:
        task = asyncio.create_task(live.run())
        stop_on_signals(task.cancel)
        with suppress(asyncio.CancelledError):
            await task

    run_loop(main())
