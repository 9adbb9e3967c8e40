"""What only the world outside the rows can show: that none come, or that the fleet's differ."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from grassroots.monitoring.stage import Event, Symptom
from grassroots.monitoring.stored import Stored

UNLIKE = "unlike peers"
_SILENCE_S_MIN = 60.0
_WARM_UP_SILENCE_S = 3600.0


class Silence(Stored):
    STORED = ("on", "_pause_s", "_usual_s")

    def __init__(self) -> None:
        self.on, self._pause_s, self._usual_s = False, 0.0, 0.0

    def last(self, seconds: float, limit_s: float | None, *, is_learning: bool) -> bool:
        """No row has come for this long. Returns whether that has just become an alarm."""
        usual = max(_SILENCE_S_MIN, 4 * self._usual_s, _WARM_UP_SILENCE_S * is_learning)
        was_on, self._pause_s = self.on, seconds
        self.on |= seconds > (limit_s or usual)
        return self.on and not was_on

    def end(self, *, is_learning: bool) -> bool:
        """A row has come. Returns whether an alarm has ended."""
        self._usual_s = max(self._usual_s, self._pause_s * is_learning)
        was_on, self.on, self._pause_s = self.on, False, 0.0
        return was_on

    def accept(self) -> bool:
        was_on, self.on = self.on, False
        self._usual_s = self._pause_s if was_on else self._usual_s
        return was_on


class Peers(Stored):
    """The finding `unlike peers`, whose number is 0."""

    STORED = ("_open", "_accepted")
    BLANKS: ClassVar = {"_open": False, "_accepted": False}

    def __init__(self, names: Sequence[str]) -> None:
        self._names = np.array(names)
        self._open = self._accepted = np.zeros(len(names), dtype=bool)

    @property
    def is_unlike(self) -> bool:
        return bool(self._open.any())

    def take(self, unlike: Sequence[Symptom]) -> list[Event]:
        odd = np.isin(self._names, [symptom.sensor for symptom in unlike]) & ~self._accepted
        if odd.any() and not (odd & ~self._open).any():
            return []
        events, self._open = self.close("superseded" if odd.any() else "reverted"), odd
        symptoms = tuple(symptom for symptom in unlike if symptom.sensor in self._names[odd])
        return [*events, Event("standing", 0, UNLIKE, symptoms, 0)] if symptoms else events

    def close(self, cause: str) -> list[Event]:
        symptoms = tuple(Symptom(name) for name in self._names[self._open].tolist())
        self._accepted = self._accepted | (self._open & (cause == "accepted"))
        self._open = np.zeros_like(self._open)
        return [Event("resolved", 0, cause, symptoms, 0)] if symptoms else []
