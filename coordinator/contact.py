"""The coordinator's passing knowledge of an agent, which is never stored."""

from collections.abc import Mapping
from dataclasses import dataclass

from grassroots.protocol.messages import Roster


@dataclass
class Contact:
    """What is known of a member since this coordinator started."""

    heard_at: float
    joined: bool = False
    roster: Roster | None = None
    farewell: str | None = None
    """Why it left, if it said so."""
    arrived: tuple[tuple[str, int], ...] = ()
    speaks: bool = False
    """Whether it has been asked for its whole model."""
    version: str | None = None
    """The release that it runs."""
    remarks: tuple[str, ...] = ()
    """On its columns."""


def arrived(name: str, contacts: Mapping[str, Contact]) -> tuple[tuple[str, int], ...]:
    """For `Roster.arrived`. `contacts` are those of the agents that are present, by name."""
    others = {other: contacts[other] for other, _ in contacts[name].arrived if other in contacts}
    return tuple(
        (other, dict(contact.arrived).get(name, 0))
        for other, contact in others.items()
        if contact.joined
    )
