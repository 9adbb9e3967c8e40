"""The columns of a feed over time: all that it has ever had, in the order in which they came."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from grassroots.core.limits import FEATURES_MAX
from grassroots.streams.source import Block
from grassroots.streams.tables.columns import listing, locate
from grassroots.streams.tables.tags import mode_number

_BLANKS = {"times": "", "labels": np.nan, "modes": mode_number("")}


class Union:
    """Gives every block the same columns and fields as the one before, and any new columns."""

    def __init__(
        self, columns: tuple[str, ...], is_fixed: bool, warn: Callable[[str, str], None]
    ) -> None:
        self._first = self._all = self._present = columns
        self._is_fixed, self._warn = is_fixed, warn
        self._places: list[int | None] | None = None
        """Where each of all the columns is among those present, unless they are the same."""
        self._fields: set[str] | None = None

    def fit(self, block: Block) -> Block:
        """`block` names its own columns, unless they are the first."""
        if (present := block.columns or self._first) != self._present:
            self._change_to(present)
        rows = block.rows
        if self._places is not None:
            padded = np.column_stack([rows, np.full(len(rows), np.nan)])
            rows = np.take(padded, [-1 if at is None else at for at in self._places], axis=1)
        columns = None if len(self._all) == len(self._first) else self._all
        return replace(block, rows=rows, columns=columns, **self._same_fields(block))

    def _same_fields(self, block: Block) -> dict[str, Any]:
        """A file of scores has one header, whatever becomes of the time or the labels."""
        fields = {field for field in _BLANKS if getattr(block, field) is not None}
        self._fields = fields if self._fields is None else self._fields
        return {
            field: None if field in fields else np.full(len(block.rows), _BLANKS[field])
            for field in fields ^ self._fields
        }

    def _change_to(self, present: tuple[str, ...]) -> None:
        places = locate(present, self._all)
        found = zip(self._all, places, locate(self._present, self._all), strict=True)
        if left := [name for name, now, before in found if now is None and before is not None]:
            self._warn("left", f"no longer there, and read as gaps: {listing(left)}")
        new = [] if self._is_fixed else sorted(set(range(len(present))).difference(places))
        room = FEATURES_MAX - len(self._all)
        if beyond := listing(present[index] for index in new[room:]):
            self._warn("limit", f"left out, past the limit of {FEATURES_MAX:,} columns: {beyond}")
        if added := tuple(present[index] for index in new[:room]):
            self._warn("added", f"new columns: {listing(added)}")
        self._all, self._present = self._all + added, present
        self._places = None if present == self._all else [*places, *new[:room]]
