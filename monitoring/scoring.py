"""Scoring rows against a saved model. What the model holds decides how."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array, unnest
from grassroots.core.errors import SettingsError, StorageError
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.core.settings.monitoring import Monitoring
from grassroots.monitoring.baseline import Baseline, standardise
from grassroots.monitoring.limits import gaussian_limits
from grassroots.monitoring.meters import Meters
from grassroots.monitoring.monitor import BASELINE, CENTRED, Monitor
from grassroots.monitoring.report import Table, score_table
from grassroots.monitoring.statistics import Subspace
from grassroots.monitoring.watch import Watch

_RECENT_ROWS = 10
_RAISE_FLAGS = 5
_CLEAR_FLAGS = 1


class Scorer(NamedTuple):
    score: Callable[[Array, Array | None], Table]
    """Gives the lines of the next (m, n) rows of one stream, with their modes."""
    method: str
    """What they are scored against, for a person."""


def make_scorer(model: Model, settings: Monitoring) -> Scorer:
    """Raises `SettingsError` for a setting that this model would ignore."""
    if BASELINE + ".window" in model.extras:
        _refuse(settings, set(), "this model has its own baseline, with the limits that it learned")
        return _against_baseline(model, settings)
    if CENTRED in model.extras:
        return _against_fleet(model, settings)
    _refuse(settings, {"false_alarm_rate"}, "this model was learned without --monitor")
    return Scorer(_Classical(model, settings).score, "the model's components, with Gaussian limits")


def _refuse(settings: Monitoring, allowed: set[str], reason: str) -> None:
    given = settings.model_fields_set & Monitoring.model_fields.keys()
    if unused := sorted(given - allowed - {"coordinates"}):
        raise SettingsError(f"--{unused[0].replace('_', '-')} does not apply: {reason}")


def _against_baseline(model: Model, settings: Monitoring) -> Scorer:
    saved = unnest(BASELINE, model.extras)
    try:
        baseline = Baseline.from_arrays(saved, len(model.feature_names))
        window = Monitoring.parse({"alarm_window": saved["window"].item()}).alarm_window
        meters = Meters(len(baseline.mean), saved.get("meters"))
    except (KeyError, ValueError) as error:
        raise StorageError(f"the model's baseline is damaged: {error}") from error
    coordinates = baseline.subspace.p * settings.coordinates
    watch, seen = Watch(baseline, model.feature_names, window), 0

    def score(rows: Array, modes: Array | None) -> Table:
        nonlocal seen
        seen += len(rows)
        return watch.detect(meters.read(rows), seen - len(rows), coordinates)[0]

    return Scorer(score, "the baseline that this agent learned")


def _against_fleet(model: Model, settings: Monitoring) -> Scorer:
    """A fleet shares no mean, so the rows have to bring their own, as a new agent's would."""
    values = {name: getattr(settings, name) for name in Monitoring.model_fields}
    monitor = Monitor(
        Learning.parse(values | {"components": len(model.components)}), model.feature_names
    )
    return Scorer(
        lambda rows, modes: monitor.observe(rows, lambda: model, modes).table,
        f"their own first {monitor.warm_up_left} rows, which get no scores: this model has no "
        "machine's baseline, as the files in agents/ have after their warm-up",
    )


class _Classical:
    """T² and Q on the model's components. The alarm latches on a count of recent flags."""

    def __init__(self, model: Model, settings: Monitoring) -> None:
        self._model = model
        self._subspace = Subspace.of(model)
        self._limits = gaussian_limits(model, settings.false_alarm_rate)
        self._coordinates = self._subspace.p * settings.coordinates
        self._flags = np.zeros(_RECENT_ROWS, dtype=np.int8)
        self._alarm = 0

    def score(self, rows: Array, modes: Array | None) -> Table:
        model = self._model
        scores = self._subspace.score(standardise(rows, model.mean, model.scale))
        table = score_table(
            scores, self._subspace, self._limits, model.feature_names, self._coordinates
        )
        flags = np.concatenate([self._flags, table["flag"]])
        sums = flags.cumsum()
        counts = sums[_RECENT_ROWS:] - sums[:-_RECENT_ROWS]
        # Each row takes the state of the latest row that was decisive.
        states = np.append(self._alarm, counts >= _RAISE_FLAGS)
        decisive = np.append(True, (counts >= _RAISE_FLAGS) | (counts <= _CLEAR_FLAGS))
        alarms = states[decisive][decisive.cumsum() - 1].astype(np.int8)
        self._flags, self._alarm = flags[-_RECENT_ROWS:], alarms[-1]
        return table | {"alarm": alarms[1:]}
