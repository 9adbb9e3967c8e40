"""`grassroots demo`."""

from typing import Any

import click

from grassroots.cli.options import gather, options
from grassroots.cli.run import finish, run_live
from grassroots.core.settings.commands import Experiment
from grassroots.core.settings.generating import Generated

# Few enough to tell apart on the dashboard.
_AGENTS = 8
_DATA = Generated(features=16, rows=2_000, decay=0.75, diversity=0.7)
# The replay then outlasts the crash and the restart below.
_ROWS_PER_S = 300
_FAULTS = (
    {"agents": ["agent0"], "loss": 0.3, "delay": "20ms"},
    {"agents": ["agent1"], "crash": True, "at": "3s", "duration": "2s"},
)
_OFFERED = ("method", "combine", "step", "components", "topology", "seed", "out", "http", "rate")


@click.command()
@options(Experiment, skip=tuple(Experiment.model_fields.keys() - _OFFERED))
def demo(**values: Any) -> None:
    """Watch eight agents learn from generated rows, through a crash and lossy links."""
    from grassroots.cli.display import console
    from grassroots.coordinator.metrics import decibels
    from grassroots.experiments.generated import agent_rows
    from grassroots.geometry.grassmann import Grassmann
    from grassroots.learning.registry import make_learner

    defaults = {"components": 3, "agents": _AGENTS, "rate": _ROWS_PER_S, "faults": _FAULTS}
    settings = gather(Experiment, values, **defaults, reference="pooled", http="127.0.0.1:0")
    if settings.method != "covariance":
        # At one row a round, the lossy links would hold the replay back.
        settings = settings.model_copy(update={"batch": settings.batch or 8})
    console.print(
        "Each agent is a process that sees only its own rows, and each sees a different mix.\n"
        "agent0 loses 30% of its messages. agent1 is killed after 3 s and restarted 2 s later."
    )
    outcome = run_live(_DATA, settings)
    finish(outcome)

    from grassroots.experiments.reference import pooled_components

    shares = [agent_rows(_DATA, settings.seed, agent) for agent in range(_AGENTS)]
    alone, rows = make_learner(settings.learning, outcome.summary["columns"]), shares[0]
    while len(rows):
        count = alone.batch_rows()
        alone.adapt(rows[:count])
        alone.combine([])
        rows = rows[count:]
    if isinstance(alone.manifold, Grassmann) and (point := alone.point()) is not None:
        pooled = pooled_components(shares, settings)[:, : point.shape[1]]
        alone_db = decibels(float(alone.manifold.distance(pooled, point)) ** 2)
        console.print("\nDeviation from the PCA of all rows pooled (lower is better)", style="bold")
        console.print(f"  one agent alone  {alone_db:6.1f} dB")
        console.print(f"  the network      {outcome.summary['msd_db']:6.1f} dB")
