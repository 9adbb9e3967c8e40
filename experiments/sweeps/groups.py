"""Means over the seeds, with their confidence.

A measure is a field of a sample, or one of the method's own metrics. One whose name ends in `_db`
is averaged before the logarithm, as the paper does.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from grassroots.coordinator.metrics import Sample
from grassroots.core.arrays import Array
from grassroots.experiments.outcome import columns_of, measures_of
from grassroots.experiments.sweeps.runs import Labels, Result

TOTALS = ("rounds", "time_s", "bytes_sent", "rows")
"""The measures that only grow, so that a run is judged by their last value."""
# Enough for a smooth curve, on a linear axis and on a logarithmic one.
_GRID_POINTS = 300
# The two halves of a steady window differ by less than this, unless the seeds are very few.
_SETTLED_DB = 2


class Band(NamedTuple):
    mean: Array
    margin: Array
    """Half the width of the mean's 95% confidence interval. NaN for a single run."""


def in_decibels(measure: str) -> bool:
    return measure.endswith("_db")


def _mean(values: Array, measure: str) -> Array:
    if in_decibels(measure):
        return np.asarray(10 * np.log10(np.mean(10 ** (values / 10), axis=0)))
    return np.asarray(np.mean(values, axis=0))


def band(runs: Array, measure: str) -> Band:
    """The mean of (runs, ...) values.

    The interval is Student's, carried to decibels by the delta method, so it has a lower end.
    """
    from scipy.special import stdtrit

    mean, count = _mean(runs, measure), len(runs)
    if in_decibels(measure):
        runs = 10 ** ((runs - mean) / 10) * 10 / np.log(10)
    error = runs.std(axis=0, ddof=1) / np.sqrt(count) if count > 1 else mean * np.nan
    return Band(mean, stdtrit(count - 1, 0.975) * error)


def _table(samples: Sequence[Sample]) -> dict[str, Array]:
    """Each measure at every sample, with NaN where it is not known."""
    lines = list(map(columns_of, samples))
    return {name: np.array([x.get(name) for x in lines], float) for name in measures_of(samples)}


@dataclass(frozen=True, eq=False)
class Group:
    """The runs that differ only in their seed."""

    labels: Labels
    results: list[Result]
    values: Mapping[str, Any] = field(default_factory=dict)
    """The labels in plain units."""
    baseline: str | None = None
    baselines: list["Group"] = field(default_factory=list)
    """Those to draw beside it."""

    def final(self, measure: str = "msd_db") -> Band | None:
        ends = [columns_of(result.samples[-1]).get(measure) for result in self.results]
        return None if None in ends else band(np.array(ends, float), measure)

    def steady(self, measure: str, share: float) -> Band | None:
        """The mean over the last `share` of each run's rounds."""
        if measure in TOTALS:
            return self.final(measure)
        windows = self._windows(measure, share)
        means = [_mean(window, measure) for window in windows]
        return band(np.array(means), measure) if windows else None

    def has_settled(self, measure: str, share: float) -> bool:
        """Whether the two halves of that window agree. Only decibels give a scale to judge by."""
        halves = [
            [_mean(half, measure) for half in np.array_split(window, 2)]
            for window in self._windows(measure, share)
            if len(window) > 1
        ]
        if not (halves and in_decibels(measure)):
            return True
        return bool(np.ptp(_mean(np.array(halves), measure)) <= _SETTLED_DB)

    def curve(self, along: str, measure: str) -> tuple[Array, Band] | None:
        """A run that ends before the others keeps its last value, as its agents do."""
        if not (tracks := self._tracks(along, measure)):
            return None
        places = np.unique(np.concatenate([x for x, _ in tracks]))
        places = places[places >= max(x[0] for x, _ in tracks)]
        kept = np.geomspace(1, len(places), _GRID_POINTS), np.linspace(1, len(places), _GRID_POINTS)
        places = places[np.unique(np.rint(kept)).astype(int) - 1]
        return places, band(np.array([np.interp(places, x, y) for x, y in tracks]), measure)

    @cached_property
    def _tables(self) -> list[dict[str, Array]]:
        return [_table(result.samples) for result in self.results]

    def _tracks(self, along: str, measure: str) -> list[tuple[Array, Array]]:
        """None at all unless every run has the measure."""
        tracks = []
        for table in self._tables:
            if measure not in table or not (known := np.isfinite(table[measure])).any():
                return []
            # The mean round falls back when an agent restarts.
            tracks.append((np.maximum.accumulate(table[along][known]), table[measure][known]))
        return tracks

    def _windows(self, measure: str, share: float) -> list[Array]:
        tracks = self._tracks("rounds", measure)
        return [y[x > (1 - share) * x[-1]] if share and x[-1] else y[-1:] for x, y in tracks]
