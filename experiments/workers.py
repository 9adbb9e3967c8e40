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
        (orders, order), (news, tell) = os.pipe(), os.pipe()
        self._orders, self._news = Connection(order, readable=False), os.fdopen(news, "rb")
        # -P keeps a stray file in the working folder from standing in for a module.
        command = [
            sys.executable,
            "-P",
            "-m",
            "grassroots.experiments.nursery",
            str(orders),
            str(tell),
        ]
        os.set_inheritable(orders, True)
        os.set_inheritable(tell, True)
        # What this process inherited is passed on too, for a source such as `<(zcat rows.gz)`.
        self._process = subprocess.Popen(command, close_fds=False, env=os.environ | _ONE_THREAD)
        os.close(orders)
        os.close(tell)

    def prepare(self, plugins: object, learning: dict[str, Any]) -> None:
        import cloudpickle

        self._orders.send(("prepare", (sys.path, cloudpickle.dumps(plugins), learning)))

    def start(self, **agent: Any) -> None:
        self._orders.send(("start", agent))

    async def news(self) -> AsyncIterator[dict[str, Any]]:
        """An agent's `error`, `remark` or exit `status`. It ends when the nursery has."""
        lines = asyncio.StreamReader()
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(lines), self._news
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
        """Stop, and wait until every agent has gone. It may be called twice."""
        self.stop()
        self._process.wait()
        self._news.close()
