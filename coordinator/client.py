"""An operator's end of the line to a running coordinator."""

import asyncio
from contextlib import closing
from pathlib import Path
from typing import Any

from grassroots.coordinator.store import Store
from grassroots.core.errors import NetworkError, SettingsError
from grassroots.protocol.codec import decode, encode
from grassroots.protocol.messages import Command, Reply
from grassroots.protocol.transport import Transport

# A coordinator that is there answers well within this, and a person is waiting.
TIMEOUT_S = 5.0


async def command(state: Path, action: str, **arguments: Any) -> str:
    """Have the coordinator that keeps `state` perform an action, and return its answer.

    Whoever can read the coordinator's own key is an operator.
    """
    address, keys = Store(state).find()
    try:
        frame = encode(Command(action, arguments))
    except UnicodeEncodeError:
        raise SettingsError("an argument is not valid UTF-8") from None
    answers: asyncio.Queue[bytes] = asyncio.Queue()
    with closing(Transport(keys, lambda key, frame: answers.put_nowait(frame))) as transport:
        transport.know({keys.public: address}, server=keys.public)
        transport.send([(keys.public, frame)])
        try:
            reply = decode(await asyncio.wait_for(answers.get(), TIMEOUT_S))
        except TimeoutError:
            raise NetworkError(f"the coordinator of {state} does not answer at {address}") from None
    if not isinstance(reply, Reply):
        raise NetworkError("the answer made no sense")
    if not reply.ok:
        raise (SettingsError if reply.is_misuse else NetworkError)(reply.text)
    return reply.text
