"""A column of labels, from every kind of source."""

import numpy as np
import pandas as pd
import pytest

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.experiments.sharing import split
from grassroots.streams.opening import blocks, read_table

ROWS = np.random.default_rng(0).normal(size=(3000, 2)).round(3)
LABELS = np.repeat([np.nan, 0, 1, 0, np.nan, 1], 500)
SPELLINGS = {
    "numbers": (0.0, 3.0),
    "truths": (False, True),
    "words": ("Normal", "ATTACK"),
    "answers": ("no", "Yes"),
}
WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.csv.gz": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
}


def frame_of(spelling):
    cells = pd.Series(LABELS).map(dict(enumerate(SPELLINGS[spelling])))
    return pd.DataFrame({"a": ROWS[:, 0], "State": cells, "b": ROWS[:, 1]})


def read(tmp_path, text, **settings):
    (tmp_path / "a.csv").write_text(text)
    return read_table(tmp_path / "a.csv", Reading.parse({"labels": "state"} | settings))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", WRITERS)
def test_files_and_their_parts_give_the_labels_beside_the_rows(tmp_path, name, spelling):
    WRITERS[name](frame_of(spelling), tmp_path / name)
    reading = Reading(labels="state")
    table = read_table(tmp_path / name, reading)
    assert table.columns == ("a", "b")
    np.testing.assert_array_equal(table.rows, ROWS)
    np.testing.assert_array_equal(table.labels, LABELS)
    parts = split(tmp_path / name, 7, reading, tmp_path)
    found = [block.labels for spec, part in parts for block in blocks(spec, reading, part)]
    np.testing.assert_array_equal(np.concatenate(found), LABELS)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_frames_and_records_give_them_too(tmp_path, spelling):
    frame = frame_of(spelling)
    (categories := frame.astype({"State": "category"})).to_parquet(tmp_path / "a.parquet")
    records = frame.to_dict("records")
    for source in (frame, frame.convert_dtypes(), categories, tmp_path / "a.parquet", records):
        np.testing.assert_array_equal(read_table(source, Reading(labels="state")).labels, LABELS)


@pytest.mark.parametrize("cell", ["-1", "0.5", "maybe", "None", "inf"])
def test_a_cell_in_doubt_is_named_unless_it_is_declared_a_gap(tmp_path, cell):
    text = f"a,b,state\n1,None,0\n2,3,{cell}\n4,5,1\n"
    with pytest.raises(DataError, match=f"line 3: '{cell}' in column 'state'"):
        read(tmp_path, text)
    np.testing.assert_array_equal(read(tmp_path, text, missing=[cell]).labels, [0, np.nan, 1])
    with pytest.raises(DataError, match=f"row 2: '{cell}' in column 'state'"):
        read_table(pd.DataFrame({"a": [1, 2], "state": ["0", cell]}), Reading(labels="state"))


def test_a_sensors_marker_for_a_gap_leaves_healthy_labels_alone(tmp_path):
    table = read(tmp_path, "a,b,state\n1,0,0\n2,3,1\n", missing="0")
    np.testing.assert_array_equal(table.rows, [[1, np.nan], [2, 3]])
    assert table.labels.tolist() == [0, 1]


@pytest.mark.parametrize("choice", [{"columns": "a,state"}, {"exclude": "b,state"}])
def test_the_labels_are_no_sensor_whatever_else_names_them(tmp_path, choice):
    table = read(tmp_path, "a,b,state\n1,2,0\n2,3,1\n", **choice)
    assert (table.columns, table.labels.tolist()) == (("a",), [0, 1])
