"""Messages that each hold a row or a few: as JSON, or as lines of delimited text."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from grassroots.core.errors import DataError
from grassroots.streams.base import BaseSource, Blocks
from grassroots.streams.chunks import whole_lines
from grassroots.streams.limits import (
    HEAD_BYTES_MAX,
    LINE_BYTES_MAX,
    POLL_S,
    SAMPLE_ROWS,
    block_rows,
)
from grassroots.streams.mailbox import Item, Mailbox
from grassroots.streams.tables.cells import BadRow
from grassroots.streams.tables.layout import find_layout
from grassroots.streams.tables.patience import Patience
from grassroots.streams.tables.records import Numbered, Records, decode_json, has_number, to_row
from grassroots.streams.tables.sections import Sections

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
    """The blocks of a source whose first message with a number in it sets the format."""
    polled = _texts(batches, source)
    texts = filter(None, polled)
    head: list[tuple[int, str]] = []
    patience = Patience(source)
    for batch in polled:
        if not (batch or patience.has_run_out):
            continue
        head += batch
        lines = "".join(text for _, text in head).split("\n")
        is_full = len(lines) > SAMPLE_ROWS or sum(map(len, lines)) > HEAD_BYTES_MAX
        if is_full:
            patience.end()
        rows = [row for _, row in _json_rows(head, None) if has_number(row)]
        if rows:
            if patience.wants_more(rows):
                continue
            records = Records(rows, source)
            yield from _announce(records, source)
            for messages in chain([head], texts):
                yield from _in_blocks(records, list(_json_rows(messages, source)))
        elif not any(map(_is_json, lines)) and (layout := find_layout(lines, source)):
            if patience.wants_more(layout.sample):
                continue
            table = Sections(layout, source)
            yield from _announce(table, source)
            line = layout.first_line
            for text in chain(["\n".join(lines[line:])], map(_joined, texts)):
                yield from table.parse(text, line)
                line += text.count("\n")
        elif is_full:
            raise DataError(f"{source.origin} sends no rows of numbers, as JSON or as text")
        elif len(head) > 2:
            source.warn("waiting", f"none of the {len(head)} messages so far is a row of numbers")


def _announce(parser: Records | Sections, source: BaseSource) -> Blocks:
    source.columns = parser.columns
    source.note(*parser.notes)
    yield None


def _in_blocks(records: Records, rows: list[Numbered]) -> Blocks:
    size = block_rows(len(records.columns))
    for first in range(0, len(rows), size):
        yield records.convert(rows[first : first + size], "message")


def _joined(messages: Iterable[tuple[int, str]]) -> str:
    return "".join(text for _, text in messages) or "\n"


def _texts(batches: Iterator[list[bytes]], source: BaseSource) -> Iterator[list[tuple[int, str]]]:
    number = 0
    for batch in batches:
        texts = []
        for payload in batch:
            number += 1
            try:
                texts.append((number, payload_text(payload, source.reading.encoding)))
            except BadRow as error:
                source.reject(f"message {number}", error)
        yield texts


def payload_text(payload: bytes, encoding: str) -> str:
    if len(payload) > LINE_BYTES_MAX:
        raise BadRow(f"it is over the limit of {LINE_BYTES_MAX:,} bytes")
    try:
        return whole_lines(payload.decode(encoding).rstrip("\0"))
    except UnicodeError:
        raise BadRow(f"it is not text in {encoding}") from None


def _is_json(text: str) -> bool:
    return text.lstrip().startswith(("{", "["))


def _json_rows(
    messages: Iterable[tuple[int, str]], source: BaseSource | None
) -> Iterator[Numbered]:
    for number, text in messages:
        try:
            yield from [(number, to_row(value)) for value in _json_values(text)]
        except BadRow as error:
            if source:
                source.reject(f"message {number}", error)


def _json_values(text: str) -> list[Any]:
    """A message is one row, a list of rows, or JSON Lines."""
    try:
        value = decode_json(text.strip())
    except BadRow:
        return [decode_json(line) for line in text.split("\n") if line.strip()]
    is_many = isinstance(value, list) and all(isinstance(row, dict | list) for row in value)
    return value if is_many else [value]
