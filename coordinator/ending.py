"""Whether a network whose sources end has finished.

An agent's report is old by the time it is read: the agent may have been sent an item since.
That shows as a mismatch between the two ends' counts for a link, so the counts are compared.
"""

import math
from collections.abc import Collection

from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.reach import strikes
from grassroots.core.settings.faults import Fault
from grassroots.protocol.link import is_down


class Ending:
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._laggard: str | None = None
        self._elapsed_s = 0.0

    def reached(self, names: Collection[str], now: float) -> bool:
        """Whether the network consists of these agents, and none of them has anything to do."""
        coordinator, members = self._coordinator, self._coordinator.membership.members
        if not coordinator.settled or len(coordinator.graph) != len(names):
            return False
        self._elapsed_s = now - coordinator.origin
        # Whoever held things up last time usually still does, which makes most calls O(1).
        if self._laggard in members and not self._is_done(self._laggard, names):
            return False
        self._laggard = next((key for key in members if not self._is_done(key, names)), None)
        return self._laggard is None

    def _is_done(self, key: str, names: Collection[str]) -> bool:
        coordinator = self._coordinator
        member, roster = coordinator.membership.members[key], coordinator.contacts[key].roster
        if member.name not in names:
            return not member.present
        seen = coordinator.metrics.agents.get(member.name)
        if seen is None or roster is None or (seen.report.busy and not self._is_spent(member.name)):
            return False
        if (seen.report.incarnation, seen.report.serial) != (member.incarnation, roster.serial):
            return False
        for link in seen.links:
            if link.peer not in names or self._is_cut_for_good(member.name, link.peer):
                continue
            other = coordinator.metrics.agents.get(link.peer)
            # What a budget holds back may take days to send, and the result says so.
            if seen.shortfall.since_s or (other and other.shortfall.since_s):
                continue
            back = [end for end in other.links if end.peer == member.name] if other else []
            # A peer that has used up its rounds will never ask for the estimate that it is owed.
            if back and link.pending and not (seen.report.busy or self._is_spent(link.peer)):
                return False
            if link.peer in coordinator.graph[member.name] and not back:
                return False
            if back and (back[0].session, back[0].received) != (link.session, link.sent):
                return False
        return True

    def _is_spent(self, name: str) -> bool:
        """Whether an agent has used up its rounds, or waits in lockstep behind one that has.

        That holds nobody up where weight is conserved, since such an agent still answers.
        """
        settings, graph = self._coordinator.settings, self._coordinator.graph
        agents = self._coordinator.metrics.agents
        if settings.rounds is None or self._coordinator.conserves or name not in agents:
            return False
        chain = [name]
        for waiter in chain:
            seen = agents[waiter]
            if not seen.report.busy and seen.counters.rounds >= settings.rounds:
                return True
            if seen.report.busy and self._coordinator.waits:
                awaited = {link.peer for link in seen.links if link.sent > link.received}
                chain += [
                    peer
                    for peer in awaited.difference(chain)
                    if peer in agents and graph.has_edge(waiter, peer)
                ]
        return False

    def _is_cut_for_good(self, a: str, b: str) -> bool:
        return any(
            fault.strikes_link(a, b) or fault.strikes_link(b, a)
            for fault in self._coordinator.timeline
            if fault.until == math.inf and fault.cuts and fault.at <= self._elapsed_s
        )


class Stall:
    """Tells when a fault that never ends lets so little through that a run would never finish."""

    def __init__(self, coordinator: Coordinator, patience_s: float) -> None:
        self.cause: str | None = None
        """For a person, once the run has stalled."""
        self._coordinator, self._patience_s = coordinator, patience_s
        self._progress, self._look_at = (0, 0), -math.inf

    def reached(self, now: float) -> bool:
        """Whether no row was read and no item delivered between two looks, with a link down."""
        if now >= self._look_at and self.cause is None:
            agents = self._coordinator.metrics.agents.values()
            delivered = sum(link.received for seen in agents for link in seen.links)
            progress = sum(seen.counters.rows for seen in agents), delivered
            if progress == self._progress and (fault := self._culprit(now)):
                self.cause = (
                    f"The run was ended early: under the fault “{fault.describe()}”, links were "
                    f"down and nothing got through for {self._patience_s:g} s."
                )
            self._progress, self._look_at = progress, now + self._patience_s
        return self.cause is not None

    def _culprit(self, now: float) -> Fault | None:
        coordinator = self._coordinator
        timeline, since_s = coordinator.timeline, coordinator.elapsed_s(now) - self._patience_s
        if any(since_s < moment < math.inf for f in timeline for moment in (f.at, f.until)):
            return None
        lasting = [fault for fault in timeline if fault.until == math.inf]
        for name, seen in coordinator.metrics.agents.items():
            for peer in (link.peer for link in seen.links if is_down(link)):
                faults = [fault for fault in lasting if strikes(fault, name, peer)]
                if faults and not any(fault.cuts for fault in faults):
                    return max(faults, key=lambda fault: max(fault.loss, fault.corrupt))
        return None
