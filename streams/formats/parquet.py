"""A Parquet file, or a folder of them, through pyarrow."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from grassroots.core.errors import DataError
from grassroots.streams.formats.arrays import table_cells
from grassroots.streams.limits import CHUNK_BYTES, block_rows
from grassroots.streams.tables.cells import Cells
from grassroots.streams.tables.clock import seconds
from grassroots.streams.tables.roles import is_time_name

_SUFFIXES = (".parquet", ".pq", ".parq", "")
_NUMERIC, _DATED = re.compile("u?int|float|double"), re.compile("timestamp|date")
_DATE_S_MIN = 5e8
"""A smaller number is a time elapsed, which may begin anew in each part."""


def parquet_cells(path: Path) -> Iterator[Cells]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise DataError(f"{path} needs: pip install 'grassroots[parquet]'") from None
    try:
        files = [f for f in path.rglob("[!._]*") if f.is_file() and f.suffix in _SUFFIXES]
        row = 0
        for name in _in_order(files, parquet.ParquetFile) if path.is_dir() else [path]:
            folders = name.relative_to(path).parent.parts
            keys = dict(unquote(part).split("=", 1) for part in folders if "=" in part)
            with name.open("rb") as raw:
                file = parquet.ParquetFile(raw, buffer_size=CHUNK_BYTES, pre_buffer=False)
                schema = file.schema_arrow
                # A DataFrame's index and the names of folders measure nothing.
                index = (schema.pandas_metadata or {}).get("index_columns", ())
                aside = [f.name for f in schema if f.name in index and _NUMERIC.match(str(f.type))]
                aside += [key for key, cell in keys.items() if cell.isdecimal()]
                roles = {name: "id" for name in aside if not is_time_name(name)}
                for batch in file.iter_batches(block_rows(len(schema)), use_threads=False):
                    columns: Any = {key: [cell] * len(batch) for key, cell in keys.items()}
                    columns |= _flat(batch.schema, batch.columns)
                    for cells in table_cells(columns, str(path), row):
                        yield cells._replace(roles=roles)
                    row += len(batch)
    except ArrowException as error:
        raise DataError(f"{path} is damaged or is not Parquet: {error}") from error


def _in_order(files: list[Path], open_file: Any) -> list[Path]:
    """By folder, and then by their first dates if all have one, since names may be random."""
    starts = {name: _first_date(open_file, name) for name in files}
    starts = {} if None in starts.values() else starts
    return sorted(files, key=lambda f: (_natural(f.parent), starts.get(f), _natural(f)))


def _first_date(open_file: Any, path: Path) -> float | None:
    with path.open("rb") as raw:
        file = open_file(raw, buffer_size=CHUNK_BYTES, pre_buffer=False)
        fields = file.schema_arrow
        names = [f.name for f in fields if is_time_name(f.name) or _DATED.match(str(f.type))]
        for batch in file.iter_batches(1, columns=names, use_threads=False):
            times = (seconds(str(column[0])) for column in batch.columns)
            return next((one for one, other in times if one == other > _DATE_S_MIN), None)
    return 0.0


def _natural(path: Path) -> list[Any]:
    """So that part-2 comes before part-10."""
    return [int(p) if i % 2 else p for i, p in enumerate(re.split(r"(\d+)", str(path)))]


def _flat(fields: Any, columns: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The columns, with a structure's fields as columns of their own, and times with their zone."""
    for field, column in zip(fields, columns, strict=True):
        if hasattr(column, "field"):
            yield from _flat(field.type, column.flatten(), f"{prefix}{field.name}.")
        elif getattr(field.type, "tz", None):
            yield prefix + field.name, column.to_pylist()
        else:
            yield prefix + field.name, column.to_numpy(zero_copy_only=False)
