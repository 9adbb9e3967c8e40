"""An agent's scores and alarms on their way out, live or simulated."""

import logging
from pathlib import Path

from grassroots.agents.machine import Agent
from grassroots.core.errors import StorageError

log = logging.getLogger(__name__)


class Outlet:
    def __init__(self, agent: Agent, destination: str | None) -> None:
        self._agent, self._sink, self._file = agent, None, None
        self._unwritten = 0
        if destination is not None:
            from grassroots.streams.sinks import open_sink

            self._sink = open_sink(destination, append=True)
            if "://" not in destination and Path(destination).is_file():
                self._file = Path(destination)
                self._skip_what_is_written(self._file)

    def deliver(self) -> None:
        """Raises `StorageError` if a file cannot take them. They are then counted as dropped."""
        agent, sink = self._agent, self._sink
        tables, events = agent.intake.scores, agent.events
        if not (tables or events):
            return
        agent.intake.scores, agent.events = [], []
        for event in events:
            sensors = f" ({', '.join(event['sensors'])})" if event["sensors"] else ""
            log.info("alarm %s: %s%s", event["event"], event["cause"], sensors)
        if sink is None:
            return
        try:
            while tables:
                sink.write(tables[0])
                del tables[0]
            for event in events:
                sink.event({"agent": agent.identity.name, **event})
        except StorageError:
            self._unwritten += sum(len(table["alarm"]) for table in tables)
            raise
        finally:
            agent.reporter.scores_dropped = sink.dropped + self._unwritten

    def mark(self) -> None:
        """Before a checkpoint: note how much of the file it covers."""
        try:
            self._agent.intake.scores_bytes = self._file.stat().st_size if self._file else 0
        except OSError:
            self._agent.intake.scores_bytes = 0

    def close(self) -> None:
        if self._sink is not None:
            self._sink.close()

    def _skip_what_is_written(self, path: Path) -> None:
        """Rows that a restart reads again already have their lines, past the checkpoint's mark."""
        intake = self._agent.intake
        if intake.position is not None and intake.scores_bytes:
            with path.open("rb") as file:
                file.seek(intake.scores_bytes)
                intake.scored_rows = intake.rows + sum(line.endswith(b"\n") for line in file)
