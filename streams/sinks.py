"""The sinks for files and pipes, and the choice of a sink by its destination."""

import os
import stat
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import IO, Any, cast

from grassroots.core.arrays import Arrays
from grassroots.core.errors import StorageError
from grassroots.streams.formatting import count_rows, csv_header, csv_rows, json_record, json_rows
from grassroots.streams.limits import LINE_BYTES_MAX, OUTBOX_BYTES
from grassroots.streams.live.urls import SINKS, open_url
from grassroots.streams.mailbox import Mailbox
from grassroots.streams.sink import LINGER_S, Sink, may_wait
from grassroots.streams.source import log


def open_sink(dest: str | Path, *, append: bool = False) -> Sink:
    """`dest` is `-`, a path, or a ZeroMQ or MQTT address. `append` keeps what a file holds."""
    if "://" in str(dest):
        return cast(Sink, open_url(str(dest), SINKS))
    path = None if str(dest) == "-" else Path(dest)
    if path is None or path.is_fifo() or path.is_char_device():
        return PipeSink(path)
    return FileSink(path, append)


def _as_text(table: Arrays, path: Path | None) -> tuple[bytes, bytes]:
    """The header and the rows, in the format that a destination's name asks for."""
    if path and path.suffix.lower() in (".jsonl", ".ndjson"):
        return b"", b"\n".join([*json_rows(table), b""])
    return csv_header(table), csv_rows(table)


class _LineFile:
    """A file that only ever gains whole lines. Those that the disk refuses wait for room."""

    def __init__(self, path: Path, drop: Callable[[int], None]) -> None:
        self.path, self._drop = path, drop
        self.waiting: deque[tuple[bytes, bytes, int]] = deque()
        self.waiting_bytes = 0

    def add(self, header: bytes, lines: bytes, rows: int) -> None:
        if self.waiting_bytes > OUTBOX_BYTES:
            self._drop(rows)
        else:
            self.waiting.append((header, lines, rows))
            self.waiting_bytes += len(lines)

    def flush(self) -> None:
        with _reporting(self.path):
            while self.waiting:
                self._append(*self.waiting[0][:2])
                self.waiting_bytes -= len(self.waiting.popleft()[1])

    def _append(self, header: bytes, lines: bytes) -> None:
        """The file is opened each time, since log rotation renames or empties it meanwhile."""
        path = self.path
        with suppress(FileNotFoundError), path.open("rb") as old:
            if not header.startswith(old.read(len(header))):
                names = (path.with_stem(f"{path.stem}.{n}") for n in count(1))
                aside = path.rename(next(name for name in names if not name.exists()))
                log.warning("%s had other columns, and is now %s", path, aside)
        with path.open("a+b", buffering=0) as file:
            size = _mend(file)
            try:
                _write_all(file.fileno(), lines if size else header + lines)
            except OSError:
                file.truncate(size)
                raise


def _mend(file: IO[bytes]) -> int:
    """A crash can leave half a line, which would join the next. Returns the size without it."""
    size = file.tell()
    file.seek(max(0, size - 1))
    if file.read() in (b"", b"\n"):
        return size
    start = file.seek(max(0, size - LINE_BYTES_MAX))
    end = file.read().rfind(b"\n") + 1
    return file.truncate(start + end) if end or not start else size + file.write(b"\n")


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def _write_all(descriptor: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[os.write(descriptor, left) :]


class FileSink(Sink):
    """Events go to NAME.events.jsonl. After a `StorageError`, the next call writes what it left."""

    def __init__(self, path: Path, append: bool) -> None:
        super().__init__(str(path))
        self.rows = _LineFile(path, self.drop)
        self._events = _LineFile(path.parent / f"{path.stem}.events.jsonl", self.drop)
        with _reporting(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab" if append else "wb").close()
            if not append:
                self._events.path.unlink(missing_ok=True)

    def write(self, table: Arrays) -> None:
        self.rows.add(*_as_text(table, self.rows.path), count_rows(table))
        self._flush()

    def event(self, record: Mapping[str, Any]) -> None:
        self._events.add(b"", json_record(record) + b"\n", 1)
        self._flush()

    def _flush(self) -> None:
        try:
            self._events.flush()
        finally:
            self.rows.flush()

    def close(self) -> None:
        try:
            self._flush()
        finally:
            for waiting in filter(None, (self._events.waiting, self.rows.waiting)):
                self.drop(sum(rows for *_, rows in waiting))
                waiting.clear()


class PipeSink(Sink):
    """Standard output, a named pipe or a device, written by a thread. Events go to the log."""

    def __init__(self, path: Path | None) -> None:
        super().__init__(str(path or "standard output"))
        self._path, self._header = path, b""
        self._failure: OSError | None = None
        self._is_file = path is None and stat.S_ISREG(os.fstat(1).st_mode)
        self._outbox: Mailbox[tuple[bytes, int]] = Mailbox(OUTBOX_BYTES)
        self._queued = self._sent = 0
        self._thread = threading.Thread(target=self._run, name="sink", daemon=True)
        self._thread.start()

    def write(self, table: Arrays) -> None:
        self._raise_failure()
        (header, lines), rows = _as_text(table, self._path), count_rows(table)
        data = lines if header == self._header else header + lines
        if self._outbox.put((data, rows), len(data) + 100, None if self._is_patient() else 0):
            self._queued, self._header = self._queued + rows, header
        else:
            self.drop(rows)

    def _is_patient(self) -> bool:
        return self._is_file or may_wait()

    def _raise_failure(self) -> None:
        """A command ends when its reader does, as with `| head`. An agent goes on."""
        if (failure := self._failure) and self._is_patient():
            if isinstance(failure, BrokenPipeError):
                raise failure
            raise StorageError(f"cannot write {self.name}: {failure.strerror}") from failure
        if failure:
            self.drop(0)

    def _run(self) -> None:
        # Not through sys.stdout: a thread that is stuck there holds a lock that exit needs.
        descriptor = None if self._path else 1
        while (items := self._outbox.take(None)) is not None:
            for data, rows in items:
                try:
                    descriptor = descriptor or os.open(str(self._path), os.O_WRONLY)
                    _write_all(descriptor, data)
                except OSError as error:
                    self._failure, self.dropped = error, self.dropped + rows
                self._sent += rows
        if self._path and descriptor:
            os.close(descriptor)

    def event(self, record: Mapping[str, Any]) -> None:
        log.info("%s", json_record(record).decode())

    def close(self) -> None:
        if not self._outbox.is_closed:
            self._outbox.close()
            self._thread.join(None if self._is_patient() else LINGER_S)
            if self._queued > self._sent:
                self.drop(self._queued - self._sent)
            self._raise_failure()
