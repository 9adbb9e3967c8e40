"""How well alarms agree with labels.

A label is 0 for a healthy row, NaN for a row without one, and anything else for a faulty row. An
incident is a run of consecutive faulty rows, and an alarm a run of consecutive rows in alarm. There
is no point-adjusted F1, because random alarms do well on it.
"""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array

PAGES_PER_ROWS = 10_000


class Incident(NamedTuple):
    row: int
    """Its first, counted from 0."""
    rows: int
    delay_rows: int | None
    """How many of its rows came before the first in alarm, or None if it was missed."""


@dataclass
class Measures:
    """Counts, which `+` pools over machines. A share of nothing is None."""

    healthy_rows: int = 0
    faulty_rows: int = 0
    healthy_rows_in_alarm: int = 0
    faulty_rows_in_alarm: int = 0
    incidents: int = 0
    false_pages: int = 0
    """Alarms that touch a healthy row and no incident."""
    delays: Counter[int] = field(default_factory=Counter)
    """How many incidents were caught after each delay. m rows give about √(2m) delays at most."""

    def __add__(self, other: "Measures") -> "Measures":
        return Measures(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    @property
    def incidents_caught(self) -> int:
        return self.delays.total()

    @property
    def false(self) -> float | None:
        """The share of healthy rows in alarm."""
        return _share(self.healthy_rows_in_alarm, self.healthy_rows)

    @property
    def caught(self) -> float | None:
        """The share of incidents with an alarm in them."""
        return _share(self.incidents_caught, self.incidents)

    @property
    def precision(self) -> float | None:
        """The share of the labelled rows in alarm that are faulty."""
        alarmed = self.healthy_rows_in_alarm + self.faulty_rows_in_alarm
        return _share(self.faulty_rows_in_alarm, alarmed)

    @property
    def fc(self) -> float | None:
        """The harmonic mean of `caught` and `precision`."""
        caught, precision = self.caught, self.precision
        return 2 * caught * precision / (caught + precision) if caught and precision else caught

    @property
    def f1(self) -> float | None:
        """The harmonic mean of `precision` and of the share of faulty rows in alarm."""
        alarmed = self.healthy_rows_in_alarm + self.faulty_rows_in_alarm
        if not self.faulty_rows:
            return None
        return 2 * self.faulty_rows_in_alarm / (alarmed + self.faulty_rows)

    @property
    def pages(self) -> float | None:
        """`false_pages` for every 10,000 healthy rows."""
        return _share(PAGES_PER_ROWS * self.false_pages, self.healthy_rows)

    @property
    def median_delay_rows(self) -> float | None:
        """Over the incidents that were caught."""
        if not (count := self.incidents_caught):
            return None
        delays, counts = np.array(sorted(self.delays.items())).T
        middle = np.searchsorted(counts.cumsum(), [(count - 1) // 2, count // 2], side="right")
        return float(delays[middle].mean())

    def record(self) -> dict[str, float | None]:
        """The measures and the counts behind them, as JSON can hold them."""
        shares = ("false", "caught", "precision", "fc", "f1", "pages", "median_delay_rows")
        counts = [f.name for f in fields(self) if f.name != "delays"]
        return {name: getattr(self, name) for name in (*shares, *counts, "incidents_caught")}


class Judge:
    """Takes one machine's rows in blocks of any size. `measures` is complete after `finish`."""

    def __init__(self) -> None:
        self.measures = Measures()
        self._incidents, self._alarms = _Runs(marks=1), _Runs(marks=2)

    def update(self, labels: Array, alarm: Array) -> list[Incident]:
        """Take the next (m,) labels and alarm states. Returns the incidents that have ended."""
        labels, alarm = np.asarray(labels, float), np.asarray(alarm, bool)
        healthy = labels == 0
        faulty = ~healthy & ~np.isnan(labels)
        measures = self.measures
        measures.healthy_rows += int(healthy.sum())
        measures.faulty_rows += int(faulty.sum())
        measures.healthy_rows_in_alarm += int((healthy & alarm).sum())
        measures.faulty_rows_in_alarm += int((faulty & alarm).sum())
        _, _, first_healthy, first_faulty = self._alarms.ended(alarm, healthy, faulty)
        measures.false_pages += int(((first_healthy >= 0) & (first_faulty < 0)).sum())
        incidents = [
            Incident(start, stop - start, None if first < 0 else first - start)
            for start, stop, first in self._incidents.ended(faulty, alarm).T.tolist()
        ]
        measures.incidents += len(incidents)
        measures.delays.update(i.delay_rows for i in incidents if i.delay_rows is not None)
        return incidents

    def finish(self) -> list[Incident]:
        """End the incident and the alarm that the last row is in."""
        return self.update(np.array([np.nan]), np.array([False]))


def judge(labels: Array, alarm: Array) -> tuple[Measures, list[Incident]]:
    """Judge all of one machine's rows at once."""
    machine = Judge()
    incidents = machine.update(labels, alarm) + machine.finish()
    return machine.measures, incidents


class _Runs:
    """Finds runs of rows across blocks, and the first row in each that bears each mark."""

    def __init__(self, marks: int) -> None:
        self._rows = 0
        self._open = np.empty((2 + marks, 0), np.int64)

    def ended(self, inside: Array, *marks: Array) -> Array:
        """(2 + marks, k): each run's start, its stop, and each mark's first row there or −1."""
        was_open, end = self._open.shape[1], self._rows + len(inside)
        # A run that was open gets a stand-in row before the block, so that it is found again.
        edges = np.flatnonzero(np.diff(np.concatenate([[0, was_open], inside, [0]])))
        starts, stops = edges.reshape(-1, 2).T + self._rows - 1
        runs = np.empty((2 + len(marks), len(starts)), np.int64)
        runs[:2] = starts, stops
        for index, mark in enumerate(marks, 2):
            marked = np.append(np.flatnonzero(mark) + self._rows, end)
            first = marked[np.searchsorted(marked, starts)]
            runs[index] = np.where(first < stops, first, -1)
        if was_open:
            before = self._open[:, 0]
            runs[:, 0] = np.where(before >= 0, before, runs[:, 0])
            runs[1, 0] = stops[0]
        self._rows, self._open = end, runs[:, stops == end]
        ended: Array = runs[:, stops < end]
        return ended


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
