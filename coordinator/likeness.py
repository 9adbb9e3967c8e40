"""Which agents' sensors are unlike the same sensors at the others, as when one logs other units."""

import warnings
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import MessageError
from grassroots.protocol.messages import Oddity

# With fewer agents, nobody can tell which is the odd one.
_AGENTS_MIN = 3
# A sensor is unlike the rest if it varies this many times more or less, or its mean is this many
# of the usual deviations away...
_RATIO_MIN, _SHIFT_MIN = 5.0, 8.0
# ...and it is also this many times as far from the median agent as three in four of them are.
_OUTSIDE = 6.0
# Among many sensors some are far out by chance, so each tenfold beyond ten adds this much.
_OUTSIDE_PER_DECADE = 6.0
# Among three or four agents, two are often close by chance.
_FEW_AGENTS = 4.0
# Agents are told how they compare once this share of them can be compared.
_COVERED = 0.75
# An agent is told of only its oddest sensors, which bounds its roster.
_SENSORS_MAX = 16


class Likeness:
    def __init__(self) -> None:
        self._profiles: dict[str, Array] = {}
        self._found: dict[str, list[tuple[int, float, float]]] | None = {}
        self._usual = np.empty((2, 0))

    def record(self, name: str, profile: Array | None, columns: int) -> None:
        """Take an agent's `Learner.profile`, or None if it has no rows to speak of."""
        if profile is None:
            self._profiles.pop(name, None)
        elif profile.shape != (3, columns) or profile[1].min() < 0:
            raise MessageError("shape", "the reported profile is not one of these columns")
        else:
            self._profiles[name] = np.where(profile[2] > 0, profile[:2], np.nan)
        self._found = None

    def unlike(self, name: str, columns: tuple[str, ...]) -> list[dict[str, Any]]:
        """Its odd sensors, the oddest first. Each has its deviation over the usual one, and how
        many of the usual deviations its mean is off by."""
        if self._found is None:
            self._found = self._compare() if len(self._profiles) >= _AGENTS_MIN else {}
        odd = self._found.get(name, ())
        return [{"sensor": columns[j], "ratio": ratio, "shift": shift} for j, ratio, shift in odd]

    def covers(self, agents: int) -> bool:
        return len(self._profiles) >= max(_AGENTS_MIN, _COVERED * agents)

    def oddities(self, name: str, columns: tuple[str, ...]) -> tuple[Oddity, ...] | None:
        """`unlike`, in the sensors' own units. None if the agent has no profile."""
        if name not in self._profiles:
            return None
        self.unlike(name, columns)
        own, found = self._profiles[name], []
        for j, _, shift in (self._found or {}).get(name, ()):
            row = int(abs(shift) <= _SHIFT_MIN)
            values = float(own[row, j]), float(self._usual[row, j])
            found.append(Oddity(columns[j], *values, "deviation" if row else "mean"))
        return tuple(found)

    def _compare(self) -> dict[str, list[tuple[int, float, float]]]:
        means, deviations = np.stack(list(self._profiles.values()), axis=1)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            usual = _quantile(deviations, 0.5)
            self._usual = np.array([_quantile(means, 0.5), usual])
            logs = np.log(np.maximum(deviations / usual, 1e-30))
            shifts = (means - self._usual[0]) / usual
            # A sensor that seldom moves may by chance hardly move at all.
            judged = np.maximum(logs, -np.log(_RATIO_MIN**2))
            oddness = np.fmax(_oddness(judged, np.log(_RATIO_MIN)), _oddness(shifts, _SHIFT_MIN))
        oddness[:, ~(usual > 0) | ((~np.isnan(means)).sum(axis=0) < _AGENTS_MIN)] = 0
        logs, shifts, found = logs.clip(-70, 70), shifts.clip(-1e30, 1e30), {}
        for row, name in enumerate(self._profiles):
            odd = np.flatnonzero(oddness[row] > 1)
            odd = odd[np.argsort(-oddness[row, odd])][:_SENSORS_MAX].tolist()
            found[name] = [(j, float(np.exp(logs[row, j])), float(shifts[row, j])) for j in odd]
        return found


def _oddness(differences: Array, least: float) -> Array:
    """Above 1 for a difference from the median agent that is both large and exceptional."""
    sizes = np.abs(differences)
    outside = _OUTSIDE + _OUTSIDE_PER_DECADE * max(np.log10(sizes.shape[1] / 10), 0)
    outside *= 1 + _FEW_AGENTS / (len(sizes) - 2) ** 2
    odd: Array = sizes / np.maximum(outside * _quantile(sizes, 0.75), least)
    return odd


def _quantile(values: Array, share: float) -> Array:
    """Down each column, ignoring NaN, and never the greatest of three or more."""
    last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    return np.asarray(
        np.take_along_axis(np.sort(values, 0), (share * last).astype(int)[None], 0)[0]
    )
