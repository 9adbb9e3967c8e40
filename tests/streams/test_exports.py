"""What loggers and historians write: header blocks, columns that are no sensors, and power cuts."""

import datetime
import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from grassroots.core.errors import DataError, SettingsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.opening import open_source, read_table

COUNT = 40
RANDOM = np.random.default_rng(0)
ROWS = (RANDOM.normal(size=(COUNT, 3)) * 3 + [20, 50, 1000]).round(2)
NAMES = ("heat", "flow", "pressure")
TIMES = pd.date_range("2026-03-01 23:30", periods=COUNT, freq="min")
FRAME = pd.DataFrame(ROWS, columns=NAMES)
BODY = FRAME.set_axis(TIMES).to_csv(header=False, float_format="%.2f")
HEADER = "time,heat,flow,pressure\n"


def assert_clean(table, rows=ROWS):
    assert table.columns == NAMES
    np.testing.assert_array_equal(table.rows, rows)


@pytest.mark.parametrize(
    "block",
    [
        HEADER + "UTC,degrees Fahrenheit,gallons per hour,inches of mercury\n",
        HEADER + ",furlongs,stones,knots\n",
        HEADER + "Stamp,Boiler outlet,Main line,Ambient air\n,°C,l/s,hPa\n",
        HEADER + "Minimum,0,0,800\nMaximum,100,90,1200\n",
        "Format,North,Logger,Daily\n" + HEADER + "TS,,,\n,Avg,Avg,Smp\n",
        ",Boiler,Boiler,Weather\n" + HEADER,
        "Model,Serial,Interval\n77,123456,60\n\n" + HEADER,
        "".join(f"Setting {name},{n}\n" for n, name in enumerate("abcdefgh")) + HEADER,
        "Source,Site,Height,Version\nSolar,1491,1820,3.2\n" + HEADER,
        "Channel,Kind,Gain,Offset\n" + "".join(f"10{n},K,1,0\n" for n in range(8)) + HEADER,
        "[Header]\nGain,1,1,2\nOffset,0,0,0\n[Data]\n" + HEADER,
        "#types,time,double,double\n" + HEADER,
        "# " + HEADER + "# s,C,l/s,hPa\n",
        'time,"heat\n",flow,pressure\n',
    ],
)
def test_the_names_are_found_in_a_header_block(read, block):
    assert_clean(read(block + BODY))
    if not re.search(r",\d\.\d|K,1", block):
        assert_clean(read(block + BODY + block + BODY), np.vstack([ROWS, ROWS]))


def test_a_first_row_with_an_odd_time_is_still_a_row(read):
    assert_clean(read(HEADER + BODY.replace(" ", "\u00a0", 1)))
    assert_clean(read(HEADER + BODY.replace("-03-", "/3-", 1)))


def test_rows_may_lack_a_last_column_of_comments(read):
    lines = BODY.splitlines()
    lines[7] += ",door opened"
    assert_clean(read(HEADER.replace("\n", ",Comment\n") + "\n".join(lines) + "\n"))


STEPS = np.arange(COUNT)
NO_SENSORS = {
    "RECORD": (STEPS + 985) % 1000,
    "entry_id": 5000 + np.cumsum(RANDOM.integers(1, 3, COUNT)),
    "Scan": STEPS[::-1],
    "tick": STEPS + 7,
    "deviceId": [4711] * COUNT,
    "Elapsed (s)": (STEPS * 0.5 + RANDOM.random(COUNT) / 10).round(3),
    "millis": np.cumsum(RANDOM.integers(18, 23, COUNT)),
    "logged_at": 1_800_000_000 + 60 * STEPS,
    "gateway": [f"192.0.2.{n}" for n in RANDOM.integers(1, 250, COUNT)],
    "mac": [f"02:00:5e:10:00:{n:02x}" for n in RANDOM.integers(0, 255, COUNT)],
    "node": RANDOM.choice(["0017", "00E4", "2B07", "1A2F"], COUNT),
    "unit": RANDOM.choice(["1A", "2F", "30"], COUNT),
    "rom": [f"0x{n:04X}" for n in RANDOM.integers(0, 9999, COUNT)],
    "active": RANDOM.choice(["1", "4,8", "1,2,8"], COUNT),
    "status": RANDOM.choice(["1", "4,8"], COUNT),
    "can": RANDOM.choice(["7E8", "7E0"], COUNT),
    "site_no": [1646500] * COUNT,
    "firmware": ["1.20.3"] * COUNT,
}


@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("name", NO_SENSORS)
def test_what_is_no_sensor_is_left_out_and_named(read, name, place):
    frame = FRAME.copy()
    frame.insert(place, name, NO_SENSORS[name])
    table = read(frame.to_csv(index=False))
    assert_clean(table)
    assert any(note.startswith("left out") and name in note for note in table.notes)


SENSORS = {
    "rx_bytes": 1_500_000_000 + np.cumsum(RANDOM.integers(900, 1100, COUNT)),
    "ifInOctets": 1_500_000_000 + 1000 * STEPS,
    "meter": 1_700_000_000 + np.cumsum(RANDOM.integers(0, 5000, COUNT)),
    "response_time": RANDOM.integers(20, 90, COUNT),
    "line_voltage": RANDOM.integers(228, 233, COUNT),
    "sample_temp": 20 + STEPS // 8,
    "status": RANDOM.integers(0, 3, COUNT),
    "line_pressure": 100 + np.cumsum(RANDOM.integers(1, 4, COUNT)),
    "serial_errors": RANDOM.integers(0, 3, COUNT),
    "battery_runtime": 900 - 2 * STEPS,
    "State of charge": RANDOM.choice(["70", "71"], COUNT),
    "T": (20 + STEPS * 0.1 + RANDOM.random(COUNT) / 20).round(2),
}


@pytest.mark.parametrize("name", SENSORS)
def test_a_sensor_that_looks_like_one_of_those_is_kept(read, name):
    frame = pd.concat([pd.Series(SENSORS[name], name=name), FRAME], axis=1)
    assert read(frame.to_csv(index=False)).columns == (name, *NAMES)


@pytest.mark.parametrize(
    ("columns", "first"),
    [
        ({"YY": "%Y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"}, "2026-03-01 23:30"),
        ({"Day": "%-d", "Month": "%-m", "Year": "%Y", "Time": "%H:%M"}, "2026-03-01 23:30"),
        ({"year": "%Y", "doy": "%-j", "hour": "%H"}, "2026-060 23:00"),
        ({"start": "2026-01-01 00:00", "stamp": "%FT%T+01:00"}, "2026-03-01T23:30:00+01:00"),
        ({"uptime": "%s", "when": "%F %T"}, "2026-03-01 23:30:00"),
        ({"Date Time, GMT+02:00": "%D %T"}, "03/01/26 23:30:00 +02:00"),
    ],
)
def test_the_right_time_is_carried(read, columns, first):
    times = pd.DataFrame({name: TIMES.strftime(form) for name, form in columns.items()})
    table = read(pd.concat([times, FRAME], axis=1).to_csv(index=False))
    assert_clean(table)
    assert table.times[0] == first


def test_a_unit_throughout_a_column_is_taken_off(read):
    table = read("a;b;c;d\n1,5 W/m2;$3;40%;2,0-\n-2 W/m2;$1.200,5;;(7)\n")
    np.testing.assert_array_equal(table.rows, [[1.5, 3, 40, -2], [-2, 1200.5, np.nan, -7]])
    assert table.notes == ("units taken off: a (W/m2), b ($), c (%)",)


def test_words_are_gaps_that_are_named_and_counted(read):
    frame, expected = (
        pd.concat([FRAME] * 100, ignore_index=True).astype(object),
        np.tile(ROWS, (100, 1)),
    )
    for row, column, cell in [
        (0, 0, "MM"),
        (3, 1, "I/O Timeout"),
        (3000, 2, "#DIV/0!"),
        (3500, 0, "MM"),
    ]:
        frame.iloc[row, column], expected[row, column] = cell, np.nan
    table = read(frame.to_csv(index=False))
    assert_clean(table, expected)
    assert table.notes == ("read as gaps: 'MM' (2), 'I/O Timeout' (1), '#DIV/0!' (1)",)


@pytest.mark.parametrize("unit", ["℃", " W/m^2", " mmH2O", " 1/min", " in.", "m3"])
def test_a_unit_may_be_almost_anything(read, unit):
    assert read(f"a,b\n1.5{unit},1\n2.5-{unit},2\n").rows.tolist() == [[1.5, 1], [-2.5, 2]]


@pytest.mark.parametrize("cell", ["<0.5", "1..2"])
def test_a_sensor_with_many_damaged_numbers_is_refused_and_not_left_out(read, cell):
    with pytest.raises(DataError, match="is not a number"):
        read("a,b\n" + f"7,1\n{cell},2\n9,3\n" * 20)


def test_a_footer_is_passed_over_and_named(read):
    table = read("Start,2026-03-01\n" + HEADER + BODY + "Start,2026-03-02\n(40 rows)\n")
    assert_clean(table)
    assert table.notes[-1] == "passed over text, as on line 44"


def test_a_last_line_that_was_cut_anywhere_never_gives_a_wrong_number(read):
    whole = HEADER + BODY
    for size in range(whole.rindex("\n", 0, -1) + 2, len(whole) - 1):
        for tail in ("", "\0" * 512):
            table = read(whole[:size] + tail)
            np.testing.assert_array_equal(table.rows[: COUNT - 1], ROWS[:-1])
            assert len(table.rows) < COUNT or np.isnan(table.rows[-1, -1])
    assert_clean(read(whole[:-1]))


def test_a_logger_may_go_on_after_a_power_cut(read):
    table = read(HEADER + BODY + BODY[:30] + "\0" * 3_000_000 + BODY)
    assert_clean(table, np.vstack([ROWS, ROWS]))
    assert "NUL" in table.notes[-1]


@pytest.mark.parametrize("cut", ['{"a": 3, "b', "m a=3,b=4 17000", "m a=3,b=4", "m a=3,b"])
def test_other_lines_may_be_cut_too(read, cut):
    whole = '{"a": 1, "b": 2}\n' if cut[0] == "{" else "m a=1,b=2 1700000000\n"
    table = read(whole + cut)
    assert table.rows.tolist() == [[1, 2]]
    assert "line 2, which was cut short" in table.notes[-1]


@pytest.mark.parametrize("option", ["T(1,1),b", '"T(1,1)",b', "t(1, 1), b", ["T(1,1)", "b"]])
def test_an_option_can_name_a_column_with_a_comma(read, option):
    text = 'a,"T(1,1)",b\n1,2,3\n'
    assert read(text, columns=option).columns == ("T(1,1)", "b")
    assert read(text, exclude=option).columns == ("a",)


def test_given_roles_overrule_the_guess(read):
    text = 'No,"x, y",b\n1,5,3\n2,7,4\n3,6,9\n'
    table = read(text, roles="No=sensor,x, y=ignored")
    assert (
        table.columns == read(text, roles={"No": "sensor", "x, y": "time"}).columns == ("No", "b")
    )
    with pytest.raises(DataError, match="no column c, named in --roles"):
        read(text, roles="c=time")
    with pytest.raises(SettingsError, match="'b=clock' is not NAME=ROLE"):
        read(text, roles="b=clock")


def test_roles_that_were_judged_before_are_kept(tmp_path):
    (path := tmp_path / "log.csv").write_text("a,tick\n1.5,7\n")
    (first := open_source(path, Reading())).start()
    path.write_text("a,tick\n" + "".join(f"1.5,{7 + n}\n" for n in range(30)))
    again = open_source(path, Reading())
    again.roles = first.roles
    again.start()
    assert (again.columns, read_table(path, Reading()).columns) == (("a", "tick"), ("a",))


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_workbook_is_read_as_its_one_table(read):
    log = [["Boiler 2"], [], [None, "time", *NAMES], [None, None, "°C", "l/s", "hPa"]]
    log += [
        [None, time, *row] for time, row in zip(TIMES.to_pydatetime(), ROWS.tolist(), strict=True)
    ]
    table = read(
        workbook(Cover=[["Made", datetime.date(2026, 3, 2)], ["Rows", 40]], Log=log), "a.xlsx"
    )
    assert_clean(table)
    assert table.times[30] == "2026-03-02 00:00:00"
    with pytest.raises(DataError, match=r"has March \(44 rows\), April .* choose with --sheet"):
        read(workbook(March=log, April=log), "a.xlsx")
    assert_clean(read(workbook(March=log[:9], April=log), "a.xlsx", sheet="April"))
    apart = [["Date", "Time", *NAMES], *([t.date(), t.time(), *row] for _, t, *row in log[4:])]
    assert read(workbook(Log=apart), "a.xlsx").times[0] == "2026-03-01 23:30:00"
    with pytest.raises(DataError, match=r"line 45: .* is a summary"):
        read(workbook(Log=[*log, [None, "Total", 1, 2, 3]]), "a.xlsx")


@pytest.mark.parametrize(
    "variables",
    [{"X": ROWS, "t": STEPS, "fs": 10}, FRAME.to_dict("list") | {"fs": 1}, {"log": {"X": ROWS}}],
)
def test_a_matlab_file_gives_its_matrix_or_its_vectors(read, variables):
    scipy.io.savemat(content := io.BytesIO(), variables)
    np.testing.assert_array_equal(read(content.getvalue(), "a.mat").rows, ROWS)


def test_a_folder_of_parquet_is_read_in_order_without_its_index(tmp_path):
    frame = FRAME.assign(time=TIMES.tz_localize("Europe/Berlin"))
    frame.index = pd.Index(RANDOM.permutation(COUNT), name="reading")
    (tmp_path / "_SUCCESS").touch()
    for part in range(20):
        (folder := tmp_path / f"batch={part // 2}").mkdir(exist_ok=True)
        frame[2 * part : 2 * part + 2].to_parquet(folder / f"part-{part}.parquet")
    table = read_table(tmp_path, Reading())
    assert_clean(table)
    assert table.times[0] == "2026-03-01 23:30:00+01:00"


@pytest.mark.parametrize("name", ["a.xlsx", "a.mat", "a.ods"])
def test_a_damaged_file_is_named(read, name):
    with pytest.raises(DataError, match=f"{name} is damaged"):
        read(bytes(range(256)) * 4, name)


def test_parts_with_random_names_are_read_in_the_order_of_time(tmp_path):
    for part, name in enumerate(["9f", "0c", "e1", "47"]):
        FRAME.assign(at=TIMES)[10 * part : 10 * part + 10].to_parquet(tmp_path / f"{name}.parquet")
    assert_clean(read_table(tmp_path, Reading()))


def test_a_time_elapsed_does_not_order_the_parts(tmp_path):
    for part in range(4):
        frame = FRAME[10 * part : 10 * part + 10].assign(time=np.arange(10) + 1 / (part + 2))
        frame.to_parquet(tmp_path / f"run-{part}.parquet")
    assert_clean(read_table(tmp_path, Reading()))


def line_of(values):
    return ",".join(f"{value:.2f}" for value in values)


@pytest.mark.parametrize("end", ["", "\n"])
@pytest.mark.parametrize(
    ("text", "why"),
    [
        (HEADER + BODY + "," + line_of(ROWS.sum(0)), "is the sum"),
        (HEADER + BODY + "," + line_of(ROWS.mean(0)), "has no time"),
        (FRAME.to_csv(index=False) + line_of([*ROWS.sum(0)[:2], 1000]), "is the sum"),
    ],
)
def test_a_last_row_of_totals_without_a_label_is_refused(read, text, why, end):
    with pytest.raises(DataError, match=f"its last row: it {why}"):
        read(text + end)


def test_a_row_that_only_looks_like_totals_is_read(read):
    assert len(read("a,b\n" + "0,0\n" * 20 + "1,1\n1,1\n").rows) == 22
    assert len(read(HEADER + BODY + ",1,2,3\n" + BODY[: BODY.index("\n")]).rows) == COUNT + 2
    assert len(read(HEADER + "09:00,1,2,3\n,4,5,6\n" * 20).rows) == 40


def test_a_matlab_matrix_with_a_sensor_in_each_row_is_refused(tmp_path):
    scipy.io.savemat(path := tmp_path / "a.mat", {"data": np.tile(ROWS, (5, 1)).T})
    with pytest.raises(DataError, match="a sensor in each row, and 200 moments"):
        read_table(path, Reading())
    assert read_table(path, Reading(header=0)).rows.shape == (3, 200)


def test_a_header_of_times_is_refused(read):
    with pytest.raises(DataError, match="save it transposed"):
        read(FRAME.set_axis(TIMES).T.to_csv())


@pytest.mark.parametrize("order", [1, 0])
@pytest.mark.parametrize("form", ["pump.{0} {1} {2}", "{0},{2},{1}"])
def test_a_long_table_needs_no_header(read, form, order):
    places = sorted(np.ndindex(ROWS.shape), key=lambda place: place[order])
    lines = (form.format(NAMES[j], ROWS[i, j], 1_800_000_000 + 60 * i) for i, j in places)
    table = read("\n".join(lines) + "\n", columns=[form[:5].strip("{0},") + n for n in NAMES])
    np.testing.assert_array_equal(table.rows, ROWS)


UNEVEN = np.cumsum(RANDOM.integers(10, 5000, COUNT))


@pytest.mark.parametrize(
    ("cells", "is_time"),
    [
        ((46082.4 + STEPS / 1440).round(5), True),
        (46082 + UNEVEN / 86_400, True),
        (1_800_000_000_000 + 1000 * STEPS, True),
        (46082 + UNEVEN / 7919, False),
        (46082 + STEPS / 4, False),
        (1_800_000_000 + UNEVEN, False),
    ],
)
def test_a_time_is_known_by_its_numbers_under_any_name(read, cells, is_time):
    table = read(FRAME.assign(Logged=cells).to_csv(index=False))
    assert table.columns == (NAMES if is_time else (*NAMES, "Logged"))


def test_a_table_that_runs_backwards_is_named(read):
    assert "newest first" in read(HEADER + "".join(BODY.splitlines(True)[::-1])).notes[-1]
    assert read(HEADER + BODY).notes == ("left out as time: time",)
