"""Rows that come as values, not as text: JSON objects and lists, and Python's dicts and tuples."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any, cast

import numpy as np
from pydantic_core import from_json

from grassroots.core.limits import FEATURES_MAX
from grassroots.streams.base import BaseSource
from grassroots.streams.limits import NESTING_MAX, sample_rows
from grassroots.streams.source import Block
from grassroots.streams.tables.cells import BadRow, BadTag, Kind, Notation, is_number, quote
from grassroots.streams.tables.columns import (
    is_late_sensor,
    locate,
    select,
    tidy_name,
    turned_numeric,
)
from grassroots.streams.tables.delimited import join_times
from grassroots.streams.tables.tags import Tags

Row = dict[str, Any] | list[Any]
Numbered = tuple[int, Row]

_PLAIN = {float, int, bool, type(None)}
_SCALARS = _PLAIN | {str}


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


def decode_json(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        shown = text if isinstance(text, str) else text[:100].decode(errors="replace")
        reason = str(error).partition(" at line")[0]
        raise BadRow(f"{quote(shown)} is not valid JSON ({reason})") from None


def as_text(value: Any) -> str:
    return "" if value is None else str(value).strip()


def has_number(row: Row) -> bool:
    """A greeting such as {"status": "online"} says nothing about the columns."""
    return any(
        is_number(as_text(cell)) for cell in (row.values() if isinstance(row, dict) else row)
    )


class Records:
    """The parser of rows with names, or of rows with positions, whichever the first are."""

    def __init__(self, first: Sequence[Row], source: BaseSource) -> None:
        self._source, reading = source, source.reading
        self._notation = Notation(reading)
        self._is_named = isinstance(first[0], dict)
        first = first[: sample_rows(len(first[0]))]
        self._keys: list[Any]
        if self._is_named:
            named = [row for row in first if isinstance(row, dict)]
            self._keys = list(dict.fromkeys(key for row in named for key in row))
            # What was asked for may first appear in a later row.
            found = locate(self._keys, reading.columns)
            late = [name for name, at in zip(reading.columns, found, strict=True) if at is None]
            self._keys += late if len(late) < len(found) else []
            sample = [[as_text(row.get(key)) for row in named] for key in self._keys]
        else:
            self._keys = list(range(len(first[0])))
            alike = [row for row in first if isinstance(row, list) and len(row) == len(self._keys)]
            sample = [list(map(as_text, column)) for column in zip(*alike, strict=True)]
        header = self._keys if self._is_named else None
        self._selection = select(header, sample, reading, self._notation, source.origin)
        self.columns, self.notes = self._selection.columns, self._selection.notes
        self._tags, self.texts = Tags(reading, self._selection.tags), self._selection.texts
        self._known = set(self._keys)
        self._numeric = [self._keys[index] for index in self._selection.numeric]
        self._pick = itemgetter(*self._numeric, self._numeric[0])  # Two keys always give a tuple.

    def parse(self, text: str, line: int) -> Iterator[Block]:
        """The rows of JSON Lines that have `line` lines before them."""
        yield self.convert(json_rows(text.split("\n"), line, self._source), "line")

    def convert(self, rows: Iterable[Numbered], unit: str) -> Block:
        values, kept = [], []
        for number, row in rows:
            try:
                values.append(self._values(row))
                kept.append((number, row))
            except BadRow as error:
                self._source.reject(f"{unit} {number}", error)
        if values and len(values[0]) < len(self.columns):
            return self.convert(kept, unit)  # The rows before a new key have a gap there.
        try:
            matrix = np.array(values, np.float64).reshape(-1, len(self.columns))
        except OverflowError:
            matrix = np.full((1, 1), math.inf)
        if not self._notation.screen(matrix):
            return self.convert(self._within_limit(kept, unit), unit)

        def column(index: int) -> list[str]:
            return [as_text(_cell(row, self._keys[index])) for _, row in kept]

        try:
            tags = self._tags.read(column)
        except BadTag as error:
            raise self._source.refusal(f"{unit} {kept[error.row][0]}", error) from None
        times = join_times(list(map(column, self._selection.times)))
        return Block(matrix, times, columns=self.columns, **tags)

    def _within_limit(self, rows: Iterable[Numbered], unit: str) -> Iterable[Numbered]:
        for number, row in rows:
            try:
                self._checked_values(row)
                yield number, row
            except BadRow as error:
                self._source.reject(f"{unit} {number}", error)

    def _values(self, row: Row) -> Sequence[Any]:
        if isinstance(row, dict) != self._is_named:
            raise BadRow(f"{quote(row)} does not have the form of the first row")
        if isinstance(row, list) and len(row) != len(self._keys):
            raise BadRow(f"it has {len(row)} values, and the first row had {len(self._keys)}")
        if isinstance(row, dict) and not row.keys() <= self._known:
            self._check_new_keys(row)
        for index in self._selection.watched:
            self._object(
                turned_numeric(self._selection.names[index], [_cell(row, self._keys[index])])
            )
        try:
            values: Sequence[Any] = self._pick(row)[:-1]
        except KeyError:
            return self._checked_values(row)
        return values if set(map(type, values)) <= _PLAIN else self._checked_values(row)

    def _checked_values(self, row: Row) -> list[float]:
        cells = [_cell(row, key) for key in self._numeric]
        self._notation.settle(cell for cell in cells if isinstance(cell, str))
        return list(map(self._notation.number, cells, self.columns))

    def _check_new_keys(self, row: dict[str, Any]) -> None:
        if row.keys().isdisjoint(self._known):
            raise BadRow(f"{quote(row)} has none of the columns")
        reading = self._source.reading
        new = [key for key in row if key not in self._known]
        if self._source.live:
            self._add(
                [k for k in new if is_late_sensor(k, as_text(row[k]), reading, self._notation)]
            )
            return
        excluded = set(locate(new, reading.exclude))
        for index, key in () if reading.columns else enumerate(new):
            if index not in excluded and self._notation.kind(as_text(row[key])) is Kind.NUMBER:
                self._object(
                    f"{quote(key)} was not in the first rows, so it is not a column: "
                    "name all the columns in --columns, or --exclude it"
                )

    def _add(self, keys: Sequence[str]) -> None:
        taken = set(self.columns) if keys else set()
        new = {name: key for key in keys if (name := tidy_name(key)) not in taken}
        if len(self.columns) + len(new) > FEATURES_MAX:
            self._object(f"{quote(keys[0])} is left out: the limit is {FEATURES_MAX:,} columns")
        elif new:
            self.columns += tuple(new)
            self._numeric += new.values()
            self._known.update(new.values())
            self._pick = itemgetter(*self._numeric, self._numeric[0])

    def _object(self, problem: str | None) -> None:
        """A number is left unread. The rest of a live row is still worth having."""
        if problem and not self._source.live:
            raise BadRow(problem)
        if problem:
            self._source.warn("unread", problem)


def _cell(row: Row, key: Any) -> Any:
    return row.get(key) if isinstance(row, dict) else row[key]


def json_rows(lines: Iterable[str], line: int, source: BaseSource | None) -> Iterable[Numbered]:
    """The row of each line, with its number. Without a `source`, bad lines are passed over."""
    for number, text in enumerate(lines, line + 1):
        if text := text.strip():
            try:
                yield number, to_row(decode_json(text))
            except BadRow as error:
                if source:
                    source.reject(f"line {number}", error)
