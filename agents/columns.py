"""Where a source's columns lie among the model's, while either of them changes.

A column that the source lacks is a gap. One that the model lacks is left out, but first the rows
wait a moment for the coordinator to add it.
"""

import math
from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.columns import locate, match_columns, unnamed
from grassroots.core.errors import DataError
from grassroots.streams.block import Block

# Rows with new columns wait about a heartbeat for the roster that adds them.
_PATIENCE_S = 3.0


class Columns:
    def __init__(self) -> None:
        self.model: tuple[str, ...] = ()
        self.source: tuple[str, ...] | None = None
        """Those of its latest block, in its own order."""
        self.added: tuple[str, ...] | None = None
        """Those that the source has gained since it was opened. None until it changes any."""
        self.misfit: str | None = None
        """Why the source does not suit the model. Until it does, no row is taken."""
        self.held: Block | None = None
        self.held_until = math.inf
        self._first: tuple[str, ...] = ()
        self._widens = self._is_news = False
        self._places: tuple[tuple[str, ...], Array] | None = None

    def serve(self, model: tuple[str, ...], *, widens: bool) -> None:
        self.model, self._widens, self._places = model, widens, None
        self._judge()

    def name(self, source: Sequence[str]) -> bool:
        """The source has been opened. Returns whether the coordinator must be told."""
        is_news = tuple(source) != self.source
        self.source = self._first = tuple(source)
        self.added, self._is_news = None, self._is_news or is_news
        self._judge()
        return is_news

    def follow(self, block: Block) -> bool:
        """Returns whether the block's columns are news to the coordinator."""
        if is_news := (source := block.columns or self._first) != self.source:
            first, self.source, self._is_news = set(self._first), source, True
            self.added = tuple(name for name in source if name not in first)
        return is_news

    def hold(self, block: Block, now: float) -> bool:
        """Keep the first block with a column that the model may be about to gain."""
        is_news, self._is_news = self._is_news, False
        if is_held := is_news and self._widens and self.has_extra:
            self.held, self.held_until = block, now + _PATIENCE_S
        return is_held

    def release(self) -> Block | None:
        block, self.held, self.held_until = self.held, None, math.inf
        return block

    @property
    def are_ready(self) -> bool:
        return bool(self.model and self.source) and not (self.misfit or self.held)

    @property
    def has_extra(self) -> bool:
        source = self.source or ()
        return int((self._locate(source) >= 0).sum()) < len(source)

    def arrange(self, rows: Array, names: tuple[str, ...] | None) -> Array:
        """Rows of a block with these `Block.columns`, in the model's columns."""
        if (source := names or self._first) == self.model:
            return rows
        places = self._locate(source)
        rows = rows[:, places]
        rows[:, places < 0] = np.nan
        return rows

    def _locate(self, source: tuple[str, ...]) -> Array:
        """Where each of the model's columns is, or −1."""
        if self._places is None or self._places[0] != source:
            found = [-1 if at is None else at for at in locate(source, self.model)]
            self._places = source, np.array(found, np.intp)
        return self._places[1]

    def _judge(self) -> None:
        self.misfit = None
        if self.added is not None or not (self.model and self.source):
            return
        is_named = any(list(names) != unnamed(len(names)) for names in (self.source, self.model))
        if not (self._widens and is_named and self._locate(self.source).max() >= 0):
            try:
                match_columns(self.source, self.model)
            except DataError as error:
                self.misfit = str(error)
