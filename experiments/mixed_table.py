"""Notice a table that mixes unlike machines, which one agent would learn as one."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.columns import listing, quote
from grassroots.core.errors import DataError
from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.reading import Grouping, Reading
from grassroots.streams.block import Block, join
from grassroots.streams.opening import blocks

# These bound the time that is spent before a run starts.
_SOURCES_MAX = 3
_TEXTS_MAX = 4
_CELLS_MAX = 2**22
_SAMPLE_ROWS = 20_000
_SENSORS_MAX = 50

# With fewer rows for each value, a column names rows and not machines.
_GROUP_ROWS_MIN = 10
_UNLIKE_SHARE = 0.1
"""Of the variance of a sensor, of its square, or of its product with the next."""


def mixture_warnings(
    tables: Sequence[tuple[Any, Sequence[str]]], reading: Reading
) -> tuple[str, ...]:
    """What to say of the first of these tables' text columns that splits it into unlike groups."""
    for spec, texts in tables[:_SOURCES_MAX]:
        # The run itself reports bad rows, and only those that it comes to.
        with suppress(DataError):
            for column in texts[:_TEXTS_MAX]:
                if values := _unlike_groups(spec, reading, column):
                    return (_advice(column, values),)
    return ()


def _advice(column: str, values: Sequence[str]) -> str:
    name = shlex.quote(listing([column]))
    shown = listing((quote(value) for value in values), 3)
    return (
        f"column {quote(column)} splits the rows into {len(values)} unlike groups ({shown}), "
        f"which are learned as one machine. If they are machines, give --by {name}; if they are "
        f"one machine's modes, --mode-column {name}; if neither, --exclude {name}"
    )


def _unlike_groups(spec: Any, reading: Reading, column: str) -> list[str]:
    with blocks(spec, Grouping.model_construct(**dict(reading), by=column)) as stream:
        found = list(_head(stream))
    if not found:
        return []
    sample = join(found)
    if len(sample.rows) > _SAMPLE_ROWS:
        # A fixed stride could meet only one of the machines that take turns.
        sample = sample.take(np.random.default_rng(0).choice(len(sample.rows), _SAMPLE_ROWS))
    assert sample.groups is not None
    is_named = sample.groups != ""
    values, groups = np.unique(sample.groups[is_named], return_inverse=True)
    if not 2 <= len(values) <= len(groups) / _GROUP_ROWS_MIN:
        return []
    return list(values) if _explained(sample.rows[is_named], groups) > _UNLIKE_SHARE else []


def _head(stream: Iterable[Block]) -> Iterator[Block]:
    """Far more than the first rows, since an export may list one machine after another."""
    cells = 0
    values: set[str] = set()
    for block in stream:
        assert block.groups is not None
        yield Block(block.rows[:, :_SENSORS_MAX].copy(), groups=block.groups)
        values.update(block.groups.tolist())
        cells += block.rows.size + 4 * len(block.rows)
        if cells > _CELLS_MAX or len(values) > AGENTS_MAX:
            return


def _explained(rows: Array, groups: Array) -> float:
    """The largest share of variance that the groups explain, less what chance could."""
    scores = _standardised(rows)
    traits = _standardised(np.hstack([scores, scores**2, scores[:, 1:] * scores[:, :-1]]))
    sizes = np.bincount(groups)
    between = max((np.bincount(groups, trait) ** 2 / sizes).sum() for trait in traits.T)
    return float(between - 2 * len(sizes) - 10) / len(groups)


def _standardised(rows: Array) -> Array:
    """A gap counts as the mean."""
    known = ~np.isnan(rows)
    mean = np.nansum(rows, axis=0) / np.maximum(known.sum(axis=0), 1)
    centred = np.where(known, rows - mean, 0)
    spread = np.sqrt((centred**2).mean(axis=0))
    scores: Array = centred / np.where(spread > 1e-9 * np.abs(mean), spread, np.inf)
    return scores
