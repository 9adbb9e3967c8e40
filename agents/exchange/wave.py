"""A count's beginning, for a learner whose messages lose something when they merge.

As the count's label spreads, each agent takes the neighbour that told it for its parent. Over that
tree the founder *calls*, and each agent *echoes* for itself and all below it:

    step 0   the tree is complete
    step 1   the merged summary of all their rows
    later    the sum of their answers to one of the `Refinement`'s questions

The last call carries the result. Each member takes an equal share of it in place of its own rows,
so the count begins already mixed. If the tree breaks first, nobody can tell who has had the result,
and the count is in doubt.
"""

import math
from collections.abc import Callable, Generator
from typing import NamedTuple

import numpy as np

from grassroots.agents.exchange.holding import Holding
from grassroots.agents.exchange.mass import Mass
from grassroots.agents.neighbourhood import Neighbourhood
from grassroots.core.arrays import Arrays
from grassroots.core.errors import MessageError
from grassroots.learning.refinement import Refinement
from grassroots.protocol.codec import encode, encode_arrays
from grassroots.protocol.items import Call, Echo
from grassroots.protocol.link import Link

_GATHER = 1
# An agent may be slow to answer because it is working out its answer.
_DOWN_S_MAX = 15.0


class Heard(NamedTuple):
    item: Call | Echo
    arrays: Arrays | None


class Wave:
    def __init__(
        self,
        refinement: Refinement,
        answerer: Callable[[Arrays], Arrays],
        masses: list[Mass],
        parent: Link | None,
        links: Neighbourhood,
        holding: Holding,
        affords: Callable[[int, float], bool],
        check: Callable[[Arrays], None],
    ) -> None:
        self.share: Mass | None = None
        """This agent's, once the wave is over."""
        self.is_broken = False
        self._refinement, self._answerer, self._masses = refinement, answerer, masses
        self._links, self._holding, self._affords, self._check = links, holding, affords, check
        self._parent, self._children = parent, list[Link]()
        self._step, self._is_open = 0, True
        self._question: Arrays | None = None
        self._is_asked = True
        self._echoes: dict[Link, Heard] = {}
        self._call: Heard | None = None
        self._result: Mass | None = None
        self._unsent: list[tuple[Link, bytes]] = []
        self._questions: Generator[Arrays, Arrays, Arrays] | None = None
        self._members, self._rows, self._down_since = 0, 0.0, math.inf

    def place(self, link: Link) -> tuple[bool, bool]:
        """For a notice on this link: whether the tree is open, and whether that is the parent."""
        return self._is_open, link is self._parent

    def adopt(self, link: Link) -> bool:
        if self._is_open:
            self._children.append(link)
        return self._is_open

    def lose(self, link: Link) -> None:
        self.is_broken |= link is self._parent or link in self._children

    def hear(self, link: Link, heard: Heard) -> None:
        if (
            isinstance(heard.item, Echo)
            and link in self._children
            and heard.item.step == self._step
        ):
            self._echoes[link] = heard
        elif isinstance(heard.item, Call) and link is self._parent:
            self._call = heard

    def advance(self, now: float, *, has_spread: bool) -> float:
        """`has_spread` says that every neighbour is in the count. Returns when to call again."""
        self._is_open &= not has_spread
        try:
            while not self.is_broken and self._send(now) and self._work(now):
                pass
        except MessageError:
            self.is_broken = True
        if not self._unsent:
            self.share = self._result
        tree = [*self._children, *filter(None, [self._parent])]
        self._down_since = math.inf if all(k.up for k in tree) else min(self._down_since, now)
        self.is_broken |= self.share is None and now >= self._down_since + _DOWN_S_MAX
        return self._down_since + _DOWN_S_MAX

    def _work(self, now: float) -> bool:
        """Do the next thing, and return whether there was one."""
        if self._call is not None:
            call, self._call = self._call, None
            self._pass_down(call)
        elif self._is_asked and not self._is_open and len(self._echoes) == len(self._children):
            self._is_asked = False
            members, rows, arrays = self._sum(now)
            if self._parent is None:
                self._decide(members, rows, arrays)
            else:
                packed = None if arrays is None else encode_arrays(arrays)
                self._unsent.append((self._parent, encode(Echo(self._step, members, rows, packed))))
        else:
            return False
        return True

    def _pass_down(self, heard: Heard) -> None:
        (step, members, rows, _), arrays = heard
        if members and arrays is not None:
            self._check(arrays)
        self._unsent += [(child, item) for item in [encode(heard.item)] for child in self._children]
        self._step, self._question, self._is_asked, self._echoes = step, arrays, not members, {}
        if members:
            self._result = Mass(arrays, 1.0, rows, 1.0).times(1 / members)

    def _sum(self, now: float) -> tuple[int, float, Arrays | None]:
        echoes = [self._echoes[child] for child in self._children]
        members = 1 + sum(echo.item.members for echo in echoes)
        if self._step < _GATHER:
            return members, 0.0, None
        if self._step == _GATHER:
            for arrays in filter(None, (echo.arrays for echo in echoes)):
                self._check(arrays)
            below = [Mass(echo.arrays, 1.0, echo.item.rows) for echo in echoes]
            mass = self._holding.gathered([*self._masses, *below], members, now)
            return members, mass.rows, mass.state
        total = dict(self._answerer(self._question or {}))
        for arrays in (echo.arrays or {} for echo in echoes):
            if {k: a.shape for k, a in arrays.items()} != {k: a.shape for k, a in total.items()}:
                raise MessageError("shape", "a child's answer is not to this question")
            total = {name: array + arrays[name] for name, array in total.items()}
        if not all(np.isfinite(array).all() for array in total.values()):
            raise MessageError("non-finite", "the answers add up to too much")
        return members, 0.0, total

    def _decide(self, members: int, rows: float, arrays: Arrays | None) -> None:
        """The founder's next call."""
        is_result = self._step >= _GATHER and arrays is None
        try:
            if self._step == _GATHER:
                self._members, self._rows = members, rows
                self._questions = None if arrays is None else self._refinement.questions(arrays)
                arrays = next(self._questions) if self._questions else None
            elif self._questions is not None and arrays is not None:
                arrays = self._questions.send(arrays)
        except StopIteration as end:
            arrays, is_result = end.value, True
        packed = None if arrays is None else encode_arrays(arrays)
        self._call = Heard(
            Call(self._step + 1, self._members * is_result, self._rows, packed), arrays
        )

    def _send(self, now: float) -> bool:
        """Returns whether the budget let everything go."""
        while self._unsent and self._affords(len(self._unsent[0][1]), now):
            self._links.send(*self._unsent.pop(0), now)
        return not self._unsent
