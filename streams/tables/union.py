"""The columns of a feed over time: all that it has ever had, in the order in which they came."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from grassroots.core.columns import listing, locate
from grassroots.core.limits import FEATURES_MAX, NAME_CHARS_MAX
from grassroots.streams.block import Block
from grassroots.streams.source import Source
from grassroots.streams.tables.tags import mode_number

_BLANKS = {"times": "", "labels": np.nan, "modes": mode_number("")}


class Union:
    """Gives every block the same columns and fields as the one before, and any new columns."""

    def __init__(self, source: Source, fields: Sequence[str]) -> None:
        self._source, self._fields = source, fields
        self._all = self._present = source.columns
        self._places: list[int | None] | None = None
        """Where each of all the columns is among those present, unless they are the same."""

    def fit(self, block: Block, present: tuple[str, ...]) -> Block:
        """`present` names the block's own columns."""
        if present != self._present:
            self._change_to(present)
        changes: dict[str, Any] = {}
        if self._places is not None:
            padded = np.column_stack([block.rows, np.full(len(block.rows), np.nan)])
            changes["rows"] = padded.take([-1 if at is None else at for at in self._places], axis=1)
        # A file of scores has one header, whatever becomes of the time or the labels.
        for field, blank in _BLANKS.items():
            if (is_wanted := field in self._fields) == (getattr(block, field) is None):
                changes[field] = np.full(len(block.rows), blank) if is_wanted else None
        if len(self._all) > len(self._source.columns):
            changes["columns"] = self._all
        return replace(block, **changes) if changes else block

    def _change_to(self, present: tuple[str, ...]) -> None:
        places, remark = locate(present, self._all), self._source.remark
        found = zip(self._all, places, locate(self._present, self._all), strict=True)
        if left := [name for name, now, before in found if now is None and before is not None]:
            remark("left", f"absent, and read as gaps: {listing(left)}")
        new = [] if self._source.reading.columns else sorted({*range(len(present))} - {*places})
        short = (index for index in new if len(present[index]) <= NAME_CHARS_MAX)
        fit = [i for i in short if present.index(present[i]) == i][: FEATURES_MAX - len(self._all)]
        if beyond := listing(present[index][:NAME_CHARS_MAX] for index in {*new} - {*fit}):
            remark("limit", f"left out, past the limits on columns and their names: {beyond}")
        if added := tuple(present[index] for index in fit):
            remark("added", f"new columns: {listing(added)}")
        self._all, self._present = self._all + added, present
        self._places = None if present == self._all else [*places, *fit]
