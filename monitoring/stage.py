"""What rows may pass through on their way to a learner. The monitor is one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning

Kind: TypeAlias = Literal["raised", "cleared", "standing", "resolved", "learned"]
Fleet: TypeAlias = Callable[[], Model | None]
"""Gives the network's model."""

SYMPTOMS_MAX = 8
STEP = "step from row to row"


class Symptom(NamedTuple):
    sensor: str
    observed: float = math.nan
    expected: float = math.nan
    rate: float = math.nan
    """Of wear, in 1,000 rows."""
    what: str = ""
    """What the numbers are, unless they are readings."""

    def __str__(self) -> str:
        name = f"the {self.what} of {self.sensor}" if self.what else self.sensor
        if math.isnan(self.expected):
            return name
        # Enough digits to show the difference.
        share = abs(self.observed - self.expected) / (abs(self.expected) or 1)
        digits = min(max(3, 2 - math.floor(math.log10(share))), 12) if 0 < share < 1 else 3
        observed = "absent" if math.isnan(self.observed) else _number(self.observed, digits)
        rate = "" if math.isnan(self.rate) else f", moving by {self.rate:+.2g} in 1,000 rows"
        return f"{name} is {observed} (expected {_number(self.expected, digits)}{rate})"


def fleet_of(fleet: Fleet, n: int) -> Model | None:
    """The network's model, unless it has yet to catch up with a sensor that has come."""
    model = fleet()
    return model if model and len(model.mean) == n else None


def symptoms_of(names: Sequence[str], which: Array) -> tuple[Symptom, ...]:
    """The bare names of the sensors that a mask or an array of places picks."""
    return tuple(Symptom(names[j]) for j in np.arange(len(names))[which].tolist())


def _number(value: float, digits: int) -> str:
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


@dataclass(frozen=True)
class Event:
    """An alarm was `raised` or `cleared`, a finding is `standing` or `resolved`, or a mode was
    `learned`. `docs/alarms.md` lists the causes."""

    kind: Kind
    row: int
    """The row that decided it. A stage counts it within the block, and gives 0 if no row did."""
    cause: str
    symptoms: tuple[Symptom, ...] = ()
    """Worst first."""
    finding: int | None = None
    """The number that a `standing` event shares with its `resolved` one."""

    @property
    def sensors(self) -> tuple[str, ...]:
        return tuple(symptom.sensor for symptom in self.symptoms)

    def record(self) -> dict[str, Any]:
        """As JSON can hold it."""
        shown = self.symptoms[:SYMPTOMS_MAX]
        record: dict[str, Any] = {"event": self.kind, "cause": self.cause}
        record["sensors"] = [symptom.sensor for symptom in shown]
        for name in ("observed", "expected", "rate"):
            values = [float(getattr(symptom, name)) for symptom in shown]
            if any(map(math.isfinite, values)):
                record[name] = [float(f"{v:.12g}") if math.isfinite(v) else None for v in values]
        if "expected" in record:
            record["detail"] = "; ".join(map(str, shown[:3]))
        return record if self.finding is None else record | {"finding": self.finding}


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
    muted = False
    """While it is set, rows are scored and nothing is learned from them."""

    @property
    @abstractmethod
    def alarm(self) -> bool: ...

    @property
    @abstractmethod
    def standing(self) -> int:
        """How many findings are open."""

    @property
    @abstractmethod
    def warm_up_left(self) -> int:
        """How many more rows it needs before it scores them."""

    @abstractmethod
    def observe(self, rows: Array, fleet: Fleet, modes: Array | None = None) -> Observation:
        """Take (m, n) rows, with NaN for a gap, and a number for the mode of each."""

    @abstractmethod
    def flush(self) -> Array:
        """(k, n): the rows still held back, when the source has ended."""

    @abstractmethod
    def silence(self, seconds: float) -> list[Event]:
        """A live source has given no row for this long."""

    @abstractmethod
    def accept(self, fleet: Fleet) -> list[Event]:
        """An operator has called the present state normal."""

    @abstractmethod
    def close(self, cause: str) -> list[Event]:
        """The events that end all that is open, because this stage is being replaced."""

    @abstractmethod
    def compare(self, unlike: Sequence[Symptom]) -> list[Event]:
        """Take the fleet's verdict on the `profile`."""

    @abstractmethod
    def profile(self) -> Array | None:
        """(3, n): each sensor's mean, deviation and rows. It changes only by blocks of rows."""

    @abstractmethod
    def configure(self, settings: Learning, fleet: Fleet) -> list[Event]:
        """Go on under other settings."""

    @abstractmethod
    def widen(self, names: Sequence[str]) -> None:
        """Go on with these sensors, which are the old ones and then some more."""

    @abstractmethod
    def export(self, model: Model) -> Model:
        """The network's model as this agent publishes it. It changes only by blocks of rows."""

    @abstractmethod
    def state(self) -> Arrays: ...

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """The inverse of `state`. Raises `ValueError` if the arrays do not fit."""
