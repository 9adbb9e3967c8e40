"""The rows that an agent holds to iterate on: all of them, or an even sample of a long source."""

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.learning.rows import check_rows

# 32 MB, which each checkpoint holds too.
_CELLS_MAX = 2**22
ROWS_MAX = 20_000


class Sample:
    """Its arrays are the `rows`, and the `tally` of the complete rows and of the others so far."""

    def __init__(self, n: int, rows_max: int) -> None:
        self._n, self._rows_max = n, min(rows_max, _CELLS_MAX // n)

    def empty(self) -> dict[str, Array]:
        return {"rows": np.zeros((0, self._n)), "tally": np.zeros(2, np.int64)}

    def shapes(self, held: Arrays) -> dict[str, tuple[int, ...]]:
        count = held["rows"].size // self._n if "rows" in held else 0
        return {"rows": (count, self._n), "tally": (2,)}

    def added(self, held: Arrays, rows: Array, seed: int, slot: int) -> dict[str, Array]:
        """With these rows' complete ones, by Vitter's reservoir."""
        complete = rows[~np.isnan(rows).any(axis=1)] if check_rows(rows) else rows
        seen, room = held["tally"].item(0), max(self._rows_max - len(held["rows"]), 0)
        kept, rest = np.vstack([held["rows"], complete[:room]]), complete[room:]
        if len(rest):
            counts = seen + room + 1 + np.arange(len(rest))
            places = np.random.default_rng([seed, slot, seen]).integers(counts)
            kept[places[places < len(kept)]] = rest[places < len(kept)]
        return {"rows": kept, "tally": held["tally"] + [len(complete), len(rows) - len(complete)]}

    @staticmethod
    def notes(held: Arrays) -> list[str]:
        (seen, gappy), size = held["tally"].tolist(), len(held["rows"])
        sampled = f"it learns from an even sample of {size:,} of its rows"
        return [sampled] * (seen > size) + ["rows with a missing cell were left out"] * (gappy > 0)
