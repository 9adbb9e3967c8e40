"""Made-up readings of a pump, so that the example deployments have rows to learn from.

Usage: sensors.py tcp://0.0.0.0:5556. Each row goes to one of the agents that are connected.
"""

import random
import signal
import sys
import time

import zmq

ROWS_PER_S = 100
# Each sensor's resting value, and how far load and wear move it.
SENSORS = {
    "flow": (120, 8, -1),
    "pressure": (60, 5, -2),
    "current": (30, 4, 2),
    "temperature": (55, 2, 3),
    "vibration": (12, 0.5, 3),
    "ambient": (21, 0, 0),
}


def reading() -> dict[str, float]:
    load, wear = random.gauss(0, 1), random.gauss(0, 1)
    return {
        name: round(random.gauss(rest + a * load + b * wear, 0.5), 2)
        for name, (rest, a, b) in SENSORS.items()
    }


if __name__ == "__main__":
    # A container's first process ignores any signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
        socket.linger = 0
        socket.bind(sys.argv[1])
        while True:
            socket.send_json(reading())
            time.sleep(1 / ROWS_PER_S)
