"""Work on a Dask cluster, which may have no workers yet, or lose them all."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from grassroots.core.errors import NetworkError, SettingsError

log = logging.getLogger(__name__)
T = TypeVar("T")

# A wrong address is told of this soon.
_CONNECT_S = 10
# How long to wait for a result before counting the workers.
_POLL_S = 1.0


def on_dask(jobs: Sequence[Callable[[], T]], address: str, wait_s: float) -> Iterator[T]:
    """The results as they come. It gives up after `wait_s` on end without a worker."""
    try:
        import distributed
    except ModuleNotFoundError:
        raise SettingsError("a scheduler needs Dask: pip install 'grassroots[dask]'") from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NetworkError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    # The jobs go first, since a cluster that scales itself starts workers only for waiting work.
    with client, client.as_current():
        pending, idle_since = {client.submit(job, pure=False) for job in jobs}, None
        while pending:
            try:
                done, pending = _some(dask, pending)
                results = [future.result() for future in done]
                is_staffed = bool(done or client.nthreads())
            except Exception as error:
                raise NetworkError(f"the Dask cluster failed: {error!r}") from error
            yield from results
            if is_staffed:
                idle_since = None
            elif idle_since is None:
                idle_since = time.monotonic()
                log.warning("The scheduler at %s has no workers. Waiting %g s.", address, wait_s)
            elif time.monotonic() - idle_since >= wait_s:
                raise NetworkError(
                    f"the Dask scheduler at {address} has no workers: start some with "
                    f"`dask worker {address}`, or give a longer --wait-for-workers"
                )


def _some(dask: Any, futures: set[Any]) -> tuple[set[Any], set[Any]]:
    """Those that have finished, if any does soon, and the others."""
    try:
        done, others = dask.wait(futures, timeout=_POLL_S, return_when="FIRST_COMPLETED")
    except TimeoutError:
        return set(), futures
    return done, others
