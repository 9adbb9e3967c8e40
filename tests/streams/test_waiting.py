"""A feed's thread sleeps while nothing comes, and still meets its deadlines and its end."""

import errno
import os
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
    monkeypatch.setattr("grassroots.streams.waiting._STALE_S", 0)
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
    wait_until(lambda: waits[-1:] in ([None], [600]))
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
