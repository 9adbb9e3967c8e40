"""A whole network on this machine: a coordinator in this process, and a process for each agent."""

import asyncio
import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from grassroots.coordinator.ending import Ending, Stall
from grassroots.coordinator.runtime import LiveCoordinator
from grassroots.core.errors import NetworkError
from grassroots.core.files import read_archive
from grassroots.core.settings.commands import Coordinating
from grassroots.experiments.outcome import Outcome, conclude
from grassroots.experiments.plan import Plan, return_time
from grassroots.experiments.workers import Workers
from grassroots.learning.registry import registered
from grassroots.streams import spool
from grassroots.streams.block import join
from grassroots.streams.opening import blocks

# How late a crashed agent may return, and the end be noticed.
_TICK_S = 0.02
# A link that has been down for this long is tried only every few seconds.
_STALL_S = 20.0


class Cluster:
    def __init__(self, plan: Plan, workers: Workers, scratch: Path) -> None:
        self.plan = plan
        self.on_start: Callable[[LiveCoordinator], None] = lambda coordinator: None
        self._workers, self._scratch = workers, scratch
        self._running: set[str] = set()
        self._gone: set[str] = set()
        self._ending: str | None = None
        self._failure: str | None = None
        self._remarks: dict[str, list[str]] = {name: [] for name in plan.shares}
        settings, network = plan.settings, plan.settings.network
        workers.prepare(registered(), network.learning.model_dump(exclude_defaults=True))
        # `inject` finds the coordinator through its folder, which nothing else needs afterwards.
        self.state = scratch / "state"
        self.coordinator = LiveCoordinator(
            Coordinating(
                **dict(network),
                state=self.state,
                listen="127.0.0.1:0",
                http=settings.http,
                agents=sum(return_time(plan.timeline, n, 0) == 0 for n in plan.shares),
            ),
            planned=plan.shares,
            columns=plan.columns,
            reference=plan.reference(),
        )

    def interrupt(self) -> None:
        """Stop now, and keep what has been learned."""
        self._end("interrupted")

    async def run(self) -> Outcome:
        """Raises `NetworkError`, with the agent's own message, if an agent fails."""
        async with self.coordinator.listening():
            self._stall = Stall(self.coordinator.machine, _STALL_S)
            self.on_start(self.coordinator)
            tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._supervise())]
            try:
                await self.coordinator.run()
                now, survivors = time.monotonic(), set(self._running)
            finally:
                self._ending = self._ending or "interrupted"
                tasks[1].cancel()
                self._workers.stop()
                await tasks[0]
                with suppress(asyncio.CancelledError):
                    await tasks[1]
        if self._failure is not None:
            raise NetworkError(self._failure)
        files = {name: self._folder(name) / "model.npz" for name in self.plan.shares}
        estimates = {name: read_archive(path) for name, path in files.items() if path.exists()}
        machine = self.coordinator.machine
        outcome = conclude(
            self.plan,
            machine,
            estimates,
            survivors,
            now,
            remarks=self._remarks,
            ending=self._ending,
            simulated=False,
        )
        outcome.summary["caveats"][:0] = filter(None, [self._stall.cause])
        return outcome

    async def _supervise(self) -> None:
        """Start each agent when the faults allow it, and watch for the end."""
        machine, timeout = self.coordinator.machine, self.plan.settings.timeout
        ending, joined_at = Ending(machine), math.inf
        try:
            while True:
                now = time.monotonic()
                elapsed_s = machine.elapsed_s(now)
                self._gone.clear()
                for name in self.plan.shares:
                    if name not in self._running:
                        self._start_if_due(name, elapsed_s)
                whole = len(self._running) + len(self._gone) == len(self.plan.shares)
                if machine.membership.members:
                    joined_at = min(joined_at, now)
                # While every feed is silent there are no columns, and the timeline stands still.
                waited_s = elapsed_s if machine.membership.columns else now - joined_at
                if whole and ending.reached(self._running, now):
                    self._end("finished")
                elif (timeout is not None and waited_s > timeout) or self._stall.reached(now):
                    self._end("timeout")
                await asyncio.sleep(_TICK_S)
        finally:
            self.coordinator.stop()

    def _start_if_due(self, name: str, elapsed_s: float) -> None:
        back = return_time(self.coordinator.machine.timeline, name, elapsed_s)
        if back == math.inf:
            self._gone.add(name)
        if back > elapsed_s:
            return
        spec, part = self.plan.shares[name]
        settings: dict[str, Any] = {
            "name": name,
            "join": self.state / "token",
            "state": self._folder(name),
        }
        if not isinstance(spec, str | os.PathLike):
            spec, part = self._spool(name, spec), spool.PART
        settings |= self.plan.reading.model_dump(exclude_defaults=True)
        settings["source"] = os.fspath(spec)
        settings["scores"] = self.plan.scores(name)
        self._running.add(name)
        self._workers.start(settings=settings, part=part, saves=self.plan.recovers)

    def _folder(self, name: str) -> Path:
        return self._scratch / "agents" / name

    def _spool(self, name: str, rows: Any) -> str:
        """Write rows that are in memory to a file that another process can read and resume."""
        path = self._scratch / f"{name}.rows"
        if not path.exists():
            with blocks(rows, self.plan.reading) as stream:
                whole = join(list(stream))
            self._remarks[name] += stream.source.remarks.values()
            spool.append(path, whole.columns or stream.columns, whole)
        return str(path)

    async def _listen(self) -> None:
        machine = self.coordinator.machine
        async for news in self._workers.news():
            name, status = news["name"], news.get("status")
            elapsed_s = time.monotonic() - machine.origin
            doomed = any(
                f.crash and f.strikes(name) and f.at <= elapsed_s for f in machine.timeline
            )
            if "error" in news:
                self._fail(f"{name}: {news['error']}")
            elif "remark" in news:
                self._remarks[name].append(news["remark"])
            elif status == -signal.SIGKILL and doomed:
                self._running.discard(name)
            elif self._ending is None:
                how = f"was killed by signal {-news['status']}" if news["status"] < 0 else "exited"
                self._fail(f"the agent {name} {how}")
        if self._ending is None:
            self._fail("the process that starts the agents has exited")

    def _fail(self, message: str) -> None:
        self._failure = self._failure or message
        self._end("failed")

    def _end(self, ending: str) -> None:
        self._ending = self._ending or ending
        self.coordinator.stop()
