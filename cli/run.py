"""`grassroots run` and `grassroots simulate`."""

import logging
import signal
import sys
from contextlib import closing
from typing import TYPE_CHECKING, Any

import click

from grassroots.cli.options import Sectioned, gather, options
from grassroots.cli.progress import INTERRUPTED
from grassroots.core.errors import SettingsError
from grassroots.core.running import run_loop, stop_on_signals, stop_signals
from grassroots.core.settings.commands import Experiment
from grassroots.experiments.workers import Workers
from grassroots.protocol.messages import printable

if TYPE_CHECKING:
    from grassroots.coordinator.runtime import LiveCoordinator
    from grassroots.experiments.outcome import Outcome
    from grassroots.experiments.plan import Plan

_data = click.argument("data", nargs=-1, required=True)


@click.command(cls=Sectioned)
@_data
@options(Experiment, skip=("sample_every",))
def run(data: tuple[str, ...], **values: Any) -> None:
    """Learn from files with real agent processes on this machine: one agent for each file."""
    finish(run_live(data, _settings(values)))


@click.command(cls=Sectioned)
@_data
@options(Experiment, skip=("http", "allow_faults"))
def simulate(data: tuple[str, ...], **values: Any) -> None:
    """The same as run, on virtual time. One seed gives one result, bit for bit."""
    from grassroots.cli import display
    from grassroots.experiments.close_up import CloseUp
    from grassroots.experiments.local import planned, publish

    _take_the_foreground()
    with planned(data, _settings(values)) as (plan, _):
        _show_plan(plan)
        simulation = CloseUp(plan)
        for number in stop_signals():
            signal.signal(number, lambda *_: simulation.interrupt())
        with display.progress() as update:
            simulation.on_sample = lambda coordinator: update(coordinator.metrics.samples)
            outcome = simulation.run()
        display.show_outcome(publish(outcome, plan))
        display.console.print(f"Written to {plan.settings.out}")
    finish(outcome)


def _show_plan(plan: "Plan") -> None:
    from grassroots.cli import display

    display.show_plan(plan)
    for warning in plan.warnings:
        display.console.print(printable(f"Warning: {warning}"), style="bold yellow")


def _take_the_foreground() -> None:
    """Log nothing over the progress line, and clean up after a signal that comes early."""
    logging.getLogger("grassroots").setLevel(logging.ERROR)
    for number in stop_signals():
        signal.signal(number, lambda *_: sys.exit(INTERRUPTED))


def _settings(values: dict[str, Any]) -> Experiment:
    settings = gather(Experiment, values)
    if settings.out is None:
        raise SettingsError("out is required: give --out with a folder for the results")
    return settings


def run_live(data: Any, settings: Experiment) -> "Outcome":
    """Run a local network in the foreground, and show what it learned."""
    _take_the_foreground()
    with closing(Workers()) as workers:
        # These imports take a while, during which the agents' nursery does its own.
        from grassroots.cli import display
        from grassroots.experiments.cluster import Cluster
        from grassroots.experiments.local import check_live, planned, publish

        def announce(coordinator: "LiveCoordinator") -> None:
            stop_on_signals(cluster.interrupt)
            coordinator.on_step = lambda now: update(coordinator.machine.metrics.samples)
            if coordinator.url is not None:
                display.console.print(f"Dashboard: {coordinator.url}")
                if (secret := cluster.state / "http-secret").exists():
                    display.console.print(f"Off loopback, its password is in {secret}")
            if settings.allow_faults:
                display.console.print(f"To disturb it: grassroots inject --state {cluster.state}")

        # The agents must be gone before their scratch folder is.
        with planned(data, check_live(settings)) as (plan, scratch), closing(workers):
            _show_plan(plan)
            cluster = Cluster(plan, workers, scratch)
            cluster.on_start = announce
            with display.progress() as update:
                outcome = run_loop(cluster.run())
            display.show_outcome(publish(outcome, plan))
    if settings.out is not None:
        display.console.print(f"Written to {settings.out}")
    return outcome


def finish(outcome: "Outcome") -> None:
    if outcome.summary["ending"] == "interrupted":
        sys.exit(INTERRUPTED)
