"""The coordinator's state machine. It does no I/O and reads no clock.

Whoever drives it passes in frames (`receive`), calls `advance`, and carries out the effects that
it returns. Each agent is sent a roster when its own part of the network changes, and again whenever
its report shows that it missed one.
"""

import logging
import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import networkx as nx

from grassroots.coordinator.accounts import Accounts
from grassroots.coordinator.columns import judge, remarks_on
from grassroots.coordinator.contact import Contact
from grassroots.coordinator.events import Events, History, Moment, Write
from grassroots.coordinator.likeness import Likeness
from grassroots.coordinator.membership import Member, Membership
from grassroots.coordinator.metrics import Metrics, Reference
from grassroots.coordinator.rosters import add_errands, own_part, shared_part
from grassroots.coordinator.speaker import Speaker
from grassroots.coordinator.wiring import Wiring
from grassroots.core.columns import listing
from grassroots.core.errors import GrassrootsError, MessageError
from grassroots.core.settings.commands import Network
from grassroots.core.settings.faults import Fault
from grassroots.core.throttle import Throttle
from grassroots.learning.registry import check_names, make_learner
from grassroots.protocol.codec import VersionError, decode, encode
from grassroots.protocol.drops import Drops
from grassroots.protocol.effects import Send, Step
from grassroots.protocol.messages import (
    HEARTBEAT_S,
    Beat,
    Join,
    Leave,
    Message,
    Receipt,
    Refusal,
    Report,
    Roster,
    printable,
    report_period_s,
)

log = logging.getLogger(__name__)
# Two heartbeats in a row may be lost, and the third a little late.
_HEARTBEATS_TO_DEATH = 10 / 3
# Agents that come or go together are handled in one change of topology.
_REWIRE_PERIOD_S = 0.1
# Anyone can be refused under any name, so only the latest are kept.
_REFUSALS_MAX = 20
_STOPPED = "it was stopped"


class Save(NamedTuple):
    """Store this, before anything is sent."""

    membership: Membership


class Coordinator:
    def __init__(
        self,
        settings: Network,
        membership: Membership,
        secret: bytes,
        now: float,
        time_of_day_s: float,
        *,
        quorum: int = 1,
        planned: Collection[str] = (),
        reference: Reference | None = None,
        history: History | None = None,
    ) -> None:
        """Learning starts once `quorum` agents are there. `planned` names those known to come."""
        check_names(settings.learning)
        self.settings, self.membership, self.secret = settings, membership, secret
        self.accounts, self.conserves, self.waits = Accounts(membership), False, False
        self._outgoing: list[tuple[str, bytes]] = []
        self._is_unsaved, self._clock_offset_s = False, time_of_day_s - now
        self.origin = now
        """Time zero for faults and metrics: when learning started, or this coordinator did."""
        self.timeline: list[Fault] = list(settings.timeline)
        self.wiring = Wiring(settings)
        self.graph = nx.Graph()
        self.heartbeat_s = max(HEARTBEAT_S, settings.interval or 0)
        self.contacts = {key: Contact(now) for key in membership.members}
        self.refusals: dict[str, tuple[float, str]] = {}
        """The time and the reason, for the names that were last turned away."""
        self.metrics, self.drops = Metrics(reference, centred=settings.monitor), Drops()
        self.events = Events(history, time_of_day_s)
        self._quorum, self._planned = quorum, frozenset(planned)
        self._learning = settings.learning.model_dump(exclude_defaults=True)
        self._serial, self._speaker = 0, Speaker()
        self._rewire_at, self._rewired_at = now, -math.inf
        self._sweep_at, self._sample_at, self._sampled_at = now, math.inf, -math.inf
        self._throttle, self._is_cast = Throttle(5), False
        self.wiring.check(self._names, whole=bool(planned))
        settings.casting(self._planned or list(map(str, range(quorum))), settings.seed)
        if membership.columns:
            self._adopt_columns(membership.columns)

    def receive(self, key: str, frame: bytes, now: float) -> None:
        member = self.membership.members.get(key)
        try:
            match decode(frame):
                case Join() as join:
                    self._join(key, join, now)
                case Report() | Beat() as report:
                    self._report(key, member, report, now)
                case Leave(incarnation, reason) if member and incarnation == member.incarnation:
                    self.contacts[key].farewell = reason or _STOPPED
                    self._lose(member, now)
                case _:
                    raise MessageError("stranger", "the sender has no business with this message")
        except MessageError as error:
            self.drops.count(error, member.name if member else "an unknown key", now)
            if isinstance(error, VersionError):
                self._outgoing.append((key, error.refusal))
                self._note_refusal(member.name if member else "an unknown agent", error.reason, now)

    def advance(self, now: float) -> Step[Write | Save | Send]:
        """Do what is due."""
        if now >= self._sweep_at:
            self._sweep(now)
        if now >= self._rewire_at:
            self._rewire(now)
        begun = [f for f in self.timeline if f.lie and f.at <= self.elapsed_s(now)]
        self.metrics.liars.update(*(fault.agents for fault in begun))
        if now >= self._sample_at:
            self.sample(now)
        effects: list[Write | Save | Send] = [*self.events.unwritten()]
        effects += [Save(self.membership)] if self._is_unsaved else []
        effects += [Send(self._outgoing)] if self._outgoing else []
        self._is_unsaved, self._outgoing = False, []
        return Step(effects, min(self._sweep_at, self._rewire_at, self._sample_at))

    def time_s(self, now: float) -> float:
        """The network's clock."""
        return now + self._clock_offset_s

    @property
    def settled(self) -> bool:
        """Whether the rosters that were sent are the current ones."""
        return self.membership.started and self._rewire_at == math.inf

    def elapsed_s(self, now: float) -> float:
        """The time on the faults' timeline, which stands still until learning starts."""
        return now - self.origin if self.membership.started else 0.0

    def changed(self, now: float) -> None:
        """Something that goes into rosters has changed."""
        self._rewire_at = min(self._rewire_at, max(now, self._rewired_at + _REWIRE_PERIOD_S))

    def sample(self, now: float) -> None:
        self._sample_at, self._sampled_at = math.inf, now
        self.metrics.sample(list(self.graph), now - self.origin)

    def remove(self, member: Member, now: float, *, revoke: bool) -> None:
        self.membership.remove(member, revoke=revoke)
        del self.contacts[member.key]
        self.metrics.drop(member.name)
        self.events.drop(member.name, self._moment(now))
        self.accounts.drop(member.name)
        self._is_unsaved = True
        self.changed(now)

    def forget(self, name: str, now: float) -> None:
        """An agent that has gone leaves the network as well as the model."""
        self.membership.forget(name, self.time_s(now))
        for member in [
            m for m in self.membership.members.values() if m.name == name and not m.present
        ]:
            self.remove(member, now, revoke=False)
        self.changed(now)

    def reset(self, now: float) -> None:
        """Start a new model. Every agent joins again, and the first names the columns."""
        self.membership.reset(self.time_s(now))
        self.accounts = Accounts(self.membership)
        self.metrics.reset()
        self.events.reset(self._moment(now))
        self._speaker = Speaker()
        for key, contact in self.contacts.items():
            contact.joined = False
            self._send(key, Receipt(False))
        self._is_unsaved = True

    def configure(self, settings: Network, now: float) -> None:
        """Go on under other settings, which the model must allow."""
        wiring = self.wiring.under(settings)
        wiring.check(self._names)
        if self.membership.columns:
            wiring.check_learner(make_learner(settings.learning, self.membership.columns))
        self.wiring = wiring
        self.settings, self.heartbeat_s = settings, max(HEARTBEAT_S, settings.interval or 0)
        self._learning = settings.learning.model_dump(exclude_defaults=True)
        if self.membership.columns:
            self._adopt_columns(self.membership.columns)
        self.changed(now)

    def mute(self, member: Member, duration_s: float, now: float) -> None:
        """A duration of 0 ends a mute."""
        member.muted_until_s = self.time_s(now) + duration_s if duration_s else 0.0
        if not duration_s:
            self.events.unmute(member.name, self._moment(now))
        self.changed(now)

    def is_muted(self, member: Member, now: float) -> bool:
        return self.time_s(now) < member.muted_until_s

    def _moment(self, now: float) -> Moment:
        return Moment(self.time_s(self.origin), self.time_s(now))

    def _join(self, key: str, join: Join, now: float) -> None:
        try:
            member = self.membership.admit(
                key, join, self.secret, self.wiring.check, lambda: self._take_columns(join)
            )
        except GrassrootsError as error:
            self._send(key, Refusal(reason := printable(str(error))))
            self._note_refusal(join.name, reason, now)
            return
        if not (key in self.contacts and self.contacts[key].joined):
            log.info("%s joined", member.name)
        member.heartbeat_s = max(self.heartbeat_s, join.heartbeat_s)
        remarks = remarks_on(join, self.membership.columns, self.settings.learning)
        for remark in set(remarks).difference(self.contacts.get(key, Contact(now)).remarks):
            log.warning("at %s, %s", member.name, remark)
        self.contacts[key] = Contact(
            now, joined=True, arrived=join.arrived, version=join.version, remarks=remarks
        )
        self.events.arrive(member.name, self._moment(now), muted=self.is_muted(member, now))
        self.refusals.pop(member.name, None)
        # The roster may be a while, and the agent should know meanwhile that it was heard.
        self._send(key, Receipt(True, members=self._size, time_s=self.time_s(now)))
        self.changed(now)

    def _note_refusal(self, name: str, reason: str, now: float) -> None:
        self.refusals.pop(name, None)
        self.refusals[name] = (now, reason)
        if len(self.refusals) > _REFUSALS_MAX:
            del self.refusals[next(iter(self.refusals))]
        if self._throttle.allows("refusal", now):
            log.warning("refused %s: %s", name, reason)

    def _take_columns(self, join: Join) -> None:
        membership, old = self.membership, self.membership.columns
        if (columns := judge(join, old, membership.epoch, self.settings.learning)) == old:
            return
        self._adopt_columns(columns)
        membership.columns = columns
        if old:
            log.info("%s brings the columns %s", join.name, listing(columns[len(old) :]))
            # What agents report is of the old columns until they have had a new roster.
            self.metrics.likeness, self.metrics.reference = Likeness(), None
            for seen in self.metrics.agents.values():
                seen.point = None
            for contact in self.contacts.values():
                contact.roster = None

    def _adopt_columns(self, columns: Sequence[str]) -> None:
        learner = make_learner(self.settings.learning, columns)
        self.wiring.check_learner(learner)
        self.metrics.manifold, self.conserves = learner.manifold, learner.conserves
        self.waits = learner.settings.waits
        self.membership.identity = learner.identity

    def _report(self, key: str, member: Member | None, report: Report | Beat, now: float) -> None:
        contact = self.contacts.get(key)
        is_old = member and isinstance(report, Report) and report.incarnation != member.incarnation
        if not (member and contact and contact.joined) or is_old:
            self._send(key, Receipt(False))
            return
        contact.heard_at, name = now, member.name
        is_current = contact.roster is not None and report.serial == contact.roster.serial
        if contact.roster is not None and not is_current:
            self._send_roster(key, contact.roster, now)
        # Until it has this epoch's roster, an agent is reporting on a model that was reset.
        if is_current and isinstance(report, Report):
            self._record(member, report, now)
        elif isinstance(report, Beat) and self.metrics.beat(name, report.rows):
            self._sample_at = min(self._sample_at, max(now, self._sampled_at + self.heartbeat_s))
        seen = self.metrics.agents.get(name)
        if seen and seen.point is not None and self._speaker.name not in self.graph:
            self._speaker.name = name
            self._speaker.doubt()
        wants_model = name == self._speaker.name
        is_awaited = isinstance(report, Report) or report.ask or wants_model != contact.speaks
        if seen and is_awaited:
            contact.speaks, taken = wants_model, seen.report.number * is_current
            events = self.events.acknowledged(seen.report) if is_current else 0
            self._send(key, Receipt(True, taken, events, self._size, wants_model, self.time_s(now)))

    def _record(self, member: Member, report: Report, now: float) -> None:
        name = member.name
        if name != self._speaker.name and self._speaker.name in self.graph:
            # It has yet to hear that another speaks for the network.
            report = report._replace(model=None)
        if report.notes is not None:
            report = report._replace(notes=self.contacts[member.key].remarks + report.notes)
        self.metrics.record(name, report, self.membership.columns)
        self._speaker.hear(name, self.metrics.agents[name])
        is_muted = self.is_muted(member, now)
        self.events.settle(name, report, len(self.graph), self._moment(now), muted=is_muted)
        if report.profile is not None and self.settings.monitor:
            self.changed(now)
        if report.heartbeat_s not in (None, member.heartbeat_s):
            member.heartbeat_s, self._is_unsaved = report.heartbeat_s or HEARTBEAT_S, True
        if self.conserves and self.accounts.record(name, report.books, report.copies):
            self.changed(now)
        if report.point or report.counters:
            # Agents report at about the same moments, so the sample waits for the rest of them.
            period_s = report_period_s(self.settings.report, now - self.origin)
            due = max(now + period_s / 4, self._sampled_at + period_s * 3 / 4)
            self._sample_at = min(self._sample_at, due)

    def _sweep(self, now: float) -> None:
        # After a stall of its own, the coordinator cannot tell who else was silent.
        stalled = now - self._sweep_at > self.heartbeat_s
        self._sweep_at = now + self.heartbeat_s / 3
        self._speaker.review(self.graph, self.metrics.agents)
        for key, member in self.membership.members.items():
            contact = self.contacts[key]
            if member.muted_until_s and not self.is_muted(member, now):
                self.mute(member, 0, now)
            if member.present and stalled:
                contact.heard_at = now
            elif (
                member.present
                and now - contact.heard_at > _HEARTBEATS_TO_DEATH * member.heartbeat_s
            ):
                self._lose(member, now)

    def _lose(self, member: Member, now: float) -> None:
        contact = self.contacts[member.key]
        level = logging.INFO if contact.farewell == _STOPPED else logging.WARNING
        log.log(level, "%s is gone: %s", member.name, contact.farewell or "it fell silent")
        member.present, contact.joined, contact.roster = False, False, None
        left, muted = contact.farewell == _STOPPED, self.is_muted(member, now)
        self.events.depart(member.name, contact.farewell, self._moment(now), left=left, muted=muted)
        self.accounts.drop(member.name)
        self.changed(now)

    @property
    def _names(self) -> frozenset[str]:
        return self._planned | {member.name for member in self.membership.members.values()}

    @property
    def _size(self) -> int:
        return max(self.membership.enrolments, len(self._planned), 1)

    def _rewire(self, now: float) -> None:
        self._rewire_at, self._is_unsaved = math.inf, True
        membership = self.membership
        present = {member.name: member for member in membership.members.values() if member.present}
        if not membership.columns or not (membership.started or len(present) >= self._quorum):
            return
        if not membership.started:
            membership.started, self.origin = True, now
        self._rewired_at = now
        names = self._names
        if not self._is_cast:
            # The liars and stragglers are chosen once, from the agents that learning starts with.
            self._is_cast = True
            self.timeline += self.settings.casting(names, self.settings.seed)
        hidden = {name for name, member in present.items() if member.address is None}
        self.graph, wires = self.wiring.wire(names, present, hidden)
        self._speaker.doubt()
        if (parts := nx.number_connected_components(self.graph)) > 1:
            log.warning("the topology is split into %d parts, which cannot agree", parts)
        joined = [name for name, member in present.items() if self.contacts[member.key].joined]
        membership.founder = membership.founder or min(joined, default=None)
        membership.reset_s = membership.reset_s or self.time_s(now)
        wards = self.accounts.assign(present) if self.conserves else {}
        add_errands(wires, self.accounts.errands)
        shared = shared_part(self.settings, membership, self.timeline)
        contacts = {name: self.contacts[member.key] for name, member in present.items()}
        delays, likeness = self.wiring.delays(names, wires), self.metrics.likeness
        can_compare = self.settings.monitor and likeness.covers(self._with_rows(present))
        for name, member in present.items():
            own = own_part(member, present, contacts, wires[name]) | {
                "learning": self._learning | member.settings,
                "founder": name == membership.founder,
                "faults": shared["faults"] + delays[name],
                "wards": tuple(wards.get(name, ())),
                "unlike": likeness.oddities(name, membership.columns) if can_compare else None,
            }
            self._hand_out(member, shared | own, now)

    def _with_rows(self, names: Collection[str]) -> int:
        seen = self.metrics.agents
        return sum(name not in seen or seen[name].report.source != "none" for name in names)

    def _hand_out(self, member: Member, content: dict[str, Any], now: float) -> None:
        contact = self.contacts[member.key]
        if contact.joined and (
            not contact.roster or contact.roster._replace(**content) != contact.roster
        ):
            self._serial += 1
            contact.roster = Roster(serial=self._serial, members=self._size, elapsed_s=0, **content)
            self._send_roster(member.key, contact.roster, now)

    def _send_roster(self, key: str, roster: Roster, now: float) -> None:
        roster = roster._replace(elapsed_s=now - self.origin, time_s=self.time_s(now))
        self._send(key, roster._replace(trained=self.metrics.model is not None))

    def _send(self, key: str, message: Message) -> None:
        self._outgoing.append((key, encode(message)))
