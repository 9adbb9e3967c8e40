"""What an agent needs from a source of rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from grassroots.core.arrays import Array

_TICK_S = 0.01


class Position(NamedTuple):
    """A place in a source that can be reopened: `rows` rows after the source's own `mark`."""

    mark: Any
    """Anything that JSON can hold. Only the source that made it knows what it means."""
    rows: int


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
    """The names of the columns, in every block since they ceased to be the source's first."""

    def position(self, rows: int) -> Position | None:
        """Where to reopen the source once this many of the block's rows are learned."""
        return self.start and Position(self.start.mark, self.start.rows + rows)

    def part(self, start: int, stop: int) -> "Block":
        return self.take(slice(start, stop), self.position(start))

    def take(self, which: slice | Array, start: Position | None = None) -> "Block":
        """Some of the rows, with all that is said of them."""
        times, labels, modes = (
            None if cells is None else cells[which]
            for cells in (self.times, self.labels, self.modes)
        )
        return Block(self.rows[which], times, start, labels, modes, self.columns)

    def around(self, scores: dict[str, Array]) -> dict[str, Array]:
        """The rows' scores, between their times and their labels."""
        time = {} if self.times is None else {"time": self.times}
        return time | scores | ({} if self.labels is None else {"label": self.labels})

    def paced(self, rate: float) -> "Iterator[Block]":
        """The pieces of a replay at `rate` rows a second: each lasts a tick, or is one row."""
        size = max(1, int(rate * _TICK_S))
        return (self.part(start, start + size) for start in range(0, len(self.rows), size))


class Source(ABC):
    """Rows from a file or a feed. One thread reads it; any thread may close it."""

    columns: tuple[str, ...]
    """The numeric columns of every block that names none. Known once `start` returns."""
    notes: tuple[str, ...] = ()
    """What a person should be told once `start` returns, such as the columns left out."""
    live: bool = False
    """Whether rows come in their own time. A file that is read to its end is not live."""
    skipped: int = 0
    """How many bad lines or messages were passed over."""
    dropped: int = 0
    """How many rows were lost because they came faster than they were read."""

    @abstractmethod
    def start(self, position: Position | None = None) -> None:
        """Open the source, and block until its columns are known. Raises `DataError`."""

    @abstractmethod
    def read(self) -> Block | None:
        """Block until there are rows, and return a bounded number of them. None at the end."""

    @abstractmethod
    def close(self) -> None:
        """Release everything. It never blocks, and may be called twice."""
