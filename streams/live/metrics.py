"""The series of a Prometheus page as sensors: which are taken, their names, and their rates."""

import math
import re
import zlib
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from grassroots.core.columns import fold, tidy_name
from grassroots.core.limits import MAGNITUDE_MAX, NAME_CHARS_MAX
from grassroots.streams.source import Source

# Pages that give no type keep to these endings. node_exporter copies the kernel's names instead.
_UNTYPED_COUNTER = re.compile(r"_(?:total|sum|count)$|^node_(?:netstat|vmstat)_(?!.*(?:Curr|nr_))")
_MOMENT = re.compile(r"(?:^|_)(?:time|timestamp|created|epoch)(?:_|$)")
_UNIX_TIME_MIN = 1e9
_HOST_VITALS = re.compile(
    r"node_(?:load1|cpu_seconds_total\{mode=(?:idle|system|user)\}|context_switches_total"
    r"|memory_MemAvailable_bytes|disk_(?:read|written)_bytes_total|vmstat_(?:pswpout|oom_kill)"
    r"|network_(?:receive|transmit)_(?:bytes|errs|drop)_total)"
)
"""Of node_exporter's hundreds of series, most stand still, drift, or tell of the exporter.
The rarer kinds of time are counted in ticks, of which one on a quiet host would raise an alarm."""
_HOST_DEVICES = ("cpu", "device")


class _Series(NamedTuple):
    metric: str
    labels: Mapping[str, str]
    value: float
    is_counter: bool
    at: float
    """Its own time if it has one, and else that of the page on the monotonic clock."""
    is_stamped: bool


class Metrics:
    def __init__(self, source: Source) -> None:
        self._source, reading = source, source.reading
        self._asked, self._excluded = {*map(fold, reading.columns)}, {*map(fold, reading.exclude)}
        self._tags = {*map(fold, reading.tags.values())}
        self._before: dict[str, _Series] = {}
        self._is_host = False

    def read(self, text: bytes, now: float) -> tuple[float | None, dict[str, float]]:
        """The page's own time, if any, and its row. That is empty if nothing in it is new."""
        page, before = _parse(text, now), self._before
        self._before = page
        if not before:
            self._expand_options(page)
            return None, {}
        row, times = defaultdict(list), []
        for name, series in page.items():
            if column := self._column(name, series):
                last = before.get(name)
                row[column].append(_value(series, last))
                if not (last and last.at == series.at):
                    times.append(series.at if series.is_stamped else 0.0)
        if not row:
            raise ValueError("none of the page's series is among the columns")
        # A device that has just come has no rate yet, which must not blank all the others.
        known = {name: [v for v in row[name] if not math.isnan(v)] for name in sorted(row)}
        sums = {name: sum(values) if values else math.nan for name, values in known.items()}
        return max(times) if times and all(times) else None, sums if times else {}

    def _column(self, name: str, series: _Series) -> str | None:
        """Where a series is counted. Unless it is asked for, a host's devices are added up."""
        names = {fold(name), fold(series.metric)}
        if names & (self._asked | self._tags) and not names & self._excluded:
            return name
        if self._is_host:
            labels = {k: v for k, v in series.labels.items() if k not in _HOST_DEVICES}
            names.add(fold(name := _name(series.metric, labels)))
        if names & self._excluded or (self._asked and not names & self._asked):
            return None
        is_moment = _MOMENT.search(series.metric) and series.value > _UNIX_TIME_MIN
        is_clock = "uptime" in series.metric or (is_moment and not series.is_counter)
        is_usual = _HOST_VITALS.fullmatch(name) if self._is_host else not is_clock
        return name if self._asked or is_usual else None

    def _expand_options(self, page: Mapping[str, _Series]) -> None:
        """The name of a metric stands for all its series. The reader knows only of columns."""
        reading, metrics = self._source.reading, defaultdict(list)
        for name in sorted(page):
            metrics[fold(page[name].metric)].append(name)
        columns = [name for asked in reading.columns for name in metrics.get(fold(asked), [asked])]
        update = {
            "columns": [c for c in columns if not {fold(c), fold(_metric(c))} & self._excluded],
            "exclude": [name for name in reading.exclude if fold(_metric(name)) not in metrics],
        }
        self._source.reading = reading.model_copy(update=update)
        self._is_host = "node_exporter_build_info" in metrics
        if self._is_host and not columns:
            self._source.note("took the host's vital signs, summed over devices: see --columns")


def _metric(name: str) -> str:
    return name.partition("{")[0]


def _value(series: _Series, last: _Series | None) -> float:
    if last and series.at <= last.at:
        return math.nan
    value = series.value
    if series.is_counter:
        # A counter that fell was reset, and how much it counted before that is unknown.
        is_known = last and value >= last.value
        value = (value - last.value) / (series.at - last.at) if last and is_known else math.nan
    return value if abs(value) <= MAGNITUDE_MAX else math.nan  # +Inf is written for "no limit".


def _parse(text: bytes, now: float) -> dict[str, _Series]:
    try:
        families = list(text_string_to_metric_families(text.decode()))
    except (ValueError, IndexError):
        raise ValueError("the page is not in Prometheus's text format") from None
    page = {}
    for family in families:
        for metric, labels, value, stamp, *_ in family.samples:
            is_counter = family.type == "counter" or metric != family.name
            is_counter |= family.type == "unknown" and bool(_UNTYPED_COUNTER.search(metric))
            at = now if stamp is None else float(stamp)
            if "le" not in labels:  # Buckets repeat their histogram's count.
                series = _Series(metric, labels, value, is_counter, at, stamp is not None)
                page[_name(metric, labels)] = series
    if not page:
        raise ValueError("the page holds no metrics")
    return page


def _name(metric: str, labels: Mapping[str, str]) -> str:
    """`requests_total{code=200;path=/}`: with no comma, so that --columns can list it."""
    pairs = ";".join(f"{key}={value}" for key, value in sorted(labels.items()))
    name = tidy_name(f"{metric}{{{pairs}}}".replace(",", " ") if pairs else metric)
    if len(name) > NAME_CHARS_MAX:
        return f"{name[: NAME_CHARS_MAX - 9]}~{zlib.crc32(name.encode()):08x}"
    return name
