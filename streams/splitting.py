"""Cut one file into contiguous parts, so that each agent reads only its own."""

import shutil
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from grassroots.core.errors import DataError
from grassroots.streams.arrays import NumpySource, StoredSource
from grassroots.streams.base import Part
from grassroots.streams.chunks import Chunk, is_in_quotes, is_plain, open_bytes, pieces
from grassroots.streams.parquet import ParquetSource
from grassroots.streams.text import TextSource


def split_stored(
    source: StoredSource, path: Path, count: int, folder: Path
) -> tuple[Path, list[Part]]:
    with source.open() as table:
        bounds = _bounds(table.length, count, source.origin)
    if isinstance(source, ParquetSource):
        path = folder / "rows.parquet"
        source.copy_in_small_groups(path)
    elif isinstance(source, NumpySource) and path.suffix.lower() == ".npz":
        path = folder / "rows.npy"
        with source.open_array() as array, path.open("wb") as copy:
            shutil.copyfileobj(array, copy)
    return path, [{"start": start, "stop": stop} for start, stop in pairwise(bounds)]


def split_text(source: TextSource, path: Path, count: int, folder: Path) -> tuple[Path, list[Part]]:
    """Two passes that look only for the ends of lines: one counts the rows, one finds the cuts."""
    encoding = {}
    if not is_plain(path, source.reading.encoding):
        with open_bytes(path) as file, (folder / "rows.txt").open("wb") as copy:
            copy.writelines(pieces(file, source))
        path, encoding = folder / "rows.txt", {"encoding": "utf-8"}
        source = TextSource(path, source.reading, {"origin": source.origin} | encoding)
    sizes = [len(_row_starts(chunk)) for chunk in _body(source, path)]
    wanted = _bounds(sum(sizes), count, source.origin)[-2::-1]
    cuts, row = [], 0
    for chunk, size in zip(_body(source, path), sizes, strict=False):
        starts = _row_starts(chunk) if wanted and wanted[-1] < row + size else []
        while wanted and wanted[-1] < row + size:
            cuts.append(starts[wanted.pop() - row])
        row += size
    stops = [offset for offset, _ in cuts[1:]] + [path.stat().st_size]
    return path, [
        {"offset": offset, "line": line, "stop": stop} | encoding
        for (offset, line), stop in zip(cuts, stops, strict=True)
    ]


def _body(source: TextSource, path: Path) -> Iterator[Chunk]:
    with open_bytes(path) as file:
        yield from source.read_head(file)[1]


def _row_starts(chunk: Chunk) -> list[tuple[int, int]]:
    """The offset and the line at which each row of a chunk begins."""
    starts, offset, record = [], chunk.offset, b""
    for line, data in enumerate(chunk.data.splitlines(keepends=True), chunk.line):
        if not record and data.lstrip(b" \t\r\n,;|"):
            starts.append((offset, line))
        record = record + data if is_in_quotes(record + data) else b""
        offset += len(data)
    return starts


def _bounds(rows: int, count: int, origin: str) -> list[int]:
    if rows < count:
        raise DataError(f"{origin} has {rows} rows, which is too few for {count} agents")
    return [index * rows // count for index in range(count + 1)]
