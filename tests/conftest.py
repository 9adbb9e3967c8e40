import os
from pathlib import Path

# Set before NumPy loads: the suite runs one worker a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "GRASSROOTS_DATA" not in os.environ:
        pytest.skip("GRASSROOTS_DATA does not name a folder of public data")
    return Path(os.environ["GRASSROOTS_DATA"])
