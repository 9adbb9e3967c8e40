"""A simulated network that a test can stop, look into and tamper with."""

from pathlib import Path

import numpy as np

from grassroots.coordinator.status import status
from grassroots.core.settings.commands import Experiment
from grassroots.experiments.plan import make_plan
from grassroots.experiments.simulator import Simulation


def simulation(shares, **settings):
    """Agents `a0`, `a1` and so on, each with one of the arrays, and with checkpoints."""
    named = {f"a{index}": rows for index, rows in enumerate(shares)}
    experiment = Experiment.parse({"components": 2, "timeout": 900, **settings})
    network = Simulation(make_plan(named, experiment, Path()))
    for device in network.devices.values():
        device.saves = True
    return network


def bases(outcome):
    return list(outcome.points.values())


def model_of(network, name):
    return network.devices[name].agent.model(network.now)


def counters_of(network, name):
    return network.devices[name].agent.figures(network.now).counters


def status_of(network):
    return status(network.coordinator, network.now)


def operate(network, at, action, *arguments):
    """Give an operator's command then."""
    network.at(at, lambda: action(network.coordinator, network.now, *arguments))


def look(network, at, probe):
    """A list that will hold what `probe()` gives then."""
    seen = []
    network.at(at, lambda: seen.append(probe()))
    return seen


def roll_back(network, name, backup_at, restore_at, down_s=1):
    """Kill an agent and restore its disk from a backup, or wipe it if there is none."""
    device = network.devices[name]
    backup = [None] if backup_at is None else look(network, backup_at, lambda: device.checkpoint)

    def restore():
        if device.is_running:
            network.stop(name, down_s, kill=True)
            device.checkpoint = backup[0]

    network.at(restore_at, restore)


def fill_disk(network, name, start, end):
    for at, is_full in ((start, True), (end, False)):
        network.at(at, lambda value=is_full: setattr(network.devices[name], "is_full", value))


def tagged(shares):
    """With a column for each agent that is 1 in its rows, so that its mean is that share."""
    tags = np.eye(len(shares))
    return [np.hstack([rows, np.tile(tags[k], (len(rows), 1))]) for k, rows in enumerate(shares)]


def rows_by_agent(model, agents):
    """How many rows a model of `tagged` rows has from each agent."""
    return model.mean[-agents:] * model.rows
