"""`--by`: one table that holds many machines, dealt out to an agent for each."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grassroots.core.columns import match_columns, quote
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.limits import AGENTS_MAX
from grassroots.core.settings.reading import Grouping
from grassroots.streams import spool
from grassroots.streams.block import Block, join
from grassroots.streams.opening import blocks, is_feed

_BATCH_CELLS = 2**20
"""Rows are dealt out in batches, so that each of many machines gets more than a few at a time."""
_ROW_CELLS = 16
"""What a row's time and tags weigh beside its readings."""
# A name becomes a file's, where 255 bytes must hold its suffixes too.
_NAME_BYTES_MAX = 120


class Dealer:
    """Reads each source once, and keeps each machine's rows, in order, in a file of `folder`."""

    def __init__(self, reading: Grouping, folder: Path) -> None:
        self._reading, self._folder = reading, folder
        self._files: dict[str, Path] = {}
        self._columns: tuple[str, ...] = ()
        self._fields: list[str] = []
        self.notes: list[str] = []

    def deal(self, specs: Iterable[Any]) -> dict[str, Path]:
        """The file of each agent, by its name."""
        for spec in specs:
            if is_feed(spec, self._reading):
                raise SettingsError("--by deals out finished files, and a feed is not one")
            origin = os.fspath(spec) if isinstance(spec, str | os.PathLike) else "the table"
            for batch in _batches(self._read(spec, origin)):
                self._write(batch)
        if not self._files:
            raise DataError("there are no rows")
        names = agent_names(sorted(self._files))
        self.notes += [
            f"the agent for {quote(value)} is {name}"
            for value, name in names.items()
            if name != value
        ]
        return {name: self._files[value] for value, name in names.items()}

    def _read(self, spec: Any, origin: str) -> Iterator[Block]:
        with blocks(spec, self._reading) as source:
            if source.source.no_labels:
                raise DataError(f"{origin}: {source.source.no_labels}")
            self.notes += [note for note in source.notes if note not in self.notes]
            self._columns, before = self._columns or source.columns, 0
            try:
                order = match_columns(source.columns, self._columns)
            except DataError as error:
                raise DataError(f"{origin} differs from the first file: {error}") from None
            for block in source:
                self._check(block, origin, before)
                before += len(block.rows)
                yield replace(block, rows=np.take(block.rows, order, axis=1))
            self.notes += [f"{origin}: {remark}" for remark in source.source.remarks.values()]

    def _check(self, block: Block, origin: str, before: int) -> None:
        self._fields = self._fields or spool.fields_of(block)
        if spool.fields_of(block) != self._fields:
            raise DataError(f"{origin} differs from the first file: only one has a time column")
        assert block.groups is not None
        column, values = quote(self._reading.by), block.groups.tolist()
        if "" in values:
            raise DataError(
                f"{origin}, row {before + values.index('') + 1}: column {column} is blank, so "
                "--by cannot tell whose row it is"
            )
        for value in sorted(set(values) - self._files.keys()):
            self._files[value] = self._folder / f"group-{len(self._files)}"
        if len(self._files) > AGENTS_MAX:
            raise DataError(
                f"{origin}: column {column} has more than {AGENTS_MAX:,} values, which is the "
                "limit on agents: --by needs the column that names the machine"
            )

    def _write(self, batch: Block) -> None:
        assert batch.groups is not None
        places: dict[str, list[int]] = {}
        for row, value in enumerate(batch.groups.tolist()):
            places.setdefault(value, []).append(row)
        for value, rows in places.items():
            spool.append(self._files[value], self._columns, batch.take(np.array(rows)))


def _batches(stream: Iterable[Block]) -> Iterator[Block]:
    held, cells = [], 0
    for block in stream:
        held.append(block)
        cells += block.rows.size + _ROW_CELLS * len(block.rows)
        if cells >= _BATCH_CELLS:
            yield join(held)
            held, cells = [], 0
    if held:
        yield join(held)


def agent_names(values: Sequence[str]) -> dict[str, str]:
    """A name for each value that can name a file too, even where letter case does not count."""
    safe = {value: _safe(value) for value in values}
    names: dict[str, str] = {}
    taken: set[str] = set()
    # A value that is fit to be a name has the first claim to it.
    for value in sorted(values, key=lambda value: safe[value] != value):
        name, number = safe[value], 1
        while name.casefold() in taken:
            number += 1
            name = f"{safe[value]}-{number}"
        names[value] = name
        taken.add(name.casefold())
    return {value: names[value] for value in values}


def _safe(value: str) -> str:
    name = re.sub(r"[/\\]|^\.", "_", "".join(c if c.isprintable() else "_" for c in value))
    return name.encode()[:_NAME_BYTES_MAX].decode(errors="ignore").strip()
