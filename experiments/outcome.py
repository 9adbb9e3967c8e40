"""What a local or simulated network ended with, and the files that hold it."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.metrics import Sample, decibels, squared_distances
from grassroots.coordinator.reach import strikes
from grassroots.coordinator.status import status
from grassroots.core.arrays import Array, Arrays
from grassroots.core.columns import listing
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.files import write_archive
from grassroots.core.folder import make_folder
from grassroots.core.mixture import Mixture
from grassroots.core.model import ERROR_DB, UNKNOWN, Model
from grassroots.experiments.plan import Plan, attributed
from grassroots.monitoring.monitor import mark_centred
from grassroots.reports.files import write_json, write_table
from grassroots.reports.judgement import judge_files
from grassroots.reports.notices import of_the_rows
from grassroots.streams.formatting import spreadsheet_text

# An angle of about half a degree.
_AGREED_DB = -40
# An angle of about 18 degrees.
_FAR_DB = -10
_FAULTS_SHOWN = 5
_COMMON = tuple(name for name in Sample._fields if name != "metrics")


@dataclass(frozen=True)
class Outcome:
    estimates: Mapping[str, Arrays]
    """Each agent's model file, by name. Honest ones that ran to the end come first."""
    samples: list[Sample]
    summary: dict[str, Any]
    """What `summary.json` holds."""
    traces: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """With `labels`, the scores that the report draws, in the summary's order of machines."""
    opening: Sequence[Sample] = ()
    """A simulation's first moments, in more detail than the agents' reports give."""
    remarks: Sequence[str] = ()
    """Those of the summary's notes that were known only once the rows had been read."""

    @property
    def models(self) -> dict[str, Model]:
        return {name: Model.from_arrays(a) for name, a in self.estimates.items() if _is_pca(a)}

    @property
    def estimate(self) -> Arrays:
        """The network's result under any method, as its first agent holds it."""
        return next(iter(self.estimates.values()))

    @property
    def model(self) -> Model:
        """The network's principal components, as its first agent holds them."""
        if not _is_pca(self.estimate):
            method = self.summary["settings"]["method"]
            raise SettingsError(f"{method} learns no principal components: see `estimate`")
        model = Model.from_arrays(self.estimate)
        # Under `monitor`, that agent's own mean and limits do not hold for the others.
        return mark_centred(model) if self.summary["settings"].get("monitor") else model

    @property
    def mixture(self) -> Mixture:
        """The network's Gaussian mixture, under the method of that name."""
        try:
            return Mixture.from_arrays(self.estimate)
        except ValueError:
            raise SettingsError('only method="mixture" learns a mixture') from None

    @property
    def points(self) -> dict[str, Array]:
        """Each agent's estimate on the method's manifold."""
        return {name: point_of(arrays) for name, arrays in self.estimates.items()}

    def write(self, out: Path) -> None:
        _replace_files(out / "agents", ".npz", self.estimates)
        for name, arrays in self.estimates.items():
            write_archive(out / "agents" / f"{name}.npz", arrays)
        result = self.model.to_arrays() if _is_pca(self.estimate) else self.estimate
        write_archive(out / "model.npz", result)
        names = measures_of(self.samples)
        lines = ([line.get(name) for name in names] for line in map(columns_of, self.samples))
        write_table(out / "metrics.csv", list(map(spreadsheet_text, names)), lines)
        write_json(out / "summary.json", self.summary)


def _replace_files(folder: Path, suffix: str, names: Collection[str]) -> None:
    """Remove the files of an earlier run's agents, which would pass for this run's."""
    make_folder(folder)
    try:
        earlier = json.loads((folder.parent / "summary.json").read_bytes())["network"]["agents"]
        stale = {agent["name"] + suffix for agent in earlier if agent["name"] not in names}
    except (OSError, ValueError, KeyError, TypeError):
        return
    for path in folder.iterdir():
        if path.name in stale:
            path.unlink()


def columns_of(sample: Sample) -> dict[str, Any]:
    """A sample as a line of a table. A metric that has the name of a field gets a prefix."""
    named = {name.replace("-", "_"): value for name, value in sample.metrics.items()}
    own = {f"metrics.{k}" if k in _COMMON else k: value for k, value in named.items()}
    return dict(zip(_COMMON, sample, strict=False)) | own


def measures_of(samples: Iterable[Sample]) -> list[str]:
    """The header of such a table."""
    kinds = {tuple(sample.metrics): sample for sample in samples}
    return list(dict.fromkeys(name for sample in kinds.values() for name in columns_of(sample)))


def _is_pca(arrays: Arrays) -> bool:
    return "point" not in arrays


def point_of(arrays: Arrays) -> Array:
    return arrays["components"].T if _is_pca(arrays) else arrays["point"]


def conclude(
    plan: Plan,
    coordinator: Coordinator,
    estimates: Mapping[str, Arrays | None],
    survivors: Collection[str],
    now: float,
    *,
    remarks: Mapping[str, Sequence[str]],
    ending: str,
    simulated: bool,
) -> Outcome:
    """`ending` says why the network stopped: finished, timeout or interrupted.

    `remarks` has what each agent's source had to say of its rows.
    """
    metrics = coordinator.metrics
    order = sorted(estimates, key=lambda name: (name in metrics.liars, name not in survivors))
    found = {name: arrays for name in order if (arrays := estimates[name])}
    if not found or metrics.manifold is None:
        raise DataError("the agents had no rows to learn from")
    metrics.sample(list(coordinator.graph), now - coordinator.origin, last=True)
    last = metrics.samples[-1] if metrics.samples else Sample(0, 0, 0, 0, 0, None, None, 0)
    # The final distances come from the saved models, not from the single-precision reports.
    honest = [name for name in found if name not in metrics.liars] or list(found)
    judged = [name for name in honest if name in survivors] or honest
    points = [point_of(found[name]) for name in judged]
    reference = metrics.reference and metrics.reference(last.rows // len(plan.shares))
    spread, deviations = squared_distances(metrics.manifold, points, reference)
    last = last._replace(
        disagreement_db=decibels(spread.mean()),
        msd_db=None if deviations is None else decibels(deviations.mean()),
    )
    origin, absent = plan.origin, [name for name in plan.shares if name not in survivors]
    remarked = attributed(remarks, len(plan.shares))
    summary = {
        "ending": ending,
        "simulated": simulated,
        **last._asdict(),
        "agents": len(plan.shares),
        "columns": list(coordinator.membership.columns),
        "notes": [*plan.notes, *remarked],
        "warnings": list(plan.warnings),
        "data": list(origin) if isinstance(origin, tuple) else origin.model_dump(mode="json"),
        "settings": plan.settings.model_dump(mode="json", exclude_defaults=True, exclude={"out"})
        | {"seed": plan.settings.seed},
        "network": status(coordinator, now, absent),
    }
    summary["caveats"] = _caveats(summary, absent, next(iter(found)))
    summary["caveats"] += _idle_faults(coordinator, now)
    if plan.empty:
        summary["caveats"].append(f"Left out, with no rows: {listing(plan.empty)}.")
    traces = {}
    if column := plan.settings.labels:
        files = {name: Path(file) for name in plan.shares if (file := plan.scores(name))}
        judgement = judge_files(column, files, plan.incidents)
        summary["labels"], traces = judgement.summary(), judgement.traces
        if judgement.unlabelled:
            names = listing(judgement.unlabelled)
            summary["caveats"].append(f"Not judged, with no labels in {column}: {names}.")
    outcome = Outcome(found, [*metrics.samples[:-1], last], summary, traces, remarks=remarked)
    if _is_pca(outcome.estimate):
        model = outcome.model
        summary["explained_variance_ratio"] = model.explained_variance_ratio.tolist()
        summary["error_db"] = float(model.extras[ERROR_DB]) if ERROR_DB in model.extras else None
        summary["caveats"][:0] = _model_caveats(model)
    summary["converged"] = _has_converged(summary)
    return outcome


def _has_converged(summary: dict[str, Any]) -> bool:
    errors_db = [summary["disagreement_db"], summary.get("error_db") or -math.inf]
    return max(errors_db) <= _AGREED_DB and not _is_far(summary)


def _is_far(summary: dict[str, Any]) -> bool:
    return summary["msd_db"] is not None and summary["msd_db"] > _FAR_DB


def _idle_faults(coordinator: Coordinator, now: float) -> list[str]:
    """A run that a fault never touched would pass for one that withstood it."""
    elapsed_s, timeline, found = coordinator.elapsed_s(now), coordinator.timeline, []
    # A crash changes the topology, so the last one says nothing of the links before it.
    is_fixed = not any(fault.crash and fault.at <= elapsed_s for fault in timeline)
    for fault in timeline:
        if fault.at > elapsed_s:
            why = f"it was due at {fault.at:g} s, and the run ended at {elapsed_s:.3g} s"
        elif (
            is_fixed
            and not fault.pause
            and not any(strikes(fault, *pair) for pair in coordinator.graph.edges)
        ):
            why = "the topology has no such link"
        else:
            continue
        found.append(f"The fault “{fault.describe()}” never struck: {why}.")
    others = len(found) - _FAULTS_SHOWN
    return found[:_FAULTS_SHOWN] + [f"{others:,} more faults never struck."] * (others > 0)


def _model_caveats(model: Model) -> Iterator[str]:
    if (error_db := float(model.extras.get(ERROR_DB, -math.inf))) > _AGREED_DB:
        yield (
            "The components may be short of the PCA of all the rows: their error is only known "
            f"to be below {error_db:.0f} dB."
        )
    if UNKNOWN in model.extras:
        names, pairs = model.feature_names, np.argwhere(np.triu(model.extras[UNKNOWN]))
        some = ", ".join(f"{names[j]} with {names[k]}" for j, k in pairs[:3])
        more = f" and {len(pairs) - 3:,} more pairs" * (len(pairs) > 3)
        yield f"Never seen together, so their correlation is unknown: {some}{more}."


def _caveats(summary: dict[str, Any], absent: list[str], first: str) -> list[str]:
    """Each way in which the model is not that of all the rows."""
    network, caveats = summary["network"], []
    unread = [agent["name"] for agent in network["agents"] if agent["source"] != "ended"]
    if absent:
        caveats.append(f"Not running at the end: {listing(absent)}.")
    if unread := [name for name in unread if name not in absent]:
        caveats.append(f"Rows were left unread at {listing(unread)}.")
    for kind in ("skipped", "dropped"):
        if count := sum(agent["counters"].get(f"rows_{kind}", 0) for agent in network["agents"]):
            caveats.append(f"Rows {kind}: {count:,}.")
    if short := [agent["name"] for agent in network["agents"] if agent["withheld"] is not None]:
        caveats.append(f"The budget held back what {listing(short)} had to send.")
    read = {agent["name"]: agent["counters"].get("rows", 0) for agent in network["agents"]}
    for account in network["accounts"]:
        if not account["present"] and account["rows"] < read.get(name := account["name"], 0):
            caveats.append(f"The model has {account['rows']:,} of the rows that {name} had read.")
    if network["parts"] > 1:
        caveats.append(f"The network is split into {network['parts']} parts.")
    if summary["disagreement_db"] > _AGREED_DB:
        caveats.append(f"The agents do not agree, so the network's model is only {first}'s.")
    if _is_far(summary):
        caveats.append(
            f"The result is far from the reference: its MSD is {summary['msd_db']:.1f} dB."
        )
    return caveats + of_the_rows(network)
