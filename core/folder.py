"""A state folder, which one process holds at a time."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from grassroots.core.errors import StorageError

# `grassroots status` takes the lock for an instant, to see whether anyone holds it.
_LOCK_TRIES, _LOCK_PAUSE_S = 20, 0.01


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"cannot use {path} as a folder: {error.strerror}") from error


@contextmanager
def hold(folder: Path) -> Iterator[None]:
    """Make the folder and lock it. The lock ends with the process, however that ends."""
    make_folder(folder)
    try:
        lock = (folder / "lock").open("a")
    except OSError as error:
        raise StorageError(f"cannot write in {folder}: {error.strerror}") from error
    with lock:
        for _ in range(_LOCK_TRIES):
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(_LOCK_PAUSE_S)
        else:
            raise StorageError(f"another process is using the state folder {folder}")
        yield
