"""A conserving learner's summaries into items, and back.

Compression must not change what the network holds in all. So an agent that gives a parcel keeps
what the parcel lacks: if the peer gets a number a little too high, its own is left as much too low.
That is exact for whatever merges linearly, and leaves an error of second order in the rest. The
agent merges the two to measure that, and spends more bits until it is negligible.
"""

from typing import NamedTuple, TypeAlias

from grassroots.agents.exchange.compressing import Packer
from grassroots.agents.exchange.holding import Holding
from grassroots.agents.exchange.ledger import Copy
from grassroots.agents.exchange.mass import Mass
from grassroots.agents.exchange.wave import Heard
from grassroots.agents.intake import Place
from grassroots.core.arrays import Arrays
from grassroots.core.errors import MessageError
from grassroots.learning.learner import Learner
from grassroots.protocol.differences import is_approximate
from grassroots.protocol.items import Call, Claim, Decline, Deposit, Echo, Gift, Notice, Parcel
from grassroots.protocol.link import Link
from grassroots.protocol.messages import Message

# Of the learner's tolerance. The errors of many parcels add up.
_NEGLIGIBLE = 0.1


class Given(NamedTuple):
    """A parcel that is not to be answered."""

    mass: Mass


class Lodged(NamedTuple):
    name: str
    copy: Copy


Content: TypeAlias = Mass | Given | Decline | Notice | Heard | Claim | Lodged


def read(item: Message, arrays: Arrays | None, learner: Learner, me: str) -> Content:
    """Raises `MessageError` for what no agent with this learner would send."""
    if arrays is not None and isinstance(item, Parcel | Gift | Deposit):
        learner.check(arrays)
    match item:
        case Parcel(fraction, rows, unit):
            return Mass(arrays, fraction, rows, unit)
        case Gift(fraction, rows, unit):
            return Given(Mass(arrays, fraction, rows, unit))
        case Deposit(name, version, bookmark):
            if name == me and bookmark is not None:
                Place.parse(bookmark)
            return Lodged(name, Copy(version, bookmark, Mass(arrays, 1.0, version.rows)))
        case Call() | Echo():
            return Heard(item, arrays)
        case Decline() | Notice() | Claim():
            return item
    raise MessageError("malformed", "this method's agents do not send this")


class Packing:
    def __init__(self, learner: Learner, holding: Holding) -> None:
        self._learner, self._holding = learner, holding

    def split(
        self, mass: Mass, share: float, kind: type[Parcel | Gift], link: Link, now: float
    ) -> tuple[Parcel | Gift, Mass, Mass]:
        """The link's next item, the mass that the peer will find in it, and the mass to keep."""
        given, kept, state = mass.times(share), mass.times(1 - share), mass.state
        if state is None:
            return kind(*given[1:], None), given, kept

        def parts(sent: Arrays) -> tuple[Mass, Mass]:
            if sent is state:
                return given, kept
            rest = {
                name: array + (array - sent[name]) * (share / (1 - share))
                for name, array in state.items()
                if is_approximate(array)
            }
            return given._replace(state=sent), kept._replace(state={**state, **rest})

        def vet(sent: Arrays) -> Arrays:
            both = parts(sent)
            for part in both:
                self._learner.check(part.state or {})
            self._demand_alike(self._holding.merged(both, now).state or {}, state)
            if self._learner.settings.half_life_rows:
                self._demand_weight(both[0], given, now)
            return sent

        packed = Packer(self._learner.settings, kind, state, vet).pack(link)
        return kind(*given[1:], packed.payload), *parts(packed.arrays)

    def deposit(self, name: str, copy: Copy, link: Link) -> Deposit:
        """The link's next item. Nothing makes up for a copy's error, so it must be negligible."""
        if (state := copy.mass.state) is None:
            return Deposit(name, copy.version, copy.bookmark, None)

        def vet(sent: Arrays) -> Arrays:
            self._learner.check(sent)
            self._demand_alike(sent, state)
            return sent

        packed = Packer(self._learner.settings, Deposit, state, vet).pack(link)
        return Deposit(name, copy.version, copy.bookmark, packed.payload)

    def _demand_alike(self, first: Arrays, second: Arrays) -> None:
        if not self._learner.difference(first, second) <= _NEGLIGIBLE * self._learner.tolerance:
            raise MessageError("off-manifold", "compression has changed the summary")

    def _demand_weight(self, sent: Mass, true: Mass, now: float) -> None:
        """Under a half-life in rows, merging works out each part's weight anew from its arrays."""
        merged = [self._holding.merged([true, other], now).state or {} for other in (sent, true)]
        found, right = (self._learner.rows(state) or 0.0 for state in merged)
        if not abs(found - right) <= _NEGLIGIBLE * self._learner.tolerance * right:
            raise MessageError("off-manifold", "compression has changed the summary's weight")
