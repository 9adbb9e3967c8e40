import asyncio
import stat
from contextlib import closing

import pytest
import zmq

from grassroots.core.errors import NetworkError, SettingsError, StorageError
from grassroots.protocol.addresses import Address, dialable
from grassroots.protocol.codec import FRAME_BYTES_MAX
from grassroots.protocol.keys import KeyPair, Token
from grassroots.protocol.sockets import HandshakeWatch
from grassroots.protocol.transport import Transport

LOOPBACK = Address("127.0.0.1", 0)


class End:
    def __init__(self):
        self.keys, self.heard = KeyPair.generate(), []
        self.key = self.keys.public
        self.transport = Transport(self.keys, lambda *frame: self.heard.append(frame))

    def close(self):
        self.transport.close()

    async def reaches(self, other, frame=b"hello"):
        """Send until the frame arrives, as the state machines do."""
        await self.send_until(other, lambda: (self.key, frame) in other.heard, frame)

    async def send_until(self, other, probe, frame=b"hello"):
        await until(lambda: self.transport.send([(other.key, frame)]) or probe())

    def watch(self, event):
        """Counts, in `failures`, how often ZeroMQ reports this event at the listener."""
        return closing(HandshakeWatch(self.transport._listener, event))


async def until(probe):
    async with asyncio.timeout(60):
        while not probe():
            await asyncio.sleep(0.025)


@pytest.fixture
async def ends():
    with closing(End()) as a, closing(End()) as b:
        yield a, b


async def test_a_link_dialled_from_one_end_carries_both_directions(ends):
    server, hidden = ends
    address = await server.transport.listen(LOOPBACK)
    server.transport.know({hidden.key: None})
    hidden.transport.know({server.key: str(address)})
    await hidden.reaches(server)
    await server.reaches(hidden)
    assert (set(server.heard), set(hidden.heard)) == (
        {(hidden.key, b"hello")},
        {(server.key, b"hello")},
    )


async def test_an_unknown_key_is_turned_away_until_it_is_known(ends):
    server, client = ends
    client.transport.know({server.key: str(await server.transport.listen(LOOPBACK))})
    with server.watch(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as refusals:
        await client.send_until(server, lambda: refusals.failures or server.heard)
    assert server.heard == []
    server.transport.know({client.key: None})
    await client.reaches(server)


async def test_a_server_with_another_key_is_dialled_sparingly(ends):
    server, client = ends
    address, wrong = await server.transport.listen(LOOPBACK, anyone=True), KeyPair.generate().public
    client.transport.know({wrong: str(address)}, server=wrong)
    client.transport.send([(wrong, b"hello")])
    await until(
        lambda: client.transport.failed_handshakes() and server.transport.failed_handshakes()
    )
    before = server.transport.failed_handshakes()
    # Left to itself, ZeroMQ would try some eight times meanwhile. A slow machine tries less often.
    await asyncio.sleep(0.6)
    assert server.transport.failed_handshakes() <= before + 2


async def test_a_link_recovers_from_a_frame_that_is_far_too_large(ends):
    server, client = ends
    server.transport.know({client.key: None})
    client.transport.know({server.key: str(await server.transport.listen(LOOPBACK))})
    await client.reaches(server)
    with server.watch(zmq.EVENT_DISCONNECTED) as cuts:
        server.transport.send([(client.key, bytes(2 * FRAME_BYTES_MAX + 1000))])
        await until(lambda: cuts.failures or client.heard)
    await client.reaches(server, b"again")
    await server.reaches(client)
    assert {frame for _, frame in client.heard} == {b"hello"}


async def test_nothing_gets_in_unencrypted(ends):
    server, _ = ends
    address = await server.transport.listen(LOOPBACK, anyone=True)
    with zmq.Context() as context, context.socket(zmq.DEALER) as plain:
        plain.linger = 0
        with plain.get_monitor_socket(zmq.EVENT_DISCONNECTED) as cuts:
            plain.connect(f"tcp://{address}")
            plain.send(b"hello", zmq.NOBLOCK)
            await until(lambda: cuts.poll(0) or server.heard)
            plain.disable_monitor()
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


async def test_a_peer_that_turned_a_dial_away_and_then_dialled_back_is_not_unreachable(
    ends, monkeypatch
):
    monkeypatch.setattr("grassroots.protocol.transport.REDIAL_S", (0.05, 0.05, 0.05, 0.5))
    monkeypatch.setattr("grassroots.protocol.transport.SECOND_DIAL_S", 0)
    early, late = sorted(ends, key=lambda end: end.key)
    addresses = [str(await end.transport.listen(LOOPBACK)) for end in (early, late)]
    early.transport.know({late.key: addresses[1]})
    await early.send_until(late, lambda: early.transport.unreachable(late.key))
    with late.watch(zmq.EVENT_HANDSHAKE_FAILED_AUTH) as refusals:
        await early.send_until(late, lambda: refusals.failures)
    late.transport.know({early.key: addresses[0]})
    with late.watch(zmq.EVENT_HANDSHAKE_SUCCEEDED) as admitted:
        await late.reaches(early)
        assert not early.transport.unreachable(late.key)
        # Nothing is sent that way now, so only the asking can dial again.
        await until(lambda: not early.transport.unreachable(late.key) and admitted.failures)
