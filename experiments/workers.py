"""The parent's handle on a nursery of agent processes."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from multiprocessing.connection import Connection
from typing import Any

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Workers:
    """Starts the nursery at once, so that it loads its imports while the parent does its own."""

    def __init__(self) -> None:
        (orders, order), (self._news, tell) = os.pipe(), os.pipe()
        self._orders = Connection(order, readable=False)
        # -P keeps a stray file in the working folder from standing in for a module.
        command = [
            sys.executable,
            "-P",
            "-m",
            "grassroots.experiments.nursery",
            str(orders),
            str(tell),
        ]
        self._process = subprocess.Popen(
            command, pass_fds=(orders, tell), env=os.environ | _ONE_THREAD
        )
        os.close(orders)
        os.close(tell)

    def prepare(self, plugins: object, learning: dict[str, Any]) -> None:
        import cloudpickle

        self._orders.send(("prepare", (sys.path, cloudpickle.dumps(plugins), learning)))

    def start(self, **agent: Any) -> None:
        self._orders.send(("start", agent))

    async def news(self) -> AsyncIterator[dict[str, Any]]:
        """An agent's `error`, or its exit `status`. It ends when the nursery has."""
        lines = asyncio.StreamReader()
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(lines), os.fdopen(os.dup(self._news), "rb")
        )
        try:
            async for line in lines:
                yield json.loads(line)
        finally:
            pipe.close()

    def stop(self) -> None:
        """Have every agent save and exit."""
        self._orders.close()

    def close(self) -> None:
        self.stop()
        self._process.wait()
        os.close(self._news)
