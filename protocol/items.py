"""The messages between agents: a link's packets, and the items that they carry."""

from typing import Annotated, NamedTuple, TypeAlias

from pydantic import Field

from grassroots.protocol.fields import Amount, Count, Name, Seconds, Text


class Packet(NamedTuple):
    """From a neighbour: the state of the link, and perhaps an item."""

    epoch: Count
    session: Count
    """The sender's end of the link. It is higher whenever that end starts afresh."""
    heard: Count
    """The receiver's session, as far as the sender knows."""
    received: Count
    """The sender has the receiver's items up to this number."""
    stamp: Seconds
    """The sender's clock."""
    echo: Seconds | None
    """The receiver's last `stamp`, plus the time for which the sender held it."""
    ask: bool
    """Whether the sender wants an answer at once."""
    round: Count
    number: Count = 0
    item: bytes | None = None
    """An `Item`, encoded like any message."""
    width: Count = 0
    """How many columns the sender's model has, or 0 if it does not say."""


class Ping(NamedTuple):
    """The heartbeat of an idle link."""

    ask: bool


class Difference(NamedTuple):
    """Compressed arrays: what to change in those of an earlier item of the same kind."""

    base: Count
    """That item's number, or 0 if `arrays` holds everything."""
    arrays: bytes
    """Those that are replaced whole."""
    places: bytes = b""
    values: bytes = b""
    """For the entries at those places."""
    bits: Count = 0
    shift: Annotated[int, Field(ge=-4096, le=4096)] = 0
    codes: bytes = b""
    """Of every entry's change, if `bits` is not 0."""


class Estimate(NamedTuple):
    """A copy of the sender's estimate, which its next one replaces."""

    round: Count
    news: bool
    """Whether the sender has moved since its last one, and so wants one in return."""
    arrays: bytes | Difference | None
    """None where no arrow leads in this round. The peer then need not wait for one."""


class Parcel(NamedTuple):
    """Weight that the sender has given up, to be merged exactly once."""

    fraction: Amount
    """Of the summary in `arrays`."""
    rows: Amount
    unit: Amount
    """Its part of the count's one unit."""
    arrays: bytes | Difference | None


class Gift(NamedTuple):
    """A `Parcel` along an arrow, which is not answered."""

    fraction: Amount
    rows: Amount
    unit: Amount
    arrays: bytes | Difference | None


class Decline(NamedTuple):
    """In answer to a parcel: the sender's budget cannot pay for one, so it has not taken it."""


class Notice(NamedTuple):
    """Where the sender stands. It comes before any parcel of its count."""

    number: Count
    founder: Count
    heat: Annotated[float, Field(ge=0, le=1e3)]
    """About how many counts there have lately been."""
    wait_s: Annotated[float, Field(ge=0, le=1e4)]
    """Until the next may begin."""
    met: bool
    """Whether an earlier session of this link was in this count."""
    hops: Count
    """To the nearest source that is still giving rows."""
    round: Count
    open: bool = False
    """Whether the count begins with a wave, whose tree the receiver may still join."""
    child: bool = False
    """Whether the sender has joined that tree under the receiver."""


class Call(NamedTuple):
    """Down a wave's tree: a question or, with `members`, the result."""

    step: Count
    members: Count
    rows: Amount
    arrays: bytes | None


class Echo(NamedTuple):
    """Up a wave's tree: the answer for the sender and all below it."""

    step: Count
    members: Count
    rows: Amount
    arrays: bytes | None


class Version(NamedTuple):
    """Of one agent's own summary. A higher one replaces a lower."""

    era: Count = 0
    """When the agent's rows were last forgotten, in milliseconds of the network's clock."""
    life: Count = 0
    """Which run of the agent last added to it."""
    rows: Count = 0


class Claim(NamedTuple):
    """What each end of a new session has of the two ends' own summaries."""

    life: Count
    base: Version
    """What the sender had of its own when this life began."""
    copy: Version
    """What it keeps of the receiver's."""


class Deposit(NamedTuple):
    """An agent's own summary: for a keeper, or on its way back from one."""

    name: Name
    version: Version
    bookmark: Text | None
    """Where in its source those rows end. Only the owner reads it."""
    arrays: bytes | Difference | None
    """None after a reset or a forgetting, when there is only the bookmark to keep."""


Item: TypeAlias = Estimate | Parcel | Gift | Decline | Notice | Call | Echo | Claim | Deposit


def is_ahead(copy: Version, base: Version, life: int) -> bool:
    """Whether a copy holds rows that its owner, in this life and with this base, has lost."""
    return copy.life not in (0, life) and copy > base
