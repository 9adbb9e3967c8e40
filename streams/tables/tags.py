"""The columns that are no sensors, and say something of each row: its label, mode and group."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from grassroots.core.settings.reading import Reading
from grassroots.streams.limits import MODES_MAX
from grassroots.streams.tables.cells import BadTag, quote
from grassroots.streams.tables.columns import fold, tidy_name
from grassroots.streams.tables.labels import Labels

_ABSENT = {"nan", "<NA>", "NaT"}
"""How NumPy and pandas spell a blank cell."""


def mode_number(cell: str) -> float:
    """A whole number from 1 to 2**48. Models and checkpoints hold it, so it must never change."""
    word = fold(group_name(cell.strip()))
    with suppress(ValueError):
        word = repr(float(word.replace(",", ".")) + 0.0)
    digest = hashlib.sha256(word.encode(errors="replace")).digest()
    return 1.0 + int.from_bytes(digest[:6], "big")


def group_name(cell: str) -> str:
    """As it was written, but for the .0 that a column of floats gives to a whole number."""
    return "" if cell in _ABSENT else re.sub(r"^(\d+)\.0$", r"\1", tidy_name(cell))


class Tags:
    """Reads the tags of one table. `places` has the column of each, by its field in `Block`."""

    def __init__(self, reading: Reading, places: Mapping[str, int]) -> None:
        self.places, self._mode_column = places, reading.mode_column
        self._meanings: dict[str, Callable[[str], Any]] = {
            "labels": Labels(reading).value,
            "modes": mode_number,
            "groups": group_name,
        }
        self._modes: set[float] = set()

    def read(self, column: Callable[[int], Sequence[str]]) -> dict[str, Any]:
        """The fields of a block, given the cells of each column. Raises `BadTag`."""
        return {field: self._read(field, column(place)) for field, place in self.places.items()}

    def are_alike(self, field: str, cells: Sequence[str]) -> bool:
        """Whether these cells all mean the same. Raises `BadTag`."""
        return len({repr(self._meanings[field](cell)) for cell in cells}) == 1

    def _read(self, field: str, cells: Sequence[str]) -> Any:
        values = {}
        for cell in dict.fromkeys(cells):
            try:
                values[cell] = self._meanings[field](cell)
                if field == "modes":
                    self._count_mode(cell, values[cell])
            except BadTag as error:
                error.row = cells.index(cell)
                raise
        return np.array([values[cell] for cell in cells], object if field == "groups" else float)

    def _count_mode(self, cell: str, mode: float) -> None:
        if mode not in self._modes and len(self._modes) == MODES_MAX:
            raise BadTag(
                f"with {quote(cell.strip())}, column {quote(self._mode_column)} has more than "
                f"{MODES_MAX} values, the limit for --mode-column: each mode needs a baseline of "
                "its own, so name a column of a few states, and leave a measurement as a sensor"
            )
        self._modes.add(mode)
