"""MNIST's images, from an `.npz` or from the original IDX files."""

import gzip
import math
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError

# The first four bytes of an IDX file of images.
_IDX_IMAGES = 0x803
# Far beyond MNIST's 55 MB and 784 pixels, so these refuse only another kind of file.
_BYTES_MAX = 2**30
_PIXELS_MAX = 4096


def read_images(path: Path) -> Array:
    """(images, pixels): every image in a file, or in a folder's `mnist.npz` or IDX files."""
    try:
        parts = [part for file in _files(path) for part in _read(file)]
        if not parts:
            raise ValueError("it holds no images")
        # An archive's narrower matrices are labels.
        pixels = max(math.prod(part.shape[1:]) for part in parts)
        if pixels > _PIXELS_MAX:
            raise ValueError(f"an image has {pixels} pixels, and the limit is {_PIXELS_MAX}")
        images = np.concatenate(
            [part.reshape(-1, pixels) for part in parts if math.prod(part.shape[1:]) == pixels]
        )
        if not np.isfinite(images).all():
            raise ValueError("some pixels are missing or infinite")
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror or error}") from error
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"cannot read MNIST from {path}: {error}") from error
    return images


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # An unpacked file often lies beside its archive, and must count once.
    found = {file.name.lower().removesuffix(".gz"): file for file in sorted(path.iterdir())}
    if "mnist.npz" in found:
        return [found["mnist.npz"]]
    files = {name.replace(".", "-"): file for name, file in found.items() if file.is_file()}
    return [file for name, file in files.items() if name.endswith("idx3-ubyte")]


def _read(path: Path) -> list[Array]:
    """A browser may unpack a download and leave its name, so the first bytes decide."""
    with path.open("rb") as file:
        start = file.read(2)
    return _read_npz(path) if start == b"PK" else [_read_idx(path, packed=start == b"\x1f\x8b")]


def _read_npz(path: Path) -> list[Array]:
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
        arrays = []
        for name in archive.namelist():
            with archive.open(name) as member:
                try:
                    arrays.append(np.lib.format.read_array(member, allow_pickle=False))
                except MemoryError:
                    raise ValueError(f"{name} claims more than fits in memory") from None
    return [
        array for array in arrays if array.ndim > 1 and array.size and array.dtype.kind in "uif"
    ]


def _read_idx(path: Path, packed: bool) -> Array:
    with gzip.open(path) if packed else path.open("rb") as file:
        magic, count, height, width = struct.unpack(">4I", file.read(16).ljust(16, b"\0"))
        if magic != _IDX_IMAGES or not (size := count * height * width):
            raise ValueError(f"{path.name} is neither an .npz nor an IDX file of images")
        _check_size(size)
        pixels = file.read(size)
    if len(pixels) < size:
        raise ValueError(f"{path.name} ends before its {count} images do")
    return np.frombuffer(pixels, np.uint8).reshape(count, -1)


def _check_size(size_bytes: int) -> None:
    if size_bytes > _BYTES_MAX:
        raise ValueError(f"it unpacks to more than the limit of {_BYTES_MAX // 2**30} GiB")
