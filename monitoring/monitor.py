"""One agent's watch over its own machine.

Rows are scored as they come, and then wait. Once five further windows have passed without an
alarm, they join the agent's history and go to the network's learner. So neither learns a fault,
nor the rows that led up to it. The baseline is refitted from the history at fixed row counts,
which keeps every result independent of how the rows were cut into blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.learning.seeded import align
from grassroots.monitoring.baseline import Baseline, fit_baseline
from grassroots.monitoring.detector import Detector
from grassroots.monitoring.history import History
from grassroots.monitoring.latches import CHECKS
from grassroots.monitoring.report import blank_table, join_tables
from grassroots.monitoring.screening import glitches, moments, plausible_range
from grassroots.monitoring.stage import Event, Observation, Stage

# The names of a model's extras.
BASELINE = "alarms.baseline"
CENTRED = "alarms.centred"

# Long enough that a fault which builds up is caught before its beginning is learned.
_WAIT_WINDOWS = 5
_WARM_UP_WINDOWS_MIN = 8
# A baseline is reviewed this often while its rows double. A mature one that still flags at about
# the rate asked for is refitted only at every few reviews.
_REVIEWS = 8
_SKIPPED_REVIEWS_MAX = 4
_MATURE_ROWS = 1000
_HISTORY_ROWS = 4000
_HISTORY_CELLS_MAX = 2**20
# Larger temporary arrays leave the cache, and the allocator maps them afresh each time.
_STEP_CELLS_MAX = 2**15
_COORDINATES_MAX = 64
_SILENCE_S_MIN = 60.0
_WARM_UP_SILENCE_S = 3600.0


# The settings that shape a baseline.
_FITTED = ("components", "false_alarm_rate", "alarm_shift", "baseline_memory")


class Monitor(Stage):
    """Its table has `t2` and `q` (NaN during the warm-up), `flag` and `alarm` (0 or 1), `sensors`
    (Python strings such as `a|b`) and, if asked for, `pc1`, `pc2` and so on. The rows that it
    passes on have proved healthy, and are less this agent's own mean."""

    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        self._names = tuple(feature_names)
        self._nothing = np.empty((0, len(self._names)))
        self._mean = np.zeros(len(self._names))
        self._pause_s = self._usual_pause_s = 0.0
        self._silent = False
        self._apply(settings)
        self._begin()

    def _apply(self, settings: Learning) -> None:
        self._settings, n = settings, len(self._names)
        self._window = -(-settings.alarm_window // CHECKS) * CHECKS
        self.warm_up = self._window * max(
            -(-settings.warm_up // self._window), _WARM_UP_WINDOWS_MIN
        )
        # A share of the variance may need more components later, and columns cannot be added.
        count = settings.components if settings.components >= 1 else _COORDINATES_MAX
        self._coordinates = min(int(count), n) if settings.coordinates else 0

    def _begin(self) -> None:
        """Start a warm-up."""
        n, settings = len(self._names), self._settings
        rows = min(max(_HISTORY_ROWS, 20 / settings.false_alarm_rate), _HISTORY_CELLS_MAX / n)
        windows = max(int(min(rows, settings.baseline_memory)) // self._window, 20)
        self._history = History(self._window, n, windows, settings.baseline_memory / self._window)
        self._detector: Detector | None = None
        self._seen = 0
        self._review_at = self.warm_up
        self._skipped = self._flags = 0
        """Reviews since the last refit, and flags since the last review."""
        self._waiting: list[Array] = []
        self._alarms: list[Array] = []
        self._flushed = 0
        """How many of the waiting rows the learner already has."""
        self._share(None, np.zeros(n), 0)

    @property
    def alarm(self) -> bool:
        return self._silent or (self._detector is not None and self._detector.alarm)

    def observe(self, rows: Array, fleet: Callable[[], Model | None]) -> Observation:
        """`fleet` is called only at a refit."""
        if not len(rows):
            return Observation(blank_table(0, self._coordinates), [], self._nothing)
        events = self._end_silence() if self._pause_s else []
        tables, learn, start = [], [], 0
        step = max(_STEP_CELLS_MAX // len(self._names), 8 * self._window)
        while start < len(rows):
            part = rows[start : start + min(step, self._review_at - self._seen)]
            if self._detector is None:
                table = blank_table(len(part), self._coordinates)
            else:
                table, found = self._detector.detect(part)
                events += [replace(event, row=event.row + start) for event in found]
            tables.append(table)
            self._flags += int(np.count_nonzero(table["flag"]))
            learn += self._advance(part, table["alarm"], fleet)
            start += len(part)
        return Observation(
            join_tables(tables), events, np.concatenate(learn) if learn else self._nothing
        )

    def flush(self) -> Array:
        if self._detector is not None and self._shared is not self._detector.baseline:
            self._share(self._detector.baseline, self._mean, self._history.count)
        if not self._waiting:
            return self._nothing
        rows, alarms = np.concatenate(self._waiting), np.concatenate(self._alarms)
        start, self._flushed = self._flushed, len(rows)
        if alarms.any():
            return self._nothing
        if self._detector is not None:
            return self._centred(rows[start:], self._detector.baseline.plausible)
        plausible, self._mean = _first_impression(rows)
        self._share(None, self._mean, 0)
        return self._centred(rows[start:], plausible)

    def silence(self, seconds: float) -> list[Event]:
        self._pause_s = seconds
        usual = max(_SILENCE_S_MIN, 4 * self._usual_pause_s)
        default = usual if self._detector else max(usual, _WARM_UP_SILENCE_S)
        if self._silent or seconds <= (self._settings.silence or default):
            return []
        self._silent = True
        return [Event("raised", 0, "no rows")]

    def accept(self) -> list[Event]:
        """Take the state that raised the alarm as normal, and warm up on it. Else do nothing."""
        if not self.alarm:
            return []
        if self._silent:
            self._silent, self._usual_pause_s = False, self._pause_s
        if self.alarm:
            self._begin()
        return [Event("cleared", 0, "accepted")]

    def configure(self, settings: Learning, fleet: Callable[[], Model | None]) -> list[Event]:
        """A new baseline is fitted at once. An alarm ends, and comes back if it still holds."""
        old, state, was_on = self._settings, self.state(), self.alarm
        self._apply(settings)
        self.restore(state)
        if self._detector is None:
            self._review_at = max(self.warm_up, self._window * (self._seen // self._window + 1))
        elif any(getattr(old, name) != getattr(settings, name) for name in _FITTED):
            self._detector = None if self._detector.alarm else self._detector
            baseline = self._fit(fleet)
            self._share(baseline, baseline.mean, self._history.count)
        return [Event("cleared", 0, "settings changed")] if was_on and not self.alarm else []

    def export(self, model: Model) -> Model:
        """The fleet's components about this agent's own mean, with its baseline for `score`."""
        model = mark_centred(model)
        if self._shared is not None:
            saved = self._shared.to_arrays() | {"window": np.array(self._window)}
            model = replace(model, extras={**model.extras, **nest(BASELINE, saved)})
        return replace(model, mean=self._shared_mean)

    def _share(self, baseline: Baseline | None, mean: Array, windows: int) -> None:
        """Set what `export` gives, which was learned from this many windows."""
        self._shared, self._shared_mean, self._shared_windows = baseline, mean, windows
        self.revision += 1

    def state(self) -> Arrays:
        state = {
            "counts": np.array([self._window, self._seen, self._flushed]),
            "reviews": np.array([self._review_at, self._skipped, self._flags]),
            "pauses": np.array([self._pause_s, self._usual_pause_s, self._silent]),
            "mean": self._mean,
            "waiting": np.concatenate([self._nothing, *self._waiting]),
            "alarms": np.concatenate([np.empty(0, dtype=np.int8), *self._alarms]),
            "shared_mean": self._shared_mean,
            "shared_windows": np.array(self._shared_windows),
        } | nest("history", self._history.state())
        if self._shared is not None:
            state |= nest("shared", self._shared.to_arrays())
        if self._detector is not None:
            state |= nest("baseline", self._detector.baseline.to_arrays())
            state |= nest("detector", self._detector.state())
        return state

    def restore(self, state: Arrays) -> None:
        """A baseline holds for one `alarm_window`: under another, a new warm-up begins."""
        self._begin()
        try:
            if state["mean"].shape != self._mean.shape:
                raise ValueError(f"the alarms' state is not one of {len(self._names)} sensors")
            self._mean = state["mean"]
            self._pause_s, self._usual_pause_s, silent = state["pauses"].tolist()
            self._silent = bool(silent)
            if state["counts"][0] != self._window:
                return
            _, self._seen, self._flushed = state["counts"].tolist()
            self._review_at, self._skipped, self._flags = state["reviews"].tolist()
            if len(state["waiting"]):
                self._waiting, self._alarms = [state["waiting"]], [state["alarms"]]
            self._history.restore(unnest("history", state))
            if baseline := unnest("baseline", state):
                detector = self._adopt(Baseline.from_arrays(baseline, len(self._names)))
                detector.restore(unnest("detector", state))
            arrays = unnest("shared", state)
            shared = Baseline.from_arrays(arrays, len(self._names)) if arrays else None
            self._share(shared, state["shared_mean"], int(state["shared_windows"]))
        except KeyError as error:
            raise ValueError(f"the alarms' state has no {error}") from error

    def _advance(
        self, rows: Array, alarms: Array, fleet: Callable[[], Model | None]
    ) -> list[Array]:
        """Queue scored rows, refit if it is time, and return what the learner may now have."""
        self._waiting.append(rows.copy())
        self._alarms.append(alarms.copy())
        self._seen += len(rows)
        if self._detector is None:
            if self._seen < self._review_at:
                return []
            healthy = self._release(0)
            baseline = self._review(fleet)
            return [self._centred(healthy, baseline.plausible)]
        if self._seen % self._window >= len(rows):
            return []
        learn = self._centred(self._release(_WAIT_WINDOWS), self._detector.baseline.plausible)
        if self._seen == self._review_at:
            self._review(fleet)
        return [learn]

    def _release(self, wait: int) -> Array:
        """Move to the history each window that has no alarm in it or in the `wait` after it."""
        rows, alarms = np.concatenate(self._waiting), np.concatenate(self._alarms)
        whole = len(rows) // self._window
        ready = max(whole - wait, 0)
        stop = ready * self._window
        alarmed = alarms[: whole * self._window].reshape(whole, self._window).sum(axis=1)
        healthy = np.convolve(alarmed, np.ones(wait + 1))[wait : wait + ready] == 0
        windows = rows[:stop].reshape(ready, self._window, len(self._names))
        if not healthy.all():
            windows = windows[healthy]
        self._history.add(windows)
        given = np.repeat(healthy, self._window)[: self._flushed].sum()
        self._waiting, self._alarms = [rows[stop:].copy()], [alarms[stop:]]
        self._flushed = max(self._flushed - stop, 0)
        released: Array = windows.reshape(-1, len(self._names))[given:]
        return released

    def _centred(self, rows: Array, plausible: Array) -> Array:
        """Rows as the learner gets them: less the mean, and with a gap for each glitch."""
        centred: Array = rows - self._mean
        if ((rows >= plausible[0]) & (rows <= plausible[1])).all():
            return centred
        unusable = glitches(rows, plausible) | np.isnan(rows + plausible[0])
        centred[unusable] = np.nan
        return np.compress(~unusable.all(axis=1), centred, axis=0)

    def _review(self, fleet: Callable[[], Model | None]) -> Baseline:
        """Set the next review, and refit unless there is an alarm or no need."""
        own_rows = self._own_rows
        interval = max(own_rows // _REVIEWS // self._window, 1) * self._window
        self._review_at += interval
        holds = self._flags <= 2 * self._settings.false_alarm_rate * interval
        self._flags, self._skipped = 0, self._skipped + 1
        may_skip = holds and own_rows > _MATURE_ROWS and self._skipped <= _SKIPPED_REVIEWS_MAX
        if self._detector is not None and (self._detector.alarm or may_skip):
            return self._detector.baseline
        self._skipped = 0
        baseline, windows = self._fit(fleet), self._history.count
        # Two baselines that are less than a block apart would give away the rows between them.
        if (windows - self._shared_windows) * self._window >= self._settings.block_rows:
            self._share(baseline, baseline.mean, windows)
        return baseline

    @property
    def _own_rows(self) -> int:
        return min(self._history.count * self._window, self._settings.baseline_memory)

    def _fit(self, fleet: Callable[[], Model | None]) -> Baseline:
        baseline = fit_baseline(self._history.sample(), self._settings, fleet(), self._own_rows)
        if self._detector is not None:
            axes = align(baseline.subspace.axes.T, self._detector.baseline.subspace.axes.T).T
            baseline = replace(baseline, subspace=replace(baseline.subspace, axes=axes))
        return self._adopt(baseline).baseline

    def _adopt(self, baseline: Baseline) -> Detector:
        self._mean = baseline.mean
        if self._detector is None:
            self._detector = Detector(baseline, self._names, self._window, self._coordinates)
        else:
            self._detector.rebase(baseline)
        return self._detector

    def _end_silence(self) -> list[Event]:
        if self._detector is None:
            self._usual_pause_s = max(self._usual_pause_s, self._pause_s)
        was_silent, self._silent, self._pause_s = self._silent, False, 0.0
        return [Event("cleared", 0, "recovered")] if was_silent and not self.alarm else []


def mark_centred(model: Model) -> Model:
    """The network's model under `--monitor`, from any agent's: no machine's mean or baseline."""
    extras = {name: a for name, a in model.extras.items() if not name.startswith(BASELINE)}
    return replace(model, mean=np.zeros_like(model.mean), extras=extras | {CENTRED: np.array(True)})


def _first_impression(rows: Array) -> tuple[Array, Array]:
    """The plausible range and the mean of (m, n) rows that are too few for a baseline."""
    plausible = plausible_range(rows[None])
    return plausible, moments(np.where(glitches(rows, plausible), np.nan, rows))[0]
