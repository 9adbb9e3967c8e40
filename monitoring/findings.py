"""Standing findings: the sensors that are not as they should be, for as long as they are not.

The alarm learns whatever lasts, so that it can see the next fault. A finding is what keeps that
from being silent. It is judged against the reference, and against the baseline from before it.
"""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.monitoring.baseline import USUAL_ROUGHNESS, Baseline
from grassroots.monitoring.channels import (
    KINDS,
    LEVEL,
    NOISE,
    RELATION,
    SLOW,
    Tolerances,
)
from grassroots.monitoring.stage import STEP, Event, Symptom, symptoms_of
from grassroots.monitoring.stored import Stored
from grassroots.monitoring.survey import Survey

# As shares of the alarm's tolerances: a move that is too small for an alarm but lasts for a whole
# block, a distance from the reference that is wear, and one that is none.
_LASTING = 0.6
_WORN = 2.0
_CALM = 0.3
# For how many blocks a sensor must be worn, or back. A block in another mode counts for less.
_WORN_BLOCKS = 3
_BACK_BLOCKS = 2
_ELSEWHERE = 0.2
# What takes longer than this to come or go is gradual.
_SUDDEN_BLOCKS = 4
_OPEN_MAX = 16
# A sensor takes part in a change if it is this far off, and within this ratio of the worst.
_FAR_MIN = 0.4
_FAR_RATIO = 5


class Finding(Stored):
    STORED = ("number", "cause", "since", "sensors", "off", "channels", "expected", "slack", "wide")
    BLANKS: ClassVar = dict.fromkeys(("sensors", "off", "expected", "slack"), 0)

    def __init__(self, n: int) -> None:
        self.number, self.cause, self.since = 0, "", 0
        self.sensors = self.off = np.zeros(n, dtype=bool)
        """Those that it names, and those of them that have not come back."""
        self.channels = np.zeros(len(KINDS), dtype=bool)
        """The kinds in which they must come back."""
        self.expected = np.zeros(n)
        """What they should have read. A mode in which they should not shows nothing of them."""
        self.slack = np.zeros((len(KINDS), n))
        """The least tolerances, under which the new state raises no alarm."""
        self.wide = False
        """Whether it could be a mode. A fault in one sensor is none, however often it comes."""

    def absorb(self, old: "Finding") -> None:
        self.since, self.wide = min(self.since, old.since), self.wide or old.wide
        self.sensors, self.off = self.sensors | old.sensors, self.off | old.off
        self.channels, self.slack = self.channels | old.channels, np.maximum(self.slack, old.slack)


class Findings(Stored):
    STORED = (
        "levels",
        "allowed",
        "_count",
        "_calm_at",
        "_calm",
        "_worn_at",
        "_worn",
        "_back",
        "_told",
    )
    BLANKS: ClassVar = dict.fromkeys(STORED[3:], 0) | {"levels": np.inf, "allowed": 0}

    def __init__(self, names: Sequence[str], window: int, block: int) -> None:
        self._names, self._window, self._block, n = names, window, block, len(names)
        self.open: list[Finding] = []
        self.held: Baseline | None = None
        """The baseline from before the findings."""
        self.levels = np.full(n, np.inf)
        """The tolerance of each level, when the reference was taken."""
        self.allowed = np.zeros((len(KINDS), n))
        """The least tolerances that modes and accepted states need."""
        self._count = 0
        self._calm_at = self._worn_at = self._worn = np.zeros(n, dtype=np.int64)
        """The last rows at which each was calm and was worn, and its run of worn blocks."""
        self._calm = self._told = self._back = np.zeros(n)
        """Its offset when it was last calm, its size in its finding, and its blocks back."""

    @property
    def sensors(self) -> Array:
        return np.asarray(np.any([f.off for f in self.open] or [self._told < 0], axis=0))

    @property
    def slack(self) -> Array:
        """(6, n): the least tolerances under which no known state raises an alarm."""
        return np.asarray(np.maximum.reduce([self.allowed, *(f.slack for f in self.open)]))

    @property
    def is_calm(self) -> bool:
        """Whether there is no finding, and no sensor is on its way to one."""
        return not (self.open or self._worn.any())

    @property
    def has_modes(self) -> bool:
        return bool(self.allowed[RELATION].any())

    def far(self, survey: Survey) -> Array:
        """The sensors without a finding that are off, and not far less so than the worst."""
        shares = survey.sizes[LEVEL] / self.levels * ~self.sensors
        return np.asarray(shares > max(_FAR_MIN, shares.max() / _FAR_RATIO))

    def allow_mode(self, need: Array) -> None:
        """A mode has been found, which needs these tolerances."""
        self.allow_noise(need)
        # One Gaussian does not hold the relations of several modes. The levels go on watching them.
        self.allowed[RELATION] = np.inf

    def allow_noise(self, need: Array) -> None:
        """A state has become normal. The reference sees to its levels and relations."""
        self.allowed = np.concatenate(
            [self.allowed[:NOISE], np.maximum(self.allowed, need)[NOISE:]]
        )

    def since(self, now: int) -> Array:
        """(n,): the row from which each sensor has had a finding, or `now`."""
        starts = [np.where(finding.sensors, finding.since, now) for finding in self.open]
        return np.asarray(np.min([np.full(len(self._names), now), *starts], axis=0))

    def shares(self, survey: Survey, baseline: Baseline) -> Array:
        """(6, n): a survey, as shares of the tolerances from before the findings."""
        tolerances = Tolerances.of(self.held or baseline, self._window).sensors
        tolerances[LEVEL] = self.levels
        tolerances = np.maximum(tolerances, self.allowed)
        shares: Array = np.divide(
            survey.sizes, tolerances, out=np.zeros_like(tolerances), where=tolerances < np.inf
        )
        shares[NOISE] = (shares[NOISE] - USUAL_ROUGHNESS) / (1 - USUAL_ROUGHNESS)
        return shares

    def notice(self, shares: Array, survey: Survey, lasting: Array, now: int) -> tuple[Array, bool]:
        """Take a block. Returns the sensors that need a finding, and whether they came gradually.

        `lasting` is (3, n): what each slow channel of the alarm stayed above.
        """
        offsets, far = survey.observed - survey.expected, shares[LEVEL] > _WORN
        calm = shares[LEVEL : LEVEL + 1 if self.open else NOISE].max(axis=0) < _CALM / 2
        self._calm_at = np.where(calm, now, self._calm_at)
        self._calm = np.where(calm, np.nan_to_num(offsets), self._calm)
        self._worn_at = np.where(shares[LEVEL] > 1, now, self._worn_at)
        # Wear is told again each time that it doubles.
        self._worn = (self._worn + 1) * (far & (np.abs(offsets) > 2 * self._told))
        # One wrong sensor makes all that depend on it look wrong.
        lasting[RELATION] *= (lasting[RELATION] == lasting[RELATION].max()) & (not self.open)
        has_lasted = ((lasting > _LASTING) & (shares[SLOW] > _CALM)).any(axis=0)
        new = (self._worn >= _WORN_BLOCKS) | (has_lasted & ~self.sensors)
        coming = now - self._calm_at[new] - self._worn[new] * self._block
        return new, bool(new.any() and coming.min() > _SUDDEN_BLOCKS * self._block)

    def add(
        self,
        sensors: Array,
        survey: Survey,
        baseline: Baseline,
        since: int,
        now: int,
        cause: str,
        began: Array,
    ) -> list[Event]:
        """Open a finding, which takes its sensors from older ones. It `began` in those others."""
        self.held, self._count = self.held or baseline, self._count + 1
        new, shares, events = Finding(len(sensors)), self.shares(survey, baseline), []
        new.number, new.cause, new.expected = self._count, cause, survey.expected
        new.since = min(since, int(self._calm_at[sensors].min())) if cause == "wear" else since
        new.channels = np.asarray((shares[:, sensors] > _CALM).any(axis=1))
        new.channels[RELATION] &= not new.channels[LEVEL]
        new.sensors, new.off, new.wide = sensors | began, sensors, bool((sensors | began).sum() > 1)
        for old in self.open.copy():
            if len(self.open) >= _OPEN_MAX or not (old.off & ~sensors).any():
                new.absorb(old)
                events.append(self._close(old, now - 1, "superseded"))
        self.open.append(new)
        self._back = np.where(sensors, 0, self._back)
        self._told = np.where(sensors, survey.sizes[LEVEL], self._told)
        sizes = np.minimum(shares[new.channels].max(axis=0, initial=0), 1e9)
        order = [j for j in np.argsort(-sizes, kind="stable") if sensors[j]]
        symptoms = tuple(self._symptom(j, shares[:, j], survey, cause, now) for j in order)
        return [*events, Event("standing", now - 1, cause, symptoms, new.number)]

    def tolerate(self, need: Array) -> None:
        """Let the newest finding's state, which needs these tolerances, raise no alarm."""
        self.open[-1].slack = np.maximum(self.open[-1].slack, need)

    def forget(self, sensors: Array, row: int) -> list[Event]:
        """These sensors have turned out to be meters, or not to be."""
        self.levels = np.where(sensors, np.inf, self.levels)
        for finding in self.open:
            finding.off = finding.off & ~sensors
        return [self.close(f, row, "meter") for f in self.open.copy() if not f.off.any()]

    def reverted(self, shares: Array, survey: Survey, now: int) -> list[Finding]:
        """Take a block, and return the findings whose sensors have all come back."""
        back = self._back
        for finding in self.open:
            is_off = shares[finding.channels].max(axis=0, initial=0) > _CALM
            is_elsewhere = np.abs(survey.expected - finding.expected) > _WORN * self.levels
            # Another mode says little, and one in which the sensor has all but stopped, nothing.
            is_alike = np.abs(survey.expected) > np.abs(finding.expected) / 2
            evidence = np.where(is_elsewhere, _ELSEWHERE * is_alike, 1)
            counts = np.where(is_off, 0, self._back + evidence)
            back = np.where(finding.off, counts, back)
            finding.off = finding.off & (counts < _BACK_BLOCKS)
            if finding.cause == "wear" and not finding.off.any():
                going = now - self._worn_at[finding.sensors].max()
                finding.wide |= bool(going > _SUDDEN_BLOCKS * self._block)
        self._back, self._told = back, self._told * self.sensors
        return [finding for finding in self.open if not finding.off.any()]

    def close(self, finding: Finding, row: int, cause: str) -> Event:
        event = self._close(finding, row, cause)
        self.held, self._told = self.held if self.open else None, self._told * self.sensors
        return event

    def pad(self, count: int) -> None:
        super().pad(count)
        self.held = self.held and self.held.padded(count)
        for finding in self.open:
            finding.pad(count)

    def state(self) -> dict[str, Array]:
        state = super().state() | {"open": np.array(len(self.open))}
        for index, finding in enumerate(self.open):
            state |= nest(f"open{index}", finding.state())
        return state | (nest("held", self.held.to_arrays()) if self.held else {})

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.open = [Finding(len(self._names)) for _ in range(state["open"])]
        for index, finding in enumerate(self.open):
            finding.restore(unnest(f"open{index}", state))
        if self.open:
            self.held = Baseline.from_arrays(unnest("held", state), len(self._names))

    def _close(self, finding: Finding, row: int, cause: str) -> Event:
        self.open.remove(finding)
        return Event(
            "resolved", row, cause, symptoms_of(self._names, finding.sensors), finding.number
        )

    def _symptom(self, j: int, shares: Array, survey: Survey, cause: str, now: int) -> Symptom:
        name, observed, expected = self._names[j], survey.observed[j], survey.expected[j]
        if shares[NOISE] > max(shares[LEVEL], _CALM):
            return Symptom(name, survey.sizes[NOISE, j], survey.steps[j], what=STEP)
        rate = 1000 * (observed - expected - self._calm[j]) / max(now - self._calm_at[j], 1)
        if shares[LEVEL] < min(shares[RELATION], _LASTING):
            expected = observed - survey.surprises[j]
        return Symptom(name, observed, expected, rate if cause == "wear" else np.nan)


def culprits(shares: Array) -> Array:
    """(n,): the sensors that a lasting alarm is about, from (6, n) shares of the tolerances."""
    own = np.delete(shares, RELATION, axis=0).max(axis=0)
    if own.max() > _LASTING:
        return np.asarray(own > _LASTING)
    return np.asarray(np.arange(len(own)) == shares.max(axis=0).argmax())
