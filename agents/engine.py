"""An agent's learner, exchange and rounds, which each roster may make, replace or carry on."""

import math
from collections.abc import Callable
from typing import Any

from grassroots.agents.exchange.base import Exchange, Surroundings
from grassroots.agents.exchange.choosing import make_exchange
from grassroots.agents.intake import Place
from grassroots.agents.rounds import Rounds
from grassroots.agents.saving import Schedule
from grassroots.agents.session import Session
from grassroots.core.arrays import Arrays
from grassroots.core.errors import NetworkError, SettingsError
from grassroots.core.model import Model
from grassroots.core.settings.learning import Learning
from grassroots.core.settings.monitoring import Monitoring
from grassroots.core.settings.sending import Sending
from grassroots.learning.learner import Learner
from grassroots.learning.registry import make_learner
from grassroots.monitoring.registry import make_stage
from grassroots.protocol.budget import heartbeat_s_of
from grassroots.protocol.messages import (
    HEARTBEAT_S,
    Roster,
)

# An idle link has nothing to lose, so it is checked far less often than the coordinator is told.
_LINK_HEARTBEAT_S = 60.0
_ALARM_SETTINGS = Monitoring.model_fields.keys() - {"monitor"}


def _but_alarms(roster: Roster) -> dict[str, Any]:
    """The settings that concern the learner or the exchange."""
    return {name: value for name, value in roster.learning.items() if name not in _ALARM_SETTINGS}


class Engine:
    def __init__(
        self,
        around: Surroundings,
        sending: Sending,
        session: Session,
        schedule: Schedule,
        fleet: Callable[[], Model | None],
        now: float,
    ) -> None:
        """`sending` is the device's own, and `fleet` gives the network's model to a stage."""
        self.rounds: Rounds | None = None
        self._around, self._intake, self._links = around, around.intake, around.neighbourhood
        self._sending, self._session, self._schedule = sending, session, schedule
        self._fleet = fleet
        self._pace(sending.budget, None, now)

    def renew(
        self, old: Roster | None, roster: Roster, started: tuple[float, Place], now: float
    ) -> None:
        """Make what a reset, or a change of settings or columns, calls for."""
        rounds = self.rounds
        if old is None or rounds is None:
            self.begin(roster, now)
        elif roster.epoch != old.epoch:
            started_at, start = started
            exchange = self.begin(roster, now)
            # An agent that was started after the reset has read only rows of the new model.
            if now - started_at >= roster.time_s - roster.reset_s:
                self._intake.drop_ready()
            elif not self._intake.seek(start):
                exchange.carry_over(rounds.exchange, now)
            exchange.begin_here()
        elif (_but_alarms(roster), roster.columns) != (_but_alarms(old), old.columns):
            before, learner = rounds.exchange, self._make_learner(roster)
            if not learner.follows(before.learner):
                raise NetworkError(
                    "the coordinator's settings or columns are not those of this agent's model: "
                    "restore them, or start a new model with `grassroots admin reset`"
                )
            if roster.columns == old.columns:
                state, counts = before.state(now), (before.rounds, self._links.round)
                self._exchange_by(learner, roster.epoch, now)
                self.resume(state, counts, now)
            else:
                self._exchange_by(learner, roster.epoch, now).widen_from(before, now)
                self._intake.widen(roster.columns)
            if (stage := self._intake.stage) and roster.learning != old.learning:
                self._intake.note(stage.configure(learner.settings, self._fleet))
        elif roster.learning != old.learning and (stage := self._intake.stage):
            settings = self._make_learner(roster).settings
            self._intake.note(stage.configure(settings, self._fleet))

    def learn(self, now: float) -> float:
        """Do what is due, up to one round, and return when there may be more."""
        if (rounds := self.rounds) is None:
            return math.inf
        links, exchange = self._links, rounds.exchange
        links.release(now)
        wake, before = exchange.attend(now), (exchange.rounds, rounds.open)
        round_at = rounds.advance(now)
        if before != (exchange.rounds, rounds.open):
            wake = exchange.attend(now)
        revision = links.revision
        links.poll(now)
        links.release(now)
        if exchange.starved_until > now:
            wake = min(wake, exchange.starved_until)
        return min(wake, round_at) if links.revision == revision else now

    def _make_learner(self, roster: Roster) -> Learner:
        try:
            settings = Learning.parse(roster.learning)
            return make_learner(
                settings.model_copy(update=settings.within(self._sending)), roster.columns
            )
        except SettingsError as error:
            raise NetworkError(f"the network's settings do not suit this agent: {error}") from None

    def begin(self, roster: Roster, now: float) -> Exchange:
        learner, stage = self._make_learner(roster), self._intake.stage
        if stage:
            self._intake.note(stage.close("reset"))
        self._intake.serve(learner, make_stage(learner.settings, roster.columns), self._fleet)
        return self._exchange_by(learner, roster.epoch, now)

    def _exchange_by(self, learner: Learner, epoch: int, now: float) -> Exchange:
        exchange, settings = make_exchange(learner, self._around, now), learner.settings
        self._pace(settings.budget, settings.interval, now)
        heartbeat_s = max(_LINK_HEARTBEAT_S, 10 * self._session.heartbeat_s)
        self._links.serve(exchange, epoch, len(learner.feature_names), heartbeat_s)
        self.rounds = Rounds(exchange, self._links.injector.pause_s)
        self._schedule.restart()
        return exchange

    def _pace(self, budget: float | None, interval_s: float | None, now: float) -> None:
        self._links.budget.configure(budget, now)
        self._session.heartbeat_s = max(HEARTBEAT_S, interval_s or 0, heartbeat_s_of(budget))

    def resume(
        self, state: tuple[dict[str, Any], Arrays], counts: tuple[int, int], now: float
    ) -> None:
        assert self.rounds is not None
        self.rounds.exchange.restore(*state, now)
        self.rounds.exchange.rounds, self._links.round = counts
