"""Who belongs to the network. This is all that a coordinator must remember across a restart."""

import hmac
import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from grassroots.core.errors import NetworkError
from grassroots.core.limits import AGENTS_MAX
from grassroots.protocol.messages import Join
from grassroots.streams.tables.columns import match_columns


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


@dataclass
class Membership:
    identity: dict[str, Any]
    """The settings that the fleet's model depends on."""
    epoch: int = 1
    """Goes up when the model is reset. Nothing from an earlier epoch is ever merged."""
    columns: tuple[str, ...] = ()
    enrolments: int = 0
    """How many agents have had a share in this epoch's model."""
    started: bool = False
    members: dict[str, Member] = field(default_factory=dict)
    """By key."""
    revoked: list[str] = field(default_factory=list)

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
        check_columns: Callable[[Sequence[str]], None],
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
        if join.columns is not None and self.columns:
            match_columns(join.columns, self.columns)
        elif join.columns is not None:
            check_columns(join.columns)
            self.columns = join.columns
        if member is None:
            taken = {member.slot for member in self.members.values()}
            slot = next(slot for slot in itertools.count() if slot not in taken)
            member = self.members[key] = Member(join.name, key, slot)
            self.enrolments += 1
        member.address, member.incarnation, member.present = join.address, join.incarnation, True
        # A coordinator that lost its folder must not bring back a model from before a reset.
        self.epoch = max(self.epoch, min(join.epoch, 2**31))
        return member

    def remove(self, member: Member, *, revoke: bool) -> None:
        del self.members[member.key]
        if revoke:
            self.revoked.append(member.key)

    def reset(self) -> None:
        self.epoch, self.columns, self.enrolments = self.epoch + 1, (), len(self.members)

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
        check_names([*names, join.name])
