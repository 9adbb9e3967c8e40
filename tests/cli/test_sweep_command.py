import os
import signal
import subprocess

import numpy as np
import pandas as pd

from support.fleet import eventually
from support.shell import COMMAND, grassroots


def test_files_are_swept_and_a_failed_run_stops_no_other(tmp_path):
    for seed in range(3):
        rows = np.random.default_rng(seed).standard_normal((40, 3))
        np.savetxt(tmp_path / f"{seed}.csv", rows, delimiter=",", header="=a,b,c", comments="")
    (tmp_path / "sweep.toml").write_text(
        'data = "*.csv"\nout = "out"\ncomponents = 1\nseed = [0, 1]\n'
        'columns = [["=a", "b"], ["b", "absent"]]\n'
    )
    result = grassroots("sweep", tmp_path / "sweep.toml", "--jobs", 1, status=1)
    assert "4 runs over seed, columns" in result.stdout
    assert "2 runs failed" in result.stderr
    assert "absent" in result.stderr
    assert set(pd.read_csv(tmp_path / "out/results.csv")["columns"]) == {"'=a + b"}
    assert (tmp_path / "out/msd.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "out/msd.pdf").read_bytes().startswith(b"%PDF")


def test_ctrl_c_keeps_the_finished_runs(tmp_path):
    text = 'components = 1\nagents = 3\nmethod = "atc"\n[data]\nrows = {}'
    (file := tmp_path / "sweep.toml").write_text(text.format([10, 10**6]))
    arguments = [COMMAND, "sweep", file, "--out", tmp_path, "--jobs", "2"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            eventually(lambda: list(tmp_path.glob("runs/*.json")))
        finally:
            os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert (process.returncode, errors) == (
        130,
        "Interrupted. The same command goes on from here.\n",
    )
    file.write_text(text.format(10))
    assert "Kept 1 from before" in grassroots("sweep", file, "--out", tmp_path).stdout


def test_a_mistake_in_the_file_is_named(tmp_path):
    (file := tmp_path / "sweep.toml").write_text("components = 1\n")
    assert "out is required" in grassroots("sweep", file, status=2).stderr
    assert "data is required" in grassroots("sweep", file, "--out", tmp_path, status=2).stderr
