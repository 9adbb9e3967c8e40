"""Addresses as people type them: `HOST:PORT`."""

import asyncio
import socket
from typing import NamedTuple, Self

from grassroots.core.errors import SettingsError

COORDINATOR_PORT = 7470


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, *, port: int | None = None) -> Self:
        """`port` stands in for a missing one. A missing host, as in `:7470`, means any."""
        host, colon, digits = text.strip().removeprefix("tcp://").rpartition(":")
        if (not colon or digits.endswith("]")) and port is not None:
            host, digits = host + colon + digits, str(port)
        bare = host.removeprefix("[").removesuffix("]")
        valid = digits.isascii() and digits.isdigit() and len(digits) < 6 and int(digits) < 2**16
        if not (valid and (colon or port is not None)) or "/" in host or ":" in host == bare:
            raise SettingsError(f"{text!r} is not an address such as 10.0.0.5:7470 or [::1]:7470")
        return cls("0.0.0.0" if bare in ("", "*") else bare, int(digits))

    @property
    def wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def dialable(text: str, *, port: int | None = None) -> Address:
    """An address that is meant for others to dial."""
    address = Address.parse(text, port=port)
    if address.wildcard or not address.port:
        raise SettingsError(f"nobody can dial {address}: give this machine's address and a port")
    return address


async def resolve(address: Address) -> Address:
    """Look up the host without blocking, and prefer IPv4. Raises `OSError`."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(*address, type=socket.SOCK_STREAM)
    except ValueError as error:
        raise OSError(f"{address.host!r} is not a host name") from error
    best = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return Address(str(best[4][0]), address.port)


def facing(remote: Address) -> str:
    """This machine's address on the route to a numeric one. Nothing is sent. Raises `OSError`."""
    family = socket.AF_INET6 if ":" in remote.host else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(remote)
        return str(probe.getsockname()[0])
