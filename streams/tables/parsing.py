"""Cells to numbers and times, strictly by a schema. Nothing is guessed here."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from grassroots.core.arrays import Array
from grassroots.core.columns import quote
from grassroots.core.limits import MAGNITUDE_MAX
from grassroots.streams.tables.cells import BadRow, Cells, Numbers
from grassroots.streams.tables.notation import Notation, is_number
from grassroots.streams.tables.schema import Schema

Problems = dict[int, str]
"""Why some rows are bad, by their indices."""

_PLAIN_TYPES = {float, int, bool, type(None)}
_PLAIN_RUN = {
    decimal: re.compile(rf"(?:-?\d++(?:{mark}\d++)?+(?:[eE][-+]?\d++)?+\n)*+", re.A).match
    for decimal, mark in ((".", r"\."), (",", ","), (None, ""))
}
_TOO_LARGE = f"is beyond the limit of ±{MAGNITUDE_MAX:g}; if it means a gap, name it in --missing"
_TIME_CHARS_MAX = 80
"""An array of text is as wide as its longest cell, and no time is longer than this."""


def parse_numbers(numbers: Numbers, schema: Schema, notation: Notation) -> tuple[Array, Problems]:
    """The (m, n) readings, with NaN for a gap or a bad cell."""
    rows, odd_at, odd = numbers
    problems: Problems = {}

    def complain(at: int, cell: object, problem: object) -> float:
        row, column = divmod(at, rows.shape[1])
        name = quote(schema.columns[column])
        problems.setdefault(row, f"{quote(cell)} in column {name} {problem}")
        return np.nan

    if odd:
        notation.settle(odd)
        values, units, width = [], [*map(schema.units.get, schema.sensors)], len(schema.sensors)
        for at, cell in zip(odd_at.tolist(), odd, strict=True):
            try:
                values.append(np.nan if cell == "" else notation.number(cell, units[at % width]))
            except BadRow as error:
                values.append(complain(at, cell, error))
        rows.flat[odd_at] = values
    for marker in notation.markers:
        rows[rows == marker] = np.nan
    # Where there is no gap, the sum of squares is the quickest proof that nothing is too large.
    if not np.vdot(rows, rows) <= MAGNITUDE_MAX**2:
        for at in np.flatnonzero(np.abs(rows) > MAGNITUDE_MAX).tolist():
            rows.flat[at] = complain(at, rows.flat[at], _TOO_LARGE)
    return rows, problems


def read_plain(cells: Cells, schema: Schema, notation: Notation) -> Numbers:
    if cells.numbers:
        return cells.numbers
    columns, sensors = cells.columns, schema.sensors
    if isinstance(columns, np.ndarray) and columns.dtype.kind in "biuf":
        is_all = len(sensors) == len(columns) and sensors == sorted(sensors)
        return Numbers(np.array((columns if is_all else columns[sensors]).T, float, order="C"))
    chosen = [columns[index] for index in sensors if index < len(columns)]
    kinds = {*map(type, chosen)} if len(chosen) == len(sensors) else set()
    if kinds == {np.ndarray} and all(column.dtype.kind in "biuf" for column in chosen):
        return Numbers(np.stack(chosen, axis=1, dtype=float))
    flat = list(chain.from_iterable(chosen if kinds == {tuple} else map(cells.values, sensors)))
    types, shape = {*map(type, flat)}, (len(sensors), len(cells.places))
    if types <= _PLAIN_TYPES:
        with suppress(OverflowError):
            return Numbers(np.array(flat, float).reshape(shape).T.copy())
    odd_at = _odd_places(flat, notation.decimal) if types == {str} else range(len(flat))
    odd = [flat[at] for at in odd_at]
    for at in odd_at:
        flat[at] = "0"
    numbers = np.array("\n".join(flat).replace(",", ".").split("\n"), float).reshape(shape)
    columns, rows = np.divmod(np.array(odd_at, np.intp), shape[1])
    return Numbers(numbers.T.copy(), rows * shape[0] + columns, odd)


def _odd_places(cells: list[str], decimal: str | None) -> Sequence[int]:
    """Of the cells that are no plain numbers. One match passes over each run of those that are."""
    text, places, start, at = "\n".join([*cells, ""]), [], 0, 0
    if text.count("\n") > len(cells):
        return range(len(cells))
    while (run := _PLAIN_RUN[decimal](text, start)) and run.end() < len(text):
        places.append(at := at + text.count("\n", start, run.end()))
        start, at = run.end() + len(cells[at]) + 1, at + 1
    return places


def parse_times(cells: Cells, schema: Schema) -> list[str] | None:
    """One text for each row, from the columns that hold its time."""
    if not schema.times:
        return None
    parts = list(map(cells.texts, schema.times))
    times = parts[0] if schema.time_format == "{}" else list(map(schema.time_format.format, *parts))
    is_short = max(map(len, times), default=0) <= _TIME_CHARS_MAX
    return times if is_short else [time[:_TIME_CHARS_MAX] for time in times]


def stray_numbers(cells: Cells, schema: Schema) -> Problems:
    """The first number in each column that began as text."""
    problems = {}
    for index in schema.watched:
        texts = cells.texts(index)
        for cell in [cell for cell in dict.fromkeys(texts) if is_number(cell)][:1]:
            problems[texts.index(cell)] = (
                f"column {quote(schema.names[index])} began without numbers, and now holds "
                f"{quote(cell)}: name it in --columns, or --exclude it"
            )
    return problems
