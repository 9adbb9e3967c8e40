"""The column of modes, from every kind of table."""

import json

import numpy as np
import pandas as pd
import pytest

from grassroots.core.errors import DataError, SettingsError
from grassroots.core.settings.reading import Reading
from grassroots.streams.block import join
from grassroots.streams.opening import blocks
from grassroots.streams.tables.tags import mode_number


def read_modes(spec, **options):
    with blocks(spec, Reading(mode_column="state", **options)) as stream:
        assert stream.columns == ("a", "b")
        return join(list(stream)).modes.tolist()


def test_the_number_of_a_mode_never_changes():
    assert mode_number("run") == 1 + 0xACBA25512100
    for alike in (["Run", "run ", "RUN"], ["1", "1.0", "1,0"], ["0", "-0.0"], ["", " ", "nan"]):
        assert len({mode_number(cell) for cell in alike}) == 1
    numbers = {mode_number(cell) for cell in ("", "0", "1", "inf", "none", "off", "运行")}
    assert len(numbers) == 7
    assert all(1 <= number <= 2**48 for number in numbers)


@pytest.mark.parametrize("form", ["csv", "semicolons", "jsonl", "parquet", "frame", "iterator"])
@pytest.mark.parametrize("cells", [["Run", "run ", None, "idle, hot"], [0, 1.5, None, 2]])
def test_every_table_gives_the_same_modes(tmp_path, form, cells):
    frame = pd.DataFrame({"a": [1.5, None, 3, 4] * 5, "state": cells * 5, "b": np.arange(20) / 8})
    spec = tmp_path / f"rows.{form}"
    if form == "parquet":
        frame.to_parquet(spec)
    elif form == "csv":
        frame.to_csv(spec, index=False)
    elif form == "semicolons":
        frame.to_csv(spec, index=False, sep=";", decimal=",")
    elif form == "jsonl":
        frame.to_json(spec, orient="records", lines=True)
    else:
        spec = frame if form == "frame" else iter(json.loads(frame.to_json(orient="records")))
    assert read_modes(spec) == [mode_number("" if c is None else str(c)) for c in cells] * 5


def test_a_mode_that_is_spelled_like_a_gap_is_its_own(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,state,b\n" + "-,-,1\n2,,2\n3,on,3\n" * 5)
    assert read_modes(path) == [mode_number(cell) for cell in ("-", "", "on")] * 5


def test_a_column_of_many_values_is_refused(read):
    text = "a,state\n" + "".join(f"1,{number}\n" for number in range(40))
    with pytest.raises(DataError, match=r"line 32: with '30', .* more than 30 values"):
        read(text, mode_column="state")
    with pytest.raises(DataError, match=r"named in --mode-column \(did you mean state"):
        read(text, mode_column="stat")
    with pytest.raises(SettingsError, match="both the labels and the modes"):
        Reading.parse({"labels": "state", "mode_column": "state"})
