"""Values that a logger writes in place of a reading, and spikes that would outlast any half-life.

A *marker* is one value, far outside a sensor's range, that stands for no reading. The usual ones,
such as −9999 and 65535, are known by sight. Any other must be much further out, and come again and
again at scattered moments: a real second level, such as that of a machine that is off, lasts. Zero
is never a marker.
"""

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.learning.rows import padded

_NINES = [
    sign * float("9" * digits + decimals)
    for sign in (1, -1)
    for digits in range(3, 11)
    for decimals in ("", ".9", ".99")
]
_EXTREMES = [-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1]
_FLOAT_MAX = [3.4028235e38, 3.402823e38, float(np.finfo(np.float32).max), 9.96921e36, 9.9e37, 1e20]
_USUAL = np.array([*_NINES, *_EXTREMES, *_FLOAT_MAX, *(-value for value in _FLOAT_MAX)])
# These could be readings, so they count only on a sensor that moves and is never negative.
_USUAL_NEGATIVE = np.array([-99, -99.9, -99.99, -127, -128, -200])
_KNOWN = np.sort([*_USUAL, *_USUAL_NEGATIVE])
# How far beyond a sensor's range a value must lie, in multiples of that range.
_USUAL_REACH, _MARKER_REACH, _SPIKE_REACH = 0.25, 20.0, 200.0
# A heavy tail can reach a usual marker of its own sign, as dust does 999.
_USUAL_ABOVE = 5.0
# One of the readings' own sign must also be this many times the largest: a usual one, and another.
_USUAL_TIMES, _MARKER_TIMES = 1.5, 5
# Before a sensor has any range, a positive marker below this could well be its first reading.
_USUAL_ALONE_MIN = 9999
# Fewer readings, or fewer distinct ones, show no range to be far from.
_READINGS_MIN = 8
# A value that lasts this many rows on average, or fills this share of them, is a real level.
_RUN_MEAN_MAX, _SHARE_MAX = 3, 0.4
# Far values in a greater share of the rows than this are no spikes.
_SPIKES_SHARE_MAX = 0.02
# Of one sensor. A logger has few, and a sensor with more far values is only coarse.
_MARKERS_MAX = 4
# A row with a lone far value waits this many rows for the value to come again.
_HELD_ROWS_MAX, _HELD_FOR_ROWS = 16, 5_000


class Screen:
    """With `forgets`, a lone spike is a gap too. With `holds`, a few rows may come out late."""

    def __init__(self, n: int, *, forgets: bool, holds: bool) -> None:
        self._forgets, self._holds = forgets, holds
        self._range = np.array([np.full(n, np.inf), np.full(n, -np.inf)])
        self._rows = 0
        self._markers: dict[tuple[int, float], int] = {}
        """How often each column's each marker has come."""
        self._lone: dict[int, tuple[float, int]] = {}
        """Each column's last lone far value, and the number of rows up to it."""
        self._spikes = np.zeros(n, np.int64)
        self._held, self._held_at = np.zeros((0, n)), 0

    def screen(self, rows: Array, *, last: bool = False) -> Array:
        """(m, n) rows with NaN for each marker. The input is left as it is."""
        self._rows += len(rows)
        given, waiting = rows, np.zeros(len(rows), bool)
        for column in self._suspects(rows) if len(rows) else ():
            rows = np.array(rows, float) if rows is given else rows
            waiting |= self._screen_column(column, rows[:, column])
        if waiting.any() and len(self._held) + waiting.sum() <= _HELD_ROWS_MAX:
            self._held, self._held_at = np.vstack([self._held, rows[waiting]]), self._rows
            rows = rows[~waiting]
        return self._release(rows, last) if len(self._held) else rows

    def notes(self, names: tuple[str, ...]) -> list[str]:
        columns: dict[float, list[str]] = {}
        for column, value in self._markers:
            columns.setdefault(value, []).append(names[column])
        notes = [
            f"{value:.10g} in {_some(of)} is taken for no reading" for value, of in columns.items()
        ]
        if spiked := [names[column] for column in np.flatnonzero(self._spikes)]:
            notes.append(f"spikes in {_some(spiked)} were left out")
        return notes

    def state(self) -> Arrays:
        return {
            "range": self._range.copy(),
            "counts": np.array([self._rows, self._held_at]),
            "markers": np.array([[*key, count] for key, count in self._markers.items()]),
            "lone": np.array([[column, *lone] for column, lone in self._lone.items()]),
            "spikes": self._spikes.copy(),
            "held": self._held,
        }

    def restore(self, state: Arrays) -> None:
        self._range = state["range"].reshape(self._range.shape).copy()
        self._rows, self._held_at = state["counts"].tolist()
        self._markers = {
            (int(c), value): int(count) for c, value, count in state["markers"].tolist()
        }
        self._lone = {int(c): (value, int(at)) for c, value, at in state["lone"].tolist()}
        self._spikes, self._held = state["spikes"].copy(), state["held"]

    def widen_from(self, narrow: "Screen") -> None:
        """Go on from a screen of only the first columns."""
        n, state = len(self._spikes), narrow.state()
        self._range[:, : len(narrow._spikes)] = narrow._range
        wide = {"spikes": padded(state["spikes"], n, 0), "held": padded(state["held"], n)}
        self.restore({**state, **wide, "range": self._range})

    def _suspects(self, rows: Array) -> list[int]:
        """The columns that need a closer look. The others' ranges are brought up to date."""
        low, high = self._range
        least, most = _extreme(np.fmin, rows), _extreme(np.fmax, rows)
        (wider,) = ((least < low) | (most > high)).nonzero()
        if not len(wider):
            return []
        ends = np.array([least[wider], most[wider]], float)
        usual = _KNOWN.take(_KNOWN.searchsorted(ends), mode="clip") == ends
        inner = self._range[:, wider]
        if len(rows) > 1:
            cells = rows if len(wider) == rows.shape[1] else rows[:, wider]
            # A sample's range is no wider than the rest's, so it misses no value that is far out.
            sample = np.sort(cells[:: max(len(cells) // 32, 1)].astype(float), axis=0)
            sample[(sample == ends[0]) | (sample == ends[1])] = np.nan
            inner = np.array(
                [
                    np.fmin(inner[0], np.fmin.reduce(sample)),
                    np.fmax(inner[1], np.fmax.reduce(sample)),
                ]
            )
        with np.errstate(invalid="ignore"):
            reach = _MARKER_REACH * (inner[1] - inner[0])
            far = (reach > 0) & ((ends[0] < inner[0] - reach) | (ends[1] > inner[1] + reach))
        plain = ~(usual.any(axis=0) | far)
        low[wider[plain]] = np.fmin(low[wider[plain]], ends[0, plain])
        high[wider[plain]] = np.fmax(high[wider[plain]], ends[1, plain])
        suspects: list[int] = wider[~plain].tolist()
        return suspects

    def _screen_column(self, column: int, cells: Array) -> Array:
        """Put NaN in the (m,) cells that are no readings, and return which rows should wait."""
        for key in [key for key in self._markers if key[0] == column]:
            self._markers[key] += int((found := cells == key[1]).sum())
            cells[found] = np.nan
        waiting, judged = np.zeros(len(cells), bool), cells.copy()
        for _ in range(_MARKERS_MAX):
            ends = {float(end(judged, initial=np.nan)) for end in (np.fmin.reduce, np.fmax.reduce)}
            ends = {end for end in ends if end and not np.isnan(end)}
            verdicts = [
                (self._judge(column, judged, v), v) for v in sorted(ends, key=abs, reverse=True)
            ]
            verdict, value = next((pair for pair in verdicts if pair[0]), (None, 0.0))
            if verdict is None:
                break
            found = judged == value
            judged[found] = np.nan
            if verdict == "marker":
                self._markers[column, value], cells[found] = int(found.sum()), np.nan
                continue
            self._lone[column] = value, self._rows
            if verdict == "spike":
                self._spikes[column], cells[found] = self._spikes[column] + found.sum(), np.nan
            waiting |= found & (verdict == "lone") & self._holds
        low, high = self._range[:, column]
        self._range[:, column] = (
            np.fmin.reduce(judged, initial=low),
            np.fmax.reduce(judged, initial=high),
        )
        return waiting

    def _judge(self, column: int, cells: Array, value: float) -> str | None:
        """Whether a column's least or greatest value is a `marker`, a `spike` or a `lone` one."""
        found = cells == value
        rest = cells[~found & ~np.isnan(cells)]
        # Another marker among the rest would hide this one.
        rest = rest[~np.isin(rest, _USUAL)] if value in _USUAL else rest
        low, high = (
            np.fmin.reduce(rest, initial=self._range[0, column]),
            np.fmax.reduce(rest, initial=self._range[1, column]),
        )
        if low > high:
            return "marker" if value in _USUAL and not 0 < value < _USUAL_ALONE_MIN else None
        width, size, distance = high - low, max(abs(low), abs(high)), max(low - value, value - high)
        is_opposite = value < 0 <= low or high <= 0 < value
        if distance > _USUAL_REACH * width:
            if value in _USUAL and (
                is_opposite
                or (abs(value) > _USUAL_TIMES * size and distance > _USUAL_ABOVE * width)
            ):
                return "marker"
            if value in _USUAL_NEGATIVE and is_opposite and width:
                return "marker"
        if not (width and distance > _MARKER_REACH * width and self._rows > _READINGS_MIN):
            return None
        if not (is_opposite or abs(value) > _MARKER_TIMES * size):
            return None
        count, runs = int(found.sum()), int(found[0] + (found[1:] & ~found[:-1]).sum())
        earlier, at = self._lone.get(column, (np.nan, -1))
        is_running = at == self._rows - len(cells) and len(cells) < _READINGS_MIN
        is_scattered = count < _RUN_MEAN_MAX * runs and count <= max(_SHARE_MAX * len(cells), 1)
        if is_running or not is_scattered:
            return None
        is_lively = len(rest) < _READINGS_MIN or len(np.unique(rest)) >= _READINGS_MIN
        if (
            is_lively
            and (runs > 1 or earlier == value)
            and sum(c == column for c, _ in self._markers) < _MARKERS_MAX
        ):
            return "marker"
        if count > max(_SPIKES_SHARE_MAX * len(cells), 1):
            return None
        return (
            "spike"
            if self._forgets and distance > _SPIKE_REACH * width
            else "lone"
            if is_lively
            else None
        )

    def _release(self, rows: Array, last: bool) -> Array:
        """The rows, after those that have waited long enough or turn out to hold a marker."""
        done = np.full(len(self._held), last or self._rows - self._held_at > _HELD_FOR_ROWS)
        held = self._held.copy()
        for column, value in self._markers:
            found = held[:, column] == value
            held[found, column], done = np.nan, done | found
        self._held = held[~done]
        return np.vstack([held[done], rows]) if done.any() else rows


def _extreme(end: np.ufunc, rows: Array) -> Array:
    """Each column's. NumPy is slow over many short rows, so they are first laid side by side."""
    m, n = rows.shape
    abreast = min(1024 // n, m // 32)
    if abreast > 4:
        whole = m - m % abreast
        ends = end.reduce(rows[:whole].reshape(-1, abreast * n))
        rows = np.vstack([ends.reshape(abreast, n), rows[whole:]])
    extreme: Array = rows[0] if m == 1 else end.reduce(rows)
    return extreme


def _some(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
