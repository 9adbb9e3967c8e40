"""Numbers as small floats: a sign, three bits of exponent, and the rest of the bits for a mantissa.

A code stands for a multiple, below 128, of its entry's *step*. Entries of one message may differ in
size by any factor, so each has a step of its own, which is a power of two. Both ends move it after
every message, by how large the code was (Jayant's adaptive quantiser), so no step is ever sent.
All of it is exact arithmetic, and gives the same bits on any machine.
"""

import functools

import numpy as np

from grassroots.core.arrays import Array

WIDTHS = (4, 8, 12, 16, 24, 32)
"""In bits."""
# The most that three bits hold.
_EXPONENT_MAX = 7
# Steps are moved so that codes have about this exponent, with room above and below.
_USUAL = 4
_MOVES = np.array([-4, -2, -1, -1, 0, 0, 1, 2])
# To fit the largest entry, the typical one's exponent falls no lower than this.
_TYPICAL_MIN = 3
# Steps stay within the exponents that a double has.
_STEP_MAX = 1000
# Codes of up to this width are looked up, in a table that stays in the processor's cache.
_TABLE_BITS_MAX = 12
_WHOLE_BYTES = {bits: np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32)}


def steps_for(sizes: Array) -> Array:
    """The exponents of the steps that suit numbers of these sizes."""
    return np.asarray(np.frexp(sizes)[1] - _USUAL)


def choose_shift(changes: Array, steps: Array) -> int:
    """What to add to every step's exponent, as when all the changes shrink together."""
    exponents = np.sort((np.frexp(changes)[1] - steps)[changes != 0])
    if not len(exponents):
        return 0
    fitting = exponents[-1] + 1 - _EXPONENT_MAX
    return int(min(fitting, exponents[len(exponents) // 2] - _TYPICAL_MIN))


def to_codes(changes: Array, steps: Array, bits: int, *, downwards: Array) -> tuple[Array, Array]:
    """The nearest codes, or the next `downwards` in size, and which entries are too large."""
    mantissa = bits - 4
    with np.errstate(over="ignore"):
        sizes = np.minimum(np.ldexp(np.abs(changes), -steps), 2.0**_EXPONENT_MAX)
    octaves = np.maximum(np.frexp(sizes)[1] - 1, 0)
    multiples = np.floor(np.ldexp(sizes, mantissa - octaves) + 0.5 * ~downwards)
    codes = multiples.astype(int) + (octaves.astype(int) << mantissa)
    overflows = codes >> (bits - 1) > 0
    return np.where(overflows, 0, codes | (changes < 0).astype(int) << (bits - 1)), overflows


def from_codes(codes: Array, steps: Array, bits: int) -> tuple[Array, Array]:
    """The changes, and the next steps."""
    if bits <= _TABLE_BITS_MAX:
        all_multiples, all_moves = _table(bits)
        multiples, moves = all_multiples.take(codes), all_moves.take(codes)
    else:
        multiples, moves = _meanings(codes, bits)
    with np.errstate(over="ignore"):
        changes = np.ldexp(multiples, steps)
    return changes, np.minimum(np.maximum(steps + moves, -_STEP_MAX), _STEP_MAX)


@functools.cache
def _table(bits: int) -> tuple[Array, Array]:
    return _meanings(np.arange(1 << bits), bits)


def _meanings(codes: Array, bits: int) -> tuple[Array, Array]:
    """The multiple of its step that each code stands for, and how it moves that step."""
    mantissa, sizes = bits - 4, codes & ((1 << (bits - 1)) - 1)
    exponents = sizes >> mantissa
    octaves = np.maximum(exponents - 1, 0)
    multiples = (sizes - (octaves << mantissa)) * np.where(codes == sizes, 1.0, -1.0)
    return np.ldexp(multiples, octaves - mantissa), _MOVES[exponents]


def pack(codes: Array, bits: int) -> bytes:
    """Four bits at a time, the lowest first."""
    if bits in _WHOLE_BYTES:
        return codes.astype(_WHOLE_BYTES[bits]).tobytes()
    nibbles = (codes[:, None] >> np.arange(0, bits, 4) & 15).astype(np.uint8).ravel()
    octets = nibbles[::2].copy()
    octets[: len(nibbles) // 2] |= nibbles[1::2] << 4
    return octets.tobytes()


def unpack(packed: bytes, count: int, bits: int) -> Array:
    """Raises `ValueError` unless the bytes hold this many codes."""
    if bits not in WIDTHS or len(packed) != (count * bits + 7) // 8:
        raise ValueError("the codes do not fit")
    if bits in _WHOLE_BYTES:
        return np.frombuffer(packed, _WHOLE_BYTES[bits]).astype(int)
    nibbles = (np.frombuffer(packed, np.uint8)[:, None] >> np.arange(0, 8, 4) & 15).ravel()
    return np.asarray(
        nibbles[: count * bits // 4].reshape(count, bits // 4) @ (1 << np.arange(0, bits, 4))
    )
