"""Push-sum in pairs: the two ends of a link give each other half of what they hold.

Where the network has weights, they are the shares. Along an arrow only one end gives.
"""

import math
from collections import deque
from collections.abc import Callable

from grassroots.agents.exchange.holding import Holding
from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.agents.exchange.packing import Packing
from grassroots.agents.exchange.pair import Pair
from grassroots.agents.neighbourhood import Neighbourhood
from grassroots.protocol.codec import encode
from grassroots.protocol.items import Decline, Gift, Parcel
from grassroots.protocol.link import Link
from grassroots.protocol.messages import EVEN_SHARE, Turn


class Gossip:
    def __init__(
        self,
        holding: Holding,
        scales: Scales,
        links: Neighbourhood,
        packing: Packing,
        affords: Callable[[int, float], bool],
        pour: Callable[[float], None],
    ) -> None:
        """`pour` is called before any parcel is cut, to add the rows that have been waiting."""
        self.pairs: dict[Link, Pair] = {}
        self.turns: deque[Pair] = deque()
        """The pairs with neighbours, in the order of their next visits."""
        self._parcel_bytes = 0
        self._holding, self._scales, self._links = holding, scales, links
        self._packing, self._affords, self._pour = packing, affords, pour

    def open(self, link: Link, now: float) -> None:
        old = self.pairs.get(link)
        self.pairs[link] = Pair(link, met=(old.label or old.met) if old else None)
        if old is not None:
            self._take_back(old, now)
        self.arrange()

    def close(self, link: Link, now: float) -> bool:
        """Returns whether weight may have been lost or doubled with the link."""
        pair = self.pairs.pop(link)
        was_under_way = pair.is_under_way
        self._take_back(pair, now)
        self.arrange()
        return was_under_way

    def arrange(self) -> None:
        self.turns = deque(pair for link, pair in self.pairs.items() if link.peer.is_neighbour)

    def gap(self, pair: Pair, now: float) -> float:
        return pair.gap(self._holding.mass, self._scales, now)

    def is_level(self, now: float) -> bool:
        """Whether this agent hears some neighbour, if it has any, and is near all that it hears."""
        pairs = [pair for pair in self.turns if pair.link.up]
        if (self.turns and not pairs) or any(pair.given is not None for pair in pairs):
            return False
        tolerance = self._holding.tolerance(now)
        return all(self.gap(pair, now) <= tolerance for pair in pairs)

    def farthest(self, mass: Mass, now: float) -> float:
        """How far this is from what was last agreed with any neighbour."""
        agreed = [pair.agreed or Mass() for pair in self.turns]
        return max([self._scales.difference(mass, one, now) for one in agreed], default=0.0)

    def can_give(self, now: float) -> bool:
        return self._affords(self._parcel_bytes, now)

    def size_up(self, parcel: Mass) -> None:
        """Until it has given one, an agent takes its parcels to be as large as a neighbour's."""
        arrays = (parcel.state or {}).values()
        self._parcel_bytes = self._parcel_bytes or sum(array.nbytes for array in arrays)

    def visit(self, pair: Pair, turn: Turn, now: float) -> None:
        if turn.weight:
            pair.given = self._give(pair, turn.share, Parcel, now)
        else:
            pair.agreed = self._give(pair, turn.share, Gift, now)
            pair.gift_number = pair.parcel_number

    def accept(self, pair: Pair, gift: Mass, now: float) -> None:
        holding, pair.agreed = self._holding, gift
        holding.mass = holding.merged([holding.mass, gift], now)
        strain = self.gap(pair, now) if gift.state else 0.0
        for other in self.turns:
            other.strain = max(other.strain, strain)

    def _give(self, pair: Pair, share: float, kind: type[Parcel | Gift], now: float) -> Mass:
        self._pour(now)
        parcel, given, kept = self._packing.split(self._holding.mass, share, kind, pair.link, now)
        # An even split leaves the very mass that was given, which saves `take` a merge.
        self._holding.mass = given if kept.state is given.state and share == EVEN_SHARE else kept
        self._links.send(pair.link, item := encode(parcel), now, ask=kind is Gift)
        self._parcel_bytes = len(item) if given.state else self._parcel_bytes
        pair.parcel_number, pair.strain = pair.link.sent, 0.0
        pair.is_owed = pair.is_declined = False
        return given

    def take(self, pair: Pair, parcel: Mass, now: float) -> bool:
        """Answer a parcel unless it is itself the answer, and merge it. False if it is declined."""
        if pair.given is None and not self.can_give(now):
            pair.is_owed = True
            self._links.send(pair.link, encode(Decline()), now)
            return False
        holding = self._holding
        given = pair.given or self._give(pair, pair.link.peer.share, Parcel, now)
        pair.given, is_undisturbed = None, holding.mass is given
        holding.mass = holding.merged([holding.mass, parcel], now)
        pair.agreed = holding.mass if is_undisturbed else holding.merged([given, parcel], now)
        return True

    def declined(self, pair: Pair, now: float) -> None:
        self._take_back(pair, now)
        pair.is_declined = True

    def _take_back(self, pair: Pair, now: float) -> None:
        """A parcel that was never answered probably never arrived."""
        if pair.given is not None:
            self._holding.mass = self._holding.merged([self._holding.mass, pair.given], now)
            pair.given = None


class Visits:
    """One round's exchanges: with one neighbour at a time, and with each at most once."""

    def __init__(
        self, gossip: Gossip, is_due: Callable[[Pair, float], bool], turn: Callable[[Pair], Turn]
    ) -> None:
        self._gossip, self._is_due, self._turn = gossip, is_due, turn
        self._left, self._patience_s, self._deadline = 0, 0.0, -math.inf
        self._visited: Pair | None = None

    def begin(self, patience_s: float, now: float, *, only_one: bool) -> None:
        self._left, self._patience_s = len(self._gossip.turns), patience_s
        self._next(now)
        self._left *= not only_one

    def wait(self, now: float) -> float:
        while self._visited and (not self._visited.is_awaited or now >= self._deadline):
            self._next(now)
        return self._deadline if self._visited else now

    def _next(self, now: float) -> None:
        turns, self._visited, self._deadline = self._gossip.turns, None, now + self._patience_s
        while self._left > 0 and turns and self._visited is None:
            self._left -= 1
            turns.rotate(-1)
            if (turn := self._turn(turns[-1])).share and self._is_due(turns[-1], now):
                self._visited = turns[-1]
                self._gossip.visit(self._visited, turn, now)
