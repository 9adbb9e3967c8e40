"""Faults to inject, and when. Live and simulated networks read the same settings."""

import math
import random
from collections.abc import Collection
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from grassroots.core.errors import SettingsError
from grassroots.core.settings.base import (
    Duration,
    Fraction,
    Names,
    Settings,
    split_unit,
    to_seconds,
)

# Every roster carries the timeline.
FAULTS_MAX = 1_000
_PREFIXES = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}


Lie: TypeAlias = Literal["random", "opposite", "stuck"]
Law: TypeAlias = Literal["fixed", "uniform", "exponential", "lognormal", "pareto"]


def _to_some(value: Any) -> Any:
    """A count stays whole, and a share becomes a number below 1."""
    if isinstance(value, str):
        number, unit = split_unit(value)
        if unit not in ("", "%") or (unit and number >= 100):
            raise ValueError(f"give a count, or a share below 100%, not {value}")
        value = number / 100 if unit else number
    if isinstance(value, bool) or (isinstance(value, float) and value > 1 and value % 1):
        raise ValueError(f"give a count, or a share such as 25%, not {value}")
    return value


Some = Annotated[float, BeforeValidator(_to_some), Field(ge=0)]
"""Of the agents: a count, or a share below 1."""


def _choose(role: str, some: float, names: Collection[str], seed: int) -> tuple[str, ...]:
    """More of them are the same agents and others, so that a sweep compares like with like."""
    count = int(some if some >= 1 else some * len(names) + 0.5)
    if count > len(names):
        raise SettingsError(f"there cannot be {count} {role} among {len(names)} agents")
    if some and not count:
        raise SettingsError(f"{role}: {some * 100:g}% of {len(names)} agents is none of them")
    order = sorted(names, key=lambda name: random.Random(f"{role} {seed} {name}").random())
    return tuple(sorted(order[:count]))


def _to_delay(value: Any) -> Any:
    """A time becomes seconds, and a number of rounds stays text."""
    if not isinstance(value, str | int | float):
        return value
    number, unit = split_unit(str(value))
    if not 0 <= number <= 1e9:
        raise ValueError(f"give a time such as 20ms, or rounds such as 5rounds, not {value}")
    if unit in ("round", "rounds"):
        return f"{number:g}rounds" if number else 0.0
    return float(to_seconds(value))


def _to_bandwidth(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    number, unit = split_unit(value)
    for suffix, size in (("bit/s", 1 / 8), ("bit", 1 / 8), ("bps", 1 / 8), ("b/s", 1), ("", 1)):
        if unit.endswith(suffix) and unit.removesuffix(suffix) in _PREFIXES:
            return number * size * _PREFIXES[unit.removesuffix(suffix)]
    raise ValueError(f"{value!r} is not a rate such as 100kB/s or 2Mbit/s")


def _with_unit(setting: str, value: float | str) -> str:
    if isinstance(value, str):
        return value
    if setting in ("delay", "jitter", "pause"):
        return f"{value * 1000:g} ms" if value < 1 else f"{value:g} s"
    if setting == "bandwidth":
        return f"{value / 1000:g} kB/s"
    return f"{value:g}" if setting in ("burst", "tail") else f"{value * 100:.3g}%"


class Impairment(Settings):
    """What happens to the messages on a link."""

    help_section: ClassVar[str] = "Faults on every link"

    loss: Fraction = Field(0, description="The share of messages between agents that is lost.")
    burst: float = Field(1, ge=1, description="The mean number of messages lost in a row.")
    delay: Annotated[float | str, BeforeValidator(_to_delay)] = Field(
        0.0, description="Delay each message, as 20ms or 5rounds."
    )
    jitter: Duration = Field(0, description="Add a random delay with this mean.")
    tail: float | None = Field(
        None, gt=1, description="Draw the jitter from a Pareto law of this index, not evenly."
    )
    duplicate: Fraction = Field(0, description="The share of messages that arrives twice.")
    reorder: Fraction = Field(0, description="The share of messages that later ones overtake.")
    corrupt: Fraction = Field(0, description="The share of messages that arrives damaged.")
    bandwidth: Annotated[float | None, BeforeValidator(_to_bandwidth)] = Field(
        None, gt=0, description="Cap each direction of each link, as 100kB/s or 2Mbit/s."
    )

    @property
    def impairs(self) -> bool:
        effects = (self.loss, self.delay, self.jitter, self.duplicate, self.reorder, self.corrupt)
        return any(effects) or self.bandwidth is not None

    def delay_s(self, round_s: float) -> float:
        """The fixed delay. One given in rounds lands mid-round, clear of both deadlines."""
        if isinstance(self.delay, str):
            return (split_unit(self.delay)[0] + 0.5) * round_s
        return self.delay


class Fault(Impairment):
    """One entry on the timeline."""

    at: Duration = Field(0, description="When the fault starts.")
    duration: Duration | None = Field(None, description="How long it lasts. By default, for good.")
    agents: Names = Field((), description="The agents that it strikes, as a,b. By default, all.")
    peers: Names = Field((), description="The far ends of their links. By default, the others.")
    one_way: bool = Field(False, description="Strike only what the agents send.")
    partition: bool = Field(False, description="Cut the links.")
    pause: Duration = Field(0, description="Make the agents straggle, by this much a round.")
    pause_law: Law = Field("fixed", description="Draw each pause from this law, with that mean.")
    crash: bool = Field(False, description="Kill the agents.")
    lie: Lie | None = Field(None, description="Make the agents lie: random, opposite or stuck.")

    @property
    def until(self) -> float:
        return math.inf if self.duration is None else self.at + self.duration

    @property
    def cuts(self) -> bool:
        """Whether nothing gets through the links that it strikes."""
        return self.partition or self.loss == 1 or self.corrupt == 1

    def active(self, elapsed_s: float) -> bool:
        return self.at <= elapsed_s < self.until

    def strikes(self, agent: str) -> bool:
        return not self.agents or agent in self.agents

    def strikes_link(self, sender: str, receiver: str) -> bool:
        return self._spans(sender, receiver) or (not self.one_way and self._spans(receiver, sender))

    def _spans(self, near: str, far: str) -> bool:
        return self.strikes(near) and (far in self.peers if self.peers else far not in self.agents)

    def describe(self) -> str:
        """A few words for a plot or a log."""
        effects = self.model_dump(exclude_defaults=True, exclude={"at", "duration"})
        agents, peers = effects.pop("agents", ()), effects.pop("peers", ())
        words = [k if v is True else f"{k} {_with_unit(k, v)}" for k, v in effects.items()]
        where = " to ".join(", ".join(names) for names in (agents, peers) if names)
        return ", ".join(words).replace("_", "-") + (f": {where}" if where else "")

    @model_validator(mode="after")
    def _check_effect(self) -> Self:
        if not (self.impairs or self.partition or self.pause or self.crash or self.lie):
            raise ValueError("a fault needs an effect, such as loss, delay, partition or crash")
        if (self.crash or self.partition or self.peers or self.lie) and not self.agents:
            raise ValueError("name the agents that the fault strikes")
        if self.lie and self.peers:
            raise ValueError("a liar tells all its neighbours the same, so it cannot have peers")
        return self


class Faults(Settings):
    """Agents that lie or straggle from start to end, and a timeline of further faults."""

    help_section: ClassVar[str] = "Faulty agents"

    faults: tuple[Fault, ...] = Field((), max_length=FAULTS_MAX)
    liars: Some = Field(0, description="How many agents lie, or what share. The seed picks them.")
    lie: Lie = Field("random", description="What the liars send.")
    pause: Duration = Field(0, description="Make agents straggle, by this much a round.")
    pause_law: Law = Field("fixed", description="Draw each pause from this law, with that mean.")
    stragglers: Some | None = Field(
        None, description="How many agents pause, or what share. By default, all."
    )

    def casting(self, names: Collection[str], seed: int) -> list[Fault]:
        """The faults of the liars and the stragglers, once it is known who is there."""
        faults = []
        if liars := _choose("liars", self.liars, names, seed):
            if len(liars) == len(names):
                raise SettingsError(f"all {len(names)} agents would lie: leave one honest")
            faults.append(Fault(lie=self.lie, agents=liars))
        if self.pause and self.stragglers != 0:
            slow = _choose("stragglers", self.stragglers or 0, names, seed)
            faults.append(Fault(pause=self.pause, pause_law=self.pause_law, agents=slow))
        return faults

    @model_validator(mode="after")
    def _check_stragglers(self) -> Self:
        if self.stragglers and "pause" not in self.model_fields_set:
            raise ValueError("say how slow the stragglers are, such as with --pause 20ms")
        return self
