"""A bounded sample of an agent's healthy past."""

import numpy as np

from grassroots.core.arrays import Array, Arrays

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class History:
    """Whole windows of rows, so that the sample shows how sensors move as well as where they lie.

    A window's chance of being kept falls by e for every `memory` windows after it. Each has a
    priority that depends on its number alone, so the sample does not depend on how they arrive.
    """

    def __init__(self, window: int, n: int, capacity: int, memory: float) -> None:
        self._capacity = capacity
        self._memory = memory
        self._parts = [np.empty((0, window, n))]
        self._numbers = [np.empty(0, dtype=np.int64)]
        self._held = 0
        self._bar = -np.inf
        """A window with a lower priority than this could never be in the sample."""
        self.count = 0
        """How many windows were ever added."""

    def add(self, windows: Array) -> None:
        """Take (k, w, n) windows."""
        numbers = np.arange(self.count, self.count + len(windows))
        self.count += len(windows)
        worthy = self._priorities(numbers) > self._bar
        self._parts.append(windows[worthy])
        self._numbers.append(numbers[worthy])
        self._held += len(self._numbers[-1])
        if self._held > 2 * self._capacity:
            self.sample()

    def sample(self) -> Array:
        """(k, w, n), oldest first."""
        numbers = np.concatenate(self._numbers)
        priorities = self._priorities(numbers)
        if len(numbers) > self._capacity:
            self._bar = np.partition(priorities, -self._capacity - 1)[-self._capacity - 1]
        best = priorities > self._bar
        self._parts, self._numbers = [np.concatenate(self._parts)[best]], [numbers[best]]
        self._held = len(self._numbers[0])
        return self._parts[0]

    def state(self) -> Arrays:
        windows = self.sample()
        return {"windows": windows, "numbers": self._numbers[0], "count": np.array(self.count)}

    def restore(self, state: Arrays) -> None:
        self._parts, self._numbers = [state["windows"]], [state["numbers"]]
        self._held, self.count = len(state["numbers"]), int(state["count"])

    def _priorities(self, numbers: Array) -> Array:
        # Weighted sampling by the Gumbel trick, on evenly spread numbers in place of random ones.
        uniform = np.maximum((numbers + 1) * _GOLDEN_RATIO % 1, 1e-12)
        priorities: Array = numbers / self._memory - np.log(-np.log(uniform))
        return priorities
