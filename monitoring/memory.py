"""Where a machine has been: a sample of its rows, and what they lead one to expect."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.history import evenly_spread
from grassroots.monitoring.screening import quantile
from grassroots.monitoring.stored import Stored

NEIGHBOURS = 3
# Squared distances stay exact to well under `_TIE` at this many scales from the centre.
_FAR = 1e3
# Equal distances, which coarse sensors give, must not be decided by rounding.
_TIE = 1e-8
_SEARCH_ROWS = 64
_MODE_ROWS_MIN = 50


class Memory(Stored):
    """Rows, each with its number in the stream, its value of the mode column, and a weight."""

    STORED = ("rows", "born", "modes", "weights")
    BLANKS: ClassVar = {"rows": np.nan}

    def __init__(self, rows: Array, born: Array, modes: Array, weights: Array) -> None:
        self.rows, self.born, self.modes, self.weights = rows, born, modes, weights

    @classmethod
    def of(cls, rows: Array, first: int = 0, modes: Array | None = None) -> "Memory":
        """(m, n) consecutive rows."""
        m = len(rows)
        modes = np.zeros(m) if modes is None else modes
        return cls(rows, np.arange(first, first + m), modes, np.ones(m))

    @classmethod
    def join(cls, parts: Sequence["Memory"]) -> "Memory":
        return cls(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in cls.STORED)
        )

    def __len__(self) -> int:
        return len(self.born)

    def __getitem__(self, which: Array | slice) -> "Memory":
        return Memory(self.rows[which], self.born[which], self.modes[which], self.weights[which])

    def __add__(self, other: "Memory") -> "Memory":
        return Memory.join([self, other])

    def having(self, rows: Array) -> "Memory":
        return Memory(rows, self.born, self.modes, self.weights)

    def weighted(self, weights: Array | float) -> "Memory":
        return Memory(self.rows, self.born, self.modes, np.zeros(len(self)) + weights)

    def smoothed(self) -> "Memory":
        """The median of every three rows in a row, which keeps a step and drops a spike."""
        rows, weights = (_median_of_three(values) for values in (self.rows, self.weights))
        return Memory(rows, self.born, self.modes, weights)

    def thinned(self, capacity: int, now: int | None = None) -> "Memory":
        """A sample by weight. Given `now`, it also favours the young, so that it follows drift."""
        if len(self) <= capacity:
            return self
        ranks = evenly_spread(self.born) / self.weights
        if now is not None:
            ranks *= np.sqrt(now - self.born)
        return self[np.sort(np.argpartition(ranks, capacity)[:capacity])]

    def spread_out(self, count: int, scale: Array) -> "Memory":
        """Up to `count` rows. Half are a fair sample, and half lie far from all the others, so
        that a brief start is kept beside a long standstill."""
        if len(self) <= count:
            return self
        points = np.nan_to_num((self.rows - self.rows[0]) / scale).clip(-_FAR, _FAR)
        distances, chosen = np.full(len(self), np.inf), []
        fair = np.linspace(0, len(self) - 1, count // 2).astype(int).tolist()
        for _ in range(count):
            chosen.append(fair.pop() if fair else int(distances.argmax()))
            distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        return self[np.unique(chosen)]


def _median_of_three(values: Array) -> Array:
    if len(values) < 3:
        return values
    a, b, c = values[:-2], values[1:-1], values[2:]
    medians = np.fmax(np.fmin(a, b), np.fmin(np.fmax(a, b), c))
    return np.concatenate([medians[:1], medians, medians[-1:]])


class Search:
    """Finds the remembered rows that are nearest, with each sensor in units of its `scale`."""

    def __init__(self, memory: Memory, centre: Array, scale: Array) -> None:
        self.memory, self._centre, self._scale = memory, centre, scale
        points, self._rows = self._points(memory.rows), memory.rows
        if (gaps := np.isnan(points)).any():
            points[gaps], self._rows = 0, np.where(gaps, centre, memory.rows)
        self._ties = _TIE * np.arange(len(memory))
        lengths = np.einsum("ij,ij->i", points, points) + self._ties
        self._across = np.concatenate([-2 * points.T, lengths[None]])
        self._one_mode = memory.modes[0] if np.ptp(memory.modes) == 0 else None

    def nearest(self, sought: Memory, apart: int = 0) -> Array:
        """(m, NEIGHBOURS): places in the memory, of the same mode and over `apart` rows away.

        Where there are too few such, the nearest stands in for the rest, or any row if none is.
        """
        found = np.empty((len(sought), NEIGHBOURS), dtype=np.intp)
        for start in range(0, len(sought), _SEARCH_ROWS):
            part = sought[start : start + _SEARCH_ROWS] if len(sought) > _SEARCH_ROWS else sought
            distances, each = self._distances(part, apart), np.arange(len(part))
            places = found[start : start + _SEARCH_ROWS]
            for rank in range(NEIGHBOURS):
                best = distances.argmin(axis=1)
                places[:, rank] = (
                    np.where(distances[each, best] < np.inf, best, places[:, 0]) if rank else best
                )
                distances[each, best] = np.inf
        return found

    def expect(self, sought: Memory, apart: int = 0) -> Array:
        """(m, n): the mean of each row's neighbours. A new mode is expected to be as it is."""
        rows = self._rows[self.nearest(sought, apart)]
        # About the first, so that neighbours which agree give their very value.
        expected: Array = rows[:, 0] + (rows - rows[:, :1]).sum(axis=1) / NEIGHBOURS
        if (new := self.is_new(sought.modes)).any():
            expected[new] = sought.rows[new]
        return expected

    def is_new(self, modes: Array) -> Array:
        """Which of these values of the mode column it has too few rows of to judge by."""
        if not (is_other := modes != self._one_mode).any():
            return np.asarray(is_other)
        known, counts = np.unique(self.memory.modes, return_counts=True)
        return np.asarray(~np.isin(modes, known[counts >= _MODE_ROWS_MIN]))

    def explain(self, sought: Memory) -> Array:
        """As `expect`, for rows of one state. A few sensors that are far off would drag the search
        towards a higher load or another mode, so it is made again without them."""
        expected = self.expect(sought)
        sizes = np.nan_to_num(np.abs(quantile((sought.rows - expected).T, 0.5) / self._scale))
        off = sizes > max(sizes.max() / 2, 1)
        if not 0 < off.mean() < 0.5:
            return expected
        again = self.expect(sought.having(np.where(off, np.nan, sought.rows)))
        # The others may say little of a sensor, such as a temperature that lags behind them.
        is_wild = np.abs(again - expected) > np.abs(sought.rows - expected) / 2
        return np.where(off & is_wild, expected, again)

    def _points(self, rows: Array) -> Array:
        points: Array = (rows - self._centre) / self._scale
        return points.clip(-_FAR, _FAR, out=points)

    def _distances(self, sought: Memory, apart: int) -> Array:
        """Squared, less a constant for each row, over the sensors that the row has."""
        points = np.ones((len(sought), len(self._across)))
        points[:, :-1] = self._points(sought.rows)
        gaps = np.isnan(points[:, :-1])
        points[:, :-1][gaps] = 0
        distances: Array = points @ self._across
        if (gaps := gaps & ~np.isnan(self._scale)).any():
            distances -= gaps @ self._across[:-1] ** 2 / 4
        if apart:
            distances[np.abs(sought.born[:, None] - self.memory.born) < apart] += 1e15
        if (sought.modes != self._one_mode).any():
            distances[sought.modes[:, None] != self.memory.modes] = np.inf
        return distances
