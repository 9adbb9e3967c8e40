"""Consecutive rows of a source, and the place where they begin."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.learning.rows import padded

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
