"""A sheet of a workbook. It has titles and totals as text does, and so is read as text is."""

import csv
import datetime
import io
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.formats.arrays import choose
from grassroots.streams.text import TextSource

_RIVAL_SHARE = 0.1
"""Of the largest sheet's numbers. A sheet with fewer is a cover or a summary."""


class ExcelSource(TextSource):
    is_slow_to_start = True

    def __init__(self, path: Path, reading: Reading) -> None:
        form = {"separator": "\t", "encoding": "utf-8", "decimal": reading.decimal or "."}
        super().__init__(path, reading.model_copy(update=form))
        self._book = path

    def open(self) -> IO[bytes]:
        try:
            from python_calamine import CalamineError, CalamineWorkbook
        except ImportError:
            raise DataError(f"{self.origin} needs: pip install 'grassroots[excel]'") from None
        try:
            with self._book.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
                get = partial(book.get_sheet_by_name, load_merged_cells=False)
                sheets = {name: get(name).to_python(False) for name in book.sheet_names}
        except CalamineError as error:
            raise DataError(f"{self.origin} is damaged or is not a workbook: {error}") from error
        sizes = {name: sum(type(c) is float for c in chain(*rows)) for name, rows in sheets.items()}
        sizes = sizes if any(sizes.values()) else {name: len(rows) for name, rows in sheets.items()}
        tables = [name for name in sizes if sizes[name] >= _RIVAL_SHARE * max(sizes.values())]
        shapes = {name: f"({len(rows):,} rows)" for name, rows in sheets.items()}
        rows = sheets[choose(shapes, tables, self.reading.sheet, self._book)]
        columns = [self._texts(column) for column in zip(*rows, strict=True)]
        csv.writer(text := io.StringIO(), delimiter="\t").writerows(zip(*columns, strict=True))
        return io.BytesIO(text.getvalue().encode())

    def _texts(self, column: Sequence[Any]) -> Iterator[str]:
        has_clock = datetime.datetime in map(type, column)
        for cell in column:
            if type(cell) is float:
                yield str(cell).removesuffix(".0").replace(".", self.reading.decimal or ".")
            else:  # The library gives midnight as a day.
                is_midnight = has_clock and type(cell) is datetime.date
                yield " ".join(str(cell).split()) + " 00:00:00" * is_midnight
