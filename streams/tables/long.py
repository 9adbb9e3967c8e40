"""A long table, with one reading on each line, as a table with a column for each sensor.

A feed is pivoted as it comes. A file is first read to its end, into a temporary file, to learn its
sensors and its order. If that is not the order of time, its readings are sorted in memory.
"""

import math
import pickle
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.columns import listing, quote, suggestion
from grassroots.core.errors import DataError
from grassroots.core.limits import FEATURES_MAX
from grassroots.streams.limits import BLOCK_CELLS
from grassroots.streams.source import Source
from grassroots.streams.tables.cells import Batches, Cells
from grassroots.streams.tables.clock import Survey, all_seconds
from grassroots.streams.tables.notation import split_unit
from grassroots.streams.tables.parsing import Problems, parse_numbers, parse_times, read_plain
from grassroots.streams.tables.pivot import Pivot, Readings, Rows, concatenate, take
from grassroots.streams.tables.schema import Schema
from grassroots.streams.tables.series import Series
from grassroots.streams.tables.table import Table

_STRAY_READINGS_MAX, _STRAY_RATIO = 3, 20
"""So few readings, beside so many times more of another, are no sensor's."""


class LongTable:
    def __init__(self, source: Source, table: Table) -> None:
        assert table.schema is not None
        self._source, self._table, schema = source, table, table.schema
        left = {"exclude": tuple(schema.absent["--exclude"]), "time_column": None}
        roles = [f"{name}={source.reading.given_roles[name]}" for name in schema.absent["--roles"]]
        self.reading = source.reading.model_copy(update=left | {"roles": tuple(roles)})
        """The options that are left for the sensors."""
        self._carried = {"times": schema.names[schema.times[0]]} if schema.times else {}
        self._carried |= {tag: schema.names[index] for tag, index in schema.tags.items()}
        self._series = Series(schema, self.reading)
        self._counts = np.zeros(FEATURES_MAX + 1, int)
        """By the sensor: how many numbers it has had."""
        self._problems: dict[int, tuple[str, str]] = {}
        """By the sensor: its first bad reading, which matters only if it has good ones too."""
        self._units: dict[int, str] = {}
        self._words: dict[str, int] = {}
        """The values of a sensor that gives the mode, which pass through the pivot as numbers."""
        self._row = 0

    def rows(self, batches: Batches, skipped: int = 0) -> Batches:
        """`skipped` is how many of the first readings to pass over."""
        source, series = self._source, self._series
        pivots = defaultdict[str, Pivot](lambda: Pivot(source.reading.period, is_live=source.live))
        heard_at = math.inf
        parts = self._as_they_come(batches, skipped) if source.live else self._sorted(batches)
        for readings in parts:
            if readings is None:
                if source.waiting.has_come(self, heard_at + pivots[""].patience_s):
                    yield from map(self._cells, pivots[""].close(series.lasting))
                yield None
                continue
            readings["column"] = series.columns[readings["code"]]
            groups = readings.get("groups", np.full(len(readings["column"]), ""))
            is_wanted = readings["column"] >= 0
            for group in dict.fromkeys(groups[is_wanted].tolist()):
                own, pivot = take(readings, is_wanted & (groups == group)), pivots[group]
                yield from map(self._cells, pivot.add(own, series.lasting))
                heard_at = time.monotonic()
                if pivot.repeats:
                    count = sum(pivot.repeats for pivot in pivots.values())
                    what = f"{count:,} readings were there twice, and count once"
                    source.remark("repeats", what)
            source.waiting.end_by(self, heard_at + pivots[""].patience_s)
        for pivot in pivots.values():
            yield from map(self._cells, pivot.close(series.lasting))

    def _as_they_come(self, batches: Batches, skipped: int) -> Iterator[Readings | None]:
        mark, count, is_day_first = None, 0, False
        if (schema := self._table.schema) and not self._series.names:
            first = Cells(None, schema.sample, range(len(schema.sample[0])))
            self._series.named({*self._series.codes(first, schema).tolist()})
        for batch in self._table.fitted(batches):
            if batch is None:
                yield None
                continue
            cells, readings = batch[0], self._read(*batch)
            self._series.admit({*np.flatnonzero(self._counts).tolist()})
            self._reject_problems()
            count = count if cells.mark is mark else 0
            mark, size = cells.mark, len(readings["code"])
            is_day_first |= bool((np.diff(np.isnan(readings["seconds"]) * 1) < 0).any())
            readings["seconds"] = readings["seconds"][:, int(is_day_first)]
            readings |= {"mark": np.full(size, mark, object), "count": count + np.arange(size)}
            yield take(readings, slice(skipped, None))
            count, skipped = count + size, max(0, skipped - size)

    def _sorted(self, batches: Batches) -> Iterator[Readings]:
        survey, count = Survey(), 0
        with tempfile.TemporaryFile() as file:
            for batch in filter(None, self._table.fitted(batches)):
                readings, count = self._read(*batch), count + 1
                survey.see(readings["code"], readings["seconds"])
                pickle.dump(readings, file)
            self._admit_all()
            if (way := survey.way) is None:
                raise DataError(f"{self._source.origin} has some dates day first, and some not")
            file.seek(0)
            parts = (pickle.load(file) for _ in range(count))
            parts = (part | {"seconds": part["seconds"][:, way].copy()} for part in parts)
            if not survey.is_in_order(way):
                whole = concatenate(list(parts))
                order = np.argsort(whole["seconds"], kind="stable")
                cuts = range(0, len(order), BLOCK_CELLS)
                parts = (take(whole, order[cut : cut + BLOCK_CELLS]) for cut in cuts)
            yield from parts

    def _admit_all(self) -> None:
        series, source = self._series, self._source
        # Historians log their own starts and stops as if they were sensors.
        least = 1 + min(_STRAY_READINGS_MAX, self._counts.max() // _STRAY_RATIO)
        is_sensor = self._counts >= least
        series.admit({*np.flatnonzero(is_sensor).tolist(), *series.tags})
        self._reject_problems()
        if not series.names:
            raise DataError(f"{source.origin} is a long table in which no reading is a number")
        if series.columns.max() < 0:
            hint = suggestion((source.reading.columns or ("",))[0], series.names)
            raise DataError(f"{source.origin} has no sensor that the options choose ({hint})")
        if texts := series.settle_others():
            source.note(f"left out as having hardly any number: {listing(texts)}")

    def _reject_problems(self) -> None:
        problems, self._problems = self._problems, {}
        for code, (place, problem) in problems.items():
            if self._series.columns[code] >= 0:
                self._source.reject(place, problem)

    def _read(self, cells: Cells, schema: Schema) -> Readings:
        source, notation = self._source, self._table.notation
        codes, numbers = self._series.codes(cells, schema), read_plain(cells, schema, notation)
        matrix, problems = parse_numbers(numbers, schema, notation)
        values = matrix[np.arange(len(matrix)), np.isnan(matrix).argmin(axis=1)]
        rows = (numbers.odd_at // matrix.shape[1]).tolist()
        odd = {row: str(cell).strip() for row, cell in zip(rows, numbers.odd, strict=True) if cell}
        problems |= self._mixed_units(codes, values, odd)
        for row in np.flatnonzero(np.isin(codes, [*self._series.tags])).tolist():
            word = odd.get(row, str(values[row]))
            values[row] = self._words.setdefault(word, len(self._words))
            problems.pop(row, None)
        times = parse_times(cells, schema) or [""] * len(codes)
        for row, problem in problems.items():
            self._problems.setdefault(codes.item(row), (cells.place(row), problem))
        np.add.at(self._counts, codes[~np.isnan(values)], 1)
        # Without times, the lines' own order is that of time.
        seconds = all_seconds(times) if any(times) else np.column_stack([cells.places] * 2) * 1.0
        readings = {"code": codes, "value": values, "seconds": seconds}
        readings |= {"times": np.array(times, object)} if "times" in self._carried else {}
        for tag in self._carried.keys() - {"times"}:
            texts = cells.texts(schema.tags[tag]) if tag in schema.tags else [""] * len(codes)
            readings[tag] = np.array(texts, object)
        is_bad = {"its time is not understood": np.isnan(readings["seconds"]).all(axis=1)}
        is_bad[f"its sensor is past the limit of {FEATURES_MAX:,}"] = codes == FEATURES_MAX
        for problem, where in is_bad.items():
            for row in np.flatnonzero(where).tolist():
                source.reject(cells.place(row), problem)
                codes[row] = FEATURES_MAX
        return readings

    def _mixed_units(self, codes: Array, values: Array, odd: dict[int, str]) -> Problems:
        """Each sensor has the one unit, or none, that most of its first readings have."""
        units = {row: unit for row, cell in odd.items() if (unit := split_unit(cell)[1])}
        counts = np.bincount(codes[~np.isnan(values)], minlength=len(self._counts)) if units else ()
        votes = Counter((codes.item(row), unit) for row, unit in units.items())
        for (code, unit), count in votes.most_common():
            is_usual = 2 * count > counts[code] + self._counts[code]
            self._units.setdefault(code, unit if is_usual else "no unit")
        return {
            row: f"{quote(odd[row])} differs from its sensor's other readings, which have {usual}"
            for row, unit in units.items()
            if (usual := self._units[codes.item(row)]) != unit
        }

    def _cells(self, rows: Rows) -> Cells:
        """A row has the time and the tags of its last reading."""
        series, first, lasts = self._series, rows.starts[0], rows.starts[1:] - 1
        columns: list[Any] = [rows.readings[field][lasts] for field in self._carried]
        columns += list(rows.values.T)
        for index in np.flatnonzero(series.lasting) + len(self._carried):
            words = np.array([*self._words, ""], object)
            columns[index] = words[np.nan_to_num(columns[index], nan=-1).astype(int)]
        mark = rows.readings["mark"][first] if "mark" in rows.readings else None
        names, before = (*self._carried.values(), *series.names), self._row
        self._row += len(lasts)
        roles = {self._carried["times"]: "time"} if "times" in self._carried else {}
        cells = Cells(names, columns, range(before + 1, self._row + 1), "row", roles=roles)
        mark = mark and mark | {"readings": int(rows.readings["count"][first])}
        return cells._replace(is_open=self._source.live, is_wide=True, mark=mark)
