"""Parts of a monitor as named arrays, for a checkpoint."""

from typing import ClassVar

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest


class Stored:
    """Saves the attributes that `STORED` names: arrays, numbers, and other such parts.

    An array that is stored is replaced and never changed in place. Each is given as a new view,
    since the journal leaves out an array that is the same object, and could then not tell its next
    small change from a wholly new one.
    """

    STORED: ClassVar[tuple[str, ...]]
    BLANKS: ClassVar[dict[str, float]] = {}
    """For the arrays whose last axis is the sensors: what a new sensor starts with."""

    def pad(self, count: int) -> None:
        """Add so many sensors at the end of all that is stored. Only `state` may follow."""
        for name in self.STORED:
            if isinstance(value := getattr(self, name), Stored):
                value.pad(count)
            elif name in self.BLANKS:
                setattr(self, name, padded(value, count, self.BLANKS[name]))

    def state(self) -> dict[str, Array]:
        state: dict[str, Array] = {}
        for name in self.STORED:
            value, key = getattr(self, name), name.lstrip("_")
            state |= (
                nest(key, value.state())
                if isinstance(value, Stored)
                else {key: np.asarray(value)[...]}
            )
        return state

    def restore(self, state: Arrays) -> None:
        for name in self.STORED:
            value, key = getattr(self, name), name.lstrip("_")
            if isinstance(value, Stored):
                value.restore(unnest(key, state))
            else:
                setattr(self, name, state[key] if state[key].ndim else state[key].item())


def padded(values: Array, count: int, blank: float) -> Array:
    """With `count` more places along the last axis."""
    new = np.full((*values.shape[:-1], count), blank, values.dtype)
    return np.concatenate([values, new], axis=-1)
