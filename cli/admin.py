"""`grassroots admin` and `grassroots inject`: an operator's commands to a running network."""

import asyncio
from pathlib import Path
from typing import Any

import click

from grassroots.cli.options import PATH, gather, options
from grassroots.coordinator.client import command
from grassroots.coordinator.store import issue_token
from grassroots.core.errors import SettingsError
from grassroots.core.folder import make_folder
from grassroots.core.settings.faults import Fault
from grassroots.protocol.addresses import COORDINATOR_PORT, dialable
from grassroots.protocol.keys import KeyPair

state_option = click.option(
    "--state", type=PATH, required=True, envvar="GRASSROOTS_STATE", help="The coordinator's folder."
)


def _perform(state: Path, action: str, **arguments: Any) -> None:
    click.echo(asyncio.run(command(state, action, **arguments)))


@click.command()
@state_option
@click.option("--clear", is_flag=True, help="End every fault.")
@options(Fault, environment=False)
def inject(state: Path, clear: bool, **values: Any) -> None:
    """Apply a fault to a network that was started with --allow-faults. --at counts from now."""
    if clear:
        _perform(state, "clear")
    else:
        _perform(state, "inject", fault=gather(Fault, values).model_dump(exclude_defaults=True))


@click.group()
def admin() -> None:
    """Manage a network. Run these where the coordinator's state folder is."""


@admin.command()
@state_option
@click.option("--advertise", required=True, metavar="HOST:PORT", help="Where agents will dial.")
def init(state: Path, advertise: str) -> None:
    """Make the coordinator's key and the join token, before any coordinator runs."""
    address = dialable(advertise, port=COORDINATOR_PORT)
    make_folder(state)
    issue_token(state, KeyPair.load_or_create(state / "key"), address)
    click.echo(f"The coordinator's key is {state / 'key'}, and the token is {state / 'token'}.")


@admin.command()
@state_option
@click.argument("name")
def revoke(state: Path, name: str) -> None:
    """Shut an agent out for good, and free its name."""
    _perform(state, "revoke", name=name)


@admin.command()
@state_option
@click.argument("name")
def free(state: Path, name: str) -> None:
    """Let a new agent take the name of a dead one."""
    _perform(state, "free", name=name)


@admin.command()
@state_option
@click.argument("name")
def forget(state: Path, name: str) -> None:
    """Take an agent's rows out of the model, whether it is running or gone."""
    _perform(state, "forget", name=name)


@admin.command()
@state_option
def token(state: Path) -> None:
    """Replace the join token. Enrolled agents are not affected."""
    _perform(state, "token")


@admin.command()
@state_option
def reset(state: Path) -> None:
    """Discard the fleet's model. No old checkpoint can bring it back."""
    _perform(state, "reset")


@admin.command()
@state_option
@click.argument("name")
def accept(state: Path, name: str) -> None:
    """Take a machine's present state as normal, which ends its alarm and its findings."""
    _perform(state, "accept", name=name)


@admin.command()
@state_option
@click.argument("name")
@click.option("--for", "duration", required=True, metavar="TIME", help="How long, such as 2h.")
def mute(state: Path, name: str, duration: str) -> None:
    """For maintenance: record a machine's events, but tell nobody and learn nothing."""
    _perform(state, "mute", name=name, duration=duration)


@admin.command()
@state_option
@click.argument("name")
def unmute(state: Path, name: str) -> None:
    """End a mute early."""
    _perform(state, "unmute", name=name)


@admin.command("set")
@state_option
@click.argument("pairs", metavar="KEY=VALUE...", nargs=-1, required=True)
@click.option("--agent", metavar="NAME", help="Change an alarm setting for this agent only.")
def set_(state: Path, pairs: tuple[str, ...], agent: str | None) -> None:
    """Change settings on the running fleet. They outlast a restart. KEY= undoes a change."""
    values = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key.strip() and equals):
            raise SettingsError(f"give KEY=VALUE, such as alarm-shift=4, not {pair!r}")
        values[key.strip()] = value.strip()
    _perform(state, "configure", values=values, agent=agent)
