"""What `--compress` makes of an item's arrays.

The sender decodes each difference as the receiver will. If the result would not do, it tries more
bits, and in the end sends the arrays whole. So compression can cost bytes, but never a refusal.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from grassroots.core.arrays import Arrays
from grassroots.core.errors import MessageError
from grassroots.core.settings.sending import Sending
from grassroots.protocol import differences
from grassroots.protocol.codec import encode_arrays
from grassroots.protocol.differences import Replica
from grassroots.protocol.items import Difference
from grassroots.protocol.link import Link
from grassroots.protocol.quantising import WIDTHS


class Packed(NamedTuple):
    payload: bytes | Difference
    arrays: Arrays
    """As the receiver will have them. They are the sender's own, if nothing was lost."""
    replica: Replica | None = None


class Packer:
    """Packs one message, for any number of links."""

    def __init__(
        self, settings: Sending, kind: type, arrays: Arrays, vet: Callable[[Arrays], Arrays]
    ) -> None:
        """`vet` gives what a receiver makes of approximate arrays, or raises `MessageError`."""
        self._settings, self._kind, self._arrays, self._vet = settings, kind, arrays, vet
        self._plain: Packed | None = None
        self._by_base: dict[int, tuple[Replica | None, Packed]] = {}
        """Links that have had the same items share a base, and so the work."""

    def pack(self, link: Link) -> Packed:
        """The result must be the link's next item."""
        if self._settings.compress is None:
            self._plain = self._plain or Packed(encode_arrays(self._arrays), self._arrays)
            return self._plain
        replicas = link.sent_replicas[self._kind]
        payload, arrays, replica = self._from(replicas.of_base)
        assert isinstance(payload, Difference)
        assert replica is not None
        replicas.keep(link.sent + 1, replica)
        if arrays is self._arrays:
            replicas.drop_base()
            return Packed(payload, arrays)
        return Packed(payload._replace(base=replicas.base), arrays)

    def _from(self, base: Replica | None) -> Packed:
        if id(base) not in self._by_base:
            self._by_base[id(base)] = base, self._shortest(base)
        return self._by_base[id(base)][1]

    def _shortest(self, base: Replica | None) -> Packed:
        arrays = self._arrays
        for difference in self._attempts(base) if base and base.fits(arrays) else ():
            with suppress(MessageError):
                replica = differences.applied(base, difference)
                return Packed(difference, self._vet(replica.arrays), replica)
        return Packed(differences.whole(arrays), arrays, Replica.of(arrays))

    def _attempts(self, base: Replica) -> Iterator[Difference]:
        if share := self._settings.top_share:
            yield differences.sparse(base, self._arrays, share)
        for bits in WIDTHS[WIDTHS.index(self._settings.bits) :]:
            yield differences.quantised(base, self._arrays, bits)
