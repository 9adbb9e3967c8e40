"""Parquet files, through pyarrow."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.arrays import Batch, Stored, StoredSource
from grassroots.streams.base import Part
from grassroots.streams.limits import CHUNK_BYTES, block_rows


class ParquetSource(StoredSource):
    def __init__(self, path: Path, reading: Reading, part: Part | None = None) -> None:
        super().__init__(str(path), reading, part)
        self._path = path

    @contextmanager
    def _open_file(self) -> Iterator[Any]:
        try:
            import pyarrow
            import pyarrow.parquet
        except ImportError:
            raise DataError(f"{self.origin} needs: pip install 'grassroots[parquet]'") from None
        try:
            with self._path.open("rb") as raw:
                yield pyarrow.parquet.ParquetFile(raw, buffer_size=CHUNK_BYTES, pre_buffer=False)
        except pyarrow.ArrowException as error:
            raise DataError(f"{self.origin} is damaged or is not Parquet: {error}") from error

    @contextmanager
    def open(self) -> Iterator[Stored]:
        with self._open_file() as file:
            groups = [file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)]

            def batches(start: int, stop: int, size: int) -> Iterator[Batch]:
                group = row = 0
                while group < len(groups) and row + groups[group] <= start:
                    group, row = group + 1, row + groups[group]
                wanted = range(group, len(groups) if start < stop else group)
                for batch in file.iter_batches(
                    min(size, max(stop - start, 1000)), wanted, use_threads=False
                ):
                    first, last = max(start - row, 0), min(stop - row, len(batch))
                    if first < last:
                        yield [c.to_numpy(zero_copy_only=False) for c in _flat(batch[first:last])]
                    row += len(batch)
                    if row >= stop:
                        return

            names = _flat_names(file.schema_arrow.empty_table())
            yield Stored(names, sum(groups), len(names), batches)

    def copy_in_small_groups(self, target: Path) -> None:
        """A reader has to decode a group from its start, and often the whole file is one group."""
        with self._open_file() as file:
            import pyarrow.parquet

            with pyarrow.parquet.ParquetWriter(target, file.schema_arrow) as writer:
                for batch in file.iter_batches(8 * block_rows(len(file.schema_arrow))):
                    writer.write_batch(batch)


def _flat(batch: Any) -> list[Any]:
    """The columns, with a structure's fields as columns of their own."""

    def leaves(column: Any) -> list[Any]:
        if not hasattr(column, "field"):
            return [column]
        return [leaf for field in column.flatten() for leaf in leaves(field)]

    return [leaf for column in batch.columns for leaf in leaves(column)]


def _flat_names(table: Any) -> list[str]:
    while (flat := table.flatten()).column_names != table.column_names:
        table = flat
    return list(table.column_names)
