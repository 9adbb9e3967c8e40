"""A monitor of checkpoint version 2, which had a history and a baseline but no memory."""

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.settings.learning import Learning
from grassroots.monitoring.detector import Detector
from grassroots.monitoring.memory import Memory
from grassroots.monitoring.monitor import Monitor


def migrate_monitor(
    settings: Learning, names: tuple[str, ...], old: Arrays
) -> tuple[Arrays, Array]:
    """Its state now, and the rows that have meanwhile become ready for the learner.

    The memory is drawn from the history, and the rows that were waiting are watched again.
    """
    window, seen, flushed = old["counts"].tolist()
    monitor, waiting, first = Monitor(settings, names), old["waiting"], seen - len(old["waiting"])
    pause_s, usual_s, is_silent = old["pauses"].tolist()
    state = monitor.state() | {"given": np.array(first + flushed), "mean": old["shared_mean"]}
    state |= nest("shared", unnest("shared", old)) | {"shared_rows": old["shared_windows"] * window}
    if unnest("baseline", old):
        rows = Memory.of(old["history.windows"].reshape(-1, len(names)))
        rows.born = (old["history.numbers"][:, None] * window + np.arange(window)).ravel()
        detector = Detector(settings, names, window)
        detector.normal.past.history.count = int(old["history.count"]) - len(old["history.numbers"])
        detector.start(rows, first, lambda: None)
        state |= nest("detector", detector.state())
    monitor.restore(state)
    ready = monitor.observe(waiting, lambda: None).learn
    silence = {"on": bool(is_silent), "pause_s": pause_s, "usual_s": usual_s}
    state = monitor.state() | nest("silence", {k: np.array(v) for k, v in silence.items()})
    # An alarm that has been told of must also be told to have ended.
    if "detector.alarm" in old:
        state["detector.alarm.on"] = old["detector.alarm"]
    return state, ready
