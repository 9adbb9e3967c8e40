"""Messages and arrays to bytes and back. Whatever is not exactly right raises `MessageError`."""

import functools
import math
from collections.abc import Callable
from typing import Any, get_args

import msgpack
import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError, SettingsError
from grassroots.core.limits import FEATURES_MAX, MESSAGE_BYTES_MAX
from grassroots.protocol.messages import Message, Refusal

VERSION = 4
# An envelope is far smaller than this, so arrays within the limit always fit in a frame.
FRAME_BYTES_MAX = MESSAGE_BYTES_MAX + 2**16

_KINDS = {kind.__name__.lower(): kind for kind in get_args(Message)}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_NUMBERS = ("b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16")
_DTYPES = {dtype.str: dtype for dtype in (np.dtype(f"<{code}") for code in _NUMBERS)}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
# One packer keeps its buffer, where each new one would fault in fresh pages.
_pack: Callable[[object], bytes] = msgpack.Packer().pack


def encode(message: Message) -> bytes:
    return _pack((VERSION, _NAMES[type(message)], message))


class VersionError(MessageError):
    def __init__(self, version: int) -> None:
        super().__init__("version", f"protocol {version}, and this release speaks {VERSION}")
        older = "this agent" if version < VERSION else "the coordinator"
        self.reason = (
            f"it speaks protocol {version}, and the coordinator {VERSION}: upgrade Grassroots on "
            f"{older}, and start it again with the same --state"
        )
        self.refusal = _pack((version, "refusal", Refusal(self.reason)))
        """The frame that tells the sender so, in its own version."""


def decode(frame: bytes) -> Message:
    if len(frame) > FRAME_BYTES_MAX:
        raise MessageError("oversized", f"{len(frame)} bytes, and the limit is {FRAME_BYTES_MAX}")
    envelope = _unpack(frame)
    if type(envelope) is not tuple or not envelope or type(envelope[0]) is not int:
        raise MessageError("malformed", "it does not start with a version")
    if envelope[0] != VERSION:
        raise VersionError(envelope[0])
    if len(envelope) != 3 or type(envelope[1]) is not str or envelope[1] not in _KINDS:
        raise MessageError("malformed", "it is of no known kind")
    try:
        return _validator(envelope[1])(envelope[2])
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = f"{envelope[1]}{list(problem['loc'])}"[:100]
        raise MessageError("malformed", f"{where}: {problem['msg']}") from None


def encode_arrays(arrays: Arrays) -> bytes:
    """Raises `SettingsError` for what a plug-in should not have put in a message."""
    return _pack({name: (_code(name, a), a.shape, a.tobytes()) for name, a in arrays.items()})


def _code(name: str, array: Array) -> str:
    if (dtype := getattr(array, "dtype", None)) in _CODES:
        return _CODES[array.dtype]
    raise SettingsError(
        f"{name!r} in the method's message is {type(array).__name__ if dtype is None else dtype}: "
        "a message holds NumPy arrays of booleans, or of little-endian numbers of up to 64 bits"
    )


def decode_arrays(packed: bytes) -> dict[str, Array]:
    """Finite, read-only arrays by name."""
    arrays = {}
    try:
        for name, (code, shape, content) in _unpack(packed).items():
            array = np.frombuffer(content, _DTYPES[code]).reshape(shape)
            if array.shape != shape or type(name) is not str:
                raise ValueError
            if not is_finite(array):
                raise MessageError("non-finite", f"{name[:50]!r} holds NaN or infinity")
            arrays[name] = array
    except (AttributeError, KeyError, TypeError, ValueError):
        raise MessageError("shape", "an array's type, shape and bytes do not agree") from None
    return arrays


def is_finite(array: Array) -> bool:
    # A finite sum of squares proves every entry finite, and is the quicker test.
    is_proved = array.dtype.char in "fd" and math.isfinite(np.vdot(array, array))
    return is_proved or bool(np.isfinite(array).all())


def prepare() -> None:
    """Build every validator now, instead of on first use."""
    for kind in _KINDS:
        _validator(kind)


def _unpack(packed: bytes) -> Any:
    try:
        return msgpack.unpackb(
            packed,
            use_list=False,
            max_array_len=min(len(packed), FEATURES_MAX),
            max_map_len=256,
            max_ext_len=0,
        )
    except (ValueError, msgpack.UnpackException) as error:
        raise MessageError("malformed", f"not msgpack ({type(error).__name__})") from None


@functools.cache
def _validator(kind: str) -> Callable[[Any], Message]:
    config = ConfigDict(strict=True, allow_inf_nan=False)
    return TypeAdapter(_KINDS[kind], config=config).validator.validate_python
