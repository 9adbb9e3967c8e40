"""Strategies for frames that are nearly right."""

import msgpack
from hypothesis import strategies as st

_scalars = (
    st.none()
    | st.booleans()
    | st.sampled_from([0, 1, 2, 2**62 - 1])
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=5)
    | st.binary(max_size=16)
)
values = st.recursive(
    _scalars,
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=8,
)


def _replace_somewhere(draw, value):
    if isinstance(value, list | dict) and value and draw(st.integers(0, 9)):
        key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
        value[key] = _replace_somewhere(draw, value[key])
        return value
    return draw(values)


@st.composite
def _mutated(draw, frames):
    frame = draw(st.sampled_from(frames))
    if draw(st.booleans()):
        version, kind, body = msgpack.unpackb(frame)
        return msgpack.packb([version, kind, _replace_somewhere(draw, body)])
    index = draw(st.integers(0, len(frame) - 1))
    return frame[:index] + draw(st.binary(min_size=1, max_size=1)) + frame[index + 1 :]


def mutations(frames):
    """One of these frames, with one field or one byte replaced."""
    return _mutated(list(frames))
