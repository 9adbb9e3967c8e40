"""A run's progress and its result, on a terminal. Users' names are never read as markup."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from rich.columns import Columns
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from grassroots.cli.judgement import judgement_lines
from grassroots.cli.status import cause, size
from grassroots.coordinator.events import FLEET_WIDE, LATEST_MAX
from grassroots.coordinator.metrics import Sample
from grassroots.coordinator.topology import natural
from grassroots.core.model import Model
from grassroots.experiments.outcome import Outcome
from grassroots.experiments.plan import Plan
from grassroots.experiments.report import caveats
from grassroots.protocol.messages import printable


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Nobody is reading, as after `| head`. The run goes on, and writes its results."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


console = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
# In a log, lines of progress grow further apart, so that a long run adds few.
_PAUSE_GROWTH = 1.5
# About a screen. The files have the rest.
_COMPONENTS_SHOWN = 12
_COLUMNS_SHOWN = 24
_NOTES_SHOWN = 24
_AGENTS_SHOWN = 12
_METRICS_SHOWN = 4


def show_plan(plan: Plan) -> None:
    names, count = plan.columns, len(plan.shares)
    shown = names if len(names) <= _COLUMNS_SHOWN else (*names[:3], "…", names[-1])
    columns = f", {len(names)} columns: {', '.join(shown)}" if names else ""
    console.print(printable(f"{count} agent{'s' * (count != 1)}{columns}"))
    _show_notes(plan.notes)


def _show_notes(notes: Sequence[str]) -> None:
    for note in notes[:_NOTES_SHOWN]:
        console.print(printable(note), style="dim")
    if (others := len(notes) - _NOTES_SHOWN) > 0:
        console.print(f"{others:,} more notes are in summary.json", style="dim")


def describe(sample: Sample) -> str:
    parts = [
        f"{sample.time_s:.1f} s",
        f"{sample.rows:,} rows",
        f"{sample.rounds:,.0f} rounds",
        f"{size(sample.bytes_sent)} sent",
    ]
    if sample.disagreement_db is not None:
        parts.append(f"disagreement {sample.disagreement_db:.0f} dB")
    if sample.msd_db is not None:
        parts.append(f"MSD {sample.msd_db:.1f} dB")
    own = list(sample.metrics.items())[:_METRICS_SHOWN]
    return " · ".join(parts + [printable(f"{name} {value:.5g}") for name, value in own])


@contextmanager
def progress() -> Iterator[Callable[[list[Sample]], None]]:
    """Gives a function to call with the samples so far. Without a terminal, lines are fewer."""
    shown: list[Any] = [None, 0.0]
    with Live(console=console, transient=True, auto_refresh=False) as live:

        def update(samples: list[Sample]) -> None:
            if not samples or samples[-1] is shown[0]:
                return
            sample = shown[0] = samples[-1]
            if console.is_terminal:
                live.update(Text(describe(sample)), refresh=True)
            elif sample.time_s >= _PAUSE_GROWTH * shown[1] + 1:
                shown[1] = sample.time_s
                console.print(describe(sample), style="dim")

        yield update


def show_outcome(outcome: Outcome) -> None:
    summary = outcome.summary
    _show_notes(outcome.remarks)
    ending = {"finished": "Finished", "timeout": "Timed out", "interrupted": "Interrupted"}
    console.print(f"{ending[summary['ending']]}: {describe(outcome.samples[-1])}", style="bold")
    for caveat in caveats(outcome):
        console.print(printable(caveat), style="yellow")
    if "explained_variance_ratio" in summary:
        console.print(components_table(outcome.model))
        for note in outcome.model.extras.get("notes", ()):
            console.print(printable(str(note)))
    else:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in outcome.estimate.items())
        console.print(printable(f"The model's arrays: {shapes}"))
    if summary["network"]["settings"]["monitor"]:
        for line in (*_alarms(summary["network"]), *_findings(summary["network"])):
            console.print(printable(line))
    if "labels" in summary:
        for line in judgement_lines(summary["labels"], "all are in incidents.csv"):
            console.print(line)


def _alarms(network: dict[str, Any]) -> Iterator[str]:
    raised: dict[str, list[dict[str, Any]]] = {}
    for alarm in network["alarms"]:
        if alarm["event"] == "raised":
            raised.setdefault(alarm["agent"], []).append(alarm)
    if not raised:
        yield "No alarm was raised."
        return
    among = f", among the last {LATEST_MAX} events" * (network["events"] > LATEST_MAX)
    yield f"Alarms{among} (their rows are in scores/NAME.events.jsonl):"
    lasting = {event["agent"] for event in network["open"] if event["event"] == "raised"}
    order = sorted(
        raised,
        key=lambda name: (
            raised[name][-1]["cause"] != FLEET_WIDE,
            name not in lasting,
            natural(name),
        ),
    )
    for name in order[:_AGENTS_SHOWN]:
        count, last = len(raised[name]), cause(raised[name][-1])
        what = last if count == 1 else f"{count} alarms, the last for {last}"
        yield f"  {name}: {what}, {'still on' if name in lasting else 'cleared'}"
        yield from _detail(raised[name][-1])
    if (others := len(raised) - _AGENTS_SHOWN) > 0:
        yield f"  and {others:,} more"


def _findings(network: dict[str, Any]) -> Iterator[str]:
    found = [event for event in network["open"] if event["event"] == "standing"]
    if found:
        yield "Standing findings that are still open:"
    for event in sorted(found, key=lambda event: natural(event["agent"]))[:_AGENTS_SHOWN]:
        yield f"  {event['agent']}: {cause(event)}"
        yield from _detail(event)
    if (others := len(found) - _AGENTS_SHOWN) > 0:
        yield f"  and {others:,} more"


def _detail(event: dict[str, Any]) -> Iterator[str]:
    if detail := event.get("detail"):
        yield f"    {detail}"


def components_table(model: Model) -> Table:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for title in ("component", "variance", "explained", "in all"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("leading loadings")
    ratios = model.explained_variance_ratio
    count = len(ratios)
    for index in sorted({*range(min(count, _COMPONENTS_SHOWN)), count - 1}):
        component = model.components[index]
        leading = np.argsort(-np.abs(component), kind="stable")[:3]
        loadings = [printable(f"{component[j]:+.2f} {model.feature_names[j]}") for j in leading]
        table.add_row(
            str(index + 1),
            f"{model.explained_variance[index]:.4g}",
            f"{ratios[index]:.1%}",
            f"{ratios[: index + 1].sum():.1%}",
            # A line breaks between loadings, not between a figure and its name.
            Columns(map(Text, loadings), padding=(0, 2)),
        )
    return table
