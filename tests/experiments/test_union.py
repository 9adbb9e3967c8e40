"""`run` and `simulate` on files with different columns."""

import json

import pandas as pd
import pytest

from grassroots.core.model import Model
from support.sensors import distance, readings
from support.shell import grassroots


def files(folder, *subsets):
    tables = [readings(1000, seed)[list(names)] for seed, names in enumerate(subsets)]
    for names, table in zip(subsets, tables, strict=True):
        table.to_csv(folder / f"{names}.csv", index=False)
    return [folder / f"{names}.csv" for names in subsets], pd.concat(tables)


@pytest.mark.parametrize(
    ("command", "subsets", "is_measured"),
    [("run", ("ab", "de", "bcd"), False), ("simulate", ("abc", "dcb", "abd"), True)],
)
def test_the_model_has_every_files_columns(tmp_path, command, subsets, is_measured):
    paths, pooled = files(tmp_path, *subsets)
    result = grassroots(command, *paths, "-p", 3, "--out", tmp_path / "out")
    assert f"{subsets[0]}: absent, and taken for gaps" in result.stdout + result.stderr
    assert distance(Model.load(tmp_path / "out" / "model.npz"), pooled) < 0.02
    msd_db = json.loads((tmp_path / "out" / "summary.json").read_text())["msd_db"]
    # Batch PCA has no answer while some two columns were never seen together.
    assert msd_db < -60 if is_measured else msd_db is None


def test_a_file_with_no_column_in_common_is_refused(tmp_path):
    paths, _ = files(tmp_path, "ab", "ef", "bc")
    result = grassroots("simulate", *paths, "-p", 1, "--out", tmp_path / "out", status=1)
    message = " ".join(result.stderr.split())
    assert "ef differs from ab: it has no column in common" in message
