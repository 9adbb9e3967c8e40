"""Sensors that each report in their own time, put together into rows."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.limits import FEATURES_MAX
from grassroots.streams.base import BaseSource, Blocks
from grassroots.streams.live.messages import payload_text
from grassroots.streams.source import Block
from grassroots.streams.tables.cells import BadRow, BadTag, Kind, Notation, is_number, quote
from grassroots.streams.tables.columns import Selection, is_late_sensor, locate, select, tidy_name
from grassroots.streams.tables.records import as_text, decode_json, to_row
from grassroots.streams.tables.tags import Tags

_PERIOD_S = 1.0
_DISCOVERY_PERIODS = 5
"""The first sensors are those heard from within this many periods of the first."""
_HOLD_PERIODS = 5
"""A value stands for this many periods, and then the sensor has a gap."""


class Sample(NamedTuple):
    sensor: str
    payload: bytes
    at: float
    """When it arrived, on the monotonic clock."""


class _Value(NamedTuple):
    value: Any
    at: float


def is_single_value(payload: bytes, decimal: str | None) -> bool:
    """Whether a payload is one reading, bare or as {"value": ...}, and not a row."""
    text = payload[:1000].decode(errors="replace").strip()
    marks = ";|\t[" if decimal == "," else ",;|\t["
    if text.startswith("{"):
        return '"value"' in text
    return not set(text) & set(marks) and sum(map(is_number, text.split())) < 2


def timestamp(ago_s: float = 0.0) -> str:
    moment = datetime.fromtimestamp(time.time() - ago_s, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def sampled_block(
    row: Array,
    columns: tuple[str, ...],
    tags: Tags,
    cells: Mapping[int, str],
    source: BaseSource,
    ago_s: float = 0.0,
) -> Block:
    """One row, with the time at which it was taken, and the tags that these cells hold."""
    try:
        fields = tags.read(lambda place: [cells.get(place, "")])
    except BadTag as error:
        raise source.refusal("a reading", error) from None
    return Block(row[None], np.array([timestamp(ago_s)]), columns=columns, **fields)


def resample(batches: Iterator[list[Sample]], source: BaseSource) -> Blocks:
    """A row for each period in which any sensor reported. `batches` must also come when empty."""
    period = source.reading.period or _PERIOD_S
    notation = Notation(source.reading)
    heard = _discover(batches, source, notation, period)
    if source.closed.is_set():
        return
    names = sorted(heard)
    asked = list(dict.fromkeys((*source.reading.columns, *source.reading.tags.values())))
    names += [name for name, at in zip(asked, locate(names, asked), strict=True) if at is None]
    sample = [[as_text(heard[name].value)] if name in heard else [] for name in names]
    selection = select(names, sample, source.reading, notation, source.origin)
    source.columns = selection.columns
    source.note(*selection.notes)
    yield None
    grid = _Grid(source, notation, period, selection)
    for name, value in heard.items():
        grid.update(name, value._replace(at=time.monotonic()))
    for batch in batches:
        for name, value in _values(batch, source):
            yield from grid.advance(value.at)
            grid.update(name, value)
        if not batch:
            yield from grid.advance(time.monotonic())


def _discover(
    batches: Iterator[list[Sample]], source: BaseSource, notation: Notation, period: float
) -> dict[str, _Value]:
    heard: dict[str, _Value] = {}
    wanted, deadline = source.reading.columns, math.inf
    for batch in batches:
        for name, value in _values(batch, source):
            is_numeric = notation.kind(as_text(value.value)) is Kind.NUMBER
            if (is_numeric or name not in heard) and len(heard) <= 2 * FEATURES_MAX:
                heard[name] = value
            if is_numeric:
                deadline = min(deadline, value.at + _DISCOVERY_PERIODS * period)
        if time.monotonic() > deadline or (wanted and None not in locate(list(heard), wanted)):
            break
    return heard


def _values(batch: Iterable[Sample], source: BaseSource) -> Iterator[tuple[str, _Value]]:
    for sensor, payload, at in batch:
        try:
            text = payload_text(payload, source.reading.encoding).strip()
            fields = to_row(
                {sensor: decode_json(text) if text.startswith(("{", "[", '"')) else text}
            )
        except BadRow as error:
            source.reject(f"a message from {quote(sensor)}", error)
            continue
        assert isinstance(fields, dict)
        if f"{sensor}.value" in fields:
            fields = {sensor: fields[f"{sensor}.value"]}
        yield from ((name, _Value(value, at)) for name, value in fields.items())


class _Grid:
    """The latest value of each sensor, read off at the end of each period."""

    def __init__(
        self, source: BaseSource, notation: Notation, period: float, selection: Selection
    ) -> None:
        self._source, self._notation, self._period = source, notation, period
        self._known, self._columns = set(selection.names), source.columns
        self._tags = Tags(source.reading, selection.tags)
        self._tag_places = {selection.names[place]: place for place in selection.tags.values()}
        self._tag_cells: dict[int, str] = {}
        """A mode is often published only when it changes, so it stands until the next."""
        self._index = {name: index for index, name in enumerate(source.columns)}
        self._values = np.full(len(self._index), np.nan)
        self._heard_at = np.full(len(self._index), -np.inf)
        self._due = time.monotonic()
        self._has_news = False

    def update(self, name: str, value: _Value) -> None:
        source, name, cell = self._source, tidy_name(name), as_text(value.value)
        if name in self._tag_places:
            self._tag_cells[self._tag_places[name]] = cell
        if name not in self._known and is_late_sensor(name, cell, source.reading, self._notation):
            self._add(name)
        if name not in self._index:
            return
        try:
            self._notation.settle([cell])
            self._values[self._index[name]] = self._notation.number(value.value, name)
        except BadRow as error:
            source.reject("a message", error)
        else:
            self._heard_at[self._index[name]], self._has_news = value.at, True

    def _add(self, name: str) -> None:
        if len(self._columns) >= FEATURES_MAX:
            problem = f"{quote(name)} is left out: the limit is {FEATURES_MAX:,} columns"
            self._source.warn("limit", problem)
            return
        self._known.add(name)
        self._index[name] = len(self._columns)
        self._columns += (name,)
        self._values = np.append(self._values, np.nan)
        self._heard_at = np.append(self._heard_at, -np.inf)

    def advance(self, now: float) -> Iterator[Block]:
        if now < self._due:
            return
        due, has_news = self._due, self._has_news
        self._due += self._period * (1 + (now - due) // self._period)
        self._has_news = False
        if has_news:
            is_fresh = due - self._heard_at <= _HOLD_PERIODS * self._period
            row = np.where(is_fresh, self._values, np.nan)
            ago_s = time.monotonic() - due
            yield sampled_block(
                row, self._columns, self._tags, self._tag_cells, self._source, ago_s
            )
