import csv
import io
import json
import os
import resource
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from grassroots.agents.effects import Emit
from grassroots.agents.outlet import Outlet
from grassroots.core.errors import StorageError
from grassroots.streams import sinks
from grassroots.streams.formatting import csv_rows, spreadsheet_text
from grassroots.streams.live import mqtt, zeromq
from grassroots.streams.sinks import open_sink
from support.broker import free_port, wait_until

TABLE = {
    "time": np.array(["9:00", "=1+1"]),
    "t2": np.array([0.1, np.nan]),
    "alarm": np.array([0, 1]),
}
CSV = "time,t2,alarm\n9:00,0.1,0\n'=1+1,,1\n"
RECORDS = [{"time": "9:00", "t2": 0.1, "alarm": 0}, {"time": "=1+1", "t2": None, "alarm": 1}]
EVENT = {"event": "raised", "sensors": ["flow"]}
MANY = {"a": np.arange(20_000), "b": np.ones(20_000)}


@given(st.lists(st.tuples(st.text(), st.floats(allow_nan=False)), min_size=1))
def test_csv_reads_back_exactly_and_holds_no_formula(rows):
    texts, numbers = zip(*rows, strict=True)
    written = csv_rows({"text": np.array(texts, object), "number": np.array(numbers)}).decode()
    found = list(csv.reader(io.StringIO(written, newline="")))
    assert [(text, float(n)) for text, n in found] == [(spreadsheet_text(t), n) for t, n in rows]


@pytest.mark.parametrize("text", ["=A1", "+A1", "-2+3", "@SUM(1)", " =1", "\t1"])
def test_formulas_become_text(text):
    assert spreadsheet_text(text) == f"'{text}"
    assert spreadsheet_text("-1.5") == "-1.5"


def test_files_hold_rows_and_events(tmp_path):
    for name in ("a.csv", "b.jsonl"):
        with open_sink(str(tmp_path / "new" / name)) as sink:
            sink.write(TABLE)
            sink.event(EVENT)
    assert (tmp_path / "new/a.csv").read_text() == CSV
    assert list(map(json.loads, (tmp_path / "new/b.jsonl").read_text().splitlines())) == RECORDS
    assert json.loads((tmp_path / "new/a.events.jsonl").read_text()) == EVENT


def test_appending_mends_a_torn_line_and_never_mixes_columns(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text(CSV + "9:02,0.")
    with open_sink(path, append=True) as sink:
        sink.write(TABLE)
        sink.write({"q": np.array([1])})
    assert (tmp_path / "scores.1.csv").read_text() == CSV + CSV.partition("\n")[2]
    assert path.read_text() == "q\n1\n"


def test_a_rotated_file_starts_again_with_its_header(tmp_path):
    with open_sink(path := tmp_path / "scores.csv") as sink:
        sink.write(TABLE)
        old = path.rename(tmp_path / "old.csv")
        sink.write(TABLE)
    assert old.read_text() == path.read_text() == CSV


def test_names_a_file_that_cannot_be_written(tmp_path):
    with pytest.raises(StorageError, match="cannot write"):
        open_sink(tmp_path)


def test_standard_output_is_csv():
    script = """if True:
        import numpy
        from grassroots.streams.sinks import open_sink
        with open_sink("-") as sink:
            sink.write({"a": numpy.arange(2)})
            sink.event({"event": "raised"})
    """
    assert subprocess.check_output([sys.executable, "-c", script]) == b"a\n0\n1\n"


@pytest.fixture
def pipe(tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "OUTBOX_BYTES", 1000)
    monkeypatch.setattr(sinks, "LINGER_S", 0.05)
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


def test_a_command_waits_for_a_slow_reader(pipe):
    received = []
    reader = threading.Timer(0.2, lambda: received.append(pipe.read_bytes()))
    reader.start()
    with open_sink(pipe) as sink:
        for _ in range(5):
            sink.write(MANY)
    reader.join()
    assert (received[0].count(b"\n"), sink.dropped) == (100_001, 0)


async def test_an_event_loop_never_waits_for_a_stuck_reader(pipe):
    with open_sink(pipe) as sink:
        for _ in range(5):
            sink.write(MANY)
    assert sink.dropped == 100_000
    pipe.read_bytes()


def test_zeromq_keeps_events_for_a_receiver_that_comes_late(monkeypatch):
    monkeypatch.setattr(zeromq, "UNSENT_ROWS_MAX", 2)
    address = f"tcp://127.0.0.1:{free_port()}"
    with open_sink(f"{address}?socket=push") as sink, zmq.Context() as context:
        sink.write(TABLE)
        sink.write(TABLE)
        sink.event(EVENT)
        assert sink.dropped == 2
        with context.socket(zmq.PULL) as socket:
            socket.bind(address)
            found = []
            while len(found) < 3:
                wait_until(lambda: sink.write({}) or socket.poll(10))
                topic, content = socket.recv_multipart()
                found.append((topic, json.loads(content)))
    assert found == [(b"scores", RECORDS[0]), (b"scores", RECORDS[1]), (b"events", EVENT)]


def test_zeromq_publishes_events_on_their_own_topic():
    address = f"tcp://127.0.0.1:{free_port()}"
    with open_sink(address) as sink, zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.subscribe("events")
        socket.connect(address)
        wait_until(lambda: sink.write(TABLE) or sink.event(EVENT) or socket.poll(10))
        assert json.loads(socket.recv_multipart()[1]) == EVENT


def test_mqtt_goes_on_after_the_broker_restarts(broker):
    received = broker.subscribe("out/#")
    with open_sink(broker.url("out/pump")) as sink:
        sink.write(TABLE)
        assert [json.loads(received.get(timeout=30)[1]) for _ in RECORDS] == RECORDS
        broker.restart()
        broker.wait_for_subscriber("out/#")
        sink.event(EVENT)
        while (message := received.get(timeout=30))[0] != "out/pump/events":
            pass
    assert (json.loads(message[1]), sink.dropped) == (EVENT, 0)


def test_mqtt_counts_every_row_that_a_lost_broker_missed(monkeypatch):
    monkeypatch.setattr(mqtt, "UNSENT_ROWS_MAX", 100)
    monkeypatch.setattr(mqtt, "LINGER_S", 0.05)
    with open_sink(f"mqtt://127.0.0.1:{free_port()}/out") as sink:
        for _ in range(4):
            sink.write(MANY)
        assert sink.dropped == 80_000 - 100
    assert sink.dropped == 80_000


@contextmanager
def full_disk(size):
    """No file may grow past `size` bytes. A write that would is cut short, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("size", [0, 5, len(CSV) - 3, len(CSV) + 4, 100])
def test_a_full_disk_loses_no_score_or_event_and_tears_no_line(tmp_path, size):
    outlet = Outlet("a", str(path := tmp_path / "scores.csv"))
    emit = Emit(TABLE, [EVENT | {"cause": "level"}] * 2)
    with full_disk(size):
        for _ in range(3):
            with pytest.raises(StorageError, match="too large"):
                outlet.deliver(emit)
    assert path.read_text()[-1:] in ("", "\n")
    outlet.deliver(emit)
    assert path.read_text() == CSV + 3 * CSV.partition("\n")[2]
    events = (tmp_path / "scores.events.jsonl").read_text().splitlines()
    assert (list(map(json.loads, events)), outlet.dropped) == (
        [{"agent": "a"} | emit.events[0]] * 8,
        0,
    )


def test_a_disk_that_stays_full_counts_every_row(tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "OUTBOX_BYTES", 50)
    monkeypatch.setattr(sinks.log, "disabled", True)
    outlet = Outlet("a", str(tmp_path / "scores.csv"))
    with full_disk(len(CSV)):
        for _ in range(10):
            with suppress(StorageError):
                outlet.deliver(Emit(TABLE, []))
        assert 0 < outlet.dropped < 18
        outlet.close()
    assert ((tmp_path / "scores.csv").read_text(), outlet.dropped) == (CSV, 18)
