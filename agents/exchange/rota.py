"""Which links are in force in a round, and with what weights.

It follows from the round's label and the seed, so both ends of a link know without asking.
"""

import functools
import hashlib

from grassroots.protocol.messages import EVEN_SHARE, Peer, Roster, Turn


@functools.lru_cache
def _plain_turn(weight: float) -> Turn:
    return Turn(weight, EVEN_SHARE)


class Rota:
    def __init__(self, name: str, seed: int) -> None:
        self.changes = False
        """Whether it depends on the round."""
        self._name, self._seed = name, seed
        self._switch_every, self._participation = 1, 1.0

    def adopt(self, roster: Roster) -> None:
        self._switch_every, self._participation = roster.switch_every, roster.participation or 1.0
        self.changes = self._participation < 1 or any(len(p.turns) > 1 for p in roster.peers)

    def sits_out(self, round: int, name: str | None = None) -> bool:
        """Of this agent, unless another is named."""
        if self._participation == 1:
            return False
        words = f"{self._seed}\n{name or self._name}\n{round}".encode()
        draw = int.from_bytes(hashlib.blake2b(words, digest_size=8).digest())
        return draw >= self._participation * 2**64

    def turn(self, peer: Peer, round: int) -> Turn:
        if self._participation < 1 and (self.sits_out(round) or self.sits_out(round, peer.name)):
            return Turn(0.0, 0.0)
        if not peer.turns:
            return _plain_turn(peer.weight)
        return Turn(*peer.turns[(round - 1) // self._switch_every % len(peer.turns)])
