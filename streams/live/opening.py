"""The source or the sink that an address names. Each one's library is imported only on use."""

from grassroots.core.errors import SettingsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.live.urls import Url, parse_url
from grassroots.streams.sink import Sink
from grassroots.streams.source import Source

_ZEROMQ, _MQTT, _HTTP = ("tcp", "ipc"), ("mqtt", "mqtts"), ("http", "https")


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
