"""A logger's −9999 misleads no command, and is named."""

import json

import numpy as np

from support.shell import grassroots


def test_neither_the_reference_nor_the_graph_learns_a_marker(tmp_path):
    rows = np.random.default_rng(0).normal(size=(600, 3)) * [4, 2, 1]
    rows[:, 2] += rows[:, 1]
    rows[::37, 1] = -9999
    np.savetxt(tmp_path / "a.csv", rows, "%.3f", ",", header="a,b,c", comments="")
    grassroots("simulate", "a.csv", "--agents", 2, "-p", 1, "--out", "out", cwd=tmp_path)
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["msd_db"] < -60
    result = grassroots("graph", "a.csv", "--out", "graph", cwd=tmp_path)
    assert "-9999 in b is taken for no reading" in result.stdout + result.stderr
    assert (tmp_path / "graph" / "edges.csv").read_text().splitlines()[1].startswith("b,c,0.")
