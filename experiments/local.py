"""Run or simulate a network from Python. The keywords are the command line's options."""

import asyncio
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from grassroots.core.errors import GrassrootsError, SettingsError
from grassroots.core.folder import make_folder
from grassroots.core.settings.commands import Experiment
from grassroots.experiments import previous
from grassroots.experiments.close_up import CloseUp
from grassroots.experiments.cluster import Cluster
from grassroots.experiments.outcome import Outcome
from grassroots.experiments.plan import Plan, make_plan
from grassroots.experiments.report import write_report
from grassroots.experiments.workers import Workers
from grassroots.reports.judgement import remove_incident_log


def simulate(data: Any, **settings: Any) -> Outcome:
    """Run the agents on virtual time. One seed gives one result, bit for bit.

    `data` is a path or an array, a list or dict of them with one for each agent, or `Generated`.
    """
    with planned(data, Experiment.parse(settings)) as (plan, _):
        return publish(CloseUp(plan).run(), plan)


async def run_async(data: Any, **settings: Any) -> Outcome:
    """Run real agent processes on this machine, until the rows are used up and they agree."""
    experiment = check_live(Experiment.parse(settings))
    with (
        closing(Workers()) as workers,
        planned(data, experiment) as (plan, scratch),
        closing(workers),
    ):
        return publish(await Cluster(plan, workers, scratch).run(), plan)


def run(data: Any, **settings: Any) -> Outcome:
    """`run_async` for a script, or for a notebook, where a loop is already running."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(run_async(data, **settings))
    with closing(loop), ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


def check_live(settings: Experiment) -> Experiment:
    if settings.sample_every:
        raise SettingsError("sample-every needs the simulator: live agents go by --report")
    return settings


@contextmanager
def planned(data: Any, settings: Experiment) -> Iterator[tuple[Plan, Path]]:
    """A checked plan and a scratch folder, with the output folder ready."""
    with tempfile.TemporaryDirectory(prefix="grassroots-") as scratch:
        try:
            plan = make_plan(data, settings, Path(scratch))
            if settings.out is not None:
                _clear_the_way(plan, settings.out)
            yield plan, Path(scratch)
        except GrassrootsError as error:
            if settings.out and (earlier := previous.whereabouts(settings.out)):
                error.args = (f"{str(error).removesuffix('.')}. {earlier}",)
            raise


def _inputs(plan: Plan) -> set[Path]:
    files = plan.origin if isinstance(plan.origin, tuple) else ()
    return {Path(name).resolve() for name in (*files, plan.settings.reference_file) if name}


def _clear_the_way(plan: Plan, out: Path) -> None:
    """Make the output folder, unless the results would replace one of the inputs."""
    scores = [Path(file) for name in plan.shares if (file := plan.scores(name))]
    scores += [path.with_suffix(".events.jsonl") for path in scores]
    results = [out / name for name in ("model.npz", "metrics.csv", "summary.json", "report.html")]
    results += [*scores, *(out / "agents" / f"{name}.npz" for name in plan.shares)]
    results += [plan.incidents] if plan.incidents else []
    inputs = _inputs(plan)
    if clash := next((path for path in results if path.resolve() in inputs), None):
        raise SettingsError(f"the results would replace the input {clash}: choose another --out")
    make_folder(out)
    previous.set_aside(out, inputs)
    for path in scores:
        path.unlink(missing_ok=True)
    if (incidents := out / "incidents.csv").resolve() not in inputs:
        remove_incident_log(incidents)


def publish(outcome: Outcome, plan: Plan) -> Outcome:
    if (out := plan.settings.out) is not None:
        write_report(outcome, out / "report.html")
        outcome.write(out)
        previous.discard(out, _inputs(plan))
    return outcome
