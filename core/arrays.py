"""Names for the array types that every package shares."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]


def nest(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """Rename `x` to `prefix.x`, so that several sets of arrays can share one file."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def unnest(prefix: str, arrays: Arrays) -> dict[str, Array]:
    """Take back what `nest` put under `prefix`."""
    start = f"{prefix}."
    return {name.removeprefix(start): a for name, a in arrays.items() if name.startswith(start)}
