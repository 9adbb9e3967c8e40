"""The main jobs, which between them use every library. `make lowest` runs this on old ones."""

import json
import urllib.request

import numpy as np
import pyarrow
import pyarrow.parquet
import scipy.io

from grassroots.estimators import StreamingPCA
from support.fleet import Fleet, eventually, free_port
from support.pooled import msd_db, pooled_basis
from support.shell import grassroots

ROWS = np.random.default_rng(0).normal(size=(3, 600, 3)) * [4, 2, 1]


def test_from_files_to_a_model_a_report_and_a_graph(tmp_path):
    lines = (f"m x0={a},x1={b},x2={c} {time}\n" for time, (a, b, c) in enumerate(ROWS[0]))
    (tmp_path / "a.lp").write_text("".join(lines))
    scipy.io.savemat(tmp_path / "b.mat", {"X": ROWS[1]})
    table = pyarrow.table(list(ROWS[2].T), names=["x0", "x1", "x2"])
    pyarrow.parquet.write_table(table, tmp_path / "c.parquet")
    grassroots("run", "a.lp", "b.mat", "c.parquet", "-p", 2, "--out", "out", cwd=tmp_path)
    pooled = pooled_basis(list(ROWS), 2)
    assert msd_db([np.load(tmp_path / "out" / "model.npz")["components"].T], pooled) < -60
    assert msd_db([StreamingPCA(2).fit(np.vstack(ROWS)).components_.T], pooled) < -60
    grassroots("graph", "out/model.npz", "--out", "graph", cwd=tmp_path)
    assert json.loads((tmp_path / "graph" / "graph.json").read_text())
    assert (tmp_path / "out" / "report.html").stat().st_size > 10**6


def test_an_agent_is_watched_over_http(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    np.save(tmp_path / "rows.npy", ROWS[0])
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 1, "--monitor", "--http", address)
        fleet.agent("pump", "--source", tmp_path / "rows.npy")
        eventually((tmp_path / "pump" / "model.npz").exists)
        with urllib.request.urlopen(f"http://{address}/metrics") as page:
            assert b'agent="pump"' in page.read()
