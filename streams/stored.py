"""Finished tables that are not text, and how any finished table is resumed by counting its rows."""

import zlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import chain

from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Block, Position, join, skip_rows
from grassroots.streams.source import Blocks, Source
from grassroots.streams.tables.cells import Batches
from grassroots.streams.tables.reader import Reader


class StoredSource(Source):
    """`batches` reads the table from its start, each time that it is called."""

    def __init__(self, origin: str, reading: Reading, batches: Callable[[], Batches]) -> None:
        super().__init__(origin, reading)
        self._batches = batches

    def generate(self, position: Position | None) -> Blocks:
        return resumed_by_row(lambda: Reader(self).blocks(self._batches()), position, self)


def resumed_by_row(read: Callable[[], Blocks], position: Position | None, source: Source) -> Blocks:
    """What `read` generates, from the position on. Blocks that have no position are given one."""
    with closing(read()) as stream:
        if next(stream, False) is False:
            return
        mark = position.mark if position and isinstance(position.mark, dict) else {}
        row, held = mark.get("row", 0), list[Block]()
        size, blocks = mark.get("stop", 0) - row, skip_rows(filter(None, stream), row)
        for block in blocks if mark else ():
            held.append(block)
            if sum(len(block.rows) for block in held) >= size:
                break
        if not position or (held and _mark(join(held).part(0, size), row) == mark):
            yield None
            skipped = position.rows if position else 0
            row += skipped
            for block in skip_rows(chain(held, blocks), skipped):
                yield block if block.start else replace(block, start=Position(_mark(block, row), 0))
                row += len(block.rows)
            return
    source.notes = ()
    source.note_replaced()
    yield from resumed_by_row(read, None, source)


def _mark(block: Block, row: int) -> dict[str, int]:
    """A few of the rows are enough to know the file again, and cost nothing to sum."""
    rows = block.rows[:: max(1, len(block.rows) // 8)]
    return {"row": row, "stop": row + len(block.rows), "sum": zlib.crc32(rows.tobytes())}
