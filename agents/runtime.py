"""The agent on an asyncio loop: sockets, a source, a state folder and a clock."""

import logging
import math
import os
import signal
import socket
import time
from contextlib import AsyncExitStack, closing
from typing import Any

from grassroots.agents.host import Host, Rows
from grassroots.agents.machine import Agent
from grassroots.agents.placing import await_token, place
from grassroots.agents.readings import Recorder
from grassroots.agents.session import Identity
from grassroots.agents.store import Store
from grassroots.core.arrays import Arrays
from grassroots.core.errors import GrassrootsError, SettingsError
from grassroots.core.folder import hold
from grassroots.core.model import Model
from grassroots.core.pump import Pump
from grassroots.core.settings.commands import Joining
from grassroots.core.settings.reading import Reading
from grassroots.core.settings.sending import Sending
from grassroots.protocol.addresses import dialable
from grassroots.protocol.keys import KeyPair, Token
from grassroots.protocol.messages import check_name
from grassroots.protocol.transport import Transport
from grassroots.streams.block import Position
from grassroots.streams.feed import Feed
from grassroots.streams.opening import Part, open_source
from grassroots.streams.source import Source

log = logging.getLogger(__name__)
# Long enough for a goodbye to leave, and too short for a dead peer to hold up the exit.
_LEAVE_LINGER_MS = 200
# Its health is for people and probes, who look no more often than this.
_CHECK_PERIOD_S = 1.0
_BEHIND = "it is behind its feed: rows come faster than it uses them"


class LiveAgent(Host):
    """An agent inside your own asyncio program.

    `source` replaces `settings.source` with an array, an iterator or an async iterator of rows.
    `run` goes on until `stop` is called or its task is cancelled, and saves on the way out.
    """

    def __init__(self, settings: Joining, source: Any = None, *, part: Part | None = None) -> None:
        super().__init__(settings.scores)
        self.settings = settings
        self.name = check_name(settings.name or socket.gethostname())
        self.saves = True
        """Whether to write checkpoints before the last one, and the readings around events."""
        self.machine: Agent | None = None
        self._spec, self._part = settings.source if source is None else source, part
        self._store = Store(settings.state)
        self._pump = Pump(self._step)
        self._check_at, self._computing_s = -math.inf, 0.0
        self._opened: Source | None = None

    @property
    def model(self) -> Model | None:
        """The current model, or None before there is one."""
        return self.machine.model(time.monotonic()) if self.machine else None

    def stop(self) -> None:
        self._pump.stop()

    async def run(self) -> None:
        settings, self._reading = self.settings, self.settings.only(Reading)
        self._source = (
            None if self._spec is None else open_source(self._spec, self._reading, self._part)
        )
        async with AsyncExitStack() as stack:
            stack.enter_context(hold(settings.state))
            if settings.http is not None:
                from grassroots.agents.web import serve

                url = await stack.enter_async_context(serve(settings, lambda: self.machine))
                log.info("probes and metrics are at %s", url)
            token = await await_token(settings.join)
            self._coordinator = dialable(
                settings.coordinator or str(token.address), port=token.address.port
            )
            self._keys = KeyPair.load_or_create(settings.state / "key")
            self._transport = Transport(self._keys, self._receive)
            stack.callback(self._transport.close, _LEAVE_LINGER_MS)
            agent = await self._build(token)
            self._recorder = Recorder(self.name, settings.state) if self.saves else None
            stack.enter_context(closing(self))
            with self._store.loaded() as checkpoint:
                self._roles = self._store.roles(checkpoint)
                self.start(agent, checkpoint, time.monotonic())
            self.machine = agent
            stack.push(lambda kind, error, trace: self._finish(error))
            await self._pump.run()

    async def _build(self, token: Token) -> Agent:
        settings, source = self.settings, self._source
        port, address = await place(
            self._transport, settings, self._coordinator, self._store.last_start()[1]
        )
        log.info("%s at %s is joining %s", self.name, address or "no address", self._coordinator)
        return Agent(
            Identity(self.name, self._store.start(port), address, token.key, token.secret),
            time.monotonic(),
            time.time(),
            has_source=source is not None,
            live=source is not None and (source.live or settings.rate is not None),
            sending=settings.only(Sending),
            checkpoint_s=settings.checkpoint if self.saves else math.inf,
            unreachable=self._transport.unreachable,
        )

    def _receive(self, key: str, frame: bytes) -> None:
        if self.machine is not None and not self._pump.stopped:
            try:
                now = time.monotonic()
                self._pump.by(self.machine.receive(key, frame, now), now)
            except Exception as error:
                self._pump.fail(error)

    def _step(self, now: float) -> float:
        wake = self.step(now)
        self._computing_s += time.monotonic() - now
        if now >= self._check_at:
            self._check(now)
        return wake

    def _check(self, now: float) -> None:
        self._check_at, health = now + _CHECK_PERIOD_S, self.agent.health(now)
        self.agent.tally(computing_s=self._computing_s, bytes_written=self._store.bytes_written)
        if self.settings.scores is not None and health.scores is False:
            raise SettingsError("--scores needs a network that was started with --monitor")
        problem = None
        if health.lost and self._transport.failed_handshakes():
            problem = f"wrong token: the coordinator at {self._coordinator} has another key"
        elif health.lost:
            problem = f"no answer from the coordinator at {self._coordinator}; still trying"
            if health.misfit:
                problem += f". No row is learned until then, because {health.misfit}"
        self.complain("coordinator", problem, now)
        is_behind = isinstance(self._rows, Feed) and self._rows.is_behind(now)
        self.complain("behind", _BEHIND if is_behind else None, now)
        self._store.describe(self.name, health.joined, self.agent.health(now).problems)

    def _finish(self, error: BaseException | None) -> None:
        reason = str(error) if isinstance(error, GrassrootsError) else None
        self._pump.stop()
        self._store.describe(self.name, False, [reason] if reason else [])
        self.shut_down(reason, time.monotonic())

    def _open(self, position: Position | None) -> Rows | None:
        if self._spec is None:
            return None
        source, self._source = (
            self._source or open_source(self._spec, self._reading, self._part),
            None,
        )
        source.roles, self._opened = self._opened.roles if self._opened else self._roles, source
        if self.saves:
            source.belong_to(self.settings.state, self._keys.public)
        return Feed(
            source, position=position, rate=self.settings.rate, wake=self._pump.from_thread()
        )

    def _save(self, arrays: Arrays, *, last: bool) -> None:
        if self._opened:
            self._store.keep_roles(self._opened.roles)
        self._store.save(arrays, last=last)
        if self._opened and self.agent.position:
            self._opened.saved(self.agent.position)

    def _publish(self, arrays: Arrays | None) -> None:
        self._store.publish(arrays)

    def _connect(self, addresses: dict[str, str | None]) -> None:
        server = self.agent.identity.coordinator
        self._transport.know(addresses | {server: str(self._coordinator)}, server=server)

    def _send(self, frames: list[tuple[str, bytes]]) -> None:
        self._transport.send(frames)

    def _crash(self) -> None:
        log.warning("crashing, as an injected fault demands")
        os.kill(os.getpid(), signal.SIGKILL)
        # Process 1 of a container is deaf to its own signals. This is a shell's status for one.
        os._exit(128 + signal.SIGKILL)
