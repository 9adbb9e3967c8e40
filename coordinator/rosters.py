"""What goes into a roster: the fields that every agent is told alike, and those of its own."""

from collections.abc import Mapping, Sequence
from typing import Any

from grassroots.coordinator.contact import Contact, arrived
from grassroots.coordinator.membership import Member, Membership
from grassroots.coordinator.topology import natural
from grassroots.coordinator.wiring import Wire
from grassroots.core.limits import NEIGHBOURS_MAX
from grassroots.core.settings.commands import Network
from grassroots.core.settings.faults import Fault
from grassroots.protocol.messages import Peer


def shared_part(
    settings: Network, membership: Membership, timeline: Sequence[Fault]
) -> dict[str, Any]:
    return {
        "epoch": membership.epoch,
        "reset_s": membership.reset_s,
        "columns": membership.columns,
        "forgotten": tuple(membership.forgotten.items()),
        "faults": tuple(fault.model_dump(exclude_defaults=True) for fault in timeline),
        "report_s": settings.report,
        "switch_every": settings.switch_every or 1,
        "participation": settings.participation if settings.participation < 1 else None,
    }


def own_part(
    member: Member,
    present: Mapping[str, Member],
    contacts: Mapping[str, Contact],
    wires: Mapping[str, Wire],
) -> dict[str, Any]:
    """All three mappings are by name, and `wires` are this member's."""
    peers = [present[name] for name in sorted(wires, key=natural)]
    return {
        "slot": member.slot,
        "accepted": member.accepted,
        "muted_until_s": member.muted_until_s,
        "remarks": contacts[member.name].remarks,
        "peers": tuple(Peer(p.name, p.key, p.address, *wires[p.name]) for p in peers),
        "arrived": arrived(member.name, contacts),
    }


def add_errands(wires: Mapping[str, dict[str, Wire]], errands: Mapping[str, str]) -> None:
    """Link each agent that has lost its summary to one that keeps it, if both have room."""
    for owner, keeper in errands.items():
        if max(len(wires[owner]), len(wires[keeper])) < NEIGHBOURS_MAX:
            wires[owner].setdefault(keeper, Wire())
            wires[keeper].setdefault(owner, Wire())
