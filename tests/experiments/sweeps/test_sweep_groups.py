import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from grassroots.experiments.sweeps.groups import band
from support.sweeps import group


def test_the_band_is_students_interval():
    power = np.random.default_rng(0).normal(1, 0.01, 6)
    interval = np.array(stats.ttest_1samp(power, 0).confidence_interval())
    mean, margin = band(power, "cost")
    assert [mean - margin, mean + margin] == pytest.approx(interval)
    mean, margin = band(10 * np.log10(power), "msd_db")
    assert [mean - margin, mean + margin] == pytest.approx(10 * np.log10(interval), abs=1e-3)
    assert np.isnan(band(np.array([-3.0]), "msd_db").margin)


def test_a_run_that_ends_early_keeps_its_last_value():
    places, (mean_db, _) = group([None, 0, -10], [0, 0, -10, -20]).curve("time_s", "msd_db")
    assert places.tolist() == [2, 3, 4]
    assert mean_db == pytest.approx(10 * np.log10([1, 0.1, 0.055]))


@given(st.lists(st.lists(st.floats(-99, 9), min_size=8, max_size=8), min_size=1, max_size=3))
def test_the_steady_state_is_the_mean_square_over_the_last_rounds(curves):
    runs, power = group(*curves), 10 ** (np.array(curves) / 10)
    for share, last in ((0, 1), (0.25, 2), (1, 8)):
        expected = 10 * np.log10(power[:, -last:].mean())
        assert runs.steady("msd_db", share).mean == pytest.approx(expected, abs=1e-9)
    assert runs.steady("bytes_sent", 0.5).mean == 8


def test_a_curve_that_is_still_falling_has_not_settled():
    assert group([0, -9, -20, -21, -21, -20]).has_settled("msd_db", 0.6)
    assert not group([0, -5, -10, -15, -20, -25]).has_settled("msd_db", 0.6)
