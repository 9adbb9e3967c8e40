"""All that is kept of one machine's rows, and how it is rewritten when a change ends.

The `memory` follows the machine wherever it stays. The `reference` is the machine as it was
accepted, and moves only for an operator or for a mode. The `history` is the fair sample that a
baseline is fitted to. The `visits` are states that came and went, in case they come again.
"""

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.settings.monitoring import Monitoring
from grassroots.monitoring.channels import Tolerances
from grassroots.monitoring.history import History
from grassroots.monitoring.memory import Memory, Search
from grassroots.monitoring.stored import Stored

_MEMORY_ROWS = 1000
_MEMORY_CELLS_MAX = 2**18
_HISTORY_ROWS = 4000
_HISTORY_CELLS_MAX = 2**20
# A visit is to an earlier one's state if it is this many times nearer to that than to the normal.
_NEARER = 3
# Or if it is within this share of the joint tolerance from it, so that it would raise no alarm.
_WITHIN = 0.4
# A mode's rows weigh this much more in the memory, so that the usual rows do not crowd them out.
_MODE_WEIGHT = 10.0
# Of a named mode's rows, one in this many is remembered: neighbours in time are alike.
_NAMED_MODE_STRIDE = 4
# A sensor that falls to this share of its level, as at a standstill, is moved in proportion.
_NEAR_ZERO = 0.2


class Past(Stored):
    STORED = ("memory", "reference", "history", "_visits")

    def __init__(self, settings: Monitoring, window: int, n: int) -> None:
        rows = min(max(_HISTORY_ROWS, 20 / settings.false_alarm_rate), _HISTORY_CELLS_MAX / n)
        windows = max(int(min(rows, settings.baseline_memory)) // window, 20)
        self.history = History(window, n, windows, settings.baseline_memory / window)
        self.memory, self.reference, self._visits = (Memory.of(np.empty((0, n))) for _ in range(3))
        self._window = window
        self._capacity = max(min(_MEMORY_ROWS, _MEMORY_CELLS_MAX // n), 200)

    def learn(self, windows: Memory, now: int) -> None:
        """Take whole windows of rows that it does not have."""
        if not len(windows):
            return
        shape = (-1, self._window, windows.rows.shape[1])
        self.history.add(windows.rows.reshape(shape), windows.born[:: self._window] // self._window)
        self.memory = (self.memory + windows.smoothed()).thinned(self._capacity, now)

    def take_as_reference(self) -> None:
        self.reference = self.memory.thinned(self._capacity // 3)

    def add_mode(self, rows: Memory, scale: Array, faulty: Array) -> None:
        """The reference must not take in the fault of the `faulty` sensors along with the mode."""
        rows = rows.spread_out(self._capacity // 5, scale).weighted(_MODE_WEIGHT)
        if faulty.any():
            self.memory = self.memory + rows.weighted(_MODE_WEIGHT**2)
            rows = rows.having(np.where(faulty, np.nan, rows.rows))
        self.reference = (self.reference + rows).thinned(self._capacity * 2 // 3)

    def add_named_mode(self, rows: Memory) -> None:
        """A value of the mode column is normal as it is first met."""
        some = rows.smoothed()[::_NAMED_MODE_STRIDE].weighted(_MODE_WEIGHT)
        self.reference = (self.reference + some).thinned(self._capacity * 2 // 3)

    def recurred(
        self, visit: Memory, rows: int, least: int, centre: Array, limits: Tolerances
    ) -> Memory | None:
        """Note a state that came, lasted so many rows and went. If it has done so before, for at
        least `least` rows in all, it is a mode, and its rows are returned."""
        scale = limits.scale
        visit, old = visit.spread_out(self._capacity // 6, scale), self._visits
        old = old[old.born < visit.born.min()]
        if len(old):
            search = Search(old, centre, scale)
            normal = Search(self.reference, centre, scale).expect(visit)
            near, far = (
                np.nansum(((visit.rows - other) / scale) ** 2, axis=1)
                for other in (search.expect(visit), normal)
            )
            if ((near * _NEARER**2 < far) | (near < (_WITHIN * limits.joint) ** 2)).mean() >= 0.5:
                earlier = old[np.unique(search.nearest(visit))]
                rows += int(np.median(earlier.weights))
                if rows >= least:
                    return visit + earlier
        self._visits = (self._visits + visit.weighted(rows)).thinned(self._capacity // 2)
        return None

    def undo(self, sensors: Array, since: int, centre: Array, scale: Array) -> None:
        """These sensors have reverted, so unlearn what they have read since that row."""
        self.history.keep(self.history.numbers * self._window < since)
        late, rows = self.memory.born >= since, self.memory.rows.copy()
        if late.any():
            blanked = self.memory[late].having(np.where(sensors, np.nan, rows[late]))
            normal = Search(self.reference, centre, scale).expect(blanked)
            rows[late] = np.where(sensors, normal, rows[late])
            self.memory = self.memory.having(rows)

    def imagine(self, sensors: Array, old: Array, new: Array, now: int) -> None:
        """These sensors read `new` for `old`. Remember how every mode would look with that."""
        reference, (factor, offset) = self.reference, self._change(sensors, old, new)
        imagined = reference.having(reference.rows * factor + offset).weighted(_MODE_WEIGHT)
        imagined.born = now - 1 - np.arange(len(imagined)) % (5 * self._window)
        self.memory = self.memory + imagined

    def move(self, sensors: Array, since: Array, old: Array, new: Array) -> None:
        """Rewrite these sensors, before each one's row `since`, as if `old` had been `new`."""
        history, memory, (factor, offset) = (
            self.history,
            self.memory,
            self._change(sensors, old, new),
        )

        def moved(rows: Array, born: Array) -> Array:
            return np.where(born[..., None] < since, rows * factor + offset, rows)

        history.windows = moved(history.windows, history.numbers[:, None] * self._window)
        self.memory = memory.having(moved(memory.rows, memory.born))
        self.reference = self.reference.having(self.reference.rows * factor + offset)

    def forget(self, sensors: Array) -> None:
        self.history.windows = np.where(sensors, np.nan, self.history.windows)
        self.memory, self.reference, self._visits = (
            part.having(np.where(sensors, np.nan, part.rows))
            for part in (self.memory, self.reference, self._visits)
        )

    def mend(self, centre: Array, scale: Array) -> None:
        """Fill gaps from the nearest rows that have the sensor, as when it came late."""
        known = ~np.isnan(scale)

        def mended(part: Memory) -> Memory:
            gaps = np.isnan(part.rows) & known
            if not gaps.any():
                return part
            lacking = np.asarray(gaps.any(axis=1))
            donors = self.memory if lacking.all() else part[~lacking]
            rows = part.rows.copy()
            rows[gaps] = Search(donors, centre, scale).expect(part[lacking])[gaps[lacking]]
            return part.having(rows)

        self.memory = mended(self.memory)
        self.reference = mended(self.reference)

    def _change(self, sensors: Array, old: Array, new: Array) -> tuple[Array, Array]:
        """The factors and offsets that turn `old` into `new` in these sensors."""
        sensors = sensors & ~np.isnan(new - old)
        low = np.fmin.reduce(np.abs(self.reference.rows)) < _NEAR_ZERO * np.abs(old)
        scaled = sensors & low & (new * old > 0)
        factor = np.divide(new, old, out=np.ones(len(old)), where=scaled)
        return factor, np.where(sensors & ~scaled, new - old, 0)
