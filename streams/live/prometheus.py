"""A row from each reading of a Prometheus metrics page, with counters turned into rates."""

import base64
import http.client
import math
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from grassroots.core.arrays import Array
from grassroots.core.errors import DataError
from grassroots.core.limits import FEATURES_MAX, MAGNITUDE_MAX, MESSAGE_BYTES_MAX, NAME_CHARS_MAX
from grassroots.core.settings.reading import Reading
from grassroots.streams.base import BaseSource, Blocks
from grassroots.streams.live.resampling import sampled_block
from grassroots.streams.live.urls import Url
from grassroots.streams.source import Position
from grassroots.streams.tables.cells import Notation
from grassroots.streams.tables.columns import select, tidy_name
from grassroots.streams.tables.records import as_text
from grassroots.streams.tables.tags import Tags

_PERIOD_S = 5.0
_TIMEOUT_S = 10.0


class _Scrape(NamedTuple):
    values: dict[str, float]
    counters: set[str]
    at: float


class PrometheusSource(BaseSource):
    live = True

    def __init__(self, url: Url, reading: Reading) -> None:
        super().__init__(str(url), reading)
        self._url = url

    def generate(self, position: Position | None) -> Blocks:
        scrapes = self._scrapes()
        before = next(scrapes, None)
        if before is None:
            return
        names, notation = sorted(before.values), Notation(self.reading)
        asked = {key: _series(getattr(self.reading, key), names) for key in ("columns", "exclude")}
        reading = self.reading.model_copy(update=asked)
        selection = select(names, [None] * len(names), reading, notation, self.origin)
        self.columns = selection.columns
        self.note(*selection.notes)
        yield None
        columns, known, tags = self.columns, set(names), Tags(reading, selection.tags)
        for scrape in scrapes:
            if len(known) < 2 * FEATURES_MAX and (new := sorted(scrape.values.keys() - known)):
                known.update(new)
                unwanted = {*_series(self.reading.exclude, new)}
                columns += tuple(n for n in new if not (n in unwanted or self.reading.columns))
            row = _row(scrape, columns)
            growth = row - _row(before, columns)
            # A counter that fell was reset, and how much it counted before that is unknown.
            rates = np.where(growth >= 0, growth, np.nan) / (scrape.at - before.at)
            row = np.where([name in scrape.counters for name in columns], rates, row)
            notation.screen(row)
            cells = {at: as_text(scrape.values.get(names[at])) for at in tags.places.values()}
            yield sampled_block(row, columns, tags, cells, self)
            before = scrape

    def _scrapes(self) -> Iterator[_Scrape]:
        period, due = self.reading.period or _PERIOD_S, time.monotonic()
        while not self.closed.wait(due - time.monotonic()):
            due = max(due + period, time.monotonic() + period / 2)
            try:
                yield _parse(self._fetch(), time.monotonic())
            except (OSError, http.client.HTTPException) as error:
                self.reject("a reading", getattr(error, "strerror", None) or type(error).__name__)
            except ValueError as error:
                if not hasattr(self, "columns"):
                    raise DataError(f"{self.origin}: {error}") from None
                self.reject("a reading", error)

    def _fetch(self) -> bytes:
        """Redirects are not followed, so that credentials go only where they were meant to."""
        url = self._url
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        headers = {"Accept": "text/plain; version=0.0.4"}
        if url.username:
            secret = base64.b64encode(f"{url.username}:{url.password or ''}".encode())
            headers["Authorization"] = f"Basic {secret.decode()}"
        target = (url.path or "/metrics") + (f"?{url.query}" if url.query else "")
        with closing(kind(url.host, url.port, timeout=_TIMEOUT_S)) as connection:
            connection.request("GET", target, headers=headers)
            response = connection.getresponse()
            if response.status != 200:
                answer = f"the server answered {response.status}"
                raise OSError(0, answer) if response.status >= 500 else ValueError(answer)
            page = response.read(MESSAGE_BYTES_MAX + 1)
            if len(page) > MESSAGE_BYTES_MAX:
                raise ValueError(f"the page is over the limit of {MESSAGE_BYTES_MAX:,} bytes")
            if response.length:
                raise http.client.IncompleteRead(b"")
        return page


def _row(scrape: _Scrape, columns: Sequence[str]) -> Array:
    row = np.array([scrape.values.get(name, math.nan) for name in columns], np.float64)
    # Exporters write +Inf for "no limit".
    return np.where(np.abs(row) <= MAGNITUDE_MAX, row, np.nan)


def _parse(page: bytes, at: float) -> _Scrape:
    try:
        families = list(text_string_to_metric_families(page.decode()))
    except (ValueError, IndexError):
        raise ValueError("the page is not in Prometheus's text format") from None
    scrape = _Scrape({}, set(), at)
    for family in families:
        for sample in family.samples:
            # Buckets repeat their histogram's count, and the time of creation measures nothing.
            if "le" not in sample.labels and not sample.name.endswith("_created"):
                name = _name(sample.name, sample.labels)
                scrape.values[name] = sample.value
                is_total = family.type in ("histogram", "summary") and sample.name != family.name
                is_untyped = family.type in ("unknown", "untyped") and sample.name.endswith(
                    "_total"
                )
                if family.type == "counter" or is_total or is_untyped:
                    scrape.counters.add(name)
    if not scrape.values:
        raise ValueError("the page holds no metrics")
    return scrape


def _name(metric: str, labels: Mapping[str, str]) -> str:
    """`requests_total{code=200;path=/}`: with no comma, so that --columns can list it."""
    pairs = ";".join(f"{key}={value}" for key, value in sorted(labels.items()))
    name = tidy_name(f"{metric}{{{pairs}}}".replace(",", " ") if pairs else metric)
    if len(name) > NAME_CHARS_MAX:
        return f"{name[: NAME_CHARS_MAX - 9]}~{zlib.crc32(name.encode()):08x}"
    return name


def _series(asked: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """The name of a metric stands for all its series."""
    return tuple(
        series
        for name in asked
        for series in [s for s in names if name in (s, s.partition("{")[0])] or [name]
    )
