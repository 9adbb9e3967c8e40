"""The two bounds on what cooperation can give, for any method.

The non-cooperative baseline is the same agents with no links. The centralized one is a single
agent that gets all their rows, a round's worth from each at a time. Neither has a network, so one
simulated run serves every setting of the network.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import networkx as nx
import numpy as np

from grassroots.coordinator.metrics import Reference
from grassroots.core.arrays import Array
from grassroots.core.settings.commands import Experiment, Network
from grassroots.core.settings.learning import Learning
from grassroots.experiments.close_up import CloseUp
from grassroots.experiments.local import planned
from grassroots.experiments.outcome import Outcome
from grassroots.experiments.plan import Plan
from grassroots.experiments.reference import rows_of
from grassroots.experiments.sharing import Share
from grassroots.experiments.sweeps.runs import Grid, Run
from grassroots.learning.diffusion.subspace import STEP_TIMES_VARIANCE, SubspaceLearner
from grassroots.learning.registry import make_learner, option_names
from grassroots.streams import spool
from grassroots.streams.block import Block

CENTRALIZED, NONCOOPERATIVE = "centralized", "noncooperative"
# The most that the setting `batch` allows.
_BATCH_ROWS_MAX = 2**20
_OF_THE_NETWORK = (Network.model_fields.keys() - Learning.model_fields.keys()) | {
    "budget",
    "combine",
    "compress",
    "deadline",
    "late",
    "lockstep",
}


def with_baselines(grid: Grid) -> Grid:
    served: dict[str, list[tuple[Run, Run]]] = {}
    for run in grid.runs:
        for kind in (CENTRALIZED, NONCOOPERATIVE):
            baseline = replace(run, settings=_unlinked(run.settings), live=False, baseline=kind)
            served.setdefault(baseline.identity(), []).append((baseline, run))
    every = {axis: _labels_of(grid.runs, axis) for axis in grid.axes}
    baselines = []
    for pairs in served.values():
        first, runs = pairs[0][0], [run for _, run in pairs]
        own = {axis: _labels_of(runs, axis) for axis in grid.axes}
        # A baseline is not labelled by a setting that makes no difference to it.
        own = {axis: some for axis, some in own.items() if 0 < len(some) < len(every[axis])}
        labels = {axis: " or ".join(some) for axis, some in own.items()}
        values = labels | {a: first.values[a] for a in first.values if len(own.get(a, ())) == 1}
        serves = frozenset(run.point for run in runs)
        baselines.append(replace(first, labels=labels, values=values, serves=serves))
    return replace(grid, runs=(*grid.runs, *baselines))


def _labels_of(runs: Sequence[Run], axis: str) -> list[str]:
    return list(dict.fromkeys(run.labels[axis] for run in runs if axis in run.labels))


def _unlinked(settings: Experiment) -> Experiment:
    kept = {name: value for name, value in settings if name not in _OF_THE_NETWORK}
    names = option_names(settings.method)
    kept["options"] = {name: value for name, value in settings.options.items() if name in names}
    # With nobody to wait for, a whole run may be over between two reports.
    return Experiment.parse(kept | {"sample_every": settings.sample_every or 1})


def simulate_baseline(run: Run) -> Outcome:
    with planned(run.source, run.settings) as (plan, _):
        return CloseUp(_pooled(plan) if run.baseline == CENTRALIZED else _apart(plan)).run()


def _apart(plan: Plan) -> Plan:
    path = plan.scratch / "apart.graphml"
    nx.write_graphml(nx.empty_graph(len(plan.shares)), path)
    return replace(plan, settings=plan.settings.model_copy(update={"topology": str(path)}))


@dataclass(frozen=True, kw_only=True)
class _Centre(Plan):
    network: Plan

    def reference(self) -> Reference | None:
        answer, agents = self.network.reference(), len(self.network.shares)
        return answer and (lambda rows: answer(rows // agents))


def _pooled(plan: Plan) -> Plan:
    nothing = np.empty((0, len(plan.columns)))
    streams = [
        np.concatenate([nothing, *rows_of([share], plan.reading, plan.columns)])
        for share in plan.shares.values()
    ]
    turns = np.concatenate([np.arange(len(stream)) for stream in streams])
    rows = np.concatenate(streams)[np.argsort(turns, kind="stable")]
    spool.append(path := plan.scratch / "pooled.rows", plan.columns, Block(rows))
    changes: dict[str, Any] = {
        "settings": plan.settings.model_copy(update=_central_settings(plan, rows)),
        "shares": {CENTRALIZED: Share(str(path), spool.PART)},
    }
    return _Centre(**vars(plan) | changes, network=plan)


def _central_settings(plan: Plan, rows: Array) -> dict[str, Any]:
    settings, agents = plan.settings, len(plan.shares)
    learner = make_learner(settings.learning, plan.columns)
    batch = settings.batch if learner.conserves else learner.batch_rows()
    changes = {
        "batch": batch and min(batch * agents, _BATCH_ROWS_MAX),
        "rate": settings.rate and settings.rate * agents,
        "labels": None,
        "mode_column": None,
    }
    if isinstance(learner, SubspaceLearner) and settings.step is None:
        # The default step grows with the batch, and the centre must take the agents' own.
        deviations = rows - np.nanmean(rows, axis=0) * settings.center
        total = (
            len(plan.columns)
            if settings.learning.scaled
            else np.nanmean(deviations**2, axis=0).sum()
        )
        changes["step"] = learner.batch_rows() * STEP_TIMES_VARIANCE / (float(total) or 1)
    return changes
