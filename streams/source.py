"""A source of rows: its life cycle, and what becomes of a bad line."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.core.throttle import Throttle
from grassroots.streams.block import Block, Position
from grassroots.streams.limits import WARNING_INTERVAL_S
from grassroots.streams.waiting import Waiting

log = logging.getLogger("grassroots.streams")

Blocks: TypeAlias = Generator[Block | None, None, None]


class Source(ABC):
    """Rows from a file or a feed. One thread reads it; any thread may close it.

    Each kind is written as one generator, whose `with` blocks release what it holds.
    """

    columns: tuple[str, ...]
    """The numeric columns of every block that names none. Known once `start` returns."""
    notes: tuple[str, ...] = ()
    """What a person should be told once `start` returns, such as the columns left out."""
    remarks: Mapping[str, str] = {}
    """By its kind, what a person should be told at the end, such as the words taken for gaps."""
    no_labels: str | None = None
    """Why there are no labels, though they were asked for. Other sources of a run may have them."""
    roles: Mapping[str, str] = {}
    """What each named column was judged to be. Those that are set before `start` are kept."""
    texts: tuple[str, ...] = ()
    """The columns of a file that were left out as text."""
    is_slow_to_start: bool = False
    """Whether `start` had to read the whole file."""
    live: bool = False
    """Whether rows come in their own time. A file that is read to its end is not live."""
    skipped: int = 0
    """How many bad lines or messages were passed over."""
    dropped: int = 0
    """How many rows were lost because they came faster than they were read."""
    lag_s: float = 0.0
    """How long the latest rows had waited to be read, if the source can tell."""

    def __init__(self, origin: str, reading: Reading) -> None:
        self.origin = origin
        """What messages call the source. It holds no credentials."""
        self.reading = reading
        self.folder: Path | None = None
        self.key = ""
        self.closed, self.waiting = threading.Event(), Waiting()
        self._blocks: Blocks | None = None
        self._busy = threading.Lock()
        self._throttle = Throttle(WARNING_INTERVAL_S)

    @abstractmethod
    def generate(self, position: Position | None) -> Blocks:
        """Set `columns`, yield None, then yield blocks. Every wait must heed `closed`."""

    def belong_to(self, folder: Path, key: str) -> None:
        """Before `start`: an agent's state folder and identity, for what outlives a restart."""
        self.folder, self.key = folder, key

    def saved(self, position: Position) -> None:  # noqa: B027
        """A checkpoint holds every row before this place. Any thread may call it."""

    def start(self, position: Position | None = None) -> None:
        """Open the source, and block until its columns are known. Raises `DataError`."""
        self._blocks = self.generate(position)
        self._advance()
        if not hasattr(self, "columns"):
            raise DataError(f"{self.origin} was closed before its first row")

    def read(self) -> Block | None:
        """Block until there are rows, and return a bounded number of them. None at the end."""
        while (block := self._advance()) is not None and not len(block.rows):
            pass
        return block

    def close(self) -> None:
        """Release everything. It never blocks, and may be called twice."""
        self.closed.set()
        self.waiting.interrupt()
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

    def reject_all(self, unit: str, places: Iterable[int], problem: object) -> None:
        for place in places:
            self.reject(f"{unit} {place}", problem)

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
