"""Rows on their way from the source to the learner, by way of a stage if there is one.

The learner gets them only in whole blocks, counted from the source's first row. So however often a
file is read again, any two states of a learner are whole blocks apart.
"""

import json
import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from grassroots.agents.cadence import Cadence
from grassroots.agents.columns import Columns
from grassroots.agents.effects import Effect, Emit, Reopen
from grassroots.core.arrays import Array, Arrays, copied, nest, unnest
from grassroots.core.errors import MessageError
from grassroots.core.model import Model
from grassroots.learning.learner import Learner
from grassroots.learning.rows import padded
from grassroots.monitoring.stage import Event, Stage
from grassroots.protocol.messages import SourceState
from grassroots.streams.block import Block, Position

# A feed is at rest after this long without a row, or after this many times its longest pause.
_REST_S_MIN = 3.0
_REST_PAUSES = 1.5
_PAUSE_HALF_LIFE_S = 86_400
# Beyond what the learner may ask for and this many cells, the source is held back.
_SPARE_CELLS = 2**15


class Place(NamedTuple):
    """Just after some row of the source."""

    position: Position | None = None
    rows: int = 0
    """How many have been read up to there."""

    @property
    def bookmark(self) -> str | None:
        return self.position and json.dumps(self, separators=(",", ":"))

    @classmethod
    def parse(cls, bookmark: str) -> "Place":
        try:
            (mark, offset), rows = json.loads(bookmark)
            return cls(Position(mark, max(int(offset), 0)), max(int(rows), 0))
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise MessageError("malformed", "its bookmark is no place in a source") from None


class _Ready(NamedTuple):
    """Rows that may be learned."""

    rows: Array
    start: Place | None = None
    offsets: Array | None = None
    """Each row's distance from `start`, where that is known."""


class Intake:
    def __init__(self, *, has_source: bool, live: bool, now: float) -> None:
        self.columns = Columns()
        self.live, self.ended = live, not has_source
        self.rows = 0
        """How many have been read, up to `position`."""
        self.position: Position | None = None
        self.taken = Place()
        """Where the rows end that the learner has had."""
        self.waiting_rows = 0
        self.scored_rows = 0
        """Rows before this one were scored by an earlier incarnation."""
        self.is_ending = False
        """Whether the source has ended behind a block that `columns` holds."""
        self.held_until = -math.inf
        self.stage: Stage | None = None
        self.muted = False
        """While it is set, no row that is read is learned, and events say so."""
        self.silence_s: float | None = None
        """After how long a source is silent, if an operator has said."""
        self._cadence = Cadence()
        self.effects: list[Effect] = []
        self._has_source, self._heard_at, self._pause_s = has_source, now, 0.0
        self._batch_rows: Callable[[], int] = lambda: 0
        self._fleet: Callable[[], Model | None] = lambda: None
        self._block_rows = 1
        self._blocks: deque[Block] = deque()
        self._offset = 0
        self._ready: deque[_Ready] = deque()
        self._ready_rows = 0
        self._resumable: bool | None = None if has_source else False
        self._destination: Place | None = None
        self._filling_since = now
        self._has_ended_before = False
        """Whether the rows that were last taken ended the source. A few more must not follow them
        on their own, or each row that is added to a file would show."""
        self._restored: Array | None = None
        """A feed's rows that were waiting at the checkpoint, until they are known to be wanted."""

    def serve(
        self, learner: Learner, stage: Stage | None, fleet: Callable[[], Model | None]
    ) -> None:
        """Feed a new model, with the rows that are still unread."""
        if learner.feature_names != self.columns.model:
            self.drop_ready()
        self.columns.serve(learner.feature_names, widens=learner.widens)
        self.stage, self._fleet = stage, fleet
        self._restored, self._has_ended_before = None, False

    def widen(self, names: tuple[str, ...]) -> None:
        """The model has gained columns, which the rows that have been read lack."""
        n = len(names)
        self.columns.serve(names, widens=True)
        self._ready = deque(ready._replace(rows=padded(ready.rows, n)) for ready in self._ready)
        if self._restored is not None:
            self._restored = padded(self._restored, n)
        if self.stage:
            self.stage.widen(names)

    def pace(self, batch_rows: Callable[[], int], block_rows: int) -> None:
        """`batch_rows` gives the most that the learner wants in a round."""
        self._batch_rows, self._block_rows = batch_rows, block_rows

    def wants_rows(self, now: float) -> bool:
        if not self.columns.are_ready or self.ended or now < self.held_until:
            return False
        return self.waiting_rows < self._appetite + _SPARE_CELLS // len(self.columns.model)

    @property
    def is_behind(self) -> bool:
        """Whether a file has yet to deliver a round's rows, or to show that they are its last."""
        return not (self.live or self.ended) and self.waiting_rows < self._appetite

    @property
    def is_untrained(self) -> bool:
        """Whether a stage has yet to see its first row."""
        return bool(self.stage) and not (self.rows or self.ended)

    @property
    def is_piling_up(self) -> bool:
        return self.waiting_rows >= max(self._batch_rows(), self._block_rows)

    @property
    def has_rows(self) -> bool:
        """Whether `take` has anything to do."""
        is_last = self.ended and not self._has_ended_before
        return bool(self._blocks) or self._ready_rows >= (1 if is_last else self._block_rows)

    @property
    def is_spent(self) -> bool:
        return self.ended and not self.has_rows

    @property
    def rests_at(self) -> float:
        """From when no more rows are expected soon."""
        if self.has_rows or not (self.live or self.ended):
            return math.inf
        if self.ended:
            return -math.inf
        return self._heard_at + max(_REST_S_MIN, _REST_PAUSES * self._pause_s)

    def offer(self, block: Block, now: float) -> bool:
        """Returns false if the block is not wanted, because the source is to be reopened."""
        self._resumable = block.start is not None and not block.start.is_fleeting
        if self._destination is not None:
            self.seek(self._destination)
        if self.is_reopening:
            return False
        if self.columns.hold(block, now):
            return True
        if not self.waiting_rows:
            self._filling_since = now
        if self.rows:
            pause_s = now - self._heard_at
            self._pause_s = max(pause_s, self._pause_s * 0.5 ** (pause_s / _PAUSE_HALF_LIFE_S))
        self._cadence.hear(now)
        self._blocks.append(block)
        self.waiting_rows += len(block.rows)
        self._heard_at = now
        # A live row is scored at once. A file's rows keep pace with what the fleet has learned.
        while self.live and self._blocks:
            self._read(len(block.rows))
        return True

    def release(self, now: float) -> None:
        """Take any block that was waiting for the model to gain its columns."""
        if block := self.columns.release():
            self.offer(block, now)
        if self.is_ending:
            self.end()

    @property
    def is_reopening(self) -> bool:
        """Whether the host has yet to hear that what it is reading is out of date."""
        return any(isinstance(effect, Reopen) for effect in self.effects)

    def end(self) -> None:
        self.is_ending = self.columns.held is not None
        self.ended = not (self.is_reopening or self.is_ending)
        self.admit_restored()
        if self.stage and self.ended and not self._blocks:
            self._queue(_Ready(self.stage.flush()))

    def take(self, count: int | None = None, *, rest: bool = False) -> Array:
        """A round's rows, or up to `count`, in the network's order of columns.

        They are whole blocks, perhaps none. An ended source's last rows go with its last block,
        and with `rest` so do all that have been read.
        """
        block = self._block_rows
        goal = self._ready_rows % block + (self._batch_rows() if count is None else count)
        while self._blocks and self._ready_rows < goal:
            self._read(goal - self._ready_rows)
        count = min(self._ready_rows, max(goal, block)) // block * block
        if self.ended and self.waiting_rows - count < block:
            while self._blocks:
                self._read(block)
            rest |= self._ready_rows >= block or not self._has_ended_before
        return self._pop(self._ready_rows if rest else count)

    def span_s(self, now: float) -> float:
        """Over how long the rows came that have just been taken."""
        began, self._filling_since = self._filling_since, now
        return now - began

    def seek(self, place: Place) -> bool:
        """Go on from there if the source can be reopened, and return whether it could at once."""
        self._destination = place if self._resumable is None else None
        if self._resumable:
            self._blocks.clear()
            self.columns.release()
            self.is_ending = False
            self.drop_ready()
            self.scored_rows, self._has_ended_before = max(self.scored_rows, self.rows), False
            self.position, self.rows, self.taken = *place, place
            self.ended, self.waiting_rows, self._offset = False, 0, 0
            self.effects.append(Reopen(place.position))
        return bool(self._resumable)

    def drop_ready(self) -> None:
        self.waiting_rows -= self._ready_rows
        self._ready.clear()
        self._ready_rows, self._restored, self.taken = 0, None, Place(self.position, self.rows)

    def drop_restored(self) -> None:
        self._restored = None

    def admit_restored(self) -> None:
        rows, self._restored = self._restored, None
        if rows is not None:
            self._queue(_Ready(rows))

    def source_state(self, now: float) -> SourceState:
        if self.is_spent:
            return "ended" if self._has_source else "none"
        limit_s = self.silence_s or self._cadence.silent_after_s
        silent = not self.has_rows and now - self._heard_at > limit_s
        return "silent" if silent else "flowing"

    def watch_silence(self, now: float) -> float:
        """Tell the stage of a live source that gives nothing. Returns when to look again."""
        if not (self.stage and self.live) or self.ended:
            return math.inf
        if not self.wants_rows(now) and self.columns.source is not None:
            self._heard_at = now
        if now - self._heard_at >= 1:
            self.note(self.stage.silence(now - self._heard_at))
        return now + 1

    def note(self, events: Sequence[Event]) -> None:
        if events:
            self.effects.append(Emit({}, [self._record(event, self.rows) for event in events]))

    def state(self) -> tuple[dict[str, Any], Arrays]:
        arrays = nest("stage", self.stage.state()) if self.stage else {}
        waiting = [ready.rows for ready in self._ready]
        if waiting := [*([] if self._restored is None else [self._restored]), *waiting]:
            arrays["ready"] = np.concatenate(waiting)
        position, rows = self._destination or (self.position, self.rows)
        record = {"rows": rows, "position": position, "scored": self.scored_rows}
        return record | {
            "pause_s": self._pause_s,
            "usual_s": self._cadence.usual_s,
            "ended": self._has_ended_before or self.is_spent,
        }, arrays

    def restore(self, record: dict[str, Any], arrays: Arrays, scored_since: int) -> None:
        """`scored_since` is how many more rows were scored after the checkpoint."""
        self._has_ended_before = record["ended"] and record["rows"] > 0
        self.rows, self._pause_s = record["rows"], record["pause_s"]
        self._cadence = Cadence(record.get("usual_s"))
        self.position = record["position"] and Position(*record["position"])
        self.taken = Place(self.position, self.rows)
        if self.position and self._has_source:
            self._resumable = not self.position.is_fleeting
            self.scored_rows = max(self.rows, record["scored"]) + scored_since
        if self.stage:
            self.stage.restore(copied(unnest("stage", arrays)))
        if "ready" in arrays:
            self._restored = arrays["ready"].reshape(-1, len(self.columns.model))
        if self.position:
            self.admit_restored()

    @property
    def _appetite(self) -> int:
        return self._batch_rows() + 2 * (self._block_rows - 1)

    def _read(self, count: int) -> None:
        """Pass up to `count` rows of the oldest block through the stage."""
        block, start = self._blocks[0], self._offset
        stop, first = min(start + count, len(block.rows)), self.rows
        self.position, self._offset = block.position(stop), stop
        if stop == len(block.rows):
            self._blocks.popleft()
            self._offset = 0
        self.rows += stop - start
        self.waiting_rows -= stop - start
        rows = self.columns.arrange(block.rows[start:stop], block.columns)
        if self.stage:
            self._observe(self.stage, rows, block.part(start, stop), first)
        elif self.muted:
            return
        elif self._block_rows == 1:
            self._queue(_Ready(rows, Place(block.position(start), first), np.arange(len(rows))))
        else:
            # Empty rows must not make up a block. Few rows lack even their first cell.
            empty = np.isnan(rows[:, 0])
            empty[empty] = np.isnan(rows[empty]).all(axis=1)
            kept = np.flatnonzero(~empty)
            rows = rows if len(kept) == len(rows) else rows[kept]
            self._queue(_Ready(rows, Place(block.position(start), first), kept))

    def _observe(self, stage: Stage, rows: Array, block: Block, first: int) -> None:
        """`rows` are the block's, in the network's order of columns."""
        stage.muted = self.muted
        seen, known = stage.observe(rows, self._fleet, block.modes), self.scored_rows - first
        table, times = block.around(seen.table), block.times
        events = [
            self._record(event, first + event.row, None if times is None else str(times[event.row]))
            for event in seen.events
            if event.row >= known
        ]
        if known < len(rows):
            table = {name: column[known:] for name, column in table.items()} if known > 0 else table
            skipped = max(known, 0)
            readings = first + skipped, self.columns.model, rows[skipped:]
            self.effects.append(Emit(table, events, readings))
        self._queue(_Ready(seen.learn))
        if self.ended:
            self.end()

    def _record(self, event: Event, row: int, time: str | None = None) -> dict[str, Any]:
        record = event.record() | {"row": row} | ({"muted": True} if self.muted else {})
        return record if time is None else record | {"time": time}

    def _queue(self, ready: _Ready) -> None:
        if len(ready.rows):
            self._ready.append(ready)
            self._ready_rows += len(ready.rows)
            self.waiting_rows += len(ready.rows)

    def _pop(self, count: int) -> Array:
        self._ready_rows -= count
        self.waiting_rows -= count
        self._has_ended_before &= not count
        parts, start, offsets = [], None, None
        while count:
            rows, start, offsets = self._ready.popleft()
            if len(rows) > count:
                rest = None if offsets is None else offsets[count:]
                self._ready.appendleft(_Ready(rows[count:], start, rest))
            parts.append(rows[:count])
            count -= len(parts[-1])
        if not parts:
            return np.empty((0, len(self.columns.model)))
        if start and start.position and offsets is not None:
            (mark, rows_before), read = start.position, offsets.item(len(parts[-1]) - 1) + 1
            self.taken = Place(Position(mark, rows_before + read), start.rows + read)
        else:
            self.taken = Place(self.position, self.rows)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
