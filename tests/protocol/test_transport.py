import asyncio
import stat
from contextlib import closing

import pytest
import zmq

from grassroots.core.errors import NetworkError, SettingsError, StorageError
from grassroots.protocol.addresses import Address, dialable
from grassroots.protocol.codec import FRAME_BYTES_MAX
from grassroots.protocol.keys import KeyPair, Token
from grassroots.protocol.transport import Transport

LOOPBACK = Address("127.0.0.1", 0)


class End:
    def __init__(self):
        self.keys, self.heard = KeyPair.generate(), []
        self.key = self.keys.public
        self.transport = Transport(self.keys, lambda *frame: self.heard.append(frame))

    def close(self):
        self.transport.close()

    async def reaches(self, other, frame=b"hello", tries=400):
        """Send until the frame arrives, as the state machines do."""
        for _ in range(tries):
            self.transport.send([(other.key, frame)])
            await asyncio.sleep(0.025)
            if (self.key, frame) in other.heard:
                return True
        return False


@pytest.fixture
async def ends():
    with closing(End()) as a, closing(End()) as b:
        yield a, b


async def test_a_link_dialled_from_one_end_carries_both_directions(ends):
    server, hidden = ends
    address = await server.transport.listen(LOOPBACK)
    server.transport.know({hidden.key: None})
    hidden.transport.know({server.key: str(address)})
    assert await hidden.reaches(server)
    assert await server.reaches(hidden)


async def test_an_unknown_key_is_turned_away_until_it_is_known(ends):
    server, client = ends
    client.transport.know({server.key: str(await server.transport.listen(LOOPBACK))})
    assert not await client.reaches(server, tries=20)
    server.transport.know({client.key: None})
    assert await client.reaches(server)


async def test_a_server_with_another_key_is_dialled_sparingly(ends):
    server, client = ends
    address, wrong = await server.transport.listen(LOOPBACK, anyone=True), KeyPair.generate().public
    client.transport.know({wrong: str(address)}, server=wrong)
    client.transport.send([(wrong, b"hello")])
    await asyncio.sleep(0.6)
    assert 1 <= server.transport.failed_handshakes() <= 3


async def test_a_link_recovers_from_a_frame_that_is_far_too_large(ends):
    server, client = ends
    client.transport.know({server.key: str(await server.transport.listen(LOOPBACK, anyone=True))})
    assert await client.reaches(server)
    server.transport.send([(client.key, bytes(2 * FRAME_BYTES_MAX + 1000))])
    await asyncio.sleep(0.5)
    assert await client.reaches(server, b"again")
    assert await server.reaches(client)
    assert {frame for _, frame in client.heard} == {b"hello"}


async def test_nothing_gets_in_unencrypted(ends):
    server, _ = ends
    address = await server.transport.listen(LOOPBACK, anyone=True)
    with zmq.Context() as context, context.socket(zmq.DEALER) as plain:
        plain.linger = 0
        plain.connect(f"tcp://{address}")
        plain.send(b"hello")
        await asyncio.sleep(0.5)
    assert server.heard == []


async def test_a_port_in_use_is_named(ends):
    address = await ends[0].transport.listen(LOOPBACK)
    with pytest.raises(NetworkError, match=f"{address}: Address already in use"):
        await ends[1].transport.listen(address)


def test_secrets_are_private_and_never_shown(tmp_path):
    keys = KeyPair.load_or_create(tmp_path / "key")
    token = Token(Address("::1", 7470), keys.public)
    token.save(tmp_path / "token")
    assert KeyPair.load_or_create(tmp_path / "key") == keys
    assert Token.load(tmp_path / "token") == token
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    assert keys.secret not in repr(keys)
    assert "secret" not in repr(token)


def test_a_token_survives_an_editor_but_not_a_cut(tmp_path):
    token, path = Token(Address("hub", 1), KeyPair.generate().public), tmp_path / "token"
    token.save(path)
    text = path.read_text().strip()
    path.write_text(f"\ufeff  {text}\r\n\r\n")
    assert Token.load(path) == token
    path.write_text(text[:20] + text[24:])
    with pytest.raises(StorageError, match="does not hold a join token"):
        Token.load(path)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("hub:1", ("hub", 1)),
        ("tcp://[::1]:2", ("::1", 2)),
        (":3", ("0.0.0.0", 3)),
        ("hub", ("hub", 9)),
    ],
)
def test_addresses_as_people_type_them(text, address):
    assert Address.parse(text, port=9) == address


@pytest.mark.parametrize(
    "text", ["hub", "7470", "hub:http", "hub:70000", "::1:5", "0.0.0.0:5", "a/b:1"]
)
def test_addresses_that_nobody_can_dial(text):
    with pytest.raises(SettingsError):
        dialable(text)


async def test_a_peer_that_turned_a_dial_away_and_then_dialled_back_is_not_unreachable(ends):
    early, late = sorted(ends, key=lambda end: end.key)
    addresses = [str(await end.transport.listen(LOOPBACK)) for end in (early, late)]
    early.transport.know({late.key: addresses[1]})
    assert not await early.reaches(late, tries=4)
    late.transport.know({early.key: addresses[0]})
    assert await late.reaches(early)
    for _ in range(5):
        assert not early.transport.unreachable(late.key)
        await asyncio.sleep(0.1)
