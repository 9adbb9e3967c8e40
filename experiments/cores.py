"""A pool of worker processes on this machine's cores."""

import signal
from functools import partial
from typing import Any

from joblib import Parallel


def pool(jobs: int = -1, **options: Any) -> Parallel:
    """Ctrl-C reaches the whole process group, so the workers leave it to their parent."""
    deaf = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    return Parallel(jobs, initializer=deaf, **options)
