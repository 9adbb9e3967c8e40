"""An agent's state folder.

`model.npz` is the model alone, fit to share. `checkpoint.npz` is all that a restart needs. It is
private, because under `--monitor` and `--robust` it holds rows.
"""

import json
import logging
import time
from contextlib import suppress
from pathlib import Path

from grassroots.agents.checkpoint import restore, snapshot
from grassroots.agents.machine import Agent
from grassroots.core.arrays import Array
from grassroots.core.errors import StorageError
from grassroots.core.files import read_archive, write_archive, write_atomically

log = logging.getLogger(__name__)


def model_arrays(agent: Agent) -> dict[str, Array] | None:
    """The content of a model file. A learner of something else than components gives its point."""
    if model := agent.model():
        return model.to_arrays()
    point = agent.rounds.learner.point() if agent.rounds else None
    return None if point is None else {"point": point}


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._described, self._noted = b"", False

    @property
    def model(self) -> Path:
        return self.folder / "model.npz"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.npz"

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

    def load(self, agent: Agent, now: float) -> None:
        if not self.checkpoint.exists():
            return
        advice = (
            "Move it away to rejoin and take up the network's model. A file source is then read "
            "from its start, so rows that had already been learned count twice"
        )
        try:
            restore(agent, read_archive(self.checkpoint), now)
        except StorageError as error:
            raise StorageError(f"{error}. {advice}") from error
        except ValueError as error:
            raise StorageError(
                f"cannot resume from {self.checkpoint}: {error}. {advice}"
            ) from error
        log.info("resuming after %d rows", agent.intake.rows)
        try:
            if self.model.exists():
                read_archive(self.model)
        except StorageError as error:
            log.warning("%s; writing it again from the checkpoint", error)
        agent.schedule.save_now = True

    def save(self, agent: Agent) -> None:
        if agent.rounds is not None:
            write_archive(self.checkpoint, snapshot(agent), private=True)

    def publish(self, agent: Agent) -> bool:
        """Bring the model file up to date, and return whether there is one."""
        if arrays := model_arrays(agent):
            write_archive(self.model, arrays)
            if "notes" in arrays and not self._noted:
                self._noted = True
                log.warning("%s", "; ".join(arrays["notes"]))
        elif agent.roster is not None and agent.roster.epoch > 1:
            self.model.unlink(missing_ok=True)
        return arrays is not None
