"""What an agent tells the coordinator about itself."""

import math
from collections.abc import Callable

import numpy as np

from grassroots.agents.intake import Intake
from grassroots.agents.rounds import Rounds
from grassroots.agents.session import Session
from grassroots.core.arrays import Array, nest
from grassroots.core.limits import MESSAGE_BYTES_MAX
from grassroots.protocol.codec import encode_arrays
from grassroots.protocol.drops import Drops
from grassroots.protocol.messages import Counters, Report, printable

MODEL_PERIOD_S = 1.0


def _compact(array: Array) -> Array:
    """Single precision for a large array, where its values allow it."""
    fits = array.size > 1024 and 1e-15 < float(np.abs(array).max()) < 1e15
    return array.astype(np.float32 if fits else np.float64)


class Reporter:
    def __init__(
        self, session: Session, intake: Intake, drops: Drops, unreachable: Callable[[str], bool]
    ) -> None:
        self.problems: dict[str, str] = {}
        """What only the driver can know, such as a full disk, by topic."""
        self.rows_skipped = self.rows_dropped = self.scores_dropped = 0
        self.computing_s = 0.0
        self._session, self._intake, self._drops = session, intake, drops
        self._unreachable = unreachable
        self.forget()

    def forget(self) -> None:
        """The coordinator may have restarted, so tell it everything again."""
        self._point_round = self._model_round = -1
        self._model_at = -math.inf
        self._progress = (-1, False)

    def has_news(self, rounds: Rounds | None, *, idle: bool) -> bool:
        if rounds is None:
            return False
        news = self._point_round != rounds.steps
        # A network with no pause between rounds is racing to an end, which should be seen soon.
        if idle and rounds.learner.settings.interval == 0 and not rounds.open:
            self._session.urgent |= self._progress != self._measure_progress(rounds)
        return news or (self._session.wants_model and self._model_round != rounds.steps)

    def _measure_progress(self, rounds: Rounds) -> tuple[int, bool]:
        """The rounds done, and whether all the work is. While it is not, the count is ignored."""
        links = rounds.neighbourhood.links.values()
        if self._is_busy(rounds) or any(link.outbox for link in links if link.up):
            return self._progress
        return rounds.steps, True

    def _is_busy(self, rounds: Rounds) -> bool:
        if rounds.open:
            return True
        return not rounds.exhausted and (not self._intake.ended or rounds.has_work())

    def counters(self, rounds: Rounds | None) -> Counters:
        if rounds is None:
            return Counters()
        return Counters(
            rounds=rounds.count,
            rows=self._intake.rows,
            rows_skipped=self.rows_skipped,
            rows_dropped=self.rows_dropped,
            scores_dropped=self.scores_dropped,
            bytes_sent=rounds.neighbourhood.bytes_sent,
            messages_used=rounds.messages_used,
            age_total=rounds.age_total,
            computing_s=self.computing_s,
            waiting_s=rounds.waiting_s,
        )

    def report(self, serial: int, rounds: Rounds, now: float) -> Report:
        busy, monitor = self._is_busy(rounds), self._intake.monitor
        self._progress = self._measure_progress(rounds)
        links = tuple(
            link.report(
                pending=link.owes and not rounds.exhausted, unreachable=self._unreachable(key)
            )
            for key, link in rounds.neighbourhood.links.items()
        )
        return Report(
            incarnation=self._session.identity.incarnation,
            serial=serial,
            busy=busy,
            source=self._intake.state(now),
            counters=self.counters(rounds),
            drops=self._drops.counts,
            links=links,
            problems=tuple(map(printable, self.problems.values())),
            alarm=bool(monitor and monitor.alarm),
            alarms=tuple(self._session.alarms),
            arrays=self._arrays(rounds, now),
        )

    def _arrays(self, rounds: Rounds, now: float) -> bytes | None:
        arrays = {}
        if self._point_round != rounds.steps and (point := rounds.learner.point()) is not None:
            arrays["point"] = _compact(point)
        self._point_round = rounds.steps
        wanted = self._session.wants_model and self._model_round != rounds.steps
        if wanted and now >= self._model_at + MODEL_PERIOD_S:
            self._model_round = rounds.steps
            if model := rounds.learner.model():
                self._model_at = now
                numbers = {k: a for k, a in model.to_arrays().items() if a.dtype.kind in "fiu"}
                numbers = {k: _compact(a) if k == "factor" else a * 1.0 for k, a in numbers.items()}
                if sum(a.nbytes for a in (*numbers.values(), *arrays.values())) < MESSAGE_BYTES_MAX:
                    arrays |= nest("model", numbers)
        return encode_arrays(arrays) if arrays else None
