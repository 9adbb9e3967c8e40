"""One agent's watch over its own machine: a warm-up, and then a detector.

It also holds what concerns more than the rows: a source that falls silent, the fleet's verdict,
and what the agent publishes and hands to the network's learner.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.monitoring.baseline import Baseline
from grassroots.monitoring.detector import Detector
from grassroots.monitoring.memory import Memory
from grassroots.monitoring.meters import Meters
from grassroots.monitoring.outside import Peers, Silence
from grassroots.monitoring.report import Table, blank_table, join_tables
from grassroots.monitoring.screening import glitches, moments, plausible_range
from grassroots.monitoring.stage import Event, Fleet, Observation, Stage, Symptom
from grassroots.monitoring.stored import Stored
from grassroots.monitoring.warm_up import WarmUp

# The names of a model's extras.
BASELINE = "alarms.baseline"
CENTRED = "alarms.centred"

_COORDINATES_MAX = 64
# The settings that shape a baseline.
_FITTED = ("components", "false_alarm_rate", "alarm_shift", "baseline_memory")


class Monitor(Stored, Stage):
    """Its table has `t2` and `q` (NaN during the warm-up), `flag`, `alarm` and `standing` (0 or 1),
    `sensors` (Python strings such as `a|b`) and, if asked for, `pc1`, `pc2` and so on. The rows
    that it passes on have proved healthy, and are less this agent's own mean."""

    STORED = ("_meters", "_silence", "_peers", "_given", "_mean", "_shared_rows")
    BLANKS: ClassVar = {"_mean": 0}

    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        self._silence = Silence()
        self._shared: Baseline | None = None
        self._name(feature_names)
        self._apply(settings)
        self._begin()

    def _name(self, names: Sequence[str]) -> None:
        self._names, self._peers, self._nothing = (
            tuple(names),
            Peers(names),
            np.empty((0, len(names))),
        )

    def _apply(self, settings: Learning) -> None:
        self._settings, self._window = settings, window_of(settings)
        # A share of the variance may need more components later, and columns cannot be added.
        count = settings.components if settings.components >= 1 else _COORDINATES_MAX
        self._coordinates = min(int(count), len(self._names)) if settings.coordinates else 0

    def _begin(self) -> None:
        self._phase: WarmUp | Detector = WarmUp(self._settings, self._names, self._window)
        self._meters = Meters(len(self._names))
        self._given = 0
        """The learner has had the healthy rows before this one."""
        self._share(None, np.zeros(len(self._names)), 0)

    @property
    def alarm(self) -> bool:
        return self._silence.on or self._phase.is_alarmed

    @property
    def standing(self) -> int:
        found = self._phase.findings.open if isinstance(self._phase, Detector) else ()
        return len(found) + self._peers.is_unlike

    @property
    def warm_up_left(self) -> int:
        return self._phase.left if isinstance(self._phase, WarmUp) else 0

    def observe(self, rows: Array, fleet: Fleet, modes: Array | None = None) -> Observation:
        if not len(rows):
            return Observation(blank_table(0, self._coordinates), [], self._nothing)
        was_silent = self._silence.end(is_learning=isinstance(self._phase, WarmUp))
        events = [Event("cleared", 0, "recovered")] if was_silent and not self.alarm else []
        tables: list[Table] = []
        learn, start = [], 0
        while start < len(rows):
            phase, shift = self._phase, self._phase.seen - start
            part = slice(start, start := start + phase.due)
            phase.is_spoiled |= self.muted
            is_whole, read = start <= len(rows), self._meters.read(rows[part])
            table, found = phase.detect(
                read, None if modes is None else modes[part], self._coordinates
            )
            table["standing"][:] = self.standing > 0
            tables.append(table)
            if is_whole:
                later, healthy = self._review(fleet)
                found += later
                learn.append(healthy)
            events += [replace(event, row=event.row - shift) for event in found]
        return Observation(
            join_tables(tables), events, np.concatenate(learn) if learn else self._nothing
        )

    def flush(self) -> Array:
        phase = self._phase
        rows = phase.waiting()
        if isinstance(phase, Detector):
            self._share_baseline(phase, 1)
            return self._give(rows, phase.normal.baseline)
        if not len(rows):
            return self._nothing
        plausible = plausible_range(rows.rows[None])
        mean = moments(np.where(glitches(rows.rows, plausible), np.nan, rows.rows))[0]
        if (self._mean != mean).any():
            self._share(None, mean, 0)
        new, self._given = rows.rows[rows.born >= self._given], phase.seen
        return _centred(new, mean, plausible)

    def silence(self, seconds: float) -> list[Event]:
        is_learning = isinstance(self._phase, WarmUp)
        began = self._silence.last(seconds, self._settings.silence, is_learning=is_learning)
        return [Event("raised", 0, "no rows")] if began else []

    def accept(self, fleet: Fleet) -> list[Event]:
        was_silent = self._silence.accept()
        events = self._phase.accept(fleet) + self._peers.close("accepted")
        if isinstance(self._phase, Detector):
            self._share_baseline(self._phase, self._settings.block_rows)
        return _unplaced(events, "accepted" if was_silent else None)

    def close(self, cause: str) -> list[Event]:
        events = self._phase.close(cause) + self._peers.close(cause)
        return _unplaced(events, cause if self._silence.accept() else None)

    def compare(self, unlike: Sequence[Symptom]) -> list[Event]:
        return self._peers.take(unlike)

    def profile(self) -> Array | None:
        if (shared := self._shared) is None:
            return None
        spread = np.where(shared.constant, 0, np.nan_to_num(shared.scale))
        return np.array([shared.mean, spread, ~np.isnan(shared.scale) * self._shared_rows])

    def configure(self, settings: Learning, fleet: Fleet) -> list[Event]:
        """Another window needs a new warm-up. Under other changes an alarm goes on if it holds."""
        old, state = self._settings, self.state()
        if window_of(settings) != self._window:
            events = _unplaced(self._phase.close("settings changed"), None)
            self._apply(settings)
            self._begin()
            return events
        self._apply(settings)
        self.restore(state)
        is_changed = any(getattr(old, name) != getattr(settings, name) for name in _FITTED)
        if isinstance(self._phase, Detector) and is_changed:
            self._phase.refit(fleet)
            self._share_baseline(self._phase, 0)
        return []

    def widen(self, names: Sequence[str]) -> None:
        count = len(names) - len(self._names)
        self._phase.pad(count)
        self.pad(count)
        self._shared = self._shared and self._shared.padded(count)
        state = self.state()
        self._name(names)
        self.restore(state)

    def export(self, model: Model) -> Model:
        """The fleet's components about this agent's own mean, with its baseline for `score`."""
        model = mark_centred(model)
        if self._shared is not None:
            saved = self._shared.to_arrays() | {"window": np.array(self._window)}
            saved["meters"] = self._meters.kinds
            model = replace(model, extras={**model.extras, **nest(BASELINE, saved)})
        return replace(model, mean=self._mean)

    def state(self) -> dict[str, Array]:
        phase = "detector" if isinstance(self._phase, Detector) else "warm_up"
        shared = nest("shared", self._shared.to_arrays()) if self._shared else {}
        own = super().state() | {"window": np.array(self._window)}
        return own | shared | nest(phase, self._phase.state())

    def restore(self, state: Arrays) -> None:
        """A detector holds for one `alarm_window`: under another, a new warm-up begins."""
        self._begin()
        n = len(self._names)
        try:
            if state["mean"].shape != (n,):
                raise ValueError(f"the alarms' state is not one of {n} sensors")
            if state["window"] != self._window:
                return
            super().restore(state)
            if saved := unnest("detector", state):
                self._phase = Detector(self._settings, self._names, self._window)
            self._phase.restore(saved or unnest("warm_up", state))
            if shared := unnest("shared", state):
                self._shared = Baseline.from_arrays(shared, n)
        except KeyError as error:
            raise ValueError(f"the alarms' state has no {error}") from error

    def _review(self, fleet: Fleet) -> tuple[list[Event], Array]:
        phase = self._phase
        events: list[Event] = []
        if isinstance(phase, Detector):
            events, healthy = phase.review(fleet)
            if (changed := self._meters.review()).any():
                events += phase.forget(changed, fleet)
        elif phase.review(fleet):
            self._meters.review()
            phase, healthy = phase.finish(self._meters, fleet)
            self._phase = phase
        else:
            return [], self._nothing
        # Two baselines that are less than a block apart would give away the rows between them.
        self._share_baseline(phase, self._settings.block_rows)
        return events, self._give(healthy, phase.normal.baseline)

    def _give(self, rows: Memory, baseline: Baseline) -> Array:
        rows = rows[rows.born >= self._given]
        self._given = int(rows.born[-1]) + 1 if len(rows) else self._given
        return _centred(rows.rows, baseline.mean, baseline.plausible)

    def _share_baseline(self, detector: Detector, rows_min: int) -> None:
        baseline = detector.findings.held or detector.normal.baseline
        if baseline is not self._shared and detector.normal.fitted - self._shared_rows >= rows_min:
            self._share(baseline, baseline.mean, detector.normal.fitted)

    def _share(self, baseline: Baseline | None, mean: Array, rows: int) -> None:
        """Set what `export` gives, which was learned from this many rows."""
        self._shared, self._mean, self._shared_rows = baseline, mean, rows
        self.revision += 1


def window_of(settings: Learning) -> int:
    return -(-settings.alarm_window // 4) * 4


def mark_centred(model: Model) -> Model:
    """The network's model under `--monitor`, from any agent's: no machine's mean or baseline."""
    extras = {name: a for name, a in model.extras.items() if not name.startswith(BASELINE)}
    return replace(model, mean=np.zeros_like(model.mean), extras=extras | {CENTRED: np.array(True)})


def _unplaced(events: list[Event], silence_ended_by: str | None) -> list[Event]:
    """Events that no row decided. A silence and an alarm of the rows end as one."""
    if silence_ended_by and not any(event.kind == "cleared" for event in events):
        events = [Event("cleared", 0, silence_ended_by), *events]
    return [replace(event, row=0) for event in events]


def _centred(rows: Array, mean: Array, plausible: Array) -> Array:
    """Rows as the learner gets them: less the mean, and with a gap for each glitch."""
    centred: Array = rows - mean
    if ((rows >= plausible[0]) & (rows <= plausible[1])).all():
        return centred
    unusable = glitches(rows, plausible) | np.isnan(rows + plausible[0])
    centred[unusable] = np.nan
    return np.compress(~unusable.all(axis=1), centred, axis=0)
