"""The agents' and the coordinator's own state machines, on virtual time.

Only the drivers differ from a live network: a heap stands in for the sockets and the clock, and
checkpoints stay in memory. Nothing here is random, so the seed in the settings fixes everything.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from grassroots.agents.checkpoint import restore, snapshot
from grassroots.agents.intake import Intake
from grassroots.agents.machine import Agent
from grassroots.agents.outlet import Outlet
from grassroots.agents.session import Identity
from grassroots.agents.store import model_arrays
from grassroots.coordinator.ending import Ending
from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.membership import Membership
from grassroots.core.arrays import Arrays
from grassroots.core.errors import SettingsError
from grassroots.experiments.outcome import Outcome, conclude
from grassroots.experiments.plan import Plan, return_time
from grassroots.streams.opening import open_source
from grassroots.streams.source import Block, Source

# About what a message takes on a local network, and a round on a small device.
LATENCY_S = 0.0005
ROUND_S = 0.0005
CHECKPOINT_S = 2.0
_COORDINATOR = "\0"
_SECRET = b"simulated"


class _Host:
    """One simulated device: an agent if it is running, and what survives a crash."""

    def __init__(self, name: str, plan: Plan) -> None:
        self.name, self.plan = name, plan
        self.agent: Agent | None = None
        self.checkpoint: Arrays | None = None
        self._outlet: Outlet | None = None
        self.wake_at = math.inf
        self._source: Source | None = None
        self._blocks: Iterator[Block] = iter(())
        self._starts, self._rows_at = 0, 0.0

    def start(self, now: float) -> None:
        plan, (spec, part) = self.plan, self.plan.shares[self.name]
        self._starts, self._rows_at = self._starts + 1, -math.inf
        identity = Identity(self.name, self._starts, self.name, _COORDINATOR, _SECRET)
        intake = Intake(has_source=True, live=plan.settings.rate is not None, now=now)
        checkpoint_s = CHECKPOINT_S if plan.recovers else math.inf
        self.agent = Agent(identity, intake, now, checkpoint_s=checkpoint_s)
        if self.checkpoint is not None:
            restore(self.agent, self.checkpoint, now)
        self._outlet = Outlet(self.agent, plan.scores(self.name))
        self._source = open_source(spec, plan.reading, part)
        self._source.start(intake.position)
        self._blocks = iter(self._source.read, None)
        if (rate := plan.settings.rate) is not None:
            self._blocks = (piece for block in self._blocks for piece in block.paced(rate))
        self.agent.name_columns(self._source.columns)

    def step(self, agent: Agent, now: float) -> float:
        rows_at = math.inf if agent.intake.ended else self._read(agent.intake, now)
        wake = max(agent.advance(now), now + ROUND_S / 8)
        assert self._outlet is not None
        self._outlet.deliver()
        if agent.save_due and agent.rounds:
            self._outlet.mark()
            self.checkpoint = snapshot(agent)
            agent.schedule.saved(agent.rounds.steps, agent.intake.rows, now)
        if rows_at == math.inf and agent.intake.wants_rows:
            return min(wake, now + ROUND_S)
        return min(wake, rows_at)

    def close(self) -> None:
        for resource in (self._source, self._outlet):
            if resource is not None:
                resource.close()

    def _read(self, intake: Intake, now: float) -> float:
        """Offer the rows that are due, and return when a paced replay has more."""
        assert self._source is not None
        rate = self.plan.settings.rate
        while intake.wants_rows:
            if now < self._rows_at:
                return self._rows_at
            block = next(self._blocks, None)
            if block is None:
                intake.end()
                self._source.close()
                break
            if rate is not None:
                self._rows_at = now + len(block.rows) / rate
            intake.offer(block, now)
        return math.inf


class Simulation:
    def __init__(self, plan: Plan) -> None:
        if not plan.finite:
            raise SettingsError(
                "a simulation reads files: a live feed has no place on virtual time"
            )
        self.plan, self.now = plan, 0.0
        self.hosts = {name: _Host(name, plan) for name in plan.shares}
        self.on_sample: Callable[[Coordinator], None] = lambda coordinator: None
        self._heap: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._order = itertools.count()
        self._survivors = {
            name for name in self.hosts if return_time(plan.settings.timeline, name, 0) < math.inf
        }
        self._down = set(self._survivors)
        self._reference = plan.reference()
        self._finished = self._interrupted = self._coordinator_is_up = False
        self._start_coordinator()

    def run(self) -> Outcome:
        settings = self.plan.settings
        with ExitStack() as stack:
            for host in self.hosts.values():
                stack.callback(host.close)
                if host.name in self._survivors:
                    self.at(return_time(settings.timeline, host.name, 0), self._start, host)
            heap, end = self._heap, math.inf if settings.timeout is None else settings.timeout
            while not (self._finished or self._interrupted) and heap[0][0] <= end:
                self.now, _, action, argument = heapq.heappop(heap)
                action(argument)
        return self._conclude()

    def interrupt(self) -> None:
        """Stop at the next event, and keep what has been learned."""
        self._interrupted = True

    def at(self, time: float, action: Callable[[Any], None], argument: Any = None) -> None:
        heapq.heappush(self._heap, (time, next(self._order), action, argument))

    def crash_coordinator(self, duration_s: float) -> None:
        """Kill the coordinator now, and restart it later from what it had stored."""
        if self._coordinator_is_up:
            self._coordinator_is_up = False
            self.at(self.now + duration_s, self._start_coordinator, self.coordinator)

    def _start_coordinator(self, previous: Coordinator | None = None) -> None:
        settings, columns = self.plan.settings, self.plan.columns
        self.coordinator: Coordinator = Coordinator(
            settings,
            previous.membership if previous else Membership(settings.identity, columns=columns),
            _SECRET,
            self.now,
            quorum=sum(return_time(settings.timeline, name, 0) == 0 for name in self.hosts),
            planned=self.hosts,
            reference=self._reference,
        )
        if previous is not None:
            self.coordinator.origin = previous.origin
        self._ending = Ending(self.coordinator)
        self._coordinator_is_up, self._coordinator_at, self._sampled = True, self.now, 0
        self.at(self.now, self._wake_coordinator)

    def _wake_coordinator(self, letter: tuple[str, bytes] | None) -> None:
        coordinator, now = self.coordinator, self.now
        if not self._coordinator_is_up or (letter is None and now != self._coordinator_at):
            return
        if letter is None:
            self._coordinator_at = math.inf
            wake = coordinator.advance(now)
        else:
            coordinator.receive(*letter, now)
            wake = max(coordinator.due, now)
        if wake < self._coordinator_at:
            self._coordinator_at = wake
            self.at(wake, self._wake_coordinator)
        self._post(_COORDINATOR, coordinator.outgoing)
        if len(coordinator.metrics.samples) != self._sampled:
            self._sampled = len(coordinator.metrics.samples)
            self.on_sample(coordinator)
        self._finished = not self._down and self._ending.reached(self._survivors, now)

    def _start(self, host: _Host) -> None:
        host.start(self.now)
        self._down.discard(host.name)
        host.wake_at = self.now
        self._wake(host)

    def _deliver(self, letter: tuple[_Host, str, bytes]) -> None:
        host, sender, frame = letter
        if host.agent is not None:
            host.agent.receive(sender, frame, self.now)
            self._schedule(host, self.now + ROUND_S)

    def _schedule(self, host: _Host, time: float) -> None:
        if time < host.wake_at:
            host.wake_at = time
            self.at(time, self._wake, host)

    def _wake(self, host: _Host) -> None:
        agent = host.agent
        if agent is None or host.wake_at != self.now:
            return
        host.wake_at = math.inf
        wake = host.step(agent, self.now)
        if agent.injector.crashed:
            self._crash(host)
        else:
            self._post(host.name, agent.outgoing)
            self._schedule(host, wake)

    def _crash(self, host: _Host) -> None:
        host.agent = None
        host.close()
        origin, timeline = self.coordinator.origin, self.coordinator.timeline
        back = origin + return_time(timeline, host.name, self.now - origin)
        if back < math.inf:
            self._down.add(host.name)
            self.at(max(back, self.now + ROUND_S), self._start, host)
        else:
            self._survivors.remove(host.name)

    def _post(self, sender: str, frames: list[tuple[str, bytes]]) -> None:
        arrival = self.now + LATENCY_S
        for key, frame in frames:
            if key == _COORDINATOR:
                self.at(arrival, self._wake_coordinator, (sender, frame))
            else:
                self.at(arrival, self._deliver, (self.hosts[key], sender, frame))
        frames.clear()

    def _conclude(self) -> Outcome:
        for host in self.hosts.values():
            if host.agent is None and host.checkpoint is not None:
                host.start(self.now)
                host.close()
        estimates = {
            name: model_arrays(host.agent) for name, host in self.hosts.items() if host.agent
        }
        return conclude(
            self.plan,
            self.coordinator,
            estimates,
            self._survivors - self._down,
            self.now,
            ending="finished"
            if self._finished
            else "interrupted"
            if self._interrupted
            else "timeout",
            simulated=True,
        )
