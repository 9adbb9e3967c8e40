"""Tables whose columns have types: NumPy arrays and their files, DataFrames and Parquet."""

import math
import shutil
import tempfile
import zipfile
import zlib
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError, NoRowsError
from grassroots.core.limits import FEATURES_MAX
from grassroots.core.settings.reading import Reading
from grassroots.learning.rows import unmask
from grassroots.streams.base import BaseSource, Blocks, Part
from grassroots.streams.limits import block_rows, sample_rows
from grassroots.streams.source import Block, Position
from grassroots.streams.tables.cells import BadRow, BadTag, Notation
from grassroots.streams.tables.columns import check_width, listing, select, turned_numeric
from grassroots.streams.tables.delimited import join_times
from grassroots.streams.tables.records import as_text
from grassroots.streams.tables.tags import Tags

Batch = Array | list[Array]
"""A matrix, or one vector for each column."""
# A record array's header names every column, and NumPy's own limit allows only about 600.
_HEADER_BYTES_MAX = 64 * FEATURES_MAX


@dataclass(frozen=True)
class Stored:
    """An open table."""

    names: Sequence[str] | None
    length: int
    width: int
    batches: Callable[[int, int, int], Iterator[Batch]]
    """The rows from a start to a stop, so many at a time."""


class Typed:
    """Turns batches into blocks, having judged the columns by the first."""

    def __init__(self, names: Sequence[str] | None, first: Batch, source: BaseSource) -> None:
        self._source, self._notation = source, Notation(source.reading)
        sample: list[list[str] | None]
        if names is None and isinstance(first, np.ndarray) and first.dtype.kind in "biuf":
            if not source.reading.columns:
                check_width(first.shape[1] - len(source.reading.exclude), source.origin)
            sample = [None] * first.shape[1]
        else:
            columns = _columns(first)
            sample = [_texts(column[: sample_rows(len(columns))]) for column in columns]
        self._selection = select(names, sample, source.reading, self._notation, source.origin)
        self.columns, self.notes = self._selection.columns, self._selection.notes
        self._tags, self.texts = Tags(source.reading, self._selection.tags), self._selection.texts
        self._takes_all = self._selection.numeric == tuple(range(len(sample)))

    def convert(self, batch: Batch, before: int) -> Block:
        """The block of a batch that has `before` rows before it."""
        selection, columns = self._selection, _columns(batch)
        for index in selection.watched:
            if problem := turned_numeric(selection.names[index], set(_texts(columns[index]))):
                raise DataError(f"{self._source.origin}: {problem}")
        rows = self._at_once(batch)
        if rows is None or not self._notation.screen(rows):
            return self._by_cell(columns, before)
        times = join_times([_texts(columns[i]) for i in selection.times])
        return Block(rows, times, **self._read_tags(columns, range(len(rows)), before))

    def _read_tags(
        self, columns: Sequence[Array], kept: Sequence[int], before: int
    ) -> dict[str, Any]:
        try:
            return self._tags.read(lambda index: _texts(columns[index][kept]))
        except BadTag as error:
            raise self._source.refusal(f"row {before + kept[error.row] + 1}", error) from None

    def _at_once(self, batch: Batch) -> Array | None:
        numeric = list(self._selection.numeric)
        if isinstance(batch, np.ndarray):
            if batch.dtype.kind not in "biuf":
                return None
            return np.array(batch if self._takes_all else batch[:, numeric], np.float64, order="C")
        if any(batch[index].dtype.kind not in "biuf" for index in numeric):
            return None
        return np.stack([batch[index] for index in numeric], axis=1, dtype=np.float64)

    def _by_cell(self, columns: Sequence[Array], before: int) -> Block:
        selection, rows, kept = self._selection, [], []
        cells = [_values(columns[index]) for index in selection.numeric]
        for index, row in enumerate(zip(*cells, strict=True)):
            try:
                rows.append(list(map(self._notation.number, row, self.columns)))
                kept.append(index)
            except BadRow as error:
                self._source.reject(f"row {before + index + 1}", error)
        times = join_times([_texts(columns[index][kept]) for index in selection.times])
        matrix = np.array(rows, np.float64).reshape(-1, len(self.columns))
        return Block(matrix, times, **self._read_tags(columns, kept, before))


def _columns(batch: Batch) -> Any:
    return batch.T if isinstance(batch, np.ndarray) else batch


def _values(column: Array) -> list[Any]:
    values: list[Any] = (column.astype(str) if column.dtype.kind in "SMm" else column).tolist()
    return values


def _texts(column: Array) -> list[str]:
    if column.dtype.kind == "M":
        # As short as loses nothing, but never so short that midnight looks like a day.
        seconds = column.astype("M8[s]")
        is_whole = column.dtype != "M8[D]" and ((seconds == column) | np.isnat(column)).all()
        column = seconds if is_whole else column
    return [as_text(value) for value in _values(column)]


def as_batch(table: Any, origin: str) -> tuple[list[str] | None, Batch]:
    """The names and values of an array or a DataFrame."""
    if hasattr(table, "columns") and not hasattr(table, "iloc"):
        return list(map(str, table.columns)), [np.asarray(table[name]) for name in table.columns]
    if hasattr(table, "iloc") and table.ndim == 2:
        names = list(map(str, table.columns))
        columns = [series.to_numpy() for _, series in table.items()]
        if table.index.dtype.kind != "M":
            return names, columns
        return [str(table.index.name or "index"), *names], [table.index.to_numpy(), *columns]
    array = np.asarray(unmask(table))
    _check_array(array.shape, array.dtype, origin)
    if array.dtype.names:
        return list(array.dtype.names), [array[name] for name in array.dtype.names]
    return None, array


def _check_array(shape: tuple[int, ...], dtype: np.dtype[Any], origin: str) -> None:
    if len(shape) != (1 if dtype.names else 2):
        raise DataError(f"{origin} has the shape {shape}, and a table has rows and columns")
    if dtype.kind == "c":
        raise DataError(f"{origin} holds complex numbers: save the parts as separate columns")


class StoredSource(BaseSource):
    """A table of known length, which can be read from any row."""

    def __init__(self, origin: str, reading: Reading, part: Part | None) -> None:
        self._part = part or {}
        super().__init__(self._part.get("origin", origin), reading)

    @abstractmethod
    def open(self) -> AbstractContextManager[Stored]: ...

    def generate(self, position: Position | None) -> Blocks:
        with self.open() as table:
            if not table.length:
                raise NoRowsError(f"{self.origin} has no rows")
            size = block_rows(table.width)
            head = next(table.batches(0, min(table.length, sample_rows(table.width)), 2**31))
            typed = Typed(table.names, head, self)
            self.columns, self.texts = typed.columns, typed.texts
            self.note(*typed.notes)
            start, stop = self._part.get("start", 0), self._part.get("stop", table.length)
            if position and self._holds(table, typed, position.mark):
                start = position.mark["row"] + position.rows
            elif position:
                self.note_replaced()
            yield None
            for batch in table.batches(start, stop, size):
                block = typed.convert(batch, start)
                yield replace(block, start=Position(_mark(block, start), 0))
                start += len(block.rows)

    def _holds(self, table: Stored, typed: Typed, mark: Any) -> bool:
        if not isinstance(mark, dict) or mark.get("stop", math.inf) > table.length:
            return False
        batches = table.batches(mark["row"], mark["stop"], block_rows(table.width))
        rows = np.concatenate([typed.convert(batch, mark["row"]).rows for batch in batches])
        return _mark(Block(rows), mark["row"]) == mark


def _mark(block: Block, row: int) -> dict[str, int]:
    """A few of the rows are enough to know the file again, and cost nothing to sum."""
    rows = block.rows[:: max(1, len(block.rows) // 8)]
    return {"row": row, "stop": row + len(block.rows), "sum": zlib.crc32(rows.tobytes())}


class MemorySource(StoredSource):
    def __init__(self, table: Any, reading: Reading, part: Part | None = None) -> None:
        super().__init__("the table" if hasattr(table, "columns") else "the array", reading, part)
        self._table = table

    @contextmanager
    def open(self) -> Iterator[Stored]:
        names, whole = as_batch(self._table, self.origin)

        def batches(start: int, stop: int, size: int) -> Iterator[Batch]:
            for first in range(start, stop, size):
                rows = slice(first, min(first + size, stop))
                yield whole[rows] if isinstance(whole, np.ndarray) else [c[rows] for c in whole]

        yield Stored(names, len(self._table), len(_columns(whole)), batches)


class NumpySource(StoredSource):
    """An `.npy` file, or the only matrix of an `.npz`. It is read, since a map counts as memory."""

    def __init__(self, path: Path, reading: Reading, part: Part | None = None) -> None:
        super().__init__(str(path), reading, part)
        self._path = path

    @contextmanager
    def open_array(self) -> Iterator[IO[bytes]]:
        """The bytes of the array in `.npy` format."""
        try:
            if self._path.suffix.lower() == ".npy":
                with self._path.open("rb") as file:
                    yield file
            else:
                with (
                    zipfile.ZipFile(self._path) as archive,
                    archive.open(self._matrix(archive)) as member,
                ):
                    yield member
        except DataError:
            raise
        except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
            raise DataError(f"{self.origin} is damaged or is not a NumPy file: {error}") from error

    def _matrix(self, archive: zipfile.ZipFile) -> str:
        shapes, matrices = [], []
        for name in archive.namelist():
            with archive.open(name) as member:
                shape, _, dtype = _read_header(member)
            shapes.append(f"{name.removesuffix('.npy')} {shape}")
            if len(shape) == (1 if dtype.names else 2):
                matrices.append(name)
        if len(matrices) != 1:
            raise DataError(
                f"{self.origin} must hold exactly one matrix, and has {listing(shapes)}"
            )
        return matrices[0]

    @contextmanager
    def open(self) -> Iterator[Stored]:
        with self.open_array() as file, ExitStack() as stack:
            shape, by_column, dtype = _read_header(file)
            _check_array(shape, dtype, self.origin)
            if dtype.hasobject:
                raise DataError(f"{self.origin} holds pickled objects, which are never loaded")
            base, length, per_row = file.tell(), shape[0], math.prod(shape[1:])
            is_uniform = dtype.names and dtype == np.dtype([(n, float) for n in dtype.names])
            if by_column and isinstance(file, zipfile.ZipExtFile):
                # Going back in a compressed member means decompressing it again.
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                file, base = copy, 0

            def read(first: int, count: int) -> Array:
                _seek(file, base + first * dtype.itemsize)
                return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)

            def batches(start: int, stop: int, size: int) -> Iterator[Batch]:
                for first in range(start, stop, size):
                    count = min(size, stop - first)
                    if is_uniform:
                        yield read(first, count).view(dtype[0]).reshape(count, -1)
                    elif dtype.names:
                        yield as_batch(read(first, count), self.origin)[1]
                    elif by_column:
                        yield np.stack([read(j * length + first, count) for j in range(per_row)], 1)
                    else:
                        yield read(first * per_row, count * per_row).reshape(count, per_row)

            if not self.reading.columns:
                check_width(per_row - len(self.reading.exclude), self.origin)
            yield Stored(dtype.names, length, len(dtype.names or ()) or per_row, batches)


def _seek(file: IO[bytes], offset: int) -> None:
    # A zip member would skip ahead in reads of 16 MB.
    while isinstance(file, zipfile.ZipExtFile) and 0 < offset - file.tell() > 2**20:
        if not file.read(2**20):
            break
    file.seek(offset)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    formats: Any = np.lib.format
    is_first = formats.read_magic(file) == (1, 0)
    read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    shape, by_column, dtype = read(file, max_header_size=_HEADER_BYTES_MAX)
    return shape, by_column, dtype
