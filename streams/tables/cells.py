"""What every format makes of its bytes: consecutive records of one table, not yet understood."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError


class Numbers(NamedTuple):
    """The sensors' cells, as far as a library could read them at once."""

    matrix: Array
    odd_at: Array = np.empty(0, np.intp)
    """The flat indices of those that it could not."""
    odd: Sequence[Any] = ()


class Cells(NamedTuple):
    names: tuple[str, ...] | None
    columns: Any
    """For each column, a vector or a sequence of texts or values. Or a transposed matrix."""
    places: Sequence[int]
    """The number of each record, for messages."""
    unit: str = "line"
    """What `places` counts."""
    numbers: Numbers | None = None
    """If given, `columns` need hold only what the schema wants as text."""
    roles: Mapping[str, str] = {}
    """Those that the format itself declares."""
    is_open: bool = False
    """Whether later records may bring more names, as JSON objects do."""
    is_wide: bool = False
    """Whether it is known not to be a long table."""
    mark: Any = None
    """Where the source can be reopened: at these cells, or at the first that share the mark."""

    def place(self, row: int) -> str:
        return f"{self.unit} {self.places[row]}"

    def values(self, index: int, stop: int | None = None) -> Sequence[Any]:
        """One column as Python's values. It is blank if only later records have it."""
        if index >= len(self.columns):
            return [None] * len(self.places[:stop])
        column: Sequence[Any] = self.columns[index][:stop]
        if not isinstance(column, np.ndarray):
            return column
        if column.dtype.kind == "M" and column.dtype != "M8[D]":
            # As short as loses nothing, but never so short that midnight looks like a day.
            seconds = column.astype("M8[s]")
            column = seconds if ((seconds == column) | np.isnat(column)).all() else column
        if column.dtype.kind == "m":
            column = column / np.timedelta64(1, "s")
        return (column.astype(str) if column.dtype.kind in "SM" else column).tolist()

    def texts(self, index: int, stop: int | None = None) -> list[str]:
        values = self.values(index, stop)
        with suppress(TypeError):
            return list(map(str.strip, values))
        return ["" if cell is None else str(cell).strip() for cell in values]


Batches: TypeAlias = Iterator[Cells | None]
"""A silent feed gives None when a deadline has come that its reader gave to `Waiting`."""


class BadRow(ValueError):
    """Why one line or message is not a row. Whoever catches it knows which line it was."""


def turned(origin: str, width: int) -> DataError:
    return DataError(
        f"{origin} seems to have a sensor in each row, and {width:,} moments as columns: save it "
        "transposed. If not, give its --header (0 for none)"
    )
