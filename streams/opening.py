"""The one way in to every kind of source. Each kind is imported only when it is opened."""

import os
import tempfile
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError, StorageError
from grassroots.core.settings.reading import Reading
from grassroots.streams.base import Part
from grassroots.streams.source import Block, Source, join
from grassroots.streams.tables.columns import match_columns

__all__ = [
    "Part",
    "Table",
    "blocks",
    "is_feed",
    "match_columns",
    "open_source",
    "read_table",
    "split",
]

_NOT_TABLES = {".xlsx", ".xls", ".ods", ".zip", ".h5", ".hdf5", ".mat", ".pkl", ".feather"}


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
            from grassroots.streams.live.urls import open_url

            return open_url(text, reading)
        return _open_file(None if text == "-" else Path(text), reading, part)
    if hasattr(spec, "__array__") or hasattr(spec, "columns"):
        from grassroots.streams.arrays import MemorySource

        return MemorySource(spec, reading, part)
    if isinstance(spec, Iterable | AsyncIterable):
        from grassroots.streams.live.iterators import IteratorSource

        return IteratorSource(spec, reading)
    raise DataError(f"cannot read rows from a {type(spec).__name__}")


def is_feed(spec: Any, reading: Reading, part: Part | None = None) -> bool:
    """Whether a source can be read only once. Standard input is, even if a file is behind it."""
    is_stdin = isinstance(spec, str | os.PathLike) and os.fspath(spec) == "-"
    return is_stdin or open_source(spec, reading, part).live


def _open_file(path: Path | None, reading: Reading, part: Part | None) -> Source:
    if path and part and "spooled" in part:
        from grassroots.streams.spool import SpoolSource

        return SpoolSource(path, reading)
    suffix = path.suffix.lower() if path else ""
    if suffix in _NOT_TABLES:
        raise DataError(f"cannot read {path}: save it as CSV, JSON Lines, .npy, .npz or Parquet")
    if path and suffix in (".npy", ".npz", ".parquet", ".pq"):
        from grassroots.streams.arrays import NumpySource
        from grassroots.streams.parquet import ParquetSource

        if reading.follow:
            raise DataError(f"--follow waits for lines of text, and {path} has none")
        return (NumpySource if suffix.startswith(".np") else ParquetSource)(path, reading, part)
    from grassroots.streams.chunks import is_pipe
    from grassroots.streams.following import GrowingFile
    from grassroots.streams.text import TextSource

    if path and reading.follow and not part and not is_pipe(path):
        return GrowingFile(path, reading)
    return TextSource(path, reading, part)


class blocks:
    """A started source to loop over: `with blocks(spec, reading) as rows: for block in rows`."""

    def __init__(self, spec: Any, reading: Reading, part: Part | None = None) -> None:
        self.source = open_source(spec, reading, part)
        self.source.start()
        self.columns, self.notes = self.source.columns, self.source.notes

    def __iter__(self) -> Iterator[Block]:
        with closing(self):
            yield from iter(self.source.read, None)

    def __enter__(self) -> Self:
        return self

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
    return Table(columns, whole.rows, whole.times, source.notes + skipped, whole.labels)


def split(spec: Any, count: int, reading: Reading, scratch: Path) -> list[tuple[str, Part]]:
    """A spec and a part for each of `count` agents: contiguous rows, nearly as many for each.

    A compressed file is unpacked once, into `scratch`, which must outlive the agents.
    """
    from grassroots.streams.arrays import StoredSource
    from grassroots.streams.splitting import split_stored, split_text
    from grassroots.streams.text import TextSource

    if is_feed(spec, reading) or not isinstance(spec, str | os.PathLike):
        raise DataError("--agents cuts up one finished file, and this is not one")
    with closing(open_source(spec, reading)) as source:
        source.start()
    source = open_source(spec, reading)
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="parts-", dir=scratch))
        if isinstance(source, StoredSource):
            path, parts = split_stored(source, Path(spec), count, folder)
        else:
            assert isinstance(source, TextSource)
            path, parts = split_text(source, Path(spec), count, folder)
    except OSError as error:
        raise StorageError(f"cannot unpack {spec} into {scratch}: {error.strerror}") from error
    return [(str(path.absolute()), part | {"origin": str(spec)}) for part in parts]
