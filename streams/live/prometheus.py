"""A row from each reading of a Prometheus metrics page."""

import base64
import http.client
import time
from contextlib import closing
from itertools import chain
from string import punctuation
from urllib.parse import quote

from grassroots.core.limits import MESSAGE_BYTES_MAX
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import Position
from grassroots.streams.live.metrics import Metrics
from grassroots.streams.live.urls import Url
from grassroots.streams.source import Blocks, Source
from grassroots.streams.tables.cells import Batches, Cells
from grassroots.streams.tables.clock import timestamp
from grassroots.streams.tables.reader import Reader

_PERIOD_S = 5.0
_TIMEOUT_S = 10.0
_TIME = "time of reading"
"""No metric's name has a blank."""


class PrometheusSource(Source):
    live = True

    def __init__(self, url: Url, reading: Reading) -> None:
        super().__init__(str(url), reading)
        self._url = url

    def generate(self, position: Position | None) -> Blocks:
        rows = self._rows()
        first = next(filter(None, rows), None)  # By then the options name series, and not metrics.
        yield from Reader(self).blocks(chain([first], rows))

    def _rows(self) -> Batches:
        period, due = self.reading.period or _PERIOD_S, time.monotonic()
        metrics, count = Metrics(self), 0
        while not self.closed.wait(due - time.monotonic()):
            due = max(due + period, time.monotonic() + period / 2)
            try:
                at, row = metrics.read(self._fetch(), time.monotonic())
            except (OSError, http.client.HTTPException, ValueError) as error:
                self.reject("a reading", getattr(error, "strerror", None) or error)
                row = {}
            if row:
                columns = [[timestamp(at or time.time())], *([value] for value in row.values())]
                roles, count = dict.fromkeys(row, "sensor") | {_TIME: "time"}, count + 1
                cells = Cells((_TIME, *row), columns, [count], "row", roles=roles)
                yield cells._replace(is_open=True, is_wide=True)
            yield None

    def _fetch(self) -> bytes:
        """Redirects are not followed, so that credentials go only where they were meant to."""
        url = self._url
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {"Accept": "text/plain; version=0.0.4"}
        if url.username:
            secret = base64.b64encode(f"{url.username}:{url.password or ''}".encode())
            headers["Authorization"] = f"Basic {secret.decode()}"
        target = quote((url.path or "/metrics") + (url.query and f"?{url.query}"), punctuation)
        with closing(kind(url.host, url.port, timeout=_TIMEOUT_S)) as connection:
            connection.request("GET", target, headers=headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ValueError(f"the server answered {response.status}")
            page = response.read(MESSAGE_BYTES_MAX + 1)
            if len(page) > MESSAGE_BYTES_MAX:
                raise ValueError(f"the page is over the limit of {MESSAGE_BYTES_MAX:,} bytes")
            if response.length:
                raise ValueError("the page was cut short")
        return page
