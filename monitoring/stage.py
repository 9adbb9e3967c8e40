"""What rows may pass through on their way to a learner. The monitor is one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from grassroots.core.arrays import Array, Arrays
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning


@dataclass(frozen=True)
class Event:
    """An alarm began, gained a cause of another kind, or ended."""

    kind: Literal["raised", "cleared"]
    row: int
    """The row of the block that decided it, or 0 if no row did."""
    cause: str
    """Raised: `shift`, `relation`, `noise`, `moved`, `stuck`, `silent` or `no rows`.
    Cleared: `recovered`, `accepted` or `settings changed`."""
    sensors: tuple[str, ...] = ()
    """The sensors to look at, worst first."""


@dataclass(frozen=True)
class Observation:
    table: dict[str, Array]
    """Named columns, with one line a row."""
    events: list[Event]
    learn: Array
    """(k, n): earlier rows that may now be learned. They are not aligned with the input."""


class Stage(ABC):
    revision = 0
    """Goes up when `export` would give something else."""

    @property
    @abstractmethod
    def alarm(self) -> bool: ...

    @abstractmethod
    def observe(self, rows: Array, fleet: Callable[[], Model | None]) -> Observation:
        """Take (m, n) rows, with NaN for a gap. `fleet` gives the network's model."""

    @abstractmethod
    def flush(self) -> Array:
        """(k, n): the rows still held back, when the source has ended."""

    @abstractmethod
    def silence(self, seconds: float) -> list[Event]:
        """A live source has given no row for this long."""

    @abstractmethod
    def accept(self) -> list[Event]:
        """An operator has called the present state normal."""

    @abstractmethod
    def configure(self, settings: Learning, fleet: Callable[[], Model | None]) -> list[Event]:
        """Go on under other settings."""

    @abstractmethod
    def export(self, model: Model) -> Model:
        """The network's model as this agent publishes it. It changes only by blocks of rows."""

    @abstractmethod
    def state(self) -> Arrays: ...

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """The inverse of `state`. Raises `ValueError` if the arrays do not fit."""


def make_stage(settings: Learning, feature_names: Sequence[str]) -> Stage | None:
    if not settings.monitor:
        return None
    from grassroots.monitoring.monitor import Monitor

    return Monitor(settings, feature_names)
