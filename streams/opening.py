"""The one way in to every kind of source. A library is imported only for its own kind."""

import os
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams import spool
from grassroots.streams.block import Block, join
from grassroots.streams.following import GrowingFile
from grassroots.streams.formats import arrays
from grassroots.streams.formats.parquet import parquet_cells
from grassroots.streams.live.urls import SOURCES, open_url
from grassroots.streams.source import Source
from grassroots.streams.spool import Part
from grassroots.streams.stored import StoredSource
from grassroots.streams.text import TextSource, is_pipe

__all__ = ["Part", "Table", "blocks", "is_feed", "open_source", "read_table"]

_NUMPY, _WORKBOOKS = (".npy", ".npz"), (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NOT_TABLES = (".zip", ".h5", ".hdf5", ".pkl", ".feather")


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: Array
    """(m, n) float64, with NaN for a gap."""
    times: Array | None
    notes: tuple[str, ...]
    labels: Array | None = None


def open_source(spec: Any, reading: Reading, part: Part | None = None) -> Source:
    """A source that is not yet started. This never blocks.

    `spec` is a path, `-`, a URL, an array or DataFrame, or an iterator or async iterator.
    """
    if isinstance(spec, str | os.PathLike):
        text = os.fspath(spec)
        if "://" in text:
            return cast(Source, open_url(text, SOURCES, reading))
        return _open_file(None if text == "-" else Path(text), reading, part or {})
    if hasattr(spec, "__array__") or hasattr(spec, "columns"):
        origin = "the table" if hasattr(spec, "columns") else "the array"
        return StoredSource(origin, reading, partial(arrays.table_cells, spec, origin))
    if isinstance(spec, Iterable | AsyncIterable):
        from grassroots.streams.live.iterators import IteratorSource

        return IteratorSource(spec, reading)
    raise DataError(f"cannot read rows from a {type(spec).__name__}")


def is_feed(spec: Any, reading: Reading, part: Part | None = None) -> bool:
    """Whether a source can be read only once. Standard input is, even if a file is behind it."""
    is_stdin = isinstance(spec, str | os.PathLike) and os.fspath(spec) == "-"
    return is_stdin or open_source(spec, reading, part).live


def _open_file(path: Path | None, reading: Reading, part: Part) -> Source:
    if path is None or is_pipe(path):
        return TextSource(path, reading)
    if "spooled" in part:
        return spool.SpoolSource(path, reading, part)
    suffix = ".parquet" if path.is_dir() else path.suffix.lower()
    rows = slice(part.get("start"), part.get("stop"))
    typed = dict.fromkeys(_NUMPY, partial(arrays.numpy_cells, path, reading.sheet, rows))
    typed |= dict.fromkeys((".parquet", ".pq"), partial(parquet_cells, path))
    is_as_saved = reading.header is not None
    typed[".mat"] = partial(arrays.matlab_cells, path, reading.sheet, is_as_saved=is_as_saved)
    if suffix in _NOT_TABLES:
        raise DataError(f"cannot read {path}: save it as CSV, JSON Lines, .npy, .npz or Parquet")
    if reading.follow and suffix in (*typed, *_WORKBOOKS):
        raise DataError(f"--follow waits for lines of text, and {path} has none")
    if suffix in typed:
        return StoredSource(part.get("origin", str(path)), reading, typed[suffix])
    if suffix in _WORKBOOKS:
        from grassroots.streams.excel import ExcelSource

        return ExcelSource(path, reading)
    return (GrowingFile if reading.follow else TextSource)(path, reading)


class blocks(AbstractContextManager["blocks"]):
    """A started source to loop over: `with blocks(spec, reading) as rows: for block in rows`."""

    def __init__(
        self, spec: Any, reading: Reading, part: Part | None = None, sensors: Iterable[str] = ()
    ) -> None:
        """`sensors` need not look like sensors."""
        self.source = open_source(spec, reading, part)
        self.source.roles = dict.fromkeys(sensors, "sensor")
        self.source.start()
        self.origin = os.fspath(spec) if isinstance(spec, str | os.PathLike) else "the table"
        self.columns, self.notes = self.source.columns, self.source.notes

    def __iter__(self) -> Iterator[Block]:
        with closing(self):
            yield from iter(self.source.read, None)

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.source.close()


def read_table(spec: Any, reading: Reading) -> Table:
    """All the rows of a source that ends."""
    if reading.follow or (isinstance(spec, str) and "://" in spec):
        raise DataError("this needs all the rows, and a network feed or --follow never ends")
    with blocks(spec, reading) as stream:
        found = list(stream)
    source = stream.source
    if not found:
        raise DataError("there are no rows")
    whole = join(found)
    skipped = (f"bad lines skipped: {source.skipped}",) if source.skipped else ()
    columns = whole.columns or source.columns
    notes = (*source.notes, *filter(None, [source.no_labels]), *source.remarks.values(), *skipped)
    return Table(columns, whole.rows, whole.times, notes, whole.labels)
