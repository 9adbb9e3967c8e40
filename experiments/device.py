"""One simulated device: an agent while it runs, and a disk that outlives it."""

import math
from collections.abc import Callable, Iterator, Mapping

from grassroots.agents.host import Host
from grassroots.agents.machine import Agent
from grassroots.agents.neighbourhood import Medium
from grassroots.agents.session import Identity
from grassroots.core.arrays import Arrays
from grassroots.core.errors import GrassrootsError, StorageError
from grassroots.experiments.plan import Plan
from grassroots.streams.block import Block, Position
from grassroots.streams.opening import open_source
from grassroots.streams.source import Source

COORDINATOR = "\0"
SECRET = b"simulated"
# About what a round takes on a small device.
ROUND_S = 0.0005
# Even a step that does no round takes time, or the clock could stand still.
_STEP_S = ROUND_S / 8


class _Replay:
    """A file's rows on virtual time, as `Feed` gives them on the clock."""

    error: GrassrootsError | None = None
    notes: tuple[str, ...] = ()
    skipped = dropped = 0

    def __init__(self, source: Source, position: Position | None, rate: float | None) -> None:
        source.start(position)
        self.columns: tuple[str, ...] | None = source.columns
        self.ended = False
        self.now, self.due = -math.inf, -math.inf
        self._source, self.rate = source, rate
        self._blocks: Iterator[Block] = iter(source.read, None)
        if rate is not None:
            self._blocks = (piece for block in self._blocks for piece in block.paced(rate))

    @property
    def remarks(self) -> Mapping[str, str]:
        return self._source.remarks

    def take(self) -> Block | None:
        if self.now < self.due:
            return None
        block = next(self._blocks, None)
        if block is None:
            self.ended = True
            self.close()
        elif self.rate is not None:
            self.due = self.now + len(block.rows) / self.rate
        return block

    def close(self) -> None:
        self._source.close()


class Device(Host):
    def __init__(
        self,
        name: str,
        plan: Plan,
        post: Callable[[str, list[tuple[str, bytes]]], None],
        medium: Callable[["Device"], Medium],
    ) -> None:
        super().__init__(plan.scores(name))
        self.name, self.is_running = name, False
        self.checkpoint: Arrays | None = None
        self.is_full = False
        """Whether the disk refuses every write."""
        self.saves = plan.recovers
        """Whether to write checkpoints. Only an agent that restarts needs them."""
        self.wake_at = math.inf
        self._plan, self._post, self._incarnation = plan, post, 0
        self._medium = medium(self)

    def boot(self, now: float) -> None:
        self._incarnation = max(self._incarnation + 1, int(1000 * now))
        agent = Agent(
            Identity(self.name, self._incarnation, self.name, COORDINATOR, SECRET),
            now,
            now,
            live=self._plan.settings.rate is not None,
            checkpoint_s=None if self.saves else math.inf,
            medium=self._medium,
        )
        self.is_running = True
        self.start(agent, self.checkpoint, now)

    def step(self, now: float) -> float:
        self._replay.now = now
        if (wake := super().step(now)) < now + _STEP_S:
            wake = now + _STEP_S
        if self.is_running and self.agent.wants_rows(now):
            return min(wake, self._replay.due if self._replay.due > now else now + ROUND_S)
        return wake

    def power_off(self) -> None:
        self.is_running = False
        self.close()

    def _open(self, position: Position | None) -> _Replay:
        spec, part = self._plan.shares[self.name]
        source = open_source(spec, self._plan.reading, part)
        self._replay = _Replay(source, position, self._plan.settings.rate)
        return self._replay

    def _save(self, arrays: Arrays, *, last: bool) -> None:
        if self.is_full:
            raise StorageError("cannot write the checkpoint: the disk is full")
        self.checkpoint = arrays

    def _publish(self, arrays: Arrays | None) -> None:
        """The simulation asks each agent for its model at the end."""

    def _connect(self, addresses: dict[str, str | None]) -> None:
        """A device's key is its name, and every device can reach every other."""

    def _send(self, frames: list[tuple[str, bytes]]) -> None:
        self._post(self.name, frames)

    def _crash(self) -> None:
        self.power_off()
