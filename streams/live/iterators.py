"""Rows from a Python iterator or async iterator: sequences, dicts, or blocks of rows."""

import asyncio
import copy
import threading
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Position
from grassroots.streams.formats.arrays import table_cells
from grassroots.streams.formats.records import Records, Row, to_row
from grassroots.streams.limits import BLOCK_CELLS
from grassroots.streams.mailbox import Mailbox, arrivals
from grassroots.streams.source import Blocks, Source
from grassroots.streams.tables.cells import BadRow, Batches, Cells
from grassroots.streams.tables.reader import Reader

_FULL_WAIT_S = 0.005
_ITEM_CELLS = 10
"""What an item costs beside its values."""

Item = Row | Cells | BadRow
"""One row, several, or why an item was neither."""


class IteratorSource(Source):
    """The iterator runs ahead by a bounded number of rows, so that a fast one is read in blocks."""

    def __init__(self, items: Iterable[Any] | AsyncIterable[Any], reading: Reading) -> None:
        self.live = not isinstance(items, Sequence)
        super().__init__("the iterator" if self.live else "the list", reading)
        self._items = items
        self._inbox: Mailbox[Item] = Mailbox(BLOCK_CELLS)
        self._failure: Exception | None = None
        try:
            self._loop = asyncio.get_running_loop() if isinstance(items, AsyncIterable) else None
        except RuntimeError:
            raise DataError("an async iterator must be opened inside its event loop") from None

    def generate(self, position: Position | None) -> Blocks:
        task = self._loop and asyncio.run_coroutine_threadsafe(self._pump_async(), self._loop)
        if task is None:
            threading.Thread(target=self._pump, name="iterator", daemon=True).start()
        try:
            yield from Reader(self).blocks(self._batches())
        finally:
            self._inbox.close()
            if task and self._loop and not self._loop.is_closed():
                task.cancel()
            if (error := self._failure) and not self.closed.is_set():
                raise DataError(f"{self.origin} failed: {type(error).__name__}: {error}") from error

    def _batches(self) -> Batches:
        records, count = Records(self, "row"), 0
        for batch in arrivals(self._inbox, self):
            for _, run in groupby(batch, _form):
                items: list[Any] = list(run)
                is_cells = isinstance(first := items[0], Cells)
                size = sum(len(item.places) for item in items) if is_cells else len(items)
                places, count = range(count + 1, count + size + 1), count + size
                if is_cells:
                    parts = [item.columns for item in items]
                    vectors = first.names and list(map(np.concatenate, zip(*parts, strict=True)))
                    columns = vectors or np.hstack(parts)
                    yield Cells(first.names, columns, places, "row")
                elif isinstance(first, BadRow):
                    self.reject_all("row", places, first)
                else:
                    yield from records.tabulate(zip(places, items, strict=True))
            yield None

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


def _form(item: Item) -> object:
    """Items of one form are read together."""
    return (item.names, len(item.columns)) if isinstance(item, Cells) else isinstance(item, BadRow)


def _size(item: Item) -> int:
    if isinstance(item, Cells):
        return _ITEM_CELLS + len(item.columns) * len(item.places)
    return _ITEM_CELLS + (0 if isinstance(item, BadRow) else len(item))


def _unpack(value: Any) -> Iterator[Item]:
    """Copies of what one item holds, because an iterator may fill the same buffer again."""
    try:
        if hasattr(value, "columns"):
            yield from copy.deepcopy(list(table_cells(value, "a block")))
        elif hasattr(value, "to_dict"):
            yield to_row(value.to_dict())
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.ndim in (1, 2):
            yield from table_cells(np.atleast_2d(value).astype(np.float64), "a block")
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
