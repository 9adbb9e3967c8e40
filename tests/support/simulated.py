"""A simulated network that a test can stop, look into and tamper with."""

from pathlib import Path

from grassroots.core.settings.experiment import Experiment
from grassroots.experiments.plan import make_plan
from grassroots.experiments.simulator import Simulation


def simulation(shares, **settings):
    """Agents `a0`, `a1` and so on, each with one of the arrays."""
    named = {f"a{index}": rows for index, rows in enumerate(shares)}
    experiment = Experiment.parse({"components": 2, "timeout": 900, **settings})
    return Simulation(make_plan(named, experiment, Path()))


def bases(outcome):
    return list(outcome.points.values())
