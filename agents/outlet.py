"""An agent's scores and alarms on their way out, live or simulated."""

import logging
import math
from contextlib import ExitStack, suppress

from grassroots.agents.effects import Emit
from grassroots.core.errors import StorageError

log = logging.getLogger(__name__)


class Outlet:
    def __init__(self, name: str, destination: str | None) -> None:
        self._name, self._sink, self._file = name, None, None
        self._size = math.inf
        if destination is not None:
            from grassroots.streams.sinks import FileSink, open_sink

            self._sink = open_sink(destination, append=True)
            self._file = self._sink.rows if isinstance(self._sink, FileSink) else None

    @property
    def dropped(self) -> int:
        return self._sink.dropped if self._sink else 0

    def deliver(self, emit: Emit) -> None:
        """Raises `StorageError` if a file cannot take them. They then wait for the next."""
        for event in emit.events:
            about = event.get("detail") or ", ".join(event["sensors"])
            log.info("%s: %s%s", event["event"], event["cause"], about and f" ({about})")
        if self._sink is None:
            return
        with ExitStack() as each:  # Last first, and whether or not another fails.
            for event in reversed(emit.events):
                each.callback(self._sink.event, {"agent": self._name, **event})
            if emit.table:
                self._sink.write(emit.table)

    def is_new_file(self) -> bool:
        """Whether the lines just written are the first, or the first since a rotation."""
        before, self._size = self._size, self.mark()
        return self._file is not None and self._size < before

    def mark(self) -> int:
        """For a checkpoint: how much of the file it covers."""
        try:
            return self._file.path.stat().st_size + self._file.waiting_bytes if self._file else 0
        except OSError:
            return 0

    def lines_after(self, mark: int) -> int:
        """Rows that a restart reads again already have their lines, past the checkpoint's mark."""
        if not (self._file and mark):
            return 0
        with self._file.path.open("rb") as file:
            file.seek(mark)
            return sum(line.endswith(b"\n") for line in file)

    def close(self) -> None:
        if self._sink is not None:
            with suppress(StorageError):  # The sink has said how many rows that loses.
                self._sink.close()
