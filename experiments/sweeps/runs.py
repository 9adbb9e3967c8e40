"""What a sweep is made of: runs, each with the swept values that set it apart."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from grassroots.coordinator.metrics import Sample
from grassroots.core.settings.commands import Experiment
from grassroots.core.settings.generating import Generated

Labels: TypeAlias = Mapping[str, str]
Point: TypeAlias = frozenset[tuple[str, str]]
"""A place in the grid, whatever the seed."""


class Held(NamedTuple):
    """Rows that are in memory: an array, or a list or dict of them with one for each agent."""

    rows: Any
    digest: str


@dataclass(frozen=True)
class Run:
    data: tuple[str, ...] | Generated | Held
    settings: Experiment
    live: bool
    files: tuple[str, ...]
    """Every file that it reads."""
    labels: Labels
    """The swept values as they were typed, less those that it has no use for."""
    values: Mapping[str, Any]
    """The same in plain units, such as 0.02 for `20ms`."""
    baseline: str | None = None
    """`centralized` or `noncooperative`, if it is no run of a network."""
    serves: frozenset[Point] = frozenset()
    """Where it is that baseline."""

    @property
    def source(self) -> Any:
        """What `simulate` takes."""
        return self.data.rows if isinstance(self.data, Held) else self.data

    @property
    def point(self) -> Point:
        return frozenset(pair for pair in self.labels.items() if pair[0] != "seed")

    def identity(self) -> str:
        data: Any = self.data.digest if isinstance(self.data, Held) else self.data
        data = data.model_dump() if isinstance(data, Generated) else data
        settings = self.settings.model_dump(mode="json")
        if "lockstep" not in self.settings.model_fields_set:
            settings["lockstep"] = "the plan's choice"
        causes = [data, settings, self.live, self.baseline]
        return json.dumps(causes, sort_keys=True)


@dataclass(frozen=True)
class Grid:
    axes: tuple[str, ...]
    """The settings with more than one value, in the file's order."""
    runs: tuple[Run, ...]
    skipped: Mapping[str, int]
    """How many combinations were left out, by reason."""


class Failure(NamedTuple):
    reason: str
    is_refusal: bool = False
    """Whether the run's settings do not go together, or do not suit its rows or its agents."""


class Result(NamedTuple):
    ending: str
    """finished or timeout."""
    samples: list[Sample]
