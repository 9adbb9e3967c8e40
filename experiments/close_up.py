"""A simulation that also looks at the agents directly during its first moments.

Agents first report after a tenth of a second, and by then a short run is over.
"""

from dataclasses import replace

from grassroots.coordinator.metrics import Sample, decibels, squared_distances
from grassroots.experiments.outcome import Outcome, point_of
from grassroots.experiments.plan import Plan
from grassroots.experiments.simulator import Simulation

_LOOKS_S = tuple(0.002 * 1.18**step for step in range(30))
# Each look costs every agent a decomposition. Beyond this many agents times columns squared,
# that would slow the run.
_CELLS_MAX = 200_000


class CloseUp(Simulation):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._opening: list[Sample] = []
        if len(plan.shares) * max(len(plan.columns), 32) ** 2 <= _CELLS_MAX:
            for time in _LOOKS_S:
                self._at(time, self._look)

    def run(self) -> Outcome:
        return replace(super().run(), opening=self._opening)

    def _look(self, _: None) -> None:
        coordinator, now = self.coordinator, self.now
        metrics = coordinator.metrics
        agents = [device.agent for device in self.devices.values() if device.is_running]
        points = [point_of(arrays) for agent in agents if (arrays := agent.model_arrays(now))]
        if not points or len(points) < min(len(agents), 2) or metrics.manifold is None:
            return
        counters = [agent.figures(now).counters for agent in agents]
        rows = sum(one.rows for one in counters)
        reference = metrics.reference(rows // len(agents)) if metrics.reference else None
        spread, deviations = squared_distances(metrics.manifold, points, reference)
        self._opening.append(
            Sample(
                coordinator.elapsed_s(now),
                len(agents),
                sum(one.rounds for one in counters) / len(agents),
                rows,
                sum(one.bytes_sent for one in counters),
                decibels(spread.mean()),
                None if deviations is None else decibels(deviations.mean()),
                sum(c.age_total for c in counters) / (sum(c.messages_used for c in counters) or 1),
            )
        )
