"""The readings around one event: an agent keeps them, and `grassroots readings` shows them."""

from typing import Any, NamedTuple

from grassroots.core.arrays import Array


class Excerpt(NamedTuple):
    event: dict[str, Any]
    """As the scores' events have it, with the `agent`, and the time at which it was `kept`."""
    columns: tuple[str, ...]
    numbers: Array
    """(m,) the number of each row."""
    times: Array
    """(m,) the source's own, or blank."""
    rows: Array
    """(m, n)"""
