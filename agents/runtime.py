"""The agent on an asyncio loop: sockets, a source, a state folder and a clock."""

import logging
import math
import os
import signal
import socket
import time
from contextlib import AsyncExitStack, closing
from typing import Any

from grassroots.agents.intake import Intake
from grassroots.agents.machine import Agent
from grassroots.agents.outlet import Outlet
from grassroots.agents.placing import await_token, place
from grassroots.agents.session import Identity
from grassroots.agents.store import Store
from grassroots.core.errors import GrassrootsError, SettingsError, StorageError
from grassroots.core.folder import hold
from grassroots.core.model import Model
from grassroots.core.pump import Pump
from grassroots.core.settings.network import Joining
from grassroots.core.settings.reading import Reading
from grassroots.core.throttle import Throttle
from grassroots.protocol.addresses import dialable
from grassroots.protocol.keys import KeyPair, Token
from grassroots.protocol.messages import check_name
from grassroots.protocol.transport import Transport
from grassroots.streams.feed import Feed
from grassroots.streams.opening import Part, open_source
from grassroots.streams.source import Source
from grassroots.streams.tables.columns import listing

log = logging.getLogger(__name__)
_LEAVE_LINGER_MS = 200


class LiveAgent:
    """An agent inside your own asyncio program.

    `source` replaces `settings.source` with an array, an iterator or an async iterator of rows.
    `run` goes on until `stop` is called or its task is cancelled, and saves on the way out.
    """

    def __init__(self, settings: Joining, source: Any = None, *, part: Part | None = None) -> None:
        self.settings = settings
        self.name = check_name(settings.name or socket.gethostname())
        self.saves = True
        """Whether to write checkpoints before the last one."""
        self.machine: Agent | None = None
        self._spec, self._part = settings.source if source is None else source, part
        self._store = Store(settings.state)
        self._pump = Pump(self._step)
        self._feed: Feed | None = None
        self._known: tuple[object, int] | None = None
        self._throttle = Throttle(60)
        self._check_at = -math.inf

    @property
    def model(self) -> Model | None:
        """The current model, or None before there is one."""
        return self.machine.model() if self.machine else None

    def stop(self) -> None:
        self._pump.stop()

    async def run(self) -> None:
        settings, reading = self.settings, self.settings.only(Reading)
        source = None if self._spec is None else open_source(self._spec, reading, self._part)
        async with AsyncExitStack() as stack:
            stack.enter_context(hold(settings.state))
            if settings.http is not None:
                from grassroots.agents.web import serve

                log.info(
                    "probes and metrics are at %s", await stack.enter_async_context(serve(self))
                )
            token = await await_token(settings.join)
            self._coordinator = dialable(
                settings.coordinator or str(token.address), port=token.address.port
            )
            self._transport = Transport(
                KeyPair.load_or_create(settings.state / "key"), self._receive
            )
            stack.callback(self._transport.close, _LEAVE_LINGER_MS)
            self.machine = agent = await self._build(token, source)
            self._outlet = stack.enter_context(closing(Outlet(agent, settings.scores)))
            if source is not None:
                self._feed = Feed(
                    source,
                    position=agent.intake.position,
                    rate=settings.rate,
                    wake=self._pump.from_thread(),
                )
                stack.callback(self._feed.close)
            stack.push(lambda kind, error, trace: self._finish(agent, error))
            await self._pump.run()

    async def _build(self, token: Token, source: Source | None) -> Agent:
        port, address = await place(
            self._transport, self.settings, self._coordinator, self._store.last_start()[1]
        )
        identity = Identity(self.name, self._store.start(port), address, token.key, token.secret)
        now = time.monotonic()
        live = source is not None and (source.live or self.settings.rate is not None)
        agent = Agent(
            identity,
            Intake(has_source=source is not None, live=live, now=now),
            now,
            checkpoint_s=self.settings.checkpoint if self.saves else math.inf,
            unreachable=self._transport.unreachable,
        )
        self._store.load(agent, now)
        log.info("%s at %s is joining %s", self.name, address or "no address", self._coordinator)
        return agent

    def _receive(self, key: str, frame: bytes) -> None:
        if self.machine is not None:
            try:
                self.machine.receive(key, frame, time.monotonic())
            except Exception as error:
                self._pump.fail(error)
            self._pump.soon()

    def _step(self, now: float) -> float:
        agent = self.machine
        assert agent is not None
        if self._feed is not None:
            self._read(self._feed, agent, now)
        self._deliver(agent)
        wake = agent.advance(now)
        agent.reporter.computing_s += time.monotonic() - now
        if agent.injector.crashed:
            log.warning("crashing, as an injected fault demands")
            os.kill(os.getpid(), signal.SIGKILL)
        self._deliver(agent)
        if agent.save_due:
            self._save(agent, now)
            self._pump.soon()
        if now >= self._check_at:
            self._check(agent, now)
        self._send(agent)
        return wake

    def _read(self, feed: Feed, agent: Agent, now: float) -> None:
        intake = agent.intake
        if intake.columns is None and feed.columns is not None:
            log.info("%d columns: %s", len(feed.columns), listing(feed.columns))
            for note in feed.notes:
                log.info("%s", note)
            agent.name_columns(feed.columns)
        while intake.wants_rows and (block := feed.take()) is not None:
            intake.offer(block, now)
        if feed.ended and not intake.ended:
            if feed.error:
                raise feed.error
            log.info("the source has ended; the agent goes on serving its neighbours")
            intake.end()
        agent.reporter.rows_skipped, agent.reporter.rows_dropped = feed.skipped, feed.dropped

    def _deliver(self, agent: Agent) -> None:
        if agent.intake.scores or agent.events:
            try:
                self._outlet.deliver()
                agent.reporter.problems.pop("scores", None)
            except StorageError as error:
                self._complain(agent, "scores", str(error), time.monotonic())

    def _send(self, agent: Agent) -> None:
        neighbourhood = agent.rounds.neighbourhood if agent.rounds else None
        known = (neighbourhood, neighbourhood.revision if neighbourhood else 0)
        if known != self._known:
            self._known, server = known, agent.identity.coordinator
            links = neighbourhood.links if neighbourhood else {}
            addresses = {key: link.peer.address for key, link in links.items()}
            self._transport.know(addresses | {server: str(self._coordinator)}, server=server)
        if agent.outgoing:
            frames = agent.outgoing.copy()
            agent.outgoing.clear()
            self._transport.send(frames)

    def _save(self, agent: Agent, now: float) -> None:
        """A full disk must not stop the learning. The last good files stay as they are."""
        assert agent.rounds is not None
        publish = agent.schedule.saved(agent.rounds.steps, agent.intake.rows, now)
        try:
            self._outlet.mark()
            self._store.save(agent)
            if publish and not self._store.publish(agent):
                agent.schedule.publish_soon(now)
            agent.reporter.problems.pop("storage", None)
        except StorageError as error:
            agent.schedule.failed()
            self._complain(agent, "storage", str(error), now)

    def _check(self, agent: Agent, now: float) -> None:
        self._check_at = now + 1
        if self.settings.scores is not None and agent.rounds and not agent.intake.monitor:
            raise SettingsError("--scores needs a network that was started with --monitor")
        if not agent.session.is_lost(now):
            agent.reporter.problems.pop("coordinator", None)
        elif self._transport.failed_handshakes():
            problem = f"wrong token: the coordinator at {self._coordinator} has another key"
            self._complain(agent, "coordinator", problem, now)
        else:
            problem = f"no answer from the coordinator at {self._coordinator}; still trying"
            if agent.intake.misfit:
                problem += f". No row is learned until then, because {agent.intake.misfit}"
            self._complain(agent, "coordinator", problem, now)
        problems = list(agent.reporter.problems.values())
        if agent.intake.state(now) == "silent":
            problems.append("its source is silent")
        self._store.describe(self.name, agent.session.joined, problems)

    def _complain(self, agent: Agent, topic: str, problem: str, now: float) -> None:
        agent.reporter.problems[topic] = problem
        if self._throttle.allows(problem, now):
            log.error("%s", problem)

    def _finish(self, agent: Agent, error: BaseException | None) -> None:
        """Save, and say goodbye. Rows that cannot be read again are learned first."""
        reason = str(error) if isinstance(error, GrassrootsError) else None
        self._store.describe(self.name, False, [reason] if reason else [])
        agent.outgoing.clear()
        agent.leave(reason)
        self._send(agent)
        if agent.rounds is None:
            return
        intake = agent.intake
        while self._feed and intake.wants_rows and (block := self._feed.take()):
            intake.offer(block, time.monotonic())
        if intake.position is None and intake.waiting_rows and not agent.rounds.exhausted:
            agent.rounds.learner.adapt(intake.take(intake.waiting_rows))
            agent.rounds.learner.combine([])
        self._deliver(agent)
        self._outlet.mark()
        self._store.save(agent)
        self._store.publish(agent)
