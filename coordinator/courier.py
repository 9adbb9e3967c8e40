"""Carries one destination's notices to it, and tries again until each is taken."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from typing import Any

from grassroots.coordinator.destinations import Destination
from grassroots.coordinator.events import Write
from grassroots.coordinator.paging import Notice, Pager
from grassroots.coordinator.recorder import Recorder
from grassroots.core.errors import NetworkError, StorageError

log = logging.getLogger(__name__)
# Tries back off between these: soon after a hiccup, and without hammering a service that is down.
_RETRY_S_MIN = 0.5
_RETRY_S_MAX = 30.0


class Courier:
    def __init__(self, destination: Destination, recorder: Recorder) -> None:
        self._destination, self._recorder = destination, recorder
        self._pager, self._stirred = Pager(), asyncio.Event()
        self._problem: str | None = None
        self._pager.hear(recorder.undelivered(destination.digest), (), time.monotonic())

    def hear(self, write: Write, now: float) -> None:
        self._pager.hear(write.news, write.records, now)
        self._stirred.set()

    def status(self) -> dict[str, Any]:
        name, waiting = self._destination.name, self._pager.waiting
        return {"destination": name, "waiting": waiting, "problem": self._problem}

    async def run(self) -> None:
        retry_s = _RETRY_S_MIN
        while True:
            self._stirred.clear()
            notice = self._pager.next(now := time.monotonic())
            if not isinstance(notice, Notice):
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if notice == math.inf else notice - now):
                        await self._stirred.wait()
            elif await self._deliver(notice):
                retry_s = _RETRY_S_MIN
            else:
                await asyncio.sleep(retry_s)
                retry_s = min(2 * retry_s, _RETRY_S_MAX)

    async def _deliver(self, notice: Notice) -> bool:
        name = self._destination.name
        if notice.body:
            try:
                await self._destination.send(notice.body)
            except NetworkError as error:
                if str(error) != self._problem:
                    log.warning("cannot notify %s, and will keep trying: %s", name, error)
                self._problem = str(error)
                return False
            log.info("notified %s of %r", name, notice.body["id"])
            self._problem = None
        self._pager.settled(notice, time.monotonic())
        # At worst it is told again after a restart.
        with suppress(StorageError):
            self._recorder.delivered(self._destination.digest, notice.events)
        return True
