"""The diffusion algorithm: adapt, send, wait, combine.

An agent starts a round when it has rows, or news that a neighbour lacks, or a neighbour's
message. With none of these it is silent, so a network that agrees costs nothing.
"""

import math

from grassroots.agents.intake import Intake
from grassroots.agents.neighbourhood import Neighbourhood
from grassroots.core.arrays import Arrays
from grassroots.learning.learner import Learner, Neighbour
from grassroots.protocol.codec import encode_arrays
from grassroots.protocol.link import SILENT_AFTER_S, Delivery, Link

# Unless rows are piling up, rounds come no faster than this by default.
INTERVAL_S = 0.05
DEADLINE_MARGIN_S = 0.01


class Rounds:
    def __init__(self, learner: Learner, intake: Intake, neighbourhood: Neighbourhood) -> None:
        self.learner = learner
        self.count = 0
        self.number = 0
        """The round's label. It jumps to keep up with the neighbours', so that ages mean rounds."""
        self.pause_s = 0.0
        self.open = False
        self.messages_used = self.age_total = 0
        self.waiting_s = 0.0
        self._intake, self.neighbourhood = intake, neighbourhood
        self._started_at = self._ended_at = self._deadline = -math.inf
        self._served: list[Link] = []
        self._awaited: list[Link] = []
        self._announced: Arrays | None = None
        self._moved = False
        self._greeted_by = math.inf

    def advance(self, now: float) -> float:
        """Go as far as one new round, and return when there may be more to do."""
        if self.open and not self._try_to_end(now):
            return self._deadline
        if not self.has_work():
            return math.inf
        if now < (start := self._next_start(now)):
            return start
        self._adapt(now)
        self._send(now)
        return now if self._try_to_end(now) else self._deadline

    def _adapt(self, now: float) -> None:
        learner, links = self.learner, self.neighbourhood.active
        if self._started_at > -math.inf:
            learner.elapse(now - self._started_at)
        self.open, self._started_at = True, now
        self.count += 1
        self.number = max([self.number + 1, *[link.peer_round for link in links]])
        rows = self._intake.take(learner.batch_rows())
        learner.adapt(rows)
        if len(rows):
            self._spread_news()
        self._served, self._awaited = [], []
        self._deadline = math.inf if learner.settings.waits else now + self._patience_s()

    def _send(self, now: float) -> None:
        active, served = self.neighbourhood.active, self._served
        links = [link for link in active if link not in served and link.ready and link.owes]
        if not links:
            return
        message = self.learner.message()
        self._announced = self._announced or message
        self._awaited += [link for link in links if link.stale]
        arrays = encode_arrays(message)
        for link in links:
            self.neighbourhood.send(link, self.number, arrays, now)
        self.learner.give(sum([link.peer.weight for link in links]))
        served += links

    def _try_to_end(self, now: float) -> bool:
        if self._deadline == math.inf and not self._serve_stragglers(now):
            return False
        if now < self._deadline:
            while self._awaited and self._has_answered(self._awaited[-1]):
                self._awaited.pop()
            # A fixed deadline is the round's length whenever someone goes unheard.
            fixed = self.learner.settings.deadline and not self.learner.settings.waits
            if self._awaited or (fixed and not self._all_up()):
                return False
        self._combine()
        self.open, self._ended_at = False, now
        self.waiting_s += now - self._started_at
        return True

    def _serve_stragglers(self, now: float) -> bool:
        """In lockstep, serve each link as soon as it is ready, and return whether all are served.

        A neighbour that asks again is kept waiting only if it is in a later round. So the rounds
        fall along any chain of waiting agents, and no such chain can close into a deadlock.
        """
        active = self.neighbourhood.active
        self._served = [
            link
            for link in self._served
            if link.received <= link.sent
            or (link.inbox and link.inbox[-1].parcel.round > self.number)
        ]
        if self._served == active:
            return True
        self._send(now)
        return not any(link.owes for link in active if link not in self._served)

    def _combine(self) -> None:
        neighbours = self.neighbourhood.take_back()
        for link in self.neighbourhood.links.values():
            for parcel, state in self._collect(link):
                weight = parcel.weight if self.learner.conserves else link.peer.weight
                age = max(self.number - parcel.round, 0)
                if weight and not (
                    age and self.learner.settings.late == "drop" and not link.paired
                ):
                    neighbours.append(Neighbour(state, weight, age))
                    self.age_total += age
        self.learner.combine(neighbours)
        self.messages_used += len(neighbours)
        self._moved = bool(neighbours)

    def _collect(self, link: Link) -> list[Delivery]:
        """Take the messages that this round may use. Those for a later round stay."""
        settings, inbox = self.learner.settings, link.inbox
        if not link.peer.weight or (link.paired and not settings.waits):
            due = len(inbox)
        elif link.paired:
            due = len([d for d in inbox if d.parcel.number <= link.sent])
        else:
            due = len([d for d in inbox if d.parcel.round <= self.number])
        link.inbox = inbox[due:]
        if self.learner.conserves:
            return inbox[:due]
        if due:
            link.latest = inbox[due - 1]
        return [link.latest] if link.latest and (due or settings.late == "reuse") else []

    def _all_up(self) -> bool:
        return all(link.up for link in self.neighbourhood.active)

    def _has_answered(self, link: Link) -> bool:
        heard = link.received >= link.sent if link.paired else link.round_heard >= self.number
        return heard or not link.peer.weight

    def has_work(self) -> bool:
        if self.exhausted:
            return False
        # In lockstep a round's rows must not depend on how fast a file is read.
        if self.learner.settings.waits and self._intake.is_behind(self.learner.batch_rows()):
            return False
        if self._intake.waiting_rows:
            return True
        if self._moved:
            self._moved = False
            if not (
                self._announced and self.learner.agrees(self.learner.message(), self._announced)
            ):
                self._spread_news()
        links = self.neighbourhood.links.values()
        return bool(self.neighbourhood.returned) or any(
            link.inbox or (link.ready and link.owes) for link in links
        )

    @property
    def steps(self) -> int:
        """Goes up whenever the learner may have changed: at each adapt and each combine."""
        return 2 * self.count - self.open

    @property
    def exhausted(self) -> bool:
        limit = self.learner.settings.rounds
        return limit is not None and self.count >= limit

    def _spread_news(self) -> None:
        self._announced = None
        for link in self.neighbourhood.active:
            link.stale = True

    def _next_start(self, now: float) -> float:
        # Rows that are learned alone are wasted, unless their weight is conserved.
        if not (self.count or self.learner.conserves or self._all_up()):
            self._greeted_by = min(self._greeted_by, now + SILENT_AFTER_S)
            return self._greeted_by
        interval_s = self.learner.settings.interval
        if interval_s is None:
            piling_up = self._intake.waiting_rows >= self.learner.batch_rows()
            interval_s = 0.0 if piling_up or self.learner.settings.waits else INTERVAL_S
        return max(self._started_at + interval_s, self._ended_at) + self.pause_s

    def _patience_s(self) -> float:
        """Long enough for the typical link. One slow neighbour does not set the pace."""
        if (deadline := self.learner.settings.deadline) is not None:
            return deadline
        trips = sorted([link.round_trip_s for link in self.neighbourhood.active if link.up]) or [
            0.0
        ]
        return 2 * trips[(len(trips) - 1) // 2] + DEADLINE_MARGIN_S
