"""An agent's place in its network: how it asks to join, and what it does on each answer."""

import logging
import math
from collections.abc import Callable

from grassroots.agents.engine import Engine
from grassroots.agents.exchange.base import Surroundings
from grassroots.agents.intake import Place
from grassroots.agents.reporting import Reporter
from grassroots.agents.saving import Schedule
from grassroots.agents.session import Identity, Session
from grassroots.core.errors import MessageError, NetworkError, SettingsError
from grassroots.core.model import Model
from grassroots.core.release import release
from grassroots.core.settings.faults import Fault
from grassroots.monitoring.stage import Symptom
from grassroots.protocol.messages import Join, Message, Receipt, Refusal, Roster

log = logging.getLogger(__name__)
# An agent that resumes takes no row for this long, or until it has heard what changed meanwhile.
_RESUME_S = 3.0
# Weights that sum to 1 may round to a little more.
_WEIGHT_MAX = 1 + 1e-9
# What a delay in rounds takes a round to be, unless a deadline says.
_ROUND_S = 0.01


class Enrolment:
    def __init__(
        self,
        identity: Identity,
        around: Surroundings,
        engine: Engine,
        session: Session,
        reporter: Reporter,
        schedule: Schedule,
        fleet: Callable[[], Model | None],
        now: float,
    ) -> None:
        """`fleet` gives the network's model, as this agent has it."""
        self.roster: Roster | None = None
        self.watch_at = now
        """When to look whether the source is silent, which each roster may redefine."""
        self._identity, self._engine, self._fleet = identity, engine, fleet
        self._clock, self._intake, self._links = around.clock, around.intake, around.neighbourhood
        self._session, self._reporter, self._schedule = session, reporter, schedule
        self._started, self._awaits_model = (now, Place()), False

    def resume(self, roster: Roster, now: float) -> None:
        """Go on under a checkpoint's roster, from where the intake has been restored to."""
        self._adopt(roster, now)
        self._started = now, Place(self._intake.position, self._intake.rows)
        self._intake.held_until = now + _RESUME_S

    def prepare(self, now: float) -> None:
        """Before any learning: let the intake know which rows are wanted."""
        self.heed_mute(self.roster, now)
        if self._session.joined and now >= self._started[0] + _RESUME_S:
            # By now it would have heard of a reset, and had back any rows that it had lost.
            self._intake.admit_restored()

    def stops_waiting(self, now: float) -> bool:
        """Let a newcomer's rows in if the fleet's model has just come, or is overdue."""
        if is_over := self._awaits_model and (
            now >= self._intake.held_until or bool(self._fleet())
        ):
            self._awaits_model, self._intake.held_until = False, -math.inf
        return is_over

    def obey(self, message: Message, now: float) -> None:
        """Raises `MessageError` for nonsense, and `NetworkError` if the agent is refused."""
        match message:
            case Roster():
                if self.roster is not None and message.epoch < self.roster.epoch:
                    raise MessageError("epoch", "the roster is from before a reset")
                if sum(peer.weight for peer in message.peers) > _WEIGHT_MAX:
                    raise MessageError("malformed", "the roster's weights sum to more than 1")
                self._clock.hear(message.time_s, now)
                self._note_columns(message)
                self._engine.renew(self.roster, message, self._started, now)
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
                if self._engine.rounds and self.roster and message.known:
                    self._clock.hear(message.time_s, now)
                    self._reporter.confirm(message.report)
                    self.roster = self.roster._replace(members=max(message.members, 1))
                    self._engine.rounds.exchange.count_members(self.roster.members)
            case Refusal(reason):
                raise NetworkError(f"the coordinator refused this agent: {reason}")
            case _:
                raise MessageError("malformed", "a coordinator does not send this")

    def _note_columns(self, roster: Roster) -> None:
        old = self.roster
        for remark in roster.remarks if not old or old.remarks != roster.remarks else ():
            log.warning("%s", remark)
        if old and old.columns != roster.columns:
            log.info("the model now has %d columns", len(roster.columns))
            self._reporter.forget_profile()

    def heed_mute(self, roster: Roster | None, now: float) -> None:
        self._intake.muted = roster is not None and self._clock.read(now) < roster.muted_until_s

    def _adopt(self, roster: Roster, now: float) -> None:
        assert self._engine.rounds is not None
        exchange, old = self._engine.rounds.exchange, self.roster
        self.heed_mute(roster, now)
        self._intake.silence_s = roster.learning.get("silence")
        if old is not None and roster.muted_until_s != old.muted_until_s:
            self._schedule.save_now()
        try:
            timeline = [Fault.parse(fault) for fault in roster.faults]
        except SettingsError as error:
            raise NetworkError(f"the network's faults do not suit this release: {error}") from None
        if (stage := self._intake.stage) and old is not None and roster.accepted > old.accepted:
            self._intake.note(stage.accept(self._fleet))
        if stage and roster.unlike is not None:
            unlike = [Symptom(*odd[:3], what=odd.what) for odd in roster.unlike]
            self._intake.note(stage.compare(unlike))
        self._links.rewire(roster.peers, now)
        exchange.adopt(roster, now)
        settings = exchange.settings
        self._links.injector.configure(
            timeline, roster.elapsed_s, now, settings.seed, settings.deadline or _ROUND_S
        )
        self.roster, self.watch_at = roster, now
        self._schedule.save_soon(now)

    def join(self) -> Join:
        me, roster, rounds = self._identity, self.roster, self._engine.rounds
        epoch, arrived = (roster.epoch, rounds.exchange.arrived) if roster and rounds else (0, ())
        columns = self._intake.columns
        about = me.address, columns.source, self._session.heartbeat_s, arrived, release()
        model = columns.model if roster and columns.model != columns.source else None
        return Join(me.name, me.secret, me.incarnation, epoch, *about, model, columns.added)
