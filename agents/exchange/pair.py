"""One link of a conserving exchange, as one of its ends sees it."""

import math
from dataclasses import dataclass

from grassroots.agents.exchange.counting import Label
from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.protocol.items import Notice
from grassroots.protocol.link import Link

# Unacknowledged items, past which a link is given no parcel. It bounds what a dead peer costs.
_OUTBOX_MAX = 8


@dataclass
class Pair:
    """Either end may give half of what it holds, and is answered with half of the other's.
    Neither gives again before that, so no agent can drain into a slow or dead neighbour."""

    link: Link
    met: Label | None = None
    """The count that the peer was in when an earlier session ended."""
    heard: Notice | None = None
    told: tuple[Label, int, int] | None = None
    """The label, hops and round of the last notice that was sent."""
    given: Mass | None = None
    """This end's parcel, until the peer's comes."""
    is_declined: bool = False
    """Whether the peer's budget made it turn a parcel down. It will give one when it can."""
    is_owed: bool = False
    """Whether this end has turned one down."""
    agreed: Mass | None = None
    """The two parcels of the last exchange together. Both ends work out the same, and fall silent
    while they stay near it. Along an arrow, it is the last gift."""
    parcel_number: int = 0
    gift_number: int = 0
    """The link's numbers for the last parcel of any kind, and for the last along an arrow."""
    strain: float = 0.0
    """How far this agent has been from a gift, since it last gave to this peer. An arrow carries no
    answer, so only by giving onwards can it pull the giver its way."""
    _gap: tuple[Mass, Mass, float] | None = None

    @property
    def label(self) -> Label | None:
        return self.heard and Label(self.heard.number, self.heard.founder)

    @property
    def is_under_way(self) -> bool:
        """Whether some weight may be at neither end."""
        outbox = self.link.outbox
        return self.given is not None or (bool(outbox) and outbox[0][0] <= self.parcel_number)

    @property
    def is_awaited(self) -> bool:
        """Whether the last parcel is unanswered, or the last gift unacknowledged."""
        return self.given is not None or self.link.acknowledged < self.gift_number

    @property
    def has_room(self) -> bool:
        return len(self.link.outbox) < _OUTBOX_MAX

    def is_in(self, label: Label) -> bool:
        """Whether each end has told the other that it is in this count."""
        return self.told is not None and self.told[0] == label == self.label

    def is_ready(self, label: Label) -> bool:
        """Whether this end may give a parcel in that count."""
        return self.link.up and not self.is_awaited and self.has_room and self.is_in(label)

    def restart(self) -> None:
        """This end has joined another count."""
        self.given = self.agreed = None
        self.is_declined = self.is_owed = False
        self.parcel_number, self.strain = 0, 0.0

    def gap(self, held: Mass, scales: Scales, now: float) -> float:
        """How far this end has moved from what was agreed."""
        if self.is_owed or self.is_declined:
            return math.inf if self.is_owed else 0.0
        if self.agreed is None:
            return 0.0 if held.state is None else math.inf
        if self._gap is None or self._gap[0] is not held or self._gap[1] is not self.agreed:
            self._gap = held, self.agreed, scales.difference(held, self.agreed, now)
        return self._gap[2]
