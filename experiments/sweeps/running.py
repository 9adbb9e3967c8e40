"""Make a sweep's runs, on local cores or on a Dask cluster, and keep each as it finishes."""

import logging
import pickle
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import cloudpickle
from joblib import delayed
from threadpoolctl import threadpool_limits

from grassroots.core.errors import DataError, GrassrootsError, NetworkError, SettingsError
from grassroots.core.folder import hold
from grassroots.core.settings.commands import Sweeping
from grassroots.experiments import local
from grassroots.experiments.cores import pool
from grassroots.experiments.outcome import Outcome
from grassroots.experiments.sweeps.baselines import simulate_baseline, with_baselines
from grassroots.experiments.sweeps.digests import file_digest
from grassroots.experiments.sweeps.grid import make_grid
from grassroots.experiments.sweeps.remote import on_dask
from grassroots.experiments.sweeps.results import Results, check_against, clear_outputs
from grassroots.experiments.sweeps.runs import Failure, Grid, Result, Run
from grassroots.experiments.sweeps.store import Store
from grassroots.learning.registry import adopt, registered

Progress: TypeAlias = Callable[[int, int], None]
Answer: TypeAlias = tuple[int, Result | Failure]
"""A run's number, and its result or why it failed."""
_FRAMES_SHOWN = 4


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
    """Make the runs that `place.out` lacks, and write the tables and the figures.

    `progress` is told how many runs are done, and how many there are. One that fails does not
    stop the others, and is tried again next time.
    """
    check_against(grid, place.against)
    grid = with_baselines(grid) if place.baselines else grid
    store = Store(place.out / "runs", grid.runs)
    with hold(store.folder):
        clear_outputs(place.out, grid)
        answers: dict[int, Result | Failure] = {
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
        results = Results.gather(grid, place, [answers[n] for n in range(len(grid.runs))], reused)
        results.write()
    return results


def _perform_all(tasks: Sequence[_Task], place: Sweeping) -> Generator[Answer, None, None]:
    if simulated := [task for task in tasks if not task.run.live]:
        if place.scheduler is None:
            yield from _on_cores(simulated, place.jobs)
        else:
            jobs = [partial(_perform, task) for task in simulated]
            yield from on_dask(jobs, place.scheduler, place.wait_for_workers)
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


def _perform(task: _Task) -> Answer:
    run = task.run
    if (release := version("grassroots")) != task.release:
        return task.number, Failure(f"a worker has Grassroots {release}, and not {task.release}")
    try:
        adopt(pickle.loads(task.plugins))
        # The last bits of a product depend on how many threads share it.
        with threadpool_limits(1), _hushed():
            outcome = _make(run)
        for path, digest in task.inputs.items():
            if file_digest(path) != digest:
                raise DataError(f"{path} changed during the sweep, or differs on a worker")
    except GrassrootsError as error:
        return task.number, Failure(str(error), isinstance(error, SettingsError))
    except Exception as error:
        # Most likely a plug-in's, and its author needs to see where.
        lines = traceback.format_exception(error, limit=-_FRAMES_SHOWN, chain=False)
        return task.number, Failure("".join(lines).strip())
    return task.number, Result(outcome.summary["ending"], outcome.samples)


@contextmanager
def _hushed() -> Iterator[None]:
    """A coordinator would warn of each fault that the sweep asked for, once in every run."""
    logger = logging.getLogger("grassroots.coordinator")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _make(run: Run) -> Outcome:
    if run.baseline:
        return simulate_baseline(run)
    # A plan chooses some of the settings that were not given, so it must not get their defaults.
    given = {name: getattr(run.settings, name) for name in run.settings.model_fields_set}
    return (local.run if run.live else local.simulate)(run.source, **given)
