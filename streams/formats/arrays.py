"""Tables whose columns have types: arrays, DataFrames, and the files of NumPy and MATLAB."""

import math
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from grassroots.core.columns import listing
from grassroots.core.errors import DataError
from grassroots.core.limits import FEATURES_MAX
from grassroots.learning.rows import unmask
from grassroots.streams.limits import block_rows
from grassroots.streams.tables.cells import Cells, turned

# A record array's header names every column, and NumPy's own limit allows only about 600.
_HEADER_BYTES_MAX = 64 * FEATURES_MAX
# A MATLAB matrix that has so few rows, and is so much wider, likely lies on its side.
_CHANNELS_MAX, _TURNED_RATIO = 64, 50


def table_cells(table: Any, origin: str, before: int = 0) -> Iterator[Cells]:
    """An array, a DataFrame or vectors by name, in batches. It has `before` rows before it."""
    names, columns = _columns(table, origin)
    is_matrix = isinstance(columns, np.ndarray)
    if any(column.dtype.kind == "c" for column in ([columns] if is_matrix else columns)):
        raise DataError(f"{origin} holds complex numbers: save the parts as separate columns")
    length, size = len(columns[0]) if len(columns) else 0, block_rows(len(columns))
    for start in range(0, length, size):
        rows = slice(start, start + size)
        batch = columns[:, rows] if is_matrix else [column[rows] for column in columns]
        yield Cells(names, batch, range(before + 1, before + length + 1)[rows], "row")


def _columns(table: Any, origin: str) -> tuple[tuple[str, ...] | None, Any]:
    if hasattr(table, "iloc") and table.ndim == 2:
        # Of an index, only what is not a number can matter: times, or the names of sensors.
        levels = map(table.index.get_level_values, range(table.index.nlevels))
        pairs = [(i.name or "index", i) for i in levels if i.dtype.kind not in "iuf"]
        pairs += table.items()
        return tuple(str(name) for name, _ in pairs), [column.to_numpy() for _, column in pairs]
    if isinstance(table, Mapping) or hasattr(table, "columns"):
        keys = list(getattr(table, "columns", table))
        return tuple(map(str, keys)), [np.asarray(table[key]) for key in keys]
    array = np.asarray(unmask(table))
    if array.ndim != (1 if array.dtype.names else 2):
        raise DataError(f"{origin} has the shape {array.shape}, and a table has rows and columns")
    if (names := array.dtype.names) and array.dtype == np.dtype([(n, float) for n in names]):
        return tuple(names), np.ascontiguousarray(array).view(float).reshape(len(array), -1).T
    return (tuple(names), [array[name] for name in names]) if names else (None, array.T)


def choose(shapes: Mapping[str, Any], tables: list[str], asked: str | None, origin: Path) -> str:
    """The one table of a file that holds several things."""
    if asked in shapes or (asked is None and len(tables) == 1):
        return asked or tables[0]
    found = listing(f"{name} {shape}" for name, shape in shapes.items())
    if asked is not None:
        raise DataError(f"{origin} has no {listing([asked])}, named in --sheet, but {found}")
    raise DataError(f"{origin} must hold exactly one table, and has {found}: choose with --sheet")


def matlab_cells(path: Path, sheet: str | None, *, is_as_saved: bool) -> Iterator[Cells]:
    """The only matrix, or else the longest vectors, also from within a structure."""
    from scipy.io import loadmat

    with path.open("rb") as file:
        try:
            found = loadmat(file, simplify_cells=True)
        except NotImplementedError:
            raise DataError(f"{path} is in MATLAB's -v7.3 format: save it with -v7") from None
        except Exception as error:  # SciPy's reader has no one type of error.
            raise DataError(f"{path} is damaged or is not a MATLAB file: {error}") from error
    for name in [name for name, value in found.items() if isinstance(value, dict)]:
        found |= {f"{name}.{field}": value for field, value in found.pop(name).items()}
    arrays = {name: value for name, value in found.items() if isinstance(value, np.ndarray)}
    arrays = {name: array for name, array in arrays.items() if array.dtype.kind in "biufc"}
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    vectors = {name: array for name, array in arrays.items() if array.ndim == 1}
    longest = max(map(len, vectors.values()), default=0)
    if longest > max((len(arrays[name]) for name in matrices), default=0) and not sheet:
        return table_cells({k: v for k, v in vectors.items() if len(v) == longest}, str(path))
    shapes = {name: array.shape for name, array in arrays.items()}
    matrix = arrays[choose(shapes, matrices, sheet, path)]
    is_flat = matrix.ndim == 2 and 1 < len(matrix) <= _CHANNELS_MAX
    if is_flat and matrix.shape[1] >= _TURNED_RATIO * len(matrix) and not is_as_saved:
        raise turned(str(path), matrix.shape[1])
    return table_cells(matrix, str(path))


@contextmanager
def open_array(path: Path, sheet: str | None) -> Iterator[IO[bytes]]:
    """The bytes of an `.npy` file, or of the only matrix of an `.npz`."""
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                yield file
            return
        with zipfile.ZipFile(path) as archive:
            members = {name.removesuffix(".npy"): name for name in archive.namelist()}
            headers = {name: read_header(archive.open(member)) for name, member in members.items()}
            shapes = {name: shape for name, (shape, _, _) in headers.items()}
            tables = [k for k, (shape, _, d) in headers.items() if len(shape) == 2 - bool(d.names)]
            with archive.open(members[choose(shapes, tables, sheet, path)]) as member:
                yield member
    except DataError:
        raise
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged or is not a NumPy file: {error}") from error


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    formats: Any = np.lib.format
    is_first = formats.read_magic(file) == (1, 0)
    read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
    shape, by_column, dtype = read(file, max_header_size=_HEADER_BYTES_MAX)
    return shape, by_column, dtype


def numpy_cells(path: Path, sheet: str | None, rows: slice = slice(None)) -> Iterator[Cells]:
    """The file is read, and not mapped, since a map counts as memory."""
    with open_array(path, sheet) as file, ExitStack() as stack:
        shape, by_column, dtype = read_header(file)
        if dtype.hasobject:
            raise DataError(f"{path} holds pickled objects, which are never loaded")
        if len(shape) != (1 if dtype.names else 2):
            raise DataError(f"{path} has the shape {shape}, and a table has rows and columns")
        base, length, width = file.tell(), shape[0], math.prod(shape[1:])
        if by_column and isinstance(file, zipfile.ZipExtFile):
            # Going back in a compressed member means decompressing it again.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file, base = copy, 0

        def read(first: int, count: int) -> Any:
            file.seek(base + first * dtype.itemsize)
            return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)

        (start, stop, _), size = rows.indices(length), block_rows(len(dtype.names or ()) or width)
        for first in range(start, stop, size):
            count = min(size, stop - first)
            if by_column and not dtype.names:
                batch = np.stack([read(j * length + first, count) for j in range(width)], axis=1)
            else:
                batch = read(first * width, count * width).reshape(count, *shape[1:])
            yield from table_cells(batch, str(path), first)
