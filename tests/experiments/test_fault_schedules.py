"""Random schedules of faults, each healed at the end. The test's name holds the seed.

`GRASSROOTS_SCHEDULES=1000 pytest tests/experiments/test_fault_schedules.py` runs the full set.
"""

import os
import random

import numpy as np
import pytest

from grassroots.core.settings.experiment import Experiment
from grassroots.experiments.plan import make_plan
from grassroots.experiments.simulator import Simulation
from support.pooled import msd_db, pooled_basis, uneven_rows

# In this one, agents in lockstep come to wait for one another in a circle.
DEADLOCK = 951
SEEDS = sorted({*range(int(os.environ.get("GRASSROOTS_SCHEDULES", 60))), DEADLOCK})


def random_fault(rng, names):
    some = rng.sample(names, rng.randint(1, len(names) - 1))
    effects = [
        {"loss": rng.uniform(0.05, 0.7), "burst": rng.choice([1, 5])},
        {"delay": rng.choice([0.002, 0.05, 0.3]), "jitter": rng.choice([0, 0.05])},
        {"jitter": 0.02, "tail": 1.3},
        {"duplicate": rng.random(), "reorder": rng.random()},
        {"corrupt": rng.uniform(0.05, 0.5)},
        {"bandwidth": rng.choice([2e3, 1e5])},
        {"partition": True, "agents": some, "one_way": rng.random() < 0.5},
        {"pause": rng.choice([0.01, 0.5]), "agents": some},
        {"crash": True, "agents": some[:2]},
    ]
    when = {"at": rng.uniform(0.001, rng.choice([0.1, 3])), "duration": rng.choice([0.1, 2, 15])}
    return when | {"agents": rng.choice([[], some])} | rng.choice(effects)


def random_experiment(seed):
    rng = random.Random(seed)
    lengths = [rng.choice([3, 10, 100, 600]) for _ in range(rng.randint(2, 8))]
    shares = {f"a{k}": rows for k, rows in enumerate(uneven_rows(seed, lengths, features=6))}
    faults = [random_fault(rng, list(shares)) for _ in range(rng.randint(1, 5))]
    if rng.random() < 0.3:
        faults.append({"crash": True, "agents": ["a0"], "duration": rng.choice([0.05, 1, 12])})
    settings = {
        "components": 2,
        "seed": seed,
        "faults": faults,
        "topology": rng.choice(["auto", "auto", "ring", "star", "small-world"]),
        "lockstep": rng.random() < 0.15,
        "rate": rng.choice([None, 300]),
        "reference": "none",
        "timeout": 900,
    }
    if rng.random() < 0.15:
        settings |= {"method": rng.choice(["atc", "cta"]), "combine": "chordal", "batch": 10}
    outage = (rng.uniform(0, 3), rng.choice([0.5, 20])) if rng.random() < 0.3 else None
    return shares, Experiment.parse(settings), outage


@pytest.mark.parametrize("seed", SEEDS)
def test_a_healed_network_agrees(seed, tmp_path):
    shares, settings, outage = random_experiment(seed)
    simulation = Simulation(make_plan(shares, settings, tmp_path))
    if outage:
        simulation.at(outage[0], simulation.crash_coordinator, outage[1])
    outcome = simulation.run()

    assert outcome.summary["ending"] == "finished"
    assert outcome.summary["rows"] == sum(map(len, shares.values()))
    bases = [model.components.T for model in outcome.models.values()]
    assert len(bases) == len(shares)
    for basis in bases:
        np.testing.assert_allclose(basis.T @ basis, np.eye(2), atol=1e-9)
    assert msd_db(bases, bases[0]) < -60
    # A crash at time 0 is a late start, which loses nothing.
    crashed = any(fault.crash and fault.at for fault in settings.timeline)
    if settings.method == "covariance" and not crashed:
        assert msd_db(bases, pooled_basis(list(shares.values()), 2)) < -60
