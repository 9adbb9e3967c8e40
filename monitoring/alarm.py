"""The alarm: on when something has just happened, and off when the rows are back."""

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.baseline import USUAL_ROUGHNESS, Baseline
from grassroots.monitoring.channels import (
    KINDS,
    LEVEL,
    NOISE,
    RELATION,
    SILENT,
    SPIKE,
    STUCK,
    Strain,
    Tolerances,
)
from grassroots.monitoring.report import SEPARATOR, Table
from grassroots.monitoring.stage import STEP, Event, Symptom, symptoms_of
from grassroots.monitoring.statistics import SUSPECTS_MAX
from grassroots.monitoring.stored import Stored

# An alarm goes on while a sensor at fault, or the whole row, is above these shares of a tolerance.
_LOW = 0.7
_JOINT_LOW = 0.6
# A fault takes this many windows to show in all of its channels.
_UNFOLDING_WINDOWS = 2
# For a while after an alarm, a spike of a row or two is its echo unless it is larger.
# In another sensor, only a faint one is.
_ECHO_WINDOWS = 5
_ECHO_ROWS = 2
_ECHO_TIMES = 1.1
_ECHO_FAINT = 1.3
# So many tolerances are a fault even where an earlier one has left its trace.
_PLAIN = 1.5
_CAUSES = {NOISE: "noise", STUCK: "stuck", SILENT: "silent", RELATION: "relation"}


class Evidence(NamedTuple):
    """Consecutive rows, and what they were held against."""

    first: int
    rows: Array
    strain: Strain
    baseline: Baseline
    limits: Tolerances
    explain: Callable[[int], Array]
    """What one of the rows should have been, with the care that only an event can afford."""


class Alarm(Stored):
    STORED = (
        "on",
        "since",
        "_raised",
        "_cleared",
        "_echo",
        "_peak",
        "_known",
        "_blamed",
        "_lately",
    )
    BLANKS: ClassVar = {"_known": False, "_lately": 0}

    def __init__(self, names: Sequence[str], window: int) -> None:
        self._names, self._window = names, window
        self.on = False
        self.since = self._raised = self._cleared = 0
        """The rows at which it came on, was last raised, and was last cleared."""
        self._echo = np.zeros(2, dtype=np.int64)
        """The first and last rows of the latest echo."""
        self._peak = 0.0
        """How far the spikes and the joint channel went in it."""
        self._known = np.zeros((len(KINDS), len(names)), dtype=bool)
        """The channels that belong to the faults that it has told of."""
        self._blamed = np.zeros(0, dtype=np.int64)
        self._lately = np.zeros((2, 2, len(names)))
        """Where the levels and relations were after the last two blocks."""

    def remember(self, means: Array | None) -> None:
        """Take the (2, n) levels and relations at the end of a block, or None to start afresh.

        Only a move from those of a block or two ago raises the alarm. What is slower is wear.
        """
        self._lately = 0 * self._lately if means is None else np.array([self._lately[1], means])

    def follow(self, seen: Evidence, table: Table) -> list[Event]:
        """Write `alarm` and its sensors in the table of these rows."""
        sensors, joint = seen.strain.sensors, seen.strain.lasting_joint / seen.limits.joint
        if not self.on and max(sensors.max(), joint.max()) <= 1:
            return []
        sudden, moves = sensors.copy(), np.abs(seen.strain.means[:, :NOISE] - self._lately[0])
        sudden[:, :NOISE] = np.minimum(sensors[:, :NOISE], moves)
        fast = np.maximum(joint, sudden[:, SPIKE].max(axis=1))
        raises, worst = np.maximum(fast, sudden.max(axis=(1, 2))) > 1, sensors.max(axis=1)
        events: list[Event] = []
        for row in range(0 if self.on else int(raises.argmax()), len(raises)):
            if not self.on:
                if not raises[row] or self._is_echo(seen.first + row, sudden[row], fast[row]):
                    continue
                self.on, self.since, self._peak = True, seen.first + row, 0.0
                self._known = np.zeros_like(self._known)
                events.append(self._raise(seen, row, sudden[row]))
            elif joint[row] <= _JOINT_LOW and (worst[row][self._known.any(axis=0)] <= _LOW).all():
                events.append(self.clear(seen.first + row, "recovered"))
                continue
            elif raises[row] and (fresh := self._second_fault(seen, row, sudden[row])).any():
                events.append(self._raise(seen, row, fresh))
            table["alarm"][row], self._peak = 1, max(self._peak, fast[row])
            table["sensors"][row] = table["sensors"][row] or self._text
        return events

    def clear(self, row: int, cause: str) -> Event:
        self.on, self._cleared = False, row
        self._peak *= cause == "recovered"
        return Event("cleared", row, cause, symptoms_of(self._names, self._blamed))

    @property
    def _text(self) -> str:
        return SEPARATOR.join(self._names[index] for index in self._blamed.tolist())

    def _is_echo(self, row: int, strain: Array, fast: float) -> bool:
        """Whether this (6, n) strain is only the alarm that has just ended, flaring up."""
        windows = (row - self._cleared) / self._window
        # The means over a window still hold the fault.
        is_slow = np.delete(strain, SPIKE, axis=0).max() > (_PLAIN if windows < 1 else 1)
        if is_slow or windows >= _ECHO_WINDOWS:
            return False
        self._echo = np.array([self._echo[0] if row == self._echo[1] + 1 else row, row])
        is_same = self._known[SPIKE, strain[SPIKE].argmax()] or fast < _ECHO_FAINT
        is_brief = row - self._echo[0] < _ECHO_ROWS
        return bool(fast <= 1 or (is_same and is_brief and fast < _ECHO_TIMES * self._peak))

    def _second_fault(self, seen: Evidence, row: int, strain: Array) -> Array:
        """The part of a (6, n) strain that is a fault of its own, and is to be told of."""
        fresh = np.where(self._known | (strain <= 1), 0, strain)
        # One wrong sensor makes all that depend on it look wrong.
        if fresh[RELATION].any():
            self._note(fresh * (np.arange(len(KINDS)) == RELATION)[:, None] > 0)
            fresh[RELATION] = 0
        if fresh[[LEVEL, SPIKE]].any():
            if seen.first + row <= self._raised + _UNFOLDING_WINDOWS * self._window:
                self._note(fresh * np.isin(KINDS, (LEVEL, SPIKE))[:, None] > 0)
                fresh[[LEVEL, SPIKE]] = 0
            else:
                errors = np.abs(seen.rows[row] - seen.explain(row))
                fresh[[LEVEL, SPIKE]] *= errors > _PLAIN * seen.limits.sensors[LEVEL]
        return fresh

    def _note(self, channels: Array) -> None:
        known = self._known | channels
        known[[LEVEL, SPIKE]] = known[LEVEL] | known[SPIKE]
        self._known = known

    def _raise(self, seen: Evidence, row: int, strain: Array) -> Event:
        kind, self._blamed, observed, expected = _diagnose(seen, row, strain)
        channels = strain > 1
        channels[LEVEL if kind == RELATION else kind, self._blamed] = True
        self._note(channels)
        self._raised, what = seen.first + row, STEP if kind == NOISE else ""
        cause = _CAUSES.get(kind, "moved" if seen.baseline.constant[self._blamed[0]] else "shift")
        which = self._blamed.tolist()
        symptoms = (Symptom(self._names[j], observed[j], expected[j], what=what) for j in which)
        return Event("raised", self._raised, cause, tuple(symptoms))


def _diagnose(seen: Evidence, row: int, strain: Array) -> tuple[int, Array, Array, Array]:
    """The kind of fault, its sensors, and what was observed and expected of every sensor."""
    observed, expected = seen.rows[row], seen.explain(row)
    kind = int(strain.max(axis=1).argmax())
    if kind == RELATION and strain[LEVEL].max() > _LOW:
        kind = LEVEL
    sizes = strain[kind]
    if strain.max() <= 1:
        kind, sizes = SPIKE, np.nan_to_num(np.abs(observed - expected) / seen.limits.scale)
    elif kind == RELATION:
        expected = observed - seen.baseline.surprises(observed[None])[0]
    elif kind == NOISE:
        tolerances = np.nan_to_num(seen.limits.sensors[NOISE], posinf=0)
        expected = tolerances * USUAL_ROUGHNESS
        observed = expected + (tolerances - expected) * seen.strain.means[row, NOISE]
    order = np.argsort(-sizes, kind="stable")[: 1 if kind == RELATION else SUSPECTS_MAX]
    return kind, order[sizes[order] >= sizes.max() / 2], observed, expected
