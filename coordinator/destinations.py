"""Where notices go: a JSON webhook, or anything that Apprise knows.

A URL may hold a secret in any part but its scheme. So no message here repeats one, nor the text of
a library's error, which might.
"""

import asyncio
import hashlib
import logging
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from urllib.parse import urlsplit

from grassroots.coordinator.events import OPENING, Record
from grassroots.core.errors import NetworkError, SettingsError

# A service that hangs must not hold up the next notice for long.
_TIMEOUT_S = 10.0


class Destination(ABC):
    def __init__(self, url: str, name: str) -> None:
        self.name, self.digest = name, hashlib.sha256(os.fsencode(url)).hexdigest()

    @abstractmethod
    async def send(self, notice: Record) -> None:
        """Raises `NetworkError` unless it was taken."""


class Webhook(Destination):
    def __init__(self, url: str, name: str) -> None:
        import aiohttp

        super().__init__(url, name)
        try:
            parts = urlsplit(url)
            is_whole = bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_whole = False
        if not is_whole:
            raise SettingsError(f"notify: {name} needs a host, and a port from 1 to 65535 if any")
        self._url, self._timeout = url, aiohttp.ClientTimeout(total=_TIMEOUT_S)

    async def send(self, notice: Record) -> None:
        import aiohttp

        try:
            # A redirect would turn the POST into a GET, which succeeds and tells nobody.
            async with aiohttp.request(
                "POST", self._url, json=notice, allow_redirects=False, timeout=self._timeout
            ) as answer:
                status = answer.status
        except TimeoutError:
            raise NetworkError(f"no answer in {_TIMEOUT_S:g} s") from None
        except aiohttp.ClientSSLError:
            raise NetworkError("its TLS certificate or handshake is not valid") from None
        except aiohttp.ClientConnectorError as error:
            number = error.errno or 0
            cause = os.strerror(number) if number > 0 else "its host name is unknown"
            raise NetworkError(f"cannot connect ({cause})") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise NetworkError(f"the request failed ({type(error).__name__})") from None
        if not 200 <= status < 300:
            raise NetworkError(f"it answered with HTTP status {status}")


class Service(Destination):
    def __init__(self, url: str, name: str) -> None:
        super().__init__(url, name)
        try:
            import apprise
        except ImportError:
            raise SettingsError(
                f"notify: {name} is no webhook, so it needs pip install 'grassroots[notify]'"
            ) from None
        logging.getLogger("apprise").disabled = True
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url):
            raise SettingsError(f"notify: Apprise does not understand {name}")

    async def send(self, notice: Record) -> None:
        import apprise

        is_bad = notice["event"] in OPENING
        if not await asyncio.to_thread(
            self._apprise.notify,
            body=f"{notice['text']}\nAt {notice['time']}",
            title=f"Grassroots: {notice['agent']} {notice['event']}",
            notify_type=apprise.NotifyType.FAILURE if is_bad else apprise.NotifyType.SUCCESS,
            # Names and details are the users' text, which must not be read as markup.
            body_format=apprise.NotifyFormat.TEXT,
        ):
            raise NetworkError("the service did not take it")


def destinations(urls: Sequence[str]) -> list[Destination]:
    made: list[Destination] = []
    for number, url in enumerate(dict.fromkeys(urls), 1):
        if not (match := re.match(r"([a-z][a-z0-9+.-]{0,19})://", url, re.IGNORECASE)):
            raise SettingsError(f"notify: URL {number} must start with a scheme, such as https://")
        scheme = match[1].lower()
        kind = Webhook if scheme in ("http", "https") else Service
        made.append(kind(url, f"URL {number} ({scheme})"))
    return made
