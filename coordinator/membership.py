"""Who belongs to the network. This is all that a coordinator must remember across a restart."""

import hmac
import itertools
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from grassroots.core.errors import NetworkError
from grassroots.core.limits import ACCOUNTS_MAX, AGENTS_MAX
from grassroots.protocol.messages import HEARTBEAT_S, Join


@dataclass
class Member:
    """A name, bound to the key that first claimed it."""

    name: str
    key: str
    slot: int
    address: str | None = None
    incarnation: int = 0
    present: bool = False
    """Whether it is in the topology: it has not left, nor been silent for too long."""
    accepted: int = 0
    heartbeat_s: float = HEARTBEAT_S
    """How often it reports. A budget of its own may make that seldom."""
    muted_until_s: float = 0.0
    """The time of day at which its mute ends. 0 while it has none."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The alarm settings in which it differs from the fleet."""


@dataclass
class Change:
    """A setting that an operator changed on the running fleet."""

    value: Any
    instead_of: Any
    """What the coordinator was started with. Starting it with anything else undoes the change."""


@dataclass
class Account:
    """An agent's place in the model. It goes by the name, and outlives the key."""

    keeper: str | None = None
    """Who stands in for it while it is absent."""


@dataclass
class Membership:
    identity: dict[str, Any] = field(default_factory=dict)
    """The settings that the fleet's model depends on, once it has columns."""
    epoch: int = 1
    """Goes up when the model is reset. Nothing from an earlier epoch is ever merged."""
    columns: tuple[str, ...] = ()
    """The union of the agents', in the order in which they came."""
    enrolments: int = 0
    """How many agents have had a share in this epoch's model."""
    started: bool = False
    members: dict[str, Member] = field(default_factory=dict)
    """By key."""
    revoked: list[str] = field(default_factory=list)
    reset_s: float = 0.0
    """The time of day at which the epoch began."""
    founder: str | None = None
    """The first agent to get a roster in this epoch."""
    accounts: dict[str, Account] = field(default_factory=dict)
    """By name."""
    forgotten: dict[str, int] = field(default_factory=dict)
    """When each name's rows were last forgotten, in milliseconds."""
    changes: dict[str, Change] = field(default_factory=dict)
    """By setting."""

    def named(self, name: str) -> Member:
        for member in self.members.values():
            if member.name == name:
                return member
        raise NetworkError(f"there is no agent called {name}")

    def admit(
        self,
        key: str,
        join: Join,
        secret: bytes,
        check_names: Callable[[Collection[str]], None],
        take_columns: Callable[[], None],
    ) -> Member:
        """Enrol or recognise an agent, or raise `GrassrootsError` and change nothing."""
        member = self.members.get(key)
        if key in self.revoked:
            raise NetworkError("its key was revoked")
        if member is None:
            self._check_newcomer(join, secret, check_names)
        elif member.name != join.name:
            raise NetworkError(f"its state folder belongs to the agent {member.name}")
        elif join.incarnation < member.incarnation:
            raise NetworkError("a process with the same key has started since")
        take_columns()
        if member is None:
            taken = {member.slot for member in self.members.values()}
            slot = next(slot for slot in itertools.count() if slot not in taken)
            member = self.members[key] = Member(join.name, key, slot)
            self.enrolments += 1
        self.accounts.setdefault(member.name, Account())
        member.address, member.incarnation, member.present = join.address, join.incarnation, True
        # A coordinator that lost its folder must not bring back a model from before a reset.
        self.epoch = max(self.epoch, min(join.epoch, 2**31))
        return member

    def remove(self, member: Member, *, revoke: bool) -> None:
        del self.members[member.key]
        if revoke:
            self.revoked.append(member.key)

    def forget(self, name: str, time_s: float) -> None:
        if name not in self.accounts:
            raise NetworkError(f"no agent called {name} has rows in the model")
        self.forgotten[name] = max(self.forgotten.pop(name, 0) + 1, int(1000 * time_s))
        if len(self.forgotten) > ACCOUNTS_MAX:
            del self.forgotten[next(iter(self.forgotten))]
        if not any(member.name == name and member.present for member in self.members.values()):
            del self.accounts[name]

    def reset(self, time_s: float) -> None:
        self.epoch, self.columns, self.enrolments = self.epoch + 1, (), len(self.members)
        self.reset_s, self.founder, self.accounts, self.forgotten = time_s, None, {}, {}

    def _check_newcomer(
        self, join: Join, secret: bytes, check_names: Callable[[Collection[str]], None]
    ) -> None:
        if not hmac.compare_digest(join.secret, secret):
            raise NetworkError("wrong token: it is not the coordinator's current one")
        names = [member.name for member in self.members.values()]
        if join.name in names:
            raise NetworkError(
                f"the name {join.name} belongs to another key: choose another or, if that agent "
                "is gone for good, run `grassroots admin free`"
            )
        if len(names) >= AGENTS_MAX:
            raise NetworkError(f"the network has reached its limit of {AGENTS_MAX} agents")
        if join.name not in self.accounts and len(self.accounts) >= ACCOUNTS_MAX:
            raise NetworkError(
                f"the model has reached its limit of {ACCOUNTS_MAX:,} agents' rows: "
                "run `grassroots admin forget` on some that have gone"
            )
        check_names([*names, join.name])
