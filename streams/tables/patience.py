"""How long a feed is watched before its columns are fixed.

One row is poor evidence: a sensor may be absent from it, or say ERR. A file is judged on many
rows, and so is a feed that sends them soon enough.
"""

import math
import re
import time
from collections.abc import Sequence
from typing import Any

from grassroots.streams import limits
from grassroots.streams.base import BaseSource
from grassroots.streams.tables.cells import Kind, Notation
from grassroots.streams.tables.records import Row, as_text

_FAULT = re.compile(
    r"#.*|\W*(?:err|fault|fail|bad|invalid|off ?line|time ?out|unavailable|unknown|undefined"
    r"|disconnected|no ?data|missing|overflow|ovf|ovl).{0,10}|e-?\d+|\*+",
    re.I,
)


class Patience:
    """Holds the first rows of one feed back. They are late, and none is lost."""

    def __init__(self, source: BaseSource) -> None:
        self._notation = Notation(source.reading)
        self._waits = source.live and not (source.reading.columns or hasattr(source, "columns"))
        self._excluded = set(source.reading.exclude)
        self._since = self._until = math.inf

    @property
    def has_run_out(self) -> bool:
        return time.monotonic() >= self._until

    def end(self) -> None:
        """No more rows will come."""
        self._waits = False

    def wants_more(self, rows: Sequence[Row]) -> bool:
        """Whether to wait, given all the rows so far."""
        if not self._waits or len(rows) >= limits.FEED_SAMPLE_ROWS:
            return False
        self._since = min(self._since, time.monotonic())
        self._until = self._since + self._wait_s(rows)
        return not self.has_run_out

    def _wait_s(self, rows: Sequence[Row]) -> float:
        columns: dict[Any, set[str]] = {}
        for row in rows:
            for key, cell in row.items() if isinstance(row, dict) else enumerate(row):
                columns.setdefault(key, set()).add(as_text(cell))
        kind = self._notation.kind
        doubtful = [
            [cell for cell in cells if kind(cell) is Kind.WORD]
            for key, cells in columns.items()
            if key not in self._excluded and {*map(kind, cells)} <= {Kind.WORD, Kind.GAP}
        ]
        if any(words and all(map(_FAULT.fullmatch, words)) for words in doubtful):
            return limits.FAULT_WAIT_S
        # Nothing in a row with names shows that one is absent.
        has_names = any(isinstance(row, dict) for row in rows)
        return limits.FEED_WAIT_S if doubtful or has_names else 0.0
