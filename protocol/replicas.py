"""Which replicas the two ends of a link keep, for one kind of item and one session.

The invariant: a difference's base is an item that the receiver has acknowledged, and still has. The
sender moves its base only forwards, and only to one of its last `KEPT` items. The receiver keeps
the base and its last `KEPT`. So any item can be decoded, whichever others were lost, repeated or
overtaken. A restart begins a session, in which both ends begin with nothing.
"""

from grassroots.core.errors import MessageError
from grassroots.protocol.differences import Replica
from grassroots.protocol.items import Difference

# A link whose round trip lasts more rounds than this keeps an old base, and compresses less well.
KEPT = 64


class Replicas:
    def __init__(self) -> None:
        self.base = 0
        """The number of the item that differences are from, or 0."""
        self._replicas: dict[int, Replica] = {}

    def keep(self, number: int, replica: Replica) -> None:
        self._replicas[number] = replica
        if len(self._replicas) > KEPT + 1:
            del self._replicas[min(self._replicas.keys() - {self.base})]

    @property
    def of_base(self) -> Replica | None:
        return self._replicas.get(self.base)

    def acknowledge(self, numbers: range) -> None:
        """The sender's. The receiver is known to have had these items."""
        self._rebase(max((number for number in self._replicas if number in numbers), default=0))

    def drop_base(self) -> None:
        """The sender's, on sending an item whole: that does not tell the receiver what to keep."""
        self._replicas.pop(self.base, None)

    def base_of(self, difference: Difference) -> Replica | None:
        """The receiver's."""
        if difference.base and difference.base not in self._replicas:
            raise MessageError("malformed", "it is a difference from an item that is not kept")
        return self._replicas[difference.base] if difference.base else None

    def receive(
        self, number: int, difference: Difference, replica: Replica, *, is_early: bool
    ) -> None:
        """The receiver's. An item `is_early` if one before it is still to be delivered."""
        if not is_early:
            self._rebase(difference.base)
        self.keep(number, replica)

    def _rebase(self, number: int) -> None:
        if number > self.base:
            self.base = number
            self._replicas = {n: kept for n, kept in self._replicas.items() if n >= number}
