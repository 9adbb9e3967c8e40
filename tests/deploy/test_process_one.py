"""An agent that is process 1, as in a container."""

import os
import subprocess

import numpy as np
import pytest

from support.fleet import Fleet, eventually
from support.shell import grassroots

ALONE = ("unshare", "--pid", "--fork", "--kill-child")


def test_an_injected_crash_ends_it(tmp_path):
    if os.geteuid() or subprocess.run([*ALONE, "true"], capture_output=True).returncode:
        pytest.skip("a namespace of processes needs root")
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(200, 2)))
    with Fleet(tmp_path) as fleet:
        fleet.coordinator("-p", 1, "--allow-faults")
        agent = fleet.agent("alone", "--source", tmp_path / "rows.npy", prefix=ALONE)
        eventually(lambda: fleet.model("alone"))
        grassroots("inject", "--state", fleet.state, "--crash", "--agents", "alone")
        assert agent.wait(30) == 137
