"""What every way of exchanging offers to the rounds, the links and the rest of the agent."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from grassroots.agents.clock import Clock
from grassroots.agents.exchange.lying import Liar
from grassroots.agents.exchange.rota import Rota
from grassroots.agents.intake import Intake
from grassroots.agents.neighbourhood import Neighbourhood
from grassroots.core.arrays import Array, Arrays
from grassroots.learning.learner import Learner
from grassroots.protocol.items import Version
from grassroots.protocol.link import Link
from grassroots.protocol.messages import Books, Message, Roster

# Unless rows are piling up, rounds come no faster than this by default.
INTERVAL_S = 0.05


class Surroundings(NamedTuple):
    name: str
    incarnation: int
    clock: Clock
    intake: Intake
    neighbourhood: Neighbourhood


class Exchange(ABC):
    link_type: type[Link]
    is_passive = False
    """Whether what is delivered only waits for a round, and gives `attend` nothing to do."""

    def __init__(self, learner: Learner, surroundings: Surroundings, now: float) -> None:
        self.learner, self.settings = learner, learner.settings
        learner.check_compression()
        self.rounds = self.messages_used = self.age_total = 0
        self.revision = 0
        """Goes up when `shown` changes."""
        self.books_revision = 0
        """Goes up when `books` or `copies` change, which a checkpoint should soon hold."""
        self.save_first = False
        """Whether what is about to be sent must not leave ahead of a checkpoint."""
        self.starved_until = -math.inf
        """When the budget will pay for what it last stopped."""
        self._greeted_by = math.inf
        self._name, self._incarnation, self._clock, self._intake, self._links = surroundings
        self._rota = Rota(self._name, self.settings.seed)
        self._liar = Liar(learner, self._name, lambda: self._links.injector.lie)

    # A round.

    @property
    def exhausted(self) -> bool:
        return self.settings.rounds is not None and self.rounds >= self.settings.rounds

    @property
    def interval_s(self) -> float:
        """The least time from one round's start to the next one's."""
        if self.settings.interval is not None:
            return self.settings.interval
        return 0.0 if self.settings.waits or self._intake.is_piling_up else INTERVAL_S

    @abstractmethod
    def has_work(self, now: float) -> bool:
        """Whether there are rows to learn, or anything that a neighbour should hear."""

    def ready_at(self, now: float) -> float:
        """When that work can begin. The first round waits for the links, but not for ever."""
        if self.rounds or self._can_begin():
            return now
        self._greeted_by = min(self._greeted_by, now + self._links.greeting_s)
        return self._greeted_by

    @abstractmethod
    def _can_begin(self) -> bool:
        """Whether a first round would not be wasted."""

    @abstractmethod
    def adapt(self, now: float) -> None: ...

    @abstractmethod
    def send(self, now: float) -> None: ...

    @abstractmethod
    def wait(self, now: float) -> float:
        """Until when to wait for neighbours, or `now` if the wait is over."""

    @abstractmethod
    def combine(self, now: float) -> None: ...

    def attend(self, now: float) -> float:
        """Do what belongs to no round, and return when there is more of it."""
        return math.inf

    # The links. `Subscriber` says what these do.

    @abstractmethod
    def opened(self, link: Link, now: float) -> None: ...

    @abstractmethod
    def closed(self, link: Link, now: float) -> None: ...

    @abstractmethod
    def read(self, item: Message, arrays: Arrays | None) -> Any: ...

    @abstractmethod
    def deliver(self, link: Link, content: Any, now: float) -> None: ...

    @abstractmethod
    def owes(self, link: Link, now: float) -> bool:
        """Whether the peer is yet to be sent something."""

    # The rest of the agent.

    def adopt(self, roster: Roster, now: float) -> None:
        self.learner.slot = roster.slot
        self._rota.adopt(roster)
        self.count_members(roster.members)

    def count_members(self, members: int) -> None:
        """The coordinator's figure for how many agents have had a share in the model."""
        self.learner.members = members

    @abstractmethod
    def shown(self, now: float) -> Learner:
        """A learner that holds the estimate to publish."""

    def is_unfinished(self, now: float) -> bool:
        """Whether `attend` has something left to do."""
        return False

    def withheld(self, now: float) -> float:
        """The largest `Learner.difference` that a neighbour has not been told of, if known."""
        return 0.0

    def books(self) -> Books:
        return Books()

    def profile(self) -> Array | None:
        """The `Learner.profile` of this agent's own rows."""
        return None

    def copies(self) -> tuple[tuple[str, Version], ...]:
        return ()

    @property
    def arrived(self) -> tuple[tuple[str, int], ...]:
        """For `Join.arrived`."""
        return ()

    def carry_over(self, before: "Exchange", now: float) -> None:  # noqa: B027
        """After a reset: take up, if possible, the rows that `before` learned in this run."""

    def widen_from(self, before: "Exchange", now: float) -> None:
        """In place of `restore`: go on from the exchange of a learner with fewer columns."""
        raise NotImplementedError

    def begin_here(self) -> None:  # noqa: B027
        """After a reset: the rows before the intake's place are no part of this model."""

    @abstractmethod
    def stop(self, now: float) -> None:
        """The agent is about to save and exit."""

    @abstractmethod
    def state(self, now: float) -> tuple[dict[str, Any], Arrays]:
        """What a checkpoint needs: a record that JSON can hold, and arrays."""

    @abstractmethod
    def restore(self, record: dict[str, Any], arrays: Arrays, now: float) -> None:
        """The inverse of `state`, before any roster is adopted."""

    def _affords(self, size: int, now: float) -> bool:
        if now >= (at := self._links.budget.affords_at(size)):
            return True
        self.starved_until = at
        return False

    def _typical_round_trip_s(self) -> float:
        """One slow neighbour does not set the pace."""
        trips = sorted([link.round_trip_s for link in self._links.active if link.up])
        return trips[(len(trips) - 1) // 2] if trips else 0.0
