"""When to write a checkpoint, and when the model file."""

import math

from grassroots.core.throttle import TokenBucket

# A crash then costs at most a minute's work, and a flash card few writes.
CHECKPOINT_S = 60.0
# What should not wait for the next checkpoint waits this share of the time between two.
_SOON = 1 / 30
# The model file follows a change at once. One that never rests is then written once a minute.
_MODEL_S = 0.5
_MODELS_AT_ONCE = 600


class Schedule:
    """An `interval_s` that is given holds for both files, and one of infinity turns saving off."""

    def __init__(self, interval_s: float | None, now: float) -> None:
        self._checkpoint_s = CHECKPOINT_S if interval_s is None else interval_s
        self._model_s = _MODEL_S if interval_s is None else interval_s
        self._models = TokenBucket(_MODELS_AT_ONCE, 1 / CHECKPOINT_S)
        self._saved_at, self._published_at = now, -math.inf
        self.save_at = math.inf
        self._progress: object = None
        self._books: object = None
        self._model: object = None

    def restart(self) -> None:
        """Nothing that has been written is of the present model."""
        self._progress = self._books = self._model = None

    def is_save_due(self, progress: object, books: object, now: float) -> bool:
        """Each argument is whatever shows a change. The `books` should be saved soon."""
        if books != self._books:
            self.save_soon(now)
        elif progress != self._progress:
            self.save_at = min(self.save_at, self._saved_at + self._checkpoint_s)
        self._books = books
        if is_due := now >= self.save_at:
            self._saved_at, self.save_at, self._progress = now, math.inf, progress
        return is_due

    def save_soon(self, now: float) -> None:
        self.save_at = min(self.save_at, now + _SOON * self._checkpoint_s)

    def save_now(self) -> None:
        if self._checkpoint_s < math.inf:
            self.save_at = -math.inf

    def failed(self, now: float) -> None:
        """Try again even if nothing changes."""
        self.save_at = min(self.save_at, now + min(self._checkpoint_s, 5))
        self._model = None

    def publish_at(self, model: object, *, is_last: bool) -> float:
        """When a changed model may be written. That of an ended source is never rationed."""
        if self._model_s == math.inf or model == self._model:
            return math.inf
        paced = self._published_at + self._model_s
        return paced if is_last else max(paced, self._models.holds_at(1))

    def published(self, model: object, now: float, *, is_written: bool) -> None:
        self._model = model
        if is_written:
            self._published_at = now
            self._models.spend(min(max(self._models.level(now), 0), 1), now)
