"""The coordinator's state machine. It does no I/O and reads no clock.

Whoever drives it passes in frames (`receive`) and calls `advance`. After that it stores the
membership if `save_due`, and only then sends `outgoing`. Each agent is sent a roster when its own
part of the network changes, and again whenever its report shows that it missed one.
"""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx

from grassroots.coordinator.membership import Member, Membership
from grassroots.coordinator.metrics import Metrics, Reference
from grassroots.coordinator.topology import Topology, metropolis, natural
from grassroots.core.errors import GrassrootsError, MessageError
from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.faults import Fault
from grassroots.core.settings.network import Network
from grassroots.core.throttle import Throttle
from grassroots.learning.registry import check_names, make_learner
from grassroots.protocol.codec import decode, encode
from grassroots.protocol.drops import Drops
from grassroots.protocol.messages import (
    Join,
    Leave,
    Message,
    Peer,
    Receipt,
    Refusal,
    Report,
    Roster,
    heartbeat_s,
    printable,
    report_period_s,
)

log = logging.getLogger(__name__)
HEARTBEATS_TO_DEATH = 5
# Agents that come or go together are handled in one change of topology.
_REWIRE_PERIOD_S = 0.1
_REFUSALS_MAX = 20
_STOPPED = "it was stopped"


@dataclass
class Contact:
    """What is known of a member since this coordinator started."""

    heard_at: float
    joined: bool = False
    roster: Roster | None = None
    farewell: str | None = None
    """Why it left, if it said so."""


class Coordinator:
    def __init__(
        self,
        settings: Network,
        membership: Membership,
        secret: bytes,
        now: float,
        *,
        quorum: int = 1,
        planned: Collection[str] = (),
        reference: Reference | None = None,
    ) -> None:
        """Learning starts once `quorum` agents are there. `planned` names those known to come."""
        check_names(settings.learning)
        self.settings, self.membership, self.secret = settings, membership, secret
        self.outgoing: list[tuple[str, bytes]] = []
        self.save_due = False
        self.origin = now
        """Time zero for faults and metrics: when learning started, or this coordinator did."""
        self.timeline: list[Fault] = list(settings.timeline)
        self.topology = Topology(settings.topology, settings.seed)
        self.graph = nx.Graph()
        self.contacts = {key: Contact(now) for key in membership.members}
        self.refusals: dict[str, tuple[float, str]] = {}
        """The time and the reason, for the names that were last turned away."""
        self.metrics, self.drops = Metrics(reference, centred=settings.monitor), Drops()
        self.heartbeat_s = heartbeat_s(settings.interval)
        self._quorum, self._planned = quorum, frozenset(planned)
        self._learning = settings.learning.model_dump(exclude_defaults=True)
        self._serial, self._speaker = 0, ""
        self._rewire_at, self._rewired_at = now, -math.inf
        self._sweep_at, self._sample_at, self._sampled_at = now, math.inf, -math.inf
        self._throttle = Throttle(5)
        self.topology.check(self._planned | {m.name for m in membership.members.values()})
        if membership.columns:
            self._adopt_columns(membership.columns)

    def receive(self, key: str, frame: bytes, now: float) -> None:
        member = self.membership.members.get(key)
        try:
            match decode(frame):
                case Join() as join:
                    self._join(key, join, now)
                case Report() as report:
                    self._report(key, member, report, now)
                case Leave(incarnation, reason) if member and incarnation == member.incarnation:
                    self.contacts[key].farewell = reason or _STOPPED
                    self._lose(member, now)
                case _:
                    raise MessageError("stranger", "the sender has no business with this message")
        except MessageError as error:
            self.drops.count(error, member.name if member else "an unknown key", now)

    def advance(self, now: float) -> float:
        """Do what is due, and return when to be called again at the latest."""
        if now >= self._sweep_at:
            self._sweep(now)
        if now >= self._rewire_at:
            self._rewire(now)
        if now >= self._sample_at:
            self.sample(now)
        return self.due

    @property
    def due(self) -> float:
        return min(self._sweep_at, self._rewire_at, self._sample_at)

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
        self.metrics.agents.pop(member.name, None)
        self.save_due = True
        self.changed(now)

    def reset(self, now: float) -> None:
        """Start a new model. Every agent joins again, and the first names the columns."""
        self.membership.reset()
        self.metrics.agents.clear()
        self.metrics.model = None
        for key, contact in self.contacts.items():
            contact.joined = False
            self._send(key, Receipt(False, 0, False, 0))
        self.save_due = True

    def _join(self, key: str, join: Join, now: float) -> None:
        try:
            member = self.membership.admit(
                key, join, self.secret, self.topology.check, self._adopt_columns
            )
        except GrassrootsError as error:
            self._refuse(key, join.name, printable(str(error)), now)
            return
        if not (key in self.contacts and self.contacts[key].joined):
            log.info("%s joined", member.name)
        self.contacts[key] = Contact(now, joined=True)
        self.refusals.pop(member.name, None)
        # The roster may be a while, and the agent should know meanwhile that it was heard.
        self._send(key, Receipt(True, self._size, False, 0))
        self.changed(now)

    def _refuse(self, key: str, name: str, reason: str, now: float) -> None:
        self._send(key, Refusal(reason))
        self.refusals.pop(name, None)
        self.refusals[name] = (now, reason)
        if len(self.refusals) > _REFUSALS_MAX:
            del self.refusals[next(iter(self.refusals))]
        if self._throttle.allows("refusal", now):
            log.warning("refused %s: %s", name, reason)

    def _adopt_columns(self, columns: Sequence[str]) -> None:
        self.metrics.manifold = make_learner(self.settings.learning, columns).manifold

    def _report(self, key: str, member: Member | None, report: Report, now: float) -> None:
        contact = self.contacts.get(key)
        if not (member and contact and contact.joined and report.incarnation == member.incarnation):
            self._send(key, Receipt(False, 0, False, 0))
            return
        contact.heard_at = now
        if contact.roster is not None and report.serial != contact.roster.serial:
            self._send(key, contact.roster._replace(elapsed_s=now - self.origin))
        # Until it has this epoch's roster, an agent is reporting on a model that was reset.
        if member.name not in self.metrics.agents and not (
            contact.roster and report.serial == contact.roster.serial
        ):
            return
        self.metrics.record(member.name, report, self.membership.columns, now - self.origin)
        seen = self.metrics.agents[member.name]
        if seen.point is not None and self._speaker not in self.graph:
            self._speaker = member.name
        self._send(key, Receipt(True, self._size, member.name == self._speaker, seen.alarms))
        if report.arrays is not None and self._sample_at == math.inf:
            # Agents report at about the same moments, so the sample waits for the rest of them.
            period_s = report_period_s(self.settings.report, now - self.origin)
            self._sample_at = max(now + period_s / 4, self._sampled_at + period_s * 3 / 4)

    def _sweep(self, now: float) -> None:
        # After a stall of its own, the coordinator cannot tell who else was silent.
        stalled = now - self._sweep_at > self.heartbeat_s
        self._sweep_at = now + self.heartbeat_s / 2
        for key, member in self.membership.members.items():
            contact = self.contacts[key]
            if member.present and stalled:
                contact.heard_at = now
            elif member.present and now - contact.heard_at > HEARTBEATS_TO_DEATH * self.heartbeat_s:
                self._lose(member, now)

    def _lose(self, member: Member, now: float) -> None:
        contact = self.contacts[member.key]
        level = logging.INFO if contact.farewell == _STOPPED else logging.WARNING
        log.log(level, "%s is gone: %s", member.name, contact.farewell or "it fell silent")
        member.present, contact.joined, contact.roster = False, False, None
        self.changed(now)

    @property
    def _size(self) -> int:
        return max(self.membership.enrolments, len(self._planned), 1)

    def _rewire(self, now: float) -> None:
        self._rewire_at, self.save_due = math.inf, True
        membership = self.membership
        present = {member.name: member for member in membership.members.values() if member.present}
        if not membership.columns or not (membership.started or len(present) >= self._quorum):
            return
        if not membership.started:
            membership.started, self.origin = True, now
        self._rewired_at = now
        names = self._planned | {member.name for member in membership.members.values()}
        hidden = {name for name, member in present.items() if member.address is None}
        self.graph = self.topology.links(names, present, hidden)
        if (parts := nx.number_connected_components(self.graph)) > 1:
            log.warning("the topology is split into %d parts, which cannot agree", parts)
        shared = self._shared_part()
        for name, weights in metropolis(self.graph).items():
            peers = [(present[peer], weights[peer]) for peer in sorted(weights, key=natural)]
            self._hand_out(present[name], peers, shared, now)

    def _shared_part(self) -> dict[str, Any]:
        return {
            "epoch": self.membership.epoch,
            "columns": self.membership.columns,
            "learning": self._learning,
            "revoked": tuple(self.membership.revoked[-AGENTS_MAX:]),
            "faults": tuple(fault.model_dump(exclude_defaults=True) for fault in self.timeline),
            "report_s": self.settings.report,
        }

    def _hand_out(
        self, member: Member, peers: list[tuple[Member, float]], shared: dict[str, Any], now: float
    ) -> None:
        contact = self.contacts[member.key]
        content: dict[str, Any] = shared | {
            "slot": member.slot,
            "peers": tuple(Peer(p.name, p.key, p.address, weight) for p, weight in peers),
            "accepted": member.accepted,
        }
        if contact.joined and (
            not contact.roster or contact.roster._replace(**content) != contact.roster
        ):
            self._serial += 1
            contact.roster = Roster(
                serial=self._serial, members=self._size, elapsed_s=now - self.origin, **content
            )
            self._send(member.key, contact.roster)

    def _send(self, key: str, message: Message) -> None:
        self.outgoing.append((key, encode(message)))
