"""The agents' and the coordinator's own state machines, on virtual time.

Only the hosts differ from a live network: a heap stands in for the sockets and the clock, and
checkpoints stay in memory. Nothing here is random, so the seed in the settings fixes everything.
"""

import gc
import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from grassroots.agents.machine import Agent
from grassroots.agents.neighbourhood import Medium
from grassroots.coordinator.ending import Ending, Stall
from grassroots.coordinator.machine import Coordinator
from grassroots.coordinator.membership import Membership
from grassroots.core.errors import SettingsError, StorageError
from grassroots.experiments.device import COORDINATOR, ROUND_S, SECRET, Device
from grassroots.experiments.outcome import Outcome, conclude
from grassroots.experiments.plan import Plan, return_time
from grassroots.protocol.effects import Send

# About what a message takes on a local network.
LATENCY_S = 0.0005
# Virtual time is cheap, so even very lossy links get their chance.
_STALL_S = 300.0
# Agents make few cycles, and Python's default of 700 would go over their live objects again and
# again. That costs a large network more for each agent than a small one.
_COLLECT_AFTER_OBJECTS = 100_000
# Neighbours share the reading of this round's items and the last's, and a compressed one is read in
# two steps. For a large item, finding it again would cost as much as decoding it.
_SHARED_READINGS_AN_AGENT, _SHARED_BYTES_MAX = 4, 2**13


class Simulation:
    def __init__(self, plan: Plan, device: type[Device] = Device) -> None:
        if not plan.finite:
            raise SettingsError(
                "a simulation reads files: a live feed has no place on virtual time"
            )
        self.plan, self.now = plan, 0.0
        self._shared = OrderedDict[tuple[bytes, int], Any]()
        self._shared_max = _SHARED_READINGS_AN_AGENT * len(plan.shares)
        self.devices = {name: device(name, plan, self._post, self._medium) for name in plan.shares}
        self.on_sample: Callable[[Coordinator], None] = lambda coordinator: None
        self._heap: list[tuple[float, int, Callable[[Any], None], Any]] = []
        self._order = itertools.count()
        self._survivors = {
            name for name in self.devices if return_time(plan.timeline, name, 0) < math.inf
        }
        self._down = set(self._survivors)
        self._reference = plan.reference()
        self._finished = self._interrupted = self._is_over = self._coordinator_is_up = False
        self._not_before = 0.0
        self._start_coordinator()

    def run(self) -> Outcome:
        settings = self.plan.settings
        with ExitStack() as stack:
            stack.callback(gc.set_threshold, *gc.get_threshold())
            gc.set_threshold(_COLLECT_AFTER_OBJECTS)
            for device in self.devices.values():
                stack.callback(device.close)
                if device.name in self._survivors:
                    self._at(return_time(self.plan.timeline, device.name, 0), self._boot, device)
            heap, end = self._heap, math.inf if settings.timeout is None else settings.timeout
            while not self._is_over and heap[0][0] <= end:
                self.now, _, action, argument = heapq.heappop(heap)
                action(argument)
        return self._conclude()

    def interrupt(self) -> None:
        """Stop at the next event, and keep what has been learned."""
        self._interrupted = self._is_over = True

    def at(self, time: float, action: Callable[[], None]) -> None:
        """Do something to the network then. It does not finish before."""
        self._not_before = max(self._not_before, time)
        self._at(time, lambda _: action())

    def crash_coordinator(self, duration_s: float) -> None:
        """Kill the coordinator now, and restart it later from what it had stored."""
        if self._coordinator_is_up:
            self._coordinator_is_up = False
            self._at(self.now + duration_s, self._start_coordinator, self.coordinator)

    def stop(self, name: str, duration_s: float, *, kill: bool) -> None:
        """End an agent that is running, as a signal would, and start it again later."""
        device = self.devices[name]
        if device.is_running:
            if not kill:
                with suppress(StorageError):
                    device.shut_down(None, self.now)
            device.power_off()
            self._bring_back(device, self.now + duration_s)

    def _at(self, time: float, action: Callable[[Any], None], argument: Any = None) -> None:
        heapq.heappush(self._heap, (time, next(self._order), action, argument))

    def _start_coordinator(self, previous: Coordinator | None = None) -> None:
        settings = self.plan.settings
        self.coordinator: Coordinator = Coordinator(
            settings.network,
            previous.membership if previous else Membership(columns=self.plan.columns),
            SECRET,
            self.now,
            self.now,
            quorum=sum(return_time(self.plan.timeline, name, 0) == 0 for name in self.devices),
            planned=self.devices,
            reference=self._reference,
        )
        if previous is not None:
            self.coordinator.origin = previous.origin
        self._ending, self._stall = Ending(self.coordinator), Stall(self.coordinator, _STALL_S)
        self._coordinator_is_up, self._coordinator_at, self._sampled = True, self.now, 0
        self._at(self.now, self._wake_coordinator)

    def _wake_coordinator(self, letter: tuple[str, bytes] | None) -> None:
        coordinator, now = self.coordinator, self.now
        if not self._coordinator_is_up or (letter is None and now != self._coordinator_at):
            return
        if letter is None:
            self._coordinator_at = math.inf
        else:
            coordinator.receive(*letter, now)
        # As on a socket, what arrives together is read before any of it is acted on.
        if letter is not None and self._coordinator_at > now:
            self._coordinator_at = now
            self._at(now, self._wake_coordinator)
        if letter is not None:
            return
        effects, self._coordinator_at = coordinator.advance(now)
        self._at(self._coordinator_at, self._wake_coordinator)
        for effect in effects:
            if isinstance(effect, Send):
                self._post(COORDINATOR, effect.frames)
        if len(coordinator.metrics.samples) != self._sampled:
            self._sampled = len(coordinator.metrics.samples)
            self.on_sample(coordinator)
        is_whole = not self._down and now > self._not_before
        self._finished = is_whole and self._ending.reached(self._survivors, now)
        self._is_over |= self._finished or (is_whole and self._stall.reached(now))

    def _boot(self, device: Device) -> None:
        device.boot(self.now)
        device.wake_at = self.now
        self._wake(device)
        # The coordinator must hear of the new run before it can judge whether that is done.
        self._not_before = max(self._not_before, self.now + 2 * LATENCY_S)
        self._down.discard(device.name)

    def _deliver(self, letter: tuple[Device, str, bytes]) -> None:
        device, sender, frame = letter
        if device.is_running:
            wake, soonest = device.agent.receive(sender, frame, self.now), self.now + ROUND_S
            self._schedule(device, wake if wake > soonest else soonest)

    def _medium(self, device: Device) -> Medium:
        def hold(until: float, key: str, frame: bytes) -> None:
            self._at(until + LATENCY_S, self._deliver_held, (device, device.agent, key, frame))

        return Medium(hold, self._share)

    def _deliver_held(self, held: tuple[Device, Agent, str, bytes]) -> None:
        """As in a live network, what an agent was holding back ends with it."""
        sender, agent, key, frame = held
        if sender.is_running and sender.agent is agent:
            self._deliver((self.devices[key], sender.name, frame))

    def _share(self, item: bytes, base: int, read: Callable[[], Any]) -> Any:
        if len(item) > _SHARED_BYTES_MAX:
            return read()
        if (reading := self._shared.get((item, base))) is None:
            reading = self._shared[item, base] = read()
            if len(self._shared) > self._shared_max:
                self._shared.popitem(last=False)
        return reading

    def _schedule(self, device: Device, time: float) -> None:
        if time < device.wake_at:
            device.wake_at = time
            self._at(time, self._wake, device)

    def _wake(self, device: Device) -> None:
        if not device.is_running or device.wake_at != self.now:
            return
        device.wake_at = math.inf
        wake = device.step(self.now)
        if device.is_running:
            self._schedule(device, wake)
        else:
            origin, timeline = self.coordinator.origin, self.coordinator.timeline
            self._bring_back(device, origin + return_time(timeline, device.name, self.now - origin))

    def _bring_back(self, device: Device, time: float) -> None:
        if time < math.inf:
            self._down.add(device.name)
            self._at(max(time, self.now + ROUND_S), self._boot, device)
        else:
            self._survivors.remove(device.name)

    def _post(self, sender: str, frames: list[tuple[str, bytes]]) -> None:
        arrival = self.now + LATENCY_S
        for key, frame in frames:
            if key == COORDINATOR:
                self._at(arrival, self._wake_coordinator, (sender, frame))
            else:
                self._at(arrival, self._deliver, (self.devices[key], sender, frame))

    def _conclude(self) -> Outcome:
        estimates = {}
        for name, device in self.devices.items():
            if not device.is_running and device.checkpoint is not None:
                device.boot(self.now)
                device.close()
            if device.is_running:
                estimates[name] = device.agent.model_arrays(self.now)
        ending = "finished" if self._finished else "interrupted" if self._interrupted else "timeout"
        running = self._survivors - self._down
        outcome = conclude(
            self.plan,
            self.coordinator,
            estimates,
            running,
            self.now,
            remarks={name: device.remarks for name, device in self.devices.items()},
            ending=ending,
            simulated=True,
        )
        outcome.summary["caveats"][:0] = filter(None, [self._stall.cause])
        return outcome
