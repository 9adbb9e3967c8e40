"""The schema of one table over time: guessed from its first rows, and kept up with its header."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from grassroots.core.columns import listing, quote
from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams import limits
from grassroots.streams.source import Source
from grassroots.streams.tables.cells import Batches, Cells, turned
from grassroots.streams.tables.notation import Kind, Notation
from grassroots.streams.tables.schema import Schema


class Table:
    def __init__(self, source: Source, reading: Reading, notation: Notation) -> None:
        self._source, self._reading, self.notation = source, reading, notation
        self.schema: Schema | None = None
        """None until `begin` has seen a row."""
        self.is_sheet = False
        """Whether it is a finished file of delimited text, which a person may have worked on."""

    def begin(self, batches: Batches) -> Batches:
        """Make the schema, and give back all the batches. A feed's first are late, but not lost."""
        head: list[Cells] = []
        until, count = math.inf, 0
        for cells in batches:
            if cells and cells.places:
                head.append(cells)
                count += len(cells.places)
                until = min(until, time.monotonic() + limits.FEED_WAIT_S)
                if count >= limits.sample_rows(len(cells.columns)) or self._is_sure(head, count):
                    break
            if self._source.live and self._source.waiting.has_come(self, until):
                break
        if head:
            self.is_sheet = head[0].unit == "line" and not (self._source.live or head[0].is_open)
            self.schema = self._guess(head)
            self._check_turn(self.schema)
            self._source.roles = {**self._source.roles, **self.schema.judged}
        return chain(head, batches)

    def _check_turn(self, schema: Schema) -> None:
        """Refuse a table whose names are all times, unless it is known to be meant so."""
        if self._reading.header is None and not self._source.roles and len(schema.columns) > 2:
            kinds = map(self.notation.kind, schema.columns)
            if all(kind is Kind.TIME for kind in kinds):
                raise turned(self._source.origin, len(schema.columns))

    def _is_sure(self, head: Sequence[Cells], count: int) -> bool:
        """Whether a feed has shown its columns. In one row a sensor may be absent, or say ERR."""
        with suppress(DataError):
            if self._source.live and not (schema := self._guess(head, is_trial=True)).keys:
                if self._reading.columns:
                    return not schema.absent["--columns"]
                is_plain = not head[0].is_open and {*schema.roles} <= {"sensor", "time"}
                return is_plain or count >= limits.FEED_SAMPLE_ROWS
        return False

    def _guess(self, head: Sequence[Cells], *, is_trial: bool = False) -> Schema:
        widest, alike = head[0], []
        for cells in head:
            widest = cells if _suits(widest, cells.names, len(cells.columns)) else widest
            alike += [cells] * _suits(cells, widest.names, len(widest.columns))
        width = len(widest.columns)
        sample: list[list[str]] = [[] for _ in range(width)]
        is_bare = isinstance(widest.columns, np.ndarray) and widest.columns.dtype.kind in "biuf"
        for cells in () if is_bare and widest.names is None else alike:
            wanted = limits.sample_rows(width) - len(sample[0])
            for index in range(width if wanted > 0 else 0):
                sample[index] += cells.texts(index, wanted)
        # A key that comes late has only blanks so far.
        for index in (i for i, cells in enumerate(sample) if widest.is_open and not any(cells)):
            later = [cell for cells in alike for cell in cells.texts(index) if cell]
            sample[index] = [*later, *sample[index]][: len(sample[index])]
        notation = Notation(self._reading) if is_trial else self.notation
        return Schema(widest, sample, self._source.roles, self._reading, notation)

    def fitted(self, batches: Batches) -> Iterator[tuple[Cells, Schema] | None]:
        """Each batch with its schema, which changes when the names do."""
        source = self._source
        for cells in batches:
            if cells is None or self.schema is None or not cells.places:
                yield None
            elif _suits(cells, self.schema.header, len(self.schema.names)):
                yield cells, self.schema
            elif cells.names is not None and self.schema.header is not None:
                self.schema = self._revise(cells, self.schema)
                yield cells, self.schema
            else:
                source.reject_all(cells.unit, cells.places, "it is not of the first row's form")

    def _revise(self, cells: Cells, before: Schema) -> Schema:
        """Known columns keep their roles. Only a feed can gain a sensor: a file can be mended."""
        source, schema = self._source, self._guess([cells])
        for index in () if source.live or schema.keys else list(schema.sensors):
            if (name := schema.names[index]) in before.names or self._reading.columns:
                continue
            if schema.roles[index] == "empty":
                cells = cells._replace(roles={**cells.roles, name: "text"})
                return self._revise(cells, before)
            row = next(row for row, cell in enumerate(cells.texts(index)) if cell)
            raise source.refusal(
                cells.place(row),
                f"{quote(name)} was not in the first rows, so it is not a column: "
                "name all the columns in --columns, or --exclude it",
            )
        if bool(schema.keys) != bool(before.keys):
            raise source.refusal(
                cells.place(0),
                f"{listing(schema.names)} cannot follow {listing(before.names)}, since only one of "
                "them is a long table",
            )
        source.roles = {**source.roles, **schema.judged}
        return schema


def _suits(cells: Cells, header: Sequence[str] | None, width: int) -> bool:
    """Whether the cells have these columns, or only lack some that later records brought."""
    if cells.names is None or header is None:
        return cells.names is header and len(cells.columns) == width
    return cells.names == (header[: len(cells.names)] if cells.is_open else header)
