"""One table, written in random dialects, gives the same rows, and so the same model."""

import csv
import io

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from grassroots.core.settings.reading import Reading
from grassroots.streams.formats import chunks
from grassroots.streams.opening import read_table

NAMES = ("Air temp", "flow", "p_1")
ROWS = (np.random.default_rng(0).normal(size=(60, 3)) * [8, 2, 30] + [0, 40, 1500]).round(2)
ROWS[[4, 31, 32], [0, 1, 2]] = np.nan
TIMES = pd.date_range("2026-05-12 23:40", periods=len(ROWS), freq="min")

DIALECTS = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "decimal": st.sampled_from(".,"),
        "thousands": st.sampled_from(["", " ", "other"]),
        "minus": st.sampled_from(["-{}", "{}-", "−{}"]),
        "units": st.sampled_from([("", "", ""), (" °C", "l/s", " hPa"), ("%", "", "W")]),
        "gap": st.sampled_from(["", "NaN", "n/a", "unavailable", "MM", "#DIV/0!"]),
        "time": st.sampled_from(["%FT%TZ", "%d.%m.%Y %T", "%D %I:%M %p", "%s", "%s000"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "ending": st.sampled_from(["\n", "\r\n", "\r"]),
        "titles": st.sampled_from([[], [["Plant 3"], []], [["Serial", "1234"], ["Rate", "60"]]]),
        "layout": st.sampled_from(["wide", "with units", "numbered", "by time", "by sensor"]),
        "is_padded": st.booleans(),
        "tail": st.sampled_from(["", "\0" * 99, "\n\n", "\x1a"]),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        "chunk": st.sampled_from([700, 2**19]),
    }
)


def cell(value, unit, dialect):
    if np.isnan(value):
        return dialect["gap"]
    decimal, thousands = dialect["decimal"], dialect["thousands"]
    marks = {".": decimal, ",": ".,"[decimal == "."] if thousands == "other" else thousands}
    text = f"{abs(value):,.2f}".translate(str.maketrans(marks))
    return ("{}" if value >= 0 else "-{}" if unit else dialect["minus"]).format(text) + unit


def records(dialect):
    times, layout = TIMES.strftime(dialect["time"]), dialect["layout"]
    cells = [
        [cell(*pair, dialect) for pair in zip(row, dialect["units"], strict=True)] for row in ROWS
    ]
    if layout.startswith("by"):
        pairs = [(row, column) for row in range(len(ROWS)) for column in range(3)]
        pairs.sort(key=lambda pair: pair[layout == "by sensor"])
        return [["Tag", "Time", "Value"], *([NAMES[c], times[r], cells[r][c]] for r, c in pairs)]
    table = [["Time", *NAMES], *([time, *row] for time, row in zip(times, cells, strict=True))]
    if layout == "numbered":
        return [[number or "Record", *row] for number, row in enumerate(table)]
    return table[:1] + [["local", "Celsius", "litres", "mbar"]] * (layout != "wide") + table[1:]


@settings(max_examples=100)
@given(DIALECTS)
def test_every_dialect_gives_the_same_rows(tmp_path_factory, dialect):
    path, text = tmp_path_factory.getbasetemp() / "dialect.csv", io.StringIO()
    writer = csv.writer(
        text,
        delimiter=dialect["separator"],
        quoting=dialect["quoting"],
        lineterminator=dialect["ending"],
    )
    writer.writerows(
        dialect["titles"] + [row + [""] * dialect["is_padded"] for row in records(dialect)]
    )
    path.write_bytes((text.getvalue() + dialect["tail"]).encode(dialect["encoding"]))
    usual, chunks.CHUNK_BYTES = chunks.CHUNK_BYTES, dialect["chunk"]
    try:
        table = read_table(path, Reading(encoding=dialect["encoding"].removesuffix("-sig")))
    finally:
        chunks.CHUNK_BYTES = usual
    assert table.columns == NAMES
    np.testing.assert_array_equal(table.rows, ROWS)
