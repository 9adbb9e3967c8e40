"""What the tracking learners share: lockstep, coming to rest, and checking and storing arrays."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from grassroots.core.arrays import Array, Arrays, copied, nest, unnest
from grassroots.core.errors import DataError, MessageError, SettingsError
from grassroots.core.settings.learning import Learning
from grassroots.geometry.manifold import Manifold
from grassroots.learning.learner import Learner, Neighbour
from grassroots.learning.points import Lie, false_point, is_point, nearest
from grassroots.learning.registry import refuse

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]

# Unless `rounds` says otherwise, a network that has not come to rest by now is taken never to.
ROUNDS_MAX = 20_000
BATCH_CELLS = 2**20
# Above any sum of squares of rows, and far enough from overflow for sums of such sums.
_ENTRY_MAX = 1e250
_COUNT_MAX = 2**60


class TrackingLearner(Learner):
    """Its arrays are replaced and never changed. Those of a message are `_sent`, and the rest
    `_kept`. The ones named in `whole` hold counts, in integers, and all others floats.

    Of a message's arrays, `idle` is the number of rounds since any agent was known to have rows.
    """

    tracks = True
    whole: tuple[str, ...] = ("idle",)

    def __init__(self, settings: Learning, feature_names: Sequence[str]) -> None:
        # Late messages would not move the answer, but they can keep the network from reaching it.
        super().__init__(settings.model_copy(update={"lockstep": True}), feature_names)
        self._sent: dict[str, Array] = {"idle": np.array([0])}
        self._kept: dict[str, Array] = {}

    @staticmethod
    def check_settings(settings: Learning) -> None:
        refuse(settings, "robust", "half_life", "rank", "block", "monitor")
        if settings.late in ("reuse", "drop"):
            raise SettingsError(f"{settings.method} waits for every message: leave late out")

    @abstractmethod
    def _take(self, rows: Array) -> None:
        """Hold one or more further rows."""

    @abstractmethod
    def _advance(self, neighbours: Sequence[Neighbour]) -> Arrays:
        """One round: the next message, but for `idle`. It is empty while the agent is at rest."""

    @abstractmethod
    def _shapes(self, message: Arrays) -> Shapes:
        """Those that a message like this one must have, but for `idle`."""

    @abstractmethod
    def _kept_shapes(self, kept: Arrays) -> Shapes: ...

    @property
    def _space(self) -> Manifold:
        """Where a message's `point` lies."""
        return self.manifold

    def _is_sound(self, message: Arrays) -> bool:
        """Whether arrays of the right shapes and of bounded size make sense."""
        return "point" not in message or is_point(self._space, message["point"])

    def _is_past_patience(self, idle: int) -> bool:
        return self.settings.rounds is None and idle >= ROUNDS_MAX

    @property
    def notes(self) -> list[str]:
        note = (
            f"{self.settings.method} had not converged after {ROUNDS_MAX:,} rounds, and stopped: "
            "give --rounds for more"
        )
        return [note] * self._is_past_patience(self._sent["idle"].item())

    def batch_rows(self) -> int:
        return self.settings.batch or BATCH_CELLS // len(self.feature_names)

    def adapt(self, rows: Array) -> None:
        if len(rows):
            self._take(rows)
            self._sent = self._sent | {"idle": np.array([0])}

    def message(self) -> Arrays:
        return self._sent

    def combine(self, neighbours: Sequence[Neighbour]) -> None:
        idle = min(state["idle"].item() for state in (self._sent, *(n.state for n in neighbours)))
        if self._is_past_patience(idle):
            return
        try:
            with np.errstate(all="ignore"):
                arrays = self._advance(neighbours)
        except np.linalg.LinAlgError:
            raise self._divergence() from None
        if not all(np.abs(array).max() <= _ENTRY_MAX for array in arrays.values()):
            raise self._divergence()
        if arrays:
            self._sent = {**arrays, "idle": np.array([idle + 1])}

    def _divergence(self) -> DataError:
        return DataError(
            f"{self.settings.method} diverged: its step is too long, or a neighbour's messages "
            "are false"
        )

    def check(self, message: Arrays) -> None:
        self._check_arrays(message, {"idle": (1,), **self._shapes(message)})
        if not self._is_sound(message):
            raise MessageError("off-manifold", "no agent could have reached this estimate")

    def repaired(self, message: Arrays) -> Arrays:
        self._check_arrays(message, {"idle": (1,), **self._shapes(message)})
        if "point" in message and not self._is_sound(message):
            message = {**message, "point": nearest(self._space, message["point"])}
        self.check(message)
        return message

    def lie(self, kind: Lie, message: Arrays, rng: "np.random.Generator") -> Arrays:
        if "point" not in message:
            return super().lie(kind, message, rng)
        return {**message, "point": false_point(kind, self._space, message["point"], rng)}

    def agrees(self, first: Arrays, second: Arrays) -> bool:
        """An agent at rest leaves its message just as it is."""
        return first is second or (
            first.keys() == second.keys()
            and all(np.array_equal(array, second[name]) for name, array in first.items())
        )

    def state(self) -> Arrays:
        return nest("sent", self._sent) | nest("kept", self._kept)

    def restore(self, state: Arrays) -> None:
        sent, kept = copied(unnest("sent", state)), copied(unnest("kept", state))
        try:
            self.check(sent)
            self._check_arrays(kept, self._kept_shapes(kept))
        except MessageError as error:
            raise ValueError(f"the stored state does not fit ({error})") from None
        self._sent, self._kept = sent, kept

    def _check_arrays(self, arrays: Arrays, shapes: Shapes) -> None:
        if {name: array.shape for name, array in arrays.items()} != shapes:
            raise MessageError("shape", "the arrays do not suit these features and settings")
        for name, array in arrays.items():
            kind, largest = (np.int64, _COUNT_MAX) if name in self.whole else (float, _ENTRY_MAX)
            if array.dtype != kind:
                raise MessageError("shape", f"{name} holds {array.dtype}")
            if not -largest <= array.min(initial=0) <= array.max(initial=0) <= largest:
                raise MessageError("off-manifold", f"{name} is out of range")
