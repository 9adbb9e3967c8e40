"""What the agents report, and the distances between their estimates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from grassroots.coordinator.likeness import Likeness
from grassroots.core.arrays import Array
from grassroots.core.errors import MessageError
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.core.model import UNKNOWN, Model
from grassroots.geometry.grassmann import Grassmann
from grassroots.geometry.manifold import Manifold
from grassroots.monitoring.monitor import mark_centred
from grassroots.protocol.codec import decode_arrays
from grassroots.protocol.messages import METRICS_MAX, Counters, LinkReport, Report, Shortfall

Reference: TypeAlias = Callable[[int], Array]
"""The right answer once each agent has read this many rows."""

# More points than a chart is wide. It bounds the memory of a coordinator that runs for years.
SAMPLES_MAX = 4_096
# Squared distances are not resolved below this.
_FLOOR = 1e-30


def decibels(mean_square: float) -> float:
    return float(10 * np.log10(max(mean_square, _FLOOR)))


class Sample(NamedTuple):
    """One line of `metrics.csv`."""

    time_s: float
    agents: int
    rounds: float
    """The mean over agents."""
    rows: int
    bytes_sent: int
    disagreement_db: float | None
    """The mean squared distance from the agents' estimates to their centre."""
    msd_db: float | None
    """The mean squared distance to the reference, if there is one."""
    mean_age: float
    """Of the messages used so far, in rounds."""
    metrics: Mapping[str, float] = {}
    """The learner's own, each as its mean over the honest agents that have it."""


@dataclass
class Observed:
    """The latest from one agent."""

    report: Report
    """For its first fields. The latest of the others follow."""
    counters: Counters = field(default_factory=Counters)
    drops: Mapping[str, int] = field(default_factory=dict)
    links: Sequence[LinkReport] = ()
    problems: Sequence[str] = ()
    notes: Sequence[str] = ()
    shortfall: Shortfall = field(default_factory=Shortfall)
    metrics: Mapping[str, float] = field(default_factory=dict)
    point: Array | None = None
    distance: float | None = None
    """From the centre, at the last sample."""
    earlier_bytes: int = 0
    """What its previous incarnations sent."""


def squared_distances(
    manifold: Manifold, points: Sequence[Array], reference: Array | None
) -> tuple[Array, Array | None]:
    """Each point's squared distance to the points' centre, and to the reference."""
    if isinstance(manifold, Grassmann):
        # Under a share of the variance, agents may briefly keep different numbers of components.
        width = min(p.shape[-1] for p in (*points, *([] if reference is None else [reference])))
        points = [point[:, :width] for point in points]
        reference = None if reference is None else reference[:, :width]
        manifold = Grassmann(manifold.shape[0], width)
    stack = np.stack(points).astype(float)
    evenly = np.full(len(stack), 1 / len(stack))
    centre = manifold.exp(stack[0], manifold.pull(stack[0], stack, evenly))
    deviations = None if reference is None else manifold.distance(reference, stack) ** 2
    return manifold.distance(centre, stack) ** 2, deviations


def mean_metrics(agents: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = list(dict.fromkeys(name for metrics in agents for name in metrics))[:METRICS_MAX]
    values = {name: [metrics[name] for metrics in agents if name in metrics] for name in names}
    return {name: sum(value / len(some) for value in some) for name, some in values.items()}


class Metrics:
    def __init__(self, reference: Reference | None = None, *, centred: bool = False) -> None:
        """`centred` says that each agent learns its rows less their own mean."""
        self._centred = centred
        self.agents: dict[str, Observed] = {}
        self.likeness = Likeness()
        self.samples: list[Sample] = []
        self.model: Model | None = None
        """One agent's, which stands for the network's."""
        self.manifold: Manifold | None = None
        self.reference = reference
        self.liars: set[str] = set()
        """The agents that a fault has made lie. The distances are those of the others."""
        self.latest: Sample | None = None
        """The last sample, unless it is of a model that has been reset."""

    def record(self, name: str, report: Report, columns: Sequence[str]) -> None:
        """Raises `MessageError`, and records nothing, if the report's arrays make no sense."""
        point = decode_arrays(report.point).get("point") if report.point else None
        if point is not None:
            self._check(point)
        if numbers := report.model and decode_arrays(report.model):
            numbers |= {UNKNOWN: numbers[UNKNOWN] > 0} if UNKNOWN in numbers else {}
            try:
                model = Model.from_arrays(numbers | {"feature_names": np.array(columns)})
            except (ValueError, TypeError) as error:
                raise MessageError("shape", f"the reported model is not one: {error}") from None
            self.model = mark_centred(model) if self._centred else model
        elif report.model is not None:
            self.model = None
        if report.profile is not None:
            self.likeness.record(name, decode_arrays(report.profile).get("profile"), len(columns))
        seen = self.agents.setdefault(name, Observed(report))
        if report.incarnation != seen.report.incarnation:
            seen.earlier_bytes += seen.counters.bytes_sent
        seen.report = report._replace(profile=None, point=None, model=None)
        for part in ("counters", "drops", "links", "problems", "notes", "shortfall", "metrics"):
            if (value := getattr(report, part)) is not None:
                setattr(seen, part, value)
        if report.point is not None:
            seen.point = point

    def drop(self, name: str) -> None:
        self.agents.pop(name, None)
        self.likeness.record(name, None, 0)

    def reset(self) -> None:
        self.agents, self.likeness, self.model, self.latest = {}, Likeness(), None, None

    def beat(self, name: str, rows: int) -> bool:
        """Take an agent's count of rows from its heartbeat, and return whether it has changed."""
        seen = self.agents.get(name)
        if seen is None or seen.counters.rows == rows:
            return False
        seen.counters = seen.counters._replace(rows=rows)
        return True

    def sample(self, present: Sequence[str], elapsed_s: float, *, last: bool = False) -> None:
        """Add a line to the history, for the agents that are `present`.

        After a restart or a reset it waits for them all, or its totals would dip and leap.
        """
        everyone = list(self.agents.values())
        here = [self.agents[name] for name in present if name in self.agents]
        if not here or (self.latest is None and len(here) < len(present) and not last):
            return
        honest = [name for name in present if name not in self.liars]
        judged = [self.agents[name] for name in honest if name in self.agents]
        counters = [seen.counters for seen in here]
        rows = sum(seen.counters.rows for seen in everyone)
        self.samples.append(
            Sample(
                elapsed_s,
                len(present),
                sum(c.rounds for c in counters) / len(counters),
                rows,
                sum(seen.earlier_bytes + seen.counters.bytes_sent for seen in everyone),
                *self._distances(judged, len(honest), rows // len(everyone)),
                sum(c.age_total for c in counters) / (sum(c.messages_used for c in counters) or 1),
                mean_metrics([seen.metrics for seen in judged]),
            )
        )
        self.latest = self.samples[-1]
        if len(self.samples) > SAMPLES_MAX:
            # The older half is thinned, so the history spans the whole run in bounded memory.
            del self.samples[1 : SAMPLES_MAX // 2 : 2]

    def _distances(
        self, here: list[Observed], present: int, rows: int
    ) -> tuple[float | None, float | None]:
        here = [seen for seen in here if seen.point is not None]
        # The first agent to report agrees with itself, which says nothing of the network.
        if not here or len(here) < min(present, 2) or self.manifold is None:
            return None, None
        points = [seen.point for seen in here if seen.point is not None]
        reference = self.reference(rows) if self.reference else None
        spread, deviations = squared_distances(self.manifold, points, reference)
        for seen, square in zip(here, spread, strict=True):
            seen.distance = float(np.sqrt(square))
        return decibels(spread.mean()), None if deviations is None else decibels(deviations.mean())

    def _check(self, point: Array) -> None:
        manifold = self.manifold
        if manifold is None:
            raise MessageError("shape", "a point came before the network had columns")
        # Under a share of the variance, each agent chooses how many components to keep.
        n = manifold.shape[0]
        if isinstance(manifold, Grassmann) and point.ndim == 2 and 0 < point.shape[1] <= n:
            manifold = Grassmann(n, point.shape[1])
        if point.shape != manifold.shape:
            raise MessageError("shape", f"the reported point has shape {point.shape}")
        if float(np.abs(point).max()) > MAGNITUDE_MAX or not manifold.contains(point):
            raise MessageError("off-manifold", "the reported point is not on the manifold")
