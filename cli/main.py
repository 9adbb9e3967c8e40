"""The `grassroots` command. Subcommands are imported on use, so that each starts quickly."""

import gc
import importlib
import io
import os
import sys

import click

from grassroots.core.errors import GrassrootsError, SettingsError

# name: (module that defines a click command of that name, summary)
_COMMANDS = {
    "demo": ("demo", "Watch a small network learn, through a crash and a lossy link."),
    "run": ("run", "Learn from files with real agent processes on this machine."),
    "simulate": ("run", "The same as run, on virtual time and repeatable."),
    "coordinator": ("coordinator", "Start the coordinator of a network."),
    "agent": ("agent", "Join a network and learn from a source of rows."),
    "status": ("status", "Show a running network's agents, links and model."),
    "alarms": ("alarms", "List the alarms and other events that a coordinator has recorded."),
    "readings": ("readings", "Draw the readings that an agent kept around an event."),
    "inject": ("admin", "Apply or clear faults on a running network."),
    "admin": ("admin", "Mute, accept, revoke or forget agents; change settings; reset the model."),
    "score": ("score", "Score a file's rows against a saved model."),
    "graph": ("graph", "Learn which variables depend on which."),
    "reproduce": ("reproduce", "Reproduce the papers' figures."),
    "sweep": ("sweep", "Run an experiment file over a grid of settings."),
}
# An agent's matrices are small: extra BLAS threads only fight its neighbours for the cores.
_SINGLE_THREADED = {"agent", "coordinator", "demo", "run", "simulate", "sweep"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        if cmd_name in _SINGLE_THREADED:
            os.environ.setdefault("OMP_NUM_THREADS", "1")
        # Imports make many objects and little garbage, so no collection need ever look at them.
        gc.disable()
        module = importlib.import_module(f"grassroots.cli.{_COMMANDS[cmd_name][0]}")
        gc.freeze()
        gc.enable()
        command: click.Command = getattr(module, cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="grassroots")
def grassroots() -> None:
    """Learn principal components from data that stays on many devices."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        grassroots(prog_name="grassroots")
    except (GrassrootsError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, SettingsError) else 1)
    finally:
        # Spare the interpreter a last collection of every module's objects on its way out.
        gc.freeze()
