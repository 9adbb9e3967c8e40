"""Records that need no header: JSON, line protocol, and Python's dicts and tuples."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, cast

import numpy as np
from pydantic_core import from_json

from grassroots.core.columns import quote
from grassroots.core.limits import FEATURES_MAX
from grassroots.streams.formats.chunks import Chunk
from grassroots.streams.limits import NESTING_MAX
from grassroots.streams.source import Source
from grassroots.streams.tables.cells import BadRow, Cells
from grassroots.streams.tables.notation import is_number, split_unit

Row = dict[str, Any] | list[Any]
Numbered = tuple[int, Row]

POINT = re.compile(
    r"(?!\d+[-:./]\d)[^\s#,=](?:[^\s,=\\]|\\.)*(?:,(?:[^\s\\]|\\.)+)?"
    r" +(?:[^\s=,\\]|\\.)+=\S"
)
"""How a line of InfluxDB's line protocol begins."""
_SCALARS = {float, int, bool, type(None), str}


def to_row(value: Any) -> Row:
    """A flat row: `{"pump": {"flow": 1}}` has the column `pump.flow`. Raises `BadRow`."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    is_flat = type(value) is dict and set(map(type, value.values())) <= _SCALARS
    if is_flat and set(map(type, value)) <= {str}:
        return cast(Row, value)
    if isinstance(value, Mapping):
        return dict(_leaves(value, "", 1))
    if isinstance(value, list | tuple | np.ndarray):
        return list(value)
    raise BadRow(f"{quote(value)} is neither an object nor a list of values")


def _leaves(value: Any, prefix: str, depth: int) -> Iterable[tuple[str, Any]]:
    if depth > NESTING_MAX:
        raise BadRow(f"it is nested more than {NESTING_MAX} deep, which is the limit")
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        if isinstance(item, Mapping | list | tuple) or np.ndim(item):
            yield from _leaves(item, f"{prefix}{key}.", depth + 1)
        else:
            yield f"{prefix}{key}", item


def json_rows(text: str) -> list[Row]:
    """The text is one row, or a list of them. Raises `BadRow`."""
    try:
        value = from_json(text)
    except ValueError as error:
        reason = str(error).partition(" at ")[0]
        raise BadRow(f"{quote(text)} is not valid JSON ({reason})") from None
    if text.rfind("{") == 0 and "[" not in text:
        return [value]
    is_many = isinstance(value, list) and all(isinstance(row, dict | list) for row in value)
    return list(map(to_row, value)) if is_many else [to_row(value)]


def has_number(row: Row) -> bool:
    cells = row.values() if isinstance(row, dict) else row
    return any(is_number(split_unit(str(cell).strip())[0]) for cell in cells)


class Records:
    """Lays rows out as cells. The names are all that there have been, in the order they came."""

    def __init__(self, source: Source, unit: str = "line") -> None:
        self._source, self._unit = source, unit
        self._names: dict[str, None] = {}

    def roles(self) -> dict[str, str]:
        return {}

    def tabulate(self, rows: Iterable[Numbered], mark: Any = None) -> Iterator[Cells]:
        for width, run in groupby(rows, lambda r: None if isinstance(r[1], dict) else len(r[1])):
            pairs: list[Any] = [pair for pair in run if width is not None or self._admits(pair)]
            places, some = [place for place, _ in pairs], [row for _, row in pairs]
            if width:
                yield Cells(None, list(zip(*some, strict=True)), places, self._unit, mark=mark)
            elif width is None and some:
                names = tuple(self._names)
                cells = Cells(names, _columns(some, names), places, self._unit)
                yield cells._replace(roles=self.roles(), is_open=True, mark=mark)

    def _admits(self, pair: tuple[int, Any]) -> bool:
        place, row = pair
        if not row.keys() <= self._names.keys():
            # A greeting such as {"status": "online"} says nothing about the columns.
            if row.keys().isdisjoint(self._names) and not (has_number(row) or self.roles()):
                if self._names:
                    problem = f"{quote(row)} has none of the columns"
                    self._source.reject(f"{self._unit} {place}", problem)
                return False
            if len(self._names) <= 2 * FEATURES_MAX:
                self._names |= dict.fromkeys(row)
        return bool(self._names)

    def parse(self, text: str, is_unfinished: bool) -> list[Row]:
        return json_rows(text)

    def cells(self, chunk: Chunk) -> Iterator[Cells]:
        rows: list[Numbered] = []
        for number, line in enumerate(chunk.lines, chunk.line + 1):
            try:
                if text := line.strip():
                    rows += [(number, row) for row in self.parse(text, chunk.is_unfinished)]
            except BadRow as error:
                if chunk.is_unfinished and self._names:
                    self._source.remark("cut", f"passed over line {number}, which was cut short")
                    return
                self._source.reject(f"line {number}", error)
        yield from self.tabulate(rows, chunk.mark)


class Points(Records):
    """InfluxDB's line protocol, as a long table."""

    _time_digits = 0

    def roles(self) -> dict[str, str]:
        keys = dict.fromkeys(self._names, "key")
        return keys | {"_time": "time", "_field": "key", "_value": "value"}

    def parse(self, text: str, is_unfinished: bool) -> list[Row]:
        """A reading for each field."""
        from line_protocol_parser import LineFormatError, parse_line

        if text.startswith(("#", "CREATE DATABASE")):
            return []
        try:
            point = parse_line(text)
        except (LineFormatError, ValueError) as error:
            raise BadRow(f"{quote(text)} is not in line protocol ({error})") from None
        self._time_digits = self._time_digits or len(str(point["time"] or ""))
        if is_unfinished and len(str(point["time"] or "")) < self._time_digits:
            raise BadRow("its time is cut short")
        series = {"_time": point["time"], "_measurement": point["measurement"], **point["tags"]}
        return [series | {"_field": key, "_value": value} for key, value in point["fields"].items()]


def _columns(rows: Sequence[dict[str, Any]], names: tuple[str, ...]) -> list[Any]:
    if min(map(len, rows)) == len(names) > 1 and max(map(len, rows)) == len(names):
        return list(zip(*map(itemgetter(*names), rows), strict=True))
    return [[row.get(name) for row in rows] for name in names]
