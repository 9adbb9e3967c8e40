import contextlib

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from grassroots.core.errors import MessageError, SettingsError
from grassroots.protocol import codec
from grassroots.protocol.items import Packet
from grassroots.protocol.messages import Join, Leave, Peer, Roster
from support.fuzzing import mutations, values

V = codec.VERSION
PACKET = Packet(1, 2, 3, 4, 0.5, None, False, 6, 7, b"item")
ROSTER = Roster(
    1, 1, 0, 2, ("a", "b"), {"components": 1}, (Peer("p", "key", None, 0.5),), (), 0.0, None, 0
)
JOIN = Join("pump 1", b"secret", 5, 0, "10.0.0.1:9", ("a",))


def kind_of_error(function, argument):
    with pytest.raises(MessageError) as caught:
        function(argument)
    return caught.value.kind


@pytest.mark.parametrize("message", [PACKET, ROSTER, JOIN, Leave(1, None)])
def test_a_message_survives_and_no_prefix_of_it_does(message):
    frame = codec.encode(message)
    assert codec.decode(frame) == message
    assert type(codec.decode(frame)) is type(message)
    for length in range(len(frame)):
        assert kind_of_error(codec.decode, frame[:length]) == "malformed"


def test_the_bytes_are_those_that_the_protocol_page_gives():
    assert codec.encode(Leave(7, None)).hex(" ") == "93 04 a5 6c 65 61 76 65 92 07 c0"


@pytest.mark.parametrize(
    ("envelope", "kind"),
    [
        ((1, "packet", PACKET), "version"),
        ((1, "anything"), "version"),
        ((V, "eval", ()), "malformed"),
        ((V, "packet", PACKET._replace(received=-1)), "malformed"),
        ((V, "packet", PACKET._replace(stamp=float("nan"))), "malformed"),
        ((V, "packet", PACKET._replace(number="6")), "malformed"),
        ((V, "packet", (*PACKET, 1)), "malformed"),
        ((V, "join", JOIN._replace(name="\x1b[2J")), "malformed"),
        ((V, "packet", PACKET._replace(item=bytes(codec.FRAME_BYTES_MAX))), "oversized"),
    ],
    ids=range(9),
)
def test_a_wrong_message_is_named_for_its_fault(envelope, kind):
    assert kind_of_error(codec.decode, msgpack.packb(envelope)) == kind


@pytest.mark.parametrize(
    "frame", [b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff", b"\xdc\x3e\x80" * 5000], ids=range(3)
)
def test_deep_or_huge_containers_are_refused(frame):
    assert kind_of_error(codec.decode, frame) == "malformed"


@given(
    hnp.arrays(
        st.sampled_from(["?", "i1", "u1", "<i2", "<u4", "<i8", "<f2", "<f4", "<f8", "<c16"]),
        hnp.array_shapes(min_dims=0, min_side=0),
        elements={"allow_nan": False, "allow_infinity": False},
    )
)
def test_arrays_survive_exactly(array):
    (back,) = codec.decode_arrays(codec.encode_arrays({"x": array.T})).values()
    np.testing.assert_array_equal(back, array.T, strict=True)


@pytest.mark.parametrize(
    ("array", "kind"),
    [
        (("<f8", (2,), np.array([1, np.nan]).tobytes()), "non-finite"),
        (("<f4", (1,), np.float32([np.inf]).tobytes()), "non-finite"),
        (("<f8", (3,), bytes(16)), "shape"),
        (("<f8", (-1,), bytes(16)), "shape"),
        (("|O", (2,), bytes(16)), "shape"),
    ],
)
def test_a_wrong_array_is_refused(array, kind):
    assert kind_of_error(codec.decode_arrays, msgpack.packb({"x": array})) == kind


@settings(max_examples=400)
@given(
    st.binary() | values.map(msgpack.packb) | mutations(map(codec.encode, [PACKET, ROSTER, JOIN]))
)
def test_any_bytes_are_refused_or_mean_one_message(frame):
    with contextlib.suppress(MessageError):
        message = codec.decode(frame)
        assert codec.decode(codec.encode(message)) == message
    with contextlib.suppress(MessageError):
        assert all(np.isfinite(array).all() for array in codec.decode_arrays(frame).values())


@pytest.mark.parametrize("value", [np.array(["a"]), np.array([None]), [1.0], 2.5], ids=range(4))
def test_what_no_message_can_hold_is_named(value):
    with pytest.raises(SettingsError, match="'x' in the method's message is"):
        codec.encode_arrays({"x": value})
