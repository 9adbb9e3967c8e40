"""What scoring tells the outside: a table with one line a row."""

from collections.abc import Sequence

import numpy as np

from grassroots.core.arrays import Array
from grassroots.monitoring.statistics import Scores, Subspace

Table = dict[str, Array]
SEPARATOR = "|"


def blank_table(m: int, coordinates: int) -> Table:
    """The lines of rows that nothing can score yet."""
    return {
        "t2": np.full(m, np.nan),
        "q": np.full(m, np.nan),
        "flag": np.zeros(m, dtype=np.int8),
        "alarm": np.zeros(m, dtype=np.int8),
        "standing": np.zeros(m, dtype=np.int8),
        "sensors": np.full(m, "", dtype=object),
    } | {f"pc{index + 1}": np.full(m, np.nan) for index in range(coordinates)}


def score_table(
    scores: Scores, subspace: Subspace, limits: Array, names: Sequence[str], coordinates: int
) -> Table:
    """The lines of scored rows, with `alarm` and `standing` still 0."""
    flags = (scores.t2 > limits[0]) | (scores.q > limits[1])
    sensors = np.empty(len(flags), dtype=object)
    sensors.fill("")
    if np.count_nonzero(flags):
        suspects = subspace.suspects(scores.rows[flags], limits)
        # The padding of −1 picks the empty name at the end.
        first = np.array([*names, ""], dtype=object)
        further = np.array([*(SEPARATOR + name for name in names), ""], dtype=object)
        sensors[flags] = first[suspects[:, 0]] + further[suspects[:, 1:]].sum(axis=1)
    table = {
        "t2": scores.t2,
        "q": scores.q,
        "flag": flags.view(np.int8),
        "alarm": np.zeros(len(flags), dtype=np.int8),
        "standing": np.zeros(len(flags), dtype=np.int8),
        "sensors": sensors,
    }
    for index in range(coordinates):
        kept = index < subspace.p
        table[f"pc{index + 1}"] = (
            scores.coordinates[:, index] if kept else np.full(len(flags), np.nan)
        )
    return table


def join_tables(tables: Sequence[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
