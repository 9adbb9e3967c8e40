"""The array types, and the few operations on them, that every package shares."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]


def adjoint(matrices: Array) -> Array:
    """The conjugate transpose of (..., m, n) matrices. Of real ones it is a view."""
    return matrices.conj().mT


def real_parts(array: Array) -> int:
    """How many real numbers an entry is."""
    return 2 if array.dtype.kind == "c" else 1


def squared(array: Array) -> Array:
    """The squared size of each entry, real or complex."""
    squares: Array = (array * array.conj()).real
    return squares


def along(sizes: Array, directions: Array) -> Array:
    """Numbers of these sizes, with the signs or the complex phases of `directions`."""
    if directions.dtype.kind == "c":
        return np.asarray(sizes * np.sign(directions))
    return np.asarray(np.copysign(sizes, directions))


def clip_size(array: Array, bounds: Array | float) -> Array:
    """Each entry, shortened if need be to the size of its bound."""
    if array.dtype.kind == "c":
        return array * np.minimum(1, bounds / np.maximum(np.abs(array), 1e-300))
    return np.minimum(np.maximum(array, -bounds), bounds)


def dot(first: Array, second: Array) -> float:
    """The sum of all products, in which a complex number is a pair of real ones."""
    return float(np.vdot(first, second).real)


def nest(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """Rename `x` to `prefix.x`, so that several sets of arrays can share one file."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def copied(arrays: Arrays) -> dict[str, Array]:
    return {name: np.array(array) for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """Take back what `nest` put under `prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
