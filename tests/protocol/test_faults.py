import itertools
import math

import numpy as np
import pytest

from grassroots.core.errors import SettingsError
from grassroots.core.settings.faults import Fault, Faults
from grassroots.protocol.faults import QUEUE_S_MAX, Injector

COUNT = 20_000


def injector(seed=0, **fault):
    made = Injector("a")
    made.configure([Fault.parse(fault)], 0.0, 0.0, seed, 0.01)
    return made


def arrivals(gap_s=1000.0, count=COUNT, **fault):
    """(number, delay) of each frame that arrives, in order of arrival."""
    made, found = injector(**fault), []
    for number in range(count + 1):
        while made.due < (number * gap_s if number < count else math.inf):
            now = made.due
            found += [(int(frame), now - int(frame) * gap_s) for _, frame in made.poll(now)]
        made.send("b", "key", b"%0100d" % number, number * gap_s)
    return found


@pytest.mark.parametrize(("burst", "run_length"), [(1, 1 / 0.7), (8, 8)])
def test_loss_has_the_share_and_the_bursts_asked_for(burst, run_length):
    arrived = {number for number, _ in arrivals(loss="30%", burst=burst)}
    lost = [number not in arrived for number in range(COUNT)]
    assert np.mean(lost) == pytest.approx(0.3, abs=0.03)
    runs = [len(list(run)) for is_lost, run in itertools.groupby(lost) if is_lost]
    assert np.mean(runs) == pytest.approx(run_length, rel=0.1)


@pytest.mark.parametrize(("tail", "beyond"), [(None, 0), (2.5, (1 + 5 / 1.5) ** -2.5)])
def test_jitter_has_the_mean_and_the_tail_asked_for(tail, beyond):
    extra = (
        np.array([delay for _, delay in arrivals(delay="20ms", jitter="10ms", tail=tail)]) - 0.02
    )
    assert extra.min() > -1e-6
    assert extra.mean() == pytest.approx(0.01, rel=0.06)
    assert np.mean(extra > 0.05) == pytest.approx(beyond, abs=0.004)


def test_only_reordering_reorders():
    def in_order(**fault):
        numbers = [number for number, _ in arrivals(0.001, 500, **fault)]
        return numbers == sorted(numbers)

    assert in_order(jitter="50ms")
    assert not in_order(reorder=0.2)


def test_duplicates_and_damage():
    assert len(arrivals(duplicate=0.25)) / COUNT == pytest.approx(1.25, abs=0.02)
    made = injector(corrupt=1)
    made.send("b", "key", b"whole frame", 0.0)
    assert [len(frame) < 11 for _, frame in made.poll(0.0)] == [True]


def test_a_capped_link_paces_frames_and_its_queue_overflows():
    delays = [delay for _, delay in arrivals(0.0, 1000, bandwidth="8kbit/s")]
    np.testing.assert_allclose(np.diff(delays), 0.1)
    assert delays[-1] == pytest.approx(QUEUE_S_MAX, abs=0.21)


def test_the_seed_alone_decides():
    assert arrivals(count=200, loss=0.5, seed=1) == arrivals(count=200, loss=0.5, seed=1)
    assert arrivals(count=200, loss=0.5, seed=1) != arrivals(count=200, loss=0.5, seed=2)


def test_a_fault_lasts_its_time():
    made, passed = injector(partition=True, agents="a", at="1s", duration="2s"), []
    for now in (0.5, 1.5, 3.5):
        made.poll(now)
        passed.append(made.send("b", "key", b"x", now))
    assert passed == [True, False, True]


@pytest.mark.parametrize(
    ("where", "links"),
    [
        ({}, "ab ac ba bc ca cb"),
        ({"agents": "a"}, "ab ac ba ca"),
        ({"agents": "a,b"}, "ac bc ca cb"),
        ({"agents": "a", "peers": "b"}, "ab ba"),
        ({"agents": "a", "one-way": True}, "ab ac"),
    ],
)
def test_which_links_a_fault_strikes(where, links):
    fault = Fault.parse({"loss": 0.1, **where})
    assert [
        a + b for a, b in itertools.permutations("abc", 2) if fault.strikes_link(a, b)
    ] == links.split()


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"at": 1}, "needs an effect"),
        ({"crash": True}, "name the agents"),
        ({"loss": 30}, "loss: input should be less than or equal to 1"),
        ({"delay": "fast"}, "not a number with a unit"),
        ({"bandwidth": "3 parsecs"}, "not a rate"),
        ({"los": 0.1}, "did you mean loss"),
    ],
)
def test_a_wrong_fault_names_its_cause(fault, cause):
    with pytest.raises(SettingsError, match=cause):
        Fault.parse(fault)


def test_a_key_may_have_dashes_at_any_depth():
    table = {"agents": "a", "partition": True, "one-way": True}
    assert Faults.parse({"faults": [table]}).faults[0].one_way


@pytest.mark.parametrize(
    ("law", "median"),
    [
        ("uniform", 1),
        ("exponential", math.log(2)),
        ("lognormal", math.exp(-0.5)),
        ("pareto", 0.5**0.5),
    ],
)
def test_pauses_follow_their_law(law, median):
    pauses = list(map(injector(pause=2, pause_law=law).pause_s, range(3000)))
    assert (np.mean(pauses), np.median(pauses)) == pytest.approx((2, 2 * median), rel=0.1)
