"""What the alarm takes as normal: a machine's past, and all that is fitted to it."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.settings.learning import Learning
from grassroots.learning.seeded import align
from grassroots.monitoring.baseline import Baseline, fit_baseline
from grassroots.monitoring.channels import KINDS, SPIKE, Channels, Strain, Tolerances
from grassroots.monitoring.memory import Memory, Search
from grassroots.monitoring.past import Past
from grassroots.monitoring.screening import movement, quantile
from grassroots.monitoring.stage import Fleet, fleet_of
from grassroots.monitoring.statistics import Scores
from grassroots.monitoring.stored import Stored
from grassroots.monitoring.survey import SLACK, Survey
from grassroots.monitoring.tolerances import Peaks

# The baseline is refitted this often while its rows double.
_REFITS = 8
# A move of this many scales in most sensors is a change of mode.
_SWITCH = 4.0
_FIRST_WINDOWS_MAX = 100
_SURVEY_ROWS_A_WINDOW = 4


class Normal(Stored):
    STORED = ("past", "peaks", "fitted", "_covered", "_movement", "tolerances", "scale", "_joint")
    BLANKS: ClassVar = {"_covered": 0, "_movement": np.nan, "tolerances": np.inf, "scale": np.nan}

    baseline: Baseline
    limits: Tolerances
    """The tolerances, with the slack that `index` was given."""
    search: Search

    def __init__(self, settings: Learning, window: int, n: int) -> None:
        """It needs `start` or `restore`, and then `index`."""
        self._settings, self._window, self._n = settings, window, n
        self.past, self.peaks = Past(settings, window, n), Peaks(window, n)
        self.fitted = 0
        """How many rows had been learned at the last fit."""
        self._covered = np.zeros(n, dtype=np.int64)
        """In how many windows of the history each sensor was then."""
        self._movement, self.scale = np.zeros(n), np.ones(n)
        self.tolerances, self._joint = np.zeros((len(KINDS), n)), 0.0

    def start(self, rows: Memory, now: int, fleet: Fleet) -> None:
        """Learn whole windows of healthy rows, and measure each against those of other times."""
        self.past.learn(rows, now)
        self.fit(fleet)
        some, apart = (
            rows[-_FIRST_WINDOWS_MAX * self._window :],
            min(5 * self._window, len(rows) // 4),
        )
        scores, ages = self.baseline.score(some.rows), np.zeros(len(some) // self._window)
        # Errors depend on the scales in which neighbours are sought, and the scales on the errors.
        for _ in range(3):
            self.index(np.zeros_like(self.tolerances))
            strain = self.measure(Channels(self._window, self._n), some, scores, apart)
            self.peaks = Peaks(self._window, self._n)
            self.peaks.add(strain, self.limits, ages)
            self.tolerate()

    @property
    def is_stale(self) -> bool:
        new = self.past.history.count * self._window - self.fitted
        if (self.past.history.coverage().sum(axis=0) > 2 * self._covered).any():
            return True
        return new >= min(self.fitted, self._settings.baseline_memory) / _REFITS

    def fit(self, fleet: Fleet) -> None:
        history, is_first = self.past.history, not self.fitted
        self.fitted, self._covered = history.count * self._window, history.coverage().sum(axis=0)
        rows = min(self.fitted, self._settings.baseline_memory)
        baseline = fit_baseline(history.windows, self._settings, fleet_of(fleet, self._n), rows)
        if not is_first and baseline.subspace.axes.shape == self.baseline.subspace.axes.shape:
            axes = align(baseline.subspace.axes.T, self.baseline.subspace.axes.T).T
            baseline = replace(baseline, subspace=replace(baseline.subspace, axes=axes))
        self.baseline, self._movement = baseline, movement(history.windows, baseline.scale)
        self.past.mend(baseline.mean, baseline.scale)
        self.tolerate()

    def tolerate(self) -> None:
        found = self.peaks.tolerances(self.baseline, self._movement, self._settings.alarm_shift)
        self.tolerances, self.scale, self._joint = found

    def index(self, slack: Array) -> None:
        """Make ready to measure rows, with tolerances of at least the (6, n) `slack`."""
        scale = np.maximum(self.scale, slack[SPIKE] / SLACK[SPIKE])
        self.limits = Tolerances(np.maximum(self.tolerances, slack), scale, self._joint)
        self.search = Search(self.past.memory + self.past.reference, self.baseline.mean, scale)

    def measure(self, channels: Channels, rows: Memory, scores: Scores, apart: int = 0) -> Strain:
        expected = self.search.expect(rows, apart)
        return channels.measure(rows.rows, expected, self.baseline, scores, self.limits)

    def survey(self, rows: Memory, baseline: Baseline | None) -> Survey:
        """Hold rows against the reference, and against an older baseline if one is given."""
        rows, some, window = self._sample(rows)
        expected = Search(self.past.reference, self.baseline.mean, self.scale).explain(some)
        return Survey.of(rows.rows, some.rows, expected, baseline or self.baseline, window)

    def is_switch(self, before: Memory, after: Memory) -> bool:
        """Whether most sensors that ever move have moved far, from some rows to others."""
        move = quantile(after.rows.T, 0.5) - quantile(before.rows.T, 0.5)
        return bool(
            (np.abs(move) > _SWITCH * self.scale).sum() > (~self.baseline.constant).sum() / 2
        )

    def need(self, rows: Memory) -> Array:
        """(6, n): the tolerances that more rows like these would need, now that these are known."""
        rows, some, window = self._sample(rows)
        search = Search(
            self.past.reference + self.past.memory + rows, self.baseline.mean, self.scale
        )
        expected = search.expect(some, min(window, len(rows) // 4))
        return np.asarray(
            SLACK * Survey.of(rows.rows, some.rows, expected, self.baseline, window).sizes
        )

    def pad(self, count: int) -> None:
        super().pad(count)
        self.baseline = self.baseline.padded(count)

    def state(self) -> dict[str, Array]:
        return super().state() | nest("baseline", self.baseline.to_arrays())

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.baseline = Baseline.from_arrays(unnest("baseline", state), self._n)

    def _sample(self, rows: Memory) -> tuple[Memory, Memory, int]:
        """The last whole windows of the rows, a few rows of each, and their length."""
        window = min(self._window, len(rows))
        rows = rows[len(rows) % window :]
        return rows, rows[:: max(window // _SURVEY_ROWS_A_WINDOW, 1)], window
