"""A machine's first rows. If the fleet has a model, that watches over them meanwhile."""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.settings.learning import Learning
from grassroots.monitoring.baseline import Baseline, borrow_baseline
from grassroots.monitoring.detector import Detector
from grassroots.monitoring.memory import Memory
from grassroots.monitoring.meters import Meters
from grassroots.monitoring.recent import healthy
from grassroots.monitoring.report import Table, blank_table
from grassroots.monitoring.stage import Event, Fleet, fleet_of
from grassroots.monitoring.watch import Watch

_WINDOWS_MIN = 8
# Enough to place each sensor's level.
_OWN_WINDOWS = 2


class WarmUp:
    def __init__(self, settings: Learning, names: Sequence[str], window: int) -> None:
        self._settings, self._names, self._window = settings, names, window
        self._length = window * max(-(-settings.warm_up // window), _WINDOWS_MIN)
        self._parts = [Memory.of(np.empty((0, len(names))))]
        """Each row's weight is 0 if it was in alarm."""
        self._watch: Watch | None = None
        self.seen, self.is_spoiled = 0, False

    @property
    def is_alarmed(self) -> bool:
        return self._watch is not None and self._watch.alarm.on

    @property
    def left(self) -> int:
        return max(self._length - self.seen, self.due)

    @property
    def due(self) -> int:
        return self._window - self.seen % self._window

    def detect(
        self, rows: Array, modes: Array | None, coordinates: int
    ) -> tuple[Table, list[Event]]:
        table = blank_table(len(rows), coordinates)
        events: list[Event] = []
        if self._watch is not None:
            watched, events = self._watch.detect(rows, self.seen, 0)
            table["alarm"] = watched["alarm"]
            table["sensors"] = np.where(watched["alarm"], watched["sensors"], "")
        self._parts.append(Memory.of(rows, self.seen, modes).weighted(1 - table["alarm"]))
        self.seen += len(rows)
        return table, events

    def review(self, fleet: Fleet) -> bool:
        """After a window. Returns whether the warm-up is over."""
        if self.is_spoiled:
            self._parts, self.is_spoiled = [self._rows()[: -self._window]], False
            self.seen -= self._window
        if self.seen >= self._length:
            return True
        # Whatever becomes of the warm-up, the fleet is asked a bounded number of times.
        is_time = _OWN_WINDOWS <= self.seen // self._window < 100
        if (
            self._watch is None
            and is_time
            and (model := fleet_of(fleet, len(self._names)))
            and model.rows >= self._length
        ):
            baseline = borrow_baseline(self._rows().rows, model, self._settings)
            self._watch = Watch(baseline, self._names, self._window)
        return False

    def finish(self, meters: Meters, fleet: Fleet) -> tuple[Detector, Memory]:
        """The detector, and the rows that it has learned."""
        rows = self._rows()
        proved = healthy(rows.weights == 0, self._window)
        # A machine that was mostly in alarm is not what the fleet took it for.
        rows = rows.having(meters.reread(rows.rows))[proved | (proved.mean() < 0.4)].weighted(1)
        detector = Detector(self._settings, self._names, self._window)
        detector.start(rows, self.seen, fleet)
        if self._watch is not None:
            detector.alarm.restore(self._watch.alarm.state())
        return detector, rows

    def waiting(self) -> Memory:
        rows = self._rows()
        return rows[healthy(rows.weights == 0, self._window)]

    def accept(self, fleet: Fleet) -> list[Event]:
        """An alarm that is accepted starts the warm-up again."""
        if events := self.close("accepted"):
            self._parts, self._watch, self.seen = [self._rows()[:0]], None, 0
        return events

    def close(self, cause: str) -> list[Event]:
        return [self._watch.alarm.clear(0, cause)] if self._watch and self.is_alarmed else []

    def pad(self, count: int) -> None:
        self._rows().pad(count)
        if self._watch is not None:
            self._watch.pad(count)
            self._watch.baseline = self._watch.baseline.padded(count)

    def state(self) -> dict[str, Array]:
        state = nest("rows", self._rows().state())
        if self._watch is not None:
            state |= nest("watch", self._watch.state())
            state |= nest("baseline", self._watch.baseline.to_arrays())
        return state

    def restore(self, state: Arrays) -> None:
        self._parts[0].restore(unnest("rows", state))
        self.seen = len(self._parts[0])
        if saved := unnest("baseline", state):
            baseline = Baseline.from_arrays(saved, len(self._names))
            self._watch = Watch(baseline, self._names, self._window)
            self._watch.restore(unnest("watch", state))

    def _rows(self) -> Memory:
        self._parts = [Memory.join(self._parts)]
        return self._parts[0]
