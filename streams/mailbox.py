"""A queue between two threads, bounded by the size of what it holds."""

import threading
from collections.abc import Iterator
from typing import Generic, TypeVar

from grassroots.streams.source import Source

Item = TypeVar("Item")
_BATCH_ITEMS_MAX = 2000


class Mailbox(Generic[Item]):
    """The taker gets all that has arrived: one item when it keeps up, a batch when it does not."""

    def __init__(self, size_max: int) -> None:
        self._size_max, self._size = size_max, 0
        self._items: list[Item] = []
        self._changed = threading.Condition()
        self.is_closed = False

    def put(self, item: Item, size: int, wait_s: float | None = 0) -> bool:
        """Whether the item was taken in. With `wait_s` None, only closing ends the wait."""
        with self._changed:
            self._changed.wait_for(lambda: self.is_closed or not self.is_full, wait_s)
            if self.is_closed or self.is_full:
                return False
            self._items.append(item)
            self._size += size
            self._changed.notify_all()
            return True

    def take(self, wait_s: float | None) -> list[Item] | None:
        """What has arrived, which may be nothing. None once it is closed and empty."""
        with self._changed:
            self._changed.wait_for(lambda: self._items or self.is_closed, wait_s)
            items, self._items, self._size = self._items, [], 0
            self._changed.notify_all()
            return None if self.is_closed and not items else items

    @property
    def is_full(self) -> bool:
        return self._size >= self._size_max

    def close(self) -> None:
        with self._changed:
            self.is_closed = True
            self._changed.notify_all()


def arrivals(inbox: Mailbox[Item], source: Source) -> Iterator[list[Item]]:
    """What has arrived each time the reader comes back, even nothing, until either side closes."""
    source.waiting.interrupt = inbox.close
    while not source.closed.is_set() and (items := inbox.take(source.waiting.next_s())) is not None:
        if not items:
            source.waiting.ran_out()
        yield from batched(items)


def batched(items: list[Item]) -> Iterator[list[Item]]:
    for first in range(0, len(items) or 1, _BATCH_ITEMS_MAX):
        yield items[first : first + _BATCH_ITEMS_MAX]
