"""Messages that each hold a row or a few: as JSON, in line protocol, or as delimited text.

Each is decoded by its own format. A run of messages of one form is then read as one table, and the
next run as another, so that no message fixes the form for good. Once several topics report, all
that follows is one long table of their readings.
"""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, takewhile, tee
from operator import itemgetter
from typing import Any, NamedTuple

from grassroots.core.errors import DataError
from grassroots.core.limits import FEATURES_MAX
from grassroots.streams import limits
from grassroots.streams.block import Position
from grassroots.streams.formats.chunks import Chunk
from grassroots.streams.formats.headers import remember
from grassroots.streams.formats.lines import Lines
from grassroots.streams.formats.records import POINT, Points, Records, json_rows
from grassroots.streams.live.topics import Part, Topics, is_bare
from grassroots.streams.mailbox import Mailbox, arrivals
from grassroots.streams.source import Blocks, Source
from grassroots.streams.tables.cells import BadRow, Batches, Cells
from grassroots.streams.tables.reader import Reader

_OVERHEAD_BYTES = 200
_CONVINCING_ROWS = 3
"""Fewer rows of another form than this are bad messages."""
_READINGS = "readings"


class Message(NamedTuple):
    payload: bytes
    topic: str = ""
    """Empty unless topics name the sensors."""
    at: float = 0.0
    """When it arrived, as a Unix time."""
    number: int = 0
    """Its place in a backlog, if it can be read again."""


class Inbox(Mailbox[Message]):
    def __init__(self, source: Source) -> None:
        super().__init__(limits.INBOX_BYTES)
        self._source = source

    def admits(self, message: Message) -> bool:
        """For a sender that cannot be held back: whether there is room, or its rows are lost."""
        if not self.is_full:
            return True
        source, payload = self._source, message.payload
        rows = len(payload.splitlines())
        with suppress(BadRow):
            rows = len(json_rows(payload.decode(source.reading.encoding, "replace")))
        source.dropped += rows
        source.warn("dropped", f"rows come faster than they are used: {source.dropped} dropped")
        return False

    def deliver(self, message: Message) -> None:
        """Waits for room."""
        self.put(message, len(message.payload) + _OVERHEAD_BYTES, None)

    def batches(self) -> Iterator[list[Message]]:
        for batch in arrivals(self, self._source):
            self._source.lag_s = time.time() - batch[0].at if batch else 0.0
            yield batch
            self._source.lag_s = 0.0


def read_messages(
    batches: Iterator[Sequence[Message]], source: Source, position: Position | None = None
) -> Blocks:
    """With a `position`, the batches begin at the message that it marks."""
    reader, topics = Reader(source), Topics(source, position.mark if position else {})
    runs = groupby(_runs(_Decoder(reader).parts(batches), topics, source), itemgetter(0))
    for index, (form, run) in enumerate(runs):
        parts = map(itemgetter(1), run)
        rows = (part and topics.marked(part.cells) for part in parts)
        cells = topics.readings(parts) if form == _READINGS else rows
        if index:
            yield from filter(None, reader.blocks(cells))
        elif position:
            yield from reader.blocks((twice := [*tee(cells)]).pop(), (position, twice.pop()))
        else:
            yield from reader.blocks(cells)


def _runs(
    parts: Iterator[Part | None], topics: Topics, source: Source
) -> Iterator[tuple[Any, Part | None]]:
    """Each part with the form that is in force. Those of another are held until it is decided."""
    form: Any = None
    held: list[Part] = []
    until = math.inf
    for part in parts:
        if part and not topics.is_status(part):
            held.append(part)
            until = min(until, time.monotonic() + limits.FEED_WAIT_S)
        elif form and not part:
            yield form, None
        is_late = form is None and (topics.is_resumed or source.waiting.has_come(topics, until))
        # The first device to speak may not be the only one.
        if not held or (form is None and held[0].topic and not is_late):
            continue
        if topics.are_many(held):
            form = _READINGS
        elif held[-1].form != form:
            votes = Counter(part.form for part in reversed(held) for _ in part.cells.places)
            if not (is_late or max(votes.values()) >= _CONVINCING_ROWS):
                continue
            form = votes.most_common(1)[0][0]
        for one in held:
            if form in (_READINGS, one.form):
                yield form, one
            else:
                source.reject_all("line", one.cells.places, "it is not of the other rows' form")
        held = []
        if not part:
            yield form, None


class _Decoder:
    """Keeps apart what each topic has said in each format, such as its header."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._source = reader, reader.source
        self._lines: dict[str, Counter[Any]] = defaultdict(Counter)
        self._formats: dict[tuple[str, Any], Any] = {}
        self._texts: dict[str, tuple[deque[Chunk], Batches]] = {}

    def parts(self, batches: Iterator[Sequence[Message]]) -> Iterator[Part | None]:
        period = self._source.reading.period or 1.0
        for batch in batches:
            texts = filter(None, map(self._text, batch))
            for _, group in groupby(texts, lambda t: (t[0].topic, t[0].at // period, t[1])):
                messages, (kind, *_), lines = zip(*group, strict=True)
                _, topic, at, number = messages[0]
                line = self._lines[topic][kind]
                mark = {"offset": number, "line": line, "fleeting": True} if number else None
                chunk = Chunk.of("\n".join([*lines, ""]), line, mark)
                self._lines[topic][kind] += len(chunk.lines)
                yield from (Part(topic, at, c) for c in self._cells(topic, kind, chunk) if c.places)
            for topic in list(self._texts):
                yield from (Part(topic, time.time(), c) for c in self._delimited(topic) if c.places)
            yield None

    def _text(self, message: Message) -> tuple[Message, Any, str] | None:
        """The message, its format and its lines."""
        try:
            if len(message.payload) > limits.LINE_BYTES_MAX:
                raise BadRow(f"it is over the limit of {limits.LINE_BYTES_MAX:,} bytes")
            if len(self._lines) > FEATURES_MAX and message.topic not in self._lines:
                raise BadRow(f"its topic is past the limit of {FEATURES_MAX:,}")
            text = message.payload.decode(self._source.reading.encoding).strip("\ufeff\0\r\n")
        except (BadRow, UnicodeError) as error:
            self._source.reject("a message", error)
            return None
        if text.lstrip().startswith(("{", "[")):
            with suppress(BadRow):  # One value may be spread over several lines.
                text = " ".join(text.splitlines()) if "\n" in text and json_rows(text) else text
            return message, Records, text
        if POINT.match(text):
            return message, Points, text
        is_value = message.topic and is_bare(message.topic, text, self._source.reading)
        return message, Cells if is_value else Lines, text

    def _cells(self, topic: str, kind: Any, chunk: Chunk) -> Iterator[Cells]:
        if kind is Cells:
            values = [line.strip('" ') for line in chunk.lines]
            yield Cells(("value",), [values], range(len(values)), mark=chunk.mark)
        elif kind is Lines:
            if topic not in self._texts:
                waiting: deque[Chunk] = deque()
                self._texts[topic] = waiting, self._text_cells(topic, waiting)
            self._texts[topic][0].append(chunk)
            yield from self._delimited(topic)
        else:
            yield from self._formats.setdefault((topic, kind), kind(self._source)).cells(chunk)

    def _text_cells(self, topic: str, waiting: deque[Chunk]) -> Batches:
        # Under a wildcard the schema is not this topic's, and must not guide its decoding.
        lines, names = Lines(Reader(self._source) if topic else self._reader), None
        lines.inherit(topic, (waiting[0].mark or {}).get("offset", math.inf))
        for cells in lines.begin(iter(lambda: waiting.popleft() if waiting else None, ...)):
            if cells and lines.layout and names != (names := lines.layout.names) and names:
                remember(self._source, topic, lines.layout, (cells.mark or {}).get("offset", 0))
            yield cells

    def _delimited(self, topic: str) -> Iterator[Cells]:
        try:
            yield from filter(None, takewhile(bool, self._texts[topic][1]))
        except DataError as error:
            del self._texts[topic], self._lines[topic][Lines]
            self._source.reject("some messages", error)
