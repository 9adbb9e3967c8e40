"""A simulation that also looks at the agents directly: every few rounds, or in its first moments.

Agents report by the clock, first after a tenth of a second, and by then a short run is over.
"""

from collections.abc import Callable
from dataclasses import replace

from grassroots.agents.reporting import reportable
from grassroots.coordinator.metrics import Sample, decibels, mean_metrics, squared_distances
from grassroots.experiments.device import Device
from grassroots.experiments.outcome import Outcome
from grassroots.experiments.plan import Plan
from grassroots.experiments.simulator import Simulation

_LOOKS_S = tuple(0.002 * 1.18**step for step in range(30))
# Each look may cost every agent a decomposition. Beyond this many agents times columns squared,
# looks that nobody asked for would slow the run.
_CELLS_MAX = 200_000
# Past this many, every other look is dropped, which bounds a long run's memory.
LOOKS_MAX = 100_000


class _Watched(Device):
    on_rounds: Callable[[int], None]
    """Told how many rounds have just ended."""
    earlier_bytes = _ended = 0

    def boot(self, now: float) -> None:
        if hasattr(self, "agent"):
            self.earlier_bytes += self.agent.glance(now).counters.bytes_sent
        super().boot(now)
        self._ended = self.agent.rounds_ended

    def step(self, now: float) -> float:
        wake = super().step(now)
        if (ended := self.agent.rounds_ended) != self._ended:
            count, self._ended = ended - self._ended, ended
            self.on_rounds(count)
        return wake


class CloseUp(Simulation):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan, _Watched)
        self._looks: list[Sample] = []
        self._watched = [one for one in self.devices.values() if isinstance(one, _Watched)]
        self._every = plan.settings.sample_every
        self._rounds_left = (self._every or 0) * len(self._watched)
        for device in self._watched:
            device.on_rounds = self._count
        if not self._every and len(plan.shares) * max(len(plan.columns), 32) ** 2 <= _CELLS_MAX:
            for time in _LOOKS_S:
                self._at(time, lambda _: self._look())

    def run(self) -> Outcome:
        outcome = super().run()
        if not self._every:
            return replace(outcome, opening=self._looks)
        last = outcome.samples[-1]
        return replace(outcome, samples=[*(s for s in self._looks if s.rounds < last.rounds), last])

    def _count(self, rounds: int) -> None:
        """Look each time that the agents have made `sample_every` more rounds, on average."""
        self._rounds_left -= rounds
        if self._every and self._rounds_left <= 0:
            self._look()
            if len(self._looks) > LOOKS_MAX:
                del self._looks[::2]
                self._every *= 2
            self._rounds_left = self._every * sum(device.is_running for device in self._watched)

    def _look(self) -> None:
        coordinator, now = self.coordinator, self.now
        metrics = coordinator.metrics
        begun = [device for device in self._watched if hasattr(device, "agent")]
        glances = {device.name: device.agent.glance(now) for device in begun}
        running = [device.name for device in begun if device.is_running]
        honest = [name for name in running if name not in metrics.liars]
        learners = [learner for name in honest if (learner := glances[name].learner)]
        points = [point for learner in learners if (point := learner.point()) is not None]
        if not points or len(points) < min(len(honest), 2) or metrics.manifold is None:
            return
        counters = [glances[name].counters for name in running]
        rows = sum(glance.counters.rows for glance in glances.values())
        reference = metrics.reference(rows // len(begun)) if metrics.reference else None
        spread, deviations = squared_distances(metrics.manifold, points, reference)
        self._looks.append(
            Sample(
                coordinator.elapsed_s(now),
                len(running),
                sum(one.rounds for one in counters) / len(running),
                rows,
                sum(one.earlier_bytes + glances[one.name].counters.bytes_sent for one in begun),
                decibels(spread.mean()),
                None if deviations is None else decibels(deviations.mean()),
                sum(c.age_total for c in counters) / (sum(c.messages_used for c in counters) or 1),
                mean_metrics([reportable(learner.metrics()) for learner in learners]),
            )
        )
