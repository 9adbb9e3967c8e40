"""What an agent says while an injected fault makes it lie. Every neighbour is told the same."""

from collections.abc import Callable

import numpy as np

from grassroots.core.arrays import Arrays
from grassroots.learning.learner import Learner


class Liar:
    def __init__(self, learner: Learner, name: str, kind: Callable[[], str | None]) -> None:
        """`kind` gives the lie that is in force, if one is."""
        self._learner, self._kind, self._name = learner, kind, name
        self._rng: np.random.Generator | None = None
        self._told: tuple[str, Arrays] | None = None

    @property
    def has_turned(self) -> bool:
        """Whether it has begun or stopped lying since its last message."""
        return self._kind() != (self._told and self._told[0])

    def tell(self, message: Arrays, *, is_new: bool = True) -> Arrays:
        """Unless the message has something new, the last lie stands, so that a run can end."""
        if (kind := self._kind()) is None:
            self._told = None
            return message
        if self._told is None or self.has_turned or (is_new and kind != "stuck"):
            self._told = kind, self._invent(kind, message)
        return self._told[1]

    def _invent(self, kind: str, message: Arrays) -> Arrays:
        if kind == "stuck":
            return message
        seed = [self._learner.settings.seed, *self._name.encode()]
        self._rng = self._rng or np.random.default_rng(seed)
        return self._learner.lie("random" if kind == "random" else "opposite", message, self._rng)
