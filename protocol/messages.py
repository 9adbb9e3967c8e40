"""The messages to and from the coordinator. `docs/protocol.md` says when each is sent.

A message is a tuple of its fields in this order. The annotations are checked on arrival.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import Field

from grassroots.core.errors import SettingsError
from grassroots.core.limits import (
    ACCOUNTS_MAX,
    AGENTS_MAX,
    FEATURES_MAX,
    NAME_CHARS_MAX,
    NEIGHBOURS_MAX,
)
from grassroots.core.settings.faults import FAULTS_MAX
from grassroots.protocol.fields import (
    TEXT_CHARS_MAX,
    Amount,
    Columns,
    Count,
    Key,
    Name,
    Seconds,
    Text,
    Weight,
)
from grassroots.protocol.items import Item, Packet, Ping, Version

# In one message. They bound what a sender can make its receiver check and keep.
EVENTS_MAX = 32
METRICS_MAX = 32
TURNS_MAX = 32
TEXTS_MAX = 8
# Two agents that give each other this share of what they hold end up with the same.
EVEN_SHARE = 0.5
# So that an agent's death is noticed within ten seconds, though two beats may be lost.
HEARTBEAT_S = 3.0


def printable(text: str) -> str:
    """`text` as a `Text` field can carry it, and as a terminal can safely show it."""
    return "".join(c if c.isprintable() else " " for c in text[:TEXT_CHARS_MAX])


SourceState: TypeAlias = Literal["none", "flowing", "silent", "ended"]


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


class Turn(NamedTuple):
    """What an agent does about one neighbour, while one topology is in force."""

    weight: Weight
    """For the neighbour's estimate. 0 if no arrow comes from it."""
    share: Annotated[float, Field(ge=0, lt=1)]
    """Of its weight, that a conserving agent gives it at a time. 0 if no arrow goes to it."""


class Peer(NamedTuple):
    name: Name
    key: Key
    address: Text | None
    weight: Weight
    turns: Annotated[tuple[Turn, ...], Field(max_length=TURNS_MAX)] = ()
    """One for each topology in turn, and `weight` is their mean. None on a plain link."""

    @property
    def is_neighbour(self) -> bool:
        """If not, the link only returns an agent's summary to it."""
        return bool(self.weight or self.turns)

    @property
    def share(self) -> float:
        """The largest of any turn."""
        return max(share for _, share in self.turns) if self.turns else EVEN_SHARE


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
    faults: Annotated[tuple[dict[str, Any], ...], Field(max_length=FAULTS_MAX + NEIGHBOURS_MAX + 3)]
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
    remarks: Annotated[tuple[Text, ...], Field(max_length=TEXTS_MAX)] = ()
    """On this agent's columns, for its log."""
    switch_every: Annotated[Count, Field(ge=1)] = 1
    """How many rounds each of a peer's `turns` lasts."""
    participation: Annotated[float, Field(gt=0, le=1)] | None = None
    """The chance that an agent takes part in a round, unless it is certain."""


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
    problems: Annotated[tuple[Text, ...], Field(max_length=TEXTS_MAX)] | None = None
    books: Books | None = None
    copies: Annotated[tuple[tuple[Name, Version], ...], Field(max_length=ACCOUNTS_MAX)] | None = (
        None
    )
    shortfall: Shortfall | None = None
    notes: Annotated[tuple[Text, ...], Field(max_length=TEXTS_MAX)] | None = None
    profile: bytes | None = None
    point: bytes | None = None
    model: bytes | None = None
    """Only from the agent that was asked for it. These three have no arrays if there is none."""
    metrics: Annotated[dict[Name, float], Field(max_length=METRICS_MAX)] | None = None
    """The learner's own."""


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
    is_misuse: bool = False
    """Whether the command was refused for its own settings."""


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


def report_period_s(report_s: float | None, elapsed_s: float) -> float:
    """The time between reports while an agent is learning. Early on, curves change fastest."""
    return report_s or min(max(elapsed_s / 4, 0.1), 1.0)
