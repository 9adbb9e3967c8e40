"""The coordinator on an asyncio loop: a socket, a state folder and a clock."""

import asyncio
import itertools
import json
import logging
import math
import socket
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager
from typing import Any, Self

from grassroots.coordinator.admin import ACTIONS
from grassroots.coordinator.continuity import continue_model
from grassroots.coordinator.courier import Courier
from grassroots.coordinator.destinations import destinations
from grassroots.coordinator.events import Write
from grassroots.coordinator.machine import Coordinator, Save
from grassroots.coordinator.metrics import Reference
from grassroots.coordinator.recorder import Recorder
from grassroots.coordinator.status import status
from grassroots.coordinator.store import Store, issue_token
from grassroots.coordinator.tuning import with_changes
from grassroots.core.errors import GrassrootsError, MessageError, SettingsError, StorageError
from grassroots.core.folder import hold
from grassroots.core.pump import Pump
from grassroots.core.settings.commands import Coordinating
from grassroots.core.throttle import REPEAT_S, Throttle
from grassroots.protocol.addresses import COORDINATOR_PORT, Address, dialable, facing
from grassroots.protocol.codec import decode, encode
from grassroots.protocol.effects import Send
from grassroots.protocol.keys import KeyPair, Token
from grassroots.protocol.messages import Command, Reply
from grassroots.protocol.transport import Transport

log = logging.getLogger(__name__)
# Reserved for documentation, so the route to it is the default route.
_ELSEWHERE = Address("192.0.2.1", 9)
# Events are kept for days, so an hour's delay in dropping them does no harm.
_EXPIRY_PERIOD_S = 3600.0
# How soon a disk that refused events is tried again. They wait in memory meanwhile.
_RETRY_S = 2.0


class LiveCoordinator:
    """`async with coordinator.listening(): await coordinator.run()`."""

    machine: Coordinator
    token: Token

    def __init__(
        self,
        settings: Coordinating,
        *,
        planned: Collection[str] = (),
        columns: tuple[str, ...] = (),
        reference: Reference | None = None,
    ) -> None:
        self.settings = settings
        self.url: str | None = None
        """The dashboard's, while it is served."""
        self.on_step: Callable[[float], None] = lambda now: None
        self._planned, self._columns, self._reference = planned, columns, reference
        self._store = Store(settings.state)
        self._destinations = destinations(settings.notify)
        self._couriers: list[Courier] = []
        self._unwritten: list[Write] = []
        self._expire_at = self._retry_at = -math.inf
        self._pump = Pump(self._step)
        self._throttle = Throttle(REPEAT_S)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[Self]:
        """Take the state folder and the addresses, and write the token."""
        settings = self.settings
        wanted = Address.parse(settings.listen, port=COORDINATOR_PORT)
        async with AsyncExitStack() as stack:
            stack.enter_context(hold(settings.state))
            membership = self._store.load()
            network = with_changes(settings.network, membership)
            network = continue_model(membership, network, time.time(), reset=settings.reset)
            recorder = Recorder(settings.state, [one.digest for one in self._destinations])
            self._recorder = stack.enter_context(closing(recorder))
            self._couriers = [Courier(one, recorder) for one in self._destinations]
            membership.columns = membership.columns or self._columns
            self.machine = Coordinator(
                network,
                membership,
                b"",
                time.monotonic(),
                time.time(),
                quorum=settings.agents,
                planned=self._planned,
                reference=self._reference,
                history=recorder.history(),
            )
            key = (settings.secrets or settings.state) / "key"
            self._keys = KeyPair.load(key) if settings.secrets else KeyPair.load_or_create(key)
            self._transport = stack.enter_context(closing(Transport(self._keys, self._receive)))
            bound = await self._transport.listen(wanted, anyone=True)
            self._store.announce(Address("127.0.0.1", bound.port) if bound.wildcard else bound, key)
            self._use(self._token(wanted._replace(port=bound.port)))
            log.info("listening on %s", bound)
            if settings.http is not None:
                from grassroots.coordinator.web.server import serve

                self.url = await stack.enter_async_context(
                    serve(settings, self.machine, self.status)
                )
                log.info("the dashboard is at %s", self.url)
            yield self

    async def run(self) -> None:
        tasks = [asyncio.create_task(self._carry(courier)) for courier in self._couriers]
        try:
            await self._pump.run()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._record(self.machine.events.unwritten(), time.monotonic())

    def stop(self) -> None:
        """Agents are no longer heard, so `machine` keeps the network as it was at this moment."""
        self._pump.stop()

    def status(self) -> dict[str, Any]:
        return status(self.machine, time.monotonic()) | {
            "failed_handshakes": self._transport.failed_handshakes(),
            "notify": [courier.status() for courier in self._couriers],
        }

    async def _carry(self, courier: Courier) -> None:
        try:
            await courier.run()
        except Exception as error:
            # A coordinator that has silently stopped telling anyone is worse than one that is down.
            self._pump.fail(error)

    def _token(self, listening: Address) -> Token:
        settings = self.settings
        if settings.secrets is not None:
            token = Token.load(settings.secrets / "token")
            if token.key != self._keys.public:
                raise StorageError(f"the key and the token in {settings.secrets} are not a pair")
            return token
        address = listening
        if settings.advertise is not None:
            address = dialable(settings.advertise, port=listening.port)
        elif listening.wildcard:
            try:
                address = Address(facing(_ELSEWHERE), listening.port)
            except OSError:
                address = Address(socket.gethostname(), listening.port)
        token = issue_token(settings.state, self._keys, address)
        log.info("the join token, for %s, is in %s", address, settings.state / "token")
        return token

    def _use(self, token: Token) -> None:
        self.token, self.machine.secret = token, token.secret

    def _receive(self, key: str, frame: bytes) -> None:
        if key == self._keys.public:
            reply = self._obey(frame)
            # Operators share one key, so the answer must leave before another of them is heard.
            self._transport.send([(key, encode(reply))])
        elif self.machine.secret and not self._pump.stopped:
            self.machine.receive(key, frame, time.monotonic())
        self._pump.soon()

    def _obey(self, frame: bytes) -> Reply:
        try:
            match decode(frame):
                case Command("status"):
                    return Reply(True, json.dumps(self.status()))
                case Command("token"):
                    return Reply(True, self._replace_token())
                case Command(action, arguments) if action in ACTIONS:
                    answer = ACTIONS[action](self.machine, time.monotonic(), **arguments)
                    self._store.save(self.machine.membership)
                    log.warning("operator: %s", answer)
                    return Reply(True, answer)
            raise MessageError("malformed", "there is no such command")
        except (GrassrootsError, TypeError) as error:
            return Reply(False, str(error), isinstance(error, SettingsError))

    def _replace_token(self) -> str:
        if self.settings.secrets is not None:
            raise SettingsError(
                f"the token comes from {self.settings.secrets}: delete it where it was made, "
                "run `grassroots admin init` there again, and restart the coordinator"
            )
        token, path = Token(self.token.address, self.token.key), self.settings.state / "token"
        token.save(path)
        self._use(token)
        return f"The new token is in {path}. Enrolled agents go on as they are."

    def _step(self, now: float) -> float:
        effects, wake = self.machine.advance(now)
        may_send = self._record([effect for effect in effects if isinstance(effect, Write)], now)
        for effect in effects:
            if isinstance(effect, Save):
                with self._despite_the_disk(now):
                    self._store.save(effect.membership)
            elif isinstance(effect, Send) and may_send:
                self._transport.send(effect.frames)
        if now >= self._expire_at:
            self._expire_at = now + _EXPIRY_PERIOD_S
            with self._despite_the_disk(now):
                self._recorder.expire(time.time() - self.settings.retention_s)
        self.on_step(now)
        return wake

    def _record(self, writes: list[Write], now: float) -> bool:
        """Returns false if this step's receipts may acknowledge events that were not stored."""
        events, was_stalled = self.machine.events, self.machine.events.is_stalled
        for write, courier in itertools.product(writes, self._couriers):
            courier.hear(write, now)
        if was_stalled and now < self._retry_at:
            self._unwritten += writes
            return True
        writes, self._unwritten = [*self._unwritten, *writes], []
        events.is_stalled, self._retry_at = True, now + _RETRY_S
        with self._despite_the_disk(now):
            self._recorder.write(writes)
            events.is_stalled = False
        return was_stalled or not events.is_stalled

    @contextmanager
    def _despite_the_disk(self, now: float) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            if self._throttle.allows("storage", now):
                log.error("%s", error)
