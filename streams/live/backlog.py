"""Messages that a broker has been told are safe, kept on disk until a checkpoint covers them."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import IO, Any

import msgpack


class Backlog:
    """Numbered records, in files that are each named by the number of their first.

    A file is never reopened, so a record that was cut short is always the last of its file.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        self._folder, self._lock = folder, threading.Lock()
        self._file: IO[bytes] | None = None
        # The clock keeps the numbers rising when the folder is restored from a backup.
        self._number = max([time.time_ns() // 1000, *(number for number, _ in self.records())])

    def _firsts(self) -> list[int]:
        return sorted(int(path.name) for path in self._folder.iterdir() if path.name.isdecimal())

    def records(self) -> Iterator[tuple[int, Any]]:
        for first in self._firsts():
            with (self._folder / str(first)).open("rb") as file:
                # What a power cut leaves is no list, or does not unpack.
                records = takewhile(lambda r: isinstance(r, list), msgpack.Unpacker(file))
                with suppress(ValueError):
                    yield from enumerate(records, first)

    def append(self, *record: Any) -> int:
        """Returns its number once the system has it. Raises `OSError`."""
        with self._lock:
            self._number += 1
            file, self._file = self._file or (self._folder / str(self._number)).open("wb"), None
            with ExitStack() as unless_written:
                unless_written.enter_context(file).write(msgpack.packb(record))
                file.flush()
                self._file, _ = file, unless_written.pop_all()
            return self._number

    def forget(self, before: int) -> None:
        """Delete the files that hold only earlier records. The next record begins a new one."""
        self.close()
        for first, following in pairwise(self._firsts()):
            if following <= before:
                (self._folder / str(first)).unlink()

    def close(self) -> None:
        with self._lock:
            if self._file:
                self._file.close()
            self._file = None
