"""Where scores and alarms go."""

import logging
import os
import stat
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any, Self

from grassroots.core.arrays import Arrays
from grassroots.core.errors import StorageError
from grassroots.core.throttle import Throttle
from grassroots.streams.formatting import (
    count_rows,
    csv_header,
    csv_rows,
    json_record,
    json_rows,
    spreadsheet_text,
)
from grassroots.streams.limits import LINE_BYTES_MAX, OUTBOX_BYTES, WARNING_INTERVAL_S
from grassroots.streams.mailbox import Mailbox

__all__ = ["Sink", "open_sink", "spreadsheet_text"]

log = logging.getLogger("grassroots.streams")

_LINGER_S = 2.0


class Sink(ABC):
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def drop(self, rows: int) -> None:
        self.dropped += rows
        self.warn("dropped", f"it is slow or gone, and {self.dropped} rows are dropped so far")

    def warn(self, kind: str, message: str) -> None:
        if self._throttle.allows(kind, time.monotonic()):
            log.warning("%s: %s", self.name, message)


def open_sink(dest: str | Path, *, append: bool = False) -> Sink:
    """`dest` is `-`, a path, or a ZeroMQ or MQTT address. `append` keeps what a file holds."""
    if "://" in str(dest):
        from grassroots.streams.live.urls import open_url_sink

        return open_url_sink(str(dest))
    path = None if str(dest) == "-" else Path(dest)
    if path is None or path.is_fifo() or path.is_char_device():
        return PipeSink(path)
    return FileSink(path, append)


class _Text:
    """The format that a destination's name asks for."""

    def __init__(self, path: Path | None) -> None:
        self.is_json = path is not None and path.suffix.lower() in (".jsonl", ".ndjson")

    def header(self, table: Arrays) -> bytes:
        return b"" if self.is_json else csv_header(table)

    def rows(self, table: Arrays) -> bytes:
        return b"\n".join([*json_rows(table), b""]) if self.is_json else csv_rows(table)


class FileSink(Sink):
    """Every row is with the system when `write` returns. Events go to NAME.events.jsonl."""

    def __init__(self, path: Path, append: bool) -> None:
        super().__init__(str(path))
        self._path, self._text = path, _Text(path)
        self._events = path.parent / f"{path.stem}.events.jsonl"
        self._header: bytes | None = None
        with self._reporting():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b" if append else "w+b")
            if not append:
                self._events.unlink(missing_ok=True)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"cannot write {self._path}: {error.strerror}") from error

    def write(self, table: Arrays) -> None:
        header = self._text.header(table)
        with self._reporting():
            if header != self._header or self._was_moved():
                self._begin(header)
            self._file.write(self._text.rows(table))
            self._file.flush()

    def _was_moved(self) -> bool:
        """Log rotation renames or empties a file under its writer."""
        try:
            now = self._path.stat()
        except FileNotFoundError:
            return True
        return not now.st_size or not os.path.samestat(now, os.fstat(self._file.fileno()))

    def _begin(self, header: bytes) -> None:
        self._file.close()
        if self._path.exists():
            with self._path.open("rb") as file:
                found = file.read(len(header))
            if found and found != header:
                names = (self._path.with_stem(f"{self._path.stem}.{n}") for n in count(1))
                aside = self._path.rename(next(name for name in names if not name.exists()))
                log.warning("%s had other columns, and is now %s", self._path, aside)
        self._file, self._header = self._path.open("a+b"), header
        if self._file.tell():
            _remove_torn_line(self._file)
        else:
            self._file.write(header)

    def event(self, record: Mapping[str, Any]) -> None:
        with self._reporting(), self._events.open("ab") as file:
            file.write(json_record(record) + b"\n")

    def close(self) -> None:
        with self._reporting():
            self._file.close()


def _remove_torn_line(file: IO[bytes]) -> None:
    """A crash can leave half a line, which would join the next and read as a wrong number."""
    start = file.seek(max(0, file.tell() - LINE_BYTES_MAX))
    if end := file.read().rfind(b"\n") + 1:
        file.truncate(start + end)
    else:
        file.write(b"\n")


def _may_wait() -> bool:
    """An event loop must never wait. Any other caller would rather wait than lose rows."""
    try:
        return not sys.modules["asyncio"].get_running_loop()
    except (KeyError, RuntimeError):
        return True


class QueuedSink(Sink):
    """A thread does the sending, so that a destination that stalls holds up nothing else."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._outbox: Mailbox[tuple[bytes, int]] = Mailbox(OUTBOX_BYTES)
        self._queued = self.sent = 0
        self._thread = threading.Thread(target=self._run, name="sink", daemon=True)
        self._thread.start()

    @abstractmethod
    def send(self, data: bytes, rows: int) -> None:
        """Send, for however long it takes, and add to `sent`."""

    def queue(self, data: bytes, rows: int, *, wait: bool = False) -> None:
        if self._outbox.put((data, rows), len(data) + 100, None if wait else 0):
            self._queued += rows
        else:
            self.drop(rows)

    def _run(self) -> None:
        while (items := self._outbox.take(None)) is not None:
            for data, rows in items:
                self.send(data, rows)

    def finish(self, *, wait: bool = False) -> None:
        """Wait for the queue to empty, for a short while unless `wait`."""
        if not self._outbox.is_closed:
            self._outbox.close()
            self._thread.join(None if wait else _LINGER_S)
            if self._queued > self.sent:
                self.drop(self._queued - self.sent)


class PipeSink(QueuedSink):
    """Standard output, a named pipe or a device. Events go to the log."""

    def __init__(self, path: Path | None) -> None:
        super().__init__(str(path or "standard output"))
        self._path, self._text = path, _Text(path)
        self._header = b""
        self._descriptor: int | None = None
        self._failure: OSError | None = None
        self._is_file = path is None and stat.S_ISREG(os.fstat(1).st_mode)

    def write(self, table: Arrays) -> None:
        header = self._text.header(table)
        if header != self._header:
            self._header = header
            self.queue(header, 0, wait=self._is_patient())
        self._raise_failure()
        self.queue(self._text.rows(table), count_rows(table), wait=self._is_patient())

    def _is_patient(self) -> bool:
        return self._is_file or _may_wait()

    def _raise_failure(self) -> None:
        """A command ends when its reader does, as with `| head`. An agent goes on."""
        failure = self._failure
        if failure and self._is_patient():
            if isinstance(failure, BrokenPipeError):
                raise failure
            raise StorageError(f"cannot write {self.name}: {failure.strerror}") from failure
        if failure:
            self.drop(0)

    def _run(self) -> None:
        super()._run()
        if self._path and self._descriptor is not None:
            os.close(self._descriptor)

    def send(self, data: bytes, rows: int) -> None:
        # Not through sys.stdout: a thread that is stuck there holds a lock that exit needs.
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY) if self._path else 1
            left = memoryview(data)
            while left:
                left = left[os.write(self._descriptor, left) :]
        except OSError as error:
            self._failure = error
            self.dropped += rows
        self.sent += rows

    def event(self, record: Mapping[str, Any]) -> None:
        log.info("%s", json_record(record).decode())

    def close(self) -> None:
        if self._outbox.is_closed:
            return
        self.finish(wait=self._is_patient())
        self._raise_failure()
