"""The array types, and the few operations on them, that every package shares."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]


def adjoint(matrices: Array) -> Array:
    """The conjugate transpose of (..., m, n) matrices. Of real ones it is a view."""
    return matrices.conj().mT


def nest(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """Rename `x` to `prefix.x`, so that several sets of arrays can share one file."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """Take back what `nest` put under `prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
