"""Addresses of feeds and destinations, with their credentials kept out of every message."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from grassroots.core.errors import SettingsError

LOOPBACK = "127.0.0.1"
SOURCES = {
    ("tcp", "ipc"): "zeromq:ZeroMQSource",
    ("mqtt", "mqtts"): "mqtt:MqttSource",
    ("http", "https"): "prometheus:PrometheusSource",
}
SINKS = {("tcp", "ipc"): "zeromq:ZeroMQSink", ("mqtt", "mqtts"): "mqtt:MqttSink"}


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
        raise SettingsError(f"the address is not like scheme://host:port/path: {hint}") from None
    user, password = (part and unquote(part) for part in (parts.username, parts.password))
    path = parts.path.replace("%23", "#")
    return Url(parts.scheme, parts.hostname or LOOPBACK, port, path, parts.query, user, password)


def open_url(text: str, kinds: Mapping[tuple[str, str], str], *options: object) -> Any:
    """The source or the sink that an address names. Its library is imported only now."""
    url = parse_url(text)
    for schemes, kind in kinds.items():
        if url.scheme in schemes:
            return resolve_name(f"{__package__}.{kind}")(url, *options)
    known = ", ".join(f"{scheme}://" for schemes in kinds for scheme in schemes)
    raise SettingsError(f"{url.scheme}:// is not a kind of address that works here: use {known}")
