import pytest

from grassroots.protocol.round_trip import RoundTrip


def timed(*samples_s):
    trip = RoundTrip()
    for sample_s in samples_s:
        trip.add(sample_s)
    return trip


def test_a_steady_link_is_given_half_as_long_again():
    trip = timed(*[0.2] * 30)
    assert (trip.usual_s, trip.longest_s) == pytest.approx((0.2, 0.3))


@pytest.mark.parametrize("wild_s", [-1e12, 0, 50, 1e12])
def test_one_wild_sample_moves_it_little_and_is_forgotten(wild_s):
    steady = [0.01] * 40
    assert 0 < timed(*steady, wild_s).usual_s < 0.05
    assert timed(*steady, wild_s, *steady).longest_s == pytest.approx(0.015, rel=0.01)
