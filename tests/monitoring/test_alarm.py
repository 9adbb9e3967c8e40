import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from grassroots.monitoring.history import History
from grassroots.monitoring.stage import Event
from support.machines import (
    CHANGING,
    STATIONARY,
    batch_model,
    machine,
    monitor,
    story,
    watch,
    watch_in_blocks,
)


@pytest.mark.parametrize("rate", [0.05, 0.01, 0.001])
@pytest.mark.parametrize("kind", STATIONARY)
def test_healthy_rows_are_flagged_at_the_rate_asked_for(kind, rate):
    m = int(max(4000, 30 / rate))
    runs = [watch(machine(kind, m, seed=seed), false_alarm_rate=rate) for seed in range(2)]
    assert 0.5 < np.mean([seen.table["flag"][400:] for seen in runs]) / rate < 2


@pytest.mark.parametrize("kind", [kind for kind in STATIONARY + CHANGING if kind != "coarse"])
def test_a_healthy_machine_is_seldom_in_alarm(kind):
    runs = [watch(machine(kind, 5000, seed=seed)) for seed in range(3)]
    assert np.mean([seen.table["alarm"] for seen in runs]) < 0.005


@pytest.mark.parametrize("kind", ["gaussian", "gaps", "warming", "creeping"])
@pytest.mark.parametrize("left_over", [0, 0.5])
def test_an_alarm_ends_with_its_fault_whatever_drifted_meanwhile(kind, left_over):
    rows = machine(kind, 1500)
    rows[700:1000, 4] += 12
    rows[1000:, 4] += left_over
    seen = watch(rows)
    assert story(seen)[:2] == [("raised", "shift", ("s4",)), ("cleared", "recovered", ("s4",))]
    raised, cleared = (event.row for event in seen.events[:2])
    assert 700 <= raised < 710 < 1000 <= cleared < 1010
    assert np.flatnonzero(seen.table["alarm"]).tolist() == list(range(raised, cleared))
    assert np.mean(["s4" in text for text in seen.table["sensors"][raised:1000]]) > 0.97


def test_one_gross_row_raises_an_alarm_on_a_machine_that_has_had_none():
    rows = machine("gaussian", 1000)
    rows[800, 3] += 60
    seen = watch(rows)
    assert story(seen) == [("raised", "shift", ("s3",)), ("cleared", "recovered", ("s3",))]
    assert seen.table["alarm"][800] == 1
    assert seen.table["alarm"].sum() <= 2


def test_a_second_fault_during_an_alarm_is_a_new_event():
    rows = machine("gaussian", 1100)
    rows[700:1000, 1] += 10
    rows[850:1000, 6] -= 8
    assert story(watch(rows)) == [
        ("raised", "shift", ("s1",)),
        ("raised", "shift", ("s6",)),
        ("cleared", "recovered", ("s6",)),
    ]


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [
        ("noise", lambda values: 50 + 8 * (values - 50) * (-1) ** np.arange(len(values))),
        ("silent", lambda values: np.nan),
        ("stuck", lambda values: values[0]),
    ],
)
def test_each_kind_of_fault_is_named(cause, spoil):
    rows = machine("gaussian", 1200)
    rows[700:900, 2] = spoil(rows[700:900, 2])
    assert story(watch(rows))[-2:] == [
        ("raised", cause, ("s2",)),
        ("cleared", "recovered", ("s2",)),
    ]


def test_a_fault_that_eases_is_not_cleared_while_it_would_raise_an_alarm():
    rows = machine("gaussian", 1090)
    rows[700:, 2] += np.where(np.arange(390) < 100, 12, 3.9)
    assert story(watch(rows)) == [("raised", "shift", ("s2",))]


def test_sensors_that_part_company_within_their_ranges_raise_an_alarm():
    rows = machine("gaussian", 900)
    rows[:, 1] = rows[:, 0] + 0.05 * np.random.default_rng(1).normal(size=900)
    rows[700:, 1] += 1.5
    [(_, cause, sensors)] = story(watch(rows))
    assert cause == "relation"
    assert sensors[0] in ("s0", "s1")


@pytest.mark.parametrize("value", [0.0, 0.1, 1e12])
def test_a_constant_sensor_that_moves_raises_an_alarm(value):
    rows = machine("gaussian", 900)
    rows[:, 5] = value
    rows[30, 5] = 65535
    rows[700:, 5] += 1e-3 * (1 + value)
    assert story(watch(rows)) == [("raised", "moved", ("s5",))]


def test_a_sensor_with_glitches_keeps_its_limits_and_tolerances():
    rows = machine("glitchy", 1390)
    rows[1000:, 1] += 8
    seen = watch(rows)
    assert story(seen) == [("raised", "shift", ("s1",))]
    assert seen.table["flag"][1000:].all()


def test_a_coarse_sensor_may_tip_over_to_its_next_reading():
    rows = machine("gaussian", 1500)
    rows[:, 0] = np.random.default_rng(0).random(1500) < np.where(np.arange(1500) < 800, 0.08, 0.9)
    assert not watch(rows).table["alarm"].any()


def test_the_steps_of_a_coarse_sensor_with_jitter_are_not_glitches():
    rows, rng = machine("gaussian", 1000), np.random.default_rng(0)
    rows[:, 0] = (rng.random(1000) < 0.2) + 0.002 * rng.normal(size=1000)
    seen = watch(rows)
    assert not np.isnan(seen.learn).any()
    assert seen.table["flag"].mean() < 0.02


def test_a_sensor_that_reports_seldom_or_starts_late_is_not_silent():
    rows = machine("gaussian", 3000)
    rows[np.arange(3000) % 30 > 0, 0] = rows[:1000, 1] = np.nan
    rows[2700:, 1] += 10
    seen = watch(rows)
    assert story(seen)[-1] == ("raised", "shift", ("s1",))
    assert seen.table["alarm"][:2700].sum() == 0


def test_modes_seen_in_the_warm_up_are_normal():
    rows = machine("gaussian", 3000) + 100 * (np.arange(3000) % 250 < 50)[:, None]
    seen = watch(rows)
    assert seen.events == []
    assert len(seen.learn) == 2700


def test_a_dead_sensor_does_not_hide_a_fault():
    rows = machine("gaussian", 990)
    rows[600:, 0] = np.nan
    rows[900:, 3] += 10
    assert story(watch(rows)) == [("raised", "silent", ("s0",)), ("raised", "shift", ("s3",))]


def test_neither_faults_nor_glitches_are_learned():
    rows = machine("gaussian", 2000)
    rows[[0, 1, 200, 650], 1] = 65535
    rows[::20, 2] = -200
    rows[333] += np.linspace(8, 80, 8)
    rows[1000:1300, 4] += 8
    seen = watch(rows)
    assert 1200 < len(seen.learn) < 1400
    assert np.nanmax(np.abs(seen.learn)) < 5.5
    assert seen.table["flag"][650] == 1
    assert [event.sensors for event in seen.events if event.row > 700] == [("s4",)] * 2


@pytest.mark.parametrize("m", [1, 7, 399, 400, 401, 1013])
def test_every_healthy_row_is_learned_once_across_a_flush(m):
    rows, watcher = machine("gaussian", m + 500), monitor()
    first = len(watcher.observe(rows[:m], lambda: None).learn) + len(watcher.flush())
    assert first == m
    np.testing.assert_allclose(
        watcher.export(batch_model(rows, 3)).mean, rows[:m].mean(0), atol=0.1
    )
    assert len(watcher.observe(rows[m:], lambda: None).learn) + len(watcher.flush()) == 500
    assert len(watcher.flush()) == 0


@settings(max_examples=12)
@given(
    st.sampled_from(["gaussian", "gaps", "wandering"]),
    st.lists(st.integers(0, 2500), max_size=30),
    st.integers(380, 2400),
)
def test_results_do_not_depend_on_blocks_or_restarts(kind, cuts, singles):
    rows = machine(kind, 2500)
    rows[:, 7] = rows[:, 7].cumsum()
    rows[600:1400, 3] += 9
    rows[2100:2200, 5] = np.nan
    options = {"coordinates": True, "baseline_memory": 500}
    table, events, learn = watch_in_blocks(rows, [], **options)
    cut = watch_in_blocks(rows, sorted([*cuts, *range(singles, singles + 30)]), **options)
    assert len(events) >= 6
    assert cut[1] == events
    np.testing.assert_allclose(cut[2], learn)
    assert cut[0].pop("sensors").tolist() == table.pop("sensors").tolist()
    for name, column in table.items():
        np.testing.assert_allclose(cut[0][name], column, atol=1e-9)


@settings(max_examples=25)
@given(
    st.integers(1, 4),
    st.sampled_from([1, 4, 0.9]),
    st.lists(
        st.tuples(
            st.integers(0, 599),
            st.integers(1, 600),
            st.integers(0, 3),
            st.sampled_from([np.nan, 0.0, 1e-300, 1e100, -1e100]),
        ),
        max_size=5,
    ),
)
@pytest.mark.filterwarnings("error")
def test_any_rows_get_finite_scores(n, p, patches):
    rows = machine("gaussian", 600, n)
    for start, length, column, value in patches:
        rows[start : start + length, column % n] = value
    before = rows.copy()
    table = watch(rows, components=p, warm_up=200).table
    assert np.isfinite([table["t2"][200:], table["q"][200:]]).all()
    np.testing.assert_array_equal(rows, before)


def test_a_restart_within_the_long_blocks_of_a_quiet_machine_changes_nothing():
    rows = machine("gaussian", 8000)
    rows[6210:7000, 2] += 9
    table, events, learn = watch_in_blocks(rows, [])
    cut = watch_in_blocks(rows, [5333, 5777, 6211, 6450, 7003])
    assert [event[0] for event in events] == ["raised", "cleared", "standing", "resolved"]
    assert cut[1] == events
    np.testing.assert_array_equal(cut[0]["alarm"], table["alarm"])
    np.testing.assert_allclose(cut[2], learn)


@pytest.mark.parametrize(("least", "is_raised"), [(8, True), (40, False), (1000, False)])
def test_a_shift_below_the_least_that_was_asked_for_raises_no_alarm(least, is_raised):
    rows = machine("gaussian", 1000)
    rows[700:900, 3] += 12
    assert watch(rows, alarm_shift=least).table["alarm"].any() == is_raised


def test_units_do_not_matter():
    rows = machine("heavy", 1200)
    rows[800:, 0] += 9
    plain, other = watch(rows), watch(rows * 10.0 ** np.arange(-12, 12, 3))
    assert story(other) == story(plain) != []
    np.testing.assert_array_equal(other.table["alarm"], plain.table["alarm"])
    np.testing.assert_allclose(other.table["q"], plain.table["q"], rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "usual_s", "limit_s"), [({}, 1, 60), ({}, 300, 1200), ({"silence": "5s"}, 1, 5)]
)
def test_a_silent_source_raises_one_alarm_until_it_speaks(options, usual_s, limit_s):
    rows, watcher = machine("gaussian", 501), monitor(**options)
    assert watcher.silence(usual_s) == []
    watcher.observe(rows[:500], lambda: None)
    assert watcher.silence(limit_s - 1) == []
    assert watcher.silence(limit_s + 1) == [Event("raised", 0, "no rows")]
    assert watcher.silence(limit_s + 2) == []
    assert watcher.alarm
    assert story(watcher.observe(rows[500:], lambda: None)) == [("cleared", "recovered", ())]


def test_a_like_fleet_sharpens_a_young_baseline_and_an_unlike_one_does_no_harm():
    rows = machine("gaussian", 160, n=60, seed=1, design=0)

    def error(fleet):
        watcher = monitor(60, warm_up=160)
        watcher.observe(rows, lambda: fleet)
        axes = watcher.export(like).extras["alarms.baseline.axes"][:, :3]
        return 3 - ((like.components @ axes) ** 2).sum()

    like, unlike = (batch_model(machine("gaussian", 8000, 60, design=d), 3) for d in (0, 5))
    assert error(like) < error(None) / 4
    assert error(unlike) < error(None) * 1.1


def test_a_state_of_other_sensors_is_refused():
    with pytest.raises(ValueError, match="not one of 8 sensors"):
        monitor().restore(monitor(5).state())
    with pytest.raises(ValueError, match="has no"):
        monitor().restore({})


def test_history_is_bounded_and_forgets_at_its_pace():
    history = History(1, 1, capacity=200, memory=5000)
    for part in np.split(np.arange(100_000.0), 100):
        history.add(part[:, None, None], part.astype(int))
    ages = 100_000 - history.windows.ravel()
    assert len(ages) == 200
    assert ages.mean() == pytest.approx(5000, rel=0.15)


def test_coordinates_keep_their_sign_through_every_refit():
    rng = np.random.default_rng(0)
    load = rng.normal(size=(20_000, 1))
    rows = load * [1, -1, 1, -1, 1, -1] + 0.5 * rng.normal(size=(20_000, 6))
    coordinates = monitor(6, coordinates=True).observe(rows, lambda: None).table["pc1"]
    agreement = (coordinates * load[:, 0])[400:].reshape(-1, 40).sum(axis=1)
    assert len(set(np.sign(agreement))) == 1
