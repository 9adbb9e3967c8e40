"""A source of rows: its blocks, its life cycle, and what becomes of a bad line."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.core.throttle import Throttle
from grassroots.learning.rows import padded
from grassroots.streams.limits import WARNING_INTERVAL_S
from grassroots.streams.waiting import Waiting

log = logging.getLogger("grassroots.streams")

_TICK_S = 0.01


class Position(NamedTuple):
    """A place in a source that can be reopened: `rows` rows after the source's own `mark`."""

    mark: Any
    """Anything that JSON can hold. Only the source that made it knows what it means."""
    rows: int

    @property
    def is_fleeting(self) -> bool:
        """Whether only a restart can go on from here, since the source forgets what is saved."""
        return isinstance(self.mark, dict) and "fleeting" in self.mark


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a source."""

    rows: Array
    """(m, n) float64, with NaN for a gap and no infinity."""
    times: Array | None = None
    """(m,) text: the time column, as it was written."""
    start: Position | None = None
    """Where the first row is, if the source can be reopened there."""
    labels: Array | None = None
    """(m,) float64: 0 for a healthy row, 1 for a faulty one, and NaN for one without a label."""
    modes: Array | None = None
    """(m,) float64: a finite number other than 0 that stands for each row's operating mode."""
    columns: tuple[str, ...] | None = None
    """The names of the columns, in every block since they ceased to be the source's first.

    Columns are only ever added, at the end. One that has left stays, as gaps.
    """
    groups: Array | None = None
    """(m,) text: whose row each is, in a table that holds many machines."""

    def position(self, rows: int) -> Position | None:
        """Where to reopen the source once this many of the block's rows are learned."""
        return self.start and Position(self.start.mark, self.start.rows + rows)

    def part(self, start: int, stop: int) -> "Block":
        return self.take(slice(start, stop), self.position(start))

    def take(self, which: slice | Array, start: Position | None = None) -> "Block":
        """Some of the rows, with all that is said of them."""
        times, labels, modes, groups = (
            None if cells is None else cells[which]
            for cells in (self.times, self.labels, self.modes, self.groups)
        )
        return Block(self.rows[which], times, start, labels, modes, self.columns, groups)

    def around(self, scores: dict[str, Array]) -> dict[str, Array]:
        """The rows' scores, between their times and their labels."""
        times = {} if self.times is None else {"time": self.times}
        return times | scores | ({} if self.labels is None else {"label": self.labels})

    def paced(self, rate: float) -> "Iterator[Block]":
        """The pieces of a replay at `rate` rows a second: each lasts a tick, or is one row."""
        size = max(1, int(rate * _TICK_S))
        return (self.part(start, start + size) for start in range(0, len(self.rows), size))


def join(blocks: Sequence[Block]) -> Block:
    """Consecutive blocks of one source as one, with gaps before a column that came late."""
    n = blocks[-1].rows.shape[1]
    rows = np.concatenate([b.rows if b.rows.shape[1] == n else padded(b.rows, n) for b in blocks])
    times, labels, modes, groups = (
        None if cells[0] is None else np.concatenate(cells)
        for cells in zip(*((b.times, b.labels, b.modes, b.groups) for b in blocks), strict=True)
    )
    return Block(rows, times, blocks[0].start, labels, modes, blocks[-1].columns, groups)


def skip_rows(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """The blocks without their first `count` rows."""
    for block in blocks:
        if count == 0:
            yield block
        elif count < len(block.rows):
            yield block.part(count, len(block.rows))
        count = max(0, count - len(block.rows))


Blocks: TypeAlias = Generator[Block | None, None, None]


class Source(ABC):
    """Rows from a file or a feed. One thread reads it; any thread may close it.

    Each kind is written as one generator, whose `with` blocks release what it holds.
    """

    columns: tuple[str, ...]
    """The numeric columns of every block that names none. Known once `start` returns."""
    notes: tuple[str, ...] = ()
    """What a person should be told once `start` returns, such as the columns left out."""
    remarks: Mapping[str, str] = {}
    """By its kind, what a person should be told at the end, such as the words taken for gaps."""
    no_labels: str | None = None
    """Why there are no labels, though they were asked for. Other sources of a run may have them."""
    roles: Mapping[str, str] = {}
    """What each named column was judged to be. Those that are set before `start` are kept."""
    texts: tuple[str, ...] = ()
    """The columns of a file that were left out as text."""
    is_slow_to_start: bool = False
    """Whether `start` had to read the whole file."""
    live: bool = False
    """Whether rows come in their own time. A file that is read to its end is not live."""
    skipped: int = 0
    """How many bad lines or messages were passed over."""
    dropped: int = 0
    """How many rows were lost because they came faster than they were read."""
    lag_s: float = 0.0
    """How long the latest rows had waited to be read, if the source can tell."""

    def __init__(self, origin: str, reading: Reading) -> None:
        self.origin = origin
        """What messages call the source. It holds no credentials."""
        self.reading = reading
        self.folder: Path | None = None
        self.key = ""
        self.closed, self.waiting = threading.Event(), Waiting()
        self._blocks: Blocks | None = None
        self._busy = threading.Lock()
        self._throttle = Throttle(WARNING_INTERVAL_S)

    @abstractmethod
    def generate(self, position: Position | None) -> Blocks:
        """Set `columns`, yield None, then yield blocks. Every wait must heed `closed`."""

    def belong_to(self, folder: Path, key: str) -> None:
        """Before `start`: an agent's state folder and identity, for what outlives a restart."""
        self.folder, self.key = folder, key

    def saved(self, position: Position) -> None:  # noqa: B027
        """A checkpoint holds every row before this place. Any thread may call it."""

    def start(self, position: Position | None = None) -> None:
        """Open the source, and block until its columns are known. Raises `DataError`."""
        self._blocks = self.generate(position)
        self._advance()
        if not hasattr(self, "columns"):
            raise DataError(f"{self.origin} was closed before its first row")

    def read(self) -> Block | None:
        """Block until there are rows, and return a bounded number of them. None at the end."""
        while (block := self._advance()) is not None and not len(block.rows):
            pass
        return block

    def close(self) -> None:
        """Release everything. It never blocks, and may be called twice."""
        self.closed.set()
        self.waiting.interrupt()
        # If the reading thread is inside the generator, it comes back here when it leaves.
        if self._blocks is not None and self._busy.acquire(blocking=False):
            try:
                self._blocks.close()
            finally:
                self._busy.release()

    def _advance(self) -> Block | None:
        assert self._blocks is not None, "start comes before read"
        try:
            with self._busy:
                return None if self.closed.is_set() else next(self._blocks, None)
        except OSError as error:
            raise DataError(f"cannot read {self.origin}: {error.strerror or error}") from error
        finally:
            if self.closed.is_set():
                self.close()

    def reject(self, place: str, problem: object) -> None:
        """Refuse a bad line: a file can be mended and read again, but a feed has to go on."""
        if not self.live:
            raise self.refusal(place, problem)
        self.skipped += 1
        self.warn("skipped", f"skipped {place} ({self.skipped} so far): {problem}")

    def reject_all(self, unit: str, places: Iterable[int], problem: object) -> None:
        for place in places:
            self.reject(f"{unit} {place}", problem)

    def refusal(self, place: str, problem: object) -> DataError:
        return DataError(f"{self.origin}, {place}: {problem}")

    def warn(self, kind: str, message: str) -> None:
        if self._throttle.allows(kind, time.monotonic()):
            log.warning("%s: %s", self.origin, message)

    def remark(self, kind: str, message: str) -> None:
        """Say what the rows have shown so far. Whoever reads the source tells it at the end."""
        self.remarks = {**self.remarks, kind: message}
        if self.live:
            self.warn(kind, message)

    def note(self, *notes: str) -> None:
        self.notes = (*self.notes, *notes)

    def note_replaced(self) -> None:
        self.note("the file was replaced or cut short since the checkpoint: read from its start")
