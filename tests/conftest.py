import os
from pathlib import Path

# Set before NumPy loads: the suite runs one worker a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from grassroots.streams.block import Block

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def coarse_replay(monkeypatch):
    """Paced rows come seven at a time, which is out of step with the blocks that are learned.

    A simulation of single rows spends most of its time on waking an agent for each.
    """

    def paced(block, rate):
        return (block.part(start, start + 7) for start in range(0, len(block.rows), 7))

    monkeypatch.setattr(Block, "paced", paced)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "GRASSROOTS_DATA" not in os.environ:
        pytest.skip("GRASSROOTS_DATA does not name a folder of public data")
    return Path(os.environ["GRASSROOTS_DATA"])
