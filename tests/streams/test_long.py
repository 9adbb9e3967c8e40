"""Tables with one reading on each line."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Grouping, Reading
from grassroots.experiments.sharing import split
from grassroots.streams.block import join
from grassroots.streams.opening import blocks, read_table
from grassroots.streams.tables.clock import all_seconds, seconds
from grassroots.streams.tables.pivot import Pivot
from grassroots.streams.tables.tags import mode_number

GAP = np.nan
RANDOM = np.random.default_rng(0)
NAMES = ("flow", "heat", "speed")
ROWS = (RANDOM.normal(size=(900, 3)) + np.array([5, 60, 1400])).round(3)
TIMES = pd.date_range("2026-03-12 20:00", periods=len(ROWS), freq="min")
LONG = pd.DataFrame(ROWS, TIMES.rename("time"), NAMES).reset_index().melt("time", var_name="tag")
IN_TIME = LONG.sort_values("time", kind="stable")


def assert_wide(table, rows=ROWS, names=NAMES):
    assert table.columns == names
    np.testing.assert_array_equal(table.rows, rows)


@pytest.mark.parametrize(
    "order", [LONG, IN_TIME, IN_TIME[::-1], LONG.sample(frac=1, random_state=0)]
)
@pytest.mark.parametrize(
    "form",
    ["%FT%TZ", "%s", "%s000", "%d.%m.%Y %T", "%d/%m/%Y %H:%M", "%D %I:%M:%S %p", "%d-%b-%y %T"],
)
def test_any_order_and_spelling_of_time_gives_the_wide_table(read, order, form):
    table = read(order.assign(time=order.time.dt.strftime(form)).to_csv(index=False))
    assert_wide(table)
    assert table.times.tolist() == TIMES.strftime(form).tolist()


DRESSED = {
    "quality": LONG.assign(Quality=RANDOM.choice([192, 64], len(LONG)), Status="Good", unit="x"),
    "host": LONG.assign(host="edge7", table=LONG.tag.map(NAMES.index)),
    "other words": LONG.set_axis(["Zeit", "Messstelle", "Betrag"], axis=1),
    "units in cells": LONG.assign(value=LONG.value.astype(str) + LONG.tag.str[0].radd(" m")),
    "no time": IN_TIME.drop(columns="time"),
    "switches first": pd.concat([LONG.assign(tag="door", value="off"), LONG]),
    "versions": pd.concat([LONG, LONG[:9].assign(tag="update", value="2026.3.1b")]),
    "a remark of any name": LONG.assign(Q=RANDOM.choice(["G", "U"], len(LONG))),
    "a key of any name": IN_TIME.rename(columns={"tag": "Description"}),
    "a row's id": IN_TIME.assign(id=np.cumsum(RANDOM.integers(1, 4, len(LONG)))),
    "two kinds of value": LONG.assign(
        value=LONG.value.where(LONG.tag != "heat"), intvalue=LONG.value.where(LONG.tag == "heat")
    ),
    "units that come late": LONG.assign(
        value=LONG.value.astype(str) + np.where(LONG.tag == "speed", " 1/min", "")
    ),
    "a clock that wraps": IN_TIME.assign(time=IN_TIME.time.dt.strftime("%H:%M")),
    "late lines": pd.concat([IN_TIME.drop(index=[5, 1000]), IN_TIME.loc[[5, 1000]]]),
    "a slip in a name": LONG.assign(tag=["FLOW", "flow.", *LONG.tag[2:]]),
    "a second name": LONG.assign(friendly_name=LONG.tag.str.upper()),
    "the logger's own": pd.concat([LONG, LONG[:2].assign(tag="$STOP$", value=0)]),
    "one after another": LONG.assign(time=LONG.time + pd.to_timedelta(LONG.index // 900 * 7, "s")),
    "jitter": LONG.assign(time=LONG.time + pd.to_timedelta(RANDOM.normal(0, 2, len(LONG)), "s")),
}


@pytest.mark.parametrize("name", DRESSED)
def test_what_exports_add_changes_nothing(read, name):
    assert_wide(read(DRESSED[name].to_csv(index=False)))


def test_every_format_may_be_long(read, tmp_path):
    LONG.set_index(["time", "tag"]).to_parquet(tmp_path / "a.parquet")
    assert_wide(read_table(tmp_path / "a.parquet", Reading()))
    assert_wide(read_table(LONG.set_index(["time", "tag"]), Reading()))
    assert_wide(read(LONG.to_json(orient="records", lines=True, date_format="iso")))
    assert_wide(read_table(iter(IN_TIME.to_dict("records")), Reading()))
    assert_wide(read(LONG.to_csv(index=False, header=False)))
    numbered = LONG.assign(tag=LONG.tag.map(NAMES.index) + 71).rename(columns={"tag": "itemid"})
    assert_wide(read(numbered.to_csv(index=False)), names=("71", "72", "73"))


def test_a_table_of_machines_is_not_long(read):
    text = "time,sensor,value,battery\n" + "".join(
        f"10:0{n // 2},{'pq'[n % 2]},{n}.5,3.{n}\n" for n in range(9)
    )
    assert read(text).columns == ("value", "battery")
    assert read(text, roles="sensor=key,value=value").columns == ("p", "q")
    assert read(LONG.to_csv(index=False), columns="value").columns == ("value",)


@pytest.mark.parametrize(
    "others", [{"weather": RANDOM.choice(["fog", "sun"], 900)}, {"tag": "a", "state": ROWS[:, 1]}]
)
def test_a_wide_table_stays_wide_whatever_its_names(read, others):
    table = read(pd.DataFrame({"time": TIMES, "flow": ROWS[:, 0]} | others).to_csv(index=False))
    assert table.columns[0] == "flow"


def test_a_sensor_that_reports_only_changes_is_held(read):
    gears = pd.DataFrame(
        {"time": TIMES[[0, 1, 3, 20, 22]], "tag": "gear", "value": [1, 2, 3, 2, 4]}
    )
    assert read(pd.concat([LONG, gears]).to_csv(index=False)).rows[-1, 1] == 4


def test_line_protocol_names_a_sensor_by_what_tells_it_apart(read):
    lines = "# DML\n" + "".join(
        f'cpu,host=a,cpu=cpu0 idle={n}.5,state="up" {n}0\ncpu,host=a,cpu=cpu1 idle=7 {n}0\n'
        f"mem,host=a used={n * n}i {n}0\n"
        for n in (1, 2, 3)
    )
    names = ("cpu.cpu0.idle", "cpu.cpu1.idle", "mem.used")
    assert_wide(read(lines), [[1.5, 7, 1], [2.5, 7, 4], [3.5, 7, 9]], names)
    with pytest.raises(DataError, match=r"line 11: .* is not in line protocol"):
        read(lines + "cpu idle=1.2.3 40\n")


def test_a_slow_sensor_is_held_and_a_dead_one_is_not(read):
    minute = (IN_TIME.time - TIMES[0]).dt.total_seconds() // 60
    is_kept = ((IN_TIME.tag != "heat") | (minute % 10 == 0)) & (
        (IN_TIME.tag != "speed") | (minute < 50)
    )
    expected = ROWS.copy()
    expected[:, 1], expected[50:55, 2], expected[55:, 2] = (
        ROWS[::10, 1].repeat(10),
        ROWS[49, 2],
        GAP,
    )
    assert_wide(read(IN_TIME[is_kept].to_csv(index=False)), expected)


def test_options_name_the_sensors(read):
    text = LONG.to_csv(index=False)
    assert_wide(read(text, columns="speed,Flow"), ROWS[:, [2, 0]], ("speed", "flow"))
    assert_wide(
        read(text + "2026-03-12 20:00:00,heat,1..2\n", exclude="heat"), ROWS[:, ::2], NAMES[::2]
    )
    assert_wide(read(text, period="10min"), ROWS[9::10])
    with pytest.raises(DataError, match=r"no sensor that the options choose \(did you mean flow"):
        read(text, columns="flaw")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2026-03-14 00:00:00,heat,6..1", "line 2702: '6..1' in column 'value' is not a number"),
        ("soon,heat,61", "line 2702: its time is not understood"),
    ],
)
def test_a_damaged_reading_is_named(read, line, message):
    with pytest.raises(DataError, match=message):
        read(f"{LONG.to_csv(index=False)}{line}\n")


def test_a_repeated_reading_is_counted(read):
    table = read(pd.concat([LONG, LONG[:5]]).to_csv(index=False))
    assert_wide(table)
    assert table.notes[-1].startswith("5 readings were there twice")


def test_readings_that_are_faster_than_their_stamps_are_all_kept(read):
    table = read(IN_TIME.assign(time=IN_TIME.time.dt.floor("10min"))[:150].to_csv(index=False))
    assert_wide(table, ROWS[:50])


def test_machines_labels_and_modes_come_along(tmp_path):
    gears = pd.DataFrame({"time": TIMES[[0, 600]], "tag": "gear", "value": ["low", "high"]})
    one = pd.concat([LONG, gears]).assign(fault=lambda frame: (frame.time >= TIMES[800]) * 1)
    pd.concat([one.assign(unit="p"), one.assign(unit="q")]).to_csv(tmp_path / "a.csv", index=False)
    whole = join(
        list(blocks(tmp_path / "a.csv", Grouping(by="unit", labels="fault", mode_column="gear")))
    )
    for unit in "pq":
        own = whole.take(whole.groups == unit)
        np.testing.assert_array_equal(own.rows, ROWS)
        assert own.labels.tolist() == [0] * 800 + [1] * 100
        assert own.modes.tolist() == [mode_number("low")] * 600 + [mode_number("high")] * 300


def test_it_is_split_by_rows_and_not_by_lines(tmp_path):
    LONG.to_csv(tmp_path / "a.csv", index=False)
    parts = split(tmp_path / "a.csv", 3, Reading(), tmp_path)
    np.testing.assert_array_equal(
        join(list(blocks(*parts[1][:1], Reading(), parts[1][1]))).rows, ROWS[300:600]
    )


def test_a_followed_one_gives_each_row_when_it_is_whole_and_resumes(tmp_path, listen):
    path, lines = tmp_path / "log.csv", IN_TIME.to_csv(index=False).splitlines(keepends=True)
    path.write_text("".join(lines[:31]))
    feed = listen(path, follow=True)
    np.testing.assert_array_equal(feed.rows(10), ROWS[:10])
    with path.open("a") as file:
        file.writelines(lines[31:62])
    np.testing.assert_array_equal(feed.rows(10), ROWS[10:20])
    path.write_text("".join(lines))
    np.testing.assert_array_equal(
        listen(path, feed.blocks[0].position(1), follow=True).rows(889), ROWS[11:]
    )


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4)), min_size=1, max_size=60), st.data()
)
def test_rows_do_not_depend_on_how_the_readings_are_batched(steps, data):
    columns, gaps = np.array(steps).T
    whole = {
        "column": columns,
        "seconds": gaps.cumsum() * 1.0,
        "value": np.arange(len(steps)) * 1.0,
    }

    def pivoted(cuts):
        pivot, lasting, found = Pivot(None, is_live=False), np.zeros(4, bool), []
        for part in np.split(np.arange(len(steps)), cuts):
            found += pivot.add({field: vector[part] for field, vector in whole.items()}, lasting)
        return np.concatenate([rows.values for rows in [*found, *pivot.close(lasting)]])

    cuts = sorted(data.draw(st.sets(st.integers(1, len(steps)))) - {len(steps)})
    np.testing.assert_array_equal(pivoted(cuts), rows := pivoted([]))
    assert {*rows[~np.isnan(rows)]} == {*whole["value"]}


@pytest.mark.parametrize(
    "text",
    [
        "13.03.2026 24:00",
        "03/14/2026 00:00:00:000",
        "Sat Mar 14 2026 01:00:00 +0100 (Central European Time)",
        "2026-03-14 00:00:00 +0000 UTC",
        "2026-03-14T01:00+01:00[Europe/Berlin]",
    ],
)
def test_one_moment_in_other_spellings(text):
    assert seconds(text)[0] == seconds("2026-03-14T00:00Z")[0]


def test_numpy_reads_the_times_that_python_reads():
    texts = ["2026-03-14T00:00Z", "2026-03-14 00:00:07.25", "1969-12-31T23:59:59Z"]
    for some in (texts, [*texts, "2026-03-13 24:00"], [*texts, "2026-03-14T01:00+01:00"]):
        np.testing.assert_array_equal(all_seconds(some), list(map(seconds, some)))


def test_the_hour_that_autumn_repeats_is_in_order():
    assert seconds("25.10.2026 02:10:00 CET")[0] - seconds("25.10.2026 02:50:00 CEST")[0] == 1200
    assert seconds("2026-10-25T02:10:00+01:00")[0] - seconds("2026-10-25T02:50:00+02:00")[0] == 1200


def test_in_time_order_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("grassroots.streams.formats.chunks.CHUNK_BYTES", 2**15)

    def peak(count):
        with (tmp_path / "a.csv").open("w") as file:
            file.write("time,tag,value\n")
            file.writelines(f"{1_800_000_000 + n // 5},s{n % 5},{n % 97}.5\n" for n in range(count))
        tracemalloc.start()
        assert sum(len(block.rows) for block in blocks(tmp_path / "a.csv", Reading())) == count // 5
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(60_000) < 1.3 * peak(15_000)
