"""How long a source usually pauses, and so how long a pause counts as silence."""

# A shorter pause may be a network's hiccup, however quick the source.
SILENT_AFTER_S_MIN = 10.0
# One burst of rows does not show whether the next is due in a second or in a minute.
_UNKNOWN_S = 150.0
# A source is silent after this many usual pauses, so that a row or two may go missing.
_PAUSES = 3
# A long pause is forgotten slowly enough for one that comes regularly to stay known.
_HALF_LIFE_S_MIN = 600.0
_HALF_LIFE_PAUSES = 20


class Cadence:
    def __init__(self, usual_s: float | None = None) -> None:
        self.usual_s = usual_s
        """None until rows have come for long enough to tell."""
        self._first_at: float | None = None
        self._last_at, self._longest_s = 0.0, 0.0

    @property
    def silent_after_s(self) -> float:
        if self.usual_s is None:
            return SILENT_AFTER_S_MIN if self._first_at is None else _UNKNOWN_S
        return max(SILENT_AFTER_S_MIN, _PAUSES * self.usual_s)

    def hear(self, now: float) -> None:
        """Rows have come."""
        pause_s, self._last_at = now - self._last_at, now
        if self._first_at is None:
            self._first_at = now
        elif self.usual_s is None:
            self._longest_s = max(self._longest_s, pause_s)
            if now - self._first_at >= SILENT_AFTER_S_MIN:
                self.usual_s = self._longest_s
        else:
            half_life_s = max(_HALF_LIFE_S_MIN, _HALF_LIFE_PAUSES * self.usual_s)
            faded_s = self.usual_s * 0.5 ** (pause_s / half_life_s)
            # An outage is not a habit: only pauses that repeat can raise it far.
            self.usual_s = max(faded_s, min(pause_s, self.silent_after_s))
