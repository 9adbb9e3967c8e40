"""The options that methods and rules declare, on their way from a user to an agent."""

import functools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pydantic import Field

from grassroots.core.errors import SettingsError
from grassroots.core.settings.learning import Learning
from grassroots.experiments import run, simulate
from grassroots.geometry.euclidean import Euclidean
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion
from grassroots.learning.diffusion.subspace import SubspaceLearner
from grassroots.learning.learner import Neighbour
from grassroots.learning.options import Options
from support.learners import new_learner
from support.pooled import save, uneven_rows
from support.shell import grassroots

SITES = uneven_rows(0, [30, 50, 200], features=3)


@pytest.fixture(autouse=True)
def shrunk_mean(monkeypatch):
    class Shrunk(Options):
        weight_decay: float = Field(0, ge=0)

        def build(self):
            return Diffusion(
                Euclidean,
                lambda point, rows: (1 + self.weight_decay) * point - rows.mean(axis=0),
                step=0.1,
                order="tracking",
                metrics=lambda point, rows: {"length": np.linalg.norm(point)},
                reference=lambda rows: rows.mean(axis=0) / (1 + self.weight_decay),
            )

    monkeypatch.setattr(registry._METHODS, "registered", {"shrunk": Shrunk})


@pytest.mark.parametrize("network", [simulate, run])
def test_options_metrics_and_the_reference_reach_the_agents_and_the_outcome(network):
    outcome = network(SITES, method="shrunk", components=1, options={"weight-decay": np.int8(3)})
    expected = np.vstack(SITES).mean(axis=0) / 4
    assert_allclose(list(outcome.points.values()), [expected] * 3, atol=1e-8)
    assert outcome.summary["msd_db"] < -140
    assert outcome.samples[-1].metrics["length"] == pytest.approx(np.linalg.norm(expected))


def test_options_come_from_the_command_line_or_from_toml(tmp_path):
    (tmp_path / "a.toml").write_text("[options]\niterations = 2\n")
    common = "simulate", *save(tmp_path, SITES), "-p", 1, "--method", "atc", "--rounds", 5, "--out"
    grassroots(*common, tmp_path / "a", "--config", tmp_path / "a.toml")
    grassroots(*common, tmp_path / "b", "--options", "iterations=2")
    a, b = (json.loads((tmp_path / name / "summary.json").read_text()) for name in "ab")
    assert a["settings"]["options"] == {"iterations": 2}
    assert a["msd_db"] == b["msd_db"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"options": "weight-decoy=1"}, r"no option weight-decoy \(did you mean weight-decay\?\)"),
        ({"options": "weight-decay=-1"}, "options of shrunk, weight-decay: input should be"),
        ({"options": "weight-decay"}, "NAME=VALUE"),
        ({"options": {"weight_decay": print}}, "finite numbers"),
        ({"options": {"weight_decay": np.nan}}, "finite numbers"),
        ({"options": "iterations=2"}, "its own way to combine"),
        ({"options": "iterations=2", "method": "covariance"}, "it has none"),
        ({"options": "trim=0.1", "method": "atc"}, "it has iterations"),
        ({"options": "trim=0.6", "method": "atc", "combine": "trimmed"}, "options of trimmed"),
    ],
)
def test_wrong_options_are_refused_with_the_cause(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        new_learner(3, **{"method": "shrunk", "components": 1} | settings)


def test_a_learner_class_behind_options_still_checks_the_settings():
    class Own(Options):
        def build(self):
            return functools.partial(SubspaceLearner)

    registry.register_method("own", Own)
    with pytest.raises(SettingsError, match="robust"):
        registry.check_names(Learning(method="own", components=1, robust=True))


@pytest.mark.parametrize("iterations", [1, 3])
def test_the_frechet_mean_takes_just_the_iterations_asked_for(iterations):
    first, *others = (
        new_learner(5, method="atc", components=2, seed=seed, options={"iterations": iterations})
        for seed in range(3)
    )
    points = [learner.message()["point"].T for learner in (first, *others)]
    first.combine([Neighbour(other.message(), 1 / 3) for other in others])
    mean, manifold = points[0], first.manifold
    for _ in range(iterations):
        mean = manifold.exp(mean, sum(manifold.log(mean, point) for point in points) / 3)
    assert manifold.distance(first.message()["point"].T, mean) < 1e-9
