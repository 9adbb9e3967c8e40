"""The running coordinator's end of the archive: it stores events, and who has yet to be told."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from pathlib import Path

from grassroots.coordinator.archive import FILE, SCHEMA, explained, version_of
from grassroots.coordinator.events import (
    LATEST_MAX,
    OPENING,
    PRESENCE,
    History,
    Record,
    Write,
    seconds,
)

_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
_STORE = """
INSERT INTO events (id, time_s, agent, is_open, part_of, json) VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT (id) DO UPDATE
SET is_open = excluded.is_open, part_of = excluded.part_of, json = excluded.json
"""
_RECALL = f"""
SELECT json FROM events WHERE number IN (
    SELECT * FROM (
        SELECT number FROM events WHERE json_extract(json, '$.event') NOT IN {PRESENCE}
        ORDER BY number DESC LIMIT {LATEST_MAX}
    )
    UNION SELECT number FROM events WHERE is_open
    UNION SELECT number FROM events WHERE part_of IN (SELECT id FROM events WHERE is_open)
) ORDER BY number
"""
# Whoever else has the file open must not stall the coordinator. A write that fails is repeated.
_BUSY_S = 0.2


class Recorder:
    """Every method raises `StorageError`, and has then changed nothing in the file."""

    def __init__(self, folder: Path, destinations: Collection[str] = ()) -> None:
        self._path, self._destinations = folder / FILE, destinations
        self._records: dict[str, Record] = {}
        self._news: dict[str, None] = {}
        self._last: dict[str, tuple[int, int]] = {}
        with explained(self._path, "open"):
            self._database = database = sqlite3.connect(self._path, timeout=_BUSY_S)
            try:
                is_new = not version_of(database, self._path)
                database.executescript(_PRAGMAS + SCHEMA * is_new)
                if destinations:
                    self._redirect()
            except BaseException:
                database.close()
                raise

    def close(self) -> None:
        self._database.close()

    def history(self) -> History:
        with explained(self._path, "read"):
            agents = self._database.execute("SELECT name, life, number FROM agents")
            last = {name: (life, number) for name, life, number in agents}
            return History([json.loads(text) for (text,) in self._database.execute(_RECALL)], last)

    def write(self, writes: Iterable[Write]) -> None:
        """Store these, with any that could not be stored before."""
        for write in writes:
            self._records |= {record["id"]: record for record in write.records}
            self._news |= dict.fromkeys(record["id"] for record in write.news)
            self._last |= write.last
        if not (self._records or self._last):
            return
        with explained(self._path, "write"), self._database as database:
            database.executemany(_STORE, map(_row, self._records.values()))
            database.executemany(
                "INSERT OR IGNORE INTO outbox VALUES (?, ?)",
                ((digest, event) for event in self._news for digest in self._destinations),
            )
            database.executemany(
                "INSERT OR REPLACE INTO agents VALUES (?, ?, ?)",
                ((name, *last) for name, last in self._last.items()),
            )
        self._records, self._news, self._last = {}, {}, {}

    def undelivered(self, destination: str) -> list[Record]:
        query = (
            "SELECT json FROM outbox JOIN events ON event = id WHERE destination = ? "
            "ORDER BY outbox.rowid"
        )
        with explained(self._path, "read"):
            return [json.loads(text) for (text,) in self._database.execute(query, [destination])]

    def delivered(self, destination: str, events: Iterable[str]) -> None:
        with explained(self._path, "write"), self._database as database:
            database.executemany(
                "DELETE FROM outbox WHERE event = ? AND destination = ?",
                ((event, destination) for event in events),
            )

    def expire(self, before_s: float) -> None:
        """Delete what happened before then, unless it is still open."""
        with explained(self._path, "write"), self._database as database:
            database.execute("DELETE FROM events WHERE time_s < ? AND NOT is_open", [before_s])

    def _redirect(self) -> None:
        """A URL that replaces another, perhaps a mistyped one, gets what that one was owed."""
        with self._database as database:
            known = {digest for (digest,) in database.execute("SELECT digest FROM destinations")}
            gone = known.difference(self._destinations)
            for new in set(self._destinations) - known:
                database.execute("INSERT INTO destinations VALUES (?)", [new])
                database.executemany(
                    "INSERT OR IGNORE INTO outbox "
                    "SELECT ?, event FROM outbox WHERE destination = ? ORDER BY rowid",
                    ((new, old) for old in gone),
                )
            database.executemany("DELETE FROM destinations WHERE digest = ?", zip(gone))


def _row(record: Record) -> tuple[object, ...]:
    is_open = record["event"] in OPENING and not record["ended"]
    head = record["id"], seconds(record["time"]), record["agent"], is_open, record.get("part_of")
    return *head, json.dumps(record, separators=(",", ":"))
