import contextlib

import numpy as np
import pytest
from hypothesis import given, settings

from grassroots.core.errors import MessageError
from grassroots.protocol import quantising
from grassroots.protocol.codec import decode, encode
from grassroots.protocol.differences import Replica, applied, quantised, sparse, whole
from grassroots.protocol.items import Estimate
from grassroots.protocol.replicas import KEPT, Replicas
from support.fuzzing import mutations

UNITS = 10.0 ** np.arange(-40, 40, 4)
WAYS = {
    "8bit": lambda base, arrays: quantised(base, arrays, 8),
    "4bit": lambda base, arrays: quantised(base, arrays, 4),
    "top-20%": lambda base, arrays: sparse(base, arrays, 0.2),
}


def message(seed):
    rng = np.random.default_rng(seed)
    return {
        "units": rng.normal(size=20) * UNITS,
        "single": rng.normal(size=(3, 5)).astype(np.float32).T,
        "complex": rng.normal(size=4) * (1 + 2j),
        "counts": rng.integers(10**6, size=5) * 1.0,
        "integers": rng.integers(2**62, size=9),
        "total": np.array(rng.normal()),
    }


@pytest.mark.parametrize("bits", quantising.WIDTHS)
def test_a_code_is_within_half_a_unit_of_its_last_place(bits):
    changes, steps = np.random.default_rng(bits).uniform(-90, 90, 999), np.zeros(999, int)
    codes, overflows = quantising.to_codes(changes, steps, bits, downwards=steps > 0)
    packed = quantising.pack(codes, bits)
    back, _ = quantising.from_codes(quantising.unpack(packed, 999, bits), steps, bits)
    assert not overflows.any()
    assert len(packed) == -(-999 * bits // 8)
    assert (abs(back - changes) <= np.maximum(abs(changes), 1) * 2.0 ** (3 - bits)).all()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(3))
def test_integers_are_exact_at_once_and_the_rest_in_the_end_whatever_its_units(way, seed):
    replica, goal = Replica.of(message(seed)), message(seed + 9)
    for _ in range(60):
        before, replica = replica.arrays["counts"], applied(replica, WAYS[way](replica, goal))
        counts = replica.arrays["counts"]
        assert (counts % 1 == 0).all()
        assert ((counts - before) * (goal["counts"] - counts) >= 0).all()
        for name in ("integers", "total"):
            np.testing.assert_array_equal(replica.arrays[name], goal[name], strict=True)
    for name, array in goal.items():
        np.testing.assert_allclose(replica.arrays[name], array, rtol=1e-12, strict=True)


@pytest.mark.parametrize("seed", range(4))
def test_both_ends_hold_the_same_whatever_is_lost(seed):
    rng, sender, receiver = np.random.default_rng(seed), Replicas(), Replicas()
    arrays, based = {"x": np.zeros(8)}, 0
    for number in range(1, 6 * KEPT):
        if number % 70 == 1:
            loss, loss_back = rng.choice([0, 0.5, 1], size=2) if number > 1 else (0, 0)
        arrays, base = {"x": arrays["x"] + rng.normal(size=8)}, sender.of_base
        difference = (
            quantised(base, arrays, 8)._replace(base=sender.base) if base else whole(arrays)
        )
        sender.keep(number, sent := applied(base, difference))
        if rng.random() >= loss:
            heard = applied(receiver.base_of(difference), difference)
            receiver.receive(number, difference, heard, is_early=False)
            np.testing.assert_array_equal(heard.arrays["x"], sent.arrays["x"])
            based += base is not None
            if rng.random() >= loss_back:
                sender.acknowledge(range(number, number + 1))
    assert based > KEPT


BASE = Replica.of(message(0))


@settings(max_examples=150)
@given(mutations([encode(Estimate(1, True, way(BASE, message(1)))) for way in WAYS.values()]))
def test_a_damaged_difference_is_refused_or_gives_finite_arrays_of_the_same_form(frame):
    with contextlib.suppress(MessageError):
        if isinstance(difference := getattr(decode(frame), "arrays", None), tuple):
            arrays = applied(BASE, difference).arrays
            assert BASE.fits(arrays)
            assert all(np.isfinite(array).all() for array in arrays.values())
