"""The network's clock, by which rows are dated.

It is the device's own time of day while that is near the coordinator's, which keeps agents with
good clocks closer together than any message could. Otherwise it is the coordinator's.
"""

# A message from the coordinator is late, never early, so a clock that is ahead gets more doubt.
_BEHIND_S_MAX = 2.0
_AHEAD_S_MAX = 5.0


class Clock:
    def __init__(self, time_of_day_s: float, now: float) -> None:
        self._offset_s = time_of_day_s - now

    def read(self, now: float) -> float:
        return now + self._offset_s

    def hear(self, time_s: float, now: float) -> None:
        """The coordinator's clock said this a moment ago."""
        if not -_BEHIND_S_MAX <= self.read(now) - time_s <= _AHEAD_S_MAX:
            self._offset_s = time_s - now

    def resume(self, saved_s: float, now: float) -> None:
        """A device without a battery may boot into the past."""
        self._offset_s = max(self._offset_s, saved_s - now)
