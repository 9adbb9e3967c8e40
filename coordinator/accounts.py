"""Whose rows are in the model, and who stands in for the agents that are absent.

The coordinator holds no summary. Agents tell it which copies they keep, and it names one agent for
each absent one, so that no count has those rows twice or not at all.
"""

from collections.abc import Collection, Iterator
from typing import Any

from grassroots.coordinator.membership import Account, Membership
from grassroots.coordinator.topology import natural
from grassroots.core.limits import ACCOUNTS_MAX
from grassroots.protocol.items import Version, is_ahead
from grassroots.protocol.messages import Books


class Accounts:
    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._books: dict[str, Books] = {}
        self._kept: dict[str, dict[str, Version]] = {}
        """By keeper, and then by owner."""
        self._copies: dict[str, dict[str, Version]] = {}
        """By owner, and then by keeper."""
        self._present: Collection[str] = ()
        self.errands: dict[str, str] = {}
        """For an agent that has lost rows, the one that can hand them back."""

    def record(
        self, name: str, books: Books | None, copies: Collection[tuple[str, Version]] | None
    ) -> bool:
        """Take what an agent has reported, and return whether the rosters should change."""
        touched = set()
        if books is not None:
            self._books[name] = books
            touched.add(name)
        if copies is not None:
            old, self._kept[name] = self._kept.get(name, {}), dict(copies)
            for owner in old.keys() - self._kept[name].keys():
                del self._copies[owner][name]
            for owner, version in copies:
                self._copies.setdefault(owner, {})[name] = version
                self._recover(owner, version)
            touched |= old.keys() | self._kept[name].keys()
        accounts = self._membership.accounts
        return any(
            self._errand(owner) != self.errands.get(owner)
            if owner in self._present
            else self._keeper(owner) != accounts[owner].keeper
            for owner in touched
            if owner in accounts
        )

    def drop(self, name: str) -> None:
        """An agent has gone, so what it reported holds no longer."""
        self._books.pop(name, None)
        for owner in self._kept.pop(name, ()):
            del self._copies[owner][name]

    def assign(self, present: Collection[str]) -> dict[str, list[str]]:
        """The wards of each agent that has any. It also brings `errands` up to date."""
        self._present, wards = present, dict[str, list[str]]()
        for name, account in self._membership.accounts.items():
            account.keeper = None if name in present else self._keeper(name)
            if account.keeper is not None:
                wards.setdefault(account.keeper, []).append(name)
        self.errands = {name: keeper for name in present if (keeper := self._errand(name))}
        return wards

    def describe(self) -> Iterator[dict[str, Any]]:
        """For the status: each account's rows in the model, and who put them there."""
        counted = {keeper: dict(books.counted) for keeper, books in self._books.items()}
        for name in sorted(self._membership.accounts, key=natural):
            account = self._membership.accounts[name]
            is_present = name in self._present
            rows = counted.get(name if is_present else account.keeper or "", {}).get(name, 0)
            keeper = account.keeper if rows else None
            yield {"name": name, "rows": rows, "present": is_present, "kept_by": keeper}

    @property
    def recounting(self) -> bool:
        return any(books.recounting for books in self._books.values())

    def _recover(self, owner: str, version: Version) -> None:
        """A coordinator that has lost its folder learns of absent agents from their keepers."""
        membership = self._membership
        if (
            version.era >= membership.forgotten.get(owner, 0)
            and len(membership.accounts) < ACCOUNTS_MAX
        ):
            membership.accounts.setdefault(owner, Account())

    def _best(self, owner: str) -> dict[str, Version]:
        """The present agents that keep the latest copy."""
        era = self._membership.forgotten.get(owner, 0)
        copies = self._copies.get(owner, {})
        copies = {k: v for k, v in copies.items() if k in self._present and v.era >= era}
        latest = max(copies.values(), default=None)
        return {keeper: version for keeper, version in copies.items() if version == latest}

    def _keeper(self, owner: str) -> str | None:
        """An agent without a copy stands in too: the weight that went with the other is lost, and
        somebody has to begin a count."""
        keeper, best = self._membership.accounts[owner].keeper, self._best(owner)
        if keeper in self._present and (keeper in best or keeper not in self._kept or not best):
            return keeper
        return min(best or self._present, default=None)

    def _errand(self, owner: str) -> str | None:
        books, best = self._books.get(owner), self._best(owner)
        ahead = [k for k, copy in best.items() if books and is_ahead(copy, books.base, books.life)]
        return min(ahead, default=None)
