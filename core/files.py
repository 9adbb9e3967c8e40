"""Files that survive a power cut: atomic writes, and versioned archives of named arrays."""

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import StorageError

MODEL_VERSION = 1
Loaded = TypeVar("Loaded")


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    with _replacing(path, private) as file:
        file.write(content)


@contextmanager
def _replacing(path: Path, private: bool) -> Iterator[IO[bytes]]:
    """Replace `path` whole or not at all. A `private` file is readable by its owner only."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        try:
            draft.unlink(missing_ok=True)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with os.fdopen(os.open(draft, flags, 0o600 if private else 0o666), "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


def _pack(file: IO[bytes], arrays: Arrays, version: int) -> None:
    """An `.npz` that `numpy.load` opens without pickle."""
    np.savez(file, allow_pickle=False, **{**arrays, "format_version": np.array(version)})


def archive_bytes(arrays: Arrays, version: int = MODEL_VERSION) -> bytes:
    _pack(buffer := io.BytesIO(), arrays, version)
    return buffer.getvalue()


def write_archive(path: Path, arrays: Arrays) -> None:
    with _replacing(path, private=False) as file:
        _pack(file, arrays, MODEL_VERSION)


def read_archive(path: Path) -> dict[str, Array]:
    """Read what `write_archive` wrote."""
    try:
        with path.open("rb") as file:
            return parse_archive(file, path, MODEL_VERSION)[0]
    except OSError as error:
        raise StorageError(f"cannot read {path}: {error.strerror or error}") from error


def load(path: str | Path, from_arrays: Callable[[Arrays], Loaded], what: str) -> Loaded:
    """A model from its file. `from_arrays` raises `ValueError` if the file holds something else."""
    try:
        return from_arrays(read_archive(Path(path)))
    except ValueError as error:
        raise StorageError(f"{path} does not hold {what}: {error}") from error


def parse_archive(file: IO[bytes], path: Path, version_max: int) -> tuple[dict[str, Array], int]:
    """The arrays, each checked against its checksum, and their format's version."""
    try:
        with np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise StorageError(f"{path} is damaged or is not a model file: {error}") from error
    version = arrays.pop("format_version", None)
    if version is None:
        raise StorageError(f"{path} is not a model file: it has no format_version")
    if version.tolist() not in range(1, version_max + 1):
        raise StorageError(
            f"{path} has format version {version}, and this release reads up to version "
            f"{version_max}: upgrade Grassroots"
        )
    return arrays, int(version)
