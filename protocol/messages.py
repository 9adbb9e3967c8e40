"""Every message on the wire. `docs/protocol.md` says when each is sent.

A message is a tuple of its fields in this order. The annotations are checked on arrival.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import AfterValidator, Field

from grassroots.core.errors import SettingsError
from grassroots.core.limits import (
    ACCOUNTS_MAX,
    AGENTS_MAX,
    FEATURES_MAX,
    NAME_CHARS_MAX,
    NEIGHBOURS_MAX,
)
from grassroots.core.settings.faults import FAULTS_MAX

EVENTS_MAX = 32
TEXT_CHARS_MAX = 2_000
HEARTBEAT_S = 3.0


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it holds a control character")
    return text


def printable(text: str) -> str:
    """`text` as a `Text` field can carry it, and as a terminal can safely show it."""
    return "".join(c if c.isprintable() else " " for c in text[:TEXT_CHARS_MAX])


Count = Annotated[int, Field(ge=0, lt=2**62)]
Seconds = Annotated[float, Field(ge=-1e12, le=1e12)]
Weight = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=1e30)]
Key = Annotated[str, Field(min_length=1, max_length=NAME_CHARS_MAX)]
"""A CURVE public key in Z85."""
Name = Annotated[Key, AfterValidator(_printable)]
Text = Annotated[str, Field(max_length=TEXT_CHARS_MAX), AfterValidator(_printable)]
Columns = Annotated[tuple[Key, ...], Field(min_length=1, max_length=FEATURES_MAX)]
SourceState: TypeAlias = Literal["none", "flowing", "silent", "ended"]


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


class Estimate(NamedTuple):
    """A copy of the sender's estimate, which its next one replaces."""

    round: Count
    news: bool
    """Whether the sender has moved since its last one, and so wants one in return."""
    arrays: bytes


class Parcel(NamedTuple):
    """Weight that the sender has given up, to be merged exactly once."""

    fraction: Amount
    """Of the summary in `arrays`."""
    rows: Amount
    unit: Amount
    """Its part of the count's one unit."""
    arrays: bytes | None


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
    arrays: bytes | None
    """None after a reset or a forgetting, when there is only the bookmark to keep."""


Item: TypeAlias = Estimate | Parcel | Decline | Notice | Call | Echo | Claim | Deposit
ByName = Annotated[tuple[tuple[Name, Count], ...], Field(max_length=ACCOUNTS_MAX)]


class Join(NamedTuple):
    name: Name
    secret: Annotated[bytes, Field(max_length=64)]
    incarnation: Count
    epoch: Count
    address: Text | None
    columns: Columns | None
    """None while the agent's source has not named them."""
    heartbeat_s: Annotated[Seconds, Field(gt=0)] = HEARTBEAT_S
    arrived: ByName = ()
    """From a checkpoint of version 1: the last parcel that had come from each neighbour."""
    version: Name | None = None
    """The release of Grassroots that it runs."""
    model: Columns | None = None
    """The columns of the model that it has, if they are not those of its source."""
    added: Annotated[tuple[Key, ...], Field(max_length=FEATURES_MAX)] | None = None
    """The columns that the source has gained since it was opened. None until it changes any."""


class Refusal(NamedTuple):
    """It is the same in every version, so that any agent can be told to upgrade."""

    reason: Text


class Peer(NamedTuple):
    name: Name
    key: Key
    address: Text | None
    weight: Weight


class Oddity(NamedTuple):
    """One sensor of an agent, beside the same sensor at the others."""

    sensor: Key
    observed: float
    expected: float
    what: Literal["mean", "deviation"]


class Roster(NamedTuple):
    """All that one agent needs in order to learn without the coordinator."""

    serial: Count
    epoch: Count
    slot: Annotated[int, Field(ge=0, lt=AGENTS_MAX)]
    members: Annotated[Count, Field(ge=1)]
    columns: Columns
    learning: dict[str, Any]
    peers: Annotated[tuple[Peer, ...], Field(max_length=NEIGHBOURS_MAX)]
    faults: Annotated[tuple[dict[str, Any], ...], Field(max_length=FAULTS_MAX + 1)]
    elapsed_s: Seconds
    """The time on the faults' timeline."""
    report_s: Annotated[Seconds, Field(ge=0.001)] | None
    accepted: Count
    """How often an operator has accepted this agent's state as normal."""
    time_s: Seconds = 0.0
    """The network's clock, which is the coordinator's time of day."""
    reset_s: Seconds = 0.0
    """When this epoch began, on that clock."""
    founder: bool = False
    """Whether this agent brings the unit to the epoch's first count."""
    wards: Annotated[tuple[Name, ...], Field(max_length=ACCOUNTS_MAX)] = ()
    """The absent agents that this one stands in for."""
    forgotten: ByName = ()
    """The era of each agent whose rows were ever forgotten."""
    arrived: ByName = ()
    """For each neighbour in this agent's `Join.arrived`, what that one said of this one."""
    unlike: Annotated[tuple[Oddity, ...], Field(max_length=16)] | None = None
    """Under `--monitor`, where this agent differs from the rest. None while nobody can tell."""
    trained: bool = False
    """Whether the network has a model, which a newcomer may wait for."""
    muted_until_s: Seconds = 0.0
    """Until then on the network's clock, this agent marks its events and learns nothing."""
    remarks: Annotated[tuple[Text, ...], Field(max_length=8)] = ()
    """On this agent's columns, for its log."""


class LinkReport(NamedTuple):
    peer: Name
    up: bool
    unreachable: bool
    """Whether dialling the peer's address fails."""
    pending: bool
    session: Count
    """The same at both ends, once they have greeted each other."""
    sent: Count
    received: Count
    resent: Count
    bytes_sent: Count
    bytes_received: Count
    round_trip_s: Seconds


class Event(NamedTuple):
    life: Count
    """The incarnation in which it happened."""
    number: Count
    kind: Literal["raised", "cleared", "standing", "resolved", "learned"]
    cause: Text
    sensors: Annotated[tuple[Key, ...], Field(max_length=16)] = ()
    detail: Text = ""
    at_s: Seconds = 0.0
    """When, on the network's clock."""
    row: Count = 0
    source_time: Text | None = None
    finding: Count | None = None
    """The number that a finding's events share. An alarm's have none."""
    live: bool = False
    """Whether the source's rows come in their own time."""
    muted: bool = False


class Counters(NamedTuple):
    """Totals over one agent's life. Rounds and rows go on across restarts."""

    rounds: Count = 0
    rows: Count = 0
    rows_skipped: Count = 0
    rows_dropped: Count = 0
    scores_dropped: Count = 0
    bytes_sent: Count = 0
    messages_used: Count = 0
    age_total: Count = 0
    """The sum of the used messages' ages, in rounds."""
    computing_s: Seconds = 0.0
    waiting_s: Seconds = 0.0
    bytes_reported: Count = 0
    """To the coordinator. `bytes_sent` is to neighbours."""
    bytes_written: Count = 0


class Figures(NamedTuple):
    """What one agent knows of itself. It is no message, but what both roles make metrics of."""

    counters: Counters
    drops: Mapping[str, int]
    links: Sequence[LinkReport]
    source: str
    alarm: bool
    standing: int


class Books(NamedTuple):
    """An agent's part in the ledger."""

    life: Count = 0
    base: Version = Version()
    counted: ByName = ()
    """The rows that it has put into the present count: its own, and its wards'."""
    recounting: bool = False


class Shortfall(NamedTuple):
    """What an agent's budget is holding back."""

    difference: Amount = 0.0
    """Between its estimate and what it last agreed with a neighbour, in standard deviations."""
    since_s: Seconds = 0.0
    """On the network's clock. 0 while nothing is held back."""


class Report(NamedTuple):
    """From `counters` on, a field is None while the coordinator is known to have it."""

    incarnation: Count
    serial: Count
    """Of the roster in use."""
    number: Count
    busy: bool
    """Whether it has rows to learn or a round to finish."""
    source: SourceState
    alarm: bool
    events: Annotated[tuple[Event, ...], Field(max_length=EVENTS_MAX)] = ()
    standing: Count = 0
    """How many findings are open."""
    warm_up: Count = 0
    """How many more rows the monitor needed, when this was sent."""
    counters: Counters | None = None
    heartbeat_s: Annotated[Seconds, Field(gt=0)] | None = None
    drops: Annotated[dict[Name, Count], Field(max_length=32)] | None = None
    links: Annotated[tuple[LinkReport, ...], Field(max_length=2 * NEIGHBOURS_MAX)] | None = None
    problems: Annotated[tuple[Text, ...], Field(max_length=8)] | None = None
    books: Books | None = None
    copies: Annotated[tuple[tuple[Name, Version], ...], Field(max_length=ACCOUNTS_MAX)] | None = (
        None
    )
    shortfall: Shortfall | None = None
    notes: Annotated[tuple[Text, ...], Field(max_length=8)] | None = None
    profile: bytes | None = None
    point: bytes | None = None
    model: bytes | None = None
    """Only from the agent that was asked for it. These three have no arrays if there is none."""


class Beat(NamedTuple):
    """The heartbeat of an agent with nothing else to report."""

    serial: Count
    rows: Count
    ask: bool
    """Whether it wants a receipt."""


class Receipt(NamedTuple):
    known: bool
    """If not, the agent must join again."""
    report: Count = 0
    """The number of the last report that was taken."""
    events: Count = 0
    """The number of the last event that arrived."""
    members: Count = 0
    wants_model: bool = False
    time_s: Seconds = 0.0


class Leave(NamedTuple):
    incarnation: Count
    reason: Text | None
    """The error that ended the agent, if one did."""


class Command(NamedTuple):
    """From an operator, who holds the coordinator's own key."""

    action: Name
    arguments: dict[str, Any]


class Reply(NamedTuple):
    ok: bool
    text: str


Message: TypeAlias = (
    Packet
    | Ping
    | Item
    | Join
    | Refusal
    | Roster
    | Report
    | Beat
    | Receipt
    | Leave
    | Command
    | Reply
)


def check_name(name: str) -> str:
    if not (name.isprintable() and 0 < len(name.strip()) == len(name) <= NAME_CHARS_MAX):
        raise SettingsError(
            f"{name[:50]!r} cannot name an agent: give 1 to {NAME_CHARS_MAX} printable characters, "
            "with no blank at either end"
        )
    return name


def is_ahead(copy: Version, base: Version, life: int) -> bool:
    """Whether a copy holds rows that its owner, in this life and with this base, has lost."""
    return copy.life not in (0, life) and copy > base


def report_period_s(report_s: float | None, elapsed_s: float) -> float:
    """The time between reports while an agent is learning. Early on, curves change fastest."""
    return report_s or min(max(elapsed_s / 4, 0.1), 1.0)
