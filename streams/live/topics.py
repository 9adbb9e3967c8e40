"""What the topics under a wildcard say: the rows of one device, or the readings of many sensors."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from grassroots.core.columns import fold, unnamed
from grassroots.core.limits import FEATURES_MAX
from grassroots.core.settings.reading import Reading
from grassroots.streams.formats.records import Points, has_number
from grassroots.streams.source import Source
from grassroots.streams.tables.cells import Batches, Cells
from grassroots.streams.tables.clock import timestamp
from grassroots.streams.tables.notation import is_number
from grassroots.streams.tables.roles import is_time_name

_LABELS = ("sensor", "name", "tag", "metric")
"""Beside `value`, these say whose value it is."""


class Part(NamedTuple):
    """The records of some consecutive messages on one topic."""

    topic: str
    at: float
    cells: Cells

    @property
    def form(self) -> tuple[bool, int]:
        """Parts of one form can be one table: long, or named, or unnamed and equally wide."""
        return bool(self.cells.roles), 0 if self.cells.names else len(self.cells.columns)

    @property
    def is_one_sensor(self) -> bool:
        """Whether it has a `value`, and beside that only words and times."""
        names = self.cells.names or ()
        others = (i for i, name in enumerate(names) if name != "value" and not is_time_name(name))
        firsts = [self.cells.texts(index, 1)[0] for index in others]
        return "value" in names and all(firsts) and not has_number(firsts)


def is_tag(name: str, reading: Reading) -> bool:
    return fold(name) in map(fold, reading.tags.values())


def is_bare(topic: str, text: str, reading: Reading) -> bool:
    """Whether the text is one value, and not a line of a table."""
    is_line = re.search(r"[;|\t\n]" if reading.decimal == "," else r"[,;|\t\n]", text)
    return is_tag(topic, reading) or not (is_line or sum(map(is_number, text.split())) > 1)


class Topics:
    """A device that is alone at first has plain names, and the marks keep them for it for good."""

    def __init__(self, source: Source, mark: Mapping[str, Any]) -> None:
        self._source, self._plain = source, mark.get("plain")
        self.is_resumed = self._is_decided = "plain" in mark
        self._are_many: bool = mark.get("many", False)
        self._numeric: set[tuple[Any, ...]] = set()

    def are_many(self, parts: Sequence[Part]) -> bool:
        """Whether these parts, with all before them, are more than one device's rows."""
        reading = self._source.reading
        if not self._is_decided:
            devices = {p.topic for p in parts if not (p.topic and p.is_one_sensor)}
            is_alone = len(devices) == 1 and not (reading.period and any(devices))
            self._plain, self._is_decided = devices.pop() if is_alone else None, True
        self._are_many |= any(part.topic != self._plain for part in parts)
        return self._are_many

    def is_status(self, part: Part) -> bool:
        """Whether it has only words, such as `online`, where there has never been a number."""
        return bool(part.topic) and next(self._melt(part), None) is None

    def readings(self, parts: Iterator[Part | None]) -> Batches:
        points, numbers, heard = Points(self._source, "reading"), count(1), []
        for part in parts:
            if part:
                heard.append(part)
            elif heard:
                readings = chain.from_iterable(map(self._melt, heard))
                mark = self.marked(heard[0].cells).mark
                yield from points.tabulate(zip(numbers, readings, strict=False), mark)
                heard = []
            else:
                yield None

    def marked(self, cells: Cells) -> Cells:
        if cells.mark:
            cells.mark.update(plain=self._plain, many=self._are_many)
        return cells

    def _melt(self, part: Part) -> Iterator[dict[str, Any]]:
        topic, at, cells = part
        names, levels = cells.names or unnamed(len(cells.columns)), topic.split("/")
        for index, row in enumerate(zip(*map(cells.values, range(len(names))), strict=True)):
            fields = {name: cell for name, cell in zip(names, row, strict=True) if cell is not None}
            # Rows that came together are still one after another.
            when = fields.pop("_time", None) or timestamp(at + index * 1e-6)
            if cells.roles:
                labels, fields = fields, {fields.pop("_field"): fields.pop("_value")}
            else:
                labels = {k: fields.pop(k) for k in _LABELS if k in fields and "value" in fields}
            labels = {key: label for key, label in labels.items() if label not in levels}
            for field, value in fields.items():
                name = topic if field == "value" else f"{topic}.{field}"
                name = field if topic == self._plain else name
                sensor = name, *labels.values()
                is_new = sensor not in self._numeric
                if not is_new or _is_reading(value) or is_tag(name, self._source.reading):
                    self._numeric |= {sensor} if len(self._numeric) < FEATURES_MAX else set()
                    yield {"_time": when, **labels, "_field": name, "_value": value}


def _is_reading(value: Any) -> bool:
    return has_number([value]) or str(value).casefold() in ("true", "false")
