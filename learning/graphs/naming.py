"""Columns as notes and errors name them."""

from collections.abc import Sequence
from itertools import compress

from grassroots.core.arrays import Array

_NAMES_SHOWN_MAX = 10


def list_names(names: Sequence[str], chosen: Array) -> str:
    shown = list(compress(names, chosen))
    more = f" and {len(shown) - _NAMES_SHOWN_MAX} more" * (len(shown) > _NAMES_SHOWN_MAX)
    return ", ".join(shown[:_NAMES_SHOWN_MAX]) + more
