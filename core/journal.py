"""Arrays that are saved again and again, for little more than the bytes that changed.

An archive holds one whole state. Each later state is appended to a journal beside it, compressed
with the state before as the dictionary. A record that a power cut tore ends the journal, so what
is read is always a state that was once saved.
"""

import io
import os
import struct
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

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
_JOURNALLED_BYTES_MAX = 2**24


class Journal:
    """Both files are readable by their owner only."""

    def __init__(self, archive: Path, version: int) -> None:
        self.archive, self._journal = archive, archive.with_suffix(".journal")
        self._version = version
        self._last: bytes | None = None
        """The state that the files hold, if this process wrote them and no write has failed."""
        self._room = self._records = 0

    def read(self) -> tuple[dict[str, Array], int]:
        """The last state that was saved, and its format's version."""
        try:
            content = self.archive.read_bytes()
            records = self._journal.read_bytes() if self._journal.exists() else b""
        except OSError as error:
            raise StorageError(f"cannot read {error.filename}: {error.strerror}") from error
        return parse_archive(io.BytesIO(_replay(content, records)), self.archive, self._version)

    def write(self, arrays: Arrays, *, whole: bool = False) -> int:
        """Returns the bytes written. With `whole`, the archive alone then holds the state."""
        content, last, self._last = archive_bytes(arrays, self._version), self._last, None
        if whole or last is None or self._room <= 0 or self._records >= _RECORDS_MAX:
            write_atomically(self.archive, content, private=True)
            self._room, self._records = _GROWTH_MAX * len(content), 0
            self._append(b"")
            written = content
        else:
            record = _difference(content, last)
            self._append(written := _HEADER.pack(len(record), zlib.crc32(last)) + record)
            self._room, self._records = self._room - len(record), self._records + 1
        self._last = content if len(content) <= _JOURNALLED_BYTES_MAX else None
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
    window_log = max((len(content) + len(last)).bit_length(), 16)
    parameters = zstandard.ZstdCompressionParameters.from_level(
        1, window_log=window_log, hash_log=window_log - 4, write_checksum=1
    )
    compressor = zstandard.ZstdCompressor(
        dict_data=_dictionary(last), compression_params=parameters
    )
    return compressor.compress(content)


def _replay(content: bytes, records: bytes) -> bytes:
    start = 0
    while start + _HEADER.size < len(records):
        import zstandard

        length, follows = _HEADER.unpack_from(records, start)
        start += _HEADER.size
        # A journal that outlived its archive, as when a backup is restored over it, fails here.
        if follows != zlib.crc32(content):
            break
        try:
            decompressor = zstandard.ZstdDecompressor(dict_data=_dictionary(content))
            content = decompressor.decompress(records[start : start + length])
        except zstandard.ZstdError:
            break
        start += length
    return content
