"""Lodging an agent's own summary with neighbours, so that its rows outlive it.

Up to four neighbours are its *keepers*, or two if its summary is large. A growing summary goes to
each in turn, which keeps one copy fresh for the price of one.

An agent lodges its wards' summaries as well, so keepers that leave
are replaced. A keeper hands a copy back when its owner turns out to have lost it.
"""

import math
from collections.abc import Callable

from grassroots.agents.exchange.ledger import Copy, Ledger
from grassroots.agents.exchange.packing import Packing
from grassroots.agents.neighbourhood import Neighbourhood
from grassroots.protocol.codec import encode
from grassroots.protocol.items import Claim, Version, is_ahead
from grassroots.protocol.link import Link

KEEPERS, _KEEPERS_OF_LARGE, _LARGE_BYTES = 4, 2, 2**16
# The share of an agent's released rows that the freshest copy may lack.
_UNLODGED_MAX = 0.005
# The same under a budget that is running out, which is better spent on the model.
_UNLODGED_TIGHT_MAX = 0.2
# A summary that keeps growing is lodged no faster than this, and no more often.
_BYTES_PER_S = 50_000
_GAP_S_MIN = 0.1
# A keeper with this many items unacknowledged is sent no copy, which would only be out of date.
_OUTBOX_MAX = 3


class Custody:
    def __init__(
        self,
        ledger: Ledger,
        links: Neighbourhood,
        packing: Packing,
        affords: Callable[[int, float], bool],
        interval_s: float,
    ) -> None:
        self._ledger, self._links, self._affords = ledger, links, affords
        self._packing = packing
        self._lodged: dict[Link, dict[str, Version]] = {}
        """What each peer is known to keep, once it has made its claim."""
        self._to_claim: set[Link] = set()
        self._to_return: dict[Link, Claim] = {}
        self._gap_s_min = max(_GAP_S_MIN, interval_s)
        self._grown_at = math.inf
        """When the own summary was last lodged, or first had rows."""
        self._unlodged_max = _UNLODGED_MAX
        self.moved = False
        """Whether the own summary should be lodged for having changed, however little it grew."""

    def opened(self, link: Link) -> None:
        self.closed(link)
        self._to_claim.add(link)

    def closed(self, link: Link) -> None:
        self._lodged.pop(link, None)
        self._to_return.pop(link, None)
        self._to_claim.discard(link)

    def hear(self, link: Link, claim: Claim) -> None:
        self._lodged[link] = {self._ledger.name: claim.copy}
        self._to_return[link] = claim

    def owes(self, link: Link, *, final: bool) -> bool:
        unsent = link in self._to_claim or link in self._to_return
        return unsent or (link in self._keepers() and bool(self._lacks(link, final)))

    def attend(self, now: float, *, final: bool, held: bool = False) -> tuple[bool, float]:
        """Send what is due. `final` says that the own summary has stopped growing, and `held`
        that no summary is to be lodged for now.

        Returns whether the own summary went out, and when to be called again.
        """
        if self._to_claim or self._to_return:
            self._settle_claims(now)
        if held:
            return False, math.inf
        self._unlodged_max = _UNLODGED_MAX
        if self._links.budget.is_tight(now):
            self._unlodged_max, self.moved = _UNLODGED_TIGHT_MAX, False
        ledger, keepers = self._ledger, [k for k in self._keepers() if len(k.outbox) < _OUTBOX_MAX]
        wanted = [(link, name) for link in keepers for name in self._lacks(link, final)]
        if stalest := self._next_in_turn(keepers):
            wanted += [(stalest, ledger.name)] * ((stalest, ledger.name) not in wanted)
        wake, sent_own = math.inf, False
        if not final and any(name == ledger.name for _, name in wanted):
            self._grown_at = min(self._grown_at, now)
            due = self._grown_at + max(self._gap_s_min, _size(ledger.own) / _BYTES_PER_S)
            if now < due:
                wake, wanted = due, [pair for pair in wanted if pair[1] != ledger.name]
        accounts = ledger.accounts() if wanted else {}
        for link, name in wanted:
            if len(link.outbox) < _OUTBOX_MAX and self._send(link, name, accounts[name], now):
                self._lodged[link][name] = accounts[name].version
                sent_own |= name == ledger.name
        if sent_own:
            self._grown_at, self.moved = now, False
        return sent_own, wake

    def _settle_claims(self, now: float) -> None:
        ledger = self._ledger
        for link in [link for link in self._links.links.values() if link.up]:
            name = link.peer.name
            if link in self._to_claim:
                self._to_claim.remove(link)
                claim = Claim(ledger.life, ledger.base, ledger.version(name))
                self._links.send(link, encode(claim), now)
            if link in self._to_return:
                life, base, _ = self._to_return[link]
                lost = is_ahead(ledger.version(name), base, life)
                if not lost or self._send(link, name, ledger.copies[name], now):
                    del self._to_return[link]

    def _keepers(self) -> list[Link]:
        """Those that follow this agent by name, so that a complete graph overloads nobody."""
        links = [
            link
            for link in self._links.active
            if link.up and link.peer.share and link in self._lodged
        ]
        count = KEEPERS if _size(self._ledger.own) < _LARGE_BYTES else _KEEPERS_OF_LARGE
        if len(links) > count:
            links.sort(key=lambda link: (link.peer.name < self._ledger.name, link.peer.name))
        return links[:count]

    def _lacks(self, link: Link, final: bool) -> list[str]:
        """The accounts that a keeper should be sent, whatever the others keep."""
        ledger, lodged = self._ledger, self._lodged[link]
        names = [
            name for name in ledger.wards if ledger.version(name) > lodged.get(name, Version())
        ]
        if self._unlodged(link) > (0 if final else KEEPERS * self._unlodged_max):
            names.append(ledger.name)
        return names

    def _next_in_turn(self, keepers: list[Link]) -> Link | None:
        if keepers and min(map(self._unlodged, keepers)) > (
            0 if self.moved else self._unlodged_max
        ):
            return max(keepers, key=self._unlodged)
        return None

    def _unlodged(self, link: Link) -> float:
        """The share of the own summary that a keeper lacks."""
        own, kept = self._ledger.own.version, self._lodged[link][self._ledger.name]
        # A copy that is ahead is on its way back, and must not be replaced.
        if own <= kept or self._ledger.is_ahead(kept):
            return 0.0
        return (
            1.0
            if own.era != kept.era or not own.rows
            else max(abs(own.rows - kept.rows), 1) / own.rows
        )

    def _send(self, link: Link, name: str, copy: Copy, now: float) -> bool:
        if affordable := self._affords(_size(copy), now):
            self._links.send(link, encode(self._packing.deposit(name, copy, link)), now)
        return affordable


def _size(copy: Copy) -> int:
    return sum(array.nbytes for array in (copy.mass.state or {}).values())
