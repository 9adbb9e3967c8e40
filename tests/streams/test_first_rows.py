"""A feed whose first row is incomplete keeps all of its sensors."""

import os
import queue
import time
from contextlib import ExitStack
from json import loads as decode_json

import numpy as np
import pytest
import zmq

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.streams import limits
from grassroots.streams.opening import read_table

WHOLE = '{"a": 1, "b": {"c": 2}, "d": 3}'


@pytest.fixture
def feed_of(tmp_path, listen):
    """A feed of the given kind, and a function that sends it one line."""
    with ExitStack() as stack:

        def feed_of(kind, **options):
            path = tmp_path / "rows"
            if kind == "zeromq":
                socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.PUSH))
                socket.linger = 0
                port = socket.bind_to_random_port("tcp://127.0.0.1")
                return listen(f"tcp://127.0.0.1:{port}?socket=pull&connect"), socket.send_string
            if kind == "iterator":
                lines = queue.Queue()
                stack.callback(lines.put, None)
                return listen(map(decode_json, iter(lines.get, None))), lines.put
            if kind == "pipe":
                os.mkfifo(path)
            feed = listen(path, follow=kind == "file", **options)
            file = stack.enter_context(path.open("w", encoding=options.get("encoding")))
            return feed, lambda line: print(line, file=file, flush=True)

        yield feed_of


def send_slowly(send, first, others):
    send(first)
    time.sleep(0.2)
    for line in others:
        send(line)


@pytest.mark.parametrize("kind", ["pipe", "file", "zeromq", "iterator"])
@pytest.mark.parametrize("b", ['"b": {"c": "ERR"},', '"b": {"c": null},', ""])
def test_a_sensor_that_the_first_object_lacks_is_kept(feed_of, monkeypatch, kind, b):
    monkeypatch.setattr(limits, "FEED_WAIT_S", 60)
    feed, send = feed_of(kind)
    send_slowly(send, f'{{"a": 1, {b} "d": 3}}', [WHOLE] * 9)
    rows = feed.rows(10)
    assert dict(zip(feed.columns, rows[-1], strict=True)) == {"a": 1, "b.c": 2, "d": 3}
    assert (np.isnan(rows).sum(), feed.skipped) == (1, 0)


@pytest.mark.parametrize("kind", ["pipe", "file", "zeromq"])
@pytest.mark.parametrize("header", ["a,b,c\n", ""])
def test_a_sensor_that_starts_with_a_fault_is_kept(feed_of, kind, header):
    feed, send = feed_of(kind)
    send_slowly(send, f"{header}1,ERR,3", ["4,5,6"])
    np.testing.assert_array_equal(feed.rows(2), [[1, np.nan, 3], [4, 5, 6]])


@pytest.mark.parametrize("kind", ["pipe", "file", "zeromq", "iterator"])
def test_a_single_row_is_not_held_for_ever(feed_of, kind):
    feed, send = feed_of(kind)
    send(WHOLE)
    assert feed.rows(1).tolist() == [[1, 2, 3]]


def test_nor_in_another_encoding(feed_of):
    feed, send = feed_of("pipe", encoding="utf-16-le")
    send(WHOLE)
    assert feed.rows(1).tolist() == [[1, 2, 3]]


def test_a_feed_that_ends_gives_what_was_held():
    table = read_table(iter([{"a": 1, "state": "error"}]), Reading())
    assert table.rows.tolist() == [[1]]


@pytest.mark.parametrize(("line", "options"), [("09:00,1,2", {}), (WHOLE, {"columns": "a,b.c"})])
def test_plain_rows_and_named_columns_are_not_held(feed_of, monkeypatch, line, options):
    monkeypatch.setattr(limits, "FEED_WAIT_S", 600)
    feed, send = feed_of("pipe", **options)
    send(line)
    assert feed.rows(1).tolist() == [[1, 2]]


@pytest.mark.parametrize("typo", ["anomoly", "Anomlay", "anomaly flow", "label", "falut_label"])
def test_a_misspelled_exclude_is_refused(read, typo):
    with pytest.raises(DataError, match=f"no column {typo}, named in --exclude .did you mean"):
        read("flow,anomaly,fault_label\n1,0,0\n", exclude=typo)


def test_an_exclude_may_name_what_only_other_files_have(read):
    table = read("flow,label1\n1,0\n", exclude="label1,label2,changepoint")
    assert table.columns == ("flow",)
