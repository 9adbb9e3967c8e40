"""A Parquet file, or a folder of them, through pyarrow."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grassroots.core.errors import DataError
from grassroots.streams.formats.arrays import table_cells
from grassroots.streams.limits import CHUNK_BYTES, block_rows
from grassroots.streams.tables.cells import Cells
from grassroots.streams.tables.roles import is_time_name


def parquet_cells(path: Path) -> Iterator[Cells]:
    try:
        import pyarrow
        from pyarrow import dataset
    except ImportError:
        raise DataError(f"{path} needs: pip install 'grassroots[parquet]'") from None
    streamed = dataset.ParquetFileFormat(
        use_buffered_stream=True, buffer_size=CHUNK_BYTES, pre_buffer=False
    )
    path.stat()
    try:
        found = dataset.dataset(
            path, format=streamed, partitioning="hive" if path.is_dir() else None
        )
        files = sorted(found.get_fragments(), key=lambda file: _in_order(file.path))
        schemas = [found.schema, *(file.physical_schema for file in files)]
        schema, row = pyarrow.unify_schemas(schemas, promote_options="permissive"), 0
        # A DataFrame's index and the names of folders measure nothing.
        aside = {*map(str, (schema.pandas_metadata or {}).get("index_columns", ()))}
        aside |= {*schema.names}.difference(*(schema.names for schema in schemas[1:]))
        numeric = (
            field.name
            for field in schema
            if pyarrow.types.is_primitive(field.type) and not pyarrow.types.is_temporal(field.type)
        )
        roles = {name: "counter" for name in numeric if name in aside and not is_time_name(name)}
        options = {"batch_readahead": 0, "fragment_readahead": 0, "use_threads": False}
        for file in files:
            for batch in file.to_batches(schema, batch_size=block_rows(len(schema)), **options):
                columns = _flat(pyarrow.Table.from_batches([batch]))
                yield from (c._replace(roles=roles) for c in table_cells(columns, str(path), row))
                row += len(batch)
    except pyarrow.ArrowException as error:
        raise DataError(f"{path} is damaged or is not Parquet: {error}") from error


def _in_order(name: str) -> list[Any]:
    """So that part-2 comes before part-10."""
    return [
        int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))
    ]


def _flat(table: Any) -> dict[str, Any]:
    """The columns, with a structure's fields as columns of their own, and times with their zone."""
    while (flat := table.flatten()).column_names != table.column_names:
        table = flat
    return {
        name: column.to_pylist() if getattr(column.type, "tz", None) else column.to_numpy()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
