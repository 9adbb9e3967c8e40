"""A last row of totals or averages that has no label to say so."""

import re
from collections.abc import Iterator

import numpy as np

from grassroots.core.arrays import Array
from grassroots.streams.block import Block
from grassroots.streams.source import Source

_COLUMNS_MAX = 16
_ROUNDING = 1e-3
_LARGER = 3
"""Than any reading. A sum of zeros, or of a few ones, could be a reading too."""
_SUMMARY_ROWS_MAX = 5
_HAS_FIGURE = re.compile(r"\d").search


def without_totals(blocks: Iterator[Block], source: Source) -> Iterator[Block]:
    """The blocks of a finished file. One that ends in such a row waits to see if it is the last."""
    sums, held, why, is_timed, before = np.zeros(1), None, "", None, list[Array]()
    for block in (block for block in blocks if len(block.rows)):
        if held:
            yield held
        rows, times = block.rows[:, :_COLUMNS_MAX], block.times
        if is_timed is None:  # Some tables give the time only now and then.
            firsts = () if times is None else times[:-_SUMMARY_ROWS_MAX][:100]
            is_timed = len(firsts) > 0 and all(map(_HAS_FIGURE, firsts))
        added = np.ones(len(rows)) @ rows
        sums = sums + (np.nansum(rows, axis=0) if np.isnan(added).any() else added)
        is_untimed = is_timed and times is not None and not _HAS_FIGURE(times[-1])
        why = "has no time, like a summary" if is_untimed else ""
        if _is_sum(rows[-1], sums, [*before, rows[:-1]]):
            why = "is the sum of the rows above"
        held, before = block if why else None, [rows]
        if not held:
            yield block
    if held:
        raise source.refusal("its last row", f"it {why}: remove the line")


def _is_sum(last: Array, sums: Array, latest: list[Array]) -> bool:
    """`sums` include the last row. Beside totals there may be averages."""
    is_sum = np.abs(sums - 2 * last) < _ROUNDING * np.abs(last)
    if is_sum.any():
        is_sum &= np.abs(last) > _LARGER * np.fmax.reduce(np.abs(np.vstack(latest)), initial=0)
    return bool(2 * is_sum.sum() >= max(1, np.isfinite(last).sum()))
