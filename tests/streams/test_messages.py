"""However messages are batched, and wherever a reader resumes, it gives each row once."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grassroots.core.errors import StorageError
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Position
from grassroots.streams.live.messages import Message, read_messages
from grassroots.streams.source import Source

WRITERS = {
    "objects": lambda rows: json.dumps([{"a": a, "b": b} for a, b in rows], indent=1),
    "lists": json.dumps,
    "text": lambda rows: "\n".join(["a,b", *(f"{a},{b}" for a, b in rows)]),
    "points": lambda rows: "\n".join(f"m a={a},b={b} {1_800_000_000 + int(b)}" for a, b in rows),
}


class Replay(Source):
    live = True

    def __init__(self, messages, cuts):
        super().__init__("the feed", Reading())
        self._messages, self._cuts = messages, cuts

    def generate(self, position):
        rest = self._messages[position.mark["offset"] - 1 if position else 0 :]
        batches = (rest[a:b] for a, b in pairwise([0, *sorted(self._cuts), None]))
        return read_messages(batches, self, position)

    def rows(self, position=None):
        """Each with the place after it."""
        self.start(position)
        blocks = list(iter(self.read, None))
        return [(row, b.position(i + 1)) for b in blocks for i, row in enumerate(b.rows.tolist())]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(WRITERS)),
    st.lists(st.integers(1, 4), min_size=3, max_size=12),
    st.lists(st.sets(st.integers(0, 12)), min_size=2, max_size=2),
    st.data(),
)
def test_each_row_comes_once(kind, sizes, cuts, data):
    rows = [[(index * 7) % 5 + 0.25, index + 0.5] for index in range(sum(sizes))]
    spans = pairwise(sum(sizes[:count]) for count in range(len(sizes) + 1))
    texts = (WRITERS[kind](rows[start:stop]) for start, stop in spans)
    messages = [Message(text.encode(), number=n) for n, text in enumerate(texts, 1)]
    found = Replay(messages, cuts[0]).rows()
    assert [row for row, _ in found] == rows
    last = data.draw(st.integers(0, len(rows) - 1))
    place = Position(*json.loads(json.dumps(found[last][1])))
    assert [row for row, _ in Replay(messages, cuts[1]).rows(place)] == rows[last + 1 :]


@pytest.mark.parametrize("topic", ["", "pump"])
@pytest.mark.parametrize("cuts", [range(9), {1}, {2, 5}])
def test_a_header_that_was_sent_once_outlives_a_restart(tmp_path, monkeypatch, topic, cuts):
    monkeypatch.setattr("grassroots.streams.limits.FEED_WAIT_S", 0)
    texts = ["a,b", "1,2", "3,4", "5,6", "b,a", "8,7", "10,9"]
    messages = [Message(text.encode(), topic, number=n) for n, text in enumerate(texts, 1)]

    def named(position=None):
        (source := Replay(messages, cuts)).belong_to(tmp_path, "key")
        rows = source.rows(position)
        return [(dict(zip(source.columns, row, strict=True)), place) for row, place in rows]

    rows, places = zip(*named(), strict=True)
    assert list(rows) == [{"a": a, "b": a + 1} for a in range(1, 10, 2)]
    for done, place in enumerate(places[:-1], 1):
        assert [row for row, _ in named(place)] == list(rows[done:])


def test_a_damaged_header_is_named(tmp_path):
    (source := Replay([Message(b"a,b" + b"\n1,2" * 3)], ())).belong_to(tmp_path, "key")
    source.rows()
    next((tmp_path / "headers").iterdir()).write_text("[[")
    (source := Replay([Message(b"1,2")], ())).belong_to(tmp_path, "key")
    with pytest.raises(StorageError, match="delete it"):
        source.rows()
