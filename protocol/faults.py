"""What injected faults do to one agent and to the frames that it sends.

The agent itself decides which frames are late or lost, so live and simulated links behave alike.
"""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Sequence
from typing import TypeAlias

from grassroots.core.settings.faults import Fault, Law, Lie

# Like a router's buffer, a link's queue overflows instead of growing.
QUEUE_S_MAX = 5.0
# An injected delay must not run a device out of memory: past this, frames are lost.
HELD_BYTES_MAX = 64 * 2**20
# Even on a link with no delay, a reordered frame is late enough for others to overtake it.
REORDER_S = 0.02
# A heavy tail is cut at this many times its mean, so that every run ends.
_TAIL_MAX = 1_000
# Two agents are ready to exchange after about this many messages, one after another.
_GREETING_TRIPS = 6
# However lossy the links are, a greeting is given no more than this many times as long.
_STRETCH_MAX = 10
# Each has a mean of 1.
_LAWS: dict[Law, Callable[[random.Random], float]] = {
    "fixed": lambda rng: 1.0,
    "uniform": lambda rng: rng.uniform(0, 2),
    "exponential": lambda rng: rng.expovariate(1),
    "lognormal": lambda rng: rng.lognormvariate(-0.5, 1),
    "pareto": lambda rng: min(rng.paretovariate(2) / 2, _TAIL_MAX),
}

Hold: TypeAlias = Callable[[float, str, bytes], None]
"""Takes a frame that is to leave at a later time, for the holder of a key."""


class _Channel:
    """One direction of one link. Its randomness is its own, whatever the other links do."""

    def __init__(self, seed: str) -> None:
        self.random = random.Random(seed)
        self.faults: list[Fault] = []
        self._bursting = False
        self._free_at = self._last_arrival = -math.inf

    def carry(self, frame: bytes, now: float, round_s: float) -> list[tuple[float, bytes]]:
        """The copies of `frame` that arrive, and when."""
        draw, arrival, copies, overtaken = self.random.random, now, 1, False
        for fault in self.faults:
            if fault.partition or (fault.loss and self._loses(fault)):
                return []
            if fault.bandwidth:
                if self._free_at - now > QUEUE_S_MAX:
                    return []
                arrival = self._free_at = max(arrival, self._free_at) + len(frame) / fault.bandwidth
        for fault in self.faults:
            arrival += fault.delay_s(round_s) + (fault.jitter and self._jitter_s(fault))
            if fault.corrupt and draw() < fault.corrupt:
                # Encryption rejects altered bytes, so damage shows as a frame of the wrong length.
                frame = frame[: int(draw() * len(frame))]
            if fault.duplicate and draw() < fault.duplicate:
                copies += 1
            if fault.reorder and draw() < fault.reorder:
                overtaken = True
        # As on TCP, a delayed frame holds up those behind it, unless it is chosen for reordering.
        if arrival < self._last_arrival:
            arrival = self._last_arrival
        if overtaken:
            arrival += draw() * 2 * max(arrival - now, REORDER_S)
        else:
            self._last_arrival = arrival
        return [(arrival, frame)] * copies

    def _loses(self, fault: Fault) -> bool:
        """Gilbert's two-state chain, with the given share of losses and mean length of a burst."""
        if fault.burst * (1 - fault.loss) <= 1:
            return self.random.random() < fault.loss
        recovery = 1 / fault.burst
        chance = 1 - recovery if self._bursting else recovery * fault.loss / (1 - fault.loss)
        self._bursting = self.random.random() < chance
        return self._bursting

    def _jitter_s(self, fault: Fault) -> float:
        if fault.tail is None:
            return 2 * fault.jitter * self.random.random()
        lomax = (fault.tail - 1) * (self.random.paretovariate(fault.tail) - 1)
        return fault.jitter * min(lomax, _TAIL_MAX)


class Injector:
    """Applies a timeline of faults to the agent called `name`.

    It keeps delayed frames itself, unless it is given another way to `hold` them.
    """

    def __init__(self, name: str, hold: Hold | None = None) -> None:
        self.due = math.inf
        """When `poll` has something to do."""
        self.lie: Lie | None = None
        self.crashed = False
        self.revision = 0
        """Goes up whenever a fault may have begun or ended."""
        self._name, self._hold = name, hold or self._keep
        self._timeline: Sequence[Fault] = ()
        self._active: list[Fault] = []
        self._pauses: list[Fault] = []
        self._seed, self._round_s, self._origin = 0, 0.0, 0.0
        self._born_at = math.inf
        self._changes_at = math.inf
        self._channels: dict[str, _Channel] = {}
        self._held: list[tuple[float, int, str, bytes]] = []
        self._held_bytes = 0
        self._order = itertools.count()

    def configure(
        self, timeline: Sequence[Fault], elapsed_s: float, now: float, seed: int, round_s: float
    ) -> None:
        self._timeline, self._origin = timeline, now - elapsed_s
        self._seed, self._round_s = seed, round_s
        self._born_at = min(self._born_at, now)
        self._refresh(now)

    def pause_s(self, round: int) -> float:
        """How long the agent straggles after this round."""
        if not self._pauses:
            return 0.0
        rng = random.Random(f"{self._seed}\n{self._name}\n{round}")
        return sum(fault.pause * _LAWS[fault.pause_law](rng) for fault in self._pauses)

    def stretched_s(self, greeting_s: float) -> float:
        """How long a greeting may take under the faults in force, if it takes this long without."""
        faults = [fault for fault in self._active if not fault.cuts]
        delay_s = sum(fault.delay_s(self._round_s) + fault.jitter for fault in faults)
        arriving = math.prod((1 - fault.loss) * (1 - fault.corrupt) for fault in faults)
        return (greeting_s + _GREETING_TRIPS * delay_s) / max(arriving**2, 1 / _STRETCH_MAX)

    def send(self, name: str, key: str, frame: bytes, now: float) -> bool:
        """Whether the frame goes out untouched. If not, `poll` gives whatever is left of it."""
        if not self._active:
            return True
        channel = self._channels.get(name) or self._open(name)
        for arrival, copy in channel.carry(frame, now, self._round_s):
            self._hold(arrival, key, copy)
        return False

    def poll(self, now: float) -> list[tuple[str, bytes]]:
        """The held frames whose time has come, each with its receiver's key."""
        if now >= self._changes_at:
            self._refresh(now)
        released = []
        while self._held and self._held[0][0] <= now:
            _, _, key, frame = heapq.heappop(self._held)
            self._held_bytes -= len(frame)
            released.append((key, frame))
        self._set_due()
        return released

    def _keep(self, until: float, key: str, frame: bytes) -> None:
        if self._held_bytes + len(frame) <= HELD_BYTES_MAX:
            self._held_bytes += len(frame)
            heapq.heappush(self._held, (until, next(self._order), key, frame))
            self._set_due()

    def _set_due(self) -> None:
        self.due = min(self._changes_at, self._held[0][0]) if self._held else self._changes_at

    def _open(self, name: str) -> _Channel:
        channel = self._channels[name] = _Channel(f"{self._seed}\n{self._name}\n{name}")
        channel.faults = [f for f in self._active if f.strikes_link(self._name, name)]
        return channel

    def _refresh(self, now: float) -> None:
        self.revision += 1
        # Comparing on the agent's clock keeps rounding from leaving a change for ever due.
        spans = [(self._origin + f.at, self._origin + f.until, f) for f in self._timeline]
        active = [fault for start, end, fault in spans if start <= now < end]
        self._active = [fault for fault in active if fault.impairs or fault.partition]
        self._changes_at = min((t for s in spans for t in s[:2] if t > now), default=math.inf)
        self._set_due()
        for name, channel in self._channels.items():
            channel.faults = [f for f in self._active if f.strikes_link(self._name, name)]
        own = [fault for fault in active if fault.strikes(self._name)]
        self._pauses = [fault for fault in own if fault.pause]
        self.lie = next((fault.lie for fault in reversed(own) if fault.lie), None)
        # A crash that began before this process did has already claimed its predecessor.
        self.crashed = any(
            fault.crash and fault.strikes(self._name) and self._born_at < start <= now
            for start, _, fault in spans
        )
