"""What an agent needs from a destination of scores and alarms."""

import sys
import time
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from grassroots.core.arrays import Arrays
from grassroots.core.throttle import Throttle
from grassroots.streams.limits import WARNING_INTERVAL_S
from grassroots.streams.source import log

LINGER_S = 2.0
UNSENT_ROWS_MAX = 20_000


class Sink(AbstractContextManager["Sink"]):
    def __init__(self, name: str) -> None:
        self.name = name
        """What messages call the destination. It holds no credentials."""
        self.dropped = 0
        """How many rows and events were lost because the destination was slow or gone."""
        self._throttle = Throttle(WARNING_INTERVAL_S)

    @abstractmethod
    def write(self, table: Arrays) -> None:
        """Send rows, given as named columns of one length."""

    @abstractmethod
    def event(self, record: Mapping[str, Any]) -> None:
        """Send the news that an alarm was raised or cleared."""

    @abstractmethod
    def close(self) -> None:
        """Send what is left, if the destination takes it. It may be called twice."""

    def __exit__(self, *_: object) -> None:
        self.close()

    def drop(self, rows: int) -> None:
        self.dropped += rows
        self.warn("dropped", f"it is slow or gone, and {self.dropped} rows are dropped so far")

    def warn(self, kind: str, message: str) -> None:
        if self._throttle.allows(kind, time.monotonic()):
            log.warning("%s: %s", self.name, message)


def may_wait() -> bool:
    """An event loop must never wait. Any other caller would rather wait than lose rows."""
    try:
        return not sys.modules["asyncio"].get_running_loop()
    except (KeyError, RuntimeError):
        return True
