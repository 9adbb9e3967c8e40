"""The latched alarm, under a baseline that stays as it is.

Four times a window, on a fixed grid of rows, each channel's mean over the last window is held
against its tolerance. The alarm is on while any channel is latched, or any sensor is stuck or
silent.
"""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.monitoring.baseline import (
    Baseline,
    centre_roughness,
    channels,
    gap_lengths,
    window_parts,
)
from grassroots.monitoring.latches import CHECKS, PAST_CHECKS, SCALE_END, Latches
from grassroots.monitoring.report import SEPARATOR, Table, score_table
from grassroots.monitoring.screening import quantile
from grassroots.monitoring.stage import Event
from grassroots.monitoring.statistics import SUSPECTS_MAX, Scores

_STUCK_WINDOWS = 3
_NEAR_SCALE_END = 0.8 * SCALE_END


class Detector:
    """Scores one machine's rows in order. `window` is a multiple of `CHECKS`."""

    def __init__(
        self, baseline: Baseline, names: Sequence[str], window: int, coordinates: int
    ) -> None:
        self._names = tuple(names)
        self._window = window
        self._stride = window // CHECKS
        self._coordinates = coordinates
        n = len(names)
        # The last window that was checked, and the rows since.
        self._recent = np.full((window + self._stride, n), baseline.mean)
        self._unchecked = 0
        self._gap_rows = np.zeros(n, dtype=np.int64)
        self._still_checks = np.zeros(n, dtype=np.int64)
        self._faults = np.zeros(2, dtype=bool)
        """Whether the readings are wrong, and whether some are absent, since the alarm began."""
        self._blamed = np.zeros(0, dtype=np.int64)
        self.alarm = False
        self.baseline = baseline
        self._latches = Latches(np.zeros((PAST_CHECKS, len(baseline.tolerances))), n)

    def rebase(self, baseline: Baseline) -> None:
        """Change the baseline, while there is no alarm."""
        n, old, past = len(self._names), self.baseline, self._latches.past
        levels = old.mean + past[:, :n] * old.tolerances[:n] * old.scale
        # The past of a sensor that drifted off the scale says only which way it went.
        lost = np.abs(past[-1, :n]) > _NEAR_SCALE_END
        levels[:, lost] = quantile(self._recent[: self._window, lost].T, 0.5)
        scores = baseline.score(levels)
        linear = np.hstack(channels(scores, baseline.subspace.surprises(scores.rows))[:-1])
        linear = (linear / baseline.tolerances[:-n]).clip(-SCALE_END, SCALE_END)
        stale = bool(self._latches.stale.any())
        self._latches = Latches(np.hstack([linear, past[:, -n:]]), n, stale=stale)
        self.baseline = baseline

    def detect(self, rows: Array) -> tuple[Table, list[Event]]:
        """Score (m, n) rows."""
        held = self._window + self._unchecked
        due = (self._unchecked + len(rows)) // self._stride * self._stride
        self._unchecked += len(rows) - due
        if not due:
            self._recent[held : held + len(rows)] = rows
            table = self._table(self.baseline.score(rows))
            self._mark(table, 0, len(rows))
            return table, []
        rows = np.concatenate([self._recent[:held], rows])
        self._recent[: len(rows) - due] = rows[due:]
        scores = self.baseline.score(rows)
        table = self._table(scores.since(held))
        return table, self._check(scores, due, table, held)

    def state(self) -> Arrays:
        own = {name: np.array(getattr(self, f"_{name}")) for name in _STATE}
        return {**own, **self._latches.state(), "alarm": np.array(self.alarm)}

    def restore(self, state: Arrays) -> None:
        for name in _STATE:
            setattr(self, f"_{name}", state[name].copy() if state[name].ndim else int(state[name]))
        self.alarm = bool(state["alarm"])
        self._latches.restore(state)

    def _table(self, scores: Scores) -> Table:
        baseline = self.baseline
        return score_table(
            scores, baseline.subspace, baseline.limits, self._names, self._coordinates
        )

    def _check(self, scores: Scores, due: int, table: Table, held: int) -> list[Event]:
        """Run the checks of the `due` rows after the first window. `table` starts at `held`."""
        means = self._means(scores, self._window + due)
        dead = self._stuck(means) | self._silent(scores, due)
        centre_roughness(means, len(self._names))
        latched = self._latches.update(means)
        if not (self.alarm or latched.any() or dead.any()):
            return []
        faults = np.column_stack([latched.any(axis=1), dead.any(axis=1)])
        changes = np.flatnonzero(np.diff(faults, axis=0, prepend=~faults[:1]).any(axis=1))
        events, start = [], 0
        for check in changes.tolist():
            end = self._window + (check + 1) * self._stride
            row = end - 1 - held
            self._mark(table, start, row)
            start = row
            wrong, absent = faults[check] & ~self._faults
            if wrong:
                recent = scores.rows[end - self._window : end]
                events.append(self._raise(row, *self._diagnose(latched[check], recent)))
            if absent:
                which = np.flatnonzero(dead[check])
                silent = scores.gaps is not None and scores.gaps[end - 1, which].any()
                events.append(self._raise(row, "silent" if silent else "stuck", which))
            self._faults |= faults[check]
            if self.alarm and not faults[check].any():
                self.alarm = self._faults[:] = False
                events.append(Event("cleared", row, "recovered", self._blamed_names()))
        self._mark(table, start, len(table["alarm"]))
        return events

    def _means(self, scores: Scores, stop: int) -> Array:
        """(checks, 3n): each channel's window mean, as a share of its tolerance."""
        kinds = channels(scores, self.baseline.subspace.surprises(scores.rows))
        kinds = [values[self._stride : stop] for values in kinds]
        parts = window_parts(kinds, self.baseline.tolerances, self._stride)
        checks = len(parts) - CHECKS + 1
        means: Array = np.add.reduce([parts[lag : lag + checks] for lag in range(CHECKS)]) / CHECKS
        return means

    def _stuck(self, means: Array) -> Array:
        """(checks, n): lively sensors that have not moved for some windows."""
        still: Array = (means[:, -len(self._names) :] == 0) & self.baseline.lively
        if not still.any():
            self._still_checks[:] = 0
            return still
        lengths = gap_lengths(still, self._still_checks)
        self._still_checks = lengths[-1]
        return lengths > (_STUCK_WINDOWS - 1) * CHECKS

    def _silent(self, scores: Scores, due: int) -> Array:
        """(checks, n): sensors that have given no reading for too long."""
        if scores.gaps is None:
            self._gap_rows[:] = 0
            return np.zeros((due // self._stride, len(self._names)), dtype=bool)
        lengths = gap_lengths(scores.gaps[self._window : self._window + due], self._gap_rows)
        self._gap_rows = lengths[-1].copy()
        return lengths[self._stride - 1 :: self._stride] > self.baseline.gap_rows_max

    def _diagnose(self, latched: Array, window: Array) -> tuple[str, Array]:
        """The cause and the sensors behind newly latched channels, from the (w, n) rows."""
        n = len(self._names)
        shifted, rough = latched[:n], latched[-n:]
        level = np.median(window[-self._window // 2 :], axis=0)
        if (moved := (shifted | rough) & self.baseline.constant).any():
            return "moved", np.flatnonzero(moved)
        if shifted.any() or rough.any():
            which = np.flatnonzero(shifted if shifted.any() else rough)
            sizes = np.abs(window[:, which]).mean(axis=0)
            return "shift" if shifted.any() else "noise", which[np.argsort(-sizes)]
        suspects = self.baseline.subspace.suspects(level[None], self.baseline.limits)[0]
        far = abs(level[suspects[0]]) > self.baseline.tolerances[suspects[0]]
        return "shift" if far else "relation", suspects[suspects >= 0]

    def _raise(self, row: int, cause: str, sensors: Array) -> Event:
        self.alarm, self._blamed = True, sensors[:SUSPECTS_MAX]
        return Event("raised", row, cause, self._blamed_names())

    def _blamed_names(self) -> tuple[str, ...]:
        return tuple(self._names[index] for index in self._blamed)

    def _mark(self, table: Table, start: int, stop: int) -> None:
        """Write the alarm on these lines. Those without suspects of their own get the alarm's."""
        if self.alarm:
            table["alarm"][start:stop] = 1
            unflagged = table["flag"][start:stop] == 0
            table["sensors"][start:stop][unflagged] = SEPARATOR.join(self._blamed_names())


_STATE = ("recent", "unchecked", "gap_rows", "still_checks", "faults", "blamed")
