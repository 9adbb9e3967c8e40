"""A column that appears in a feed, or leaves it, stops nothing."""

import json
import time
from contextlib import closing

import numpy as np
import pytest

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Position, join
from grassroots.streams.live.messages import Message, read_messages
from grassroots.streams.opening import open_source, read_table
from grassroots.streams.source import Source

GAP = np.nan
FIRST = "time,a,b\n" + "09:00,1,2\n" * 12
SECOND = "time,c,b,a\n09:01,5,4,3\n"
THIRD = "a,time,c\n6,09:02,7\n"


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def assert_next(feed, columns, *rows):
    np.testing.assert_array_equal(feed.rows(len(rows)), rows)
    assert {block.columns for block in feed.blocks} == {columns}


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "log.csv").write_text(FIRST)
    return path


@pytest.mark.parametrize("rotates", [False, True])
def test_a_followed_file_gets_another_header(log, listen, rotates):
    feed = listen(log, follow=True)
    assert_next(feed, None, *[[1, 2]] * 12)
    for text, row in ((SECOND, [3, 4, 5]), (THIRD, [6, GAP, 7]), (FIRST[:19], [1, 2, GAP])):
        if rotates:
            log.write_text(text)
        else:
            append(log, text)
        assert_next(feed, ("a", "b", "c"), row)
    assert (feed.columns, feed.skipped, feed.blocks[0].times.tolist()) == (("a", "b"), 0, ["09:00"])


def test_it_resumes_under_the_header_of_its_place(log, listen):
    feed = listen(log, follow=True)
    feed.rows(12)
    places = []
    for text in (SECOND, "09:01,8,9,10\n", THIRD):
        append(log, text)
        feed.rows(1)
        places.append(feed.blocks[0].position(0))
    rest = [[3, 4, 5], [10, 9, 8], [6, GAP, 7]]
    for number, place in enumerate(places):
        resumed = listen(log, place._make(json.loads(json.dumps(place))), follow=True)
        assert_next(resumed, ("a", "b", "c"), *rest[number:])


def test_a_file_that_changed_before_it_was_opened(log, listen):
    append(log, SECOND + "09:01,5,4,3\n" * 99)
    feed = listen(log, follow=True)
    feed.rows(112)
    found = feed.blocks
    assert (feed.columns, feed.skipped) == (("a", "b"), 0)
    np.testing.assert_array_equal(join(found).rows, [[1, 2, GAP]] * 12 + [[3, 4, 5]] * 100)
    resumed = listen(log, found[-1].position(len(found[-1].rows) - 1), follow=True)
    assert_next(resumed, ("a", "b", "c"), [3, 4, 5])


def test_with_columns_nothing_is_added(log, listen):
    feed = listen(log, follow=True, columns="b,a", time_column="time")
    feed.rows(12)
    append(log, SECOND + "a,c,d\n6,7,8\n")
    assert_next(feed, None, [4, 3], [GAP, 6])
    assert feed.blocks[-1].times.tolist() == [""]


def test_a_remark_is_no_header_and_a_known_sensor_may_start_badly(log, listen):
    feed = listen(log, follow=True)
    feed.rows(12)
    append(log, "a,offline\n09:00,1,2\n")
    assert_next(feed, None, [1, 2])
    append(log, "time,a,b,c\n09:01,ERR,1,1\n")
    time.sleep(0.05)
    append(log, "09:01,3,4,5\n")
    assert_next(feed, ("a", "b", "c"), [GAP, 1, 1], [3, 4, 5])
    assert feed.skipped == 1


def test_a_new_key_is_a_new_column(tmp_path, listen, monkeypatch):
    (path := tmp_path / "log.jsonl").write_text('{"a": 1}\n' * 12)
    feed = listen(path, follow=True, exclude="secret")
    feed.rows(12)
    append(path, '{"a": 2, "b": 3, "secret": 1, "note": "x", "ts": 1800000000}\n{"b": 4}\n')
    assert_next(feed, ("a", "b"), [2, 3], [GAP, 4])
    monkeypatch.setattr("grassroots.streams.tables.union.FEATURES_MAX", 2)
    append(path, '{"a": 5, "c": 6}\n')
    assert_next(feed, ("a", "b"), [5, GAP])


def test_a_whole_table_has_gaps_before_a_late_column():
    table = read_table(iter([{"a": 1}] * 5000 + [{"a": 2, "b": 3}]), Reading())
    assert table.columns == ("a", "b")
    np.testing.assert_array_equal(table.rows[-2:], [[1, GAP], [2, 3]])


class Scripted(Source):
    live = True

    def __init__(self, read, batches, **options):
        super().__init__("the feed", Reading.parse(options))
        self._read, self._batches = read, batches

    def generate(self, position):
        yield from self._read(iter(self._batches), self)

    def whole(self):
        self.start()
        return join(list(iter(self.read, None)))


def test_messages_of_text_get_another_header():
    messages = [[Message(text.encode())] for text in (FIRST, *SECOND.split())]
    whole = Scripted(read_messages, messages).whole()
    assert (whole.columns, whole.rows[-1].tolist()) == (("a", "b", "c"), [3, 4, 5])


def resumed(path, position, state, count):
    """The next rows of a followed file, with their columns and the place after them."""
    with closing(open_source(path, Reading(follow=True))) as source:
        source.belong_to(state, "key")
        source.start(position and Position(*json.loads(json.dumps(position))))
        found = [source.read() for _ in range(count)]
    return source.columns, join(found).rows.tolist(), found[-1].position(len(found[-1].rows))


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_restart_keeps_a_header_that_was_rotated_away(tmp_path, monkeypatch, is_deleted):
    monkeypatch.setattr("grassroots.streams.tail._ROTATION_GRACE_S", 0.01)
    (log := tmp_path / "log.csv").write_text("b,a\n1,2\n")
    *_, place = resumed(log, None, tmp_path, 1)
    log.rename(old := tmp_path / "log.csv.1")
    log.write_text("3,4\n")
    if not is_deleted:
        *_, place = resumed(log, place, tmp_path, 1)
        append(log, "3,4\n")
    old.unlink()
    assert resumed(log, place, tmp_path, 1)[:2] == (("b", "a"), [[3, 4]])
    with pytest.raises(DataError, match="under the header of an earlier file"):
        resumed(log, place, tmp_path / "lost", 1)
