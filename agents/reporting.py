"""What an agent tells the coordinator about itself. A report carries only what has changed."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from grassroots.agents.clock import Clock
from grassroots.agents.intake import Intake
from grassroots.agents.neighbourhood import Neighbourhood
from grassroots.agents.rounds import Rounds
from grassroots.agents.session import Identity, Session
from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import SettingsError
from grassroots.core.limits import MESSAGE_BYTES_MAX, NAME_CHARS_MAX
from grassroots.geometry.grassmann import Grassmann
from grassroots.protocol.codec import encode, encode_arrays
from grassroots.protocol.drops import Drops
from grassroots.protocol.link import is_down
from grassroots.protocol.messages import (
    METRICS_MAX,
    TEXTS_MAX,
    Counters,
    Join,
    LinkReport,
    Message,
    Report,
    Shortfall,
    printable,
)

# A whole model is large, and only people look at the coordinator's copy.
_MODEL_PERIOD_S = 1.0
# Counters alone are worth a report only once in this many heartbeats.
_ROUTINE_BEATS = 20
# An agent that its budget will soon let go on is only slow.
_STARVED_S = 5.0
# Under a tight budget, reports are this many heartbeats apart, to leave it to the model.
_STARVED_BEATS = 8
# In deviations. Agents are unlike only by several, so a smaller change is not worth a report.
_PROFILE_CHANGE = 0.5
# A smaller array costs little in double precision, which resolves a closer agreement.
_COMPACT_SIZE_MIN = 1024


def _compact(array: Array) -> Array:
    """Single precision for a large array, where its values allow it."""
    fits = array.size > _COMPACT_SIZE_MIN and 1e-15 < float(np.abs(array).max()) < 1e15
    return array.astype(np.float32 if fits else np.float64)


def reportable(metrics: Mapping[str, float]) -> dict[str, float]:
    """A learner's metrics as a report carries them, less any that is not finite for now."""
    if len(metrics) > METRICS_MAX:
        raise SettingsError(f"the method has {len(metrics)} metrics: the limit is {METRICS_MAX}")
    for name, value in metrics.items():
        is_named = isinstance(name, str) and name.isprintable() and 0 < len(name) <= NAME_CHARS_MAX
        if not (is_named and isinstance(value, Real)):
            raise SettingsError(f"the method's metric {name!r} is not a short name with a number")
    return {name: float(value) for name, value in metrics.items() if math.isfinite(value)}


class Reporter:
    def __init__(
        self,
        identity: Identity,
        session: Session,
        intake: Intake,
        links: Neighbourhood,
        clock: Clock,
        unreachable: Callable[[str], bool],
    ) -> None:
        self.drops = Drops()
        self.problems: dict[str, str] = {}
        """What only the host can know, such as a full disk, by topic."""
        self.tallies = Counters()
        """Likewise. The fields that the agent knows itself are left at 0."""
        self.bytes_reported = 0
        self._session, self._intake, self._links, self._clock = session, intake, links, clock
        self._identity, self._unreachable = identity, unreachable
        self._number, self._starved_since_s = 0, 0.0
        self._profile: Array | None = None
        self._profiles = 0
        self.forget()

    def forget(self) -> None:
        """The coordinator may have restarted, so tell it everything again."""
        self._known: dict[str, Any] = {}
        """What the coordinator has of each field. For the arrays, their revision."""
        self._unconfirmed: dict[str, Any] | None = None
        self._told: tuple[Any, ...] = ()
        self._standing: tuple[Any, ...] = ()
        self._reported_at = self._model_at = -math.inf

    def forget_profile(self) -> None:
        """The one that it last sent cannot be compared with one of other columns."""
        self._profile = None

    def confirm(self, number: int) -> None:
        if number == self._number and self._unconfirmed is not None:
            self._known, self._unconfirmed = self._known | self._unconfirmed, None

    def talk(self, serial: int, rounds: Rounds, now: float, *, idle: bool) -> float:
        """Report or beat if either is due, and return when the next is."""
        session, news_at = self._session, self._news_at(rounds, now, idle=idle)
        if now >= news_at or (now >= session.beat_at and self._is_due(rounds, now)):
            self.tell(self._report(serial, rounds, now), now)
            session.reported(now)
            news_at = self._news_at(rounds, now, idle=False)
        elif now >= session.beat_at:
            self.tell(session.beat(serial, self._intake.rows, now), now)
        return min(news_at, session.beat_at)

    def tell(self, message: Message, now: float) -> None:
        frame, budget = encode(message), self._links.budget
        self._session.sent(now)
        if not isinstance(message, Join) or budget.covers(len(frame), now):
            budget.spend(len(frame), now)
            self.bytes_reported += len(frame)
            self._links.frames.append((self._identity.coordinator, frame))

    def _news_at(self, rounds: Rounds, now: float, *, idle: bool) -> float:
        """When to report, if the estimate, the ledger or the links have changed."""
        session, exchange = self._session, rounds.exchange
        is_done = idle and self._is_done(rounds, now)
        if not session.urgent and self._told == self._news(rounds, is_done):
            is_owed = session.wants_model and self._sent("model") != exchange.revision
            if not is_owed:
                return math.inf
            return max(
                session.report_at(self._pause_s(rounds, now)), self._model_at + _MODEL_PERIOD_S
            )
        # A network with no pause between rounds is racing to an end, which should be seen soon.
        session.urgent |= is_done and exchange.settings.interval == 0
        return session.report_at(self._pause_s(rounds, now))

    def _is_due(self, rounds: Rounds, now: float) -> bool:
        """Whether a heartbeat should be a whole report."""
        if now >= self._reported_at + _ROUTINE_BEATS * self._session.heartbeat_s:
            return True
        is_missed = self._unconfirmed is not None or bool(self._session.events)
        return is_missed or self._standing != self._measure_standing(rounds, now)

    def counters(self, rounds: Rounds | None) -> Counters:
        if rounds is None:
            return Counters()
        return self.tallies._replace(
            rounds=rounds.exchange.rounds,
            rows=self._intake.rows,
            bytes_sent=self._links.bytes_sent,
            messages_used=rounds.exchange.messages_used,
            age_total=rounds.exchange.age_total,
            waiting_s=rounds.waiting_s,
            bytes_reported=self.bytes_reported,
        )

    def links(self, rounds: Rounds, now: float) -> tuple[LinkReport, ...]:
        is_starved = self._is_starved(rounds, now)
        return tuple(
            link.report(
                pending=not is_starved and (bool(link.outbox) or rounds.exchange.owes(link, now)),
                unreachable=self._unreachable(key),
            )
            for key, link in self._links.links.items()
        )

    def _report(self, serial: int, rounds: Rounds, now: float) -> Report:
        exchange, session, busy = rounds.exchange, self._session, self._is_busy(rounds, now)
        fields: dict[str, Any] = {
            "counters": self.counters(rounds),
            "heartbeat_s": session.heartbeat_s,
            "drops": dict(self.drops.counts),
            "links": self.links(rounds, now),
            "problems": tuple(map(printable, self._problems_to_tell()))[:TEXTS_MAX],
            "books": exchange.books(),
            "copies": exchange.copies(),
            "shortfall": self._shortfall(rounds, now),
            "notes": tuple(map(printable, exchange.learner.notes))[:TEXTS_MAX],
            "profile": self._profile_revision((self._intake.stage or exchange).profile()),
            "point": exchange.revision,
            "metrics": reportable(exchange.shown(now).metrics()),
        }
        if session.wants_model and now >= self._model_at + _MODEL_PERIOD_S:
            fields["model"] = exchange.revision
        # A report that was not confirmed may have arrived or not, so its fields are unknown.
        for name in self._unconfirmed or ():
            self._known.pop(name, None)
        changes = {name: value for name, value in fields.items() if self._known.get(name) != value}
        self._unconfirmed, self._number = dict(changes), self._number + 1
        for name, arrays_of in (("point", self._point), ("model", self._model)):
            if name in changes:
                changes[name] = arrays_of(rounds, now)
        if "profile" in changes:
            profile = {} if self._profile is None else {"profile": self._profile}
            changes["profile"] = self._packed(profile, now)
        if self._links.budget.is_tight(now):
            # What the budget kept back is still owed.
            self._unconfirmed = {
                k: v for k, v in self._unconfirmed.items() if changes[k] is not None
            }
        self._reported_at, self._standing = now, self._measure_standing(rounds, now)
        self._told = self._news(rounds, self._is_done(rounds, now))
        stage = self._intake.stage
        head = (
            self._identity.incarnation,
            serial,
            self._number,
            busy,
            self._intake.source_state(now),
        )
        watch = (stage.standing, stage.warm_up_left) if stage else (0, 0)
        return Report(*head, bool(stage and stage.alarm), session.unsent(), *watch, **changes)

    def _profile_revision(self, profile: Array | None) -> int:
        """It goes up when some column has changed by enough to matter in a comparison."""
        old = self._profile
        if profile is None or old is None:
            is_same = profile is old
        else:
            is_same = bool((np.abs(profile - old)[:2] <= _PROFILE_CHANGE * old[1]).all())
        if not is_same:
            self._profile, self._profiles = profile, self._profiles + 1
        return self._profiles

    def _sent(self, name: str) -> Any:
        return (self._unconfirmed or {}).get(name, self._known.get(name))

    def _news(self, rounds: Rounds, is_done: bool) -> tuple[Any, ...]:
        """The counts of an idle agent's links show the coordinator that nothing is under way."""
        exchange, links = rounds.exchange, self._links
        counts = is_done and [(k.sent, k.received, len(k.outbox)) for k in links.links.values()]
        return exchange.revision, exchange.books_revision, links.revision, counts

    def _measure_standing(self, rounds: Rounds, now: float) -> tuple[Any, ...]:
        links, is_free = self._links.links.items(), not self._links.budget.is_tight(now)
        return (
            self._intake.source_state(now),
            self._is_warming_up,
            *self._problems_to_tell(),
            self._is_starved(rounds, now),
            # Resends that were told of late would pass for present ones.
            [(self._unreachable(key), is_down(k), is_free and k.resent) for key, k in links],
        )

    def _problems_to_tell(self) -> list[str]:
        """That the coordinator is away is no longer true by the time it reads of it."""
        return [problem for topic, problem in self.problems.items() if topic != "coordinator"]

    @property
    def _is_warming_up(self) -> bool:
        return bool(self._intake.stage and self._intake.stage.warm_up_left)

    def _is_done(self, rounds: Rounds, now: float) -> bool:
        if self._is_busy(rounds, now):
            return False
        is_waiting = any(link.outbox for link in self._links.links.values() if link.up)
        return not is_waiting or self._is_starved(rounds, now)

    def _is_busy(self, rounds: Rounds, now: float) -> bool:
        exchange = rounds.exchange
        if rounds.open or self._session.events or not (self._intake.ended or exchange.exhausted):
            return True
        if not exchange.exhausted and exchange.has_work(now):
            return True
        return exchange.is_unfinished(now) and not self._is_starved(rounds, now)

    def _is_starved(self, rounds: Rounds, now: float) -> bool:
        until = rounds.exchange.starved_until
        return until > now + _STARVED_S or (until > now and self._starved_since_s > 0)

    def _pause_s(self, rounds: Rounds, now: float) -> float:
        if self._links.budget.is_tight(now) or self._starved_since_s:
            return _STARVED_BEATS * self._session.heartbeat_s
        return rounds.exchange.settings.interval or 0.0

    def _shortfall(self, rounds: Rounds, now: float) -> Shortfall:
        if not self._is_starved(rounds, now):
            self._starved_since_s = 0.0
            return Shortfall()
        self._starved_since_s = self._starved_since_s or max(self._clock.read(now), 1e-3)
        return Shortfall(min(rounds.exchange.withheld(now), 1e30), self._starved_since_s)

    def _point(self, rounds: Rounds, now: float) -> bytes | None:
        learner = rounds.exchange.shown(now)
        if (point := learner.point()) is None:
            return self._packed({}, now)
        # Rounding leaves a basis a basis, but may take any other point off its manifold.
        is_basis = isinstance(learner.manifold, Grassmann)
        return self._packed({"point": _compact(point) if is_basis else point * 1.0}, now)

    def _model(self, rounds: Rounds, now: float) -> bytes | None:
        if (model := rounds.exchange.shown(now).model()) is None:
            return self._packed({}, now)
        self._model_at = now
        arrays = model.to_arrays().items()
        numbers = {k: a for k, a in arrays if a.dtype.kind in "fiub" and not k.startswith("rare.")}
        return self._packed(
            {k: _compact(a) if k == "factor" else a * 1.0 for k, a in numbers.items()}, now
        )

    def _packed(self, arrays: Arrays, now: float) -> bytes | None:
        """Half the limit, so that a point and a model fit in one frame."""
        size = sum(array.nbytes for array in arrays.values())
        fits = size < MESSAGE_BYTES_MAX // 2 and self._links.budget.covers(4 * size, now)
        return encode_arrays(arrays) if fits else None
