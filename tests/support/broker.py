"""A real MQTT broker on loopback. Import the `broker` fixture into a test module to use it."""

import getpass
import os
import queue
import shutil
import socket
import subprocess
import threading
import time

import pytest

_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
MOSQUITTO = shutil.which("mosquitto", path=_PATH)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


class Broker:
    def __init__(self, folder):
        self.port = free_port()
        self.allows_anonymous = True
        self.more = ""
        """Further lines for its configuration."""
        self._folder = folder
        self.log = folder / "mosquitto.log"
        self._clients = []

    def url(self, topic):
        return f"mqtt://127.0.0.1:{self.port}/{topic}"

    def start(self):
        config = self._folder / "mosquitto.conf"
        config.write_text(
            f"listener {self.port} 127.0.0.1\n"
            f"allow_anonymous {str(self.allows_anonymous).lower()}\n"
            f"{self.more}max_queued_messages 100000\nlog_type all\nuser {getpass.getuser()}\n"
        )
        with self.log.open("w") as log:
            self._process = subprocess.Popen([MOSQUITTO, "-c", config], stdout=log, stderr=log)
        wait_until(lambda: " running" in self.log.read_text())

    def stop(self):
        self._process.kill()
        self._process.wait()

    def restart(self):
        """Kill the broker and start one that knows nothing of its clients."""
        self.stop()
        self.start()

    def wait_for_subscriber(self, topic):
        """Return once someone has subscribed to exactly this filter since the last start."""
        wait_until(lambda: f" {topic}\n" in self.log.read_text())

    def publish(self, topic, *payloads, retain=False):
        self.send([(topic, payload) for payload in payloads], retain)

    def send(self, messages, retain=False):
        """Publish these (topic, payload) pairs, with QoS 1."""
        from paho.mqtt.publish import multiple

        if messages:
            multiple([(*message, 1, retain) for message in messages], "127.0.0.1", self.port)

    def subscribe(self, topic):
        """A queue of the (topic, payload) pairs to come. It subscribes again after a restart."""
        from paho.mqtt.client import CallbackAPIVersion, Client

        received, ready = queue.Queue(), threading.Event()
        client = Client(CallbackAPIVersion.VERSION2)
        client.on_connect = lambda *_: client.subscribe(topic, qos=1)
        client.on_subscribe = lambda *_: ready.set()
        client.on_message = lambda _, __, message: received.put((message.topic, message.payload))
        client.reconnect_delay_set(0.05, 0.2)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        self._clients.append(client)
        assert ready.wait(30)
        return received

    def close(self):
        for client in self._clients:
            client.disconnect()
        self.stop()


@pytest.fixture
def broker(tmp_path):
    pytest.importorskip("paho.mqtt")
    if MOSQUITTO is None:
        pytest.skip("mosquitto is not installed")
    broker = Broker(tmp_path)
    broker.start()
    yield broker
    broker.close()
