"""The sensors of a long table: which there are, what they are called, and which become columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.columns import fold, locate, rejoined, tidy_name
from grassroots.core.limits import FEATURES_MAX
from grassroots.core.settings.reading import Reading
from grassroots.streams.tables.cells import Cells
from grassroots.streams.tables.schema import Schema
from grassroots.streams.tables.shape import is_value_name

Identity = tuple[tuple[str, str], ...]
"""The name of each key column that is filled, and its cell."""


class Series:
    """Each has a code from its first reading on, and a column once it is admitted."""

    def __init__(self, schema: Schema, reading: Reading) -> None:
        self._reading, self._main = reading, schema.names[schema.keys[-1]]
        self._sole_name = None if is_value_name(schema.columns[0]) else schema.columns[0]
        self._codes: dict[Identity, int] = {}
        self._spare: set[tuple[str, str]] | None = None
        self._tag_names = {*map(fold, reading.tags.values())}
        self.tags: set[int] = set()
        """The codes of those that give the mode or the label, as text."""
        self.names: tuple[str, ...] = ()
        self.lasting = np.empty(0, bool)
        self.columns = np.full(FEATURES_MAX + 1, -1)
        """By the code: its column, or −1 if its readings are not wanted."""
        self._admitted: set[int] = set()

    def codes(self, cells: Cells, schema: Schema) -> Array:
        """Of each record. It is `FEATURES_MAX` for a sensor past that limit."""
        names = [schema.names[index] for index in schema.keys]
        columns = list(map(cells.values, schema.keys))
        keys = list(zip(*columns, strict=True)) if len(names) > 1 else columns[0]
        codes = {k: self._code(names, k if len(names) > 1 else [k]) for k in dict.fromkeys(keys)}
        return np.fromiter(map(codes.__getitem__, keys), np.int32, len(keys))

    def _code(self, names: Sequence[str], key: Sequence[object]) -> int:
        parts = ("" if cell is None else tidy_name(str(cell)) for cell in key)
        identity = tuple((name, part) for name, part in zip(names, parts, strict=True) if part)
        if identity not in self._codes and len(self._codes) < FEATURES_MAX:
            if identity and fold(identity[-1][1]) in self._tag_names:
                self.tags.add(len(self._codes))
            self._codes[identity] = len(self._codes)
        return self._codes.get(identity, FEATURES_MAX)

    def named(self, codes: Iterable[int]) -> dict[int, str]:
        """A name leaves out what the first sensors all share, and what only repeats another key."""
        identities = list(self._codes)
        chosen = {code: identities[code] for code in codes}
        if self._spare is None and chosen:
            counts = Counter(chain.from_iterable(chosen.values()))
            self._spare = {part for part, count in counts.items() if count == len(chosen)}
            if all(counts[identity[-1]] == 1 for identity in chosen.values() if identity):
                repeated = {key for (key, _), count in counts.items() if count > 1}
                self._spare |= {part for part in counts if part[0] not in (*repeated, self._main)}
            self._sole_name = self._sole_name if len(chosen) == 1 else None
        return {code: self._name(identity) for code, identity in chosen.items()}

    def _name(self, identity: Identity) -> str:
        own = [part for part in identity if part not in (self._spare or ())]
        if self._sole_name and not own:
            return self._sole_name
        parts = [cell for key, cell in identity if (key, cell) in own or key == self._main]
        return ".".join(parts or [c for _, c in identity[-1:]]).removesuffix(".value") or "unnamed"

    def admit(self, codes: set[int]) -> None:
        if not (codes := codes - self._admitted - {FEATURES_MAX}):
            return
        self._admitted |= codes
        new = dict(sorted(self.named(codes).items(), key=lambda pair: pair[1]))
        names, reading = list(new.values()), self._reading
        asked = {*locate(names, rejoined(reading.columns, names))}
        excluded = {*locate(names, rejoined(reading.exclude, names))}
        for index, code in enumerate(new):
            if code in self.tags or (index not in excluded and (index in asked or not asked)):
                self.columns[code] = len(self.names) + index
        self.names += tuple(names)
        self.lasting = np.append(self.lasting, [code in self.tags for code in new])

    def settle_others(self) -> list[str]:
        """Take the rest for other spellings of those admitted, or else give their names."""
        known = {_loosely(name): column for column, name in enumerate(self.names)}
        is_read, left = np.isin(np.arange(len(self.names)), self.columns), []
        for code, name in self.named({*self._codes.values()} - self._admitted).items():
            if (column := known.get(_loosely(name))) is None:
                left.append(name)
            elif is_read[column]:
                self.columns[code] = column
        return sorted(left)


def _loosely(name: str) -> str:
    return fold(name).rstrip(".")
