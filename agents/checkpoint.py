"""The layout of a checkpoint: one record of JSON, and named arrays."""

import json
from typing import Any, NamedTuple, Self

import numpy as np

from grassroots.core.arrays import Array, Arrays, nest, unnest
from grassroots.protocol.messages import Event, Peer, Roster

VERSION = 4


class Checkpoint(NamedTuple):
    coordinator: str
    """Its key."""
    roster: Roster
    time_s: float
    """On the network's clock."""
    budget_spent: float
    rounds: tuple[int, int]
    """How many there have been, and the last one's label."""
    intake: tuple[dict[str, Any], Arrays]
    exchange: tuple[dict[str, Any], Arrays]
    event_count: int = 0
    events: tuple[Event, ...] = ()
    """Those that the coordinator has not acknowledged."""

    def to_arrays(self) -> dict[str, Array]:
        # Injected faults are left out: their timeline needs the coordinator's clock.
        roster = self.roster._replace(faults=(), unlike=None, remarks=())._asdict()
        parts = {"roster": roster, "intake": self.intake[0], "exchange": self.exchange[0]}
        record = self._asdict() | parts
        arrays = nest("intake", self.intake[1]) | nest("exchange", self.exchange[1])
        return {"record": np.frombuffer(json.dumps(record).encode(), np.uint8)} | arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Raises `KeyError`, `TypeError` or `ValueError` if the arrays hold no checkpoint."""
        record = json.loads(arrays["record"].tobytes())
        parts = {name: (record[name], unnest(name, arrays)) for name in ("intake", "exchange")}
        events = [Event(*event) for event in record.get("events", ())]
        record["events"] = tuple(event._replace(sensors=tuple(event.sensors)) for event in events)
        return cls(**record | parts | {"roster": parse_roster(record["roster"])})


def parse_roster(record: dict[str, Any]) -> Roster:
    roster = Roster(**record)
    return roster._replace(
        columns=tuple(roster.columns),
        peers=tuple(Peer(*peer) for peer in roster.peers),
        wards=tuple(roster.wards),
        remarks=tuple(roster.remarks),
    )


def saved_columns(arrays: Arrays) -> tuple[str, ...]:
    """Of the model in a checkpoint. Raises `ValueError` if the arrays hold none."""
    try:
        return Checkpoint.from_arrays(arrays).roster.columns
    except (KeyError, TypeError) as error:
        raise ValueError(f"it is damaged ({error!r})") from error
