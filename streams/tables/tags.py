"""The columns that are no sensors, and say something of each row: its label, mode and group."""

import hashlib
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.columns import fold, quote, tidy_name
from grassroots.streams.limits import MODES_MAX
from grassroots.streams.source import Source
from grassroots.streams.tables.cells import BadRow, Cells
from grassroots.streams.tables.notation import Notation

_ABSENT = {"nan", "<NA>", "NaT"}
"""How NumPy and pandas spell a blank cell."""
_HEALTHY = "false no n normal healthy ok good benign"
_FAULTY = "true yes y anomaly anomalous abnormal fault faulty failure attack bad"
_LABELS = dict.fromkeys(_HEALTHY.split(), 0.0) | dict.fromkeys(_FAULTY.split(), 1.0)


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
    def __init__(self, source: Source) -> None:
        self._source, self._reading = source, source.reading
        self._notation, self._modes = Notation(source.reading), set[float]()

    def read(self, field: str, texts: Sequence[str], cells: Cells) -> Array:
        """What a column of the cells means, as this field of a `Block`.

        A bad one stops even a feed: to skip the rows of a label or mode is to skip an incident.
        """
        meaning: Any = {"labels": self._label, "modes": self._mode, "groups": group_name}[field]
        values = {}
        for text in dict.fromkeys(texts):
            try:
                values[text] = meaning(text)
            except BadRow as error:
                raise self._source.refusal(cells.place(texts.index(text)), error) from None
        return np.array([values[text] for text in texts], object if field == "groups" else float)

    def _mode(self, cell: str) -> float:
        self._modes.add(mode := mode_number(cell))
        if len(self._modes) > MODES_MAX:
            raise BadRow(
                f"with {quote(cell)}, column {quote(self._reading.mode_column)} has more than "
                f"{MODES_MAX} values, the limit for --mode-column: each mode needs a baseline of "
                "its own, so name a column of a few states, and leave a measurement as a sensor"
            )
        return mode

    def _label(self, cell: str) -> float:
        """0 for a healthy row, 1 for a faulty one, and NaN for a row without a label."""
        word, number = cell.casefold(), math.nan
        with suppress(ValueError):
            number = _LABELS[word] if word in _LABELS else float(word.replace(",", "."))
        # Before the gaps, because `--missing 0` is meant for the sensors.
        if number in (0, 1):
            return abs(number)
        # In a column of faults, "none" is as likely to mean healthy as unknown.
        is_gap = word in self._notation.gaps or number in self._notation.markers
        if is_gap and (word != "none" or word in map(str.casefold, self._reading.missing)):
            return math.nan
        # −1 means faulty in some data sets, healthy in others, and unknown in yet others.
        if number > 0 and number.is_integer():
            return 1.0
        raise BadRow(
            f"{quote(cell)} in column {quote(self._reading.labels)} is not a clear label: write 0, "
            "no or normal for a healthy row, and 1, 2, …, yes or fault for a faulty one; if it "
            "means unlabelled, name it in --missing"
        )
