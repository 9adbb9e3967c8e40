"""Tables as people save them."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grassroots.core.columns import match_columns
from grassroots.core.errors import DataError, SettingsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.formats import chunks
from grassroots.streams.formats.loading import Loader
from grassroots.streams.opening import blocks, read_table

NAN = np.nan
BODY = "1.5,2,-3\n4,5.25,6\n7,8,1234.5\n"
ROWS = [[1.5, 2, -3], [4, 5.25, 6], [7, 8, 1234.5]]
CLEAN = "a,b,c\n" + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def prefixed(*cells, text=CLEAN):
    return "".join(f"{cell}{line}\n" for cell, line in zip(cells, text.splitlines(), strict=True))


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "blanks": CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "spaced": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "decimal commas and blanks": GERMAN.replace(";", " "),
    "quoted decimal commas": 'a,b,c\n"1,5",2,-3\n4,"5,25",6\n7,8,"1234,5"\n',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "german thousands": GERMAN.replace("1234", "1.234"),
    "french thousands": GERMAN.replace("1234", "1\u202f234").replace("-", "−"),
    "fortran": CLEAN.replace("1234.5", "1.2345D+03"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "Pump 3, north hall\n\n" + CLEAN,
    "padded titles": "Export,,\nSerial,12345\n,,\n" + CLEAN,
    "excel hint": "sep=;\n" + GERMAN,
    "comments": "# made by x, v2\n" + CLEAN + "# the end\n",
    "savetxt": "# " + CLEAN,
    "savetxt with blanks": "# " + CLEAN.replace(",", " "),
    "units": "a,b,c\nm/s,°C,kPa\n" + BODY,
    "bracketed units": "a,b,c\n[m],[-],[furlong]\n" + BODY,
    "dashes": "a,b,c\n-,-,-\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n  \n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator": "a,b,c\n" + BODY.replace("\n", ",\n"),
    "joined files": CLEAN.replace("7,8", "\ufeffa,b,c\n7,8"),
    "row names": prefixed("", "p,", "q,", "r,"),
    "row numbers": prefixed("", '"1",', '"2",', '"3",'),
    "names with a hash": prefixed("tag,", "#p,", "#12,", "#r,"),
    "pandas index": prefixed(",", "5,", "0,", "9,"),
    "counter": prefixed("No,", "1,", "2,", "3,"),
    "text": prefixed("site,", '"x, y",', '"two\nlines",', '5" pipe,'),
    "epoch": prefixed("timestamp,", "1700000000,", "1700000001,", "1700000002,"),
    "milliseconds": prefixed("created_at,", *["1700000000000,"] * 3),
    "seconds": prefixed("Time (s),", "0.0,", "0.5,", "1.0,"),
    "json": '{"a":1.5,"b":2,"c":-3}\n\n{"c":6,"b":"5.25","a":4}\n{"a":7,"b":8,"c":1234.5,"d":"x"}',
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_same_table(read, form):
    table = read(SAME[form])
    assert (table.columns, table.rows.tolist()) == (("a", "b", "c"), ROWS)


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "A title\n" + BODY,
        "0,1,2\n" + BODY,
        prefixed("10:00,", "10:01,", "10:02,", text=BODY),
        "\n".join(map(str, ROWS)),
    ],
)
def test_names_unnamed_columns(read, text):
    table = read(text)
    assert (table.columns, table.rows.tolist()) == (("x0", "x1", "x2"), ROWS)


SPECTRA = "400,410,420,430,440\n" + "0.3,0.1,0.5,0.2,0.4\n" * 6
REFUSED = {
    CLEAN + "1,2.3.4,3\n": "line 5: '2.3.4' in column 'b' is not a number",
    CLEAN + "1,2x,3\n": "line 5: '2x' in column 'b' is not a number",
    CLEAN + "1,O.5,3\n": "line 5: 'O.5' in column 'b' is not a number",
    CLEAN + "p,q,r\n" + BODY: "line 5: 'p,q,r' has no number, and is not the header",
    CLEAN * 400 + "a,b,d\n" + BODY: "line 1602: 'd' was not in the first rows",
    CLEAN + "1,2\n": "line 5: '1,2' has 2 cells, and the table has 3",
    CLEAN + "1,2,3,4\n": "line 5: '1,2,3,4' has 4 cells",
    "2,3\n" + BODY: "line 1: '2,3' has 2 cells",
    CLEAN + "1,inf,3\n": "line 5: 'inf' in column 'b' is beyond the limit",
    CLEAN + "1,1_0,3\n": "line 5: '1_0'",
    CLEAN + '1,"2,5",3\n': "line 5: '2,5' in column 'b' does not have the decimal mark",
    "a;b\n1,234;5\n2,345;6\n": "line 2: '1,234' in column 'a' may have a decimal comma",
    "a,b\n1,5,2,5\n3,5,4,5\n": "the header has 2 names, and the rows have 4 cells",
    "a,b\n1.5,2,3\n4.5,5,6\n": "the header has 2 names",
    "a,b,a\n" + BODY: "2 columns named 'a'",
    "a,b\n980 W,1\n990 W,2\n1.1 kW,2\n": "line 4: '1.1 kW' in column 'a' is not in W",
    "n,a\np,1\nTotal,1\n" + "q,2\n" * 2: "line 3: 'Total,1' is a summary",
    'n,a\n"p,1\nq,2\n"r",3\n': "line 2: a quote is not closed",
    SPECTRA: "could be names or a row: give --header 1",
    "a,b\n": "has no rows of numbers",
    "a,b\n1," + "2" * 2**20 + "\n": "line 2: it is over the limit of 1,048,576 bytes",
    "1," * 20_000 + "1\n": "20,001 columns, and the limit is 20,000",
    "a" * 201 + ",b\n1,2\n": "over 200 characters",
    '{"a":1}\n{"a":2\n': "line 2: .* is not valid JSON",
    '{"a":1}\n{"a":1e999}\n': "line 2: .* beyond the limit",
    '{"a":1}\n{"a":' + "9" * 400 + "}\n": "line 2: .* beyond the limit",
    '{"a":1}\n' + '{"a":' * 9 + "1" + "}" * 9 + "\n": "line 2: it is nested more than 8 deep",
    '{"a":1}\n' + "[" * 10**5 + "\n": "line 2: .* is not valid JSON",
    '{"a":1}\n' * 99_000 + '{"a":1,"b":2}\n': "line 99001: 'b' was not in the first rows",
    '[{"a":1},{"a":2}]': "one JSON document",
    "a,b\n" + "1,\n" * 3000 + "1,h3llo\n": "line 3002: 'h3llo' in column 'b'",
    "a,b\n" + "1,off\n" * 3000 + "1,2\n": "line 3002: column 'b' began without numbers",
    "a,b,\n" + "1,2,\n" * 3000 + "1,2,3\n": "line 3002: column 'column 3' began without numbers",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_names_what_it_cannot_read(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_counts_lines_through_a_long_file(read, ending):
    with pytest.raises(DataError, match="line 100002: '1x'"):
        read(ending.join(["a,b", *["1.2345,6.789", ""] * 50_000, "1x,1", ""]))


def test_options_settle_what_is_in_doubt(read):
    assert read("a;b\n1,234;5\n", decimal=",").rows.tolist() == [[1.234, 5]]
    assert read("a;b\n1,234;5\n", decimal=".").rows.tolist() == [[1234, 5]]
    assert read(SPECTRA, header=1).columns == ("400", "410", "420", "430", "440")
    assert len(read(SPECTRA, header=0).rows) == 7
    assert read(CLEAN.replace(",", "~"), separator="~").rows.tolist() == ROWS
    assert read(CLEAN, time_column="a").times.tolist() == ["1.5", "4", "7"]
    assert read(SAME["counter"], columns="no,a").columns == ("No", "a")
    with pytest.raises(DataError, match=r"no column flaw, named in --columns \(did you mean flow"):
        read("flow,b\n1,2\n", columns="flaw")
    with pytest.raises(DataError, match=r"is not in utf-8: give its --encoding"):
        read("°C,b\n1,2\n".encode("cp1252"))
    assert read("°C,b\n1,2\n".encode("cp1252"), encoding="cp1252").columns == ("°C", "b")


@pytest.mark.parametrize("bad", [{"encoding": "hex"}, {"separator": "ab"}, {"period": "0s"}])
def test_refuses_bad_options(bad):
    with pytest.raises(SettingsError, match=next(iter(bad))):
        Reading.parse(bad)


def test_reads_gaps_markers_and_truth_values(read):
    table = read(
        "a,b,c\n,NA,true\n-200.0,ERR,FALSE\nn/a,inf,1\n1,2,\n", missing=[-200, "err", "inf"]
    )
    np.testing.assert_equal(table.rows, [[NAN, NAN, 1], [NAN, NAN, 0], [NAN, NAN, 1], [1, 2, NAN]])


def test_keeps_a_column_that_starts_empty(read):
    table = read("a,b\n" + "1,\n" * 3000 + "1,2\n")
    assert table.rows[-1].tolist() == [1, 2]
    assert "empty in the first rows: b" in table.notes[0]


def test_finds_decimal_commas_that_come_late(read):
    assert read("a;b\n" + "1;2\n" * 3000 + "1,5;2\n").rows[-1].tolist() == [1.5, 2]


def test_keeps_sensors_with_the_names_of_counters(read):
    assert read("NO,T,Id\n4,20,1\n9,21,7\n2,22,3\n").columns == ("NO", "T", "Id")


def test_carries_the_time_and_says_what_it_left_out(read):
    table = read("Date;Time;site;a;b\n10/03/2004;18.00.00;x;2,6;1\n", exclude="b,z")
    assert table.times.tolist() == ["10/03/2004 18.00.00"]
    assert table.notes == (
        "left out as text: site",
        "left out as time: Date, Time",
        "left out as asked: b",
        "--exclude names what is not a column: z",
    )


def test_flattens_nested_json(read):
    table = read('{"ts":"2024-01-01T00:00:00Z","pump":{"flow":1,"axes":[2,null]}}')
    assert table.columns == ("pump.flow", "pump.axes.0", "pump.axes.1")
    assert table.times.tolist() == ["2024-01-01T00:00:00Z"]


def test_frames_and_parquet_carry_their_time_index(tmp_path):
    index = pd.date_range("2024-01-01", periods=2, freq="D")
    frame = pd.DataFrame({"a": [1, 2], "site": ["p", "q"], "on": [True, False]}, index)
    frame.to_parquet(tmp_path / "rows.parquet")
    for spec in (frame, tmp_path / "rows.parquet"):
        table = read_table(spec, Reading())
        assert (table.columns, table.rows.tolist()) == (("a", "on"), [[1, 1], [2, 0]])
        assert table.times.tolist() == ["2024-01-01T00:00:00", "2024-01-02T00:00:00"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.eye(2), "b": np.eye(3)}, r"exactly one table, and has a \(2, 2\), b \(3, 3\)"),
        ({"a": np.eye(2, dtype=complex)}, "complex"),
        ({"a": np.eye(2, dtype=object)}, "pickled"),
        ({"a": np.empty((0, 2))}, "no rows"),
    ],
)
def test_refuses_arrays_that_are_not_a_table(read, arrays, message):
    np.savez(content := io.BytesIO(), **arrays)
    with pytest.raises(DataError, match=message):
        read(content.getvalue(), "rows.npz")


def test_matches_columns_by_name():
    assert match_columns(["b", " Flow ", "a", "A"], ["A", "flow", "a", "b"]).tolist() == [
        3,
        1,
        2,
        0,
    ]
    with pytest.raises(DataError, match="missing c; extra b"):
        match_columns(["a", "b"], ["a", "c"])
    with pytest.raises(DataError, match="missing ab; extra Ab, aB"):
        match_columns(["Ab", "aB"], ["ab"])


def outcome(path):
    try:
        table = read_table(path, Reading())
    except DataError as error:
        return str(error)
    return repr((table.rows.tolist(), table.times.tolist()))


NUMBERS = st.floats(-1e99, 1e99).map(repr) | st.sampled_from(["", "NA", "nan", " 7 ", '"8"', "+.5"])
ODD = st.sampled_from(["x", "1e", "inf", "0x1", "1_0", '"1,5"', "1 2", "-", "#", '"', "1,2", "١"])


@given(st.lists(st.tuples(NUMBERS, NUMBERS, NUMBERS), max_size=30), ODD, st.integers(0, 60))
def test_numpy_reads_what_the_plain_parser_reads(tmp_path_factory, rows, odd, place):
    path = tmp_path_factory.mktemp("parsers") / "rows.csv"
    rows = [(a, odd if index == place else b, c) for index, (a, b, c) in enumerate(rows)]
    path.write_text(
        "a,time,b,c\n1.5,9:59,2,3\n" + "".join(f"{a},10:00,{b},{c}\n" for a, b, c in rows)
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", 64)
        fast = outcome(path)
        patch.setattr(Loader, "load", lambda *_: None)
        assert outcome(path) == fast


@given(st.text(',;\t "\n\r#{}[]:.-019aé\0', max_size=60))
def test_any_text_is_a_table_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("any") / "rows.csv"
    path.write_bytes(text.encode())
    try:
        table = read_table(path, Reading())
    except DataError:
        return
    assert table.rows.shape[1] == len(set(table.columns))


def test_memory_does_not_grow_with_the_file(tmp_path):
    path, line = tmp_path / "rows.csv", ",".join(["0.123456789"] * 50) + "\n"
    path.write_text(line * 40_000)
    tracemalloc.start()
    count = sum(len(block.rows) for block in blocks(path, Reading()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 40_000
    assert peak < 10e6 < path.stat().st_size / 2


@pytest.mark.parametrize(
    ("name", "options", "width"),
    [
        ("beijing/Dongsi.csv", {}, 11),
        ("skab/valve1/0.csv", {"sep": ";"}, 10),
        ("gnss.csv", {}, 22),
        ("animals.csv", {}, 33),
        ("tep/d00_te.dat", {"sep": r"\s+", "names": [f"x{i}" for i in range(52)]}, 52),
    ],
)
def test_reads_public_data_as_pandas_does(data, name, options, width):
    table = read_table(data / name, Reading())
    expected = pd.read_csv(data / name, **options)
    assert len(table.columns) == width
    np.testing.assert_allclose(table.rows, expected[list(table.columns)], rtol=1e-14)


def test_a_record_array_may_name_thousands_of_columns(tmp_path):
    rows = np.random.default_rng(0).normal(size=(30, 2000))
    names = [f"sensor{index}" for index in range(2000)]
    np.save(tmp_path / "wide.npy", rows.view([(name, float) for name in names])[:, 0])
    table = read_table(tmp_path / "wide.npy", Reading())
    assert list(table.columns) == names
    np.testing.assert_array_equal(table.rows, rows)
