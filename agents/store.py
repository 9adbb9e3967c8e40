"""An agent's state folder.

`model.npz` is the model alone, fit to share. `checkpoint.npz`, with its journal, is all that a
restart needs. It is private, because it holds rows. So is the folder `readings`.
"""

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from grassroots.agents.checkpoint import VERSION, saved_columns
from grassroots.core.arrays import Arrays
from grassroots.core.errors import StorageError
from grassroots.core.files import write_archive, write_atomically
from grassroots.core.journal import Journal

log = logging.getLogger(__name__)
_ADVICE = (
    "Move it away to rejoin. The agent then gets its rows back from the neighbours that keep "
    "them, and none counts twice"
)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.bytes_written = 0
        self._journal = Journal(folder / "checkpoint.npz", VERSION)
        self._described, self._noted = b"", False
        self._roles: dict[str, str] = {}

    @property
    def _last_start(self) -> Path:
        return self.folder / "agent.json"

    def last_start(self) -> tuple[int, int]:
        """The incarnation and the port of the last start, or zeros."""
        if not self._last_start.exists():
            return 0, 0
        try:
            record = json.loads(self._last_start.read_bytes())
            return int(record["incarnation"]), int(record["port"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StorageError(f"cannot read {self._last_start}: {error!r}; delete it") from error

    def start(self, port: int) -> int:
        """Record a start, and return its incarnation.

        The clock keeps it rising when the folder is restored from a backup, and the count does
        on a device whose clock starts afresh at every boot.
        """
        incarnation = max(self.last_start()[0] + 1, time.time_ns() // 10**6)
        record = {"incarnation": incarnation, "port": port}
        write_atomically(self._last_start, json.dumps(record).encode())
        return incarnation

    def describe(self, name: str, joined: bool, problems: list[str]) -> None:
        """Keep `status.json` current, for when the coordinator cannot be told."""
        content = json.dumps({"name": name, "joined": joined, "problems": problems}).encode()
        if content != self._described:
            with suppress(StorageError):  # The next checkpoint reports a full disk.
                write_atomically(self.folder / "status.json", content)
                self._described = content

    @contextmanager
    def loaded(self) -> Iterator[Arrays | None]:
        """The checkpoint, if there is one. A `ValueError` in using it is blamed on the file."""
        path = self._journal.archive
        try:
            arrays, version = self._journal.read() if path.exists() else (None, VERSION)
        except StorageError as error:
            raise StorageError(f"{error}. {_ADVICE}") from error
        try:
            if arrays is not None and version < VERSION:
                from grassroots.agents.migration import migrate

                arrays = migrate(arrays, version, path.stat().st_mtime)
            yield arrays
        except ValueError as error:
            raise StorageError(f"cannot resume from {path}: {error}. {_ADVICE}") from error

    def roles(self, checkpoint: Arrays | None) -> dict[str, str]:
        """What the source's columns were judged to be. What the model has learned is a sensor."""
        if checkpoint is None:
            return {}
        path, columns = self.folder / "schema.json", saved_columns(checkpoint)
        try:
            self._roles = dict(json.loads(path.read_bytes())["roles"]) if path.exists() else {}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StorageError(f"cannot read {path}: {error!r}; delete it") from error
        return dict.fromkeys(columns, "sensor") | self._roles

    def keep_roles(self, roles: Mapping[str, str]) -> None:
        if roles != self._roles:
            record = {"format_version": VERSION, "roles": roles}
            write_atomically(self.folder / "schema.json", json.dumps(record, indent=1).encode())
            self._roles = dict(roles)

    def save(self, arrays: Arrays, *, last: bool) -> None:
        self.bytes_written += self._journal.write(arrays, whole=last)

    def publish(self, arrays: Arrays | None) -> None:
        path = self.folder / "model.npz"
        if arrays is None:
            with suppress(OSError):  # The next checkpoint reports a disk that cannot be written.
                path.unlink()
            return
        write_archive(path, arrays)
        self.bytes_written += path.stat().st_size
        if "notes" in arrays and not self._noted:
            self._noted = True
            log.warning("%s", "; ".join(arrays["notes"]))
