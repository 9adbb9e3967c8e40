"""The agent's state machine. It does no I/O and reads no clock.

Its host passes in frames (`receive`) and rows (`offer`), calls `advance`, and carries out the
effects that it returns.
"""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from grassroots.agents.checkpoint import Checkpoint
from grassroots.agents.clock import Clock
from grassroots.agents.effects import Connect, Crash, Effect, Emit, Publish, Save
from grassroots.agents.engine import Engine
from grassroots.agents.exchange.base import Exchange, Surroundings
from grassroots.agents.intake import Intake, Place
from grassroots.agents.neighbourhood import Medium, Neighbourhood
from grassroots.agents.reporting import Reporter
from grassroots.agents.rounds import Rounds
from grassroots.agents.saving import Schedule
from grassroots.agents.session import Identity, Session
from grassroots.agents.views import Glance, Health
from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError, NetworkError, SettingsError
from grassroots.core.model import Model
from grassroots.core.release import release
from grassroots.core.settings.faults import Fault
from grassroots.core.settings.sending import Sending
from grassroots.monitoring.stage import Symptom
from grassroots.protocol.codec import decode
from grassroots.protocol.effects import Send, Step
from grassroots.protocol.messages import (
    Figures,
    Join,
    Leave,
    Message,
    Receipt,
    Refusal,
    Roster,
    printable,
)
from grassroots.streams.source import Block, Position

log = logging.getLogger(__name__)
# An agent that resumes takes no row for this long, or until it has heard what changed meanwhile.
_RESUME_S = 3.0
# Weights that sum to 1 may round to a little more.
_WEIGHT_MAX = 1 + 1e-9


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
        self._new_reporter = partial(Reporter, identity, *parts, unreachable)
        self._reporter = self._new_reporter()
        self._roster: Roster | None = None
        self._started, self._watch_at, self._now = (now, Place()), now, now
        self._connected, self._awaits_model = -1, False
        around = Surroundings(
            identity.name, identity.incarnation, self._clock, self._intake, self._links
        )
        means = sending or Sending(), self._session, self._schedule, self._fleet_model
        self._engine = Engine(around, *means, now)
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
            self._adopt(saved.roster, now)
        except (KeyError, TypeError, MessageError) as error:
            raise ValueError(f"it is not an agent's checkpoint ({error!r})") from error
        intake = self._intake
        self._budget.resume(saved.budget_spent, now - (self._clock.read(now) - saved.time_s))
        self._started, intake.held_until = (
            (now, Place(intake.position, intake.rows)),
            now + _RESUME_S,
        )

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
                self._obey(decode(frame), now)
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
        self._heed_mute(self._roster, now)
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
        self._heed_mute(self._roster, now)
        if self._session.joined and now >= self._started[0] + _RESUME_S:
            # By now it would have heard of a reset, and had back any rows that it had lost.
            intake.admit_restored()
        wake = self._engine.learn(now)
        if self._awaits_model and (now >= intake.held_until or self._fleet_model()):
            self._awaits_model, intake.held_until, wake = False, -math.inf, now
        columns_at = self._await_columns(now)
        if self._injector.crashed:
            return Step([Crash()], math.inf)
        if now >= self._watch_at:
            self._watch_at = intake.watch_silence(now)
        effects = self._emit() if intake.effects else []
        if self._session.joined and self._roster and rounds:
            is_idle = wake > now and columns_at > now
            talk_at = self._reporter.talk(self._roster.serial, rounds, now, idle=is_idle)
        else:
            if now >= self._session.beat_at:
                self._reporter.tell(self._join(), now)
            talk_at = self._session.beat_at
        held_until = intake.held_until if now < intake.held_until else math.inf
        wake = min(wake, columns_at, talk_at, self._watch_at, held_until)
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
        return self._roster is not None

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
        scores = None if self._roster is None else intake.stage is not None
        return Health(session.joined, session.is_lost(now), intake.columns.misfit, scores, problems)

    # The roster.

    def _obey(self, message: Message, now: float) -> None:
        match message:
            case Roster():
                if self._roster is not None and message.epoch < self._roster.epoch:
                    raise MessageError("epoch", "the roster is from before a reset")
                if sum(peer.weight for peer in message.peers) > _WEIGHT_MAX:
                    raise MessageError("malformed", "the roster's weights sum to more than 1")
                self._clock.hear(message.time_s, now)
                self._note_columns(message)
                self._engine.renew(self._roster, message, self._started, now)
                self._adopt(message, now)
                # A newcomer's first rows are watched by the fleet's model, which is on its way.
                self._awaits_model = message.trained and self._intake.is_untrained
                self._intake.held_until = now + _RESUME_S if self._awaits_model else -math.inf
                self._session.welcome(message, now)
                self._reporter.forget()
            case Receipt():
                if message.wants_model and not self._session.wants_model:
                    # The model that it last sent may have been replaced by another agent's.
                    self._reporter.forget()
                self._session.acknowledge(message, now)
                if self._rounds and self._roster and message.known:
                    self._clock.hear(message.time_s, now)
                    self._reporter.confirm(message.report)
                    self._roster = self._roster._replace(members=max(message.members, 1))
                    self._rounds.exchange.count_members(self._roster.members)
            case Refusal(reason):
                raise NetworkError(f"the coordinator refused this agent: {reason}")
            case _:
                raise MessageError("malformed", "a coordinator does not send this")

    def _note_columns(self, roster: Roster) -> None:
        old, before = self._roster, self._reporter
        for remark in roster.remarks if not old or old.remarks != roster.remarks else ():
            log.warning("%s", remark)
        if old and old.columns != roster.columns:
            log.info("the model now has %d columns", len(roster.columns))
            # The profile that it last sent cannot be compared with one of other columns.
            self._reporter = after = self._new_reporter()
            after.drops, after.problems = before.drops, before.problems
            after.tallies, after.bytes_reported = before.tallies, before.bytes_reported

    def _heed_mute(self, roster: Roster | None, now: float) -> None:
        self._intake.muted = roster is not None and self._clock.read(now) < roster.muted_until_s

    def _adopt(self, roster: Roster, now: float) -> None:
        assert self._rounds is not None
        exchange, old = self._rounds.exchange, self._roster
        self._heed_mute(roster, now)
        self._intake.silence_s = roster.learning.get("silence")
        if old is not None and roster.muted_until_s != old.muted_until_s:
            self._schedule.save_now()
        try:
            timeline = [Fault.parse(fault) for fault in roster.faults]
        except SettingsError as error:
            raise NetworkError(f"the network's faults do not suit this release: {error}") from None
        if (stage := self._intake.stage) and old is not None and roster.accepted > old.accepted:
            self._intake.note(stage.accept(self._fleet_model))
        if stage and roster.unlike is not None:
            unlike = [Symptom(*odd[:3], what=odd.what) for odd in roster.unlike]
            self._intake.note(stage.compare(unlike))
        self._links.rewire(roster.peers, now)
        exchange.adopt(roster, now)
        settings = exchange.settings
        self._injector.configure(
            timeline, roster.elapsed_s, now, settings.seed, settings.deadline or 0.01
        )
        self._roster, self._watch_at = roster, now
        self._schedule.save_soon(now)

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

    def _join(self) -> Join:
        me, roster, rounds = self.identity, self._roster, self._rounds
        epoch, arrived = (roster.epoch, rounds.exchange.arrived) if roster and rounds else (0, ())
        columns = self._intake.columns
        about = me.address, columns.source, self._session.heartbeat_s, arrived, release()
        model = columns.model if roster and columns.model != columns.source else None
        return Join(me.name, me.secret, me.incarnation, epoch, *about, model, columns.added)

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
        assert self._roster is not None
        assert self._rounds is not None
        exchange = self._rounds.exchange
        return Checkpoint(
            self.identity.coordinator,
            self._roster,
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
