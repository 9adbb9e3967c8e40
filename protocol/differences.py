"""Arrays as their difference from a `Replica` that both ends of a link hold.

The sender works out the receiver's next replica as the receiver does. So whatever one difference
leaves out is part of the next, which is error feedback, and the replica of arrays that have come to
rest converges to them. Integers and arrays of a few entries go exactly. A float that holds a count
stays whole and never runs ahead, since a learner may keep the largest that it hears.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError
from grassroots.protocol import quantising
from grassroots.protocol.codec import decode_arrays, encode_arrays, is_finite
from grassroots.protocol.items import Difference

# An array of up to this many entries holds totals, and its codes would save nothing.
_FEW = 3
# Under top-k an entry goes, however little it has changed, once it has missed this many fair turns.
# Otherwise entries in small units would wait until those in large ones had come to rest.
_TURNS_MISSED_MAX = 1.5
_VALUE = np.dtype("<f8")


class Replica(NamedTuple):
    arrays: Arrays
    vector: Array
    """The entries of all the arrays that may be approximate."""
    steps: Array
    waits: Array
    """For how many differences each entry has not been sent exactly."""
    parts: dict[str, slice]
    """Where each of those arrays lies in the vector."""

    @classmethod
    def of(cls, arrays: Arrays) -> "Replica":
        parts = _parts(arrays)
        vector = _flatten(arrays, parts)
        return cls(arrays, vector, quantising.steps_for(vector), np.zeros(len(vector), int), parts)

    def fits(self, arrays: Arrays) -> bool:
        return _form(arrays) == _form(self.arrays)


def whole(arrays: Arrays) -> Difference:
    """The difference from nothing, which begins a replica."""
    return Difference(0, encode_arrays(arrays))


def quantised(base: Replica, arrays: Arrays, bits: int) -> Difference:
    vector = _flatten(arrays, base.parts)
    changes = vector - base.vector
    shift = quantising.choose_shift(changes, base.steps)
    counts = (np.rint(base.vector) == base.vector) & (np.rint(vector) == vector)
    codes, exact = quantising.to_codes(changes, base.steps + shift, bits, downwards=counts)
    packed = quantising.pack(codes, bits)
    return Difference(0, _others(base, arrays), *_listed(vector, exact), bits, shift, packed)


def sparse(base: Replica, arrays: Arrays, share: float) -> Difference:
    """This share of each array's entries: those that have changed most."""
    vector = _flatten(arrays, base.parts)
    urgency = np.abs(vector - base.vector)
    has_changed = urgency > 0
    urgency[has_changed & (base.waits * share >= _TURNS_MISSED_MAX)] = np.inf
    chosen = np.zeros(len(vector), bool)
    for part in base.parts.values():
        count = math.ceil(share * (part.stop - part.start))
        chosen[part][np.lexsort((base.waits[part], urgency[part]))[-count:]] = True
    return Difference(0, _others(base, arrays), *_listed(vector, chosen & has_changed))


def applied(base: Replica | None, difference: Difference) -> Replica:
    """Raises `MessageError` unless the difference fits, and leaves every entry finite."""
    others = decode_arrays(difference.arrays)
    if base is None:
        return Replica.of(others)
    vector, steps, bits = base.vector.copy(), base.steps + difference.shift, difference.bits
    waits = base.waits + 1
    with np.errstate(over="ignore", invalid="ignore"):
        try:
            if bits:
                codes = quantising.unpack(difference.codes, len(vector), bits)
                changes, steps = quantising.from_codes(codes, steps, bits)
                vector += changes
            if difference.places or difference.values:
                places = np.frombuffer(difference.places, _place_type(vector))
                vector[places] = np.frombuffer(difference.values, _VALUE).reshape(len(places))
                steps[places] = quantising.steps_for(vector[places] - base.vector[places])
                waits[places] = 0
        except (ValueError, IndexError):
            raise MessageError("shape", "the difference does not fit its base") from None
        arrays = {**_unflatten(vector, base), **others}
    if others and not base.fits(arrays):
        raise MessageError("shape", "the difference does not fit its base")
    if not all(map(is_finite, arrays.values())):
        raise MessageError("non-finite", "the difference leads to NaN or infinity")
    return Replica(arrays, vector, steps, waits, base.parts)


def is_approximate(array: Array) -> bool:
    return array.dtype.kind in "fc" and array.size > _FEW


def _form(arrays: Arrays) -> list[tuple[str, tuple[int, ...], np.dtype]]:
    return [(name, array.shape, array.dtype) for name, array in arrays.items()]


def _parts(arrays: Arrays) -> dict[str, slice]:
    """A complex entry takes two places."""
    sizes = {k: a.nbytes // a.real.itemsize for k, a in arrays.items() if is_approximate(a)}
    ends = itertools.pairwise(itertools.accumulate(sizes.values(), initial=0))
    return dict(zip(sizes, itertools.starmap(slice, ends), strict=True))


def _flatten(arrays: Arrays, parts: dict[str, slice]) -> Array:
    reals = [arrays[name].ravel().view(arrays[name].real.dtype) for name in parts]
    return np.concatenate([np.zeros(0), *reals])


def _unflatten(vector: Array, like: Replica) -> Arrays:
    arrays = dict(like.arrays)
    for name, part in like.parts.items():
        old = arrays[name]
        arrays[name] = new = np.ndarray(old.shape, old.dtype, vector[part].astype(old.real.dtype))
        new.setflags(write=False)
    return arrays


def _others(base: Replica, arrays: Arrays) -> bytes:
    exact = {name: array for name, array in arrays.items() if name not in base.parts}
    return encode_arrays({k: a for k, a in exact.items() if not np.array_equal(a, base.arrays[k])})


def _place_type(vector: Array) -> np.dtype:
    return np.min_scalar_type(len(vector)).newbyteorder("<")


def _listed(vector: Array, chosen: Array) -> tuple[bytes, bytes]:
    if not len(places := chosen.nonzero()[0]):
        return b"", b""
    return places.astype(_place_type(vector)).tobytes(), vector[places].astype(_VALUE).tobytes()
