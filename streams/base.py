"""What all sources share: their life cycle, and what becomes of a bad line."""

import logging
import threading
import time
from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator
from typing import Any, TypeAlias

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.core.throttle import Throttle
from grassroots.streams.limits import WARNING_INTERVAL_S
from grassroots.streams.source import Block, Position, Source

log = logging.getLogger("grassroots.streams")

Part: TypeAlias = dict[str, Any]
"""One of the pieces that `split` cuts a file into. JSON can hold it."""
Blocks: TypeAlias = Generator[Block | None, None, None]


class BaseSource(Source):
    """A source written as one generator, whose `with` blocks release what it holds."""

    def __init__(self, origin: str, reading: Reading) -> None:
        self.origin = origin
        """What messages call the source. It holds no credentials."""
        self.reading = reading
        self.closed = threading.Event()
        self._blocks: Blocks | None = None
        self._busy = threading.Lock()
        self._throttle = Throttle(WARNING_INTERVAL_S)

    @abstractmethod
    def generate(self, position: Position | None) -> Blocks:
        """Set `columns`, yield None, then yield blocks. Every wait must heed `closed`."""

    def start(self, position: Position | None = None) -> None:
        self._blocks = self.generate(position)
        self._advance()
        if not hasattr(self, "columns"):
            raise DataError(f"{self.origin} was closed before its first row")

    def read(self) -> Block | None:
        while (block := self._advance()) is not None and not len(block.rows):
            pass
        return block

    def close(self) -> None:
        self.closed.set()
        # If the reading thread is inside the generator, it comes back here when it leaves.
        if self._blocks is not None and self._busy.acquire(blocking=False):
            try:
                self._blocks.close()
            finally:
                self._busy.release()

    def _advance(self) -> Block | None:
        assert self._blocks is not None, "start comes before read"
        try:
            with self._busy:
                return None if self.closed.is_set() else next(self._blocks, None)
        except OSError as error:
            raise DataError(f"cannot read {self.origin}: {error.strerror or error}") from error
        finally:
            if self.closed.is_set():
                self.close()

    def reject(self, place: str, problem: object) -> None:
        """Refuse a bad line: a file can be mended and read again, but a feed has to go on."""
        if not self.live:
            raise self.refusal(place, problem)
        self.skipped += 1
        self.warn("skipped", f"skipped {place} ({self.skipped} so far): {problem}")

    def refusal(self, place: str, problem: object) -> DataError:
        return DataError(f"{self.origin}, {place}: {problem}")

    def warn(self, kind: str, message: str) -> None:
        if self._throttle.allows(kind, time.monotonic()):
            log.warning("%s: %s", self.origin, message)

    def remark(self, kind: str, message: str) -> None:
        """Say what the rows have shown so far. Whoever reads the source tells it at the end."""
        self.remarks = {**self.remarks, kind: message}
        if self.live:
            self.warn(kind, message)

    def note(self, *notes: str) -> None:
        self.notes = (*self.notes, *notes)

    def note_replaced(self) -> None:
        self.note("the file was replaced or cut short since the checkpoint: read from its start")


def skip_rows(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """The blocks without their first `count` rows."""
    for block in blocks:
        if count == 0:
            yield block
        elif count < len(block.rows):
            yield block.part(count, len(block.rows))
        count = max(0, count - len(block.rows))
