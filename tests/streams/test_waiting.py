"""A feed's thread sleeps while nothing comes, and still meets its deadlines and its end."""

import errno
import os
import resource
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
import zmq

from grassroots.streams.waiting import Waiting
from support.broker import free_port, wait_until


@pytest.fixture
def waits(monkeypatch):
    """The limit of each wait that any source begins."""
    limits, next_s = [], Waiting.next_s

    def noted(self, *longest_s):
        limits.append(next_s(self, *longest_s))
        return limits[-1]

    monkeypatch.setattr(Waiting, "next_s", noted)
    monkeypatch.setattr("grassroots.streams.tail._LOOK_S", 600)
    return limits


@pytest.fixture(params=["pipe", "follow", "zeromq"])
def feed(request, tmp_path, listen):
    """A feed, and what sends it text."""
    path = tmp_path / "rows"
    with ExitStack() as stack:
        if request.param == "zeromq":
            address = f"tcp://127.0.0.1:{free_port()}"
            socket = stack.enter_context(stack.enter_context(zmq.Context()).socket(zmq.PUSH))
            socket.linger = 0
            socket.connect(address)
            yield listen(f"{address}?socket=pull"), socket.send
        else:
            os.mkfifo(path) if request.param == "pipe" else path.touch()
            listener = listen(path, follow=request.param == "follow")
            yield listener, stack.enter_context(path.open("ab", buffering=0)).write


def test_a_silent_feed_sleeps_until_a_row_or_its_end(waits, feed):
    listener, send = feed
    for text in (b"a,b\n1,2\n", b"3,4\n", b"5,6\n"):
        send(text)
        assert len(listener.rows(1)) == 1
    wait_until(lambda: waits[-1] >= 600)
    send(b"7,8\n")
    assert listener.rows(1).tolist() == [[7, 8]]
    listener.close()
    wait_until(lambda: listener.ended)


def test_half_a_line_does_not_make_a_feed_miss_its_deadline(tmp_path, listen, monkeypatch):
    monkeypatch.setattr("grassroots.streams.limits.FEED_WAIT_S", 0.3)
    os.mkfifo(tmp_path / "pipe")
    listener = listen(tmp_path / "pipe")
    with (tmp_path / "pipe").open("wb", buffering=0) as writer:
        writer.write(b"a,b,site\n1,2,p\n")
        time.sleep(0.05)
        writer.write(b"3,")
        assert listener.rows(1).tolist() == [[1, 2]]


def test_a_file_is_followed_where_the_kernel_gives_no_watch(tmp_path, listen, monkeypatch):
    def refuse():
        raise OSError(errno.EMFILE, "too many watches")

    monkeypatch.setattr("inotify_simple.INotify", refuse)
    with (tmp_path / "rows.csv").open("ab", buffering=0) as file:
        listener = listen(tmp_path / "rows.csv", follow=True)
        for text, row in ((b"a,b\n1,2\n", [1, 2]), (b"3,4\n", [3, 4])):
            file.write(text)
            assert listener.rows(1).tolist() == [row]


def test_a_closed_socket_leaves_no_thread_and_frees_its_port(listen):
    before, address = set(threading.enumerate()), f"tcp://127.0.0.1:{free_port()}"
    listener = listen(f"{address}?socket=pull")
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.connect(address)
        socket.send(b"a,b\n1,2\n")
        listener.rows(1)
    listener.close()
    wait_until(lambda: set(threading.enumerate()) <= before)
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        assert socket.bind(address).addr == address


def test_a_time_that_is_centuries_off_does_not_end_a_feed(feed):
    listener, send = feed
    lines = [f"2027-01-01T00:00:{s:02}Z,{name},{s}.5\n" for s in range(12) for name in "ab"]
    send("".join(["time,sensor,value\n", *lines]).encode())
    listener.rows(12)
    send(b"0001-01-01T00:00:00Z,a,3\n")
    time.sleep(0.1)
    send("".join(lines).replace("T00", "T01").encode())
    assert [11.5, 11.5] in listener.rows(12).tolist()


def test_a_deadline_that_passed_while_the_reader_was_busy_still_ends_a_wait():
    waiting = Waiting()
    waiting.end_by("pivot", time.monotonic() - 60)
    assert waiting.next_s() == waiting.next_s() < 1
    waiting.ran_out()
    assert waiting.next_s() > 3600


def test_a_link_that_is_switched_is_noticed_at_once(tmp_path, listen, waits):
    link = tmp_path / "log.csv"
    (tmp_path / "first").write_text("a,b\n1,2\n")
    link.symlink_to("first")
    listener = listen(link, follow=True)
    listener.rows(1)
    (tmp_path / "first").touch()
    wait_until(lambda: waits[-1:] == [600])
    (tmp_path / "second").write_text("a,b\n3,4\n")
    (tmp_path / "next").symlink_to("second")
    (tmp_path / "next").replace(link)
    assert listener.rows(1).tolist() == [[3, 4]]


def test_a_wait_ends_beyond_a_thousand_files_and_beside_a_child_that_shares_them():
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < 2000:
        pytest.skip("this needs a higher limit on open files")
    waiting = Waiting()
    with ExitStack() as stack:
        for _ in range(1100):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        select = stack.enter_context(waiting.selecting())
        shared = [int(name) for name in os.listdir("/proc/self/fd")][-3:-1]  # noqa: PTH208
        stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE, pass_fds=shared))
        waiting.interrupt()
        assert not select(None, 600)


def test_a_script_can_end_while_it_is_reading_a_socket():
    script = f"""
import zmq
from grassroots.core.settings.reading import Reading
from grassroots.streams.opening import blocks
(socket := zmq.Context().socket(zmq.PUSH)).connect(address := "tcp://127.0.0.1:{free_port()}")
socket.send(b"a,b\\n1,2\\n3,4\\n5,6")
rows = iter(blocks(address + "?socket=pull", Reading()))
next(rows)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=30)
