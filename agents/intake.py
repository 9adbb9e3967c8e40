"""Rows on their way from the source to the learner, by way of the monitor if there is one."""

import math
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.learning.learner import Learner
from grassroots.protocol.messages import SourceState
from grassroots.streams.source import Block, Position
from grassroots.streams.tables.columns import match_columns

if TYPE_CHECKING:
    from grassroots.learning.alarms.monitor import Event, Monitor

SILENT_AFTER_S = 10.0
# Beyond a batch and this many cells, the source is held back.
_SPARE_CELLS = 2**15


class Intake:
    def __init__(self, *, has_source: bool, live: bool, now: float) -> None:
        self.columns: tuple[str, ...] | None = None
        """The source's own, in its own order."""
        self.ended = not has_source
        self.rows = 0
        """How many have been read, up to `position`."""
        self.position: Position | None = None
        self.waiting_rows = 0
        self.monitor: Monitor | None = None
        self.cleared: deque[Array] = deque()
        """Rows that the monitor has passed for learning."""
        self.scores: list[dict[str, Array]] = []
        self.events: list[dict[str, Any]] = []
        self.scores_bytes = 0
        """The length of the file of scores when `rows` rows had been read."""
        self.scored_rows = 0
        """Rows before this one were scored by an earlier incarnation."""
        self.misfit: str | None = None
        """How the source's columns differ from the learner's. Until they fit, no row is taken."""
        self._has_source, self.live, self._heard_at = has_source, live, now
        self._learner: Learner | None = None
        self._order: Array | None = None
        self._blocks: deque[Block] = deque()
        self._offset = 0

    def serve(self, learner: Learner) -> None:
        """Feed a new learner, with the rows that are still unread."""
        self._learner, self.monitor = learner, None
        if learner.settings.monitor:
            from grassroots.learning.alarms.monitor import Monitor

            self.monitor = Monitor(learner.settings, learner.feature_names)
        self.waiting_rows -= sum(map(len, self.cleared))
        self.cleared.clear()
        if self.columns is not None:
            self.name_columns(self.columns)

    def name_columns(self, columns: Sequence[str]) -> None:
        self.columns, self._order, self.misfit = tuple(columns), None, None
        if self._learner is not None and self.columns != self._learner.feature_names:
            try:
                self._order = match_columns(self.columns, self._learner.feature_names)
            except DataError as error:
                self.misfit = str(error)

    @property
    def wants_rows(self) -> bool:
        if self._learner is None or self.columns is None or self.ended or self.misfit:
            return False
        return self.waiting_rows < self._learner.batch_rows() + _SPARE_CELLS // len(self.columns)

    def is_behind(self, rows: int) -> bool:
        """Whether a file has yet to deliver this many rows."""
        return not (self.live or self.ended) and self.waiting_rows < rows

    def offer(self, block: Block, now: float) -> None:
        self._blocks.append(block)
        self.waiting_rows += len(block.rows)
        self._heard_at = now
        # A live row is scored at once. A file's rows keep pace with what the fleet has learned.
        while self.live and self.monitor and self._blocks:
            self._observe(self.monitor, len(block.rows))

    def end(self) -> None:
        self.ended = True
        if self.monitor and not self._blocks:
            self.clear(self.monitor.flush())

    def take(self, count: int) -> Array:
        """Up to `count` rows for the learner, in the network's order of columns."""
        assert self._learner is not None
        parts = []
        while count and (self.cleared or self._blocks):
            if self.cleared:
                rows = self.cleared.popleft()
                if len(rows) > count:
                    self.cleared.appendleft(rows[count:])
                parts.append(rows[:count])
                self.waiting_rows -= len(parts[-1])
            elif self.monitor:
                self._observe(self.monitor, count)
                continue
            else:
                parts.append(self._read(count)[0])
            count -= len(parts[-1])
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts) if parts else np.empty((0, len(self._learner.feature_names)))

    def clear(self, rows: Array) -> None:
        if len(rows):
            self.cleared.append(rows)
            self.waiting_rows += len(rows)

    def state(self, now: float) -> SourceState:
        if self.ended and not self.waiting_rows:
            return "ended" if self._has_source else "none"
        silent = not self.waiting_rows and now - self._heard_at > SILENT_AFTER_S
        return "silent" if silent else "flowing"

    def watch_silence(self, now: float) -> float:
        """Tell the monitor of a live source that gives nothing. Returns when to look again."""
        if not (self.monitor and self.live) or self.ended:
            return math.inf
        if not self.wants_rows and self.columns is not None:
            self._heard_at = now
        if now - self._heard_at >= 1:
            self._note(self.monitor.silence(now - self._heard_at))
        return now + 1

    def accept(self) -> None:
        if self.monitor:
            self._note(self.monitor.accept())

    def _read(self, count: int) -> tuple[Array, Array | None]:
        """Up to `count` rows of the oldest block, and their times."""
        block, start = self._blocks[0], self._offset
        stop = min(start + count, len(block.rows))
        self.position, self._offset = block.position(stop), stop
        if stop == len(block.rows):
            self._blocks.popleft()
            self._offset = 0
        self.rows += stop - start
        self.waiting_rows -= stop - start
        rows = block.rows[start:stop]
        times = None if block.times is None else block.times[start:stop]
        return rows if self._order is None else rows[:, self._order], times

    def _observe(self, monitor: "Monitor", count: int) -> None:
        assert self._learner is not None
        first = self.rows
        rows, times = self._read(count)
        seen = monitor.observe(rows, self._learner.model)
        table = dict(seen.table) if times is None else {"time": times, **seen.table}
        known = self.scored_rows - first
        if known < len(rows):
            self.scores.append({k: v[known:] for k, v in table.items()} if known > 0 else table)
        self._note([event for event in seen.events if event.row >= known], first, times)
        self.clear(seen.learn)
        if self.ended:
            self.end()

    def _note(
        self, events: "Sequence[Event]", first: int | None = None, times: Array | None = None
    ) -> None:
        for event in events:
            record = {"event": event.kind, "cause": event.cause, "sensors": list(event.sensors)}
            row = self.rows if first is None else first + event.row
            when = {} if times is None else {"time": str(times[event.row])}
            self.events.append(record | {"row": row} | when)
