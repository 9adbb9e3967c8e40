"""The agent's state machine. It does no I/O and reads no clock.

Whoever drives it passes in frames (`receive`) and rows (`intake`), and then calls `advance`.
After that, in this order, the driver writes a checkpoint if `save_due`, and sends `outgoing`.
So no row spreads far ahead of the checkpoint that covers it.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from grassroots.agents.intake import Intake
from grassroots.agents.neighbourhood import Neighbourhood
from grassroots.agents.reporting import Reporter
from grassroots.agents.rounds import Rounds
from grassroots.agents.saving import Schedule
from grassroots.agents.session import Identity, Session
from grassroots.core.errors import MessageError, NetworkError, SettingsError
from grassroots.core.model import Model
from grassroots.core.settings.faults import Fault
from grassroots.core.settings.learning import Learning
from grassroots.learning.registry import make_learner
from grassroots.protocol.codec import decode, encode
from grassroots.protocol.drops import Drops
from grassroots.protocol.faults import Injector
from grassroots.protocol.messages import (
    Exchange,
    Leave,
    Message,
    Receipt,
    Refusal,
    Roster,
    printable,
)


class Agent:
    def __init__(
        self,
        identity: Identity,
        intake: Intake,
        now: float,
        *,
        checkpoint_s: float = math.inf,
        unreachable: Callable[[str], bool] = lambda key: False,
    ) -> None:
        self.identity, self.intake = identity, intake
        self.outgoing: list[tuple[str, bytes]] = []
        """Frames, each with its receiver's key. The driver empties the list."""
        self.events: list[dict[str, Any]] = []
        """Alarms raised and cleared. The driver empties this too, and `intake.scores`."""
        self.save_due = False
        self.roster: Roster | None = None
        self.rounds: Rounds | None = None
        self.session = Session(identity, now)
        self.injector = Injector(identity.name)
        self.drops = Drops()
        self.schedule = Schedule(checkpoint_s)
        self.reporter = Reporter(self.session, intake, self.drops, unreachable)
        self._watch_at = now
        if not intake.ended:
            # Give the source a moment to name its columns, so that a misfit is never enrolled.
            self.session.sent(now)

    def receive(self, key: str, frame: bytes, now: float) -> None:
        """Take a frame from the holder of `key`. Raises `NetworkError` if the agent is refused."""
        link = self.rounds and self.rounds.neighbourhood.links.get(key)
        try:
            if self.rounds and link:
                link.bytes_received += len(frame)
                message = decode(frame)
                if not isinstance(message, Exchange):
                    raise MessageError("malformed", "a neighbour may only send an exchange")
                self.rounds.neighbourhood.receive(link, message, now)
            elif key == self.identity.coordinator:
                self._obey(decode(frame), now)
            else:
                raise MessageError("stranger", "the sender is not on the roster")
        except MessageError as error:
            known = "the coordinator" if key == self.identity.coordinator else "an unknown key"
            self.drops.count(error, link.peer.name if link else known, now)

    def name_columns(self, columns: Sequence[str]) -> None:
        """The source has named its columns. The coordinator will judge them."""
        self.intake.name_columns(columns)
        self.session.rejoin()

    def advance(self, now: float) -> float:
        """Do what is due, up to one round, and return when to be called again at the latest."""
        wake = self._learn(self.rounds, now) if self.rounds else math.inf
        if now >= self._watch_at:
            self._watch_at = self.intake.watch_silence(now)
        while self.intake.events:
            self.events.append(self.intake.events.pop(0))
            self.session.note(self.events[-1])
            # A restart must know of an alarm that was raised, or it would never be cleared.
            self.schedule.save_now = True
        changed = self.reporter.has_news(self.rounds, idle=wake == math.inf)
        if now >= self.session.due(changed=changed):
            self._talk(now)
            changed = False
        wake = min(wake, self._watch_at, self.session.due(changed=changed))
        if self.rounds is None:
            return wake
        return min(wake, self.rounds.neighbourhood.due, self.injector.due, self._plan_save(now))

    def leave(self, reason: str | None) -> None:
        """Tell the coordinator, so that it repairs the topology at once."""
        farewell = Leave(self.identity.incarnation, reason and printable(reason))
        self.outgoing.append((self.identity.coordinator, encode(farewell)))

    def model(self) -> Model | None:
        model = self.rounds.learner.model() if self.rounds else None
        return self.intake.monitor.export(model) if model and self.intake.monitor else model

    def adopt(self, roster: Roster, now: float) -> Rounds:
        """Take up a roster, from the coordinator or from a checkpoint."""
        try:
            settings = Learning.parse(roster.learning)
            timeline = [Fault.parse(fault) for fault in roster.faults]
        except SettingsError as error:
            raise NetworkError(
                f"the network's settings do not suit this release: {error}"
            ) from None
        if sum(peer.weight for peer in roster.peers) > 1:
            raise MessageError("malformed", "the roster's weights sum to more than 1")
        old, rounds = self.roster, self.rounds
        if old is None or rounds is None or roster.epoch != old.epoch:
            rounds = self._begin(settings, roster)
        elif settings.identity != rounds.learner.settings.identity or roster.columns != old.columns:
            raise NetworkError(
                "the coordinator's settings or columns are not those of this agent's model: "
                "restore them, or start a new model with `grassroots admin reset`"
            )
        if old is not None and roster.accepted > old.accepted:
            self.intake.accept()
        learner = rounds.learner
        learner.settings, learner.slot, learner.members = settings, roster.slot, roster.members
        rounds.neighbourhood.rewire(roster.peers, roster.revoked, now)
        round_s = settings.deadline or 0.01
        self.injector.configure(timeline, roster.elapsed_s, now, settings.seed, round_s)
        self.roster, self.rounds, self._watch_at = roster, rounds, now
        return rounds

    def _begin(self, settings: Learning, roster: Roster) -> Rounds:
        learner = make_learner(settings, roster.columns)
        self.intake.serve(learner)
        neighbourhood = Neighbourhood(
            learner,
            self.injector,
            self.outgoing.append,
            epoch=roster.epoch,
            incarnation=self.identity.incarnation,
        )
        self.schedule.restart()
        return Rounds(learner, self.intake, neighbourhood)

    def _obey(self, message: Message, now: float) -> None:
        match message:
            case Roster():
                if self.roster is not None and message.epoch < self.roster.epoch:
                    raise MessageError("epoch", "the roster is from before a reset")
                rounds = self.adopt(message, now)
                self.session.welcome(message, rounds.learner.settings.interval, now)
                self.reporter.forget()
                self.schedule.save_now = True
            case Receipt():
                self.session.acknowledge(message, now)
                if self.rounds and message.members:
                    self.rounds.learner.members = message.members
            case Refusal(reason):
                if self.intake.live and ": missing" in reason:
                    reason += ". If a sensor is only silent for now, name them all in --columns"
                raise NetworkError(f"the coordinator refused this agent: {reason}")
            case _:
                raise MessageError("malformed", "a coordinator does not send this")

    def _learn(self, rounds: Rounds, now: float) -> float:
        if now >= self.injector.due:
            self.outgoing += self.injector.poll(now)
        rounds.pause_s = self.injector.pause_s
        wake = rounds.advance(now)
        if now >= rounds.neighbourhood.due:
            rounds.neighbourhood.poll(rounds.number, now)
            if rounds.neighbourhood.returned and wake == math.inf:
                wake = rounds.advance(now)
        if now >= self.injector.due:
            self.outgoing += self.injector.poll(now)
        return wake

    def _talk(self, now: float) -> None:
        message: Message
        if self.session.joined and self.roster and self.rounds:
            message = self.reporter.report(self.roster.serial, self.rounds, now)
        else:
            epoch = self.roster.epoch if self.roster else 0
            message = self.session.join(epoch, self.intake.columns)
        self.outgoing.append((self.identity.coordinator, encode(message)))
        self.session.sent(now)

    def _plan_save(self, now: float) -> float:
        assert self.rounds is not None
        intake = self.intake
        due = self.schedule.due(
            self.rounds.steps, intake.rows, intake.position is not None, intake.ended
        )
        self.save_due = now >= due
        return math.inf if self.save_due else due
