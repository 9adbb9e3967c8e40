"""The parcels that were under way when a checkpoint of version 1 was written.

Each either arrived, and is in the receiver's own summary, or belongs in the sender's. Only the
receiver knows which, so each agent tells the coordinator what had arrived, and its roster says the
same of its neighbours.
"""

from collections.abc import Iterable
from typing import Any

from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.core.arrays import Array, Arrays


class Inheritance:
    def __init__(self) -> None:
        self.arrived: tuple[tuple[str, int], ...] = ()
        """The number of the last parcel that had come from each neighbour."""
        self.parcels: list[tuple[str, int, Mass]] = []
        """Each with its receiver and its number."""

    def settle(self, arrived: Iterable[tuple[str, int]]) -> list[Mass]:
        """The parcels that are now known not to have arrived."""
        last = dict(arrived)
        lost = [mass for peer, number, mass in self.parcels if number > last.get(peer, number)]
        self.parcels = [parcel for parcel in self.parcels if parcel[0] not in last]
        return lost

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays: dict[str, Array] = {}
        for index, (_, _, mass) in enumerate(self.parcels):
            arrays |= mass.to_arrays(f"parcel{index}")
        return {"arrived": self.arrived, "parcels": [p[:2] for p in self.parcels]}, arrays

    def restore(self, record: dict[str, Any], arrays: Arrays, scales: Scales) -> None:
        self.arrived = tuple(map(tuple, record["arrived"]))
        self.parcels = [
            (peer, number, scales.from_arrays(f"parcel{index}", arrays))
            for index, (peer, number) in enumerate(record["parcels"])
        ]
