"""Any number of scores in few enough points to draw. Each point keeps the worst of its rows."""

from typing import Any

import numpy as np

from grassroots.core.arrays import Array, Arrays

# About one for each pixel across the page.
POINTS_MAX = 1200
_SCORES = ("t2", "q")
_STATES = ("alarm", "standing", "faulty", "labelled")


class Trace:
    def __init__(self) -> None:
        self._peaks = np.full((POINTS_MAX, len(_SCORES + _STATES)), np.nan)
        self._rows, self._step = 0, 1

    def update(self, scores: Arrays) -> None:
        labels = scores["label"]
        known = {"standing": np.zeros(len(labels)), **scores}
        known |= {"faulty": labels > 0, "labelled": labels >= 0}
        rows = np.arange(self._rows, self._rows + len(labels))
        self._rows += len(labels)
        while self._rows > self._step * POINTS_MAX:
            halved = np.fmax(self._peaks[::2], self._peaks[1::2])
            self._peaks = np.concatenate([halved, np.full_like(halved, np.nan)])
            self._step *= 2
        values = np.column_stack([known[name] for name in _SCORES + _STATES])
        np.fmax.at(self._peaks, rows // self._step, values)

    def record(self) -> dict[str, Any]:
        """The scores, a point every `step` rows, and each state as [start, stop] rows."""
        points = self._peaks[: -(-self._rows // self._step)]
        peaks = dict(zip(_SCORES + _STATES, points.T, strict=True))
        return {
            "rows": self._rows,
            "step": self._step,
            **{name: list(map(_rounded, peaks[name].tolist())) for name in _SCORES},
            **{name: self._stretches(peaks[name] > 0) for name in ("alarm", "standing", "faulty")},
            "unlabelled": self._stretches(peaks["labelled"] == 0),
        }

    def _stretches(self, is_on: Array) -> list[list[int]]:
        edges = np.flatnonzero(np.diff(is_on, prepend=False, append=False)) * self._step
        stretches: list[list[int]] = np.minimum(edges, self._rows).reshape(-1, 2).tolist()
        return stretches


def _rounded(score: float) -> float | None:
    return float(f"{score:.3g}") if 0 <= score < 1e300 else None
