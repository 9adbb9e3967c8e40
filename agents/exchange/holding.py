"""What an agent holds of the present count, and the estimate that it shows for it."""

import math
from collections.abc import Iterable

from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.core.arrays import Array, Arrays
from grassroots.learning.learner import Learner

# While rows keep coming, agents agree to the sampling error, and never more finely than this.
_FLOWING_TOLERANCE_MIN = 0.003
# A count with fewer rows than this share of the last one's is probably still missing some agents.
_SHORT = 0.9


class Holding:
    def __init__(self, scales: Scales) -> None:
        self.mass = Mass()
        self.settled = False
        """Whether the count has mixed far enough for `Mass.unit` to be believed."""
        self.members = 1
        """The coordinator's figure, which serves until then."""
        self.joined_at = -math.inf
        self.recounting = False
        """Whether the estimate that is shown is still an earlier count's."""
        self._scales = scales
        self._shown, self._shown_members = Mass(), 1.0
        self._learner: Learner | None = None
        self._passed_over: Mass | None = None
        self._was_settled = False
        """Whether the number of rows that is shown can be believed."""
        self._voided_at = math.inf

    def restart(self, parts: Iterable[Mass], now: float) -> None:
        """Begin another count with these."""
        self.settled, self.joined_at = False, now
        self.recounting = self._shown.state is not None
        self.mass = self.merged(parts, now)

    def merged(self, parts: Iterable[Mass], now: float) -> Mass:
        """Parts that together are a share of the network's rows, as `mass` is."""
        parts = list(parts)
        if self.recounting and not self.settled:
            return self._scales.merge(parts, self._shown_members, now, self._shown)
        return self._scales.merge(parts, self._members(sum(part.unit for part in parts)), now)

    def gathered(self, parts: Iterable[Mass], agents: int, now: float) -> Mass:
        """The own summaries of this many agents."""
        return self._scales.merge(parts, max(self.members / agents, 1), now)

    def merged_beside(self, parts: Iterable[Mass], network: Mass, now: float) -> Mass:
        """Parts of one agent's own rows, which fade as those of the `network`'s mass do."""
        if self.recounting and not self.settled:
            return self.merged(parts, now)
        return self._scales.merge(parts, self._members(network.unit), now, network)

    def tolerance(self, now: float) -> float:
        """The difference that is worth an exchange while rows keep coming."""
        rows = self._scales.effective_rows(self.mass, now) * self._members(self.mass.unit)
        return max(_FLOWING_TOLERANCE_MIN, 1 / math.sqrt(max(rows, 100)))

    @property
    def is_short(self) -> bool:
        rows, before = self.mass.rows * self._members(self.mass.unit), self._shown.rows
        return self._was_settled and rows < _SHORT * before * self._shown_members

    @property
    def is_voided(self) -> bool:
        """Whether what is shown has rows that an operator wants forgotten."""
        return self._voided_at < math.inf

    def void(self, now: float) -> None:
        self._voided_at = now

    def is_shown(self, *, exactly: bool) -> bool:
        """Whether `show` would change nothing."""
        mass, shown = self.mass, self._shown
        if self.recounting or mass.state is not shown.state:
            return not (self.recounting or exactly) and mass is self._passed_over
        scale = self._members(mass.unit) * mass.fraction
        return not self.settled or scale == self._shown_members * shown.fraction

    def show(self, now: float, tolerance: float) -> bool:
        """Show the mass if it differs by more than this, and return whether it does."""
        mass, members = self.mass, self._members(self.mass.unit)
        if tolerance and not self.recounting:
            shown = self._shown._replace(unit=1 / self._shown_members)
            if self._scales.difference(mass._replace(unit=1 / members), shown, now) <= tolerance:
                self._passed_over = mass
                return False
        if self.joined_at >= self._voided_at:
            self._voided_at = math.inf
        self._shown, self._shown_members, self._learner = mass, members, None
        self.recounting, self._was_settled = False, self.settled
        return True

    def learner(self, now: float) -> Learner:
        if self._learner is None:
            self._learner = self._scales.holding([self._shown], self._shown_members, now)
        return self._learner

    def state(self) -> dict[str, Array]:
        shown = self._shown._replace(unit=1 / self._shown_members)
        held = self.mass if self.settled else self.mass._replace(unit=-self.mass.unit)
        return held.to_arrays("held") | shown.to_arrays("shown")

    def restore(self, arrays: Arrays, *, is_first_count: bool) -> None:
        """A unit that was not yet to be believed is stored as negative."""
        held, self._shown = (self._scales.from_arrays(name, arrays) for name in ("held", "shown"))
        self.mass, self.settled = held._replace(unit=abs(held.unit)), held.unit > 0
        self._shown_members, self._was_settled = 1 / self._shown.unit, self.settled
        # A first count that had yet to settle has left no estimate worth keeping.
        self.recounting = self._shown.state is not None and (self.settled or not is_first_count)

    def _members(self, unit: float) -> float:
        return 1 / unit if self.settled and unit > 1e-30 else self.members
