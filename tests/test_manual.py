"""The manual's commands and snippets work as written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.fleet import eventually
from support.pooled import msd_db, pooled_basis
from support.shell import COMMAND, grassroots

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ENVIRONMENT = os.environ | {"PATH": f"{Path(COMMAND).parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page, *languages):
    fences = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in fences if language in languages]


def run_blocks(page, folder):
    """Run a page's blocks in order. Each Python block goes on from those before it."""
    script = ""
    for language, code in blocks(page, "sh", "python"):
        script += code * (language == "python")
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", script]
        result = subprocess.run(
            command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True
        )
        assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize(
    "page", [p for p in PAGES[1:] if blocks(p, "sh", "python")], ids=lambda p: p.stem
)
def test_a_pages_blocks_run(page, tmp_path):
    run_blocks(page, tmp_path)


def test_the_readme_from_files_to_a_network_by_hand(tmp_path):
    run_blocks(PAGES[0], tmp_path)
    names = ["north", "east", "south"]
    pooled = pooled_basis(
        [np.loadtxt(tmp_path / f"{n}.csv", delimiter=",", skiprows=1) for n in names], 2
    )

    def is_pooled(path):
        return path.exists() and msd_db([np.load(path)["components"].T], pooled) < -60

    assert is_pooled(tmp_path / "results" / "model.npz")
    lines = re.findall(r"^\$ grassroots (.*)", PAGES[0].read_text(), re.MULTILINE)
    shells = [subprocess.Popen([COMMAND, *shlex.split(line)], cwd=tmp_path) for line in lines]
    try:
        eventually(lambda: all(is_pooled(tmp_path / name / "model.npz") for name in names))
        shown = grassroots("status", "--state", "hub", cwd=tmp_path).stdout
        assert all(re.search(rf"{name} +ok", shown) for name in names)
    finally:
        for shell in shells:
            shell.terminate()
        assert [shell.wait(30) for shell in shells] == [0] * 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
