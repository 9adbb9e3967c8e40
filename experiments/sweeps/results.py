"""A sweep's results: a tidy table of samples, a table of steady states, and the figures."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from grassroots.core.errors import SettingsError
from grassroots.core.settings.commands import Experiment, Sweeping
from grassroots.experiments.outcome import columns_of, measures_of
from grassroots.experiments.sweeps.choices import spelled
from grassroots.experiments.sweeps.groups import TOTALS, Group
from grassroots.experiments.sweeps.runs import Failure, Grid, Point, Result, Run
from grassroots.reports.files import write_table
from grassroots.streams.formatting import spreadsheet_text

_TABLES = ("results.csv", "steady.csv")
_FIGURES = [
    f"{stem}{page}.p[nd][gf]"
    for stem in ("msd", "steady")
    for page in ("", "-[0-9]", "-[0-9][0-9]")
]
# Two of a sample's fields are also the names of settings.
_RENAMED = {"agents": "agents_present", "rounds": "round"}
_OWN_COLUMNS = {"run", "baseline", "seeds", "ending", "settled", *_RENAMED.values()}


@dataclass(frozen=True)
class Results:
    grid: Grid
    sweeping: Sweeping
    finished: list[tuple[int, Run, Result]]
    """With each run's number in the grid."""
    failed: list[tuple[Run, str]]
    refused: list[tuple[Run, str]]
    """The combinations that turned out not to go together, though each of their values can run."""
    reused: int
    """How many runs an earlier sweep had made."""

    @classmethod
    def gather(
        cls, grid: Grid, sweeping: Sweeping, answers: Sequence[Result | Failure], reused: int
    ) -> Self:
        pairs = list(zip(grid.runs, answers, strict=True))
        finished = [(n, run, a) for n, (run, a) in enumerate(pairs) if isinstance(a, Result)]
        ran = [run for _, run, _ in finished if not run.baseline]
        values, points = (
            {pair for run in ran for pair in run.labels.items()},
            {r.point for r in ran},
        )
        failed: list[tuple[Run, str]] = []
        refused: list[tuple[Run, str]] = []
        for run, answer in pairs:
            if isinstance(answer, Failure):
                # Without some of its seeds, a point's mean would be of the luckier ones.
                can_be_spared = bool(ran) and run.point <= values and run.point not in points
                is_left_out = answer.is_refusal and can_be_spared and not run.baseline
                (refused if is_left_out else failed).append((run, answer.reason))
        return cls(grid, sweeping, finished, failed, refused, reused)

    @cached_property
    def groups(self) -> list[Group]:
        """The baselines come last."""
        groups: dict[tuple[str | None, Point], Group] = {}
        for _, run, result in self.finished:
            if (key := (run.baseline, run.point)) not in groups:
                labels = {name: label for name, label in run.labels.items() if name != "seed"}
                groups[key] = Group(labels, [], run.values, run.baseline)
                for point in run.serves:
                    if served := groups.get((None, point)):
                        served.baselines.append(groups[key])
            groups[key].results.append(result)
        return list(groups.values())

    @cached_property
    def measures(self) -> list[str]:
        """Those of every sample, and then the methods' own metrics."""
        return measures_of(sample for *_, result in self.finished for sample in result.samples)

    @property
    def measure(self) -> str:
        """The one to draw: by default the deviation, or the disagreement if no run has one."""
        known = any(result.samples[-1].msd_db is not None for _, _, result in self.finished)
        return self.sweeping.measure or ("msd_db" if known else "disagreement_db")

    def records(self) -> Iterator[dict[str, Any]]:
        """The lines of `results.csv`: one for each sample of each run."""
        for number, run, (ending, samples) in self.finished:
            swept = {"run": number} | self._swept(run, self.grid.axes)
            for count, line in enumerate(map(columns_of, samples), start=1):
                measured = {self._column(name): line.get(name) for name in self.measures}
                yield swept | measured | {"ending": ending if count == len(samples) else None}

    def steady(self) -> Iterator[dict[str, Any]]:
        """The lines of `steady.csv`: one for the runs that differ only in their seed."""
        share = self.sweeping.steady
        for group in self.groups:
            line = self._swept(group, _without_seed(self.grid)) | {"seeds": len(group.results)}
            for name in self.measures:
                found = group.steady(name, share)
                line[self._column(name)] = found and float(found.mean)
                if name not in (*TOTALS, "agents"):
                    has_margin = found and not math.isnan(found.margin)
                    margin = float(found.margin) if found and has_margin else None
                    line[f"{self._column(name)}_margin"] = margin
            yield line | {"settled": group.has_settled(self.measure, share)}

    def write(self) -> None:
        from grassroots.experiments.sweeps.drawing import write_figures

        if not self.finished:
            return
        for name, records in zip(_TABLES, (self.records, self.steady), strict=True):
            lines = (list(map(_cell, record.values())) for record in records())
            write_table(self.sweeping.out / name, list(map(_cell, next(records()))), lines)
        axes = _without_seed(self.grid)
        self._check_drawable("measure", self.measure, ())
        if self.sweeping.against:
            self._check_drawable("against", self.sweeping.against, axes)
        if networks := [group for group in self.groups if not group.baseline]:
            write_figures(networks, axes, self.measure, self.sweeping)

    def _swept(self, source: Run | Group, axes: Iterable[str]) -> dict[str, Any]:
        baseline = {"baseline": source.baseline} if self.sweeping.baselines else {}
        return baseline | {axis: source.values.get(axis) for axis in axes}

    def _column(self, measure: str) -> str:
        is_taken = measure in self.grid.axes or measure in _OWN_COLUMNS
        return _RENAMED.get(measure, f"metrics.{measure}" if is_taken else measure)

    def _check_drawable(self, setting: str, name: str, axes: Sequence[str]) -> None:
        """Only the runs can tell which metrics their methods have."""
        if name not in axes and not any(group.final(name) for group in self.groups):
            known = [m for m in self.measures if any(group.final(m) for group in self.groups)]
            raise SettingsError(
                f"{setting}: the runs have no {spelled(name)}. Choose from "
                f"{', '.join(map(spelled, (*axes, *known)))}; the finished runs are kept"
            )


def _without_seed(grid: Grid) -> list[str]:
    return [axis for axis in grid.axes if axis != "seed"]


def _cell(value: Any) -> Any:
    return spreadsheet_text(value) if isinstance(value, str) else value


def check_against(grid: Grid, against: str | None) -> None:
    """Refuse before any run what is sure not to be drawn."""
    if against == "seed":
        raise SettingsError("against: seeds are averaged, so choose another setting")
    if against in Experiment.model_fields and against not in (*grid.axes, *_RENAMED):
        raise SettingsError(f"against: {spelled(against)} is not swept, so list several values")


def clear_outputs(out: Path, grid: Grid) -> None:
    """Remove earlier tables and plots, which would pass for those of an interrupted sweep."""
    inputs = {Path(path).resolve() for path in {path for run in grid.runs for path in run.files}}
    for name in _TABLES:
        if (out / name).resolve() in inputs:
            raise SettingsError(f"{out / name} is among the data: choose another folder for out")
    for pattern in (*_TABLES, *_FIGURES):
        for path in out.glob(pattern):
            path.unlink()
