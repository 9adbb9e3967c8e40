"""Text from a file, an archive or a pipe, cut into chunks of whole lines."""

import codecs
import re
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import IO, Any, NamedTuple

from grassroots.core.errors import DataError
from grassroots.streams.limits import CHUNK_BYTES, LINE_BYTES_MAX
from grassroots.streams.source import Source
from grassroots.streams.tables.schema import ENCODING_HINT
from grassroots.streams.waiting import WAIT_S_MAX

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}

_QUOTED = re.compile(r'(?<![^,;|\t \r\n])"(?:[^"]++|"")*+("?)')
# After a power cut, the blocks that were never written read as NULs.
_UNWRITTEN = re.compile(r"^[^\n\0]*+\0{2,}|^\0", re.M)
# Marks are lodged with neighbours, and the checksum of one short line would give that line away.
_CONTEXT_BYTES = 4096
_LENIENT = "surrogateescape"


class Chunk(NamedTuple):
    text: str
    lines: list[str]
    line: int
    """How many lines come before it."""
    mark: dict[str, Any] | None = None
    """Where it starts, with a checksum of it and of what comes before it."""
    is_unfinished: bool = False
    """Whether it is a last line without its end, which may have lost more than that."""

    @classmethod
    def of(cls, text: str, line: int, mark: dict[str, Any] | None = None) -> "Chunk":
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        # Files that were joined have a byte-order mark each, and DOS ends a file with Ctrl-Z.
        text = text.replace("\ufeff", "").removesuffix("\x1a")
        text = _UNWRITTEN.sub("", text) if "\0" in text else text
        lines = text.split("\n")
        return cls(text, lines if lines[-1] else lines[:-1], line, mark, bool(lines[-1]))


@contextmanager
def open_bytes(path: Path | None) -> Iterator[IO[bytes]]:
    """A file, or standard input. It is unbuffered, so a waiting reader holds no lock at exit."""
    with ExitStack() as stack:
        file = stack.enter_context(open(path or 0, "rb", buffering=0, closefd=path is not None))
        module = COMPRESSIONS.get(path.suffix.lower()) if path else None
        yield stack.enter_context(import_module(module).open(file)) if module else file


def _utf8(text: str) -> bytes:
    """Offsets and checksums are of this, whatever the encoding."""
    return text.encode(errors=_LENIENT)


def _bytes(file: IO[bytes], source: Source) -> Iterator[bytes]:
    """A feed that is silent until a deadline gives none."""
    with nullcontext() if file.seekable() else source.waiting.selecting() as select:
        while not source.closed.is_set():
            data = file.read(CHUNK_BYTES) if select is None or select(file, WAIT_S_MAX) else None
            if data == b"":
                return
            yield data or b""


def _pieces(file: IO[bytes], source: Source, offset: int, errors: str) -> Iterator[str]:
    """The text from `offset` on."""
    codec = codecs.lookup(source.reading.encoding)
    decoder = codec.incrementaldecoder(errors)
    skip = 0 if codec.name == "utf-8" else offset
    try:
        if file.seekable():
            file.seek(offset - skip)
        for data in _bytes(file, source):
            text = decoder.decode(data)
            if skip:
                data = _utf8(text)
                text, skip = data[skip:].decode(errors=errors), max(0, skip - len(data))
            yield text
    except UnicodeError as error:
        raise DataError(f"{source.origin} is not in {codec.name}: {ENCODING_HINT}") from error
    except OSError:
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise DataError(f"{source.origin} is damaged or cut short: {error}") from error


def _span(file: IO[bytes], source: Source, start: int, size: int) -> bytes:
    """It may begin and end within a character."""
    data, pieces = b"", _pieces(file, source, start, _LENIENT)
    while len(data) < size and (piece := next(pieces, None)) is not None:
        data += _utf8(piece)
    return data[:size]


def holds(file: IO[bytes], source: Source, mark: Any) -> bool:
    """Whether the file still has the text that `mark` was made from."""
    if not isinstance(mark, dict) or "chunk" not in mark:
        return False
    data = _span(file, source, mark["offset"] - mark.get("before", 0), mark["chunk"][0])
    return bool([len(data), zlib.crc32(data)] == mark["chunk"])


def chunks(
    file: IO[bytes], source: Source, offset: int = 0, line: int = 0
) -> Iterator[Chunk | None]:
    """Whole lines, as soon as they are whole, and None while a feed is silent."""
    is_file, held, is_overlong = file.seekable(), "", False
    before = _span(file, source, max(0, offset - _CONTEXT_BYTES), min(offset, _CONTEXT_BYTES))

    def cut(text: str) -> Chunk:
        nonlocal offset, line, before
        mark: dict[str, Any] | None = None
        if is_file:
            data = _utf8(text)
            mark = {"offset": offset, "line": line, "before": len(before)}
            mark |= {"chunk": [len(before) + len(data), zlib.crc32(data, zlib.crc32(before))]}
            offset, before = offset + len(data), (before + data[-_CONTEXT_BYTES:])[-_CONTEXT_BYTES:]
        chunk = Chunk.of(text, line, mark)
        if "\0" in text and "\0\0" in text:
            source.remark("cut", "passed over NUL bytes, and the line that they had cut short")
        line += len(chunk.lines) - chunk.is_unfinished
        return chunk

    # In a feed, a stray byte must cost no more than its line.
    for piece in _pieces(file, source, offset, _LENIENT if source.live else "strict"):
        held += piece
        first_end = held.find("\n") + 1 or held.find("\r", 0, -1) + 1
        if not is_overlong and (first_end or len(held)) > LINE_BYTES_MAX:
            source.reject(f"line {line + 1}", f"it is over the limit of {LINE_BYTES_MAX:,} bytes")
            is_overlong = True
        if is_overlong:
            cut(held[: first_end or len(held)])
            held, is_overlong = held[first_end or len(held) :], not first_end
        # A carriage return at the very end may be half of a CRLF.
        end = held.rfind("\n") + 1 or held.rfind("\r", 0, -1) + 1
        whole = held if held.endswith("\0\0") else held[:end]
        if whole and (source.live or len(held) > 2 * LINE_BYTES_MAX or not _is_in_quotes(whole)):
            held = held[len(whole) :]
            yield cut(whole)
        elif not piece:
            yield None
    if held and not source.closed.is_set():
        yield cut(held)


def _is_in_quotes(text: str) -> bool:
    return '"' in text and text.count('"') % 2 == 1 and _QUOTED.findall(text)[-1:] == [""]
