"""ZeroMQ, MQTT and Prometheus sources, against real peers on loopback."""

import http.server
import threading
import time

import numpy as np
import pytest
import zmq

from grassroots.core.errors import GrassrootsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.live import prometheus, zeromq
from grassroots.streams.opening import open_source
from support.broker import wait_until


@pytest.fixture
def publisher():
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.linger, socket.rcvtimeo, socket.sndhwm = 0, 30_000, 0
        socket.bind("tcp://127.0.0.1:*")
        yield socket


def test_subscribes_to_a_topic_and_skips_bad_messages(publisher, listen):
    feed = listen(f"{publisher.last_endpoint.decode()}?topic=pump")
    publisher.recv()
    publisher.send_multipart([b"fan", b'{"z": 0}'])
    for content in (
        b'{\n"a": 1,\n"b": 2\n}',
        b"\xff",
        b"{",
        b" " * 2**21,
        b'[{"a":3,"b":4},{"b":6}]',
    ):
        publisher.send_multipart([b"pump", content])
    publisher.send(b'pump {"a": 7, "b": 8}')
    np.testing.assert_array_equal(feed.rows(4), [[1, 2], [3, 4], [np.nan, 6], [7, 8]])
    assert feed.skipped == 3


def test_counts_what_a_publisher_sends_too_fast(publisher, listen, monkeypatch):
    monkeypatch.setattr(zeromq, "INBOX_BYTES", 1000)
    feed = listen(publisher.last_endpoint.decode())
    publisher.recv()
    for index in range(2000):
        publisher.send_json([index, 1])
    wait_until(lambda: feed.dropped > 1000)
    received = []
    wait_until(
        lambda: (
            received.extend(getattr(feed.take(), "rows", ()))
            or len(received) + feed.dropped == 2000
        )
    )


def test_says_that_a_port_is_taken(publisher, listen):
    feed = listen(f"{publisher.last_endpoint.decode()}?socket=pull")
    assert "cannot listen on" in str(wait_until(lambda: feed.error))


def test_an_address_without_a_host_is_loopback():
    assert open_source("tcp://:5555?socket=pull", Reading()).origin == "tcp://127.0.0.1:5555"


@pytest.mark.parametrize(
    "address",
    [
        "mqtt://me:s3cret@127.0.0.1:1",
        "mqtt://me:s3cret/x@127.0.0.1:1/a",
        "mqtt://me:s3cret@127.0.0.1:port/a",
        "mqtt://me:s3cret@127.0.0.1:1/a/#/b",
        "mqtt://127.0.0.1:1/a?password=s3cret",
        "tcp://me:s3cret@127.0.0.1:1",
        "tcp://127.0.0.1:1?socket=req",
        "ftp://me:s3cret@127.0.0.1:1/a",
    ],
)
def test_refuses_a_bad_address_without_showing_its_password(address):
    with pytest.raises(GrassrootsError) as caught:
        open_source(address, Reading())
    assert "s3cret" not in str(caught.value)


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


def test_makes_rows_from_one_sensor_a_topic(broker, listen):
    broker.publish("pump/flow", "1.5", retain=True)
    broker.publish("pump/motor/heat", '{"value": 20, "unit": "C"}', retain=True)
    broker.publish("pump/status", "online", retain=True)
    feed = listen(broker.url("pump/#"), period="100ms")
    assert feed.rows(1).tolist() == [[1.5, 20]]
    assert feed.columns == ("flow", "motor/heat")
    time.sleep(0.7)
    assert feed.take() is None
    broker.publish("pump/flow", "oops", "2.5")
    np.testing.assert_array_equal(feed.rows(1), [[2.5, np.nan]])
    assert feed.skipped == 1
    assert feed.blocks[0].times[0].endswith("Z")


def test_tells_sensors_from_rows_by_the_first_number(broker, listen):
    feed = listen(broker.url("pump/+"), columns="flow,heat")
    broker.wait_for_subscriber("pump/+")
    for topic, payload in {"status": "up, well", "heat": "20", "flow": "1.5"}.items():
        broker.publish(f"pump/{topic}", payload)
    assert feed.rows(1).tolist() == [[1.5, 20]]


@pytest.fixture
def exporter():
    """Serves each of `pages` once: text, or a status."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.authorizations.append(self.headers["Authorization"])
            page = server.pages.pop(0) if server.pages else 503
            self.send_response(page if isinstance(page, int) else 200)
            self.end_headers()
            self.wfile.write(str(page).encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.authorizations = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def page(total, heat):
    return (
        f'# TYPE jobs_total counter\njobs_total{{kind="a,b",code="200"}} {total}\n'
        f"# TYPE heat gauge\nheat {heat}\n# TYPE wait histogram\n"
        f'wait_bucket{{le="+Inf"}} {total}\nwait_count {total}\nwait_sum {2 * total}\n'
    )


def test_turns_counters_into_rates(exporter, listen, caplog, monkeypatch):
    parse, seconds = prometheus._parse, iter([0, 2, 6, 8])
    monkeypatch.setattr(prometheus, "_parse", lambda text, _: parse(text, next(seconds)))
    exporter.pages = [page(10, 1), page(16, 2), 500, page(20, "+Inf"), page(3, 4)]
    address = f"http://me:s3cret@127.0.0.1:{exporter.server_port}/metrics?token=s3cret"
    feed = listen(address, period="10ms", exclude="wait_count")
    np.testing.assert_array_equal(feed.rows(3), [[2, 3, 6], [np.nan, 1, 2], [4, np.nan, np.nan]])
    assert feed.columns == ("heat", "jobs_total{code=200;kind=a b}", "wait_sum")
    assert exporter.authorizations[0] == "Basic bWU6czNjcmV0"
    assert "answered 500" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(("first", "message"), [(404, "answered 404"), ("<p>a b", "text format")])
def test_says_that_a_page_is_not_metrics(exporter, listen, first, message):
    exporter.pages = [first]
    feed = listen(f"http://127.0.0.1:{exporter.server_port}")
    assert message in str(wait_until(lambda: feed.error))
