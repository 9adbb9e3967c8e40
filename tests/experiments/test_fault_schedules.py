"""Random schedules of faults, each healed at the end. The test's name holds the seed.

`GRASSROOTS_SCHEDULES=1000 pytest tests/experiments/test_fault_schedules.py` runs the full set.
"""

import math
import os
import random

import numpy as np
import pytest

from support.pooled import msd_db, pooled_basis, uneven_rows
from support.simulated import fill_disk, roll_back, simulation

SCHEDULES = int(os.environ.get("GRASSROOTS_SCHEDULES", 36))
VARIANTS = [
    {"compress": "8bit"},
    {"topology": "directed-ring"},
    {"topology": "ring,star", "switch_every": 3},
    {"participation": 0.6},
]


def schedules(count):
    """So many on the default network, and a few on each of the others."""
    others = [(seed, VARIANTS[seed % len(VARIANTS)]) for seed in range(count // 15)]
    cases = [(seed, {}) for seed in range(count)] + others
    return pytest.mark.parametrize(("seed", "variant"), cases, ids=str)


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


def random_mishap(rng, network, name):
    """Something that happens to a device, and that it comes back from."""
    at, down_s = rng.uniform(0.1, rng.choice([3, 20])), rng.choice([0.05, 1, 15])
    match rng.choice(["kill", "stop", "backup", "wipe", "full"]):
        case "backup":
            roll_back(network, name, rng.uniform(0, at), at, down_s)
        case "wipe":
            roll_back(network, name, None, at, down_s)
        case "full":
            fill_disk(network, name, rng.uniform(0, at), at + rng.choice([0.01, 30]))
            network.at(at, lambda: network.stop(name, down_s, kill=rng.random() < 0.5))
        case how:
            network.at(at, lambda: network.stop(name, down_s, kill=how == "kill"))


def random_network(seed, variant, **method):
    """The rows, the network, and the agents that may go for good."""
    rng = random.Random(seed)
    lengths = [rng.choice([3, 10, 100, 650]) for _ in range(rng.randint(2, 8))]
    shares = uneven_rows(seed, lengths, features=6)
    names = [f"a{k}" for k in range(len(shares))]
    faults = [random_fault(rng, names) for _ in range(rng.randint(1, 5))]
    if rng.random() < 0.3:
        faults.append({"crash": True, "agents": ["a0"], "duration": rng.choice([0.05, 1, 12])})
    topology = rng.choice(["auto", "auto", "auto", "ring", "star", "small-world"])
    variant = dict(variant)
    topology = variant.pop("topology", topology)
    network = simulation(
        shares,
        seed=seed,
        faults=faults,
        topology=topology,
        lockstep=rng.random() < 0.15,
        rate=rng.choice([None, 300, 40]),
        reference="none",
        **variant,
        **(method or {"block": rng.choice([None, 7])}),
    )
    if rng.random() < 0.3:
        outage_s = rng.choice([0.5, 20])
        network.at(rng.uniform(0, 3), lambda: network.crash_coordinator(outage_s))
    for _ in range(rng.randint(0, 4)):
        random_mishap(rng, network, rng.choice(names))
    # A fixed topology may fall apart without an agent.
    leavers = rng.sample(names[1:], rng.randint(0, len(names) // 2)) if topology == "auto" else []
    for name in leavers:
        kill = rng.random() < 0.5
        network.at(rng.uniform(0.1, 25), lambda n=name, k=kill: network.stop(n, math.inf, kill=k))
    return dict(zip(names, shares, strict=True)), network


def survivors(outcome):
    agents = outcome.summary["network"]["agents"]
    return [agent["name"] for agent in agents if agent["health"] in ("ok", "unwell")]


@schedules(SCHEDULES)
def test_a_healed_network_has_each_released_row_once(seed, variant):
    shares, network = random_network(seed, variant)
    outcome = network.run()
    assert outcome.summary["ending"] == "finished"

    accounts = outcome.summary["network"]["accounts"]
    counted = {account["name"]: account["rows"] for account in accounts}
    models = [outcome.models[name] for name in survivors(outcome)]
    assert all(counted[name] == len(shares[name]) for name in survivors(outcome))
    released = np.concatenate([shares[name][:count] for name, count in counted.items()])
    assert msd_db([model.components.T for model in models], pooled_basis([released], 2)) < -80
    for model in models:
        assert model.rows == pytest.approx(len(released), rel=1e-5)
        np.testing.assert_allclose(model.mean, released.mean(axis=0), atol=1e-5)


@schedules(SCHEDULES // 4)
def test_a_healed_network_of_the_papers_methods_agrees(seed, variant):
    method = {"method": ["atc", "cta"][seed % 2], "combine": "chordal", "batch": 10}
    shares, network = random_network(seed, variant, **method)
    outcome = network.run()
    assert outcome.summary["ending"] == "finished"

    read = {a["name"]: a["counters"].get("rows") for a in outcome.summary["network"]["agents"]}
    assert all(read[name] == len(shares[name]) for name in survivors(outcome))
    bases = [outcome.points[name] for name in survivors(outcome)]
    for basis in bases:
        np.testing.assert_allclose(basis.T @ basis, np.eye(2), atol=1e-9)
    assert msd_db(bases, bases[0]) < -60
