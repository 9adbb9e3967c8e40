"""Pipes, growing files, iterators, and the thread that reads them."""

import asyncio
import fcntl
import gzip
import itertools
import os
import subprocess
import sys
import termios
import threading
import time

import numpy as np
import pytest

from grassroots.core.settings.reading import Reading
from grassroots.streams.feed import Feed
from grassroots.streams.opening import open_source
from support.broker import wait_until


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def wait_until_read(pipe):
    wait_until(lambda: not any(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4))))


@pytest.fixture
def pipe(tmp_path, listen):
    os.mkfifo(tmp_path / "pipe")
    feed = listen(tmp_path / "pipe")
    with (tmp_path / "pipe").open("wb", buffering=0) as writer:
        yield feed, writer


def test_a_pipe_gives_each_row_at_once_and_skips_bad_lines(pipe, caplog):
    feed, writer = pipe
    writer.write(b"a,b,site\n1,2,p\n")
    assert feed.rows(1).tolist() == [[1, 2]]
    writer.write(b'3,4..5,p\n\xff\n5,"6,p\n7,8,p\n' + b"9" * 2**21 + b"\n1,inf,p\n9,10,p\n")
    assert feed.rows(2).tolist() == [[7, 8], [9, 10]]
    assert feed.skipped == 5
    assert len(caplog.messages) == 1
    assert "skipped line" in caplog.text


def test_a_bad_first_row_does_not_end_a_feed(pipe, caplog):
    feed, writer = pipe
    writer.write(b"a,b,c\n1,2\n")
    wait_until_read(writer)
    writer.write(b"1,2,3\n4,5,6\n")
    assert feed.rows(2).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert "skipped line 2" in caplog.text


def test_a_process_exits_cleanly_while_its_input_is_silent():
    script = """if True:
        import threading
        from grassroots.streams import feed, opening
        woken = threading.Event()
        rows = feed.Feed(opening.open_source("-", opening.Reading()), wake=woken.set)
        woken.wait()
        rows.close()
        print(*rows.columns)
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], bufsize=0, **pipes) as process:
        process.stdin.write(b"a,b\n1,2\n")
        assert process.wait(60) == 0
        assert (process.stdout.read(), process.stderr.read()) == (b"a b\n", b"")


def test_follows_half_written_lines_and_rotation(tmp_path, listen):
    path = tmp_path / "log.csv"
    feed = listen(path, follow=True)
    append(path, "a,b\n1,2\n3,4")
    assert feed.rows(1).tolist() == [[1, 2]]
    append(path, "5\n")
    assert feed.rows(1).tolist() == [[3, 45]]
    old = path.rename(tmp_path / "log.csv.1")
    append(old, "5,6\n7,")
    append(path, "b,a\n9,8\n")
    assert feed.rows(2).tolist() == [[5, 6], [8, 9]]
    assert feed.skipped == 1
    path.write_text(
        "11,10\n13,12\n15,14\n"
    )  # Emptied, and filled past the old end, with no header.
    assert feed.rows(3).tolist() == [[10, 11], [12, 13], [14, 15]]


@pytest.mark.parametrize("rotation", [None, "log.csv.1", "log.csv.1.gz"])
def test_resumes_a_growing_file_even_if_it_was_rotated(tmp_path, listen, rotation):
    path = tmp_path / "log.csv"
    append(path, "a,b\n1,2\nbad\n3,4\n")
    first = listen(path, follow=True)
    first.rows(2)
    first.close()
    append(path, "5,6\n")
    if rotation:
        pack = gzip.compress if rotation.endswith(".gz") else bytes
        (tmp_path / rotation).write_bytes(pack(path.read_bytes()))
        path.write_text("a,b\n")
    append(path, "7,8\n")
    again = listen(path, first.blocks[0].position(1), follow=True)
    assert again.rows(3).tolist() == [[3, 4], [5, 6], [7, 8]]


def test_a_full_feed_holds_its_source_back(listen):
    made = []
    feed = listen(made.append(k) or np.full((1000, 100), k) for k in itertools.count())
    # Unhindered, the source would run ever further ahead of this slow reader.
    for _ in range(30):
        block = wait_until(feed.take)
        assert len(made) - block.rows[-1, 0] < 20
        time.sleep(0.01)
    assert feed.dropped == 0


def test_an_error_comes_after_the_rows_before_it(listen):
    def failing():
        yield {"a": 1}
        raise OSError("the port is gone")

    feed = listen(failing())
    assert wait_until(feed.take).rows.tolist() == [[1]]
    assert "the port is gone" in str(wait_until(lambda: feed.error))


def test_an_iterator_skips_bad_rows(listen):
    feed = listen(iter([[1, 2], [3], "text", [np.inf, 0], {"a": 1}, [None, 4]]))
    np.testing.assert_array_equal(feed.rows(2), [[1, 2], [np.nan, 4]])
    assert feed.skipped == 4


async def test_reads_an_async_iterator_and_cancels_it(listen):
    ended = asyncio.Event()

    async def sensor():
        try:
            yield {"a": 1, "b": 2}
            await asyncio.Event().wait()
        finally:
            ended.set()

    feed = listen(sensor())
    assert (await asyncio.to_thread(feed.rows, 1)).tolist() == [[1, 2]]
    feed.close()
    await asyncio.wait_for(ended.wait(), 30)


def test_a_rate_paces_rows_and_keeps_their_positions():
    rows, woken, taken = np.arange(60.0).reshape(30, 2), threading.Semaphore(0), []
    began = time.monotonic()
    feed = Feed(open_source(rows, Reading()), rate=200, wake=woken.release)
    while not feed.ended:
        assert woken.acquire(timeout=30)
        taken += iter(feed.take, None)
    assert time.monotonic() - began >= 28 / 200
    assert [block.start.rows for block in taken] == list(range(0, 30, 2))
    np.testing.assert_array_equal(np.concatenate([block.rows for block in taken]), rows)


def rotate(path, how):
    """As logrotate does."""
    for number in range(5, 0, -1):
        for old in path.parent.glob(f"{path.name}.{number}*"):
            old.rename(old.with_name(old.name.replace(f".{number}", f".{number + 1}")))
    first = path.with_name(f"{path.name}.1")
    if how == "copy":
        first.write_bytes(path.read_bytes())
        path.write_text("")
    else:
        path.rename(first)
    if how == "compress":
        first.with_name(f"{first.name}.gz").write_bytes(gzip.compress(first.read_bytes()))
        first.unlink()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("how", ["rename", "copy", "compress"])
def test_a_reader_that_is_behind_loses_no_rotated_row(tmp_path, listen, monkeypatch, how, restarts):
    monkeypatch.setattr("grassroots.streams.formats.chunks.CHUNK_BYTES", 100)
    # Nothing here writes to a file after rotating it.
    monkeypatch.setattr("grassroots.streams.tail._ROTATION_GRACE_S", 0.05)
    path, rows = tmp_path / "log.csv", np.random.default_rng(0).normal(size=(1000, 2)).round(3)
    texts = ["a,b\n" + "".join(f"{a},{b}\n" for a, b in part) for part in np.split(rows, 5)]
    append(path, texts[0])
    rotate(path, how)
    append(path, texts[1])
    feed = listen(path, follow=True)
    first = wait_until(feed.take)
    for text in texts[2:]:
        rotate(path, how)
        append(path, text)
    append(tmp_path / "log-2.csv", "a,b\n7,7\n")
    if restarts:
        feed = listen(path, first.position(len(first.rows)), follow=True)
    np.testing.assert_array_equal(feed.rows(800 - len(first.rows)), rows[200 + len(first.rows) :])


def test_it_resumes_in_a_rotated_file_that_lacks_a_column(tmp_path, listen):
    append(path := tmp_path / "log.csv", "a,b\n1,2\n3,4\n")
    first = wait_until(listen(path, follow=True).take)
    rotate(path, "rename")
    append(path, "c,a\n5,6\n")
    feed = listen(path, first.position(1), follow=True, columns="a,c")
    np.testing.assert_array_equal(feed.rows(2), [[3, np.nan], [6, 5]])
