"""An agent's part in the counts: beginning and joining them, and telling its neighbours.

Where merging loses something, a count begins with a `Wave`. One is then also begun whenever enough
rows have come since the last.
"""

import math
from collections.abc import Callable

from grassroots.agents.exchange.account import Account
from grassroots.agents.exchange.counting import Counting, Label
from grassroots.agents.exchange.gossip import Gossip
from grassroots.agents.exchange.holding import Holding
from grassroots.agents.exchange.ledger import Ledger
from grassroots.agents.exchange.mass import Mass
from grassroots.agents.exchange.pair import Pair
from grassroots.agents.exchange.wave import Wave
from grassroots.agents.neighbourhood import Neighbourhood
from grassroots.learning.learner import Learner
from grassroots.protocol.codec import encode
from grassroots.protocol.items import Notice
from grassroots.protocol.link import SILENT_AFTER_S, Link

# This far from any source that is still giving rows, agents agree as finely as the learner can.
_CALM_HOPS = 5
# While rows keep coming, a wave is worth its bytes once this share of an agent's has had none, and
# no sooner than this after the last. Once they rest, it waits only for the others to say so too.
_UNREFINED_MAX, _WAVE_GAP_S, _WAVE_DELAY_S = 0.5, 60.0, 0.05


class Count:
    def __init__(
        self,
        learner: Learner,
        ledger: Ledger,
        account: Account,
        holding: Holding,
        gossip: Gossip,
        links: Neighbourhood,
        affords: Callable[[int, float], bool],
        now: float,
    ) -> None:
        self.counting = Counting()
        self.wave: Wave | None = None
        self.wards: dict[str, int] = {}
        """The rows of each ward that this agent put into the present count."""
        self.entered = 0
        """How many counts it has begun or joined."""
        self.is_resumed = False
        """Whether it has yet to enter one since it was restored."""
        self._learner, self._ledger, self._account = learner, ledger, account
        self._holding, self._gossip, self._links, self._affords = holding, gossip, links, affords
        self._greeted_by, self._started_at = now + SILENT_AFTER_S, now
        self._hops, self._refined_rows = 0, 0.0

    @property
    def is_calm(self) -> bool:
        return self._hops >= _CALM_HOPS

    @property
    def begins_at(self) -> float:
        """An agent that hears nobody would only count itself."""
        if (due := self.counting.due) == math.inf:
            return due
        heard = [pair.link.up and pair.heard is not None for pair in self._gossip.turns]
        if all(heard):
            return due
        return max(due, self._greeted_by) if any(heard) or self._holding.is_voided else math.inf

    def begin(self, founder: int, now: float) -> None:
        self.counting.begin(founder, now)
        self._enter(now, founder=True)

    def announce(self, step: int, now: float, *, resting: bool) -> None:
        pairs, counting = self._gossip.turns, self.counting
        hops = [pair.heard.hops + 1 for pair in pairs if pair.heard and pair.link.up]
        self._hops = min([_CALM_HOPS, *hops]) if resting else 0
        for pair in pairs:
            if self.is_untold(pair, step) and pair.link.up and pair.has_room:
                pair.told, met = (counting.label, self._hops, step), pair.met == counting.label
                waiting = counting.heat(now), counting.wait_s(now)
                place = self.wave.place(pair.link) if self.wave else ()
                notice = Notice(*counting.label, *waiting, met, self._hops, step, *place)
                self._links.send(pair.link, encode(notice), now)

    def is_untold(self, pair: Pair, step: int) -> bool:
        return pair.told != (self.counting.label, self._hops, step)

    def hear(self, pair: Pair, notice: Notice, now: float) -> None:
        is_first, was_in, pair.heard = pair.heard is None, pair.label, notice
        label, counting = Label(notice.number, notice.founder), self.counting
        counting.hear(notice, now)
        if label > counting.label:
            late = is_first and (notice.met or pair.met is not None or self.is_resumed)
            counting.join(label)
            self._enter(now, parent=pair.link if notice.open else None, late=late)
            # Two first counts meet only if a coordinator has lost its folder.
            is_sound = not late and label.number > 0
        elif label == counting.label:
            is_new_child = notice.child and was_in != label
            is_orphan = is_new_child and not (self.wave and self.wave.adopt(pair.link))
            is_sound = not (is_orphan or (is_first and notice.met))
        else:
            is_sound = True
        if not is_sound:
            counting.doubt(now)

    def wish(self, effective_rows: float, now: float) -> None:
        """Ask for a wave, if this agent's rows would gain by one."""
        unrefined = self._ledger.own.mass.rows - self._refined_rows
        if self.wave is None and unrefined and self.is_calm:
            self.counting.wish(now + _WAVE_DELAY_S)
        elif self.wave is None and unrefined > _UNREFINED_MAX * effective_rows:
            self.counting.wish(max(self._holding.joined_at, self._started_at) + _WAVE_GAP_S)

    def ride(self, now: float) -> float:
        """Take any wave as far as it can go, and return when to look at it again."""
        if (wave := self.wave) is None:
            return math.inf
        label, is_early = self.counting.label, now < self._greeted_by
        pairs = [pair for pair in self._gossip.turns if pair.link.up or is_early]
        wake = wave.advance(now, has_spread=all(pair.is_in(label) for pair in pairs))
        if wave.is_broken:
            self.counting.doubt(now)
        elif wave.share is not None:
            holding, self.wave = self._holding, None
            holding.settled = True
            holding.mass = holding.merged([holding.mass, wave.share], now)
            for pair in self._gossip.turns:
                pair.agreed = pair.agreed or wave.share
        return min(wake, self._greeted_by) if is_early else wake

    def _enter(
        self, now: float, *, founder: bool = False, parent: Link | None = None, late: bool = False
    ) -> None:
        """A count that is joined `late` may have this agent's rows already, from an earlier run or
        a stand-in, so they wait for the next."""
        wards = {} if late else self._ledger.accounts()
        masses, refinement = [copy.mass for copy in wards.values()], self._learner.refinement
        own = wards.pop(self._ledger.name, None)
        self.wave, self._refined_rows = None, 0.0
        if refinement and (founder or parent):
            others = [copy.mass.state for copy in wards.values() if copy.mass.state]
            answerer = refinement.answerer(own.mass.state if own else None, others)
            self._holding.restart([], now)
            means = self._links, self._holding, self._affords, self._learner.check
            self.wave = Wave(refinement, answerer, masses, parent, *means)
            self._refined_rows = self._ledger.own.mass.rows
        else:
            self._holding.restart([Mass(unit=float(founder)), *masses], now)
        self._account.contribute()
        self.wards = {name: copy.version.rows for name, copy in wards.items()}
        self.entered, self.is_resumed = self.entered + 1, False
        for pair in self._gossip.pairs.values():
            pair.restart()
