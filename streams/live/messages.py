"""Messages that each hold a row or a few: as JSON, in line protocol, or as delimited text."""

from collections.abc import Iterator
from contextlib import suppress

from grassroots.streams.base import BaseSource, Blocks
from grassroots.streams.formats.chunks import Chunk
from grassroots.streams.formats.lines import Chunks, Lines
from grassroots.streams.formats.records import json_rows
from grassroots.streams.limits import LINE_BYTES_MAX, POLL_S
from grassroots.streams.mailbox import Item, Mailbox
from grassroots.streams.tables.cells import BadRow
from grassroots.streams.tables.reader import Reader

MESSAGE_OVERHEAD_BYTES = 100
_BATCH_MESSAGES_MAX = 2000


def arrivals(inbox: Mailbox[Item], source: BaseSource) -> Iterator[list[Item]]:
    """What has arrived each time the reader comes back, even nothing, until either side closes."""
    while not source.closed.is_set() and (items := inbox.take(POLL_S)) is not None:
        for first in range(0, len(items) or 1, _BATCH_MESSAGES_MAX):
            yield items[first : first + _BATCH_MESSAGES_MAX]


def count_dropped(source: BaseSource) -> None:
    source.dropped += 1
    source.warn("dropped", f"messages come faster than they are used: {source.dropped} dropped")


def read_messages(batches: Iterator[list[bytes]], source: BaseSource) -> Blocks:
    reader = Reader(source)
    return reader.blocks(Lines(reader).begin(_chunks(batches, source)))


def _chunks(batches: Iterator[list[bytes]], source: BaseSource) -> Chunks:
    line = 0
    for batch in batches:
        texts = []
        for payload in batch:
            try:
                texts.append(_lines(payload_text(payload, source.reading.encoding)))
            except BadRow as error:
                source.reject("a message", error)
        yield (chunk := Chunk.of("".join(texts), line)) if texts else None
        line += len(chunk.lines) if texts else 0


def _lines(text: str) -> str:
    """One JSON value may be spread over several lines."""
    if "\n" in text and text[0] in "{[":
        with suppress(BadRow):
            json_rows(text)
            text = " ".join(text.splitlines())
    return f"{text}\n"


def payload_text(payload: bytes, encoding: str) -> str:
    if len(payload) > LINE_BYTES_MAX:
        raise BadRow(f"it is over the limit of {LINE_BYTES_MAX:,} bytes")
    try:
        return payload.decode(encoding).rstrip("\0").strip("\r\n")
    except UnicodeError:
        raise BadRow(f"it is not text in {encoding}") from None
