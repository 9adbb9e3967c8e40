"""When to write a checkpoint, and when the model file."""

import math

# After a crash, the rows read since the last checkpoint count twice: they had already spread.
UNSAVED_SHARE_MAX = 0.02
_MIXING_ROUNDS_MAX = 64


class Schedule:
    """An `interval_s` of infinity turns saving off."""

    def __init__(self, interval_s: float) -> None:
        self.save_now = False
        self._interval_s = interval_s
        self.restart()

    def restart(self, steps: int = 0, rows: int = 0) -> None:
        self._steps = self._published_steps = self._last_wet_step = steps
        self._rows = self._last_rows = rows
        self._published_at = -math.inf

    def due(self, steps: int, rows: int, resumable: bool, ended: bool) -> float:
        """When to save, given `Rounds.steps` and the rows read from a source.

        A `resumable` source is read again after a restart, from the checkpoint's position.
        """
        if self._interval_s == math.inf:
            return math.inf
        if rows != self._last_rows:
            self._last_rows, self._last_wet_step = rows, steps
        if self.save_now or (resumable and rows - self._rows > UNSAVED_SHARE_MAX * rows):
            return -math.inf
        # A checkpoint from just after the last rows would spread those rows a second time. The
        # harm falls geometrically as they mix, so a few more checkpoints remove it.
        dry, saved_dry = steps - self._last_wet_step, self._steps - self._last_wet_step
        if ended and resumable and max(2 * saved_dry, 2) <= dry <= 2 * _MIXING_ROUNDS_MAX:
            return -math.inf
        changed = steps != self._published_steps or rows != self._rows
        return self._published_at + self._interval_s if changed else math.inf

    def saved(self, steps: int, rows: int, now: float) -> bool:
        """Note a checkpoint, and return whether the model file is due with it."""
        self._steps, self._rows, self.save_now = steps, rows, False
        if now < self._published_at + self._interval_s:
            return False
        self._published_at, self._published_steps = now, steps
        return True

    def failed(self) -> None:
        """That save did not happen, so try again after the interval even if nothing changes."""
        self._published_steps = -1

    def publish_soon(self, now: float) -> None:
        """There was no model to write. The first one should not wait out a long interval."""
        self._published_at = min(self._published_at, now + 0.2 - self._interval_s)
