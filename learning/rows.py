"""Rows as they come to be learned or scored: their limit of size, and their gaps."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.limits import MAGNITUDE_MAX


def unmask(rows: Any) -> Any:
    """A masked array with NaN in its masked cells, and anything else as it is.

    Conversion to a plain array would drop the mask, and take what it hides for readings.
    """
    if isinstance(rows, np.ma.MaskedArray) and rows.dtype.kind in "biufc":
        return np.ma.filled(rows if rows.dtype.kind in "fc" else rows.astype(float), np.nan)
    return rows


def as_numbers(rows: Any) -> Array:
    """Real or complex numbers in double precision, with NaN in every part of a gap."""
    array = np.asarray(unmask(rows))
    if not any(map(np.iscomplexobj, array.flat if array.dtype == object else [array])):
        return np.asarray(array, dtype=float)
    array = array.astype(complex)
    array[np.isnan(array)] = complex(np.nan, np.nan)
    return array


def check_rows(rows: Array) -> bool:
    """Whether the rows have gaps. Raises `DataError` for a cell that is complex or too large."""
    if rows.dtype.kind == "c":
        raise DataError("the rows hold complex numbers, and this model is for real ones")
    if rows.dtype.kind != "f" or float(np.vdot(rows, rows)) <= MAGNITUDE_MAX**2:
        return False
    if (largest := float(np.fmax.reduce(np.abs(rows), axis=None))) > MAGNITUDE_MAX:
        raise DataError(f"a value of size {largest:g} is beyond the limit of {MAGNITUDE_MAX:g}")
    return bool(np.isnan(rows).any())


def median(rows: Array) -> Array:
    """Each column's, without its gaps. Of a complex column, that of each part."""
    if rows.dtype.kind != "c":
        return np.asarray(np.nanmedian(rows, axis=0))
    return np.asarray(median(rows.real) + 1j * median(rows.imag))


def group_gaps(gaps: Array, rows_max: Callable[[int], int]) -> Iterator[tuple[Array, Array]]:
    """Rows that lack equally many cells, whose small systems can be solved as one batch.

    Yields their (g,) numbers and the (g, k) columns that they lack, with g at most `rows_max(k)`
    unless that is 0.
    """
    counts = gaps.sum(axis=1)
    for count in sorted(set(counts.tolist()) - {0}):
        alike, step = np.flatnonzero(counts == count), max(1, rows_max(count))
        for start in range(0, len(alike), step):
            numbers = alike[start : start + step]
            yield numbers, gaps[numbers].nonzero()[1].reshape(-1, count)


def padded(array: Array, n: int, value: float = np.nan) -> Array:
    """(…, n): the array with further columns of this value, by default gaps."""
    more = np.full((*array.shape[:-1], n - array.shape[-1]), value, array.dtype)
    return np.concatenate([array, more], axis=-1)
