"""Bytes from a file, an archive or a pipe, cut into chunks of whole lines."""

import codecs
import os
import re
import select
import stat
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from grassroots.core.errors import DataError
from grassroots.streams.base import BaseSource
from grassroots.streams.limits import CHUNK_BYTES, LINE_BYTES_MAX, POLL_S

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
ENCODING_HINT = "give its --encoding, such as cp1252 or utf-16"

_QUOTED = re.compile(rb'(?<![^,;|\t \r\n])"(?:[^"]++|"")*+("?)')


class Chunk(NamedTuple):
    data: bytes
    offset: int
    """How many bytes come before it, once decompressed and in UTF-8."""
    line: int
    """How many lines come before it."""

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    def after(self, lines: int) -> "Chunk":
        """What follows the first few lines."""
        head = self.data.splitlines(keepends=True)[:lines]
        size = sum(map(len, head))
        return Chunk(self.data[size:], self.offset + size, self.line + len(head))


def count_lines(data: bytes) -> int:
    """Of data that ends where a line does. NumPy counts faster, once there is enough to count."""
    if len(data) < 4096:
        return len(data.splitlines())
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in data:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return int(np.count_nonzero(ends))


def is_in_quotes(data: bytes) -> bool:
    """Whether the data ends inside a quoted cell."""
    if b'"' not in data or data.count(b'"') % 2 == 0:
        return False
    return _QUOTED.findall(data)[-1:] == [b""]


def is_plain(path: Path, encoding: str) -> bool:
    """Whether a chunk's offset is also its place in the file."""
    return path.suffix.lower() not in COMPRESSIONS and _is_utf8(encoding)


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def is_pipe(path: Path | None) -> bool:
    try:
        mode = (path.stat() if path else os.fstat(0)).st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


@contextmanager
def open_bytes(path: Path | None) -> Iterator[IO[bytes]]:
    """A file, or standard input. It is unbuffered, so a waiting reader holds no lock at exit."""
    with ExitStack() as stack:
        file = stack.enter_context(open(path or 0, "rb", buffering=0, closefd=path is not None))
        module = COMPRESSIONS.get(path.suffix.lower()) if path else None
        yield stack.enter_context(import_module(module).open(file)) if module else file


def pieces(file: IO[bytes], source: BaseSource, offset: int | None = None) -> Iterator[bytes]:
    """The file's bytes as UTF-8, from `offset` or else from where it stands.

    While a feed is silent, an empty piece comes every so often.
    """
    is_utf8 = _is_utf8(source.reading.encoding)
    if offset is not None:
        with _decompressing(source):
            file.seek(offset if is_utf8 else 0)
    raw, offset = _read(file, source), offset or 0
    if is_utf8:
        yield from raw
        return
    decoder = codecs.getincrementaldecoder(source.reading.encoding)()
    try:
        for piece in raw:
            data = decoder.decode(piece).encode()
            yield data[offset:]
            offset = max(0, offset - len(data))
        yield decoder.decode(b"", final=True).encode()[offset:]
    except UnicodeError as error:
        raise DataError(f"{source.origin} is not in {source.reading.encoding}: {error}") from None


def _read(file: IO[bytes], source: BaseSource) -> Iterator[bytes]:
    waits = not file.seekable()
    while not source.closed.is_set():
        data = None
        if not waits or select.select([file], [], [], POLL_S)[0]:
            with _decompressing(source):
                data = file.read(CHUNK_BYTES)
        if data == b"":
            return
        yield data or b""


@contextmanager
def _decompressing(source: BaseSource) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise DataError(f"{source.origin} is damaged or cut short: {error}") from error


def chunks(
    data: Iterator[bytes], source: BaseSource, offset: int = 0, line: int = 0
) -> Iterator[Chunk]:
    """Whole lines, as soon as they are whole. The last line of a file needs no newline.

    An empty piece gives an empty chunk, so that the reader of a silent feed can see the time.
    """
    held = b""
    is_overlong = False
    for piece in data:
        if not piece:
            yield Chunk(b"", offset, line)
            continue
        held += piece
        first_end = held.find(b"\n") + 1 or held.find(b"\r", 0, -1) + 1
        if not is_overlong and (first_end or len(held)) > LINE_BYTES_MAX:
            source.reject(f"line {line + 1}", f"it is over the limit of {LINE_BYTES_MAX:,} bytes")
            is_overlong = True
        if is_overlong:
            size = first_end or len(held)
            held, offset, line = held[size:], offset + size, line + bool(first_end)
            is_overlong = not first_end
        # A carriage return at the very end may be half of a CRLF.
        whole = held[: held.rfind(b"\n") + 1 or held.rfind(b"\r", 0, -1) + 1]
        if whole and (source.live or len(held) > 2 * LINE_BYTES_MAX or not is_in_quotes(whole)):
            yield Chunk(whole, offset, line)
            held, offset, line = held[len(whole) :], offset + len(whole), line + count_lines(whole)
    if held and not source.closed.is_set():
        yield Chunk(held, offset, line)


def decode(chunk: Chunk, source: BaseSource, *, is_trial: bool = False) -> str:
    """The chunk's lines, each ending in a newline. A line that is not text is left empty."""
    try:
        text = chunk.data.decode()
    except UnicodeDecodeError:
        lines = chunk.data.splitlines()
        for index, line in enumerate(lines):
            try:
                line.decode()
            except UnicodeDecodeError:
                # A feed that lost its header this way would go on under the wrong names.
                place, problem = f"line {chunk.line + index + 1}", f"not UTF-8: {ENCODING_HINT}"
                if is_trial and chunk.line + index == 0:
                    raise DataError(f"{source.origin}, {place}: {problem}") from None
                if not (is_trial and source.live):
                    source.reject(place, problem)
                lines[index] = b""
        text = b"\n".join(lines).decode() + "\n"
    return whole_lines(text)


def whole_lines(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined have a byte-order mark each, and DOS ends a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    return text if text.endswith("\n") else f"{text}\n"


def fingerprint(data: bytes) -> list[int]:
    return [len(data), zlib.crc32(data)]
