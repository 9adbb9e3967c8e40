"""What a state machine asks of whoever drives it. Both roles send; each has more of its own."""

from typing import Generic, NamedTuple, TypeVar

Effect = TypeVar("Effect")


class Send(NamedTuple):
    frames: list[tuple[str, bytes]]
    """Each with its receiver's key."""


class Step(NamedTuple, Generic[Effect]):
    effects: list[Effect]
    """To be carried out in this order."""
    wake: float
    """When to advance the machine again at the latest."""
