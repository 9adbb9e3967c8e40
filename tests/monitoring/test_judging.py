import math
import statistics
from itertools import groupby

import numpy as np
import pytest

from grassroots.monitoring.judging import Incident, Judge, Measures, judge


def history(seed):
    """Labels and alarms in stretches of random lengths."""
    rng = np.random.default_rng(seed)
    rows, longest = rng.integers(0, 300), rng.integers(2, 30)
    return [
        np.repeat(rng.choice(values, rows), rng.integers(1, longest, rows))[:rows]
        for values in ([0, 0, 1, 7, np.nan], [0, 1])
    ]


def by_loops(machines):
    rows, incidents, pages = [], [], 0
    for labels, alarm in machines:
        kinds = ["none" if math.isnan(x) else "faulty" if x else "healthy" for x in labels]
        rows += zip(kinds, alarm, strict=True)
        for kind, run in groupby(range(len(kinds)), kinds.__getitem__):
            run = list(run)
            if kind == "faulty":
                delay = next((row - run[0] for row in run if alarm[row]), None)
                incidents.append((run[0], len(run), delay))
        for is_on, run in groupby(range(len(kinds)), alarm.__getitem__):
            pages += bool(is_on) and {kinds[row] for row in run} - {"none"} == {"healthy"}
    healthy = [on for kind, on in rows if kind == "healthy"]
    faulty = [on for kind, on in rows if kind == "faulty"]
    delays = [delay for *_, delay in incidents if delay is not None]
    precision = sum(faulty) / (sum(faulty) + sum(healthy))
    return incidents, {
        "false": statistics.mean(map(int, healthy)),
        "caught": len(delays) / len(incidents),
        "fc": statistics.harmonic_mean([len(delays) / len(incidents), precision]),
        "f1": statistics.harmonic_mean([sum(faulty) / len(faulty), precision]),
        "pages": 10_000 * pages / len(healthy),
        "median_delay_rows": statistics.median(delays),
    }


@pytest.mark.parametrize("seed", range(30))
def test_pooled_measures_are_those_of_plain_loops(seed):
    machines = [history([seed, machine]) for machine in range(4)]
    measures, incidents = zip(*(judge(*machine) for machine in machines), strict=True)
    expected_incidents, expected = by_loops(machines)
    pooled = sum(measures, Measures()).record()
    assert [incident for some in incidents for incident in some] == expected_incidents
    assert {name: pooled[name] for name in expected} == pytest.approx(expected)


def test_results_do_not_depend_on_where_blocks_are_cut():
    for seed in range(200):
        labels, alarm = history(seed)
        rng, machine = np.random.default_rng(seed), Judge()
        cuts = np.sort(rng.integers(0, len(labels) + 1, rng.choice([1, 10, 300])))
        blocks = zip(np.split(labels, cuts), np.split(alarm, cuts), strict=True)
        incidents = [i for block in blocks for i in machine.update(*block)] + machine.finish()
        assert (machine.measures, incidents) == judge(labels, alarm), seed


def test_a_worked_example():
    labels = [np.nan, np.nan, 0, 0, 0, 1, 1, 1, 0, 0, 2, 2]
    alarm = [1, 0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 0]
    measures, incidents = judge(labels, alarm)
    assert incidents == [Incident(5, 3, 2), Incident(10, 2, None)]
    assert (measures.false, measures.caught, measures.pages) == (0.4, 0.5, 2000)
    assert (measures.fc, measures.f1) == pytest.approx((0.4, 0.25))


def test_a_share_of_nothing_is_none_and_a_miss_is_zero():
    healthy, missed = judge([0, 0], [0, 1])[0], judge([1, 1], [0, 0])[0]
    assert (healthy.caught, healthy.fc, healthy.f1) == (None, None, None)
    assert (missed.caught, missed.fc, missed.f1) == (0, 0, 0)
    assert (missed.false, missed.pages, missed.median_delay_rows) == (None, None, None)
