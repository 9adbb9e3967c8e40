"""Every message on the wire. `docs/protocol.md` says when each is sent.

A message is a tuple of its fields in this order. The annotations are checked on arrival.
"""

from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from pydantic import AfterValidator, Field

from grassroots.core.errors import SettingsError
from grassroots.core.limits import AGENTS_MAX, FEATURES_MAX, NAME_CHARS_MAX, NEIGHBOURS_MAX
from grassroots.core.settings.faults import FAULTS_MAX

EVENTS_MAX = 32
TEXT_CHARS_MAX = 2_000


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
Key = Annotated[str, Field(min_length=1, max_length=NAME_CHARS_MAX)]
"""A CURVE public key in Z85."""
Name = Annotated[Key, AfterValidator(_printable)]
Text = Annotated[str, Field(max_length=TEXT_CHARS_MAX), AfterValidator(_printable)]
Columns = Annotated[tuple[Key, ...], Field(min_length=1, max_length=FEATURES_MAX)]
SourceState: TypeAlias = Literal["none", "flowing", "silent", "ended"]


class Exchange(NamedTuple):
    """The one message between agents: the state of their link, and perhaps a parcel."""

    epoch: Count
    incarnation: Count
    heard: Count
    """The receiver's incarnation, as far as the sender knows."""
    received: Count
    """The sender has every parcel of the receiver's up to this number."""
    settled: Count
    """The sender has been told that its parcels up to this number arrived."""
    stamp: Seconds
    """The sender's clock."""
    echo: Seconds | None
    """The receiver's last `stamp`, plus the time for which the sender held it."""
    ask: bool
    """Whether the sender wants an answer at once."""
    number: Count = 0
    round: Count = 0
    weight: Weight = 0.0
    news: bool = False
    """Whether the sender has moved since its last parcel, and so wants one in return."""
    arrays: bytes | None = None


class Join(NamedTuple):
    name: Name
    secret: Annotated[bytes, Field(max_length=64)]
    incarnation: Count
    epoch: Count
    address: Text | None
    columns: Columns | None
    """None while the agent's source has not named them."""


class Refusal(NamedTuple):
    reason: Text


class Peer(NamedTuple):
    name: Name
    key: Key
    address: Text | None
    weight: Weight


class Roster(NamedTuple):
    """All that one agent needs in order to learn without the coordinator."""

    serial: Count
    epoch: Count
    slot: Annotated[int, Field(ge=0, lt=AGENTS_MAX)]
    members: Annotated[Count, Field(ge=1)]
    columns: Columns
    learning: dict[str, Any]
    peers: Annotated[tuple[Peer, ...], Field(max_length=NEIGHBOURS_MAX)]
    revoked: tuple[Key, ...]
    faults: Annotated[tuple[dict[str, Any], ...], Field(max_length=FAULTS_MAX + 1)]
    elapsed_s: Seconds
    """The time on the faults' timeline."""
    report_s: Annotated[Seconds, Field(ge=0.001)] | None
    accepted: Count
    """How often an operator has accepted this agent's state as normal."""


class LinkReport(NamedTuple):
    peer: Name
    up: bool
    unreachable: bool
    """Whether dialling the peer's address fails."""
    pending: bool
    sent: Count
    received: Count
    resent: Count
    bytes_sent: Count
    bytes_received: Count
    round_trip_s: Seconds


class Alarm(NamedTuple):
    number: Count
    kind: Literal["raised", "cleared"]
    cause: Text
    sensors: Annotated[tuple[Key, ...], Field(max_length=16)]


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


class Report(NamedTuple):
    incarnation: Count
    serial: Count
    """Of the roster in use."""
    busy: bool
    """Whether it has rows to learn or a round to finish."""
    source: SourceState
    counters: Counters
    drops: Annotated[dict[Name, Count], Field(max_length=32)]
    links: Annotated[tuple[LinkReport, ...], Field(max_length=2 * NEIGHBOURS_MAX)]
    problems: Annotated[tuple[Text, ...], Field(max_length=8)]
    alarm: bool
    alarms: Annotated[tuple[Alarm, ...], Field(max_length=EVENTS_MAX)]
    arrays: bytes | None
    """`point`, if it changed; and the whole model under `model.`, if that was asked for."""


class Receipt(NamedTuple):
    known: bool
    """If not, the agent must join again."""
    members: Count
    wants_model: bool
    alarms: Count
    """The number of the last alarm that arrived."""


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


Message: TypeAlias = Exchange | Join | Refusal | Roster | Report | Receipt | Leave | Command | Reply


def check_name(name: str) -> str:
    if not (name.isprintable() and 0 < len(name.strip()) == len(name) <= NAME_CHARS_MAX):
        raise SettingsError(
            f"{name[:50]!r} cannot name an agent: give 1 to {NAME_CHARS_MAX} printable characters, "
            "with no blank at either end"
        )
    return name


def heartbeat_s(interval_s: float | None) -> float:
    """The longest that an agent goes without a report, given the interval between its rounds."""
    return max(2.0, interval_s or 0.0)


def report_period_s(report_s: float | None, elapsed_s: float) -> float:
    """The time between reports while an agent is learning. Early on, curves change fastest."""
    return report_s or min(max(elapsed_s / 4, 0.1), 1.0)
