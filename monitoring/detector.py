"""One machine's detector: the alarm row by row, and a review after each block of rows.

Within a block nothing is learned, and blocks lie on a fixed grid, so no result depends on how the
rows arrive. A review learns the rows that have waited long enough without an alarm, turns an alarm
that has lasted into a finding, and closes the findings that have reverted.
"""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.core.settings.learning import Learning
from grassroots.monitoring.alarm import Alarm, Evidence
from grassroots.monitoring.baseline import gap_lengths
from grassroots.monitoring.channels import LEVEL, NOISE, SLOW, Channels, Strain
from grassroots.monitoring.findings import Finding, Findings, culprits
from grassroots.monitoring.memory import Memory
from grassroots.monitoring.normal import Normal
from grassroots.monitoring.recent import Recent, healthy
from grassroots.monitoring.report import Table, score_table
from grassroots.monitoring.stage import Event, Fleet, symptoms_of
from grassroots.monitoring.stored import Stored

_BLOCK_WINDOWS = 5
# Rows are learned this long after their block, so that a fault which builds up is not followed.
_WAIT_BLOCKS = 3
# An alarm has lasted once it has been on for this long, out of twice as long.
_LASTED_BLOCKS = 4
# One that holds more than so many sensors this many scales off is an incident, and stays on longer.
_MANY, _INVOLVED, _INCIDENT_BLOCKS = 5, 2.0, 7
# The reference follows the machine for this many warm-ups. It has fewer rows than the memory, so
# its tolerances may be up to this many times as wide.
_REFERENCE_WARM_UPS = 5
_REFERENCE_LEVELS = 2.0
# The tolerances are set anew at least this often.
_TOLERANCE_BLOCKS = 5
# A review costs twice as much as its rows, so a mature machine that is quiet gets fewer.
_QUIET_AFTER_BLOCKS, _QUIET_BLOCKS = 50, 5
_VISIT_ROWS_MIN = 4
# An alarm is still going on if it holds over this share of a review's rows.
_LASTING_SHARE = 0.2
# Accepting moves a sensor that is this share of its tolerance from the reference.
_ACCEPTED = 0.25
# A row's weight in the memory grows with its error up to this many scales, so that the rare rows
# of a start or a stop are kept beside the many alike.
_NOVELTY_MAX = 2.0


class Detector(Stored):
    STORED = (
        "seen",
        "normal",
        "alarm",
        "findings",
        "is_spoiled",
        "_recent",
        "_marked",
        "_armed",
        "_visited",
        "_review_at",
    )

    def __init__(self, settings: Learning, names: Sequence[str], window: int) -> None:
        """It needs `start` or `restore`."""
        self._settings, self._names, self._window, n = settings, names, window, len(names)
        self._block = _BLOCK_WINDOWS * window
        self.normal, self._recent = Normal(settings, window, n), Recent(n, window)
        self.alarm, self.findings = Alarm(names, window), Findings(names, window, self._block)
        self._channels, self._marked = Channels(window, n), Channels(window, n)
        """As they are now, and as they were when this block began."""
        self._parts: list[tuple[Memory, Array, Strain]] = []
        """This block so far, with its alarms."""
        self._review_at = 0
        self.is_spoiled = False
        """Whether this block has rows from a time of maintenance."""
        self.seen = self._armed = self._visited = 0
        """Rows; the row at which the alarm was last re-armed, where the grid begins; and the one up
        to which alarms have been taken for visits to a mode."""

    def start(self, rows: Memory, seen: int, fleet: Fleet) -> None:
        """Learn whole windows of healthy rows, out of the `seen` so far."""
        self.seen = seen
        self.normal.start(rows, seen, fleet)
        self._take_reference()
        if rows.modes.any():
            self.findings.allow_mode(self.findings.allowed)
        self._begin_afresh()

    @property
    def is_alarmed(self) -> bool:
        return self.alarm.on

    @property
    def due(self) -> int:
        """How many more rows this block takes."""
        return self._review_at - self.seen

    def detect(
        self, rows: Array, modes: Array | None, coordinates: int
    ) -> tuple[Table, list[Event]]:
        """Score up to `due` rows."""
        part, normal, baseline = (
            Memory.of(rows, self.seen, modes),
            self.normal,
            self.normal.baseline,
        )
        scores = baseline.score(rows)
        table = score_table(scores, baseline.subspace, baseline.limits, self._names, coordinates)
        strain = normal.measure(self._channels, part, scores)

        def explain(row: int) -> Array:
            return np.asarray(normal.search.explain(part[row : row + 1])[0])

        seen = Evidence(self.seen, rows, strain, baseline, normal.limits, explain)
        events = self.alarm.follow(seen, table)
        self._parts.append((part, table["alarm"] > 0, strain))
        self.seen += len(rows)
        return table, events

    def review(self, fleet: Fleet) -> tuple[list[Event], Memory]:
        """After a whole block: its events, and the rows that have just proved healthy."""
        (block, alarms, strain), normal, recent = self._pending(), self.normal, self._recent
        if self.is_spoiled:
            self._drop_recent()
            return [], block[:0]
        runs = gap_lengths(np.concatenate([[False], recent.alarms, alarms])[:, None], np.array(0))
        normal.peaks.add(
            strain, normal.limits, runs[-len(block) - 1 : -1 : self._window, 0] / self._window
        )
        novelty = np.fmin(np.fmax.reduce(np.abs(strain.errors / normal.scale), 1), _NOVELTY_MAX)
        recent.add(block.weighted(1 + novelty**4), alarms, 2 * _LASTED_BLOCKS * self._block)
        for means in strain.means[self._block - 1 :: self._block]:
            self.alarm.remember(means[:NOISE])

        last = slice(-self._block, None)
        events = self._review_findings(
            block[last], alarms[last], Strain(*(a[last] for a in strain))
        )
        proved = recent.release(self.seen - _WAIT_BLOCKS * self._block)
        normal.past.learn(proved, self.seen)
        if len(new := block[normal.search.is_new(block.modes)]):
            normal.past.add_named_mode(new)
            self.findings.allow_mode(normal.need(new))
        if not self.alarm.on:
            if normal.is_stale or events:
                normal.fit(fleet)
            elif (self.seen - self._armed) % (_TOLERANCE_BLOCKS * self._block) < len(block):
                normal.tolerate()
            self._take_reference()
        is_quiet = self.findings.is_calm and not (events or recent.alarms.any() or self.alarm.on)
        self._begin_block(is_quiet and self.seen > _QUIET_AFTER_BLOCKS * self._block)
        return events, self._vetted(proved)

    def waiting(self) -> Memory:
        """The rows that would be learned if no more came."""
        (block, alarms, _), recent = self._pending(), self._recent
        rows, alarms = recent.rows + block, np.concatenate([recent.alarms, alarms])
        proved = healthy(alarms | self.is_spoiled, self._window)
        return self._vetted(rows[(rows.born >= recent.released) & proved])

    def accept(self, fleet: Fleet) -> list[Event]:
        """Take the present as normal. If few sensors have left the reference, it moves with them.
        If most have, the present is one more mode."""
        normal, findings = self.normal, self.findings
        latest = (self._recent.rows + self._pending()[0])[-self._block :]
        if len(latest := latest[latest.born >= self.alarm.since * self.alarm.on]):
            survey = normal.survey(latest, findings.held)
            shares = findings.shares(survey, normal.baseline)
            if (shares[LEVEL] > 1).mean() > 0.5:
                since = min((finding.since for finding in findings.open), default=self.seen)
                memory = normal.past.memory
                normal.past.add_mode(
                    latest + memory[memory.born >= since], normal.scale, np.array(False)
                )
                findings.allow_mode(normal.need(latest))
            else:
                moved = (shares[LEVEL] > _ACCEPTED) | (culprits(shares) & self.alarm.on)
                normal.past.move(moved, findings.since(self.seen), survey.expected, survey.observed)
                findings.allow_noise(np.maximum(normal.need(latest), findings.slack))
        events = self.close("accepted")
        self.refit(fleet)
        return events

    def close(self, cause: str) -> list[Event]:
        events = [self.alarm.clear(self.seen, cause)] if self.alarm.on else []
        findings = self.findings
        return events + [findings.close(f, self.seen, cause) for f in findings.open.copy()]

    def refit(self, fleet: Fleet) -> None:
        self.normal.fit(fleet)
        self._begin_afresh()

    def forget(self, sensors: Array, fleet: Fleet) -> list[Event]:
        """Between blocks: these sensors are now read in another way, and start afresh."""
        self.normal.past.forget(sensors)
        self.normal.peaks.forget(sensors)
        rows = self._recent.rows
        self._recent.rows = rows.having(np.where(sensors, np.nan, rows.rows))
        self.normal.fit(fleet)
        self._rearm()
        self._begin_block()
        return self.findings.forget(sensors, self.seen - 1)

    def pad(self, count: int) -> None:
        self._pending()[0].pad(count)
        super().pad(count)

    def state(self) -> dict[str, Array]:
        block, alarms, _ = self._pending()
        return super().state() | nest("block", block.state() | {"alarms": alarms})

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        normal, block = self.normal, self._recent.rows[:0]
        self._channels.restore(self._marked.state())
        normal.index(self.findings.slack)
        block.restore(unnest("block", state))
        # The channels of this block are many times the size of its rows, so they are not stored.
        if len(block):
            strain = normal.measure(self._channels, block, normal.baseline.score(block.rows))
            self._parts = [(block, state["block.alarms"], strain)]

    def _vetted(self, rows: Memory) -> Memory:
        """The fleet learns nothing from a sensor that has a finding."""
        return rows.having(np.where(self.findings.sensors, np.nan, rows.rows))

    # Findings and modes.

    def _review_findings(self, block: Memory, alarms: Array, strain: Strain) -> list[Event]:
        findings, normal, now, events = self.findings, self.normal, self.seen, []
        survey = normal.survey(block, findings.held)
        shares = findings.shares(survey, normal.baseline)
        for finding in findings.reverted(shares, survey, now):
            events += [findings.close(finding, now - 1, "reverted"), *self._unlearn(finding)]
        lasting = np.partition(strain.sensors[:, SLOW], self._window, axis=0)[self._window]
        new, is_gradual = findings.notice(shares, survey, lasting, now)
        alarmed = self._recent.alarmed(max(self._visited, self._armed))
        if alarms.mean() > _LASTING_SHARE and len(alarmed) >= self._patience(strain) * self._block:
            events += [self.alarm.clear(now - 1, "changed")] if self.alarm.on else []
            since, new, is_gradual = int(alarmed.born[0]), culprits(shares), False
        elif new.any() and alarms.mean() < 0.5 and not self.alarm.on:
            since = now - 2 * self._block
        else:
            return events + ([] if alarms[-self._window :].any() else self._review_visit())
        since = max(since - (since - self._armed) % self._window - self._window, self._armed)
        began = self._off(alarmed if len(alarmed) >= self._block else block)
        cause = "wear" if is_gradual else "changed"
        events += findings.add(new, survey, normal.baseline, since, now, cause, began)
        normal.past.mend(normal.baseline.mean, normal.scale)
        normal.past.learn(self._recent.release_all(since), now)
        if new.mean() < 0.5:
            normal.past.imagine(new, survey.expected, survey.observed, now)
        findings.tolerate(normal.need(block))
        self._rearm()
        return events

    def _patience(self, strain: Strain) -> float:
        """For how many blocks an alarm with this strain stays on, before it is a finding."""
        normal, last = self.normal, slice(-self._window, None)
        if (np.median(np.abs(strain.errors), axis=0) > _INVOLVED * normal.scale).sum() > _MANY:
            return _INCIDENT_BLOCKS
        if max(np.median(strain.joint), np.median(strain.joint[last])) > normal.limits.joint:
            return _LASTED_BLOCKS
        # On a restless machine, what leaves the row as a whole in order is soon a mere change.
        return max(_LASTED_BLOCKS / float(normal.peaks.restlessness().max()), 1)

    def _off(self, rows: Memory) -> Array:
        """The sensors, apart from those with a finding, that the first of these rows have wrong."""
        survey = self.normal.survey(rows[: 2 * self._window], None)
        return self.findings.far(survey)

    def _unlearn(self, finding: Finding) -> list[Event]:
        """A finding has reverted. Unless it is a mode, it will raise an alarm if it returns."""
        past, about = self.normal.past, (self.normal.baseline.mean, self.normal.scale)
        visit = past.memory[past.memory.born >= finding.since] + self._recent.alarmed(finding.since)
        self._visited, rows = self.seen, self.seen - finding.since
        if (
            finding.wide
            and len(visit)
            and (mode := past.recurred(visit, rows, 0, about[0], self.normal.limits))
        ):
            return [self._learn_mode(mode, finding.sensors, finding.slack)]
        past.undo(finding.sensors & ~self.findings.sensors, finding.since, *about)
        self._recent.release(self.seen - self._block)
        return []

    def _review_visit(self) -> list[Event]:
        """An alarm that has ended may have been a visit to a mode, or the start of one."""
        visit, normal = self._recent.alarmed(max(self._visited, self._armed)), self.normal
        if len(visit) < _VISIT_ROWS_MIN:
            return []
        rows, off = self._recent.rows, self._off(visit)
        before = rows[(rows.born < visit.born[0]) & (rows.born >= visit.born[0] - self._window)]
        # A sensor that lags behind a start of all the others is no fault of its own.
        is_start = off.sum() < 2 and len(before) > 0 and normal.is_switch(before, visit)
        is_start &= not any(finding.wide for finding in self.findings.open)
        if not (is_start or (off.sum() > 1 and len(visit) >= self._window)):
            return []
        self._visited, least = self.seen, 0 if is_start else _LASTED_BLOCKS * self._block
        about = normal.baseline.mean, normal.limits
        if not (mode := normal.past.recurred(visit, len(visit), least, *about)):
            return []
        return [self._learn_mode(mode, off, normal.need(visit[: self._block]))]

    def _learn_mode(self, rows: Memory, sensors: Array, need: Array) -> Event:
        self.normal.past.add_mode(rows, self.normal.scale, self.findings.sensors)
        self.findings.allow_mode(need)
        return Event("learned", self.seen - 1, "mode", symptoms_of(self._names, sensors))

    def _take_reference(self) -> None:
        findings, levels = self.findings, self.normal.tolerances[LEVEL]
        is_young = self.seen <= _REFERENCE_WARM_UPS * self._settings.warm_up
        is_untouched = not (findings.open or findings.has_modes)
        if (is_young and is_untouched) or not len(self.normal.past.reference):
            self.normal.past.take_as_reference()
            findings.levels = levels
        # They may have been taken while the machine was young and on the move.
        findings.levels = np.minimum(findings.levels, _REFERENCE_LEVELS * levels)

    # Blocks.

    def _begin_afresh(self) -> None:
        self._rearm()
        self._drop_recent()

    def _rearm(self) -> None:
        self._channels, self._armed = Channels(self._window, len(self._names)), self.seen
        self.alarm.remember(None)

    def _drop_recent(self) -> None:
        """Begin a block here, and learn none of the rows that were waiting."""
        self._recent = Recent(len(self._names), self._window, self.seen)
        self._armed, self.is_spoiled = self.seen, False
        self._begin_block()

    def _begin_block(self, is_quiet: bool = False) -> None:
        self._review_at = self.seen + self._block * (_QUIET_BLOCKS if is_quiet else 1)
        self._parts = []
        self.normal.index(self.findings.slack)
        self._marked.restore(self._channels.state())

    def _pending(self) -> tuple[Memory, Array, Strain]:
        if not self._parts:
            return self._recent.rows[:0], self._recent.alarms[:0], Strain(*[np.empty(0)] * 5)
        if len(self._parts) > 1:
            parts, alarms, strains = zip(*self._parts, strict=True)
            strain = Strain(*map(np.concatenate, zip(*strains, strict=True)))
            self._parts = [(Memory.join(parts), np.concatenate(alarms), strain)]
        return self._parts[0]
