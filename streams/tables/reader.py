"""The way from any format's cells to blocks of rows."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from grassroots.core.columns import listing, locate, quote, rejoined
from grassroots.core.errors import NoRowsError
from grassroots.streams.block import Block, Position, skip_rows
from grassroots.streams.source import Blocks, Source
from grassroots.streams.tables.cells import Batches, Cells
from grassroots.streams.tables.long import LongTable
from grassroots.streams.tables.notation import Notation
from grassroots.streams.tables.parsing import parse_numbers, parse_times, read_plain, stray_numbers
from grassroots.streams.tables.schema import Schema
from grassroots.streams.tables.table import Table
from grassroots.streams.tables.tags import Tags
from grassroots.streams.tables.totals import without_totals
from grassroots.streams.tables.union import Union


class Reader:
    def __init__(self, source: Source) -> None:
        self.source, self._notation = source, Notation(source.reading)
        self.table = Table(source, source.reading, self._notation)
        """As it is written, which may be long."""
        self._tags, self._gap_count = Tags(source), 0
        self._union: Union | None = None

    def blocks(self, batches: Batches, resumed: tuple[Position, Batches] | None = None) -> Blocks:
        """What a source generates. With `resumed`, `batches` serve only to guess the schema.

        A feed may call this again for a table of another form, whose columns join the earlier.
        """
        source, table, long = self.source, self.table, None
        batches = table.begin(batches)
        if table.schema and table.schema.keys:
            long, source.is_slow_to_start = LongTable(source, table), True
            table = Table(source, long.reading, self._notation)
            batches = table.begin(long.rows(batches))
        if not (self.table.schema and table.schema):
            if source.closed.is_set():
                return
            raise NoRowsError(f"{source.origin} has no rows")
        self._union = self._union or self._announce(table.schema, is_resumed=resumed is not None)
        skipped = 0
        if resumed and long and not source.live:
            source.note_replaced()
        elif resumed:
            (mark, skipped), batches = resumed
            batches = long.rows(batches, mark.get("readings", 0)) if long else batches
            source.skipped = 0
        yield None
        found = self._parse(table, batches, self._union)
        yield from skip_rows(without_totals(found, source) if table.is_sheet else found, skipped)

    def _announce(self, schema: Schema, *, is_resumed: bool) -> Union:
        source, first, asked = self.source, self.table.schema, self.source.reading.columns
        # A key may come in a later record, and a mode may be published only when it changes.
        is_pivoted_feed = schema.is_open and first is not schema
        may_lack = ["--columns"] * bool(schema.sensors and (schema.is_open or is_resumed))
        schema.check(source.origin, may_lack + ["--mode-column"] * is_pivoted_feed)
        source.columns, source.texts = schema.columns, schema.texts
        if late := schema.absent["--columns"]:
            names = rejoined(asked, schema.names)
            found = dict(zip(names, locate(schema.columns, names), strict=True))
            named = {name: schema.columns[at] for name, at in found.items() if at is not None}
            source.columns = tuple(named.get(n, n) for n in names if n in named or n in late)
        source.note(*chain(first.notes if first and first is not schema else (), schema.notes))
        source.no_labels = (first and first.no_labels) or schema.no_labels
        tags = [tag for tag in source.reading.tags if tag in schema.tags or is_pivoted_feed]
        return Union(source, ["times"] * bool(schema.times) + tags)

    def _parse(self, table: Table, batches: Batches, union: Union) -> Iterator[Block]:
        start = Position(None, 0)
        for cells, schema in filter(None, table.fitted(batches)):
            if not schema.sensors:
                self.source.reject_all(cells.unit, cells.places, "it has none of the columns")
                continue
            if cells.mark is not start.mark:
                start = Position(cells.mark, 0)
            block = self._block(cells, schema, None if start.mark is None else start)
            start = Position(start.mark, start.rows + len(block.rows))
            self._tell_gaps()
            yield union.fit(block, schema.columns)

    def _block(self, cells: Cells, schema: Schema, start: Position | None) -> Block:
        source, notation = self.source, self._notation
        rows, problems = parse_numbers(read_plain(cells, schema, notation), schema, notation)
        for row, problem in stray_numbers(cells, schema).items():
            if source.live:
                source.warn("unread", problem)  # The rest of a live row is still worth having.
            else:
                problems.setdefault(row, problem)
        for row in sorted(problems):
            source.reject(cells.place(row), problems[row])
        fields: dict[str, Any] = {}
        for field, index in schema.tags.items():
            texts = ["" if row in problems else cell for row, cell in enumerate(cells.texts(index))]
            fields[field] = self._tags.read(field, texts, cells)
        times = parse_times(cells, schema)
        block = Block(rows, None if times is None else np.array(times, str), start, **fields)
        return block.take(np.delete(range(len(rows)), [*problems]), start) if problems else block

    def _tell_gaps(self) -> None:
        words = self._notation.taken_for_gaps
        if words and words.total() != self._gap_count:
            self._gap_count = words.total()
            counts = (f"{quote(word)} ({count:,})" for word, count in words.most_common())
            self.source.remark("gaps", f"read as gaps: {listing(counts)}")
