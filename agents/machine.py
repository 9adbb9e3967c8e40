"""The agent's state machine. It does no I/O and reads no clock.

Its host passes in frames (`receive`) and rows (`offer`), calls `advance`, and carries out the
effects that it returns.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from grassroots.agents.checkpoint import Checkpoint
from grassroots.agents.clock import Clock
from grassroots.agents.effects import Connect, Crash, Effect, Emit, Publish, Save
from grassroots.agents.engine import Engine
from grassroots.agents.enrolment import Enrolment
from grassroots.agents.exchange.base import Exchange, Surroundings
from grassroots.agents.intake import Intake
from grassroots.agents.neighbourhood import Medium, Neighbourhood
from grassroots.agents.reporting import Reporter
from grassroots.agents.rounds import Rounds
from grassroots.agents.saving import Schedule
from grassroots.agents.session import Identity, Session
from grassroots.agents.views import Glance, Health
from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError, NetworkError
from grassroots.core.model import Model
from grassroots.core.settings.sending import Sending
from grassroots.protocol.codec import decode
from grassroots.protocol.effects import Send, Step
from grassroots.protocol.messages import (
    Figures,
    Leave,
    printable,
)
from grassroots.streams.block import Block, Position


class Agent:
    def __init__(
        self,
        identity: Identity,
        now: float,
        time_of_day_s: float,
        *,
        has_source: bool = True,
        live: bool = False,
        sending: Sending | None = None,
        checkpoint_s: float | None = None,
        unreachable: Callable[[str], bool] = lambda key: False,
        medium: Medium | None = None,
    ) -> None:
        """`sending` is the device's own, and `unreachable` says whether dialling a key fails."""
        self.identity = identity
        self._clock = Clock(time_of_day_s, now)
        self._intake = Intake(has_source=has_source, live=live, now=now)
        self._links = Neighbourhood(identity.name, identity.incarnation, medium or Medium())
        self._injector, self._budget = self._links.injector, self._links.budget
        self._session, self._schedule = Session(now), Schedule(checkpoint_s, now)
        parts = self._session, self._intake, self._links, self._clock
        self._reporter = Reporter(identity, *parts, unreachable)
        self._now, self._connected = now, -1
        around = Surroundings(
            identity.name, identity.incarnation, self._clock, self._intake, self._links
        )
        means = sending or Sending(), self._session, self._schedule, self._fleet_model
        self._engine = Engine(around, *means, now)
        duties = self._session, self._reporter, self._schedule, self._fleet_model
        self._enrolment = Enrolment(identity, around, self._engine, *duties, now)
        if has_source:
            # Give the source a moment to name its columns, so that a misfit is never enrolled.
            self._session.sent(now)

    # Events.

    def restore(self, arrays: Arrays, scored_rows: int, now: float) -> None:
        """Resume from a checkpoint, after which this many more rows were scored.

        Raises `ValueError` if the arrays do not hold one.
        """
        try:
            saved = Checkpoint.from_arrays(arrays)
            if saved.coordinator != self.identity.coordinator:
                raise NetworkError(
                    "this agent's checkpoint belongs to another coordinator than its token does. "
                    "To keep the model, restore that coordinator's `key` and `token`. To discard "
                    "the model and join this one, give the agent a new state folder"
                )
            self._clock.resume(saved.time_s, now)
            self._engine.begin(saved.roster, now)
            self._intake.restore(*saved.intake, scored_rows)
            self._session.event_count = saved.event_count
            self._session.events.extend(saved.events)
            self._engine.resume(saved.exchange, saved.rounds, now)
            self._enrolment.resume(saved.roster, now)
        except (KeyError, TypeError, MessageError) as error:
            raise ValueError(f"it is not an agent's checkpoint ({error!r})") from error
        self._budget.resume(saved.budget_spent, now - (self._clock.read(now) - saved.time_s))

    def receive(self, key: str, frame: bytes, now: float) -> float:
        """Take a frame from the holder of `key`. Raises `NetworkError` if the agent is refused.

        Returns when to call `advance`, unless the time that it last gave is sooner.
        """
        links, rounds, self._now = self._links, self._engine.rounds, now
        link, revision = links.links.get(key), links.revision
        try:
            if link:
                links.receive(link, frame, now)
                is_routine = links.revision == revision and rounds and rounds.is_held_up(now)
                if is_routine and not links.frames:
                    return min(links.due, self._injector.due)
            elif key == self.identity.coordinator:
                self._enrolment.obey(decode(frame), now)
            else:
                raise MessageError("stranger", "the sender is not on the roster")
        except MessageError as error:
            known = "the coordinator" if key == self.identity.coordinator else "an unknown key"
            self._reporter.drops.count(error, link.peer.name if link else known, now)
        return now

    def name_columns(self, columns: Sequence[str]) -> None:
        """The source has named its columns. The coordinator will judge them."""
        if self._intake.columns.name(columns):
            self._session.rejoin()

    def offer(self, block: Block, now: float) -> bool:
        """Take rows that `wants_rows` asked for. False means that the source must be reopened."""
        self._now = now
        self._enrolment.heed_mute(self._enrolment.roster, now)
        self._intake.release(now)
        if self._intake.columns.follow(block):
            self._session.rejoin()
        return self._intake.offer(block, now)

    def end(self, now: float) -> None:
        """The source has no more rows."""
        self._intake.end()
        self._schedule.save_soon(now)

    def tally(self, **counters: Any) -> None:
        """Set those of the `Counters` that only the host can know."""
        self._reporter.tallies = self._reporter.tallies._replace(**counters)

    def complain(self, topic: str, problem: str | None) -> None:
        """Set what is wrong with something of the host's, or say that nothing is."""
        if problem is None:
            self._reporter.problems.pop(topic, None)
        else:
            self._reporter.problems[topic] = problem

    def save_now(self) -> None:
        """The last checkpoint no longer says which rows have been scored."""
        self._schedule.save_now()

    def save_failed(self, now: float) -> None:
        self._schedule.failed(now)

    def advance(self, now: float) -> Step[Effect]:
        """Do what is due, up to one round."""
        self._now, intake, rounds = now, self._intake, self._engine.rounds
        enrolment, roster = self._enrolment, self._enrolment.roster
        enrolment.prepare(now)
        wake = self._engine.learn(now)
        if enrolment.stops_waiting(now):
            wake = now
        columns_at = self._await_columns(now)
        if self._injector.crashed:
            return Step([Crash()], math.inf)
        if now >= enrolment.watch_at:
            enrolment.watch_at = intake.watch_silence(now)
        effects = self._emit() if intake.effects else []
        if self._session.joined and roster and rounds:
            is_idle = wake > now and columns_at > now
            talk_at = self._reporter.talk(roster.serial, rounds, now, idle=is_idle)
        else:
            if now >= self._session.beat_at:
                self._reporter.tell(enrolment.join(), now)
            talk_at = self._session.beat_at
        held_until = intake.held_until if now < intake.held_until else math.inf
        wake = min(wake, columns_at, talk_at, enrolment.watch_at, held_until)
        if rounds:
            store_at = self._store(rounds.exchange, effects, now)
            wake = min(wake, store_at, self._links.due, self._injector.due)
        return Step(self._send(effects), wake)

    def stop(self, reason: str | None, now: float) -> list[Effect]:
        """Save, and say goodbye, so that the coordinator repairs the topology at once."""
        self._now, rounds = now, self._rounds
        self._intake.release(now)
        if rounds:
            rounds.exchange.stop(now)
        effects = self._emit()
        if rounds:
            effects += [
                Save(self._checkpoint(now).to_arrays(), last=True),
                Publish(self.model_arrays(now)),
            ]
        self._reporter.tell(Leave(self.identity.incarnation, reason and printable(reason)), now)
        return self._send(effects)

    # Questions.

    @property
    def position(self) -> Position | None:
        """Where to open the source."""
        return self._intake.position

    @property
    def is_ready(self) -> bool:
        """With a roster it can learn, whether or not the coordinator is there."""
        return self._enrolment.roster is not None

    @property
    def has_ended(self) -> bool:
        return self._intake.ended or self._intake.is_ending

    def wants_rows(self, now: float) -> bool:
        return self._intake.wants_rows(now)

    def model(self, now: float) -> Model | None:
        model = self._rounds.exchange.shown(now).model() if self._rounds else None
        return self._intake.stage.export(model) if model and self._intake.stage else model

    def model_arrays(self, now: float) -> dict[str, Array] | None:
        """The content of a model file. A learner that has no components gives its estimate."""
        if model := self.model(now):
            return model.to_arrays()
        estimate = self._rounds.exchange.shown(now).estimate() if self._rounds else None
        return dict(estimate) if estimate else None

    @property
    def rounds_ended(self) -> int:
        rounds = self._engine.rounds
        return rounds.exchange.rounds - rounds.open if rounds else 0

    def glance(self, now: float) -> Glance:
        counters = self._reporter.counters(self._rounds)._replace(rounds=self.rounds_ended)
        return Glance(counters, self._rounds.exchange.shown(now) if self._rounds else None)

    def figures(self, now: float) -> Figures:
        rounds, stage, reporter = self._rounds, self._intake.stage, self._reporter
        return Figures(
            reporter.counters(rounds),
            reporter.drops.counts,
            [link.report(pending=False, unreachable=False) for link in self._links.links.values()],
            self._intake.source_state(now),
            bool(stage and stage.alarm),
            stage.standing if stage else 0,
        )

    def health(self, now: float) -> Health:
        session, intake = self._session, self._intake
        problems = list(self._reporter.problems.values())
        problems += ["its source is silent"] * (intake.source_state(now) == "silent")
        scores = None if self._enrolment.roster is None else intake.stage is not None
        return Health(session.joined, session.is_lost(now), intake.columns.misfit, scores, problems)

    @property
    def _rounds(self) -> Rounds | None:
        return self._engine.rounds

    def _fleet_model(self) -> Model | None:
        return self._rounds.exchange.shown(self._now).model() if self._rounds else None

    # The parts of a step.

    def _await_columns(self, now: float) -> float:
        columns = self._intake.columns
        if columns.held is None or (columns.has_extra and now < columns.held_until):
            return columns.held_until
        if columns.has_extra:
            # An earlier roster may have been taken for the answer to a `Join` that was lost.
            self._session.rejoin()
        self._intake.release(now)
        return now

    def _emit(self) -> list[Effect]:
        effects, self._intake.effects = self._intake.effects, []
        for record in [r for effect in effects if isinstance(effect, Emit) for r in effect.events]:
            at_s = self._clock.read(self._now)
            self._session.note(record, self.identity.incarnation, at_s, live=self._intake.live)
            # A restart must know of an alarm that was raised, or it would never be cleared.
            self._schedule.save_now()
        return effects

    def _store(self, exchange: Exchange, effects: list[Effect], now: float) -> float:
        schedule, intake = self._schedule, self._intake
        if exchange.save_first:
            exchange.save_first = False
            schedule.save_now()
        progress = intake.rows, exchange.revision, exchange.rounds
        if schedule.is_save_due(progress, exchange.books_revision, now):
            effects.append(Save(self._checkpoint(now).to_arrays()))
        model = exchange.revision, intake.stage and intake.stage.revision
        if now < (publish_at := schedule.publish_at(model, is_last=intake.ended)):
            return min(schedule.save_at, publish_at)
        effects.append(Publish(arrays := self.model_arrays(now)))
        schedule.published(model, now, is_written=arrays is not None)
        return schedule.save_at

    def _checkpoint(self, now: float) -> Checkpoint:
        assert self._enrolment.roster is not None
        assert self._rounds is not None
        exchange = self._rounds.exchange
        return Checkpoint(
            self.identity.coordinator,
            self._enrolment.roster,
            self._clock.read(now),
            self._budget.spent(now),
            (exchange.rounds, self._links.round),
            self._intake.state(),
            exchange.state(now),
            self._session.event_count,
            tuple(self._session.events),
        )

    def _send(self, effects: list[Effect]) -> list[Effect]:
        links = self._links
        if self._connected != links.revision:
            self._connected = links.revision
            effects.append(Connect({key: link.peer.address for key, link in links.links.items()}))
        if links.frames:
            effects.append(Send(links.frames))
            links.frames = []
        return effects
