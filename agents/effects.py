"""What an agent's state machine asks of its host."""

from typing import Any, NamedTuple, TypeAlias

from grassroots.core.arrays import Array
from grassroots.protocol.effects import Send
from grassroots.streams.block import Position


class Emit(NamedTuple):
    """What the rows' stage has to say of them."""

    table: dict[str, Array]
    events: list[dict[str, Any]]
    readings: tuple[int, tuple[str, ...], Array] | None = None
    """The number of the first row, the columns' names, and the rows as they were read."""


class Save(NamedTuple):
    """Write a checkpoint."""

    arrays: dict[str, Array]
    last: bool = False


class Publish(NamedTuple):
    """Write the model file, or remove it if there is no model."""

    arrays: dict[str, Array] | None


class Connect(NamedTuple):
    """These are the neighbours now."""

    addresses: dict[str, str | None]
    """By key."""


class Reopen(NamedTuple):
    """Read the source from here, or from its start."""

    position: Position | None


class Crash(NamedTuple):
    """Die at once, as an injected fault demands."""


Effect: TypeAlias = Emit | Save | Publish | Connect | Reopen | Send | Crash
