"""The file in which a coordinator records events, and how to read it, even while it is written."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from grassroots.core.errors import StorageError

FILE = "events.sqlite"
FORMAT_VERSION = 1
"""Kept as SQLite's `user_version`."""

SCHEMA = f"""
BEGIN;
CREATE TABLE events (
    number INTEGER PRIMARY KEY,  -- the order of arrival
    id TEXT NOT NULL UNIQUE,
    time_s REAL NOT NULL,
    agent TEXT NOT NULL,
    is_open INTEGER NOT NULL,
    part_of TEXT,
    json TEXT NOT NULL
);
CREATE INDEX events_by_time ON events (time_s);
CREATE INDEX events_by_agent ON events (agent, time_s);
CREATE INDEX events_open ON events (is_open) WHERE is_open;
CREATE INDEX events_by_whole ON events (part_of) WHERE part_of IS NOT NULL;
-- Each agent's last event. It outlives the retention, so that none is ever taken twice.
CREATE TABLE agents (name TEXT PRIMARY KEY, life INTEGER NOT NULL, number INTEGER NOT NULL);
-- A URL may hold a secret, so only its digest is kept.
CREATE TABLE destinations (digest TEXT PRIMARY KEY);
CREATE TABLE outbox (
    destination TEXT NOT NULL REFERENCES destinations ON DELETE CASCADE,
    event TEXT NOT NULL REFERENCES events (id) ON DELETE CASCADE,
    PRIMARY KEY (event, destination)
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_SIGNS_OF_A_COORDINATOR = ("membership.json", "control.json", "token")


class Filter(NamedTuple):
    agent: str | None = None
    since_s: float | None = None
    only_open: bool = False


@contextmanager
def explained(path: Path, doing: str) -> Iterator[None]:
    """Turn SQLite's errors into ours."""
    try:
        yield
    except sqlite3.Error as error:
        raise StorageError(f"cannot {doing} the record of events {path}: {error}") from error


def version_of(database: sqlite3.Connection, path: Path) -> int:
    """0 for a file that is still empty."""
    [(version,)] = database.execute("PRAGMA user_version")
    if version > FORMAT_VERSION:
        raise StorageError(
            f"{path} has format version {version}, and this release reads up to version "
            f"{FORMAT_VERSION}: upgrade Grassroots"
        )
    return int(version)


def select(folder: Path, columns: str, wanted: Filter) -> list[Any]:
    """These SQL expressions for each event, in the order in which they happened."""
    path = folder / FILE
    if not path.exists():
        if any((folder / name).exists() for name in _SIGNS_OF_A_COORDINATOR):
            return []
        raise StorageError(f"{folder} is not a coordinator's state folder")
    tests = ["1"]
    tests += ["agent = :agent"] * (wanted.agent is not None)
    tests += ["time_s >= :since_s"] * (wanted.since_s is not None)
    tests += ["is_open"] * wanted.only_open
    query = f"SELECT {columns} FROM events WHERE {' AND '.join(tests)} ORDER BY time_s, number"
    with explained(path, "read"), closing(_open_to_read(path)) as database:
        if not version_of(database, path):
            return []
        return database.execute(query, wanted._asdict()).fetchall()


def _open_to_read(path: Path) -> sqlite3.Connection:
    # With no log beside it the file is whole, and can be read from a folder that cannot be written.
    is_sealed = not (Path(f"{path}-wal").exists() or os.access(path.parent, os.W_OK))
    mode = "immutable=1" if is_sealed else "mode=rw"
    return sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)
