"""The second tier: what lasts, wears, recurs or is accepted."""

import numpy as np
import pytest

from grassroots.core.journal import Journal
from support.machines import loaded, machine, monitor, no_fleet, story, watch


def share(column, start, stop):
    return column[start:stop].mean()


@pytest.mark.parametrize("kind", ["gaussian", "heavy", "gaps", "slow"])
def test_an_alarm_that_lasts_stands_until_it_reverts_and_is_raised_again_if_it_returns(kind):
    rows = machine(kind, 9000, seed=3)
    for start in (1000, 4000, 7000):
        rows[start : start + 1500, 4] += 12
    seen = watch(rows)
    told = [line for line in story(seen) if line[2][0] == "s4"]
    once = [("raised", "shift"), ("cleared", "changed"), ("standing", "changed")]
    assert [line[:2] for line in told] == [*once, ("resolved", "reverted")] * 3
    alarm, standing = seen.table["alarm"], seen.table["standing"]
    for start in (1000, 4000, 7000):
        assert (alarm | standing)[start + 10 : start + 1500].all()
        assert share(alarm, start + 500, start + 2000) < 0.01
    assert not standing[2900:4000].any()


def test_events_give_what_was_observed_and_expected():
    rows = machine("gaussian", 2000)
    rows[1000:, 4] += 12
    raised, _, standing = (event.record() for event in watch(rows).events)
    assert raised["observed"] == [pytest.approx(rows[watch(rows).events[0].row, 4])]
    assert raised["expected"] == [pytest.approx(50, abs=2)]
    assert standing["observed"] + standing["expected"] == pytest.approx([62, 50], abs=0.7)
    assert standing["detail"].startswith("s4 is 6")


@pytest.mark.parametrize("second", [4, 1])
def test_a_finding_does_not_blind_the_alarm(second):
    rows = machine("gaussian", 5000)
    rows[1000:, 4] += 12
    rows[4000:4100, second] += 6
    seen = watch(rows)
    assert story(seen)[3:] == [
        ("raised", "shift", (f"s{second}",)),
        ("cleared", "recovered", (f"s{second}",)),
    ]
    assert seen.table["standing"][1500:].all()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda values: 50 + 8 * (values - 50),
        lambda values: np.nan,
        lambda values: values[0],
    ],
    ids=["noisy", "silent", "stuck"],
)
def test_a_sensor_that_stays_broken_stands_and_rearms_the_alarm(spoil):
    rows = machine("gaussian", 6000)
    rows[1000:4000, 2] = spoil(rows[1000:4000, 2])
    rows[3000:3100, 5] += 7
    table = watch(rows).table
    assert table["standing"][1600:4000].all()
    assert share(table["alarm"], 1600, 3000) < 0.01
    assert share(table["alarm"], 3000, 3100) > 0.85
    assert not (table["standing"] | table["alarm"])[4400:].any()


def test_a_shift_too_small_for_an_alarm_is_a_finding():
    rows = machine("gaussian", 3000)
    rows[:, 1] = rows[:, 0] + 0.05 * np.random.default_rng(1).normal(size=3000)
    rows[2000:, 1] += 0.7
    seen = watch(rows)
    assert not (seen.table["alarm"] | seen.table["standing"])[:2000].any()
    assert (seen.table["alarm"] | seen.table["standing"])[2300:].all()
    assert seen.events[0].sensors[0] in ("s0", "s1")


@pytest.mark.parametrize(("m", "sign"), [(12_000, 1), (40_000, -1)])
def test_wear_is_found_with_its_rate_and_raises_no_alarm(m, sign):
    rows, rate = machine("gaussian", m, seed=5), sign * 25 / (m - 3000)
    rows[:, 6] += rate * np.maximum(np.arange(m) - 3000, 0)
    seen = watch(rows)
    assert not seen.table["standing"][:3000].any()
    assert seen.table["standing"][3000 + (m - 3000) // 4 :].all()
    assert seen.table["alarm"].mean() < 0.002
    last = [event for event in seen.events if event.kind == "standing"][-1]
    assert (last.cause, last.sensors) == ("wear", ("s6",))
    assert last.symptoms[0].rate == pytest.approx(1000 * rate, rel=0.3)


def test_the_fleet_learns_nothing_of_a_sensor_with_a_finding():
    rows = machine("gaussian", 3000)
    rows[1000:, 4] += 12
    learn = watch(rows).learn
    assert np.nanmax(np.abs(learn)) < 5.5
    assert np.isnan(learn[-1000:, 4]).all()
    assert not np.isnan(np.delete(learn, 4, axis=1)).any()


@pytest.mark.parametrize(
    ("on", "off", "lag"), [(640, 420, 50), (1300, 900, 110), (450, 160, 25), (330, 330, 20)]
)
def test_starts_and_stops_become_modes_and_a_small_fault_still_shows(on, off, lag):
    day = on + off
    rows = loaded(np.where(np.arange(9 * day) % day < on, 1, 0.01), lag, seed=on)
    fault = 8 * day + on - 110
    rows[fault : fault + 80, 3] += 4
    table = watch(rows, components=2).table
    assert share(table["alarm"] | table["standing"], 4 * day, fault) < 0.01
    assert share(table["alarm"], fault, fault + 80) > 0.7


def test_a_daily_and_weekly_cycle_is_learned():
    time = np.arange(30 * 720)
    load = (1 + 0.3 * np.sin(2 * np.pi * time / 720)) * np.where(time // 720 % 7 < 5, 1, 0.4)
    rows = loaded(load, 30)
    rows[-600:-500, 1] *= 1.2
    seen = watch(rows, components=2)
    assert ("learned", "mode") in [line[:2] for line in story(seen)]
    assert share(seen.table["alarm"], 15 * 720, -600) < 0.01
    assert share(seen.table["alarm"], -600, -500) > 0.8


def test_a_finding_stays_open_through_a_mode_that_cannot_show_it():
    rows = loaded(np.where(np.arange(12_000) % 1000 < 600, 1, 0.01), 30)
    rows[5050:, 1] *= 1.4
    table = watch(rows, components=2).table
    assert table["standing"][5600:].all()
    assert share(table["alarm"], 6500, None) < 0.01


def test_a_mode_column_makes_modes_normal_at_once_and_a_wrong_one_an_alarm():
    modes = np.repeat([1.0, 2, 1, 3, 2, 1, 1], 700)
    rows = loaded(np.array([0, 1, 0.5, 1.4])[modes.astype(int)], 1)
    rows[-300:-200] = rows[800:900]
    seen = monitor(5, components=2).observe(rows, no_fleet, modes)
    assert not (seen.table["alarm"] | seen.table["standing"])[:-300].any()
    assert share(seen.table["alarm"], -300, -200) > 0.9


@pytest.mark.parametrize("tick", [1, 45, 700])
def test_meters_are_no_fault_and_hide_none(tick):
    rows = machine("gaussian", 12_000)
    rows[:, 0] = 900 + np.arange(12_000) // tick / 10
    rows[:, 1] = rows[:, 2].cumsum()
    rows[8000:, 1] -= rows[8000, 1]
    rows[11_000:11_100, 5] += 6
    table = watch(rows).table
    assert not (table["alarm"] | table["standing"])[3000:11_000].any()
    assert share(table["alarm"], 11_000, 11_100) > 0.85
    assert table["flag"][3000:11_000].mean() < 0.02


def test_a_meter_is_watched_by_its_rate():
    rows = machine("gaussian", 2000)
    rows[:, 1] = (rows[:, 1] + 20 * (np.arange(2000) >= 1800)).cumsum()
    assert story(watch(rows)) == [("raised", "shift", ("s1",))]


@pytest.mark.parametrize("accepted_at", [1050, 1300, 2500])
def test_accepting_moves_the_changed_sensor_and_keeps_the_others_watched(accepted_at):
    rows, watcher = machine("gaussian", accepted_at + 3000), monitor()
    rows[1000 : accepted_at + 2500, 1] += 20
    rows[accepted_at + 30 : accepted_at + 90, 6] += 7
    watcher.observe(rows[:accepted_at], no_fleet)
    assert [event.cause for event in watcher.accept(no_fleet)] == ["accepted"]
    assert (watcher.alarm, watcher.standing, watcher.warm_up_left) == (False, 0, 0)
    assert story(watcher.observe(rows[accepted_at:], no_fleet))[:3] == [
        ("raised", "shift", ("s6",)),
        ("cleared", "recovered", ("s6",)),
        ("raised", "shift", ("s1",)),
    ]


def test_accepting_a_replaced_sensor_needs_no_alarm():
    rows = machine("gaussian", 6000)
    rows[2400:, 2] += 1.3
    watcher = monitor()
    assert watcher.observe(rows[:2500], no_fleet).events == []
    watcher.accept(no_fleet)
    seen = watcher.observe(rows[2500:], no_fleet)
    assert seen.events == []
    assert abs(seen.learn[:400, 2].mean()) < 0.6


def test_an_accepted_sensor_is_right_in_the_other_modes_too():
    rows = loaded(np.where(np.arange(10_000) % 1000 < 600, 1, 0.01), 30)
    rows[5100:, 1] *= 1.5
    watcher = monitor(5, components=2)
    watcher.observe(rows[:5400], no_fleet)
    watcher.accept(no_fleet)
    table = watcher.observe(rows[5400:], no_fleet).table
    assert (table["alarm"] | table["standing"]).mean() < 0.005


def test_accepting_a_state_of_most_sensors_adds_a_mode():
    rows, watcher = loaded(np.repeat([1, 0.5, 1, 0.5], 1000), 1), monitor(5, components=2)
    watcher.observe(rows[:1200], no_fleet)
    watcher.accept(no_fleet)
    assert watcher.observe(rows[1200:], no_fleet).events == []


def test_nothing_is_learned_while_muted():
    rows, watcher = machine("gaussian", 4000), monitor()
    rows[1000:2500, 3] += 12
    rows[3500:, 3] += 12
    watcher.observe(rows[:1000], no_fleet)
    watcher.muted = True
    muted = watcher.observe(rows[1000:2600], no_fleet)
    watcher.muted = False
    assert [line[0] for line in story(muted)] == ["raised", "cleared"]
    assert not len(muted.learn)
    assert story(watcher.observe(rows[2600:], no_fleet))[0] == ("raised", "shift", ("s3",))


def test_the_state_is_bounded():
    watcher, sizes = monitor(), []
    for seed in range(6):
        watcher.observe(machine("settling", 15_000, seed=seed) + 10 * seed, no_fleet)
        sizes.append(sum(array.nbytes for array in watcher.state().values()))
    assert max(sizes) < 1.25 * sizes[1] < 800_000


@pytest.mark.parametrize("kind", ["gaussian", "slow"])
@pytest.mark.parametrize("at", [130, 1537, 20_050])
def test_a_sensor_that_comes_is_soon_learned_and_watched_and_resets_nothing(kind, at):
    rows, watcher = machine(kind, at + 3000), monitor(6)
    rows[900:, 1] += 15
    rows[-200:, 7] += 10
    watcher.observe(rows[:at, :6], no_fleet)
    standing = watcher.standing
    watcher.widen([f"s{index}" for index in range(8)])
    assert watcher.standing == standing == (at > 1500)
    seen = watcher.observe(rows[at:], no_fleet)
    assert story(seen)[-1] == ("raised", "shift", ("s7",))
    assert seen.table["alarm"][max(1500 - at, 0) : -200].sum() == 0
    assert not np.isnan(seen.learn[-1500:, 6:]).any()


def test_a_checkpoint_costs_little_more_than_its_new_rows(tmp_path):
    rows, watcher, journal = (
        machine("gaussian", 33_000, 20),
        monitor(20),
        Journal(tmp_path / "c", 1),
    )
    watcher.observe(rows[:30_000], no_fleet)
    journal.write(watcher.state())
    written = 0
    for minute in np.split(rows[30_000:], 50):
        watcher.observe(minute, no_fleet)
        written += journal.write(watcher.state())
    assert written < 3 * rows[30_000:].nbytes
