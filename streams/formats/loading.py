"""A whole chunk of delimited text to cells, by one call to NumPy's parser in C.

That parser knows only plain numbers. So the sensors' other cells, such as gaps and words, are found
by their last character, lifted out, and handed on as text.
"""

import re
from itertools import compress, groupby
from typing import Any

import numpy as np

from grassroots.core.arrays import Array
from grassroots.streams.formats.chunks import Chunk
from grassroots.streams.formats.layout import Layout
from grassroots.streams.formats.splitting import BLANK
from grassroots.streams.tables.cells import Cells, Numbers
from grassroots.streams.tables.schema import Schema

_SUMS = "(?:grand |sub)?totals?|sum|summe|gesamt|mean|average|avg|min(?:imum)?|max(?:imum)?"
SUMMARY = re.compile(rf'"?(?:{_SUMS}):?"?\s*(?:[,;|\t]|\s[-\d])', re.I)
_NOT_A_ROW = re.compile(rf'\n[\s,;|]*+(?:"?#|{SUMMARY.pattern})', re.I)
_HAS_FIGURES = re.compile(r"(?<![\w(\[])\d").search
_QUOTED = re.compile(r'^ *"([^"\n]*)"$', re.M)
_SWAP_MARKS = str.maketrans(",.", ".,")


class Loader:
    """It gives None for a chunk that needs a closer look, and never a wrong cell."""

    def __init__(self, layout: Layout, schema: Schema) -> None:
        self.schema, self._layout = schema, layout
        self._sensors, numeric = np.sort(schema.sensors), {*schema.sensors}
        self._is_in_order = schema.sensors == sorted(numeric)
        self._texts = {*schema.times, *schema.watched, *schema.keys, *schema.tags.values()}
        self._is_usable = bool(numeric) and numeric.isdisjoint(self._texts)
        self._can_lift = layout.separator.isascii() and layout.separator != BLANK
        self._is_lifting = False
        # A field for every cell, because NumPy counts a row's cells only if it reads them all.
        kinds = dict.fromkeys(self._texts, "O") | dict.fromkeys(numeric, "f8")
        fields: list[Any] = []
        for kind, run in groupby(range(layout.width), lambda index: kinds.get(index, "U1")):
            indices = list(run)
            whole = [(f"{kind}{indices[0]}", kind, (len(indices),))]
            fields += [(f"O{index}", kind) for index in indices] if kind == "O" else whole
        self._dtype = np.dtype(fields)
        self._runs = [field[0] for field in fields if field[1] == "f8"]

    def load(self, chunk: Chunk, decimal: str | None) -> Cells | None:
        lines, is_swapped = chunk.lines, decimal == ","
        places: Any = range(chunk.line + 1, chunk.line + len(lines) + 1)
        if not all(lines):
            places, lines = list(compress(places, lines)), list(filter(None, lines))
        is_blank = not any(map(str.strip, lines))
        if is_blank or not self._is_usable or decimal == self._layout.separator:
            return None
        if (self._is_lifting or self._sensors[0]) and _NOT_A_ROW.search(f"\n{chunk.text}"):
            return None
        try:
            table, odd_at, odd = self._load(lines, is_swapped)
        except ValueError:
            if self._is_lifting or not self._can_lift:
                return None
            self._is_lifting = True
            return self.load(chunk, decimal)
        runs = [table[name] for name in self._runs]
        matrix = np.ascontiguousarray(runs[0]) if len(runs) == 1 else np.concatenate(runs, axis=1)
        if not self._is_in_order:
            places_wanted = np.argsort(self.schema.sensors)
            odd_at += places_wanted[odd_at % len(places_wanted)] - odd_at % len(places_wanted)
            matrix = matrix.take(np.argsort(places_wanted), axis=1)
        texts: list[Any] = [()] * self._layout.width
        for index in self._texts:
            texts[index] = table[f"O{index}"].tolist()
            if '"' in (joined := "\n".join(texts[index])):
                return None
            if is_swapped:
                texts[index] = joined.translate(_SWAP_MARKS).split("\n")
        return Cells(self._layout.names, texts, places, numbers=Numbers(matrix, odd_at, odd))

    def _load(self, lines: list[str], is_swapped: bool) -> tuple[Array, Array, list[str]]:
        """Raises `ValueError`."""
        count, separator = len(lines), self._layout.separator
        odd_at, odd = np.empty(0, np.intp), list[str]()
        if self._is_lifting or is_swapped:
            text = "\n".join(lines)
            if self._is_lifting:
                text, odd_at, odd = self._lift(text, lines)
            lines = (text.translate(_SWAP_MARKS) if is_swapped else text).split("\n")
        delimiter = None if separator == BLANK else separator
        table = np.loadtxt(
            lines, self._dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=1
        )
        if len(table) != count:
            raise ValueError("a quoted cell spans lines")
        return table, odd_at, odd

    def _lift(self, text: str, lines: list[str]) -> tuple[str, Array, list[str]]:
        """The text with 0 for each odd cell, where those were among the sensors', and the cells."""
        raw = f"\n{text}\n".encode()
        data, shape = np.frombuffer(raw, np.uint8), (len(lines), self._layout.width)
        edges = np.flatnonzero((data == ord(self._layout.separator)) | (data == ord("\n")))
        if '"' in text:
            edges = edges[np.searchsorted(np.flatnonzero(data == ord('"')), edges) % 2 == 0]
        is_odd = (data[edges[1:] - 1] - ord("0") > 9).reshape(shape)[:, self._sensors]
        if self.schema.units and not self.schema.keys:
            is_odd |= np.isin(self._sensors, list(self.schema.units))
        # A line without any number may be empty, or a header.
        if not all(_HAS_FIGURES(lines[row]) for row in np.flatnonzero(is_odd.all(axis=1)).tolist()):
            raise ValueError("a line is no row")
        rows, columns = np.divmod(odd_at := np.flatnonzero(is_odd), len(self._sensors))
        cells = rows * shape[1] + self._sensors[columns]
        starts, stops = (edges[cells] + 1).tolist(), edges[cells + 1].tolist()
        odd = b"\n".join([raw[a:b] for a, b in zip(starts, stops, strict=True)])
        kept = b"0".join([raw[a:b] for a, b in zip([1, *stops], [*starts, -1], strict=True)])
        lifted = _QUOTED.sub(r"\1", odd.decode()) if '"' in text else odd.decode()
        return kept.decode(), odd_at, lifted.split("\n") if starts else []
