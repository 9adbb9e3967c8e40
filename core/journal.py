"""Arrays that are saved again and again, for little more than the bytes that changed.

An archive holds one whole state. Each later state is appended to a journal beside it, compressed
with the entry before as the dictionary. A large array that is still the same object is only named.
A record that a power cut tore ends the journal, so what is read is always a state that was saved.
"""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import StorageError
from grassroots.core.files import archive_bytes, parse_archive, write_atomically

if TYPE_CHECKING:
    from zstandard import ZstdCompressionDict

# A record's length, and the checksum of the state that it follows.
_HEADER = struct.Struct("<QI")
# The archive is written anew once the journal is this many times as large, or this long.
_GROWTH_MAX = 4
_RECORDS_MAX = 200
# Zstandard's fast levels index no more of a dictionary than this.
_DICTIONARY_BYTES_MAX = 2**24
# An array of more than this is left out of a record while it is unchanged.
_LARGE_BYTES = 2**16
# From a window that any small state fits, to one that spans two of the largest dictionaries.
_WINDOW_LOG_MIN, _WINDOW_LOG_MAX = 16, 25
_UNCHANGED = "journal.unchanged"


class Journal:
    """Both files are readable by their owner only."""

    def __init__(self, archive: Path, version: int) -> None:
        self.archive, self._journal = archive, archive.with_suffix(".journal")
        self._version = version
        self._last: bytes | None = None
        """The start of the last entry, if this process wrote it and no write has failed since."""
        self._large: dict[str, Array] = {}
        self._room = self._records = 0

    def read(self) -> tuple[dict[str, Array], int]:
        """The last state that was saved, and its format's version."""
        try:
            content = self.archive.read_bytes()
            records = self._journal.read_bytes() if self._journal.exists() else b""
        except OSError as error:
            raise StorageError(f"cannot read {error.filename}: {error.strerror}") from error
        state: dict[str, Array] = {}
        for entry in _entries(content, records):
            arrays, version = parse_archive(io.BytesIO(entry), self.archive, self._version)
            unchanged = arrays.pop(_UNCHANGED).tolist() if _UNCHANGED in arrays else []
            state = arrays | {name: state[name] for name in unchanged}
        return state, version

    def write(self, arrays: Arrays, *, whole: bool = False) -> int:
        """Returns the bytes written. With `whole`, the archive alone then holds the state.

        An array that has been written must not be changed in place.
        """
        last, self._last = self._last, None
        if whole or last is None or self._room <= 0 or self._records >= _RECORDS_MAX:
            written = content = archive_bytes(arrays, self._version)
            write_atomically(self.archive, content, private=True)
            self._room, self._records = _GROWTH_MAX * len(content), 0
            self._append(b"")
        else:
            changed = {name: a for name, a in arrays.items() if self._large.get(name) is not a}
            unchanged = np.array([name for name in arrays if name not in changed], str)
            content = archive_bytes(changed | {_UNCHANGED: unchanged}, self._version)
            record = _difference(content, last)
            self._append(written := _HEADER.pack(len(record), zlib.crc32(last)) + record)
            self._room, self._records = self._room - len(record), self._records + 1
        self._last = content[:_DICTIONARY_BYTES_MAX]
        self._large = {name: array for name, array in arrays.items() if array.nbytes > _LARGE_BYTES}
        return len(written)

    def _append(self, record: bytes) -> None:
        """An empty record removes the journal."""
        try:
            if not record:
                self._journal.unlink(missing_ok=True)
                return
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            with os.fdopen(os.open(self._journal, flags, 0o600), "wb") as file:
                file.write(record)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise StorageError(f"cannot write {self._journal}: {error.strerror}") from error


def _dictionary(last: bytes) -> "ZstdCompressionDict":
    import zstandard

    return zstandard.ZstdCompressionDict(last, zstandard.DICT_TYPE_RAWCONTENT)


def _difference(content: bytes, last: bytes) -> bytes:
    import zstandard

    # The window must reach over both states, and the table must remember all of the last one.
    window_log = min(max((len(content) + len(last)).bit_length(), _WINDOW_LOG_MIN), _WINDOW_LOG_MAX)
    parameters = zstandard.ZstdCompressionParameters.from_level(
        1, window_log=window_log, hash_log=window_log - 4, write_checksum=1
    )
    compressor = zstandard.ZstdCompressor(
        dict_data=_dictionary(last), compression_params=parameters
    )
    return compressor.compress(content)


def _entries(content: bytes, records: bytes) -> Iterator[bytes]:
    yield content
    start = 0
    while start + _HEADER.size < len(records):
        import zstandard

        length, follows = _HEADER.unpack_from(records, start)
        start += _HEADER.size
        # A journal that outlived its archive, as when a backup is restored over it, fails here.
        if follows != zlib.crc32(content := content[:_DICTIONARY_BYTES_MAX]):
            break
        try:
            decompressor = zstandard.ZstdDecompressor(dict_data=_dictionary(content))
            content = decompressor.decompress(records[start : start + length])
        except zstandard.ZstdError:
            break
        start += length
        yield content
