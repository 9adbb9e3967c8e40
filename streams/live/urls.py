"""Addresses of feeds and destinations, with their credentials kept out of every message."""

from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit

from grassroots.core.errors import SettingsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.sinks import Sink
from grassroots.streams.source import Source

LOOPBACK = "127.0.0.1"
_ZEROMQ, _MQTT, _HTTP = ("tcp", "ipc"), ("mqtt", "mqtts"), ("http", "https")


@dataclass(frozen=True)
class Url:
    scheme: str
    host: str
    port: int | None
    path: str
    query: str = field(repr=False)
    username: str | None = field(repr=False)
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        """Without the user, the password, or the query, which may hold a token."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}{f':{self.port}' if self.port else ''}{self.path}"

    def options(self, *known: str) -> dict[str, str]:
        options = dict(pairs := parse_qsl(self.query, keep_blank_values=True))
        if not options.keys() <= set(known) or len(options) < len(pairs):
            raise SettingsError(f"{self} takes only these options, once each: {', '.join(known)}")
        return options


def parse_url(text: str) -> Url:
    scheme, _, rest = text.strip().partition("://")
    if scheme.lower() == "ipc":
        path, _, query = rest.partition("?")
        return Url("ipc", "", None, path, query, None, None)
    try:
        parts = urlsplit(text.strip().replace("#", "%23"))
        port = parts.port
    except ValueError:
        hint = "in a password, write / and ? as %2F and %3F"
        raise SettingsError(
            f"the address is not of the form scheme://host:port/path: {hint}"
        ) from None
    user, password = (part and unquote(part) for part in (parts.username, parts.password))
    path = parts.path.replace("%23", "#")
    return Url(parts.scheme, parts.hostname or LOOPBACK, port, path, parts.query, user, password)


def open_url(text: str, reading: Reading) -> Source:
    url = parse_url(text)
    if url.scheme in _ZEROMQ:
        from grassroots.streams.live.zeromq import ZeroMQSource

        return ZeroMQSource(url, reading)
    if url.scheme in _MQTT:
        from grassroots.streams.live.mqtt import MqttSource

        return MqttSource(url, reading)
    if url.scheme in _HTTP:
        from grassroots.streams.live.prometheus import PrometheusSource

        return PrometheusSource(url, reading)
    raise _unknown(url, _ZEROMQ + _MQTT + _HTTP)


def open_url_sink(text: str) -> Sink:
    url = parse_url(text)
    if url.scheme in _ZEROMQ:
        from grassroots.streams.live.zeromq import ZeroMQSink

        return ZeroMQSink(url)
    if url.scheme in _MQTT:
        from grassroots.streams.live.mqtt import MqttSink

        return MqttSink(url)
    raise _unknown(url, _ZEROMQ + _MQTT)


def _unknown(url: Url, schemes: tuple[str, ...]) -> SettingsError:
    known = ", ".join(f"{scheme}://" for scheme in schemes)
    return SettingsError(f"{url.scheme}:// is not a kind of address that works here: use {known}")
