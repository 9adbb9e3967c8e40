"""MQTT sources and sinks, against a real Mosquitto on loopback."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from grassroots.core.settings.reading import Reading
from grassroots.streams.block import join
from grassroots.streams.live.backlog import Backlog
from grassroots.streams.opening import open_source
from grassroots.streams.sinks import open_sink
from grassroots.streams.tables.tags import mode_number
from support.broker import wait_until


@pytest.fixture
def subscribed(broker, listen):
    def subscribed(topic, **options):
        feed = listen(broker.url(topic), **options)
        broker.wait_for_subscriber(topic)
        return feed

    return subscribed


@pytest.fixture
def heard(broker, subscribed, monkeypatch):
    """A feed that has been sent these (topic, payload) pairs at once."""
    monkeypatch.setattr("grassroots.streams.limits.FEED_WAIT_S", 0.2)

    def heard(topic, messages, **options):
        feed = subscribed(topic, **options)
        broker.send(messages)
        return feed

    return heard


def last_row(feed, columns):
    """Wait for a row that has all these columns, and give it by name."""
    while True:
        row, names = feed.rows(1)[-1], feed.blocks[-1].columns or feed.columns
        row = dict(zip(names, row.tolist(), strict=True))
        if not np.isnan([row.get(name, np.nan) for name in columns]).any():
            return row


def test_rows_go_on_after_the_broker_restarts(broker, listen):
    broker.publish("plant/pump", '{"a": 0, "b": 0}', retain=True)
    feed = listen(broker.url("plant/#"))
    broker.wait_for_subscriber("plant/#")
    broker.publish("plant/status", "online")
    broker.publish("plant/pump", '{"status": "online"}', '{"a": 1, "b": 2}')
    assert feed.rows(1).tolist() == [[1, 2]]
    broker.restart()
    broker.wait_for_subscriber("plant/#")
    broker.publish("plant/pump", '{"a": 3, "b": 4}')
    assert feed.rows(1).tolist() == [[3, 4]]


def test_waits_for_a_broker_that_starts_late(broker, listen, caplog):
    broker.stop()
    feed = listen(broker.url("rows"))
    wait_until(lambda: "Connection refused" in caplog.text)
    broker.start()
    broker.wait_for_subscriber("rows")
    broker.publish("rows", "1,2")
    assert feed.rows(1).tolist() == [[1, 2]]


def test_says_that_the_broker_refused_without_the_password(broker, listen, caplog):
    broker.allows_anonymous = False
    broker.restart()
    feed = listen(f"mqtt://127.0.0.1:{broker.port}/rows".replace("//", "//:s3cret@"))
    assert "refused" in str(wait_until(lambda: feed.error))
    assert "s3cret" not in f"{feed.error} {caplog.text}"


def test_one_device_under_a_wildcard_keeps_its_names_times_and_gaps(heard):
    rows = [{"time": f"09:0{i}", "value": i + 0.5, "b": 2 if i else None} for i in range(3)]
    feed = heard("plant/#", [("plant/a@b", json.dumps(row)) for row in rows])
    np.testing.assert_array_equal(feed.rows(3), [[0.5, np.nan], [1.5, 2], [2.5, 2]])
    assert (feed.columns, feed.blocks[0].times[0]) == (("value", "b"), "09:00")


@pytest.mark.parametrize(
    ("topic", "messages", "row"),
    [
        (
            "pump/#",
            {"pump/on": "up, well", "pump/flow": "1.5", "pump/m/heat": '{"value": 2, "unit": "C"}'},
            {"flow": 1.5, "m/heat": 2},
        ),
        (
            "plant/+",
            {
                "plant/p1": '{"a": 1, "b": 2}',
                "plant/p2": '{"a": 3, "b": 4}',
                "plant/p3": "a,b\n5,6",
            },
            {"p1.a": 1, "p1.b": 2, "p2.a": 3, "p2.b": 4, "p3.a": 5, "p3.b": 6},
        ),
        (
            "pump/+",
            {"pump/flow": '{"value": 1, "volts": 3}', "pump/heat": '{"value": 2, "volts": 4}'},
            {"flow": 1, "flow.volts": 3, "heat": 2, "heat.volts": 4},
        ),
        (
            "pump/+",
            {"pump/all": '[{"sensor": "a", "value": 1}, {"sensor": "b", "value": 2}]'},
            {"a.all": 1, "b.all": 2},
        ),
        (
            "$share/g/plant/+/heat",
            {"plant/a/heat": "1", "plant/b/heat": "2"},
            {"a/heat": 1, "b/heat": 2},
        ),
        ("me@home/rows", {"me@home/rows": '{"a": 1}'}, {"a": 1}),
        ("telegraf", {"telegraf": "cpu,host=a idle=9.5,user=1i"}, {"idle": 9.5, "user": 1}),
        (
            "telegraf/#",
            {"telegraf/a/cpu": "cpu,host=a idle=9.5", "telegraf/a/mem": "mem,host=a used=2i"},
            {"a/cpu.idle": 9.5, "a/mem.used": 2},
        ),
    ],
)
def test_each_sensor_has_a_column_of_its_own(heard, topic, messages, row):
    assert last_row(heard(topic, [*messages.items()] * 3), row) == row


def test_a_late_topic_is_a_new_column_and_a_retained_mode_stands(broker, subscribed):
    broker.publish("pump/gear", "low", retain=True)
    broker.publish("pump/old", "7", retain=True)
    feed = subscribed("pump/#", period="10ms", mode_column="gear")
    broker.publish("pump/a", "1")
    assert last_row(feed, "a") == {"a": 1}
    broker.send([("pump/a", "1"), ("pump/b", "2")])
    assert last_row(feed, "ab") == {"a": 1, "b": 2}
    assert feed.blocks[-1].modes[-1] == mode_number("low")
    assert feed.blocks[-1].times[-1].endswith("Z")


def test_a_period_makes_one_row_of_the_latest_values(heard):
    feed = heard("pump/+", [("pump/a", "1"), ("pump/b", "2"), ("pump/a", "3")], period="300ms")
    while (row := last_row(feed, "ab"))["a"] != 3:
        pass
    assert row == {"a": 3, "b": 2}


def test_a_late_device_does_not_mix_with_the_first(broker, subscribed):
    feed = subscribed("plant/#")
    broker.publish("plant/p1", '{"a": 1}')
    assert last_row(feed, "a") == {"a": 1}
    broker.send([("plant/p2", '{"a": 2}'), ("plant/p1", '{"a": 3}')] * 3)
    assert last_row(feed, ["a", "p2.a"]) == {"a": 3, "p2.a": 2}


def test_scores_under_the_wildcard_are_not_rows(broker, subscribed):
    feed = subscribed("plant/#")
    with open_sink(broker.url("plant/scores")) as sink:
        sink.write({"t2": np.ones(5), "q": np.full(5, np.nan), "flag": np.zeros(5, int)})
        sink.event({"agent": "a", "event": "raised", "row": 1})
    broker.publish("plant/pump", '{"a": 1}')
    assert (feed.rows(1).tolist(), feed.columns) == ([[1]], ("a",))


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_scores_go_with_the_qos_that_is_asked(broker, qos):
    with open_sink(broker.url(f"out?qos={qos}")) as sink:
        sink.write({"q": np.ones(1)})
    wait_until(lambda: f"q{qos}, r0" in broker.log.read_text())
    assert sink.dropped == 0


def test_a_slow_reader_holds_the_broker_back_and_loses_nothing(heard, monkeypatch):
    monkeypatch.setattr("grassroots.streams.limits.INBOX_BYTES", 1000)
    feed = heard("rows", [("rows", f"[{i}.5, 1]") for i in range(300)])
    assert (feed.rows(300)[:, 0].tolist(), feed.dropped) == ([i + 0.5 for i in range(300)], 0)


def test_a_source_goes_on_at_its_saved_row_under_the_same_names(broker, tmp_path):
    def rows(count, position=None, then=()):
        source, blocks = open_source(broker.url("plant/#"), Reading()), []
        source.belong_to(tmp_path, "key")
        with closing(source), ThreadPoolExecutor() as pool:
            started = pool.submit(source.start, position)
            broker.wait_for_subscriber("plant/#")
            broker.send(then)
            started.result(30)
            while sum(len(block.rows) for block in blocks) < count:
                blocks.append(source.read())
        return source, blocks

    def sent(topic, *values):
        return [(topic, f'{{"a": {value}.5}}') for value in values]

    _, blocks = rows(3, then=sent("plant/p1", 0, 1, 2))
    broker.send(sent("plant/p1", 3, 4))
    source, blocks = rows(4, blocks[0].position(1))
    assert join(blocks).rows.tolist() == [[1.5], [2.5], [3.5], [4.5]]
    source.saved(end := blocks[-1].position(len(blocks[-1].rows)))
    broker.send(sent("plant/p2", 5, 6, 7))
    source, blocks = rows(3, end)
    assert join(blocks).columns == ("a", "p2.a")
    np.testing.assert_array_equal(join(blocks).rows, [[np.nan, 5.5], [np.nan, 6.5], [np.nan, 7.5]])


def test_a_backlog_forgets_what_is_saved_and_survives_a_torn_end(tmp_path):
    backlog, numbers = Backlog(tmp_path), []
    for value in range(4):
        backlog.append(value, b"row")
        numbers.append(backlog.number)
        backlog.forget(numbers[-2:][0])
    (last := tmp_path / f"{numbers[-1]}.msgpack").write_bytes(
        last.read_bytes() + b"\x92\x01\xc4\x09"
    )
    assert [*Backlog(tmp_path).records()] == [(numbers[i], [i, b"row"]) for i in (2, 3)]


@pytest.fixture
def certificate(broker, tmp_path):
    """The broker then speaks only TLS, and admits only the holder of this."""
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    broker.more = f"cafile {cert}\ncertfile {cert}\nkeyfile {key}\nrequire_certificate true\n"
    broker.restart()
    return cert, key


def test_each_mistake_in_tls_is_named(broker, certificate, listen, caplog):
    (cert, key), address = certificate, broker.url("rows").replace("mqtt:", "mqtts:")
    untrusting = listen(address)
    assert "certificate verify failed" in str(wait_until(lambda: untrusting.error))
    for wrong in (broker.url("rows"), f"{address}?ca={cert}"):
        caplog.clear()
        with closing(listen(wrong)):
            wait_until(lambda: "mqtts://, or a cert and a key" in caplog.text)
    feed = listen(right := f"{address}?ca={cert}&cert={cert}&key={key}")
    broker.wait_for_subscriber("rows")
    with open_sink(right) as sink:
        sink.write({"a": np.ones(1)})
    assert feed.rows(1).tolist() == [[1]]
