"""Parts of a monitor as named arrays, for a checkpoint."""

from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest


class Stored:
    """Saves the attributes that `STORED` names: arrays, numbers, and other such parts.

    An array that is stored is replaced and never changed in place, as the journal requires.
    """

    STORED: ClassVar[tuple[str, ...]]

    def state(self) -> dict[str, Array]:
        state: dict[str, Array] = {}
        for name in self.STORED:
            value, key = getattr(self, name), name.lstrip("_")
            state |= (
                nest(key, value.state()) if isinstance(value, Stored) else {key: np.asarray(value)}
            )
        return state

    def restore(self, state: Arrays) -> None:
        for name in self.STORED:
            value, key = getattr(self, name), name.lstrip("_")
            if isinstance(value, Stored):
                value.restore(unnest(key, state))
            else:
                setattr(self, name, state[key] if state[key].ndim else state[key].item())
