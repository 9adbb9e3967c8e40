"""Rows from a Python iterator or async iterator: sequences, dicts, or blocks of rows."""

import asyncio
import threading
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.arrays import Typed, as_batch
from grassroots.streams.base import BaseSource, Blocks
from grassroots.streams.limits import BLOCK_CELLS, SAMPLE_CELLS, SAMPLE_ROWS, block_rows
from grassroots.streams.live.messages import arrivals
from grassroots.streams.mailbox import Mailbox
from grassroots.streams.source import Position
from grassroots.streams.tables.cells import BadRow
from grassroots.streams.tables.patience import Patience
from grassroots.streams.tables.records import Records, Row, to_row

_FULL_WAIT_S = 0.005
_ITEM_CELLS = 10
"""What an item costs beside its values."""

Item = Row | Array | BadRow
"""One row, a matrix of numbers, or why an item was neither."""


class IteratorSource(BaseSource):
    """The iterator runs ahead by a bounded number of rows, so that a fast one is read in blocks."""

    def __init__(self, items: Iterable[Any] | AsyncIterable[Any], reading: Reading) -> None:
        self.live = not isinstance(items, Sequence)
        super().__init__("the iterator" if self.live else "the list", reading)
        self._items = items
        self._inbox: Mailbox[Item] = Mailbox(BLOCK_CELLS)
        self._failure: Exception | None = None
        self._records: Records | None = None
        self._matrices: Typed | None = None
        self._width = self._count = 0
        try:
            self._loop = asyncio.get_running_loop() if isinstance(items, AsyncIterable) else None
        except RuntimeError:
            raise DataError("an async iterator must be opened inside its event loop") from None

    def generate(self, position: Position | None) -> Blocks:
        task = self._loop and asyncio.run_coroutine_threadsafe(self._pump_async(), self._loop)
        if task is None:
            threading.Thread(target=self._pump, name="iterator", daemon=True).start()
        try:
            for batch in self._batches():
                for is_matrix, items in groupby(batch, lambda item: isinstance(item, np.ndarray)):
                    yield from (self._read_matrices if is_matrix else self._read_rows)(list(items))
        finally:
            self._inbox.close()
            if task and self._loop and not self._loop.is_closed():
                task.cancel()
        if failure := self._failure:
            raise DataError(
                f"{self.origin} failed: {type(failure).__name__}: {failure}"
            ) from failure
        if not hasattr(self, "columns") and not self.closed.is_set():
            raise DataError(f"{self.origin} has no rows")

    def _batches(self) -> Iterator[list[Item]]:
        """A list is judged by its first rows, however the threads happen to take turns."""
        batches, head = arrivals(self._inbox, self), []
        patience = Patience(self)
        for batch in batches:
            head += batch
            if self.live and head:
                rows = [item for item in head if isinstance(item, dict | list)]
                if not patience.wants_more(rows) or len(head) >= SAMPLE_ROWS:
                    break
            elif len(head) >= SAMPLE_ROWS or sum(map(_size, head)) >= SAMPLE_CELLS:
                break
        yield head
        yield from batches

    def _pump(self) -> None:
        assert isinstance(self._items, Iterable)
        try:
            for value in self._items:
                for item in _unpack(value):
                    if not self._inbox.put(item, _size(item), None):
                        return
        except Exception as error:
            self._failure = error
        finally:
            self._inbox.close()

    async def _pump_async(self) -> None:
        assert isinstance(self._items, AsyncIterable)
        try:
            count = 0
            async for value in self._items:
                for item in _unpack(value):
                    while not self._inbox.put(item, _size(item)):
                        await asyncio.sleep(_FULL_WAIT_S)
                    count += 1
                    if count % 100 == 0:
                        await asyncio.sleep(0)  # An iterator that never waits would hold the loop.
        except Exception as error:
            self._failure = error
        finally:
            self._inbox.close()

    def _announce(self, parser: Records | Typed, width: int) -> Blocks:
        if not hasattr(self, "columns"):
            self.columns, self._width = parser.columns, width
            self.note(*parser.notes)
            yield None

    def _read_rows(self, items: Sequence[Any]) -> Blocks:
        rows = []
        for item in items:
            self._count += 1
            if isinstance(item, BadRow):
                self.reject(f"row {self._count}", item)
            else:
                rows.append((self._count, item))
        if rows and self._records is None:
            first = [[0.0] * self._width] if self._matrices else [row for _, row in rows]
            self._records = Records(first, self)
            yield from self._announce(self._records, len(first[0]))
        if self._records:
            yield self._records.convert(rows, "row")

    def _read_matrices(self, matrices: Sequence[Any]) -> Blocks:
        for width, alike in groupby(matrices, lambda matrix: matrix.shape[1]):
            matrix = np.concatenate(list(alike))
            if self._records is None and self._matrices is None:
                self._matrices = Typed(None, matrix, self)
                yield from self._announce(self._matrices, width)
            if self._matrices and width == self._width:
                yield self._matrices.convert(matrix, self._count)
                self._count += len(matrix)
            else:
                yield from self._read_rows(matrix.tolist())


def _size(item: Item) -> int:
    if isinstance(item, BadRow):
        return _ITEM_CELLS
    return _ITEM_CELLS + (item.size if isinstance(item, np.ndarray) else len(item))


def _unpack(value: Any) -> Iterator[Item]:
    """Copies of what one item holds, because an iterator may fill the same buffer again."""
    try:
        if hasattr(value, "columns"):
            names, columns = as_batch(value, "a block")
            for cells in zip(*columns, strict=True):
                yield dict(zip(names or (), cells, strict=True))
        elif hasattr(value, "to_dict"):
            yield to_row(value.to_dict())
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim in (1, 2):
            matrix = np.ma.filled(np.atleast_2d(value).astype(np.float64), np.nan)
            size = block_rows(matrix.shape[1])
            yield from (matrix[first : first + size] for first in range(0, len(matrix), size))
        elif _is_block(value):
            yield from (to_row(row).copy() for row in value)
        else:
            yield to_row(value).copy()
    except BadRow as error:
        yield error


def _is_block(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 2
    rows = (list, tuple, np.ndarray, Mapping)
    return isinstance(value, list | tuple) and all(isinstance(row, rows) for row in value)
