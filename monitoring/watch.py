"""An alarm under a baseline that stays as it is, for rows with no memory of their own."""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.alarm import Alarm, Evidence
from grassroots.monitoring.baseline import Baseline
from grassroots.monitoring.channels import Channels, Tolerances
from grassroots.monitoring.report import Table, score_table
from grassroots.monitoring.stage import Event
from grassroots.monitoring.stored import Stored


class Watch(Stored):
    """It serves a newcomer, with what the fleet knows, and a saved model."""

    STORED = ("alarm", "_channels")

    def __init__(self, baseline: Baseline, names: Sequence[str], window: int) -> None:
        self.baseline, self._names, self._limits = baseline, names, Tolerances.of(baseline, window)
        self.alarm, self._channels = Alarm(names, window), Channels(window, len(names))

    def detect(self, rows: Array, first: int, coordinates: int) -> tuple[Table, list[Event]]:
        baseline, limits, scores = self.baseline, self._limits, self.baseline.score(rows)
        table = score_table(scores, baseline.subspace, baseline.limits, self._names, coordinates)
        expected = np.broadcast_to(baseline.mean, rows.shape)
        strain = self._channels.measure(rows, expected, baseline, scores, limits)
        seen = Evidence(first, rows, strain, baseline, limits, lambda _: baseline.mean)
        return table, self.alarm.follow(seen, table)
