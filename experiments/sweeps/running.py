"""Make a sweep's runs, on local cores or on a Dask cluster, and keep each as it finishes."""

import pickle
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
from joblib import delayed
from threadpoolctl import threadpool_limits

from grassroots.core.errors import DataError, GrassrootsError, NetworkError, SettingsError
from grassroots.core.folder import hold
from grassroots.core.settings.sweeping import Sweeping
from grassroots.experiments import local
from grassroots.experiments.cores import pool
from grassroots.experiments.sweeps.grid import Grid, Run, make_grid
from grassroots.experiments.sweeps.results import Results, clear_outputs
from grassroots.experiments.sweeps.store import Result, Store, file_digest
from grassroots.learning.registry import adopt, registered

_CONNECT_S = 10

Progress: TypeAlias = Callable[[int, int], None]
Answer: TypeAlias = tuple[int, Result | str]
"""A run's number, and its result or why it failed."""


class _Task(NamedTuple):
    number: int
    run: Run
    inputs: Mapping[str, str]
    release: str
    plugins: bytes


def sweep(data: Any, **settings: Any) -> Results:
    """Run every combination of the listed values. The keywords are an experiment file's keys."""
    place = {name: settings.pop(name) for name in Sweeping.model_fields if name in settings}
    return run_grid(make_grid(settings | {"data": data}, Path()), Sweeping.parse(place))


def run_grid(grid: Grid, place: Sweeping, progress: Progress | None = None) -> Results:
    """Make the runs that `place.out` lacks, and write the table and the plots.

    `progress` is told how many runs are done, and how many there are. One that fails does not
    stop the others, and is tried again next time.
    """
    store = Store(place.out / "runs", grid.runs)
    with hold(store.folder):
        clear_outputs(place.out, grid)
        answers: dict[int, Result | str] = {
            number: result for number, run in enumerate(grid.runs) if (result := store.load(run))
        }
        reused, plugins = len(answers), cloudpickle.dumps(registered())
        tasks = [
            _Task(number, run, store.inputs(run), store.release, plugins)
            for number, run in enumerate(grid.runs)
            if number not in answers
        ]
        if progress:
            progress(reused, len(grid.runs))
        with closing(_perform_all(tasks, place)) as arrivals:
            for number, answer in arrivals:
                answers[number] = answer
                if isinstance(answer, Result):
                    store.save(grid.runs[number], answer)
                if progress:
                    progress(len(answers), len(grid.runs))
        results = Results.gather(grid, [answers[n] for n in range(len(grid.runs))], reused)
        results.write(place.out)
    return results


def _perform_all(tasks: Sequence[_Task], place: Sweeping) -> Generator[Answer, None, None]:
    if simulated := [task for task in tasks if not task.run.live]:
        if place.scheduler is None:
            yield from _on_cores(simulated, place.jobs)
        else:
            yield from _on_dask(simulated, place.scheduler)
    # A live network's result depends on timing, so each has this machine to itself.
    yield from (_perform(task) for task in tasks if task.run.live)


def _on_cores(tasks: Sequence[_Task], jobs: int | None) -> Iterator[Answer]:
    workers = pool(jobs or -1, return_as="generator_unordered", batch_size=1)
    try:
        yield from workers(map(delayed(_perform), tasks))
    except BrokenExecutor as error:
        raise NetworkError(
            "a worker was killed, perhaps for lack of memory: go on with fewer jobs"
        ) from error


def _on_dask(tasks: Sequence[_Task], address: str) -> Iterator[Answer]:
    try:
        import distributed
    except ModuleNotFoundError:
        raise SettingsError("a scheduler needs Dask: pip install 'grassroots[dask]'") from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NetworkError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        futures = [client.submit(partial(_perform, task), pure=False) for task in tasks]
        try:
            yield from (future.result() for future in dask.as_completed(futures, loop=client.loop))
        except Exception as error:
            raise NetworkError(f"the Dask cluster failed: {error!r}") from error


def _perform(task: _Task) -> Answer:
    run = task.run
    try:
        if (release := version("grassroots")) != task.release:
            raise SettingsError(f"a worker has Grassroots {release}, and not {task.release}")
        adopt(pickle.loads(task.plugins))
        # The last bits of a product depend on how many threads share it.
        with threadpool_limits(1):
            outcome = (local.run if run.live else local.simulate)(run.data, **dict(run.settings))
        for path, digest in task.inputs.items():
            if file_digest(path) != digest:
                raise DataError(f"{path} changed during the sweep, or differs on a worker")
    except GrassrootsError as error:
        return task.number, str(error)
    return task.number, Result(outcome.summary["ending"], outcome.samples)
