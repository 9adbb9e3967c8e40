"""Readings of single sensors, in the order of their times, put together into rows.

A row ends before a sensor reports again, and at a pause. So sensors that report together, or one
shortly after another, give a row for each round, and no period has to be known. With a `period`,
a row is instead the latest readings of each period that has any.

A sensor that is absent from a row keeps its value. One that reports regularly is a gap after five
of its intervals, but one that reports only changes is not.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.streams.limits import block_rows

Readings = dict[str, Array]
"""Vectors of one length: `column`, `value`, `seconds`, and whatever else is to be carried."""

_HOLD_INTERVALS = 5
_REGULAR_AFTER = 4
"""So few even intervals could be chance."""
_PAUSE = 0.6
"""Of a sensor's interval. It is over a half, so that a round has at most one pause."""
_FIRST_PAUSE_S = 1.0
_JITTER_S = 0.05
"""No pause in a feed is shorter, since a queue that is delivered at once has no rhythm."""
_SENSOR = np.dtype([(field, float) for field in ("value", "time", "expiry", "first", "count")])


class Rows(NamedTuple):
    values: Array
    readings: Readings
    starts: Array
    """Where each row's readings begin, and then where the last row's end."""


def take(readings: Readings, which: slice | Array) -> Readings:
    return {field: vector[which] for field, vector in readings.items()}


def concatenate(parts: Sequence[Readings]) -> Readings:
    return {field: np.concatenate([part[field] for part in parts]) for field in parts[0]}


class Pivot:
    def __init__(self, period: float | None, *, is_live: bool) -> None:
        self._period, self._is_live = period, is_live
        self._jitter_s = _JITTER_S * is_live
        self._sensors = np.empty(0, _SENSOR)
        self._open: list[Readings] = []
        self.patience_s = np.inf
        """After how long a silence the open row should be closed."""
        self.repeats = 0
        """How many readings were there twice, as where exports overlap."""

    def add(self, readings: Readings, lasting: Array) -> Iterator[Rows]:
        """`lasting` says for each column whether its values never expire."""
        if self._period:
            readings = readings | {"seconds": readings["seconds"] // self._period * self._period}
        return self._rows([*self._open, readings], lasting, closes=False)

    def close(self, lasting: Array) -> Iterator[Rows]:
        return self._rows(self._open, lasting, closes=True) if self._open else iter(())

    def _rows(self, parts: Sequence[Readings], lasting: Array, *, closes: bool) -> Iterator[Rows]:
        readings = concatenate(parts)
        earlier, later, rank = links(readings["column"])
        is_repeat = readings["seconds"][earlier] == readings["seconds"][later]
        if not self._period:
            is_repeat &= readings["value"][earlier] == readings["value"][later]
        if is_repeat.any():
            self.repeats += 0 if self._period else int(is_repeat.sum())
            readings = take(readings, np.delete(np.arange(len(rank)), earlier[is_repeat]))
            earlier, later, rank = links(readings["column"])
        columns, times = readings["column"], readings["seconds"]
        fresh = np.full(len(lasting) - len(self._sensors), np.nan).astype(_SENSOR)
        sensors = self._sensors = np.concatenate([self._sensors, fresh])
        before = sensors["time"][columns]
        before[later] = times[earlier]
        intervals = np.abs(times - before)
        starts = self._starts(times, intervals, earlier, later)
        last = intervals[starts[-2] :]
        is_whole = len(last) == len(sensors) and not (self._period or np.isnan(last).any())
        if not (closes or (is_whole and self._is_live)):
            starts = starts[:-1]
        self._open = [take(readings, slice(starts[-1], None))] if starts[-1] < len(times) else []
        pause_s = np.nan_to_num(_PAUSE * np.fmin.reduce(last), nan=_FIRST_PAUSE_S)
        self.patience_s = (self._period or pause_s) if self._open else np.inf

        is_first = (rank == 0) & np.isnan(before)
        sensors["first"][columns[is_first]] = times[is_first]
        counts = np.nan_to_num(sensors["count"][columns]) + rank
        means = np.abs(times - sensors["first"][columns]) / np.where(counts, counts, np.nan)
        usual = np.fmax(np.fmax(intervals, means), self._period or np.nan)
        is_even = (counts > _REGULAR_AFTER) & (np.abs(intervals - means) <= means / 2)
        is_regular = is_even | bool(self._period)
        expiry = np.where(is_regular & ~lasting[columns], times + _HOLD_INTERVALS * usual, np.inf)
        heard = (readings["value"], times, expiry, sensors["first"][columns], counts + 1)
        states = np.rec.fromarrays(heard, _SENSOR)
        size = block_rows(len(sensors))
        for row in range(0, len(starts) - 1, size):
            some = starts[row : row + size + 1]
            yield Rows(self._fill(some, columns, states), readings, some)

    def _starts(self, times: Array, intervals: Array, earlier: Array, later: Array) -> Array:
        """Where each row begins, and then the end. A moment is cut only where a sensor repeats."""
        is_new = np.append(True, times[1:] != times[:-1]) | ((intervals == 0) & (not self._period))
        firsts, moment = np.flatnonzero(is_new), np.cumsum(is_new) - 1
        limits = np.arange(1, len(firsts) + 1)
        if not self._period:
            shortest = np.fmin.reduceat(intervals, firsts)
            least = np.maximum(_PAUSE * np.fmin(shortest[1:], shortest[:-1]), self._jitter_s)
            pauses = np.abs(np.diff(times[firsts])) > least
            limits[:-1][~pauses] = len(firsts)
            np.minimum.at(limits, moment[earlier], moment[later])
        ends, chosen = np.minimum.accumulate(limits[::-1])[::-1].tolist(), [0]
        while chosen[-1] < len(firsts):
            chosen.append(ends[chosen[-1]])
        return np.append(firsts, len(times))[chosen]

    def _fill(self, starts: Array, columns: Array, states: Array) -> Array:
        """The latest value of each sensor in each of these rows."""
        width, span = len(self._sensors), slice(starts[0], starts[-1])
        known = np.concatenate([self._sensors, states[span]])
        latest = np.tile(np.arange(width), (len(starts) - 1, 1))
        rows = np.repeat(np.arange(len(latest)), np.diff(starts))
        latest[rows, columns[span]] = np.arange(width, len(known))
        latest = np.maximum.accumulate(latest)
        self._sensors = known[latest[-1]]
        is_held = known["expiry"][latest] >= states["time"][starts[:-1], None]
        return np.where(is_held, known["value"][latest], np.nan)


def links(columns: Array) -> tuple[Array, Array, Array]:
    """Each pair of one sensor's successive readings, and how many of its own precede a reading."""
    order = np.argsort(columns.astype(np.uint16), kind="stable")
    ordered, rank = columns[order], np.empty(len(order), np.intp)
    rank[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    follows = ordered[1:] == ordered[:-1]
    return order[:-1][follows], order[1:][follows], rank
