"""An agent's place in the world: its token, where it listens and the address that it gives out.

At boot the coordinator, its name or the network may not be there yet, so these wait a while.
"""

import asyncio
import logging
from pathlib import Path

from grassroots.core.errors import NetworkError
from grassroots.core.settings.commands import Joining
from grassroots.protocol.addresses import Address, dialable, facing, resolve
from grassroots.protocol.keys import TOKEN_PREFIX, Token
from grassroots.protocol.transport import Transport

log = logging.getLogger(__name__)
# A service may start before its coordinator has written the token, or the network is up.
PATIENCE_S = 30


async def await_token(path: Path) -> Token:
    for attempt in range(10 * PATIENCE_S):
        if path.exists() or str(path).startswith(TOKEN_PREFIX):
            break
        if not attempt:
            log.warning("there is no token file %s: waiting %d s for it", path, PATIENCE_S)
        await asyncio.sleep(0.1)
    return Token.load(path)


async def place(
    transport: Transport, settings: Joining, coordinator: Address, last_port: int
) -> tuple[int, str | None]:
    """Start listening, and return the port and the address to advertise.

    By default an agent listens only on the interface that faces the coordinator. It keeps its
    port across restarts, so that its neighbours find it even while the coordinator is down.
    """
    if settings.dial_only:
        return 0, None
    if settings.listen is not None:
        wanted = Address.parse(settings.listen, port=0)
    elif settings.advertise is not None:
        wanted = Address("0.0.0.0", Address.parse(settings.advertise, port=0).port)
    else:
        wanted = Address(await _own_host(coordinator), 0)
    try:
        bound = await transport.listen(Address(wanted.host, wanted.port or last_port))
    except NetworkError:
        if wanted.port or not last_port:
            raise
        bound = await transport.listen(wanted)
    if settings.advertise is not None:
        return bound.port, str(dialable(settings.advertise, port=bound.port))
    host = await _own_host(coordinator) if bound.wildcard else bound.host
    return bound.port, str(Address(host, bound.port))


async def _own_host(coordinator: Address) -> str:
    for attempt in range(PATIENCE_S):
        try:
            return facing(await resolve(coordinator))
        except OSError as error:
            if not attempt:
                log.warning("no route to %s yet: %s", coordinator, error.strerror or error)
            await asyncio.sleep(1)
    raise NetworkError(
        f"there is no route to the coordinator at {coordinator}: check the address, "
        "or give --listen with this machine's own address to start without it"
    )
