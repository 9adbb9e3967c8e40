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
from grassroots.streams.tables.roles import is_time_name

_SUFFIXES = (".parquet", ".pq", ".parq", "")
_NUMERIC = re.compile("u?int|float|double")


def parquet_cells(path: Path) -> Iterator[Cells]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise DataError(f"{path} needs: pip install 'grassroots[parquet]'") from None
    try:
        files = [f for f in path.rglob("[!._]*") if f.is_file() and f.suffix in _SUFFIXES]
        row = 0
        for name in sorted(files if path.is_dir() else [path], key=_in_order):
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
                    columns = {key: [cell] * len(batch) for key, cell in keys.items()}
                    for cells in table_cells(
                        columns | dict(_flat(batch.schema, batch.columns)), str(path), row
                    ):
                        yield cells._replace(roles=roles)
                    row += len(batch)
    except ArrowException as error:
        raise DataError(f"{path} is damaged or is not Parquet: {error}") from error


def _in_order(path: Path) -> list[Any]:
    """So that part-2 comes before part-10."""
    return [
        int(piece) if index % 2 else piece
        for index, piece in enumerate(re.split(r"(\d+)", str(path)))
    ]


def _flat(fields: Any, columns: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The columns, with a structure's fields as columns of their own, and times with their zone."""
    for field, column in zip(fields, columns, strict=True):
        if hasattr(column, "field"):
            yield from _flat(field.type, column.flatten(), f"{prefix}{field.name}.")
        elif getattr(field.type, "tz", None):
            yield prefix + field.name, column.to_pylist()
        else:
            yield prefix + field.name, column.to_numpy(zero_copy_only=False)
