"""A sweep's results: one tidy table, and means over the seeds with their confidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from grassroots.coordinator.metrics import Sample
from grassroots.core.arrays import Array
from grassroots.core.errors import SettingsError
from grassroots.experiments.files import write_figure, write_table
from grassroots.experiments.sweeps.grid import Grid, Run
from grassroots.experiments.sweeps.store import Result
from grassroots.streams.formatting import spreadsheet_text

TABLE = "results.csv"
_OUTPUTS = (TABLE, "msd.p[nd][gf]", "msd-[0-9].p[nd][gf]", "msd-[0-9][0-9].p[nd][gf]")
# Two of a sample's fields are also the names of settings.
_RENAMED = {"agents": "agents_present", "rounds": "round"}
_GRID_POINTS = 300


class Band(NamedTuple):
    mean_db: Array
    margin_db: Array
    """Half the width of the mean's 95% confidence interval. NaN for a single run."""


def band(runs_db: Array) -> Band:
    """The mean of (runs, ...) squared distances, taken before the logarithm as the paper does.

    The interval is Student's, carried to decibels by the delta method, so it has a lower end.
    """
    from scipy.special import stdtrit

    power, count = 10 ** (runs_db / 10), len(runs_db)
    mean = power.mean(axis=0)
    error = power.std(axis=0, ddof=1) / np.sqrt(count) if count > 1 else np.nan
    return Band(10 * np.log10(mean), stdtrit(count - 1, 0.975) * error / mean * 10 / np.log(10))


@dataclass(frozen=True)
class Group:
    """The runs that differ only in their seed."""

    labels: Mapping[str, str]
    results: list[Result]

    def final(self, measure: str = "msd_db") -> Band | None:
        ends = [getattr(result.samples[-1], measure) for result in self.results]
        return None if None in ends else band(np.array(ends))

    def curve(self, along: str, measure: str) -> tuple[Array, Band] | None:
        """A run that ends before the others keeps its last value, as its agents do."""
        tracks = []
        for result in self.results:
            pairs = np.array(
                [(getattr(s, along), getattr(s, measure)) for s in result.samples], float
            )
            pairs = pairs[np.isfinite(pairs[:, 1])]
            if not len(pairs):
                return None
            # The mean round falls back when an agent restarts.
            tracks.append((np.maximum.accumulate(pairs[:, 0]), pairs[:, 1]))
        places = np.unique(np.concatenate([x for x, _ in tracks]))
        places = places[places >= max(x[0] for x, _ in tracks)]
        kept = np.geomspace(1, len(places), _GRID_POINTS), np.linspace(1, len(places), _GRID_POINTS)
        places = places[np.unique(np.rint(kept)).astype(int) - 1]
        return places, band(np.array([np.interp(places, x, y) for x, y in tracks]))


@dataclass(frozen=True)
class Results:
    grid: Grid
    finished: list[tuple[int, Run, Result]]
    """With each run's number in the grid."""
    failed: list[tuple[Run, str]]
    reused: int
    """How many runs an earlier sweep had made."""

    @classmethod
    def gather(cls, grid: Grid, answers: Sequence[Result | str], reused: int) -> Self:
        pairs = list(zip(grid.runs, answers, strict=True))
        finished = [(n, run, a) for n, (run, a) in enumerate(pairs) if isinstance(a, Result)]
        return cls(grid, finished, [(run, a) for run, a in pairs if isinstance(a, str)], reused)

    @property
    def groups(self) -> list[Group]:
        groups: dict[tuple[tuple[str, str], ...], Group] = {}
        for _, run, result in self.finished:
            labels = {name: label for name, label in run.labels.items() if name != "seed"}
            groups.setdefault(tuple(labels.items()), Group(labels, [])).results.append(result)
        return list(groups.values())

    @property
    def measure(self) -> str:
        """The deviation if any run had a reference, or else the disagreement."""
        known = any(result.samples[-1].msd_db is not None for _, _, result in self.finished)
        return "msd_db" if known else "disagreement_db"

    def records(self) -> Iterator[dict[str, Any]]:
        """The lines of `results.csv`: one for each sample of each run."""
        fields = [_RENAMED.get(name, name) for name in Sample._fields]
        for number, run, (ending, samples) in self.finished:
            swept = {"run": number} | {axis: run.value(axis) for axis in self.grid.axes}
            for count, sample in enumerate(samples, start=1):
                last = {"ending": ending if count == len(samples) else None}
                yield swept | dict(zip(fields, sample, strict=True)) | last

    def write(self, out: Path) -> None:
        from grassroots.experiments.sweeps.figure import draw

        if not self.finished:
            return
        lines = (list(map(_cell, record.values())) for record in self.records())
        write_table(out / TABLE, list(next(self.records())), lines)
        for page, figure in enumerate(draw(self.groups, self.measure), start=1):
            for kind in ("png", "pdf"):
                name = f"msd-{page}.{kind}" if page > 1 else f"msd.{kind}"
                write_figure(out / name, figure)


def _cell(value: Any) -> Any:
    return spreadsheet_text(value) if isinstance(value, str) else value


def clear_outputs(out: Path, grid: Grid) -> None:
    """Remove an earlier table and its plots, which would pass for those of an interrupted sweep."""
    inputs = {Path(path).resolve() for path in {path for run in grid.runs for path in run.files}}
    if (out / TABLE).resolve() in inputs:
        raise SettingsError(f"{out / TABLE} is among the data: choose another folder for out")
    for pattern in _OUTPUTS:
        for path in out.glob(pattern):
            path.unlink()
