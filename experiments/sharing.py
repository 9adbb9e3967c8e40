"""Cut one file into contiguous parts, so that each agent reads only its own."""

import os
import shutil
import tempfile
from bisect import bisect_right
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from grassroots.core.errors import DataError, StorageError
from grassroots.core.settings.reading import Reading
from grassroots.streams import spool
from grassroots.streams.formats.arrays import open_array, read_header
from grassroots.streams.opening import Part, blocks, is_feed


class Share(NamedTuple):
    """One agent's rows."""

    spec: Any
    part: Part | None = None


def split(spec: Any, count: int, reading: Reading, scratch: Path) -> list[Share]:
    """Nearly as many rows for each of `count` agents. `scratch` must outlive the agents."""
    if is_feed(spec, reading) or not isinstance(spec, str | os.PathLike):
        raise DataError("--agents cuts up one finished file, and this is not one")
    with blocks(spec, reading) as stream:
        if Path(spec).suffix.lower() in (".npy", ".npz"):
            with open_array(Path(spec), reading.sheet) as array:
                shape, _, dtype = read_header(array)
            if dtype.kind in "biuf":
                return _split_matrix(Path(spec), _bounds(shape[0], count, spec), reading, scratch)
        return spooled(stream, count, scratch)


def spooled(stream: blocks, count: int, scratch: Path) -> list[Share]:
    """The rows are parsed once, however often the shares are then read."""
    source, path, offsets, firsts = stream.source, _new_folder(scratch) / "rows", [], [0]
    for block in stream:
        offsets.append(spool.append(path, stream.columns, block))
        firsts.append(firsts[-1] + len(block.rows))
    notes = [*source.notes, *source.remarks.values()]
    said = {"notes": notes, "texts": source.texts, "no_labels": source.no_labels}
    common = spool.PART | said | {"origin": stream.origin}
    shares = []
    for start, stop in pairwise(_bounds(firsts[-1], count, stream.origin)):
        at = bisect_right(firsts, start) - 1
        part = {"start": [offsets[at], start - firsts[at]], "count": stop - start}
        shares.append(Share(str(path), common | part))
    return shares


def _split_matrix(path: Path, bounds: list[int], reading: Reading, scratch: Path) -> list[Share]:
    """A bare matrix needs no parsing, and may be far smaller as it is."""
    whole = path.absolute()
    if path.suffix.lower() == ".npz":
        whole = _new_folder(scratch) / "rows.npy"
        with open_array(path, reading.sheet) as array:
            try:
                with whole.open("wb") as file:
                    shutil.copyfileobj(array, file)
            except OSError as error:
                raise StorageError(f"cannot unpack {path} into {scratch}: {error}") from error
    parts = (
        {"start": start, "stop": stop, "origin": str(path)} for start, stop in pairwise(bounds)
    )
    return [Share(str(whole), part) for part in parts]


def _new_folder(scratch: Path) -> Path:
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix="parts-", dir=scratch)).absolute()
    except OSError as error:
        raise StorageError(f"cannot keep rows in {scratch}: {error}; see TMPDIR") from error


def _bounds(rows: int, count: int, origin: object) -> list[int]:
    if rows < count:
        raise DataError(f"{origin} has {rows} rows, which is too few for {count} agents")
    return [index * rows // count for index in range(count + 1)]
