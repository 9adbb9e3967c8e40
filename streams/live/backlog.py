"""Messages that a broker has been told are safe, kept on disk until a checkpoint covers them."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import msgpack

_FILE_BYTES = 2**22
_BYTES_MAX = 2**26
"""Messages that give no rows are never covered by a checkpoint, and must not fill the disk."""


class Backlog:
    """Numbered records, in files that are each named by the number of their first.

    No record follows a restart or a failed write in its file, so one that was cut short is last.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._file: Path | None = None
        # The clock keeps the numbers rising when the folder is restored from a backup.
        self.number = max([time.time_ns() // 1000, *(number for number, _ in self.records())])
        """That of the latest record, even if it could not be written."""

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]*.msgpack"), key=lambda path: int(path.stem))

    def records(self) -> Iterator[tuple[int, Any]]:
        for path in self._files():
            # What a power cut leaves is no list, or does not unpack.
            with path.open("rb") as file, suppress(ValueError):
                records = takewhile(lambda r: isinstance(r, list), msgpack.Unpacker(file))
                yield from enumerate(records, int(path.stem))

    def append(self, *record: Any) -> None:
        """Returns once the system has it. Raises `OSError`."""
        with self._lock:
            self.number += 1
            path, self._file = self._file or self._begin(), None
            with path.open("ab") as file:
                file.write(msgpack.packb(record))
                is_full = file.tell() > _FILE_BYTES
            self._file = None if is_full else path

    def _begin(self) -> Path:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        total = 0
        for path in reversed(self._files()):
            total += (size := path.stat().st_size)
            if total > _BYTES_MAX or not size:
                path.unlink()
        return self._folder / f"{self.number}.msgpack"

    def forget(self, before: int) -> None:
        """Delete the files that hold only earlier records. The next record begins a new one."""
        with self._lock, suppress(OSError):  # The next checkpoint reports a disk that has failed.
            self._file = None
            for path, following in pairwise(self._files()):
                if int(following.stem) <= before:
                    path.unlink()
