"""What drives an agent, live or simulated: it passes rows in, and carries effects out."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Protocol

import numpy as np

from grassroots.agents.effects import Connect, Crash, Effect, Emit, Publish, Reopen, Save
from grassroots.agents.machine import Agent
from grassroots.agents.outlet import Outlet
from grassroots.agents.readings import Recorder
from grassroots.core.arrays import Arrays
from grassroots.core.columns import listing
from grassroots.core.errors import GrassrootsError, StorageError
from grassroots.core.throttle import REPEAT_S, Throttle
from grassroots.protocol.effects import Send
from grassroots.streams.block import Block, Position

log = logging.getLogger(__name__)
SCORES_MARK = "scores_mark"
"""The array that a host adds to each checkpoint."""
_TOPICS = {Emit: "scores", Save: "checkpoint", Publish: "model"}


class Rows(Protocol):
    """A source that never blocks, as `Feed` is."""

    columns: tuple[str, ...] | None

    @property
    def ended(self) -> bool: ...
    @property
    def error(self) -> GrassrootsError | None: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def remarks(self) -> Mapping[str, str]: ...
    @property
    def skipped(self) -> int: ...
    @property
    def dropped(self) -> int: ...
    def take(self) -> Block | None: ...
    def close(self) -> None: ...


class Host(ABC):
    agent: Agent

    def __init__(self, scores: str | None) -> None:
        self._scores = scores
        self._remarks: Mapping[str, str] = {}
        self._rows: Rows | None = None
        self._outlet: Outlet | None = None
        self._recorder: Recorder | None = None
        self._is_named = False
        self._losses = (0, 0, 0)
        self._throttle = Throttle(REPEAT_S)

    @property
    def remarks(self) -> list[str]:
        """What the rows have shown, such as words read as gaps. It is whole once they end."""
        self._keep_remarks()
        return list(self._remarks.values())

    def start(self, agent: Agent, checkpoint: Arrays | None, now: float) -> None:
        """Raises `ValueError` if the checkpoint is not one."""
        self.agent, self._losses = agent, (0, 0, 0)
        self._outlet = Outlet(agent.identity.name, self._scores)
        if checkpoint is not None:
            mark = int(checkpoint.get(SCORES_MARK, 0))
            agent.restore(checkpoint, self._outlet.lines_after(mark), now)
            log.info("resuming after %d rows", agent.figures(now).counters.rows)
        self._reopen(agent.position)

    def step(self, now: float) -> float:
        """Do what is due, and return when to be called again at the latest."""
        self._feed(now)
        effects, wake = self.agent.advance(now)
        self._carry_out(effects, now)
        is_scoring = any(isinstance(effect, Emit) for effect in effects)
        if is_scoring and self._outlet and self._outlet.is_new_file():
            self.agent.save_now()
            return now
        return wake

    def shut_down(self, reason: str | None, now: float) -> None:
        """Save and say goodbye. Raises `StorageError` after that if the files were not written."""
        while self._rows and self.agent.wants_rows(now) and (block := self._rows.take()):
            self.agent.offer(block, now)
        if failure := self._carry_out(self.agent.stop(reason, now), now):
            raise failure

    def close(self) -> None:
        self._keep_remarks()
        for resource in (self._rows, self._outlet):
            if resource is not None:
                resource.close()
        self._rows = self._outlet = None
        if self._recorder is not None:
            with suppress(StorageError):  # The last checkpoint reports a full disk.
                self._recorder.finish()

    def complain(self, topic: str, problem: str | None, now: float) -> None:
        self.agent.complain(topic, problem)
        if problem is not None and self._throttle.allows(problem, now):
            log.error("%s", problem)

    def _keep_remarks(self) -> None:
        if self._rows is not None:
            self._remarks = {**self._remarks, **self._rows.remarks}

    def _feed(self, now: float) -> None:
        agent, rows = self.agent, self._rows
        if rows is None or self._outlet is None:
            return
        if rows.columns is not None and not self._is_named:
            self._is_named = True
            log.info("%d columns: %s", len(rows.columns), listing(rows.columns))
            for note in rows.notes:
                log.info("%s", note)
            agent.name_columns(rows.columns)
        while agent.wants_rows(now) and (block := rows.take()) and agent.offer(block, now):
            pass
        if (losses := (rows.skipped, rows.dropped, self._outlet.dropped)) != self._losses:
            skipped, dropped, unsent = self._losses = losses
            agent.tally(rows_skipped=skipped, rows_dropped=dropped, scores_dropped=unsent)
        if rows.ended and not agent.has_ended:
            if rows.error:
                raise rows.error
            for remark in self.remarks:
                log.warning("%s", remark)
            log.info("the source has ended; the agent goes on serving its neighbours")
            agent.end(now)

    def _carry_out(self, effects: Iterable[Effect], now: float) -> StorageError | None:
        """A full disk must not stop the learning. The last good files stay as they are."""
        failure = None
        for effect in effects:
            topic = _TOPICS.get(type(effect))
            if isinstance(effect, Emit):
                self._keep_readings(effect, now)
            try:
                self._apply(effect)
            except StorageError as error:
                self.complain(topic or "source", str(error), now)
                if not isinstance(effect, Emit):
                    self.agent.save_failed(now)
                    failure = failure or error
            else:
                if topic:
                    self.agent.complain(topic, None)
        return failure

    def _keep_readings(self, emit: Emit, now: float) -> None:
        if self._recorder is None:
            return
        try:
            self._recorder.take(emit)
        except StorageError as error:
            self.complain("readings", str(error), now)
        else:
            if emit.events:
                self.agent.complain("readings", None)

    def _apply(self, effect: Effect) -> None:
        assert self._outlet is not None
        match effect:
            case Send(frames):
                self._send(frames)
            case Emit():
                self._outlet.deliver(effect)
            case Save(arrays, last):
                self._save(arrays | {SCORES_MARK: np.array(self._outlet.mark())}, last=last)
            case Publish(arrays):
                self._publish(arrays)
            case Connect(addresses):
                self._connect(addresses)
            case Reopen(position):
                log.info("going on from another place in the source")
                self._reopen(position)
            case Crash():
                self._crash()

    def _reopen(self, position: Position | None) -> None:
        if self._rows is not None:
            self._rows.close()
        self._rows, self._is_named = self._open(position), False

    @abstractmethod
    def _open(self, position: Position | None) -> Rows | None: ...

    @abstractmethod
    def _save(self, arrays: Arrays, *, last: bool) -> None: ...

    @abstractmethod
    def _publish(self, arrays: Arrays | None) -> None: ...

    @abstractmethod
    def _connect(self, addresses: dict[str, str | None]) -> None: ...

    @abstractmethod
    def _send(self, frames: list[tuple[str, bytes]]) -> None: ...

    @abstractmethod
    def _crash(self) -> None: ...
