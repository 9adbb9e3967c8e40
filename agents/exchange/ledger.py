"""The durable truth: the summary of an agent's own rows, and its copies of others'.

Every count is begun from these. An agent's *own* summary is saved with the place in its source
where those rows end, so the two are always in step, whatever checkpoint it resumes from. Its
*base* is what it had when this life began. If a neighbour turns out to keep a later copy than that,
as after a restored backup or a wiped folder, the copy becomes the base.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from grassroots.agents.exchange.mass import Mass, Scales
from grassroots.core.arrays import Array, Arrays
from grassroots.protocol.items import Version, is_ahead


class Copy(NamedTuple):
    version: Version
    bookmark: str | None
    mass: Mass


class Ledger:
    def __init__(self, name: str, life: int) -> None:
        self.name, self.life = name, life
        self.own = Copy(Version(), None, Mass())
        self.base = Version()
        self.since = self.own.mass
        """The rows that this life has added."""
        self.copies: dict[str, Copy] = {}
        self.wards: tuple[str, ...] = ()
        """The absent agents whose copies this one puts into every count."""
        self._eras: dict[str, int] = {}

    def accounts(self) -> dict[str, Copy]:
        """What this agent answers for."""
        wards = {name: self.copies[name] for name in self.wards if name in self.copies}
        return {self.name: self.own} | wards

    def version(self, name: str) -> Version:
        return self.copies[name].version if name in self.copies else Version()

    def replace_own(self, mass: Mass, bookmark: str | None) -> None:
        self.own = Copy(Version(self.base.era, self.life, round(mass.rows)), bookmark, mass)

    def is_ahead(self, version: Version) -> bool:
        """Whether a copy of this agent's own summary holds rows that it has lost."""
        return is_ahead(version, self.base, self.life)

    def rebase(self, version: Version) -> None:
        # A device whose clock starts afresh at every boot has no higher incarnation to offer.
        self.base, self.life = version, max(self.life, version.life + 1)
        self._eras[self.name] = version.era

    def keep(self, name: str, copy: Copy) -> bool:
        """Take another agent's summary, and return whether it was news."""
        if is_new := copy.version > max(self.version(name), Version(self._eras.get(name, 0))):
            self.copies[name] = copy
        return is_new

    def forget(self, eras: Iterable[tuple[str, int]]) -> dict[str, int]:
        """Drop the copies from before these eras. Returns the eras that were news."""
        news = {name: era for name, era in eras if era > self._eras.get(name, 0)}
        self._eras |= news
        for name, era in news.items():
            if self.version(name).era < era:
                self.copies.pop(name, None)
        return news

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        entries = {self.name: self.own} | self.copies
        record = {
            "entries": [[name, copy.version, copy.bookmark] for name, copy in entries.items()],
            "wards": self.wards,
            "eras": self._eras,
        }
        arrays: dict[str, Array] = {}
        for index, copy in enumerate(entries.values()):
            arrays |= copy.mass.to_arrays(f"entry{index}")
        return record, arrays

    def restore(self, record: dict[str, Any], arrays: Arrays, scales: Scales) -> None:
        (_, self.own), *others = (
            (name, Copy(Version(*version), bookmark, scales.from_arrays(f"entry{index}", arrays)))
            for index, (name, version, bookmark) in enumerate(record["entries"])
        )
        self.copies, self.wards, self._eras = dict(others), tuple(record["wards"]), record["eras"]
        self.rebase(self.own.version)
